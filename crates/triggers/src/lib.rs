//! Triggers, deferred constraints and foreign keys: what a write causes besides its own change.
//!
//! The binder puts a hook in the plan for each of them, and the executor calls this crate for each row that a hook applies to.
//! A BEFORE trigger runs at once. Everything else becomes an *event* in a [queue](Queue), and fires when the statement ends, or
//! at commit if it is deferred. PostgreSQL does the same in its `trigger.c`, and the order of firing is the same as there.
//!
//! For `DELETE FROM parent` under ON DELETE CASCADE, each deleted row queues an event with its key. At the statement's end,
//! each event runs `DELETE FROM child WHERE key = $1`. That statement has no end of its own: its events join the queue of the
//! outer one. So a chain of cascades is a loop and not a recursion.

mod firing;
mod foreign_keys;
mod queue;
mod set_constraints;

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Event, Table, Trigger};
use commands::NestedStatement;
use executor::Sink;
pub use firing::{end_statement, enqueue, fire_at_commit, fire_now};
pub use foreign_keys::KeyStatements;
use functions::{Hosted, builtins};
pub use queue::{Queue, Savepoint};
pub use set_constraints::set_constraints;
use types::{Env, Value};

/// The capability to look at the triggers that are running.
pub trait QueueAccess: Env {
    fn trigger_queue(&mut self) -> &mut Queue;
}

/// The session, as firing needs it.
pub trait Host: QueueAccess + commands::Spi + Sized {
    fn key_statements(&mut self) -> &mut KeyStatements;

    /// Calls a trigger's function, and gives the row that it returns.
    fn call_trigger(&mut self, table: &Arc<Table>, trigger: &Trigger, event: Event, rows: Rows) -> Result<Value>;

    /// Runs a query that has just been prepared, and lets it see every commit whatever the isolation level.
    fn run_on_latest(&mut self, statement: &mut NestedStatement, values: &[Value], sink: &mut dyn Sink) -> Result<u64>;

    fn acting_as<T>(&mut self, role: Oid, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T>;
}

/// OLD and NEW. Each is NULL where the event has none.
#[derive(Default)]
pub struct Rows {
    pub old: Value,
    pub new: Value,
}

pub static BUILTINS: &[Hosted<dyn QueueAccess>] = builtins! {
    for dyn QueueAccess;
    // What a transition table is bound to.
    stable "trunkline_transition_rows" [call] (_row: ANYELEMENT?, is_new: BOOL) -> ANYELEMENT rows {
        call.env.trigger_queue().transition_rows(is_new)
    }
    stable "pg_trigger_depth" [call] () -> INT4 { call.env.trigger_queue().depth() as i32 }
};
