//! Searches arrays, and takes items and slices out of them.

use std::sync::Arc;

use smallvec::SmallVec;
use types::{Array, Dimension, Order, Value};

use crate::Register;

pub(crate) enum Subscript {
    Index(Register),
    Slice(Option<Register>, Option<Register>),
}

/// A sort cannot stop to yield, so a longer array is sorted on another thread.
pub const MAX_WORKER_SORT_ITEMS: usize = 8192;
/// For a longer array, binary search is quicker than a linear one.
pub const MAX_UNSORTED_ITEMS: usize = 8;

/// `value = ANY (array)`, for an array that rarely changes. A long array is sorted once, and then binary-searched.
pub(crate) struct Membership {
    pub order: Order,
    pub value: Register,
    pub array: Register,
    /// The array that `sorted` is a copy of.
    pub source: Register,
    pub sorted: Register,
    pub out: Register,
    /// A longer array is sorted.
    pub max_unsorted_items: usize,
}

impl Membership {
    pub fn test(&self, registers: &mut [Value]) {
        if let Value::Array(array) = &registers[self.array]
            && array.items.len() > self.max_unsorted_items
            && !matches!(&registers[self.source], Value::Array(source) if Arc::ptr_eq(source, array))
        {
            let sort = || {
                let mut sorted = Array::new(array.element, array.items.clone());
                sorted.items.sort_unstable_by(|a, b| self.order.compare(a, b));
                sorted
            };
            let sorted = if array.items.len() > MAX_WORKER_SORT_ITEMS { runtime::offload(sort) } else { sort() };
            (registers[self.source], registers[self.sorted]) = (registers[self.array].clone(), sorted.into());
        }
        let value = &registers[self.value];
        let compare = |item: &Value| self.order.compare(item, value);
        let (found, has_null) = match &registers[self.array] {
            Value::Array(array) if array.items.is_empty() => (false, false),
            Value::Array(_) if value.is_null() => (false, true),
            Value::Array(array) if array.items.len() <= self.max_unsorted_items => {
                (array.items.iter().any(|item| compare(item).is_eq()), array.items.iter().any(Value::is_null))
            }
            Value::Array(_) => {
                let sorted = &registers[self.sorted].as_array().items;
                (sorted.binary_search_by(compare).is_ok(), sorted.last().is_some_and(Value::is_null))
            }
            _ => (false, true),
        };
        registers[self.out] = (found || !has_null).then_some(found).into();
    }
}

pub(crate) fn subscript(array: &Value, subscripts: &[Subscript], registers: &[Value]) -> Value {
    let Value::Array(array) = array else { return Value::Null };
    let number = |register: Register| if let Value::Int(n) = registers[register] { Some(n) } else { None };
    if subscripts.iter().all(|subscript| matches!(subscript, Subscript::Index(_))) {
        let indexes =
            subscripts.iter().map(|subscript| if let Subscript::Index(at) = *subscript { number(at) } else { None });
        return indexes
            .collect::<Option<SmallVec<[_; 6]>>>()
            .and_then(|at| array.get(&at).cloned())
            .unwrap_or_default();
    }
    // Beside a slice, a lone subscript is an upper bound.
    let bounds = subscripts.iter().map(|subscript| match *subscript {
        Subscript::Index(upper) => Some((1, number(upper)?)),
        Subscript::Slice(lower, upper) => {
            Some((lower.map_or(Some(i64::MIN), number)?, upper.map_or(Some(i64::MAX), number)?))
        }
    });
    bounds.collect::<Option<Vec<_>>>().map(|bounds| slice(array, &bounds)).into()
}

fn slice(array: &Array, bounds: &[(i64, i64)]) -> Array {
    let clip = |(at, dim): (usize, &Dimension)| {
        let (lower, upper) = bounds.get(at).copied().unwrap_or((i64::MIN, i64::MAX));
        Dimension::spanning(lower.max(dim.lower.into()), upper.min(dim.upper().into())).ok()
    };
    match array.dims.iter().enumerate().map(clip).collect::<Option<Vec<_>>>() {
        Some(window) if bounds.len() <= window.len() => Array {
            element: array.element,
            items: {
                let bytes = window.iter().fold(size_of::<Value>(), |bytes, dim| bytes * dim.len as usize);
                let copy =
                    || array.positions(&window).into_iter().map(|position| array.items[position].clone()).collect();
                types::cost::offload_if_heavy(bytes, copy)
            },
            dims: window.into_iter().map(|dim| Dimension { lower: 1, ..dim }).collect(),
        },
        _ => Array::new(array.element, Vec::new()),
    }
}
