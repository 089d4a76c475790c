//! B+trees of byte keys and versioned values, one to a file. A table is a tree keyed by row id, and an index is a tree whose
//! keys end with a row id. `node.rs` has the layout of a page, `descent.rs` the search, and `split_merge.rs` the changes of
//! structure.
//!
//! BT1. Page 0 is the meta page, and page 1 is always the root.
//! BT2. Inner pages change only under the tree's `structure` latch, and only its holders latch several of the tree's pages at
//!      once. Those who share it split leaves, and latch the leaf, its parent, the meta page and the new page in that order.
//!      Whoever has it alone may change anything, in any order.
//! BT3. Everyone else descends with no latch, latches one leaf, and then checks that its parent has not changed.
//! BT4. One WAL record holds a whole split or merge, so the tree is sound after any prefix of the WAL.
//! BT5. Pages have no links to their siblings. A scan descends again, with the separator that bounded its leaf.

mod changed_keys;
mod dead_ranges;
mod descent;
mod estimate;
mod leaf_hints;
pub(crate) mod node;
pub(crate) mod page_op;
mod prefetch;
pub(crate) mod registry;
mod sample;
mod split_merge;
mod usage;
mod verify;

use std::any::Any;
use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, RowId, TreeId};
use pager::{BufferPool, ExclusivePage, PageFile, PageNo};
use runtime::{Latch, Mutex};
use wal::Wal;

use changed_keys::ChangedKeys;
pub(crate) use changed_keys::TableKey;
use dead_ranges::DeadRanges;
pub(crate) use descent::{Fence, Leaf, MAX_DEPTH, Seek};
pub(crate) use leaf_hints::LeafHints;
pub use leaf_hints::MAX_PREFETCHED_ROWS;
use node::Searchable;
use page_op::PageOp;
pub use prefetch::{Lookup, MAX_PREFETCHED_LOOKUPS, prefetch_lookups};
pub use usage::{Upkeep, Usage, UsageCounter};

use crate::mvcc::deletion_vector::DeletionVectors;
use crate::ssi::TreePredicateLocks;

pub(crate) const META: PageNo = PageNo(0);
pub(crate) const ROOT: PageNo = PageNo(1);
pub(crate) const ROW_ID_BYTES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeKind {
    /// Row ids to rows.
    Table,
    /// Keys, each followed by a row id, to nothing.
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeOptions {
    pub kind: TreeKind,
    /// An unlogged tree is empty after a crash.
    pub logged: bool,
    /// The tablespace of its file. Zero is the data directory itself.
    pub tablespace: Oid,
    /// The format of its pages and entries: that of the release that made it.
    pub format: u8,
    /// Whether the tree can be built again from a table, as an index can.
    pub is_derived: bool,
}

impl TreeOptions {
    pub fn new(kind: TreeKind, logged: bool, tablespace: Oid) -> TreeOptions {
        TreeOptions { kind, logged, tablespace, format: base::format::VERSION, is_derived: kind == TreeKind::Index }
    }

    /// One byte has the kind, whether it is logged, in five bits the format less one, and whether a table is derived.
    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let is_index = self.kind == TreeKind::Index;
        let is_derived = self.kind == TreeKind::Table && self.is_derived;
        out.put_u8(
            u8::from(is_index) | u8::from(self.logged) << 1 | (self.format - 1) << 2 | u8::from(is_derived) << 7,
        );
        out.put_varint(self.tablespace.0.into());
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<TreeOptions> {
        let flags = reader.u8()?;
        let kind = if flags & 1 == 0 { TreeKind::Table } else { TreeKind::Index };
        let format = (flags >> 2 & 31) + 1;
        let is_derived = flags >> 7 != 0 || kind == TreeKind::Index;
        base::format::require_known(format.into(), "a table or an index")?;
        Ok(TreeOptions { kind, logged: flags & 2 != 0, tablespace: Oid(reader.varint_as()?), format, is_derived })
    }
}

/// A table or an index. Clones share it.
#[derive(Clone)]
pub struct Tree(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    id: TreeId,
    options: TreeOptions,
    file: Arc<PageFile>,
    pool: Arc<BufferPool>,
    /// The tree has been dropped for good, and only its file is left to remove.
    is_dropped: AtomicBool,
    /// Its creation has been rolled back, so that nobody will read it again.
    is_abandoned: AtomicBool,
    /// Whether a crash now could leave deleted entries that no purge knows of.
    has_delete_marks: AtomicBool,
    structure: Latch,
    reads: TreePredicateLocks,
    dead_ranges: DeadRanges,
    deletion_vectors: DeletionVectors,
    changed_keys: ChangedKeys,
    usage: usage::UsageCounters,
    notes: Mutex<Option<Box<dyn Any + Send>>>,
    pub ids: crate::txn::Ids,
    /// The current state, if the tree is a sequence that has been used.
    pub count: runtime::Mutex<crate::txn::CachedSequence>,
    /// The transaction that made the tree, and in the lowest byte the [`crate::Backdating`] that it has asked for.
    pub backdating: AtomicU64,
    /// The last transaction that has backdated these rows for all snapshots, here or in a tree that they are copied from.
    pub remade_by: AtomicU64,
    /// Once it has been replaced, the transactions that may go on reading it: their slots and epochs.
    pub kept_for: OnceLock<Arc<[(crate::mvcc::slots::SlotId, u64)]>>,
    pub rewrite: OnceLock<crate::txn::Rewrite>,
    /// Whether a rewrite has put its rows in another tree.
    pub has_been_copied: AtomicBool,
}

impl Tree {
    pub(crate) fn new(id: TreeId, options: TreeOptions, file: Arc<PageFile>, pool: Arc<BufferPool>) -> Tree {
        let (is_dropped, has_delete_marks, reads, dead_ranges, notes) = Default::default();
        Tree(Arc::new(Shared {
            id,
            options,
            file,
            pool,
            is_dropped,
            is_abandoned: AtomicBool::new(false),
            has_delete_marks,
            structure: Latch::default(),
            reads,
            dead_ranges,
            deletion_vectors: DeletionVectors::default(),
            changed_keys: ChangedKeys::default(),
            usage: Default::default(),
            notes,
            ids: Default::default(),
            count: runtime::Mutex::new(None),
            backdating: AtomicU64::new(0),
            remade_by: AtomicU64::new(0),
            kept_for: OnceLock::new(),
            rewrite: OnceLock::new(),
            has_been_copied: AtomicBool::new(false),
        }))
    }

    #[inline]
    pub fn id(&self) -> TreeId {
        self.0.id
    }

    #[inline]
    pub fn options(&self) -> TreeOptions {
        self.0.options
    }

    /// Pages allocated, free ones included.
    #[inline]
    pub fn pages(&self) -> u64 {
        self.file().pages().into()
    }

    /// A place for what the layers above work out about the tree. It lasts as long as the tree is open.
    pub fn notes(&self) -> &Mutex<Option<Box<dyn Any + Send>>> {
        &self.0.notes
    }

    /// Returns how many of `pages` were dealt with.
    pub fn warm(&self, pages: std::ops::Range<u32>, how: pager::Warming) -> Result<u64> {
        self.pool().warm(self.file(), pages.start..pages.end.min(self.file().pages()), how)
    }

    #[inline]
    pub(crate) fn file(&self) -> &Arc<PageFile> {
        &self.0.file
    }

    #[inline]
    pub(crate) fn pool(&self) -> &BufferPool {
        &self.0.pool
    }

    /// The WAL, unless the tree is unlogged or redo is still running.
    #[inline]
    pub(crate) fn wal(&self) -> Option<&Wal> {
        if self.0.options.logged { self.pool().wal() } else { None }
    }

    pub(crate) fn reads(&self) -> &TreePredicateLocks {
        &self.0.reads
    }

    #[inline]
    pub(crate) fn dead_ranges(&self) -> &DeadRanges {
        &self.0.dead_ranges
    }

    #[inline]
    pub(crate) fn deletion_vectors(&self) -> &DeletionVectors {
        &self.0.deletion_vectors
    }

    #[inline]
    pub(crate) fn changed_keys(&self) -> &ChangedKeys {
        &self.0.changed_keys
    }

    pub(crate) fn has_been_copied(&self) -> bool {
        self.0.has_been_copied.load(SeqCst)
    }

    pub(crate) fn mark_dropped(&self) {
        self.0.is_dropped.store(true, SeqCst);
    }

    pub(crate) fn abandon(&self) {
        self.0.is_abandoned.store(true, SeqCst);
        self.mark_dropped();
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.is_abandoned.load(SeqCst)
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.0.is_dropped.load(SeqCst)
    }

    /// Notes that the tree may have delete-marked entries. Call it before logging a delete.
    #[inline]
    pub(crate) fn note_delete_mark(&self) {
        if !self.0.has_delete_marks.load(Relaxed) {
            self.0.has_delete_marks.store(true, SeqCst);
        }
    }

    pub(crate) fn has_delete_marks(&self) -> bool {
        self.0.has_delete_marks.load(SeqCst)
    }

    /// Makes a change to one page, and logs it at the end of `record`.
    #[inline]
    pub(crate) fn change(&self, record: &mut Vec<u8>, page: PageNo, latched: &mut ExclusivePage<'_>, op: PageOp<'_>) {
        debug_assert!(page != META && latched.level() == 0, "BT2: only a leaf changes without the structure's latch");
        debug_assert!(op.suits(latched), "ST4: {op:?} does not fit page {}, so redo would refuse it", page.0);
        op.apply(latched.edit());
        if let Some(wal) = self.wal() {
            op.encode(page, record);
            latched.set_lsn(wal.append(record));
        }
    }

    /// An XX001 that names the tree's file.
    pub fn damaged(&self, what: impl fmt::Display) -> Error {
        self.pool().note_damage(self.file());
        Error::corrupted(format!("file \"{}\" is damaged: {what}", self.file().spec.path.display()))
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tree({})", self.id())
    }
}

#[inline]
pub(crate) fn row_key(id: RowId) -> [u8; ROW_ID_BYTES] {
    *id.0.to_be_bytes().last_chunk().expect("eight bytes")
}

/// Splits a key into what precedes its row id, and that id.
#[inline]
pub(crate) fn split_row_id(key: &[u8]) -> (&[u8], RowId) {
    let Some((front, &[a, b, c, d, e, f])) = key.split_last_chunk() else { return (key, RowId(0)) };
    (front, RowId(u64::from_be_bytes([0, 0, a, b, c, d, e, f])))
}
