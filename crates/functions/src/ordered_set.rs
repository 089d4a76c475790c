//! Ordered-set and hypothetical-set aggregates, which are called WITHIN GROUP. Their rows arrive sorted, and each row's
//! values
//! come after the direct arguments.

use std::cmp::Ordering;

use base::{Result, bail};
use types::key::KeyColumn;
use types::{Array, Order, Type, Value};

use crate::{Accumulator, Body, Call, Function};

macro_rules! ordered_sets {
    ($($name:literal ($($arg:ident),*) -> $result:ident = $start:expr;)*) => {
        &[$(Function::plain($name, &[$(Type::$arg),*], Type::$result, Body::OrderedSet($start))),*]
    };
}

macro_rules! hypothetical {
    ($($name:literal -> $result:ident = $finish:expr;)*) => {
        &[$(Function {
            strict: false,
            variadic: true,
            ..Function::plain($name, &[Type::ANY], Type::$result, Body::OrderedSet(|keys| HypotheticalRank::start(keys, $finish)))
        }),*]
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    ordered_sets! {
        "percentile_disc" (FLOAT8, ANYELEMENT) -> ANYELEMENT = |_| Percentile::start(discrete);
        "percentile_disc" (FLOAT8_ARRAY, ANYELEMENT) -> ANYARRAY = |_| Percentile::start(discrete);
        "percentile_cont" (FLOAT8, FLOAT8) -> FLOAT8 = |_| Percentile::start(continuous);
        "percentile_cont" (FLOAT8, INTERVAL) -> INTERVAL = |_| Percentile::start(continuous);
        "percentile_cont" (FLOAT8_ARRAY, FLOAT8) -> FLOAT8_ARRAY = |_| Percentile::start(continuous);
        "percentile_cont" (FLOAT8_ARRAY, INTERVAL) -> INTERVAL_ARRAY = |_| Percentile::start(continuous);
        "mode" (ANYELEMENT) -> ANYELEMENT = |keys| Box::new(Mode { order: keys[0].order, run: Run::default(), best: Run::default() });
    },
    hypothetical! {
        "rank" -> INT8 = |rows| (rows.before + 1).into();
        "dense_rank" -> INT8 = |rows| (rows.groups_before + 1).into();
        "percent_rank" -> FLOAT8 = |rows| (rows.before as f64 / rows.all.max(1) as f64).into();
        "cume_dist" -> FLOAT8 = |rows| ((rows.before + rows.peers + 1) as f64 / (rows.all + 1) as f64).into();
    },
];

type Pick = fn(&[Value], f64) -> Result<Value>;

struct Percentile {
    pick: Pick,
    fractions: Value,
    sorted: Vec<Value>,
    bytes: usize,
}

impl Percentile {
    fn start(pick: Pick) -> Box<dyn Accumulator> {
        Box::new(Percentile { pick, fractions: Value::Null, sorted: Vec::new(), bytes: 0 })
    }

    fn at(&self, fraction: &Value) -> Result<Value> {
        match *fraction {
            Value::Float(fraction) if (0.0..=1.0).contains(&fraction) => (self.pick)(&self.sorted, fraction),
            Value::Float(fraction) => {
                bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {fraction} is not between 0 and 1")
            }
            _ => Ok(Value::Null),
        }
    }
}

impl Accumulator for Percentile {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        if self.sorted.is_empty() {
            self.fractions = args[0].clone();
        }
        self.bytes += args[1].memory_bytes();
        types::check_size(self.bytes).map(|()| self.sorted.push(args[1].clone()))
    }

    fn cost(&self) -> usize {
        self.fractions.cost()
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        let Value::Array(fractions) = &self.fractions else { return self.at(&self.fractions) };
        let items = fractions.items.iter().map(|fraction| self.at(fraction)).collect::<Result<_>>()?;
        Ok(Array { element: call.arg_types[1].def(), dims: fractions.dims.clone(), items }.into())
    }
}

fn discrete(sorted: &[Value], fraction: f64) -> Result<Value> {
    Ok(sorted[((fraction * sorted.len() as f64).ceil() as usize).saturating_sub(1)].clone())
}

fn continuous(sorted: &[Value], fraction: f64) -> Result<Value> {
    let position = fraction * (sorted.len() - 1) as f64;
    Ok(match (&sorted[position as usize], &sorted[position.ceil() as usize], position.fract()) {
        (low, _, 0.0) => low.clone(),
        (&Value::Interval(low), high, share) => low.plus(high.as_interval().minus(low)?.scaled(|x| x * share)?)?.into(),
        (low, high, share) => (low.as_float() + share * (high.as_float() - low.as_float())).into(),
    })
}

#[derive(Clone, Default)]
struct Run {
    value: Value,
    len: u64,
}

struct Mode {
    order: Order,
    run: Run,
    best: Run,
}

impl Accumulator for Mode {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        if self.order.compare(&self.run.value, args[0]).is_ne() {
            self.run = Run { value: args[0].clone(), len: 0 };
        }
        self.run.len += 1;
        if self.run.len > self.best.len {
            self.best = self.run.clone();
        }
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(self.best.value.clone())
    }
}

/// Where a row of the direct arguments would stand among the others.
#[derive(Default)]
struct Counts {
    all: i64,
    before: i64,
    groups_before: i64,
    peers: i64,
}

struct HypotheticalRank {
    keys: Vec<KeyColumn>,
    counts: Counts,
    previous: Vec<u8>,
    finish: fn(&Counts) -> Value,
}

impl HypotheticalRank {
    fn start(keys: &[KeyColumn], finish: fn(&Counts) -> Value) -> Box<dyn Accumulator> {
        Box::new(HypotheticalRank { keys: keys.to_vec(), counts: Counts::default(), previous: Vec::new(), finish })
    }

    fn key(&self, values: &[&Value]) -> Vec<u8> {
        let mut key = Vec::new();
        for (column, value) in self.keys.iter().zip(values) {
            column.encode(value, &mut key);
        }
        key
    }
}

impl Accumulator for HypotheticalRank {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        let (direct, row) = args.split_at(args.len() - self.keys.len());
        let row = self.key(row);
        self.counts.all += 1;
        match row.cmp(&self.key(direct)) {
            Ordering::Less => {
                self.counts.before += 1;
                self.counts.groups_before += i64::from(row != self.previous);
                self.previous = row;
            }
            Ordering::Equal => self.counts.peers += 1,
            Ordering::Greater => {}
        }
        Ok(())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok((self.finish)(&self.counts))
    }
}
