//! Hands a write's triggers and constraint checks to the session, to be done at once or queued.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::Deferral;
use expr::{Program, Register};
use ir::TriggerEvent;
use storage::Snapshot;
use types::{TypeDef, Value};

use crate::keys::encode_row;
use crate::operator::{Context, Input, Operator};

/// The session, as execution sees it.
pub trait Host: planner::Host {
    /// Waits until no crash can take back what the statement has seen. It must come before any rows go to the client.
    fn wait_until_durable(&mut self);

    /// Names the snapshot of the plan that is running, which the STABLE functions that it calls share. Gives the one before.
    fn replace_running_snapshot(&mut self, snapshot: Option<Snapshot>) -> Option<Snapshot>;

    /// Names the catalog whose text search definitions the running plan uses. Gives the one before.
    fn replace_search_definitions(&mut self, catalog: Option<catalog::Catalog>) -> Option<catalog::Catalog>;

    /// Whether an error may quote the column at a position, or with none whatever the table holds.
    fn may_show_column(&self, table: &catalog::Table, column: Option<usize>) -> bool;

    /// What an error calls each key of an index, as SQL.
    fn key_names(&mut self, table: &Arc<catalog::Table>, index: &catalog::Index) -> Result<Vec<String>>;

    /// Opens a level in the queue of trigger events. It comes before the first change of a plan that has hooks.
    fn begin_trigger_events(&mut self);

    /// Fires the events that were queued since then and are not deferred. If the statement has failed, they are dropped.
    fn end_trigger_events(&mut self, has_succeeded: bool) -> Result<()>;

    /// Queues a trigger event. `arguments` are encoded as a row.
    fn queue_trigger_event(&mut self, trigger_event: TriggerEvent, deferral: Deferral, arguments: &[u8]) -> Result<()>;

    /// Runs a trigger now, and gives the row that it returns.
    fn fire_trigger(&mut self, trigger_event: TriggerEvent, old: Value, new: Value) -> Result<Value>;
}

/// A trigger or a constraint check that a write may set off.
pub struct Hook {
    pub trigger_event: TriggerEvent,
    pub deferral: Deferral,
    pub condition: Option<Program>,
    pub compute: Program,
    /// Pairs of an old and a new value. Unless the list is empty, the hook applies only if some pair differs.
    pub changes: Vec<[Register; 2]>,
    pub arguments: Vec<(Register, &'static TypeDef)>,
    /// The positions of the columns that it is not given, and so does not give back.
    pub withheld: Vec<usize>,
}

impl Hook {
    /// Whether the hook applies to the current row. If it does, its arguments have been computed.
    fn applies(&self, cx: &mut Context<'_>) -> Result<bool> {
        if !cx.holds(&self.condition)? {
            return Ok(false);
        }
        self.compute.run(cx)?;
        Ok(self.changes.is_empty() || self.changes.iter().any(|&[old, new]| cx.registers[old] != cx.registers[new]))
    }

    /// Runs the trigger now, and gives the row that it returns. `None` if the hook does not apply.
    fn fire(&self, cx: &mut Context<'_>) -> Result<Option<Value>> {
        if !self.applies(cx)? {
            return Ok(None);
        }
        let [old, new] = [0, 1].map(|at| self.arguments.get(at).map_or(Value::Null, |it| cx.registers[it.0].clone()));
        cx.host.fire_trigger(self.trigger_event, old, new).map(Some)
    }

    fn queue(&self, bytes: &mut Vec<u8>, cx: &mut Context<'_>) -> Result<()> {
        if !self.applies(cx)? {
            return Ok(());
        }
        bytes.clear();
        encode_row(&self.arguments, cx.registers, bytes);
        cx.host.queue_trigger_event(self.trigger_event, self.deferral, bytes)
    }
}

/// The row-level hooks of one event: INSERT, UPDATE or DELETE.
pub struct RowHooks {
    pub before: Vec<Hook>,
    /// The positions and registers of the new row's live columns. A delete has none.
    pub new_row: Vec<(usize, Register)>,
    pub generate: Program,
    pub after: Vec<Hook>,
    pub bytes: Vec<u8>,
}

impl RowHooks {
    /// Says whether the change is to go ahead. `on_change` is told of each trigger that has assigned to the new row.
    pub fn before(
        &self,
        on_change: impl Fn(Oid, &mut Context<'_>) -> Result<()>,
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        for hook in &self.before {
            let row = match hook.fire(cx)? {
                Some(Value::Record(row)) => row,
                Some(_) => return Ok(false),
                None => continue,
            };
            // A trigger that assigns to NEW gets a copy of its own.
            let is_untouched =
                matches!(&cx.registers[hook.arguments[1].0], Value::Record(given) if Arc::ptr_eq(given, &row));
            for (&(position, register), value) in self.new_row.iter().zip(&row.values) {
                if !hook.withheld.contains(&position) {
                    cx.registers[register] = value.clone();
                }
            }
            if !is_untouched {
                on_change(hook.trigger_event.trigger, cx)?;
            }
        }
        self.generate.run(cx).map(|()| true)
    }

    pub fn after(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.after.iter().try_for_each(|hook| hook.queue(&mut self.bytes, cx))
    }

    /// Queues the hooks of a hierarchy's root. The child has queued the foreign keys' checks already, unless the row
    /// `has_moved` out of it, so otherwise only transition tables are left to fill.
    pub fn after_child(&mut self, has_moved: bool, cx: &mut Context<'_>) -> Result<()> {
        let mut due = self
            .after
            .iter()
            .filter(|hook| has_moved || hook.trigger_event.kind == ir::TriggerEventKind::CaptureTransition);
        due.try_for_each(|hook| hook.queue(&mut self.bytes, cx))
    }
}

#[derive(Default)]
pub struct StatementHooks {
    pub before: Vec<Hook>,
    pub after: Vec<Hook>,
}

impl StatementHooks {
    pub fn before(&self, cx: &mut Context<'_>) -> Result<()> {
        self.before.iter().try_for_each(|hook| hook.fire(cx).map(drop))
    }

    pub fn after(&self, cx: &mut Context<'_>) -> Result<()> {
        self.after.iter().try_for_each(|hook| hook.queue(&mut Vec::new(), cx))
    }
}

/// A write that has statement triggers.
pub struct WithStatementTriggers {
    pub write: Input,
    pub hooks: StatementHooks,
}

impl Operator for WithStatementTriggers {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.hooks.before(cx)?;
        self.write.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.write.next(cx)? {
            return Ok(true);
        }
        self.hooks.after(cx)?;
        Ok(false)
    }

    fn close(&mut self) {
        self.write.close();
    }
}
