//! Searches arrays, and takes items and slices out of them.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::quality::RandomState;
use smallvec::SmallVec;
use types::{Array, Dimension, Order, Value};

use crate::Register;

pub(crate) enum Subscript {
    Index(Register),
    Slice(Option<Register>, Option<Register>),
}

/// A sort cannot stop to yield, so a longer array is sorted, or hashed, on another thread.
pub const MAX_WORKER_SORT_ITEMS: usize = 8192;
/// For a longer array, binary search or hashing is quicker than a linear search.
pub const MAX_UNSORTED_ITEMS: usize = 8;

/// `value = ANY (array)`, for an array that rarely changes. A long array gets a hash table, once.
pub(crate) struct Membership {
    pub order: Order,
    pub value: Register,
    pub array: Register,
    /// The array that `table` was built for.
    pub source: Register,
    /// A hash table with linear probing, as bytes: its [`Slot`]s, and then whether the array holds a NULL.
    pub table: Register,
    pub hasher: RandomState,
    pub out: Register,
    /// A longer array is hashed.
    pub max_scanned_items: usize,
}

/// The position of an item, counted from 1. Zero in an empty slot.
type Slot = [u8; 4];

impl Membership {
    /// `None` stands for NULL.
    pub fn test(&self, registers: &mut [Value]) -> Option<bool> {
        let Value::Array(array) = &registers[self.array] else { return None };
        let value = &registers[self.value];
        let (found, has_null) = if value.is_null() {
            (false, !array.items.is_empty())
        } else if array.items.len() <= self.max_scanned_items {
            (array.items.iter().any(|item| self.order.equals(item, value)), array.items.iter().any(Value::is_null))
        } else if matches!(&registers[self.source], Value::Array(source) if Arc::ptr_eq(source, array))
            && let Value::Bytes(table) = &registers[self.table]
        {
            let (slots, has_null) = table.as_chunks();
            (slots[self.probe(slots, &array.items, value)] != Slot::default(), has_null[0] != 0)
        } else {
            let build = || self.build_table(&array.items);
            let table = if array.items.len() > MAX_WORKER_SORT_ITEMS { runtime::offload(build) } else { build() };
            (registers[self.source], registers[self.table]) = (registers[self.array].clone(), table.into());
            return self.test(registers);
        };
        (found || !has_null).then_some(found)
    }

    fn build_table(&self, items: &[Value]) -> Vec<u8> {
        let mut table = vec![0; (3 * items.len()).next_power_of_two() * size_of::<Slot>() + 1];
        let (slots, has_null) = table.as_chunks_mut();
        for (position, item) in (1u32..).zip(items) {
            if item.is_null() {
                has_null[0] = 1;
            } else {
                slots[self.probe(slots, items, item)] = position.to_ne_bytes();
            }
        }
        table
    }

    /// The slot that holds a value, or else the empty one where it belongs.
    #[inline]
    fn probe(&self, slots: &[Slot], items: &[Value], value: &Value) -> usize {
        let mut state = self.hasher.build_hasher();
        self.order.hash(value, &mut state);
        let mut at = state.finish() as usize;
        loop {
            at &= slots.len() - 1;
            match u32::from_ne_bytes(slots[at]) as usize {
                0 => return at,
                position if self.order.equals(&items[position - 1], value) => return at,
                _ => at += 1,
            }
        }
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
