//! Chooses the order of joins, and a method for each.
//!
//! Plans grow one side at a time, and only the cheapest for each set of sides is kept. With many sides, only the most
//! promising sets of each size are carried on, so the time grows gently.

use std::collections::BTreeMap;

use base::Result;

use crate::join::{Link, Side};
use crate::plan::JoinKind;
use crate::{Planner, cost};

/// Sides are numbered by the bits of a word.
pub type Sides = u64;
pub const MAX_SIDES: usize = Sides::BITS as usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Plain,
    /// In the wanted order, which loops then keep.
    Ordered,
    /// The right side of a semi-join, with its duplicates taken out so that it can be joined like any other.
    Distinct,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// Searches an index of the side's table for each row.
    LookUp,
    Loop,
    Hash {
        build_left: bool,
        merges: bool,
    },
}

/// A plan for some of the sides.
#[derive(Clone)]
pub struct Partial {
    set: Sides,
    pub first: (usize, Start),
    pub steps: Vec<Step>,
    is_ordered: bool,
    rows: f64,
    cost: f64,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub side: usize,
    pub method: Method,
    pub rows: f64,
    pub cost: f64,
}

pub struct Search<'a> {
    pub sides: &'a [Side],
    pub links: &'a [Link],
    /// Whether an order is wanted, and how many rows.
    pub wanted: (bool, Option<f64>),
    /// The cost of one search of an index, by the side and the links that it can use.
    pub look_ups: BTreeMap<(usize, Vec<usize>), Option<f64>>,
}

impl Search<'_> {
    /// Also says whether its rows are in the wanted order.
    pub fn best(&mut self, planner: &mut Planner<'_>) -> Result<(Partial, bool)> {
        let count = self.sides.len();
        let width = (8192 / (count * count)).clamp(4, 256);
        let mut plans = self.starts();
        for _ in 1..count {
            let mut best = BTreeMap::<_, Partial>::new();
            for plan in &plans {
                runtime::yield_point()?;
                for side in self.next_sides(plan.set) {
                    for step in self.steps(planner, plan, side)? {
                        let (set, is_ordered) =
                            (plan.set | 1 << side, plan.is_ordered && !matches!(step.method, Method::Hash { .. }));
                        if best.get(&(set, is_ordered)).is_none_or(|known| step.cost < known.cost) {
                            let (steps, Step { rows, cost, .. }) = ([&plan.steps[..], &[step]].concat(), step);
                            best.insert(
                                (set, is_ordered),
                                Partial { set, first: plan.first, steps, is_ordered, rows, cost },
                            );
                        }
                    }
                }
            }
            plans = best.into_values().collect();
            plans.sort_by(|a, b| (a.cost + a.rows * cost::DESCENT).total_cmp(&(b.cost + b.rows * cost::DESCENT)));
            let mut kept = [0, 0];
            plans.retain(|plan| {
                kept[usize::from(plan.is_ordered)] += 1;
                kept[usize::from(plan.is_ordered)] <= width
            });
        }
        let (sorts, limit) = self.wanted;
        let total = |plan: &Partial| match plan.is_ordered {
            // Twice the share of the rows, since those that match are seldom spread evenly.
            true if plan.cost < cost::DISABLED => {
                plan.cost * limit.map_or(1.0, |limit| (2.0 * limit / plan.rows).min(1.0))
            }
            false if sorts => plan.cost + plan.rows * cost::SORTED_ROW + cost::penalty(planner.settings.enable_sort),
            _ => plan.cost,
        };
        let best = plans.into_iter().min_by(|a, b| total(a).total_cmp(&total(b)));
        let best = best.ok_or_else(|| base::Error::internal("the sources of a query cannot be put in order"))?;
        let is_ordered = best.is_ordered;
        Ok((best, is_ordered))
    }

    fn starts(&self) -> Vec<Partial> {
        let mut starts = Vec::new();
        for (number, side) in self.sides.iter().enumerate() {
            let plain = (side.kind == JoinKind::Inner && side.needs == 0).then_some(&side.node);
            for (start, node) in [
                (Start::Plain, plain),
                (Start::Ordered, side.ordered.as_ref()),
                (Start::Distinct, side.distinct.as_ref()),
            ] {
                let is_ordered = start == Start::Ordered || matches!(self.wanted, (false, Some(_)));
                let (set, first) = (1 << number, (number, start));
                starts.extend(node.map(|node| Partial {
                    set,
                    first,
                    steps: Vec::new(),
                    is_ordered,
                    rows: node.rows,
                    cost: node.cost,
                }));
            }
        }
        starts
    }

    /// Those that can come next. A cross product is considered only when there is nothing else, or for a single row.
    fn next_sides(&self, set: Sides) -> Vec<usize> {
        let is_ready = |&side: &usize| set >> side & 1 == 0 && self.sides[side].needs & !set == 0;
        let ready: Vec<_> = (0..self.sides.len()).filter(is_ready).collect();
        let is_linked = |&side: &usize| {
            let Side { needs, node, .. } = &self.sides[side];
            *needs != 0 || node.rows <= 1.0 || self.links.iter().any(|link| link.is_new(set, side))
        };
        let linked: Vec<_> = ready.iter().copied().filter(is_linked).collect();
        if linked.is_empty() { ready } else { linked }
    }

    /// The ways to join one more side.
    fn steps(&mut self, planner: &mut Planner<'_>, left: &Partial, number: usize) -> Result<Vec<Step>> {
        let (side, settings) = (&self.sides[number], planner.settings);
        let (mut joining, mut share, mut share_after, mut key_share) = (Vec::new(), 1.0, 1.0, None);
        for (position, link) in self.links.iter().enumerate().filter(|(_, link)| link.is_new(left.set, number)) {
            if !link.joins(side, number) {
                share_after *= link.share;
                continue;
            }
            let is_repeated =
                link.class.is_some() && joining.iter().any(|&earlier: &usize| self.links[earlier].class == link.class);
            joining.push(position);
            if is_repeated {
                continue;
            }
            share *= link.share;
            if link.is_key(left.set, number) {
                *key_share.get_or_insert(1.0) *= link.share;
            }
        }
        let (left_rows, right_rows) = (left.rows, side.node.rows);
        let partners = right_rows * share;
        let rows = left_rows
            * share_after
            * match side.kind {
                JoinKind::Inner => partners,
                JoinKind::Semi => partners.min(1.0),
                JoinKind::Anti => (1.0 - partners).max(0.1),
                _ => partners.max(1.0),
            };

        let mut costs = Vec::new();
        let loop_penalty = cost::penalty(settings.enable_nestloop);
        let pairs = left_rows * right_rows * cost::EXPRESSION * (1 + joining.len()) as f64;
        let reading =
            if side.is_lateral { side.node.cost * left_rows } else { side.node.cost + right_rows * cost::HASHED_ROW };
        costs.push((Method::Loop, reading + pairs + loop_penalty));
        if let Some(each) = self.look_up(planner, number, joining)? {
            costs.push((Method::LookUp, left_rows * each + loop_penalty));
        }
        if let (Some(key_share), false) = (key_share, side.is_lateral) {
            let built = left_rows.min(right_rows);
            let spills = built * cost::HASHED_ROW_BYTES > planner.host.work_mem_bytes() as f64 * 2.0;
            let merges = !settings.enable_hashjoin;
            let per_row = cost::HASHED_ROW * if spills || merges { cost::SPILL_FACTOR } else { 1.0 };
            let work =
                (left_rows + right_rows + built) * per_row + left_rows * right_rows * key_share * cost::EXPRESSION;
            let penalty = cost::penalty(settings.enable_hashjoin || settings.enable_mergejoin);
            costs.push((Method::Hash { build_left: left_rows < right_rows, merges }, side.node.cost + work + penalty));
        }
        let step = |(method, cost): (Method, f64)| Step {
            side: number,
            method,
            rows: rows.clamp(1.0, 1e100),
            cost: left.cost + cost,
        };
        Ok(costs.into_iter().map(step).collect())
    }

    fn look_up(&mut self, planner: &mut Planner<'_>, side: usize, links: Vec<usize>) -> Result<Option<f64>> {
        let key = (side, links);
        if let Some(&known) = self.look_ups.get(&key) {
            return Ok(known);
        }
        let conditions: Vec<_> = key.1.iter().map(|&link| self.links[link].condition.clone()).collect();
        let cost = planner.look_up(&self.sides[side], conditions)?.map(|node| node.cost);
        self.look_ups.insert(key, cost);
        Ok(cost)
    }
}
