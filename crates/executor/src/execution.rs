//! The way in: running a plan, and loading rows that the caller supplies.

use std::sync::Arc;

use base::{Error, Result};
use expr::{Register, Registers};
use ir::StatementKind;
use planner::Plan;
use planner::plan::{Node, Op};
use storage::Snapshot;
use types::{Env, Value};

use crate::Host;
use crate::build::{Builder, registers};
use crate::context::{Context, Input};
use crate::memory::{Budget, RowStore};
use crate::subplan::Subplan;
use crate::write::Inserter;

/// Takes a statement's results.
pub trait Sink {
    fn row(&mut self, row: Row<'_>, env: &mut dyn Env) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    registers: &'a [Value],
    columns: &'a [Register],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a Value> + use<'a> {
        let registers = self.registers;
        self.columns.iter().map(move |&column| &registers[column])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// How many rows this call returned or wrote.
    pub rows: u64,
    pub done: bool,
}

/// What the operators of one plan share.
struct Machine {
    registers: Registers,
    subplans: Vec<Option<Box<Subplan>>>,
    memory: Budget,
    /// Held from the start of an execution to its finish.
    snapshot: Option<Snapshot>,
}

impl Machine {
    fn new(builder: Builder<'_>) -> Result<Machine> {
        let (registers, subplans) = builder.finish()?;
        Ok(Machine { registers, subplans, memory: Budget::default(), snapshot: None })
    }

    #[inline]
    fn start(&mut self, host: &dyn Host, snapshot: Snapshot, parameters: &[Value]) {
        self.snapshot = Some(snapshot);
        self.memory = Budget::new(host.work_mem_bytes());
        self.registers.set_parameters(parameters);
    }

    #[inline]
    fn context<'a>(&'a mut self, host: &'a mut dyn Host) -> Result<Context<'a>> {
        let snapshot = self.snapshot.as_ref().ok_or_else(|| Error::internal("the statement is not running"))?;
        let (registers, subplans) = (&mut self.registers.values, &mut self.subplans);
        Ok(Context { registers, host, snapshot, memory: &mut self.memory, subplans })
    }

    #[inline]
    fn finish(&mut self, host: &mut dyn Host) {
        if let Some(snapshot) = self.snapshot.take() {
            host.txn().release(snapshot);
        }
        self.subplans.iter_mut().flatten().for_each(|subplan| subplan.close());
        self.registers.trim();
        self.memory = Budget::default();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Started,
    Running,
    /// A write has run to its end, and this many of the rows that it returns have been fetched.
    Holding(usize),
    Done,
}

/// The state of a plan that is being run: [`start`](Self::start), any number of [`run`](Self::run)s, then always
/// [`finish`](Self::finish). After that it can start again.
pub struct Execution {
    plan: Arc<Plan>,
    root: Input,
    machine: Machine,
    /// Also names the registers of the result.
    held: RowStore,
    stage: Stage,
    /// Runs in this one's place for a snapshot that is older than one of its indexes.
    substitute: Option<Box<Execution>>,
}

impl Execution {
    pub fn new(plan: Arc<Plan>) -> Result<Execution> {
        let mut builder = Builder::new(&plan);
        let root = builder.node(&plan.root)?;
        let (machine, held) = (Machine::new(builder)?, RowStore::new(registers(&plan.output)));
        Ok(Execution { plan, root, machine, held, stage: Stage::Done, substitute: None })
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The running statement's.
    #[inline]
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.substitute.as_deref().unwrap_or(self).machine.snapshot
    }

    /// Whether a table has grown so much that the statement should be planned again.
    #[inline]
    pub fn is_stale(&self, _host: &mut dyn Host) -> bool {
        self.plan.is_stale()
    }

    /// Takes the statement's snapshot. The plan's tables must be locked, and the catalog as it was planned for.
    pub fn start(&mut self, host: &mut dyn Host, parameters: &[Value]) -> Result<()> {
        let snapshot = host.txn().snapshot();
        self.machine.start(host, snapshot, parameters);
        self.stage = Stage::Started;
        if let Some((oldest, statement)) = &self.plan.needs_snapshot
            && snapshot.number() < *oldest
        {
            let catalog = host.catalog().clone();
            let plan = planner::plan_for_snapshot((**statement).clone(), &catalog, host, snapshot.number())?;
            let substitute = self.substitute.insert(Box::new(Execution::new(Arc::new(plan))?));
            self.machine.snapshot = None;
            substitute.machine.start(host, snapshot, parameters);
            substitute.stage = Stage::Started;
        }
        Ok(())
    }

    /// Sends rows to `sink` until there are no more or `max_rows` have gone. A write is done whole in any case.
    pub fn run(&mut self, host: &mut dyn Host, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<Progress> {
        if let Some(substitute) = &mut self.substitute {
            return substitute.run(host, sink, max_rows);
        }
        if self.stage == Stage::Done {
            return Ok(Progress { rows: 0, done: true });
        }
        let cx = &mut self.machine.context(host)?;
        let returns_rows = self.plan.returns_rows;
        let max_rows = max_rows.filter(|_| returns_rows);
        if self.stage == Stage::Started {
            self.stage = Stage::Running;
            self.root.open(cx)?;
            if max_rows.is_some() && self.plan.kind != StatementKind::Select {
                while self.root.next(cx)? {
                    self.held.save(cx.registers, cx.memory, 0)?;
                }
                self.stage = Stage::Holding(0);
            }
        }
        let mut rows = 0;
        while Some(rows) != max_rows {
            match self.stage {
                Stage::Running if self.root.next(cx)? => {}
                Stage::Holding(fetched) if fetched < self.held.len() => {
                    self.held.restore(fetched, cx.registers);
                    self.stage = Stage::Holding(fetched + 1);
                }
                _ => {
                    self.stage = Stage::Done;
                    return Ok(Progress { rows, done: true });
                }
            }
            if returns_rows {
                sink.row(Row { registers: cx.registers, columns: self.held.registers() }, cx.host)?;
            }
            rows += 1;
        }
        Ok(Progress { rows, done: false })
    }

    /// Releases the snapshot and frees what is large. It must come before the transaction's end.
    pub fn finish(&mut self, host: &mut dyn Host) {
        if let Some(mut substitute) = self.substitute.take() {
            substitute.finish(host);
        }
        self.stage = Stage::Done;
        self.root.close();
        self.held.close();
        self.machine.finish(host);
    }
}

/// Runs an INSERT whose rows the caller supplies. If it is dropped unfinished, the statement must be rolled back.
pub struct Loader {
    inserter: Inserter,
    machine: Machine,
    supplied: Vec<Register>,
    rows: u64,
}

impl Loader {
    pub fn new(host: &mut dyn Host, plan: Arc<Plan>) -> Result<Loader> {
        let (Op::Insert(store), [Node { op: Op::Supplied(columns), .. }]) = (&plan.root.op, &plan.root.inputs[..])
        else {
            return Err(Error::internal("the plan does not insert supplied rows"));
        };
        let mut builder = Builder::new(&plan);
        let inserter = builder.inserter(store, true)?;
        let mut machine = Machine::new(builder)?;
        let snapshot = host.txn().snapshot();
        machine.start(host, snapshot, &[]);
        Ok(Loader { inserter, machine, supplied: registers(columns), rows: 0 })
    }

    /// Takes one value for each supplied column, and leaves others whose buffers can be reused.
    pub fn insert(&mut self, host: &mut dyn Host, values: &mut [Value]) -> Result<()> {
        runtime::breathe()?;
        let cx = &mut self.machine.context(host)?;
        self.supplied
            .iter()
            .zip(values)
            .for_each(|(&register, value)| std::mem::swap(&mut cx.registers[register], value));
        self.rows += 1;
        self.inserter.insert(cx)
    }

    /// Gives the number of rows.
    pub fn finish(mut self, host: &mut dyn Host) -> Result<u64> {
        self.inserter.flush(&mut self.machine.context(host)?)?;
        self.machine.finish(host);
        Ok(self.rows)
    }
}
