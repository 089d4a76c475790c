//! The ways to join two inputs: what each costs, and its nodes.

use std::rc::Rc;

use base::Result;
use ir::{Expr, SortOrder};

use super::search::{Pairing, Partial, Search, Shape};
use crate::analyze::{is_volatile, join_key, reads};
use crate::cost::{self, Cost};
use crate::logical::{Grouping, Limit, Rel, RelOp};
use crate::physical::filter::Hashing;
use crate::physical::{Goal, OrderKey};
use crate::plan::{HashJoin, JoinKind, Node, Op};
use crate::{Planner, Rule};

/// Look-ups give way to a hash table once they have cost this many times what that would. So a wrong estimate of the outer
/// rows costs a small factor at most (the rent-or-buy rule).
const PATIENCE: f64 = 2.0;
/// A smaller hash table stays in the processor's cache, and no merge beats it.
const MIN_MERGED_ROWS: f64 = 5000.0;

#[derive(Clone)]
pub enum Method {
    /// Tests each pair, with the second input stored.
    Loop,
    /// Runs the second input for each row of the first, with the join's conditions pushed into it.
    LookUp {
        plan: Rc<LookUp>,
        is_memoized: bool,
    },
    /// Looks each row up in a hash table that never spills, and so keeps their order.
    Probe,
    Hash(Hashed),
    /// Walks through both inputs in the order of an edge's sides. If the first is one vertex, `outer` takes its place.
    Merge {
        edge: usize,
        outer: Option<Rc<Node>>,
        inner: Rc<Node>,
    },
}

impl Method {
    /// Whether it gives rows as those of its first input come.
    pub fn streams(&self) -> bool {
        !matches!(self, Method::Hash(Hashed { builds_left: true, .. } | Hashed { merges: true, .. }))
    }

    /// A hash join sorts its inputs by its keys if it runs out of memory.
    pub fn keeps_order(&self) -> bool {
        !matches!(self, Method::Hash(_) | Method::Merge { outer: Some(_), .. })
    }
}

pub struct LookUp {
    rel: Rel,
    node: Node,
    /// How many distinct values the outer columns can have.
    distinct_runs: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Hashed {
    pub kind: JoinKind,
    pub builds_left: bool,
    pub merges: bool,
}

/// The second input of a join, read in full.
#[derive(Clone, Copy)]
pub struct Input {
    pub rows: f64,
    pub cost: Cost,
    pub is_correlated: bool,
}

impl Search<'_> {
    fn conditions(&self, edges: &[usize]) -> Vec<Expr> {
        edges.iter().map(|&edge| self.graph.edges[edge].condition.clone()).collect()
    }

    /// The methods that can do a join, each with the cost of the whole plan.
    pub fn methods(
        &mut self,
        planner: &mut Planner<'_>,
        left: &Partial,
        right: Input,
        pairing: &Pairing,
    ) -> Result<Vec<(Method, Cost)>> {
        let (settings, graph, mut methods) = (planner.settings, self.graph, Vec::new());
        let vertex = pairing.vertex().map(|number| &graph.vertices[number]);
        let is_lateral = vertex.is_some_and(|vertex| vertex.is_lateral);
        let looping = |inner: Cost, runs: f64| {
            (left.cost + Cost { startup: 0.0, run: (inner.each() + cost::RESCAN) * runs, ..inner })
                .if_enabled(settings.enable_nestloop)
        };
        if let Some(number) = pairing.vertex()
            && let Some(plan) = self.look_up(planner, number, &pairing.joining)?
        {
            let repeats = plan.distinct_runs.filter(|&runs| 2.0 * runs < left.rows && settings.enable_memoize);
            if let Some(runs) = repeats.filter(|_| !plan.rel.has_effects) {
                let recalling = left.rows * (1.0 + plan.node.rows) * 2.0 * cost::PROBED_ROW;
                let cost = looping(plan.node.cost, runs).plus_run(recalling + runs * cost::HASHED_ROW);
                methods.push((Method::LookUp { plan: Rc::clone(&plan), is_memoized: true }, cost));
            }
            let cost = looping(plan.node.cost, left.rows);
            methods.push((Method::LookUp { plan, is_memoized: false }, cost));
        }
        if vertex.is_some() {
            let pairs = Cost::running(right.rows * cost::EXPRESSION * (2 + pairing.joining.len()) as f64);
            let cost = match is_lateral {
                true => looping(right.cost + pairs, left.rows),
                false => {
                    looping(pairs, left.rows) + right.cost.kept(right.rows * cost::PROBED_ROW, !right.is_correlated)
                }
            };
            methods.push((Method::Loop, cost));
        }
        let Some(key_selectivity) = pairing.key_selectivity.filter(|_| !is_lateral) else { return Ok(methods) };
        let found = right.rows * key_selectivity;
        let tried = if matches!(pairing.kind, JoinKind::Semi | JoinKind::Anti) { found.min(2.0) } else { found };
        if let Some(vertex) =
            vertex.filter(|it| !right.is_correlated && !it.rel.has_effects && settings.enable_hashjoin)
        {
            methods.push((Method::Probe, looping(planner.probe_cost(&vertex.node, tried), left.rows)));
        }
        if let Some(number) = pairing.vertex().filter(|_| !right.is_correlated && settings.enable_mergejoin) {
            methods.extend(self.merge(planner, left, number, pairing)?);
        }
        let left = Input { rows: left.rows, cost: left.cost, is_correlated: left.is_correlated };
        for (builds_left, build, probe) in [(false, right, left), (true, left, right)] {
            let merges = !settings.enable_hashjoin;
            let factor = if merges { cost::SPILL_FACTOR } else { planner.spill_factor(build.rows) };
            let slowed = factor.max(cost::cache_factor(build.rows));
            let building = build.cost.kept(build.rows * cost::HASHED_ROW * slowed, !build.is_correlated);
            let probing = probe.rows * cost::PROBED_ROW * slowed + left.rows * tried * cost::EXPRESSION;
            let mut cost = building + probe.cost.plus_run(probing);
            if factor > 1.0 {
                cost = cost.blocked(0.0);
            }
            let cost = cost.if_enabled(settings.enable_hashjoin || settings.enable_mergejoin);
            methods.push((Method::Hash(Hashed { kind: pairing.kind, builds_left, merges }), cost));
        }
        Ok(methods)
    }

    /// A merge join of a vertex to a plan, if indexes give both in the order of a key.
    fn merge(
        &mut self,
        planner: &mut Planner<'_>,
        left: &Partial,
        number: usize,
        pairing: &Pairing,
    ) -> Result<Option<(Method, Cost)>> {
        let edges = &self.graph.edges;
        let is_key =
            |&&edge: &&usize| edges[edge].is_key(left.set, pairing.right) && edges[edge].vertices.count_ones() == 2;
        let is_large = left.rows.min(self.graph.vertices[number].node.rows) > MIN_MERGED_ROWS;
        let Some(&edge) = pairing.joining.iter().find(is_key).filter(|_| is_large || !planner.settings.enable_hashjoin)
        else {
            return Ok(None);
        };
        let is_in_order = |by: usize| edges[by].class.is_some() && edges[by].class == edges[edge].class;
        let first = left.set.trailing_zeros() as usize;
        let outer = match left.merged_by {
            Some(by) if is_in_order(by) => None,
            _ if left.set.is_power_of_two() && self.graph.vertices[first].kind == JoinKind::Inner => {
                let Some(outer) = self.sorted_by(planner, first, edge)? else { return Ok(None) };
                Some(outer)
            }
            _ => return Ok(None),
        };
        let Some(inner) = self.sorted_by(planner, number, edge)? else { return Ok(None) };
        let merging = (left.rows + inner.rows) * cost::PROBED_ROW;
        let cost = (outer.as_ref().map_or(left.cost, |outer| outer.cost) + inner.cost).plus_run(merging);
        Ok(Some((Method::Merge { edge, outer, inner }, cost)))
    }

    fn sorted_by(&mut self, planner: &mut Planner<'_>, number: usize, edge: usize) -> Result<Option<Rc<Node>>> {
        if let Some(known) = self.sorted.get(&(number, edge)) {
            return Ok(known.clone());
        }
        let (vertex, mut found) = (&self.graph.vertices[number], None);
        let side = self.graph.edges[edge]
            .side_of(number)
            .filter(|it| reads(it).is_ok_and(|it| it.is_subset(&vertex.rel.defined)));
        if let Some(side) = side.filter(|_| !vertex.rel.has_effects && planner.has_effort_left()) {
            let order = vec![OrderKey { expr: side.clone(), order: SortOrder::default() }];
            let path = planner.plan(&vertex.rel, &Goal { order, ..Goal::ALL })?;
            found = (path.sorted > 0).then(|| Rc::new(Node { rows: vertex.node.rows, ..path.node }));
        }
        self.sorted.insert((number, edge), found.clone());
        Ok(found)
    }

    /// The plan of a vertex for one row of the vertices that these edges join it to.
    fn look_up(&mut self, planner: &mut Planner<'_>, number: usize, edges: &[usize]) -> Result<Option<Rc<LookUp>>> {
        let key = (number, edges.to_vec());
        if let Some(known) = self.look_ups.get(&key) {
            return Ok(known.clone());
        }
        let (vertex, conditions) = (&self.graph.vertices[number], self.conditions(edges));
        let is_affordable = vertex.rel.as_table().is_some() || planner.has_effort_left();
        let is_possible = !vertex.rel.has_effects && conditions.iter().all(|it| is_volatile(it) == Ok(false));
        let mut found = None;
        if is_possible && is_affordable && (vertex.is_lateral || !edges.is_empty()) {
            let mut rel = planner.filter(vertex.rel.clone(), conditions)?;
            if matches!(vertex.kind, JoinKind::Semi | JoinKind::Anti) {
                rel = rel.under(RelOp::Limit(Limit::one_row()))?;
            }
            let node = planner.plan(&rel, &Goal { loops: cost::LOOPS, ..Goal::ALL })?.node;
            let outer = Vec::from_iter(rel.outer.iter().map(|column| planner.columns.read(column)));
            let distinct_runs = if node.cost.each() > cost::DESCENT { planner.combinations(&outer)? } else { None };
            // One that only hashes all the rows is the method `Probe`.
            let is_probe =
                node.cost.once >= vertex.node.cost.total() && !vertex.is_lateral && vertex.rel.outer.is_empty();
            found = (!is_probe).then(|| Rc::new(LookUp { rel, node, distinct_runs }));
        }
        self.look_ups.insert(key, found.clone());
        Ok(found)
    }

    /// The input of a semi-join with one row for each value of its keys. It can then be joined as any other, and so come first.
    pub fn without_duplicates(&self, planner: &mut Planner<'_>, number: usize) -> Result<Option<Node>> {
        let vertex = &self.graph.vertices[number];
        let on = Vec::from_iter(self.graph.edges.iter().filter(|edge| edge.owner == Some(number)));
        let keys = on.iter().map(|edge| edge.side_of(number)).collect::<Option<Vec<_>>>();
        let Some(keys) = keys.filter(|keys| !keys.is_empty() && !vertex.is_lateral) else { return Ok(None) };
        if planner.matches_at_most_once(&vertex.rel, &Vec::from_iter(on.iter().map(|edge| edge.condition.clone())))? {
            return Ok(Some(vertex.node.clone()));
        }
        let groups = planner.groups(&Vec::from_iter(keys.iter().copied().cloned()), vertex.node.rows)?;
        let mut computed = Vec::new();
        let keys = keys.into_iter().map(|key| planner.column_of(key.clone(), &mut computed)).collect();
        let grouping = Grouping { keys, ..Grouping::default() };
        planner.aggregate(vertex.node.clone().project(computed), &grouping, groups, false).map(Some)
    }

    pub fn build(&self, planner: &mut Planner<'_>, plan: &Partial) -> Result<Node> {
        base::stack::check()?;
        let (left, right, pairing, method) = match &*plan.shape {
            Shape::Start(node) => return Ok(node.clone()),
            Shape::Join { left, right, pairing, method } => (left, right, pairing, method),
        };
        let outer = match method {
            Method::Merge { outer: Some(outer), .. } => Node::clone(outer),
            _ => self.build(planner, left)?,
        };
        let on = self.conditions(&pairing.joining);
        let joined = match (right, pairing.vertex(), method) {
            (Some(right), _, Method::Hash(hashed)) => {
                hashed.join(outer, self.build(planner, right)?, on, plan.rows, plan.cost)?
            }
            (_, Some(number), Method::Hash(hashed)) => {
                hashed.join(outer, self.graph.vertices[number].node.clone(), on, plan.rows, plan.cost)?
            }
            (_, Some(number), _) => {
                let (inner, condition) = self.inner_of_loop(planner, (left, number), method, on)?;
                Node::new(Op::nested_loop(pairing.kind, condition), vec![outer, inner], plan.rows, plan.cost)
            }
            _ => unreachable!("the second input of a loop is one vertex"),
        };
        Ok(Node {
            rows: plan.rows,
            cost: plan.cost,
            ..planner.filtered(joined, self.conditions(&pairing.filtering), plan.rows)?
        })
    }

    /// The second input of a nested loop, and what is left of the join's condition.
    fn inner_of_loop(
        &self,
        planner: &mut Planner<'_>,
        (left, number): (&Partial, usize),
        method: &Method,
        on: Vec<Expr>,
    ) -> Result<(Node, Option<Expr>)> {
        let vertex = &self.graph.vertices[number];
        let whole = || vertex.node.clone();
        if let Method::Merge { edge, inner, .. } = method {
            let equality = &self.graph.edges[*edge].condition;
            let key = join_key(equality, &vertex.rel.defined, &(&reads(equality)? - &vertex.rel.defined))?;
            let merged = Op::MergeSide { key: Box::new(key.expect("the edge is a key")), carried: Vec::new() };
            let rest = on.into_iter().filter(|condition| condition != equality).collect();
            return Ok((Node::clone(inner).under(merged, 0.0), Expr::conjunction(rest)));
        }
        let hashing = if matches!(method, Method::Loop) { Hashing::in_order } else { Hashing::of };
        let Hashing { before, keys, after } = hashing(&on, &vertex.rel.defined)?;
        let rest = Expr::conjunction([before, after].concat());
        let is_one_row = matches!(&*left.shape, Shape::Start(start) if start.is_point());
        let can_hash = !keys.is_empty() && vertex.rel.outer.is_empty() && planner.settings.enable_hashjoin;
        let can_switch = can_hash && !is_one_row && planner.settings.allows(Rule::AdaptiveJoins);
        let (plan, is_memoized) = match method {
            Method::LookUp { plan, is_memoized } => (plan, *is_memoized),
            Method::Probe => {
                let (cost, probe) =
                    (planner.probe_cost(&vertex.node, 1.0), Op::Probe { keys, carried: Vec::new(), patience: 0 });
                return Ok((Node::new(probe, vec![whole()], 1.0, cost), rest));
            }
            _ if vertex.is_lateral => return Ok((whole(), Expr::conjunction(on))),
            _ if can_switch => {
                let patience = (PATIENCE * cost::HASHED_ROW / cost::PROBED_ROW).ceil() as u64;
                let probe = Op::Probe { keys, carried: Vec::new(), patience };
                return Ok((whole().materialized(true).under(probe, 0.0), rest));
            }
            _ => return Ok((whole().materialized(vertex.rel.outer.is_empty()), Expr::conjunction(on))),
        };
        let (mut node, mut condition) = (plan.node.clone(), None);
        let hashing = planner.probe_cost(&vertex.node, node.rows);
        let saving = node.cost.each() - hashing.each();
        // A memoized run must end by itself, and a semi-join would stop reading the table before that.
        let needs_its_limit =
            is_memoized && node.is_single_row() && matches!(vertex.kind, JoinKind::Semi | JoinKind::Anti);
        if can_switch && !needs_its_limit && saving > 0.0 {
            let (patience, rows, cost) = ((PATIENCE * hashing.once / saving).ceil() as u64, node.rows, node.cost);
            node = Node::new(Op::Probe { keys, carried: Vec::new(), patience }, vec![whole(), node], rows, cost);
            condition = rest;
        }
        // A lateral subquery is memoized whatever the estimate, since no hash table can come to its rescue.
        if is_memoized {
            node = node.under(Op::Memoize { keys: plan.rel.outer.to_vec(), carried: Vec::new() }, 0.0);
        } else if vertex.is_lateral && !vertex.rel.inputs.is_empty() && vertex.rel.as_table().is_none() {
            node = planner.memoized(node, &plan.rel);
        }
        Ok((node, condition))
    }
}

impl Hashed {
    pub fn join(self, left: Node, right: Node, on: Vec<Expr>, rows: f64, cost: Cost) -> Result<Node> {
        let (probe, build) = if self.builds_left { (right, left) } else { (left, right) };
        let (probed, built) = (probe.defined(), build.defined());
        let (mut keys, mut rest, mut reusable) = (Vec::new(), Vec::new(), build.outer_reads()?.is_empty());
        for condition in on {
            match join_key(&condition, &probed, &built)? {
                Some(key) => {
                    reusable &= reads(&key.second)?.is_subset(&built);
                    keys.push(key);
                }
                None => rest.push(condition),
            }
        }
        let kind = match self.kind {
            JoinKind::Left if self.builds_left => JoinKind::Right,
            JoinKind::Semi if self.builds_left => JoinKind::RightSemi,
            JoinKind::Anti if self.builds_left => JoinKind::RightAnti,
            kind => kind,
        };
        let (condition, probe_columns, build_columns) = (Expr::conjunction(rest), Vec::new(), Vec::new());
        let join = HashJoin { kind, keys, merges: self.merges, condition, probe_columns, build_columns, reusable };
        Ok(Node::new(Op::HashJoin(join), vec![probe, build], rows, cost))
    }
}
