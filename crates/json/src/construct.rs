//! Builds JSON from SQL values, as `to_json` and `json_build_object` do.

use std::borrow::Cow;
use std::collections::BTreeSet;

use base::{Result, bail};
use functions::{Call, Function, builtins};
use types::json::JsonType;
use types::{Dimension, Env, Type, Value, oid};

use crate::document::Json;
use crate::writer::{Output, Writer, is_plain_text, is_structure};

macro_rules! constructors {
    ($prefix:literal $json:ident) => {
        builtins! {
            stable (concat!("to_", $prefix)) [call] (value: ANYELEMENT) -> $json { converted(call, value, false)? }
            stable (concat!($prefix, "_build_array")) [call] () -> $json { build_array(call, &[], Options::default())? }
            stable (concat!($prefix, "_build_object")) [call] () -> $json { build_object(call, &[], Options::default())? }
            stable (concat!($prefix, "_build_array")) [call, args] (_items: ANY?) variadic -> $json {
                build_array(call, args, Options::default())?
            }
            stable (concat!($prefix, "_build_object")) [call, args] (_items: ANY?) variadic -> $json {
                build_object(call, args, Options::default())?
            }
            immutable (concat!($prefix, "_object")) [call] (pairs: TEXT_ARRAY) -> $json {
                match pairs.dims[..] {
                    [] | [_, Dimension { len: 2, .. }] => {}
                    [Dimension { len, .. }] if len % 2 == 0 => {}
                    [_] => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have even number of elements"),
                    [_, _] => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns"),
                    _ => bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts"),
                }
                object_of_texts(call, pairs.items.chunks(2).map(|pair| (&pair[0], &pair[1])))?
            }
            immutable (concat!($prefix, "_object")) [call] (keys: TEXT_ARRAY, values: TEXT_ARRAY) -> $json {
                if keys.dims.len() > 1 || keys.dims.len() != values.dims.len() {
                    bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
                } else if keys.items.len() != values.items.len() {
                    bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
                }
                object_of_texts(call, keys.items.iter().zip(&values.items))?
            }
        }
    };
}

pub(crate) static JSON: &[Function] = constructors!("json" JSON);
pub(crate) static JSONB: &[Function] = constructors!("jsonb" JSONB);

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "array_to_json" [call, args] (_array: ANYARRAY) -> JSON { converted(call, args[0], false)? }
    stable "array_to_json" [call, args] (_array: ANYARRAY, pretty: BOOL) -> JSON { converted(call, args[0], pretty)? }
    stable "row_to_json" [call, args] (_row: RECORD) -> JSON { converted(call, args[0], false)? }
    stable "row_to_json" [call, args] (_row: RECORD, pretty: BOOL) -> JSON { converted(call, args[0], pretty)? }
};

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub skips_nulls: bool,
    pub unique_keys: bool,
}

/// A value as the type `to`, which is `json` or `jsonb`. `separator` stands between the entries of its outermost container.
pub(crate) fn convert(value: &Value, from: Type, to: Type, separator: &str, env: &mut dyn Env) -> Result<Value> {
    let mut out = Output::new(to);
    Writer { env, out: &mut out }.value(value, from, separator)?;
    out.finish()
}

pub(crate) fn converted(call: &mut Call, value: &Value, pretty: bool) -> Result<Value> {
    convert(value, call.arg_types[0], call.result_type, if pretty { ",\n " } else { "," }, call.env)
}

/// The types of `args`, which are the last of the call's.
fn types_of<'a>(call: &Call<'a>, args: &[&Value]) -> &'a [Type] {
    &call.arg_types[call.arg_types.len() - args.len()..]
}

pub(crate) fn build_array(call: &mut Call, args: &[&Value], options: Options) -> Result<Value> {
    let mut array = Container::new(JsonType::Array, call.result_type, "", options);
    args.iter().zip(types_of(call, args)).try_for_each(|(value, &ty)| array.add_element(value, ty, "", call.env))?;
    array.finish()
}

pub(crate) fn build_object(call: &mut Call, args: &[&Value], options: Options) -> Result<Value> {
    if !args.len().is_multiple_of(2) {
        bail!(INVALID_PARAMETER_VALUE, "argument list must have even number of elements");
    }
    let mut object = Container::new(JsonType::Object, call.result_type, "", options);
    for (pair, types) in args.chunks(2).zip(types_of(call, args).chunks(2)) {
        object.add_member(pair, types, call.result_type, call.env)?;
    }
    object.finish()
}

fn object_of_texts<'a>(call: &mut Call, pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Result<Value> {
    let mut object = Container::new(JsonType::Object, call.result_type, "", Options::default());
    for (key, value) in pairs {
        object.add_member(&[key, value], &[Type::TEXT; 2], Type::JSON, call.env)?;
    }
    object.finish()
}

/// An array or an object that is being built.
#[derive(Clone)]
pub(crate) struct Container {
    out: Output,
    shape: JsonType,
    /// The white space just inside the brackets.
    margin: &'static str,
    is_empty: bool,
    /// The keys so far, if they must be unique.
    keys: BTreeSet<String>,
    options: Options,
}

impl Container {
    /// `ty` is `json` or `jsonb`.
    pub fn new(shape: JsonType, ty: Type, margin: &'static str, options: Options) -> Container {
        let mut out = Output::new(ty);
        out.begin(shape);
        out.punctuate(margin);
        Container { out, shape, margin, is_empty: true, keys: BTreeSet::new(), options }
    }

    fn start_entry(&mut self, gap: &str) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.punctuate(", ");
            self.out.punctuate(gap);
        }
    }

    /// `gap` is the white space that follows the comma before it.
    pub fn add_element(&mut self, value: &Value, ty: Type, gap: &str, env: &mut dyn Env) -> Result<()> {
        if value.is_null() && self.options.skips_nulls {
            return Ok(());
        }
        self.start_entry(gap);
        Writer { env, out: &mut self.out }.value(value, ty, ",")
    }

    /// A NULL key gets the error that the functions for the type `like` give.
    pub fn add_member(&mut self, pair: &[&Value], types: &[Type], like: Type, env: &mut dyn Env) -> Result<()> {
        let (key, key_type) = (pair[0], types[0].base());
        if key.is_null() && like.oid == oid::JSONB {
            bail!(INVALID_PARAMETER_VALUE, "key must not be null");
        } else if key.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key");
        } else if is_structure(key, key_type) || matches!(key_type.oid, oid::JSON | oid::JSONB | oid::HSTORE) {
            bail!(INVALID_PARAMETER_VALUE, "key value must be scalar, not array, composite, or json");
        }
        let converted;
        let name = match key {
            Value::Text(text) if is_plain_text(key_type) => Cow::from(&**text),
            _ => {
                converted = convert(key, key_type, Type::JSON, "", env)?;
                Json::of(&converted).unquoted()?
            }
        };
        if self.options.unique_keys && !self.keys.insert(name.to_string()) {
            let quoted = convert(&Value::text(&*name), Type::TEXT, Type::JSON, "", env)?;
            bail!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value: {}", quoted.as_str());
        } else if pair[1].is_null() && self.options.skips_nulls {
            return Ok(());
        }
        self.start_entry("");
        self.out.string(&name)?;
        self.out.punctuate(" : ");
        Writer { env, out: &mut self.out }.value(pair[1], types[1], ",")
    }

    pub fn len_bytes(&self) -> usize {
        self.out.len_bytes()
    }

    pub fn finish(mut self) -> Result<Value> {
        self.out.punctuate(self.margin);
        self.out.end(self.shape)?;
        self.out.finish()
    }
}

/// The white space before an element of `json_agg`, which starts a new line for each row or array.
pub(crate) fn gap_before(value: &Value, ty: Type) -> &'static str {
    if is_structure(value, ty) { "\n " } else { "" }
}
