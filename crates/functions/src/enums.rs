//! Functions on enums. They look only at the types of their arguments, but for the ends of a range.

use base::{Result, error};
use types::{Array, Label, Value};

use crate::{Call, Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "enum_first" [call] (_value: ANYENUM?) -> ANYENUM { end(call, <[Label]>::first)? }
    stable "enum_last" [call] (_value: ANYENUM?) -> ANYENUM { end(call, <[Label]>::last)? }
    stable "enum_range" [call] (_value: ANYENUM?) -> ANYARRAY { between(call, None, None) }
    stable "enum_range" [call] (first: ANYENUM?, last: ANYENUM?) -> ANYARRAY { between(call, first, last) }
    immutable "enum_cmp" (a: ANYENUM, b: ANYENUM) -> INT4 { a.as_bytes().cmp(b.as_bytes()) as i32 }
};

fn end(call: &Call, pick: fn(&[Label]) -> Option<&Label>) -> Result<Value> {
    let ty = call.result_type;
    let label = pick(ty.def().labels());
    label
        .map(|label| label.key.into())
        .ok_or_else(|| error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "enum {ty} contains no values"))
}

fn between(call: &Call, first: Option<&Value>, last: Option<&Value>) -> Array {
    let def = call.arg_types[0].def();
    let is_within = |key: &&[u8]| {
        first.is_none_or(|first| first.as_bytes() <= *key) && last.is_none_or(|last| *key <= last.as_bytes())
    };
    Array::new(def, def.labels().iter().map(|label| label.key).filter(is_within).map(Value::from).collect())
}
