//! Ordered-set and hypothetical-set aggregates, which are called WITHIN GROUP. Each row's values come after the direct
//! arguments. The rows arrive sorted, after a preview that counts them, so none of these has to keep its input.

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
        "percentile_disc" (FLOAT8, ANYELEMENT) -> ANYELEMENT = |_| Percentile::start(Place::discrete);
        "percentile_disc" (FLOAT8_ARRAY, ANYELEMENT) -> ANYARRAY = |_| Percentile::start(Place::discrete);
        "percentile_cont" (FLOAT8, FLOAT8) -> FLOAT8 = |_| Percentile::start(Place::continuous);
        "percentile_cont" (FLOAT8, INTERVAL) -> INTERVAL = |_| Percentile::start(Place::continuous);
        "percentile_cont" (FLOAT8_ARRAY, FLOAT8) -> FLOAT8_ARRAY = |_| Percentile::start(Place::continuous);
        "percentile_cont" (FLOAT8_ARRAY, INTERVAL) -> INTERVAL_ARRAY = |_| Percentile::start(Place::continuous);
        "mode" (ANYELEMENT) -> ANYELEMENT = |keys| Box::new(Mode { order: keys[0].order, run: Run::default(), best: Run::default() });
    },
    hypothetical! {
        "rank" -> INT8 = |rows| (rows.before + 1).into();
        "dense_rank" -> INT8 = |rows| (rows.groups_before + 1).into();
        "percent_rank" -> FLOAT8 = |rows| (rows.before as f64 / rows.all.max(1) as f64).into();
        "cume_dist" -> FLOAT8 = |rows| ((rows.before + rows.peers + 1) as f64 / (rows.all + 1) as f64).into();
    },
];

/// Where a percentile lies among the sorted rows: at a position, or a `share` of the way from there to the next.
struct Place {
    position: usize,
    share: f64,
}

impl Place {
    fn discrete(rows: usize, fraction: f64) -> Place {
        Place { position: ((fraction * rows as f64).ceil() as usize).saturating_sub(1), share: 0.0 }
    }

    fn continuous(rows: usize, fraction: f64) -> Place {
        let position = fraction * (rows - 1) as f64;
        Place { position: position as usize, share: position.fract() }
    }
}

struct Percentile {
    place_of: fn(usize, f64) -> Place,
    /// One, or an array of them.
    fractions: Value,
    rows: usize,
    added: usize,
    /// The positions that the result needs, in order, and the values at those that have been passed.
    positions: Vec<usize>,
    values: Vec<Value>,
}

impl Percentile {
    fn start(place_of: fn(usize, f64) -> Place) -> Box<dyn Accumulator> {
        let (fractions, positions, values) = Default::default();
        Box::new(Percentile { place_of, fractions, rows: 0, added: 0, positions, values })
    }

    /// `None` for NULL.
    fn place(&self, fraction: &Value) -> Result<Option<Place>> {
        match *fraction {
            Value::Float(fraction) if (0.0..=1.0).contains(&fraction) => Ok(Some((self.place_of)(self.rows, fraction))),
            Value::Float(fraction) => {
                bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {fraction} is not between 0 and 1")
            }
            _ => Ok(None),
        }
    }

    fn needed_positions(&self) -> Result<Vec<usize>> {
        let fractions = match &self.fractions {
            Value::Array(fractions) => &fractions.items[..],
            fraction => std::slice::from_ref(fraction),
        };
        let mut positions = Vec::new();
        for fraction in fractions {
            if let Some(Place { position, share }) = self.place(fraction)? {
                positions.extend([position, position + usize::from(share > 0.0)]);
            }
        }
        positions.sort_unstable();
        positions.dedup();
        positions.shrink_to_fit();
        Ok(positions)
    }

    fn needs_next(&self) -> bool {
        self.positions.get(self.values.len()) == Some(&self.added)
    }

    fn at(&self, fraction: &Value) -> Result<Value> {
        let Some(Place { position, share }) = self.place(fraction)? else { return Ok(Value::Null) };
        Ok(match &self.values[self.positions.partition_point(|&other| other < position)..] {
            [value, ..] if share == 0.0 => value.clone(),
            [Value::Interval(low), high, ..] => {
                low.plus(high.as_interval().minus(*low)?.scaled(|x| x * share)?)?.into()
            }
            [low, high, ..] => (low.as_float() + share * (high.as_float() - low.as_float())).into(),
            _ => unreachable!("every row of the preview has been added"),
        })
    }
}

impl Accumulator for Percentile {
    fn preview(&mut self, args: &[&Value]) {
        if self.rows == 0 {
            self.fractions = args[0].clone();
        }
        self.rows += 1;
    }

    fn bytes_kept_of(&self, args: &[&Value]) -> usize {
        if self.added == 0 || self.needs_next() { args[1].memory_bytes() } else { 0 }
    }

    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        assert!(self.added < self.rows, "a row is previewed before it is added");
        if self.added == 0 {
            self.positions = self.needed_positions()?;
        }
        if self.needs_next() {
            self.values.push(args[1].clone());
        }
        self.added += 1;
        Ok(())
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
    /// The key of the direct arguments.
    hypothetical: Vec<u8>,
    counts: Counts,
    previous: Vec<u8>,
    finish: fn(&Counts) -> Value,
}

impl HypotheticalRank {
    fn start(keys: &[KeyColumn], finish: fn(&Counts) -> Value) -> Box<dyn Accumulator> {
        let (hypothetical, counts, previous) = Default::default();
        Box::new(HypotheticalRank { keys: keys.to_vec(), hypothetical, counts, previous, finish })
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
    fn preview(&mut self, args: &[&Value]) {
        if self.counts.all == 0 {
            self.hypothetical = self.key(&args[..args.len() - self.keys.len()]);
        }
        self.counts.all += 1;
    }

    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        let row = self.key(&args[args.len() - self.keys.len()..]);
        match row.cmp(&self.hypothetical) {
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
