//! Calls that need only a part of a large value, or none of it.
//!
//! A length is in the reference. Any other such call is made as usual, on a smaller value that gives the same answer:
//! `substr(body, 50001, 10)` becomes `substr(those ten characters, 1, 10)`, and `data -> 'a'` is given an object that has only
//! that member.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use base::{Error, Result};
use functions::Function;
use types::json::Jsonb;
use types::{Env, LargeValueRef, Type, Value};

/// Storage reads a large value in blocks of this size. One that has only one block is simply loaded.
pub const BLOCK_BYTES: usize = 16_000;
const MAX_CHAR_BYTES: usize = 4;

/// How a function reads its first argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PartialRead {
    Bytes,
    Chars,
    /// From the position in the second argument, as many as the third says, if there is one.
    Substring,
    /// As many as the second argument says.
    Prefix,
    Member,
}

pub(crate) enum Narrowed {
    Result(Value),
    Arguments(Vec<Value>),
    /// The whole value is needed after all.
    Not,
}

impl PartialRead {
    pub fn of(function: &Function) -> Option<PartialRead> {
        let (&first, rest) = function.args.split_first().filter(|_| function.is_builtin())?;
        let is_string = first == Type::TEXT || first == Type::BYTEA;
        let takes_numbers = !rest.is_empty() && rest.iter().all(|&ty| ty == Type::INT4);
        match function.name {
            "octet_length" if is_string => Some(PartialRead::Bytes),
            "length" | "char_length" | "character_length" if is_string && rest.is_empty() => Some(PartialRead::Chars),
            "substr" | "substring" if is_string && takes_numbers => Some(PartialRead::Substring),
            "left" if is_string && takes_numbers => Some(PartialRead::Prefix),
            "jsonb_object_field" | "jsonb_object_field_text" | "jsonb_exists" => Some(PartialRead::Member),
            _ => None,
        }
    }

    pub fn reads_nothing(self) -> bool {
        matches!(self, PartialRead::Bytes | PartialRead::Chars)
    }

    /// `others` are the arguments after the first, none of which is NULL.
    #[cold]
    pub fn narrow(self, value: &LargeValueRef, is_text: bool, others: &[&Value], env: &dyn Env) -> Result<Narrowed> {
        let mut arguments = Vec::from_iter(others.iter().map(|&other| other.clone()));
        let narrowed = match (self, others) {
            _ if !value.is_flat() => None,
            (PartialRead::Bytes, _) => return Ok(Narrowed::Result(Value::Int(value.bytes as i64))),
            (PartialRead::Chars, _) => return Ok(Narrowed::Result(Value::Int(value.chars as i64))),
            (PartialRead::Substring, &[start, ref count @ ..]) => {
                // The function itself deals with a start before the first character, and with a count that is negative.
                let skipped = (start.as_int() - 1).max(0) as usize;
                let count = count.first().map_or(value.chars, |count| count.as_int().max(0) as usize);
                let (part, dropped) = read_chars(value, skipped..skipped + count, is_text, env)?;
                arguments[0] = Value::Int(start.as_int() - dropped as i64);
                Some(part)
            }
            (PartialRead::Prefix, &[&Value::Int(count @ 0..)]) => {
                Some(read_chars(value, 0..count as usize, is_text, env)?.0)
            }
            (PartialRead::Member, &[key]) => {
                let mut blocks = BlockCache { value, env, blocks: BTreeMap::new() };
                Jsonb::narrow_to_member(value.bytes, key.as_str(), |range| blocks.read(range))?
            }
            _ => None,
        };
        let Some(narrowed) = narrowed else { return Ok(Narrowed::Not) };
        arguments.insert(0, narrowed);
        Ok(Narrowed::Arguments(arguments))
    }
}

/// A part of a string that has at least the characters in `range`, and the number of those before that part. Only if every
/// character is one byte can the read begin in the middle.
fn read_chars(value: &LargeValueRef, range: Range<usize>, is_text: bool, env: &dyn Env) -> Result<(Value, usize)> {
    let extra_bytes = value.bytes - value.chars;
    let start = if extra_bytes == 0 { range.start.min(value.bytes) } else { 0 };
    let end = (range.end + extra_bytes).min(range.end * MAX_CHAR_BYTES).min(value.bytes);
    let bytes = value.read(start..end, env)?;
    if !is_text {
        return Ok((bytes.into(), start));
    }
    // The last character may have been cut.
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    if text.len() + MAX_CHAR_BYTES <= bytes.len() {
        return Err(Error::corrupted("stored text is not UTF-8"));
    }
    Ok((text.into(), start))
}

/// Serves many small reads of one value, and reads each block once.
struct BlockCache<'a> {
    value: &'a LargeValueRef,
    env: &'a dyn Env,
    blocks: BTreeMap<usize, Vec<u8>>,
}

impl BlockCache<'_> {
    fn read(&mut self, range: Range<usize>) -> Result<Vec<u8>> {
        let first = range.start / BLOCK_BYTES * BLOCK_BYTES;
        let end = (first + BLOCK_BYTES).min(self.value.bytes);
        if range.end > end {
            return self.value.read(range, self.env);
        }
        let block = match self.blocks.entry(first) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.value.read(first..end, self.env)?),
        };
        Ok(block[range.start - first..range.end - first].to_vec())
    }
}
