//! Crash recovery, after ARIES (Mohan and others, 1992). Every start runs it, and it may itself be cut short at any point.
//!
//! 1. *Analysis* reads the WAL from the last checkpoint's redo point to its end, and learns which transactions were open and
//!    which trees are gone. Nothing is written until the WAL and the data directory have passed every check.
//! 2. *Redo* repeats history, for committed and open transactions alike, and puts the open ones' undo back in its pages.
//! 3. *Undo* takes place in the background while clients are at work, as any large rollback does. Prepared transactions are
//!    restored instead.
//!
//! ```text
//! LSN:  10          20           30          40         50
//! WAL:  A writes x  redo point   B writes y  B commits  A writes z   crash
//! ```
//!
//! The checkpoint at 20 has saved A with its undo for x. Analysis finds that A never ended. Redo repeats 30 and 50 on the
//! pages that lack them, and adds the undo for z to A's. Clients come in and see the old x and z, while undo takes both back.
//!
//! Unlike ARIES, there is no dirty page table: a checkpoint writes every page that was dirty at its redo point.

mod analysis;
mod changed_pages;
pub(crate) mod checkpointer;
pub(crate) mod control_file;
pub(crate) mod damage;
mod format_1;
mod replay;
pub(crate) mod txn_table;
pub(crate) mod wal_record;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::codec::Reader;
use base::{Error, Lsn, Oid, Result, TreeId, Xid};
use pager::{BufferPool, Durability, FileSpec, PAGE_BYTES};
use vfs::Open;

use analysis::Analysis;
pub(crate) use analysis::OpenTxn;
use changed_pages::ChangedPages;
use replay::Replayer;

use crate::btree::Tree;
use crate::btree::registry::{self, TreeRegistry};
use crate::config::Config;
use crate::data_directory::{DOUBLE_WRITE, DataDirectory, TEMP, UNDO};
use crate::engine::Engine;
use crate::mvcc::deletion_vector::DeletionVector;
use crate::mvcc::outcomes::Outcomes;
use crate::mvcc::scratch::Scratch;
use crate::recovery::control_file::{Control, ListedTree};
use crate::recovery::wal_record::Record;
use crate::txn::Rollback;

/// Ids that were handed out and never logged are unknown after a crash. Skipping ahead keeps them from being reused.
const XIDS_SKIPPED_AFTER_CRASH: u64 = 1 << 16;
const MIN_FRAMES: usize = 16;

pub(crate) struct Recovered {
    pub control: Control,
    pub pool: Arc<BufferPool>,
    pub scratch: Arc<Scratch>,
    pub tree_registry: TreeRegistry,
    pub end: Lsn,
    pub next_xid: Xid,
    pub outcomes: Outcomes,
    pub unfinished: BTreeMap<Xid, OpenTxn>,
    pub deletion_vectors: Vec<Arc<DeletionVector>>,
}

/// Calls `visit` on each record that recovery needs, with its range of LSNs and its page operations.
fn read_wal<'f>(
    wal: &'f wal::WalDirectory,
    control: &Control,
    mut visit: impl FnMut(std::ops::Range<Lsn>, Record<'_>, Reader<'_>) -> Result<()>,
) -> Result<wal::Reader<'f>> {
    let mut reader = wal::Reader::new(wal, control.undo_start, control.first_generation..=control.generation);
    while let Some(wal::Record { start, end, payload }) = reader.next_record()? {
        Record::decode(payload)
            .and_then(|(record, operations)| visit(start..end, record, operations))
            .map_err(|error| error.context(format!("in the log record at {start}")))?;
    }
    Ok(reader)
}

/// The direct writes of a killed process may still be on their way, and must not land after ours.
fn await_earlier_writes(directory: &DataDirectory, control: &Control, files: &BTreeSet<(Oid, TreeId)>) -> Result<()> {
    control.wal_directory(directory).settle(control.undo_start)?;
    let directories = registry::tree_directories(directory, control);
    let trees = files.iter().map(|(tablespace, id)| directories[tablespace].join(id.to_string()));
    let undo = directory.list(&directory.root)?.into_iter().filter(|name| name == UNDO);
    let mut paths = trees.chain(undo.map(|name| directory.path(&name)));
    paths.try_for_each(|path| directory.call("open file", &path, |vfs, path| vfs.open(path, Open::Settled).map(drop)))
}

/// The analysis and redo passes.
pub(crate) fn analyze_and_redo(directory: &DataDirectory, config: &Config) -> Result<Recovered> {
    let control = Control::read(directory)?;
    let files = registry::tree_files(directory, &control)?;
    let wal = control.wal_directory(directory);
    if !control.is_clean {
        await_earlier_writes(directory, &control, &files)?;
    }
    let (mut analysis, mut changed_pages) = (Analysis::new(&control), ChangedPages::new(&control));
    let reader = read_wal(&wal, &control, |lsns, record, operations| {
        changed_pages.note(record.tree, operations);
        analysis.note(record, lsns.start >= control.redo)
    })?;
    analysis.finish();
    match reader.confirm_files() {
        // No run has used the WAL yet.
        Err(_) if control.generation == 0 && control.trees.is_empty() => wal.begin(control.redo)?,
        confirmed => confirmed?,
    }
    let end = reader.confirm_end()?;
    if end.lsn < control.redo {
        let path = wal.path_of(wal.segment_of(end.lsn));
        return Err(Error::corrupted(format!("the log is damaged at {}, in file \"{}\"", end.lsn, path.display())));
    }
    let (mut trees, deletion_vectors) = (analysis.live_trees(&control), analysis.live_vectors()?);
    for lost in trees.iter_mut().filter(|tree| tree.pages > 0 && !files.contains(&tree.file())) {
        if config.is_inspection {
            continue;
        } else if lost.options.is_derived {
            lost.is_condemned = true;
            continue;
        }
        let path = registry::tree_directories(directory, &control).remove(&lost.options.tablespace).unwrap_or_default();
        return Err(Error::corrupted(format!("file \"{}\" is missing", path.join(lost.id.to_string()).display())));
    }

    let has_undo_file = directory.list(&directory.root)?.iter().any(|name| name == UNDO);
    let needs_undo_file = control.undo_pages().any(|(xid, _)| analysis.open.contains_key(&xid));
    if needs_undo_file && !has_undo_file {
        return Err(Error::corrupted(format!("file \"{}\" is missing", directory.path(UNDO).display())));
    }

    end.make_durable(&wal)?;
    // The last run may have died between renaming the control file and syncing that.
    directory.sync_directory(&directory.root);
    directory.empty(TEMP)?;
    if has_undo_file && !needs_undo_file {
        directory.remove(&directory.path(UNDO))?;
    }
    let pool = BufferPool::start(directory.vfs.clone(), pool_options(directory, config, &control))?;
    let spec = FileSpec { path: directory.path(UNDO), identity: 0, durability: Durability::Scratch, device: 0 };
    let scratch = Arc::new(Scratch::new(pool.clone(), pool.attach(spec, needs_undo_file.into())));
    let tree_registry =
        TreeRegistry::new(pool.clone(), registry::tree_directories(directory, &control), analysis.next_tree);
    let mut replayer = Replayer::new(config, &scratch, analysis.open);

    let replay = || {
        replayer.restore_undo(&control)?;
        // A tree with no pages listed is rebuilt from nothing, so a file of that name is stale too.
        let kept: BTreeSet<_> = trees.iter().filter(|tree| tree.pages > 0).map(ListedTree::file).collect();
        files
            .difference(&kept)
            .try_for_each(|&(tablespace, id)| directory.remove(&tree_registry.path_of(tablespace, id)?))?;
        for listed in trees {
            let is_reset = !listed.options.logged && listed.pages == 0;
            let tree = tree_registry.restore(listed)?;
            while is_reset && let Err(stall) = tree.format_first_pages().map(drop) {
                tree.clear_stall(stall)?;
            }
            changed_pages.preload(&tree);
            replayer.trees.insert(listed.id, tree);
        }
        read_wal(&wal, &control, |lsns, record, operations| {
            replayer.rebuild_undo(record)?;
            if lsns.start >= control.redo { replayer.redo(lsns.end, record, operations) } else { Ok(()) }
        })
    };
    replay().inspect_err(|_| pool.stop())?;
    replayer.trees.values().for_each(Tree::forget_pages_if_closed);
    if !control.is_clean {
        let bytes = end.lsn.0 - control.redo.0;
        let repaired = replayer.repairs.repaired;
        let open = replayer.open.len();
        tracing::info!("recovered from a crash: {bytes} bytes of log, {repaired} torn pages, {open} open transactions");
    }

    // The commit log's ring must not start on the page of a transaction that is still open.
    let next_xid =
        Xid(analysis.next_xid.0
            + if control.is_clean && replayer.open.is_empty() { 0 } else { XIDS_SKIPPED_AFTER_CRASH });
    analysis.outcomes.truncate(next_xid);
    let unfinished = replayer.open;
    Ok(Recovered {
        control,
        pool,
        scratch,
        tree_registry,
        end: end.lsn,
        next_xid,
        outcomes: analysis.outcomes,
        unfinished,
        deletion_vectors,
    })
}

fn pool_options(directory: &DataDirectory, config: &Config, control: &Control) -> pager::Options {
    pager::Options {
        frames: ((config.pool_bytes / PAGE_BYTES as u64) as usize).max(MIN_FRAMES),
        free_list: config.free_list,
        direct_io: config.direct_io,
        memory_bytes: config.memory_bytes,
        sort_checkpoints: config.checkpoint_sort,
        checkpoint_flush_after_bytes: config.checkpoint_flush_after_bytes,
        bgwriter_flush_after_bytes: config.bgwriter_flush_after_bytes,
        double_write_directory: directory.path(DOUBLE_WRITE),
        image_epoch: control.image_epoch,
    }
}

/// Restores the prepared transactions, and hands the other open ones to the background for the undo pass.
pub(crate) fn resume_open_txns(engine: &Engine, unfinished: BTreeMap<Xid, OpenTxn>) -> Result<()> {
    let core = &engine.0;
    for &xid in unfinished.keys() {
        core.commit_log.restore(xid);
    }
    for (xid, mut open) in unfinished {
        if let Some(undo) = open.unaddressed.take() {
            format_1::relink(core, xid, undo, &mut open)?;
        }
        if open.state.is_prepared {
            engine.txn()?.restore_prepared(xid, open)?;
        } else {
            core.rollbacks.add(Rollback { xid, last: open.last, pages: open.state.pages, set_aside_bytes: 0 });
        }
    }
    if core.config.is_inspection {
        while core.continue_rollback()? {}
    }
    engine.close_condemned_trees();
    Ok(())
}
