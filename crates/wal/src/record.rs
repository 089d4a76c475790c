//! A record on disk: a header, the payload, and zeros up to a multiple of four bytes.
//!
//! | Bytes | Holds |
//! | --- | --- |
//! | 0..4 | CRC-32C of the rest of the record, mixed with its position and the directory's identity |
//! | 4..6 | the payload's length, never zero |
//! | 6..8 | the generation |
//! | 8..12 | how far before this record the WAL was known to be durable |

use base::Lsn;

pub(crate) const HEADER_BYTES: usize = 12;
pub(crate) const ALIGNMENT: usize = 4;
pub(crate) const MAX_BYTES: usize = 32 << 10;
pub const MAX_PAYLOAD_BYTES: usize = MAX_BYTES - HEADER_BYTES;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub payload_len: usize,
    pub generation: u16,
    pub unsynced_bytes: u32,
}

#[inline]
pub(crate) fn size(payload_len: usize) -> usize {
    (HEADER_BYTES + payload_len).next_multiple_of(ALIGNMENT)
}

/// CRC-32C of `bytes`, tied to the `place` where they belong.
#[inline]
pub fn checksum(bytes: &[u8], place: u64) -> u32 {
    crc_fast::crc32_iscsi(bytes) ^ (place.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

impl Header {
    /// Completes `record`, whose payload is in place.
    pub fn seal(self, record: &mut [u8], at: Lsn, identity: u64) {
        record[4..6].copy_from_slice(&(self.payload_len as u16).to_le_bytes());
        record[6..8].copy_from_slice(&self.generation.to_le_bytes());
        record[8..12].copy_from_slice(&self.unsynced_bytes.to_le_bytes());
        let sum = checksum(&record[4..], at.0 ^ identity);
        record[..4].copy_from_slice(&sum.to_le_bytes());
    }

    /// What `bytes` claim to begin with, if that could be a record.
    pub fn peek(bytes: &[u8]) -> Option<Header> {
        let &[_, _, _, _, l0, l1, g0, g1, u0, u1, u2, u3] = bytes.first_chunk()?;
        let header = Header {
            payload_len: u16::from_le_bytes([l0, l1]).into(),
            generation: u16::from_le_bytes([g0, g1]),
            unsynced_bytes: u32::from_le_bytes([u0, u1, u2, u3]),
        };
        (1..=MAX_PAYLOAD_BYTES).contains(&header.payload_len).then_some(header)
    }

    pub fn is_intact(self, bytes: &[u8], at: Lsn, identity: u64) -> bool {
        let record = bytes.get(..size(self.payload_len));
        record.is_some_and(|record| checksum(&record[4..], at.0 ^ identity).to_le_bytes() == record[..4])
    }

    /// The WAL was durable up to here when the record at `at` was written.
    pub fn vouches_for(self, at: Lsn) -> Lsn {
        Lsn(at.0.saturating_sub(self.unsynced_bytes.into()))
    }
}
