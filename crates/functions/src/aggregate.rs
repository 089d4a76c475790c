//! The common aggregates. Each is an [`Accumulator`], which plays the parts of PostgreSQL's state value, transition function,
//! inverse transition function and final function.

use std::cmp::Ordering;

use base::{Error, Result};
use types::{Array, Interval, Numeric, Order, Value};

use crate::number::{float_add, single};
use crate::{Accumulator, Call, Function, IntWidth, bits, money};

macro_rules! aggregates {
    ($($name:literal ($($arg:ident),*) -> $result:ident $($nulls:literal)? = $start:expr;)*) => {
        &[$(Function {
            strict: concat!($($nulls)?).is_empty(),
            ..Function::plain($name, &[$(types::Type::$arg),*], types::Type::$result, $crate::Body::Aggregate(|| Box::new($start)))
        }),*]
    };
}
pub(crate) use aggregates;

macro_rules! extremes {
    ($($type:ident $order:ident),*) => {
        aggregates! {$(
            "min" ($type) -> $type = MinMax::new(Order::$order, Ordering::Less);
            "max" ($type) -> $type = MinMax::new(Order::$order, Ordering::Greater);
        )*}
    };
}

macro_rules! bitwise {
    ($($type:ident),*) => {
        aggregates! {$(
            "bit_and" ($type) -> $type = Fold::associative(|a, b| Ok((a.as_int() & b.as_int()).into()));
            "bit_or" ($type) -> $type = Fold::associative(|a, b| Ok((a.as_int() | b.as_int()).into()));
            "bit_xor" ($type) -> $type = Fold::associative(|a, b| Ok((a.as_int() ^ b.as_int()).into()));
        )*}
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    bitwise!(INT2, INT4, INT8),
    extremes! {
        INT2 Int, INT4 Int, INT8 Int, OID Int, TID Int, XID8 Unsigned, PG_LSN Unsigned, FLOAT4 Float, FLOAT8 Float,
        NUMERIC Numeric, TEXT Text, BPCHAR PaddedText, BYTEA Bytes, DATE Int, TIME Int, TIMETZ Int, MONEY Int, INET Bytes,
        TIMESTAMP Int, TIMESTAMPTZ Int,
        INTERVAL Interval, ANYARRAY Array, ANYENUM Bytes, RECORD Record
    },
    aggregates! {
        "count" () -> INT8 = Count(0);
        "count" (ANY) -> INT8 = Count(0);
        "sum" (INT2) -> INT8 = SumAndCount::new(bigint_sum);
        "sum" (INT4) -> INT8 = SumAndCount::new(bigint_sum);
        "sum" (INT8) -> NUMERIC = SumAndCount::new(|&sum: &i128, _| Ok(Numeric::from(sum).into()));
        "sum" (NUMERIC) -> NUMERIC = SumAndCount::new(|sum: &NumericSum, _| Ok(sum.total.clone().into()));
        "sum" (MONEY) -> MONEY = SumAndCount::new(|&sum: &i128, _| sum.try_into().map(Value::Int).map_err(|_| money::out_of_range()));
        "sum" (FLOAT4) -> FLOAT4 = Fold::new(|a, b| Ok(single(a.as_float() + b.as_float())?.into()));
        "sum" (FLOAT8) -> FLOAT8 = Fold::new(|a, b| Ok(float_add(a.as_float(), b.as_float())?.into()));
        "sum" (INTERVAL) -> INTERVAL = SumAndCount::new(|&sum: &Interval, _| Ok(sum.into()));
        "avg" (INT2) -> NUMERIC = SumAndCount::new(integer_mean);
        "avg" (INT4) -> NUMERIC = SumAndCount::new(integer_mean);
        "avg" (INT8) -> NUMERIC = SumAndCount::new(integer_mean);
        "avg" (NUMERIC) -> NUMERIC = SumAndCount::new(|sum: &NumericSum, count| numeric_mean(&sum.total, count));
        "avg" (FLOAT4) -> FLOAT8 = SumAndCount::new(float_mean);
        "avg" (FLOAT8) -> FLOAT8 = SumAndCount::new(float_mean);
        "avg" (INTERVAL) -> INTERVAL = SumAndCount::new(|sum: &Interval, n| Ok(sum.scaled(|x| x / n as f64)?.into()));
        "bool_and" (BOOL) -> BOOL = MinMax::new(Order::Bool, Ordering::Less);
        "every" (BOOL) -> BOOL = MinMax::new(Order::Bool, Ordering::Less);
        "bool_or" (BOOL) -> BOOL = MinMax::new(Order::Bool, Ordering::Greater);
        "bit_and" (BIT) -> BIT = Fold::associative(|a, b| bits::combine(a.as_bytes(), b.as_bytes(), "AND", |a, b| a & b));
        "bit_or" (BIT) -> BIT = Fold::associative(|a, b| bits::combine(a.as_bytes(), b.as_bytes(), "OR", |a, b| a | b));
        "bit_xor" (BIT) -> BIT = Fold::associative(|a, b| bits::combine(a.as_bytes(), b.as_bytes(), "XOR", |a, b| a ^ b));
        "regr_count" (FLOAT8, FLOAT8) -> INT8 = Count(0);
        "string_agg" (BYTEA, BYTEA) -> BYTEA "sees nulls" = StringAgg(None);
        "any_value" (ANYELEMENT) -> ANYELEMENT = Fold::associative(|first, _| Ok(first.clone()));
        "string_agg" (TEXT, TEXT) -> TEXT "sees nulls" = StringAgg(None);
        "array_agg" (ANYNONARRAY) -> ANYARRAY "sees nulls" = ArrayAgg::default();
        "array_agg" (ANYARRAY) -> ANYARRAY "sees nulls" = ArrayAgg::default();
    },
];

struct Count(i64);

impl Accumulator for Count {
    fn add(&mut self, _: &mut Call, _: &[&Value]) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn remove(&mut self, _: &[&Value]) -> bool {
        self.0 -= 1;
        true
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.0.into())
    }
}

struct MinMax {
    best: Value,
    order: Order,
    better: Ordering,
}

impl MinMax {
    fn new(order: Order, better: Ordering) -> MinMax {
        MinMax { best: Value::Null, order, better }
    }

    fn take_collation(&mut self, call: &Call) -> Result<()> {
        self.order = self.order.collated(call.arg_types[0].derivation().require("string comparison")?);
        Ok(())
    }

    /// Of two that tie, the later one wins.
    #[inline]
    fn keeps(&self, earlier: &Value, later: &Value) -> Result<bool> {
        let order = match (earlier, later) {
            (Value::Record(earlier), Value::Record(later)) => crate::record::compare(earlier, later, true)?,
            _ => self.order.compare(earlier, later),
        };
        Ok(order == self.better)
    }
}

impl Accumulator for MinMax {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        if self.best.is_null() {
            self.take_collation(call)?;
        } else if self.keeps(&self.best, args[0])? {
            return Ok(());
        }
        self.best = args[0].clone();
        Ok(())
    }

    fn is_associative(&self) -> bool {
        true
    }

    fn combine(&mut self, call: &mut Call, earlier: &Value, later: &Value) -> Result<Value> {
        if self.best.is_null() {
            self.take_collation(call)?;
        }
        Ok(if self.keeps(earlier, later)? { earlier } else { later }.clone())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.best.clone())
    }
}

/// Combines the inputs with a binary function. The first input is the initial state.
struct Fold {
    state: Value,
    step: fn(&Value, &Value) -> Result<Value>,
    is_associative: bool,
}

impl Fold {
    fn new(step: fn(&Value, &Value) -> Result<Value>) -> Fold {
        Fold { state: Value::Null, step, is_associative: false }
    }

    fn associative(step: fn(&Value, &Value) -> Result<Value>) -> Fold {
        Fold { is_associative: true, ..Fold::new(step) }
    }
}

impl Accumulator for Fold {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.state = if self.state.is_null() { args[0].clone() } else { (self.step)(&self.state, args[0])? };
        Ok(())
    }

    fn is_associative(&self) -> bool {
        self.is_associative
    }

    fn combine(&mut self, _: &mut Call, earlier: &Value, later: &Value) -> Result<Value> {
        (self.step)(earlier, later)
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.state.clone())
    }
}

pub(crate) trait Summand: Send {
    const ZERO: Self;

    fn add(&mut self, value: &Value) -> Result<()>;

    /// Subtracts a value that was added. False if that cannot be done exactly.
    fn remove(&mut self, _value: &Value) -> bool {
        false
    }
}

impl Summand for i128 {
    const ZERO: Self = 0;

    fn add(&mut self, value: &Value) -> Result<()> {
        *self += i128::from(value.as_int());
        Ok(())
    }

    fn remove(&mut self, value: &Value) -> bool {
        *self -= i128::from(value.as_int());
        true
    }
}

impl Summand for f64 {
    const ZERO: Self = 0.0;

    fn add(&mut self, value: &Value) -> Result<()> {
        float_add(*self, value.as_float()).map(|sum| *self = sum)
    }
}

impl Summand for Interval {
    const ZERO: Self = Interval { months: 0, days: 0, micros: 0 };

    fn add(&mut self, value: &Value) -> Result<()> {
        self.plus(value.as_interval()).map(|sum| *self = sum)
    }

    fn remove(&mut self, value: &Value) -> bool {
        self.is_finite() && self.minus(value.as_interval()).map(|rest| *self = rest).is_ok()
    }
}

/// A sum of `numeric`s, which has the largest scale of its terms.
pub(crate) struct NumericSum {
    pub total: Numeric,
    /// How many terms have that scale. Removing the last of them would lower the scale, so the sum must then be recomputed.
    terms_at_max_scale: u64,
}

impl Summand for NumericSum {
    const ZERO: Self = NumericSum { total: Numeric::ZERO, terms_at_max_scale: 0 };

    #[inline]
    fn add(&mut self, value: &Value) -> Result<()> {
        let n = value.as_numeric();
        self.terms_at_max_scale = if n.scale() > self.total.scale() {
            1
        } else {
            self.terms_at_max_scale + u64::from(n.scale() == self.total.scale())
        };
        self.total.add(n)
    }

    fn remove(&mut self, value: &Value) -> bool {
        let n = value.as_numeric();
        if !self.total.is_finite() {
            return false;
        }
        self.terms_at_max_scale -= u64::from(n.scale() == self.total.scale());
        self.terms_at_max_scale > 0 && self.total.minus(n).map(|rest| self.total = rest).is_ok()
    }
}

/// The state of `sum` and `avg`: a sum, a count, and the final function.
struct SumAndCount<T> {
    sum: T,
    count: i64,
    finish: fn(&T, i64) -> Result<Value>,
}

impl<T: Summand> SumAndCount<T> {
    fn new(finish: fn(&T, i64) -> Result<Value>) -> Self {
        SumAndCount { sum: T::ZERO, count: 0, finish }
    }
}

impl<T: Summand> Accumulator for SumAndCount<T> {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.sum.add(args[0])?;
        self.count += 1;
        Ok(())
    }

    fn remove(&mut self, args: &[&Value]) -> bool {
        self.count -= 1;
        self.sum.remove(args[0])
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        if self.count == 0 { Ok(Value::Null) } else { (self.finish)(&self.sum, self.count) }
    }
}

fn bigint_sum(&sum: &i128, _: i64) -> Result<Value> {
    sum.try_into().map(Value::Int).map_err(|_| IntWidth::Int8.out_of_range())
}

fn integer_mean(&sum: &i128, count: i64) -> Result<Value> {
    numeric_mean(&sum.into(), count)
}

fn numeric_mean(sum: &Numeric, count: i64) -> Result<Value> {
    sum.divided_by(&count.into()).map(Value::Numeric)
}

fn float_mean(sum: &f64, count: i64) -> Result<Value> {
    Ok((sum / count as f64).into())
}

/// The state of `string_agg`, for text or bytes. It is `None` until a value that is not NULL arrives.
struct StringAgg(Option<Vec<u8>>);

impl Accumulator for StringAgg {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        let [piece, separator] = [args[0], args[1]].map(|value| match value {
            Value::Null => None,
            Value::Text(text) => Some(text.as_bytes()),
            _ => Some(value.as_bytes()),
        });
        let Some(piece) = piece else { return Ok(()) };
        let separator = if self.0.is_some() { separator.unwrap_or_default() } else { &[] };
        let joined = self.0.get_or_insert_default();
        types::check_size(joined.len() + separator.len() + piece.len())?;
        joined.extend_from_slice(separator);
        joined.extend_from_slice(piece);
        Ok(())
    }

    fn cost(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        match self.0.as_deref() {
            Some(text) if call.result_type.oid == types::oid::TEXT => types::string::validate(text).map(Value::from),
            bytes => Ok(bytes.into()),
        }
    }
}

#[derive(Default)]
struct ArrayAgg {
    items: Vec<Value>,
    bytes: usize,
}

impl Accumulator for ArrayAgg {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.bytes += args[0].memory_bytes();
        types::check_size(self.bytes)?;
        self.items.push(args[0].clone());
        Ok(())
    }

    fn cost(&self) -> usize {
        self.bytes
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        let input = call.arg_types[0];
        Ok(match input.element() {
            _ if self.items.is_empty() => Value::Null,
            None => Array::new(input.def(), self.items.clone()).into(),
            Some(_) if !input.is_array() => {
                return Err(base::error!(INVALID_PARAMETER_VALUE, "data type {input} is not an array type"));
            }
            Some(_) if self.items.iter().any(Value::is_null) => {
                return Err(Error::new(base::SqlState::NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays"));
            }
            Some(_) if self.items[0].as_array().items.is_empty() => {
                return Err(Error::new(base::SqlState::ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays"));
            }
            Some(element) => Array::stack(element.def(), &self.items)?.into(),
        })
    }
}

pub static CITEXT_MIN_MAX: &[Function] = extremes!(CITEXT Caseless);
