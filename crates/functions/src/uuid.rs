//! Makes UUIDs, and reads their parts.

use std::cell::RefCell;
use std::sync::atomic::{AtomicI64, Ordering};

use base::{Error, Result, bail};
use types::Value;
use types::datetime::{CivilDate, DAY, UNIX_EPOCH_DAYS, clock, is_infinite};

use crate::{Function, builtins};

const UNIX_EPOCH: i64 = -UNIX_EPOCH_DAYS * DAY;
/// Version 1 counts from here.
const GREGORIAN_EPOCH: i64 = CivilDate::new(1582, 10, 15).days() * DAY;
/// Version 7 has twelve bits for the fraction of a millisecond.
const TICKS_PER_MILLISECOND: i64 = 1 << 12;

pub(crate) static BUILTINS: &[Function] = builtins! {
    volatile "gen_random_uuid" () -> UUID { assemble(4, None)? }
    volatile "uuidv4" () -> UUID { assemble(4, None)? }
    volatile "uuidv7" () -> UUID { ordered(0)? }
    volatile "uuidv7" [call] (shift: INTERVAL) -> UUID {
        let now = clock();
        match shift.add_to(now, &call.env.format().zone)? {
            then if is_infinite(then) || !(0..1000 << 48).contains(&(i128::from(then) - i128::from(UNIX_EPOCH))) => {
                bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range for UUID version 7")
            }
            then => ordered(then - now)?,
        }
    }
    immutable "uuid_extract_version" (uuid: UUID) -> INT2 { version(uuid) }
    immutable "uuid_extract_timestamp" (uuid: UUID) -> TIMESTAMPTZ {
        let high = uuid[..8].iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
        match version(uuid) {
            Some(1) => Some(((high & 0xFFF) << 48 | (high >> 16 & 0xFFFF) << 32 | high >> 32) as i64 / 10 + GREGORIAN_EPOCH),
            Some(7) => Some((high >> 16) as i64 * 1000 + UNIX_EPOCH),
            _ => None,
        }
    }
};

/// The UUID's version. Only the variant of RFC 9562 has one.
fn version(uuid: &[u8]) -> Option<i64> {
    (uuid[8] >> 6 == 0b10).then_some((uuid[6] >> 4).into())
}

/// Bytes from the operating system's secure generator. One system call fetches those for many UUIDs.
fn random_bytes() -> Result<[u8; 16]> {
    const BATCH: usize = 64;
    thread_local!(static UNUSED: RefCell<Vec<[u8; 16]>> = const { RefCell::new(Vec::new()) });
    UNUSED.with_borrow_mut(|unused| {
        if unused.is_empty() {
            let mut batch = [[0; 16]; BATCH];
            getrandom::fill(batch.as_flattened_mut())
                .map_err(|_| Error::internal("could not generate random values"))?;
            unused.extend(batch);
        }
        Ok(unused.pop().expect("it has been refilled"))
    })
}

/// Random, but for the version, the variant, and perhaps the first half.
fn assemble(version: u8, high: Option<u64>) -> Result<Value> {
    let mut bytes = random_bytes()?;
    if let Some(high) = high {
        bytes[..8].copy_from_slice(&high.to_be_bytes());
    }
    (bytes[6], bytes[8]) = (bytes[6] & 0x0F | version << 4, bytes[8] & 0x3F | 0x80);
    Ok(bytes[..].into())
}

/// Version 7. With the same shift, each is greater than the one before, even if the clock steps back.
fn ordered(shift_micros: i64) -> Result<Value> {
    static LAST_TICK: AtomicI64 = AtomicI64::new(0);
    let ticks = |micros: i64| (i128::from(micros) * i128::from(TICKS_PER_MILLISECOND) / 1000) as i64;
    LAST_TICK.fetch_max(ticks(clock() - UNIX_EPOCH), Ordering::Relaxed);
    let tick = (LAST_TICK.fetch_add(1, Ordering::Relaxed) + ticks(shift_micros)) as u64;
    assemble(7, Some((tick >> 12) << 16 | tick & 0xFFF))
}
