//! Plans conditions that no access path or join has taken.

use base::Result;
use ir::Expr;

use super::{Goal, Path};
use crate::Planner;
use crate::analyze::{is_volatile, join_key, reads};
use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::logical::{Rel, RelOp};
use crate::plan::{JoinKey, JoinKind, Node, Op};
use crate::rewrite::leakproof::may_fail;

/// Conditions on a correlated input, as a hash table of its rows would take them.
#[derive(Default)]
pub(super) struct Hashing {
    /// Those that read no outer column, and so can be tested as the table is built.
    pub before: Vec<Expr>,
    pub keys: Vec<JoinKey>,
    pub after: Vec<Expr>,
}

impl Hashing {
    /// `own` are the input's columns.
    pub fn of(conditions: &[Expr], own: &ColumnSet) -> Result<Hashing> {
        let mut hashing = Hashing::default();
        for condition in conditions {
            let outer = &reads(condition)? - own;
            match join_key(condition, own, &outer)? {
                Some(key) if reads(&key.first)?.is_subset(own) => hashing.keys.push(key),
                None if outer.is_empty() && !is_volatile(condition)? => hashing.before.push(condition.clone()),
                _ => hashing.after.push(condition.clone()),
            }
        }
        Ok(hashing)
    }

    /// The same for conditions that a scan would test in turn. In `kind = outer.kind AND value::int = outer.id`, the first
    /// keeps rows from the cast, so that must not be computed for the whole table.
    pub fn in_order(conditions: &[Expr], own: &ColumnSet) -> Result<Hashing> {
        let (mut early, mut late, mut is_guarded) = (Vec::new(), Vec::new(), false);
        for condition in conditions {
            if is_guarded && may_fail(condition, own)? { &mut late } else { &mut early }.push(condition.clone());
            is_guarded |= !reads(condition)?.is_subset(own) || is_volatile(condition)?;
        }
        let mut hashing = Hashing::of(&early, own)?;
        hashing.after.append(&mut late);
        Ok(hashing)
    }
}

/// Takes out the conditions that give the same for all rows, since they read none of the `own` columns.
pub(super) fn take_gates(conditions: &mut Vec<Expr>, own: &ColumnSet) -> Result<Vec<Expr>> {
    let mut gates = Vec::new();
    for condition in std::mem::take(conditions) {
        let is_gate = reads(&condition)?.is_disjoint(own) && !is_volatile(&condition)?;
        if is_gate { &mut gates } else { &mut *conditions }.push(condition);
    }
    Ok(gates)
}

impl Planner<'_> {
    pub(super) fn plan_filter(&mut self, rel: &Rel, conditions: &[Expr], goal: &Goal) -> Result<Path> {
        let (input, mut conditions) = (rel.input(), conditions.to_vec());
        let gates = take_gates(&mut conditions, &input.defined)?;
        let path = match &*input.op {
            RelOp::Get(get) => self.access(get, &conditions, goal)?,
            RelOp::Join(kind, _) if *kind != JoinKind::Full && !rel.has_effects => return self.plan_joins(rel, goal),
            _ => self.filter_rows(input, conditions, goal)?,
        };
        self.gated(path, gates)
    }

    pub(super) fn gated(&mut self, mut path: Path, gates: Vec<Expr>) -> Result<Path> {
        gates.iter().try_for_each(|gate| self.consult(gate))?;
        if gates.iter().any(|gate| gate.as_const().is_some()) {
            (path.node.rows, path.node.cost) = (1.0, Cost::default());
        }
        Ok(path.map(|node| Expr::conjunction(gates).into_iter().fold(node, |node, it| node.under(Op::Gate(it), 0.0))))
    }

    fn filter_rows(&mut self, input: &Rel, conditions: Vec<Expr>, goal: &Goal) -> Result<Path> {
        if conditions.is_empty() {
            return self.plan(input, goal);
        }
        let share = self.selectivity(&conditions, &input.defined)?;
        if goal.loops > 1.0 && input.outer.is_empty() && !input.has_effects && self.settings.enable_hashjoin {
            let hashing = Hashing::in_order(&conditions, &input.defined)?;
            if !hashing.keys.is_empty() {
                let whole = self.plan_shared(input, &Goal::ALL)?.node;
                let rows = (whole.rows * share).max(1.0);
                return self.probe(whole, hashing, &input.defined, rows).map(Path::unsorted);
            }
        }
        let below = goal.scaled(1.0 / share.max(f64::EPSILON));
        let path = match &*input.op {
            RelOp::Window(window) => self.plan_ranking(window, input.input(), &conditions, &below)?,
            _ => self.plan(input, &below)?,
        };
        let rows = path.node.rows * share;
        Ok(Path { node: self.filtered(path.node, conditions, rows)?, ..path })
    }

    /// Answers each run from a hash table of all the rows, in place of reading them again. A run gives about `rows`.
    pub(super) fn probe(&mut self, whole: Node, hashing: Hashing, own: &ColumnSet, rows: f64) -> Result<Node> {
        let Hashing { before, keys, after } = hashing;
        let kept = whole.rows * self.selectivity(&before, own)?;
        let whole = self.filtered(whole, before, kept)?;
        let equalities = Vec::from_iter(keys.iter().map(|key| key.equality.clone()));
        let found = (whole.rows * self.selectivity(&equalities, own)?).max(rows);
        let cost = self.probe_cost(&whole, found);
        // One run is cheaper without a table, unless it has to compute all the rows before it gives any, or finding the rows
        // costs far more than hashing them.
        let streams = whole.cost.run > whole.cost.total() / 2.0;
        let patience = u64::from(streams && whole.cost.run < 10.0 * whole.rows * cost::HASHED_ROW);
        let node = Node::new(Op::Probe { keys, carried: Vec::new(), patience }, vec![whole], found, cost);
        self.filtered(node, after, rows)
    }

    /// Such a table cannot spill. If the rows do not fit, each run reads them all.
    pub(super) fn probe_cost(&self, whole: &Node, found: f64) -> Cost {
        if whole.rows * cost::HASHED_ROW_BYTES > crate::plan::probe_limit_bytes(self.host.work_mem_bytes()) as f64 {
            return whole.cost.plus_run(whole.rows * cost::PROBED_ROW);
        }
        let factor = cost::cache_factor(whole.rows);
        whole.cost.kept(whole.rows * cost::HASHED_ROW * factor, true).plus_run((factor + found) * cost::PROBED_ROW)
    }

    /// Tests the conditions after any that the node has, the cheapest first. `rows` pass them.
    pub(crate) fn filtered(&mut self, mut node: Node, conditions: Vec<Expr>, rows: f64) -> Result<Node> {
        if conditions.is_empty() {
            return Ok(node);
        }
        let mut priced = Vec::new();
        for condition in conditions {
            priced.push((self.cost_of([&condition])?, condition));
        }
        // People count on the written order, as in `n <> 0 AND total / n > 1`, so only what is far dearer moves.
        priced.sort_by_key(|(each, _)| *each >= cost::DESCENT);
        let rows = rows.clamp(1.0, node.rows.max(1.0));
        let (cheap, dear) = priced.split_at(priced.partition_point(|(each, _)| *each < cost::DESCENT));
        let sum = |priced: &[(f64, Expr)]| priced.iter().map(|(each, _)| each).sum::<f64>();
        let reaching_dear = (rows * 2f64.powi(dear.len().min(8) as i32)).min(node.rows);
        node.cost.run += node.rows * sum(cheap) + reaching_dear * sum(dear);
        let earlier = node.filter.take().map(crate::analyze::conjuncts).unwrap_or_default();
        node.filter = Expr::conjunction(earlier.into_iter().chain(priced.into_iter().map(|it| it.1)).collect());
        Ok(Node { rows, ..node })
    }
}
