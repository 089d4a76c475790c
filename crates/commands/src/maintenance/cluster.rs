//! CLUSTER. It compacts a table as VACUUM FULL does, and notes the index. Rows keep their ids, and so their order.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{IndexMethod, Object, Table};
use storage::LockMode;
use syntax::ast::{NamedOption, QualifiedName};

use crate::Host;
use crate::maintenance::vacuum;
use crate::object::find;

pub fn run(
    host: &mut dyn Host,
    options: &[NamedOption],
    name: Option<QualifiedName>,
    index: Option<&str>,
) -> Result<()> {
    for option in options {
        if option.name.name != "verbose" {
            return Err(
                error!(SYNTAX_ERROR, "unrecognized CLUSTER option \"{}\"", option.name.name).at(option.name.offset)
            );
        }
        option.boolean()?;
    }
    let Some(name) = name else {
        crate::refuse_in_block(host, "CLUSTER")?;
        let is_due = |table: &&Arc<Table>| {
            table.clustered_on.is_some_and(|index| host.catalog().index(index).is_some())
                && !crate::table::temporary::is_of_another_session(host, table)
                && find::require_maintainer(host, &Object::Table(Arc::clone(table))).is_ok()
        };
        let tables = Vec::from_iter(host.catalog().tables().filter(is_due).map(|table| table.oid));
        return tables.into_iter().try_for_each(|table| vacuum::compact(host, table));
    };
    find::check_before_locking(host, &name, find::require_maintainer)?;
    let mode = if host.is_in_transaction_block() { LockMode::Alter } else { LockMode::ShareUpdateExclusive };
    let table = find::open_table(host, &name, mode)?;
    find::refuse_builtin(&Object::Table(Arc::clone(&table)))?;
    if table.tree().is_none() {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table or materialized view", table.name);
    }
    find::require_maintainer(host, &Object::Table(Arc::clone(&table)))?;
    crate::require_no_pending_events(host, &table, "CLUSTER")?;
    let index = clustering_index(host, &table, index)?;
    if !table.is_partitioned() {
        crate::put(host, Table { clustered_on: Some(index), ..Table::clone(&table) })?;
        return vacuum::rewrite_table(host, table.oid);
    }
    crate::refuse_in_block(host, "CLUSTER")?;
    let leaves = host.catalog().with_descendants(table.oid).into_iter().filter(|member| !member.is_partitioned());
    Vec::from_iter(leaves.map(|leaf| leaf.oid)).into_iter().try_for_each(|leaf| vacuum::compact(host, leaf))
}

fn clustering_index(host: &dyn Host, table: &Table, name: Option<&str>) -> Result<Oid> {
    let Some(name) = name else {
        let earlier = table.clustered_on.filter(|&index| host.catalog().index(index).is_some());
        return earlier.ok_or_else(|| {
            error!(UNDEFINED_OBJECT, "there is no previously clustered index for table \"{}\"", table.name)
        });
    };
    let index = crate::alter_table::whole_index(host, table, name, "cluster on")?;
    if !matches!(index.method, IndexMethod::Btree | IndexMethod::Gist) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot cluster on index \"{name}\" because access method does not support clustering"
        );
    }
    Ok(index.oid)
}
