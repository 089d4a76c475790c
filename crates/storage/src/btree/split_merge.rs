//! B+tree structure modifications (SMOs): splits, merges, and whole leaves added by a bulk load.
//!
//! A split moves the upper part of a full page to a new one, and gives the parent a separator. The separator is the shortest
//! key that tells the two apart (suffix truncation: Bayer and Unterauer, "Prefix B-trees", 1977):
//!
//! ```text
//! [ . ]                                     [ . "c" . ]
//!   |                             ==>         |     |
//! [ant bee cat dog]                     [ant bee] [cat dog]
//! ```
//!
//! If the parent has no room for the separator, the parent is split instead, and the caller tries again. So each step changes
//! at most three pages and the meta page, and is one WAL record that is never undone (BT4). The root never moves (BT1): when it
//! is full, its contents go down into a new child, which is then split like any other.
//!
//! Leaves with different parents split side by side, and meet only to get their new pages (BT2). The rarer steps have the tree
//! to themselves.
//!
//! Each step first latches and allocates all that it needs, and backs out with a [`Stall`] if it cannot. From its first edit
//! on, nothing can fail.

use base::format::{Magic, STAMP_BYTES};
use base::{Error, Result, Xid, error};
use pager::{Access, ExclusivePage, PAGE_BYTES, Page, PageNo};
use runtime::{Exclusive, Shared};
use smallvec::SmallVec;
use wal::Purpose;

use super::descent::MAX_DEPTH;
use super::node::{self, CAPACITY, Node, PageKind, Searchable, cell_bytes};
use super::page_op::{self, PageOp};
use super::{Leaf, META, ROOT, ROW_ID_BYTES, Seek, Tree, TreeKind, split_row_id};
use crate::mvcc::version::{Version, common_prefix};
use crate::recovery::wal_record::Record;

pub(super) const MAGIC: Magic = Magic(b"TRUNKTRE");
/// The meta page keeps its stamp and the number of pages where a node has its prefix. Its link heads the free pages.
pub(super) const STAMP: usize = node::PREFIX;
pub(super) const PAGE_COUNT: usize = STAMP + STAMP_BYTES;
const CHILD_BYTES: usize = 4;
/// A page that uses less than this is merged with a neighbour, if together they use at most three times as much.
const UNDERFULL_BYTES: usize = CAPACITY / 4;

/// Why work under latches must let go of them.
pub(crate) enum Stall {
    Page(PageNo),
    Frames,
    FileSpace(PageNo),
    Failed(Error),
}

/// A latched page and its number.
struct LatchedPage<'t> {
    number: PageNo,
    page: ExclusivePage<'t>,
}

/// One step of a path: a page, and which of its children the path goes on to.
#[derive(Clone, Copy)]
struct PathEntry {
    page: PageNo,
    child: usize,
}

/// How much of the tree's structure a step may change.
#[derive(Clone, Copy)]
enum Scope {
    /// One leaf and its parent.
    Leaf,
    Tree,
}

/// One atomic structure modification.
struct StructureChange<'t> {
    tree: &'t Tree,
    /// Latched from the start if the scope is the tree, and else once a page is allocated.
    meta: Option<ExclusivePage<'t>>,
    meta_changed: bool,
    path: SmallVec<[PathEntry; 8]>,
    record: Vec<u8>,
    changed: SmallVec<[ExclusivePage<'t>; 4]>,
    /// The `structure` latch, in one mode or the other.
    shared: Option<Shared<'t>>,
    _exclusive: Option<Exclusive<'t>>,
}

impl Tree {
    /// Latches the first two pages of a new tree, and formats them. The caller logs them.
    pub(crate) fn format_first_pages(&self) -> Result<[ExclusivePage<'_>; 2], Stall> {
        let create = |page| self.pool().create_if_possible(self.file(), page, Access::Normal).ok_or(Stall::Frames);
        let [mut meta, mut root] = [create(META)?, create(ROOT)?];
        self.file().include(ROOT);
        self.format_meta(meta.edit(), ROOT.0 + 1, PageNo(0));
        root.edit().format(PageKind::Node, 0, PageNo(0));
        Ok([meta, root])
    }

    /// Gets what a stalled change lacked, so that it can be tried again. The caller holds no latch.
    #[cold]
    pub(crate) fn clear_stall(&self, stall: Stall) -> Result<()> {
        match stall {
            Stall::Page(page) => self.pool().load(self.file(), page, Access::Normal),
            Stall::Frames => self.pool().wait_for_frames(2),
            Stall::FileSpace(page) => self.pool().reserve(self.file(), page),
            Stall::Failed(error) => Err(error),
        }
    }

    fn change_structure<T>(
        &self,
        key: &[u8],
        scope: Scope,
        purpose: Purpose,
        mut step: impl FnMut(StructureChange<'_>) -> Result<T, Stall>,
    ) -> Result<T> {
        loop {
            self.make_wal_room(purpose)?;
            match StructureChange::begin(self, key, scope).and_then(&mut step) {
                Ok(outcome) => return Ok(outcome),
                Err(stall) => self.clear_stall(stall)?,
            }
        }
    }

    /// Takes one step towards `bytes` of room in the leaf for `key`. The caller looks again, and may have to call again.
    #[cold]
    pub(crate) fn make_room(&self, key: &[u8], bytes: usize, horizon: Xid, purpose: Purpose) -> Result<()> {
        let step = |mut smo: StructureChange<'_>| {
            let depth = smo.path.len() - 1;
            let mut leaf = smo.latch(depth)?;
            let freeze = self.options().kind == TreeKind::Index;
            if leaf.page.room() >= bytes {
                Ok(true)
            } else if page_op::prunable_bytes(&leaf.page, horizon, freeze) >= CAPACITY / 8 {
                smo.apply(&mut leaf, PageOp::Prune { horizon, freeze });
                smo.finish([leaf]);
                Ok(true)
            } else {
                smo.split(depth, leaf, key)
            }
        };
        if !self.change_structure(key, Scope::Leaf, purpose, step)? {
            self.change_structure(key, Scope::Tree, purpose, step)?;
        }
        Ok(())
    }

    /// Adds a finished leaf, and logs it at the end of `record`. False if the tree has keys or separators in its range.
    pub(crate) fn attach_leaf(&self, leaf: &Page, record: &[u8]) -> Result<bool> {
        loop {
            if let Some(attached) =
                self.change_structure(leaf.key(0), Scope::Tree, Purpose::Change, |smo| smo.attach_leaf(leaf, record))?
            {
                return Ok(attached);
            }
        }
    }

    /// Lets go of the leaf for `key`, which used `before` bytes until just now. If it has shrunk past a quarter of the
    /// page, or a further half, or to nothing, it is merged with a neighbour, and so are its ancestors in their turn.
    pub(crate) fn merge_if_thin(&self, leaf: Leaf<'_, ExclusivePage<'_>>, before: usize, key: &[u8]) {
        let halvings = |used| UNDERFULL_BYTES.checked_div(used).map_or(u32::MAX, |n| usize::BITS - n.leading_zeros());
        let has_thinned = leaf.number != ROOT && halvings(leaf.page.used()) > halvings(before);
        drop(leaf);
        // A merge that fails only leaves a page thin.
        while has_thinned && self.change_structure(key, Scope::Tree, Purpose::Change, |smo| smo.merge()) == Ok(true) {}
    }

    fn format_meta(&self, meta: &mut Page, pages: u32, first_free: PageNo) {
        meta.format(PageKind::Meta, 0, first_free);
        meta[STAMP..PAGE_COUNT].copy_from_slice(&MAGIC.stamp_of(self.options().format));
        meta[PAGE_COUNT..][..4].copy_from_slice(&pages.to_le_bytes());
    }
}

/// The shortest key above `left` that is not above `right`.
fn separator<'k>(left: &[u8], right: &'k [u8]) -> &'k [u8] {
    debug_assert!(left < right, "a separator lies between two keys in order");
    &right[..=common_prefix(left, right)]
}

fn append_cells(to: &mut Page, from: &Page, indexes: std::ops::Range<usize>) {
    for (key, value) in indexes.map(|index| from.cell(index)) {
        to.insert(to.count(), key, &[value]);
    }
}

/// The first index at which the cells before it take half of what the page uses.
fn middle(page: &Page) -> usize {
    let mut left = 0;
    let is_past_half = |&index: &usize| {
        left += cell_bytes(page.key(index - 1).len(), page.value(index - 1).len());
        2 * left >= page.used()
    };
    (1..page.count()).find(is_past_half).unwrap_or(page.count() - 1)
}

/// Where to cut a full page in which `key` wants room, and the separator for the parent. Keys that come in order are
/// cut where they arrive, which leaves full pages behind them.
fn choose_split_point(page: &Page, key: &[u8], kind: TreeKind) -> (usize, Vec<u8>) {
    let count = page.count();
    if page.level() > 0 {
        let cut = match Seek::At(key).child_index(page) {
            0 if count <= 2 => 0,
            child if child == count => count - 1,
            _ => middle(page),
        };
        return (cut, page.key(cut).to_vec());
    }
    let cut = match page.search(key) {
        Err(index) if index == count => return (count, separator(page.key(count - 1), key).to_vec()),
        // A block of row ids is being filled, so the rows beyond it move out of its way.
        Err(index @ 1..) if kind == TreeKind::Table && is_next_in_block(page.key(index - 1), key, page.key(index)) => {
            return (index, page.key(index).to_vec());
        }
        Err(index) if index > count / 2 && page.continues_sequence(index) => index,
        _ => middle(page),
    };
    (cut, separator(page.key(cut - 1), page.key(cut)).to_vec())
}

/// Whether the row `key` directly follows `before`, and leaves room for many more until `after`.
fn is_next_in_block(before: &[u8], key: &[u8], after: &[u8]) -> bool {
    const MANY_ROWS: u64 = 64;
    let ids = [before, key, after].map(|key| (key.len() == ROW_ID_BYTES).then(|| split_row_id(key).1.0));
    matches!(ids, [Some(before), Some(id), Some(after)] if before + 1 == id && id + MANY_ROWS <= after)
}

impl<'t> StructureChange<'t> {
    fn begin(tree: &'t Tree, key: &[u8], scope: Scope) -> Result<StructureChange<'t>, Stall> {
        let (shared, _exclusive) = match scope {
            Scope::Leaf => (Some(tree.0.structure.shared()), None),
            Scope::Tree => (None, Some(tree.0.structure.exclusive())),
        };
        let (mut path, mut page) = (SmallVec::new(), ROOT);
        loop {
            if page == META || path.len() == MAX_DEPTH {
                return Err(Stall::Failed(tree.damaged("its pages do not form a tree")));
            }
            let node = tree.pool().shared_if_resident(tree.file(), page, Access::Normal).ok_or(Stall::Page(page))?;
            if node.level() == 0 {
                path.push(PathEntry { page, child: 0 });
                let record = Record::redo_only(tree.id()).to_vec();
                let (meta, meta_changed, changed) = Default::default();
                let mut smo = StructureChange { tree, meta, meta_changed, path, record, changed, shared, _exclusive };
                drop(node);
                if smo.shared.is_none() {
                    smo.latch_meta()?;
                }
                return Ok(smo);
            }
            let child = Seek::At(key).child_index(&*node);
            path.push(PathEntry { page, child });
            page = node.child(child);
        }
    }

    fn latch(&self, depth: usize) -> Result<LatchedPage<'t>, Stall> {
        self.latch_page(self.path[depth].page)
    }

    fn latch_page(&self, number: PageNo) -> Result<LatchedPage<'t>, Stall> {
        let page = self.tree.pool().exclusive_if_resident(self.tree.file(), number).ok_or(Stall::Page(number))?;
        Ok(LatchedPage { number, page })
    }

    fn latch_meta(&mut self) -> Result<(), Stall> {
        if self.meta.is_none() {
            self.meta = Some(self.latch_page(META)?.page);
        }
        Ok(())
    }

    fn meta(&self) -> &Page {
        self.meta.as_ref().expect("the meta page has been latched")
    }

    fn page_count(&self) -> u32 {
        self.meta().word(PAGE_COUNT) as u32
    }

    /// Takes a free page, or extends the file. It edits the meta page, so it must be the last thing in a step that may
    /// stall.
    fn allocate(&mut self, access: Access) -> Result<LatchedPage<'t>, Stall> {
        self.latch_meta()?;
        let (file, pages) = (self.tree.file(), self.page_count());
        if self.meta().link() != META {
            let reused = self.latch_page(self.meta().link())?;
            self.set_meta(pages, reused.page.link());
            return Ok(reused);
        }
        let number = PageNo(pages);
        if !file.has_room_for(number) {
            return Err(Stall::FileSpace(number));
        }
        let page = self.tree.pool().create_if_possible(file, number, access).ok_or(Stall::Frames)?;
        file.include(number);
        self.set_meta(pages + 1, META);
        Ok(LatchedPage { number, page })
    }

    fn release(&mut self, mut latched: LatchedPage<'t>) {
        latched.page.edit().format(PageKind::Free, 0, self.meta().link());
        self.set_meta(self.page_count(), latched.number);
        self.log_image(&latched);
        self.changed.push(latched.page);
    }

    fn set_meta(&mut self, pages: u32, first_free: PageNo) {
        let meta = self.meta.as_mut().expect("the meta page has been latched");
        self.tree.format_meta(meta.edit(), pages, first_free);
        self.meta_changed = true;
        PageOp::image_of(meta).encode(META, &mut self.record);
    }

    fn log_image(&mut self, latched: &LatchedPage<'_>) {
        if self.tree.wal().is_some() {
            PageOp::image_of(&latched.page).encode(latched.number, &mut self.record);
        }
    }

    fn apply(&mut self, latched: &mut LatchedPage<'_>, op: PageOp<'_>) {
        op.apply(latched.page.edit());
        if self.tree.wal().is_some() {
            op.encode(latched.number, &mut self.record);
        }
    }

    /// Logs the step, and releases its pages. The record may change each page only once, since redo tells by a page's LSN
    /// whether it has had the whole record.
    fn finish(mut self, changed: impl IntoIterator<Item = LatchedPage<'t>>) {
        self.changed.extend(changed.into_iter().map(|latched| latched.page));
        debug_assert!(self.changed.iter().all(|page| page.is_sound()), "BT4: a split or merge leaves sound pages");
        if let Some(wal) = self.tree.wal() {
            let lsn = wal.append(&self.record);
            // Only a page that the record names may be dirtied, since only those are repaired if their write is torn.
            let meta = self.meta.as_mut().filter(|_| self.meta_changed);
            for page in self.changed.iter_mut().chain(meta) {
                page.set_lsn(lsn);
            }
        }
    }

    /// Splits the page at `depth`, or else the nearest ancestor that has to be split first. False if that lies beyond the scope.
    fn split(mut self, depth: usize, mut left: LatchedPage<'t>, key: &[u8]) -> Result<bool, Stall> {
        if depth == 0 {
            return if self.shared.is_some() { Ok(false) } else { self.push_root_down(left).map(|()| true) };
        }
        let (cut, separator) = choose_split_point(&left.page, key, self.tree.options().kind);
        let (level, count) = (left.page.level(), left.page.count());
        // An inner page's cell at the cut moves up, and its child becomes the right page's first.
        let (link, moved) = if level > 0 { (left.page.child(cut + 1), cut + 1) } else { (META, cut) };
        let mut upper_part = [0; PAGE_BYTES];
        upper_part.format(PageKind::Node, level, link);
        append_cells(&mut upper_part, &left.page, moved..count);

        let mut parent = self.latch(depth - 1)?;
        // Other leaves may have been split since the path was taken, and this one too.
        self.path[depth - 1].child = Seek::At(key).child_index(&*parent.page);
        if parent.page.child(self.path[depth - 1].child) != left.number {
            return Ok(true);
        }
        if parent.page.room() < cell_bytes(separator.len(), CHILD_BYTES) {
            drop(left);
            return if self.shared.is_some() { Ok(false) } else { self.split(depth - 1, parent, key) };
        }
        let mut right = self.allocate(Access::Normal)?;
        *right.page.edit() = upper_part;
        self.log_image(&right);
        self.apply(&mut left, PageOp::Remove { index: cut, count: count - cut });
        debug_assert!(
            cut == 0 || left.page.key(cut - 1) < &separator[..],
            "the left page's keys are below the separator"
        );
        debug_assert!(moved == count || right.page.key(0) >= &separator[..], "the right page's keys are not below it");
        self.add_child(&mut parent, depth - 1, &separator, right.number);
        self.finish([parent, left, right]);
        Ok(true)
    }

    /// Puts `child` just after the one that the path takes.
    fn add_child(&mut self, parent: &mut LatchedPage<'_>, depth: usize, key: &[u8], child: PageNo) {
        let (index, body) = (self.path[depth].child, &child.0.to_le_bytes());
        self.apply(parent, PageOp::Insert { index, key, version: Version::FROZEN, body });
    }

    /// Moves the root's contents to a new page, which becomes its only child and can then be split.
    fn push_root_down(mut self, mut root: LatchedPage<'t>) -> Result<(), Stall> {
        // Only keys that share thousands of bytes, in an unlucky order, can get here. A path must fit the pool.
        if self.path.len() >= MAX_DEPTH.min(self.tree.pool().capacity() / 2) {
            return Err(Stall::Failed(error!(PROGRAM_LIMIT_EXCEEDED, "index keys are too long and too much alike")));
        }
        let mut child = self.allocate(Access::Normal)?;
        self.apply(&mut child, PageOp::image_of(&root.page));
        root.page.edit().format(PageKind::Node, child.page.level() + 1, child.number);
        self.log_image(&root);
        self.finish([root, child]);
        Ok(())
    }

    /// Attaches a finished leaf after the one on the path, and says whether that was possible. `None` if it only made room
    /// in the ancestors, and must be called again.
    fn attach_leaf(mut self, new: &Page, record: &[u8]) -> Result<Option<bool>, Stall> {
        let first = new.key(0);
        let last = new.key(new.count() - 1);
        let depth = self.path.len() - 1;
        for step in &self.path[..depth] {
            let node = self.tree.pool().shared_if_resident(self.tree.file(), step.page, Access::Normal);
            let node = node.ok_or(Stall::Page(step.page))?;
            if step.child < node.count() && node.key(step.child) <= last {
                return Ok(Some(false));
            }
        }
        let mut before = self.latch(depth)?;
        self.tree.dead_ranges().invalidate(first, last, Xid::default);
        let Some(greatest) = before.page.count().checked_sub(1).map(|index| before.page.key(index)) else {
            self.record = record.to_vec();
            self.apply(&mut before, PageOp::image_of(new));
            self.finish([before]);
            return Ok(Some(true));
        };
        if greatest >= first {
            return Ok(Some(false));
        }
        if depth == 0 {
            return self.push_root_down(before).map(|()| None);
        }
        // A table's separator leaves the gap below it to whoever has reserved those row ids.
        let key = if self.tree.options().kind == TreeKind::Table { first } else { separator(greatest, first) };
        let mut parent = self.latch(depth - 1)?;
        if parent.page.room() < cell_bytes(key.len(), CHILD_BYTES) {
            drop(before);
            return self.split(depth - 1, parent, first).map(|_| None);
        }
        self.record = record.to_vec();
        let mut leaf = self.allocate(Access::Bulk)?;
        self.apply(&mut leaf, PageOp::image_of(new));
        self.add_child(&mut parent, depth - 1, key, leaf.number);
        self.finish([parent, leaf]);
        Ok(Some(true))
    }

    /// Makes the lowest merge along the path that is possible, and says whether there was one.
    fn merge(mut self) -> Result<bool, Stall> {
        for depth in (1..self.path.len()).rev() {
            if self.latch(depth)?.page.used() >= UNDERFULL_BYTES {
                return Ok(false);
            }
            let (mut parent, child) = (self.latch(depth - 1)?, self.path[depth - 1].child);
            for index in child.saturating_sub(1)..parent.page.count().min(child + 1) {
                let mut left = self.latch_page(parent.page.child(index))?;
                let right = self.latch_page(parent.page.child(index + 1))?;
                if merge_into_left(&mut left.page, &right.page, parent.page.key(index)) {
                    self.log_image(&left);
                    self.apply(&mut parent, PageOp::Remove { index, count: 1 });
                    self.release(right);
                    self.finish([parent, left]);
                    return Ok(true);
                }
            }
        }
        let mut root = self.latch(0)?;
        if root.page.level() == 0 || root.page.count() > 0 {
            return Ok(false);
        }
        let only_child = self.latch_page(root.page.link())?;
        self.apply(&mut root, PageOp::image_of(&only_child.page));
        self.release(only_child);
        self.finish([root]);
        Ok(true)
    }
}

/// Moves the right page's cells into the left one, unless that would leave it about to split again.
fn merge_into_left(left: &mut ExclusivePage<'_>, right: &Page, separator: &[u8]) -> bool {
    let is_inner = right.level() > 0;
    let together = left.used() + right.used() + if is_inner { cell_bytes(separator.len(), CHILD_BYTES) } else { 0 };
    let limit = if left.count() == 0 || right.count() == 0 { CAPACITY } else { 3 * UNDERFULL_BYTES };
    if together > limit {
        return false;
    }
    let old = **left;
    let left = left.edit();
    // Built afresh, so that its image carries no garbage.
    left.format(PageKind::Node, old.level(), old.link());
    append_cells(left, &old, 0..old.count());
    if is_inner {
        left.insert(left.count(), separator, &[&right.link().0.to_le_bytes()]);
    }
    append_cells(left, right, 0..right.count());
    true
}
