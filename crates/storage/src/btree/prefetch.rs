//! Fetches pages before they are needed, from the disk and into the processor's cache. All of it is only a hint.

use base::RowId;
use pager::{Access, PageNo, Peek};
use smallvec::SmallVec;

use super::node::Searchable;
use super::{Tree, UsageCounter, row_key};

const MAX_ROWS_LOADED: usize = 64;
/// The processor has room for about so many misses at once.
pub const MAX_PREFETCHED_LOOKUPS: usize = 16;

/// A search of an index that is about to be made.
pub struct Lookup<'a> {
    pub index: &'a Tree,
    pub key: &'a [u8],
    /// If the entry's row will be read too.
    pub table: Option<&'a Tree>,
}

type Leaves<'a> = SmallVec<[Option<(&'a Tree, PageNo)>; MAX_PREFETCHED_LOOKUPS]>;

/// Overlaps the misses of several look-ups, by taking each step for all of them before the next (group prefetching: Chen and
/// others, "Improving Hash Join Performance through Prefetching", 2004).
pub fn prefetch_lookups(lookups: &[Lookup<'_>]) {
    let leaves: Leaves = lookups.iter().map(|it| Some((it.index, it.index.prefetch_leaf(it.key)?))).collect();
    load_absent(&leaves);
    for (lookup, leaf) in lookups.iter().zip(&leaves) {
        if let Some(leaf) = peek(leaf) {
            leaf.expect_key(lookup.key);
        }
    }
    let leaves_of_rows = lookups.iter().zip(&leaves).map(|(lookup, leaf)| {
        let (table, leaf) = (lookup.table?, peek(leaf)?);
        let (Ok(index) | Err(index)) = leaf.search(lookup.key);
        let [key, key_end, _] = leaf.cell_offsets(index);
        let is_match = index < leaf.count() && leaf.compare(key, lookup.key.len(), lookup.key).is_eq();
        Some((table, table.prefetch_leaf(&row_key(is_match.then(|| leaf.row_id_before(key_end))?))?))
    });
    load_absent(&leaves_of_rows.collect());
}

fn peek<'a>(leaf: &Option<(&'a Tree, PageNo)>) -> Option<Peek<'a>> {
    leaf.and_then(|(tree, page)| tree.pool().peek(tree.file(), page))
}

fn load_absent(leaves: &Leaves<'_>) {
    let mut absent = Vec::from_iter(leaves.iter().flatten().filter(|(tree, page)| !tree.has_in_pool(*page)));
    absent.sort_unstable_by_key(|(tree, page)| (tree.id(), *page));
    for of_tree in absent.chunk_by(|a, b| a.0.id() == b.0.id()) {
        of_tree[0].0.load_leaves(&Vec::from_iter(of_tree.iter().map(|leaf| leaf.1)));
    }
}

impl Tree {
    #[inline]
    pub(super) fn has_in_pool(&self, page: PageNo) -> bool {
        self.pool().is_resident(self.file(), page)
    }

    /// Loads the leaves of the first few of these rows, with the reads in flight together.
    pub fn load_rows(&self, ids: impl Iterator<Item = RowId>) {
        let mut leaves = Vec::from_iter(ids.take(MAX_ROWS_LOADED).filter_map(|id| self.prefetch_leaf(&row_key(id))));
        leaves.dedup();
        self.load_leaves(&leaves);
    }

    fn load_leaves(&self, leaves: &[PageNo]) {
        let leaves = &leaves[..leaves.len().min(self.pool().read_ahead_limit())];
        self.count_usage(UsageCounter::PagesMissed, self.pool().load_many(self.file(), leaves, Access::Normal) as u64);
    }

    /// Starts to load leaves that a scan is coming to.
    pub(crate) fn read_ahead(&self, leaves: &[PageNo], access: Access) {
        if let started @ 1.. = self.0.pool.read_ahead(self.file(), leaves, access) {
            self.count_usage(UsageCounter::PagesMissed, started as u64);
        }
    }
}
