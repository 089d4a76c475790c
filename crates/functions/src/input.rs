//! Functions that try a type's input.

use base::{Error, Result};
use types::{Env, Record, Type, Value};

use crate::{Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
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
};

/// Why the type does not accept the text. A failure that is not the text's fault is an error.
fn refusal(text: &str, type_name: &str, env: &mut dyn Env) -> Result<Option<Error>> {
    let ty = env.type_named(type_name)?;
    match ty.input(text, env) {
        Err(error) if ["0A", "40", "53", "57", "58", "XX"].contains(&&error.code.as_str()[..2]) => Err(error),
        // As in PostgreSQL, a type's name that is malformed is more than a name that stands for nothing.
        Err(error) if ty == Type::REGTYPE && matches!(error.code.as_str(), "42601" | "22023") => Err(error),
        outcome => Ok(outcome.err()),
    }
}
