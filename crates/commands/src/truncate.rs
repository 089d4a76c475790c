//! TRUNCATE.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{Event, Object, Table, Timing};
use ir::{Duty, Reaction};
use storage::LockMode;
use syntax::ast::SequenceOption;
use types::Value;

use crate::{Host, find, rewrite, sequence};

pub fn run(host: &mut dyn Host, names: &[syntax::ast::TableRef], restart_identity: bool, cascade: bool) -> Result<()> {
    let mut tables: Vec<Arc<Table>> = Vec::new();
    for name in names {
        // One who may not do it must not hold others up by waiting for the lock.
        let schemas = binder::schemas_for(host, catalog::Family::Relation, &name.name).unwrap_or_default();
        let found = host
            .catalog()
            .find_relation(&schemas, name.name.name)
            .filter(|it| it.storage().is_some() && matches!(it, Object::Table(_)));
        found.map_or(Ok(()), |table| crate::require(host, table.oid(), catalog::Privileges::TRUNCATE))?;
        let table = find::open_stored_table(host, &name.name, LockMode::AccessExclusive)?;
        if name.only && table.is_partitioned() {
            bail!(WRONG_OBJECT_TYPE, "cannot truncate only a partitioned table");
        }
        add(host, &mut tables, table, name.only)?;
    }
    add_referring(host, &mut tables, cascade)?;
    for table in &tables {
        crate::require_unused(host, &Object::Table(Arc::clone(table)))?;
        crate::require_settled(host, table, "TRUNCATE")?;

        if table.materialized.is_some() {
            return Err(find::wrong_kind(&table.name, syntax::ast::ObjectKind::Table));
        } else if restart_identity && host.catalog().sequences_of(table.oid).next().is_some() {
            find::require_own_table(host, table)?;
        }
    }
    fire_triggers(host, &tables, Timing::Before)?;
    for table in &tables {
        // A trigger may have changed it, or dropped it.
        let Some(table) = host.catalog().table(table.oid).cloned() else { continue };
        rewrite::empty(host, &table)?;
        let sequences = host.catalog().sequences_of(table.oid).filter(|_| restart_identity);
        for oid in sequences.map(|(_, sequence)| sequence.oid).collect::<Vec<_>>() {
            sequence::change(host, oid, &[SequenceOption::Restart(None)])?;
        }
    }
    fire_triggers(host, &tables, Timing::After)
}

/// The privilege on a table goes for its descendants too.
fn add(host: &mut dyn Host, tables: &mut Vec<Arc<Table>>, table: Arc<Table>, only: bool) -> Result<()> {
    crate::require(host, table.oid, catalog::Privileges::TRUNCATE)?;
    let mut family = if only { vec![table] } else { crate::family::lock(host, table.oid, LockMode::AccessExclusive)? };
    family.retain(|member| {
        !crate::temporary::is_of_another_session(host, member) && tables.iter().all(|earlier| earlier.oid != member.oid)
    });
    tables.append(&mut family);
    Ok(())
}

/// No row may be left to refer to one that goes.
fn add_referring(host: &mut dyn Host, tables: &mut Vec<Arc<Table>>, cascade: bool) -> Result<()> {
    let mut next = 0;
    while let Some(parent) = tables.get(next).cloned() {
        let is_new = |child: &Table| tables.iter().all(|table| table.oid != child.oid);
        let Some(child) =
            host.catalog().references_to_rows(&parent).map(|(child, ..)| child).find(|it| is_new(it)).cloned()
        else {
            next += 1;
            continue;
        };
        if !cascade {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cannot truncate a table referenced in a foreign key constraint"
            )
            .detail(format!("Table \"{}\" references \"{}\".", child.name, parent.name))
            .hint(format!("Truncate table \"{}\" at the same time, or use TRUNCATE ... CASCADE.", child.name)));
        }
        if let Some(Object::Table(child)) = find::open_oid(host, child.oid, LockMode::AccessExclusive)? {
            crate::notify(host, error!(SUCCESSFUL_COMPLETION, "truncate cascades to table \"{}\"", child.name));
            let only = !child.is_partitioned();
            add(host, tables, child, only)?;
        }
    }
    Ok(())
}

fn fire_triggers(host: &mut dyn Host, tables: &[Arc<Table>], timing: Timing) -> Result<()> {
    for table in tables {
        for trigger in table.triggers_on(timing, Event::Truncate) {
            if binder::fires(host, trigger.firing) {
                let (table, duty, constraint) = (table.oid, Duty::StatementTrigger, base::Oid(0));
                host.fire(
                    Reaction { table, event: Event::Truncate, duty, trigger: trigger.oid, constraint },
                    Value::Null,
                    Value::Null,
                )?;
            }
        }
    }
    Ok(())
}
