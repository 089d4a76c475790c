//! What indexes and their methods can do, and their upkeep.

use base::{Result, bail};
use catalog::IndexMethod::{self, Brin, Btree, Gin, Gist, Hash, SpGist};
use catalog::{CatalogAccess, Object, ReplicaIdentity};
use functions::{Hosted, builtins};
use types::Value;

use crate::oid;

pub static BUILTINS: &[Hosted<dyn CatalogAccess>] = builtins! {
    for dyn CatalogAccess;
    stable "pg_indexam_has_property" (method: OID, name: TEXT) -> BOOL {
        IndexMethod::ALL.iter().find(|it| it.2 == oid(method)).and_then(|it| method_property(it.0, name))
    }
    stable "pg_index_has_property" [call] (index: REGCLASS, name: TEXT) -> BOOL {
        call.env.catalog().index(oid(index)).and_then(|index| index_property(index.method, name))
    }
    stable "pg_index_column_has_property" [call] (index: REGCLASS, number: INT4, name: TEXT) -> BOOL {
        let index = call.env.catalog().index(oid(index));
        index.and_then(|index| key_property(index, index.keys.get((number as usize).checked_sub(1)?)?, name))
    }
    stable "pg_get_replica_identity_index" [call] (table: REGCLASS) -> REGCLASS {
        let catalog = call.env.catalog();
        catalog.table(oid(table)).and_then(|table| match table.replica_identity {
            ReplicaIdentity::Default => catalog.indexes_of(table.oid).find(|it| it.primary && !it.deferrable).map(|it| it.oid),
            ReplicaIdentity::Index(index) => catalog.index(index).map(|it| it.oid),
            ReplicaIdentity::Nothing | ReplicaIdentity::Full => None,
        })
    }

    // Each write brings these indexes up to date, so there is never anything left to do.
    volatile "gin_clean_pending_list" [call] (index: REGCLASS) -> INT8 { require_own(call.env, index, Gin).map(|()| 0_i64)? }
    volatile "brin_summarize_new_values" [call] (index: REGCLASS) -> INT4 { require_own(call.env, index, Brin).map(|()| 0_i32)? }
    volatile "brin_summarize_range" [call] (index: REGCLASS, block: INT8) -> INT4 {
        require_block(block)?;
        require_own(call.env, index, Brin).map(|()| 0_i32)?
    }
    volatile "brin_desummarize_range" [call] (index: REGCLASS, block: INT8) -> VOID {
        require_block(block)?;
        require_own(call.env, index, Brin).map(|()| Value::void())?
    }
};

fn method_property(method: IndexMethod, name: &str) -> Option<bool> {
    Some(match &*name.to_ascii_lowercase() {
        "can_order" | "can_unique" => method == Btree,
        "can_multi_col" => !matches!(method, Hash | SpGist),
        "can_exclude" => !matches!(method, Gin | Brin),
        "can_include" => matches!(method, Btree | Gist | SpGist),
        _ => return None,
    })
}

fn index_property(method: IndexMethod, name: &str) -> Option<bool> {
    Some(match &*name.to_ascii_lowercase() {
        "clusterable" => matches!(method, Btree | Gist),
        "index_scan" => !matches!(method, Gin | Brin),
        "bitmap_scan" => true,
        "backward_scan" => matches!(method, Btree | Hash),
        _ => return None,
    })
}

fn key_property(index: &catalog::Index, key: &catalog::IndexKey, name: &str) -> Option<bool> {
    let holds = match name {
        "asc" => !key.descending,
        "desc" => key.descending,
        "nulls_first" => key.nulls_first,
        "nulls_last" => !key.nulls_first,
        "orderable" | "returnable" | "search_array" | "search_nulls" => true,
        "distance_orderable" => false,
        _ => return None,
    };
    Some(holds && index.method == Btree)
}

fn require_block(block: i64) -> Result<()> {
    if u32::try_from(block).is_err() {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "block number out of range: {block}");
    }
    Ok(())
}

/// Fails unless the relation is an index of this method, and the role's own.
fn require_own(host: &dyn CatalogAccess, relation: i64, method: IndexMethod) -> Result<()> {
    let catalog = host.catalog();
    match catalog.object(oid(relation)) {
        Some(Object::Index(index)) if index.method != method => {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a {} index", index.name, format!("{method:?}").to_uppercase())
        }
        Some(object @ Object::Index(_)) if catalog.owns(host.role(), object) => Ok(()),
        Some(Object::Index(index)) => bail!(INSUFFICIENT_PRIVILEGE, "must be owner of index {}", index.name),
        Some(Object::Table(table)) => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not an index", table.name),
        _ => bail!(UNDEFINED_TABLE, "relation with OID {relation} does not exist"),
    }
}
