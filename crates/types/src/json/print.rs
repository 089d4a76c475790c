//! Writes `jsonb` as text.

use std::io::Write;

use base::Result;

use super::{JsonType, Jsonb, JsonbView};

pub fn put_string(text: &str, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'"');
    let mut rest = text.as_bytes();
    while let Some(plain) = rest.iter().position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        crate::check_size(out.len() + rest.len())?;
        out.extend_from_slice(&rest[..plain]);
        match b"\"\\\x08\x0c\n\r\t".iter().position(|&byte| byte == rest[plain]) {
            Some(known) => out.extend([b'\\', b"\"\\bfnrt"[known]]),
            None => _ = write!(out, "\\u{:04x}", rest[plain]),
        }
        rest = &rest[plain + 1..];
    }
    crate::check_size(out.len() + rest.len())?;
    out.extend_from_slice(rest);
    out.push(b'"');
    Ok(())
}

pub fn print(json: Jsonb, pretty: bool, out: &mut Vec<u8>) -> Result<()> {
    let new_line = |depth: usize, out: &mut Vec<u8>| {
        if pretty {
            out.push(b'\n');
            out.resize(out.len() + 4 * depth, b' ');
        }
    };
    let (mut next, mut open) = (Some(json), Vec::<(Jsonb, usize)>::new());
    loop {
        runtime::yield_point()?;
        crate::check_size(out.len())?;
        if let Some(value) = next.take() {
            match value.view() {
                JsonbView::Null => out.extend_from_slice(b"null"),
                JsonbView::String(text) => put_string(text, out)?,
                JsonbView::Number(number) => _ = write!(out, "{number}"),
                JsonbView::Boolean(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
                JsonbView::Array(_) | JsonbView::Object(_) => {
                    out.push(if value.json_type() == JsonType::Array { b'[' } else { b'{' });
                    open.push((value, 0));
                }
            }
        }
        let Some((container, taken)) = open.pop() else { return crate::check_size(out.len()) };
        let is_object = container.json_type() == JsonType::Object;
        if taken == container.entries() {
            new_line(open.len(), out);
            out.push(if is_object { b'}' } else { b']' });
            continue;
        }
        open.push((container, taken + 1));
        if is_object && taken % 2 == 1 {
            out.extend_from_slice(b": ");
        } else {
            if taken > 0 {
                out.extend_from_slice(if pretty { b"," } else { b", " });
            }
            new_line(open.len(), out);
        }
        next = Some(container.entry(taken));
    }
}
