//! What `pg_stat_database` shows: the counts of a database's sessions and of its tables and indexes, added up when they are read.

use std::collections::HashMap;
use std::time::SystemTime;

use base::{Oid, TreeId};
use catalog::Object;
use functions::{Hosted, builtins};
use runtime::TaskMutex;
use storage::{Tree, UsageCounter};
use types::{Record, Value};

use crate::activity::COUNTERS;
use crate::{Counter, Monitor};

type Counts = [u64; COUNTERS];

pub(crate) struct Ledgers(TaskMutex<HashMap<Oid, Ledger>>);

impl Default for Ledgers {
    fn default() -> Self {
        Ledgers(TaskMutex::new(HashMap::new()))
    }
}

/// What is remembered of a database between readings, so that its counts do not fall when a table is dropped.
#[derive(Default)]
struct Ledger {
    trees: HashMap<TreeId, Seen>,
    of_dropped_trees: Counts,
    at_reset: Counts,
    reset_at: Option<SystemTime>,
    last_damage: Option<SystemTime>,
}

struct Seen {
    is_index: bool,
    counts: Counts,
}

struct Reading {
    counts: Counts,
    reset_at: Option<SystemTime>,
    last_damage: Option<SystemTime>,
}

impl Reading {
    fn count(&self, counter: Counter) -> i64 {
        self.counts[counter as usize] as i64
    }

    fn milliseconds(&self, counter: Counter) -> f64 {
        self.count(counter) as f64 / 1000.0
    }
}

fn add(totals: &mut Counts, counts: &Counts) {
    for (total, count) in totals.iter_mut().zip(counts) {
        *total += count;
    }
}

fn counts_of(tree: &Tree, is_index: bool) -> Counts {
    let (usage, mut counts) = (tree.total_usage(), [0; COUNTERS]);
    for (counter, count) in [
        (Counter::PagesRead, usage.of(UsageCounter::PagesMissed)),
        (Counter::PagesHit, usage.pages_hit()),
        (Counter::RowsReturned, usage.of(UsageCounter::Read)),
        (Counter::RowsFetched, if is_index { usage.of(UsageCounter::Read) } else { 0 }),
        (Counter::RowsInserted, usage.of(UsageCounter::Inserted)),
        (Counter::RowsUpdated, usage.of(UsageCounter::Updated)),
        (Counter::RowsDeleted, usage.of(UsageCounter::Deleted)),
        (Counter::Damage, tree.damage().count),
    ] {
        counts[counter as usize] = count;
    }
    counts
}

/// Brings a database's ledger up to date, and gives it to `work` with the totals since the start.
fn with_totals<T>(monitor: &mut dyn Monitor, database: Oid, work: impl FnOnce(&mut Ledger, Counts) -> T) -> T {
    let (catalog, engine) = (monitor.catalog().seen_from(database), monitor.txn().engine().clone());
    if catalog.database(database).is_none() {
        return work(&mut Ledger::default(), [0; COUNTERS]);
    }
    let mut ledgers = monitor.backends().ledgers.0.lock();
    let ledger = ledgers.entry(database).or_default();
    for object in catalog.own_objects() {
        if let Some((tree, _)) = object.storage() {
            ledger
                .trees
                .entry(tree)
                .or_insert(Seen { is_index: matches!(object, Object::Index(_)), counts: [0; COUNTERS] });
        }
    }
    let mut totals = monitor.backends().counts(Some(database));
    ledger.trees.retain(|&id, seen| {
        let Ok(tree) = engine.tree(id) else {
            add(&mut ledger.of_dropped_trees, &seen.counts);
            return false;
        };
        seen.counts = counts_of(&tree, seen.is_index);
        ledger.last_damage = ledger.last_damage.max(tree.damage().last);
        add(&mut totals, &seen.counts);
        true
    });
    add(&mut totals, &ledger.of_dropped_trees);
    work(ledger, totals)
}

fn read(monitor: &mut dyn Monitor, database: i64) -> Reading {
    with_totals(monitor, Oid(database as u32), |ledger, totals| Reading {
        counts: std::array::from_fn(|at| totals[at].saturating_sub(ledger.at_reset[at])),
        reset_at: ledger.reset_at,
        last_damage: ledger.last_damage.filter(|&last| Some(last) > ledger.reset_at),
    })
}

/// The current database, with its tables and indexes.
fn reset(monitor: &mut dyn Monitor) {
    let (database, engine) = (monitor.catalog().current_database(), monitor.txn().engine().clone());
    with_totals(monitor, database, |ledger, totals| {
        (ledger.at_reset, ledger.reset_at) = (totals, Some(SystemTime::now()));
        for tree in ledger.trees.keys().filter_map(|&id| engine.tree(id).ok()) {
            tree.reset_usage();
        }
    });
}

fn timestamp(time: Option<SystemTime>) -> Value {
    time.map(types::datetime::from_system_time).into()
}

pub(crate) static BUILTINS: &[Hosted<dyn Monitor>] = builtins! {
    for dyn Monitor;
    volatile "pg_stat_reset" [call] () -> VOID {
        listing::require_execute(call.env, call.function)?;
        reset(call.env);
        Value::void()
    }
    // The counts are in the order of `Counter`.
    volatile "trunkline_database_counts" [call] (database: OID) -> RECORD [
        "sessions": INT8, "commits": INT8, "rollbacks": INT8, "deadlocks": INT8, "abandoned": INT8, "fatal": INT8,
        "killed": INT8, "active_micros": INT8, "idle_micros": INT8, "session_micros": INT8, "temp_files": INT8,
        "temp_bytes": INT8, "pages_read": INT8, "pages_hit": INT8, "returned": INT8, "fetched": INT8, "inserted": INT8,
        "updated": INT8, "deleted": INT8, "damage": INT8, "last_damage": TIMESTAMPTZ, "reset_at": TIMESTAMPTZ
    ] rows {
        let Reading { counts, reset_at, last_damage } = read(call.env, database);
        let values = counts.iter().map(|&count| Value::from(count as i64)).chain([last_damage, reset_at].map(timestamp));
        std::iter::once(Ok(Record { def: call.result_type.def(), values: values.collect() }.into()))
    }
    stable "pg_stat_get_db_numbackends" [call] (db: OID) -> INT4 { call.env.backends().in_database(Oid(db as u32)).len() as i64 }
    stable "pg_stat_get_db_blocks_fetched" [call] (db: OID) -> INT8 {
        let reading = read(call.env, db);
        reading.count(Counter::PagesHit) + reading.count(Counter::PagesRead)
    }
    stable "pg_stat_get_db_xact_commit" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Commit) }
    stable "pg_stat_get_db_xact_rollback" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Rollback) }
    stable "pg_stat_get_db_blocks_hit" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::PagesHit) }
    stable "pg_stat_get_db_tuples_returned" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::RowsReturned) }
    stable "pg_stat_get_db_tuples_fetched" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::RowsFetched) }
    stable "pg_stat_get_db_tuples_inserted" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::RowsInserted) }
    stable "pg_stat_get_db_tuples_updated" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::RowsUpdated) }
    stable "pg_stat_get_db_tuples_deleted" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::RowsDeleted) }
    stable "pg_stat_get_db_deadlocks" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Deadlock) }
    stable "pg_stat_get_db_checksum_failures" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Damage) }
    stable "pg_stat_get_db_temp_files" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::TempFiles) }
    stable "pg_stat_get_db_temp_bytes" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::TempBytes) }
    stable "pg_stat_get_db_sessions" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Session) }
    stable "pg_stat_get_db_sessions_abandoned" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Abandoned) }
    stable "pg_stat_get_db_sessions_fatal" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Fatal) }
    stable "pg_stat_get_db_sessions_killed" [call] (db: OID) -> INT8 { read(call.env, db).count(Counter::Killed) }
    stable "pg_stat_get_db_session_time" [call] (db: OID) -> FLOAT8 { read(call.env, db).milliseconds(Counter::SessionMicros) }
    stable "pg_stat_get_db_active_time" [call] (db: OID) -> FLOAT8 { read(call.env, db).milliseconds(Counter::ActiveMicros) }
    stable "pg_stat_get_db_idle_in_transaction_time" [call] (db: OID) -> FLOAT8 {
        read(call.env, db).milliseconds(Counter::IdleInTransactionMicros)
    }
    stable "pg_stat_get_db_checksum_last_failure" [call] (db: OID) -> TIMESTAMPTZ { timestamp(read(call.env, db).last_damage) }
    stable "pg_stat_get_db_stat_reset_time" [call] (db: OID) -> TIMESTAMPTZ { timestamp(read(call.env, db).reset_at) }
    // Only a standby has conflicts with recovery.
    stable "pg_stat_get_db_conflict_all" (_db: OID) -> INT8 { 0 }
};
