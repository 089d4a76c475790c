//! Plans a tree of joins: takes it apart into a `graph`, has `search` put that together again in the best order, and makes
//! the nodes of that order (`methods`).

mod graph;
mod methods;
mod search;

use base::Result;
use ir::Expr;

use self::graph::Graph;
use self::search::{Partial, Search};
use super::{Goal, Path};
use crate::Planner;
use crate::cost::{self, Cost};
use crate::logical::Rel;
use crate::plan::{JoinKind, Node};

/// The rows that match are seldom spread evenly, so a plan that counts on stopping early is charged for this many times more.
const EARLY_STOP_RISK: f64 = 2.0;

impl Planner<'_> {
    pub(super) fn plan_joins(&mut self, rel: &Rel, goal: &Goal) -> Result<Path> {
        self.parts.sizes_matter = true;
        let graph = Graph::of(self, rel, goal)?;
        let mut search = Search::new(&graph, goal.loops);
        let mut best = search.cheapest(self)?;
        let rows = best.rows;
        let cautious = Goal { rows: goal.rows.map(|wanted| wanted * EARLY_STOP_RISK), ..goal.clone() };
        let fraction = cautious.fraction(rows);

        // Other orders of the joins may give the first rows sooner, or in the wanted order.
        let mut rivals = Vec::new();
        if goal.order.is_empty() && fraction < 1.0 {
            let mut starts = search.starts(self)?;
            for start in starts.iter_mut().filter(|start| start.cost.run < start.cost.total() / 2.0) {
                let number = start.set.trailing_zeros() as usize;
                let vertex = &graph.vertices[number];
                if vertex.kind == JoinKind::Inner && self.has_effort_left() {
                    let own = Goal { rows: Some((start.rows * fraction).max(1.0)), ..goal.whole() };
                    *start = Partial::start(number, Node { rows: start.rows, ..self.plan(&vertex.rel, &own)?.node }, 0);
                }
            }
            rivals.extend(search.pipelined(self, starts, fraction)?);
        }
        for number in (0..graph.vertices.len()).filter(|_| !goal.order.is_empty()) {
            let Some(own) = graph.goal_for(number, goal, fraction)? else { continue };
            let path = self.plan(&graph.vertices[number].rel, &own)?;
            // A key that is computed for a sort here might fail on a row that the joins drop.
            if path.sorted < own.order.len() && own.order.iter().any(|key| key.expr.as_column().is_none()) {
                continue;
            }
            let node = self.enforce(path, &own)?;
            let start =
                Partial::start(number, Node { rows: graph.vertices[number].node.rows, ..node }, own.order.len());
            rivals.extend(search.pipelined(self, vec![start], fraction)?);
        }
        for rival in rivals {
            if self.price_of(rows, rival.cost, rival.sorted, &cautious)?
                < self.price_of(rows, best.cost, best.sorted, &cautious)?
            {
                best = rival;
            }
        }
        let node = search.build(self, &best)?;
        self.gated(Path { node, sorted: best.sorted }, graph.gates.clone())
    }

    pub(super) fn plan_full_join(&mut self, inputs: &[Rel], on: &[Expr], goal: &Goal) -> Result<Node> {
        let left = self.plan_shared(&inputs[0], &goal.whole())?.node;
        let right = self.plan_shared(&inputs[1], &goal.whole())?.node;
        let rows = left.rows + right.rows;
        let cost: Cost = (left.cost + right.cost).blocked(rows * cost::HASHED_ROW);
        let (builds_left, merges) = (left.rows < right.rows, !self.settings.enable_hashjoin);
        let op = methods::Hashed { kind: JoinKind::Full, builds_left, merges };
        op.join(left, right, on.to_vec(), rows, cost)
    }
}
