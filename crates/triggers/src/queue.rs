//! The queues of events: one for the statements that are under way, and one for the transaction. Both spill to disk.

use std::sync::{Arc, Mutex, PoisonError};

use base::codec::{Put, Reader};
use base::{Oid, Result};
use catalog::{Deferral, Event};
use executor::Spool;
use ir::{TriggerEvent, TriggerEventKind};
use types::row::RowReader;
use types::{Type, Value};

/// Boxed, since most sessions never have an event.
#[derive(Default)]
pub struct Queue(pub(crate) Option<Box<State>>);

pub(crate) struct State {
    /// The events of the statements that are under way, outermost first.
    pub immediate: Spool,
    pub statements: Vec<Statement>,
    /// Whether the next statement is the action of a foreign key.
    pub next_is_key_action: bool,
    pub deferred: Spool,
    /// The table of each deferred event, or `None` once it has fired.
    pub pending: Vec<Option<Oid>>,
    /// The deferred events that SET CONSTRAINTS has fired, for a rollback to bring back.
    pub fired: Vec<Fired>,
    /// What SET CONSTRAINTS has said, in order.
    pub modes: Vec<Mode>,
    /// The triggers that are running, outermost first.
    pub running: Vec<Running>,
}

pub(crate) struct Fired {
    pub position: usize,
    pub table: Oid,
}

pub(crate) struct Mode {
    /// `None` is all.
    pub constraint: Option<Oid>,
    pub is_deferred: bool,
}

pub(crate) struct Running {
    pub table: Oid,
    pub transitions: TransitionTables,
}

/// OLD TABLE and NEW TABLE, if they have any rows.
#[derive(Clone, Default)]
pub(crate) struct TransitionTables {
    pub old: Option<Arc<Mutex<Spool>>>,
    pub new: Option<Arc<Mutex<Spool>>>,
}

#[derive(Default)]
pub(crate) struct Statement {
    /// Where its events start.
    pub start: usize,
    /// How many actions of foreign keys are running as part of it.
    pub key_actions: usize,
    pub batches: Vec<Batch>,
}

/// The changes of one kind to one table, about which a statement trigger fires once.
pub(crate) struct Batch {
    table: Oid,
    event: Event,
    pub transitions: TransitionTables,
    /// Once a trigger has seen the transition tables, any more rows go to another batch.
    pub is_closed: bool,
    /// The statement triggers that have fired before it, or are queued for after it.
    pub triggers: Vec<StatementTrigger>,
}

#[derive(PartialEq)]
pub(crate) struct StatementTrigger {
    pub trigger: Oid,
    /// If it has been queued several times, only the last counts.
    pub position: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Savepoint {
    immediate: usize,
    statements: usize,
    deferred: usize,
    fired: usize,
    modes: usize,
    running: usize,
}

/// An event as it is queued.
pub(crate) struct Queued<Bytes = Vec<u8>> {
    pub trigger_event: TriggerEvent,
    pub deferral: Deferral,
    pub batch: usize,
    /// Whose write it comes from.
    pub role: Oid,
    /// In the form of a row.
    pub arguments: Bytes,
}

impl Queued<&[u8]> {
    pub fn encode(&self) -> Value {
        let Queued { trigger_event, deferral, batch, role, arguments } = *self;
        let mut bytes = Vec::with_capacity(arguments.len() + 16);
        bytes.extend([trigger_event.event as u8, trigger_event.kind as u8, deferral as u8]);
        for oid in [trigger_event.table, trigger_event.trigger, trigger_event.constraint, role] {
            bytes.put_varint(oid.0.into());
        }
        bytes.put_varint(trigger_event.source_hash);
        bytes.put_varint(batch as u64);
        bytes.put_counted(arguments);
        bytes.into()
    }
}

impl Queued {
    pub fn read(queue: &mut Spool, position: usize) -> Result<Queued> {
        const DEFERRALS: [Deferral; 3] =
            [Deferral::NotDeferrable, Deferral::InitiallyImmediate, Deferral::InitiallyDeferred];
        let mut bytes = Reader::new(queue.row(position)?[0].as_bytes());
        let event = Event::ALL[usize::from(bytes.u8()?)];
        let kind = TriggerEventKind::ALL[usize::from(bytes.u8()?)];
        let deferral = DEFERRALS[usize::from(bytes.u8()?)];
        let (table, trigger, constraint) = (Oid(bytes.varint_as()?), Oid(bytes.varint_as()?), Oid(bytes.varint_as()?));
        let (role, source_hash) = (Oid(bytes.varint_as()?), bytes.varint()?);
        Ok(Queued {
            trigger_event: TriggerEvent { table, event, kind, trigger, constraint, source_hash },
            deferral,
            role,
            batch: bytes.varint_as()?,
            arguments: bytes.counted()?.to_vec(),
        })
    }
}

/// The values of an event's arguments.
pub(crate) fn decode(arguments: &[u8], types: impl IntoIterator<Item = Type>) -> Result<Vec<Value>> {
    let mut row = RowReader::new(arguments)?;
    let read = |ty: Type| {
        let mut value = Value::Null;
        row.read_into(ty.def(), &mut value).map(|()| value)
    };
    types.into_iter().map(read).collect()
}

impl State {
    pub fn is_deferred(&self, constraint: Oid, deferral: Deferral) -> bool {
        if deferral == Deferral::NotDeferrable {
            return false;
        }
        let last_said = self.modes.iter().rfind(|mode| mode.constraint.is_none_or(|named| named == constraint));
        last_said.map_or(deferral == Deferral::InitiallyDeferred, |mode| mode.is_deferred)
    }

    /// The number and the contents of the batch that a change belongs to. `None` outside a statement.
    pub fn batch(&mut self, TriggerEvent { table, event, .. }: TriggerEvent) -> Option<(usize, &mut Batch)> {
        let batches = &mut self.statements.last_mut()?.batches;
        let open = batches.iter().position(|it| it.table == table && it.event == event && !it.is_closed);
        let number = open.unwrap_or(batches.len());
        if open.is_none() {
            let transitions = TransitionTables::default();
            batches.push(Batch { table, event, transitions, is_closed: false, triggers: Vec::new() });
        }
        Some((number, &mut batches[number]))
    }
}

impl Queue {
    pub(crate) fn state(&mut self) -> &mut State {
        self.0.get_or_insert_with(|| {
            Box::new(State {
                immediate: Spool::new(vec![Type::BYTEA.def()]),
                statements: Vec::new(),
                next_is_key_action: false,
                deferred: Spool::new(vec![Type::BYTEA.def()]),
                pending: Vec::new(),
                fired: Vec::new(),
                modes: Vec::new(),
                running: Vec::new(),
            })
        })
    }

    /// Comes before the first change of a statement that has hooks.
    pub fn begin_statement(&mut self) {
        let state = self.state();
        match state.statements.last_mut() {
            Some(outer) if state.next_is_key_action => outer.key_actions += 1,
            _ => state.statements.push(Statement { start: state.immediate.len(), ..Statement::default() }),
        }
        state.next_is_key_action = false;
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        self.0.as_ref().map_or_else(Savepoint::default, |state| Savepoint {
            immediate: state.immediate.len(),
            statements: state.statements.len(),
            deferred: state.deferred.len(),
            fired: state.fired.len(),
            modes: state.modes.len(),
            running: state.running.len(),
        })
    }

    pub fn rollback_to(&mut self, savepoint: Savepoint) {
        let Some(state) = &mut self.0 else { return };
        for Fired { position, table } in state.fired.drain(savepoint.fired..) {
            state.pending[position] = Some(table);
        }
        state.immediate.truncate(savepoint.immediate);
        state.statements.truncate(savepoint.statements);
        state.deferred.truncate(savepoint.deferred);
        state.pending.truncate(savepoint.deferred);
        state.modes.truncate(savepoint.modes);
        state.running.truncate(savepoint.running);
        state.next_is_key_action = false;
    }

    /// For the end of the transaction.
    #[inline]
    pub fn clear(&mut self) {
        self.0 = None;
    }

    pub fn has_deferred_events(&self, table: Oid) -> bool {
        self.0.as_ref().is_some_and(|state| state.pending.contains(&Some(table)))
    }

    pub fn is_firing_on(&self, table: Oid) -> bool {
        self.running().iter().any(|running| running.table == table)
    }

    pub(crate) fn depth(&self) -> usize {
        self.running().len()
    }

    fn running(&self) -> &[Running] {
        self.0.as_ref().map_or(&[], |state| &state.running)
    }

    /// Those of a transition table of the innermost trigger.
    pub(crate) fn transition_rows(&self, is_new: bool) -> types::Rows {
        let tables = self.running().last().map(|running| running.transitions.clone()).unwrap_or_default();
        let rows = if is_new { tables.new } else { tables.old };
        Box::new((0..).map_while(move |position| {
            let mut rows = rows.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
            (position < rows.len()).then(|| rows.row(position).map(|row| row[0].clone()))
        }))
    }
}
