//! The containment (`@>`) and existence (`?`) operators of `jsonb`.
//!
//! An object contains another if it has each of its keys, with a value that contains the other's. An array contains another
//! if
//! each element of that is contained in some element of its own, in any order: `[1, [2, 3]]` contains `[[3], 1]`.

use base::Result;
use functions::{Function, builtins};
use types::json::{JsonType, Jsonb};
use types::{Array, Env, Value};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "jsonb_contains" operator "@>" [call] (a: JSONB, b: JSONB) -> BOOL { document_contains(a, b, call.env)? }
    immutable "jsonb_contained" operator "<@" [call] (a: JSONB, b: JSONB) -> BOOL { document_contains(b, a, call.env)? }
    immutable "jsonb_exists" operator "?" (json: JSONB, key: TEXT) -> BOOL { has(json, key)? }
    immutable "jsonb_exists_any" operator "?|" (json: JSONB, keys: TEXT_ARRAY) -> BOOL {
        has_key_that(json, keys, true)?
    }
    immutable "jsonb_exists_all" operator "?&" (json: JSONB, keys: TEXT_ARRAY) -> BOOL {
        !has_key_that(json, keys, false)?
    }
};

pub(crate) fn strings(array: &Array) -> impl Iterator<Item = &str> {
    array.items.iter().filter(|item| !item.is_null()).map(Value::as_str)
}

fn has(document: &Value, key: &str) -> Result<bool> {
    let json = Jsonb::of(document);
    for item in json.elements().chain([json]) {
        runtime::yield_point()?;
        if item.as_str() == Some(key) {
            return Ok(true);
        }
    }
    Ok(json.member(key).is_some())
}

/// Whether one of the keys is in the document or, unless `exists`, is missing from it.
fn has_key_that(document: &Value, keys: &Array, exists: bool) -> Result<bool> {
    for key in strings(keys) {
        if has(document, key)? == exists {
            return Ok(true);
        }
    }
    Ok(false)
}

fn document_contains(whole: &Value, part: &Value, env: &dyn Env) -> Result<bool> {
    let (whole, part) = (Jsonb::of(whole), Jsonb::of(part));
    let is_element = whole.json_type() == JsonType::Array && part.json_type().is_scalar();
    if is_element { some_element_contains(whole, part, env) } else { contains(whole, part, env) }
}

fn some_element_contains(array: Jsonb, part: Jsonb, env: &dyn Env) -> Result<bool> {
    for element in array.elements() {
        env.yield_point()?;
        if contains(element, part, env)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn contains(whole: Jsonb, part: Jsonb, env: &dyn Env) -> Result<bool> {
    match part.json_type() {
        shape if shape != whole.json_type() => return Ok(false),
        JsonType::Array | JsonType::Object => base::stack::check()?,
        JsonType::Number => return Ok(whole.view() == part.view()),
        _ => return Ok(whole.bytes() == part.bytes()),
    }
    let elements = part.elements().map(|element| some_element_contains(whole, element, env));
    let members =
        part.members().map(|(key, value)| whole.member(key).map_or(Ok(false), |own| contains(own, value, env)));
    elements.chain(members).find(|found| !matches!(found, Ok(true))).unwrap_or(Ok(true))
}
