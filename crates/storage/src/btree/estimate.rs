//! Estimates of what a tree holds. They read the newest versions, committed or not, and are never exact.

use base::{Result, RowId};
use pager::{Access, Page, SharedPage};

use super::descent::MAX_DEPTH;
use super::node::{Node, Searchable};
use super::{ROOT, Seek, Tree, TreeKind, row_key};
use crate::mvcc::version::Version;

/// The fraction of the golden ratio, in 64 bits. Its multiples lie evenly, however few of them are taken.
const GOLDEN_FRACTION: u64 = 0x9E37_79B9_7F4A_7C15;

impl Tree {
    /// Knuth's estimator: the mean, over a few descents, of the product of the fan-outs met. It counts deleted
    /// entries too.
    pub fn estimate_entries(&self) -> Result<u64> {
        const DESCENTS: u64 = 8;
        let mut total = 0u64;
        for descent in 1..=DESCENTS {
            if let Some((leaf, leaves)) = self.probed_leaf(descent)? {
                total = total.saturating_add(leaves.saturating_mul((leaf.count() - self.first_counted(&leaf)) as u64));
            }
        }
        Ok(total / DESCENTS)
    }

    /// How many entries are not marked as deleted. A few descents tell, if they agree. If they do not, as after a large
    /// DELETE, a small tree is counted and a large one is sampled further.
    pub fn estimate_live_entries(&self) -> Result<u64> {
        const FIRST_DESCENTS: u64 = 8;
        const MOST_DESCENTS: u64 = 64;
        const PROBES_A_LEAF: usize = 4;
        const MOST_COUNTED_PAGES: u64 = 128;
        let (mut total, mut least, mut most) = (0u64, u64::MAX, 0);
        for descents in 1..=MOST_DESCENTS {
            let Some((leaf, leaves)) = self.probed_leaf(descents)? else { continue };
            if leaves == 1 {
                return Ok(self.live_entries_of(&leaf, usize::MAX));
            }
            let estimate = leaves.saturating_mul(self.live_entries_of(&leaf, PROBES_A_LEAF));
            drop(leaf);
            (total, least, most) = (total.saturating_add(estimate), least.min(estimate), most.max(estimate));
            let is_due = descents == FIRST_DESCENTS;
            if is_due && leaves > FIRST_DESCENTS && least > most / 2 {
                return Ok(total / descents);
            } else if is_due && self.pages() <= MOST_COUNTED_PAGES {
                return self.count_live_entries();
            }
        }
        Ok(total / MOST_DESCENTS)
    }

    /// It holds one latch at a time, so a page that splits or merges meanwhile may be missed or met twice.
    fn count_live_entries(&self) -> Result<u64> {
        let (mut pending, mut total) = (vec![ROOT], 0);
        for _ in 0..self.pages() {
            let Some(page) = pending.pop() else { break };
            runtime::yield_point()?;
            match self.read_if_sound(page, Access::Normal)?.filter(|node| node.is(super::node::PageKind::Node)) {
                Some(leaf) if leaf.level() == 0 => total += self.live_entries_of(&leaf, usize::MAX),
                Some(node) => pending.extend((self.first_counted(&node)..=node.count()).map(|at| node.child(at))),
                None => {}
            }
        }
        Ok(total)
    }

    /// Judges by up to `probes` entries, evenly spaced.
    fn live_entries_of(&self, leaf: &Page, probes: usize) -> u64 {
        let first = self.first_counted(leaf);
        let entries = leaf.count() - first;
        let probes = probes.min(entries);
        let is_live = |&probe: &usize| {
            let (version, _) = Version::of(leaf.cell(first + probe * entries / probes).1);
            !version.has(Version::DELETED)
        };
        ((0..probes).filter(is_live).count() * entries / probes.max(1)) as u64
    }

    /// A leaf, and how many there would be if every page had the fan-out met on the way. None if the tree changed,
    /// or is damaged there: that is for a scan to report, or to pass over.
    ///
    /// Each descent aims at a fixed share of the way through the tree, so an estimate changes only as the tree does.
    pub(super) fn probed_leaf(&self, descent: u64) -> Result<Option<(SharedPage<'_>, u64)>> {
        let mut share = descent.wrapping_mul(GOLDEN_FRACTION);
        let (mut page, mut leaves) = (ROOT, 1u64);
        for _ in 0..MAX_DEPTH {
            let Some(node) = self.read_if_sound(page, Access::Normal)? else { break };
            if !node.is(super::node::PageKind::Node) {
                break;
            } else if node.level() == 0 {
                return Ok(Some((node, leaves)));
            }
            let first = self.first_counted(&node);
            let children = node.count() + 1 - first;
            leaves = leaves.saturating_mul(children as u64);
            let place = u128::from(share) * children as u128;
            (page, share) = (node.child(first + (place >> 64) as usize), place as u64);
        }
        Ok(None)
    }

    /// The first entry or child of a page that is not only chunks, which come before a table's rows.
    pub(super) fn first_counted(&self, node: &Page) -> usize {
        let first_row = row_key(RowId(1));
        match self.options().kind {
            TreeKind::Index => 0,
            TreeKind::Table if node.level() > 0 => Seek::At(&first_row).child_index(node),
            TreeKind::Table => node.search(&first_row).unwrap_or_else(|index| index),
        }
    }
}
