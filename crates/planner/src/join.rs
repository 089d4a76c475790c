//! Pushes conditions down to the sources that they restrict, and joins the sources in the order that `search` finds.

use std::collections::BTreeMap;

use base::Result;
use functions::Comparison;
use ir::{ColumnId, ComputedColumn, Expr, TableRef};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, is_volatile, join_key, reads};
use crate::from::{Operand, Scope, Source};
use crate::plan::{HashJoin, JoinKey, JoinKind, Node, Op};
use crate::search::{MAX_SIDES, Method, Search, Sides, Start};
use crate::{Planner, cost, implied};

/// One source of a join, planned with its own restrictions.
pub struct Side {
    pub kind: JoinKind,
    pub node: Node,
    /// Other ways to begin with it. See [`Start`].
    pub ordered: Option<Node>,
    pub distinct: Option<Node>,
    /// The sides that must come before it.
    pub needs: Sides,
    /// Whether its own rows depend on theirs.
    pub is_lateral: bool,
    defined: ColumnSet,
    presence: Option<ColumnId>,
    /// If it is a plain table, that and its restrictions, so that it can be planned again for look-ups.
    table: Option<(TableRef, Vec<Expr>)>,
}

/// A condition that needs several sides.
pub struct Link {
    pub condition: Expr,
    sides: Sides,
    /// The attached side whose join condition it is part of.
    owner: Option<usize>,
    /// If it is an equality, the sides that each of its halves reads.
    halves: Option<[Sides; 2]>,
    /// Of the equalities within one class of columns, any one says all that the others do.
    pub class: Option<usize>,
    pub share: f64,
}

impl Link {
    /// Whether joining `side` to `set` is what makes it possible to test.
    pub fn is_new(&self, set: Sides, side: usize) -> bool {
        self.sides & !set == 1 << side
    }

    /// Whether it decides which rows pair up with the side's, rather than filtering the result.
    pub fn joins(&self, side: &Side, number: usize) -> bool {
        side.kind == JoinKind::Inner || self.owner == Some(number)
    }

    pub fn is_key(&self, set: Sides, side: usize) -> bool {
        self.halves.is_some_and(|[a, b]| (a == 1 << side && b & !set == 0) || (b == 1 << side && a & !set == 0))
    }
}

/// Which side each column is of.
struct Layout(BTreeMap<ColumnId, usize>);

impl Layout {
    fn sides_of(&self, columns: &ColumnSet) -> Sides {
        columns.iter().filter_map(|column| self.0.get(column)).fold(0, |sides, side| sides | 1 << side)
    }

    fn link(&self, condition: Expr, owner: Option<usize>) -> Result<Link> {
        let halves = match condition.comparison() {
            Some((Comparison::Eq, a, b)) if !is_volatile(&condition)? => {
                Some([self.sides_of(&reads(a)?), self.sides_of(&reads(b)?)])
            }
            _ => None,
        };
        let sides = self.sides_of(&reads(&condition)?) | owner.map_or(0, |side| 1 << side);
        let halves = halves.filter(|&[a, b]| a != 0 && b != 0 && a & b == 0);
        Ok(Link { share: cost::guess(&condition), condition, sides, owner, halves, class: None })
    }
}

impl Planner<'_> {
    /// Also says whether the rows come in the wanted order.
    pub(crate) fn plan_scope(&mut self, mut scope: Scope, wanted: Wanted<'_>) -> Result<(Node, bool)> {
        base::stack::check()?;
        scope.reduce_outer_joins();
        let local = scope.defined();
        let Scope { mut sources, conditions, .. } = scope;
        let (mut gates, mut per_row) = (Vec::new(), Vec::new());
        for condition in conditions {
            let once = reads(&condition)?.is_disjoint(&local) && !is_volatile(&condition)?;
            if once { &mut gates } else { &mut per_row }.push(condition);
        }
        while sources.len() > MAX_SIDES {
            let first = Scope { sources: sources.drain(..MAX_SIDES).collect(), ..Scope::default() };
            let later = &local - &first.defined();
            let own = per_row
                .extract_if(.., |condition| reads(condition).is_ok_and(|read| read.is_disjoint(&later)))
                .collect();
            sources.insert(0, Source::Planned(Box::new(self.join_all(first.sources, own, Wanted::default())?.0)));
        }
        let (node, ordered) = match sources.len() {
            0 => (Node::leaf(Op::Single, 1.0, cost::SCANNED_ROW).filtered(per_row), true),
            1 => self.plan_source(sources.remove(0), per_row, wanted)?,
            _ => self.join_all(sources, per_row, wanted)?,
        };
        Ok((Expr::conjunction(gates).into_iter().fold(node, |node, gate| node.under(Op::Gate(gate), 0.0)), ordered))
    }

    fn plan_source(&mut self, source: Source, conditions: Vec<Expr>, wanted: Wanted<'_>) -> Result<(Node, bool)> {
        let node = match source {
            Source::Table(table) => return self.access(&table, conditions, wanted),
            Source::Derived(query) => self.plan_derived(*query, conditions)?,
            Source::Planned(node) => self.restricted(*node, conditions)?,
            Source::Full(operands, on) => self.full_join(*operands, on)?.filtered(conditions),
            Source::Attached(..) => unreachable!("an attached source is never alone"),
        };
        Ok((node, false))
    }

    pub(crate) fn full_join(&mut self, operands: [Operand; 2], on: Vec<Expr>) -> Result<Node> {
        let [left, right] = operands.map(|Operand { scope, presence }| {
            self.plan_scope(scope, Wanted::default()).map(|(node, _)| marked(node, presence))
        });
        let (left, right) = (left?, right?);
        let (rows, cost) =
            (left.rows + right.rows, left.cost + right.cost + (left.rows + right.rows) * cost::HASHED_ROW);
        let method = (left.rows < right.rows, !self.settings.enable_hashjoin);
        Ok(Node { rows, cost, ..hash_join(JoinKind::Full, left, right, on, method)? })
    }

    fn join_all(
        &mut self,
        sources: Vec<Source>,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<(Node, bool)> {
        self.parts.sizes_matter = true;
        let columns = |(side, source): (usize, &Source)| source.defined().into_iter().map(move |column| (column, side));
        let layout = Layout(sources.iter().enumerate().flat_map(columns).collect());
        let classes = add_implied(&sources, &layout, &mut conditions);
        let (mut links, mut last) = (Vec::new(), Vec::new());
        for condition in conditions {
            let link =
                Link { class: classes.iter().position(|class| class.has(&condition)), ..layout.link(condition, None)? };
            if link.sides == 0 || is_volatile(&link.condition)? { last.push(link.condition) } else { links.push(link) }
        }
        let mut sides = Vec::new();
        for (number, source) in sources.into_iter().enumerate() {
            sides.push(self.side(source, number, &layout, &mut links, wanted)?);
        }
        self.estimate_equalities(&sides, &mut links)?;
        let wanted = (!wanted.order.is_empty(), wanted.limit);
        let (best, ordered) = Search { sides: &sides, links: &links, wanted, look_ups: BTreeMap::new() }.best(self)?;

        let mut sides: Vec<_> = sides.into_iter().map(Some).collect();
        let mut take = |number: usize| sides[number].take().expect("a side is joined once");
        let (first, mut set) = (take(best.first.0), 1 << best.first.0);
        let start = match best.first.1 {
            Start::Plain => None,
            Start::Ordered => first.ordered,
            Start::Distinct => first.distinct,
        };
        let mut node = start.unwrap_or(first.node);
        for step in best.steps {
            let (side, mut joining, mut after) = (take(step.side), Vec::new(), Vec::new());
            for link in links.extract_if(.., |link| link.is_new(set, step.side)) {
                if link.joins(&side, step.side) { &mut joining } else { &mut after }.push(link.condition);
            }
            node = Node {
                rows: step.rows,
                cost: step.cost,
                ..self.join(node, side, joining, step.method)?.filtered(after)
            };
            set |= 1 << step.side;
        }
        Ok((node.filtered(last), ordered))
    }

    /// Takes the links that are about the source alone, and adds those of its join condition.
    fn side(
        &mut self,
        source: Source,
        number: usize,
        layout: &Layout,
        links: &mut Vec<Link>,
        wanted: Wanted<'_>,
    ) -> Result<Side> {
        let (defined, own) = (source.defined(), 1 << number);
        let (kind, Operand { scope, presence }) = match source {
            Source::Attached(kind, mut operand, on) => {
                for condition in on {
                    let link = layout.link(condition, Some(number))?;
                    if link.sides == own && !is_volatile(&link.condition)? {
                        operand.scope.conditions.push(link.condition);
                    } else {
                        links.push(link);
                    }
                }
                (kind, *operand)
            }
            source => {
                let mut conditions: Vec<_> =
                    links.extract_if(.., |link| link.sides == own).map(|link| link.condition).collect();
                for link in links.iter().filter(|link| link.owner.is_none() && link.sides & own != 0) {
                    conditions.extend(implied::by_or(&link.condition, &|read| layout.sides_of(read) == own)?);
                }
                (JoinKind::Inner, Operand { scope: Scope::of(source, conditions), presence: None })
            }
        };
        let table = match &scope.sources[..] {
            [Source::Table(table)] => Some((table.clone(), scope.conditions.clone())),
            _ => None,
        };
        let mut node = self.plan_scope(scope, Wanted::default())?.0;
        let mut ordered = None;
        if let Some((table, restrictions)) = &table {
            if !node.is_single_row() {
                let share = self.share(restrictions, &|column| defined.contains(&column))?;
                node.rows = (self.mention_rows(table)? * share).max(1.0);
            }
            if kind == JoinKind::Inner
                && !wanted.order.is_empty()
                && wanted.order.iter().all(|key| defined.contains(&key.column))
            {
                let (scan, is_ordered) = self.access(table, restrictions.clone(), wanted)?;
                ordered = is_ordered.then_some(Node { rows: node.rows, ..scan });
            }
        }
        let lateral = layout.sides_of(&node.outer_reads()?) & !own;
        let on = || links.iter().filter(|link| link.owner == Some(number));
        let needs = on().fold(lateral, |needs, link| needs | link.sides) & !own;
        let mut distinct = None;
        if kind == JoinKind::Semi && lateral == 0 && needs != 0 && on().all(|link| link.is_key(needs, number)) {
            let own_half = |link: &Link| {
                link.condition
                    .comparison()
                    .zip(link.halves)
                    .map(|((_, a, b), [first, _])| if first == own { a } else { b }.clone())
            };
            distinct = Some(self.aggregated(node.clone(), on().filter_map(own_half).collect(), Vec::new())?);
        }
        Ok(Side { kind, node, ordered, distinct, needs, is_lateral: lateral != 0, defined, presence, table })
    }

    /// The equalities between two sides are judged together, since they are often the parts of one key.
    fn estimate_equalities(&mut self, sides: &[Side], links: &mut [Link]) -> Result<()> {
        let mut pairs = BTreeMap::<_, Vec<usize>>::new();
        for (position, link) in
            links.iter().enumerate().filter(|(_, link)| link.halves.is_some() && link.sides.count_ones() == 2)
        {
            pairs.entry((link.sides, link.owner)).or_default().push(position);
        }
        for ((pair, _), positions) in pairs {
            let keys: Vec<_> =
                positions.iter().filter_map(|&position| links[position].condition.comparison()).collect();
            let pair =
                [pair.trailing_zeros(), Sides::BITS - 1 - pair.leading_zeros()].map(|side| &sides[side as usize]);
            let (mut unique_rows, mut values) = (0.0f64, [1.0; 2]);
            for (side, values) in pair.into_iter().zip(&mut values) {
                let own = |&(_, a, b): &(_, &Expr, &Expr)| {
                    if reads(a).is_ok_and(|read| read.is_disjoint(&side.defined)) { b } else { a }.clone()
                };
                let own: Vec<_> = keys.iter().map(own).collect();
                let rows = side.table.as_ref().map_or(Ok(side.node.rows), |(table, _)| self.mention_rows(table))?;
                if side.table.as_ref().map_or(Ok(false), |(table, _)| self.is_unique_by(table, &own))? {
                    unique_rows = unique_rows.max(rows);
                }
                for key in own.iter().filter(|_| unique_rows == 0.0) {
                    *values *= self.distinct_values(key)?.unwrap_or(rows);
                }
                *values = rows.min(*values);
            }
            positions.iter().for_each(|&position| links[position].share = 1.0);
            links[positions[0]].share = 1.0 / if unique_rows > 0.0 { unique_rows } else { values[0].max(values[1]) };
        }
        Ok(())
    }

    /// A plan of the side that searches an index by the `conditions` of a join, if there is one.
    pub(crate) fn look_up(&mut self, side: &Side, mut conditions: Vec<Expr>) -> Result<Option<Node>> {
        let Some((table, restrictions)) = side.table.as_ref().filter(|_| !conditions.is_empty()) else {
            return Ok(None);
        };
        conditions.extend_from_slice(restrictions);
        Ok(self.search_table(table, &conditions, Wanted::default())?.map(|(node, _)| node))
    }

    fn join(&mut self, left: Node, side: Side, conditions: Vec<Expr>, method: Method) -> Result<Node> {
        let look_up = if method == Method::LookUp { self.look_up(&side, conditions.clone())? } else { None };
        let Side { kind, node, presence, is_lateral, .. } = side;
        let (inner, condition) = match (method, look_up) {
            (Method::Hash { build_left, merges }, _) => {
                return hash_join(kind, left, marked(node, presence), conditions, (build_left, merges));
            }
            (_, Some(inner)) => (inner, None),
            _ if is_lateral => (node, Expr::conjunction(conditions)),
            _ => {
                let reusable = node.outer_reads()?.is_empty();
                (materialized(node, reusable), Expr::conjunction(conditions))
            }
        };
        Ok(Node::over(
            vec![left, marked(inner, presence)],
            Op::NestedLoop { kind, condition, inner_columns: Vec::new() },
        ))
    }
}

/// Adds the equalities that follow from others: between columns, and of a subquery's column with a known value.
fn add_implied(sources: &[Source], layout: &Layout, conditions: &mut Vec<Expr>) -> Vec<implied::Class> {
    let side_of = |expr: &Expr| {
        layout.0.get(&expr.as_column()?).copied().filter(|&side| !matches!(sources[side], Source::Attached(..)))
    };
    let classes = implied::classes(conditions, &side_of);
    for class in &classes {
        let mut added = class.missing(conditions);
        if let Some(value) = class.value(conditions, &|read| layout.sides_of(read) != 0) {
            let derived = class
                .members
                .iter()
                .filter(|member| side_of(member).is_some_and(|side| matches!(sources[side], Source::Derived(_))));
            added.extend(derived.map(|member| class.equate(member, value)));
        }
        conditions.append(&mut added);
    }
    classes
}

fn marked(node: Node, presence: Option<ColumnId>) -> Node {
    node.project(presence.into_iter().map(|id| ComputedColumn { id, expr: Expr::bool(true) }).collect())
}

fn hash_join(
    kind: JoinKind,
    left: Node,
    right: Node,
    conditions: Vec<Expr>,
    (build_left, merges): (bool, bool),
) -> Result<Node> {
    let (probe, build) = if build_left { (right, left) } else { (left, right) };
    let (probed, built) = (probe.defined(), build.defined());
    let (mut keys, mut rest) = (Vec::<JoinKey>::new(), Vec::new());
    let mut reusable = build.outer_reads()?.is_empty();
    for condition in conditions {
        match join_key(&condition, &probed, &built)? {
            Some(key) => {
                reusable &= reads(&key[1])?.is_subset(&built);
                keys.push(key);
            }
            None => rest.push(condition),
        }
    }
    let kind = match kind {
        JoinKind::Left if build_left => JoinKind::Right,
        JoinKind::Semi if build_left => JoinKind::RightSemi,
        JoinKind::Anti if build_left => JoinKind::RightAnti,
        kind => kind,
    };
    let (condition, probe_columns, build_columns) = (Expr::conjunction(rest), Vec::new(), Vec::new());
    let join = HashJoin { kind, keys, merges, condition, probe_columns, build_columns, reusable };
    Ok(Node::over(vec![probe, build], Op::HashJoin(join)))
}

pub fn materialized(node: Node, reusable: bool) -> Node {
    node.under(Op::Materialize { columns: Vec::new(), reusable }, cost::EXPRESSION)
}
