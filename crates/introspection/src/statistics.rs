//! The engine's counters since the start. A column that nothing counts is NULL.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use base::{Oid, TreeId};
use catalog::{Catalog, Object, oids};
use storage::{BufferInfo, Engine, PAGE_BYTES, Stats, WriteCause};
use types::Numeric;

use crate::declare::{NULL, virtual_table};

fn count(counter: &AtomicU64) -> i64 {
    counter.load(Relaxed) as i64
}

fn milliseconds(microseconds: &AtomicU64) -> f64 {
    count(microseconds) as f64 / 1000.0
}

fn bytes_of(pages: i64) -> Numeric {
    Numeric::from(pages * PAGE_BYTES as i64)
}

virtual_table! {
    PG_STAT_CHECKPOINTER = view "pg_stat_checkpointer" 12297, keys [];
    |_, _, engine| for Stats { checkpoints, pool, .. } in [engine.stats()] => {
        num_timed: INT8 = count(&checkpoints.timed),
        num_requested: INT8 = count(&checkpoints.requested),
        num_done: INT8 = count(&checkpoints.done),
        restartpoints_timed: INT8 = 0,
        restartpoints_req: INT8 = 0,
        restartpoints_done: INT8 = 0,
        write_time: FLOAT8 = milliseconds(&checkpoints.write_micros),
        sync_time: FLOAT8 = milliseconds(&checkpoints.sync_micros),
        buffers_written: INT8 = count(&pool.pages_written[WriteCause::Checkpoint as usize]),
        // The commit log is not needed after a restart, so no checkpoint writes it.
        slru_written: INT8 = 0,
        stats_reset: TIMESTAMPTZ = NULL,
    }
}

virtual_table! {
    PG_STAT_BGWRITER = view "pg_stat_bgwriter" 12293, keys [];
    |_, _, engine| for Stats { pool, .. } in [engine.stats()] => {
        buffers_clean: INT8 = count(&pool.pages_written[WriteCause::BackgroundWriter as usize]),
        // The background writer has no limit to stop at.
        maxwritten_clean: INT8 = 0,
        buffers_alloc: INT8 = count(&pool.allocations),
        stats_reset: TIMESTAMPTZ = NULL,
    }
}

virtual_table! {
    PG_STAT_WAL = view "pg_stat_wal" 12305, keys [];
    |_, _, engine| for Stats { wal: log, .. } in [engine.stats()] => {
        wal_records: INT8 = count(&log.records),
        wal_fpi: INT8 = NULL,
        wal_bytes: NUMERIC = Numeric::from(count(&log.bytes)),
        wal_buffers_full: INT8 = count(&log.buffer_full_waits),
        stats_reset: TIMESTAMPTZ = NULL,
    }
}

virtual_table! {
    PG_STAT_SLRU = view "pg_stat_slru" 12236, keys [];
    |_, _, engine| for Stats { commit_log, .. } in [engine.stats()] => {
        name: TEXT = "transaction",
        blks_zeroed: INT8 = count(&commit_log.pages_opened),
        blks_hit: INT8 = NULL,
        blks_read: INT8 = count(&commit_log.spill_reads),
        blks_written: INT8 = count(&commit_log.pages_spilled),
        blks_exists: INT8 = NULL,
        flushes: INT8 = NULL,
        truncates: INT8 = count(&commit_log.truncations),
        stats_reset: TIMESTAMPTZ = NULL,
    }
}

/// A row of `pg_stat_io`.
#[derive(Default)]
struct Io {
    backend_type: &'static str,
    object: &'static str,
    context: &'static str,
    reads: Option<i64>,
    writes: Option<i64>,
    pages_written: Option<i64>,
    write_backs: Option<i64>,
    extensions: Option<i64>,
    evictions: Option<i64>,
    reuses: Option<i64>,
    syncs: Option<i64>,
}

fn io_rows(Stats { pool, wal: log, .. }: Stats) -> [Io; 5] {
    let counted = |counter| Some(count(counter));
    let writer = |backend_type, context, cause: WriteCause| Io {
        backend_type,
        object: "relation",
        context,
        writes: counted(&pool.writes[cause as usize]),
        pages_written: counted(&pool.pages_written[cause as usize]),
        write_backs: counted(&pool.write_backs[cause as usize]),
        ..Io::default()
    };
    [
        Io {
            reads: counted(&pool.reads),
            extensions: counted(&pool.extensions),
            evictions: counted(&pool.evictions),
            ..writer("client backend", "normal", WriteCause::Miss)
        },
        Io { reuses: counted(&pool.reuses), ..writer("client backend", "bulkwrite", WriteCause::Bulk) },
        writer("background writer", "normal", WriteCause::BackgroundWriter),
        Io { syncs: counted(&pool.syncs), ..writer("checkpointer", "normal", WriteCause::Checkpoint) },
        Io {
            backend_type: "walwriter",
            object: "wal",
            context: "normal",
            syncs: counted(&log.flushes),
            ..Io::default()
        },
    ]
}

virtual_table! {
    PG_STAT_IO = view "pg_stat_io" 12301, keys [];
    |_, _, engine| for io in io_rows(engine.stats()) => {
        backend_type: TEXT = io.backend_type,
        object: TEXT = io.object,
        context: TEXT = io.context,
        reads: INT8 = io.reads,
        read_bytes: NUMERIC = io.reads.map(bytes_of),
        read_time: FLOAT8 = NULL,
        writes: INT8 = io.writes,
        write_bytes: NUMERIC = io.pages_written.map(bytes_of),
        write_time: FLOAT8 = NULL,
        writebacks: INT8 = io.write_backs,
        writeback_time: FLOAT8 = NULL,
        extends: INT8 = io.extensions,
        extend_bytes: NUMERIC = NULL,
        extend_time: FLOAT8 = NULL,
        hits: INT8 = NULL,
        evictions: INT8 = io.evictions,
        reuses: INT8 = io.reuses,
        fsyncs: INT8 = io.syncs,
        fsync_time: FLOAT8 = NULL,
        stats_reset: TIMESTAMPTZ = NULL,
    }
}

/// The relation that a tree belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub database: Oid,
    pub relation: Oid,
    tablespace: Oid,
}

/// The owner of each tree, for the relations of all databases.
pub(crate) fn tree_owners(catalog: &Catalog) -> HashMap<TreeId, Owner> {
    let mut owners = HashMap::new();
    for database in catalog.databases().map(|database| database.oid) {
        let owner = |object: &Object| {
            let (tree, own) = object.storage()?;
            let tablespace = if own == Oid(0) { oids::DEFAULT_TABLESPACE } else { own };
            Some((tree, Owner { database, relation: object.oid(), tablespace }))
        };
        owners.extend(catalog.seen_from(database).objects().filter_map(owner));
    }
    owners
}

fn buffers(catalog: &Catalog, engine: &Engine) -> impl Iterator<Item = (Option<BufferInfo>, Option<Owner>)> {
    let owners = tree_owners(catalog);
    engine.buffers().map(move |buffer| {
        let owner = buffer.as_ref().and_then(|buffer| owners.get(&buffer.tree?).copied());
        (buffer, owner)
    })
}

virtual_table! {
    PG_BUFFERCACHE = view "pg_buffercache" 9001, keys [];
    |catalog, _, engine| for (id, (buffer, owner)) in (1i32..).zip(buffers(catalog, engine)) => {
        bufferid: INT4 = id,
        relfilenode: OID = buffer.as_ref().and_then(|buffer| buffer.tree).map(|tree| Oid(tree.0 as u32)),
        reltablespace: OID = owner.map(|owner| owner.tablespace),
        reldatabase: OID = owner.map(|owner| owner.database),
        relforknumber: INT2 = buffer.as_ref().and_then(|buffer| buffer.tree).map(|_| 0),
        relblocknumber: INT8 = buffer.as_ref().map(|buffer| i64::from(buffer.page)),
        isdirty: BOOL = buffer.as_ref().map(|buffer| buffer.is_dirty),
        usagecount: INT2 = buffer.as_ref().map(|buffer| i16::from(buffer.usage)),
        pinning_backends: INT4 = NULL,
    }
}
