//! The definitions that are made while the server runs.
//!
//! A [`Type`](crate::Type) points at its definition, so that values need no catalog and no counted reference. For that a
//! definition never changes and is never freed: a changed type is a new definition, and equal ones are made only once.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use base::{Oid, Result, bail};

use crate::{Category, Field, Kind, Order, TypeDef, array, lookup};

const LIMIT_BYTES: usize = 1 << 30;

/// Marks a handle that is a position in the table, and not a built-in type's OID.
const INTERNED: u64 = 1 << 32;

#[derive(Default)]
struct Table {
    by_identity: HashMap<Box<str>, &'static TypeDef>,
    in_order: Vec<&'static TypeDef>,
    bytes: usize,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `identity` must tell apart any two definitions that differ. `make` runs only for a new one, and may not intern.
pub(crate) fn intern(identity: &str, make: impl FnOnce() -> TypeDef) -> Result<&'static TypeDef> {
    let mut table = table();
    if let Some(known) = table.by_identity.get(identity) {
        return Ok(known);
    }
    if table.bytes > LIMIT_BYTES {
        bail!(OUT_OF_MEMORY, "the definitions of types take more than {} MB", LIMIT_BYTES >> 20);
    }
    table.bytes += size_of::<TypeDef>() + 4 * identity.len();
    let def = Box::leak(Box::new(TypeDef { handle: INTERNED | table.in_order.len() as u64, ..make() }));
    table.in_order.push(def);
    table.by_identity.insert(identity.into(), def);
    Ok(def)
}

pub(crate) fn keep(text: &str) -> &'static str {
    Box::leak(text.into())
}

pub(crate) fn by_handle(handle: u64) -> Option<&'static TypeDef> {
    match handle.checked_sub(INTERNED) {
        Some(position) => table().in_order.get(position as usize).copied(),
        None => lookup(Oid(handle as u32)),
    }
}

/// The type of an array of `element`, which was interned itself.
pub(crate) fn array_of(element: &'static TypeDef, oid: Oid) -> Result<&'static TypeDef> {
    intern(&format!("array {}", element.handle), || TypeDef {
        oid,
        name: keep(crate::string::clip_name(&format!("_{}", element.name))),
        sql_name: keep(&format!("{}[]", element.sql_name)),
        category: Category::Array,
        preferred: false,
        len: -1,
        element: Some(element),
        array: None,
        kind: Kind::Base,
        order: Order::Array,
        has_domain: element.has_domain,
        collated: None,
        nesting: element.nesting,
        io: &array::IO,
        modifier: None,
        handle: 0,
    })
}

/// `record`, with fields of these names and types.
pub fn record_of<'a>(fields: impl IntoIterator<Item = (&'a str, crate::Type)>) -> Result<crate::Type> {
    let fields: Vec<_> = fields.into_iter().collect();
    let described = fields.iter().map(|(name, ty)| format!("\0{name}\0{} {}", ty.def().handle, ty.typmod));
    let identity: String = ["record".to_owned()].into_iter().chain(described).collect();
    let make = || {
        let has_domain = fields.iter().any(|(_, ty)| ty.def().has_domain);
        let fields = fields.iter().map(|&(name, ty)| Field { name: keep(name), ty });
        TypeDef {
            kind: Kind::Row { fields: Vec::from_iter(fields).leak(), dropped: &[] },
            has_domain,
            ..*crate::Type::RECORD.def()
        }
    };
    intern(&identity, make).map(TypeDef::ty)
}
