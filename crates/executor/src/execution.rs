//! The way in: running a plan, and loading rows that the caller supplies.

use std::sync::Arc;

use base::{Error, Result};
use catalog::{Catalog, ReadMark};
use expr::{Register, Registers};
use planner::plan::{Action, Method, Node, Op};
use planner::{Measures, Plan};
use storage::Snapshot;
use types::Value;

use crate::Host;
use crate::build::{Builder, Shared, registers};
use crate::cte::Cte;
use crate::hierarchy::Pruner;
use crate::memory::Budget;
use crate::memory::spool::RegisterSpool;
use crate::operator::{Context, Input};
use crate::subplan::Subplan;
use crate::write::Inserter;
use crate::write::hooks::StatementHooks;
use crate::write::visited::VisitedRows;

/// How many variants of its plan an execution keeps its state for.
const KEPT_VARIANTS: usize = 4;

/// Takes a statement's results.
pub trait Sink {
    fn row(&mut self, row: Row<'_>, host: &mut dyn Host) -> Result<()>;
}

/// Collects all rows.
impl Sink for Vec<Vec<Value>> {
    fn row(&mut self, row: Row<'_>, _: &mut dyn Host) -> Result<()> {
        self.push(row.iter().cloned().collect());
        Ok(())
    }
}

/// A sink that drops all rows.
pub struct Discard;

impl Sink for Discard {
    fn row(&mut self, _: Row<'_>, _: &mut dyn Host) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    registers: &'a [Value],
    columns: &'a [Register],
}

impl<'a> Row<'a> {
    /// `columns` are positions among `values`.
    pub fn new(values: &'a [Value], columns: &'a [usize]) -> Row<'a> {
        Row { registers: values, columns }
    }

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
struct SharedState {
    registers: Registers,
    subplans: Shared<Subplan>,
    ctes: Shared<Cte>,
    pruners: Vec<Pruner>,
    memory: Budget,
    visited: VisitedRows,
    /// Held from the start of an execution to its finish.
    snapshot: Option<Snapshot>,
    catalog: Option<Catalog>,
    /// The catalog that the execution began with, if that has text search configurations or dictionaries of users.
    search_definitions: Option<Catalog>,
}

impl SharedState {
    fn new(mut builder: Builder<'_>) -> Result<SharedState> {
        let pruners = builder.early_pruners()?;
        let (registers, subplans, ctes) = builder.finish()?;
        Ok(SharedState {
            registers,
            subplans,
            ctes,
            pruners,
            memory: Budget::default(),
            visited: VisitedRows::default(),
            snapshot: None,
            catalog: None,
            search_definitions: None,
        })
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
        Ok(Context {
            registers,
            host,
            snapshot,
            catalog: self.catalog.as_ref(),
            memory: &mut self.memory,
            visited: &mut self.visited,
            subplans,
            ctes: &mut self.ctes,
        })
    }

    #[inline]
    fn finish(&mut self, host: &mut dyn Host) {
        if let Some(snapshot) = self.snapshot.take() {
            host.txn().release(snapshot);
        }
        for subplan in self.subplans.iter_mut().flatten() {
            subplan.close();
        }
        for cte in self.ctes.iter_mut().flatten() {
            cte.close();
        }
        (self.catalog, self.search_definitions) = (None, None);
        self.registers.trim();
        self.visited.clear();
        self.memory = Budget::default();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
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
    shared: SharedState,
    /// The results of a write that is fetched in parts. Its registers are those of the result in every case.
    held: RegisterSpool,
    /// Those of them that may hold a reference to a large value.
    lazy_output: Vec<Register>,
    phase: Phase,
    /// The executions of the plan's variants that have run here, the latest last. See [`Plan::variant`].
    variants: Vec<Execution>,
    /// Whether the last of `variants` runs in place of this execution.
    is_replaced: bool,
}

impl Execution {
    pub fn new(plan: Arc<Plan>) -> Result<Execution> {
        Execution::build(plan, None)
    }

    fn build(plan: Arc<Plan>, measures: Option<&mut Measures>) -> Result<Execution> {
        let mut builder = Builder::new(&plan, measures);
        let (root, held) = (builder.node(&plan.root)?, builder.saved(&plan.output));
        let shared = SharedState::new(builder)?;
        let lazy_output = plan.output.iter().filter(|id| plan.lazy_columns.contains(id)).map(|id| id.index()).collect();
        Ok(Execution {
            plan,
            root,
            shared,
            held,
            lazy_output,
            phase: Phase::Done,
            variants: Vec::new(),
            is_replaced: false,
        })
    }

    /// Runs a plan to its end, and gives the plan that did run with what each of its nodes did. `None` if it cannot
    /// [start](Self::start).
    pub fn run_instrumented(
        plan: &Arc<Plan>,
        host: &mut dyn Host,
        parameters: &[Value],
        mark: ReadMark,
        sink: &mut dyn Sink,
    ) -> Result<Option<(Arc<Plan>, Measures)>> {
        let mut plain = Execution::new(Arc::clone(plan))?;
        if !plain.start(host, None, parameters, mark)? {
            return Ok(None);
        }
        let running = if plain.is_replaced { plain.variants.last_mut().expect("it has one") } else { &mut plain };
        let (plan, mut measures) = (Arc::clone(&running.plan), Measures::default());
        let mut execution = Execution::build(Arc::clone(&plan), Some(&mut measures))?;
        execution.start_with(host, running.shared.snapshot.take().expect("it has started"), parameters);
        execution.shared.catalog = running.shared.catalog.take();
        execution.shared.search_definitions = running.shared.search_definitions.take();
        let outcome = execution.run(host, sink, None);
        execution.finish(host);
        outcome.map(|_| Some((plan, measures)))
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    #[inline]
    fn replacement(&mut self) -> Option<&mut Execution> {
        if self.is_replaced { self.variants.last_mut() } else { None }
    }

    /// Takes the statement's snapshot, unless it is to share an `outer` one. The plan's tables must be locked, and must have
    /// been as it was planned for at `mark`. False, with nothing begun, if one has been altered since.
    #[inline]
    pub fn start(
        &mut self,
        host: &mut dyn Host,
        outer: Option<Snapshot>,
        parameters: &[Value],
        mark: ReadMark,
    ) -> Result<bool> {
        // The plan's constants were folded under these definitions, so its rows must meet the same.
        self.shared.search_definitions = host.catalog().has_search_definitions().then(|| host.catalog().clone());
        let SharedState { pruners, registers, .. } = &mut self.shared;
        if self.plan.denial.is_none() {
            for pruner in pruners {
                registers.set_parameters(parameters);
                pruner.lock_children(&mut registers.values, host)?;
            }
        }
        let (catalog, txn) = host.catalog_txn();
        let is_fresh = outer.is_none() && txn.is_next_snapshot_fresh();
        let snapshot = match outer {
            Some(outer) => txn.retain(outer),
            None => txn.snapshot(),
        };
        // A row that is newer than the definitions may have index keys that were made under others.
        if !catalog.confirm_reads(txn, mark, is_fresh)
            || self.shared.search_definitions.as_ref().is_some_and(|known| !known.searches_as(catalog.current()))
        {
            self.shared.search_definitions = None;
            txn.release(snapshot);
            return Ok(false);
        }
        if !self.plan.families.is_empty() {
            self.shared.catalog = Some(catalog.current().clone());
        }
        self.start_at(host, snapshot, parameters).map(|()| true)
    }

    /// Like [`start`](Self::start), with a snapshot that it will release. The locks must keep the tables from being altered.
    #[inline]
    pub fn start_at(&mut self, host: &mut dyn Host, snapshot: Snapshot, parameters: &[Value]) -> Result<()> {
        self.start_with(host, snapshot, parameters);
        self.plan.require_allowed()?;
        let number = host.txn().number_for_indexes(&snapshot);
        let variant = with_definitions(host, self.shared.search_definitions.clone(), |host| {
            self.plan.variant(host, number, parameters)
        });
        let Some(plan) = variant? else { return Ok(()) };
        let mut variant = match self.variants.iter().position(|variant| Arc::ptr_eq(&variant.plan, &plan)) {
            Some(position) => self.variants.remove(position),
            None => Execution::new(plan)?,
        };
        variant.start_with(host, snapshot, parameters);
        variant.shared.catalog = self.shared.catalog.take();
        variant.shared.search_definitions = self.shared.search_definitions.take();
        self.variants.drain(..self.variants.len().saturating_sub(KEPT_VARIANTS - 1));
        self.variants.push(variant);
        (self.shared.snapshot, self.is_replaced) = (None, true);
        Ok(())
    }

    #[inline]
    fn start_with(&mut self, host: &mut dyn Host, snapshot: Snapshot, parameters: &[Value]) {
        self.shared.start(host, snapshot, parameters);
        self.phase = Phase::Started;
    }

    /// Sends rows to `sink` until there are no more or `max_rows` have gone. A write is done whole in any case.
    pub fn run(&mut self, host: &mut dyn Host, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<Progress> {
        if let Some(variant) = self.replacement() {
            return variant.run(host, sink, max_rows);
        }
        with_definitions(host, self.shared.search_definitions.clone(), |host| {
            with_snapshot(host, self.shared.snapshot, |host| match self.phase {
                Phase::Done => Ok(Progress { rows: 0, done: true }),
                Phase::Started if self.plan.reacts => {
                    host.begin_trigger_events();
                    let progress = self.advance(host, sink, max_rows);
                    host.end_trigger_events(progress.is_ok()).and(progress)
                }
                _ => self.advance(host, sink, max_rows),
            })
        })
    }

    fn advance(&mut self, host: &mut dyn Host, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<Progress> {
        let cx = &mut self.shared.context(host)?;
        let returns_rows = self.plan.returns_rows;
        let max_rows = if returns_rows { max_rows } else { None };
        if self.phase == Phase::Started {
            self.phase = Phase::Running;
            self.root.open(cx)?;
            if max_rows.is_some() && self.plan.changes_rows {
                while self.root.next(cx)? {
                    self.held.save(cx)?;
                }
                self.phase = Phase::Holding(0);
            }
        }
        let mut rows = 0;
        while Some(rows) != max_rows {
            match self.phase {
                Phase::Running if self.root.next(cx)? => {}
                Phase::Holding(fetched) if fetched < self.held.rows.len() => {
                    self.held.restore(fetched, cx.registers)?;
                    self.phase = Phase::Holding(fetched + 1);
                }
                _ => {
                    self.phase = Phase::Done;
                    return Ok(Progress { rows, done: true });
                }
            }
            if returns_rows {
                for &register in &self.lazy_output {
                    cx.registers[register].load(cx.host)?;
                }
                sink.row(Row { registers: cx.registers, columns: &self.held.registers }, cx.host)?;
            }
            rows += 1;
        }
        Ok(Progress { rows, done: false })
    }

    /// Releases the snapshot and frees what is large. It must come before the transaction's end.
    pub fn finish(&mut self, host: &mut dyn Host) {
        if let Some(variant) = self.replacement() {
            variant.finish(host);
        }
        (self.phase, self.is_replaced) = (Phase::Done, false);
        self.root.close();
        self.held.rows.clear();
        self.shared.finish(host);
    }
}

/// Does a plan's work. The STABLE functions that it calls see the same snapshot as the plan.
#[inline(always)]
fn with_snapshot<T>(
    host: &mut dyn Host,
    snapshot: Option<Snapshot>,
    work: impl FnOnce(&mut dyn Host) -> Result<T>,
) -> Result<T> {
    let outer = host.replace_running_snapshot(snapshot);
    let outcome = work(host);
    host.replace_running_snapshot(outer);
    outcome
}

/// Does a plan's work under the text search definitions that it began with, if there are any.
#[inline(always)]
fn with_definitions<T>(host: &mut dyn Host, catalog: Option<Catalog>, work: impl FnOnce(&mut dyn Host) -> T) -> T {
    let outer = catalog.map(|own| host.replace_search_definitions(Some(own)));
    let outcome = work(host);
    if let Some(outer) = outer {
        host.replace_search_definitions(outer);
    }
    outcome
}

/// Runs an INSERT whose rows the caller supplies. If it is dropped unfinished, the statement must be rolled back.
pub struct Loader {
    inserter: Inserter,
    /// Set if the plan fires triggers or queues checks.
    hooks: Option<StatementHooks>,
    shared: SharedState,
    supplied: Vec<Register>,
    rows: u64,
}

impl Loader {
    pub fn new(host: &mut dyn Host, plan: Arc<Plan>) -> Result<Loader> {
        plan.require_allowed()?;
        let refusal = || Err(Error::internal("the plan does not insert supplied rows"));
        let (Op::Write(write), [Node { op: Op::Supplied(columns), .. }]) = (&plan.root.op, &plan.root.inputs[..])
        else {
            return refusal();
        };
        let Method::Always(Action { store: Some(store), .. }) = &write.method else { return refusal() };
        let mut builder = Builder::new(&plan, None);
        let inserter = builder.inserter(write, store, true)?;
        let hooks = plan.reacts.then(|| builder.statement_hooks(write)).transpose()?;
        let mut shared = SharedState::new(builder)?;
        let snapshot = host.txn().snapshot();
        shared.start(host, snapshot, &[]);
        if let Some(hooks) = &hooks {
            host.begin_trigger_events();
            with_snapshot(host, Some(snapshot), |host| hooks.before(&mut shared.context(host)?))?;
        }
        Ok(Loader { inserter, hooks, shared, supplied: registers(columns), rows: 0 })
    }

    /// Takes one value for each supplied column, and leaves others whose buffers can be reused.
    pub fn insert(&mut self, host: &mut dyn Host, values: &mut [Value]) -> Result<()> {
        runtime::yield_point()?;
        with_snapshot(host, self.shared.snapshot, |host| {
            let cx = &mut self.shared.context(host)?;
            for (&register, value) in self.supplied.iter().zip(values) {
                std::mem::swap(&mut cx.registers[register], value);
            }
            self.rows += u64::from(self.inserter.insert(None, cx)?);
            Ok(())
        })
    }

    /// Writes the rows that are still waiting, fires the AFTER triggers, and gives the number of rows inserted.
    pub fn finish(mut self, host: &mut dyn Host) -> Result<u64> {
        with_snapshot(host, self.shared.snapshot, |host| {
            self.inserter.flush(&mut self.shared.context(host)?)?;
            if let Some(hooks) = &self.hooks {
                hooks.after(&mut self.shared.context(host)?)?;
                host.end_trigger_events(true)?;
            }
            Ok(())
        })?;
        self.shared.finish(host);
        Ok(self.rows)
    }
}
