//! Triggers. Each is a part of its table or view.

use std::sync::Arc;

use base::Oid;

use crate::{Sql, Table};

#[derive(Clone, Debug)]
pub struct Trigger {
    pub oid: Oid,
    pub name: String,
    pub function: Oid,
    pub arguments: Vec<String>,
    pub timing: Timing,
    pub events: Vec<Event>,
    /// The columns of `UPDATE OF`.
    pub columns: Vec<usize>,
    pub for_each_row: bool,
    /// Over the rows `old` and `new`.
    pub condition: Option<Arc<Sql>>,
    /// The names of its transition tables.
    pub old_table: Option<String>,
    pub new_table: Option<String>,
    /// A constraint trigger's entry among the table's constraints, and the table that its FROM names.
    pub constraint: Option<Oid>,
    pub from_table: Option<Oid>,
    pub firing: TriggerEnabled,
    /// The trigger of a partitioned table that it is a copy of.
    pub parent: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Before,
    After,
    InsteadOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Event {
    Insert,
    Delete,
    Update,
    Truncate,
}

/// Under which `session_replication_role` a trigger fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerEnabled {
    Origin,
    Replica,
    Always,
    Never,
}

impl Trigger {
    pub fn has_transitions(&self) -> bool {
        self.old_table.is_some() || self.new_table.is_some()
    }
}

impl Timing {
    pub fn keyword(self) -> &'static str {
        ["BEFORE", "AFTER", "INSTEAD OF"][self as usize]
    }
}

impl Event {
    pub const ALL: [Event; 4] = [Event::Insert, Event::Delete, Event::Update, Event::Truncate];

    pub fn keyword(self) -> &'static str {
        ["INSERT", "DELETE", "UPDATE", "TRUNCATE"][self as usize]
    }
}

impl Table {
    /// The triggers for this timing and event that are not disabled.
    pub fn triggers_on(&self, timing: Timing, event: Event) -> impl Iterator<Item = &Trigger> {
        let fits = move |it: &&Trigger| {
            it.timing == timing && it.events.contains(&event) && it.firing != TriggerEnabled::Never
        };
        self.triggers.iter().filter(fits)
    }

    pub fn has_row_triggers(&self, timing: Timing, event: Event) -> bool {
        self.triggers_on(timing, event).any(|trigger| trigger.for_each_row)
    }
}
