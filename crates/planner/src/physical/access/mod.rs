//! Access paths: the ways to read one table. Any column that is not the table's counts as a value known before the scan.

mod bitmap;
mod exclusion;
pub mod index;
mod inverted;
pub mod restriction;
mod special;
mod summary;

use base::Result;
use catalog::RelationKind;
use ir::{Expr, TableRef};

use self::index::Candidate;
use self::restriction::{Usable, restrictions};
use super::filter::Hashing;
use super::{Goal, Path};
use crate::Planner;
use crate::analyze::columns_of;
use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::logical::{Get, Rel, RelOp};
use crate::plan::{Node, Op, Scan};

/// An index that finds no more entries is good enough, and the other conditions are not worth a look at the sample.
const FEW_ENTRIES: f64 = 20.0;

/// A table and the conditions on it.
pub struct Request<'a> {
    get: &'a Get,
    table: &'a TableRef,
    own: ColumnSet,
    conditions: &'a [Expr],
    table_rows: f64,
    /// The rows that meet all the conditions.
    rows: f64,
}

impl Request<'_> {
    fn scan(&self) -> Scan {
        Scan::new(self.table.clone())
    }
}

impl Planner<'_> {
    pub(crate) fn access(&mut self, get: &Get, conditions: &[Expr], goal: &Goal) -> Result<Path> {
        let table = &*get.table;
        if table.table_oid.is_some() {
            return self.scan_family(get, conditions, goal);
        }
        let usable = restrictions(table, conditions, self.occasion.facts)?;
        if let Some(node) = special::search(table, &usable, conditions)? {
            let rows = node.rows;
            return self.filtered(node, conditions.to_vec(), rows).map(Path::unsorted);
        }
        let uses_indexes =
            table.table.tree().is_some() && (self.settings.enable_indexscan || !self.settings.enable_seqscan);
        let mut candidates =
            if uses_indexes { self.candidates(get, conditions, &usable, &goal.order)? } else { Vec::new() };
        if let Some(single) = candidates.iter().position(|candidate| candidate.access.single) {
            let cost = Cost::running(cost::DESCENT + cost::SCATTERED_ROW);
            let candidate = candidates.swap_remove(single);
            let sorted = if self.occasion.has_unique_keys { goal.order.len() } else { candidate.sorted };
            self.parts.relies_on_keys |= sorted > candidate.sorted;
            return Ok(Path { node: self.index_scan(table, conditions, candidate, [1.0; 2], cost)?, sorted });
        }

        self.parts.sizes_matter = true;
        let (table_rows, own) = (self.table_rows(&table.table)?, columns_of(table).collect());
        let mut request = Request { get, table, own, conditions, table_rows, rows: table_rows };
        for candidate in &mut candidates {
            candidate.entries = self.count_entries(&request, candidate)?;
        }
        let fewest = candidates.iter().map(|candidate| candidate.entries).fold(table_rows, f64::min);
        let is_narrow = fewest <= FEW_ENTRIES && fewest < table_rows;
        let share = if is_narrow { 1.0 } else { self.table_selectivity(table, &Vec::from_iter(conditions))? };
        request.rows = (table_rows * share).min(fewest).max(1.0);
        self.parts.sensitivities.note_risk(fewest * cost::SCANNED_ROW);

        let mut paths = Vec::new();
        if uses_indexes {
            paths.extend(self.inverted_scan(&request)?.map(Path::unsorted));
            paths.extend(self.exclusion_scans(&request, &usable)?.into_iter().map(Path::unsorted));
            paths.extend(self.bitmap_scans(&request, &candidates)?.into_iter().map(Path::unsorted));
            paths.extend(self.skip_scan(&request, &usable, goal)?.map(Path::unsorted));
        }
        let is_searched =
            !paths.is_empty() || candidates.iter().any(|it| it.narrows() || it.sorted == goal.order.len());
        for candidate in candidates {
            paths.push(self.index_path(&request, candidate, goal)?);
        }
        // A small table may be about to grow, and reading all of it conflicts with every writer at SERIALIZABLE.
        if !is_searched || table_rows >= cost::SMALL_TABLE_ROWS {
            paths.push(Path::unsorted(self.full_scan(&request, &usable, goal, is_searched)?));
        }
        let first = paths.remove(0);
        paths.into_iter().try_fold(first, |best, path| self.better(best, path, goal))
    }

    /// Reads the whole table. If it is run again and again for outer rows that no index can find, it is hashed.
    fn full_scan(
        &mut self,
        request: &Request<'_>,
        usable: &[Usable<'_>],
        goal: &Goal,
        is_searched: bool,
    ) -> Result<Node> {
        let &Request { table, table_rows, conditions, mut rows, .. } = request;
        let reading = Cost::running(table_rows * cost::SCANNED_ROW + self.scan_misses_cost(table));
        let scan = match table.table.rows {
            RelationKind::Virtual(_) => {
                rows = if goal.loops > 1.0 { rows } else { rows.max(table_rows * cost::VIRTUAL_TABLE_SHARE) };
                let op = Op::VirtualScan { scan: request.scan(), keys: Vec::new() };
                Node::leaf(op, table_rows, Cost::running(table_rows * cost::DESCENT).blocked(0.0))
            }
            _ if let Some(bounds) = special::row_id_range(table, usable) => {
                let scan = Node::leaf(Op::RowIdRangeScan(request.scan(), Box::new(bounds)), table_rows, reading);
                return self.filtered(scan, conditions.to_vec(), rows);
            }
            _ => Node::leaf(Op::SeqScan(request.scan()), table_rows, reading.if_enabled(self.settings.enable_seqscan)),
        };
        let may_hash = goal.loops > 1.0 && !is_searched && self.settings.enable_hashjoin;
        let hashing = if may_hash { Hashing::in_order(conditions, &request.own)? } else { Hashing::default() };
        let mut node = match hashing.keys.is_empty() {
            true => self.filtered(scan, conditions.to_vec(), rows)?,
            false => self.probe(scan, hashing, &request.own, rows)?,
        };
        self.use_summaries(&mut node)?;
        Ok(node)
    }

    fn count_entries(&mut self, request: &Request<'_>, candidate: &Candidate) -> Result<f64> {
        if candidate.is_unique {
            return Ok(candidate.searches);
        }
        let covered = Vec::from_iter(candidate.covered(request.conditions));
        Ok((request.table_rows * self.table_selectivity(request.table, &covered)?).max(1.0))
    }

    fn index_path(&mut self, request: &Request<'_>, mut candidate: Candidate, goal: &Goal) -> Result<Path> {
        let (entries, sorted) = (candidate.entries, candidate.sorted);
        let is_index_only = self.settings.enable_indexonlyscan && candidate.covers(request.get);
        let access = &mut candidate.access;
        access.by_row_id =
            sorted == 0 && goal.rows.is_none() && (access.search.range.is_some() || candidate.searches > 1.0);
        let fetching = if is_index_only { 0.0 } else { self.row_cost(request, &candidate)? };
        let run = (candidate.searches - 1.0) * cost::DESCENT + entries * (cost::INDEX_ENTRY + fetching);
        let mut cost = Cost { once: 0.0, startup: cost::DESCENT, run };
        if sorted > 0 && goal.rows.is_some() && request.rows < 0.9 * entries {
            // The rows that pass may all lie at the far end, as the pending orders do in the order of time.
            let lead_in = self.lead_in(
                &Vec::from_iter(candidate.covered(request.conditions)),
                request.conditions,
                &goal.order[0],
            )?;
            cost = Cost { startup: cost.startup + run * lead_in, run: run * (1.0 - lead_in), ..cost };
        }
        let node = self.index_scan(request.table, request.conditions, candidate, [entries, request.rows], cost)?;
        Ok(Path { node, sorted })
    }

    /// Of fetching the row of one entry.
    fn row_cost(&mut self, request: &Request<'_>, candidate: &Candidate) -> Result<f64> {
        let access = &candidate.access;
        let clustering = match request.table_rows >= cost::SMALL_TABLE_ROWS && candidate.entries > FEW_ENTRIES {
            true => self.clustering(&access.keys[0])?,
            false => 0.0,
        };
        // Entries with equal keys are in the order of their rows, and so is a batch that has been sorted.
        let is_in_row_order = access.by_row_id || access.search.prefix.len() == access.keys.len();
        let density = if is_in_row_order { (10.0 * candidate.entries / request.table_rows).min(1.0) } else { 0.0 };
        let nearby = clustering.max(density);
        let nearby_cost = cost::NEARBY_ROW + self.scan_misses_cost(request.table) / request.table_rows;
        Ok(nearby * nearby_cost + (1.0 - nearby) * self.scattered_row_cost(request.table))
    }

    /// The table's pages, and the share of them that cannot stay in the buffer pool. What the pool happens to hold just now
    /// does not count: a plan outlasts that, and would flip with it.
    fn pages_and_miss_share(&mut self, table: &TableRef) -> (f64, f64) {
        let pages = table.table.tree().map_or(0, |tree| self.parts.trees[&tree].pages()) as f64;
        (pages, 1.0 - (self.host.txn().engine().buffers().len() as f64 / pages.max(1.0)).min(1.0))
    }

    fn scattered_row_cost(&mut self, table: &TableRef) -> f64 {
        cost::SCATTERED_ROW + self.pages_and_miss_share(table).1 * cost::PAGE_MISS
    }

    /// What a scan of the whole table spends on pages that are not in the pool.
    fn scan_misses_cost(&mut self, table: &TableRef) -> f64 {
        let (pages, miss_share) = self.pages_and_miss_share(table);
        pages * miss_share * cost::SEQUENTIAL_MISS
    }

    /// Searches an index whose first key has no condition once for each value of that key, if the second has one.
    fn skip_scan(&mut self, request: &Request<'_>, usable: &[Usable<'_>], goal: &Goal) -> Result<Option<Node>> {
        if self.parts.is_skipping || (request.table_rows < cost::SMALL_TABLE_ROWS && self.settings.enable_seqscan) {
            return Ok(None);
        }
        let mut best: Option<Node> = None;
        for key in self.skippable_keys(request.table, usable)? {
            let table = Rel::new(RelOp::Get(request.get.clone()), Vec::new())?;
            let found = self.for_each_value(&table, key, goal, |planner, is_current| {
                planner.filter(table.clone(), [request.conditions, &[is_current]].concat())
            })?;
            if let Some(node) = found.filter(|node| best.as_ref().is_none_or(|it| node.cost.total() < it.cost.total()))
            {
                best = Some(Node { rows: request.rows, ..node });
            }
        }
        Ok(best)
    }
}
