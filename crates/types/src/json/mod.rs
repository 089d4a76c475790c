//! `json`, which is held as its text, and `jsonb`, which is held as a [`Jsonb`].

mod binary;
mod order;
mod parse;
mod print;
mod text;

use base::{Result, bail};
pub use binary::{Entries, Jsonb, JsonbBuilder, JsonbView};
pub(crate) use order::{compare, hash, put_key};
pub use parse::{MAX_DEPTH, check_escapes, duplicate_key, parse_into, to_binary, validate};
pub use print::{print, put_string};
pub use text::JsonText;

use crate::def::{IoFunctions, too_short};
use crate::{Value, string};

/// What a JSON value is, in the order in which `jsonb` sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JsonType {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl JsonType {
    pub fn name(self) -> &'static str {
        ["null", "string", "number", "boolean", "array", "object"][self as usize]
    }

    pub fn is_scalar(self) -> bool {
        self < JsonType::Array
    }
}

fn set_text(text: &str, slot: &mut Value) -> Result<()> {
    validate(text).map(|()| slot.set_text(text))
}

/// The text in a binary form that starts with a version number.
pub(crate) fn versioned<'a>(type_name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    match bytes.split_first().ok_or_else(too_short)? {
        (1, text) => string::validate(text),
        (version, _) => bail!(INTERNAL_ERROR, "unsupported {type_name} version number {version}"),
    }
}

pub(crate) static TEXT_IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| set_text(text, slot),
    receive: |_, bytes, slot| set_text(string::validate(bytes)?, slot),
    ..string::TEXT
};

pub(crate) static BINARY_IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| to_binary(text).map(|value| *slot = value),
    print: |_, value, _, out| print(Jsonb::of(value), false, out),
    receive: |_, bytes, slot| to_binary(versioned("jsonb", bytes)?).map(|value| *slot = value),
    send: |_, value, out| {
        out.push(1);
        print(Jsonb::of(value), false, out)
    },
};
