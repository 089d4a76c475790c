//! The triggers that a write fires: users' triggers, and the internal ones that enforce constraints.
//!
//! As in PostgreSQL, foreign keys and deferrable unique constraints are AFTER ROW triggers. The binder turns each trigger
//! into
//! a [`Hook`] of the statement. When a hook's condition holds, the executor passes its [`TriggerEvent`] and arguments to the
//! session, which runs the event at once or queues it.

use base::Oid;
use catalog::{Deferral, Event};

use crate::{ComputedColumn, Expr};

/// The hooks for one kind of change (insert, update or delete) to one table. Each list is in firing order.
#[derive(Clone, Debug, PartialEq)]
pub struct Hooks {
    pub event: Event,
    pub before_statement: Vec<Hook>,
    /// Each of these may replace the new row, or skip the change. On a view they are the INSTEAD OF triggers.
    pub before_row: Vec<Hook>,
    /// The new row's generated columns, if they must be computed after the `before_row` hooks have changed the row.
    pub generated: Vec<ComputedColumn>,
    pub after_row: Vec<Hook>,
    pub after_statement: Vec<Hook>,
}

/// One trigger, bound to the rows of the statement that fires it.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub trigger_event: TriggerEvent,
    pub deferral: Deferral,
    pub condition: Option<Expr>,
    /// Old and new values of the columns that the hook watches. Unless this is empty, the hook fires only if a pair differs.
    pub changes: Vec<[Expr; 2]>,
    pub arguments: Vec<Expr>,
    /// The positions of the columns that a row trigger is given as NULL, since it has no use for them. They keep their values.
    pub withheld: Vec<usize>,
}

/// Identifies the work that a change to `table` calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TriggerEvent {
    pub table: Oid,
    pub event: Event,
    pub kind: TriggerEventKind,
    /// The OIDs of the trigger and of the constraint. Each is zero if there is none.
    pub trigger: Oid,
    pub constraint: Oid,
    /// If columns are [withheld](Hook::withheld), the hash of the source that was found not to use them. Otherwise zero.
    pub source_hash: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerEventKind {
    /// Calls a FOR EACH ROW trigger. The arguments are the old and the new row.
    RowTrigger,
    StatementTrigger,
    /// Adds the old and the new row to the transition tables.
    CaptureTransition,
    /// Checks that the row which a foreign key references exists. The arguments are the row's id and the key.
    CheckForeignKey,
    /// Applies a foreign key's ON DELETE or ON UPDATE action to the referencing rows. The arguments are the old key, and in
    /// an update the new one.
    ReferentialAction,
    /// Checks a deferrable unique index for a conflicting row. The arguments are the row's id and the key.
    RecheckUnique,
}

impl TriggerEventKind {
    pub const ALL: [TriggerEventKind; 6] = [
        TriggerEventKind::RowTrigger,
        TriggerEventKind::StatementTrigger,
        TriggerEventKind::CaptureTransition,
        TriggerEventKind::CheckForeignKey,
        TriggerEventKind::ReferentialAction,
        TriggerEventKind::RecheckUnique,
    ];
}

impl Hooks {
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let lists = [&mut self.before_statement, &mut self.before_row, &mut self.after_row, &mut self.after_statement];
        let own = lists.into_iter().flatten().flat_map(|Hook { condition, changes, arguments, .. }| {
            condition.iter_mut().chain(changes.iter_mut().flatten()).chain(arguments)
        });
        own.chain(self.generated.iter_mut().map(|column| &mut column.expr))
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let own = self.all().flat_map(|it| it.condition.iter().chain(it.changes.iter().flatten()).chain(&it.arguments));
        own.chain(self.generated.iter().map(|column| &column.expr))
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none() && self.generated.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &Hook> {
        [&self.before_statement, &self.before_row, &self.after_row, &self.after_statement].into_iter().flatten()
    }
}
