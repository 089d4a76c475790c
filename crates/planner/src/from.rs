//! Flattens FROM and WHERE into sources and conditions.

use base::{Result, bail};
use functions::Comparison;
use ir::{Body, ColumnId, Expr, ExprKind, FromItem, Join, Quantifier, Query, SubqueryKind, TableFunction, TableRef};
use storage::LockMode;
use types::Value;

use crate::analyze::{ColumnSet, columns_of, conjuncts, is_volatile, reads, rejects_nulls};
use crate::derived::{has_effects, plain_select};
use crate::plan::{JoinKind, Node, Op, Recheck};
use crate::with::Common;
use crate::{Planner, cost};

/// Bounds the depth of a plan, and the time that ordering its joins takes.
const MAX_SOURCES: usize = 1000;

/// The cross product of some sources, restricted by conditions. A source reads only those before it.
#[derive(Default)]
pub struct Scope {
    pub sources: Vec<Source>,
    pub conditions: Vec<Expr>,
    /// Conditions that may become joins, not yet prepared. See [`Planner::settle_subqueries`].
    pub subqueries: Vec<Expr>,
}

pub enum Source {
    Table(TableRef),
    Derived(Box<Query>),
    Planned(Box<Node>),
    /// The right side of a left, semi- or anti-join. The left side is whichever sources it reads, so it can be joined
    /// at any point after those.
    Attached(JoinKind, Box<Operand>, Vec<Expr>),
    Full(Box<[Operand; 2]>, Vec<Expr>),
}

/// One side of an outer join.
#[derive(Default)]
pub struct Operand {
    pub scope: Scope,
    /// To be true in its rows.
    pub presence: Option<ColumnId>,
}

impl Source {
    pub fn defined(&self) -> ColumnSet {
        defined_by(std::slice::from_ref(self))
    }

    pub fn single() -> Source {
        Source::Planned(Box::new(Node::leaf(Op::Single, 1.0, cost::SCANNED_ROW)))
    }
}

fn defined_by(sources: &[Source]) -> ColumnSet {
    let (mut columns, mut pending) = (Vec::new(), Vec::from_iter(sources));
    while let Some(source) = pending.pop() {
        let operands = match source {
            Source::Attached(_, operand, _) => std::slice::from_ref(&**operand),
            Source::Full(operands, _) => &operands[..],
            _ => &[],
        };
        pending.extend(operands.iter().flat_map(|operand| &operand.scope.sources));
        match source {
            Source::Table(table) => columns.extend(columns_of(table)),
            Source::Derived(query) => columns.extend(&query.output),
            Source::Planned(node) => columns.extend(node.defined()),
            Source::Attached(..) | Source::Full(..) => {
                columns.extend(operands.iter().filter_map(|operand| operand.presence))
            }
        }
    }
    columns.into_iter().collect()
}

pub fn function_rows(calls: &[TableFunction]) -> f64 {
    let rows = |function: &TableFunction| match &function.call.kind {
        ExprKind::Call { function: called, args } if function.call.is_set_returning() => {
            match (called.name, &args.iter().map(Expr::as_const).collect::<Vec<_>>()[..]) {
                ("generate_series", &[Some(&Value::Int(first)), Some(&Value::Int(last))]) => {
                    last as f64 - first as f64 + 1.0
                }
                ("unnest", [_]) => cost::array_length(&args[0]),
                _ => cost::FUNCTION_ROWS,
            }
        }
        _ => 1.0,
    };
    calls.iter().map(rows).fold(1.0, f64::max)
}

impl Scope {
    pub fn of(source: Source, conditions: Vec<Expr>) -> Scope {
        Scope { sources: vec![source], conditions, subqueries: Vec::new() }
    }

    pub fn defined(&self) -> ColumnSet {
        defined_by(&self.sources)
    }

    /// Makes a left join an inner one if a condition would drop every row that it pads with NULLs.
    pub fn reduce_outer_joins(&mut self) {
        // From the last to the first, since a join's condition may reject the NULLs of an earlier one.
        let mut at = self.sources.len();
        while let Some(next) = at.checked_sub(1) {
            at = next;
            let Source::Attached(JoinKind::Left, operand, on) = &mut self.sources[at] else { continue };
            let nullable = operand.scope.defined();
            if operand.presence.is_none() && self.conditions.iter().any(|condition| rejects_nulls(condition, &nullable))
            {
                self.conditions.append(on);
                let inner = std::mem::take(&mut operand.scope.sources);
                let count = inner.len();
                self.sources.splice(at..=at, inner);
                at += count;
            }
        }
    }

    /// The tables under FOR UPDATE or its kin. None is on the nullable side of a join.
    pub fn locked_tables(&self) -> impl Iterator<Item = &TableRef> {
        self.sources.iter().filter_map(|source| match source {
            Source::Table(table) if table.lock.is_some() && table.table.tree().is_some() => Some(table),
            _ => None,
        })
    }

    /// The steps that judge a row again once the `changed` columns have new values.
    pub fn recheck(&self, changed: &mut ColumnSet) -> Result<Vec<Recheck>> {
        let mut steps = Vec::new();
        for source in &self.sources {
            if let Source::Attached(_, _, on) = source
                && let Some(on) = Expr::conjunction(on.clone())
                && !reads(&on)?.is_disjoint(changed)
            {
                let nullable = source.defined();
                changed.extend(&nullable);
                steps.push(Recheck::NullUnless(on, nullable.into_iter().collect()));
            }
        }
        let tables =
            self.sources.iter().filter_map(|source| if let Source::Table(table) = source { Some(table) } else { None });
        for condition in tables.flat_map(|table| table.policies.iter().chain(&table.barrier)).chain(&self.conditions) {
            if !reads(condition)?.is_disjoint(changed) && !self.follows_row(condition) {
                steps.push(Recheck::Require(condition.clone()));
            }
        }
        Ok(steps)
    }

    /// Whether a condition on a `ctid` goes on holding when the row is updated: WHERE CURRENT OF, or a bound of a range.
    fn follows_row(&self, condition: &Expr) -> bool {
        let Some((comparison, left, right)) = condition.comparison() else { return false };
        let is_row_id = |side: &Expr| {
            self.sources.iter().any(|it| matches!(it, Source::Table(table) if side.as_column() == Some(table.row_id)))
        };
        match comparison {
            Comparison::Eq => crate::analyze::called(right).is_some_and(|it| it.name == ir::CURRENT_OF),
            _ => comparison != Comparison::Ne && (is_row_id(left) || is_row_id(right)),
        }
    }

    /// The operand's own conditions join `on`, from where those that read nothing else return to it later.
    pub fn attach(&mut self, kind: JoinKind, mut operand: Operand, mut on: Vec<Expr>) {
        on.splice(..0, std::mem::take(&mut operand.scope.conditions));
        if operand.scope.sources.is_empty() {
            operand.scope.sources.push(Source::single());
        }
        self.sources.push(Source::Attached(kind, Box::new(operand), on));
    }
}

/// The subquery that a condition tests, and whether it does so under NOT.
fn tested_subquery(condition: &Expr) -> Option<(&ir::Subquery, bool)> {
    let (test, negated) = if let ExprKind::Not(test) = &condition.kind { (&**test, true) } else { (condition, false) };
    let ExprKind::Subquery(subquery) = &test.kind else { return None };
    let is_in = matches!(subquery.kind, SubqueryKind::Quantified { quantifier: Quantifier::Any, .. });
    (subquery.kind == SubqueryKind::Exists || (is_in && !negated)).then_some((subquery, negated))
}

/// Moves what all arms of an OR require out in front of it, where it can serve as a join's key or lead an index scan.
fn factor(condition: Expr, found: &mut Vec<Expr>) -> Result<()> {
    let ExprKind::Or(arms) = &condition.kind else {
        found.push(condition);
        return Ok(());
    };
    let is_common = |part: &&Expr| arms[1..].iter().all(|arm| arm.conjuncts().any(|other| other == *part));
    let common: Vec<_> = arms[0].conjuncts().filter(is_common).cloned().collect();
    if common.is_empty() || is_volatile(&condition)? {
        found.push(condition);
        return Ok(());
    }
    let rest = |arm: &Expr| Expr::conjunction(arm.conjuncts().filter(|part| !common.contains(part)).cloned().collect());
    let rest = arms.iter().map(rest).collect::<Option<Vec<_>>>();
    found.extend(common);
    found.extend(rest.map(|arms| Expr::new(ExprKind::Or(arms), condition.ty)));
    Ok(())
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
        let mut plain = filter.map(conjuncts).unwrap_or_default();
        scope.subqueries.extend(plain.extract_if(.., |condition| tested_subquery(condition).is_some()));
        scope.conditions.extend(self.conditions(Expr::conjunction(plain))?);
        Ok(())
    }

    pub(crate) fn conditions(&mut self, filter: Option<Expr>) -> Result<Vec<Expr>> {
        let (prepared, mut found) = (filter.map(|filter| self.prepare(filter)).transpose()?, Vec::new());
        prepared.into_iter().flat_map(conjuncts).try_for_each(|condition| factor(condition, &mut found))?;
        Ok(found)
    }

    /// Ends the flattening: IN and EXISTS become semi- and anti-joins, or else ordinary conditions. They must stay those
    /// if the scope's rows are `rechecked` after a concurrent update.
    pub(crate) fn settle_subqueries(&mut self, scope: &mut Scope, rechecked: bool) -> Result<()> {
        if scope.subqueries.is_empty() {
            return Ok(());
        }
        let may_join = !rechecked && !scope.sources.is_empty() && scope.locked_tables().next().is_none();
        let local = scope.defined();
        for condition in std::mem::take(&mut scope.subqueries) {
            let mut reads_scope = false;
            condition.walk(&mut |node| {
                reads_scope |=
                    node.as_column().is_some_and(|id| local.contains(&id) || self.parts.replacements.contains_key(&id));
                Ok(())
            })?;
            match tested_subquery(&condition) {
                Some((ir::Subquery { kind, query }, negated))
                    if may_join
                        && reads_scope
                        && (*kind != SubqueryKind::Exists || plain_select(query).is_some())
                        && !is_volatile(&condition)?
                        && !has_effects(query)? =>
                {
                    self.semi_join(kind.clone(), query.clone(), negated, scope)?;
                }
                _ => scope.conditions.extend(self.conditions(Some(condition))?),
            }
        }
        Ok(())
    }

    fn semi_join(&mut self, kind: SubqueryKind, mut query: Query, negated: bool, scope: &mut Scope) -> Result<()> {
        let mut inner = Operand::default();
        let test = if let SubqueryKind::Quantified { test, .. } = kind { Some(test) } else { None };
        if let (None, Body::Select(select)) = (&test, &mut query.body) {
            self.flatten(std::mem::take(&mut select.from), select.filter.take(), &mut inner.scope, false)?;
        } else {
            self.add_item(
                FromItem::Subquery { query: Box::new(query), alias: String::new() },
                &mut inner.scope,
                false,
            )?;
        }
        self.settle_subqueries(&mut inner.scope, false)?;
        let on = self.conditions(test)?;
        scope.attach(if negated { JoinKind::Anti } else { JoinKind::Semi }, inner, on);
        Ok(())
    }

    fn add_item(&mut self, item: FromItem, scope: &mut Scope, nullable: bool) -> Result<()> {
        base::stack::check()?;
        let source = match item {
            FromItem::Table(mut table) => {
                self.use_virtual_columns(&table, nullable)?;
                self.prepare_policies(&mut table)?;
                self.parts.writes |= table.lock.is_some();
                self.use_table(&table, if table.lock.is_some() { LockMode::RowShare } else { LockMode::Read })?;
                Source::Table(table)
            }
            FromItem::Subquery { query, .. } if self.can_merge(&query, nullable)? => {
                return self.merge(*query, scope, nullable);
            }
            FromItem::Subquery { query, .. } => Source::Derived(query),
            FromItem::Cte { number, columns, alias, .. } => match self.parts.common_tables[&number].clone() {
                Common::Shared { index, rows } => {
                    Source::Planned(Box::new(self.common_scan(index, rows, columns, alias)))
                }
                Common::Inline(query) => {
                    let output = query.output.clone();
                    self.add_item(FromItem::Subquery { query, alias }, scope, nullable)?;
                    for (column, inner) in columns.into_iter().zip(output) {
                        let expr = self.prepare(self.columns.read(inner))?;
                        self.parts.replacements.insert(column, expr);
                    }
                    return Ok(());
                }
            },
            FromItem::Functions(mut functions) => {
                functions.calls.iter_mut().try_for_each(|function| self.prepare_in_place(&mut function.call))?;
                let rows = function_rows(&functions.calls);
                Source::Planned(Box::new(Node::leaf(Op::Functions(functions), rows, rows * cost::SCANNED_ROW)))
            }
            FromItem::Join(join) => return self.add_join(*join, scope, nullable),
        };
        self.parts.sources += 1;
        if self.parts.sources > MAX_SOURCES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a statement can have at most {MAX_SOURCES} items in its FROM clauses");
        }
        scope.sources.push(source);
        Ok(())
    }

    fn add_join(&mut self, join: Join, scope: &mut Scope, nullable: bool) -> Result<()> {
        let Join { kind, left, right, condition, presence, .. } = join;
        let (kept, padded, presence) = match kind {
            ir::JoinKind::Inner => return self.flatten(vec![left, right], condition, scope, nullable),
            ir::JoinKind::Left => (left, right, presence[1]),
            ir::JoinKind::Right => (right, left, presence[0]),
            ir::JoinKind::Full => {
                let operands = [self.nullable_operand(left, presence[0])?, self.nullable_operand(right, presence[1])?];
                scope.sources.push(Source::Full(Box::new(operands), self.conditions(condition)?));
                return Ok(());
            }
        };
        self.add_item(kept, scope, nullable)?;
        if scope.sources.is_empty() {
            scope.sources.push(Source::single());
        }
        let operand = self.nullable_operand(padded, presence)?;
        scope.attach(JoinKind::Left, operand, self.conditions(condition)?);
        Ok(())
    }

    fn nullable_operand(&mut self, item: FromItem, presence: Option<ColumnId>) -> Result<Operand> {
        let mut scope = Scope::default();
        self.add_item(item, &mut scope, true)?;
        self.settle_subqueries(&mut scope, false)?;
        Ok(Operand { scope, presence: presence.filter(|&column| self.columns.is_used(column)) })
    }
}
