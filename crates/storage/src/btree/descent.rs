//! From the root to one latched leaf, by optimistic lock coupling (Leis and others, "The ART of Practical Synchronization",
//! 2016). The descent writes to no shared memory on its way, so readers do not fight over the root's cache line.
//!
//! Each latch has a version, which every exclusive hold advances. For a tree of root, inner page and leaf:
//!
//! 1. Note the root's version, and search the root with no latch. What that gives may be garbage.
//! 2. Check the root's version, so that the child's number can be trusted. Note the inner page's version, and check the root's
//!    once more, in case the inner page was split in between.
//! 3. Search the inner page in the same way, latch the leaf, and check the inner page's version.
//!
//! If a check fails, or a page is not in the pool, the descent starts again from the root.
//!
//! A reader that wants only an entry or a few treats the leaf in the same way, so a hot row's readers write nothing at all. If
//! a writer disturbs it, it reads again under the latch.

use std::cmp::Ordering;
use std::ops::{Deref, Range};

use base::Result;
use pager::{Access, ExclusivePage, Page, PageNo, Peek, SharedPage};
use wal::Purpose;

use super::node::{Hold, Node, PageKind, Searchable, copy_key, likely_offsets};
use super::usage::UsageCounter;
use super::{ROOT, Tree, TreeKind};
use crate::Direction;

/// Far beyond any real tree. It keeps a damaged one from being descended for ever.
pub(crate) const MAX_DEPTH: usize = 64;

/// Which leaf to find.
#[derive(Clone, Copy)]
pub(crate) enum Seek<'k> {
    /// The one where this key is, or belongs.
    At(&'k [u8]),
    /// The one where the keys just before this one are.
    Before(&'k [u8]),
    Last,
}

impl Seek<'_> {
    /// The key's slot, or where it belongs.
    #[inline]
    fn search(self, node: &impl Searchable) -> Result<usize, usize> {
        match self {
            Seek::At(key) | Seek::Before(key) => node.search(key),
            Seek::Last => Err(node.count()),
        }
    }

    #[inline]
    pub(super) fn child_index(self, node: &impl Searchable) -> usize {
        match self.search(node) {
            Ok(index) if matches!(self, Seek::At(_)) => index + 1,
            Ok(index) | Err(index) => index,
        }
    }
}

pub(crate) struct Leaf<'t, Guard> {
    pub page: Guard,
    pub number: PageNo,
    /// The key's slot, or where it belongs.
    pub index: usize,
    pub found: bool,
    /// The low fence key: no key in the leaf is below it. The first leaf has none.
    pub lower: Option<Fence<'t>>,
    /// The high fence key: every key in the leaf is below it. The last leaf has none.
    pub upper: Option<Fence<'t>>,
}

impl<Guard: Deref<Target = Page>> Leaf<'_, Guard> {
    /// The value of the key sought.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.found.then(|| self.page.value(self.index))
    }
}

/// A separator in one of a leaf's ancestors. Few descents need it, so it is read only on demand.
#[derive(Clone, Copy)]
pub(crate) struct Fence<'t> {
    ancestor: Peek<'t>,
    index: usize,
}

impl Fence<'_> {
    /// If this lies in the leaf's parent: appends the leaves beyond it, nearest first, as far as `distances` and `bound` allow.
    /// It is only a hint.
    pub fn leaves_beyond(
        &self,
        direction: Direction,
        distances: Range<usize>,
        bound: Option<&[u8]>,
        out: &mut Vec<PageNo>,
    ) {
        let (parent, known) = (&self.ancestor, out.len());
        for distance in distances {
            let (separator, side, beyond) = match direction {
                Direction::Forward => (self.index + distance, 1, Ordering::is_ge as fn(_) -> _),
                Direction::Backward => (self.index.wrapping_sub(distance), 0, Ordering::is_le as fn(_) -> _),
            };
            if separator >= parent.count() || bound.is_some_and(|bound| beyond(parent.compare_key(separator, bound))) {
                break;
            }
            out.push(parent.child(separator + side));
        }
        if parent.level() != 1 || !parent.is_valid() {
            out.truncate(known);
        }
    }

    /// Copies the separator to `key`. False if the ancestor has changed, and the caller must descend again.
    #[must_use]
    pub fn copy_to(&self, key: &mut Vec<u8>) -> bool {
        copy_key(&self.ancestor, self.index, key);
        self.ancestor.is_valid()
    }
}

/// Why a descent did not reach its leaf.
enum Restart {
    Missing(PageNo, Level),
    Changed,
    Malformed(PageNo),
}

#[derive(PartialEq)]
enum Level {
    Inner,
    Leaf,
}

impl Tree {
    #[inline]
    pub(crate) fn read_leaf(&self, seek: Seek<'_>, access: Access) -> Result<Leaf<'_, SharedPage<'_>>> {
        loop {
            match self.descend(seek, |page| self.pool().shared_if_resident(self.file(), page, access)) {
                Ok(leaf) => return Ok(leaf),
                Err(restart) => self.prepare_restart(restart, access)?,
            }
        }
    }

    /// A leaf that is not latched. What is read from it counts only if it is still valid afterwards.
    #[inline]
    pub(crate) fn peek_leaf(&self, seek: Seek<'_>) -> Result<Leaf<'_, Peek<'_>>> {
        loop {
            match self.descend(seek, |page| self.pool().peek(self.file(), page).inspect(Peek::touch)) {
                Ok(leaf) => return Ok(leaf),
                Err(restart) => self.prepare_restart(restart, Access::Normal)?,
            }
        }
    }

    /// The leaf for `key`, with room in the WAL for one change to it.
    #[inline]
    pub(crate) fn write_leaf(&self, key: &[u8], purpose: Purpose) -> Result<Leaf<'_, ExclusivePage<'_>>> {
        loop {
            self.make_wal_room(purpose)?;
            match self.descend(Seek::At(key), |page| self.pool().exclusive_if_resident(self.file(), page)) {
                Ok(leaf) => return Ok(leaf),
                Err(restart) => self.prepare_restart(restart, Access::Normal)?,
            }
        }
    }

    /// The leaf where `key` probably is. It starts on its way into the processor's cache, and in a table so does the row.
    pub(super) fn prefetch_leaf(&self, key: &[u8]) -> Option<PageNo> {
        // A latch function that always fails makes the descent end just before the leaf.
        let stop = |page| {
            self.pool().prefetch(self.file(), page, []);
            None::<SharedPage<'_>>
        };
        match self.descend(Seek::At(key), stop) {
            Err(Restart::Missing(page, Level::Leaf)) => Some(page),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn make_wal_room(&self, purpose: Purpose) -> Result<()> {
        self.wal().map_or(Ok(()), |wal| wal.make_room(purpose))
    }

    #[cold]
    fn prepare_restart(&self, restart: Restart, access: Access) -> Result<()> {
        if let Restart::Missing(..) = restart {
            self.count_usage(UsageCounter::PagesMissed, 1);
        }
        match restart {
            Restart::Missing(page, Level::Leaf) => self.pool().load(self.file(), page, access),
            Restart::Missing(page, Level::Inner) => self.pool().load(self.file(), page, Access::Normal),
            Restart::Changed => Ok(()),
            Restart::Malformed(page) => Err(self.damaged(format_args!("page {} is out of place", page.0))),
        }
    }

    #[inline]
    fn descend<Guard: Hold>(
        &self,
        seek: Seek<'_>,
        latch: impl Fn(PageNo) -> Option<Guard>,
    ) -> Result<Leaf<'_, Guard>, Restart> {
        let peek = |page| self.pool().peek(self.file(), page).ok_or(Restart::Missing(page, Level::Inner));
        let unchanged = |node: &Peek<'_>| if node.is_valid() { Ok(()) } else { Err(Restart::Changed) };
        let mut number = ROOT;
        let mut lower = None;
        let mut upper = None;
        let mut node = peek(ROOT)?;
        let mut level = node.level();
        let depth = u64::from(level) + 1;
        while level > 0 {
            let index = seek.child_index(&node);
            let is_in_place = node.level() == level && node.is(PageKind::Node);
            if index > 0 {
                lower = Some(Fence { ancestor: node, index: index - 1 });
            }
            if index < node.count() {
                upper = Some(Fence { ancestor: node, index });
            }
            let child = node.child(index);
            if let (1, Seek::At(key), TreeKind::Table) = (level, seek, self.options().kind)
                && let Some(offsets) = likely_offsets(&node, index, key)
            {
                self.pool().prefetch(self.file(), child, offsets);
            }
            node.touch();
            unchanged(&node)?;
            if !is_in_place {
                return Err(Restart::Malformed(number));
            }
            (number, level) = (child, level - 1);
            if level > 0 {
                let below = peek(child)?;
                unchanged(&node)?;
                node = below;
            }
        }
        let page = latch(number).ok_or(Restart::Missing(number, Level::Leaf))?;
        let is_leaf = page.node().level() == 0 && page.node().is(PageKind::Node);
        match number {
            // Our own latch may have changed its version, but a root that is still a leaf is the right one.
            ROOT if page.node().level() > 0 => return Err(Restart::Changed),
            ROOT => {}
            _ => unchanged(&node)?,
        }
        if !is_leaf {
            return Err(if page.node().is_valid() { Restart::Malformed(number) } else { Restart::Changed });
        }
        self.count_usage(UsageCounter::PagesUsed, depth);
        let found_at = seek.search(page.node());
        let (Ok(index) | Err(index)) = found_at;
        Ok(Leaf { page, number, index, found: found_at.is_ok(), lower, upper })
    }
}
