//! TRUNCATE.

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{CatalogAccess, Event, Object, Table, Timing, TransactionAccess};
use ir::{TriggerEvent, TriggerEventKind};
use storage::LockMode;
use syntax::ast::SequenceOption;
use types::Value;

use crate::Host;
use crate::object::find;
use crate::table::{rewrite, sequence};

pub fn run(host: &mut dyn Host, names: &[syntax::ast::TableRef], restart_identity: bool, cascade: bool) -> Result<()> {
    let mut tables: Vec<Arc<Table>> = Vec::new();
    for name in names {
        find::check_before_locking(host, &name.name, |host, relation| match relation {
            Object::Table(table) if table.tree().is_some() => {
                host.require_privilege(table.oid, catalog::Privileges::TRUNCATE)
            }
            _ => Ok(()),
        })?;
        let table = find::open_stored_table(host, &name.name, LockMode::AccessExclusive)?;
        if name.only && table.is_partitioned() {
            bail!(WRONG_OBJECT_TYPE, "cannot truncate only a partitioned table");
        }
        add(host, &mut tables, table, name.only)?;
    }
    add_referring(host, &mut tables, cascade)?;
    for table in &tables {
        crate::require_unused(host, &Object::Table(Arc::clone(table)))?;
        crate::require_no_pending_events(host, table, "TRUNCATE")?;

        if table.materialized.is_some() {
            return Err(find::wrong_kind(&table.name, syntax::ast::ObjectKind::Table));
        } else if restart_identity && host.catalog().sequences_of(table.oid).next().is_some() {
            find::require_table_owner(host, table)?;
        }
    }
    fire_triggers(host, &tables, Timing::Before)?;
    for table in &tables {
        // A trigger may have changed it, or dropped it.
        let Some(table) = host.catalog().table(table.oid).cloned() else { continue };
        rewrite::empty(host, &table)?;
        if restart_identity {
            let sequences = host.catalog().sequences_of(table.oid);
            for oid in sequences.map(|(_, sequence)| sequence.oid).collect::<Vec<_>>() {
                sequence::change(host, oid, &[SequenceOption::Restart(None)])?;
            }
        }
    }
    fire_triggers(host, &tables, Timing::After)
}

/// Adds a table and its descendants. The privilege on the table covers them all.
fn add(host: &mut dyn TransactionAccess, tables: &mut Vec<Arc<Table>>, table: Arc<Table>, only: bool) -> Result<()> {
    host.require_privilege(table.oid, catalog::Privileges::TRUNCATE)?;
    let mut hierarchy =
        if only { vec![table] } else { crate::inheritance::lock(host, table.oid, LockMode::AccessExclusive)? };
    hierarchy.retain(|member| {
        !crate::table::temporary::is_of_another_session(host, member)
            && tables.iter().all(|earlier| earlier.oid != member.oid)
    });
    tables.append(&mut hierarchy);
    Ok(())
}

/// A table whose rows would be left to refer to those of `parent`, if only `emptied` lost theirs.
pub(crate) fn referrer_outside(host: &dyn CatalogAccess, parent: &Table, emptied: &[Arc<Table>]) -> Option<Arc<Table>> {
    let mut children = host.catalog().references_to_rows(parent).map(|(child, ..)| child);
    children.find(|child| emptied.iter().all(|table| table.oid != child.oid)).cloned()
}

fn add_referring(host: &mut dyn TransactionAccess, tables: &mut Vec<Arc<Table>>, cascade: bool) -> Result<()> {
    let mut next = 0;
    while let Some(parent) = tables.get(next).cloned() {
        let Some(child) = referrer_outside(host, &parent, tables) else {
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
            crate::send_notice(host, error!(SUCCESSFUL_COMPLETION, "truncate cascades to table \"{}\"", child.name));
            let only = !child.is_partitioned();
            add(host, tables, child, only)?;
        }
    }
    Ok(())
}

fn fire_triggers(host: &mut dyn Host, tables: &[Arc<Table>], timing: Timing) -> Result<()> {
    for table in tables {
        for trigger in table.triggers_on(timing, Event::Truncate) {
            if binder::trigger_fires(host, trigger.firing) {
                let (table, duty, constraint) = (table.oid, TriggerEventKind::StatementTrigger, base::Oid(0));
                host.fire_trigger(
                    TriggerEvent {
                        table,
                        source_hash: 0,
                        event: Event::Truncate,
                        kind: duty,
                        trigger: trigger.oid,
                        constraint,
                    },
                    Value::Null,
                    Value::Null,
                )?;
            }
        }
    }
    Ok(())
}
