//! Functions and operators on bit strings.

use std::iter::repeat;

use base::{Result, bail};
use types::bits::{len, pack, unpack};
use types::{Value, check_size};

use crate::bytes::{around, index, new_bit, slice};
use crate::{Function, IntWidth, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "length" (bits: BIT) -> INT4 { len(bits) as i64 }
    immutable "bit_length" (bits: BIT) -> INT4 { len(bits) as i64 }
    immutable "octet_length" (bits: BIT) -> INT4 { len(bits).div_ceil(8) as i64 }
    immutable "bit_count" (bits: BIT) -> INT8 { unpack(bits).filter(|&bit| bit).count() as i64 }
    immutable "bitcat" operator "||" (a: VARBIT, b: VARBIT) -> VARBIT {
        check_size(len(a) + len(b))?;
        pack(unpack(a).chain(unpack(b)))
    }
    immutable "bitand" operator "&" (a: BIT, b: BIT) -> BIT { combine(a, b, "AND", |a, b| a & b)? }
    immutable "bitor" operator "|" (a: BIT, b: BIT) -> BIT { combine(a, b, "OR", |a, b| a | b)? }
    immutable "bitxor" operator "#" (a: BIT, b: BIT) -> BIT { combine(a, b, "XOR", |a, b| a ^ b)? }
    immutable "bitnot" operator "~" (bits: BIT) -> BIT { pack(unpack(bits).map(|bit| !bit)) }
    immutable "bitshiftleft" operator "<<" (bits: BIT, by: INT4) -> BIT { shifted_left(bits, by) }
    immutable "bitshiftright" operator ">>" (bits: BIT, by: INT4) -> BIT { shifted_left(bits, -by) }
    immutable "substring" (bits: BIT, start: INT4) -> BIT { substring(bits, start, None)? }
    immutable "substring" (bits: BIT, start: INT4, count: INT4) -> BIT { substring(bits, start, Some(count))? }
    immutable "overlay" (bits: BIT, new: BIT, start: INT4) -> BIT { overlay(bits, new, start, len(new) as i64)? }
    immutable "overlay" (bits: BIT, new: BIT, start: INT4, count: INT4) -> BIT { overlay(bits, new, start, count)? }
    immutable "position" (bits: BIT, part: BIT) -> INT4 {
        let [bits, part] = [bits, part].map(|packed| unpack(packed).map(u8::from).collect::<Vec<_>>());
        if bits.is_empty() { 0 } else { memchr::memmem::find(&bits, &part).map_or(0, |at| at as i64 + 1) }
    }
    immutable "get_bit" (bits: BIT, n: INT4) -> INT4 { unpack(bits).nth(index(n, len(bits))?).map(i64::from) }
    immutable "set_bit" (bits: BIT, n: INT4, bit: INT4) -> BIT {
        let at = index(n, len(bits))?;
        let bit = new_bit(bit)?;
        pack(unpack(bits).enumerate().map(|(i, old)| if i == at { bit } else { old }))
    }
    immutable "bit" cast Explicit [call] (n: INT4) -> BIT { from_int(n, call.result_type.typmod) }
    immutable "bit" cast Explicit [call] (n: INT8) -> BIT { from_int(n, call.result_type.typmod) }
    immutable "int4" cast Explicit (bits: BIT) -> INT4 { to_int(bits, IntWidth::Int4)? as i32 }
    immutable "int8" cast Explicit (bits: BIT) -> INT8 { to_int(bits, IntWidth::Int8)? }
};

pub(crate) fn combine(a: &[u8], b: &[u8], verb: &str, operation: fn(bool, bool) -> bool) -> Result<Value> {
    if len(a) != len(b) {
        bail!(STRING_DATA_LENGTH_MISMATCH, "cannot {verb} bit strings of different sizes");
    }
    Ok(pack(unpack(a).zip(unpack(b)).map(|(a, b)| operation(a, b))))
}

fn shifted_left(bits: &[u8], by: i64) -> Value {
    let moved = std::iter::repeat_n(false, (-by).max(0) as usize).chain(unpack(bits).skip(by.max(0) as usize));
    pack(moved.chain(repeat(false)).take(len(bits)))
}

fn substring(bits: &[u8], start: i64, count: Option<i64>) -> Result<Value> {
    slice(len(bits), start, count).map(|span| pack(unpack(bits).take(span.end).skip(span.start)))
}

fn overlay(bits: &[u8], new: &[u8], start: i64, count: i64) -> Result<Value> {
    let (head, tail) = around(len(bits), start, count)?;
    check_size(head + len(new) + len(bits) - tail)?;
    Ok(pack(unpack(bits).take(head).chain(unpack(new)).chain(unpack(bits).skip(tail))))
}

/// The lowest bits, as many as the cast's type has.
fn from_int(n: i64, typmod: i32) -> Value {
    let len = typmod.max(1);
    types::cost::offload_if_heavy(len as usize, || pack((0..len).rev().map(|bit| n >> bit.min(63) & 1 == 1)))
}

fn to_int(bits: &[u8], width: IntWidth) -> Result<i64> {
    if len(bits) > width as usize {
        return Err(width.out_of_range());
    }
    Ok(unpack(bits).fold(0, |n, bit| n << 1 | i64::from(bit)))
}
