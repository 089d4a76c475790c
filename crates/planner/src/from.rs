//! Flattens FROM and WHERE into sources and conditions, merging simple subqueries into their parent.

use base::{Result, bail};
use ir::{Body, Distinct, Expr, FromItem, Join, JoinKind, Query, TableRef};
use storage::LockMode;

use crate::analyze::{ColumnSet, columns_of, conjuncts, is_volatile, reads, rejects_nulls};
use crate::plan::{FunctionScan, Node, Op, Recheck};
use crate::{Planner, cost};

/// Bounds the depth of a plan, and the time that ordering its joins takes.
const MAX_SOURCES: usize = 1000;

/// The cross product of some sources, restricted by conditions.
#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    pub conditions: Vec<Expr>,
}

pub enum Source {
    Table(TableRef),
    Planned(Box<Node>),
    Outer(Box<OuterJoin>),
}

/// `kind` is `Left` or `Full`.
pub struct OuterJoin {
    pub kind: JoinKind,
    pub left: Scope,
    pub right: Scope,
    pub on: Vec<Expr>,
}

impl Source {
    pub fn defined(&self) -> ColumnSet {
        defined_by(std::slice::from_ref(self))
    }
}

fn defined_by(sources: &[Source]) -> ColumnSet {
    let (mut columns, mut pending) = (Vec::new(), Vec::from_iter(sources));
    while let Some(source) = pending.pop() {
        match source {
            Source::Table(table) => columns.extend(columns_of(table)),
            Source::Planned(node) => columns.extend(node.defined()),
            Source::Outer(join) => pending.extend(join.left.sources.iter().chain(&join.right.sources)),
        }
    }
    columns.into_iter().collect()
}

impl Scope {
    pub fn defined(&self) -> ColumnSet {
        defined_by(&self.sources)
    }

    /// Makes a left join an inner one if a condition would drop every row that it pads with NULLs.
    pub fn reduce_outer_joins(&mut self) {
        let is_reducible = |source: &Source, conditions: &[Expr]| match source {
            Source::Outer(join) if join.kind == JoinKind::Left => {
                let nullable = join.right.defined();
                conditions.iter().any(|condition| rejects_nulls(condition, &nullable))
            }
            _ => false,
        };
        while let Some(at) = self.sources.iter().position(|source| is_reducible(source, &self.conditions)) {
            let Source::Outer(join) = self.sources.remove(at) else { unreachable!("only a join is reducible") };
            let OuterJoin { left, right, on, .. } = *join;
            self.sources.splice(at..at, left.sources.into_iter().chain(right.sources));
            self.conditions.extend(left.conditions.into_iter().chain(right.conditions).chain(on));
        }
    }

    /// The tables under FOR UPDATE or its kin. None is on the nullable side of a join.
    pub fn locked_tables(&self) -> Vec<TableRef> {
        let of_source = |source: &Source| match source {
            Source::Table(table) if table.lock.is_some() && table.table.tree().is_some() => vec![table.clone()],
            Source::Outer(join) => join.left.locked_tables(),
            _ => Vec::new(),
        };
        self.sources.iter().flat_map(of_source).collect()
    }

    /// Adds the steps that judge a row again once the `changed` columns have new values.
    pub fn add_recheck(&self, changed: &mut ColumnSet, steps: &mut Vec<Recheck>) -> Result<()> {
        base::stack::check()?;
        for source in &self.sources {
            let Source::Outer(join) = source else { continue };
            join.left.add_recheck(changed, steps)?;
            if let Some(on) = Expr::all(join.on.clone())
                && !reads(&on)?.is_disjoint(changed)
            {
                let nullable = join.right.defined();
                changed.extend(&nullable);
                steps.push(Recheck::NullUnless(on, nullable.into_iter().collect()));
            }
        }
        for condition in &self.conditions {
            if !reads(condition)?.is_disjoint(changed) {
                steps.push(Recheck::Require(condition.clone()));
            }
        }
        Ok(())
    }
}

impl Planner<'_> {
    /// `nullable` if an outer join above can null the scope's columns.
    pub(crate) fn flatten(
        &mut self,
        from: Vec<FromItem>,
        filter: Option<Expr>,
        scope: &mut Scope,
        nullable: bool,
    ) -> Result<()> {
        from.into_iter().try_for_each(|item| self.add_item(item, scope, nullable))?;
        scope.conditions.extend(self.conditions(filter)?);
        Ok(())
    }

    pub(crate) fn conditions(&mut self, filter: Option<Expr>) -> Result<Vec<Expr>> {
        Ok(filter.map(|filter| self.prepare(filter)).transpose()?.map(conjuncts).unwrap_or_default())
    }

    fn add_item(&mut self, item: FromItem, scope: &mut Scope, nullable: bool) -> Result<()> {
        base::stack::check()?;
        let source = match item {
            FromItem::Table(table) => {
                self.writes |= table.lock.is_some();
                let mode = if table.lock.is_some() { LockMode::RowShare } else { LockMode::AccessShare };
                self.use_table(&table.table, mode)?;
                Source::Table(table)
            }
            FromItem::Subquery { query, .. } if self.can_merge(&query, nullable)? => return self.merge(*query, scope),
            FromItem::Subquery { query, .. } => Source::Planned(Box::new(self.plan_subquery_in_from(*query)?)),
            FromItem::Function { function, args, columns, ordinality, alias } => {
                let rows = if matches!(function.body, functions::Body::Set(_)) { cost::FUNCTION_ROWS } else { 1.0 };
                let scan = FunctionScan { function, args: self.prepare_all(args)?, columns, ordinality, alias };
                Source::Planned(Box::new(Node::leaf(Op::Function(scan), rows, rows * cost::SCANNED_ROW)))
            }
            FromItem::Join(join) => {
                let Join { kind, left, right, condition } = *join;
                if kind == JoinKind::Inner {
                    return self.flatten(vec![left, right], condition, scope, nullable);
                }
                let (mut first, mut second) = (Scope::default(), Scope::default());
                self.add_item(left, &mut first, nullable || kind != JoinKind::Left)?;
                self.add_item(right, &mut second, nullable || kind != JoinKind::Right)?;
                let on = self.conditions(condition)?;
                Source::Outer(Box::new(match kind {
                    JoinKind::Right => OuterJoin { kind: JoinKind::Left, left: second, right: first, on },
                    _ => OuterJoin { kind, left: first, right: second, on },
                }))
            }
        };
        self.sources += 1;
        if self.sources > MAX_SOURCES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a statement can have at most {MAX_SOURCES} items in its FROM clauses");
        }
        scope.sources.push(source);
        Ok(())
    }

    /// Takes over a subquery's sources and conditions. Its columns come to stand for their expressions.
    fn merge(&mut self, query: Query, scope: &mut Scope) -> Result<()> {
        let Body::Select(select) = query.body else { unreachable!("only a SELECT is merged") };
        self.flatten(select.from, select.filter, scope, false)?;
        for target in select.targets {
            let expr = self.prepare(target.expr)?;
            self.replacements.insert(target.id, expr);
        }
        Ok(())
    }

    /// Plans a subquery so that it defines its own output columns, which an outer join may then null.
    fn plan_subquery_in_from(&mut self, query: Query) -> Result<Node> {
        let declared = query.output.clone();
        let (node, output) = self.plan_query(query)?;
        let defined = node.defined();
        let mut copies = Vec::new();
        for (id, actual) in declared.into_iter().zip(output) {
            if !defined.contains(&actual) {
                self.replacements.remove(&id);
                copies.push(ir::Computed { id, expr: self.columns.read(actual) });
            }
        }
        Ok(node.project(copies))
    }

    fn can_merge(&self, query: &Query, nullable: bool) -> Result<bool> {
        let Body::Select(select) = &query.body else { return Ok(false) };
        let is_plain = query.order_by.is_empty()
            && query.limit.is_none()
            && query.offset.is_none()
            && select.grouping.is_none()
            && select.distinct == Distinct::No;
        if nullable || !is_plain {
            return Ok(false);
        }
        // Each use of a column gets a copy of its expression. Copies of copies could grow without bound.
        let is_leaf = |expr: &Expr| expr.as_column().is_some() || expr.as_const().is_some();
        let is_nested = select.from.iter().any(|item| !matches!(item, FromItem::Table(_)));
        for target in select.targets.iter().filter(|target| !is_leaf(&target.expr)) {
            let mut copies_again = is_nested;
            target.expr.walk(&mut |node| {
                copies_again |= node.as_column().and_then(|id| self.replacements.get(&id)).is_some_and(|e| !is_leaf(e));
                Ok(())
            })?;
            if copies_again || select.from.is_empty() || is_volatile(&target.expr)? {
                return Ok(false);
            }
        }
        select.filter.as_ref().map_or(Ok(true), |filter| is_volatile(filter).map(|volatile| !volatile))
    }
}
