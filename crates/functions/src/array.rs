//! Functions and operators on arrays.

use base::{Result, bail, error};
use types::{Array, Dimension, Env, Value};

use crate::number::series;
use crate::{Call, Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "cardinality" (array: ANYARRAY) -> INT4 { array.items.len() as i64 }
    immutable "array_ndims" (array: ANYARRAY) -> INT4 { Some(array.dims.len() as i64).filter(|&n| n > 0) }
    immutable "array_length" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(|dim| dim.len) }
    immutable "array_lower" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(|dim| dim.lower) }
    immutable "array_upper" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(Dimension::upper) }
    immutable "arraycontains" operator "@>" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(b, a, call.env)? == b.items.len()
    }
    immutable "arraycontained" operator "<@" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(a, b, call.env)? == a.items.len()
    }
    immutable "arrayoverlap" operator "&&" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(a, b, call.env)? > 0
    }
    immutable "array_append" operator "||" [call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?)
        -> ANYCOMPATIBLEARRAY
    {
        insert(call, array, array.map_or(0, |array| array.items.len()), args[1])?
    }
    immutable "array_prepend" operator "||" [call, args] (_item: ANYCOMPATIBLE?, array: ANYCOMPATIBLEARRAY?)
        -> ANYCOMPATIBLEARRAY
    {
        insert(call, array, 0, args[0])?
    }
    immutable "array_cat" operator "||" (a: ANYCOMPATIBLEARRAY?, b: ANYCOMPATIBLEARRAY?) -> ANYCOMPATIBLEARRAY {
        match (a, b) {
            (Some(a), Some(b)) => Some(concatenate(a, b)?),
            _ => a.or(b).cloned(),
        }
    }
    immutable "array_position" [_call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?) -> INT4 {
        let Some(array) = array else { return Ok(Value::Null) };
        if array.dims.len() > 1 {
            bail!(FEATURE_NOT_SUPPORTED, "searching for elements in multidimensional arrays is not supported");
        }
        let index = array.items.iter().position(|item| array.element.compare(item, args[1]).is_eq());
        index.map(|index| array.dims[0].lower + index as i32)
    }
    stable "array_to_string" [call] (array: ANYARRAY, separator: TEXT) -> TEXT {
        let items = array.items.iter().map(|item| (array.element, item));
        crate::string::join(items, separator, call.env)?
    }
    immutable "unnest" [_call, args] (array: ANYARRAY) -> ANYELEMENT rows {
        let shared = args[0].clone();
        (0..array.items.len()).map(move |i| Ok(shared.as_array().items[i].clone()))
    }
    immutable "generate_subscripts" (array: ANYARRAY, n: INT4) -> INT4 rows {
        let (lower, upper) = dimension(array, n).map_or((1, 0), |dim| (dim.lower, dim.upper()));
        series(lower.into(), upper.into(), 1)?
    }
};

fn dimension(array: &Array, number: i64) -> Option<Dimension> {
    array.dims.get(usize::try_from(number - 1).ok()?).copied()
}

/// How many items of `items` equal one of `set`.
fn count_members(items: &Array, set: &Array, env: &dyn Env) -> Result<usize> {
    let mut sorted: Vec<_> = set.items.iter().filter(|item| !item.is_null()).collect();
    sorted.sort_unstable_by(|a, b| set.element.compare(a, b));
    items.items.iter().try_fold(0, |count, item| {
        env.breathe()?;
        Ok(count + usize::from(sorted.binary_search_by(|other| set.element.compare(other, item)).is_ok()))
    })
}

fn grow(dim: &mut Dimension, by: i32) -> Result<()> {
    let len = dim.len.checked_add(by).filter(|len| dim.lower.checked_add(*len).is_some());
    dim.len = len.ok_or_else(|| error!(PROGRAM_LIMIT_EXCEEDED, "array bounds are out of range"))?;
    Ok(())
}

fn insert(call: &Call, array: Option<&Array>, index: usize, item: &Value) -> Result<Array> {
    match array.map(|array| (array, array.dims.len())) {
        None | Some((_, 0)) => {
            let element = call.result_type.element().expect("the result is an array");
            Ok(Array::new(element.def(), vec![item.clone()]))
        }
        Some((array, 1)) => {
            let mut array = array.clone();
            grow(&mut array.dims[0], 1)?;
            array.items.insert(index, item.clone());
            Ok(array)
        }
        Some(_) => bail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array"),
    }
}

fn concatenate(a: &Array, b: &Array) -> Result<Array> {
    if a.dims.is_empty() || b.dims.is_empty() {
        return Ok(if a.dims.is_empty() { b } else { a }.clone());
    }
    let (mut dims, added) = if a.dims[1..] == b.dims[1..] {
        (a.dims.clone(), b.dims[0].len)
    } else if a.dims[1..] == b.dims {
        (a.dims.clone(), 1)
    } else if b.dims[1..] == a.dims {
        (b.dims.clone(), 1)
    } else {
        bail!(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays");
    };
    grow(&mut dims[0], added)?;
    types::check_size((a.items.len() + b.items.len()) * size_of::<Value>())?;
    Ok(Array { element: a.element, dims, items: [&a.items[..], &b.items].concat() })
}
