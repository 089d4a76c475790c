//! The character encodings that clients may use. Text is always UTF-8 inside the server.

use std::borrow::Cow;
use std::sync::OnceLock;

use base::{Error, Result, error};
use encoding_rs as tables;

use crate::string::validate;
use crate::{TypeCategory, TypeDef, Value, oid};

#[derive(Debug)]
pub struct Encoding {
    pub name: &'static str,
    /// PostgreSQL's number for it.
    pub id: i32,
    aliases: &'static [&'static str],
    /// `None` if nothing is converted.
    table: Option<&'static tables::Encoding>,
    /// What each byte from 128 up stands for.
    high_half: OnceLock<[Option<char>; 128]>,
}

const fn encoding(
    name: &'static str,
    id: i32,
    aliases: &'static [&'static str],
    table: Option<&'static tables::Encoding>,
) -> Encoding {
    Encoding { name, id, aliases, table, high_half: OnceLock::new() }
}

static ALL: [Encoding; 28] = [
    encoding("UTF8", 6, &["unicode"], None),
    encoding("SQL_ASCII", 0, &[], None),
    encoding("LATIN1", 8, &["iso88591"], Some(&tables::WINDOWS_1252_INIT)),
    encoding("LATIN2", 9, &["iso88592"], Some(&tables::ISO_8859_2_INIT)),
    encoding("LATIN3", 10, &["iso88593"], Some(&tables::ISO_8859_3_INIT)),
    encoding("LATIN4", 11, &["iso88594"], Some(&tables::ISO_8859_4_INIT)),
    encoding("LATIN5", 12, &["iso88599"], Some(&tables::WINDOWS_1254_INIT)),
    encoding("LATIN6", 13, &["iso885910"], Some(&tables::ISO_8859_10_INIT)),
    encoding("LATIN7", 14, &["iso885913"], Some(&tables::ISO_8859_13_INIT)),
    encoding("LATIN8", 15, &["iso885914"], Some(&tables::ISO_8859_14_INIT)),
    encoding("LATIN9", 16, &["iso885915"], Some(&tables::ISO_8859_15_INIT)),
    encoding("LATIN10", 17, &["iso885916"], Some(&tables::ISO_8859_16_INIT)),
    encoding("WIN1256", 18, &["windows1256"], Some(&tables::WINDOWS_1256_INIT)),
    encoding("WIN1258", 19, &["windows1258"], Some(&tables::WINDOWS_1258_INIT)),
    encoding("WIN866", 20, &["windows866", "alt"], Some(&tables::IBM866_INIT)),
    encoding("WIN874", 21, &["windows874"], Some(&tables::WINDOWS_874_INIT)),
    encoding("KOI8R", 22, &["koi8"], Some(&tables::KOI8_R_INIT)),
    encoding("WIN1251", 23, &["windows1251", "win"], Some(&tables::WINDOWS_1251_INIT)),
    encoding("WIN1252", 24, &["windows1252"], Some(&tables::WINDOWS_1252_INIT)),
    encoding("ISO_8859_5", 25, &[], Some(&tables::ISO_8859_5_INIT)),
    encoding("ISO_8859_6", 26, &[], Some(&tables::ISO_8859_6_INIT)),
    encoding("ISO_8859_7", 27, &[], Some(&tables::ISO_8859_7_INIT)),
    encoding("ISO_8859_8", 28, &[], Some(&tables::ISO_8859_8_INIT)),
    encoding("WIN1250", 29, &["windows1250"], Some(&tables::WINDOWS_1250_INIT)),
    encoding("WIN1253", 30, &["windows1253"], Some(&tables::WINDOWS_1253_INIT)),
    encoding("WIN1254", 31, &["windows1254"], Some(&tables::WINDOWS_1254_INIT)),
    encoding("WIN1255", 32, &["windows1255"], Some(&tables::WINDOWS_1255_INIT)),
    encoding("WIN1257", 33, &["windows1257"], Some(&tables::WINDOWS_1257_INIT)),
];

/// The encodings that PostgreSQL has and we lack.
#[rustfmt::skip]
const UNSUPPORTED: [&str; 14] = [
    "big5", "euccn", "eucjis2004", "eucjp", "euckr", "euctw", "gb18030", "gbk", "johab", "koi8u", "muleinternal",
    "shiftjis2004", "sjis", "uhc",
];

/// Normalizes an encoding's name, in which case and punctuation do not count.
fn normalized(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

impl Encoding {
    pub fn utf8() -> &'static Encoding {
        &ALL[0]
    }

    pub fn named(name: &str) -> Result<&'static Encoding> {
        let wanted = normalized(name);
        match ALL.iter().find(|known| normalized(known.name) == wanted || known.aliases.contains(&&*wanted)) {
            Some(encoding) => Ok(encoding),
            None if UNSUPPORTED.contains(&&*wanted) => Err(Error::unsupported(format_args!("the encoding \"{name}\""))),
            None => Err(error!(INVALID_PARAMETER_VALUE, "invalid encoding name \"{name}\"")),
        }
    }

    pub fn with_id(id: i32) -> Option<&'static Encoding> {
        ALL.iter().find(|known| known.id == id)
    }

    /// Whether its bytes differ from the server's.
    #[inline]
    pub fn converts(&self) -> bool {
        self.table.is_some()
    }

    fn high_half(&self) -> &[Option<char>; 128] {
        // The tables follow the WHATWG standard, which differs from PostgreSQL in two ways: it fills the gaps of Windows code
        // pages with control characters, and it reads ISO 8859 as the similar Windows code page.
        let is_iso = self.name.starts_with("LATIN") || self.name.starts_with("ISO");
        let meaning = |byte: u8| match byte {
            ..0xA0 if is_iso => Some(byte.into()),
            _ => self
                .table?
                .decode_without_bom_handling_and_without_replacement(&[byte])?
                .chars()
                .next()
                .filter(|c| !c.is_control()),
        };
        self.high_half.get_or_init(|| std::array::from_fn(|i| meaning(128 + i as u8)))
    }

    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        if !self.converts() || bytes.is_ascii() {
            return validate(bytes).map(Cow::Borrowed);
        }
        let high_half = self.high_half();
        let decode = |&byte: &u8| match byte {
            0 => Err(error!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"{}\": 0x00", self.name)),
            1..128 => Ok(byte.into()),
            _ => high_half[usize::from(byte - 128)].ok_or_else(|| untranslatable(&[byte], self.name, "UTF8")),
        };
        bytes.iter().map(decode).collect::<Result<String>>().map(Cow::Owned)
    }

    /// Whether a type's binary form is text, which is converted too. Text inside another binary form is not supported.
    fn converts_binary(&self, def: &TypeDef) -> Result<bool> {
        fn is_text(def: &TypeDef) -> bool {
            matches!(def.category, TypeCategory::String | TypeCategory::Enum | TypeCategory::Unknown)
                || matches!(def.base().oid, oid::JSON | oid::JSONB | oid::JSONPATH)
        }
        fn holds_text(def: &TypeDef) -> bool {
            let mut parts =
                def.fields().unwrap_or_default().iter().map(|field| field.ty.def()).chain(def.base().element);
            def.oid == oid::RECORD || parts.any(|part| is_text(part) || holds_text(part))
        }
        if self.converts() && holds_text(def) {
            return Err(Error::unsupported(format_args!(
                "the binary form of type {} in encoding {}",
                def.sql_name, self.name
            )));
        }
        Ok(self.converts() && is_text(def))
    }

    /// Reads a value's binary form.
    #[inline]
    pub fn receive_into(&self, def: &'static TypeDef, bytes: &[u8], slot: &mut Value) -> Result<()> {
        if self.converts() && self.converts_binary(def)? {
            return def.receive_into(self.decode(bytes)?.as_bytes(), slot);
        }
        def.receive_into(bytes, slot)
    }

    /// Appends a value's binary form.
    #[inline]
    pub fn send(&self, def: &TypeDef, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        def.send(value, out)?;
        if self.converts() && self.converts_binary(def)? { self.encode_tail(start, out) } else { Ok(()) }
    }

    /// Converts the text from `start` on.
    #[inline]
    pub fn encode_tail(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.converts() {
            let text = out.split_off(start);
            out.extend_from_slice(&self.encode(validate(&text)?)?);
        }
        Ok(())
    }

    pub fn encode_char(&self, c: char) -> Option<u8> {
        if c.is_ascii() {
            Some(c as u8)
        } else {
            self.high_half().iter().position(|&known| known == Some(c)).map(|i| 128 + i as u8)
        }
    }

    pub fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>> {
        if !self.converts() || text.is_ascii() {
            return Ok(Cow::Borrowed(text.as_bytes()));
        }
        let encode =
            |c: char| self.encode_char(c).ok_or_else(|| untranslatable(c.to_string().as_bytes(), "UTF8", self.name));
        text.chars().map(encode).collect::<Result<Vec<_>>>().map(Cow::Owned)
    }
}

fn untranslatable(bytes: &[u8], from: &str, to: &str) -> Error {
    let shown = bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(" ");
    error!(
        UNTRANSLATABLE_CHARACTER,
        "character with byte sequence {shown} in encoding \"{from}\" has no equivalent in encoding \"{to}\""
    )
}
