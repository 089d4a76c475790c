//! The functions that fit a value to a type modifier, as a cast to `varchar(10)` does.

use base::{Result, bail};
use types::{Type, Value, oid};

use crate::{Call, Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "bpchar" [call, args] (_text: BPCHAR, typmod: INT4, explicit: BOOL) -> BPCHAR { fit(call, args[0], typmod, explicit)? }
    immutable "varchar" [call, args] (_text: VARCHAR, typmod: INT4, explicit: BOOL) -> VARCHAR { fit(call, args[0], typmod, explicit)? }
    immutable "bit" [call, args] (_bits: BIT, typmod: INT4, explicit: BOOL) -> BIT { fit(call, args[0], typmod, explicit)? }
    immutable "varbit" [call, args] (_bits: VARBIT, typmod: INT4, explicit: BOOL) -> VARBIT { fit(call, args[0], typmod, explicit)? }
    immutable "numeric" [call, args] (_n: NUMERIC, typmod: INT4) -> NUMERIC { fit(call, args[0], typmod, false)? }
    immutable "time" [call, args] (_time: TIME, typmod: INT4) -> TIME { fit(call, args[0], typmod, false)? }
    immutable "timetz" [call, args] (_time: TIMETZ, typmod: INT4) -> TIMETZ { fit(call, args[0], typmod, false)? }
    immutable "timestamp" [call, args] (_t: TIMESTAMP, typmod: INT4) -> TIMESTAMP { fit(call, args[0], typmod, false)? }
    immutable "timestamptz" [call, args] (_t: TIMESTAMPTZ, typmod: INT4) -> TIMESTAMPTZ { fit(call, args[0], typmod, false)? }
    immutable "interval" [call, args] (_span: INTERVAL, typmod: INT4) -> INTERVAL { fit(call, args[0], typmod, false)? }
};

/// A type with a modifier that a user gives as a number. It must be one that the type could have been declared with.
pub fn with_valid_typmod(ty: Type, typmod: i64) -> Result<Type> {
    let typmod = typmod as i32;
    if typmod < 0 {
        return Ok(ty);
    }
    let length = typmod - 4;
    let declared = match ty.oid {
        oid::BPCHAR | oid::VARCHAR => vec![length],
        // The scale is the low 11 bits, with a sign.
        oid::NUMERIC => vec![length >> 16, length << 21 >> 21],
        oid::INTERVAL => vec![typmod >> 16, typmod & 0xFFFF],
        _ => vec![typmod],
    };
    if ty.def().typmod(&declared).ok() != Some(typmod) {
        bail!(INVALID_PARAMETER_VALUE, "invalid modifier {typmod} for type {ty}");
    }
    Ok(ty.with_typmod(typmod))
}

fn fit(call: &Call, value: &Value, typmod: i64, explicit: bool) -> Result<Value> {
    let (ty, mut value) = (with_valid_typmod(call.function.result, typmod)?, value.clone());
    ty.def().apply_typmod(&mut value, ty.typmod, explicit)?;
    Ok(value)
}
