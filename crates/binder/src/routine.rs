//! The routines that users define: calls of them, and the statements in their bodies.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use base::{Error, Result, SqlState, bail, error};
use catalog::{Family, Object, Parameter, ParameterMode, Routine, Sql};
use functions::{CastContext, Function, Volatility};
use ir::{Columns, Expr, ExprKind};
use syntax::ast::{self, QualifiedName, SourceExpr};
use types::{Field, Type, oid};

use crate::coerce::REWRITE_HINT;
use crate::from::without_offset;
use crate::names::schemas_for;
use crate::polymorphism::Polymorphism;
use crate::scope::Clause;
use crate::{Binder, Host, Operand};

const MAX_INTERNED: usize = 1 << 21;

/// What the statements of a body can refer to as `$1`, by name, or as `owner.name`.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub owner: String,
    pub list: Vec<(String, Type)>,
}

impl Variables {
    /// The arguments of a routine, which have these types in one call.
    pub fn of(routine: &Routine, types: &[Type]) -> Variables {
        let list = routine.inputs().zip(types).map(|(input, ty)| (input.name.clone(), ty.bare())).collect();
        Variables { owner: routine.name.clone(), list }
    }
}

/// An expression over parameters, with no subquery.
pub struct Formula {
    pub columns: Columns,
    pub parameters: usize,
    pub expr: Expr,
}

/// A routine as a [`Function`]. Like a type's definition, that is never freed, and equal ones are made only once. It holds
/// only the signature: its body finds the rest in the catalog.
fn intern(routine: &Routine, body: functions::Body) -> Result<&'static Function> {
    static KNOWN: LazyLock<Mutex<HashMap<String, &'static Function>>> = LazyLock::new(Mutex::default);
    let Routine { oid, name, result, strict, volatility, returns_set, .. } = routine;
    let describe = |it: &Parameter| format!("\0{}\0{:?} {:p} {}", it.name, it.mode, it.ty.def(), it.default.is_some());
    let head =
        format!("{oid} {:p} {strict} {volatility:?} {returns_set} {} {name}", result.def(), routine.is_aggregate());
    let identity: String = [head].into_iter().chain(routine.parameters.iter().map(describe)).collect();
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.len() >= MAX_INTERNED && !known.contains_key(&identity) {
        bail!(
            OUT_OF_MEMORY,
            "more than {MAX_INTERNED} signatures of functions have been used since the server started"
        );
    }
    let keep = |text: &str| &*text.to_owned().leak();
    let output = |(number, it): (usize, &Parameter)| {
        let is_numbered = it.name.is_empty() && routine.outputs().count() > 1;
        Field { name: if is_numbered { keep(&format!("column{number}")) } else { keep(&it.name) }, ty: it.ty }
    };
    Ok(known.entry(identity).or_insert_with(|| {
        Box::leak(Box::new(Function {
            oid: *oid,
            name: keep(name),
            operator: None,
            cast: None,
            args: Vec::from_iter(routine.inputs().map(|input| input.ty)).leak(),
            arg_names: Vec::from_iter(routine.inputs().map(|input| keep(&input.name))).leak(),
            defaults: vec![""; routine.inputs().filter(|input| input.default.is_some()).count()].leak(),
            variadic: routine.inputs().any(|input| input.mode == ParameterMode::Variadic),
            result: *result,
            outputs: Vec::from_iter((1..).zip(routine.outputs()).map(output)).leak(),
            volatility: match volatility {
                catalog::Volatility::Immutable => Volatility::Immutable,
                catalog::Volatility::Stable => Volatility::Stable,
                catalog::Volatility::Volatile => Volatility::Volatile,
            },
            strict: *strict,
            intrinsic: None,
            body,
        }))
    }))
}

/// The type that `declared` stands for in a call of `routine` with these arguments.
pub fn resolve_polymorphic(routine: &Routine, args: &[Type], declared: Type) -> Result<Type> {
    let pairs: Vec<_> = routine.inputs().map(|input| input.ty).zip(args.iter().copied()).collect();
    Polymorphism::infer(pairs.into_iter()).map_or(Ok(declared), |found| found.resolve(declared))
}

/// Checks that `default` can be that of a parameter of this type.
pub fn stored_argument(host: &mut dyn Host, default: SourceExpr, ty: Type) -> Result<Arc<Sql>> {
    Ok(Binder::new(host).recording(default.text, |binder| binder.argument_default(default.expr, ty))?.1)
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
    let mut binder = Binder::with_variables(host, variables);
    let (command, output) = match stored {
        Some(sql) => binder.replaying(sql, |binder| binder.statement(statement))?,
        None => binder.statement(statement)?,
    };
    let parameters = variables.list.iter().map(|&(_, ty)| ty).collect();
    Ok(ir::Statement { command, columns: binder.columns, parameters, output, views: binder.views })
}

/// Checks an expression over variables, and gives what the catalog keeps of it.
pub fn stored_formula(host: &mut dyn Host, text: &str, variables: &Variables) -> Result<(Expr, Arc<Sql>)> {
    let arena = syntax::Arena::new();
    let parsed = syntax::parse_expr(&arena, text)?;
    Binder::with_variables(host, variables).recording(text, |binder| binder.formula(&parsed)).map_err(without_offset)
}

pub fn bind_formula(host: &mut dyn Host, sql: &Arc<Sql>, variables: &Variables) -> Result<Formula> {
    let mut binder = Binder::with_variables(host, variables);
    let expr = binder.stored(sql, Binder::formula)?;
    Ok(Formula { columns: binder.columns, parameters: variables.list.len(), expr })
}

/// What makes a function's result of a row of its last statement, whose columns are the formula's parameters.
pub fn bind_result(host: &mut dyn Host, columns: &[Type], result: Type) -> Result<Formula> {
    let mut binder = Binder::new(host);
    let expr = binder.in_level(|binder| binder.result_of(columns, result)).map_err(without_offset)?;
    Ok(Formula { columns: binder.columns, parameters: columns.len(), expr })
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

    /// A name that no column has may be that of a variable, or of a field of one.
    pub(crate) fn column_or_variable(&mut self, path: &[&str], offset: u32) -> Result<Expr> {
        self.column(path, offset).map(|column| column.expr).or_else(|error| {
            let is_absent = [SqlState::UNDEFINED_COLUMN, SqlState::UNDEFINED_TABLE].contains(&error.code);
            self.variable(path).filter(|_| is_absent).ok_or(error)
        })
    }

    pub(crate) fn variable(&self, path: &[&str]) -> Option<Expr> {
        let Variables { owner, list } = self.variables.as_ref()?;
        let find = |path: &[&str]| {
            let (name, fields) = path.split_first()?;
            let position = list.iter().position(|(known, _)| known == name)?;
            let variable = Expr::new(ExprKind::Param(position), list[position].1);
            fields.iter().try_fold(variable, |record, field| crate::parts::field_named(&record, field))
        };
        path.strip_prefix(&[owner.as_str()]).and_then(find).or_else(|| find(path))
    }

    /// Those that a name may mean, in the order of the search path.
    pub(crate) fn user_functions(&mut self, name: &QualifiedName) -> Result<Vec<&'static Function>> {
        let meant = self.host.recall().meanings(Family::Routine, name);
        if self.host.catalog_txn().0.current().has_no_routines() {
            return Ok(Vec::new());
        }
        let schemas = if meant.is_none() { schemas_for(self.host, Family::Routine, name)? } else { Vec::new() };
        let catalog = self.host.catalog_txn().0.current().clone();
        let by_name = schemas.iter().flat_map(|&schema| catalog.routines_named(schema, name.name));
        let mut functions: Vec<&'static Function> = Vec::new();
        for routine in by_name.chain(meant.iter().flatten().filter_map(|&oid| catalog.routine(oid))) {
            let function = intern(routine, self.host.body_of(routine))?;
            if functions.iter().all(|earlier| earlier.args != function.args) {
                self.host.recall().note_meaning(Family::Routine, name, &Object::Routine(Arc::clone(routine)));
                functions.push(function);
            }
        }
        Ok(functions)
    }

    pub(crate) fn default_argument(&mut self, function: &Function, position: usize) -> Result<Expr> {
        let routine = self.host.catalog_txn().0.current().routine(function.oid);
        let default = routine.and_then(|routine| routine.inputs().nth(position)?.default.clone());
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

    fn result_of(&mut self, columns: &[Type], result: Type) -> Result<Expr> {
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
