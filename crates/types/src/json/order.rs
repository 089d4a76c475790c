//! How `jsonb` compares, hashes and is indexed: node by node in pre-order, first by JSON type, then by length or value.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::{JsonType, Jsonb, JsonbView};
use crate::Collation;
use crate::key::put_int;

/// PostgreSQL's indexes have always put an empty array at the top level ahead of the scalars.
fn sorts_first(json: Jsonb) -> bool {
    json.json_type() == JsonType::Array && json.is_empty()
}

pub(crate) fn compare(a: Jsonb, b: Jsonb, collation: Option<Collation>) -> Ordering {
    if a.bytes() == b.bytes() {
        return Ordering::Equal;
    }
    let compare_nodes = |(a, b): (Jsonb, Jsonb)| match (a.view(), b.view(), collation) {
        (JsonbView::String(a), JsonbView::String(b), Some(collation)) => collation.compare(a, b),
        (a, b, _) => a.cmp(&b),
    };
    // Containers show their lengths, so neither walk ends before the other unless they have differed.
    let first_difference = || a.walk().zip(b.walk()).map(compare_nodes).find(|order| order.is_ne());
    sorts_first(b).cmp(&sorts_first(a)).then_with(|| first_difference().unwrap_or(Ordering::Equal))
}

pub(crate) fn hash(json: Jsonb, state: &mut impl Hasher) {
    for part in json.walk() {
        part.view().hash(state);
    }
}

pub(crate) fn put_key(json: Jsonb, collation: Option<Collation>, out: &mut Vec<u8>) {
    if sorts_first(json) {
        return out.push(0);
    }
    for part in json.walk() {
        out.push(1 + part.json_type() as u8);
        match part.view() {
            JsonbView::Null => {}
            JsonbView::String(text) => {
                if let Some(collation) = collation {
                    collation.put_sort_key(text, out);
                }
                out.extend(text.bytes().chain([0]));
            }
            JsonbView::Number(number) => number.put_key(out),
            JsonbView::Boolean(value) => out.push(value.into()),
            JsonbView::Array(len) | JsonbView::Object(len) => put_int(len as i64, out),
        }
    }
}
