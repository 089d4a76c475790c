//! The engine's counters since the start, or since they were reset. A column that nothing counts is NULL.

use std::collections::HashMap;

use base::{Oid, TreeId};
use catalog::{Catalog, Object, oids};
use storage::{BufferInfo, Engine, EngineCounts, PAGE_BYTES, SinceReset, StatsGroup, WriteCause};
use types::Numeric;
use types::datetime::from_system_time;

use crate::declare::{NULL, virtual_table};

fn bytes_of(pages: i64) -> Numeric {
    Numeric::from(pages * PAGE_BYTES as i64)
}

virtual_table! {
    PG_STAT_CHECKPOINTER = view "pg_stat_checkpointer" 12297, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::Checkpointer)] => {
        num_timed: INT8 = since.count(|it| it.checkpoints_timed),
        num_requested: INT8 = since.count(|it| it.checkpoints_requested),
        num_done: INT8 = since.count(|it| it.checkpoints_done),
        restartpoints_timed: INT8 = 0,
        restartpoints_req: INT8 = 0,
        restartpoints_done: INT8 = 0,
        write_time: FLOAT8 = since.count(|it| it.checkpoint_write_micros) as f64 / 1000.0,
        sync_time: FLOAT8 = since.count(|it| it.checkpoint_sync_micros) as f64 / 1000.0,
        buffers_written: INT8 = since.count(|it| it.pages_written[WriteCause::Checkpoint as usize]),
        // The commit log is not needed after a restart, so no checkpoint writes it.
        slru_written: INT8 = 0,
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
    }
}

virtual_table! {
    PG_STAT_BGWRITER = view "pg_stat_bgwriter" 12293, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::BackgroundWriter)] => {
        buffers_clean: INT8 = since.count(|it| it.pages_written[WriteCause::BackgroundWriter as usize]),
        // The background writer has no limit to stop at.
        maxwritten_clean: INT8 = 0,
        buffers_alloc: INT8 = since.count(|it| it.allocations),
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
    }
}

virtual_table! {
    PG_STAT_WAL = view "pg_stat_wal" 12305, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::Wal)] => {
        wal_records: INT8 = since.count(|it| it.wal_records),
        wal_fpi: INT8 = NULL,
        wal_bytes: NUMERIC = Numeric::from(since.count(|it| it.wal_bytes)),
        wal_buffers_full: INT8 = since.count(|it| it.wal_buffer_full_waits),
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
    }
}

virtual_table! {
    PG_STAT_ARCHIVER = view "pg_stat_archiver" 12289, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::Archiver)] => {
        archived_count: INT8 = since.count(|it| it.archivings),
        // The archive takes stretches of the WAL, and not its files.
        last_archived_wal: TEXT = NULL,
        last_archived_time: TIMESTAMPTZ = engine.last_archiving().map(from_system_time),
        failed_count: INT8 = since.count(|it| it.archive_failures),
        last_failed_wal: TEXT = NULL,
        last_failed_time: TIMESTAMPTZ = engine.last_archive_failure().map(from_system_time),
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
    }
}

// Recovery prefetches nothing.
virtual_table! {
    PG_STAT_RECOVERY_PREFETCH = view "pg_stat_recovery_prefetch" 12244, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::RecoveryPrefetch)] => {
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
        prefetch: INT8 = 0,
        hit: INT8 = 0,
        skip_init: INT8 = 0,
        skip_new: INT8 = 0,
        skip_fpw: INT8 = 0,
        skip_rep: INT8 = 0,
        wal_distance: INT4 = 0,
        block_distance: INT4 = 0,
        io_depth: INT4 = 0,
    }
}

virtual_table! {
    PG_STAT_SLRU = view "pg_stat_slru" 12236, keys [];
    |_, _, engine| for since in [engine.since_reset(StatsGroup::CommitLog)] => {
        name: TEXT = "transaction",
        blks_zeroed: INT8 = since.count(|it| it.commit_log_pages_opened),
        blks_hit: INT8 = NULL,
        blks_read: INT8 = since.count(|it| it.commit_log_spill_reads),
        blks_written: INT8 = since.count(|it| it.commit_log_pages_spilled),
        blks_exists: INT8 = NULL,
        flushes: INT8 = NULL,
        truncates: INT8 = since.count(|it| it.commit_log_truncations),
        stats_reset: TIMESTAMPTZ = from_system_time(since.reset_at),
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

fn io_rows(since: &SinceReset) -> [Io; 5] {
    let counted = |counter: &dyn Fn(&EngineCounts) -> u64| Some(since.count(counter));
    let writer = |backend_type, context, cause: WriteCause| Io {
        backend_type,
        object: "relation",
        context,
        writes: counted(&|it| it.writes[cause as usize]),
        pages_written: counted(&|it| it.pages_written[cause as usize]),
        write_backs: counted(&|it| it.write_backs[cause as usize]),
        ..Io::default()
    };
    [
        Io {
            reads: counted(&|it| it.reads),
            extensions: counted(&|it| it.extensions),
            evictions: counted(&|it| it.evictions),
            ..writer("client backend", "normal", WriteCause::Miss)
        },
        Io {
            backend_type: "client backend",
            object: "relation",
            context: "bulkread",
            reuses: counted(&|it| it.reuses),
            ..Io::default()
        },
        writer("background writer", "normal", WriteCause::BackgroundWriter),
        Io { syncs: counted(&|it| it.syncs), ..writer("checkpointer", "normal", WriteCause::Checkpoint) },
        Io {
            backend_type: "walwriter",
            object: "wal",
            context: "normal",
            syncs: counted(&|it| it.wal_flushes),
            ..Io::default()
        },
    ]
}

virtual_table! {
    PG_STAT_IO = view "pg_stat_io" 12301, keys [];
    |_, _, engine| for io in io_rows(&engine.since_reset(StatsGroup::Io)) => {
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
        stats_reset: TIMESTAMPTZ = from_system_time(engine.since_reset(StatsGroup::Io).reset_at),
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
