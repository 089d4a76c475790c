//! The pages that redo will need. Analysis notes them, so that they can be read in file order and many at a time, and not one
//! by one as the WAL comes to them.

use base::TreeId;
use base::codec::Reader;
use foldhash::HashMap;
use pager::PageNo;

use crate::btree::Tree;
use crate::btree::page_op::PageOp;
use crate::recovery::control_file::Control;

/// For each tree, a bit for each page that its file had at the checkpoint.
pub(super) struct ChangedPages(HashMap<TreeId, Vec<u64>>);

impl ChangedPages {
    pub fn new(control: &Control) -> ChangedPages {
        ChangedPages(control.trees.iter().map(|tree| (tree.id, vec![0; tree.pages.div_ceil(64) as usize])).collect())
    }

    /// Redo reports operations that are malformed.
    pub fn note(&mut self, tree: TreeId, mut operations: Reader<'_>) {
        let Some(bits) = self.0.get_mut(&tree) else { return };
        while !operations.is_empty()
            && let Ok((page, _)) = PageOp::decode(&mut operations)
        {
            if let Some(word) = bits.get_mut(page.0 as usize / 64) {
                *word |= 1 << (page.0 % 64);
            }
        }
    }

    pub fn preload(&self, tree: &Tree) {
        let words = (0..).zip(self.0.get(&tree.id()).into_iter().flatten()).filter(|(_, word)| **word != 0);
        let pages_of = |(index, &word): (u32, &u64)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| PageNo(64 * index + bit))
        };
        tree.pool().preload(tree.file(), words.flat_map(pages_of));
    }
}
