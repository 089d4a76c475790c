//! Crash recovery, after ARIES (Mohan and others, 1992). Every start runs it, and it may itself be cut short at any point.
//!
//! 1. *Analysis* reads the WAL to its end, and learns which transactions were open and which trees are gone. Nothing is
//!    written until the WAL and the data directory have passed every check.
//! 2. *Redo* repeats history from the last checkpoint's redo point, for committed and open transactions alike. A page gets a
//!    change only if its LSN is below the record's. A torn page is first restored from the double-write file. This pass also
//!    rebuilds the open transactions' undo, from the undo part of their records.
//! 3. *Undo* rolls the open transactions back in the ordinary way, by key, once the WAL can be written again. Each step logs a
//!    compensation record (CLR), so it is never done twice. Prepared transactions are restored instead.
//!
//! ```text
//! LSN:  10          20           30          40         50
//! WAL:  A writes x  redo point   B writes y  B commits  A writes z   crash
//! ```
//!
//! Analysis starts at 10, where the oldest open transaction began, and finds A open. Redo rebuilds A's undo from 10 and 50, and
//! repeats 30 and 50 on the pages that lack them. Undo takes back z and then x.
//!
//! Unlike ARIES, there is no dirty page table: a checkpoint writes every page that was dirty at its redo point.

pub(crate) mod checkpointer;
pub(crate) mod control_file;
pub(crate) mod damage;
pub(crate) mod wal_record;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base::codec::Reader;
use base::{Error, Lsn, Result, TreeId, Xid};
use pager::{BufferPool, Durability, FileSpec, PAGE_BYTES, TornPageRepairs};

use crate::backup::Marker;
use crate::btree::node::Node;
use crate::btree::page_op::PageOp;
use crate::btree::registry::{self, TreeRegistry};
use crate::btree::{Tree, TreeOptions};
use crate::config::Config;
use crate::data_directory::{DOUBLE_WRITE, DataDirectory, TEMP};
use crate::engine::Engine;
use crate::mvcc::outcomes::Outcomes;
use crate::mvcc::scratch::Scratch;
use crate::mvcc::undo::{MAX_UNDO_BYTES, Undo, UndoLog};
use crate::recovery::control_file::{Control, ListedTree};
use crate::recovery::wal_record::{Record, RecordKind};

/// Ids that were handed out and never logged are unknown after a crash. Skipping ahead keeps them from being reused.
const XIDS_SKIPPED_AFTER_CRASH: u64 = 1 << 16;
/// Files grow in order, and a record has no room to format more pages than this.
const MAX_NEW_PAGES: u32 = 1024;
/// A bound on the ids in a record, out of reach of any real WAL and far from overflow.
const MAX_ID: u64 = 1 << 60;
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
}

/// A transaction that the WAL leaves open: in ARIES's terms a loser, unless it is prepared.
#[derive(Default)]
pub(crate) struct OpenTxn {
    pub first_lsn: Lsn,
    pub undo: UndoLog,
    /// The trees that the transaction drops if it commits.
    dropping: Vec<TreeId>,
    pub notes: Vec<u8>,
    pub is_prepared: bool,
}

struct Analysis {
    open: BTreeMap<Xid, OpenTxn>,
    /// The trees that were created from the redo point on.
    created: BTreeMap<TreeId, TreeOptions>,
    gone: BTreeSet<TreeId>,
    condemned: BTreeSet<TreeId>,
    next_xid: Xid,
    next_tree: TreeId,
    outcomes: Outcomes,
}

/// Calls `visit` on each record from the oldest that undo may need, with its range of LSNs and its page operations.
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

/// The analysis and redo passes.
pub(crate) fn analyze_and_redo(directory: &DataDirectory, config: &Config) -> Result<Recovered> {
    let control = Control::read(directory)?;
    let files = registry::tree_files(directory, &control)?;
    let wal = control.wal_directory(directory);
    let mut analysis = Analysis::new(&control);
    let reader =
        read_wal(&wal, &control, |lsns, record, _| analysis.note(record, lsns.start, lsns.start >= control.redo))?;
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
    let mut trees = analysis.live_trees(&control);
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

    end.make_durable(&wal)?;
    // The last run may have died between renaming the control file and syncing that.
    directory.sync_directory(&directory.root);
    directory.empty(TEMP)?;
    let pool = BufferPool::start(directory.vfs.clone(), pool_options(directory, config, &control))?;
    let spec =
        FileSpec { path: directory.path(TEMP).join("undo"), identity: 0, durability: Durability::Scratch, device: 0 };
    let scratch = Arc::new(Scratch::new(pool.clone(), pool.attach(spec, 0)));
    let tree_registry =
        TreeRegistry::new(pool.clone(), registry::tree_directories(directory, &control), analysis.next_tree);
    let mut redo = Redo {
        config,
        scratch: &scratch,
        trees: BTreeMap::new(),
        open: analysis.open,
        repairs: TornPageRepairs::default(),
    };

    let replay = || {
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
            redo.trees.insert(listed.id, tree);
        }
        read_wal(&wal, &control, |lsns, record, operations| {
            redo.rebuild_undo(record)?;
            if lsns.start >= control.redo { redo.repeat(lsns.end, record, operations) } else { Ok(()) }
        })
    };
    replay().inspect_err(|_| pool.stop())?;
    redo.trees.values().for_each(Tree::forget_pages_if_closed);
    if !control.is_clean {
        let bytes = end.lsn.0 - control.redo.0;
        let repaired = redo.repairs.repaired;
        let open = redo.open.len();
        tracing::info!("recovered from a crash: {bytes} bytes of log, {repaired} torn pages, {open} open transactions");
    }

    // The commit log's ring must not start on the page of a transaction that is still open.
    let next_xid =
        Xid(analysis.next_xid.0 + if control.is_clean && redo.open.is_empty() { 0 } else { XIDS_SKIPPED_AFTER_CRASH });
    analysis.outcomes.truncate(next_xid);
    let unfinished = redo.open;
    Ok(Recovered {
        control,
        pool,
        scratch,
        tree_registry,
        end: end.lsn,
        next_xid,
        outcomes: analysis.outcomes,
        unfinished,
    })
}

fn pool_options(directory: &DataDirectory, config: &Config, control: &Control) -> pager::Options {
    pager::Options {
        frames: ((config.pool_bytes / PAGE_BYTES as u64) as usize).max(MIN_FRAMES),
        free_list: config.free_list,
        sort_checkpoints: config.checkpoint_sort,
        checkpoint_flush_after_bytes: config.checkpoint_flush_after_bytes,
        bgwriter_flush_after_bytes: config.bgwriter_flush_after_bytes,
        double_write_directory: directory.path(DOUBLE_WRITE),
        image_epoch: control.image_epoch,
    }
}

/// The undo pass.
pub(crate) fn undo_open_txns(engine: &Engine, mut unfinished: BTreeMap<Xid, OpenTxn>, was_clean: bool) -> Result<()> {
    if was_clean && !unfinished.is_empty() {
        crate::txn::load_unlogged_undo(&engine.0, &mut unfinished)?;
    }
    let mut txn = engine.txn()?;
    for (xid, open) in unfinished {
        if open.is_prepared {
            engine.txn()?.restore_prepared(xid, open)?;
        } else {
            txn.resume(xid, open.undo);
            txn.rollback();
        }
    }
    engine.close_condemned_trees();
    Ok(())
}

impl Analysis {
    fn new(control: &Control) -> Analysis {
        let mut outcomes = control.outcomes.clone();
        outcomes.add_uncommitted(control.next_xid.0..u64::MAX);
        let Control { next_xid, next_tree, .. } = *control;
        Analysis {
            open: BTreeMap::new(),
            created: BTreeMap::new(),
            gone: BTreeSet::new(),
            condemned: BTreeSet::new(),
            next_xid,
            next_tree,
            outcomes,
        }
    }

    fn open(&mut self, xid: Xid, first_lsn: Lsn) -> &mut OpenTxn {
        self.open.entry(xid).or_insert_with(|| OpenTxn { first_lsn, ..OpenTxn::default() })
    }

    fn note(&mut self, record: Record<'_>, start: Lsn, is_redone: bool) -> Result<()> {
        let Record { kind, xid, tree, undo } = record;
        let is_anonymous = xid == Xid(0) && !matches!(kind, RecordKind::RedoOnly | RecordKind::Marker);
        if is_anonymous || xid.0.max(tree.0) > MAX_ID || undo.len() > MAX_UNDO_BYTES {
            return Err(Error::corrupted("a record is malformed"));
        }
        self.next_xid = self.next_xid.max(Xid(xid.0 + 1));
        self.next_tree = self.next_tree.max(TreeId(tree.0 + 1));
        match kind {
            RecordKind::RedoOnly if undo.is_empty() => {}
            RecordKind::RedoOnly | RecordKind::Write => {
                if kind == RecordKind::Write {
                    self.open(xid, start);
                }
                match Undo::decode(undo)? {
                    Undo::CreatedTree(options) if is_redone => _ = self.created.insert(tree, options),
                    Undo::DroppedTree if kind == RecordKind::Write => self.open(xid, start).dropping.push(tree),
                    _ => {}
                }
            }
            RecordKind::Compensation => {
                if undo == [Undo::CREATED_TREE] {
                    self.gone.insert(tree);
                }
                if let Some(open) = self.open.get_mut(&xid) {
                    open.is_prepared = false;
                    open.dropping.retain(|&dropping| undo != [Undo::DROPPED_TREE] || dropping != tree);
                }
            }
            RecordKind::Marker => {
                if let Marker::Condemned(tree) = Marker::decode(undo)? {
                    self.condemned.insert(tree);
                }
            }
            RecordKind::Note => self.open(xid, start).notes.extend(undo),
            RecordKind::Prepare => self.open(xid, start).is_prepared = true,
            RecordKind::Commit => {
                self.gone.extend(self.open.remove(&xid).unwrap_or_default().dropping);
                self.outcomes.set_committed(xid);
            }
            RecordKind::Abort => _ = self.open.remove(&xid),
        }
        Ok(())
    }

    fn live_trees(&self, control: &Control) -> Vec<ListedTree> {
        let is_kept = |tree: &ListedTree| tree.options.logged || control.is_clean;
        let old =
            control.trees.iter().map(|&tree| ListedTree { pages: if is_kept(&tree) { tree.pages } else { 0 }, ..tree });
        let new = self.created.iter().map(|(&id, &options)| ListedTree {
            id,
            options,
            pages: 0,
            has_delete_marks: false,
            is_condemned: false,
        });
        let all = old.filter(|tree| !self.created.contains_key(&tree.id)).chain(new);
        all.filter(|tree| !self.gone.contains(&tree.id))
            .map(|tree| ListedTree { is_condemned: tree.is_condemned || self.condemned.contains(&tree.id), ..tree })
            .collect()
    }
}

struct Redo<'a> {
    config: &'a Config,
    scratch: &'a Scratch,
    trees: BTreeMap<TreeId, Tree>,
    open: BTreeMap<Xid, OpenTxn>,
    repairs: TornPageRepairs,
}

impl Redo<'_> {
    fn rebuild_undo(&mut self, record: Record<'_>) -> Result<()> {
        let Some(OpenTxn { undo, .. }) = self.open.get_mut(&record.xid) else { return Ok(()) };
        undo.last = match record.kind {
            RecordKind::Write => undo.write(self.scratch, record.tree, record.undo)?,
            RecordKind::Compensation => self.scratch.read_undo(undo.last, |undone| Ok(undone.previous))?,
            _ => undo.last,
        };
        Ok(())
    }

    /// Applies the page operations of the record that ends at `end` to the pages that lack them.
    fn repeat(&mut self, end: Lsn, record: Record<'_>, mut operations: Reader<'_>) -> Result<()> {
        let Some(tree) = self.trees.get(&record.tree) else { return Ok(()) };
        if tree.file().is_closed() {
            // The tree is a condemned index: its file may be gone, and nothing of it is of use any more.
            return Ok(());
        }
        if record.kind == RecordKind::Write
            && matches!(Undo::decode(record.undo)?, Undo::Replaced { is_delete: true, .. })
        {
            tree.note_delete_mark();
        }
        while !operations.is_empty() {
            let (number, op) = PageOp::decode(&mut operations)?;
            if number.0 > tree.file().pages().saturating_add(MAX_NEW_PAGES) {
                return Err(tree.damaged(format_args!("page {} lies beyond the end", number.0)));
            }
            let is_image = matches!(op, PageOp::Image { .. });
            let latched = match is_image {
                true => tree.pool().create(tree.file(), number),
                false => tree.pool().exclusive_repaired(tree.file(), number, &mut self.repairs),
            };
            let mut page = match latched {
                Ok(page) => page,
                Err(error) => {
                    tree.tolerate_damage(error, self.config)?;
                    tree.condemn();
                    continue;
                }
            };
            if is_image || page.lsn() < end {
                if !op.suits(&page) {
                    return Err(tree.damaged(format_args!("page {} does not match the log", number.0)));
                }
                op.apply(page.edit());
                if is_image && !page.is_sound() {
                    return Err(tree.damaged(format_args!("the log's image of page {} is malformed", number.0)));
                }
                page.set_lsn(end);
                tree.file().include(number);
            } else {
                // The page has the change, but may have come from the operating system's cache after a sync that failed.
                // Marking it dirty has it written again.
                page.edit();
            }
        }
        Ok(())
    }
}
