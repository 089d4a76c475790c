//! Comparisons of dates, timestamps and timestamps with time zone with one another.
//!
//! They are not casts and a comparison, since a cast can overflow: dates reach much further than timestamps. The narrower
//! side is instead widened with saturation. The planner spells that out, so that indexes and hash joins can serve.

use base::Result;
use types::datetime::{DAY, is_infinite, is_infinite_date, midnight, saturate_timestamp};
use types::{Array, Type, Value, oid};

use crate::{Call, Function, builtins};

macro_rules! comparisons {
    ($($volatility:ident $left_name:literal $left:ident $right_name:literal $right:ident;)*) => {
        comparisons!(@each $(
            $volatility $left_name $left $right_name $right
            ["eq" "=" is_eq "ne" "<>" is_ne "lt" "<" is_lt "le" "<=" is_le "gt" ">" is_gt "ge" ">=" is_ge];
        )*)
    };
    (@each $(
        $volatility:ident $left_name:literal $left:ident $right_name:literal $right:ident
        [$($word:literal $symbol:literal $test:ident)*];
    )*) => {
        builtins! {$($(
            $volatility (concat!($left_name, "_", $word, "_", $right_name)) operator $symbol [call] (a: $left, b: $right) -> BOOL {
                let (left, right) = (Type::$left, Type::$right);
                let wider = if left.oid > right.oid { left } else { right };
                widen(call, a, left, wider)?.cmp(&widen(call, b, right, wider)?).$test()
            }
        )*)*}
    };
}

const _: () =
    assert!(oid::DATE.0 < oid::TIMESTAMP.0 && oid::TIMESTAMP.0 < oid::TIMESTAMPTZ.0, "wider types have higher OIDs");

pub(super) static COMPARISONS: &[Function] = comparisons! {
    immutable "date" DATE "timestamp" TIMESTAMP;
    immutable "timestamp" TIMESTAMP "date" DATE;
    stable "date" DATE "timestamptz" TIMESTAMPTZ;
    stable "timestamptz" TIMESTAMPTZ "date" DATE;
    stable "timestamp" TIMESTAMP "timestamptz" TIMESTAMPTZ;
    stable "timestamptz" TIMESTAMPTZ "timestamp" TIMESTAMP;
};

/// Like the casts of the same names, but they saturate. Their results are fit only to be compared with real timestamps.
pub static SATURATING_CASTS: &[Function] = builtins! {
    immutable "timestamp" cast Implicit [call] (date: DATE) -> TIMESTAMP { widen(call, date, Type::DATE, Type::TIMESTAMP)? }
    stable "timestamptz" cast Implicit [call] (date: DATE) -> TIMESTAMPTZ { widen(call, date, Type::DATE, Type::TIMESTAMPTZ)? }
    stable "timestamptz" cast Implicit [call] (local: TIMESTAMP) -> TIMESTAMPTZ {
        widen(call, local, Type::TIMESTAMP, Type::TIMESTAMPTZ)?
    }
};

/// The same for each item of an array.
pub static SATURATING_ARRAY_CASTS: &[Function] = builtins! {
    immutable "_timestamp" cast Implicit [call] (dates: ANYARRAY) -> TIMESTAMP_ARRAY { widen_items(call, dates, Type::TIMESTAMP)? }
    stable "_timestamptz" cast Implicit [call] (times: ANYARRAY) -> TIMESTAMPTZ_ARRAY { widen_items(call, times, Type::TIMESTAMPTZ)? }
};

pub fn is_mixed_comparison(function: &Function) -> bool {
    COMPARISONS.as_ptr_range().contains(&std::ptr::from_ref(function))
}

fn widen(call: &Call, time: i64, from: Type, to: Type) -> Result<i64> {
    let local = match from.oid {
        oid::DATE if is_infinite_date(time) => return midnight(time),
        oid::DATE => i128::from(time) * i128::from(DAY),
        _ if from == to || is_infinite(time) => return Ok(time),
        _ => time.into(),
    };
    let offset = if to == Type::TIMESTAMPTZ { super::zone(call).offset_of_local(saturate_timestamp(local)) } else { 0 };
    Ok(saturate_timestamp(local - i128::from(offset)))
}

fn widen_items(call: &Call, array: &Array, to: Type) -> Result<Array> {
    let from = array.element.ty().base().without_typmod();
    let mut widened = Array { element: to.def(), ..array.clone() };
    for item in &mut widened.items {
        if let Value::Int(time) = item {
            *time = widen(call, *time, from, to)?;
        }
    }
    Ok(widened)
}
