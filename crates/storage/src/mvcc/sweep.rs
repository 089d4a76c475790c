//! Sweeps: purge's passes over whole trees, for dead entries that no undo record leads to.
//!
//! Those are the entries of a [deletion vector](super::deletion_vector), and the delete-marked ones that a crash has left. A
//! sweep takes a few leaves in each of purge's rounds, and begins afresh after a restart.

use std::sync::Arc;

use base::{Lsn, Result, SqlState, Xid};
use pager::{Access, Page};
use wal::Purpose;

use crate::btree::node::{Node, Searchable};
use crate::btree::page_op::{self, PageOp};
use crate::btree::{Seek, Tree, split_row_id};
use crate::engine::Core;
use crate::mvcc::commit_log::{Csn, Status};
use crate::mvcc::deletion_vector::DeletionVector;
use crate::recovery::wal_record::Record;

const LEAVES_A_ROUND: usize = 128;
/// Readers pay for a vector until it is gone, and a DELETE cannot use one while an index has too many.
const VECTOR_LEAVES_A_ROUND: usize = 2048;

/// A tree, and the key that its sweep has reached.
struct Progress {
    tree: Tree,
    key: Vec<u8>,
}

impl Progress {
    fn new(tree: Tree) -> Progress {
        Progress { tree, key: Vec::new() }
    }

    /// Sweeps one leaf, and says whether there is another. `removal` gives the operation for a page that has something to
    /// remove, and may keep what that needs in the buffer.
    fn sweep_leaf(&mut self, removal: impl for<'b> Fn(&Page, &'b mut Vec<u8>) -> Option<PageOp<'b>>) -> Result<bool> {
        let (tree, mut next, mut buffer) = (&self.tree, Vec::new(), Vec::new());
        if tree.is_dropped() || tree.file().is_closed() {
            return Ok(false);
        }
        runtime::interleave();
        let leaf = tree.read_leaf(Seek::At(&self.key), Access::Bulk)?;
        if removal(&leaf.page, &mut buffer).is_none() {
            let Some(upper) = leaf.upper else { return Ok(false) };
            if upper.copy_to(&mut next) {
                self.key = next;
            }
            return Ok(true);
        }
        drop(leaf);
        // The leaf may have been split since. It is read again afterwards, so nothing is passed over.
        let mut leaf = tree.write_leaf(&self.key, Purpose::Change)?;
        if let Some(op) = removal(&leaf.page, &mut buffer) {
            let used = leaf.page.used();
            tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
            tree.merge_if_thin(leaf, used, &self.key);
        }
        Ok(true)
    }
}

/// Looks for what an earlier run deleted and did not get to purge.
pub(super) struct LeftoverSweep(Vec<Progress>);

impl LeftoverSweep {
    pub fn new(core: &Core) -> LeftoverSweep {
        LeftoverSweep(
            core.tree_registry.trees().into_iter().filter(Tree::has_delete_marks).map(Progress::new).collect(),
        )
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn advance(&mut self, horizon: Xid) -> Result<()> {
        for _ in 0..LEAVES_A_ROUND {
            let Some(progress) = self.0.last_mut() else { break };
            let prune = PageOp::Prune { horizon, freeze: false };
            match progress.sweep_leaf(|page, _| (page_op::prunable_bytes(page, horizon, false) > 0).then_some(prune)) {
                Ok(true) => {}
                Err(error) if error.code != SqlState::DATA_CORRUPTED => return Err(error),
                _ => drop(self.0.pop()),
            }
        }
        Ok(())
    }
}

/// Removes the entries of all the vectors that were ready when it began, so that they share one pass over each index.
#[derive(Default)]
pub(super) struct VectorSweep {
    vectors: Vec<Arc<DeletionVector>>,
    indexes: Vec<Progress>,
}

impl VectorSweep {
    pub fn is_done(&self) -> bool {
        self.vectors.is_empty()
    }

    /// A vector is ready once its commit is `durable`, and the `oldest` snapshot sees it.
    fn begin(core: &Core, durable: Lsn, oldest: Csn) -> Result<VectorSweep> {
        let mut vectors = Vec::new();
        for vector in core.deletion_vectors.all() {
            if let Status::Committed { csn, lsn } = core.commit_log.status(vector.id.xid)?
                && csn <= oldest
                && lsn <= durable
                && !vector.is_withdrawn()
            {
                vectors.push(vector);
            }
        }
        let ids = std::collections::BTreeSet::from_iter(vectors.iter().flat_map(|vector| &vector.indexes));
        let indexes = ids.into_iter().filter_map(|&id| core.tree_registry.find(id)).map(Progress::new).collect();
        Ok(VectorSweep { vectors, indexes })
    }

    pub fn advance(&mut self, core: &Core, durable: Lsn, oldest: Csn) -> Result<()> {
        if self.is_done() {
            *self = VectorSweep::begin(core, durable, oldest)?;
        }
        for _ in 0..VECTOR_LEAVES_A_ROUND {
            let Some(progress) = self.indexes.last_mut() else { break };
            let vectors = Vec::from_iter(self.vectors.iter().filter(|it| it.indexes.contains(&progress.tree.id())));
            let outcome = progress.sweep_leaf(|page, slots| {
                let is_deleted = |index| vectors.iter().any(|it| it.rows.contains(split_row_id(page.key(index)).1));
                PageOp::removing((0..page.count()).map(is_deleted), slots)
            });
            if core.unless_damaged(&progress.tree, outcome)? != Some(true) {
                self.indexes.pop();
            }
        }
        while let (Some(vector), []) = (self.vectors.last(), &self.indexes[..]) {
            core.wal.make_room(Purpose::Change)?;
            core.withdraw_vector(vector);
            self.vectors.pop();
        }
        Ok(())
    }
}
