//! How tables and indexes have been used since the server started, or since their rows were last written afresh. A column that
//! nothing counts is NULL.

use base::TreeId;
use storage::{Engine, UsageCounter};

use crate::declare::{NULL, call_builtin, virtual_table};

fn total(engine: &Engine, tree: Option<TreeId>, what: UsageCounter) -> i64 {
    tree.and_then(|tree| engine.tree(tree).ok()).map_or(0, |tree| tree.usage(what) as i64)
}

virtual_table! {
    PG_STAT_ALL_TABLES = view "pg_stat_all_tables" 12146, keys [relid, relname];
    |catalog, key, engine, env| for table in key.tables(catalog).filter(|table| table.tree().is_some()) => {
        relid: OID = table.oid,
        schemaname: NAME = catalog.schema(table.schema).map(|schema| &*schema.name),
        relname: NAME = &*table.name,
        seq_scan: INT8 = total(engine, table.tree(), UsageCounter::Scans),
        last_seq_scan: TIMESTAMPTZ = NULL,
        seq_tup_read: INT8 = total(engine, table.tree(), UsageCounter::Read),
        idx_scan: INT8 = catalog.indexes_of(table.oid).map(|it| total(engine, Some(it.tree), UsageCounter::Scans)).reduce(|a, b| a + b),
        last_idx_scan: TIMESTAMPTZ = NULL,
        idx_tup_fetch: INT8 =
            catalog.indexes_of(table.oid).map(|it| total(engine, Some(it.tree), UsageCounter::Read)).reduce(|a, b| a + b),
        n_tup_ins: INT8 = total(engine, table.tree(), UsageCounter::Inserted),
        n_tup_upd: INT8 = total(engine, table.tree(), UsageCounter::Updated),
        n_tup_del: INT8 = total(engine, table.tree(), UsageCounter::Deleted),
        n_tup_hot_upd: INT8 = NULL,
        n_tup_newpage_upd: INT8 = NULL,
        n_live_tup: INT8 = call_builtin(env, "pg_stat_get_live_tuples", &[&table.oid.into()])?,
        // Nothing waits for a vacuum.
        n_dead_tup: INT8 = 0,
        n_mod_since_analyze: INT8 = NULL,
        n_ins_since_vacuum: INT8 = NULL,
        last_vacuum: TIMESTAMPTZ = NULL,
        last_autovacuum: TIMESTAMPTZ = NULL,
        last_analyze: TIMESTAMPTZ = NULL,
        last_autoanalyze: TIMESTAMPTZ = NULL,
        vacuum_count: INT8 = NULL,
        autovacuum_count: INT8 = 0,
        analyze_count: INT8 = NULL,
        autoanalyze_count: INT8 = NULL,
        total_vacuum_time: FLOAT8 = NULL,
        total_autovacuum_time: FLOAT8 = 0.0,
        total_analyze_time: FLOAT8 = NULL,
        total_autoanalyze_time: FLOAT8 = NULL,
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
        idx_scan: INT8 = total(engine, Some(index.tree), UsageCounter::Scans),
        last_idx_scan: TIMESTAMPTZ = NULL,
        idx_tup_read: INT8 = total(engine, Some(index.tree), UsageCounter::Read),
        idx_tup_fetch: INT8 = NULL,
    }
}
