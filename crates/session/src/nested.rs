//! Statements that run within another, for functions.

use std::sync::Arc;

use base::{Error, Result, bail};
use commands::Nested;
use executor::{Execution, Sink};
use storage::LockTag;
use syntax::{Arena, ast};
use types::{Type, Value};

use crate::context::{Context, without_offset};

/// Changes whenever a name may have come to mean something else.
pub(crate) type Stamp = (u64, u64);

struct Prepared {
    /// `None` if it serves only once.
    stamp: Option<Stamp>,
    /// `None` for a utility statement, which is parsed each time it runs.
    execution: Option<Execution>,
    columns: Option<Vec<Type>>,
}

fn prepared(statement: &mut Nested) -> Option<&mut Prepared> {
    statement.prepared.as_mut()?.downcast_mut()
}

impl Context {
    pub fn stamp(&self) -> Stamp {
        (self.catalog.version(), self.scope.version)
    }

    /// Binds something in the midst of a statement, which may itself be being bound. Also says whether that read the clock.
    pub fn bind_apart<T>(&mut self, bind: impl FnOnce(&mut Context) -> Result<T>) -> Result<(T, bool)> {
        let (recall, outer) = (std::mem::take(&mut self.recall), self.clock_was_read.replace(false));
        let bound = bind(self).map_err(without_offset);
        self.recall = recall;
        let read_clock = self.clock_was_read.get();
        self.clock_was_read.set(outer || read_clock);
        Ok((bound?, read_clock))
    }

    /// Locks the tables of a plan, and says whether it may run.
    fn is_good(&mut self, prepared: &Prepared) -> Result<bool> {
        let Some(plan) = prepared.execution.as_ref().map(Execution::plan) else { return Ok(true) };
        if prepared.stamp != Some(self.stamp()) || plan.is_stale() {
            return Ok(false);
        }
        let database = self.catalog.current().current_database();
        plan.locks.iter().try_for_each(|&(table, mode)| self.txn.lock(LockTag::Table { database, table }, mode))?;
        self.catalog.refresh(&mut self.txn);
        Ok(prepared.stamp == Some(self.stamp()))
    }

    fn plan_nested(&mut self, nested: &Nested) -> Result<Prepared> {
        let (arena, stamp) = (Arena::new(), self.stamp());
        let statement = syntax::parse_routine_statement(&arena, &nested.text)?;
        let (plan, read_clock) = self.bind_apart(|cx| {
            if !statement.is_plannable() {
                return Ok(None);
            }
            let bound = binder::bind_nested(cx, &statement, nested.stored.as_ref(), &nested.variables)?;
            planner::plan(bound, &cx.catalog.current().clone(), cx).map(Some)
        })?;
        if nested.is_read_only && plan.as_ref().is_none_or(|plan| plan.writes) {
            bail!(FEATURE_NOT_SUPPORTED, "only a plain SELECT is allowed in a non-volatile function");
        }
        let columns =
            plan.as_ref().filter(|plan| plan.returns_rows).map(|plan| plan.columns.iter().map(|it| it.ty).collect());
        let execution = plan.map(|plan| Execution::new(Arc::new(plan))).transpose()?;
        Ok(Prepared { stamp: (!read_clock).then_some(stamp), execution, columns })
    }

    fn run_utility(&mut self, text: &str) -> Result<()> {
        let arena = Arena::new();
        match syntax::parse_routine_statement(&arena, text)? {
            ast::Statement::Transaction(_) | ast::Statement::Copy(_) => {
                Err(Error::unsupported("transaction control or COPY in a function"))
            }
            statement => self.utility(&statement, text).map(drop).map_err(without_offset),
        }
    }
}

impl commands::Sql for Context {
    fn prepare_nested<'a>(&mut self, statement: &'a mut Nested) -> Result<Option<&'a [Type]>> {
        if !prepared(statement).map_or(Ok(false), |known| self.is_good(known))? {
            statement.prepared = Some(Box::new(self.plan_nested(statement)?));
        }
        Ok(prepared(statement).and_then(|known| known.columns.as_deref()))
    }

    fn run_nested(
        &mut self,
        statement: &mut Nested,
        values: &[Value],
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<()> {
        base::stack::check()?;
        let (is_read_only, outer) = (statement.is_read_only, self.running_snapshot);
        let Some(execution) = prepared(statement).and_then(|known| known.execution.as_mut()) else {
            self.depth += 1;
            let outcome = self.run_utility(&statement.text);
            self.depth -= 1;
            return outcome;
        };
        self.admit(execution.plan())?;
        let snapshot =
            outer.filter(|_| is_read_only).map(|outer| self.txn.retain(outer)).unwrap_or_else(|| self.txn.snapshot());
        self.running.push(Arc::clone(execution.plan()));
        self.running_snapshot = Some(snapshot);
        let outcome = execution.start_at(self, snapshot, values).and_then(|()| execution.run(self, sink, max_rows));
        execution.finish(self);
        self.running_snapshot = outer;
        self.running.pop();
        outcome.map(drop)
    }
}
