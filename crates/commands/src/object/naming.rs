//! Claims names for new relations, and makes up those that a statement leaves out.

use base::{Error, Oid, Result, bail, error};
use catalog::{CatalogAccess, NameSpace, OnCommit, Persistence, TransactionAccess, oids};
use syntax::MAX_NAME_BYTES;
use syntax::ast::{self, QualifiedName, RelationHead};

use crate::Host;

/// Where a new relation goes.
#[derive(Clone, Copy)]
pub struct Location {
    pub schema: Oid,
    pub persistence: Persistence,
}

/// The schema in which an object of this name is created.
pub fn creation_schema(host: &mut dyn Host, name: &QualifiedName) -> Result<Oid> {
    let path = host.setting("search_path").unwrap_or_default();
    if name.schema.or(path.split(',').next().map(str::trim)) == Some("pg_temp") {
        return crate::table::temporary::schema(host);
    }
    let schema = match binder::named_schema(host, name).map_err(|error| error.at(name.offset))? {
        Some(schema) => host.catalog().schema(schema),
        None => host.schemas(false).first().and_then(|name| host.catalog().schema_named(name)),
    };
    match schema {
        None => Err(error!(INVALID_SCHEMA_NAME, "no schema has been selected to create in").at(name.offset)),
        Some(schema) if [oids::PG_CATALOG, oids::INFORMATION_SCHEMA].contains(&schema.oid) => {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create \"{}.{}\"", schema.name, name.name)
        }
        Some(schema) if schema.is_temporary() && schema.name != host.temporary_schema() => {
            bail!(INVALID_TABLE_DEFINITION, "cannot create relations in temporary schemas of other sessions")
        }
        Some(schema) => require_may_create(host, schema.oid).map(|()| schema.oid),
    }
}

/// Fails unless the current role may put a new name in a schema.
pub fn require_may_create(host: &dyn CatalogAccess, schema: Oid) -> Result<()> {
    let is_temporary = host.catalog().schema(schema).is_some_and(|schema| schema.is_temporary());
    if is_temporary { Ok(()) } else { host.require_privilege(schema, catalog::Privileges::CREATE) }
}

pub fn locate(host: &mut dyn Host, head: &RelationHead) -> Result<Location> {
    let schema = match head.persistence {
        ast::Persistence::Temporary if head.name.schema.is_none() => crate::table::temporary::schema(host)?,
        _ => creation_schema(host, &head.name)?,
    };
    let persistence =
        match (head.persistence, host.catalog().schema(schema).is_some_and(|schema| schema.is_temporary())) {
            (ast::Persistence::Permanent, false) => Persistence::Permanent,
            (ast::Persistence::Unlogged, false) => Persistence::Unlogged,
            (ast::Persistence::Temporary, false) => {
                let error =
                    error!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema");
                return Err(error.at(head.name.offset));
            }
            (ast::Persistence::Unlogged, true) => {
                bail!(INVALID_TABLE_DEFINITION, "only temporary relations may be created in temporary schemas")
            }
            (_, true) => Persistence::Temporary(OnCommit::PreserveRows),
        };
    Ok(Location { schema, persistence })
}

/// Whether IF NOT EXISTS leaves nothing to do.
pub fn is_skipped(host: &mut dyn TransactionAccess, head: &RelationHead, place: Location) -> Result<bool> {
    let skips = head.if_not_exists && !claim(host, place.schema, head.name.name)?;
    if skips {
        crate::skip_if(host, true, already_exists(head.name.name))?;
    }
    Ok(skips)
}

/// Places a relation and takes its name. `None` if IF NOT EXISTS leaves nothing to do.
pub fn locate_and_claim(host: &mut dyn Host, head: &RelationHead) -> Result<Option<Location>> {
    let place = locate(host, head)?;
    if is_skipped(host, head, place)? {
        Ok(None)
    } else {
        require_free(host, place.schema, head.name.name).map(|()| Some(place))
    }
}

/// Takes a name for a relation, and for the type of its rows.
pub fn require_free(host: &mut dyn TransactionAccess, schema: Oid, name: &str) -> Result<()> {
    if !claim(host, schema, name)? {
        return Err(already_exists(name));
    } else if !claim_in(host, NameSpace::Types(schema), name)? {
        bail!(DUPLICATE_OBJECT, "type \"{name}\" already exists");
    }
    Ok(())
}

/// Returns whether a relation's name is free. If so, no other transaction can take it.
pub fn claim(host: &mut dyn TransactionAccess, schema: Oid, name: &str) -> Result<bool> {
    claim_in(host, NameSpace::Relations(schema), name)
}

pub fn claim_in(host: &mut dyn TransactionAccess, space: NameSpace, name: &str) -> Result<bool> {
    let (catalog, txn) = host.catalog_txn();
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
