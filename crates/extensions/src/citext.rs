//! `citext`: the functions of text that, for this type, pay no heed to case.

use base::Result;
use functions::{Body, Call, Function, builtins};
use types::{Type, Value};

macro_rules! matching {
    ($($pattern:ident)*) => { [$(matching!(@ $pattern
        "~~" "texticlike" "~~*" "texticlike" "!~~" "texticnlike" "!~~*" "texticnlike"
        "~" "texticregexeq" "~*" "texticregexeq" "!~" "texticregexne" "!~*" "texticregexne"
    )),*] };
    (@ $pattern:ident $($operator:literal $name:literal)*) => { builtins! { $(
        immutable $name operator $operator [call] (text: CITEXT, pattern: $pattern) -> BOOL { of_text(call, $name, &[text, pattern], None)? }
    )* } };
}

pub(crate) static OPERATORS: [&[Function]; 2] = matching!(CITEXT TEXT);

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "strpos" [call] (text: CITEXT, part: CITEXT) -> INT4 { of_text(call, "strpos", &[&text.to_lowercase(), &part.to_lowercase()], None)? }
    immutable "replace" [call] (text: CITEXT, from: CITEXT, to: CITEXT) -> TEXT { of_text(call, "regexp_replace", &[text, from, to], Some("gq"))? }
    immutable "split_part" [call] (text: CITEXT, separator: CITEXT, n: INT4) -> TEXT {
        let parts = of_text(call, "regexp_split_to_array", &[text, separator], Some("q"))?;
        parts.as_array().get(&[n]).cloned()
    }
    immutable "translate" [call] (text: CITEXT, from: CITEXT, to: TEXT) -> TEXT {
        let lower = of_text(call, "translate", &[text, &from.to_lowercase(), to], None)?;
        of_text(call, "translate", &[lower.as_str(), &from.to_uppercase(), to], None)?
    }
    immutable "regexp_match" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        of_text(call, "regexp_match", &[string, pattern], Some(flags))?
    }
    immutable "regexp_replace" [call] (string: CITEXT, pattern: CITEXT, replacement: TEXT, flags: TEXT = "''") -> TEXT {
        of_text(call, "regexp_replace", &[string, pattern, replacement], Some(flags))?
    }
    immutable "regexp_split_to_array" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY {
        of_text(call, "regexp_split_to_array", &[string, pattern], Some(flags))?
    }
    immutable "regexp_split_to_table" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT rows {
        of_text(call, "regexp_split_to_array", &[string, pattern], Some(flags))?.as_array().items.clone().into_iter().map(Ok)
    }
    immutable "regexp_matches" [call] (string: CITEXT, pattern: CITEXT, flags: TEXT = "''") -> TEXT_ARRAY rows {
        let Body::Set(rows) = for_text("regexp_matches", 3).body else { unreachable!("it yields rows") };
        rows(call, &[&string.into(), &pattern.into(), &format!("i{flags}").into()])?
    }
};

fn for_text(name: &str, count: usize) -> &'static Function {
    let takes_texts =
        |function: &&&Function| function.args.len() == count && function.args.iter().all(|&ty| ty == Type::TEXT);
    functions::functions(name).iter().find(takes_texts).expect("text has this function")
}

/// Calls the function of text. `flags` are those of a regular expression, whose last argument they become.
fn of_text(call: &mut Call, name: &str, texts: &[&str], flags: Option<&str>) -> Result<Value> {
    let args = Vec::from_iter(
        texts.iter().map(|&text| Value::from(text)).chain(flags.map(|flags| format!("i{flags}").into())),
    );
    for_text(name, args.len()).invoke(call.env, &Vec::from_iter(&args))
}
