//! The aggregates that users define.

use base::Result;
use binder::Variables;
use catalog::{Routine, RoutineBody};
use functions::{Accumulator, Call};
use ir::{Expr, ExprKind};
use types::{Append, Type, Upcall, Value};

use crate::context::Context;
use crate::routines::{Code, CompiledExpr, with_routine};
use commands::BindingVersion;

/// An aggregate, for one set of actual types.
pub(crate) struct CompiledAggregate {
    transition: CompiledExpr,
    /// If the transition only appends the one argument to the state: how, and the state's type.
    append: Option<(Append, Type)>,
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
        let mut bind = |sql| cx.bind_nested(|cx| binder::bind_formula(cx, sql, &variables)).map(|(bound, _)| bound);
        let (transition, finish) = (bind(&aggregate.transition)?, aggregate.finish.as_ref().map(bind).transpose()?);
        let append = append_of(&transition.expr, &types).map(|how| (how, state));
        let compile = |bound| CompiledExpr::new(bound, types.clone());
        let (transition, finish) = (compile(transition)?, finish.map(compile).transpose()?);
        let initial = aggregate.initial.as_ref().map_or(Ok(Value::Null), |text| state.input(text, cx))?;
        Ok(CompiledAggregate {
            transition,
            append,
            finish,
            initial,
            stamp: cx.binding_version(),
            arguments: Vec::new(),
        })
    }
}

/// How a transition appends its second parameter to its first, if that is all that it does.
fn append_of(transition: &Expr, types: &[Type]) -> Option<Append> {
    let ExprKind::Call { args, .. } = &transition.kind else { return None };
    let ([_, argument], &[state, _]) = (&args[..], types) else { return None };
    if argument.strip_relabel().kind != ExprKind::Param(1)
        || !matches!(args[0].strip_relabel().kind, ExprKind::Param(0))
    {
        return None;
    }
    let how = expr::split_append(&mut transition.clone(), &|_| Some(state))?;
    // Anything else is first cast to text.
    (how != Append::String || argument.ty == transition.ty).then_some(how)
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

/// One group of an aggregate.
#[derive(Default)]
pub(crate) struct State {
    /// `None` until a row has counted.
    value: Option<Value>,
    append: Option<(Append, Type)>,
}

impl Accumulator for State {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        if let (Some(state), Some((how, ty))) = (&mut self.value, self.append) {
            // The concatenation of strings is strict, so it skips a NULL.
            return if how == Append::String && args[0].is_null() { Ok(()) } else { how.apply(state, args[0], ty) };
        }
        let (session, call) = call.upcall()?;
        self.append = session.advance_aggregate(call, &mut self.value, args)?;
        Ok(())
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        let (session, call) = call.upcall()?;
        session.finish_aggregate(call, self.value.as_ref())
    }
}

pub(crate) fn advance(
    cx: &mut Context,
    call: Upcall,
    state: &mut Option<Value>,
    args: &[&Value],
) -> Result<Option<(Append, Type)>> {
    with_steps(cx, call, |cx, CompiledAggregate { transition, append, initial, arguments, .. }| {
        if transition.is_strict && args.iter().any(|arg| arg.is_null()) {
            return Ok(*append);
        }
        *state = Some(match state.take() {
            None if transition.is_strict && initial.is_null() => args[0].clone(),
            state => {
                arguments.push(state.unwrap_or_else(|| initial.clone()));
                arguments.extend(args.iter().map(|&arg| arg.clone()));
                transition.compute(cx, arguments)?
            }
        });
        Ok(*append)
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
