//! The hash functions that applications call, for advisory locks and for sharding. Their values are PostgreSQL's.

use types::key::KeyColumn;
use types::string::unpadded;
use types::{Order, Type, Value, oid};

use crate::{Function, builtins};

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "hashtext" (text: TEXT) -> INT4 { lookup3(text.as_bytes(), 0) as i32 }
    immutable "hashtextextended" (text: TEXT, seed: INT8) -> INT8 { lookup3(text.as_bytes(), seed) }
    immutable "hashname" (text: NAME) -> INT4 { lookup3(text.as_bytes(), 0) as i32 }
    immutable "hashbpchar" (text: BPCHAR) -> INT4 { lookup3(unpadded(text).as_bytes(), 0) as i32 }
    immutable "hashbytea" (bytes: BYTEA) -> INT4 { lookup3(bytes, 0) as i32 }
    immutable "uuid_hash" (uuid: UUID) -> INT4 { lookup3(uuid, 0) as i32 }
    immutable "uuid_hash_extended" (uuid: UUID, seed: INT8) -> INT8 { lookup3(uuid, seed) }
    immutable "hashint2" (n: INT2) -> INT4 { of_integer(n, 0) as i32 }
    immutable "hashint4" (n: INT4) -> INT4 { of_integer(n, 0) as i32 }
    immutable "hashint8" (n: INT8) -> INT4 { of_integer(n, 0) as i32 }
    immutable "hashoid" (oid: OID) -> INT4 { of_integer(oid, 0) as i32 }
    immutable "hashint2extended" (n: INT2, seed: INT8) -> INT8 { of_integer(n, seed) }
    immutable "hashint4extended" (n: INT4, seed: INT8) -> INT8 { of_integer(n, seed) }
    immutable "hashint8extended" (n: INT8, seed: INT8) -> INT8 { of_integer(n, seed) }
    immutable "time_hash" (time: TIME) -> INT4 { of_integer(time, 0) as i32 }
    immutable "timestamp_hash" (t: TIMESTAMP) -> INT4 { of_integer(t, 0) as i32 }
    immutable "interval_hash" (span: INTERVAL) -> INT4 { of_integer(span.span_micros() as i64, 0) as i32 }
};

/// The halves are folded so that a value hashes alike at every width.
fn of_integer(n: i64, seed: i64) -> i64 {
    lookup3(&((n ^ n >> 32 ^ n >> 63) as u32).to_le_bytes(), seed)
}

/// Bob Jenkins's lookup3, with PostgreSQL's starting value and its place for the last bytes.
fn lookup3(bytes: &[u8], seed: i64) -> i64 {
    fn absorb(state: &mut [u32; 3], block: &[u8; 12]) {
        for (word, bytes) in state.iter_mut().zip(block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(*bytes));
        }
    }

    fn mix(state: &mut [u32; 3]) {
        for (round, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [x, y, z] = [round % 3, (round + 1) % 3, (round + 2) % 3];
            state[x] = state[x].wrapping_sub(state[z]) ^ state[z].rotate_left(rotation);
            state[z] = state[z].wrapping_add(state[y]);
        }
    }
    let mut state = [0x9E37_79B9u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    if seed != 0 {
        state = [state[0].wrapping_add((seed >> 32) as u32), state[1].wrapping_add(seed as u32), state[2]];
        mix(&mut state);
    }
    let (blocks, tail) = bytes.as_chunks();
    for block in blocks {
        absorb(&mut state, block);
        mix(&mut state);
    }
    let mut last = [0; 12];
    for (i, &byte) in tail.iter().enumerate() {
        last[i + i / 8] = byte;
    }
    absorb(&mut state, &last);
    for (round, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [x, y] = [(round + 2) % 3, (round + 1) % 3];
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(rotation));
    }
    i64::from(state[1]) << 32 | i64::from(state[2])
}

/// Decides the partition of a key. For the usual types of keys it is PostgreSQL's, so that a dump of one partition fits
/// the same partition here.
pub fn partition_hash<'a>(key: impl Iterator<Item = (Type, &'a Value)>) -> u64 {
    const SEED: i64 = 0x7A5B_2236_7996_DCFD;
    let combined = |sum: u64, hash: u64| {
        sum ^ hash.wrapping_add(0x49A0_F4DD_15E5_A8E3).wrapping_add(sum << 54).wrapping_add(sum >> 7)
    };
    key.filter(|(_, value)| !value.is_null())
        .map(|(ty, value)| of_value(ty.base(), value, SEED) as u64)
        .fold(0, combined)
}

fn of_value(ty: Type, value: &Value, seed: i64) -> i64 {
    match (value, ty.def().order) {
        (&Value::Bool(b), _) => of_integer(b.into(), seed),
        (&Value::Int(n), _) if ty.oid == oid::OID => of_integer((n as i32).into(), seed),
        (&Value::Int(n), _) => of_integer(n, seed),
        (&Value::Float(0.0), _) => seed,
        (&Value::Float(x), _) => lookup3(&if x.is_nan() { f64::NAN } else { x }.to_le_bytes(), seed),
        (Value::Numeric(n), _) => of_numeric(&n.to_string(), seed),
        (Value::Interval(span), _) => of_integer(span.span_micros() as i64, seed),
        (Value::Text(text), Order::Caseless | Order::CollatedCaseless(_)) => {
            lookup3(types::Ctype::Simple.lower(text).as_bytes(), seed)
        }
        (Value::Text(text), order) if ty.derivation().collation().is_none_or(|it| it.spec().deterministic) => {
            let is_padded = matches!(order, Order::PaddedText | Order::Collated { padded: true, .. });
            lookup3(if is_padded { unpadded(text) } else { text }.as_bytes(), seed)
        }
        (Value::Bytes(bytes), Order::Bytes) => lookup3(bytes, seed),
        (Value::Array(array), _) => array.items.iter().fold(1i64, |sum, item| {
            sum.wrapping_mul(31).wrapping_add(if item.is_null() {
                0
            } else {
                // The array's type has the collation that counts.
                of_value(ty.element().unwrap_or(array.element.ty()).base(), item, seed)
            })
        }),
        (_, order) => {
            let mut key = Vec::new();
            KeyColumn::ascending(order).encode(value, &mut key);
            lookup3(&key, seed)
        }
    }
}

/// Hashes a `numeric` by its significant digits in base 10,000, and the weight of the first. The sign does not count.
fn of_numeric(text: &str, seed: i64) -> i64 {
    if text.contains(char::is_alphabetic) {
        return seed;
    }
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let padding = |part: &str| "0".repeat(part.len().next_multiple_of(4) - part.len());
    let decimals = [&padding(whole), whole, fraction, &padding(fraction)].concat();
    let digit = |four: &[u8]| four.iter().fold(0, |digit, byte| digit * 10 + u16::from(byte - b'0'));
    let digits = Vec::from_iter(decimals.as_bytes().chunks(4).map(digit));
    let Some((first, last)) = digits.iter().position(|&it| it != 0).zip(digits.iter().rposition(|&it| it != 0)) else {
        return seed.wrapping_sub(1);
    };
    let weight = whole.len().div_ceil(4) as i64 - 1 - first as i64;
    lookup3(&Vec::from_iter(digits[first..=last].iter().flat_map(|digit| digit.to_le_bytes())), seed) ^ weight
}
