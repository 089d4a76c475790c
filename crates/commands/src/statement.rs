//! Plans and runs the statements that commands are made of.

use std::sync::Arc;

use crate::Host;
use base::{Error, Result};
use executor::{Execution, Sink};
use planner::Plan;
use types::Value;

pub fn plan(host: &mut dyn Host, statement: ir::Statement) -> Result<Arc<Plan>> {
    let catalog = host.catalog().clone();
    planner::plan(statement, &catalog, host).map(Arc::new)
}

/// Runs a query that the server has written, and gives its first row. It sees every commit, whatever the isolation level.
pub fn first_row(host: &mut dyn Host, text: &str) -> Result<Option<Vec<Value>>> {
    let (arena, mut rows) = (syntax::Arena::new(), Vec::new());
    let bound = binder::bind_trusted(host, &syntax::parse_routine_statement(&arena, text)?, &Default::default())
        .map_err(Error::without_offset)?;
    let plan = plan(host, bound)?;
    execute_on_latest(host, plan, &mut rows, Some(1)).map(|()| rows.pop())
}

fn execute_on_latest(host: &mut dyn Host, plan: Arc<Plan>, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<()> {
    let (mut execution, snapshot) = (Execution::new(plan)?, host.txn().latest_snapshot());
    let progress = execution.start_at(host, snapshot, &[]).and_then(|()| execution.run(host, sink, max_rows));
    execution.finish(host);
    progress.map(|_| ())
}

/// Starts a plan of a command, whose locks keep the tables that it reads from being altered.
pub fn start(host: &mut dyn Host, execution: &mut Execution, arguments: &[Value]) -> Result<()> {
    loop {
        // Only a table that an earlier statement has read can move the mark.
        let mark = host.catalog_txn().0.read_mark();
        if execution.start(host, None, arguments, mark)? {
            return Ok(());
        }
    }
}

/// Runs a plan of a command to its end, and returns the number of rows.
pub fn execute(host: &mut dyn Host, plan: Arc<Plan>, sink: &mut dyn Sink) -> Result<u64> {
    let mut execution = Execution::new(plan)?;
    let progress = start(host, &mut execution, &[]).and_then(|()| execution.run(host, sink, None));
    execution.finish(host);
    Ok(progress?.rows)
}
