//! Aggregates that make arrays and objects.

use base::Result;
use functions::{Accumulator, Body, Call, Function, Volatility};
use types::json::JsonType;
use types::{Type, Value};

use crate::construct::{Container, Options, gap_before};

macro_rules! aggregates {
    ($($suffix:literal $args:tt $skips_nulls:literal $unique_keys:literal;)*) => {
        &[$(
            aggregates!(@one "json" JSON $suffix $args $skips_nulls $unique_keys),
            aggregates!(@one "jsonb" JSONB $suffix $args $skips_nulls $unique_keys),
        )*]
    };
    (@one $prefix:literal $json:ident $suffix:literal ($($arg:ident),*) $skips_nulls:literal $unique_keys:literal) => {
        Function {
            strict: false,
            // PostgreSQL declares the aggregates of `jsonb` objects immutable, and the others stable.
            volatility: match (Type::$json.oid, [$(Type::$arg),*].len()) {
                (types::oid::JSONB, 2) => Volatility::Immutable,
                _ => Volatility::Stable,
            },
            ..Function::plain(concat!($prefix, $suffix), &[$(Type::$arg),*], Type::$json, Body::Aggregate(|| {
                let options = Options { skips_nulls: $skips_nulls, unique_keys: $unique_keys };
                Box::new(JsonAgg { options, container: None })
            }))
        }
    };
}

pub(crate) static BUILTINS: &[Function] = aggregates! {
    "_agg" (ANYELEMENT) false false;
    "_agg_strict" (ANYELEMENT) true false;
    "_object_agg" (ANY, ANY) false false;
    "_object_agg_strict" (ANY, ANY) true false;
    "_object_agg_unique" (ANY, ANY) false true;
    "_object_agg_unique_strict" (ANY, ANY) true true;
};

/// Makes an array of rows with one argument, and an object of rows with two.
struct JsonAgg {
    options: Options,
    /// `None` until there is a row.
    container: Option<Container>,
}

impl Accumulator for JsonAgg {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()> {
        let (shape, margin) = if args.len() == 1 { (JsonType::Array, "") } else { (JsonType::Object, " ") };
        let container =
            self.container.get_or_insert_with(|| Container::new(shape, call.result_type, margin, self.options));
        match (args, call.arg_types[0]) {
            ([value], ty) => container.add_element(value, ty, gap_before(value, ty), call.env),
            _ => container.add_member(args, call.arg_types, call.result_type, call.env),
        }
    }

    fn cost(&self) -> usize {
        self.container.as_ref().map_or(0, Container::len_bytes)
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        self.container.clone().map_or(Ok(Value::Null), Container::finish)
    }
}
