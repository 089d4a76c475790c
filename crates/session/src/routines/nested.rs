//! Statements that run within another, for routines, triggers and foreign keys: what PostgreSQL calls the SPI.

use std::sync::Arc;

use base::{Error, Oid, Result, bail};
use binder::Callee;
use commands::{BindingVersion, CallFrame, CursorOptions, Description, NestedStatement};
use executor::{Row, Sink};
use expr::Formula;
use storage::LockTag;
use syntax::ast::FetchDirection;
use syntax::{Arena, ast};
use types::{Append, Type, Value};

use crate::Completion;
use crate::context::Context;
use crate::plans::{ExecutionState, MAX_CACHED_TEXT_BYTES, PlanHandle};
use crate::protocol::outcome::StartedStatement;
use crate::protocol::simple::{depends_on_text, plan_shape};
use crate::protocol::statement::require_same_types;

struct Prepared {
    /// `None` if it serves only once.
    stamp: Option<BindingVersion>,
    outline: Description,
    method: Method,
    /// Whether it is in a routine that is not volatile, and yet may call a volatile function.
    has_effects: bool,
}

enum Method {
    /// It is parsed each time that it runs.
    Utility,
    /// It reads no table and calls no routine, so it needs no snapshot.
    Formula(Box<BoundFormula>),
    /// With the tables whose row ids follow its columns.
    Plan(Box<PlanHandle>, Vec<Oid>),
    /// The plan gives the arguments.
    Call(Box<PlanHandle>, Callee),
}

struct BoundFormula {
    expr: ir::Expr,
    columns: usize,
    /// Made when it first runs here. PL/pgSQL compiles most of its own.
    compiled: Option<Formula>,
}

impl BoundFormula {
    fn compute(&mut self, cx: &mut Context, values: &[Value]) -> Result<Value> {
        let formula = match &mut self.compiled {
            Some(formula) => formula,
            None => self.compiled.insert(Formula::new(&self.expr, self.columns, values.len())?),
        };
        formula.compute(cx, values.iter())
    }
}

fn prepared(statement: &mut NestedStatement) -> Option<&mut Prepared> {
    statement.prepared.as_mut()?.downcast_mut()
}

/// Whether a query is a SELECT of one value, and has no other part.
fn is_bare(query: &ir::Query) -> bool {
    let ir::Body::Select(select) = &query.body else { return false };
    select.targets.len() == 1
        && query.output.len() == 1
        && query.with.is_empty()
        && query.limit.is_none()
        && query.offset.is_none()
        && select.from.is_empty()
        && select.filter.is_none()
        && select.grouping.is_none()
        && select.windows.is_empty()
        && select.set_returning_calls.is_empty()
}

/// The value of a bare SELECT that has no subquery.
fn formula_of(statement: &ir::Statement) -> Option<&ir::Expr> {
    let ir::Command::Select(query) = &statement.command else { return None };
    let ir::Body::Select(select) = &query.body else { return None };
    let [only] = &select.targets[..] else { return None };
    let mut has_subquery = false;
    let walked = only.expr.walk(&mut |node| {
        has_subquery |= matches!(node.kind, ir::ExprKind::Subquery(_));
        Ok(())
    });
    (is_bare(query) && walked.is_ok() && !has_subquery).then_some(&only.expr)
}

fn calls_volatile(expr: &mut ir::Expr) -> Result<bool> {
    let mut found = false;
    expr.walk_mut(&mut |node| {
        match &mut node.kind {
            ir::ExprKind::Call { function, .. } => found |= function.varies_within_statement(),
            ir::ExprKind::Subquery(it) => {
                it.query.for_each_expr_mut(&mut |inner| calls_volatile(inner).map(|it| found |= it))?
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(found)
}

/// If a bare SELECT appends to its target variable, makes it select only the piece to append.
fn split_append(statement: &mut ir::Statement, nested: &NestedStatement) -> Option<Append> {
    let ir::Command::Select(query) = &mut statement.command else { return None };
    if nested.targets.is_empty() || !is_bare(query) || !query.order_by.is_empty() {
        return None;
    }
    let ir::Body::Select(select) = &mut query.body else { return None };
    if select.distinct != ir::Distinct::No {
        return None;
    }
    let target_type = |number| nested.targets.contains(&number).then(|| nested.variables.list[number].ty);
    let only = &mut select.targets[0];
    let how = expr::split_append(&mut only.expr, &target_type)?;
    let (name, ty) = (statement.output[0].name.clone(), only.expr.ty);
    only.id = statement.columns.add(name, ty);
    (query.output[0], statement.output[0].ty) = (only.id, ty);
    Some(how)
}

fn parse<'a>(arena: &'a Arena, nested: &'a NestedStatement) -> Result<ast::Statement<'a>> {
    if !nested.is_dynamic {
        return syntax::parse_routine_statement(arena, &nested.text);
    }
    match syntax::parse(arena, &nested.text)?.statements {
        [only] => Ok(only.statement),
        _ => Err(Error::internal("a dynamic statement was not split")),
    }
}

fn send(rows: impl Iterator<Item = Vec<Value>>, sink: &mut dyn Sink, cx: &mut Context) -> Result<u64> {
    let mut count = 0;
    for row in rows {
        sink.row(Row::new(&row, &Vec::from_iter(0..row.len())), cx)?;
        count += 1;
    }
    Ok(count)
}

impl Context {
    pub fn binding_version(&self) -> BindingVersion {
        BindingVersion { catalog: self.catalog.version(), scope: self.derived.scope.version }
    }

    /// Binds something in the midst of a statement, which may itself be being bound. Also says whether that read the clock.
    pub fn bind_nested<T>(&mut self, bind: impl FnOnce(&mut Context) -> Result<T>) -> Result<(T, bool)> {
        let (recall, outer) =
            (std::mem::take(&mut self.planning.lookup_mode), self.planning.clock_was_read.replace(false));
        let outer_routine = std::mem::take(&mut self.planning.routine_was_bound);
        let bound = bind(self).map_err(Error::without_offset);
        (self.planning.lookup_mode, self.planning.routine_was_bound) = (recall, outer_routine);
        let read_clock = self.planning.clock_was_read.get();
        self.planning.clock_was_read.set(outer || read_clock);
        Ok((bound?, read_clock))
    }

    /// Locks the tables of a plan, and says whether it may run.
    fn revalidate(&mut self, prepared: &mut Prepared) -> Result<bool> {
        if let Method::Plan(handle, _) | Method::Call(handle, _) = &mut prepared.method {
            let (plan, database) = (&handle.planned.plan, self.catalog.current().current_database());
            if prepared.stamp != Some(self.binding_version()) || plan.is_stale() {
                return Ok(false);
            }
            plan.locks.iter().try_for_each(|&(table, mode)| self.txn.lock(LockTag::Table { database, table }, mode))?;
            self.catalog.refresh(&mut self.txn);
            handle.mark = self.catalog.read_mark();
        }
        Ok(prepared.stamp == Some(self.binding_version()))
    }

    fn plan_nested(
        &mut self,
        nested: &NestedStatement,
        statement: &ast::Statement,
        has_effects: &mut bool,
    ) -> Result<(Description, Method)> {
        let mut bound = match nested.is_trusted {
            true => binder::bind_trusted(self, statement, &nested.variables)?,
            false => binder::bind_nested(self, statement, nested.stored.as_ref(), &nested.variables)?,
        };
        *has_effects = false;
        if nested.is_read_only {
            bound.command.for_each_expr_mut(&mut |expr| calls_volatile(expr).map(|found| *has_effects |= found))?;
        }
        let append = split_append(&mut bound, nested);
        let columns: Vec<_> = bound.output.iter().map(|column| (column.name.clone(), column.ty)).collect();
        if let ast::Statement::Call(_) = statement {
            let callee = binder::take_callee(&mut bound)?;
            let mut outline = Description::returning(
                callee.result.fields().map(|all| all.iter().map(|it| (it.name.to_owned(), it.ty)).collect()),
            );
            let routine = self.catalog.current().routine(callee.function.oid);
            let arguments = routine.iter().flat_map(|routine| routine.arguments()).zip(&callee.parameters);
            outline.outputs =
                Some(arguments.filter(|(it, _)| it.mode.is_output()).map(|(_, &variable)| variable).collect());
            return Ok((outline, Method::Call(self.plan_unshared(bound)?, callee)));
        }
        if !self.planning.routine_was_bound
            && !nested.is_for_cursor
            && let Some(expr) = formula_of(&bound)
        {
            let mut formula = BoundFormula { expr: expr.clone(), columns: bound.columns.len(), compiled: None };
            planner::fold(&mut formula.expr, self)?;
            let mut outline = Description::returning(Some(columns));
            outline.append = append;
            return Ok((outline, Method::Formula(formula.into())));
        }
        let tables = if nested.is_for_cursor { binder::add_row_ids(&mut bound) } else { Vec::new() };
        let handle = self.plan_unshared(bound)?;
        let mut outline = Description::returning(handle.planned.plan.returns_rows.then_some(columns));
        outline.append = append;
        outline.is_write = handle.planned.plan.kind != ir::StatementKind::Select;
        Ok((outline, Method::Plan(handle, tables)))
    }

    /// The plan of all the statements that differ from this one only in their literals, with those as its arguments.
    fn shared_plan(&mut self, nested: &NestedStatement) -> Result<Option<Prepared>> {
        let (text, variables, mut fingerprint) = (&nested.text, &nested.variables, syntax::Fingerprint::default());
        let stands_alone = variables.list.is_empty() && variables.transitions.is_empty() && !nested.is_for_cursor;
        if !nested.is_dynamic || !stands_alone || text.len() > MAX_CACHED_TEXT_BYTES || !fingerprint.scan(text) {
            return Ok(None);
        }
        let mut handle = match self.bind_nested(|cx| plan_shape(cx, text, &fingerprint)) {
            Ok((handle, _)) => handle,
            Err(error) if depends_on_text(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let (planned, state) = handle.state()?;
        let (plan, lifted) = (&planned.plan, planned.auto_parameters.as_ref().expect("its literals were lifted"));
        if (nested.is_read_only && plan.writes) || !lifted.arguments(text, &fingerprint, self, &mut state.arguments) {
            handle.finish(self);
            return Ok(None);
        }
        let columns = plan.columns.iter().map(|column| (column.name.clone(), column.ty));
        let mut outline = Description::returning(plan.returns_rows.then(|| columns.collect()));
        outline.is_write = plan.kind != ir::StatementKind::Select;
        Ok(Some(Prepared {
            stamp: None,
            outline,
            method: Method::Plan(handle, Vec::new()),
            has_effects: nested.is_read_only,
        }))
    }

    fn prepare_afresh(&mut self, nested: &NestedStatement) -> Result<Prepared> {
        if let Some(shared) = self.shared_plan(nested)? {
            return Ok(shared);
        }
        let (arena, stamp, mut has_effects) = (Arena::new(), self.binding_version(), nested.is_read_only);
        let ((outline, method), is_for_now) = self.bind_nested(|cx| match parse(&arena, nested)? {
            statement if statement.is_plannable() || matches!(statement, ast::Statement::Call(_)) => {
                cx.plan_nested(nested, &statement, &mut has_effects)
            }
            ast::Statement::Command(command) if nested.is_dynamic && command.tag() == "SELECT INTO" => {
                bail!(FEATURE_NOT_SUPPORTED, "EXECUTE of SELECT ... INTO is not implemented")
            }
            ast::Statement::Transaction(_) | ast::Statement::Copy(_) => {
                Err(Error::unsupported("transaction control or COPY as a statement of a function"))
            }
            statement => {
                let columns = cx.utility_columns(&statement)?;
                let columns = columns
                    .map(|all| all.iter().map(|it| (it.name.clone(), it.def.ty().with_typmod(it.typmod))).collect());
                Ok((Description::returning(columns), Method::Utility))
            }
        })?;
        let is_harmless = match &method {
            Method::Utility => outline.columns.is_some(),
            Method::Formula(_) => true,
            Method::Plan(handle, _) => !handle.planned.plan.writes,
            Method::Call(..) => false,
        };
        if nested.is_read_only && !is_harmless {
            bail!(FEATURE_NOT_SUPPORTED, "only a plain SELECT is allowed in a non-volatile function");
        }
        Ok(Prepared {
            stamp: (!is_for_now && !matches!(method, Method::Utility)).then_some(stamp),
            outline,
            method,
            has_effects,
        })
    }

    fn run_utility(
        &mut self,
        statement: &NestedStatement,
        values: &[Value],
        may_commit: bool,
        sink: &mut dyn Sink,
    ) -> Result<u64> {
        let arena = Arena::new();
        let parsed = parse(&arena, statement)?;
        if let ast::Statement::Do { body, language } = parsed {
            return self.run_block(body, language, may_commit).map(|()| 0);
        }
        let outer = self.stack.variables.replace((Arc::clone(&statement.variables), values.to_vec()));
        self.stack.utility_depth += 1;
        let outcome = self.start(&parsed, &statement.text).and_then(|outcome| match outcome {
            StartedStatement::Done(Completion::Count(_, rows)) => Ok(rows),
            StartedStatement::Done(_) => Ok(0),
            StartedStatement::Listed { rows, .. } => send(rows, sink, self),
            StartedStatement::Fetching { cursor, motion, .. } => {
                let mut rows = Vec::new();
                commands::Spi::fetch_nested(self, &cursor, motion, Some(&mut rows))
                    .and_then(|_| send(rows.into_iter(), sink, self))
            }
            StartedStatement::Running { mut handle, lender } => {
                let progress = handle.run(self, sink, None);
                StartedStatement::Running { handle, lender }.close(self);
                Ok(progress?.rows)
            }
        });
        (self.stack.utility_depth, self.stack.variables) = (self.stack.utility_depth - 1, outer);
        outcome.map_err(Error::without_offset)
    }

    /// Starts a statement's plan. If a table has been altered since it was prepared, `handle` is replaced by a new plan's.
    fn start_nested(
        &mut self,
        statement: &NestedStatement,
        handle: &mut Box<PlanHandle>,
        values: &[Value],
    ) -> Result<()> {
        let outer = self.stack.snapshot.filter(|_| statement.is_read_only);
        self.check_may_run(&handle.planned.plan)?;
        loop {
            let mark = handle.mark;
            let (planned, ExecutionState { execution, arguments }) = handle.state()?;
            let values = if planned.auto_parameters.is_some() { arguments } else { values };
            if execution.start(self, outer, values, mark)? {
                return Ok(());
            }
            let Method::Plan(new, _) = self.prepare_afresh(statement)?.method else { unreachable!("it reads a table") };
            if require_same_types(new.planned.columns.as_deref(), handle.planned.columns.as_deref()).is_err() {
                bail!(T_R_SERIALIZATION_FAILURE, "could not serialize access due to a concurrent change of a table");
            }
            *handle = new;
        }
    }

    /// Runs a plan that has been started, unless that has failed, and finishes it. The handle keeps its execution state.
    fn run_plan(
        &mut self,
        handle: &mut PlanHandle,
        started: Result<()>,
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<u64> {
        let (planned, state) = handle.state()?;
        let execution = &mut state.execution;
        self.stack.plans.push(Arc::clone(&planned.plan));
        let outcome = started.and_then(|()| execution.run(self, sink, max_rows));
        execution.finish(self);
        self.stack.plans.pop();
        Ok(outcome?.rows)
    }

    /// Runs a query that has just been prepared, and lets it see every commit whatever the isolation level.
    pub fn run_on_latest(
        &mut self,
        statement: &mut NestedStatement,
        values: &[Value],
        sink: &mut dyn Sink,
    ) -> Result<u64> {
        let Some(Prepared { method: Method::Plan(handle, _), .. }) = prepared(statement) else {
            return Err(Error::internal("the statement has no plan"));
        };
        let snapshot = self.txn.latest_snapshot();
        let started = handle.state()?.1.execution.start_at(self, snapshot, values);
        self.run_plan(handle, started, sink, Some(1))
    }

    /// Runs a CALL whose plan gives the arguments. Gives the values of the outputs, if there are any.
    pub fn run_call(
        &mut self,
        handle: &mut PlanHandle,
        callee: &Callee,
        values: &[Value],
        may_commit: bool,
    ) -> Result<Option<Vec<Value>>> {
        self.check_may_run(&handle.planned.plan)?;
        let (snapshot, mut rows) = (self.txn.snapshot(), Vec::<Vec<Value>>::new());
        let started = handle.state()?.1.execution.start_at(self, snapshot, values);
        self.run_plan(handle, started, &mut rows, None)?;
        let (types, [arguments]) = (Vec::from_iter(handle.planned.plan.columns.iter().map(|it| it.ty)), &rows[..])
        else {
            bail!(FEATURE_NOT_SUPPORTED, "set-returning functions are not allowed in CALL arguments");
        };
        Ok(match self.call_procedure(callee, &types, arguments, may_commit)? {
            Value::Record(outputs) => Some(outputs.values.clone()),
            _ => callee.result.fields().map(|fields| vec![Value::Null; fields.len()]),
        })
    }
}

impl commands::Spi for Context {
    fn prepare_nested<'a>(&mut self, statement: &'a mut NestedStatement) -> Result<&'a mut Description> {
        let is_formula = matches!(prepared(statement), Some(Prepared { method: Method::Formula(_), .. }));
        let shares_snapshot = statement.is_read_only && self.stack.snapshot.is_some();
        // The caller is told the columns now, so they must be those that the statement's own snapshot will need.
        if !is_formula && !shares_snapshot && self.txn.is_next_snapshot_fresh() {
            self.catalog.refresh_for_snapshot(&mut self.txn, true);
        }
        if !prepared(statement).map_or(Ok(false), |known| self.revalidate(known))? {
            statement.prepared = Some(Box::new(self.prepare_afresh(statement)?));
        }
        let known = prepared(statement).expect("it was just prepared");
        self.stack.effects += u64::from(known.has_effects);
        Ok(&mut known.outline)
    }

    fn run_nested(
        &mut self,
        statement: &mut NestedStatement,
        values: &[Value],
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<u64> {
        base::stack::check()?;
        let may_commit = std::mem::take(&mut self.stack.may_commit);
        let mut known = statement.prepared.take().ok_or_else(|| Error::internal("the statement is not prepared"))?;
        let outcome = match known.downcast_mut::<Prepared>().map(|known| &mut known.method) {
            Some(Method::Plan(handle, _)) => {
                let started = self.start_nested(statement, handle, values);
                let outcome = self.run_plan(handle, started, sink, max_rows);
                if handle.planned.auto_parameters.is_some() {
                    handle.finish(self);
                }
                outcome
            }
            Some(Method::Formula(formula)) => {
                formula.compute(self, values).and_then(|value| sink.row(Row::new(&[value], &[0]), self)).map(|()| 1)
            }
            Some(Method::Call(handle, callee)) => {
                self.run_call(handle, callee, values, may_commit).and_then(|row| send(row.into_iter(), sink, self))
            }
            _ => self.run_utility(statement, values, may_commit, sink),
        };
        statement.prepared = Some(known);
        outcome
    }

    fn is_extra_error(&self, check: &str) -> bool {
        let checks = self.settings.current.get(settings::Id::ExtraErrors).as_str();
        checks != "none" && (checks == "all" || checks.contains(check))
    }

    fn binding_version(&self) -> BindingVersion {
        Context::binding_version(self)
    }

    fn formula<'a>(&self, statement: &'a mut NestedStatement) -> Option<(&'a ir::Expr, usize)> {
        match prepared(statement)? {
            Prepared { method: Method::Formula(formula), stamp, has_effects: false, .. }
                if *stamp == Some(self.binding_version()) =>
            {
                Some((&formula.expr, formula.columns))
            }
            _ => None,
        }
    }

    fn allow_commit(&mut self) {
        self.stack.may_commit = true;
    }

    fn open_nested(
        &mut self,
        statement: &mut NestedStatement,
        values: &[Value],
        options: CursorOptions,
    ) -> Result<String> {
        let name = options.name.map_or_else(|| self.cursors.unused_name(), str::to_owned);
        let known = prepared(statement).ok_or_else(|| Error::internal("the statement is not prepared"))?;
        let Some(columns) = known.outline.columns.clone() else {
            bail!(INVALID_CURSOR_DEFINITION, "cannot open a statement that returns no rows as a cursor");
        };
        let mut cursor = match &mut known.method {
            Method::Plan(own, tables) => {
                let (mut handle, tables) = (own.duplicate(), tables.clone());
                if own.planned.auto_parameters.is_some() {
                    // The cursor takes the state that has the arguments.
                    std::mem::swap(own, &mut handle);
                }
                self.start_nested(statement, &mut handle, values)?;
                crate::utility::cursors::Cursor::running(handle, tables)
            }
            _ => {
                let mut cursor = crate::utility::cursors::Cursor::empty(&columns);
                self.run_nested(statement, values, &mut cursor.filler(), None)?;
                cursor
            }
        };
        cursor.scrolls = options.scroll.unwrap_or(!options.is_pinned);
        (cursor.text, cursor.is_pinned) = (statement.text.as_str().into(), options.is_pinned);
        self.add_cursor(&name, cursor).map(|()| name)
    }

    fn fetch_nested(
        &mut self,
        cursor: &str,
        motion: FetchDirection,
        rows: Option<&mut Vec<Vec<Value>>>,
    ) -> Result<(u64, Type)> {
        match rows {
            Some(rows) => self.collect_cursor(cursor, motion, rows),
            None => Ok((self.move_cursor(cursor, motion)?, Type::RECORD)),
        }
    }

    fn close_nested(&mut self, cursor: &str, is_pinned: bool) -> Result<()> {
        if is_pinned && let Some(cursor) = self.cursors.open.get_mut(cursor) {
            cursor.is_pinned = false;
        }
        self.close_cursor(cursor)
    }

    fn begin_subtransaction(&mut self) {
        self.add_savepoint("", 0);
    }

    fn end_subtransaction(&mut self, keep: bool) {
        self.end_innermost_savepoint(keep);
    }

    fn restart_transaction(&mut self, commit: bool, chain: bool) -> Result<()> {
        self.restart(commit, chain)
    }

    fn callers(&mut self) -> &mut Vec<CallFrame> {
        &mut self.stack.callers
    }
}
