//! Estimates of what a tree holds. They read the newest versions, committed or not, and are never exact.

use std::collections::BTreeSet;

use base::{Result, Rng};
use pager::{Access, Page, PageNo, SharedPage};

use super::descent::MAX_DEPTH;
use super::node::{Node, Searchable};
use super::{ROOT, Tree};
use crate::mvcc::version::Version;

/// A row, and the next if its leaf has one.
type Neighbours = (Vec<u8>, Option<Vec<u8>>);

impl Tree {
    /// Knuth's estimator: the mean, over a few random descents, of the product of the fan-outs met. It counts deleted
    /// entries too.
    pub fn estimate_entries(&self) -> Result<u64> {
        const DESCENTS: u64 = 8;
        let (mut rng, mut total) = (Rng::new(self.pages()), 0u64);
        for _ in 0..DESCENTS {
            if let Some((_, leaf, leaves)) = self.random_leaf(&mut rng)? {
                total = total.saturating_add(leaves.saturating_mul(leaf.count() as u64));
            }
        }
        Ok(total / DESCENTS)
    }

    /// Copies of up to `count` different rows of a table. Large rows are left out.
    pub fn sample(&self, count: usize) -> Result<Vec<Neighbours>> {
        let mut rng = Rng::new(self.pages());
        let mut taken = BTreeSet::new();
        let mut rows = Vec::new();
        // A tree of one leaf is simply read.
        let is_one_leaf = self.read_if_sound(ROOT, Access::Normal)?.is_some_and(|root| root.level() == 0);
        for draw in 0..count {
            runtime::yield_point()?;
            let Some((page, leaf, _)) = self.random_leaf(&mut rng)? else { continue };
            let index = if is_one_leaf { draw } else { rng.index(leaf.count().max(1)) };
            if index < leaf.count() && taken.insert((page.0, index)) {
                rows.extend(row_at(&leaf, index).map(|row| (row, row_at(&leaf, index + 1))));
            } else if is_one_leaf {
                break;
            }
        }
        Ok(rows)
    }

    /// A leaf, and how many there would be if every page had the fan-out met on the way. None if the tree changed,
    /// or is damaged there: that is for a scan to report, or to pass over.
    fn random_leaf(&self, rng: &mut Rng) -> Result<Option<(PageNo, SharedPage<'_>, u64)>> {
        let (mut page, mut leaves) = (ROOT, 1u64);
        for _ in 0..MAX_DEPTH {
            let Some(node) = self.read_if_sound(page, Access::Normal)? else { break };
            if !node.is(super::node::PageKind::Node) {
                break;
            } else if node.level() == 0 {
                return Ok(Some((page, node, leaves)));
            }
            leaves = leaves.saturating_mul(node.count() as u64 + 1);
            page = node.child(rng.index(node.count() + 1));
        }
        Ok(None)
    }
}

fn row_at(leaf: &Page, index: usize) -> Option<Vec<u8>> {
    let (key, value) = (index < leaf.count()).then(|| leaf.cell(index))?;
    let (version, body) = Version::of(value);
    (key.len() == super::ROW_ID_BYTES && !version.has(Version::DELETED | Version::TOASTED)).then(|| body.to_vec())
}
