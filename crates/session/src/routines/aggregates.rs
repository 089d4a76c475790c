//! The aggregates that users define.

use base::Result;
use binder::Variables;
use catalog::{Routine, RoutineBody};
use functions::{Accumulator, Call};
use types::{Type, Upcall, Value};

use crate::context::Context;
use crate::routines::nested::BindingVersion;
use crate::routines::{Code, CompiledExpr, with_routine};

/// An aggregate, for one set of actual types.
pub(crate) struct CompiledAggregate {
    transition: CompiledExpr,
    finish: Option<CompiledExpr>,
    initial: Value,
    /// When the formulas were bound.
    stamp: BindingVersion,
    arguments: Vec<Value>,
}

impl CompiledAggregate {
    fn new(cx: &mut Context, routine: &Routine, arg_types: &[Type]) -> Result<CompiledAggregate> {
        let RoutineBody::Aggregate(aggregate) = &routine.body else { unreachable!("only an aggregate has a state") };
        let state = binder::resolve_polymorphic(routine, arg_types, aggregate.state)?;
        let types: Vec<_> = [state].into_iter().chain(arg_types.iter().copied()).collect();
        let variables = Variables::numbered(types.clone());
        let mut bind =
            |sql| CompiledExpr::new(cx.bind_nested(|cx| binder::bind_formula(cx, sql, &variables))?.0, types.clone());
        let (transition, finish) = (bind(&aggregate.transition)?, aggregate.finish.as_ref().map(bind).transpose()?);
        let initial = aggregate.initial.as_ref().map_or(Ok(Value::Null), |text| state.input(text, cx))?;
        Ok(CompiledAggregate { transition, finish, initial, stamp: cx.binding_version(), arguments: Vec::new() })
    }
}

fn with_steps<T>(
    cx: &mut Context,
    call: Upcall,
    work: impl FnOnce(&mut Context, &mut CompiledAggregate) -> Result<T>,
) -> Result<T> {
    with_routine(cx, call, |cx, ready| {
        if !matches!(&ready.code, Code::Aggregate(steps) if steps.stamp == cx.binding_version()) {
            ready.code = Code::Aggregate(CompiledAggregate::new(cx, &ready.routine, &ready.arg_types)?.into());
        }
        let Code::Aggregate(steps) = &mut ready.code else { unreachable!("it was just made") };
        let outcome = work(cx, steps);
        steps.arguments.clear();
        outcome
    })
}

/// One group of an aggregate. `None` until a row has counted.
#[derive(Default)]
pub(crate) struct State(Option<Value>);

impl Accumulator for State {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        let (session, call) = call.upcall()?;
        session.advance_aggregate(call, &mut self.0, args)
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        let (session, call) = call.upcall()?;
        session.finish_aggregate(call, self.0.as_ref())
    }
}

pub(crate) fn advance(cx: &mut Context, call: Upcall, state: &mut Option<Value>, args: &[&Value]) -> Result<()> {
    with_steps(cx, call, |cx, CompiledAggregate { transition, initial, arguments, .. }| {
        if transition.is_strict && args.iter().any(|arg| arg.is_null()) {
            return Ok(());
        }
        *state = Some(match state.take() {
            None if transition.is_strict && initial.is_null() => args[0].clone(),
            state => {
                arguments.push(state.unwrap_or_else(|| initial.clone()));
                arguments.extend(args.iter().map(|&arg| arg.clone()));
                transition.compute(cx, arguments)?
            }
        });
        Ok(())
    })
}

pub(crate) fn finish(cx: &mut Context, call: Upcall, state: Option<&Value>) -> Result<Value> {
    with_steps(cx, call, |cx, steps| {
        let state = state.unwrap_or(&steps.initial).clone();
        match &mut steps.finish {
            Some(finish) => finish.compute(cx, &[state]),
            None => Ok(state),
        }
    })
}
