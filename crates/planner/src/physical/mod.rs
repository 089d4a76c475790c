//! Chooses the operators that compute a logical tree, by cost.
//!
//! The search runs from the top down, as in Volcano (Graefe and McKenna, 1993). An operator is planned for a [`Goal`]: an
//! order that would save a sort (System R's "interesting order"), and how many of its rows will be read. It works out the
//! goals of its inputs from its own, tries its few alternatives, and gives the best as a [`Path`]. Whoever needs the order
//! adds a sort for as much of it as the path lacks.
//!
//! For `SELECT … FROM a JOIN b … GROUP BY a.id ORDER BY a.id LIMIT 10`, the limit asks for 10 rows, the sort adds the order,
//! and the grouping asks the join for the rows of 10 groups in that order. So the join starts from the index on `a.id` and
//! looks `b` up, the grouping streams, and nothing is sorted or read in full.

pub mod access;
mod carry;
mod filter;
mod group;
mod join;
mod loose_scan;
mod order;
mod union;
mod window;

use base::Result;
use ir::{ColumnId, ComputedColumn, Expr, ExprKind};
use types::{Type, Value};

pub use self::order::OrderKey;
use crate::Planner;
use crate::analyze::{called, is_routine, reads};
use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::logical::{Limit, Rel, RelOp};
use crate::plan::{JoinKind, Node, Op};
use crate::rewrite::project::inlined;

/// Once so many operators have been planned, alternatives that plan a subtree again are no longer tried.
const MAX_EFFORT: usize = 8000;

/// What the reader of some rows wants.
#[derive(Clone, PartialEq)]
pub struct Goal {
    pub order: Vec<OrderKey>,
    /// About how many rows it will read, if not all.
    pub rows: Option<f64>,
    /// The register in which a limit says how many rows it will read at most. A sort in `order` need keep no more.
    pub bound: Option<ColumnId>,
    /// How often it will run the plan.
    pub loops: f64,
}

impl Goal {
    pub const ALL: Goal = Goal { order: Vec::new(), rows: None, bound: None, loops: 1.0 };

    /// For an input that is read in full.
    pub fn whole(&self) -> Goal {
        Goal { loops: self.loops, ..Goal::ALL }
    }

    /// For a plan that cannot give the order. If there is one, a sort will read all its rows.
    pub fn unordered(&self) -> Goal {
        if self.order.is_empty() { self.clone() } else { self.whole() }
    }

    /// With only the first keys of the order, which may have been rewritten for an input.
    pub fn with_prefix(&self, order: Vec<OrderKey>) -> Goal {
        match order.len() {
            0 => self.unordered(),
            length => Goal { bound: self.bound.filter(|_| length == self.order.len()), order, ..*self },
        }
    }

    /// For an input that has `factor` rows for each row of the output.
    fn scaled(&self, factor: f64) -> Goal {
        Goal { order: self.order.clone(), rows: self.rows.map(|rows| rows * factor), bound: None, ..*self }
    }

    /// The share of so many rows that will be read.
    fn fraction(&self, rows: f64) -> f64 {
        self.rows.map_or(1.0, |wanted| (wanted / rows).min(1.0))
    }
}

/// A plan, and how many of the leading keys of a goal's order its rows are sorted by.
#[derive(Clone)]
pub struct Path {
    pub node: Node,
    pub sorted: usize,
}

impl Path {
    pub fn unsorted(node: Node) -> Path {
        Path { node, sorted: 0 }
    }

    /// Under an operator that keeps the order.
    fn map(self, stack: impl FnOnce(Node) -> Node) -> Path {
        Path { node: stack(self.node), ..self }
    }
}

impl Planner<'_> {
    /// The finished plan of a tree, of which the `needed` columns are read.
    pub(crate) fn optimize(&mut self, rel: Rel, needed: ColumnSet, goal: &Goal) -> Result<Node> {
        let rel = self.prune(&rel, &needed)?;
        let mut node = self.plan_sorted(&rel, goal)?;
        self.carry(&mut node, needed)?;
        Ok(node)
    }

    fn plan(&mut self, rel: &Rel, goal: &Goal) -> Result<Path> {
        base::stack::check()?;
        runtime::yield_point()?;
        self.parts.effort += 1;
        match &*rel.op {
            RelOp::Get(get) => self.access(get, &[], goal),
            RelOp::Filter(conditions) => self.plan_filter(rel, conditions, goal),
            RelOp::Barrier => self.plan(rel.input(), goal),
            RelOp::Project(columns) => self.plan_projection(rel.input(), columns, goal),
            RelOp::Join(JoinKind::Full, on) => self.plan_full_join(&rel.inputs, on, goal).map(Path::unsorted),
            RelOp::Join(..) => self.plan_joins(rel, goal),
            RelOp::Aggregate(grouping) => self.plan_grouping(grouping, rel.input(), goal),
            RelOp::DistinctOn { keys, order } => self.plan_distinct_on(rel.input(), keys, order, goal),
            RelOp::Window(window) => self.plan_window(window, rel.input(), goal),
            RelOp::Sort(keys) => self.plan_sort(rel.input(), keys, goal),
            RelOp::Limit(limit) => self.plan_limit(limit, rel.input(), goal),
            RelOp::UnionAll(columns) => self.plan_union(columns, &rel.inputs, goal),
            RelOp::Fixed(op) => self.plan_fixed(op, &rel.inputs, goal),
        }
    }

    /// Like [`plan`](Self::plan), for a tree that several alternatives have in common.
    fn plan_shared(&mut self, rel: &Rel, goal: &Goal) -> Result<Path> {
        if let Some((_, known)) = rel.plans.borrow().iter().find(|(own, _)| own == goal) {
            return Ok(known.clone());
        }
        let path = self.plan(rel, goal)?;
        rel.plans.borrow_mut().push((goal.clone(), path.clone()));
        Ok(path)
    }

    pub(crate) fn has_effort_left(&self) -> bool {
        self.parts.effort < MAX_EFFORT
    }

    /// The better of two paths. In a tie, that is the first.
    fn better(&mut self, first: Path, second: Path, goal: &Goal) -> Result<Path> {
        Ok(if self.price(&second, goal)? < self.price(&first, goal)? { second } else { first })
    }

    fn plan_projection(&mut self, input: &Rel, columns: &[ComputedColumn], goal: &Goal) -> Result<Path> {
        let mut order = Vec::new();
        for key in &goal.order {
            let Some(expr) = inlined(&key.expr, columns)? else { break };
            self.consult(&expr)?;
            order.push(OrderKey { expr, order: key.order });
        }
        let path = self.plan(input, &goal.with_prefix(order))?;
        let each = self.cost_of(columns.iter().map(|column| &column.expr))?;
        Ok(path.map(|node| node.under(Op::Project(columns.to_vec()), each)))
    }

    fn plan_limit(&mut self, Limit { limit, offset, ties }: &Limit, input: &Rel, goal: &Goal) -> Result<Path> {
        let mut count = |count: &Option<Expr>, absent: f64| -> Result<f64> {
            let Some(count) = count else { return Ok(absent) };
            self.consult(count)?;
            Ok(match count.as_const() {
                Some(&Value::Int(rows)) => (rows as f64).max(0.0),
                Some(_) => absent,
                None => cost::UNKNOWN_LIMIT,
            })
        };
        let (given, skipped) = (count(limit, f64::INFINITY)?, count(offset, 0.0)?);
        let bound = self.columns.add("bound", Type::INT8);
        let wanted = given.min(goal.unordered().rows.unwrap_or(f64::INFINITY)) + skipped;
        let below = Goal {
            rows: wanted.is_finite().then_some(wanted.max(1.0)),
            bound: (limit.is_some() && ties.is_empty()).then_some(bound),
            ..goal.whole()
        };
        let node = self.plan(input, &below)?.node;
        let (rows, Cost { once, startup, run }) = ((node.rows - skipped).min(given).max(1.0), node.cost);
        let share = |rows: f64| run * (rows / node.rows).min(1.0);
        let cost = Cost { once, startup: startup + share(skipped), run: share(rows) };
        let op = Op::Limit { limit: limit.clone(), offset: offset.clone(), bound, ties: ties.clone() };
        Ok(Path { node: Node::new(op, vec![node], rows, cost), sorted: order::delivered(input, &goal.order) })
    }

    fn plan_fixed(&mut self, op: &Op, inputs: &[Rel], goal: &Goal) -> Result<Path> {
        let leaf = |rows: f64| Node::leaf(op.clone(), rows.max(1.0), Cost::running(rows * cost::SCANNED_ROW));
        Ok(Path::unsorted(match (op, inputs) {
            (Op::Values(values), []) => leaf(values.rows.len() as f64),
            (Op::CommonScan { index, .. }, []) => leaf(self.parts.commons[*index].rows),
            (Op::Functions(functions), []) => {
                functions.calls.iter().try_for_each(|function| self.consult(&function.call))?;
                let mut node = leaf(self.function_rows(&functions.calls));
                node.cost.startup = self.cost_of(functions.calls.iter().map(|function| &function.call))?;
                node
            }
            (_, []) => leaf(1.0),
            (Op::With(_), [input]) => return Ok(self.plan(input, goal)?.map(|node| node.under(op.clone(), 0.0))),
            (Op::Functions(functions), [input]) => {
                let each = self.function_rows(&functions.calls);
                let is_below = |key: &&OrderKey| reads(&key.expr).is_ok_and(|read| read.is_subset(&input.defined));
                let below = goal.with_prefix(goal.order.iter().take_while(is_below).cloned().collect());
                let path = self.plan(input, &below.scaled(1.0))?;
                let rows = (path.node.rows * each).min(cost::MAX_ROWS);
                return Ok(path.map(|node| Node { rows, ..node.under(op.clone(), each * cost::SCANNED_ROW) }));
            }
            (Op::LockRows { .. }, [input]) => {
                self.plan(input, &goal.unordered().scaled(1.0))?.node.under(op.clone(), cost::DESCENT)
            }
            (_, [input]) => self.plan(input, &goal.whole())?.node.under(op.clone(), cost::DESCENT),
            (_, _) => {
                let first = self.plan(&inputs[0], &goal.whole())?.node;
                let step = self.plan(&inputs[1], &Goal { loops: goal.loops * cost::ROUNDS, ..Goal::ALL })?.node;
                let rounds = Cost { startup: 0.0, run: step.cost.each() * cost::ROUNDS, ..step.cost };
                let (rows, cost) = (first.rows + step.rows * cost::ROUNDS, first.cost + rounds);
                Node::new(op.clone(), vec![first, step], rows, cost)
            }
        }))
    }

    fn function_rows(&self, calls: &[ir::TableFunction]) -> f64 {
        let declared = |call: &Expr| self.catalog.routine(called(call).filter(|it| is_routine(it))?.oid)?.hints.rows;
        let declared = calls.iter().filter_map(|function| declared(&function.call)).reduce(f32::max);
        declared.map_or_else(|| cost::function_rows(calls), f64::from)
    }

    /// Of computing the expressions once.
    fn cost_of<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<f64> {
        let mut total = 0.0;
        for expr in exprs {
            expr.walk(&mut |node| {
                total += match (&node.kind, called(node)) {
                    (&ExprKind::Subplan { index, .. }, _) if self.parts.subplans[index].correlated => {
                        self.parts.subplans[index].root.cost.each() % cost::DISABLED
                    }
                    (_, Some(function)) if is_routine(function) => cost::ROUTINE,
                    (_, Some(_)) => cost::EXPRESSION,
                    _ => 0.0,
                };
                Ok(())
            })?;
        }
        Ok(total)
    }

    /// Has a correlated plan of `rel` remember its rows for each value of the outer columns, if that is safe and a run costs
    /// clearly more than remembering it.
    pub(crate) fn memoized(&self, node: Node, rel: &Rel) -> Node {
        if rel.has_effects || !self.settings.enable_memoize || node.cost.each() < 2.0 * cost::DESCENT {
            return node;
        }
        node.under(Op::Memoize { keys: rel.outer.to_vec(), carried: Vec::new() }, 0.0)
    }
}
