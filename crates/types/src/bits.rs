//! Bit strings.
//!
//! A value is `Bytes` that sort as the strings do. Each byte holds seven bits, and below them a flag that more follow. The
//! last such byte holds the zero to six bits that are left, and is followed by their count.

use base::{Result, bail, error};

use crate::cost::offload_if_heavy;
use crate::def::{IoFunctions, TypmodFunctions, invalid_binary, take};
use crate::{TypeDef, Value};

const MAX_DECLARED_LENGTH: i32 = 80 << 20;

pub fn len(packed: &[u8]) -> usize {
    packed.last().map_or(0, |&rest| packed.len().saturating_sub(2) * 7 + usize::from(rest))
}

pub fn unpack(packed: &[u8]) -> impl DoubleEndedIterator<Item = bool> + ExactSizeIterator + Clone {
    (0..len(packed)).map(|i| packed[i / 7] << (i % 7) & 0x80 != 0)
}

pub fn pack(bits: impl IntoIterator<Item = bool>) -> Value {
    let mut packed = Vec::new();
    let mut byte = 0u8;
    let mut count = 0;
    for bit in bits {
        byte |= u8::from(bit) << (7 - count);
        count += 1;
        if count == 7 {
            packed.push(byte | 1);
            (byte, count) = (0, 0);
        }
    }
    packed.extend([byte, count]);
    packed.into()
}

/// The bit string at a new length: truncated, or padded with zeros.
pub fn resized(packed: &[u8], len: usize) -> Value {
    offload_if_heavy(len, || pack(unpack(packed).chain(std::iter::repeat(false)).take(len)))
}

fn parse(text: &str) -> Result<Value> {
    let (digits, width, kind) = match text.strip_prefix(['x', 'X']) {
        Some(digits) => (digits, 4, "hexadecimal"),
        None => (text.strip_prefix(['b', 'B']).unwrap_or(text), 1, "binary"),
    };
    if let Some(c) = digits.chars().find(|c| !c.is_digit(1 << width)) {
        return Err(error!(INVALID_TEXT_REPRESENTATION, "\"{c}\" is not a valid {kind} digit"));
    }
    Ok(pack(
        digits
            .chars()
            .filter_map(|c| c.to_digit(16))
            .flat_map(|digit| (0..width).rev().map(move |bit| digit >> bit & 1 == 1)),
    ))
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| parse(text).map(|bits| *slot = bits),
    print: |_, value, _, out| {
        crate::check_size(len(value.as_bytes()))?;
        out.extend(unpack(value.as_bytes()).map(|bit| b'0' + u8::from(bit)));
        Ok(())
    },
    receive: |_, mut bytes, slot| {
        let len = usize::try_from(i32::from_be_bytes(take(&mut bytes)?)).map_err(|_| invalid_binary())?;
        if bytes.len() != len.div_ceil(8) {
            return Err(invalid_binary());
        }
        *slot = pack((0..len).map(|i| bytes[i / 8] << (i % 8) & 0x80 != 0));
        Ok(())
    },
    send: |_, value, out| {
        let len = len(value.as_bytes());
        out.extend((len as i32).to_be_bytes());
        let start = out.len();
        out.resize(start + len.div_ceil(8), 0);
        for (i, bit) in unpack(value.as_bytes()).enumerate() {
            out[start + i / 8] |= u8::from(bit) << (7 - i % 8);
        }
        Ok(())
    },
};

fn encode_length(def: &TypeDef, numbers: &[i32]) -> Result<i32> {
    match *numbers {
        [length @ 1..=MAX_DECLARED_LENGTH] => Ok(length),
        [..=0] => bail!(INVALID_PARAMETER_VALUE, "length for type {} must be at least 1", def.name),
        [_] => bail!(INVALID_PARAMETER_VALUE, "length for type {} cannot exceed {MAX_DECLARED_LENGTH}", def.name),
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
    }
}

pub(crate) static EXACT_LENGTH: TypmodFunctions = TypmodFunctions {
    encode: encode_length,
    show: |length| format!("({length})"),
    fit: |value, length, explicit| {
        match len(value.as_bytes()) {
            actual if actual == length as usize => {}
            _ if explicit => *value = resized(value.as_bytes(), length as usize),
            actual => {
                bail!(STRING_DATA_LENGTH_MISMATCH, "bit string length {actual} does not match type bit({length})")
            }
        }
        Ok(())
    },
    covers: |length, other| length == other,
};

pub(crate) static MAX_LENGTH: TypmodFunctions = TypmodFunctions {
    fit: |value, length, explicit| {
        match len(value.as_bytes()) {
            actual if actual <= length as usize => {}
            _ if explicit => *value = resized(value.as_bytes(), length as usize),
            _ => bail!(STRING_DATA_RIGHT_TRUNCATION, "bit string too long for type bit varying({length})"),
        }
        Ok(())
    },
    covers: |length, other| (0..=length).contains(&other),
    ..EXACT_LENGTH
};
