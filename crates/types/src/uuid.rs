//! `uuid`: sixteen `Bytes`.

use crate::def::{IoFunctions, exact};
use crate::string::{BYTEA, put_hex};

/// A hyphen may follow any group of four digits, and braces may surround them all.
fn parse(text: &str) -> Option<[u8; 16]> {
    let mut rest = text.strip_prefix('{').map_or(Some(text), |inner| inner.strip_suffix('}'))?;
    let mut bits = 0u128;
    for group in 0..8 {
        if group > 0 {
            rest = rest.strip_prefix('-').unwrap_or(rest);
        }
        let digits;
        (digits, rest) = rest.split_at_checked(4)?;
        bits = digits.chars().try_fold(bits, |bits, c| Some(bits << 4 | u128::from(c.to_digit(16)?)))?;
    }
    rest.is_empty().then_some(bits.to_be_bytes())
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |def, text, _, slot| parse(text).map(|bytes| slot.set_bytes(&bytes)).ok_or_else(|| def.invalid_text(text)),
    print: |_, value, _, out| {
        for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
            put_hex(&value.as_bytes()[group], out);
            out.push(b'-');
        }
        out.pop();
        Ok(())
    },
    receive: |_, bytes, slot| exact::<16>(bytes).map(|bytes| slot.set_bytes(&bytes)),
    send: BYTEA.send,
};
