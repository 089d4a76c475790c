//! What a write sets off besides the change itself: triggers, and the checks and actions of constraints.

use base::Oid;
use catalog::{Deferral, Event};

use crate::{Computed, Expr};

/// Those of one kind of change to one table. Each list is in the order of firing.
#[derive(Clone, Debug, PartialEq)]
pub struct Hooks {
    pub event: Event,
    pub before_statement: Vec<Hook>,
    /// Each may replace the new row, or skip the change. A view's take the place of the change.
    pub before_row: Vec<Hook>,
    /// The new row's generated columns, if they have had to wait for `before_row`.
    pub generated: Vec<Computed>,
    pub after_row: Vec<Hook>,
    pub after_statement: Vec<Hook>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub reaction: Reaction,
    pub deferral: Deferral,
    pub condition: Option<Expr>,
    /// If there are any, one of these pairs must be of values that are not identical.
    pub changes: Vec<[Expr; 2]>,
    pub arguments: Vec<Expr>,
}

/// Something to be done about a change to `table`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reaction {
    pub table: Oid,
    pub event: Event,
    pub duty: Duty,
    /// Zero where there is none.
    pub trigger: Oid,
    pub constraint: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Its arguments are the old and the new row.
    RowTrigger,
    StatementTrigger,
    /// Adds the old and the new row to the transition tables.
    Transition,
    /// Checks a foreign key. Its arguments are the row's id and the key.
    FindParent,
    /// Takes a foreign key's action. Its arguments are the key that has gone, and in an update the new one.
    TendChildren,
    /// Checks a deferrable index. Its arguments are the row's id and the key.
    FindRival,
}

impl Duty {
    pub const ALL: [Duty; 6] = [
        Duty::RowTrigger,
        Duty::StatementTrigger,
        Duty::Transition,
        Duty::FindParent,
        Duty::TendChildren,
        Duty::FindRival,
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
