//! Lets a sequential scan pass over the ranges of rows that a block range index rules out.
//!
//! It costs next to nothing, so it is done wherever the table would be read whole. A plan counts on it only for a column whose
//! sampled rows nearly all lie next to their neighbours in its order.

use std::sync::Arc;

use base::Result;
use catalog::IndexLayout;
use ir::{Expr, TableRef};

use super::restriction::{plain_search, restrictions};
use crate::analyze::conjuncts;
use crate::plan::{Node, Op, SummaryAccess};
use crate::{Planner, cost};

const MIN_CLUSTERING: f64 = 0.95;

impl Planner<'_> {
    /// `node` is a sequential scan with its filter, or a hash table over one.
    pub(super) fn use_summaries(&mut self, node: &mut Node) -> Result<()> {
        if let [scan] = &mut node.inputs[..] {
            return self.use_summaries(scan);
        }
        let (Op::SeqScan(scan), Some(filter)) = (&node.op, &node.filter) else { return Ok(()) };
        if (self.settings.enable_indexscan || !self.settings.enable_seqscan)
            && let Some(access) = self.summary_access(&scan.source, filter)?
        {
            node.cost.run *= self.share_read(&scan.source, &access)?;
            node.op = Op::SummaryScan(scan.clone(), access);
            node.cost.startup %= cost::DISABLED;
        }
        Ok(())
    }

    fn share_read(&mut self, table: &TableRef, access: &SummaryAccess) -> Result<f64> {
        /// A range is read whole, and so are those at both ends of what is sought.
        const EXTRA_ROWS: f64 = 4096.0;
        for &(position, _) in &access.searches {
            let Some(column) = access.index.keys[position].column() else { return Ok(1.0) };
            if self.clustering(&self.columns.read(table.columns[column]))? < MIN_CLUSTERING {
                return Ok(1.0);
            }
        }
        let share = self.table_selectivity(table, &Vec::from_iter(&access.conditions))?;
        Ok((share + EXTRA_ROWS / self.table_rows(&table.table)?).min(1.0))
    }

    /// By the index that serves the most conditions.
    fn summary_access(&mut self, table: &TableRef, filter: &Expr) -> Result<Option<SummaryAccess>> {
        let (mut found, snapshot) = (Vec::new(), self.occasion.snapshot);
        for index in self.catalog.indexes_of(table.table.oid) {
            if index.layout() != IndexLayout::Summarized || !index.is_complete() || index.built_at > snapshot {
                continue;
            }
            let conditions = conjuncts(filter.clone());
            let Some((keys, _)) = self.applicable(index, table, &conditions)? else { continue };
            let (mut searches, mut served) = (Vec::new(), Vec::new());
            for (position, key) in keys.iter().enumerate() {
                let usable = restrictions(table, &conditions, self.occasion.facts)?;
                let (search, used) = plain_search(std::slice::from_ref(key), usable);
                if !used.is_empty() {
                    searches.push((position, search));
                    served.extend(used.into_iter().map(|(condition, _)| condition));
                }
            }
            served.sort_unstable();
            served.dedup();
            if !served.is_empty() {
                let conditions = served.into_iter().map(|condition| conditions[condition].clone()).collect();
                found.push(SummaryAccess { index: Arc::clone(index), searches, conditions });
            }
        }
        Ok(found.into_iter().max_by_key(|access| access.conditions.len()))
    }
}
