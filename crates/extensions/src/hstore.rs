//! `hstore`: the functions and operators on maps from text to text. The type itself is in [`types::hstore`].

use base::{Result, bail, error};
use functions::{Call, Function, builtins};
use types::Dimension;
use types::cost::collect_values;
use types::hstore::{build, pairs};
use types::json::{JsonType, Jsonb, JsonbBuilder};
use types::{Array, Record, Type, Value};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "fetchval" operator "->" (map: HSTORE, key: TEXT) -> TEXT { get(map, key).flatten() }
    immutable "slice_array" operator "->" (map: HSTORE, keys: TEXT_ARRAY) -> TEXT_ARRAY {
        let items = collect_values(texts(keys).map(|key| Ok(key.and_then(|key| get(map, key)?).into())))?;
        Array { element: keys.element, dims: keys.dims.clone(), items }
    }
    immutable "slice" (map: HSTORE, keys: TEXT_ARRAY) -> HSTORE { build(texts(keys).flatten().filter_map(|key| Some((key, get(map, key)?))))? }
    immutable "exist" operator "?" (map: HSTORE, key: TEXT) -> BOOL { get(map, key).is_some() }
    immutable "isexists" (map: HSTORE, key: TEXT) -> BOOL { get(map, key).is_some() }
    immutable "exists_any" operator "?|" (map: HSTORE, keys: TEXT_ARRAY) -> BOOL { texts(keys).flatten().any(|key| get(map, key).is_some()) }
    immutable "exists_all" operator "?&" (map: HSTORE, keys: TEXT_ARRAY) -> BOOL { texts(keys).flatten().all(|key| get(map, key).is_some()) }
    immutable "defined" (map: HSTORE, key: TEXT) -> BOOL { get(map, key).flatten().is_some() }
    immutable "isdefined" (map: HSTORE, key: TEXT) -> BOOL { get(map, key).flatten().is_some() }
    immutable "delete" operator "-" (map: HSTORE, key: TEXT) -> HSTORE { build(pairs(map).filter(|pair| pair.0 != key))? }
    immutable "delete" operator "-" (map: HSTORE, keys: TEXT_ARRAY) -> HSTORE {
        let keys = std::collections::HashSet::<&str>::from_iter(texts(keys).flatten());
        build(pairs(map).filter(|pair| !keys.contains(pair.0)))?
    }
    immutable "delete" operator "-" (map: HSTORE, other: HSTORE) -> HSTORE { build(pairs(map).filter(|&(key, value)| get(other, key) != Some(value)))? }
    immutable "hs_concat" operator "||" (a: HSTORE, b: HSTORE) -> HSTORE { build(pairs(b).chain(pairs(a)))? }
    immutable "hs_contains" operator "@>" (a: HSTORE, b: HSTORE) -> BOOL { contains(a, b) }
    immutable "hs_contained" operator "<@" (a: HSTORE, b: HSTORE) -> BOOL { contains(b, a) }
    immutable "hstore" (key: TEXT?, value: TEXT?) -> HSTORE { key.map(|key| build([(key, value)])).transpose()? }
    immutable "hstore" (keys: TEXT_ARRAY?, values: TEXT_ARRAY?) -> HSTORE { keys.map(|keys| zipped(keys, values)).transpose()? }
    immutable "hstore" cast Explicit (items: TEXT_ARRAY) -> HSTORE {
        match items.dims[..] {
            [Dimension { len, .. }] if len % 2 == 1 => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have even number of elements"),
            [] | [_] | [_, Dimension { len: 2, .. }] => keyed(texts(items).step_by(2).zip(texts(items).skip(1).step_by(2)))?,
            _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns"),
        }
    }
    immutable "hstore" [call] (row: RECORD?) -> HSTORE { of_row(call, row)? }
    immutable "populate_record" operator "#=" [call] (base: ANYELEMENT?, map: HSTORE?) -> ANYELEMENT {
        map.map_or_else(|| Ok(base.cloned().into()), |map| populated(call, base, map))?
    }
    immutable "akeys" (map: HSTORE) -> TEXT_ARRAY { list(pairs(map).map(|pair| Some(pair.0)))? }
    immutable "avals" (map: HSTORE) -> TEXT_ARRAY { list(pairs(map).map(|pair| pair.1))? }
    immutable "skeys" (map: HSTORE) -> TEXT rows { list(pairs(map).map(|pair| Some(pair.0)))?.items.into_iter().map(Ok) }
    immutable "svals" (map: HSTORE) -> TEXT rows { list(pairs(map).map(|pair| pair.1))?.items.into_iter().map(Ok) }
    immutable "each" [call] (hs: HSTORE) -> RECORD ["key": TEXT, "value": TEXT] rows {
        let def = call.result_type.def();
        collect_values(pairs(hs).map(|(key, value)| Ok(Record { def, values: vec![key.into(), value.into()] }.into())))?.into_iter().map(Ok)
    }
    immutable "hstore_to_array" operator "%%" (map: HSTORE) -> TEXT_ARRAY { flattened(map)? }
    immutable "hstore_to_matrix" operator "%#" (map: HSTORE) -> TEXT_ARRAY {
        let flat = flattened(map)?;
        let dims = flat.dims.iter().flat_map(|all| [all.len / 2, 2]).map(|len| Dimension { len, lower: 1 });
        Array { dims: dims.collect(), ..flat }
    }
    immutable "hstore_to_jsonb" cast Explicit (map: HSTORE) -> JSONB { map.clone() }
    immutable "hstore_to_json" cast Explicit [call] (map: HSTORE) -> JSON { Type::JSONB.def().to_text(map, call.env)? }
    immutable "hstore_to_jsonb_loose" (map: HSTORE) -> JSONB { loosened(map)? }
    immutable "hstore_to_json_loose" [call] (map: HSTORE) -> JSON { Type::JSONB.def().to_text(&loosened(map)?, call.env)? }
};

/// The inner `None` is a NULL value.
fn get<'a>(map: &'a Value, key: &str) -> Option<Option<&'a str>> {
    Jsonb::of(map).member(key).map(Jsonb::as_str)
}

fn contains(whole: &Value, part: &Value) -> bool {
    pairs(part).all(|(key, value)| get(whole, key) == Some(value))
}

fn texts(array: &Array) -> impl Iterator<Item = Option<&str>> {
    array.items.iter().map(|item| (!item.is_null()).then(|| item.as_str()))
}

fn list<'a>(texts: impl Iterator<Item = Option<&'a str>>) -> Result<Array> {
    Ok(Array::new(Type::TEXT.def(), collect_values(texts.map(|text| Ok(text.into())))?))
}

fn flattened(map: &Value) -> Result<Array> {
    list(pairs(map).flat_map(|(key, value)| [Some(key), value]))
}

fn keyed<'a>(pairs: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>) -> Result<Value> {
    let checked = pairs.map(|(key, value)| {
        Ok((key.ok_or_else(|| error!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for hstore key"))?, value))
    });
    build(checked.collect::<Result<Vec<_>>>()?)
}

fn zipped(keys: &Array, values: Option<&Array>) -> Result<Value> {
    if keys.dims.len() > 1 || values.is_some_and(|values| values.dims != keys.dims) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "arrays must have one dimension, and the same bounds");
    }
    keyed(texts(keys).zip(values.into_iter().flat_map(texts).chain(std::iter::repeat(None))))
}

fn of_row(call: &mut Call, row: Option<&Record>) -> Result<Value> {
    let fields = row.map_or(call.arg_types[0].def(), |row| row.def).fields().unwrap_or_default();
    let shown = fields.iter().enumerate().map(|(at, field)| {
        let value = row.and_then(|row| row.values.get(at)).filter(|value| !value.is_null());
        Ok((field.name, value.map(|value| field.ty.def().to_text(value, call.env)).transpose()?))
    });
    build(shown.collect::<Result<Vec<_>>>()?)
}

fn populated(call: &mut Call, base: Option<&Value>, map: &Value) -> Result<Value> {
    let def = if let Some(Value::Record(row)) = base { row.def } else { call.result_type.base().def() };
    let fields = def.fields().ok_or_else(|| error!(DATATYPE_MISMATCH, "first argument must be a rowtype"))?;
    let mut values = base.map(|row| row.as_record().values.clone()).unwrap_or_default();
    values.resize(fields.len(), Value::Null);
    for (field, value) in fields.iter().zip(&mut values) {
        if let Some(text) = get(map, field.name) {
            *value = text.map(|text| field.ty.input(text, call.env)).transpose()?.into();
        }
        field.ty.def().check_domains(value, call.env)?;
    }
    let row = Record { def, values }.into();
    call.result_type.def().check_domains(&row, call.env).map(|()| row)
}

/// Converts to `jsonb`, where a value that looks like a number or a boolean becomes one.
fn loosened(map: &Value) -> Result<Value> {
    JsonbBuilder::build(|builder| {
        builder.object(|object| {
            for (key, value) in Jsonb::of(map).members() {
                runtime::yield_point()?;
                let is_numeral =
                    |text: &&str| text.trim() == *text && text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
                let number = match value.as_str().filter(is_numeral).map(types::json::to_binary) {
                    Some(Err(error)) if !error.code.as_str().starts_with("22") => return Err(error),
                    parsed => parsed.and_then(Result::ok),
                };
                types::check_size(object.len_bytes())?;
                object.member(
                    key,
                    match (value.as_str(), number.as_ref().map(Jsonb::of)) {
                        (Some(text @ ("t" | "f")), _) => Jsonb::boolean(text == "t"),
                        (_, Some(number)) if number.json_type() == JsonType::Number => number,
                        _ => value,
                    },
                );
            }
            Ok(())
        })
    })
}
