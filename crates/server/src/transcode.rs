//! Rewrites messages for a client whose encoding is not UTF-8.

use types::Encoding;

/// What follows each name in a RowDescription.
const FIELD_BYTES: usize = 18;

/// Converts the one message from `start` on: a RowDescription, a notification, or one that holds only strings.
///
/// These must get through, so a character that the encoding lacks becomes a question mark.
#[cold]
pub(crate) fn message(encoding: &Encoding, start: usize, out: &mut Vec<u8>) {
    let (header, gap) = match out[start] {
        b'T' => (7, FIELD_BYTES),
        b'A' => (9, 0),
        _ => (5, 0),
    };
    let body = out.split_off(start + header);
    let mut rest = &body[..];
    while let Some(end) = rest.iter().position(|&byte| byte == 0) {
        for c in String::from_utf8_lossy(&rest[..end]).chars() {
            if !encoding.put_char(c, out) {
                out.push(b'?');
            }
        }
        out.extend_from_slice(&rest[end..=end + gap]);
        rest = &rest[end + gap + 1..];
    }
    let len = (out.len() - start - 1) as u32;
    out[start + 1..start + 5].copy_from_slice(&len.to_be_bytes());
}
