//! Writes `jsonb` as text.

use std::io::Write;

use base::Result;
use smallvec::SmallVec;

use super::parse::plain_len;
use super::{Entries, JsonType, Jsonb, JsonbView};

pub fn put_string(text: &str, out: &mut Vec<u8>) -> Result<()> {
    put_quoted(text.as_bytes(), out)
}

#[inline]
fn put_quoted(mut rest: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.push(b'"');
    loop {
        crate::check_size(out.len() + rest.len())?;
        let plain = plain_len(rest);
        out.extend_from_slice(&rest[..plain]);
        let Some(special) = rest.get(plain) else { break };
        match b"\"\\\x08\x0c\n\r\t".iter().position(|byte| byte == special) {
            Some(known) => out.extend([b'\\', b"\"\\bfnrt"[known]]),
            None => _ = write!(out, "\\u{special:04x}"),
        }
        rest = &rest[plain + 1..];
    }
    out.push(b'"');
    Ok(())
}

/// A container that is being printed.
struct Open<'a> {
    rest: Entries<'a>,
    is_object: bool,
}

pub fn print(json: Jsonb, pretty: bool, out: &mut Vec<u8>) -> Result<()> {
    let new_line = |depth: usize, out: &mut Vec<u8>| {
        if pretty {
            out.push(b'\n');
            out.resize(out.len() + 4 * depth, b' ');
        }
    };
    out.reserve(json.bytes().len() * 3 / 2);
    let (mut value, mut open) = (json, SmallVec::<[Open; 4]>::new());
    loop {
        let mut is_first = false;
        match value.json_type() {
            JsonType::String => put_quoted(value.payload(), out)?,
            shape @ (JsonType::Array | JsonType::Object) => {
                let is_object = shape == JsonType::Object;
                out.push(if is_object { b'{' } else { b'[' });
                open.push(Open { rest: value.entries(), is_object });
                is_first = true;
            }
            _ => match value.view() {
                JsonbView::Number(number) => number.print(out),
                JsonbView::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
                _ => out.extend_from_slice(b"null"),
            },
        }
        // Closes the containers that end here, and prints what comes before the next value.
        value = loop {
            runtime::yield_point()?;
            crate::check_size(out.len())?;
            let depth = open.len();
            let Some(Open { rest, is_object }) = open.last_mut() else { return Ok(()) };
            let Some(entry) = rest.next() else {
                new_line(depth - 1, out);
                out.push(if *is_object { b'}' } else { b']' });
                open.pop();
                is_first = false;
                continue;
            };
            match (is_first, pretty) {
                (true, _) => {}
                (false, true) => out.push(b','),
                (false, false) => out.extend_from_slice(b", "),
            }
            new_line(depth, out);
            if !*is_object {
                break entry;
            }
            put_quoted(entry.payload(), out)?;
            out.extend_from_slice(b": ");
            break rest.next().expect("J2: a key has a value");
        };
    }
}
