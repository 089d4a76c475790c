//! Aggregates that make arrays and objects.

use base::Result;
use functions::{Accumulator, Body, Call, Function, Volatility};
use types::{Type, Value};

use crate::construct::{ArrayWriter, ObjectWriter, Options, gap_before};

macro_rules! aggregates {
    ($($suffix:literal $args:tt $state:ident $skips_nulls:literal $unique_keys:literal;)*) => {
        &[$(
            aggregates!(@one "json" JSON $suffix $args $state $skips_nulls $unique_keys),
            aggregates!(@one "jsonb" JSONB $suffix $args $state $skips_nulls $unique_keys),
        )*]
    };
    (@one $prefix:literal $json:ident $suffix:literal ($($arg:ident),*) $state:ident $skips_nulls:literal $unique_keys:literal) => {
        Function {
            strict: false,
            volatility: Volatility::Stable,
            ..Function::plain(concat!($prefix, $suffix), &[$(Type::$arg),*], Type::$json, Body::Aggregate(|| {
                let state = $state::new(Options { skips_nulls: $skips_nulls, unique_keys: $unique_keys });
                Box::new(JsonAgg { state, has_rows: false })
            }))
        }
    };
}

pub(crate) static BUILTINS: &[Function] = aggregates! {
    "_agg" (ANYELEMENT) ArrayWriter false false;
    "_agg_strict" (ANYELEMENT) ArrayWriter true false;
    "_object_agg" (ANY, ANY) ObjectWriter false false;
    "_object_agg_strict" (ANY, ANY) ObjectWriter true false;
    "_object_agg_unique" (ANY, ANY) ObjectWriter false true;
    "_object_agg_unique_strict" (ANY, ANY) ObjectWriter true true;
};

struct JsonAgg<T> {
    state: T,
    has_rows: bool,
}

impl Accumulator for JsonAgg<ArrayWriter> {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        self.has_rows = true;
        let ty = call.arg_types[0];
        self.state.add(args[0], ty, gap_before(args[0], ty), call.env)
    }

    fn cost(&self) -> usize {
        self.state.len_bytes()
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        if self.has_rows { self.state.finish(call.result_type) } else { Ok(Value::Null) }
    }
}

impl Accumulator for JsonAgg<ObjectWriter> {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        self.has_rows = true;
        self.state.add(args, call.arg_types, call.result_type, call.env)
    }

    fn cost(&self) -> usize {
        self.state.len_bytes()
    }

    fn result(&self, call: &mut Call) -> Result<Value> {
        if self.has_rows { self.state.finish(" ", call.result_type) } else { Ok(Value::Null) }
    }
}
