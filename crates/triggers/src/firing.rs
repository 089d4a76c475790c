//! Queues events, and fires them when their time has come.

use std::sync::{Arc, Mutex, PoisonError};

use base::{Error, Oid, Result, RowId, bail};
use catalog::{Deferral, Event, RelationKind, Table};
use executor::Spool;
use ir::{TriggerEvent, TriggerEventKind};
use types::{Type, Value};

use crate::queue::{Fired, Queued, Running, StatementTrigger, TransitionTables, decode};
use crate::{Host, Rows, foreign_keys};

/// `arguments` are in the form of a row.
pub fn enqueue(host: &mut impl Host, trigger_event: TriggerEvent, deferral: Deferral, arguments: &[u8]) -> Result<()> {
    if trigger_event.kind == TriggerEventKind::CaptureTransition {
        return add_to_transition_tables(host, trigger_event, arguments);
    }
    let is_deferred = host.trigger_queue().state().is_deferred(trigger_event.constraint, deferral);
    if is_deferred {
        host.security().require_unrestricted("fire deferred trigger")?;
    }
    // A queue that spills needs the session for its file, so it is taken out meanwhile.
    let mut state = host.trigger_queue().0.take().expect("it was just made");
    let mut event = Queued { trigger_event, deferral, batch: 0, role: host.role(), arguments };
    let position = state.immediate.len();
    if trigger_event.trigger != Oid(0)
        && let Some((number, batch)) = state.batch(trigger_event)
    {
        event.batch = number;
        if trigger_event.kind == TriggerEventKind::StatementTrigger {
            batch.triggers.retain(|queued| queued.trigger != trigger_event.trigger);
            batch.triggers.push(StatementTrigger { trigger: trigger_event.trigger, position });
        }
    }
    if is_deferred {
        state.pending.push(Some(trigger_event.table));
    }
    let queue = if is_deferred { &mut state.deferred } else { &mut state.immediate };
    let pushed = queue.push(host, [&event.encode()].into_iter());
    debug_assert_eq!(state.pending.len(), state.deferred.len());
    host.trigger_queue().0 = Some(state);
    pushed
}

fn add_to_transition_tables(host: &mut impl Host, trigger_event: TriggerEvent, arguments: &[u8]) -> Result<()> {
    let row_type = row_type(host, trigger_event)?;
    let Rows { old, new } = decode_rows(row_type, arguments)?;
    for (row, is_new) in [(old, false), (new, true)] {
        if !row.is_null()
            && let Some((_, batch)) = host.trigger_queue().state().batch(trigger_event)
        {
            let rows = if is_new { &mut batch.transitions.new } else { &mut batch.transitions.old };
            let rows = Arc::clone(rows.get_or_insert_with(|| Arc::new(Mutex::new(Spool::new(vec![row_type.def()])))));
            rows.lock().unwrap_or_else(PoisonError::into_inner).push(host, [&row].into_iter())?;
        }
    }
    Ok(())
}

fn row_type(host: &impl Host, trigger_event: TriggerEvent) -> Result<Type> {
    host.catalog().types_defined_by(trigger_event.table).next().ok_or_else(|| Error::internal("the table is gone"))
}

fn decode_rows(row_type: Type, arguments: &[u8]) -> Result<Rows> {
    let [old, new] = decode(arguments, [row_type; 2])?.try_into().expect("two types give two values");
    Ok(Rows { old, new })
}

/// Runs a BEFORE or INSTEAD OF trigger, and gives the row that it returns.
pub fn fire_now(host: &mut impl Host, trigger_event: TriggerEvent, rows: Rows) -> Result<Value> {
    if trigger_event.kind == TriggerEventKind::StatementTrigger
        && trigger_event.event != Event::Truncate
        && let Some((_, batch)) = host.trigger_queue().state().batch(trigger_event)
    {
        if batch.triggers.iter().any(|fired| fired.trigger == trigger_event.trigger) {
            return Ok(Value::Null);
        }
        batch.triggers.push(StatementTrigger { trigger: trigger_event.trigger, position: 0 });
    }
    run_trigger(host, trigger_event, rows, TransitionTables::default())
}

/// Fires what the statement has queued and is not deferred. If the statement has failed, that is only forgotten.
pub fn end_statement(host: &mut impl Host, has_succeeded: bool) -> Result<()> {
    let statements = &mut host.trigger_queue().state().statements;
    let depth = statements.len();
    let Some(statement) = statements.last_mut() else { return Ok(()) };
    if statement.key_actions > 0 {
        statement.key_actions -= 1;
        return Ok(());
    }
    let start = statement.start;
    let outcome = if has_succeeded { fire_immediate(host, start) } else { Ok(()) };
    let state = host.trigger_queue().state();
    state.statements.truncate(depth - 1);
    state.immediate.truncate(start);
    outcome
}

/// An event may add more to the queue.
fn fire_immediate(host: &mut impl Host, start: usize) -> Result<()> {
    for position in start.. {
        let queue = &mut host.trigger_queue().state().immediate;
        if position >= queue.len() {
            break;
        }
        let event = Queued::read(queue, position)?;
        fire(host, &event, Some(position))?;
    }
    Ok(())
}

#[inline]
pub fn fire_at_commit(host: &mut impl Host) -> Result<()> {
    if host.trigger_queue().0.is_some() {
        fire_deferred(host, true)?;
        host.trigger_queue().clear();
    }
    Ok(())
}

/// Fires all the deferred events, or only those that SET CONSTRAINTS has since made immediate.
pub(crate) fn fire_deferred(host: &mut impl Host, all: bool) -> Result<()> {
    for position in 0.. {
        let state = host.trigger_queue().state();
        let table = match state.pending.get(position) {
            Some(&Some(table)) => table,
            Some(None) => continue,
            None => break,
        };
        let event = Queued::read(&mut state.deferred, position)?;
        if all || !state.is_deferred(event.trigger_event.constraint, event.deferral) {
            state.pending[position] = None;
            state.fired.push(Fired { position, table });
            as_writer(host, event.role, |host| fire(host, &event, None))?;
        }
    }
    Ok(())
}

/// An event fires as the role whose write has caused it. The action of a foreign key writes as its table's owner.
fn as_writer<H: Host>(host: &mut H, role: Oid, work: impl FnOnce(&mut H) -> Result<()>) -> Result<()> {
    if role == host.role() { work(host) } else { host.acting_as(role, work) }
}

/// `position` is the event's in the statement's queue, unless it was deferred. What has been dropped since is skipped.
fn fire(host: &mut impl Host, event: &Queued, position: Option<usize>) -> Result<()> {
    runtime::yield_point()?;
    let Some(table) = host.catalog().table(event.trigger_event.table).cloned() else { return Ok(()) };
    match event.trigger_event.kind {
        TriggerEventKind::CheckForeignKey | TriggerEventKind::ReferentialAction => {
            foreign_keys::enforce(host, event.trigger_event, &event.arguments)
        }
        TriggerEventKind::RecheckUnique => recheck_constraint(host, &table, event),
        TriggerEventKind::RowTrigger | TriggerEventKind::StatementTrigger | TriggerEventKind::CaptureTransition => {
            fire_after_trigger(host, &table, event, position)
        }
    }
}

/// For a row whose key conflicted with another's under a deferrable unique or exclusion constraint.
fn recheck_constraint(host: &mut impl Host, table: &Arc<Table>, event: &Queued) -> Result<()> {
    let index = table.constraint(event.trigger_event.constraint).and_then(|it| host.catalog().index(it.index()?));
    let Some(index) = index.cloned() else { return Ok(()) };
    let values = decode(&event.arguments, [Type::TID].into_iter().chain(index.entry_types(table)))?;
    executor::recheck_deferred_entry(host, table, &index, RowId(values[0].as_int() as u64), &values[1..])
}

fn fire_after_trigger(host: &mut impl Host, table: &Table, event: &Queued, position: Option<usize>) -> Result<()> {
    let Some(trigger) = table.trigger(event.trigger_event.trigger) else { return Ok(()) };
    let mut transitions = TransitionTables::default();
    if let Some(position) = position
        && let Some(statement) = host.trigger_queue().state().statements.last_mut()
    {
        let batch = &mut statement.batches[event.batch];
        if !trigger.for_each_row && !batch.triggers.contains(&StatementTrigger { trigger: trigger.oid, position }) {
            return Ok(());
        } else if trigger.has_transitions() {
            transitions = batch.transitions.clone();
            batch.is_closed = true;
        }
    }
    let rows = if trigger.for_each_row {
        decode_rows(row_type(host, event.trigger_event)?, &event.arguments)?
    } else {
        Rows::default()
    };
    as_writer(host, event.role, |host| run_trigger(host, event.trigger_event, rows, transitions).map(drop))
}

fn run_trigger(
    host: &mut impl Host,
    trigger_event: TriggerEvent,
    rows: Rows,
    transitions: TransitionTables,
) -> Result<Value> {
    let Some(table) = host.catalog().table(trigger_event.table).cloned() else { return Ok(Value::Null) };
    if let RelationKind::Virtual(_) = table.rows {
        return commands::update_catalog(host, &table, rows.old.as_record(), rows.new.as_record()).map(|()| rows.new);
    }
    let Some(trigger) = table.trigger(trigger_event.trigger) else { return Ok(Value::Null) };
    if trigger_event.source_hash != 0
        && host.catalog().routine(trigger.function).is_some_and(|it| it.source_hash() != trigger_event.source_hash)
    {
        bail!(
            T_R_SERIALIZATION_FAILURE,
            "the function of trigger \"{}\" was replaced during the statement",
            trigger.name
        );
    }
    host.trigger_queue().state().running.push(Running { table: table.oid, transitions });
    let outcome = host.call_trigger(&table, trigger, trigger_event.event, rows);
    host.trigger_queue().state().running.pop();
    outcome
}
