//! Makes changed copies of documents.

use std::collections::HashSet;

use base::{Error, Result, bail, error};
use functions::{Function, builtins, unlisted};
use types::json::{self, JsonType, Jsonb, JsonbBuilder};
use types::{Array, Value, oid};

use crate::containment::strings;
use crate::document::{Json, parse_index};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "jsonb_concat" operator "||" (a: JSONB, b: JSONB) -> JSONB { concatenate([a, b].map(Jsonb::of))? }
    immutable "jsonb_delete" operator "-" (json: JSONB, key: TEXT) -> JSONB { without(json, |name| name == key)? }
    immutable "jsonb_delete" operator "-" (from_json: JSONB, path_elems: TEXT_ARRAY) variadic -> JSONB {
        let keys: HashSet<_> = strings(flat(path_elems)?).collect();
        without(from_json, |name| keys.contains(name))?
    }
    immutable "jsonb_delete" operator "-" (json: JSONB, index: INT4) -> JSONB {
        Json::of(json).require(JsonType::Array, "delete by index from")?;
        change(json, &[index.to_string().into()], Change::Delete, Jsonb::NULL)?
    }
    immutable "jsonb_delete_path" operator "#-" (json: JSONB, path: TEXT_ARRAY) -> JSONB {
        change(json, &flat(path)?.items, Change::Delete, Jsonb::NULL)?
    }
    immutable "jsonb_set" (jsonb_in: JSONB, path: TEXT_ARRAY, replacement: JSONB, create_if_missing: BOOL = "true") -> JSONB {
        change(jsonb_in, &flat(path)?.items, Change::Set { creates: create_if_missing }, Jsonb::of(replacement))?
    }
    immutable "jsonb_set_lax" (
        jsonb_in: JSONB?, path: TEXT_ARRAY?, replacement: JSONB?, create_if_missing: BOOL? = "true",
        null_value_treatment: TEXT? = "'use_json_null'"
    ) -> JSONB {
        let (Some(json), Some(path), Some(creates)) = (jsonb_in, path, create_if_missing) else { return Ok(Value::Null) };
        let (how, new) = match (replacement, null_value_treatment) {
            (Some(new), Some(_)) => (Change::Set { creates }, Jsonb::of(new)),
            (_, Some("use_json_null")) => (Change::Set { creates }, Jsonb::NULL),
            (_, Some("delete_key")) => (Change::Delete, Jsonb::NULL),
            (_, Some("return_target")) => return Ok(json.clone()),
            (_, Some("raise_exception")) => bail!(NULL_VALUE_NOT_ALLOWED, "JSON value must not be null"),
            _ => bail!(
                INVALID_PARAMETER_VALUE,
                "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \"raise_exception\""
            ),
        };
        change(json, &flat(path)?.items, how, new)?
    }
    immutable "jsonb_insert" (jsonb_in: JSONB, path: TEXT_ARRAY, replacement: JSONB, insert_after: BOOL = "false") -> JSONB {
        change(jsonb_in, &flat(path)?.items, Change::Insert { after: insert_after }, Jsonb::of(replacement))?
    }
    immutable "jsonb_strip_nulls" (target: JSONB, strip_in_arrays: BOOL = "false") -> JSONB {
        json::to_binary(&stripped(target, strip_in_arrays)?)?
    }
    immutable "json_strip_nulls" (target: JSON, strip_in_arrays: BOOL = "false") -> JSON { stripped(target, strip_in_arrays)? }
};

unlisted! {
    /// `document[subscripts] = new`. The subscripts are integers or text.
    ASSIGN = {
    immutable "jsonb_assign" [call, args] (document: JSONB?, new: JSONB?, _subscripts: ANY?) variadic -> JSONB {
        let step = |subscript: &&Value| match subscript {
            Value::Null => Err(error!(NULL_VALUE_NOT_ALLOWED, "jsonb subscript in assignment must not be null")),
            Value::Int(index) => Ok(index.to_string().into()),
            key => Ok(Value::clone(key)),
        };
        let path = args[2..].iter().map(step).collect::<Result<Vec<_>>>()?;
        let empty = if call.arg_types[2].oid == oid::INT4 { Jsonb::EMPTY_ARRAY } else { Jsonb::EMPTY_OBJECT };
        change(document.unwrap_or(&empty.into()), &path, Change::Assign, new.map_or(Jsonb::NULL, Jsonb::of))?
    }}
}

fn flat(array: &Array) -> Result<&Array> {
    if array.dims.len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    Ok(array)
}

fn concatenate(sides: [Jsonb; 2]) -> Result<Value> {
    JsonbBuilder::build(|out| {
        let are_objects = sides.iter().all(|side| side.json_type() == JsonType::Object);
        let shape = if are_objects { JsonType::Object } else { JsonType::Array };
        out.begin();
        for side in sides {
            if side.json_type() == shape { out.entries(side.entries()) } else { out.value(side) }
        }
        out.end(shape)
    })
}

fn object_of<'a>(members: impl Iterator<Item = (&'a str, Jsonb<'a>)>, out: &mut JsonbBuilder) -> Result<()> {
    out.object(|out| {
        for (key, value) in members {
            runtime::yield_point()?;
            out.member(key, value);
        }
        Ok(())
    })
}

pub(crate) fn array_of<'a>(elements: impl Iterator<Item = Jsonb<'a>>, out: &mut JsonbBuilder) -> Result<()> {
    out.array(|out| {
        for element in elements {
            runtime::yield_point()?;
            types::check_size(out.len_bytes() + element.bytes().len())?;
            out.value(element);
        }
        Ok(())
    })
}

fn without(document: &Value, is_unwanted: impl Fn(&str) -> bool) -> Result<Value> {
    let json = Jsonb::of(document);
    JsonbBuilder::build(|out| match json.json_type() {
        JsonType::Object => object_of(json.members().filter(|(key, _)| !is_unwanted(key)), out),
        JsonType::Array => array_of(json.elements().filter(|element| !element.as_str().is_some_and(&is_unwanted)), out),
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    })
}

fn stripped(document: &Value, in_arrays: bool) -> Result<String> {
    fn put(json: Json, in_arrays: bool, out: &mut Vec<u8>) -> Result<()> {
        base::stack::check()?;
        let brackets = match json.shape() {
            JsonType::Object => b"{}",
            JsonType::Array => b"[]",
            JsonType::String => return json::put_string(&json.unquoted()?, out),
            _ => {
                out.extend_from_slice(json.source()?.as_bytes());
                return Ok(());
            }
        };
        out.push(brackets[0]);
        let start = out.len();
        let members = json.members().map(|member| member.map(|(key, value)| (Some(key), value)));
        for entry in members.chain(json.elements().map(|element| Ok((None, element)))) {
            runtime::yield_point()?;
            types::check_size(out.len())?;
            let (key, value) = entry?;
            if value.shape() == JsonType::Null && (key.is_some() || in_arrays) {
                continue;
            }
            if out.len() > start {
                out.push(b',');
            }
            if let Some(key) = key {
                json::put_string(&key, out)?;
                out.push(b':');
            }
            put(value, in_arrays, out)?;
        }
        out.push(brackets[1]);
        types::check_size(out.len())
    }
    let mut out = Vec::new();
    put(Json::decodable(document)?, in_arrays, &mut out)?;
    Ok(String::from_utf8(out).expect("JSON is printed from strings"))
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Delete,
    Set {
        creates: bool,
    },
    Insert {
        after: bool,
    },
    /// Creates whatever the path lacks, and pads arrays with nulls.
    Assign,
}

fn change(document: &Value, path: &[Value], how: Change, new: Jsonb) -> Result<Value> {
    let json = Jsonb::of(document);
    if json.json_type().is_scalar() && how != Change::Assign {
        let verb = if how == Change::Delete { "delete" } else { "set" };
        bail!(INVALID_PARAMETER_VALUE, "cannot {verb} path in scalar");
    } else if path.is_empty() || json.is_empty() && matches!(how, Change::Delete | Change::Set { creates: false }) {
        return Ok(document.clone());
    }
    let mut out = JsonbBuilder::with_capacity(json.bytes().len() + new.bytes().len() + 32);
    Editor { path, how, new }.copy(json, 0, &mut out)?;
    out.finish()
}

/// Copies a document, and makes one change at the end of a path on the way.
struct Editor<'a> {
    path: &'a [Value],
    how: Change,
    new: Jsonb<'a>,
}

fn cannot_replace() -> Error {
    error!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
}

impl Editor<'_> {
    fn copy(&self, json: Jsonb, level: usize, out: &mut JsonbBuilder) -> Result<()> {
        base::stack::check()?;
        let Value::Text(step) = &self.path[level] else {
            bail!(NULL_VALUE_NOT_ALLOWED, "path element at position {} is null", level + 1)
        };
        match json.json_type() {
            JsonType::Object => out.object(|out| self.copy_members(json, step, level, out)),
            JsonType::Array => out.array(|out| self.copy_elements(json, step, level, out)),
            _ if self.how == Change::Assign => {
                Err(cannot_replace().detail("The path assumes key is a composite object, but it is a scalar value."))
            }
            _ => {
                out.value(json);
                Ok(())
            }
        }
    }

    fn is_last(&self, level: usize) -> bool {
        level + 1 == self.path.len()
    }

    /// Whether the step at `level` is created if the document lacks it.
    fn creates(&self, level: usize) -> bool {
        match self.how {
            Change::Assign => true,
            Change::Delete | Change::Set { creates: false } => false,
            _ => self.is_last(level),
        }
    }

    /// Writes what is to be at `level`, in place of `old`.
    fn descend(&self, old: Option<Jsonb>, level: usize, out: &mut JsonbBuilder) -> Result<()> {
        let Some(next) = self.path.get(level + 1) else {
            out.value(self.new);
            return Ok(());
        };
        let empty = || if parse_index(next.as_str()).is_some() { Jsonb::EMPTY_ARRAY } else { Jsonb::EMPTY_OBJECT };
        self.copy(old.unwrap_or_else(empty), level + 1, out)
    }

    fn copy_members(&self, object: Jsonb, key: &str, level: usize, out: &mut JsonbBuilder) -> Result<()> {
        let (before, old, after) = object.split_at_key(key);
        out.entries(before);
        match (old, self.how) {
            (Some(_), Change::Delete) if self.is_last(level) => {}
            (Some(_), Change::Insert { .. }) if self.is_last(level) => {
                return Err(cannot_replace().hint("Try using the function jsonb_set to replace key value."));
            }
            (None, _) if !self.creates(level) => {}
            _ => {
                out.string(key);
                self.descend(old, level, out)?;
            }
        }
        out.entries(after);
        Ok(())
    }

    fn copy_elements(&self, array: Jsonb, step: &str, level: usize, out: &mut JsonbBuilder) -> Result<()> {
        let (position, len) = (level + 1, array.len() as i64);
        let Some(index) = parse_index(step) else {
            bail!(INVALID_TEXT_REPRESENTATION, "path element at position {position} is not an integer: \"{step}\"")
        };
        let old = array.element(index);
        let at = if index < 0 { index + len } else { index };
        let mut elements = array.elements();
        for element in elements.by_ref().take(at.max(0) as usize) {
            out.value(element);
        }
        match (old, self.how) {
            (Some(_), Change::Insert { after }) if self.is_last(level) => {
                if after && let Some(element) = elements.next() {
                    out.value(element);
                }
                out.value(self.new);
            }
            (Some(_), Change::Delete) if self.is_last(level) => _ = elements.next(),
            (Some(_), _) => self.descend(elements.next(), level, out)?,
            (None, Change::Assign) if at < 0 => {
                bail!(INVALID_PARAMETER_VALUE, "path element at position {position} is out of range: {index}")
            }
            (None, Change::Assign) => {
                types::check_size(at as usize * size_of::<usize>())?;
                for _ in len..at {
                    runtime::yield_point()?;
                    out.value(Jsonb::NULL);
                }
                self.descend(None, level, out)?;
            }
            (None, _) if self.creates(level) => out.value(self.new),
            (None, _) => {}
        }
        out.entries(elements);
        Ok(())
    }
}
