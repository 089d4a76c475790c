//! `citext`: case-insensitive text. Most of its functions call the case-insensitive form of the same function of `text`.

use base::Result;
use functions::{Body, Call, Function, builtins};
use types::{Type, Value};

macro_rules! matching {
    ($($pattern:ident)*) => { [$(matching!(@ $pattern
        "~~" "texticlike" "~~*" "texticlike" "!~~" "texticnlike" "!~~*" "texticnlike"
        "~" "texticregexeq" "~*" "texticregexeq" "!~" "texticregexne" "!~*" "texticregexne"
    )),*] };
    (@ $pattern:ident $($operator:literal $name:literal)*) => { builtins! { $(
        immutable $name operator $operator [call] (text: CITEXT, pattern: $pattern) -> BOOL { call_text_function(call, $name, &[text, pattern], None)? }
    )* } };
}

pub(crate) static OPERATORS: [&[Function]; 2] = matching!(CITEXT TEXT);

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "citext" cast Assignment (text: BPCHAR) -> CITEXT { types::string::unpadded(text) }
    immutable "citext" cast Assignment (b: BOOL) -> CITEXT { b.to_string() }
    immutable "citext" cast Assignment (address: INET) -> CITEXT { address.to_full_string() }
    immutable "citext_pattern_lt" operator "~<~" (a: CITEXT, b: CITEXT) -> BOOL { pattern_order(a, b).is_lt() }
    immutable "citext_pattern_le" operator "~<=~" (a: CITEXT, b: CITEXT) -> BOOL { pattern_order(a, b).is_le() }
    immutable "citext_pattern_ge" operator "~>=~" (a: CITEXT, b: CITEXT) -> BOOL { pattern_order(a, b).is_ge() }
    immutable "citext_pattern_gt" operator "~>~" (a: CITEXT, b: CITEXT) -> BOOL { pattern_order(a, b).is_gt() }
    immutable "strpos" [call] (text: CITEXT, part: CITEXT) -> INT4 {
        let (text, part) = (call_text_function(call, "lower", &[text], None)?, call_text_function(call, "lower", &[part], None)?);
        call_text_function(call, "strpos", &[text.as_str(), part.as_str()], None)?
    }
    immutable "replace" [call] (text: CITEXT, from: CITEXT, to: CITEXT) -> TEXT { call_text_function(call, "regexp_replace", &[text, from, to], Some("gq"))? }
    immutable "split_part" [call] (text: CITEXT, separator: CITEXT, n: INT4) -> TEXT {
        let parts = call_text_function(call, "regexp_split_to_array", &[text, separator], Some("q"))?;
        parts.as_array().get(&[n]).cloned()
    }
    immutable "translate" [call] (text: CITEXT, from: CITEXT, to: TEXT) -> TEXT {
        let (lower, upper) = (call_text_function(call, "lower", &[from], None)?, call_text_function(call, "upper", &[from], None)?);
        let half_done = call_text_function(call, "translate", &[text, lower.as_str(), to], None)?;
        call_text_function(call, "translate", &[half_done.as_str(), upper.as_str(), to], None)?
    }
    immutable "regexp_match" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        call_text_function(call, "regexp_match", &[string, pattern], Some(flags))?
    }
    immutable "regexp_replace" [call] (string: CITEXT, pattern: CITEXT, replacement: TEXT, flags: TEXT = "''") -> TEXT {
        call_text_function(call, "regexp_replace", &[string, pattern, replacement], Some(flags))?
    }
    immutable "regexp_split_to_array" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        call_text_function(call, "regexp_split_to_array", &[string, pattern], Some(flags))?
    }
    immutable "regexp_split_to_table" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT rows {
        call_text_function(call, "regexp_split_to_array", &[string, pattern], Some(flags))?.as_array().items.clone().into_iter().map(Ok)
    }
    immutable "regexp_matches" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY rows {
        let Body::Set(rows) = text_function("regexp_matches", 3).body else { unreachable!("it yields rows") };
        let mut call = Call { env: call.env, arg_types: &[Type::TEXT; 3], ..*call };
        rows(&mut call, &[&string.into(), &pattern.into(), &format!("i{flags}").into()])?
    }
};

/// By code point, whatever the collation.
fn pattern_order(a: &str, b: &str) -> std::cmp::Ordering {
    let rules = types::DefaultCollation::current();
    rules.lower(a).cmp(&rules.lower(b))
}

fn text_function(name: &str, count: usize) -> &'static Function {
    let takes_texts =
        |function: &&&Function| function.args.len() == count && function.args.iter().all(|&ty| ty == Type::TEXT);
    functions::functions(name).iter().find(takes_texts).expect("text has this function")
}

/// Calls the function of text. `flags` are those of a regular expression, whose last argument they become.
fn call_text_function(call: &mut Call, name: &str, texts: &[&str], flags: Option<&str>) -> Result<Value> {
    let args = Vec::from_iter(
        texts.iter().map(|&text| Value::from(text)).chain(flags.map(|flags| format!("i{flags}").into())),
    );
    let function = text_function(name, args.len());
    let Body::Scalar(body) = function.body else { unreachable!("it gives one value") };
    // As in PostgreSQL, the operators follow the call's collation, and the functions the default one.
    let ty = if call.function.operator.is_some() { call.arg_types[0] } else { Type::TEXT };
    let arg_types = &vec![ty; args.len()];
    body(&mut Call { env: call.env, function, arg_types, result_type: function.result }, &Vec::from_iter(&args))
}
