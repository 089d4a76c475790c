//! The plan cache: makes plans, shares them between sessions, and decides whether one may still run.
//!
//! A plan is found by its statement's text and its [scope](crate::context::PlanScope): the database, the role and the settings that
//! shape plans. There are no invalidation messages as in PostgreSQL. A plan notes the catalog's generation, and any DDL makes a
//! new one. Before a plan runs, its tables are locked and then the generation is compared (N3).
//! A lock for reading lets a table be altered, so that is checked once more after the snapshot is taken: see `catalog/pins.rs`.

pub mod cache;
pub mod reclaim;

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use base::{Result, bail};
use binder::AutoParameters;
use catalog::ReadMark;
use executor::Execution;
use foldhash::fast::RandomState;
use planner::Plan;
use runtime::{Mutex, Padded};
use storage::{LockMode, LockTag};
use types::Value;

use crate::Column;
use crate::context::Context;
use crate::protocol::client::Columns;
use cache::Cache;
use settings::Id;

/// The plan of a longer statement is not cached.
pub(crate) const MAX_CACHED_TEXT_BYTES: usize = 16 << 10;
/// Nor is one whose constants, such as `repeat('x', 100000000)`, took more memory than this to compute.
const MAX_CACHED_CONSTANT_BYTES: usize = 1 << 20;
/// The cache holds one byte of text for so many of the buffer pool. A plan takes some tens of times as much as its text.
const POOL_BYTES_FOR_A_TEXT_BYTE: u64 = 4096;
const TEXT_BYTES: std::ops::RangeInclusive<u64> = 512 << 10..=64 << 20;
/// A shard has room for the longest text in each of its generations.
const MIN_SHARD_BYTES: usize = 2 * MAX_CACHED_TEXT_BYTES;
/// Arguments that hold more memory than this are not kept for reuse.
const MAX_KEPT_ARGUMENT_BYTES: usize = 1024;
/// How many spare execution states a plan keeps for each worker. More than one is needed only while statements wait.
const MAX_SPARE_STATES: usize = 32;

/// Boxed, so that lending one moves only a pointer.
type SpareStates = Mutex<Vec<Box<ExecutionState>>>;

pub(crate) struct CachedPlan {
    pub plan: Arc<Plan>,
    pub columns: Columns,
    pub calls_routines: bool,
    pub counts: monitoring::StatementMemo,
    /// How to find the arguments among the literals of a simple query.
    pub auto_parameters: Option<AutoParameters>,
    /// Worked out when the plan first runs in a pipeline.
    pub first_lookup: OnceLock<Option<executor::FirstLookup>>,
    /// The catalog that it is valid for. `None` if it serves only the statement that made it.
    generation: Option<u64>,
    /// Execution states that are ready for reuse. They are kept by worker and not by session, so that the one lent next is in
    /// that core's cache, however many sessions there are.
    spare_states: Box<[Padded<SpareStates>]>,
    /// A copy of the epoch guard of the session that made it. Only sessions with an epoch guard of the same epoch share the plan.
    epoch_guard: types::EpochGuard,
}

/// What one execution of a plan works in. It serves again and again.
pub(crate) struct ExecutionState {
    pub execution: Execution,
    pub arguments: Vec<Value>,
}

impl CachedPlan {
    #[inline]
    fn spare_states(&self) -> Option<&SpareStates> {
        runtime::worker_index().checked_rem(self.spare_states.len()).map(|index| &*self.spare_states[index])
    }
}

type Shard = Mutex<Cache<Arc<CachedPlan>>>;

pub(crate) struct PlanCache {
    shards: Box<[Padded<Shard>]>,
    shard_bytes: usize,
    hasher: RandomState,
    workers: usize,
    /// The epoch in which `drop_outdated` last emptied the cache.
    swept_at: AtomicU64,
}

impl PlanCache {
    pub fn new(workers: usize, pool_bytes: u64) -> Self {
        let bytes = (pool_bytes / POOL_BYTES_FOR_A_TEXT_BYTE).clamp(*TEXT_BYTES.start(), *TEXT_BYTES.end()) as usize;
        let shards = (8 * workers).min(bytes / MIN_SHARD_BYTES);
        PlanCache {
            shards: (0..shards).map(|_| Padded(Mutex::new(Cache::new(bytes / shards)))).collect(),
            shard_bytes: bytes / shards,
            hasher: RandomState::default(),
            workers,
            swept_at: AtomicU64::new(0),
        }
    }

    /// Drops the plans of earlier epochs, whose epoch guards keep definitions from being freed.
    pub fn drop_outdated(&self) {
        let epoch = types::current_epoch();
        if self.swept_at.load(Relaxed) == epoch || self.swept_at.swap(epoch, Relaxed) == epoch {
            return;
        }
        for shard in &self.shards {
            // They are dropped once the lock is free.
            let _plans = std::mem::replace(&mut *shard.lock(), Cache::new(self.shard_bytes));
        }
    }

    fn shard(&self, key: &[u8]) -> &Shard {
        &self.shards[self.hasher.hash_one(key) as usize % self.shards.len()]
    }
}

/// One session's hold on a plan.
pub(crate) struct PlanHandle {
    pub planned: Arc<CachedPlan>,
    /// Borrowed from the plan until the execution finishes.
    state: Option<Box<ExecutionState>>,
    scope_version: u64,
    /// When the plan's tables were last known to be as it has them.
    pub mark: ReadMark,
}

/// What a shared plan is found by.
#[derive(Clone, Copy)]
pub(crate) enum PlanKey<'a> {
    /// Not shared.
    None,
    /// Parameter types and text.
    Text(&'a [u8]),
    Fingerprint(&'a [u8]),
}

pub(crate) type Bound = (ir::Statement, Option<AutoParameters>);

/// A statement that is bound and not yet planned. Planning computes constants, which may fail or take any time.
pub(crate) struct BoundStatement {
    pub statement: ir::Statement,
    auto_parameters: Option<AutoParameters>,
    /// What its plan will be shared by.
    key: Option<Vec<u8>>,
    /// The catalog in which binding began. It takes locks and may move on to a newer one, and the plan is then outdated.
    generation: Option<u64>,
    /// When binding ended. It must not be planned if a table has been altered since.
    pub mark: ReadMark,
    clock_was_read: bool,
    calls_routines: bool,
}

impl PlanHandle {
    /// Whether the plan may serve another statement. If not, it is not worth keeping.
    #[inline]
    pub fn is_reusable(&self) -> bool {
        self.planned.generation.is_some()
    }

    /// Another handle for the same plan.
    pub fn duplicate(&self) -> Box<PlanHandle> {
        Box::new(PlanHandle { planned: Arc::clone(&self.planned), state: None, ..*self })
    }

    /// Locks the plan's tables, and says whether it may run.
    #[inline]
    pub fn acquire(&mut self, cx: &mut Context) -> Result<bool> {
        let is_valid = self.scope_version == cx.derived.scope.version && cx.acquire(&self.planned)?;
        self.mark = cx.catalog.read_mark();
        Ok(is_valid)
    }

    #[inline]
    pub fn state(&mut self) -> Result<(&CachedPlan, &mut ExecutionState)> {
        let state = match self.state.take().or_else(|| self.planned.spare_states()?.lock().pop()) {
            Some(state) => state,
            None => Box::new(ExecutionState {
                execution: Execution::new(self.planned.plan.clone())?,
                arguments: Vec::new(),
            }),
        };
        Ok((&self.planned, self.state.insert(state)))
    }

    /// False if a table has been altered since the handle was acquired, so that the statement needs a new one.
    #[inline]
    pub fn try_start(&mut self, cx: &mut Context) -> Result<bool> {
        cx.check_may_run(&self.planned.plan)?;
        let mark = self.mark;
        let (_, ExecutionState { execution, arguments }) = self.state()?;
        execution.start(cx, None, arguments, mark)
    }

    /// Starts the plan, or if it is outdated, one that `plan_again` gives, with the same arguments.
    #[inline]
    pub fn start(
        &mut self,
        cx: &mut Context,
        mut plan_again: impl FnMut(&mut Context) -> Result<Box<PlanHandle>>,
    ) -> Result<()> {
        while !self.try_start(cx)? {
            let arguments = std::mem::take(&mut self.state()?.1.arguments);
            *self = *plan_again(cx)?;
            self.state()?.1.arguments = arguments;
        }
        Ok(())
    }

    #[inline]
    pub fn finish(&mut self, cx: &mut Context) {
        let Some(mut state) = self.state.take() else { return };
        state.execution.finish(cx);
        for argument in &mut state.arguments {
            if !matches!(argument, Value::Int(_)) && argument.memory_bytes() > MAX_KEPT_ARGUMENT_BYTES {
                *argument = Value::Null;
            }
        }
        if let Some(mut spare) =
            self.planned.spare_states().map(Mutex::lock).filter(|spare| spare.len() < MAX_SPARE_STATES)
        {
            spare.push(state);
        }
    }
}

/// What a client is told of a statement's result.
pub(crate) fn describe(kind: ir::StatementKind, output: &[ir::OutputColumn]) -> Columns {
    let column = |column: &ir::OutputColumn| Column { origin: column.origin, ..Column::new(&column.name, column.ty) };
    (kind == ir::StatementKind::Select || !output.is_empty()).then(|| output.iter().map(column).collect())
}

impl Context {
    /// Checks that the transaction may run a plan, and waits if it must.
    #[inline]
    pub fn check_may_run(&mut self, plan: &Plan) -> Result<()> {
        if plan.writes && self.settings.current.is_on(Id::TransactionReadOnly) && !self.writes_only_temporary(plan) {
            let what = if plan.changes_rows { plan.kind.keyword() } else { "SELECT FOR UPDATE" };
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {what} in a read-only transaction");
        }
        self.wait_if_deferrable()
    }

    #[cold]
    fn writes_only_temporary(&self, plan: &Plan) -> bool {
        let mut written = plan.locks.iter().filter(|&&(_, mode)| mode != LockMode::Read);
        written.all(|&(oid, _)| self.catalog.current().table(oid).is_some_and(|table| table.persistence.is_temporary()))
    }

    #[inline]
    fn acquire(&mut self, planned: &CachedPlan) -> Result<bool> {
        if planned.generation.is_none() || planned.generation != self.catalog.generation() || planned.plan.is_stale() {
            return Ok(false);
        }
        let database = self.catalog.current().current_database();
        for &(table, mode) in &planned.plan.locks {
            self.txn.lock(LockTag::Table { database, table }, mode)?;
        }
        self.catalog.refresh(&mut self.txn);
        Ok(planned.generation == self.catalog.generation())
    }

    /// A handle whose tables are locked: for the shared plan if there is a valid one, or else for what `bind` gives.
    pub fn find_or_make_plan(
        &mut self,
        key: PlanKey,
        bind: impl FnOnce(&mut Context) -> Result<Bound>,
    ) -> Result<Box<PlanHandle>> {
        if let Some(shared) = self.find_shared_plan(key)? {
            return Ok(shared);
        }
        let draft = self.draft(key, bind)?;
        self.plan_draft(draft)
    }

    fn scoped_key(&self, key: PlanKey) -> Option<Vec<u8>> {
        let (kind, key) = match key {
            PlanKey::Text(key) if key.len() <= MAX_CACHED_TEXT_BYTES => (b"T", key),
            PlanKey::Fingerprint(key) => (b"S", key),
            _ => return None,
        };
        Some([self.derived.scope.key.as_bytes(), kind, key].concat())
    }

    fn handle(&self, planned: Arc<CachedPlan>, mark: ReadMark) -> Box<PlanHandle> {
        Box::new(PlanHandle { planned, state: None, scope_version: self.derived.scope.version, mark })
    }

    /// A handle whose tables are locked, if a valid plan is shared.
    pub fn find_shared_plan(&mut self, key: PlanKey) -> Result<Option<Box<PlanHandle>>> {
        // What the client is told of the statement comes from the catalog.
        self.output_needs_durability = true;
        let shared =
            self.scoped_key(key).and_then(|key| self.slot.cluster.plans.shard(&key).lock().get_mut(&key).cloned());
        Ok(match shared {
            Some(planned) if planned.epoch_guard.epoch() == self.epoch_guard.epoch() && self.acquire(&planned)? => {
                Some(self.handle(planned, self.catalog.read_mark()))
            }
            _ => None,
        })
    }

    pub fn draft(&mut self, key: PlanKey, bind: impl FnOnce(&mut Context) -> Result<Bound>) -> Result<BoundStatement> {
        let (key, generation) = (self.scoped_key(key), self.catalog.generation());
        self.planning.clock_was_read.set(false);
        self.planning.routine_was_bound = false;
        let (statement, lifted) = bind(self)?;
        let (clock_was_read, calls_routines) = (self.planning.clock_was_read.get(), self.planning.routine_was_bound);
        Ok(BoundStatement {
            statement,
            auto_parameters: lifted,
            key,
            generation,
            mark: self.catalog.read_mark(),
            clock_was_read,
            calls_routines,
        })
    }

    /// The session must still hold the locks that binding took.
    pub fn plan_draft(&mut self, draft: BoundStatement) -> Result<Box<PlanHandle>> {
        self.planning.clock_was_read.set(draft.clock_was_read);
        self.planning.routine_was_bound = draft.calls_routines;
        let planned = self.plan_bound((draft.statement, draft.auto_parameters), draft.generation)?;
        if let Some(key) = draft.key
            && planned.generation.is_some()
            && self.epoch_guard.is_current()
        {
            self.slot.cluster.plans.shard(&key).lock().insert(&key, planned.clone());
        }
        Ok(self.handle(planned, draft.mark))
    }

    /// For a statement that has just been bound, whose plan is not shared.
    pub fn plan_unshared(&mut self, statement: ir::Statement) -> Result<Box<PlanHandle>> {
        let mark = self.catalog.read_mark();
        let planned = self.plan_bound((statement, None), self.catalog.generation())?;
        Ok(self.handle(planned, mark))
    }

    fn plan_bound(&mut self, (statement, lifted): Bound, generation: Option<u64>) -> Result<Arc<CachedPlan>> {
        let catalog = self.catalog.current().clone();
        let folded_before = self.planning.folded_bytes.get();
        // The plan may outlast a statement that is running, and must fold nothing under that one's definitions.
        let running = self.stack.search_definitions.take();
        let plan = planner::plan(statement, &catalog, self);
        self.stack.search_definitions = running;
        let plan = Arc::new(plan?);
        let is_small = self.planning.folded_bytes.get() - folded_before <= MAX_CACHED_CONSTANT_BYTES;
        let columns = describe(plan.kind, &plan.columns);
        let generation = if is_small && !self.planning.clock_was_read.get() { generation } else { None };
        let spare_states =
            (0..generation.map_or(0, |_| self.slot.cluster.plans.workers)).map(|_| Padded::default()).collect();
        let calls_routines = self.planning.routine_was_bound || plan.reacts;
        Ok(Arc::new(CachedPlan {
            plan,
            columns,
            calls_routines,
            counts: Default::default(),
            auto_parameters: lifted,
            generation,
            first_lookup: OnceLock::new(),
            spare_states,
            epoch_guard: self.epoch_guard.clone(),
        }))
    }
}
