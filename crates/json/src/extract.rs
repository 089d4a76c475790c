//! Takes parts out of documents: `->`, `#>`, `json_each` and the casts to scalars.

use base::{Result, bail};
use functions::{Call, CastMethod, Function, builtins};
use types::cost::collect_values;
use types::json::{self, JsonType, Jsonb, JsonbView};
use types::{Array, Record, Type, Value};

use crate::document::{Json, parse_index, printed};
use crate::rows;

macro_rules! extractors {
    ($prefix:literal $json:ident) => {
        builtins! {
            immutable (concat!($prefix, "_object_field")) operator "->" (from_json: $json, field_name: TEXT) -> $json {
                Json::decodable(from_json)?.member(field_name)?
            }
            immutable (concat!($prefix, "_object_field_text")) operator "->>" (from_json: $json, field_name: TEXT) -> TEXT {
                Json::decodable(from_json)?.member(field_name)?.map(Json::to_text).transpose()?
            }
            immutable (concat!($prefix, "_array_element")) operator "->" (from_json: $json, element_index: INT4) -> $json {
                element(from_json, element_index)?
            }
            immutable (concat!($prefix, "_array_element_text")) operator "->>" (from_json: $json, element_index: INT4) -> TEXT {
                element(from_json, element_index)?.map(Json::to_text).transpose()?
            }
            immutable (concat!($prefix, "_extract_path")) operator "#>" (from_json: $json, path_elems: TEXT_ARRAY) variadic -> $json {
                follow(from_json, path_elems)?
            }
            immutable (concat!($prefix, "_extract_path_text")) operator "#>>" (from_json: $json, path_elems: TEXT_ARRAY) variadic -> TEXT {
                follow(from_json, path_elems)?.map(Json::to_text).transpose()?
            }
            immutable (concat!($prefix, "_typeof")) (json: $json) -> TEXT { Json::of(json).shape().name() }
            immutable (concat!($prefix, "_array_length")) (json: $json) -> INT4 {
                match Json::of(json).require(JsonType::Array, "get array length of")? {
                    Json::Binary(array) => array.len() as i64,
                    array => array.elements().count() as i64,
                }
            }
            immutable (concat!($prefix, "_object_keys")) (json: $json) -> TEXT rows {
                let object = Json::decodable(json)?.require(JsonType::Object, concat!("call ", $prefix, "_object_keys on"))?;
                rows(collect_values(object.members().map(|member| Ok(Value::text(&*member?.0))))?)
            }
            immutable (concat!($prefix, "_each")) [call] (from_json: $json) -> RECORD ["key": TEXT, "value": $json] rows {
                rows(each(call, from_json, |value| Ok(value.into()))?)
            }
            immutable (concat!($prefix, "_each_text")) [call] (from_json: $json) -> RECORD ["key": TEXT, "value": TEXT] rows {
                rows(each(call, from_json, |value| value.to_text())?)
            }
            immutable (concat!($prefix, "_array_elements")) (from_json: $json) -> $json ["value": $json] rows {
                let array = Json::of(from_json).require(JsonType::Array, "extract elements from")?;
                rows(collect_values(array.elements().map(|element| Ok(element.into())))?)
            }
            immutable (concat!($prefix, "_array_elements_text")) (from_json: $json) -> TEXT ["value": TEXT] rows {
                let array = Json::decodable(from_json)?.require(JsonType::Array, "extract elements from")?;
                rows(collect_values(array.elements().map(Json::to_text))?)
            }
        }
    };
}

pub(crate) static JSON: &[Function] = extractors!("json" JSON);
pub(crate) static JSONB: &[Function] = extractors!("jsonb" JSONB);

pub(crate) static CASTS: &[Function] = builtins! {
    immutable "jsonb" cast Assignment (json: JSON) -> JSONB { json::to_binary(json.as_str())? }
    immutable "json" cast Assignment (json: JSONB) -> JSON { printed(Jsonb::of(json), false)? }
    immutable "jsonb_pretty" (json: JSONB) -> TEXT { printed(Jsonb::of(json), true)? }
    immutable "bool" cast Explicit [call] (json: JSONB) -> BOOL { scalar(call, json)? }
    immutable "numeric" cast Explicit [call] (json: JSONB) -> NUMERIC { scalar(call, json)? }
    immutable "int2" cast Explicit [call] (json: JSONB) -> INT2 { scalar(call, json)? }
    immutable "int4" cast Explicit [call] (json: JSONB) -> INT4 { scalar(call, json)? }
    immutable "int8" cast Explicit [call] (json: JSONB) -> INT8 { scalar(call, json)? }
    immutable "float4" cast Explicit [call] (json: JSONB) -> FLOAT4 { scalar(call, json)? }
    immutable "float8" cast Explicit [call] (json: JSONB) -> FLOAT8 { scalar(call, json)? }
};

fn element(document: &Value, index: i64) -> Result<Option<Json<'_>>> {
    Ok(match Json::decodable(document)? {
        // PostgreSQL stores a lone scalar as an array of one, so `'1'::jsonb -> 0` is the scalar itself.
        scalar @ Json::Binary(_) if scalar.shape().is_scalar() => matches!(index, 0 | -1).then_some(scalar),
        json => json.element(index),
    })
}

fn follow<'a>(document: &'a Value, path: &Array) -> Result<Option<Json<'a>>> {
    let mut reached = Some(Json::decodable(document)?);
    for step in &path.items {
        let (Some(json), Value::Text(step)) = (reached, step) else { return Ok(None) };
        if let Json::Text(text) = json
            && text.source().len() > types::cost::LIGHT_COST
        {
            // Each step reads the whole of what it steps into.
            runtime::yield_soon();
            runtime::yield_point()?;
        }
        reached = match json.shape() {
            JsonType::Array => parse_index(step).and_then(|index| json.element(index)),
            _ => json.member(step)?,
        };
    }
    Ok(reached)
}

fn each(call: &Call, object: &Value, convert: fn(Json) -> Result<Value>) -> Result<Vec<Value>> {
    let object = Json::decodable(object)?.require(JsonType::Object, format_args!("call {} on", call.function.name))?;
    let def = call.result_type.def();
    collect_values(object.members().map(|member| {
        let (key, value) = member?;
        Ok(Record { def, values: vec![Value::text(&*key), convert(value)?] }.into())
    }))
}

fn scalar(call: &mut Call, document: &Value) -> Result<Value> {
    let (json, to) = (Jsonb::of(document), call.result_type);
    match json.view() {
        JsonbView::Null => Ok(Value::Null),
        JsonbView::Boolean(value) if to == Type::BOOL => Ok(value.into()),
        JsonbView::Number(number) if to != Type::BOOL => convert(call, number.into(), Type::NUMERIC, to),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot cast jsonb {} to type {to}", json.json_type().name()),
    }
}

/// Applies a built-in cast that is a function, or that changes nothing.
pub(crate) fn convert(call: &mut Call, value: Value, from: Type, to: Type) -> Result<Value> {
    match functions::cast(from, to).map(|cast| cast.method) {
        Some(CastMethod::Function(function)) => function.invoke(call.env, &[&value]),
        _ => Ok(value),
    }
}
