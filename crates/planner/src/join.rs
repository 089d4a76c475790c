//! Pushes conditions down to the sources that they restrict, and joins the sources greedily.

use base::Result;
use functions::Comparison;
use ir::{Expr, JoinKind, TableRef};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, comparison, is_volatile, reads};
use crate::from::{OuterJoin, Scope, Source};
use crate::plan::{HashJoin, Node, Op};
use crate::{Planner, cost};

/// One side of a join, planned with its own restrictions.
struct Side {
    node: Node,
    defined: ColumnSet,
    outer_reads: ColumnSet,
    /// If it is a plain table, that and its restrictions, so that it can be planned again for look-ups.
    table: Option<(TableRef, Vec<Expr>)>,
    /// Its size before any restriction.
    unrestricted_rows: f64,
}

/// The two sides of an equality between the two sides of a join, and the equality itself.
type JoinKey = [Expr; 3];

/// How to join two sides, short of the nodes themselves, which are moved in once the choice is made.
struct Choice {
    method: Method,
    rows: f64,
    cost: f64,
}

enum Method {
    /// Runs this plan of the right side, which takes care of the conditions, for each left row.
    LookUp(Box<Node>),
    Loop {
        materialize: bool,
    },
    Hash {
        keys: Vec<JoinKey>,
        rest: Vec<Expr>,
        build_left: bool,
    },
}

impl Side {
    fn new(node: Node) -> Result<Side> {
        let (defined, outer_reads) = (node.defined(), node.outer_reads()?);
        Ok(Side { unrestricted_rows: node.rows, node, defined, outer_reads, table: None })
    }
}

impl Planner<'_> {
    /// Also says whether the rows come in the wanted order.
    pub(crate) fn plan_scope(&mut self, mut scope: Scope, wanted: Wanted<'_>) -> Result<(Node, bool)> {
        base::stack::check()?;
        scope.reduce_outer_joins();
        let local = scope.defined();
        let Scope { mut sources, conditions } = scope;
        let (mut gates, mut per_row) = (Vec::new(), Vec::new());
        for condition in conditions {
            let once = reads(&condition)?.is_disjoint(&local) && !is_volatile(&condition)?;
            if once { &mut gates } else { &mut per_row }.push(condition);
        }
        let (node, ordered) = match sources.len() {
            0 => (Node::leaf(Op::Single, 1.0, cost::SCANNED_ROW).filtered(per_row), true),
            1 => self.plan_source(sources.remove(0), per_row, wanted)?,
            _ => (self.join_all(sources, per_row, &local)?, false),
        };
        Ok((Expr::all(gates).into_iter().fold(node, |node, gate| node.under(Op::Gate(gate), 0.0)), ordered))
    }

    fn plan_source(&mut self, source: Source, conditions: Vec<Expr>, wanted: Wanted<'_>) -> Result<(Node, bool)> {
        match source {
            Source::Table(table) => self.access(&table, conditions, wanted),
            Source::Planned(node) => Ok(((*node).filtered(conditions), false)),
            Source::Outer(join) => self.plan_outer(*join, conditions, wanted),
        }
    }

    fn side(&mut self, mut scope: Scope) -> Result<Side> {
        let [Source::Table(table)] = &scope.sources[..] else {
            return Side::new(self.plan_scope(scope, Wanted::default())?.0);
        };
        let mut side = Side::new(self.access(table, scope.conditions.clone(), Wanted::default())?.0)?;
        side.unrestricted_rows = match table.table.tree() {
            Some(tree) => self.table_rows(tree)?,
            None => cost::VIRTUAL_TABLE_ROWS,
        };
        side.table = Some((table.clone(), std::mem::take(&mut scope.conditions)));
        Ok(side)
    }

    /// `filters` apply to the join's result.
    fn plan_outer(&mut self, join: OuterJoin, filters: Vec<Expr>, wanted: Wanted<'_>) -> Result<(Node, bool)> {
        let OuterJoin { kind, mut left, mut right, on } = join;
        let (left_columns, right_columns) = (left.defined(), right.defined());
        let (mut after, mut conditions) = (Vec::new(), Vec::new());
        for filter in filters {
            let early = kind == JoinKind::Left && reads(&filter)?.is_disjoint(&right_columns) && !is_volatile(&filter)?;
            if early { &mut left.conditions } else { &mut after }.push(filter);
        }
        for condition in on {
            let early = kind == JoinKind::Left && reads(&condition)?.is_disjoint(&left_columns);
            if early && !is_volatile(&condition)? { &mut right.conditions } else { &mut conditions }.push(condition);
        }
        let left_decides = kind == JoinKind::Left && wanted.order.iter().all(|key| left_columns.contains(&key.column));
        let (left, ordered) = self.plan_scope(left, if left_decides { wanted } else { Wanted::default() })?;
        let (left, right) = (Side::new(left)?, self.side(right)?);
        let choice = self.choose(kind, &left, &right, &conditions)?;
        let ordered = ordered && left_decides && !matches!(choice.method, Method::Hash { build_left: true, .. });
        Ok((assemble(kind, left, right, conditions, choice)?.filtered(after), ordered))
    }

    fn join_all(&mut self, sources: Vec<Source>, conditions: Vec<Expr>, local: &ColumnSet) -> Result<Node> {
        let (mut pending, mut volatile) = (Vec::new(), Vec::new());
        for condition in conditions {
            if is_volatile(&condition)? {
                volatile.push(condition);
            } else {
                pending.push((&reads(&condition)? & local, condition));
            }
        }
        let mut sides = Vec::new();
        for source in sources {
            let defined = source.defined();
            let own = pending.extract_if(.., |(reads, _)| reads.is_subset(&defined)).map(|(_, condition)| condition);
            sides.push(self.side(Scope { sources: vec![source], conditions: own.collect() })?);
        }
        let is_ready =
            |side: &Side, joined: &ColumnSet| side.outer_reads.intersection(local).all(|c| joined.contains(c));
        let independent = (0..sides.len()).filter(|&at| is_ready(&sides[at], &ColumnSet::new()));
        let first = independent.min_by(|&a, &b| sides[a].node.rows.total_cmp(&sides[b].node.rows));
        let mut joined = sides.remove(first.unwrap_or(0));
        while !sides.is_empty() {
            let mut best: Option<((bool, f64), usize, Choice)> = None;
            for (at, side) in sides.iter().enumerate().filter(|(_, side)| is_ready(side, &joined.defined)) {
                runtime::breathe()?;
                let applicable = pending.iter().filter(|(reads, _)| covers(&joined, side, reads));
                let conditions: Vec<Expr> = applicable.map(|(_, condition)| condition.clone()).collect();
                let choice = self.choose(JoinKind::Inner, &joined, side, &conditions)?;
                // Cross products come last. Each row that a join yields is work for those after it.
                let rank = (conditions.is_empty() && side.node.rows > 1.0, choice.cost + choice.rows * cost::DESCENT);
                if best.as_ref().is_none_or(|(best_rank, ..)| rank < *best_rank) {
                    best = Some((rank, at, choice));
                }
            }
            let (_, at, choice) = best.ok_or_else(|| base::Error::internal("LATERAL references form a cycle"))?;
            let side = sides.remove(at);
            let conditions =
                pending.extract_if(.., |(reads, _)| covers(&joined, &side, reads)).map(|(_, c)| c).collect();
            let unrestricted_rows = joined.unrestricted_rows.max(side.unrestricted_rows);
            joined =
                Side { unrestricted_rows, ..Side::new(assemble(JoinKind::Inner, joined, side, conditions, choice)?)? };
        }
        Ok(joined.node.filtered(volatile))
    }

    fn choose(&mut self, kind: JoinKind, left: &Side, right: &Side, conditions: &[Expr]) -> Result<Choice> {
        self.sizes_matter = true;
        let (keys, rest) = split_keys(left, right, conditions)?;
        let (left_rows, right_rows) = (left.node.rows, right.node.rows);
        // An equality is taken for a foreign key into the smaller table.
        let matching = if keys.is_empty() { 1.0 } else { 1.0 / left.unrestricted_rows.min(right.unrestricted_rows) };
        let mut rows = left_rows * right_rows * matching * cost::selectivity_of_all(&rest);
        let is_lateral = !right.outer_reads.is_disjoint(&left.defined);
        let loop_penalty = cost::penalty(self.settings.enable_nestloop);

        let mut methods = Vec::new();
        if kind != JoinKind::Full {
            if let Some((table, restrictions)) = right.table.as_ref().filter(|_| !conditions.is_empty()) {
                let (node, _) = self.access(table, [conditions, restrictions].concat(), Wanted::default())?;
                if matches!(&node.op, Op::IndexScan(_, access) if access.single) {
                    rows = rows.min(left_rows);
                }
                methods.push((left_rows * node.cost + loop_penalty, Method::LookUp(Box::new(node))));
            }
            let pairs = left_rows * right_rows * cost::EXPRESSION * (1 + conditions.len()) as f64;
            let runs = if is_lateral { left_rows } else { 1.0 };
            methods.push((runs * right.node.cost + pairs + loop_penalty, Method::Loop { materialize: !is_lateral }));
        }
        if kind == JoinKind::Full || !(keys.is_empty() || is_lateral) {
            let hashing = (left_rows + right_rows + left_rows.min(right_rows)) * cost::HASHED_ROW;
            let cost = right.node.cost + hashing + cost::penalty(self.settings.enable_hashjoin);
            methods.push((cost, Method::Hash { keys, rest, build_left: left_rows < right_rows }));
        }
        let (cost, method) = methods.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("every join has a method");
        let least = match kind {
            JoinKind::Inner => 1.0,
            JoinKind::Full => left_rows.max(right_rows),
            _ => left_rows,
        };
        Ok(Choice { method, rows: rows.clamp(least.min(1e100), 1e100), cost: left.node.cost + cost })
    }
}

fn covers(left: &Side, right: &Side, reads: &ColumnSet) -> bool {
    reads.iter().all(|column| left.defined.contains(column) || right.defined.contains(column))
}

/// Sorts conditions into those that can be hashed, left side first, and the rest.
fn split_keys(left: &Side, right: &Side, conditions: &[Expr]) -> Result<(Vec<JoinKey>, Vec<Expr>)> {
    let is_from = |expr: &Expr, side: &Side, other: &Side| -> Result<bool> {
        let reads = reads(expr)?;
        Ok(!reads.is_disjoint(&side.defined) && reads.is_disjoint(&other.defined) && !is_volatile(expr)?)
    };
    let (mut keys, mut rest) = (Vec::new(), Vec::new());
    for condition in conditions {
        match comparison(condition) {
            Some((Comparison::Eq, a, b)) if is_from(a, left, right)? && is_from(b, right, left)? => {
                keys.push([a.clone(), b.clone(), condition.clone()]);
            }
            Some((Comparison::Eq, a, b)) if is_from(b, left, right)? && is_from(a, right, left)? => {
                keys.push([b.clone(), a.clone(), condition.clone()]);
            }
            _ => rest.push(condition.clone()),
        }
    }
    Ok((keys, rest))
}

fn assemble(kind: JoinKind, left: Side, right: Side, conditions: Vec<Expr>, choice: Choice) -> Result<Node> {
    let nested_loop = |condition| Op::NestedLoop { kind, condition, inner_columns: Vec::new() };
    let (op, inputs) = match choice.method {
        Method::LookUp(inner) => (nested_loop(None), vec![left.node, *inner]),
        Method::Loop { materialize } => {
            let inner = if materialize { materialized(right.node, right.outer_reads.is_empty()) } else { right.node };
            (nested_loop(Expr::all(conditions)), vec![left.node, inner])
        }
        Method::Hash { mut keys, rest, build_left } => {
            let (probe, build) = if build_left { (right, left) } else { (left, right) };
            let mut reusable = build.outer_reads.is_empty();
            for key in &mut keys {
                key.swap(0, usize::from(build_left));
                reusable &= reads(&key[1])?.is_subset(&build.defined);
            }
            let kind = if build_left && kind == JoinKind::Left { JoinKind::Right } else { kind };
            let (probe_columns, build_columns) = Default::default();
            let join = HashJoin { kind, keys, condition: Expr::all(rest), probe_columns, build_columns, reusable };
            (Op::HashJoin(join), vec![probe.node, build.node])
        }
    };
    Ok(Node { op, inputs, filter: None, rows: choice.rows, cost: choice.cost })
}

pub fn materialized(node: Node, reusable: bool) -> Node {
    node.under(Op::Materialize { columns: Vec::new(), reusable }, cost::EXPRESSION)
}
