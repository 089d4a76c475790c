//! The character encodings that clients may use. Text is always UTF-8 inside the server.

mod binary;
mod multibyte;

use std::borrow::Cow;
use std::sync::OnceLock;

use base::{Error, Result, error};
use encoding_rs as tables;
use multibyte::{Edition, Multibyte};

use crate::string::validate;
use crate::{TypeDef, Value};

#[derive(Debug)]
pub struct Encoding {
    pub name: &'static str,
    /// PostgreSQL's number for it.
    pub id: i32,
    /// The most bytes that PostgreSQL allows for one character.
    pub max_len: u8,
    aliases: &'static [&'static str],
    repertoire: Repertoire,
}

#[derive(Debug)]
enum Repertoire {
    /// Nothing is converted.
    Server,
    /// With what each byte from 128 up stands for.
    SingleByte(&'static tables::Encoding, OnceLock<Box<[Option<char>; 128]>>),
    Multibyte(Multibyte),
}

type Aliases = &'static [&'static str];

const fn single(name: &'static str, id: i32, aliases: Aliases, table: &'static tables::Encoding) -> Encoding {
    Encoding { name, id, max_len: 1, aliases, repertoire: Repertoire::SingleByte(table, OnceLock::new()) }
}

const fn multi(name: &'static str, id: i32, max_len: u8, aliases: Aliases, edition: &'static Edition) -> Encoding {
    Encoding { name, id, max_len, aliases, repertoire: Repertoire::Multibyte(Multibyte::new(edition)) }
}

static ALL: [Encoding; 37] = [
    Encoding { name: "UTF8", id: 6, max_len: 4, aliases: &["unicode"], repertoire: Repertoire::Server },
    Encoding { name: "SQL_ASCII", id: 0, max_len: 1, aliases: &[], repertoire: Repertoire::Server },
    single("LATIN1", 8, &["iso88591"], &tables::WINDOWS_1252_INIT),
    single("LATIN2", 9, &["iso88592"], &tables::ISO_8859_2_INIT),
    single("LATIN3", 10, &["iso88593"], &tables::ISO_8859_3_INIT),
    single("LATIN4", 11, &["iso88594"], &tables::ISO_8859_4_INIT),
    single("LATIN5", 12, &["iso88599"], &tables::WINDOWS_1254_INIT),
    single("LATIN6", 13, &["iso885910"], &tables::ISO_8859_10_INIT),
    single("LATIN7", 14, &["iso885913"], &tables::ISO_8859_13_INIT),
    single("LATIN8", 15, &["iso885914"], &tables::ISO_8859_14_INIT),
    single("LATIN9", 16, &["iso885915"], &tables::ISO_8859_15_INIT),
    single("LATIN10", 17, &["iso885916"], &tables::ISO_8859_16_INIT),
    single("WIN1256", 18, &["windows1256"], &tables::WINDOWS_1256_INIT),
    single("WIN1258", 19, &["windows1258", "abc", "tcvn", "tcvn5712", "vscii"], &tables::WINDOWS_1258_INIT),
    single("WIN866", 20, &["windows866", "alt"], &tables::IBM866_INIT),
    single("WIN874", 21, &["windows874"], &tables::WINDOWS_874_INIT),
    single("KOI8R", 22, &["koi8"], &tables::KOI8_R_INIT),
    single("WIN1251", 23, &["windows1251", "win"], &tables::WINDOWS_1251_INIT),
    single("WIN1252", 24, &["windows1252"], &tables::WINDOWS_1252_INIT),
    single("ISO_8859_5", 25, &[], &tables::ISO_8859_5_INIT),
    single("ISO_8859_6", 26, &[], &tables::ISO_8859_6_INIT),
    single("ISO_8859_7", 27, &[], &tables::ISO_8859_7_INIT),
    single("ISO_8859_8", 28, &[], &tables::ISO_8859_8_INIT),
    single("WIN1250", 29, &["windows1250"], &tables::WINDOWS_1250_INIT),
    single("WIN1253", 30, &["windows1253"], &tables::WINDOWS_1253_INIT),
    single("WIN1254", 31, &["windows1254"], &tables::WINDOWS_1254_INIT),
    single("WIN1255", 32, &["windows1255"], &tables::WINDOWS_1255_INIT),
    single("WIN1257", 33, &["windows1257"], &tables::WINDOWS_1257_INIT),
    single("KOI8U", 34, &[], &tables::KOI8_U_INIT),
    multi("EUC_JP", 1, 3, &[], &multibyte::EUC_JP),
    multi("EUC_CN", 2, 3, &[], &multibyte::EUC_CN),
    multi("EUC_KR", 3, 3, &[], &multibyte::EUC_KR),
    multi("SJIS", 35, 2, &["shiftjis", "mskanji", "win932", "windows932"], &multibyte::SJIS),
    multi("BIG5", 36, 2, &["win950", "windows950"], &multibyte::BIG5),
    multi("GBK", 37, 2, &["win936", "windows936"], &multibyte::GBK),
    multi("UHC", 38, 2, &["win949", "windows949"], &multibyte::UHC),
    multi("GB18030", 39, 4, &[], &multibyte::GB18030),
];

/// The encodings that PostgreSQL has and `encoding_rs` lacks, each with its number and its longest character.
const UNSUPPORTED: [(&str, i32, u8); 5] =
    [("EUC_TW", 4, 4), ("EUC_JIS_2004", 5, 3), ("MULE_INTERNAL", 7, 4), ("JOHAB", 40, 3), ("SHIFT_JIS_2004", 41, 2)];

/// In an encoding's name, case and punctuation do not count.
fn is_same_name(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| name.bytes().filter(u8::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase()));
    a.eq(b)
}

impl Encoding {
    pub fn utf8() -> &'static Encoding {
        &ALL[0]
    }

    pub fn named(name: &str) -> Result<&'static Encoding> {
        let is_meant = |known: &&Encoding| known.aliases.iter().chain([&known.name]).any(|it| is_same_name(it, name));
        // The usual spelling is much quicker to find.
        match ALL.iter().find(|known| known.name.eq_ignore_ascii_case(name)).or_else(|| ALL.iter().find(is_meant)) {
            Some(encoding) => Ok(encoding),
            None if UNSUPPORTED.iter().any(|it| is_same_name(it.0, name)) => {
                Err(Error::unsupported(format_args!("the encoding \"{name}\"")))
            }
            None => Err(error!(INVALID_PARAMETER_VALUE, "invalid encoding name \"{name}\"")),
        }
    }

    /// The number of any encoding of PostgreSQL's, supported or not.
    pub fn id_of(name: &str) -> Option<i32> {
        let unsupported = || UNSUPPORTED.iter().find(|it| is_same_name(it.0, name)).map(|it| it.1);
        Encoding::named(name).map(|encoding| encoding.id).ok().or_else(unsupported)
    }

    /// The name and the longest character of any encoding of PostgreSQL's, supported or not.
    pub fn describe(id: i32) -> Option<(&'static str, u8)> {
        let mut all = ALL.iter().map(|it| (it.name, it.id, it.max_len)).chain(UNSUPPORTED);
        all.find(|it| it.1 == id).map(|(name, _, max_len)| (name, max_len))
    }

    /// Whether its bytes differ from the server's.
    #[inline]
    pub fn converts(&self) -> bool {
        !matches!(self.repertoire, Repertoire::Server)
    }

    /// Whether a later byte of a character can look like ASCII, so that a search for a delimiter must go by characters.
    pub fn embeds_ascii(&self) -> bool {
        matches!(&self.repertoire, Repertoire::Multibyte(table) if table.embeds_ascii())
    }

    /// The length of the character that `bytes` start with, in an encoding that [converts](Self::converts). It may be more than
    /// there is.
    pub fn char_len(&self, bytes: &[u8]) -> usize {
        if let Repertoire::Multibyte(table) = &self.repertoire { table.char_len(bytes) } else { 1 }
    }

    fn high_half(&self, table: &'static tables::Encoding) -> Box<[Option<char>; 128]> {
        // The tables follow the WHATWG standard, which differs from PostgreSQL in three ways: it fills the gaps of Windows code
        // pages with control characters, it reads ISO 8859 as the similar Windows code page, and its KOI8-U has Belarusian.
        let is_iso = self.name.starts_with("LATIN") || self.name.starts_with("ISO");
        let meaning = |byte: u8| match (byte, self.name) {
            (..0xA0, _) if is_iso => Some(byte.into()),
            (0xAE, "KOI8U") => Some('╝'),
            (0xBE, "KOI8U") => Some('╬'),
            _ => {
                let c = table.decode_without_bom_handling_and_without_replacement(&[byte])?.chars().next();
                c.filter(|c| !c.is_control())
            }
        };
        Box::new(std::array::from_fn(|i| meaning(128 + i as u8)))
    }

    /// The bytes of each character, in an encoding that [converts](Self::converts).
    fn characters<'a>(&self, mut rest: &'a [u8]) -> impl Iterator<Item = Result<&'a [u8]>> {
        std::iter::from_fn(move || {
            let bytes = rest.split_off(..self.char_len(rest).min(rest.len()).max(1))?;
            let is_valid = match &self.repertoire {
                Repertoire::Multibyte(table) => table.is_well_formed(bytes),
                _ => bytes != [0],
            };
            Some(if is_valid { Ok(bytes) } else { Err(self.invalid(bytes)) })
        })
    }

    fn invalid(&self, bytes: &[u8]) -> Error {
        error!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"{}\": {}", self.name, shown(bytes))
    }

    /// Counts the characters. They must be well formed, but need not have equivalents in Unicode.
    pub fn count(&self, bytes: &[u8]) -> Result<usize> {
        if self.id == Encoding::utf8().id {
            return Ok(validate(bytes)?.chars().count());
        }
        self.characters(bytes).try_fold(0, |count, character| character.map(|_| count + 1))
    }

    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        if !self.converts() || bytes.is_ascii() {
            return validate(bytes).map(Cow::Borrowed);
        }
        let mut text = String::with_capacity(bytes.len() + bytes.len() / 2);
        for character in self.characters(bytes) {
            let character = character?;
            let c = match (&self.repertoire, character) {
                (Repertoire::SingleByte(table, known), &[byte @ 128..=255]) => {
                    known.get_or_init(|| self.high_half(table))[usize::from(byte - 128)]
                }
                (Repertoire::Multibyte(table), [128..=255, ..]) => table.character(character),
                _ => Some(character[0].into()),
            };
            text.push(c.ok_or_else(|| untranslatable(character, self.name, "UTF8"))?);
        }
        Ok(Cow::Owned(text))
    }

    /// Reads a value's binary form.
    #[inline]
    pub fn receive_into(&self, def: &'static TypeDef, bytes: &[u8], slot: &mut Value) -> Result<()> {
        if self.converts() && binary::holds_text(def) {
            let mut converted = Vec::with_capacity(bytes.len());
            binary::Converter { from: self, to: Encoding::utf8(), out: &mut converted }.value(def, bytes)?;
            return def.receive_into(&converted, slot);
        }
        def.receive_into(bytes, slot)
    }

    /// Appends a value's binary form.
    #[inline]
    pub fn send(&self, def: &TypeDef, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        def.send(value, out)?;
        if self.converts() && binary::holds_text(def) {
            let bytes = out.split_off(start);
            binary::Converter { from: Encoding::utf8(), to: self, out }.value(def, &bytes)?;
        }
        Ok(())
    }

    /// Converts the text from `start` on.
    #[inline]
    pub fn encode_tail(&self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.converts() && !out[start..].is_ascii() {
            let text = out.split_off(start);
            out.extend_from_slice(&self.encode(validate(&text)?)?);
        }
        Ok(())
    }

    /// Appends a character, and returns whether the encoding has it.
    pub fn put_char(&self, c: char, out: &mut Vec<u8>) -> bool {
        let code = match &self.repertoire {
            Repertoire::SingleByte(table, known) if !c.is_ascii() => {
                let high_half = known.get_or_init(|| self.high_half(table));
                high_half.iter().position(|&known| known == Some(c)).map(|i| 128 + i as u32)
            }
            Repertoire::Multibyte(table) if !c.is_ascii() => table.code(c),
            _ => {
                out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
                return true;
            }
        };
        code.inspect(|&code| multibyte::put_code(code, out)).is_some()
    }

    pub fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>> {
        if !self.converts() || text.is_ascii() {
            return Ok(Cow::Borrowed(text.as_bytes()));
        }
        let mut bytes = Vec::with_capacity(text.len());
        for c in text.chars() {
            if !self.put_char(c, &mut bytes) {
                return Err(untranslatable(c.to_string().as_bytes(), "UTF8", self.name));
            }
        }
        Ok(Cow::Owned(bytes))
    }

    /// Converts between any two encodings. SQL_ASCII stands for bytes of no known meaning, which are only checked.
    pub fn convert<'a>(&self, bytes: &'a [u8], to: &Encoding) -> Result<Cow<'a, [u8]>> {
        match (self.name, to.name) {
            ("SQL_ASCII", _) => to.count(bytes).map(|_| bytes.into()),
            (from, to) if to == from || to == "SQL_ASCII" => self.count(bytes).map(|_| bytes.into()),
            _ => Ok(to.encode(&self.decode(bytes)?)?.into_owned().into()),
        }
    }
}

fn shown(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(" ")
}

fn untranslatable(bytes: &[u8], from: &str, to: &str) -> Error {
    error!(
        UNTRANSLATABLE_CHARACTER,
        "character with byte sequence {} in encoding \"{from}\" has no equivalent in encoding \"{to}\"",
        shown(bytes)
    )
}
