//! Calls of the functions and aggregates that users define.

use std::sync::Arc;

use base::{Error, Oid, Result, error};
use binder::Variables;
use catalog::{Routine, RoutineBody};
use commands::{Host, Nested, Sql};
use executor::{Row, Sink, Spool};
use expr::{Compiler, Program, Registers};
use foldhash::HashMap;
use functions::{Accumulator, Body, Call, Rows};
use types::{Env, Type, Value, oid};

use crate::context::Context;
use crate::nested::Stamp;

/// How many made-up bodies a session keeps for one routine: one for each set of types, and each level of recursion.
const KEPT_PER_ROUTINE: usize = 16;
const KEPT_ROUTINES: usize = 1024;

/// The routines that a session has called, ready to be called again. One is taken out while it runs.
#[derive(Default)]
pub(crate) struct Routines(HashMap<Oid, Vec<Ready>>);

/// A routine, for one set of actual types.
struct Ready {
    routine: Arc<Routine>,
    arg_types: Vec<Type>,
    result_type: Type,
    statements: Vec<Nested>,
    /// For a function, what makes a result of a row. For an aggregate, its transition.
    step: Option<Formula>,
    finish: Option<Formula>,
    /// An aggregate's first state.
    initial: Value,
    /// When the formulas were bound.
    stamp: Option<Stamp>,
    arguments: Vec<Value>,
}

struct Formula {
    program: Program,
    registers: Registers,
    parameters: Vec<Type>,
    /// Whether it is a call of a strict function.
    is_strict: bool,
}

impl Formula {
    fn new(bound: binder::Formula, parameters: Vec<Type>) -> Result<Formula> {
        let mut compiler = Compiler::new(bound.columns.len(), bound.parameters);
        let is_strict = matches!(bound.expr.kind, ir::ExprKind::Call { function, .. } if function.strict);
        Ok(Formula { program: compiler.compile(&bound.expr)?, registers: compiler.finish(), parameters, is_strict })
    }

    fn compute(&mut self, env: &mut dyn Env, parameters: &[Value]) -> Result<Value> {
        struct Frame<'a>(&'a mut Registers, &'a mut dyn Env);

        impl expr::Context for Frame<'_> {
            fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
                (&mut self.0.values, self.1)
            }

            fn subplan(&mut self, _: usize) -> Result<Value> {
                Err(Error::internal("a formula has no subquery"))
            }
        }

        self.registers.set_parameters(parameters);
        let value = self.program.value(&mut Frame(&mut self.registers, env)).cloned();
        self.registers.trim();
        value
    }
}

pub(crate) fn body_of(routine: &Routine) -> Body {
    match routine.body {
        RoutineBody::Aggregate(_) => Body::Aggregate(|| Box::new(State::default())),
        _ if routine.returns_set => Body::Set(call_set),
        _ => Body::Scalar(call_scalar),
    }
}

/// Lends `work` the called routine, as the catalog has it now.
fn with_routine<T>(call: &mut Call, work: impl FnOnce(&mut Context, &mut Ready) -> Result<T>) -> Result<T> {
    let (cx, function) = (Context::of(call.env), call.function);
    let missing = || error!(UNDEFINED_FUNCTION, "function {} no longer exists", function.name);
    let routine = cx.catalog.current().routine(function.oid).ok_or_else(missing)?;
    let kept = cx.routines.0.entry(function.oid).or_default();
    kept.retain(|ready| Arc::ptr_eq(&ready.routine, routine));
    let mut ready =
        match kept.iter().rposition(|it| it.arg_types == call.arg_types && it.result_type == call.result_type) {
            Some(position) => kept.swap_remove(position),
            None => Ready {
                statements: if routine.is_aggregate() {
                    Vec::new()
                } else {
                    commands::statements_of(routine, call.arg_types)?
                },
                routine: Arc::clone(routine),
                arg_types: call.arg_types.to_vec(),
                result_type: call.result_type,
                step: None,
                finish: None,
                initial: Value::Null,
                stamp: None,
                arguments: Vec::new(),
            },
        };
    let outcome = work(cx, &mut ready);
    ready.arguments.clear();
    if cx.routines.0.len() > KEPT_ROUTINES {
        cx.routines.0.clear();
    }
    if let Some(kept) = cx.routines.0.get_mut(&function.oid).filter(|kept| kept.len() < KEPT_PER_ROUTINE) {
        kept.push(ready);
    }
    outcome
}

fn call_scalar(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let mut result = Value::Null;
    run_function(call, args, Some(1), &mut |value, _| {
        result = value;
        Ok(())
    })?;
    Ok(result)
}

/// The function runs to its end before the first row is given.
fn call_set(call: &mut Call, args: &[&Value]) -> Result<Rows> {
    let mut rows = Spool::new(vec![call.result_type.def()]);
    run_function(call, args, None, &mut |value, env| rows.push(Context::of(env), [&value].into_iter()))?;
    Ok(Box::new((0..rows.len()).map(move |position| rows.row(position).map(|row| row[0].clone()))))
}

type Receiver<'a> = &'a mut dyn FnMut(Value, &mut dyn Env) -> Result<()>;

/// Turns a statement's rows into results, or with no formula drops them.
struct Results<'a, 'r>(Option<&'a mut Formula>, Receiver<'r>);

impl Sink for Results<'_, '_> {
    fn row(&mut self, row: Row<'_>, env: &mut dyn Env) -> Result<()> {
        let Some(formula) = &mut self.0 else { return Ok(()) };
        (self.1)(formula.compute(env, &row.iter().cloned().collect::<Vec<_>>())?, env)
    }
}

fn run_function(call: &mut Call, args: &[&Value], max_rows: Option<u64>, receive: Receiver) -> Result<()> {
    let name = call.function.name;
    with_routine(call, |cx, ready| {
        ready.arguments.extend(args.iter().map(|&arg| arg.clone()));
        let routine = Arc::clone(&ready.routine);
        cx.with_settings(&routine.settings, &mut |host| ready.run_statements(Context::of(host), max_rows, receive))
    })
    .map_err(|error| if error.context.is_some() { error } else { error.context(format!("SQL function \"{name}\"")) })
}

impl Ready {
    fn run_statements(&mut self, cx: &mut Context, max_rows: Option<u64>, receive: Receiver) -> Result<()> {
        let result = self.result_type;
        let (others, last) = match self.statements.split_last_mut() {
            _ if result.oid == oid::VOID => (&mut self.statements[..], None),
            Some((last, others)) => (others, Some(last)),
            None => return Err(commands::returns_nothing(result)),
        };
        for statement in others {
            cx.prepare_nested(statement)?;
            cx.run_nested(statement, &self.arguments, &mut Results(None, receive), None)?;
        }
        let Some(last) = last else { return Ok(()) };
        let columns = cx.prepare_nested(last)?.ok_or_else(|| commands::returns_nothing(result))?;
        if self.stamp != Some(cx.stamp()) || self.step.as_ref().is_none_or(|step| step.parameters != columns) {
            let (bound, _) = cx.bind_apart(|cx| binder::bind_result(cx, columns, result))?;
            (self.step, self.stamp) = (Some(Formula::new(bound, columns.to_vec())?), Some(cx.stamp()));
        }
        cx.run_nested(last, &self.arguments, &mut Results(self.step.as_mut(), receive), max_rows)
    }

    fn prepare_aggregate(&mut self, cx: &mut Context) -> Result<()> {
        let (RoutineBody::Aggregate(aggregate), false) = (&self.routine.body, self.stamp == Some(cx.stamp())) else {
            return Ok(());
        };
        let state = binder::resolve_polymorphic(&self.routine, &self.arg_types, aggregate.state)?;
        let types: Vec<_> = [state].into_iter().chain(self.arg_types.iter().copied()).collect();
        let variables =
            Variables { list: types.iter().map(|&ty| (String::new(), ty)).collect(), ..Variables::default() };
        let mut bind =
            |sql| Formula::new(cx.bind_apart(|cx| binder::bind_formula(cx, sql, &variables))?.0, types.clone());
        (self.step, self.finish) =
            (Some(bind(&aggregate.transition)?), aggregate.finish.as_ref().map(bind).transpose()?);
        self.initial = aggregate.initial.as_ref().map_or(Ok(Value::Null), |text| state.input(text, cx))?;
        self.stamp = Some(cx.stamp());
        Ok(())
    }
}

/// One group of an aggregate. `None` until a row has counted.
#[derive(Default)]
struct State(Option<Value>);

impl Accumulator for State {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        with_routine(call, |cx, ready| {
            ready.prepare_aggregate(cx)?;
            let step = ready.step.as_mut().expect("it was just prepared");
            if step.is_strict && args.iter().any(|arg| arg.is_null()) {
                return Ok(());
            }
            self.0 = Some(match self.0.take() {
                None if step.is_strict && ready.initial.is_null() => args[0].clone(),
                state => {
                    ready.arguments.push(state.unwrap_or_else(|| ready.initial.clone()));
                    ready.arguments.extend(args.iter().map(|&arg| arg.clone()));
                    step.compute(cx, &ready.arguments)?
                }
            });
            Ok(())
        })
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        with_routine(call, |cx, ready| {
            ready.prepare_aggregate(cx)?;
            let state = self.0.as_ref().unwrap_or(&ready.initial).clone();
            match &mut ready.finish {
                Some(finish) => finish.compute(cx, &[state]),
                None => Ok(state),
            }
        })
    }
}
