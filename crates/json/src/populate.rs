//! Makes rows and arrays of JSON documents, as `json_populate_record` and `json_to_record` do.

use std::collections::HashMap;

use base::{Error, Result, bail, error};
use functions::{Call, Function, builtins};
use types::json::JsonType;
use types::{Array, Dimension, Env, Record, Type, Value, oid};

use crate::document::Json;
use crate::{is_data_error, rows};

macro_rules! populators {
    ($prefix:literal $json:ident $($more:tt)*) => {
        builtins! {
            stable (concat!($prefix, "_populate_record")) [call] (base: ANYELEMENT?, from_json: $json? $($more)*) -> ANYELEMENT {
                let ty = row_type(call, call.result_type, base)?;
                match from_json {
                    Some(json) => Some(row(Json::decodable(json)?, ty, base, call.env)?),
                    None => base.cloned(),
                }
            }
            stable (concat!($prefix, "_populate_recordset")) [call] (base: ANYELEMENT?, from_json: $json? $($more)*) -> ANYELEMENT rows {
                rows(row_set(call, from_json, base)?)
            }
            stable (concat!($prefix, "_to_record")) [call] (json: $json) -> RECORD {
                row(Json::decodable(json)?, row_type(call, call.result_type, None)?, None, call.env)?
            }
            stable (concat!($prefix, "_to_recordset")) [call] (json: $json?) -> RECORD rows { rows(row_set(call, json, None)?) }
        }
    };
}

/// As in PostgreSQL, the third argument is left from an old release and is not read.
pub(crate) static JSON: &[Function] = populators!("json" JSON, _use_json_as_text: BOOL? = "false");
pub(crate) static JSONB: &[Function] = populators!("jsonb" JSONB);

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "jsonb_populate_record_valid" [call] (base: ANYELEMENT?, json: JSONB?) -> BOOL {
        let ty = row_type(call, call.arg_types[0], base)?;
        match json.map(|json| row(Json::of(json), ty, base, call.env)) {
            Some(Err(error)) if is_data_error(&error) => false,
            outcome => outcome.transpose().map(|_| true)?,
        }
    }
};

fn row_type(call: &Call, declared: Type, base: Option<&Value>) -> Result<Type> {
    let name = call.function.name;
    match base {
        Some(Value::Record(base)) if declared.oid == oid::RECORD => Ok(base.def.ty()),
        _ if declared.fields().is_some() => Ok(declared),
        _ if declared.oid != oid::RECORD => bail!(DATATYPE_MISMATCH, "first argument of {name} must be a row type"),
        _ => Err(error!(FEATURE_NOT_SUPPORTED, "could not determine row type for result of {name}").hint(
            "Provide a non-null record argument, or call the function in the FROM clause using a column definition list.",
        )),
    }
}

/// Makes a row of an object. Each field's domain is checked before the next field is read, which decides the error for a row
/// with two faults.
fn row(json: Json, ty: Type, base: Option<&Value>, env: &mut dyn Env) -> Result<Value> {
    let mut values = Vec::new();
    for member in members(json, ty.base(), base, env)? {
        let value = member.read(env)?;
        member.ty.def().check_domains(&value, env)?;
        values.push(value);
    }
    let value = Record { def: ty.base().def(), values: values.into_iter().collect() }.into();
    if ty.is_domain() {
        ty.def().check_domains(&value, env)?;
    }
    Ok(value)
}

fn row_set(call: &mut Call, json: Option<&Value>, base: Option<&Value>) -> Result<Vec<Value>> {
    let ty = row_type(call, call.result_type, base)?;
    let Some(json) = json else { return Ok(Vec::new()) };
    let array = Json::decodable(json)?.require(JsonType::Array, format_args!("call {} on", call.function.name))?;
    types::cost::collect_values(array.elements().map(|element| row(element, ty, base, call.env)))
}

/// Leaves the constraints of domains to the caller.
fn field(json: Json, ty: Type, old: Option<&Value>, env: &dyn Env) -> Result<Value> {
    match json.shape() {
        JsonType::Null => Ok(Value::Null),
        JsonType::String if !matches!(ty.base().oid, oid::JSON | oid::JSONB) => from_text(&json.unquoted()?, ty, env),
        _ => value(json, ty, old, env),
    }
}

/// Converts JSON to a type. Unlike in [`field`], a scalar is read from its JSON text, quotes and all.
pub(crate) fn value(json: Json, ty: Type, old: Option<&Value>, env: &dyn Env) -> Result<Value> {
    base::stack::check()?;
    env.yield_point()?;
    let ty = ty.base();
    match (json, ty.element()) {
        (_, Some(element)) => array(json, element, env),
        _ if ty.fields().is_some() => composite(json, ty, old, env),
        (Json::Binary(json), _) if ty.oid == oid::JSONB => Ok(json.into()),
        _ => from_text(&json.source()?, ty, env),
    }
}

pub(crate) fn from_text(text: &str, ty: Type, env: &dyn Env) -> Result<Value> {
    let mut value = ty.parse(text, env)?;
    ty.def().apply_typmod(&mut value, ty.typmod, false).map(|()| value)
}

fn composite(json: Json, ty: Type, base: Option<&Value>, env: &dyn Env) -> Result<Value> {
    let values = members(json, ty, base, env)?.into_iter().map(|member| member.read(env));
    Ok(Record { def: ty.def(), values: values.collect::<Result<_>>()? }.into())
}

/// What an object has for one field of a row.
struct Member<'a> {
    ty: Type,
    json: Option<Json<'a>>,
    /// The field of the row that is being filled in.
    old: Option<&'a Value>,
}

impl Member<'_> {
    fn read(&self, env: &dyn Env) -> Result<Value> {
        self.json.map_or_else(|| Ok(self.old.cloned().into()), |json| field(json, self.ty, self.old, env))
    }
}

fn members<'a>(json: Json<'a>, ty: Type, base: Option<&'a Value>, env: &dyn Env) -> Result<Vec<Member<'a>>> {
    let fields = ty.fields().unwrap_or_default();
    let mut found: HashMap<_, _> = fields.iter().map(|field| (field.name, None)).collect();
    for member in json.require(JsonType::Object, "call populate_composite on")?.members() {
        env.yield_point()?;
        let (name, value) = member?;
        if let Some(wanted) = found.get_mut(&*name) {
            *wanted = Some(value);
        }
    }
    let olds = if let Some(Value::Record(base)) = base { &base.values[..] } else { &[] };
    let fields = fields.iter().enumerate();
    Ok(fields.map(|(at, field)| Member { ty: field.ty, json: found[field.name], old: olds.get(at) }).collect())
}

/// The first element at each level says how many dimensions there are.
fn array(json: Json, element: Type, env: &dyn Env) -> Result<Value> {
    let firsts = std::iter::successors(Some(json), |outer| outer.elements().next());
    let depth = firsts.take_while(|first| first.shape() == JsonType::Array).take(types::MAX_DIMENSIONS + 1).count();
    let (mut level, mut dims) = (vec![json], Vec::new());
    for _ in 0..depth.max(1) {
        let (mut inner, mut len) = (Vec::new(), None);
        for part in level {
            let start = inner.len();
            for element in part.elements() {
                env.yield_point()?;
                types::check_size(size_of_val(&inner[..]))?;
                inner.push(element);
            }
            if part.shape() != JsonType::Array {
                bail!(INVALID_TEXT_REPRESENTATION, "expected JSON array");
            } else if *len.get_or_insert(inner.len() - start) != inner.len() - start {
                return Err(ragged());
            }
        }
        dims.push(Dimension::new(1, len.unwrap_or(0) as i64)?);
        level = inner;
    }
    let array = Array::filled(element.def(), dims, &Value::Null)?;
    drop(array.items);
    let items = types::cost::collect_values(level.into_iter().map(|json| field(json, element, None, env)))?;
    Ok(Array { items, ..array }.into())
}

fn ragged() -> Error {
    error!(INVALID_TEXT_REPRESENTATION, "malformed JSON array")
        .detail("Multidimensional arrays must have sub-arrays with matching dimensions.")
}
