//! What writes have left to be done at the end of their statement or of the transaction: AFTER triggers, and the checks and
//! actions of constraints. Both queues spill to disk.
//!
//! The statement that a foreign key's action runs has no end of its own. Its events join those of the statement that caused
//! it, so a chain of cascades is a loop and not a recursion.

use std::sync::{Arc, Mutex, PoisonError};

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, bail, error};
use catalog::{Deferral, Event, Family, Table};
use executor::Spool;
use ir::{Duty, Reaction};
use syntax::ast::QualifiedName;
use types::row::RowReader;
use types::{Type, Value};

use crate::context::Context;

/// Boxed, since most sessions never have any.
#[derive(Default)]
pub(crate) struct Events(Option<Box<Queues>>);

struct Queues {
    /// Those of the statements that are under way, outermost first.
    immediate: Spool,
    statements: Vec<Statement>,
    /// Whether the next statement is the action of a foreign key.
    next_joins: bool,
    deferred: Spool,
    /// The table of each deferred event, or zero once it has been fired.
    waiting: Vec<Oid>,
    /// The positions and the tables of those that have been, for a rollback to bring back.
    fired: Vec<(usize, Oid)>,
    /// What SET CONSTRAINTS has said of one constraint or of all, in order: whether it is deferred.
    modes: Vec<(Option<Oid>, bool)>,
    /// The triggers that are running: the table of each, and its transition tables.
    firing: Vec<(Oid, [Option<Transition>; 2])>,
}

type Transition = Arc<Mutex<Spool>>;

#[derive(Default)]
struct Statement {
    /// Where its events start.
    start: usize,
    /// How many actions of foreign keys are running as part of it.
    joined: usize,
    batches: Vec<Batch>,
}

/// The changes of one kind to one table, about which a statement trigger fires once.
struct Batch {
    table: Oid,
    event: Event,
    /// The old rows and the new.
    rows: [Option<Transition>; 2],
    /// Once a trigger has seen the rows, any more go to another batch.
    is_closed: bool,
    /// The statement triggers that have fired before it, or are queued for after it: each with its latest position.
    triggers: Vec<(Oid, usize)>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    immediate: usize,
    statements: usize,
    deferred: usize,
    fired: usize,
    modes: usize,
    firing: usize,
}

/// An event as it is queued.
struct Queued {
    reaction: Reaction,
    deferral: Deferral,
    batch: usize,
    /// Whose write it comes from.
    role: Oid,
    arguments: Vec<u8>,
}

impl Queued {
    fn write(reaction: Reaction, deferral: Deferral, batch: usize, role: Oid, arguments: &[u8]) -> Value {
        let mut bytes = Vec::with_capacity(arguments.len() + 16);
        bytes.extend([reaction.event as u8, reaction.duty as u8, deferral as u8]);
        [reaction.table, reaction.trigger, reaction.constraint, role]
            .iter()
            .for_each(|oid| bytes.put_varint(oid.0.into()));
        bytes.put_varint(batch as u64);
        bytes.put_counted(arguments);
        bytes.into()
    }

    fn read(queue: &mut Spool, position: usize) -> Result<Queued> {
        let mut bytes = Reader::new(queue.row(position)?[0].as_bytes());
        let (event, duty) = (Event::ALL[usize::from(bytes.u8()?)], Duty::ALL[usize::from(bytes.u8()?)]);
        let deferral = [Deferral::NotDeferrable, Deferral::InitiallyImmediate, Deferral::InitiallyDeferred]
            [usize::from(bytes.u8()?)];
        let (table, trigger, constraint) = (Oid(bytes.varint_as()?), Oid(bytes.varint_as()?), Oid(bytes.varint_as()?));
        let reaction = Reaction { table, event, duty, trigger, constraint };
        Ok(Queued {
            reaction,
            deferral,
            role: Oid(bytes.varint_as()?),
            batch: bytes.varint_as()?,
            arguments: bytes.counted()?.to_vec(),
        })
    }
}

/// The values of a row of arguments.
pub(crate) fn decode(arguments: &[u8], types: impl IntoIterator<Item = Type>) -> Result<Vec<Value>> {
    let mut row = RowReader::new(arguments)?;
    let read = |ty: Type| {
        let mut value = Value::Null;
        row.read_into(ty.def(), &mut value).map(|()| value)
    };
    types.into_iter().map(read).collect()
}

impl Queues {
    fn is_deferred(&self, constraint: Oid, deferral: Deferral) -> bool {
        let said =
            || self.modes.iter().rfind(|(named, _)| named.is_none_or(|named| named == constraint)).map(|mode| mode.1);
        deferral != Deferral::NotDeferrable && said().unwrap_or(deferral == Deferral::InitiallyDeferred)
    }

    /// The position and the contents of the batch that a change belongs to.
    fn batch(&mut self, Reaction { table, event, .. }: Reaction) -> Option<(usize, &mut Batch)> {
        let batches = &mut self.statements.last_mut()?.batches;
        let open = batches.iter().position(|it| (it.table, it.event, it.is_closed) == (table, event, false));
        if open.is_none() {
            batches.push(Batch { table, event, rows: [None, None], is_closed: false, triggers: Vec::new() });
        }
        let position = open.unwrap_or(batches.len() - 1);
        Some((position, &mut batches[position]))
    }
}

impl Events {
    fn queues(&mut self) -> &mut Queues {
        self.0.get_or_insert_with(|| {
            let [immediate, deferred] = [(); 2].map(|()| Spool::new(vec![Type::BYTEA.def()]));
            let (statements, next_joins, waiting, fired, modes, firing) = Default::default();
            Box::new(Queues { immediate, statements, next_joins, deferred, waiting, fired, modes, firing })
        })
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        self.0.as_ref().map_or_else(Mark::default, |it| Mark {
            immediate: it.immediate.len(),
            statements: it.statements.len(),
            deferred: it.deferred.len(),
            fired: it.fired.len(),
            modes: it.modes.len(),
            firing: it.firing.len(),
        })
    }

    pub fn rollback_to(&mut self, mark: Mark) {
        let Some(queues) = &mut self.0 else { return };
        queues.fired.drain(mark.fired..).for_each(|(position, table)| queues.waiting[position] = table);
        queues.immediate.truncate(mark.immediate);
        queues.statements.truncate(mark.statements);
        queues.deferred.truncate(mark.deferred);
        queues.waiting.truncate(mark.deferred);
        queues.modes.truncate(mark.modes);
        queues.firing.truncate(mark.firing);
        queues.next_joins = false;
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0 = None;
    }

    pub fn awaits(&self, table: Oid) -> bool {
        self.0.as_ref().is_some_and(|queues| queues.waiting.contains(&table))
    }

    pub fn is_firing_on(&self, table: Oid) -> bool {
        self.0.iter().flat_map(|queues| &queues.firing).any(|firing| firing.0 == table)
    }

    pub fn depth(&self) -> usize {
        self.0.as_ref().map_or(0, |queues| queues.firing.len())
    }

    /// Says whether the statement that runs next is the action of a foreign key.
    pub fn join_next(&mut self, joins: bool) {
        self.queues().next_joins = joins;
    }

    /// Those of a transition table of the innermost trigger.
    pub fn transition_rows(&self, is_new: bool) -> functions::Rows {
        let firing = self.0.as_ref().and_then(|queues| queues.firing.last());
        let rows = firing.and_then(|firing| firing.1[usize::from(is_new)].clone());
        Box::new((0..).map_while(move |position| {
            let mut rows = rows.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
            (position < rows.len()).then(|| rows.row(position).map(|row| row[0].clone()))
        }))
    }
}

impl executor::Host for Context {
    fn may_quote(&self, table: &Table, column: Option<usize>) -> bool {
        let (catalog, role, select) = (self.catalog.current(), self.identity.current, catalog::Privileges::SELECT);
        !self.is_policed(table.oid)
            && catalog.table(table.oid).is_none_or(|table| match column {
                Some(_) => catalog.require_on_column(role, table, column, select).is_ok(),
                None => catalog.require(role, &catalog::Object::Table(table.clone()), select).is_ok(),
            })
    }

    fn key_names(&mut self, table: &std::sync::Arc<Table>, index: &catalog::Index) -> Result<Vec<String>> {
        let names = self.names();
        introspection::definitions::Definitions::new(self, names, true).key_names(table, index)
    }

    fn begin_reactions(&mut self) {
        let queues = self.events.queues();
        match queues.statements.last_mut().filter(|_| std::mem::take(&mut queues.next_joins)) {
            Some(outer) => outer.joined += 1,
            None => queues.statements.push(Statement { start: queues.immediate.len(), ..Statement::default() }),
        }
    }

    fn end_reactions(&mut self, has_succeeded: bool) -> Result<()> {
        let statements = &mut self.events.queues().statements;
        let (depth, Some(statement)) = (statements.len(), statements.last_mut()) else { return Ok(()) };
        if statement.joined > 0 {
            statement.joined -= 1;
            return Ok(());
        }
        let (start, mut outcome) = (statement.start, Ok(()));
        let mut next = start;
        while has_succeeded && outcome.is_ok() && next < self.events.queues().immediate.len() {
            outcome = Queued::read(&mut self.events.queues().immediate, next)
                .and_then(|event| self.react(&event, Some(next)));
            next += 1;
        }
        self.events.queues().statements.truncate(depth - 1);
        self.events.queues().immediate.truncate(start);
        outcome
    }

    fn queue(&mut self, reaction: Reaction, deferral: Deferral, arguments: &[u8]) -> Result<()> {
        if reaction.duty == Duty::Transition {
            return self.note_transition(reaction, arguments);
        }
        if self.events.queues().is_deferred(reaction.constraint, deferral) {
            self.require_unrestricted("fire deferred trigger")?;
        }
        // A queue that spills needs the session for its file.
        let mut queues = self.events.0.take().expect("they were just made");
        let (mut batch, position) = (0, queues.immediate.len());
        if let Some((number, found)) = (reaction.trigger != Oid(0)).then(|| queues.batch(reaction)).flatten() {
            batch = number;
            if reaction.duty == Duty::StatementTrigger {
                found.triggers.retain(|&(trigger, _)| trigger != reaction.trigger);
                found.triggers.push((reaction.trigger, position));
            }
        }
        let event = Queued::write(reaction, deferral, batch, self.identity.current, arguments);
        let queue = if queues.is_deferred(reaction.constraint, deferral) {
            queues.waiting.push(reaction.table);
            &mut queues.deferred
        } else {
            &mut queues.immediate
        };
        let pushed = queue.push(self, [&event].into_iter());
        self.events.0 = Some(queues);
        pushed
    }

    fn fire(&mut self, reaction: Reaction, old: Value, new: Value) -> Result<Value> {
        let is_announcement = reaction.duty == Duty::StatementTrigger && reaction.event != Event::Truncate;
        if let Some((_, batch)) = is_announcement.then(|| self.events.queues().batch(reaction)).flatten() {
            if batch.triggers.iter().any(|&(trigger, _)| trigger == reaction.trigger) {
                return Ok(Value::Null);
            }
            batch.triggers.push((reaction.trigger, 0));
        }
        self.run_trigger(reaction, [old, new], [None, None])
    }
}

impl Context {
    fn table_of(&self, reaction: Reaction) -> Option<Arc<Table>> {
        self.catalog.current().table(reaction.table).cloned()
    }

    fn note_transition(&mut self, reaction: Reaction, arguments: &[u8]) -> Result<()> {
        let ty = self.table_of(reaction).ok_or_else(|| Error::internal("the table is gone"))?.ty()?;
        for (side, row) in decode(arguments, [ty; 2])?.iter().enumerate().filter(|(_, row)| !row.is_null()) {
            let Some((_, batch)) = self.events.queues().batch(reaction) else { continue };
            let rows =
                Arc::clone(batch.rows[side].get_or_insert_with(|| Arc::new(Mutex::new(Spool::new(vec![ty.def()])))));
            rows.lock().unwrap_or_else(PoisonError::into_inner).push(self, [row].into_iter())?;
        }
        Ok(())
    }

    fn run_trigger(
        &mut self,
        reaction: Reaction,
        rows: [Value; 2],
        transitions: [Option<Transition>; 2],
    ) -> Result<Value> {
        let Some(table) = self.table_of(reaction) else { return Ok(Value::Null) };
        let Some(trigger) = table.trigger(reaction.trigger) else { return Ok(Value::Null) };
        self.events.queues().firing.push((table.oid, transitions));
        let outcome = self.call_trigger(&table, trigger, reaction.event, rows);
        self.events.queues().firing.pop();
        outcome
    }

    /// `position` is the event's in the statement's queue, unless it was deferred. What has been dropped since is skipped.
    fn react(
        &mut self,
        &Queued { reaction, batch, role, ref arguments, .. }: &Queued,
        position: Option<usize>,
    ) -> Result<()> {
        runtime::breathe()?;
        let Some(table) = self.table_of(reaction) else { return Ok(()) };
        match reaction.duty {
            Duty::FindParent | Duty::TendChildren => self.enforce_foreign_key(reaction, arguments),
            Duty::FindRival => {
                let index =
                    table.constraint(reaction.constraint).and_then(|it| self.catalog.current().index(it.index()?));
                let Some(index) = index.cloned() else { return Ok(()) };
                let values = decode(
                    arguments,
                    [Type::TID].into_iter().chain(index.keys.iter().map(|key| key.attribute(&table).1)),
                )?;
                executor::recheck_entry(self, &table, &index, base::RowId(values[0].as_int() as u64), &values[1..])
            }
            Duty::RowTrigger | Duty::StatementTrigger | Duty::Transition => {
                let Some(trigger) = table.trigger(reaction.trigger) else { return Ok(()) };
                let (mut rows, mut transitions) = <([Value; 2], [Option<Transition>; 2])>::default();
                if let Some((position, statement)) = position.zip(self.events.queues().statements.last_mut()) {
                    let batch = &mut statement.batches[batch];
                    if !trigger.for_each_row && !batch.triggers.contains(&(trigger.oid, position)) {
                        return Ok(());
                    } else if trigger.has_transitions() {
                        (transitions, batch.is_closed) = (batch.rows.clone(), true);
                    }
                }
                if trigger.for_each_row {
                    rows.swap_with_slice(&mut decode(arguments, [table.ty()?; 2])?);
                }
                if role == self.identity.current {
                    return self.run_trigger(reaction, rows, transitions).map(drop);
                }
                // The action of a foreign key writes as its table's owner.
                self.acting_as(role, |cx| cx.run_trigger(reaction, rows, transitions).map(drop))
            }
        }
    }

    /// Fires the deferred events, or only those that SET CONSTRAINTS has since made immediate.
    fn fire_deferred(&mut self, all: bool) -> Result<()> {
        let mut next = 0;
        while let queues = self.events.queues()
            && next < queues.waiting.len()
        {
            if queues.waiting[next] != Oid(0) {
                let event = Queued::read(&mut queues.deferred, next)?;
                if all || !queues.is_deferred(event.reaction.constraint, event.deferral) {
                    queues.fired.push((next, std::mem::replace(&mut queues.waiting[next], Oid(0))));
                    match event.role {
                        role if role == self.identity.current => self.react(&event, None)?,
                        role => self.acting_as(role, |cx| cx.react(&event, None))?,
                    }
                }
            }
            next += 1;
        }
        Ok(())
    }

    /// For a commit.
    #[inline]
    pub fn finish_events(&mut self) -> Result<()> {
        if self.events.0.is_some() {
            self.fire_deferred(true)?;
            self.events.clear();
        }
        Ok(())
    }

    /// No names means all.
    pub fn set_constraints(&mut self, names: &[QualifiedName], deferred: bool) -> Result<()> {
        let mut said = Vec::from_iter(names.is_empty().then_some((None, deferred)));
        for name in names {
            let (schemas, catalog) = (binder::schemas_for(self, Family::Relation, name)?, self.catalog.current());
            let within = |&schema: &Oid| {
                let tables =
                    catalog.objects_in(catalog::NameSpace::Relations(schema)).filter_map(|it| catalog.table(it.oid()));
                Some(Vec::from_iter(tables.filter_map(|table| table.constraint_named(name.name))))
                    .filter(|found| !found.is_empty())
            };
            let missing = || error!(UNDEFINED_OBJECT, "constraint \"{}\" does not exist", name.name);
            for constraint in schemas.iter().find_map(within).ok_or_else(missing)? {
                if deferred && constraint.deferral == Deferral::NotDeferrable {
                    bail!(WRONG_OBJECT_TYPE, "constraint \"{}\" is not deferrable", name.name);
                }
                // The copies in partitions go with it.
                let (mut meant, owner) =
                    (vec![constraint.oid], catalog.owner_of(constraint.oid).map_or(Oid(0), |it| it.oid()));
                for partition in catalog.family_of(owner).into_iter().skip(1) {
                    let of_triggers = partition
                        .triggers
                        .iter()
                        .filter(|it| it.parent.is_some() && it.name == name.name)
                        .filter_map(|it| it.constraint);
                    let copies = partition
                        .constraints
                        .iter()
                        .filter(|it| it.parent.is_some_and(|parent| meant.contains(&parent)));
                    meant.extend(Vec::from_iter(copies.map(|it| it.oid).chain(of_triggers)));
                }
                said.extend(meant.into_iter().map(|oid| (Some(oid), deferred)));
            }
        }
        self.events.queues().modes.extend(said);
        if deferred { Ok(()) } else { self.fire_deferred(false) }
    }
}
