//! Inlining of SQL functions: a call is replaced by the function's body, so that the planner sees through it.
//!
//! ```text
//! is_big(n) is SELECT n > 100                  WHERE is_big(total)   WHERE total > 100
//! of_user(u) is SELECT * FROM t WHERE id = u   FROM of_user(7)       FROM (SELECT * FROM t WHERE id = 7)
//! ```
//!
//! It is the last step in binding a statement that is to run. So a definition is recorded and deparsed with its calls, and a
//! plan is retired with the catalog that gave it the bodies. A call that cannot be inlined stays, and reports what is wrong
//! with it, such as a missing EXECUTE privilege, when it runs.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Object, Privileges, Routine, RoutineBody};
use functions::{Function, Volatility};
use ir::{
    Body, Change, Columns, Command, ComputedColumn, Expr, ExprKind, FromItem, IndexExprs, InsertSource, Query, Select,
    TableFunction, TableRef,
};
use syntax::ast;
use types::{Type, oid};

use crate::expr::LetBindings;
use crate::expr::volatility::declared_volatility;
use crate::typing::collate::retyped;
use crate::{Binder, Host, LookupMode, Variables};

/// How many functions deep a call is followed.
const MAX_DEPTH: usize = 16;
/// How many nodes inlining may make for one statement. Functions that each call the next twice would double it at each level.
const MAX_NODES: usize = 50_000;
/// What binding a body counts for among those, whether or not it is then used.
const NODES_PER_BODY: usize = 20;
/// An argument with more nodes than this is computed once, however often the body reads it.
const MAX_COPIED_NODES: usize = 20;

/// Inlines the calls in the keys and the predicate of an index, so that they compare equal to those of a statement.
pub fn inline_index_terms(host: &mut dyn Host, columns: &mut Columns, terms: &mut IndexExprs) -> Result<()> {
    Binder::continuing(host, columns, |binder| {
        let mut inliner = Inliner::new(binder);
        terms.keys.iter_mut().chain(&mut terms.predicate).try_for_each(|term| inliner.expr(term))
    })
}

impl Binder<'_> {
    pub(crate) fn inline_functions(&mut self, command: &mut Command) -> Result<()> {
        if !self.may_call_routines || self.is_for_deparser || self.is_trusted || self.procedure_at.is_some() {
            return Ok(());
        }
        let mut inliner = Inliner::new(self);
        command.for_each_expr_mut(&mut |expr| inliner.expr(expr))?;
        inliner.items_of_command(command)
    }

    /// The expression that is the whole body of a called function, with the arguments as its parameters.
    pub(crate) fn scalar_body(&mut self, call: &Expr) -> Result<Option<Expr>> {
        let Some((routine, args)) = self.sql_function(call) else { return Ok(None) };
        if routine.returns_set || call.ty.oid == oid::RECORD {
            return Ok(None);
        }
        // A body that reads a relation is not used, so it must leave no trace in the statement.
        let (denial, views) = (self.denial.clone(), self.views.len());
        let bound = self.body_query(&routine, args);
        self.denial = denial;
        self.views.truncate(views);
        let Some(query) = bound? else { return Ok(None) };
        let Body::Select(select) = &query.body else { return Ok(None) };
        let [target] = &select.targets[..] else { return Ok(None) };
        let bare = Select { targets: vec![target.clone()], ..Select::default() };
        if query != Query::of(Body::Select(Box::new(bare)), vec![target.id]) || has_subquery(&target.expr)? {
            return Ok(None);
        }
        let Some(body) = self.converted_result(vec![target.expr.clone()], call.ty)? else { return Ok(None) };
        let keeps_strictness = !routine.strict || (is_strict(&body)? && !uses(&body, args.len())?.contains(&0));
        Ok(keeps_strictness.then_some(body))
    }

    /// The function and the arguments of a call, if it runs SQL under the role and the settings of its caller.
    fn sql_function<'e>(&mut self, call: &'e Expr) -> Option<(Arc<Routine>, &'e [Expr])> {
        let ExprKind::Call { function, args } = &call.kind else { return None };
        if function.is_builtin() || call.ty.oid == oid::VOID {
            return None;
        }
        let routine = self.host.catalog().routine(function.oid)?;
        let is_plain = matches!(routine.body, RoutineBody::Text(_) | RoutineBody::Standard(_))
            && !routine.is_procedure
            && !routine.security_definer
            && routine.settings.is_empty();
        is_plain.then(|| (Arc::clone(routine), &args[..]))
    }

    /// Binds a body that is one query. That of a scalar function must have no FROM.
    fn body_query(&mut self, routine: &Routine, args: &[Expr]) -> Result<Option<Query>> {
        let arena = syntax::Arena::new();
        let (statement, lookup_mode) = match &routine.body {
            RoutineBody::Standard(statements) if let [sql] = &statements[..] => {
                (syntax::parse_routine_statement(&arena, &sql.text)?, LookupMode::Replaying(Arc::clone(sql)))
            }
            RoutineBody::Text(text)
                if let Ok(script) = syntax::parse(&arena, text)
                    && let [only] = script.statements =>
            {
                (only.statement, LookupMode::Normal)
            }
            _ => return Ok(None),
        };
        let ast::Statement::Query(query) = statement else { return Ok(None) };
        if !routine.returns_set && !matches!(query.body, ast::QueryBody::Select(select) if select.from.is_empty()) {
            return Ok(None);
        }
        debug_assert!(self.levels.is_empty(), "a body sees no column of its caller");
        let types = Vec::from_iter(args.iter().map(|arg| arg.ty));
        let (variables, parameters) =
            (self.variables.replace(Variables::of_call(routine, &types)?), self.parameters.take());
        let (bound, _) = self.with_lookup_mode(lookup_mode, true, |binder| binder.query(query));
        (self.variables, self.parameters) = (variables, parameters);
        unless_invalid(bound.map(|bound| bound.query))
    }

    /// What a function of this result type returns for a row of its query.
    fn converted_result(&mut self, row: Vec<Expr>, result: Type) -> Result<Option<Expr>> {
        let types = Vec::from_iter(row.iter().map(|value| value.ty));
        let (bound, _) = self.with_lookup_mode(LookupMode::Normal, true, |binder| {
            binder.in_level(|binder| binder.result_of(&types, result))
        });
        let Some(mut converted) = unless_invalid(bound)? else { return Ok(None) };
        substitute(&mut converted, &row)?;
        Ok(Some(converted))
    }
}

/// A fault in a body is left for the call to report. A cancel request, a time-out or a deadlock is reported at once.
fn unless_invalid<T>(bound: Result<T>) -> Result<Option<T>> {
    match bound {
        Err(error) if matches!(&error.code.as_str()[..2], "0A" | "22" | "3F" | "42") => Ok(None),
        bound => bound.map(Some).map_err(base::Error::without_offset),
    }
}

struct Inliner<'b, 'h> {
    binder: &'b mut Binder<'h>,
    /// The functions whose bodies are being inlined, outermost first. One that comes up again is recursive.
    open: Vec<Oid>,
    nodes: usize,
    /// The calls whose replacements define columns of their own. Equal calls share one, and so stay equal for GROUP BY.
    shared: Vec<(Expr, Expr)>,
    /// Whether a write or a row lock has been met.
    writes: bool,
}

impl<'b, 'h> Inliner<'b, 'h> {
    fn new(binder: &'b mut Binder<'h>) -> Self {
        Inliner { binder, open: Vec::new(), nodes: 0, shared: Vec::new(), writes: false }
    }

    fn query(&mut self, query: &mut Query) -> Result<()> {
        query.for_each_expr_mut(&mut |expr| self.expr(expr))?;
        self.items_of_query(query)
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        if let ExprKind::Subquery(subquery) = &mut expr.kind {
            self.query(&mut subquery.query)?;
        }
        expr.for_each_child_mut(&mut |child| self.expr(child))?;
        if let Some(body) = self.scalar(expr)? {
            *expr = body;
        }
        Ok(())
    }

    /// Visits what `for_each_expr` does not: the items of FROM, and the conditions that come from the catalog.
    fn items_of_command(&mut self, command: &mut Command) -> Result<()> {
        let write = match command {
            Command::Select(query) => return self.items_of_query(query),
            Command::Write(write) => write,
        };
        self.writes = true;
        write.with.iter_mut().try_for_each(|table| self.items_of_command(&mut table.command))?;
        write.checks.iter_mut().try_for_each(|check| self.expr(&mut check.condition))?;
        self.table(&mut write.old)?;
        match &mut write.change {
            Change::Insert { source: InsertSource::Query(query), .. } => self.items_of_query(query),
            Change::Insert { .. } => Ok(()),
            Change::Update { from, .. } | Change::Delete { using: from, .. } => {
                from.iter_mut().try_for_each(|item| self.item(item))
            }
            Change::Merge(merge) => self.item(&mut merge.source),
        }
    }

    fn items_of_query(&mut self, query: &mut Query) -> Result<()> {
        base::stack::check()?;
        query.with.iter_mut().try_for_each(|table| self.items_of_command(&mut table.command))?;
        match &mut query.body {
            Body::Values(_) => Ok(()),
            Body::Select(select) => select.from.iter_mut().try_for_each(|item| self.item(item)),
            Body::SetOperation(operation) => {
                operation.branches.iter_mut().try_for_each(|branch| self.items_of_query(&mut branch.query))
            }
        }
    }

    fn item(&mut self, item: &mut FromItem) -> Result<()> {
        base::stack::check()?;
        match item {
            FromItem::Table(table) => self.table(table)?,
            FromItem::Cte { .. } => {}
            FromItem::Subquery { query, .. } => self.items_of_query(query)?,
            FromItem::Join(join) => {
                self.item(&mut join.left)?;
                self.item(&mut join.right)?;
            }
            FromItem::Functions(functions) => {
                if let ([only], None) = (&functions.calls[..], functions.ordinality)
                    && let Some(query) = self.set_returning(only)?
                {
                    *item = FromItem::Subquery { query: Box::new(query), alias: functions.alias.clone() };
                }
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &mut TableRef) -> Result<()> {
        self.writes |= table.lock.is_some();
        table.policies.iter_mut().chain(&mut table.barrier).try_for_each(|condition| self.expr(condition))
    }

    /// Whether a body may be looked into. If so, that is counted against the limit.
    fn may_enter(&mut self, routine: &Arc<Routine>) -> Result<bool> {
        if self.open.contains(&routine.oid) || self.open.len() == MAX_DEPTH || self.nodes > MAX_NODES {
            return Ok(false);
        }
        self.binder.host.yield_point()?;
        self.nodes += NODES_PER_BODY;
        let (role, object) = (self.binder.host.role(), Object::Routine(Arc::clone(routine)));
        Ok(self.binder.host.catalog().require(role, &object, Privileges::EXECUTE).is_ok())
    }

    fn within(&mut self, routine: &Routine, visit: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // The parameters of a body are not those of its caller, so calls that look equal in the two are not.
        let outer = std::mem::take(&mut self.shared);
        self.open.push(routine.oid);
        let outcome = visit(self);
        self.open.pop();
        self.shared = outer;
        outcome
    }

    /// What can take the place of a call of a scalar function.
    fn scalar(&mut self, call: &Expr) -> Result<Option<Expr>> {
        let Some((routine, args)) = self.binder.sql_function(call) else { return Ok(None) };
        if let Some((_, known)) = self.shared.iter().find(|(earlier, _)| earlier == call) {
            self.nodes += size(known)?;
            return Ok(Some(known.clone()));
        }
        if routine.returns_set || self.will_be_folded(call)? || !self.may_enter(&routine)? {
            return Ok(None);
        }
        let Some(mut body) = self.binder.scalar_body(call)? else { return Ok(None) };
        self.within(&routine, |inliner| inliner.expr(&mut body))?;
        if declared_volatility(&body)? > called(call).volatility {
            return Ok(None);
        }
        let (mut held, mut values) = (LetBindings::default(), Vec::new());
        for (arg, count) in args.iter().zip(uses(&body, args.len())?) {
            if count > 1 && !is_cheap(arg)? {
                let id = self.binder.columns.add("argument", arg.ty);
                held.push(id, arg.clone());
                values.push(Expr::column(id, arg.ty));
            } else {
                values.push(arg.clone());
            }
        }
        substitute(&mut body, &values)?;
        let body = typed_as(held.around(body), call.ty);
        self.nodes += size(&body)?;
        if defines_columns(&body)? {
            // The key of an index is bound apart from the statement, and would define other columns.
            if self.is_in_a_key(&routine) {
                return Ok(None);
            }
            self.shared.push((call.clone(), body.clone()));
        }
        Ok(Some(body))
    }

    /// Whether the planner will compute the call. Its body might not fold as far, since no cast through text does.
    fn will_be_folded(&self, call: &Expr) -> Result<bool> {
        let parameters_are_literals = self.open.is_empty() && self.binder.parameterizer.is_active();
        let varies = any_node(call, |node| match node.kind {
            ExprKind::Column(_) | ExprKind::Subquery(_) | ExprKind::CastViaText(_) => true,
            ExprKind::Param(_) => !parameters_are_literals,
            ExprKind::Call { function, .. } => function.volatility != Volatility::Immutable,
            _ => false,
        })?;
        Ok(!varies)
    }

    /// Whether an index or a partition key may call the function.
    fn is_in_a_key(&mut self, routine: &Routine) -> bool {
        let catalog = self.binder.host.catalog();
        catalog.dependents_of(routine.oid).any(|user| {
            catalog.index(user).is_some() || catalog.table(user).is_some_and(|table| table.is_partitioned())
        })
    }

    /// The subquery that can take the place of a set-returning function in FROM.
    fn set_returning(&mut self, function: &TableFunction) -> Result<Option<Query>> {
        let Some((routine, args)) = self.binder.sql_function(&function.call) else { return Ok(None) };
        // A volatile function takes snapshots of its own, and a strict one gives no rows for a NULL.
        if !routine.returns_set || routine.strict || called(&function.call).volatility == Volatility::Volatile {
            return Ok(None);
        }
        for arg in args {
            if has_subquery(arg)? || declared_volatility(arg)? == Volatility::Volatile || calls_routine(arg)? {
                return Ok(None);
            }
        }
        if !self.may_enter(&routine)? {
            return Ok(None);
        }
        let (denial, views) = (self.binder.denial.clone(), self.binder.views.len());
        let query = self.subquery(&routine, args, function)?;
        if query.is_none() {
            self.binder.denial = denial;
            self.binder.views.truncate(views);
        }
        Ok(query)
    }

    fn subquery(&mut self, routine: &Routine, args: &[Expr], function: &TableFunction) -> Result<Option<Query>> {
        let Some(mut body) = self.binder.body_query(routine, args)? else { return Ok(None) };
        let outer = std::mem::take(&mut self.writes);
        self.within(routine, |inliner| inliner.query(&mut body))?;
        // A function that is not volatile may not write, which the call reports.
        if std::mem::replace(&mut self.writes, outer) {
            return Ok(None);
        }
        body.for_each_expr_mut(&mut |expr| {
            substitute(expr, args)?;
            size(expr).map(|nodes| self.nodes += nodes)
        })?;
        let row = body.output.iter().map(|&id| self.binder.columns.read(id)).collect();
        let Some(result) = self.binder.converted_result(row, function.call.ty)? else { return Ok(None) };
        let values = match &result.strip_relabel().kind {
            _ if !function.expands => vec![result],
            ExprKind::Row(fields) => fields.clone(),
            // The fields of an anonymous record are checked as the function runs.
            ExprKind::Column(_) if result.ty.oid != oid::RECORD => {
                let field = |(position, &id)| {
                    let kind = ExprKind::Field { record: Box::new(result.clone()), position };
                    Expr::new(kind, self.binder.columns[id].ty)
                };
                function.columns.iter().enumerate().map(field).collect()
            }
            _ => return Ok(None),
        };
        debug_assert_eq!(values.len(), function.columns.len());
        let target = |(&id, value)| ComputedColumn { id, expr: typed_as(value, self.binder.columns[id].ty) };
        let targets = function.columns.iter().zip(values).map(target).collect();
        let from = vec![FromItem::Subquery { query: Box::new(body), alias: routine.name.clone() }];
        let select = Select { from, targets, ..Select::default() };
        Ok(Some(Query::of(Body::Select(Box::new(select)), function.columns.clone())))
    }
}

fn called(call: &Expr) -> &'static Function {
    let ExprKind::Call { function, .. } = call.kind else { unreachable!("only a call is inlined") };
    function
}

/// Gives a value the modifier and the collation that the call had.
fn typed_as(value: Expr, ty: Type) -> Expr {
    if value.ty == ty { collated_as(value, ty) } else { retyped(value, ty) }
}

fn collated_as(value: Expr, ty: Type) -> Expr {
    if value.ty.derivation().collation() == ty.derivation().collation() { value } else { retyped(value, ty) }
}

/// Puts values in place of the parameters. Any parameters within those values are the caller's, and stay.
fn substitute(expr: &mut Expr, values: &[Expr]) -> Result<()> {
    match &mut expr.kind {
        &mut ExprKind::Param(position) => {
            *expr = collated_as(values[position].clone(), expr.ty);
            return Ok(());
        }
        ExprKind::Subquery(subquery) => subquery.query.for_each_expr_mut(&mut |inner| substitute(inner, values))?,
        _ => {}
    }
    expr.for_each_child_mut(&mut |child| substitute(child, values))
}

/// How often a body reads each parameter.
fn uses(body: &Expr, parameters: usize) -> Result<Vec<usize>> {
    let mut counts = vec![0; parameters];
    body.walk(&mut |node| {
        if let ExprKind::Param(position) = node.kind {
            counts[position] += 1;
        }
        Ok(())
    })?;
    Ok(counts)
}

fn count_nodes(expr: &Expr, test: impl Fn(&Expr) -> bool) -> Result<usize> {
    let mut count = 0;
    expr.walk(&mut |node| {
        count += usize::from(test(node));
        Ok(())
    })?;
    Ok(count)
}

fn size(expr: &Expr) -> Result<usize> {
    count_nodes(expr, |_| true)
}

fn any_node(expr: &Expr, test: impl Fn(&Expr) -> bool) -> Result<bool> {
    Ok(count_nodes(expr, test)? > 0)
}

fn has_subquery(expr: &Expr) -> Result<bool> {
    any_node(expr, |node| matches!(node.kind, ExprKind::Subquery(_)))
}

fn calls_routine(expr: &Expr) -> Result<bool> {
    any_node(expr, |node| matches!(node.kind, ExprKind::Call { function, .. } if !function.is_builtin()))
}

/// Whether an argument may be computed once for each time that it is read.
fn is_cheap(arg: &Expr) -> Result<bool> {
    Ok(size(arg)? <= MAX_COPIED_NODES
        && !has_subquery(arg)?
        && !calls_routine(arg)?
        && declared_volatility(arg)? != Volatility::Volatile)
}

/// Whether an expression has columns of its own that folding does not remove.
fn defines_columns(expr: &Expr) -> Result<bool> {
    any_node(expr, |node| match &node.kind {
        ExprKind::Let { value, .. } => value.as_column().is_none(),
        kind => matches!(kind, ExprKind::CastArray { .. }),
    })
}

/// Whether a NULL anywhere in an expression makes the whole NULL.
fn is_strict(expr: &Expr) -> Result<bool> {
    let may_absorb_null = |node: &Expr| match node.kind {
        ExprKind::Call { function, .. } => !function.strict,
        ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Not(_) | ExprKind::Field { .. } => false,
        ExprKind::Relabel(_) | ExprKind::CastViaText(_) | ExprKind::ApplyTypmod { .. } => false,
        _ => true,
    };
    Ok(!any_node(expr, may_absorb_null)?)
}
