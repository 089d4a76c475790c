//! Builtins with no SQL name, which the binder calls for special syntax: domain checks, and assignment to a field or
//! subscript.

use base::{Error, Result, bail, error};
use types::{Array, Dimension, Record, Value};

use crate::{Call, unlisted};

// A result declared as ANY has the type that the binder gives to the call.
unlisted! {
    CHECK_DOMAINS = {
        stable "domain_check" cast Explicit [call, args] (_value: ANY?) -> ANY {
            call.result_type.def().check_domains(args[0], call.env)?;
            args[0].clone()
        }
    }
    SET_KEY = {
        immutable "hstore_assign" (map: HSTORE?, value: TEXT?, key: TEXT?) -> HSTORE {
            let key = key.ok_or_else(|| error!(NULL_VALUE_NOT_ALLOWED, "hstore subscript in assignment must not be null"))?;
            types::hstore::build([(key, value)].into_iter().chain(map.into_iter().flat_map(types::hstore::pairs)))?
        }
    }

    /// `row IS NULL`
    ALL_NULL = { immutable "record_is_null" (row: RECORD?) -> BOOL { row.is_none_or(|row| row.values.iter().all(Value::is_null)) } }
    /// `row IS NOT NULL`
    NONE_NULL = {
        immutable "record_is_not_null" (row: RECORD?) -> BOOL { row.is_some_and(|row| !row.values.iter().any(Value::is_null)) }
    }
    SET_FIELD = {
        immutable "record_set_field" [call, args] (row: RECORD?, _new: ANY?, position: INT4) -> ANY {
            let def = call.result_type.def();
            let mut values = row.map_or_else(|| vec![Value::Null; def.fields().map_or(0, <[_]>::len)], |row| row.values.clone());
            values[position as usize] = args[1].clone();
            Record { def, values }
        }
    }
    SET_ITEM = {
        immutable "array_set_element" [call, args] (array: ANYARRAY?, _new: ANY?, _subscripts: ANY?) variadic -> ANY {
            let bounds: Vec<_> = subscripts(&args[2..])?.into_iter().map(|at| [at, at]).collect();
            if array.is_some_and(|array| array.dims.len() > bounds.len()) {
                return Err(wrong_number());
            }
            overwrite(call, array, &bounds, std::slice::from_ref(args[1]))?
        }
    }

    /// A subscript of a name counts bytes from zero.
    BYTE_OF_NAME = {
        immutable "name_subscript" (name: NAME, index: INT4) -> CHAR {
            (0..64).contains(&index).then(|| name.as_bytes().get(index as usize).copied().map_or(0, i64::from))
        }
    }

    /// Stands for a form of SQL in a definition that is being shown: a template, and the expressions that go into it.
    SPELLED = {
        immutable "spelled" (template: TEXT, _parts: ANY?) variadic -> ANY { template }
    }

    /// Assigns to a slice. The subscripts alternate between lower and upper bounds.
    SET_SLICE = {
        immutable "array_set_slice" [call, args] (array: ANYARRAY?, new: ANYARRAY?, _subscripts: ANY?) variadic -> ANY {
            let bounds = subscripts(&args[2..])?;
            let Some(new) = new else { return Ok(args[0].clone()) };
            overwrite(call, array, bounds.as_chunks().0, &new.items)?
        }
    }
}

/// Stands for a slice's bound that is left out.
pub const OMITTED_BOUND: i64 = i64::MIN;

fn subscripts(args: &[&Value]) -> Result<Vec<i64>> {
    if args.iter().any(|arg| arg.is_null()) {
        bail!(NULL_VALUE_NOT_ALLOWED, "array subscript in assignment must not be null");
    }
    Ok(args.iter().map(|arg| arg.as_int()).collect())
}

fn wrong_number() -> Error {
    error!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts")
}

/// Copies an array with `new` written over a slice of it. Only an array of one dimension, or of none, grows to make room.
fn overwrite(call: &Call, old: Option<&Array>, bounds: &[[i64; 2]], new: &[Value]) -> Result<Array> {
    let element = call.result_type.element().expect("the result is an array").def();
    let old_dims = old.map_or(&[][..], |old| &old.dims);
    if !old_dims.is_empty() && bounds.len() > old_dims.len() {
        return Err(wrong_number());
    } else if old_dims.is_empty() && bounds.as_flattened().contains(&OMITTED_BOUND) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "array slice subscript must provide both boundaries");
    }
    let span = |at: usize| {
        let [lower, upper] = bounds.get(at).copied().unwrap_or([OMITTED_BOUND; 2]);
        let or =
            |bound, own: fn(Dimension) -> i32| if bound == OMITTED_BOUND { own(old_dims[at]).into() } else { bound };
        Dimension::spanning(or(lower, |dim| dim.lower), or(upper, Dimension::upper))
    };
    let window = (0..bounds.len().max(old_dims.len())).map(span).collect::<Result<Vec<_>>>()?;
    let covers =
        |(outer, inner): (&Dimension, &Dimension)| outer.lower <= inner.lower && inner.upper() <= outer.upper();
    let mut array = match (old, old_dims) {
        (None, _) | (_, []) => Array::filled(element, window.clone(), &Value::Null)?,
        (Some(old), _) if old_dims.iter().zip(&window).all(covers) => old.clone(),
        (Some(old), &[dim]) => {
            let wider =
                Dimension::spanning(dim.lower.min(window[0].lower).into(), dim.upper().max(window[0].upper()).into())?;
            let mut array = Array::filled(element, vec![wider], &Value::Null)?;
            array.items[(dim.lower - wider.lower) as usize..][..old.items.len()].clone_from_slice(&old.items);
            array
        }
        _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range"),
    };
    let positions = array.positions(&window);
    if new.len() < positions.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "source array too small");
    }
    for (position, item) in positions.into_iter().zip(new) {
        array.items[position] = item.clone();
    }
    Ok(array)
}
