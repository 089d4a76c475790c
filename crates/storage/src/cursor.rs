//! Scans. A cursor copies some of a leaf's entries, lets go of it, and later descends again by key. So it holds nothing
//! between calls, and can rest in a portal for as long as its snapshot lives.

use std::ops::Bound;
use std::sync::Arc;

use base::{Error, Result, RowId, SqlState, Xid};
use pager::{Access, PageNo};

use crate::SkippedRows;
use crate::btree::node::{Hold, Searchable, copy_key};
use crate::btree::{Fence, Leaf, Seek, Tree, TreeKind, row_key, split_row_id};
use crate::mvcc::deletion_vector::DeletionVector;
use crate::mvcc::version::Version;
use crate::recovery::control_file::SYSTEM_TREE;
use crate::ssi::Read;
use crate::txn::{Snapshot, Txn};

/// A scan often stops after a row or two, so the first batch is small, and each further one is larger.
const FIRST_BATCH_ENTRIES: usize = 4;
/// For a reader that has said how many rows it wants.
const MAX_FIRST_BATCH_ROWS: usize = 128;
/// From this batch on, a leaf is copied in one piece, which memory serves faster than its entries one by one.
const FIRST_WHOLE_BATCH: usize = 3;
/// What the batch's buffer may keep for the next scan.
const KEPT_BATCH_BYTES: usize = 4096;
/// A scan that has read more than one part in so many of the pool switches to bulk access, and no longer competes for
/// frames.
const BULK_SHARE_OF_POOL: usize = 32;
/// The fewest deleted entries in a row that are worth remembering as a dead range.
const MANY_DEAD: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Forward,
    Backward,
}

/// A scan of one tree. It is reusable, and allocates nothing once warm. Each call of [`Cursor::next`] must have the same
/// tree and snapshot.
#[derive(Default)]
pub struct Cursor {
    /// What is left to copy: from `lower` up to but not including `upper`, if `has_upper`.
    lower: Vec<u8>,
    upper: Vec<u8>,
    has_upper: bool,
    has_more: bool,
    direction: Direction,
    is_whole_table: bool,
    /// Whether the scan takes in exactly the keys that begin with `lower`.
    is_prefix: bool,
    batches: usize,
    /// How many entries the next batch may have.
    quota: usize,
    /// How many of the coming leaves have been read ahead, and room for their numbers.
    leaves_ahead: usize,
    coming_leaves: Vec<PageNo>,
    batch: Vec<u8>,
    /// The entries in `batch`, and how many of them have been given.
    cells: Vec<Cell>,
    given: usize,
    /// The key at which the next batch begins, while that is being worked out.
    next_bound: Vec<u8>,
    /// The current row, if it had to be rebuilt from undo or detoasted.
    rebuilt_row: Vec<u8>,
    /// The leaves beneath a damaged inner page, which come before `lower`. The next is last.
    stray_leaves: Vec<PageNo>,
    /// The rows whose entries are deleted for the snapshot, whatever their headers say.
    deleted: Vec<Arc<DeletionVector>>,
}

/// An entry in the batch: its key lies from `start` to `middle`, and its value from there to `end`.
#[derive(Clone, Copy)]
struct Cell {
    start: u16,
    middle: u16,
    end: u16,
}

pub struct Entry<'a> {
    pub id: RowId,
    /// A table's row, or an index's key without the row id.
    pub bytes: &'a [u8],
    /// The last writer. An index entry that everyone sees may have none.
    pub writer: Xid,
}

/// Turns `key` into the least key that is above all that begin with it. False if there is none.
fn step_past(key: &mut Vec<u8>) -> bool {
    while let Some(last) = key.pop() {
        if last != u8::MAX {
            key.push(last + 1);
            return true;
        }
    }
    false
}

#[inline]
fn assign(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.clear();
    buffer.extend_from_slice(bytes);
}

impl Cursor {
    /// All rows, in the order of their ids.
    pub fn open_table(&mut self) {
        self.open_index(Bound::Included(&row_key(RowId(1))), Bound::Unbounded, Direction::Forward);
        self.is_whole_table = true;
    }

    /// The rows with ids from `first` to `last`.
    pub fn open_rows(&mut self, first: RowId, last: RowId) {
        self.open_index(Bound::Included(&row_key(first)), Bound::Included(&row_key(last)), Direction::Forward);
        self.quota = (last.0.saturating_sub(first.0).saturating_add(2) as usize)
            .clamp(FIRST_BATCH_ENTRIES, MAX_FIRST_BATCH_ROWS);
    }

    /// The bounds are prefixes: `Included(k)` takes in every key that begins with `k`, and `Excluded(k)` leaves them all
    /// out. A point look-up is `Included(k)` twice, and costs one descent.
    #[inline]
    pub fn open_index(&mut self, lower: Bound<&[u8]>, upper: Bound<&[u8]>, direction: Direction) {
        for (buffer, bound) in [(&mut self.lower, lower), (&mut self.upper, upper)] {
            assign(buffer, if let Bound::Included(key) | Bound::Excluded(key) = bound { key } else { &[] });
        }
        self.has_more = !matches!(lower, Bound::Excluded(_)) || step_past(&mut self.lower);
        self.has_upper = match upper {
            Bound::Included(_) => step_past(&mut self.upper),
            Bound::Excluded(_) => true,
            Bound::Unbounded => false,
        };
        self.direction = direction;
        self.is_whole_table = false;
        self.batches = 0;
        self.quota = FIRST_BATCH_ENTRIES;
        self.leaves_ahead = 0;
        self.given = 0;
        self.is_prefix = matches!(lower, Bound::Included(_)) && lower == upper;
        self.cells.clear();
        self.stray_leaves.clear();
        self.deleted.clear();
    }

    /// Frees what a long scan has needed.
    #[inline]
    pub fn close(&mut self) {
        if self.batch.capacity() > KEPT_BATCH_BYTES || !self.deleted.is_empty() {
            *self = Cursor::default();
        }
    }

    #[inline]
    pub fn next(&mut self, txn: &mut Txn, tree: &Tree, snapshot: &Snapshot) -> Result<Option<Entry<'_>>> {
        self.next_where(txn, tree, snapshot, |_| true)
    }

    /// Passes over the entries whose [bytes](Entry::bytes) are not wanted.
    #[inline]
    pub fn next_where(
        &mut self,
        txn: &mut Txn,
        tree: &Tree,
        snapshot: &Snapshot,
        mut is_wanted: impl FnMut(&[u8]) -> bool,
    ) -> Result<Option<Entry<'_>>> {
        loop {
            let Some(&Cell { start, middle, end }) = self.cells.get(self.given) else {
                if let Some(leaf) = self.stray_leaves.pop() {
                    self.copy_stray_leaf(tree, leaf, snapshot)?;
                    continue;
                } else if !self.has_more {
                    return Ok(None);
                }
                if self.batches == 0 {
                    txn.require_history(tree, snapshot)?;
                    txn.note_read(snapshot, tree, || self.as_read())?;
                    if !tree.deletion_vectors().is_empty() {
                        self.deleted = txn.visible_vectors(tree, snapshot)?;
                    }
                }
                self.refill(tree, snapshot).or_else(|error| self.pass_over_page(error, txn, tree))?;
                continue;
            };
            self.given += 1;
            let key = usize::from(start)..usize::from(middle);
            let value = usize::from(middle)..usize::from(end);
            let (version, body) = Version::of(&self.batch[value.clone()]);
            let is_plain = version.writer < snapshot.floor && !version.has(Version::TOASTED);
            let mut writer = version.writer;
            if !is_plain {
                assign(&mut self.rebuilt_row, body);
                runtime::yield_point()?;
                match txn.visible_version(tree, version, &mut self.rebuilt_row, snapshot) {
                    Ok(Some(visible)) => writer = visible,
                    Ok(None) => continue,
                    Err(error) => {
                        self.pass_over_row(error, txn, tree, split_row_id(&self.batch[key]).1)?;
                        continue;
                    }
                }
            }
            let bytes = match tree.options().kind {
                TreeKind::Index => split_row_id(&self.batch[key.clone()]).0,
                TreeKind::Table if is_plain => body,
                TreeKind::Table => &self.rebuilt_row,
            };
            if !is_wanted(bytes) {
                continue;
            }
            let (key, id) = split_row_id(&self.batch[key]);
            let bytes = match tree.options().kind {
                TreeKind::Index => key,
                TreeKind::Table if is_plain => Version::of(&self.batch[value]).1,
                TreeKind::Table => &self.rebuilt_row,
            };
            return Ok(Some(Entry { id, bytes, writer }));
        }
    }

    /// The row of the entry that is so many places after the next, if the cursor has come to it. It may prove invisible.
    #[inline]
    pub fn upcoming(&self, distance: usize) -> Option<RowId> {
        let &Cell { start, middle, .. } = self.cells.get(self.given + distance)?;
        Some(split_row_id(&self.batch[start.into()..middle.into()]).1)
    }

    fn as_read(&self) -> Read<'_> {
        match self {
            Cursor { is_whole_table: true, .. } => Read::Range(&[], None),
            Cursor { is_prefix: true, .. } => Read::Prefix(&self.lower),
            _ => Read::Range(&self.lower, self.has_upper.then_some(&self.upper[..])),
        }
    }

    fn refill(&mut self, tree: &Tree, snapshot: &Snapshot) -> Result<()> {
        if self.batches > 0 {
            runtime::interleave();
            runtime::yield_point()?;
        }
        let frames = tree.pool().capacity();
        let is_bulk =
            self.batches > frames / BULK_SHARE_OF_POOL || (self.is_whole_table && tree.pages() as usize > frames / 4);
        let access = if is_bulk { Access::Bulk } else { Access::Normal };
        self.given = 0;
        self.cells.clear();
        let mut taken = None;
        if self.quota == FIRST_BATCH_ENTRIES && !is_bulk {
            let leaf = tree.peek_leaf(self.seek())?;
            taken = self.take_batch(leaf, snapshot).filter(|_| !runtime::simulated_race());
        }
        let taken = match taken {
            Some(taken) => taken,
            None => self.take_batch(tree.read_leaf(self.seek(), access)?, snapshot).expect("the leaf was latched"),
        };
        match taken.stop {
            Stop::Bound | Stop::Edge(None) => self.has_more = false,
            Stop::Quota => self.continue_at_next_bound(),
            Stop::Edge(Some(fence)) if fence.copy_to(&mut self.next_bound) => {
                // A vector may be this transaction's own, which says nothing of what others see.
                let is_dead = self.direction == Direction::Forward && self.cells.is_empty() && self.deleted.is_empty();
                if is_dead && taken.is_long {
                    tree.dead_ranges().skip(&self.lower, &mut self.next_bound, snapshot.floor);
                }
                self.continue_at_next_bound();
                if self.batches >= FIRST_WHOLE_BATCH && self.has_more {
                    self.read_ahead(tree, fence, access);
                }
            }
            // We do not know where the leaf ends, so read it again.
            Stop::Edge(Some(_)) => self.cells.clear(),
        }
        self.batches += 1;
        self.quota = self.quota.saturating_mul(4);
        Ok(())
    }

    #[inline]
    fn seek(&self) -> Seek<'_> {
        match self.direction {
            Direction::Forward => Seek::At(&self.lower),
            Direction::Backward if self.has_upper => Seek::Before(&self.upper),
            Direction::Backward => Seek::Last,
        }
    }

    /// Copies the next batch from a leaf, and lets go of that. `None` if it was not latched, and has changed meanwhile.
    #[inline]
    fn take_batch<'t>(&mut self, leaf: Leaf<'t, impl Hold>, snapshot: &Snapshot) -> Option<Taken<'t>> {
        let (node, count) = (leaf.page.node(), leaf.page.node().count());
        let stop = match self.direction {
            Direction::Forward => self.copy(node, leaf.index..count, snapshot).unwrap_or(Stop::Edge(leaf.upper)),
            Direction::Backward => self.copy(node, (0..leaf.index).rev(), snapshot).unwrap_or(Stop::Edge(leaf.lower)),
        };
        node.is_valid().then_some(Taken { stop, is_long: leaf.index == 0 || leaf.index + MANY_DEAD <= count })
    }

    /// Keeps the leaves beyond `fence` on their way, in a window that grows with the scan. So one that stops early has wasted
    /// no more than it has used.
    fn read_ahead(&mut self, tree: &Tree, fence: Fence<'_>, access: Access) {
        let window = tree.pool().read_ahead_limit().min(2 * self.batches);
        if self.leaves_ahead <= window / 2 {
            let bound = match self.direction {
                Direction::Forward => self.has_upper.then_some(&self.upper[..]),
                Direction::Backward => Some(&self.lower[..]),
            };
            self.coming_leaves.clear();
            fence.leaves_beyond(self.direction, self.leaves_ahead..window, bound, &mut self.coming_leaves);
            self.leaves_ahead += self.coming_leaves.len();
            tree.read_ahead(&self.coming_leaves, access);
        }
        self.leaves_ahead = self.leaves_ahead.saturating_sub(1);
    }

    /// Where to note a loss, if this error is one that the scan may pass over.
    fn losses<'t>(&self, error: &Error, txn: &'t mut Txn, tree: &Tree) -> Option<&'t mut Vec<SkippedRows>> {
        let is_salvageable =
            self.is_whole_table && !tree.options().is_derived && !tree.file().is_closed() && tree.id() != SYSTEM_TREE;
        if is_salvageable && error.code == SqlState::DATA_CORRUPTED { txn.losses() } else { None }
    }

    #[cold]
    fn pass_over_page(&mut self, cause: Error, txn: &mut Txn, tree: &Tree) -> Result<()> {
        let Some(losses) = self.losses(&cause, txn, tree) else { return Err(cause) };
        let Some(gap) = tree.gap_at(&self.lower)? else { return Err(cause) };
        losses.push(SkippedRows { tree: tree.id(), rows: gap.rows(), is_lost: gap.is_lost, cause });
        self.stray_leaves = gap.leaves;
        self.has_more = gap.upper.is_some();
        self.lower = gap.upper.unwrap_or_default();
        self.batches += 1;
        Ok(())
    }

    /// Passes over a large row, one of whose TOAST chunks lies on a damaged page.
    #[cold]
    fn pass_over_row(&self, cause: Error, txn: &mut Txn, tree: &Tree, id: RowId) -> Result<()> {
        let Some(losses) = self.losses(&cause, txn, tree) else { return Err(cause) };
        losses.push(SkippedRows { tree: tree.id(), rows: id..RowId(id.0 + 1), is_lost: true, cause });
        Ok(())
    }

    #[cold]
    fn copy_stray_leaf(&mut self, tree: &Tree, number: PageNo, snapshot: &Snapshot) -> Result<()> {
        self.cells.clear();
        self.quota = usize::MAX;
        (self.given, self.batches) = (0, self.batches.max(FIRST_WHOLE_BATCH));
        let page = tree.pool().shared(tree.file(), number, Access::Bulk)?;
        let (Ok(first_row) | Err(first_row)) = page.search(&row_key(RowId(1)));
        self.copy(&*page, first_row..page.count(), snapshot);
        Ok(())
    }

    fn continue_at_next_bound(&mut self) {
        match self.direction {
            Direction::Forward => std::mem::swap(&mut self.lower, &mut self.next_bound),
            Direction::Backward => {
                std::mem::swap(&mut self.upper, &mut self.next_bound);
                self.has_upper = true;
            }
        }
        self.has_more = !self.has_upper || self.lower < self.upper;
    }

    /// Replaces the batch. It leaves out the entries that the snapshot plainly sees as deleted. `None` if it came to the end of
    /// `indexes`.
    #[inline]
    fn copy(
        &mut self,
        node: &impl Searchable,
        indexes: impl DoubleEndedIterator<Item = usize> + Clone,
        snapshot: &Snapshot,
    ) -> Option<Stop<'static>> {
        let is_beyond = |index| match self.direction {
            Direction::Forward => self.has_upper && node.compare_key(index, &self.upper).is_ge(),
            Direction::Backward => node.compare_key(index, &self.lower).is_lt(),
        };
        let is_all_wanted = || indexes.clone().next_back().is_some_and(|last| !is_beyond(last));
        let whole = node.as_page().filter(|_| self.batches >= FIRST_WHOLE_BATCH && is_all_wanted());
        let quota = if whole.is_some() { usize::MAX } else { self.quota };
        self.cells.clear();
        assign(&mut self.batch, whole.map_or(&[], |page| page));
        for index in indexes {
            if whole.is_none() && is_beyond(index) {
                return Some(Stop::Bound);
            }
            let [key, value, end] = node.cell_offsets(index);
            if node.version_at(value, end).is_dead(snapshot.floor)
                || self.deleted.iter().any(|vector| vector.rows.contains(node.row_id_before(value)))
            {
                continue;
            }
            let start = if whole.is_some() { key } else { self.batch.len() };
            if whole.is_none() {
                node.append_to(&mut self.batch, key, end - key);
            }
            let moved = |offset: usize| (start + offset - key) as u16;
            self.cells.push(Cell { start: moved(key), middle: moved(value), end: moved(end) });
            if self.cells.len() == quota {
                copy_key(node, index, &mut self.next_bound);
                if self.direction == Direction::Forward {
                    // The least key above the last one copied.
                    self.next_bound.push(0);
                }
                return Some(Stop::Quota);
            }
        }
        None
    }
}

struct Taken<'t> {
    stop: Stop<'t>,
    /// Whether it began at the start of the leaf, or many entries before its end.
    is_long: bool,
}

/// Why copying from a leaf ended.
enum Stop<'t> {
    Bound,
    /// The batch is full, and `next_bound` says where to go on.
    Quota,
    /// At the leaf's end, with the fence on that side.
    Edge(Option<Fence<'t>>),
}
