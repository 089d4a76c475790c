//! Calls of the functions, procedures and triggers that users define.

pub mod aggregates;
pub mod domains;
pub mod nested;
pub mod user_casts;

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use binder::Callee;
use catalog::CatalogAccess;
use catalog::{Event, Routine, RoutineBody, Table, Trigger, Volatility};
use commands::{BindingVersion, NestedStatement, Spi};
use executor::{Discard, Row, Sink, Spool};
use expr::Formula;
use foldhash::HashMap;
use functions::Body;
use types::{Env, Rows, Type, Upcall, Value, oid};

use crate::context::Context;

/// How many made-up bodies a session keeps for one routine: one for each set of types, and each level of recursion.
const KEPT_PER_ROUTINE: usize = 32;
const KEPT_ROUTINES: usize = 1024;

/// The routines that a session has called, ready to be called again, by their own OID or that of their trigger. One is taken
/// out while it runs.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "taking one out moves only a pointer")]
pub(crate) struct Routines(HashMap<Oid, Vec<Box<CompiledRoutine>>>);

/// A routine, for one set of actual types.
pub(crate) struct CompiledRoutine {
    pub routine: Arc<Routine>,
    pub arg_types: Vec<Type>,
    result_type: Type,
    /// The table, if it is called as a trigger.
    table: Option<Arc<Table>>,
    /// When the role was last found to have the right to call it.
    permitted: Option<BindingVersion>,
    pub code: Code,
}

pub(crate) enum Code {
    /// It has not run yet.
    None,
    Sql(Box<Statements>),
    Procedural(Box<plpgsql::Function>),
    Aggregate(Box<aggregates::CompiledAggregate>),
}

pub(crate) struct Statements {
    list: Vec<NestedStatement>,
    /// What makes a result of a row of the last one, and when that was bound.
    result: Option<(CompiledExpr, BindingVersion)>,
}

pub(crate) struct CompiledExpr {
    formula: Formula,
    parameters: Vec<Type>,
    /// Whether it is a call of a strict function.
    pub is_strict: bool,
}

impl CompiledExpr {
    pub fn new(bound: binder::ParameterizedExpr, parameters: Vec<Type>) -> Result<CompiledExpr> {
        let is_strict = matches!(bound.expr.kind, ir::ExprKind::Call { function, .. } if function.strict);
        Ok(CompiledExpr {
            formula: Formula::new(&bound.expr, bound.columns.len(), bound.parameters)?,
            parameters,
            is_strict,
        })
    }

    pub fn compute(&mut self, env: &mut dyn Env, parameters: &[Value]) -> Result<Value> {
        self.formula.compute(env, parameters.iter())
    }
}

pub(crate) fn body_of(routine: &Routine) -> Body {
    match routine.body {
        RoutineBody::Aggregate(_) => Body::Aggregate(|| Box::new(aggregates::State::default())),
        _ if routine.returns_set => Body::SET_UPCALL,
        _ => Body::SCALAR_UPCALL,
    }
}

/// What tells the ways in which a routine is called apart.
#[derive(Clone, Copy)]
struct RoutineCall<'a> {
    routine: Oid,
    arg_types: &'a [Type],
    result_type: Type,
    trigger: Option<(&'a Arc<Table>, &'a Trigger)>,
}

/// Lends `work` the called routine, as the catalog has it now.
pub(crate) fn with_routine<T>(
    cx: &mut Context,
    call: Upcall,
    work: impl FnOnce(&mut Context, &mut CompiledRoutine) -> Result<T>,
) -> Result<T> {
    let types::Callee::Routine(routine) = call.callee else { unreachable!("a builtin is not in the catalog") };
    let used = RoutineCall { routine, arg_types: call.arg_types, result_type: call.result_type, trigger: None };
    cx.with_compiled_routine(used, work)
}

impl Context {
    fn with_compiled_routine<T>(
        &mut self,
        used: RoutineCall,
        work: impl FnOnce(&mut Context, &mut CompiledRoutine) -> Result<T>,
    ) -> Result<T> {
        let missing = || error!(UNDEFINED_FUNCTION, "function with OID {} no longer exists", used.routine);
        let routine = self.catalog.current().routine(used.routine).ok_or_else(missing)?;
        let (key, table) = used.trigger.map_or((used.routine, None), |(table, trigger)| (trigger.oid, Some(table)));
        let kept = self.compiled.routines.0.entry(key).or_default();
        kept.retain(|ready| {
            Arc::ptr_eq(&ready.routine, routine) && ready.table.as_ref().map(Arc::as_ptr) == table.map(Arc::as_ptr)
        });
        let fits = |it: &CompiledRoutine| {
            Type::is_same(it.result_type, used.result_type)
                && it.arg_types.iter().zip(used.arg_types).all(|(&a, &b)| Type::is_same(a, b))
        };
        let mut ready = match kept.iter().rposition(|it| fits(it)) {
            Some(position) => kept.swap_remove(position),
            None => Box::new(CompiledRoutine {
                routine: Arc::clone(routine),
                arg_types: used.arg_types.to_vec(),
                result_type: used.result_type,
                table: table.cloned(),
                permitted: None,
                code: Code::None,
            }),
        };
        let stamp = Some(self.binding_version());
        if ready.permitted != stamp && used.trigger.is_none() {
            self.require_privilege(used.routine, catalog::Privileges::EXECUTE)?;
            ready.permitted = stamp;
        }
        let outcome = work(self, &mut ready);
        if self.compiled.routines.0.len() > KEPT_ROUTINES {
            self.compiled.routines.0.clear();
        }
        if let Some(kept) = self.compiled.routines.0.get_mut(&key).filter(|kept| kept.len() < KEPT_PER_ROUTINE) {
            kept.push(ready);
        }
        outcome
    }

    /// Does some work with a routine's settings, and as its owner if it says so.
    fn within(&mut self, routine: &Routine, work: &mut dyn FnMut(&mut Context) -> Result<()>) -> Result<()> {
        let mut configured = |cx: &mut Context| cx.with_settings(&routine.settings, &mut *work);
        if routine.security_definer { self.acting_as(routine.owner, configured) } else { configured(self) }
    }

    pub fn call_procedure(
        &mut self,
        callee: &Callee,
        arg_types: &[Type],
        arguments: &[Value],
        may_commit: bool,
    ) -> Result<Value> {
        let used = RoutineCall { routine: callee.function.oid, arg_types, result_type: callee.result, trigger: None };
        let (arguments, mut result) = (Vec::from_iter(arguments), Value::Null);
        self.with_compiled_routine(used, |cx, ready| {
            let may_commit = may_commit && ready.routine.settings.is_empty() && !ready.routine.security_definer;
            ready.run(cx, &arguments, may_commit, &mut |value, _| {
                result = value;
                Ok(())
            })
        })?;
        Ok(result)
    }

    /// `rows` are the old and the new.
    pub fn call_trigger(
        &mut self,
        table: &Arc<Table>,
        trigger: &Trigger,
        event: Event,
        mut rows: [Value; 2],
    ) -> Result<Value> {
        let used = RoutineCall {
            routine: trigger.function,
            arg_types: &[],
            result_type: Type::TRIGGER,
            trigger: Some((table, trigger)),
        };
        let mut result = Value::Null;
        self.with_compiled_routine(used, |cx, CompiledRoutine { routine, code, .. }| {
            cx.within(routine, &mut |cx| {
                if let Code::None = code {
                    *code = Code::Procedural(plpgsql::Function::for_trigger(cx, routine, table, trigger)?.into());
                }
                let Code::Procedural(function) = code else { unreachable!("a trigger's function is in PL/pgSQL") };
                function.fire(cx, table, trigger, event, std::mem::take(&mut rows)).map(|row| result = row)
            })
        })?;
        Ok(result)
    }

    /// DO.
    pub fn run_block(&mut self, body: &str, language: &str, may_commit: bool) -> Result<()> {
        match language {
            "plpgsql" => {
                self.catalog().require_plpgsql()?;
                plpgsql::Function::inline(self, body)?.call(self, &[], may_commit, &mut |_, _| Ok(()))
            }
            "sql" | "c" | "internal" => {
                bail!(FEATURE_NOT_SUPPORTED, "language \"{language}\" does not support inline code execution")
            }
            _ => bail!(UNDEFINED_OBJECT, "language \"{language}\" does not exist"),
        }
    }
}

pub(crate) fn call_scalar(cx: &mut Context, call: Upcall, args: &[&Value]) -> Result<Value> {
    let mut result = Value::Null;
    run_function(cx, call, args, &mut |value, _| {
        result = value;
        Ok(())
    })?;
    // Its OUT parameters may wrap a record in another.
    if let Value::Record(_) = result {
        result.check_limits()?;
    }
    Ok(result)
}

/// The function runs to its end before the first row is given.
pub(crate) fn call_set(cx: &mut Context, call: Upcall, args: &[&Value]) -> Result<Rows> {
    let mut rows = Spool::new(vec![call.result_type.def()]);
    run_function(cx, call, args, &mut |value, host| rows.push(host, [&value].into_iter()))?;
    Ok(Box::new((0..rows.len()).map(move |position| rows.row(position).map(|row| row[0].clone()))))
}

type Receiver<'a> = &'a mut dyn FnMut(Value, &mut dyn executor::Host) -> Result<()>;

/// Turns a statement's rows into results.
struct Results<'a, 'r>(&'a mut CompiledExpr, Receiver<'r>);

impl Sink for Results<'_, '_> {
    fn row(&mut self, row: Row<'_>, host: &mut dyn executor::Host) -> Result<()> {
        (self.1)(self.0.compute(host, &row.iter().cloned().collect::<Vec<_>>())?, host)
    }
}

fn run_function(cx: &mut Context, call: Upcall, args: &[&Value], receive: Receiver) -> Result<()> {
    with_routine(cx, call, |cx, ready| {
        let effects = cx.stack.effects;
        let outcome = ready.run(cx, args, false, receive);
        cx.stack.stable_had_effect |= cx.stack.effects != effects && ready.routine.volatility == Volatility::Stable;
        outcome
    })
}

/// Runs a builtin that ALTER FUNCTION has changed.
fn run_builtin(
    cx: &mut Context,
    oid: Oid,
    arg_types: &[Type],
    result_type: Type,
    args: &[&Value],
    receive: Receiver,
) -> Result<()> {
    let function = listing::routine(oid).and_then(|it| it.function).expect("the binder has found it");
    let mut call = functions::Call { env: cx as &mut dyn Env, function, arg_types, result_type };
    match function.body {
        Body::Scalar(body) => receive(call.scalar(body, args)?, cx),
        Body::Set(start) => call.start_set(start, args)?.try_for_each(|row| receive(row?, cx)),
        _ => unreachable!("no other kind can be changed"),
    }
}

impl CompiledRoutine {
    fn run(&mut self, cx: &mut Context, args: &[&Value], may_commit: bool, receive: Receiver) -> Result<()> {
        let CompiledRoutine { routine, arg_types, result_type, code, .. } = self;
        // A procedure in SQL does not see what is passed for its outputs.
        let is_input = |position: usize| routine.arguments().nth(position).is_some_and(|it| it.mode.is_input());
        cx.within(routine, &mut |cx| {
            match (&*code, &routine.body) {
                (_, RoutineBody::Builtin { .. }) => {
                    return run_builtin(cx, routine.oid, arg_types, *result_type, args, receive);
                }
                (Code::None, RoutineBody::Procedural(_)) => {
                    *code = Code::Procedural(plpgsql::Function::new(cx, routine, arg_types, *result_type)?.into());
                }
                (Code::None, _) => {
                    let types = Vec::from_iter((0..args.len()).filter(|&at| is_input(at)).map(|at| arg_types[at]));
                    *code =
                        Code::Sql(Statements { list: commands::statements_of(routine, &types)?, result: None }.into());
                }
                _ => {}
            }
            match code {
                Code::Procedural(function) => function.call(cx, args, may_commit, receive),
                Code::Sql(statements) => {
                    let values = Vec::from_iter((0..args.len()).filter(|&at| is_input(at)).map(|at| args[at].clone()));
                    let outcome =
                        statements.run(cx, &values, *result_type, (!routine.returns_set).then_some(1), receive);
                    outcome.map_err(|error| error.context(format!("SQL function \"{}\"", routine.name)))
                }
                Code::None | Code::Aggregate(_) => unreachable!("it was just made"),
            }
        })
    }
}

impl Statements {
    fn run(
        &mut self,
        cx: &mut Context,
        values: &[Value],
        result: Type,
        max_rows: Option<u64>,
        receive: Receiver,
    ) -> Result<()> {
        let (others, last) = match self.list.split_last_mut() {
            _ if result.oid == oid::VOID => (&mut self.list[..], None),
            Some((last, others)) => (others, Some(last)),
            None => return Err(commands::returns_nothing(result)),
        };
        for statement in others {
            cx.prepare_nested(statement)?;
            cx.run_nested(statement, values, &mut Discard, None)?;
        }
        let Some(last) = last else { return Ok(()) };
        let columns = cx.prepare_nested(last)?.columns.as_ref().ok_or_else(|| commands::returns_nothing(result))?;
        let types = columns.iter().map(|&(_, ty)| ty);
        let is_current = |(formula, stamp): &(CompiledExpr, BindingVersion)| {
            *stamp == cx.binding_version() && types.clone().eq(formula.parameters.iter().copied())
        };
        let (formula, _) = match self.result.take().filter(is_current) {
            Some(known) => self.result.insert(known),
            None => {
                let types: Vec<_> = types.collect();
                let (bound, _) = cx.bind_nested(|cx| binder::bind_result(cx, &types, result))?;
                self.result.insert((CompiledExpr::new(bound, types)?, cx.binding_version()))
            }
        };
        cx.run_nested(last, values, &mut Results(formula, receive), max_rows).map(drop)
    }
}
