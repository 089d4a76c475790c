//! Functions and operators on arrays.

use std::cmp::Ordering;
use std::sync::Arc;

use base::{Result, bail};
use types::{Append, Array, Dimension, Order, Value};

use crate::number::series;
use crate::{Call, Function, IntWidth, builtins, require_comparable};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "cardinality" (array: ANYARRAY) -> INT4 { array.items.len() as i64 }
    immutable "array_ndims" (array: ANYARRAY) -> INT4 { Some(array.dims.len() as i64).filter(|&n| n > 0) }
    immutable "array_length" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(|dim| dim.len) }
    immutable "array_lower" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(|dim| dim.lower) }
    immutable "array_upper" (array: ANYARRAY, n: INT4) -> INT4 { dimension(array, n).map(Dimension::upper) }
    immutable "arraycontains" operator "@>" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(call, b, a)? == b.items.len()
    }
    immutable "arraycontained" operator "<@" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(call, a, b)? == a.items.len()
    }
    immutable "arrayoverlap" operator "&&" [call] (a: ANYARRAY, b: ANYARRAY) -> BOOL {
        count_members(call, a, b)? > 0
    }
    immutable "array_append" operator "||" [call, args] (_array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?)
        -> ANYCOMPATIBLEARRAY
    {
        appended(call, Append::Item, args[0], args[1])?
    }
    immutable "array_prepend" operator "||" [call, args] (_item: ANYCOMPATIBLE?, array: ANYCOMPATIBLEARRAY?)
        -> ANYCOMPATIBLEARRAY
    {
        if let Some([dim]) = array.map(|array| &array.dims[..]) {
            IntWidth::Int4.check(i64::from(dim.lower) - 1)?;
        }
        let mut result = appended(call, Append::Item, args[1], args[0])?;
        if let Value::Array(array) = &mut result {
            Arc::make_mut(array).items.rotate_right(1);
        }
        result
    }
    immutable "array_cat" operator "||" [call, args] (_a: ANYCOMPATIBLEARRAY?, _b: ANYCOMPATIBLEARRAY?)
        -> ANYCOMPATIBLEARRAY
    {
        appended(call, Append::Array, args[0], args[1])?
    }
    immutable "array_dims" (array: ANYARRAY) -> TEXT {
        let dims = array.dims.iter().map(|dim| format!("[{}:{}]", dim.lower, dim.upper()));
        Some(dims.collect::<String>()).filter(|dims| !dims.is_empty())
    }
    immutable "array_position" [call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?) -> INT4 {
        positions(call, array, args[1])?.next()
    }
    immutable "array_position" [call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?, start: INT4?) -> INT4 {
        if start.is_none() && array.is_some_and(|array| !array.items.is_empty()) {
            bail!(NULL_VALUE_NOT_ALLOWED, "initial position must not be null");
        }
        positions(call, array, args[1])?.find(|&position| Some(position) >= start)
    }
    immutable "array_positions" [call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?) -> INT4_ARRAY {
        let found = positions(call, array, args[1])?.map(Value::Int).collect();
        array.map(|_| Array::new(types::Type::INT4.def(), found))
    }
    immutable "array_remove" [call, args] (array: ANYCOMPATIBLEARRAY?, _item: ANYCOMPATIBLE?) -> ANYCOMPATIBLEARRAY {
        let Some(array) = array else { return Ok(Value::Null) };
        if array.dims.len() > 1 {
            bail!(FEATURE_NOT_SUPPORTED, "removing elements from multidimensional arrays is not supported");
        }
        let order = item_order(call, array, false)?;
        assemble(array, array.items.chunks(1).filter(|slab| !order.equals(&slab[0], args[1])))
    }
    immutable "array_replace" [call, args] (array: ANYCOMPATIBLEARRAY?, _old: ANYCOMPATIBLE?, _new: ANYCOMPATIBLE?)
        -> ANYCOMPATIBLEARRAY
    {
        let Some(mut array) = array.cloned() else { return Ok(Value::Null) };
        let order = item_order(call, &array, false)?;
        for item in &mut array.items {
            if order.equals(item, args[1]) {
                *item = args[2].clone();
            }
        }
        array
    }
    immutable "array_fill" [call, args] (_value: ANYELEMENT?, lengths: INT4_ARRAY?) -> ANYARRAY {
        fill(call, args[0], lengths, None)?
    }
    immutable "array_fill" [call, args] (_value: ANYELEMENT?, lengths: INT4_ARRAY?, lowers: INT4_ARRAY?) -> ANYARRAY {
        fill(call, args[0], lowers.and(lengths), lowers)?
    }
    immutable "trim_array" (array: ANYARRAY, n: INT4) -> ANYARRAY {
        let mut kept = slabs(array);
        if !(0..=kept.len() as i64).contains(&n) {
            bail!(ARRAY_SUBSCRIPT_ERROR, "number of elements to trim must be between 0 and {}", kept.len());
        }
        kept.truncate(kept.len() - n as usize);
        let mut trimmed = assemble(array, kept);
        for dim in &mut trimmed.dims {
            dim.lower = 1;
        }
        trimmed
    }
    immutable "array_reverse" (array: ANYARRAY) -> ANYARRAY { assemble(array, slabs(array).into_iter().rev()) }
    immutable "array_sort" [call] (array: ANYARRAY) -> ANYARRAY { sort(call, array, false, false)? }
    immutable "array_sort" [call] (array: ANYARRAY, descending: BOOL) -> ANYARRAY { sort(call, array, descending, descending)? }
    immutable "array_sort" [call] (array: ANYARRAY, descending: BOOL, nulls_first: BOOL) -> ANYARRAY {
        sort(call, array, descending, nulls_first)?
    }
    volatile "array_shuffle" [call] (array: ANYARRAY) -> ANYARRAY { assemble(array, sample(call, array, None)?) }
    volatile "array_sample" [call] (array: ANYARRAY, n: INT4) -> ANYARRAY {
        let mut chosen = assemble(array, sample(call, array, Some(n))?);
        if let Some(dim) = chosen.dims.first_mut() {
            dim.lower = 1;
        }
        chosen
    }
    immutable "width_bucket" [call] (operand: ANYCOMPATIBLE, thresholds: ANYCOMPATIBLEARRAY) -> INT4 {
        if thresholds.dims.len() > 1 {
            bail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
        } else if thresholds.items.iter().any(Value::is_null) {
            bail!(NULL_VALUE_NOT_ALLOWED, "thresholds array must not contain NULLs");
        }
        let order = item_order(call, thresholds, true)?;
        thresholds.items.partition_point(|threshold| order.compare(threshold, operand).is_le()) as i64
    }
    stable "array_to_string" [call] (array: ANYARRAY, delimiter: TEXT) -> TEXT {
        let items = array.items.iter().map(|item| (array.element, item));
        crate::string::join(items, delimiter, call.env)?
    }
    stable "array_to_string" [call, args] (array: ANYARRAY?, delimiter: TEXT?, _null_string: TEXT?) -> TEXT {
        let (Some(array), Some(delimiter)) = (array, delimiter) else { return Ok(Value::Null) };
        let shown = |item| if Value::is_null(item) { (types::Type::TEXT.def(), args[2]) } else { (array.element, item) };
        crate::string::join(array.items.iter().map(shown), delimiter, call.env)?
    }
    immutable "string_to_array" [call] (text: TEXT?, delimiter: TEXT?, null_string: TEXT? = "NULL") -> TEXT_ARRAY {
        let items = split(call, text.unwrap_or_default(), delimiter, null_string)?;
        text.map(|_| Array::new(types::Type::TEXT.def(), items))
    }
    immutable "string_to_table" [call] (text: TEXT?, delimiter: TEXT?, null_string: TEXT? = "NULL") -> TEXT rows {
        split(call, text.unwrap_or_default(), delimiter, null_string)?.into_iter().map(Ok)
    }
    immutable "unnest" [_call, args] (array: ANYARRAY) -> ANYELEMENT rows {
        let shared = args[0].clone();
        (0..array.items.len()).map(move |i| Ok(shared.as_array().items[i].clone()))
    }
    immutable "generate_subscripts" (array: ANYARRAY, n: INT4) -> INT4 rows {
        let (lower, upper) = dimension(array, n).map_or((1, 0), |dim| (dim.lower, dim.upper()));
        series(lower.into(), upper.into(), 1)?
    }
    immutable "generate_subscripts" (array: ANYARRAY, n: INT4, reverse: BOOL) -> INT4 rows {
        let (lower, upper) = dimension(array, n).map_or((1, 0), |dim| (dim.lower.into(), dim.upper().into()));
        if reverse { series(upper, lower, -1)? } else { series(lower, upper, 1)? }
    }
};

fn dimension(array: &Array, number: i64) -> Option<Dimension> {
    array.dims.get(usize::try_from(number - 1).ok()?).copied()
}

/// How to compare the items of an argument: under the call's collation, and not the one that they had when it was made.
fn item_order(call: &Call, array: &Array, sorts: bool) -> Result<Order> {
    require_comparable(array.element, sorts)?;
    Ok(array.element.order().collated(call.arg_types[0].derivation().require("string comparison")?))
}

/// How many items of `items` equal one of `set`.
fn count_members(call: &Call, items: &Array, set: &Array) -> Result<usize> {
    let order = item_order(call, set, false)?;
    let mut sorted: Vec<_> = set.items.iter().filter(|item| !item.is_null()).collect();
    sort_interruptibly(&mut sorted, |a, b| order.compare(a, b))?;
    items.items.iter().try_fold(0, |count, item| {
        call.env.yield_point()?;
        Ok(count + usize::from(sorted.binary_search_by(|other| order.compare(other, item)).is_ok()))
    })
}

/// A merge sort that can yield and be cancelled, as the standard library's cannot. It is stable.
fn sort_interruptibly<T: Copy>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Copy) -> Result<()> {
    const RUN_ITEMS: usize = 4096;
    if items.len() <= RUN_ITEMS {
        items.sort_by(compare);
        return Ok(());
    }
    let middle = items.len() / 2;
    sort_interruptibly(&mut items[..middle], compare)?;
    sort_interruptibly(&mut items[middle..], compare)?;
    let (first_half, mut right) = (items[..middle].to_vec(), middle);
    for (taken, left) in first_half.into_iter().enumerate() {
        runtime::yield_point()?;
        while right < items.len() && compare(&items[right], &left).is_lt() {
            items[taken + right - middle] = items[right];
            right += 1;
        }
        items[taken + right - middle] = left;
    }
    Ok(())
}

/// Splits a text at a delimiter, or into characters if there is none.
fn split(call: &Call, text: &str, delimiter: Option<&str>, null_string: Option<&str>) -> Result<Vec<Value>> {
    let loose = crate::loose_search::loose_collation(call)?;
    let mut items = Vec::with_capacity((text.len() / 6).min(1024));
    let add = |item: &str| {
        runtime::yield_point()?;
        let is_null = null_string.is_some_and(|null| loose.map_or(item == null, |it| it.equates(item, null)));
        items.push(if is_null { Value::Null } else { item.into() });
        types::check_size(size_of_val(&items[..]))
    };
    match delimiter {
        _ if text.is_empty() => {}
        None => text.split_inclusive(|_| true).try_for_each(add)?,
        Some(delimiter) if let Some(collation) = loose => {
            crate::loose_search::Needle::new(delimiter, collation).split(text)?.into_iter().try_for_each(add)?
        }
        Some(delimiter) => crate::string::Fields::new(text, delimiter).try_for_each(add)?,
    }
    Ok(items)
}

/// The subscripts at which an item is found.
fn positions<'a>(
    call: &Call,
    array: Option<&'a Array>,
    item: &'a Value,
) -> Result<impl Iterator<Item = i64> + use<'a>> {
    if array.is_some_and(|array| array.dims.len() > 1) {
        bail!(FEATURE_NOT_SUPPORTED, "searching for elements in multidimensional arrays is not supported");
    }
    let order = array.map_or(Ok(Order::None), |array| item_order(call, array, false))?;
    Ok(array.into_iter().flat_map(move |array| {
        let subscripts = array.dims.first().map_or(1, |dim| i64::from(dim.lower))..;
        subscripts.zip(&array.items).filter(move |(_, own)| order.equals(own, item)).map(|found| found.0)
    }))
}

/// Splits an array along its first dimension: into single items, or the rows of a matrix, and so on.
fn slabs(array: &Array) -> Vec<&[Value]> {
    array.dims.first().map_or(Vec::new(), |dim| array.items.chunks(array.items.len() / dim.len as usize).collect())
}

/// Builds an array with the element type and inner dimensions of `model` from some of its slabs.
fn assemble<'a>(model: &Array, slabs: impl IntoIterator<Item = &'a [Value]>) -> Array {
    let (mut array, mut len) = (Array::new(model.element, Vec::new()), 0);
    array.items.reserve_exact(model.items.len());
    for slab in slabs {
        match slab {
            [item] => array.items.push(item.clone()),
            _ => array.items.extend_from_slice(slab),
        }
        len += 1;
    }
    array.items.shrink_to_fit();
    if len > 0 {
        array.dims.clone_from(&model.dims);
        array.dims[0].len = len;
    }
    array
}

fn sort(call: &Call, array: &Array, descending: bool, nulls_first: bool) -> Result<Array> {
    let mut slabs = slabs(array);
    if slabs.len() < 2 {
        return Ok(array.clone());
    }
    let by = item_order(call, array, true)?;
    sort_interruptibly(&mut slabs, |a, b| {
        let order = a.iter().zip(*b).map(|(a, b)| by.compare(a, b)).find(|order| order.is_ne());
        let places_null = array.dims.len() == 1 && (a[0].is_null() || b[0].is_null());
        let reverses = if places_null { nulls_first } else { descending };
        order.map_or(Ordering::Equal, |order| if reverses { order.reverse() } else { order })
    })?;
    Ok(assemble(array, slabs))
}

/// Picks `count` of the slabs, or all of them, in a random order, by a partial Fisher-Yates shuffle.
fn sample<'a>(call: &mut Call, array: &'a Array, count: Option<i64>) -> Result<Vec<&'a [Value]>> {
    let mut slabs = slabs(array);
    let Some(count) = count.map_or(Ok(slabs.len()), usize::try_from).ok().filter(|&count| count <= slabs.len()) else {
        bail!(INVALID_PARAMETER_VALUE, "sample size must be between 0 and {}", slabs.len())
    };
    let random = crate::functions("random").iter().find(|function| function.args.is_empty()).expect("it is built in");
    for taken in 0..count {
        call.env.yield_point()?;
        let chosen = taken + (random.invoke(call.env, &[])?.as_float() * (slabs.len() - taken) as f64) as usize;
        slabs.swap(taken, chosen);
    }
    slabs.truncate(count);
    Ok(slabs)
}

fn fill(call: &Call, value: &Value, lengths: Option<&Array>, lowers: Option<&Array>) -> Result<Array> {
    let Some(lengths) = lengths else {
        bail!(NULL_VALUE_NOT_ALLOWED, "dimension array or low bound array cannot be null")
    };
    for numbers in [lengths].into_iter().chain(lowers) {
        if numbers.dims.len() > 1 || numbers.items.len() != lengths.items.len() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
        } else if numbers.items.iter().any(Value::is_null) {
            bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null");
        }
    }
    let lower = |at: usize| lowers.map_or(1, |lowers| lowers.items[at].as_int());
    let dims = lengths.items.iter().enumerate().map(|(at, len)| Dimension::new(lower(at), len.as_int()));
    Array::filled(call.arg_types[0].def(), dims.collect::<Result<_>>()?, value)
}

fn appended(call: &Call, how: Append, array: &Value, piece: &Value) -> Result<Value> {
    let mut result = array.clone();
    how.apply(&mut result, piece, call.result_type)?;
    Ok(result)
}
