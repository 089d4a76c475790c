//! Makes the definitions of the types that users create, and of anonymous records.

use base::{Oid, Result, bail};

use crate::intern::{Arena, DefinitionId, intern};
use crate::{Field, Label, Order, Type, TypeCategory, TypeDef, TypeKind, array, domain, enums, range};

/// Values are compared, hashed and dropped by recursion, as deep as they are nested.
pub(crate) const MAX_NESTING: u8 = 200;

#[derive(Clone, Copy, Debug)]
pub struct TypeIdentity<'a> {
    pub oid: Oid,
    pub array: Oid,
    pub name: &'a str,
}

/// Interns a type that is made of `parts`. `make` gets a definition of `record` with all that follows from them.
fn define(identity: &str, parts: &[Type], make: impl FnOnce(TypeDef, &mut Arena) -> TypeDef) -> Result<Type> {
    let nesting = parts.iter().map(|part| part.def().nesting.saturating_add(1)).max().unwrap_or(0);
    if nesting > MAX_NESTING {
        bail!(PROGRAM_LIMIT_EXCEEDED, "types cannot be nested more than {MAX_NESTING} levels deep");
    }
    let described: Vec<_> = parts.iter().map(|part| (part.handle().0, part.typmod)).collect();
    let def = intern(&format!("type {described:?} {identity}"), parts.iter().map(|part| part.handle()), |arena| {
        let has_domain = parts.iter().any(|part| part.def().has_domain);
        make(TypeDef { has_domain, nesting, handle: arena.handle().0, ..*Type::RECORD.def() }, arena)
    })?;
    Ok(def.ty())
}

fn keep_fields(fields: &[(&str, Type)], arena: &mut Arena) -> &'static [Field] {
    let fields: Vec<_> = fields.iter().map(|&(name, ty)| Field { name: arena.text(name), ty }).collect();
    arena.slice(fields)
}

/// `record`, with fields of these names and types.
pub fn record_of<'a>(fields: impl IntoIterator<Item = (&'a str, Type)>) -> Result<Type> {
    let fields: Vec<_> = fields.into_iter().collect();
    let (names, parts): (Vec<_>, Vec<_>) = fields.iter().copied().unzip();
    define(&format!("record {} {}", names.len(), names.join("\0")), &parts, |def, arena| TypeDef {
        kind: TypeKind::Row { fields: keep_fields(&fields, arena), dropped: &[] },
        ..def
    })
}

/// The type of an array of `element`, which was interned itself.
pub(crate) fn array_of(element: &'static TypeDef, oid: Oid) -> Result<&'static TypeDef> {
    intern(&format!("array {}", element.handle), [DefinitionId(element.handle)], |arena| TypeDef {
        oid,
        name: arena.text(crate::string::clip_name(&format!("_{}", element.name))),
        sql_name: arena.text(&format!("{}[]", element.sql_name)),
        category: TypeCategory::Array,
        preferred: false,
        len: -1,
        element: Some(element),
        array: None,
        kind: TypeKind::Base,
        order: Order::Array.collated(element.collation()),
        has_domain: element.has_domain,
        collated: None,
        nesting: element.nesting,
        io: &array::IO,
        modifier: None,
        handle: arena.handle().0,
    })
}

impl TypeIdentity<'_> {
    fn kept(self, arena: &mut Arena) -> TypeIdentity<'static> {
        TypeIdentity { oid: self.oid, array: self.array, name: arena.text(self.name) }
    }

    /// `parts` are the types that it is made of, and `details` whatever else tells it from another definition.
    fn define(self, parts: &[Type], details: &str, make: impl FnOnce(TypeDef, &mut Arena) -> TypeDef) -> Result<Type> {
        define(&format!("{self:?} {details}"), parts, |def, arena| {
            let TypeIdentity { oid, array, name } = self.kept(arena);
            let is_plain = !name.starts_with(|c: char| c.is_ascii_digit())
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            let sql_name = if is_plain { name } else { arena.text(&format!("\"{}\"", name.replace('"', "\"\""))) };
            make(TypeDef { oid, array: Some(array), name, sql_name, ..def }, arena)
        })
    }

    /// Defines an enum. The labels come in the order of their keys.
    pub fn enumeration(self, labels: &[(&str, &[u8])]) -> Result<Type> {
        self.define(&[], &format!("enum {labels:?}"), |def, arena| {
            let keep = |&(text, key): &(&str, &[u8])| Label { text: arena.text(text), key: arena.slice(key.to_vec()) };
            let labels: Vec<_> = labels.iter().map(keep).collect();
            let kind = TypeKind::Enum(arena.slice(labels));
            TypeDef { kind, category: TypeCategory::Enum, len: 4, order: Order::Bytes, io: &enums::IO, ..def }
        })
    }

    /// Defines a composite type. `None` is an attribute that was dropped.
    pub fn composite(self, attributes: &[Option<(&str, Type)>]) -> Result<Type> {
        let parts: Vec<_> = attributes.iter().flatten().map(|&(_, ty)| ty).collect();
        let names: Vec<_> = attributes.iter().map(|attribute| attribute.map(|(name, _)| name)).collect();
        self.define(&parts, &format!("row {names:?}"), |def, arena| {
            let fields = keep_fields(&Vec::from_iter(attributes.iter().flatten().copied()), arena);
            let dropped = arena.slice((0..attributes.len()).filter(|&position| attributes[position].is_none()));
            TypeDef { kind: TypeKind::Row { fields, dropped }, category: TypeCategory::Composite, ..def }
        })
    }

    pub fn domain(self, base: Type) -> Result<Type> {
        let TypeDef { category, len, order, .. } = *base.def();
        self.define(&[base], "domain", |def, _| TypeDef {
            kind: TypeKind::Domain(base),
            category,
            len,
            order,
            io: &domain::IO,
            has_domain: true,
            ..def
        })
    }

    pub fn range(self, subtype: Type, multirange: TypeIdentity) -> Result<Type> {
        self.define(&[subtype], &format!("range {multirange:?}"), |def, arena| {
            let multirange = multirange.kept(arena);
            let kind = TypeKind::Range { subtype: subtype.def(), multirange: Some(arena.keep(multirange)) };
            TypeDef { kind, category: TypeCategory::Range, order: Order::Range, io: &range::IO, ..def }
        })
    }
}

impl Type {
    /// A placeholder for a type of which only the OID is known yet.
    pub fn unresolved(oid: Oid) -> Type {
        Type { oid, ..Type::UNKNOWN }
    }

    /// Like [`Type::unresolved`], for a type that is to have a collation of its own.
    pub fn unresolved_under(oid: Oid, collation: crate::Collation) -> Result<Type> {
        Ok(Type { oid, ..Type::TEXT.collated(crate::Derivation::Implicit(collation))? })
    }

    pub fn is_resolved(self) -> bool {
        self.oid == self.def.oid
    }

    /// The multirange type of this range type.
    pub fn multirange(self) -> Option<Type> {
        let TypeKind::Range { multirange, .. } = self.def.kind else { return None };
        let Some(identity) = multirange else {
            let is_it = |def: &&&TypeDef| matches!(def.kind, TypeKind::Multirange(range) if range.oid == self.oid);
            return crate::all().iter().find(is_it).map(|def| def.ty());
        };
        let (kind, io) = (TypeKind::Multirange(self.def), &range::MULTI_IO);
        let make = |def, _: &mut Arena| TypeDef { kind, category: TypeCategory::Range, order: Order::Array, io, ..def };
        identity.define(&[self], "multirange", make).ok()
    }
}
