//! What the constructors, predicates and query functions of SQL/JSON are bound to. None can be called by name.

use base::{Result, bail, error};
use bumpalo::Bump;
use functions::{Call, unlisted};
use types::json::{self, JsonType, Jsonb, JsonbView};
use types::{Env, Record, Type, Value, oid};

use crate::construct::{self, Container, Options};
use crate::document::Json;
use crate::path::{self, Evaluator, Item, PathError, PathResult, Variables};
use crate::{is_data_error, populate};

// A result declared as ANY has the type that the binder gives to the call.
unlisted! {
    OBJECT = {
        stable "json_object" [call, args] (absent_on_null: BOOL?, unique_keys: BOOL?, _pairs: ANY?) variadic -> ANY {
            let options = Options { skips_nulls: absent_on_null == Some(true), unique_keys: unique_keys == Some(true) };
            construct::build_object(call, &args[2..], options)?
        }
    }
    ARRAY = {
        stable "json_array" [call, args] (absent_on_null: BOOL?, _items: ANY?) variadic -> ANY {
            construct::build_array(call, &args[1..], Options { skips_nulls: absent_on_null == Some(true), unique_keys: false })?
        }
    }

    /// Each row has one field.
    ARRAY_OF_ROWS = {
        stable "json_array" [call] (rows: ANYARRAY) -> JSON {
            let mut elements = Container::new(JsonType::Array, Type::JSON, "", Options { skips_nulls: true, unique_keys: false });
            for (def, value) in rows.items.iter().flat_map(|row| row.as_record().fields()) {
                elements.add_element(value, def.ty(), construct::gap_before(value, def.ty()), call.env)?;
            }
            (!rows.items.is_empty()).then(|| elements.finish()).transpose()?
        }
    }
    FROM_UTF8 = { immutable "convert_from" (bytes: BYTEA) -> TEXT { types::string::validate(bytes)? } }
    TO_UTF8 = { immutable "convert_to" (text: TEXT) -> BYTEA { text.as_bytes() } }
    /// Converts what ON EMPTY or ON ERROR gives.
    COERCE_DEFAULT = {
        stable "json_default" cast Explicit [call] (json: JSONB?) -> ANY {
            let ty = call.result_type;
            let value = json.map_or(Ok(Value::Null), |json| populate::value(Json::of(json), ty, None, call.env));
            value.and_then(|value| ty.def().check_domains(&value, call.env).map(|()| value)).map_err(|cause| {
                let message = "could not coerce ON EMPTY or ON ERROR expression to the RETURNING type";
                if is_data_error(&cause) { error!(DATATYPE_MISMATCH, "{message}").detail(&cause.message) } else { cause }
            })?
        }
    }
    SCALAR = { stable "json_scalar" [call] (value: ANY) -> JSON { construct::converted(call, value, false)? } }
    /// `JSON(text WITH UNIQUE KEYS)`
    UNIQUE = {
        immutable "json" (json: JSON) -> JSON {
            if json::duplicate_key(json.as_str())?.is_some() {
                bail!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value");
            }
            json.clone()
        }
    }

    /// The value is text, `json` or `jsonb`. `kind` is `value`, `scalar`, `array` or `object`.
    IS_JSON = {
        immutable "is_json" (value: ANY, kind: TEXT, unique_keys: BOOL) -> BOOL {
            let validity = match value {
                Value::Text(text) if unique_keys => json::duplicate_key(text).map(|key| key.is_none()),
                Value::Text(text) => json::validate(text).map(|()| true),
                _ => Ok(true),
            };
            let shape = Json::of(value).shape();
            validity.or_else(|error| if is_data_error(&error) { Ok(false) } else { Err(error) })?
                && (kind == "value" || kind == if shape.is_scalar() { "scalar" } else { shape.name() })
        }
    }

    /// The result is a record of the value and the [`Status`]. `plan` is a packed [`Plan`].
    QUERY = {
        stable "json_query" [call] (document: JSONB, path: JSONPATH, passing: RECORD, plan: INT4) -> ANY {
            query(call, Jsonb::of(document), path, passing, JsonQueryOptions::unpack(plan))?
        }
    }
}

/// Whether a function is one of the SQL/JSON builtins that depend on settings only through dates and times.
pub fn depends_only_on_datetime_settings(function: &functions::Function) -> bool {
    [OBJECT, ARRAY, SCALAR, QUERY, COERCE_DEFAULT].into_iter().any(|own| std::ptr::eq(own, function))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonQueryKind {
    Exists,
    Value,
    Query,
    QueryWithoutQuotes,
    Wrapped,
    WrappedIfSeveral,
}

#[derive(Clone, Copy, Debug)]
pub struct JsonQueryOptions {
    pub yields: JsonQueryKind,
    pub raises_on_empty: bool,
    pub raises_on_error: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum JsonQueryStatus {
    ItemSink,
    Empty,
    Error,
}

impl JsonQueryOptions {
    pub fn pack(self) -> i64 {
        (self.yields as i64) << 2 | i64::from(self.raises_on_empty) << 1 | i64::from(self.raises_on_error)
    }

    fn unpack(bits: i64) -> JsonQueryOptions {
        use JsonQueryKind::*;
        let yields = [Exists, Value, Query, QueryWithoutQuotes, Wrapped, WrappedIfSeveral][bits as usize >> 2];
        JsonQueryOptions { yields, raises_on_empty: bits & 2 != 0, raises_on_error: bits & 1 != 0 }
    }
}

/// The values of a PASSING clause, as items.
pub(crate) fn variables<'a>(passing: &Record, env: &mut dyn Env, arena: &'a Bump) -> Result<Vec<(&'a str, Item<'a>)>> {
    let mut item = |value: &Value, ty: Type| {
        if let Some(moment) = Item::of_moment(value, ty.base(), env) {
            return Ok(moment);
        }
        let json = construct::convert(value, ty, Type::JSONB, ",", env)?;
        Ok(Item::Json(Jsonb::new(arena.alloc_slice_copy(json.as_bytes()))))
    };
    let fields = passing.def.fields().unwrap_or_default().iter().zip(&passing.values);
    fields.map(|(field, value)| item(value, field.ty).map(|item| (field.name, item))).collect()
}

fn query(call: &mut Call, document: Jsonb, path: &str, passing: &Record, plan: JsonQueryOptions) -> Result<Value> {
    let (def, arena) = (call.result_type.def(), Bump::new());
    let ty = def.fields().expect("the result is a record")[0].ty;
    let path = path::parsed(path)?;
    let variables = variables(passing, call.env, &arena)?;
    let evaluator = Evaluator::new(&path, document, Variables::Passed(&variables), true, call.env, &arena);
    let outcome = answer(&evaluator, plan.yields, ty, call.env);
    let checked = outcome.and_then(|value| {
        value
            .iter()
            .try_for_each(|value| ty.def().check_domains(value, call.env))
            .map_err(PathError::of)
            .map(|()| value)
    });
    let (value, status) = match checked {
        Ok(Some(value)) => (value, JsonQueryStatus::ItemSink),
        Ok(None) if plan.raises_on_empty => bail!(NO_SQL_JSON_ITEM, "no SQL/JSON item found for specified path"),
        Ok(None) => (Value::Null, JsonQueryStatus::Empty),
        Err(PathError::Suppressible(_)) if !plan.raises_on_error => (Value::Null, JsonQueryStatus::Error),
        Err(error) => return Err(error.into()),
    };
    Ok(Record { def, values: vec![value, Value::Int(status as i64)] }.into())
}

/// `None` if the path finds nothing.
fn answer(evaluator: &Evaluator, yields: JsonQueryKind, ty: Type, env: &dyn Env) -> PathResult<Option<Value>> {
    let from_json = |json: &Value| populate::value(Json::of(json), ty, None, env);
    if yields == JsonQueryKind::Exists {
        let exists = evaluator.exists()?;
        let value = if ty.base().oid == oid::INT4 {
            Ok(i64::from(exists).into())
        } else {
            from_json(&Jsonb::boolean(exists).into())
        };
        return value.map(Some).map_err(PathError::of);
    }
    let (items, outcome) = evaluator.items();
    outcome?;
    let value = match (yields, &items[..]) {
        (_, []) => return Ok(None),
        (JsonQueryKind::Wrapped, _) | (JsonQueryKind::WrappedIfSeveral, [_, _, ..]) => {
            from_json(&path::wrapped(&items)?)
        }
        (JsonQueryKind::Value, [item]) if item.is_scalar() => scalar(item, ty, env),
        (JsonQueryKind::Value, [_]) => {
            Err(error!(SQL_JSON_SCALAR_REQUIRED, "JSON path expression in JSON_VALUE must return single scalar item"))
        }
        (JsonQueryKind::Value, _) => Err(error!(
            MORE_THAN_ONE_SQL_JSON_ITEM,
            "JSON path expression in JSON_VALUE must return single scalar item"
        )),
        (JsonQueryKind::QueryWithoutQuotes, [item]) => {
            populate::from_text(&Json::of(&item.to_value()?).unquoted()?, ty, env)
        }
        (_, [item]) => from_json(&item.to_value()?),
        _ => Err(error!(
            MORE_THAN_ONE_SQL_JSON_ITEM,
            "JSON path expression must return single item when no wrapper is requested"
        )),
    };
    value.map(Some).map_err(PathError::of)
}

fn scalar(item: &Item, ty: Type, env: &dyn Env) -> Result<Value> {
    let json = item.to_value()?;
    let text = match (item, item.view()) {
        (_, Some(JsonbView::Null)) => return Ok(Value::Null),
        _ if matches!(ty.oid, oid::JSON | oid::JSONB) => Json::of(&json).source()?,
        _ if ty.is_domain() => Json::of(&json).unquoted()?,
        (Item::DateTimeItem(moment), _) => moment.ty.def().to_text(&Value::Int(moment.value), env)?.into(),
        (_, Some(JsonbView::Boolean(value))) => if value { "t" } else { "f" }.into(),
        _ => Json::of(&json).unquoted()?,
    };
    populate::from_text(&text, ty, env)
}
