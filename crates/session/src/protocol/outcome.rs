//! A statement that has been started, and how its rows get to the client.

use std::sync::Arc;

use base::Result;
use executor::{Execution, Progress, Row, Sink};
use ir::StatementKind;
use types::Value;

use crate::context::Context;
use crate::plans::{CachedPlan, ExecutionState, PlanHandle};
use crate::protocol::statement::PreparedStatement;
use crate::{Client, Column, Completion};

pub(crate) enum StartedStatement {
    Done(Completion),
    /// Rows that a utility statement has computed.
    Listed {
        columns: Arc<[Column]>,
        rows: std::vec::IntoIter<Vec<Value>>,
        tag: &'static str,
    },
    /// A FETCH.
    Fetching {
        cursor: Box<str>,
        motion: syntax::ast::FetchDirection,
        columns: Arc<[Column]>,
        /// The formats that a simple query gets.
        binary: Vec<bool>,
    },
    /// The handle goes back to the statement that lent it.
    Running {
        handle: Box<PlanHandle>,
        lender: Option<Arc<PreparedStatement>>,
    },
}

/// How a client wants its rows.
pub(crate) struct Fetch<'a> {
    pub client: &'a mut dyn Client,
    pub binary: &'a [bool],
    pub max_rows: Option<u64>,
}

impl StartedStatement {
    pub fn columns(&self) -> Option<&[Column]> {
        match self {
            StartedStatement::Done(_) => None,
            StartedStatement::Listed { columns, .. } | StartedStatement::Fetching { columns, .. } => Some(columns),
            StartedStatement::Running { handle, .. } => handle.planned.columns.as_deref(),
        }
    }

    /// Which columns a simple query gets in binary form.
    pub fn binary(&self) -> Vec<bool> {
        if let StartedStatement::Fetching { binary, .. } = self { binary.clone() } else { Vec::new() }
    }

    pub fn fetch(&mut self, cx: &mut Context, fetch: Fetch) -> Result<Completion> {
        match self {
            StartedStatement::Done(completion) => Ok(*completion),
            StartedStatement::Running { handle, .. } => handle.fetch(cx, fetch),
            StartedStatement::Fetching { cursor, motion, .. } => cx.fetch_cursor(cursor, motion, fetch),
            StartedStatement::Listed { columns, rows, tag } => {
                cx.output_needs_durability = true;
                let count = fetch.max_rows.map_or(usize::MAX, |rows| rows as usize);
                let is_suspended = count <= rows.len();
                rows.take(count).try_for_each(|row| fetch.client.row(&mut row.iter(), columns, fetch.binary, cx))?;
                Ok(if is_suspended { Completion::Suspended } else { Completion::Tag(tag) })
            }
        }
    }

    #[inline]
    pub fn close(self, cx: &mut Context) {
        if let StartedStatement::Running { mut handle, lender } = self {
            handle.finish(cx);
            if let Some(statement) = lender {
                statement.keep(handle);
            }
        }
    }
}

impl CachedPlan {
    #[inline]
    fn run(
        &self,
        execution: &mut Execution,
        cx: &mut Context,
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<Progress> {
        if self.calls_routines {
            cx.stack.plans.push(Arc::clone(&self.plan));
        }
        let progress = execution.run(cx, sink, max_rows);
        if self.calls_routines {
            cx.stack.plans.pop();
        }
        progress
    }
}

impl PlanHandle {
    pub fn run(&mut self, cx: &mut Context, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<Progress> {
        let (planned, ExecutionState { execution, .. }) = self.state()?;
        planned.run(execution, cx, sink, max_rows)
    }

    #[inline]
    pub fn fetch(&mut self, cx: &mut Context, Fetch { client, binary, max_rows }: Fetch) -> Result<Completion> {
        let (planned, ExecutionState { execution, .. }) = self.state()?;
        let columns = planned.columns.as_deref();
        cx.output_needs_durability |= columns.is_some();
        let mut sink = Stream { client, columns: columns.unwrap_or_default(), binary };
        let progress = planned.run(execution, cx, &mut sink, max_rows)?;
        let words = match planned.plan.kind {
            _ if !progress.done => return Ok(Completion::Suspended),
            StatementKind::Insert => "INSERT 0",
            kind => kind.keyword(),
        };
        Ok(Completion::Count(words, progress.rows))
    }
}

struct Stream<'a> {
    client: &'a mut dyn Client,
    columns: &'a [Column],
    binary: &'a [bool],
}

impl Sink for Stream<'_> {
    fn row(&mut self, row: Row<'_>, host: &mut dyn executor::Host) -> Result<()> {
        self.client.row(&mut row.iter(), self.columns, self.binary, host)?;
        crate::protocol::client::flush_if_full(self.client, host)
    }
}
