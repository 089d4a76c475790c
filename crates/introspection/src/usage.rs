//! How tables and indexes have been used since the server started, since their counts were reset, or since their rows were last
//! written afresh. A column that nothing counts is NULL.

use base::{Oid, Result, TreeId, bail, error};
use catalog::{Object, TransactionAccess};
use functions::{Call, Hosted, builtins};
use storage::{Engine, StatsGroup, Tree, Upkeep, UsageCounter};
use types::Value;
use types::datetime::from_system_time;

use crate::declare::{NULL, call_builtin, virtual_table};

/// The counts of one relation. Without a tree, they are all zero.
struct Counts(Option<Tree>);

impl Counts {
    fn of_tree(engine: &Engine, tree: Option<TreeId>) -> Counts {
        Counts(tree.and_then(|tree| engine.tree(tree).ok()))
    }

    fn of(call: &mut Call<dyn TransactionAccess>, relation: i64) -> Counts {
        let storage = call.env.catalog().object(Oid(relation as u32)).and_then(Object::storage);
        Counts::of_tree(call.env.txn().engine(), storage.map(|(tree, _)| tree))
    }

    fn count(&self, count: impl FnOnce(&Tree) -> u64) -> i64 {
        self.0.as_ref().map_or(0, count) as i64
    }

    fn total(&self, what: UsageCounter) -> i64 {
        self.count(|tree| tree.usage().of(what))
    }

    fn pages_hit(&self) -> i64 {
        self.count(|tree| tree.usage().pages_hit())
    }

    fn changed_since_analyze(&self) -> i64 {
        let changes = [UsageCounter::Inserted, UsageCounter::Updated, UsageCounter::Deleted];
        self.count(|tree| changes.iter().map(|&what| tree.usage_since(Upkeep::Analyze).of(what)).sum())
    }

    fn inserted_since_vacuum(&self) -> i64 {
        self.count(|tree| tree.usage_since(Upkeep::Vacuum).of(UsageCounter::Inserted))
    }

    fn times(&self, kind: Upkeep) -> i64 {
        self.count(|tree| tree.upkeep(kind).count)
    }

    fn last(&self, kind: Upkeep) -> Option<i64> {
        self.0.as_ref()?.upkeep(kind).last.map(from_system_time)
    }

    fn milliseconds(&self, kind: Upkeep) -> f64 {
        self.count(|tree| tree.upkeep(kind).time_taken.as_micros() as u64) as f64 / 1000.0
    }
}

fn total(engine: &Engine, tree: TreeId, what: UsageCounter) -> i64 {
    Counts::of_tree(engine, Some(tree)).total(what)
}

virtual_table! {
    PG_STAT_ALL_TABLES = view "pg_stat_all_tables" 12146, keys [relid, relname];
    |catalog, key, engine, env| for (table, counts) in key.tables(catalog).filter(|table| table.tree().is_some()).map(|table| {
        (table, Counts::of_tree(engine, table.tree()))
    }) => {
        relid: OID = table.oid,
        schemaname: NAME = catalog.schema(table.schema).map(|schema| &*schema.name),
        relname: NAME = &*table.name,
        seq_scan: INT8 = counts.total(UsageCounter::Scans),
        last_seq_scan: TIMESTAMPTZ = NULL,
        seq_tup_read: INT8 = counts.total(UsageCounter::Read),
        idx_scan: INT8 = catalog.indexes_of(table.oid).map(|it| total(engine, it.tree, UsageCounter::Scans)).reduce(|a, b| a + b),
        last_idx_scan: TIMESTAMPTZ = NULL,
        idx_tup_fetch: INT8 =
            catalog.indexes_of(table.oid).map(|it| total(engine, it.tree, UsageCounter::Read)).reduce(|a, b| a + b),
        n_tup_ins: INT8 = counts.total(UsageCounter::Inserted),
        n_tup_upd: INT8 = counts.total(UsageCounter::Updated),
        n_tup_del: INT8 = counts.total(UsageCounter::Deleted),
        n_tup_hot_upd: INT8 = NULL,
        n_tup_newpage_upd: INT8 = NULL,
        n_live_tup: INT8 = call_builtin(env, "pg_stat_get_live_tuples", &[&table.oid.into()])?,
        // Nothing waits for a vacuum.
        n_dead_tup: INT8 = 0,
        n_mod_since_analyze: INT8 = counts.changed_since_analyze(),
        n_ins_since_vacuum: INT8 = counts.inserted_since_vacuum(),
        last_vacuum: TIMESTAMPTZ = counts.last(Upkeep::Vacuum),
        last_autovacuum: TIMESTAMPTZ = NULL,
        last_analyze: TIMESTAMPTZ = counts.last(Upkeep::Analyze),
        last_autoanalyze: TIMESTAMPTZ = NULL,
        vacuum_count: INT8 = counts.times(Upkeep::Vacuum),
        autovacuum_count: INT8 = 0,
        analyze_count: INT8 = counts.times(Upkeep::Analyze),
        autoanalyze_count: INT8 = 0,
        total_vacuum_time: FLOAT8 = counts.milliseconds(Upkeep::Vacuum),
        total_autovacuum_time: FLOAT8 = 0.0,
        total_analyze_time: FLOAT8 = counts.milliseconds(Upkeep::Analyze),
        total_autoanalyze_time: FLOAT8 = 0.0,
    }
}

virtual_table! {
    PG_STAT_ALL_INDEXES = view "pg_stat_all_indexes" 12187, keys [relid, relname];
    |catalog, key, engine| for (table, index) in key.tables(catalog).flat_map(|table| {
        catalog.indexes_of(table.oid).map(move |index| (table, index))
    }) => {
        relid: OID = table.oid,
        indexrelid: OID = index.oid,
        schemaname: NAME = catalog.schema(table.schema).map(|schema| &*schema.name),
        relname: NAME = &*table.name,
        indexrelname: NAME = &*index.name,
        idx_scan: INT8 = total(engine, index.tree, UsageCounter::Scans),
        last_idx_scan: TIMESTAMPTZ = NULL,
        idx_tup_read: INT8 = total(engine, index.tree, UsageCounter::Read),
        idx_tup_fetch: INT8 = NULL,
    }
}

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    stable "pg_stat_get_numscans" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::Scans) }
    stable "pg_stat_get_tuples_returned" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::Read) }
    stable "pg_stat_get_tuples_inserted" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::Inserted) }
    stable "pg_stat_get_tuples_updated" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::Updated) }
    stable "pg_stat_get_tuples_deleted" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::Deleted) }
    stable "pg_stat_get_blocks_fetched" [call] (oid: OID) -> INT8 { Counts::of(call, oid).total(UsageCounter::PagesUsed) }
    stable "pg_stat_get_blocks_hit" [call] (oid: OID) -> INT8 { Counts::of(call, oid).pages_hit() }
    stable "pg_stat_get_mod_since_analyze" [call] (oid: OID) -> INT8 { Counts::of(call, oid).changed_since_analyze() }
    stable "pg_stat_get_ins_since_vacuum" [call] (oid: OID) -> INT8 { Counts::of(call, oid).inserted_since_vacuum() }
    stable "pg_stat_get_last_vacuum_time" [call] (oid: OID) -> TIMESTAMPTZ { Counts::of(call, oid).last(Upkeep::Vacuum) }
    stable "pg_stat_get_vacuum_count" [call] (oid: OID) -> INT8 { Counts::of(call, oid).times(Upkeep::Vacuum) }
    stable "pg_stat_get_total_vacuum_time" [call] (oid: OID) -> FLOAT8 { Counts::of(call, oid).milliseconds(Upkeep::Vacuum) }
    stable "pg_stat_get_last_analyze_time" [call] (oid: OID) -> TIMESTAMPTZ { Counts::of(call, oid).last(Upkeep::Analyze) }
    stable "pg_stat_get_analyze_count" [call] (oid: OID) -> INT8 { Counts::of(call, oid).times(Upkeep::Analyze) }
    stable "pg_stat_get_total_analyze_time" [call] (oid: OID) -> FLOAT8 { Counts::of(call, oid).milliseconds(Upkeep::Analyze) }
    // No row waits for a vacuum, and none runs by itself.
    stable "pg_stat_get_dead_tuples" (_oid: OID) -> INT8 { 0 }
    stable "pg_stat_get_autovacuum_count" (_oid: OID) -> INT8 { 0 }
    stable "pg_stat_get_autoanalyze_count" (_oid: OID) -> INT8 { 0 }
    stable "pg_stat_get_last_autovacuum_time" (_oid: OID) -> TIMESTAMPTZ { NULL }
    stable "pg_stat_get_last_autoanalyze_time" (_oid: OID) -> TIMESTAMPTZ { NULL }
    // Nothing counts these. pgAdmin asks for them beside the others.
    stable "pg_stat_get_tuples_fetched" (_oid: OID) -> INT8 { NULL }
    stable "pg_stat_get_tuples_hot_updated" (_oid: OID) -> INT8 { NULL }
    // Counts are always current, and never part of a snapshot.
    stable "pg_stat_get_snapshot_timestamp" () -> TIMESTAMPTZ { NULL }
    volatile "pg_stat_have_stats" [call] (kind: TEXT, database: OID, object: INT8) -> BOOL {
        listing::require_execute(call.env, call.function)?;
        let (catalog, database) = (call.env.catalog(), Oid(database as u32));
        match &*kind.to_ascii_lowercase() {
            "database" => catalog.database(database).is_some(),
            "relation" => catalog.seen_from(database).object(Oid(object as u32)).and_then(Object::storage).is_some(),
            "function" | "replslot" | "subscription" | "backend" => false,
            kind if SHARED.iter().any(|group| group.0 == kind) => true,
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid statistics kind: \"{kind}\""),
        }
    }

    volatile "pg_stat_reset_single_table_counters" [call] (oid: OID) -> VOID {
        listing::require_execute(call.env, call.function)?;
        if let Counts(Some(tree)) = Counts::of(call, oid) {
            tree.reset_usage();
        }
        Value::void()
    }
    volatile "pg_stat_reset_shared" [call] (target: TEXT? = "NULL") -> VOID { reset_shared(call, target)? }
    // The commit log is the only cache of this kind.
    volatile "pg_stat_reset_slru" [call] (target: TEXT? = "NULL") -> VOID {
        match target {
            None | Some("transaction") => reset_shared(call, Some("slru"))?,
            Some(_) => reset_nothing(call)?,
        }
    }
    volatile "pg_stat_reset_single_function_counters" [call] (_oid: OID) -> VOID { reset_nothing(call)? }
    volatile "pg_stat_reset_backend_stats" [call] (_pid: INT4) -> VOID { reset_nothing(call)? }
    volatile "pg_stat_reset_subscription_stats" [call] (_oid: OID?) -> VOID { reset_nothing(call)? }
    volatile "pg_stat_reset_replication_slot" [call] (name: TEXT?) -> VOID {
        let nothing = reset_nothing(call)?;
        if let Some(name) = name {
            bail!(INVALID_PARAMETER_VALUE, "replication slot \"{name}\" does not exist");
        }
        nothing
    }
};

const SHARED: [(&str, StatsGroup); 7] = [
    ("archiver", StatsGroup::Archiver),
    ("bgwriter", StatsGroup::BackgroundWriter),
    ("checkpointer", StatsGroup::Checkpointer),
    ("io", StatsGroup::Io),
    ("recovery_prefetch", StatsGroup::RecoveryPrefetch),
    ("slru", StatsGroup::CommitLog),
    ("wal", StatsGroup::Wal),
];

/// With no target, it resets all.
fn reset_shared(call: &mut Call<dyn TransactionAccess>, target: Option<&str>) -> Result<Value> {
    listing::require_execute(call.env, call.function)?;
    let groups = Vec::from_iter(SHARED.iter().filter(|(name, _)| target.is_none_or(|target| target == *name)));
    if groups.is_empty() {
        return Err(error!(INVALID_PARAMETER_VALUE, "unrecognized reset target: \"{}\"", target.unwrap_or_default())
            .hint(format!("The targets are {}.", SHARED.map(|(name, _)| name).join(", "))));
    }
    for &(_, group) in groups {
        call.env.txn().engine().reset_stats(group);
    }
    Ok(Value::void())
}

/// For what has no counts here.
fn reset_nothing(call: &Call<dyn TransactionAccess>) -> Result<Value> {
    listing::require_execute(call.env, call.function).map(|()| Value::void())
}
