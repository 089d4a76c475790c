//! Claims names for new relations, and makes up those that a statement leaves out.

use base::{Error, Oid, Result, bail, error};
use catalog::{NameSpace, oids};
use syntax::MAX_NAME_BYTES;
use syntax::ast::QualifiedName;

use crate::Host;

/// The schema in which an object of this name is created.
pub fn creation_schema(host: &mut dyn Host, name: &QualifiedName) -> Result<Oid> {
    let schema = match binder::named_schema(host, name).map_err(|error| error.at(name.offset))? {
        Some(schema) => schema,
        None => {
            let first =
                host.schemas(false).first().and_then(|name| host.catalog().schema_named(name)).map(|schema| schema.oid);
            first.ok_or_else(|| {
                error!(INVALID_SCHEMA_NAME, "no schema has been selected to create in").at(name.offset)
            })?
        }
    };
    if schema == oids::PG_CATALOG {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create \"pg_catalog.{}\"", name.name);
    }
    Ok(schema)
}

/// Returns whether the name is free. If so, no other transaction can take it.
pub fn claim(host: &mut dyn Host, schema: Oid, name: &str) -> Result<bool> {
    let (space, (catalog, txn)) = (NameSpace::Relations(schema), host.catalog_txn());
    catalog.refresh(txn);
    if catalog.current().named(space, name).is_none() {
        catalog.lock_name(txn, space, name)?;
    }
    Ok(catalog.current().named(space, name).is_none())
}

pub fn already_exists(name: &str) -> Error {
    error!(DUPLICATE_TABLE, "relation \"{name}\" already exists")
}

/// The first of `table_columns_label`, `table_columns_label1` and so on that `is_free` accepts.
pub fn choose(
    table: &str,
    columns: &[&str],
    label: &str,
    mut is_free: impl FnMut(&str) -> Result<bool>,
) -> Result<String> {
    let columns = columns.join("_");
    let mut name = compose(table, &columns, label);
    let mut attempt = 0u64;
    while !is_free(&name)? {
        attempt += 1;
        name = compose(table, &columns, &format!("{label}{attempt}"));
    }
    Ok(name)
}

/// Shortens the longer of the first two parts until the whole fits.
fn compose(table: &str, columns: &str, label: &str) -> String {
    let separator = if columns.is_empty() { "" } else { "_" };
    let room = MAX_NAME_BYTES - separator.len() - 1 - label.len();
    let columns_bytes = columns.len().min((room / 2).max(room.saturating_sub(table.len())));
    let clip = |part: &str, bytes| part[..part.floor_char_boundary(bytes)].to_owned();
    format!("{}{separator}{}_{label}", clip(table, room - columns_bytes), clip(columns, columns_bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_parts_share_the_room() {
        let (long, longer) = ("a".repeat(50), "b".repeat(60));
        assert_eq!(compose("t", "", "pkey"), "t_pkey");
        assert_eq!(compose(&longer, "", "pkey"), format!("{}_pkey", &longer[..58]));
        assert_eq!(compose("t", &longer, "key"), format!("t_{}_key", &longer[..57]));
        assert_eq!(compose(&long, &longer, "key1"), format!("{}_{}_key1", &long[..29], &longer[..28]));
    }
}
