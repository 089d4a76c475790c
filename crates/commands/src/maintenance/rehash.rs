//! Moves the rows of hash partitions that format 1 placed by a hash of its own, to where PostgreSQL would have them.
//!
//! A table records its [`HashVersion`], and is right under either. One transaction changes the version and moves the rows, so
//! a crash or a failure leaves the table as it was, and the next start tries again.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{ConstraintKind, ConstraintValidity, PartitionStrategy, Table};
use storage::LockMode;
use syntax::quote_identifier;
use types::versions::HashVersion;

use crate::Host;
use crate::constraint::{foreign_key, key_sql};

pub fn has_outdated_hash(table: &Table) -> bool {
    let Some(key) = &table.partition_key else { return false };
    key.strategy == PartitionStrategy::Hash && table.key_types().iter().any(|&ty| key.hash_version.is_outdated_for(ty))
}

/// Fails if a row would have no partition, or would break a constraint that only some of the partitions have.
pub fn rehash(host: &mut dyn Host, oid: Oid) -> Result<()> {
    let mut family = crate::inheritance::lock(host, oid, LockMode::AccessExclusive)?;
    // Partitions that are hashed again change together with their parent, since their moduli may depend on its own.
    for key in family.iter_mut().filter_map(|table| Arc::make_mut(table).partition_key.as_mut()) {
        key.hash_version = HashVersion::Current;
    }
    for table in &family {
        crate::put(host, inert(table))?;
    }
    let root = &family[0];
    let name = key_sql::qualified(host.catalog(), root);
    let stored = root.columns.iter().filter(|column| !column.dropped && !column.is_virtual());
    let columns = Vec::from_iter(stored.map(|column| quote_identifier(&column.name))).join(", ");
    let text = format!(
        "WITH moved AS (DELETE FROM {name} RETURNING {columns})
         INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM moved"
    );
    // A replica neither checks foreign keys nor follows their actions.
    host.settings().with(&[("session_replication_role".into(), "replica".into())], &mut |host| {
        host.security().as_owner(root.owner, &mut |host| crate::statement::first_row(host, &text).map(drop))
    })?;
    for table in &family {
        crate::put(host, Table::clone(table))?;
    }
    validate_partitions_keys(host, &family[1..])
}

/// The table with nothing that would act on its rows as they move, change them, hide them, or refuse one that it has.
fn inert(table: &Table) -> Table {
    let mut table = Table { triggers: Vec::new(), security: Default::default(), ..table.clone() };
    for column in table.columns.iter_mut().filter(|column| column.is_generated() && !column.is_virtual()) {
        (column.generated, column.default) = (None, None);
    }
    table.constraints.retain(|constraint| match constraint.kind {
        ConstraintKind::Check { .. } => constraint.standing == ConstraintValidity::Valid,
        _ => true,
    });
    table
}

/// A foreign key from or to the whole table holds as before. One that names a single partition may not.
fn validate_partitions_keys(host: &mut dyn Host, partitions: &[Arc<Table>]) -> Result<()> {
    let is_partition = |oid| partitions.iter().any(|partition| partition.oid == oid);
    for table in Vec::from_iter(host.catalog().tables().cloned()) {
        for constraint in
            table.constraints.iter().filter(|it| it.parent.is_none() && it.standing == ConstraintValidity::Valid)
        {
            if let Some(key) =
                constraint.foreign_key().filter(|key| is_partition(table.oid) || is_partition(key.parent))
            {
                foreign_key::validate(host, &table, constraint, key)?;
            }
        }
    }
    Ok(())
}
