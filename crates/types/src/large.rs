//! References to large values, which storage keeps apart from their rows (PostgreSQL's TOAST pointers).
//!
//! A reference passes through sorts and joins in place of its value, and is loaded where the value is first used. It is good
//! only within the statement that read its row. No builtin is ever given one.

use std::ops::Range;

use base::codec::{Put, Reader};
use base::{Result, TreeId};

use crate::{Env, TypeDef, Value, row};

/// Where a large value is, and what is known of it without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LargeValueRef {
    /// The tree that the row was read from. What a stored row says here does not count, since its tree may be a copy.
    pub tree: TreeId,
    pub number: u64,
    /// The tag that the value would have in its row. What is stored is the payload that would follow.
    pub(crate) tag: u8,
    pub bytes: usize,
    /// For text, its length in characters. Otherwise the same as `bytes`.
    pub chars: usize,
}

impl LargeValueRef {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_u8(self.tag);
        for number in [self.number, self.bytes as u64, (self.bytes - self.chars) as u64, self.tree.0] {
            out.put_varint(number);
        }
    }

    pub(crate) fn decode(payload: &[u8]) -> Result<LargeValueRef> {
        let mut reader = Reader::new(payload);
        let (tag, number) = (reader.u8()?, reader.varint()?);
        let bytes = reader.varint_as::<u32>()? as usize;
        let chars = bytes.saturating_sub(reader.varint_as()?);
        Ok(LargeValueRef { tree: TreeId(reader.varint()?), number, tag, bytes, chars })
    }

    /// Whether the stored bytes are the value's own, so that any part of them means something by itself.
    pub fn is_flat(&self) -> bool {
        row::is_flat(self.tag)
    }

    pub fn read(&self, range: Range<usize>, env: &dyn Env) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        env.read_large_value(self, range, &mut bytes).map(|()| bytes)
    }
}

/// A reference in a register.
#[derive(Debug)]
pub struct LargeValue {
    pub def: &'static TypeDef,
    pub stored: LargeValueRef,
}

impl Value {
    /// Replaces a reference by the value that it stands for. Any other value stays as it is.
    #[inline]
    pub fn load(&mut self, env: &dyn Env) -> Result<()> {
        if let Value::Large(large) = self {
            *self = large.load(env)?;
        }
        Ok(())
    }
}

impl LargeValue {
    #[cold]
    pub fn load(&self, env: &dyn Env) -> Result<Value> {
        row::from_payload(self.stored.tag, self.stored.read(0..self.stored.bytes, env)?, self.def)
    }
}
