//! The hash functions that applications call, for advisory locks and for sharding, and the hash of partition keys. Their values are PostgreSQL's.

use types::datetime::{SECOND, TimeTz};
use types::json::{Jsonb, JsonbView};
use types::key::KeyColumn;
use types::network::Inet;
use types::string::unpadded;
use types::versions::HashVersion;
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

/// Decides the partition of a key. It is PostgreSQL's hash, so that a dump of one partition fits the same partition there.
///
/// Two kinds of key have no hash that two servers would share: enums, which PostgreSQL hashes by OID, and text under a
/// nondeterministic collation, which it hashes by its own ICU's sort key.
pub fn partition_hash<'a>(key: impl Iterator<Item = (Type, &'a Value)>, version: HashVersion) -> u64 {
    let combined = |sum: u64, hash: u64| {
        sum ^ hash.wrapping_add(0x49A0_F4DD_15E5_A8E3).wrapping_add(sum << 54).wrapping_add(sum >> 7)
    };
    key.filter(|(_, value)| !value.is_null()).map(|(ty, value)| of_value(ty, value, version) as u64).fold(0, combined)
}

const SEED: i64 = 0x7A5B_2236_7996_DCFD;

fn of_value(ty: Type, value: &Value, version: HashVersion) -> i64 {
    let ty = ty.base();
    if version == HashVersion::Current
        && let Some(hash) = by_layout(ty, value)
    {
        return hash;
    }
    match (value, ty.def().order().for_equality()) {
        (Value::Null, _) => 0,
        (&Value::Bool(b), _) => of_integer(b.into(), SEED),
        (&Value::Int(n), _) => of_integer(n, SEED),
        (&Value::Float(0.0), _) => SEED,
        (&Value::Float(x), _) => lookup3(&if x.is_nan() { f64::NAN } else { x }.to_le_bytes(), SEED),
        (Value::Numeric(n), _) => of_numeric(&n.to_string(), SEED),
        (Value::Interval(span), _) => of_integer(span.span_micros() as i64, SEED),
        (Value::Text(text), Order::Caseless | Order::CollatedCaseless(_)) => {
            lookup3(types::DefaultCollation::current().lower(text).as_bytes(), SEED)
        }
        (Value::Text(text), Order::Text) => lookup3(text.as_bytes(), SEED),
        (Value::Text(text), Order::PaddedText) => lookup3(unpadded(text).as_bytes(), SEED),
        (Value::Bytes(bytes), Order::Bytes) => lookup3(bytes, SEED),
        (Value::Array(array), _) => {
            // The array's type has the collation that counts.
            let item_type = ty.element().unwrap_or(array.element.ty());
            polynomial(1, array.items.iter().map(|item| of_value(item_type, item, version)))
        }
        _ => {
            let mut key = Vec::new();
            KeyColumn::ascending(ty.def().order()).encode(value, &mut key);
            lookup3(&key, SEED)
        }
    }
}

/// For the types whose hash follows the way in which PostgreSQL lays them out, on x86-64.
fn by_layout(ty: Type, value: &Value) -> Option<i64> {
    let of_part = |ty: Type, part: &Value| of_value(ty, part, HashVersion::Current);
    let of_bytes = |bytes: &[u8]| lookup3(bytes, SEED);
    Some(match (value, ty.oid) {
        (&Value::Int(n), oid::CHAR) => of_integer((n as i8).into(), SEED),
        // The high half of the block, its low half, and the offset.
        (&Value::Int(n), oid::TID) => {
            of_bytes([32, 16, 0].map(|shift| ((n >> shift) as u16).to_le_bytes()).as_flattened())
        }
        (&Value::Int(n), oid::MACADDR) => of_bytes(&n.to_be_bytes()[2..]),
        (&Value::Int(n), oid::MACADDR8) => of_bytes(&n.to_be_bytes()),
        (&Value::Int(n), oid::TIMETZ) => {
            let TimeTz { time, offset } = TimeTz::unpack(n);
            of_integer(time, SEED) ^ of_integer(-offset / SECOND, SEED)
        }
        (Value::Bytes(bytes), oid::INET | oid::CIDR) => {
            let inet = Inet::unpack(bytes);
            let family = if inet.width == 32 { 2 } else { 3 };
            of_bytes(&Vec::from_iter([family, inet.prefix].into_iter().chain(inet.octets())))
        }
        (Value::Bytes(_), oid::JSONB) => of_jsonb(Jsonb::of(value)),
        (Value::Bytes(_), oid::HSTORE) => of_bytes(&hstore_image(value)),
        (Value::Array(oids), oid::OIDVECTOR) => {
            of_bytes(&Vec::from_iter(oids.items.iter().flat_map(|oid| (oid.as_int() as u32).to_le_bytes())))
        }
        (Value::Range(range), _) => {
            let of_bound =
                |at: usize| range.bounds.as_ref().map_or(0, |it| of_part(range.subtype().ty(), &it[at].value));
            rotate_halves(of_integer(range.flags().into(), SEED) ^ of_bound(0)) ^ of_bound(1)
        }
        (Value::Record(record), _) => polynomial(0, record.fields().map(|(def, field)| of_part(def.ty(), field))),
        _ => return None,
    })
}

fn polynomial(start: i64, hashes: impl Iterator<Item = i64>) -> i64 {
    hashes.fold(start, |sum, hash| sum.wrapping_mul(31).wrapping_add(hash))
}

/// Rotates each 32-bit half left by one.
fn rotate_halves(hash: i64) -> i64 {
    i64::from(((hash >> 32) as u32).rotate_left(1)) << 32 | i64::from((hash as u32).rotate_left(1))
}

fn of_jsonb(json: Jsonb) -> i64 {
    const ARRAY: i64 = 0x4000_0000_4000_0000;
    const OBJECT: i64 = 0x2000_0000_2000_0000;
    let start = match json.view() {
        JsonbView::Array(0) | JsonbView::Object(0) => return SEED,
        JsonbView::Array(_) | JsonbView::Object(_) => 0,
        // A lone scalar counts as an array of one.
        _ => ARRAY,
    };
    json.walk().fold(start, |hash, node| match node.view() {
        JsonbView::Array(_) => hash ^ ARRAY,
        JsonbView::Object(_) => hash ^ OBJECT,
        JsonbView::Null => rotate_halves(hash) ^ (SEED + 1),
        JsonbView::String(text) => rotate_halves(hash) ^ lookup3(text.as_bytes(), SEED),
        JsonbView::Number(number) => rotate_halves(hash) ^ of_numeric(&number.to_string(), SEED),
        JsonbView::Boolean(value) => rotate_halves(hash) ^ of_integer(value.into(), SEED),
    })
}

/// An `hstore` as PostgreSQL stores it: the count of pairs, the end of each key and value, and then their text.
fn hstore_image(value: &Value) -> Vec<u8> {
    const IS_FIRST: u32 = 1 << 31;
    const IS_NULL: u32 = 1 << 30;
    let (mut words, mut text) = (vec![0], String::new());
    for (key, value) in types::hstore::pairs(value) {
        words[0] += 1;
        for string in [Some(key), value] {
            text += string.unwrap_or_default();
            words.push(text.len() as u32 | if string.is_none() { IS_NULL } else { 0 });
        }
    }
    // In the count, the same bit marks the format.
    for word in words.iter_mut().take(2) {
        *word |= IS_FIRST;
    }
    words.into_iter().flat_map(u32::to_le_bytes).chain(text.bytes()).collect()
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
