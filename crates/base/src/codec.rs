//! Little-endian integers, varints and counted bytes, for what we store. Reading never trusts a length.

use crate::{Error, Result};

pub const MAX_VARINT_BYTES: usize = 10;

/// Appends encoded values to a buffer.
pub trait Put {
    fn put(&mut self, bytes: &[u8]);

    fn put_u8(&mut self, n: u8);

    #[inline]
    fn put_u16(&mut self, n: u16) {
        self.put(&n.to_le_bytes());
    }

    #[inline]
    fn put_u32(&mut self, n: u32) {
        self.put(&n.to_le_bytes());
    }

    #[inline]
    fn put_u64(&mut self, n: u64) {
        self.put(&n.to_le_bytes());
    }

    /// Seven bits a byte, lowest first.
    #[inline]
    fn put_varint(&mut self, mut n: u64) {
        while n >= 0x80 {
            self.put_u8(n as u8 | 0x80);
            n >>= 7;
        }
        self.put_u8(n as u8);
    }

    /// A varint length, then the bytes.
    #[inline]
    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.put(bytes);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_u8(&mut self, n: u8) {
        self.push(n);
    }
}

/// Reads what [`Put`] wrote. Running out of bytes is XX001.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Reader(bytes)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What has not been read yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        match *self.0 {
            [small @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Ok(small.into())
            }
            // On a copy, so that the reader itself can stay in the processor's registers.
            _ => self.long_varint().map(|(n, rest)| {
                *self = rest;
                n
            }),
        }
    }

    fn long_varint(mut self) -> Result<(u64, Self)> {
        let mut n = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            n |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok((n, self));
            }
        }
        Err(Error::corrupted("a stored number is too long"))
    }

    /// A varint that must fit a narrower type.
    #[inline]
    pub fn varint_as<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.varint()?).map_err(|_| out_of_range())
    }

    #[inline]
    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let len = self.varint_as()?;
        self.bytes(len)
    }

    pub fn str(&mut self) -> Result<&'a str> {
        str::from_utf8(self.counted()?).map_err(|_| Error::corrupted("stored text is not UTF-8"))
    }
}

#[cold]
fn out_of_range() -> Error {
    Error::corrupted("a stored number is out of range")
}

#[cold]
fn truncated() -> Error {
    Error::corrupted("stored data ends too early")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_and_truncation_is_noticed() {
        for n in (0..64).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let mut bytes = Vec::new();
            bytes.put_varint(n);
            assert_eq!(Reader::new(&bytes).varint(), Ok(n));
            assert!(Reader::new(&bytes[..bytes.len() - 1]).varint().is_err());
        }
    }
}
