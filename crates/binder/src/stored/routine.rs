//! The routines that users define: calls of them, and the statements in their bodies.

use std::sync::Arc;

use base::{Error, Result, error};
use catalog::{NameKind, Object, Parameter, ParameterMode, Routine, Sql};
use functions::{CastContext, Function, Volatility};
use ir::source_form::Notation;
use ir::{Columns, Expr, ExprKind};
use syntax::ast::{self, QualifiedName, SourceExpr};
use types::{Field, Type, oid};

use crate::names::clause::Clause;
use crate::names::schemas_for;
use crate::typing::coerce::REWRITE_HINT;
use crate::typing::polymorphism::Polymorphism;
use crate::{Binder, Host, Operand, Variables};

/// An expression over parameters, with no subquery.
pub struct ParameterizedExpr {
    pub columns: Columns,
    pub parameters: usize,
    pub expr: Expr,
}

/// A routine as a [`Function`], which is interned as a type's definition is. It holds only the signature: its body finds the
/// rest in the catalog.
fn intern(routine: &Routine, body: functions::Body) -> Result<&'static Function> {
    let Routine { oid, name, result, strict, volatility, returns_set, .. } = routine;
    let describe =
        |it: &Parameter| format!("\0{}\0{:?} {:?} {}", it.name, it.mode, it.ty.handle(), it.default.is_some());
    let (handle, is_aggregate) = (result.handle(), routine.is_aggregate());
    let head = format!("routine {oid} {handle:?} {strict} {volatility:?} {returns_set} {is_aggregate} {name}");
    let identity: String = [head].into_iter().chain(routine.parameters.iter().map(describe)).collect();
    let parts = routine.parameters.iter().map(|it| it.ty.handle()).chain([handle]);
    types::intern(&identity, parts, |arena| {
        let output = |(number, it): (usize, &Parameter)| {
            let is_numbered = it.name.is_empty() && routine.outputs().count() > 1;
            let name = if is_numbered { arena.text(&format!("column{number}")) } else { arena.text(&it.name) };
            Field { name, ty: it.ty }
        };
        let outputs = Vec::from_iter((1..).zip(routine.outputs()).map(output));
        let arg_names = Vec::from_iter(routine.arguments().map(|input| arena.text(&input.name)));
        Function {
            extension: None,
            oid: *oid,
            name: arena.text(name),
            operator: None,
            cast: None,
            args: arena.slice(routine.arguments().map(|input| input.ty)),
            arg_names: arena.slice(arg_names),
            defaults: arena.slice(routine.inputs().filter(|input| input.default.is_some()).map(|_| "")),
            variadic: routine.inputs().any(|input| input.mode == ParameterMode::Variadic),
            result: *result,
            outputs: arena.slice(outputs),
            volatility: match volatility {
                catalog::Volatility::Immutable => Volatility::Immutable,
                catalog::Volatility::Stable => Volatility::Stable,
                catalog::Volatility::Volatile => Volatility::Volatile,
            },
            strict: *strict,
            intrinsic: None,
            slot: 0,
            body,
        }
    })
}

/// The type that `declared` stands for in a call of `routine` with these arguments.
pub fn resolve_polymorphic(routine: &Routine, args: &[Type], declared: Type) -> Result<Type> {
    let pairs: Vec<_> = routine.arguments().map(|input| input.ty).zip(args.iter().copied()).collect();
    Polymorphism::infer(pairs.into_iter()).map_or(Ok(declared), |found| found.resolve(declared))
}

/// Checks that `default` can be that of a parameter of this type.
pub fn stored_argument(host: &mut dyn Host, default: SourceExpr, ty: Type) -> Result<Arc<Sql>> {
    Ok(Binder::new(host).recording(default.text, |binder| binder.argument_default(default.expr, ty))?.1)
}

pub fn bind_argument_default(host: &mut dyn Host, sql: &Arc<Sql>, ty: Type) -> Result<(Expr, Columns)> {
    let mut binder = Binder::new(host);
    let bound = binder.stored(sql, |binder, default| binder.argument_default(default, ty))?;
    Ok((bound, binder.columns))
}

/// Checks a statement of a standard body, and gives what the catalog keeps of it.
pub fn stored_statement(host: &mut dyn Host, statement: &ast::Parsed, variables: &Variables) -> Result<Arc<Sql>> {
    Ok(Binder::with_variables(host, variables)
        .recording(statement.text, |binder| binder.statement(&statement.statement))?
        .1)
}

/// Binds a statement of a body. `stored` is what the catalog keeps of it, if it is a standard one.
pub fn bind_nested(
    host: &mut dyn Host,
    statement: &ast::Statement,
    stored: Option<&Arc<Sql>>,
    variables: &Variables,
) -> Result<ir::Statement> {
    crate::until_tables_stay(host, |host| {
        let mut binder = Binder::with_variables(host, variables);
        let (mut command, output) = match stored {
            Some(sql) => binder.replaying(sql, |binder| binder.statement(statement))?,
            None => binder.statement(statement)?,
        };
        binder.inline_functions(&mut command)?;
        let parameters = variables.list.iter().map(|variable| variable.ty).collect();
        Ok(binder.into_statement(command, parameters, output))
    })
}

/// Like [`bind_nested`], for a statement of our own making, which needs no privileges.
pub fn bind_trusted(host: &mut dyn Host, statement: &ast::Statement, variables: &Variables) -> Result<ir::Statement> {
    let outer = std::mem::replace(host.lookup_mode(), crate::LookupMode::Trusted);
    let bound = bind_nested(host, statement, None, variables);
    *host.lookup_mode() = outer;
    Ok(ir::Statement { permission_error: None, ..bound? })
}

/// Checks an expression over variables, and gives what the catalog keeps of it.
pub fn stored_formula(host: &mut dyn Host, text: &str, variables: &Variables) -> Result<(Expr, Arc<Sql>)> {
    let arena = syntax::Arena::new();
    let parsed = syntax::parse_expr(&arena, text)?;
    Binder::with_variables(host, variables)
        .recording(text, |binder| binder.formula(&parsed))
        .map_err(Error::without_offset)
}

pub fn bind_formula(host: &mut dyn Host, sql: &Arc<Sql>, variables: &Variables) -> Result<ParameterizedExpr> {
    let mut binder = Binder::with_variables(host, variables);
    let expr = binder.stored(sql, Binder::formula)?;
    Ok(ParameterizedExpr { columns: binder.columns, parameters: variables.list.len(), expr })
}

/// The expression that turns a row of a function's last statement into its result. The row's columns are its parameters.
pub fn bind_result(host: &mut dyn Host, columns: &[Type], result: Type) -> Result<ParameterizedExpr> {
    let mut binder = Binder::new(host);
    let expr = binder.in_level(|binder| binder.result_of(columns, result)).map_err(Error::without_offset)?;
    Ok(ParameterizedExpr { columns: binder.columns, parameters: columns.len(), expr })
}

/// The expression that converts a value, the first column, as PL/pgSQL assigns it: by a cast if there is one, or else as
/// text.
pub fn bind_conversion(host: &mut dyn Host, from: Type, to: Type) -> Result<(Expr, usize)> {
    let mut binder = Binder::new(host);
    let mut expr = Expr::column(binder.columns.add("value", from), from);
    let has_cast = match binder.host.catalog().cast(from.base().oid, to.base().oid) {
        Some(own) => own.context != catalog::CastContext::Explicit,
        None => from != Type::UNKNOWN && crate::typing::coerce::can_coerce(from, to, CastContext::Assignment),
    };
    if !has_cast {
        expr = Expr::new(ExprKind::CastViaText(Box::new(expr)), to.base().without_typmod());
    }
    let converted = binder.in_level(|binder| binder.convert(Operand { expr, offset: 0 }, to, CastContext::Assignment));
    Ok((converted.map_err(Error::without_offset)?, binder.columns.len()))
}

/// The procedure that a CALL names, with what it returns in this call.
#[derive(Clone)]
pub struct Callee {
    pub function: &'static Function,
    pub result: Type,
    /// For each argument, the statement's parameter that it is, if it is just that.
    pub parameters: Vec<Option<usize>>,
}

/// Turns the bound form of a CALL into a query for the arguments.
pub fn take_callee(statement: &mut ir::Statement) -> Result<Callee> {
    let ir::Command::Select(query) = &mut statement.command else { unreachable!("a CALL holds a query") };
    let ir::Body::Select(select) = &mut query.body else { unreachable!("a CALL holds a SELECT") };
    let Some(Expr { kind: ExprKind::Call { function, args }, ty: result, .. }) = select.targets.pop().map(|it| it.expr)
    else {
        return Err(Error::internal("a CALL has no call"));
    };
    let parameter = |mut arg: &Expr| loop {
        arg = match &arg.kind {
            &ExprKind::Param(index) => return Some(index),
            ExprKind::Relabel(inner) | ExprKind::ApplyTypmod { value: inner, .. } => inner,
            ExprKind::Call { function, args }
                if function.cast.is_some() || std::ptr::eq(*function, functions::special_forms::CHECK_DOMAINS) =>
            {
                &args[0]
            }
            _ => return None,
        };
    };
    let parameters = args.iter().map(parameter).collect();
    statement.output =
        args.iter().map(|arg| ir::OutputColumn { name: String::new(), ty: arg.ty, origin: None }).collect();
    select.targets =
        args.into_iter().map(|expr| ir::ComputedColumn { id: statement.columns.add("", expr.ty), expr }).collect();
    query.output = select.targets.iter().map(|target| target.id).collect();
    Ok(Callee { function, result, parameters })
}

pub fn result_mismatch(result: Type, detail: impl Into<String>) -> Error {
    error!(INVALID_FUNCTION_DEFINITION, "return type mismatch in function declared to return {result}").detail(detail)
}

impl<'h> Binder<'h> {
    fn with_variables(host: &'h mut dyn Host, variables: &Variables) -> Self {
        Binder { variables: Some(variables.clone()), ..Binder::new(host) }
    }

    fn formula(&mut self, written: &ast::Expr) -> Result<Expr> {
        self.in_level(|binder| Ok(binder.operand_in(Clause::Check, written)?.expr))
    }

    /// The cast that a user has defined, applied to a value.
    pub(crate) fn user_cast(&mut self, value: &Expr, to: Type, context: CastContext) -> Result<Option<Expr>> {
        let mut found = self.user_casts().find(value.ty, to);
        // A type that a stored text converts may have changed since. Then a later cast is all that can give it a meaning.
        if found.is_none()
            && matches!(self.host.lookup_mode(), crate::LookupMode::Replaying(_))
            && !crate::typing::coerce::can_coerce(value.ty, to, context)
        {
            found = self.host.catalog().cast(value.ty.base().oid, to.oid).map(|cast| (&**cast).into());
        }
        let Some(cast) = found.filter(|cast| cast.context as u8 <= context as u8) else { return Ok(None) };
        self.host.lookup_mode().note_cast(&cast);
        let catalog::CastMethod::Function(call) = &cast.method else {
            return Ok(Some(Expr::new(ExprKind::CastViaText(Box::new(value.clone())), to.without_typmod())));
        };
        let outer =
            self.variables.replace(Variables::numbered([value.ty.base().without_typmod(), Type::INT4, Type::BOOL]));
        let levels = std::mem::take(&mut self.levels);
        let bound = self.stored(call, Binder::formula);
        (self.variables, self.levels) = (outer, levels);
        let Expr { kind: ExprKind::Call { function, args }, ty, .. } = bound? else {
            return Err(Error::internal("a cast has no call"));
        };
        let given =
            [value.clone(), Expr::constant(to.typmod.into(), Type::INT4), Expr::bool(context == CastContext::Explicit)];
        let args = given.into_iter().zip(args).map(|(expr, taken)| self.coerce(Operand { expr, offset: 0 }, taken.ty));
        let call = Expr::new(ExprKind::Call { function, args: args.collect::<Result<_>>()? }, ty)
            .written_as(Notation::ImplicitCast);
        Ok(Some(if ty.oid == to.oid {
            call
        } else {
            Expr::new(ExprKind::Relabel(Box::new(call)), to.without_typmod())
        }))
    }

    /// The users' functions that a name may mean, in the order of the search path, except those that one of the `builtins`
    /// hides. What a stored text meant stays, even if a builtin has come to share its signature.
    pub(crate) fn user_functions(
        &mut self,
        name: &QualifiedName,
        builtins: &[&Function],
    ) -> Result<Vec<&'static Function>> {
        let meant = self.host.lookup_mode().meanings(NameKind::Routine, name);
        if !self.host.catalog().may_have_routine(name.name) {
            return Ok(Vec::new());
        }
        let schemas = if meant.is_none() { schemas_for(self.host, NameKind::Routine, name)? } else { Vec::new() };
        let catalog = self.host.catalog().clone();
        let by_name = schemas.iter().flat_map(|&schema| catalog.routines_named(schema, name.name));
        let mut functions: Vec<&'static Function> = Vec::new();
        for routine in by_name.chain(meant.iter().flatten().filter_map(|&oid| catalog.routine(oid))) {
            // An overload that a stored text passed over may since have been given defaults, and would make the call ambiguous.
            if routine.inputs().any(|input| input.default.is_some()) && !self.host.lookup_mode().may_use(routine.oid) {
                continue;
            }
            let function = intern(routine, self.host.body_of(routine))?;
            let hides = |builtin: &&Function| {
                let mut before =
                    schemas.iter().take_while(|&&schema| schema != routine.schema).chain([&routine.schema]);
                builtin.args == function.args
                    && before.any(|&schema| Some(schema) == catalog.extension_schema(builtin.extension))
            };
            if (meant.is_some() || !builtins.iter().any(hides))
                && functions.iter().all(|earlier| earlier.args != function.args)
            {
                self.host.lookup_mode().note_meaning(NameKind::Routine, name, &Object::Routine(Arc::clone(routine)));
                self.may_call_routines = true;
                functions.push(function);
            }
        }
        Ok(functions)
    }

    pub(crate) fn default_argument(&mut self, function: &Function, position: usize) -> Result<Expr> {
        let routine = self.host.catalog().routine(function.oid);
        let default = routine.and_then(|routine| routine.arguments().nth(position)?.default.clone());
        let default =
            default.ok_or_else(|| error!(UNDEFINED_FUNCTION, "function {} has been changed", function.name))?;
        self.stored(&default, |binder, default| binder.argument_default(default, function.args[position]))
    }

    fn argument_default(&mut self, default: &ast::Expr, ty: Type) -> Result<Expr> {
        let value = self.in_level(|binder| binder.operand_in(Clause::ArgumentDefault, default))?;
        let refusal = |from| {
            error!(DATATYPE_MISMATCH, "argument of DEFAULT must be type {ty}, not type {from}").hint(REWRITE_HINT)
        };
        match ty.def().is_polymorphic() {
            true if Polymorphism::infer([(ty, value.ty())].into_iter()).is_none() => Err(refusal(value.ty())),
            true => Ok(value.expr),
            false => self.coerce_or(value, ty, CastContext::Assignment, refusal),
        }
    }

    pub(crate) fn result_of(&mut self, columns: &[Type], result: Type) -> Result<Expr> {
        let column =
            |position: usize| Operand { expr: Expr::new(ExprKind::Param(position), columns[position]), offset: 0 };
        let is_row = |ty: Type| ty.oid == oid::RECORD || ty.base().fields().is_some();
        let whole = |binder: &mut Self| {
            let refusal = |from| result_mismatch(result, format!("Actual return type is {from}."));
            binder.coerce_or(column(0), result, CastContext::Assignment, refusal)
        };
        match columns {
            [_] if !is_row(result) => return whole(self),
            _ if !is_row(result) => {
                return Err(result_mismatch(result, "Final statement must return exactly one column."));
            }
            [only] if is_row(*only) && result.oid == oid::RECORD => return Ok(column(0).expr),
            [only] if is_row(*only) && only.base().oid == result.base().oid => return whole(self),
            _ => {}
        }
        let names: Vec<_> = (1..=columns.len()).map(|number| format!("f{number}")).collect();
        let own = || types::record_of(names.iter().map(String::as_str).zip(columns.iter().copied()));
        let row_type = if result.base().fields().is_some() { result.base() } else { own()? };
        let fields = row_type.fields().unwrap_or_default();
        if fields.len() != columns.len() {
            let amount = if columns.len() > fields.len() { "many" } else { "few" };
            return Err(result_mismatch(result, format!("Final statement returns too {amount} columns.")));
        }
        let convert = |(position, field): (usize, &Field)| {
            let (wanted, number) = (field.ty, position + 1);
            let refusal = |from| {
                result_mismatch(
                    result,
                    format!("Final statement returns {from} instead of {wanted} at column {number}."),
                )
            };
            self.coerce_or(column(position), wanted, CastContext::Assignment, refusal)
        };
        let row = Expr::new(ExprKind::Row(fields.iter().enumerate().map(convert).collect::<Result<_>>()?), row_type);
        self.coerce(Operand { expr: Expr::new(ExprKind::Relabel(Box::new(row)), row_type), offset: 0 }, result)
    }
}
