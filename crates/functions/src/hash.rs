//! The hash functions that applications call, for advisory locks and for sharding. Their values are PostgreSQL's.

use types::string::unpadded;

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
    tail.iter().enumerate().for_each(|(i, &byte)| last[i + i / 8] = byte);
    absorb(&mut state, &last);
    for (round, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [x, y] = [(round + 2) % 3, (round + 1) % 3];
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(rotation));
    }
    i64::from(state[1]) << 32 | i64::from(state[2])
}
