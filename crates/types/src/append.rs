//! Appends to a string or an array in place, so that building one piece by piece takes linear time.
//!
//! Values are copied on write. An append therefore copies its target only if something else holds that too.

use std::sync::Arc;

use base::{Result, bail};

use crate::{Array, Dimension, Type, Value, check_size, cost};

/// A form of `target || piece`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Append {
    /// Text to text, or bytes to bytes.
    String,
    /// An item to an array, as `array_append` does.
    Item,
    /// An array to an array, as `array_cat` does.
    Array,
}

impl Append {
    /// Makes `target`, which has the type `ty`, into `target || piece`. After an error it is as it was.
    pub fn apply(self, target: &mut Value, piece: &Value, ty: Type) -> Result<()> {
        match (self, &mut *target, piece) {
            (Append::String, Value::Text(text), Value::Text(piece)) => {
                check_size(text.len() + piece.len())?;
                cost::offload_if_heavy(piece.len(), || text.append(piece));
            }
            (Append::String, Value::Bytes(bytes), Value::Bytes(piece)) => {
                check_size(bytes.len() + piece.len())?;
                cost::offload_if_heavy(piece.len(), || bytes.append(piece));
            }
            (Append::String, ..) => *target = Value::Null,
            (Append::Item, Value::Array(array), _) if !array.dims.is_empty() => {
                let [dim] = array.dims[..] else {
                    bail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array")
                };
                let dim = dim.grown(1)?;
                check_growth(array, std::slice::from_ref(piece))?;
                let array = unshared(array, 1);
                array.dims[0] = dim;
                array.items.push(piece.clone());
            }
            (Append::Item, ..) => {
                let element = ty.element().expect("the target is an array");
                *target = Array::new(element.def(), vec![piece.clone()]).into();
            }
            (Append::Array, _, Value::Null) => {}
            (Append::Array, Value::Array(array), Value::Array(piece)) if !array.dims.is_empty() => {
                concatenate(array, piece)?;
            }
            (Append::Array, ..) => *target = piece.clone(),
        }
        Ok(())
    }
}

impl Dimension {
    /// The dimension with more positions at its upper end.
    pub fn grown(self, by: i32) -> Result<Dimension> {
        Dimension::new(self.lower.into(), i64::from(self.len) + i64::from(by))
    }
}

fn concatenate(array: &mut Arc<Array>, piece: &Array) -> Result<()> {
    let (mut dims, added) = if piece.dims.is_empty() {
        return Ok(());
    } else if array.dims[1..] == piece.dims[1..] {
        (array.dims.clone(), piece.dims[0].len)
    } else if array.dims[1..] == piece.dims {
        (array.dims.clone(), 1)
    } else if piece.dims[1..] == array.dims {
        (piece.dims.clone(), 1)
    } else {
        bail!(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays");
    };
    dims[0] = dims[0].grown(added)?;
    check_growth(array, &piece.items)?;
    let array = unshared(array, piece.items.len());
    array.dims = dims;
    cost::offload_if_heavy(size_of_val(&piece.items[..]), || array.items.extend_from_slice(&piece.items));
    Ok(())
}

/// The array, or if it is shared a copy, with room for just so many more items.
#[inline]
fn unshared(array: &mut Arc<Array>, added: usize) -> &mut Array {
    if Arc::strong_count(array) > 1 {
        *array = cost::offload_if_heavy(size_of_val(&array.items[..]), || {
            let mut items = Vec::with_capacity(array.items.len() + added);
            items.extend_from_slice(&array.items);
            Arc::new(Array { element: array.element, dims: array.dims.clone(), items })
        });
    }
    Arc::make_mut(array)
}

/// Refuses to let an array grow too large.
#[inline]
fn check_growth(array: &Array, added: &[Value]) -> Result<()> {
    /// An append pays for looking at one of the old items with every so many bytes that it adds.
    const BYTES_PER_STEP: usize = 64;
    let (len, bytes) = (array.items.len(), added.iter().map(Value::memory_bytes).sum::<usize>());
    check_size(size_of_val(&array.items[..]) + bytes)?;
    // Adding up what the items point to at every append would be quadratic, so it is done once in a period.
    let period_bits = (len * BYTES_PER_STEP / bytes).max(1).ilog2();
    if array.element.len < 0 && len >> period_bits != (len + added.len()) >> period_bits {
        let add_up = || array.items.iter().map(Value::memory_bytes).sum::<usize>();
        check_size(bytes + cost::offload_if_heavy(len, add_up))?;
    }
    Ok(())
}
