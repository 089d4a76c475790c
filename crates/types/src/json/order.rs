//! How `jsonb` compares, hashes and is indexed: node by node in pre-order, first by JSON type, then by length or value.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{JsonType, Jsonb, JsonbView};
use crate::key::put_int;

/// PostgreSQL's indexes have always put an empty array at the top level ahead of the scalars.
fn sorts_first(json: Jsonb) -> bool {
    json.json_type() == JsonType::Array && json.is_empty()
}

pub(crate) fn compare(a: Jsonb, b: Jsonb) -> Ordering {
    sorts_first(b).cmp(&sorts_first(a)).then_with(|| a.walk().map(Jsonb::view).cmp(b.walk().map(Jsonb::view)))
}

pub(crate) fn hash(json: Jsonb, state: &mut impl Hasher) {
    for part in json.walk() {
        part.view().hash(state);
    }
}

pub(crate) fn put_key(json: Jsonb, out: &mut Vec<u8>) {
    if sorts_first(json) {
        return out.push(0);
    }
    for part in json.walk() {
        out.push(1 + part.json_type() as u8);
        match part.view() {
            JsonbView::Null => {}
            JsonbView::String(text) => out.extend(text.bytes().chain([0])),
            JsonbView::Number(number) => number.put_key(out),
            JsonbView::Boolean(value) => out.push(value.into()),
            JsonbView::Array(len) | JsonbView::Object(len) => put_int(len as i64, out),
        }
    }
}
