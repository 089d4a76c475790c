//! What a type is: its identity, and the one declaration of how its values behave.

use std::cmp::Ordering;
use std::fmt;
use std::hash::Hasher;

use base::{Error, Oid, Result, bail, error};

use crate::cost::{self, LIGHT_COST};
use crate::{Array, DefinitionId, Env, Label, Order, TypeIdentity, Value, lookup};

/// A type with its modifier, in PostgreSQL's encoding: `varchar(10)` has 14, and -1 is none.
///
/// `==` compares only those two, so all anonymous records are equal whatever their fields.
#[derive(Clone, Copy)]
pub struct Type {
    pub oid: Oid,
    pub typmod: i32,
    pub(crate) def: &'static TypeDef,
}

impl Type {
    pub const fn with_typmod(self, typmod: i32) -> Type {
        Type { typmod, ..self }
    }

    /// Stricter than `==`, by which anonymous records are all equal.
    #[inline]
    pub fn is_same(self, other: Type) -> bool {
        self == other && std::ptr::eq(self.def(), other.def())
    }

    /// Without its modifier.
    pub const fn without_typmod(self) -> Type {
        self.with_typmod(-1)
    }

    #[inline]
    pub fn def(self) -> &'static TypeDef {
        self.def
    }

    /// The handle of the type's definition.
    pub fn handle(self) -> DefinitionId {
        DefinitionId(self.def.handle)
    }

    /// The type of this array's elements.
    pub fn element(self) -> Option<Type> {
        self.def.element.map(|element| element.ty().with_typmod(self.typmod))
    }

    /// Whether it is the array type of its element type, as `int2vector` is not.
    pub fn is_array(self) -> bool {
        self.def.element.is_some_and(|element| element.array == Some(self.oid))
    }

    /// The type of an array of these.
    pub fn array(self) -> Option<Type> {
        let oid = self.def.array?;
        let def = if self.def.is_builtin() { lookup(oid)? } else { crate::user::array_of(self.def, oid).ok()? };
        Some(def.ty().with_typmod(self.typmod))
    }

    /// Reads the text form, without applying the modifier. Only an interval's changes what a text means.
    #[inline]
    pub fn parse_into(self, text: &str, env: &dyn Env, slot: &mut Value) -> Result<()> {
        if self.oid == crate::oid::INTERVAL {
            return crate::datetime::parse_interval(text, self.typmod, env).map(|span| *slot = span);
        }
        self.def.parse_into(text, env, slot)
    }

    pub fn parse(self, text: &str, env: &dyn Env) -> Result<Value> {
        let mut value = Value::Null;
        self.parse_into(text, env, &mut value).map(|()| value)
    }

    /// The base type under any number of domains, with the modifier that it was given. Any other type is its own base.
    #[inline]
    pub fn base(mut self) -> Type {
        while let TypeKind::Domain(base) = self.def.kind {
            self = base;
        }
        self
    }

    pub fn is_domain(self) -> bool {
        matches!(self.def.kind, TypeKind::Domain(_))
    }

    /// The type of this range's bounds.
    pub fn subtype(self) -> Option<Type> {
        if let TypeKind::Range { subtype, .. } = self.def.kind { Some(subtype.ty()) } else { None }
    }

    /// The type of this multirange's ranges.
    pub fn range(self) -> Option<Type> {
        if let TypeKind::Multirange(range) = self.def.kind { Some(range.ty()) } else { None }
    }

    /// The fields of a row type, if they are known before a value is computed.
    pub fn fields(self) -> Option<&'static [Field]> {
        self.def.fields()
    }

    /// The SQL spelling with the modifier, such as `character varying(10)[]`.
    pub fn full_name(self) -> String {
        if self.is_array()
            && let Some(element) = self.element()
        {
            return element.full_name() + "[]";
        }
        let def = self.def();
        match def.modifier {
            Some(modifier) if self.typmod >= 0 => {
                let (head, tail) = def.sql_name.split_at(def.sql_name.find(" with").unwrap_or(def.sql_name.len()));
                format!("{head}{}{tail}", (modifier.show)(self.typmod))
            }
            _ => def.sql_name.to_owned(),
        }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        (self.oid, self.typmod) == (other.oid, other.typmod)
    }
}

impl Eq for Type {}

/// The SQL spelling without the modifier, as error messages have it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.def.sql_name)
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}/{}", self.typmod)
    }
}

/// Steers overload resolution. The discriminant is `pg_type.typcategory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum TypeCategory {
    Array = b'A',
    Boolean = b'B',
    Composite = b'C',
    DateTime = b'D',
    Network = b'I',
    Bits = b'V',
    Enum = b'E',
    Numeric = b'N',
    Pseudo = b'P',
    Range = b'R',
    String = b'S',
    Timespan = b'T',
    User = b'U',
    Unknown = b'X',
    Internal = b'Z',
}

/// How a type is made of others.
#[derive(Clone, Copy, Debug)]
pub enum TypeKind {
    Base,
    /// Dropped attributes keep their places in the stored form, and nowhere else.
    Row {
        fields: &'static [Field],
        dropped: &'static [usize],
    },
    Enum(&'static [Label]),
    Domain(Type),
    /// Only a user's range says what its multirange is called.
    Range {
        subtype: &'static TypeDef,
        multirange: Option<&'static TypeIdentity<'static>>,
    },
    Multirange(&'static TypeDef),
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub ty: Type,
}

pub struct TypeDef {
    pub oid: Oid,
    /// As in `pg_type`: `int4`.
    pub name: &'static str,
    /// As in messages: `integer`.
    pub sql_name: &'static str,
    pub category: TypeCategory,
    pub preferred: bool,
    /// `pg_type.typlen`: negative if it varies.
    pub len: i16,
    pub element: Option<&'static TypeDef>,
    pub array: Option<Oid>,
    pub kind: TypeKind,
    /// The [order](Self::order) in a database whose default collation sorts by code point.
    pub(crate) order: Order,
    /// It is a domain, or its values hold values of one.
    pub has_domain: bool,
    /// Set in a collated variant of a type: the collation's derivation, and the definition without it.
    pub(crate) collated: Option<(crate::Derivation, &'static TypeDef)>,
    /// How many levels of users' types lie within it.
    pub(crate) nesting: u8,
    pub(crate) io: &'static IoFunctions,
    pub(crate) modifier: Option<&'static TypmodFunctions>,
    /// Identifies this definition, as the OID does not: an altered type keeps its OID.
    pub(crate) handle: u64,
}

/// A type's I/O functions: PostgreSQL's `typinput`, `typoutput`, `typreceive` and `typsend`. Input overwrites a slot, so that
/// it can reuse the slot's buffer. None of them is called for a NULL.
pub(crate) struct IoFunctions {
    pub parse: fn(&'static TypeDef, &str, &dyn Env, &mut Value) -> Result<()>,
    pub print: fn(&TypeDef, &Value, &dyn Env, &mut Vec<u8>) -> Result<()>,
    pub receive: fn(&'static TypeDef, &[u8], &mut Value) -> Result<()>,
    pub send: fn(&TypeDef, &Value, &mut Vec<u8>) -> Result<()>,
}

/// The functions for a type modifier (typmod), such as the numbers in `numeric(10, 2)`: `encode` packs them into an integer,
/// `show` prints that, and `fit` pads, rounds or checks a value for it.
pub(crate) struct TypmodFunctions {
    pub encode: fn(&TypeDef, &[i32]) -> Result<i32>,
    pub show: fn(i32) -> String,
    pub fit: fn(&mut Value, i32, bool) -> Result<()>,
    /// Whether `fit` for the first typmod leaves as it is every value that fits the second, which may be -1.
    pub covers: fn(i32, i32) -> bool,
}

impl TypeDef {
    pub const fn ty(&'static self) -> Type {
        Type { oid: self.oid, typmod: -1, def: self }
    }

    pub fn is_builtin(&self) -> bool {
        self.handle == self.oid.0.into()
    }

    #[inline]
    pub fn base(&self) -> &TypeDef {
        if let TypeKind::Domain(base) = self.kind { base.base().def } else { self }
    }

    /// The type of the items of the [`Array`] that holds a value of this type.
    pub(crate) fn item(&self) -> Option<&'static TypeDef> {
        if let TypeKind::Multirange(range) = self.kind { Some(range) } else { self.element }
    }

    /// The fields of a row type, or of a domain over one.
    pub fn fields(&self) -> Option<&'static [Field]> {
        if let TypeKind::Row { fields, .. } = self.base().kind { Some(fields) } else { None }
    }

    /// An enum's labels, in order. Any other type has none.
    pub fn labels(&self) -> &'static [Label] {
        if let TypeKind::Enum(labels) = self.kind { labels } else { &[] }
    }

    /// Reads the text form. The caller applies any modifier with [`apply_typmod`](Self::apply_typmod).
    pub fn parse(&'static self, text: &str, env: &dyn Env) -> Result<Value> {
        let mut value = Value::Null;
        self.parse_into(text, env, &mut value)?;
        Ok(value)
    }

    #[inline]
    pub fn parse_into(&'static self, text: &str, env: &dyn Env, slot: &mut Value) -> Result<()> {
        if text.len() < LIGHT_COST {
            return (self.io.parse)(self, text, env, slot);
        }
        cost::paced_with(env, text.len(), &mut |env| (self.io.parse)(self, text, env, slot))
    }

    /// Appends the text form of a value that is not NULL.
    #[inline]
    pub fn print(&self, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value.cost() {
            ..LIGHT_COST => (self.io.print)(self, value, env, out),
            cost => cost::paced_with(env, cost, &mut |env| (self.io.print)(self, value, env, out)),
        }
    }

    pub fn to_text(&self, value: &Value, env: &dyn Env) -> Result<String> {
        // Room for a number or a timestamp, which are printed in several parts.
        let mut out = Vec::with_capacity(32);
        self.print(value, env, &mut out)?;
        String::from_utf8(out).map_err(|_| Error::internal("a value's text is not UTF-8"))
    }

    /// Like [`to_text`](Self::to_text), in a buffer that is used again and again.
    #[inline]
    pub fn to_text_in<'a>(&self, value: &Value, env: &dyn Env, buffer: &'a mut crate::Bytes) -> Result<&'a str> {
        let out = buffer.refill();
        self.print(value, env, out)?;
        crate::string::as_text(out).ok_or_else(|| Error::internal("a value's text is not UTF-8"))
    }

    /// Reads the binary form.
    #[inline]
    pub fn receive_into(&'static self, bytes: &[u8], slot: &mut Value) -> Result<()> {
        cost::run_by_cost(bytes.len(), || (self.io.receive)(self, bytes, slot))
    }

    /// Appends the binary form of a value that is not NULL.
    #[inline]
    pub fn send(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        cost::run_by_cost(value.cost(), || (self.io.send)(self, value, out))
    }

    /// Turns the numbers after a type's name into a typmod.
    pub fn typmod(&self, numbers: &[i32]) -> Result<i32> {
        match self.modifier {
            _ if numbers.is_empty() => Ok(-1),
            Some(modifier) => (modifier.encode)(self, numbers),
            None => match self.element {
                Some(element) => element.typmod(numbers),
                None => bail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{}\"", self.name),
            },
        }
    }

    /// Whether applying `typmod` can neither change nor refuse a value that already fits `narrower`.
    pub fn typmod_covers(&self, typmod: i32, narrower: i32) -> bool {
        let modifier = self.element.unwrap_or(self).modifier;
        typmod < 0 || typmod == narrower || modifier.is_some_and(|modifier| (modifier.covers)(typmod, narrower))
    }

    /// Pads, rounds or checks a value for a typmod. Only an explicit cast may cut a string short.
    pub fn apply_typmod(&self, value: &mut Value, typmod: i32, explicit: bool) -> Result<()> {
        match (self.modifier, value) {
            _ if typmod < 0 => Ok(()),
            (_, Value::Null) => Ok(()),
            (_, value @ Value::Array(_)) => cost::run_by_cost(value.cost(), || {
                let Value::Array(array) = value else { unreachable!("it was just seen to be one") };
                let Array { element, items, .. } = std::sync::Arc::make_mut(array);
                // Padding makes items grow.
                let mut bytes = 0;
                for item in items {
                    runtime::yield_point()?;
                    element.apply_typmod(item, typmod, explicit)?;
                    bytes += item.memory_bytes();
                    crate::check_size(bytes)?;
                }
                Ok(())
            }),
            (Some(modifier), value) => cost::run_by_cost(value.cost(), || (modifier.fit)(value, typmod, explicit)),
            (None, _) => Ok(()),
        }
    }

    /// NULL equals NULL and follows everything else.
    #[inline]
    pub fn compare(&self, a: &Value, b: &Value) -> Ordering {
        self.order().compare(a, b)
    }

    #[inline]
    pub fn hash(&self, value: &Value, state: &mut impl Hasher) {
        self.order.hash(value, state);
    }

    /// Whether `test` holds for this type and for all that it is made of.
    fn holds_recursively(&self, test: fn(&TypeDef) -> bool, passed: &mut Vec<u64>) -> bool {
        let def = self.base();
        let mut parts = def.fields().unwrap_or_default().iter().map(|field| field.ty.def).chain(def.element);
        if def.fields().is_some() {
            if passed.contains(&def.handle) {
                return true;
            }
            passed.push(def.handle);
        }
        // The values of an `anyarray` column differ in type, and so cannot be compared.
        def.oid != crate::oid::ANYARRAY && test(def) && parts.all(|part| part.holds_recursively(test, passed))
    }

    /// Whether SQL may sort and index it.
    pub fn is_ordered(&self) -> bool {
        self.holds_recursively(|def| def.order != Order::None && def.oid != crate::oid::XID, &mut Vec::new())
    }

    /// Whether SQL may group and hash it.
    pub fn has_equality(&self) -> bool {
        self.holds_recursively(|def| def.order != Order::None, &mut Vec::new())
    }

    pub fn is_collatable(&self) -> bool {
        self.base().element.map_or(self.category == TypeCategory::String, TypeDef::is_collatable)
    }

    /// Whether it is an object identifier type, such as `regclass` or `regtype`.
    pub fn is_reg_type(&self) -> bool {
        std::ptr::eq(self.io, &crate::scalar::OBJECT)
    }

    pub fn is_polymorphic(&self) -> bool {
        self.category == TypeCategory::Pseudo && self.name.starts_with("any") && self.oid != crate::oid::ANY
    }

    #[cold]
    pub(crate) fn invalid_text(&self, text: &str) -> Error {
        error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type {}: \"{text}\"", self.sql_name)
    }
}

impl PartialEq for TypeDef {
    fn eq(&self, other: &TypeDef) -> bool {
        self.oid == other.oid
    }
}

impl fmt::Debug for TypeDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Takes the next `N` bytes of a binary form.
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (head, rest) = bytes.split_first_chunk().ok_or_else(too_short)?;
    *bytes = rest;
    Ok(*head)
}

/// A binary form of exactly `N` bytes.
#[inline]
pub(crate) fn exact<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| if bytes.len() < N { too_short() } else { invalid_binary() })
}

#[cold]
pub(crate) fn too_short() -> Error {
    error!(PROTOCOL_VIOLATION, "insufficient data left in message")
}

#[cold]
pub(crate) fn invalid_binary() -> Error {
    error!(INVALID_BINARY_REPRESENTATION, "incorrect binary data format")
}

/// Appends a field of an array's or a record's binary form: its length, or -1 for NULL, and its bytes.
pub(crate) fn send_counted(def: &TypeDef, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    runtime::yield_point()?;
    let start = out.len();
    out.extend((-1i32).to_be_bytes());
    if !value.is_null() {
        def.send(value, out)?;
        let len = (out.len() - start - 4) as i32;
        out[start..start + 4].copy_from_slice(&len.to_be_bytes());
    }
    crate::check_size(out.len())
}

/// The reverse of [`send_counted`].
pub(crate) fn receive_counted(def: &'static TypeDef, bytes: &mut &[u8]) -> Result<Value> {
    let len = i32::from_be_bytes(take(bytes)?);
    let mut value = Value::Null;
    if len != -1 {
        def.receive_into(bytes.split_off(..len as usize).ok_or_else(too_short)?, &mut value)?;
    }
    Ok(value)
}

/// Strips what C's `isspace` accepts.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

#[inline]
pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}
