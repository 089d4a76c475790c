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
/// From this size on, a record's checksum is its appender's work.
pub(crate) const LARGE_PAYLOAD_BYTES: usize = 512;

/// The parts of a header that take work to compute.
#[derive(Clone, Copy)]
pub(crate) struct Seal {
    pub checksum: u32,
    pub unsynced_bytes: u32,
}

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
    tie_to(place, crc_fast::crc32_iscsi(bytes))
}

#[inline]
fn tie_to(place: u64, crc: u32) -> u32 {
    crc ^ (place.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

impl Header {
    /// Bytes 4 to 12.
    fn fields(self) -> [u8; 8] {
        (self.payload_len as u64 | u64::from(self.generation) << 16 | u64::from(self.unsynced_bytes) << 32)
            .to_le_bytes()
    }

    /// Completes `record`, whose payload is in place. `known` is its checksum, if that has been computed.
    pub fn seal(self, record: &mut [u8], at: Lsn, identity: u64, known: Option<u32>) {
        record[4..HEADER_BYTES].copy_from_slice(&self.fields());
        let sum = known.unwrap_or_else(|| checksum(&record[4..], at.0 ^ identity));
        record[..4].copy_from_slice(&sum.to_le_bytes());
    }

    /// What [`Header::seal`] would compute, from a payload that lies elsewhere.
    pub fn seal_for(self, payload: &[u8], at: Lsn, identity: u64) -> Seal {
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        for part in [&self.fields(), payload, &[0; ALIGNMENT][..size(payload.len()) - HEADER_BYTES - payload.len()]] {
            digest.update(part);
        }
        Seal { checksum: tie_to(at.0 ^ identity, digest.finalize() as u32), unsynced_bytes: self.unsynced_bytes }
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
