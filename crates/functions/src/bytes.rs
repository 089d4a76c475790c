//! Functions and operators on `bytea`, digests, and conversions between bytes and text.

use std::ops::Range;

use base::{Error, Result, bail, error};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc_fast::CrcAlgorithm;
use sha2::Digest;
use types::string::{keyword, parse_escaped, parse_hex, put_hex};
use types::{Env, Value, check_size};

use crate::like::{like, with_escape};
use crate::{Function, IntWidth, builtins};

/// How many bytes are processed between two yield points.
const PIECE_BYTES: usize = 1 << 14;
const BASE64_LINE_BYTES: usize = 57;

pub(crate) static BUILTINS: &[Function] = builtins! {
    immutable "length" (bytes: BYTEA) -> INT4 { bytes.len() as i64 }
    immutable "octet_length" (bytes: BYTEA) -> INT4 { bytes.len() as i64 }
    immutable "bit_length" (bytes: BYTEA) -> INT4 { IntWidth::Int4.check(bytes.len() as i64 * 8)? }
    immutable "bit_count" (bytes: BYTEA) -> INT8 { bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>() }
    immutable "byteacat" operator "||" (a: BYTEA, b: BYTEA) -> BYTEA { join(&[a, b])? }
    immutable "reverse" (bytes: BYTEA) -> BYTEA { bytes.iter().rev().copied().collect::<Vec<_>>() }
    immutable "substr" (bytes: BYTEA, start: INT4) -> BYTEA { &bytes[slice(bytes.len(), start, None)?] }
    immutable "substring" (bytes: BYTEA, start: INT4) -> BYTEA { &bytes[slice(bytes.len(), start, None)?] }
    immutable "substr" (bytes: BYTEA, start: INT4, count: INT4) -> BYTEA {
        &bytes[slice(bytes.len(), start, Some(count))?]
    }
    immutable "substring" (bytes: BYTEA, start: INT4, count: INT4) -> BYTEA {
        &bytes[slice(bytes.len(), start, Some(count))?]
    }
    immutable "overlay" (bytes: BYTEA, new: BYTEA, start: INT4) -> BYTEA {
        overlay(bytes, new, start, new.len() as i64)?
    }
    immutable "overlay" (bytes: BYTEA, new: BYTEA, start: INT4, count: INT4) -> BYTEA {
        overlay(bytes, new, start, count)?
    }
    immutable "position" (bytes: BYTEA, part: BYTEA) -> INT4 {
        memchr::memmem::find(bytes, part).map_or(0, |at| at as i64 + 1)
    }
    immutable "btrim" (bytes: BYTEA, set: BYTEA) -> BYTEA { &bytes[untrimmed(bytes, set)] }
    immutable "ltrim" (bytes: BYTEA, set: BYTEA) -> BYTEA {
        Some(untrimmed(bytes, set)).filter(|kept| !kept.is_empty()).map_or(&[][..], |kept| &bytes[kept.start..])
    }
    immutable "rtrim" (bytes: BYTEA, set: BYTEA) -> BYTEA { &bytes[..untrimmed(bytes, set).end] }
    immutable "get_byte" (bytes: BYTEA, n: INT4) -> INT4 { i64::from(bytes[index(n, bytes.len())?]) }
    immutable "get_bit" (bytes: BYTEA, n: INT8) -> INT4 {
        i64::from(bytes[index(n, bytes.len() * 8)? / 8] >> (n % 8) & 1)
    }
    immutable "set_byte" (bytes: BYTEA, n: INT4, byte: INT4) -> BYTEA {
        let mut changed = bytes.to_vec();
        changed[index(n, bytes.len())?] = byte as u8;
        changed
    }
    immutable "set_bit" (bytes: BYTEA, n: INT8, bit: INT4) -> BYTEA {
        let at = index(n, bytes.len() * 8)?;
        let mut changed = bytes.to_vec();
        changed[at / 8] = changed[at / 8] & !(1 << (at % 8)) | u8::from(new_bit(bit)?) << (at % 8);
        changed
    }
    immutable "bytealike" operator "~~" [call] (bytes: BYTEA, pattern: BYTEA) -> BOOL {
        like(&widened(bytes), &widened(pattern), call.env)?
    }
    immutable "byteanlike" operator "!~~" [call] (bytes: BYTEA, pattern: BYTEA) -> BOOL {
        !like(&widened(bytes), &widened(pattern), call.env)?
    }
    immutable "like_escape" (pattern: BYTEA, escape: BYTEA) -> BYTEA {
        with_escape(&widened(pattern), &widened(escape))?.chars().map(|c| c as u8).collect::<Vec<_>>()
    }

    immutable "bytea" cast Explicit (n: INT2) -> BYTEA { n.to_be_bytes()[6..].to_vec() }
    immutable "bytea" cast Explicit (n: INT4) -> BYTEA { n.to_be_bytes()[4..].to_vec() }
    immutable "bytea" cast Explicit (n: INT8) -> BYTEA { n.to_be_bytes().to_vec() }
    immutable "int2" cast Explicit (bytes: BYTEA) -> INT2 { to_int(bytes, IntWidth::Int2)? as i16 }
    immutable "int4" cast Explicit (bytes: BYTEA) -> INT4 { to_int(bytes, IntWidth::Int4)? as i32 }
    immutable "int8" cast Explicit (bytes: BYTEA) -> INT8 { to_int(bytes, IntWidth::Int8)? }

    immutable "md5" [call] (text: TEXT) -> TEXT { hex(&digest::<md5::Md5>(text.as_bytes(), call.env)?)? }
    immutable "md5" [call] (bytes: BYTEA) -> TEXT { hex(&digest::<md5::Md5>(bytes, call.env)?)? }
    immutable "sha224" [call] (bytes: BYTEA) -> BYTEA { digest::<sha2::Sha224>(bytes, call.env)?.to_vec() }
    immutable "sha256" [call] (bytes: BYTEA) -> BYTEA { digest::<sha2::Sha256>(bytes, call.env)?.to_vec() }
    immutable "sha384" [call] (bytes: BYTEA) -> BYTEA { digest::<sha2::Sha384>(bytes, call.env)?.to_vec() }
    immutable "sha512" [call] (bytes: BYTEA) -> BYTEA { digest::<sha2::Sha512>(bytes, call.env)?.to_vec() }
    immutable "crc32" (bytes: BYTEA) -> INT8 { crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, bytes) as i64 }
    immutable "crc32c" (bytes: BYTEA) -> INT8 { crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as i64 }

    immutable "encode" [call] (bytes: BYTEA, format: TEXT) -> TEXT {
        match &*keyword(format) {
            "hex" => hex(bytes)?,
            "base64" => in_pieces(bytes, BASE64_LINE_BYTES, call.env, |line, out| {
                let mut encoded = [0; BASE64_LINE_BYTES / 3 * 4];
                let len = STANDARD.encode_slice(line, &mut encoded).expect("a line fits");
                out.extend_from_slice(&encoded[..len]);
                if line.len() == BASE64_LINE_BYTES {
                    out.push(b'\n');
                }
            })?,
            "escape" => in_pieces(bytes, PIECE_BYTES, call.env, escape)?,
            _ => return Err(unknown_format(format)),
        }
    }
    immutable "decode" (text: TEXT, format: TEXT) -> BYTEA {
        match &*keyword(format) {
            "hex" => parse_hex(text)?,
            "base64" => parse_base64(text)?,
            "escape" => parse_escaped(text.as_bytes())?,
            _ => return Err(unknown_format(format)),
        }
    }
};

fn join(parts: &[&[u8]]) -> Result<Vec<u8>> {
    check_size(parts.iter().map(|part| part.len()).sum())?;
    Ok(parts.concat())
}

/// The range that `substring` takes from a string of `len` bytes or bits.
pub(crate) fn slice(len: usize, start: i64, count: Option<i64>) -> Result<Range<usize>> {
    let clamp = |position: i64| (position - 1).clamp(0, len as i64) as usize;
    match count {
        Some(..0) => bail!(SUBSTRING_ERROR, "negative substring length not allowed"),
        _ => Ok(clamp(start)..count.map_or(len, |count| clamp(start + count))),
    }
}

/// What `overlay` keeps of a string of `len` units: where the kept head ends, and where the kept tail starts.
pub(crate) fn around(len: usize, start: i64, count: i64) -> Result<(usize, usize)> {
    Ok((slice(len, 1, Some(start - 1))?.end, slice(len, IntWidth::Int4.check(start + count)?, None)?.start))
}

fn overlay(bytes: &[u8], new: &[u8], start: i64, count: i64) -> Result<Vec<u8>> {
    let (head, tail) = around(bytes.len(), start, count)?;
    join(&[&bytes[..head], new, &bytes[tail..]])
}

/// From the first byte that is not in the set to the last.
fn untrimmed(bytes: &[u8], set: &[u8]) -> Range<usize> {
    let mut is_kept = [true; 256];
    for &byte in set {
        is_kept[usize::from(byte)] = false;
    }
    let is_kept = |byte: &u8| is_kept[usize::from(*byte)];
    bytes.iter().position(is_kept).unwrap_or(0)..bytes.iter().rposition(is_kept).map_or(0, |last| last + 1)
}

pub(crate) fn index(n: i64, len: usize) -> Result<usize> {
    let index = usize::try_from(n).ok().filter(|&n| n < len);
    index.ok_or_else(|| error!(ARRAY_SUBSCRIPT_ERROR, "index {n} out of valid range, 0..{}", len as i64 - 1))
}

pub(crate) fn new_bit(bit: i64) -> Result<bool> {
    if matches!(bit, 0 | 1) { Ok(bit == 1) } else { bail!(INVALID_PARAMETER_VALUE, "new bit must be 0 or 1") }
}

/// Maps each byte to one character, so that the LIKE of text can match bytes.
fn widened(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn to_int(bytes: &[u8], width: IntWidth) -> Result<i64> {
    if bytes.len() * 8 > width as usize {
        return Err(width.out_of_range());
    }
    Ok(bytes.iter().fold(0, |n, &byte| n << 8 | i64::from(byte)))
}

fn digest<D: Digest>(bytes: &[u8], env: &dyn Env) -> Result<sha2::digest::Output<D>> {
    let mut state = D::new();
    for piece in bytes.chunks(PIECE_BYTES) {
        env.yield_point()?;
        state.update(piece);
    }
    Ok(state.finalize())
}

fn hex(bytes: &[u8]) -> Result<Value> {
    check_size(bytes.len() * 2)?;
    let mut text = Vec::with_capacity(bytes.len() * 2);
    for piece in bytes.chunks(PIECE_BYTES) {
        runtime::yield_point()?;
        put_hex(piece, &mut text);
    }
    types::Text::from_utf8(text).map(Value::Text)
}

fn in_pieces(bytes: &[u8], size: usize, env: &dyn Env, put: fn(&[u8], &mut Vec<u8>)) -> Result<Value> {
    let mut out = Vec::with_capacity(bytes.len().min(PIECE_BYTES) * 3 / 2);
    for piece in bytes.chunks(size) {
        env.yield_point()?;
        put(piece, &mut out);
        check_size(out.len())?;
    }
    types::Text::from_utf8(out).map(Value::Text)
}

fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            1..128 => out.push(byte),
            _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
}

fn parse_base64(text: &str) -> Result<Vec<u8>> {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    LENIENT
        .decode(text.replace([' ', '\t', '\n', '\r'], ""))
        .map_err(|_| error!(INVALID_PARAMETER_VALUE, "invalid base64 sequence"))
}

fn unknown_format(format: &str) -> Error {
    error!(INVALID_PARAMETER_VALUE, "unrecognized encoding: \"{format}\"")
}
