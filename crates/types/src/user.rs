//! Makes the definitions of the types that users create.

use base::{Oid, Result, bail};

use crate::intern::{intern, keep};
use crate::{Category, Field, Kind, Label, Order, Type, TypeDef, domain, enums, range};

/// Values are compared, hashed and dropped by recursion, as deep as their types are nested.
const MAX_NESTING: u8 = 200;

#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    pub oid: Oid,
    pub array: Oid,
    pub name: &'a str,
}

impl Identity<'_> {
    fn kept(self) -> Identity<'static> {
        Identity { oid: self.oid, array: self.array, name: keep(self.name) }
    }

    /// `parts` are the types that it is made of, and `details` whatever else tells it from another definition.
    fn define(self, parts: &[Type], details: &str, make: impl FnOnce(TypeDef) -> TypeDef) -> Result<Type> {
        let nesting = parts.iter().map(|part| part.def().nesting.saturating_add(1)).max().unwrap_or(0);
        if nesting > MAX_NESTING {
            bail!(PROGRAM_LIMIT_EXCEEDED, "types cannot be nested more than {MAX_NESTING} levels deep");
        }
        let handles: Vec<_> = parts.iter().map(|part| (part.def().handle, part.typmod)).collect();
        let def = intern(&format!("{self:?} {handles:?} {details}"), || {
            let Identity { oid, array, name } = self.kept();
            let is_plain = !name.starts_with(|c: char| c.is_ascii_digit())
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            let sql_name = if is_plain { name } else { keep(&format!("\"{}\"", name.replace('"', "\"\""))) };
            let has_domain = parts.iter().any(|part| part.def().has_domain);
            make(TypeDef { oid, array: Some(array), name, sql_name, has_domain, nesting, ..*Type::RECORD.def() })
        });
        def.map(TypeDef::ty)
    }

    /// The labels come in the order of their keys.
    pub fn enumeration(self, labels: &[(&str, &[u8])]) -> Result<Type> {
        self.define(&[], &format!("enum {labels:?}"), |def| {
            let labels = labels.iter().map(|&(text, key)| Label { text: keep(text), key: key.to_vec().leak() });
            let kind = Kind::Enum(Vec::from_iter(labels).leak());
            TypeDef { kind, category: Category::Enum, len: 4, order: Order::Bytes, io: &enums::IO, ..def }
        })
    }

    /// `None` is an attribute that was dropped.
    pub fn composite(self, attributes: &[Option<(&str, Type)>]) -> Result<Type> {
        let parts: Vec<_> = attributes.iter().flatten().map(|&(_, ty)| ty).collect();
        let names: Vec<_> = attributes.iter().map(|attribute| attribute.map(|(name, _)| name)).collect();
        self.define(&parts, &format!("row {names:?}"), |def| {
            let fields = attributes.iter().flatten().map(|&(name, ty)| Field { name: keep(name), ty });
            let dropped = (0..attributes.len()).filter(|&position| attributes[position].is_none());
            let kind = Kind::Row { fields: Vec::from_iter(fields).leak(), dropped: Vec::from_iter(dropped).leak() };
            TypeDef { kind, category: Category::Composite, ..def }
        })
    }

    pub fn domain(self, base: Type) -> Result<Type> {
        let TypeDef { category, len, order, .. } = *base.def();
        self.define(&[base], "domain", |def| TypeDef {
            kind: Kind::Domain(base),
            category,
            len,
            order,
            io: &domain::IO,
            has_domain: true,
            ..def
        })
    }

    pub fn range(self, subtype: Type, multirange: Identity) -> Result<Type> {
        self.define(&[subtype], &format!("range {multirange:?}"), |def| {
            let kind = Kind::Range { subtype: subtype.def(), multirange: Some(Box::leak(multirange.kept().into())) };
            TypeDef { kind, category: Category::Range, order: Order::Range, io: &range::IO, ..def }
        })
    }
}

impl Type {
    /// Stands for a type of which only the OID is known yet.
    pub fn unresolved(oid: Oid) -> Type {
        Type { oid, ..Type::UNKNOWN }
    }

    pub fn is_resolved(self) -> bool {
        self.oid == self.def.oid
    }

    /// The type of a set of these ranges.
    pub fn multirange(self) -> Option<Type> {
        let Kind::Range { multirange, .. } = self.def.kind else { return None };
        let Some(identity) = multirange else {
            let is_it = |def: &&&TypeDef| matches!(def.kind, Kind::Multirange(range) if range.oid == self.oid);
            return crate::all().iter().find(is_it).map(|def| def.ty());
        };
        let (kind, io) = (Kind::Multirange(self.def), &range::MULTI_IO);
        let make = |def| TypeDef { kind, category: Category::Range, order: Order::Array, io, ..def };
        identity.define(&[self], "multirange", make).ok()
    }
}
