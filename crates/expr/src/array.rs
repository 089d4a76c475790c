//! Takes items and slices out of arrays.

use smallvec::SmallVec;
use types::{Array, Dimension, Value};

use crate::Register;

pub(crate) enum Subscript {
    Index(Register),
    Slice(Option<Register>, Option<Register>),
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
    let mut sliced = Array::new(array.element, Vec::new());
    if bounds.len() > array.dims.len() {
        return sliced;
    }
    let (mut positions, mut dims) = (vec![0], Vec::new());
    for (at, dim) in array.dims.iter().enumerate() {
        let (lower, upper) = bounds.get(at).copied().unwrap_or((i64::MIN, i64::MAX));
        let first = lower.saturating_sub(dim.lower.into()).max(0);
        let last = upper.saturating_sub(dim.lower.into()).min(i64::from(dim.len) - 1);
        if first > last {
            return sliced;
        }
        let within = |outer: i64| (first..=last).map(move |inner| outer * i64::from(dim.len) + inner);
        positions = positions.into_iter().flat_map(within).collect();
        dims.push(Dimension { len: (last - first + 1) as i32, lower: 1 });
    }
    sliced.items = positions.into_iter().map(|position| array.items[position as usize].clone()).collect();
    sliced.dims = dims;
    sliced
}
