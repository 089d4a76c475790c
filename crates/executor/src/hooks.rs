//! Hands a write's triggers and constraint checks to the session, to be done at once or queued.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::Deferral;
use expr::{Program, Register};
use ir::Reaction;
use types::{TypeDef, Value, row};

use crate::context::{Context, Input, Operator};

/// The session, as execution sees it.
pub trait Host: planner::Host {
    /// Waits until no crash can take back what the statement has seen. It must come before any rows go to the client.
    fn pass_durability_gate(&mut self);

    /// Whether an error may quote the column at a position, or with none whatever the table holds.
    fn may_quote(&self, table: &catalog::Table, column: Option<usize>) -> bool;

    /// What an error calls each key of an index, as SQL.
    fn key_names(&mut self, table: &Arc<catalog::Table>, index: &catalog::Index) -> Result<Vec<String>>;

    /// Comes before the first change of a plan that [`reacts`](planner::Plan::reacts).
    fn begin_reactions(&mut self);

    /// Does what has been queued since and is not deferred. If the statement has failed, it is only forgotten.
    fn end_reactions(&mut self, has_succeeded: bool) -> Result<()>;

    /// `arguments` are in the form of a row.
    fn queue(&mut self, reaction: Reaction, deferral: Deferral, arguments: &[u8]) -> Result<()>;

    /// Runs a trigger now, and gives the row that it returns.
    fn fire(&mut self, reaction: Reaction, old: Value, new: Value) -> Result<Value>;
}

pub struct Hook {
    pub reaction: Reaction,
    pub deferral: Deferral,
    pub condition: Option<Program>,
    pub compute: Program,
    pub changes: Vec<[Register; 2]>,
    pub arguments: Vec<(Register, &'static TypeDef)>,
}

impl Hook {
    /// If so, its arguments are ready.
    fn applies(&self, cx: &mut Context<'_>) -> Result<bool> {
        if !cx.holds(&self.condition)? {
            return Ok(false);
        }
        self.compute.run(cx)?;
        Ok(self.changes.is_empty() || self.changes.iter().any(|&[old, new]| cx.registers[old] != cx.registers[new]))
    }

    /// `None` if it does not apply.
    fn fire(&self, cx: &mut Context<'_>) -> Result<Option<Value>> {
        if !self.applies(cx)? {
            return Ok(None);
        }
        let [old, new] = [0, 1].map(|at| self.arguments.get(at).map_or(Value::Null, |it| cx.registers[it.0].clone()));
        cx.host.fire(self.reaction, old, new).map(Some)
    }

    fn queue(&self, bytes: &mut Vec<u8>, cx: &mut Context<'_>) -> Result<()> {
        if !self.applies(cx)? {
            return Ok(());
        }
        bytes.clear();
        row::put_count(self.arguments.len(), bytes);
        self.arguments.iter().for_each(|&(register, def)| row::put_column(def, &cx.registers[register], bytes));
        cx.host.queue(self.reaction, self.deferral, bytes)
    }
}

/// Those of one kind of change.
pub struct RowHooks {
    pub before: Vec<Hook>,
    /// The live columns of the new row. A delete has none.
    pub new_row: Vec<Register>,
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
            for (&register, value) in self.new_row.iter().zip(&row.values) {
                cx.registers[register] = value.clone();
            }
            if !is_untouched {
                on_change(hook.reaction.trigger, cx)?;
            }
        }
        self.generate.run(cx).map(|()| true)
    }

    pub fn after(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.after.iter().try_for_each(|hook| hook.queue(&mut self.bytes, cx))
    }

    /// For a family, whose member has seen to foreign keys unless the row `has_moved` out of it.
    pub fn after_member(&mut self, has_moved: bool, cx: &mut Context<'_>) -> Result<()> {
        let mut due = self.after.iter().filter(|hook| has_moved || hook.reaction.duty == ir::Duty::Transition);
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
pub struct Announced {
    pub write: Input,
    pub hooks: StatementHooks,
}

impl Operator for Announced {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.hooks.before(cx)?;
        self.write.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        Ok(self.write.next(cx)? || self.hooks.after(cx).map(|()| false)?)
    }

    fn close(&mut self) {
        self.write.close();
    }
}
