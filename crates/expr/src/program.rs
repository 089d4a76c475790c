//! The instructions of a compiled expression, and the interpreter loop that runs them.

use std::cmp::Ordering;
use std::sync::Arc;

use base::Result;
use functions::{Arithmetic, Call, Comparison, Function, IntWidth, ScalarFn};
use smallvec::SmallVec;
use types::cost::{self, LIGHT_COST};
use types::{Array, Bytes, Env, Order, Record, Type, TypeDef, Value};

use crate::array::{self, Membership, Subscript};
use crate::compile::MAX_RETAINED_BYTES;
use crate::invariant::CacheTag;
use crate::partial::{Narrowed, PartialRead};

pub type Register = usize;

/// What a program needs from its caller: the registers, the session, and a way to run subqueries.
pub trait EvalContext {
    /// The registers, and the session.
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env);

    fn subplan(&mut self, index: usize) -> Result<Value>;
}

pub struct Program {
    pub(crate) instructions: Box<[Instruction]>,
    pub(crate) result: Register,
}

/// One instruction. `out` is the register that it writes, and `to` is the index of the instruction that it may jump to.
pub(crate) enum Instruction {
    Copy {
        from: Register,
        out: Register,
    },
    /// If the column holds a reference to a large value of at most this size, reads the value in its place.
    Load {
        column: Register,
        max_bytes: usize,
    },
    SetBool {
        value: bool,
        out: Register,
    },
    Compare {
        comparison: Comparison,
        order: Order,
        args: [Register; 2],
        out: Register,
    },
    Integer {
        arithmetic: Arithmetic,
        width: IntWidth,
        args: [Register; 2],
        out: Register,
    },
    Decimal {
        arithmetic: Arithmetic,
        args: [Register; 2],
        out: Register,
    },
    Not {
        arg: Register,
        out: Register,
    },
    IsNull {
        arg: Register,
        out: Register,
    },
    IsBool {
        arg: Register,
        value: bool,
        out: Register,
    },
    Jump {
        to: usize,
    },
    JumpUnlessTrue {
        arg: Register,
        to: usize,
    },
    JumpUnlessNull {
        arg: Register,
        to: usize,
    },
    /// Skips the code of an invariant whose result is still in its register.
    JumpIfCached {
        tag: CacheTag,
        to: usize,
    },
    /// Ends the code of an invariant.
    MarkCached {
        tag: CacheTag,
    },
    /// Folds one operand of an AND or an OR into `out`, by three-valued logic. It short-circuits, and jumps, if the operand
    /// equals `decisive`: false for AND, and true for OR.
    AndOr {
        decisive: bool,
        part: Register,
        out: Register,
        to: usize,
    },
    /// `array[index]`
    Item {
        array: Register,
        index: Register,
        out: Register,
    },
    /// Moves `cursor`, NULL at first, to the next item of an array. After the last, it jumps.
    NextItem {
        array: Register,
        cursor: Register,
        out: Register,
        to: usize,
    },
    /// Replaces the item at `cursor` of the array in `out`. `total` counts the bytes of the items up to it.
    SetItem {
        total: Register,
        cursor: Register,
        item: Register,
        out: Register,
    },
    Fit {
        def: &'static TypeDef,
        typmod: i32,
        explicit: bool,
        out: Register,
    },
    IsIn(Box<Membership>),
    Call {
        call: Box<FunctionCall>,
        out: Register,
    },
    /// A cast by way of the text form, which is printed into `buffer`.
    ViaText {
        from: &'static TypeDef,
        to: &'static TypeDef,
        arg: Register,
        buffer: Register,
        out: Register,
    },
    Subplan {
        index: usize,
        out: Register,
    },
    Compute {
        operation: Box<Operation>,
        out: Register,
    },
}

pub(crate) struct FunctionCall {
    pub function: &'static Function,
    pub body: ScalarFn,
    pub args: Vec<Register>,
    pub arg_types: Vec<Type>,
    pub result_type: Type,
    /// Whether the arguments can be large enough that the call must yield or leave the worker: see [`types::cost`].
    pub is_paced: bool,
}

/// An operation that is too rare or too costly to gain from an instruction of its own. It is boxed, which keeps instructions
/// small and the interpreter loop tight.
pub(crate) enum Operation {
    Null,
    /// A call whose first argument may be a reference to a large value.
    PartialCall {
        how: PartialRead,
        call: FunctionCall,
    },
    /// `equal` holds the result of comparing the two.
    IsDistinct {
        args: [Register; 2],
        equal: Register,
    },
    NullIf {
        arg: Register,
        equal: Register,
    },
    Extreme {
        order: Order,
        keep: Ordering,
        args: Vec<Register>,
    },
    Array {
        element: &'static TypeDef,
        items: Vec<Register>,
    },
    Stack {
        element: &'static TypeDef,
        arrays: Vec<Register>,
    },
    /// The same array with another element type, whose items are yet to be replaced.
    Retype {
        element: &'static TypeDef,
        array: Register,
    },
    Subscript {
        array: Register,
        subscripts: Vec<Subscript>,
    },
    Row {
        def: &'static TypeDef,
        fields: Vec<Register>,
    },
    Field {
        record: Register,
        position: usize,
    },
}

impl Program {
    /// The register that holds the result once the program has run.
    #[inline]
    pub fn result(&self) -> Register {
        self.result
    }

    #[inline]
    pub fn value<'a>(&self, cx: &'a mut impl EvalContext) -> Result<&'a Value> {
        self.run(cx)?;
        Ok(&cx.parts().0[self.result])
    }

    /// The instructions, less the loads of large values that they begin with.
    fn after_loads(&self) -> &[Instruction] {
        let loads = self.instructions.iter().take_while(|step| matches!(step, Instruction::Load { .. }));
        &self.instructions[loads.count()..]
    }

    /// The comparison, if all that the program does is compare two registers.
    pub fn as_comparison(&self) -> Option<(Comparison, Order, [Register; 2])> {
        match *self.after_loads() {
            [Instruction::Compare { comparison, order, args, out }] if out == self.result => {
                Some((comparison, order, args))
            }
            _ => None,
        }
    }

    /// The register, if all that the program does is test it for NULL, and whether it must be NULL.
    pub fn as_null_test(&self) -> Option<(Register, bool)> {
        match *self.after_loads() {
            [Instruction::IsNull { arg, out }] if out == self.result => Some((arg, true)),
            [Instruction::IsNull { arg, out: is_null }, Instruction::Not { arg: negated, out }]
                if is_null == negated && out == self.result =>
            {
                Some((arg, false))
            }
            _ => None,
        }
    }

    /// The order and the registers of `value = ANY (array)`, if that is all that the program does.
    pub fn as_membership(&self) -> Option<(Order, [Register; 2])> {
        match self.after_loads() {
            [Instruction::IsIn(it)] if it.out == self.result => Some((it.order, [it.value, it.array])),
            _ => None,
        }
    }

    #[inline]
    pub fn is_true(&self, cx: &mut impl EvalContext) -> Result<bool> {
        // Most conditions are one comparison.
        if let [Instruction::Compare { comparison, order, args: [a, b], .. }] = *self.instructions {
            let registers = cx.parts().0;
            let (a, b) = (&registers[a], &registers[b]);
            return Ok(!a.is_null() && !b.is_null() && holds(comparison, order, a, b)?);
        }
        Ok(self.value(cx)?.is_true())
    }

    #[inline]
    pub fn run(&self, cx: &mut impl EvalContext) -> Result<()> {
        if self.instructions.is_empty() { Ok(()) } else { self.interpret(cx) }
    }

    fn interpret(&self, cx: &mut impl EvalContext) -> Result<()> {
        let mut next = 0;
        while let Some(step) = self.instructions.get(next) {
            next += 1;
            let (registers, env) = cx.parts();
            match *step {
                Instruction::Copy { from, out } => match registers[from] {
                    Value::Int(n) => registers[out].set_int(n),
                    _ => registers[out] = registers[from].clone(),
                },
                Instruction::Load { column, max_bytes } => {
                    if matches!(&registers[column], Value::Large(large) if large.stored.bytes <= max_bytes) {
                        registers[column].load(env)?;
                    }
                }
                Instruction::SetBool { value, out } => set_bool(&mut registers[out], value),
                Instruction::Compare { comparison, order, args: [a, b], out } => match (&registers[a], &registers[b]) {
                    (Value::Null, _) | (_, Value::Null) => set_null(&mut registers[out]),
                    (a, b) => {
                        let holds = holds(comparison, order, a, b)?;
                        set_bool(&mut registers[out], holds);
                    }
                },
                Instruction::Integer { arithmetic, width, args: [a, b], out } => match (&registers[a], &registers[b]) {
                    (&Value::Int(a), &Value::Int(b)) => registers[out].set_int(arithmetic.apply(a, b, width)?),
                    _ => set_null(&mut registers[out]),
                },
                Instruction::Decimal { arithmetic, args: [a, b], out } => match (&registers[a], &registers[b]) {
                    (Value::Numeric(a), Value::Numeric(b))
                        if let Some(a) = a.as_decimal()
                            && let Some(b) = b.as_decimal()
                            && let Some(result) = arithmetic.apply_to_decimals(a, b) =>
                    {
                        registers[out].set_decimal(result)
                    }
                    _ => compute_exactly(arithmetic, [a, b, out], registers)?,
                },
                Instruction::Not { arg, out } => match registers[arg] {
                    Value::Bool(value) => set_bool(&mut registers[out], !value),
                    _ => set_null(&mut registers[out]),
                },
                Instruction::IsNull { arg, out } => {
                    let is_null = registers[arg].is_null();
                    set_bool(&mut registers[out], is_null);
                }
                Instruction::IsBool { arg, value, out } => {
                    let is = matches!(registers[arg], Value::Bool(actual) if actual == value);
                    set_bool(&mut registers[out], is);
                }
                Instruction::Jump { to } => next = to,
                Instruction::JumpUnlessTrue { arg, to } if !registers[arg].is_true() => next = to,
                Instruction::JumpUnlessNull { arg, to } if !registers[arg].is_null() => next = to,
                Instruction::JumpIfCached { tag, to } if tag.is_current(registers, env) => next = to,
                Instruction::JumpUnlessTrue { .. }
                | Instruction::JumpUnlessNull { .. }
                | Instruction::JumpIfCached { .. } => {}
                Instruction::MarkCached { tag } => tag.fill(registers, env),
                Instruction::AndOr { decisive, part, out, to } => match registers[part] {
                    Value::Bool(value) if value == decisive => {
                        set_bool(&mut registers[out], value);
                        next = to;
                    }
                    Value::Bool(_) => {}
                    _ => set_null(&mut registers[out]),
                },
                Instruction::Item { array, index, out } => {
                    let item = match (&registers[array], &registers[index]) {
                        (Value::Array(array), &Value::Int(index)) => array.get(&[index]),
                        _ => None,
                    };
                    match item {
                        Some(&Value::Int(n)) => registers[out].set_int(n),
                        _ => registers[out] = item.cloned().unwrap_or_default(),
                    }
                }
                Instruction::NextItem { array, cursor, out, to } => {
                    env.yield_point()?;
                    let position = if let Value::Int(last) = registers[cursor] { last + 1 } else { 0 };
                    match registers[array].as_array().items.get(position as usize).cloned() {
                        Some(item) => (registers[out], registers[cursor]) = (item, Value::Int(position)),
                        None => next = to,
                    }
                }
                Instruction::SetItem { total, cursor, item, out } => {
                    let position = registers[cursor].as_int() as usize;
                    let item = registers[item].clone();
                    let bytes =
                        item.memory_bytes() + if position == 0 { 0 } else { registers[total].as_int() as usize };
                    types::check_size(bytes)?;
                    registers[total].set_int(bytes as i64);
                    if let Value::Array(array) = &mut registers[out] {
                        Arc::make_mut(array).items[position] = item;
                    }
                }
                Instruction::Fit { def, typmod, explicit, out } => {
                    def.apply_typmod(&mut registers[out], typmod, explicit)?
                }
                Instruction::Compute { ref operation, out } => registers[out] = operation.compute(registers, env)?,
                Instruction::IsIn(ref membership) => match membership.test(registers) {
                    Some(found) => set_bool(&mut registers[membership.out], found),
                    None => set_null(&mut registers[membership.out]),
                },
                Instruction::Call { ref call, out } => call.run(registers, env, out)?,
                Instruction::ViaText { from, to, arg, buffer, out } => {
                    cast_via_text([from, to], [arg, buffer, out], registers, env)?
                }
                Instruction::Subplan { index, out } => {
                    let value = cx.subplan(index)?;
                    cx.parts().0[out] = value;
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn holds(comparison: Comparison, order: Order, a: &Value, b: &Value) -> Result<bool> {
    if let Value::Int(_) = a {
        return Ok(comparison.holds(order.compare(a, b)));
    }
    cost::run_by_cost(a.cost() + b.cost(), || match comparison {
        Comparison::Eq | Comparison::Ne => Ok(order.equals(a, b) == (comparison == Comparison::Eq)),
        _ => Ok(comparison.holds(order.compare(a, b))),
    })
}

#[inline(never)]
fn compute_exactly(arithmetic: Arithmetic, [left, right, out]: [Register; 3], registers: &mut [Value]) -> Result<()> {
    let (Value::Numeric(a), Value::Numeric(b)) = (&registers[left], &registers[right]) else {
        registers[out] = Value::Null;
        return Ok(());
    };
    if let cost @ LIGHT_COST.. = registers[left].cost() + registers[right].cost() {
        registers[out] = cost::run_by_cost(cost, || arithmetic.apply_exactly(a, b))?.into();
        return Ok(());
    }
    let result = arithmetic.apply_exactly(a, b);
    if let (Value::Numeric(slot), Ok(n)) = (&mut registers[out], &result)
        && slot.try_overwrite(n)
    {
        return Ok(());
    }
    registers[out] = result?.into();
    Ok(())
}

fn cast_via_text(
    [from, to]: [&'static TypeDef; 2],
    [arg, buffer, out]: [Register; 3],
    registers: &mut [Value],
    env: &dyn Env,
) -> Result<()> {
    let Ok([value, Value::Bytes(bytes), slot]) = registers.get_disjoint_mut([arg, buffer, out]) else {
        unreachable!("the compiler gives it three registers, and a buffer in the second")
    };
    match value {
        Value::Null => *slot = Value::Null,
        Value::Text(text) if from.oid == types::oid::TEXT => to.parse_into(text, env, slot)?,
        _ => {
            let parsed = from.to_text_in(value, env, bytes).and_then(|text| to.parse_into(text, env, slot));
            if bytes.len() > MAX_RETAINED_BYTES {
                *bytes = Bytes::default();
            }
            parsed?;
        }
    }
    Ok(())
}

/// Makes an array or a record of some registers, within the limits on values.
#[inline]
fn construct(registers: &[Value], parts: &[Register], make: impl FnOnce(Vec<Value>) -> Result<Value>) -> Result<Value> {
    let made = make(parts.iter().map(|&part| registers[part].clone()).collect())?;
    if parts.iter().any(|&part| registers[part].cost() >= LIGHT_COST) {
        runtime::yield_soon();
        runtime::yield_point()?;
        made.check_limits()?;
    }
    Ok(made)
}

#[inline]
pub fn any_null(registers: &[Value], args: &[Register]) -> bool {
    args.iter().any(|&arg| registers[arg].is_null())
}

/// Passes the values of some registers to `call`, in the form that builtins take.
#[inline]
pub fn with_args<T>(registers: &[Value], args: &[Register], call: impl FnOnce(&[&Value]) -> T) -> T {
    match *args {
        [] => call(&[]),
        [a] => call(&[&registers[a]]),
        [a, b] => call(&[&registers[a], &registers[b]]),
        [a, b, c] => call(&[&registers[a], &registers[b], &registers[c]]),
        _ => call(&args.iter().map(|&arg| &registers[arg]).collect::<SmallVec<[_; 8]>>()),
    }
}

#[inline]
fn set_bool(slot: &mut Value, value: bool) {
    match slot {
        Value::Bool(old) => *old = value,
        Value::Null => std::mem::forget(std::mem::replace(slot, Value::Bool(value))),
        _ => *slot = Value::Bool(value),
    }
}

/// Spares the call of a destructor if the slot holds a truth value, as it mostly does.
#[inline]
fn set_null(slot: &mut Value) {
    match slot {
        Value::Null => {}
        Value::Bool(_) => std::mem::forget(std::mem::take(slot)),
        _ => *slot = Value::Null,
    }
}

impl FunctionCall {
    #[inline]
    fn run(&self, registers: &mut [Value], env: &mut dyn Env, out: Register) -> Result<()> {
        let args: &[&Value] = match self.args[..] {
            [a] => &[&registers[a]],
            [a, b] => &[&registers[a], &registers[b]],
            [a, b, c] => &[&registers[a], &registers[b], &registers[c]],
            _ => return self.run_any(registers, env, out),
        };
        if args.iter().any(|arg| arg.is_null()) || self.is_paced && cost::of_all(args) >= LIGHT_COST {
            return self.run_any(registers, env, out);
        }
        // With only this one way to get the result, the compiler leaves it where the function has written it.
        let result = (self.body)(&mut self.context(env), args);
        if let Ok(value) = &result
            && registers[out].try_overwrite(value)
        {
            // It owns nothing, so its destructor has nothing to do.
            std::mem::forget(result);
        } else {
            registers[out] = result?;
        }
        Ok(())
    }

    #[inline(never)]
    fn run_any(&self, registers: &mut [Value], env: &mut dyn Env, out: Register) -> Result<()> {
        registers[out] = with_args(registers, &self.args, |args| self.apply(args, env))?;
        Ok(())
    }

    #[inline(always)]
    fn context<'a>(&'a self, env: &'a mut dyn Env) -> Call<'a> {
        Call { env, function: self.function, arg_types: &self.arg_types, result_type: self.result_type }
    }

    fn apply(&self, args: &[&Value], env: &mut dyn Env) -> Result<Value> {
        if self.function.strict && args.iter().any(|arg| arg.is_null()) {
            return Ok(Value::Null);
        }
        let mut call = self.context(env);
        if self.is_paced { call.scalar(self.body, args) } else { (self.body)(&mut call, args) }
    }
}

impl Operation {
    fn compute(&self, registers: &[Value], env: &mut dyn Env) -> Result<Value> {
        let copy = |&register: &Register| registers[register].clone();
        Ok(match self {
            Operation::Null => Value::Null,
            Operation::PartialCall { how, call } => {
                let FunctionCall { function, args, .. } = call;
                let (Value::Large(large), false) = (&registers[args[0]], any_null(registers, args)) else {
                    return with_args(registers, args, |args| call.apply(args, env));
                };
                let is_text = function.args[0] == Type::TEXT;
                let values =
                    match with_args(registers, &args[1..], |others| how.narrow(&large.stored, is_text, others, env))? {
                        Narrowed::Result(result) => return Ok(result),
                        Narrowed::Arguments(values) => values,
                        Narrowed::Not => [large.load(env)?].into_iter().chain(args[1..].iter().map(copy)).collect(),
                    };
                return call.apply(&Vec::from_iter(&values), env);
            }
            Operation::Retype { array, .. } if registers[*array].is_null() => Value::Null,
            Operation::IsDistinct { args, equal } => match args.map(|arg| registers[arg].is_null()) {
                [false, false] => (!registers[*equal].is_true()).into(),
                [a, b] => (a != b).into(),
            },
            Operation::NullIf { equal, .. } if registers[*equal].is_true() => Value::Null,
            Operation::NullIf { arg, .. } => copy(arg),
            Operation::Extreme { order, keep, args } => {
                let present = args.iter().map(|&arg| &registers[arg]).filter(|value| !value.is_null());
                let beats =
                    |next: &Value, best| cost::offload_if_heavy(next.cost(), || order.compare(next, best) == *keep);
                let best = present.reduce(|best, next| if beats(next, best) { next } else { best });
                best.cloned().unwrap_or_default()
            }
            Operation::Array { element, items } => {
                construct(registers, items, |items| Ok(Array::new(element, items).into()))?
            }
            Operation::Stack { element, arrays } => construct(registers, arrays, |arrays| {
                cost::run_by_cost(arrays.iter().map(Value::cost).sum(), || Ok(Array::stack(element, &arrays)?.into()))
            })?,
            Operation::Retype { element, array } => {
                let array = &registers[*array];
                cost::run_by_cost(array.cost(), || Ok(Array { element, ..array.as_array().clone() }.into()))?
            }
            Operation::Subscript { array, subscripts } => array::subscript(&registers[*array], subscripts, registers),
            Operation::Field { record, position } => match &registers[*record] {
                Value::Record(record) => record.values.get(*position).cloned().unwrap_or_default(),
                _ => Value::Null,
            },
            Operation::Row { def, fields } => construct(registers, fields, |values| Ok(Record { def, values }.into()))?,
        })
    }
}
