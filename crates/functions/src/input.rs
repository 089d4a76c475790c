//! Functions that try a type's input, and show its binary form.

use base::{Error, Result};
use types::{Env, Record, Value};

use crate::{Function, builtins};

macro_rules! binary_forms {
    ($($name:literal $type:ident),*) => {
        &[$(Function::plain($name, &[types::Type::$type], types::Type::BYTEA, crate::Body::Scalar(|_, args| {
            let mut bytes = Vec::new();
            types::Type::$type.def().send(args[0], &mut bytes)?;
            Ok(bytes.into())
        }))),*]
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    builtins! {
        stable "pg_input_is_valid" [call] (value: TEXT, type_name: TEXT) -> BOOL {
            refusal(value, type_name, call.env)?.is_none()
        }
        stable "pg_input_error_info" [call] (value: TEXT, type_name: TEXT) -> RECORD
            ["message": TEXT, "detail": TEXT, "hint": TEXT, "sql_error_code": TEXT] {
            let values = match refusal(value, type_name, call.env)? {
                Some(error) => {
                    let parts = [Some(&*error.message), error.detail.as_deref(), error.hint.as_deref(), Some(error.code.as_str())];
                    parts.map(Value::from).into()
                }
                None => vec![Value::Null; 4],
            };
            Record { def: call.result_type.def(), values }
        }
    },
    binary_forms! {
        "boolsend" BOOL, "int2send" INT2, "int4send" INT4, "int8send" INT8, "float4send" FLOAT4, "float8send" FLOAT8,
        "numeric_send" NUMERIC, "textsend" TEXT, "byteasend" BYTEA, "oidsend" OID, "date_send" DATE, "time_send" TIME,
        "timetz_send" TIMETZ, "timestamp_send" TIMESTAMP, "timestamptz_send" TIMESTAMPTZ, "interval_send" INTERVAL
    },
];

/// Why the type does not accept the text. A failure that is not the text's fault is an error.
fn refusal(text: &str, type_name: &str, env: &mut dyn Env) -> Result<Option<Error>> {
    let ty = env.type_named(type_name)?;
    match ty.input(text, env) {
        Err(error) if ["0A", "40", "53", "57", "58", "XX"].contains(&&error.code.as_str()[..2]) => Err(error),
        outcome => Ok(outcome.err()),
    }
}
