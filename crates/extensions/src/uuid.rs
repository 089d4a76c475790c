//! `uuid-ossp`: generates UUIDs of versions 1, 3, 4 and 5 (RFC 9562).

use std::sync::atomic::{AtomicI64, Ordering};

use base::Result;
use functions::{Function, builtins};
use sha1::Digest;
use types::Value;
use types::datetime::{CivilDate, DAY, clock};

use crate::random_bytes;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "uuid_nil" () -> UUID { &[0u8; 16][..] }
    immutable "uuid_ns_dns" () -> UUID { namespace(0) }
    immutable "uuid_ns_url" () -> UUID { namespace(1) }
    immutable "uuid_ns_oid" () -> UUID { namespace(2) }
    immutable "uuid_ns_x500" () -> UUID { namespace(4) }
    volatile "uuid_generate_v1" () -> UUID { timed()? }
    volatile "uuid_generate_v1mc" () -> UUID { timed()? }
    immutable "uuid_generate_v3" (namespace: UUID, name: TEXT) -> UUID { versioned(3, &md5::Md5::digest([namespace, name.as_bytes()].concat())) }
    volatile "uuid_generate_v4" () -> UUID { versioned(4, &random_bytes(16)?) }
    immutable "uuid_generate_v5" (namespace: UUID, name: TEXT) -> UUID { versioned(5, &sha1::Sha1::digest([namespace, name.as_bytes()].concat())) }
};

/// One of the predefined namespace UUIDs of RFC 9562.
fn namespace(number: u128) -> Value {
    (0x6BA7_B810_9DAD_11D1_80B4_00C0_4FD4_30C8 | number << 96).to_be_bytes()[..].into()
}

fn versioned(version: u8, source: &[u8]) -> Value {
    let mut bytes = source[..16].to_vec();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0F | version << 4, bytes[8] & 0x3F | 0x80);
    bytes[..].into()
}

/// Version 1. The node is a random multicast address, so nothing of the machine shows.
fn timed() -> Result<Value> {
    static LAST_TICK: AtomicI64 = AtomicI64::new(0);
    LAST_TICK.fetch_max((clock() - CivilDate::new(1582, 10, 15).days() * DAY) * 10, Ordering::Relaxed);
    let tick = LAST_TICK.fetch_add(1, Ordering::Relaxed) as u64;
    let mut bytes = random_bytes(16)?;
    bytes[..8].copy_from_slice(&(tick << 32 | (tick >> 32 & 0xFFFF) << 16 | tick >> 48).to_be_bytes());
    bytes[10] |= 3;
    Ok(versioned(1, &bytes))
}
