//! Combines several indexes: the row ids that each finds are intersected for an AND and united for an OR, and only then are
//! the rows fetched, in the order of the table. All conditions are tested again on them.

use base::Result;
use ir::{Expr, ExprKind};

use super::Request;
use super::index::Candidate;
use super::restriction::restrictions;
use crate::Planner;
use crate::analyze::{conjuncts, has_subquery, is_volatile};
use crate::cost::{self, Cost};
use crate::plan::{Node, Op};

/// Of reading an entry, and sorting its row id among the others.
const ID: f64 = 2.0 * cost::INDEX_ENTRY;

impl Planner<'_> {
    pub(super) fn bitmap_scans(&mut self, request: &Request<'_>, candidates: &[Candidate]) -> Result<Vec<Node>> {
        if !self.settings.enable_bitmapscan {
            return Ok(Vec::new());
        }
        // Each source of ids, with the conditions that it stands for.
        let (mut sources, mut scans) = (Vec::new(), Vec::new());
        for position in 0..request.conditions.len() {
            let Some(union) = self.union_of_arms(request, request.conditions, position)? else { continue };
            scans.push(self.fetch(request, union.clone())?);
            sources.push((union, vec![&request.conditions[position]]));
        }
        let narrowing = Vec::from_iter(candidates.iter().filter(|candidate| candidate.narrows()));
        if sources.len() + narrowing.len() < 2 {
            return Ok(scans);
        }
        for candidate in narrowing {
            sources.push((ids_of(request, candidate.clone()), candidate.covered(request.conditions).collect()));
        }
        sources.sort_by(|a, b| a.0.rows.total_cmp(&b.0.rows));
        let (first, mut covered) = sources.remove(0);
        let (mut rows, mut inputs) = (first.rows, vec![first]);
        for (source, conditions) in sources {
            if conditions.iter().any(|condition| covered.contains(condition)) {
                continue;
            }
            let together = [&covered[..], &conditions].concat();
            let fewer = (request.table_rows * self.table_selectivity(request.table, &together)?).clamp(1.0, rows);
            if source.cost.total() < (rows - fewer) * self.scattered_row_cost(request.table) {
                (rows, covered) = (fewer, together);
                inputs.push(source);
            }
        }
        if inputs.len() > 1 {
            scans.push(self.fetch(request, combined(Op::BitmapAnd(request.table.row_id), inputs, rows))?);
        }
        Ok(scans)
    }

    /// If the condition at `position` is an OR, and an index serves each arm: the ids that they find.
    fn union_of_arms(&mut self, request: &Request<'_>, conditions: &[Expr], position: usize) -> Result<Option<Node>> {
        base::stack::check()?;
        let condition = &conditions[position];
        let ExprKind::Or(arms) = &condition.kind else { return Ok(None) };
        if is_volatile(condition)? {
            return Ok(None);
        }
        let is_simple = |other: &&Expr| !matches!(other.kind, ExprKind::Or(_)) && has_subquery(other) == Ok(false);
        let others = Vec::from_iter(conditions.iter().filter(is_simple).cloned());
        let mut inputs = Vec::new();
        for arm in arms {
            runtime::yield_point()?;
            let own = conjuncts(arm.clone());
            let Some(ids) = self.ids_for_arm(request, &[&own[..], &others].concat(), own.len())? else {
                return Ok(None);
            };
            inputs.push(ids);
        }
        let rows = inputs.iter().map(|input| input.rows).sum::<f64>().min(request.table_rows);
        Ok(Some(combined(Op::BitmapOr(request.table.row_id), inputs, rows)))
    }

    /// The best source of ids that uses one of the first `own` conditions. The others hold for every arm.
    fn ids_for_arm(&mut self, request: &Request<'_>, conditions: &[Expr], own: usize) -> Result<Option<Node>> {
        let usable = restrictions(request.table, conditions, self.occasion.facts)?;
        let mut found = Vec::new();
        let arm = Request { conditions, own: request.own.clone(), ..*request };
        for mut candidate in self.candidates(request.get, conditions, &usable, &[])? {
            if candidate.covered(&conditions[..own]).next().is_some() {
                candidate.entries = self.count_entries(&arm, &candidate)?;
                found.push(ids_of(&arm, candidate));
            }
        }
        found.extend(self.inverted_ids(&Request { conditions: &conditions[..own], ..arm })?);
        for position in 0..own {
            found.extend(self.union_of_arms(request, conditions, position)?);
        }
        Ok(found.into_iter().min_by(|a, b| a.rows.total_cmp(&b.rows)))
    }

    fn fetch(&mut self, request: &Request<'_>, ids: Node) -> Result<Node> {
        let cost = ids.cost.blocked(0.0).plus_run(ids.rows * self.scattered_row_cost(request.table));
        let rows = ids.rows;
        let scan = Node::new(Op::BitmapScan(request.scan()), vec![ids], rows, cost);
        self.filtered(scan, request.conditions.to_vec(), request.rows)
    }
}

fn ids_of(request: &Request<'_>, mut candidate: Candidate) -> Node {
    let cost = Cost::running(candidate.searches * cost::DESCENT + candidate.entries * ID);
    candidate.access.conditions = candidate.covered(request.conditions).cloned().collect();
    (candidate.access.is_ordered, candidate.access.backward) = (false, false);
    Node::leaf(Op::IndexScan(request.scan(), candidate.access), candidate.entries, cost)
}

fn combined(op: Op, inputs: Vec<Node>, rows: f64) -> Node {
    let cost = inputs.iter().fold(Cost::default(), |sum, input| sum + input.cost);
    Node::new(op, inputs, rows, cost)
}
