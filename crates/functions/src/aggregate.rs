//! Aggregates.

use std::cmp::Ordering;

use base::{Error, Result};
use types::{Array, Interval, Numeric, Order, Type, Value};

use crate::number::{float_add, single};
use crate::{Accumulator, Body, Call, Function, Width};

macro_rules! aggregates {
    ($($name:literal ($($arg:ident),*) -> $result:ident $($nulls:literal)? = $start:expr;)*) => {
        &[$(Function {
            strict: concat!($($nulls)?).is_empty(),
            ..Function::plain($name, &[$(Type::$arg),*], Type::$result, Body::Aggregate(|| Box::new($start)))
        }),*]
    };
}

macro_rules! extremes {
    ($($type:ident $order:ident),*) => {
        aggregates! {$(
            "min" ($type) -> $type = Extreme::new(Order::$order, Ordering::Less);
            "max" ($type) -> $type = Extreme::new(Order::$order, Ordering::Greater);
        )*}
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    extremes! {
        INT2 Int, INT4 Int, INT8 Int, OID Int, TID Int, XID8 Unsigned, PG_LSN Unsigned, FLOAT4 Float, FLOAT8 Float,
        NUMERIC Numeric, TEXT Text, BPCHAR PaddedText, BYTEA Bytes, DATE Int, TIME Int, TIMETZ Int, MONEY Int,
        TIMESTAMP Int, TIMESTAMPTZ Int,
        INTERVAL Interval, ANYARRAY Array, ANYENUM Bytes, RECORD Record
    },
    aggregates! {
        "count" () -> INT8 = Count(0);
        "count" (ANY) -> INT8 = Count(0);
        "sum" (INT2) -> INT8 = Total::new(bigint_sum);
        "sum" (INT4) -> INT8 = Total::new(bigint_sum);
        "sum" (INT8) -> NUMERIC = Total::new(|&sum: &i128, _| Ok(Numeric::from(sum).into()));
        "sum" (NUMERIC) -> NUMERIC = Total::new(|sum: &Numeric, _| Ok(sum.clone().into()));
        "sum" (FLOAT4) -> FLOAT4 = Fold::new(|a, b| Ok(single(a.as_float() + b.as_float())?.into()));
        "sum" (FLOAT8) -> FLOAT8 = Fold::new(|a, b| Ok(float_add(a.as_float(), b.as_float())?.into()));
        "sum" (INTERVAL) -> INTERVAL = Total::new(|&sum: &Interval, _| Ok(sum.into()));
        "avg" (INT2) -> NUMERIC = Total::new(integer_mean);
        "avg" (INT4) -> NUMERIC = Total::new(integer_mean);
        "avg" (INT8) -> NUMERIC = Total::new(integer_mean);
        "avg" (NUMERIC) -> NUMERIC = Total::new(numeric_mean);
        "avg" (FLOAT4) -> FLOAT8 = Total::new(float_mean);
        "avg" (FLOAT8) -> FLOAT8 = Total::new(float_mean);
        "avg" (INTERVAL) -> INTERVAL = Total::new(|sum: &Interval, n| Ok(sum.scaled(|x| x / n as f64)?.into()));
        "bool_and" (BOOL) -> BOOL = Extreme::new(Order::Bool, Ordering::Less);
        "every" (BOOL) -> BOOL = Extreme::new(Order::Bool, Ordering::Less);
        "bool_or" (BOOL) -> BOOL = Extreme::new(Order::Bool, Ordering::Greater);
        "any_value" (ANYELEMENT) -> ANYELEMENT = Fold::new(|first, _| Ok(first.clone()));
        "string_agg" (TEXT, TEXT) -> TEXT "sees nulls" = Joined(None);
        "array_agg" (ANYNONARRAY) -> ANYARRAY "sees nulls" = Collected::default();
        "array_agg" (ANYARRAY) -> ANYARRAY "sees nulls" = Collected::default();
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

struct Extreme {
    best: Value,
    order: Order,
    better: Ordering,
}

impl Extreme {
    fn new(order: Order, better: Ordering) -> Extreme {
        Extreme { best: Value::Null, order, better }
    }
}

impl Accumulator for Extreme {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        if self.best.is_null() || self.order.compare(&self.best, args[0]) != self.better {
            self.best = args[0].clone();
        }
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.best.clone())
    }
}

/// Starts from the first input.
struct Fold {
    state: Value,
    step: fn(&Value, &Value) -> Result<Value>,
}

impl Fold {
    fn new(step: fn(&Value, &Value) -> Result<Value>) -> Fold {
        Fold { state: Value::Null, step }
    }
}

impl Accumulator for Fold {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.state = if self.state.is_null() { args[0].clone() } else { (self.step)(&self.state, args[0])? };
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.state.clone())
    }
}

trait Summand: Sized + Send {
    const ZERO: Self;

    fn and(&self, value: &Value) -> Result<Self>;

    fn without(&self, _value: &Value) -> Option<Self> {
        None
    }
}

impl Summand for i128 {
    const ZERO: Self = 0;

    fn and(&self, value: &Value) -> Result<Self> {
        Ok(self + i128::from(value.as_int()))
    }

    fn without(&self, value: &Value) -> Option<Self> {
        Some(self - i128::from(value.as_int()))
    }
}

macro_rules! summands {
    ($($type:ty = $zero:expr, |$sum:ident, $value:ident| $add:expr;)*) => {$(
        impl Summand for $type {
            const ZERO: Self = $zero;

            fn and(&self, $value: &Value) -> Result<Self> {
                let $sum = self;
                $add
            }
        }
    )*};
}

summands! {
    f64 = 0.0, |sum, value| float_add(*sum, value.as_float());
    Numeric = Numeric::ZERO, |sum, value| sum.plus(value.as_numeric());
    Interval = Interval { months: 0, days: 0, micros: 0 }, |sum, value| sum.plus(value.as_interval());
}

/// A sum and a count, and what to make of them.
struct Total<T> {
    sum: T,
    count: i64,
    finish: fn(&T, i64) -> Result<Value>,
}

impl<T: Summand> Total<T> {
    fn new(finish: fn(&T, i64) -> Result<Value>) -> Self {
        Total { sum: T::ZERO, count: 0, finish }
    }
}

impl<T: Summand> Accumulator for Total<T> {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.sum = self.sum.and(args[0])?;
        self.count += 1;
        Ok(())
    }

    fn remove(&mut self, args: &[&Value]) -> bool {
        self.count -= 1;
        self.sum.without(args[0]).map(|rest| self.sum = rest).is_some()
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        if self.count == 0 { Ok(Value::Null) } else { (self.finish)(&self.sum, self.count) }
    }
}

fn bigint_sum(&sum: &i128, _: i64) -> Result<Value> {
    sum.try_into().map(Value::Int).map_err(|_| Width::Int8.out_of_range())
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

struct Joined(Option<String>);

impl Accumulator for Joined {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        let Value::Text(text) = args[0] else { return Ok(()) };
        let separator = if self.0.is_none() || args[1].is_null() { "" } else { args[1].as_str() };
        let joined = self.0.get_or_insert_default();
        types::check_size(joined.len() + separator.len() + text.len())?;
        joined.extend([separator, text]);
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.0.as_deref().into())
    }
}

#[derive(Default)]
struct Collected {
    items: Vec<Value>,
    bytes: usize,
}

impl Accumulator for Collected {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.bytes += args[0].memory_bytes();
        types::check_size(self.bytes)?;
        self.items.push(args[0].clone());
        Ok(())
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        let input = call.arg_types[0];
        Ok(match input.element() {
            _ if self.items.is_empty() => Value::Null,
            None => Array::new(input.def(), self.items.clone()).into(),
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
