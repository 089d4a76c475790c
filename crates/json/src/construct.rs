//! Builds JSON from SQL values, as `to_json` and `json_build_object` do. A `jsonb` is first written as text, and then parsed.

use std::collections::HashSet;

use base::{Result, bail};
use functions::{Call, Function, builtins};
use types::json::{self, put_string};
use types::{Array, Dimension, Env, Record, Type, Value, datetime, oid};

macro_rules! constructors {
    ($prefix:literal $json:ident) => {
        builtins! {
            stable (concat!("to_", $prefix)) [call] (value: ANYELEMENT) -> $json { converted(call, value, false)? }
            stable (concat!($prefix, "_build_array")) () -> $json { finish(b"[]".into(), Type::$json)? }
            stable (concat!($prefix, "_build_object")) () -> $json { finish(b"{}".into(), Type::$json)? }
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

/// Turns JSON text into a value of the type `ty`, which is `json` or `jsonb`.
pub(crate) fn finish(text: Vec<u8>, ty: Type) -> Result<Value> {
    types::check_size(text.len())?;
    let text = String::from_utf8(text).expect("JSON is printed from strings");
    if ty.oid == oid::JSONB { json::to_binary(&text) } else { Ok(text.into()) }
}

pub(crate) fn converted(call: &mut Call, value: &Value, pretty: bool) -> Result<Value> {
    let mut out = Vec::new();
    Writer { env: call.env, out: &mut out }.value(value, call.arg_types[0], if pretty { ",\n " } else { "," })?;
    finish(out, call.result_type)
}

/// The types of `args`, which are the last of the call's.
fn types_of<'a>(call: &Call<'a>, args: &[&Value]) -> &'a [Type] {
    &call.arg_types[call.arg_types.len() - args.len()..]
}

pub(crate) fn build_array(call: &mut Call, args: &[&Value], options: Options) -> Result<Value> {
    let mut elements = ArrayWriter::new(options);
    args.iter().zip(types_of(call, args)).try_for_each(|(value, &ty)| elements.add(value, ty, "", call.env))?;
    elements.finish(call.result_type)
}

pub(crate) fn build_object(call: &mut Call, args: &[&Value], options: Options) -> Result<Value> {
    if !args.len().is_multiple_of(2) {
        bail!(INVALID_PARAMETER_VALUE, "argument list must have even number of elements");
    }
    let mut members = ObjectWriter::new(options);
    for (pair, types) in args.chunks(2).zip(types_of(call, args).chunks(2)) {
        members.add(pair, types, call.result_type, call.env)?;
    }
    members.finish("", call.result_type)
}

fn object_of_texts<'a>(call: &mut Call, pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Result<Value> {
    let mut members = ObjectWriter::new(Options::default());
    for (key, value) in pairs {
        members.add(&[key, value], &[Type::TEXT; 2], Type::JSON, call.env)?;
    }
    members.finish("", call.result_type)
}

/// The text of an array that is being built.
pub(crate) struct ArrayWriter {
    text: Vec<u8>,
    options: Options,
}

impl ArrayWriter {
    pub fn new(options: Options) -> ArrayWriter {
        ArrayWriter { text: Vec::new(), options }
    }

    /// Appends an element. `gap` is the white space that follows the comma before it.
    pub fn add(&mut self, value: &Value, ty: Type, gap: &str, env: &mut dyn Env) -> Result<()> {
        if value.is_null() && self.options.skips_nulls {
            return Ok(());
        } else if !self.text.is_empty() {
            self.text.extend(b", ".iter().chain(gap.as_bytes()));
        }
        Writer { env, out: &mut self.text }.value(value, ty, ",")
    }

    pub fn len_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn finish(&self, ty: Type) -> Result<Value> {
        finish([b"[", &self.text[..], b"]"].concat(), ty)
    }
}

/// The text of an object that is being built.
pub(crate) struct ObjectWriter {
    text: Vec<u8>,
    keys: HashSet<Vec<u8>>,
    options: Options,
}

impl ObjectWriter {
    pub fn new(options: Options) -> ObjectWriter {
        ObjectWriter { text: Vec::new(), keys: HashSet::new(), options }
    }

    pub fn add(&mut self, pair: &[&Value], types: &[Type], result: Type, env: &mut dyn Env) -> Result<()> {
        let (key, key_type) = (pair[0], types[0].base());
        if key.is_null() && result.oid == oid::JSONB {
            bail!(INVALID_PARAMETER_VALUE, "key must not be null");
        } else if key.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key");
        } else if is_structure(key, key_type) || matches!(key_type.oid, oid::JSON | oid::JSONB | oid::HSTORE) {
            bail!(INVALID_PARAMETER_VALUE, "key value must be scalar, not array, composite, or json");
        }
        let mut name = Vec::new();
        Writer { env, out: &mut name }.value(key, key_type, "")?;
        if !name.starts_with(b"\"") {
            name = [b"\"", &name[..], b"\""].concat();
        }
        if self.options.unique_keys && !self.keys.insert(name.clone()) {
            let name = String::from_utf8_lossy(&name);
            bail!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value: {name}");
        } else if pair[1].is_null() && self.options.skips_nulls {
            return Ok(());
        } else if !self.text.is_empty() {
            self.text.extend(b", ");
        }
        self.text.extend(name.iter().chain(b" : "));
        Writer { env, out: &mut self.text }.value(pair[1], types[1], ",")
    }

    pub fn len_bytes(&self) -> usize {
        self.text.len()
    }

    /// Closes the object. `margin` is the white space just inside the braces.
    pub fn finish(&self, margin: &str, ty: Type) -> Result<Value> {
        finish([b"{", margin.as_bytes(), &self.text, margin.as_bytes(), b"}"].concat(), ty)
    }
}

/// The white space before an element of `json_agg`, which starts a new line for each row or array.
pub(crate) fn gap_before(value: &Value, ty: Type) -> &'static str {
    if is_structure(value, ty) { "\n " } else { "" }
}

fn is_structure(value: &Value, ty: Type) -> bool {
    matches!(value, Value::Array(_) | Value::Record(_)) && ty.base().range().is_none()
}

pub(crate) struct Writer<'a> {
    pub env: &'a mut dyn Env,
    pub out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn put(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    /// `separator` stands between the entries of the outermost container.
    pub fn value(&mut self, value: &Value, ty: Type, separator: &str) -> Result<()> {
        self.env.yield_point()?;
        let def = ty.def().base();
        match (value, def.oid) {
            (Value::Null, _) => self.put("null"),
            (Value::Bool(value), _) => self.put(if *value { "true" } else { "false" }),
            (Value::Record(record), _) => self.record(record, separator)?,
            (Value::Array(array), _) if is_structure(value, ty) => {
                self.slice(array, &array.dims, &array.items, separator)?
            }
            (_, oid::JSON | oid::JSONB | oid::INT2 | oid::INT4 | oid::INT8) => def.print(value, self.env, self.out)?,
            // It is held as a `jsonb` object.
            (_, oid::HSTORE) => Type::JSONB.def().print(value, self.env, self.out)?,
            (Value::Numeric(number), _) if number.is_finite() => def.print(value, self.env, self.out)?,
            (Value::Float(number), _) if number.is_finite() => def.print(value, self.env, self.out)?,
            (&Value::Int(moment), oid::DATE | oid::TIMESTAMP | oid::TIMESTAMPTZ) => {
                self.put("\"");
                datetime::print_xsd(def.oid, moment, &self.env.format().zone, self.out);
                self.put("\"");
            }
            (Value::Text(text), oid::TEXT) => put_string(text, self.out)?,
            _ => match self.env.apply_user_cast(def.ty(), Type::JSON, value)? {
                Some(json) => self.value(&json, Type::JSON, separator)?,
                None => put_string(&def.to_text(value, self.env)?, self.out)?,
            },
        }
        types::check_size(self.out.len())
    }

    fn record(&mut self, record: &Record, separator: &str) -> Result<()> {
        base::stack::check()?;
        self.put("{");
        for (i, (field, value)) in record.def.fields().unwrap_or_default().iter().zip(&record.values).enumerate() {
            self.put(if i > 0 { separator } else { "" });
            put_string(field.name, self.out)?;
            self.put(":");
            self.value(value, field.ty, ",")?;
        }
        self.put("}");
        Ok(())
    }

    fn slice(&mut self, array: &Array, dims: &[Dimension], items: &[Value], separator: &str) -> Result<()> {
        self.put("[");
        if let [outer, inner @ ..] = dims {
            for (i, part) in items.chunks(items.len() / outer.len as usize).enumerate() {
                self.put(if i > 0 { separator } else { "" });
                match inner {
                    [] => self.value(&part[0], array.element.ty(), ",")?,
                    _ => self.slice(array, inner, part, ",")?,
                }
            }
        }
        self.put("]");
        Ok(())
    }
}
