//! Reads records from a copy of the WAL that arrives in pieces, as it does from an archive.

use base::{Error, Lsn, Result};

use crate::Record;
use crate::record::{self, HEADER_BYTES, Header};

pub struct Stream {
    identity: u64,
    /// Where the next record begins.
    position: Lsn,
    bytes: Vec<u8>,
    /// How many of `bytes` lie before `position`.
    consumed: usize,
    generation: u16,
}

impl Stream {
    /// A record must begin at `start`.
    pub fn new(identity: u64, start: Lsn, generation: u16) -> Stream {
        Stream { identity, position: start, bytes: Vec::new(), consumed: 0, generation }
    }

    /// Where the next piece must begin.
    pub fn end(&self) -> Lsn {
        self.position + (self.bytes.len() - self.consumed) as u64
    }

    /// The generation of the last record.
    pub fn generation(&self) -> u16 {
        self.generation
    }

    pub fn push(&mut self, piece: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.extend_from_slice(piece);
    }

    /// The next record, or `None` until the whole of it has arrived. Only durable WAL is copied, so a bad record is damage
    /// and never the end.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        let (start, rest) = (self.position, &self.bytes[self.consumed..]);
        if rest.len() < HEADER_BYTES {
            return Ok(None);
        }
        let damaged = || Error::corrupted(format!("the log has no valid record at {start}"));
        let header = Header::peek(rest).ok_or_else(damaged)?;
        let size = record::size(header.payload_len);
        if rest.len() < size {
            return Ok(None);
        } else if !header.is_intact(rest, start, self.identity) {
            return Err(damaged());
        }
        self.generation = header.generation;
        self.position = start + size as u64;
        self.consumed += size;
        Ok(Some(Record { start, end: self.position, payload: &rest[HEADER_BYTES..][..header.payload_len] }))
    }
}
