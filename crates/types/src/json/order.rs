//! How `jsonb` compares, hashes and is indexed: level by level, by shape, then by length or value.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{Jsonb, Shape, View};
use crate::key::put_int;

/// PostgreSQL's indexes have always put an empty array at the top level ahead of the scalars.
fn leads(json: Jsonb) -> bool {
    json.shape() == Shape::Array && json.is_empty()
}

pub(crate) fn compare(a: Jsonb, b: Jsonb) -> Ordering {
    leads(b).cmp(&leads(a)).then_with(|| a.walk().map(Jsonb::view).cmp(b.walk().map(Jsonb::view)))
}

pub(crate) fn hash(json: Jsonb, state: &mut impl Hasher) {
    json.walk().for_each(|part| part.view().hash(state));
}

pub(crate) fn put_key(json: Jsonb, out: &mut Vec<u8>) {
    if leads(json) {
        return out.push(0);
    }
    for part in json.walk() {
        out.push(1 + part.shape() as u8);
        match part.view() {
            View::Null => {}
            View::String(text) => out.extend(text.bytes().chain([0])),
            View::Number(number) => number.put_key(out),
            View::Boolean(value) => out.push(value.into()),
            View::Array(len) | View::Object(len) => put_int(len as i64, out),
        }
    }
}
