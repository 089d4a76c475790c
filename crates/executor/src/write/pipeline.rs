//! The pipeline that every written row goes through, whatever its route: INSERT, COPY, UPDATE, ON CONFLICT or MERGE, and
//! through any view or partitioned table. The order is PostgreSQL's, since it decides which error a client gets and what
//! a trigger sees.
//!
//! 1. The values and defaults are computed, and held to their columns' modifiers and domains.
//! 2. A partitioned table hands the row to its partition, where the next steps happen.
//! 3. BEFORE triggers run, and then the generated columns are computed.
//! 4. An updated row is held to the partition's bound at every level, or leaves for another partition.
//! 5. The policies of the table that the statement names.
//! 6. NOT NULL and CHECK constraints; and for an inserted row, the partition's bound.
//! 7. The row is stored, and its keys enter the indexes. ON CONFLICT may turn it away here.
//! 8. AFTER triggers and foreign keys are queued.
//! 9. The check options of the views that the statement writes through.
//!
//! So a row that breaks both a CHECK and a unique key reports the CHECK (6 before 7), and a BEFORE trigger can fill in a NOT
//! NULL column (3 before 6). PostgreSQL's counterparts are `ExecInsert` and `ExecUpdate` in `nodeModifyTable.c`.

use base::{Result, RowId, error};
use catalog::Event;
use expr::Register;
use storage::{Tree, UsageCounter};

use crate::hierarchy::Router;
use crate::index::indexer::Indexer;
use crate::memory::recycle;
use crate::operator::Context;
use crate::scan::RowDecoder;
use crate::write::constraints::RowMaker;
use crate::write::hooks::RowHooks;
use crate::write::large_values;

/// The policies of the ancestor that a statement names. A partition calls this with its own context once the row is final.
pub type AncestorPolicies<'a> = dyn FnMut(&mut Context<'_>) -> Result<()> + 'a;

/// The row that a write stores.
pub struct NewRow {
    /// An insert or an update.
    pub event: Event,
    pub maker: RowMaker,
    /// Reads back from `bytes` the columns that `indexes` need.
    pub read_back: RowDecoder,
    pub indexes: Vec<Indexer>,
    pub row_id: Register,
    pub writer: Register,
    pub bytes: Vec<u8>,
    pub hooks: Option<Box<RowHooks>>,
    /// Set if the table is partitioned, so that one of its partitions is to store the row.
    pub router: Option<Box<Router>>,
    /// Whether the caller moves an updated row that no longer belongs in this partition. If not, such a row is an error.
    pub may_move: bool,
    /// Whether the last row was such a row.
    pub must_move: bool,
}

impl NewRow {
    /// Steps 1 to 6. False if a trigger skips the row, or it leaves.
    #[inline]
    pub fn admit(&mut self, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>) -> Result<bool> {
        debug_assert!(matches!(self.event, Event::Insert | Event::Update), "only inserts and updates make a row");
        let maker = &self.maker;
        maker.compute.run(cx)?;
        if let Some(hooks) = &self.hooks
            && !hooks.before(|trigger, cx| self.require_unmoved(trigger, cx), cx)?
        {
            return Ok(false);
        }
        if self.event == Event::Update && !maker.fits(cx)? {
            self.must_move = self.may_move;
            return if self.may_move { Ok(false) } else { Err(maker.bound_violation(cx)?) };
        }
        maker.check_policies(cx)?;
        if let Some(check_policies) = ancestor {
            check_policies(cx)?;
        }
        maker.check_constraints(cx)?;
        if self.event == Event::Insert {
            maker.require_within_bounds(cx)?;
        }
        Ok(true)
    }

    /// A trigger that a partition has from its parent must not send an inserted row elsewhere: it has been routed already.
    fn require_unmoved(&self, trigger: base::Oid, cx: &mut Context<'_>) -> Result<()> {
        let trigger = self.maker.table.trigger(trigger).expect("a hook is made from its table's trigger");
        if self.event == Event::Update || trigger.parent.is_none() || self.maker.fits(cx)? {
            return Ok(());
        }
        let (name, table) = (&trigger.name, &self.maker.table.name);
        Err(error!(
            FEATURE_NOT_SUPPORTED,
            "moving row to another partition during a BEFORE FOR EACH ROW trigger is not supported"
        )
        .detail(format!("Before trigger \"{name}\" ran, the row was to be in partition \"{table}\".")))
    }

    /// [Admits](Self::admit) the row, and works out its bytes and its keys.
    #[inline]
    pub fn make(&mut self, ancestor: Option<&mut AncestorPolicies<'_>>, cx: &mut Context<'_>) -> Result<bool> {
        if !self.admit(ancestor, cx)? {
            return Ok(false);
        }
        self.bytes.clear();
        self.maker.encode(cx.registers, &mut self.bytes);
        self.read_back.decode_columns(&self.bytes, cx.registers, cx.host)?;
        for index in &mut self.indexes {
            index.compute_keys(cx)?;
        }
        Ok(true)
    }

    /// Puts the stored row's `ctid` and `xmin` in their registers, and does steps 8 and 9.
    #[inline]
    pub fn stored_as(&mut self, id: RowId, cx: &mut Context<'_>) -> Result<()> {
        cx.registers[self.row_id].set_int(id.0 as i64);
        cx.registers[self.writer].set_int(crate::scan::xmin(cx.host.txn().assign_xid()?));
        self.finish(cx)
    }

    /// Steps 8 and 9.
    #[inline]
    pub fn finish(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if let Some(hooks) = &mut self.hooks {
            hooks.after(cx)?;
        }
        self.maker.check_views(cx)
    }

    /// Inserts the row, and says whether there is a new one. A view has no `tree`: its triggers do the work.
    #[inline]
    pub fn insert(
        &mut self,
        tree: Option<&Tree>,
        ancestor: Option<&mut AncestorPolicies<'_>>,
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        if let Some(router) = &mut self.router {
            self.maker.compute.run(cx)?;
            let is_stored = router.insert(&self.maker, ancestor, cx)?;
            if is_stored {
                self.finish(cx)?;
            }
            return Ok(is_stored);
        }
        if !self.make(ancestor, cx)? {
            return Ok(false);
        }
        let mut id = RowId(0);
        if let Some(tree) = tree {
            id = large_values::insert(cx.host.txn(), tree, &self.bytes)?;
            tree.count_usage(UsageCounter::Inserted, 1);
        }
        for index in &self.indexes {
            index.insert(id, cx.registers, cx.host)?;
        }
        self.stored_as(id, cx)?;
        Ok(true)
    }

    pub fn close(&mut self) {
        recycle(&mut self.bytes);
        if let Some(router) = &mut self.router {
            router.close();
        }
        for index in &mut self.indexes {
            index.entry.key.close();
        }
    }
}
