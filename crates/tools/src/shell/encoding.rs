//! The encoding of a script. The connection is always UTF-8, and the shell converts, so it can read those encodings too
//! that the server cannot.

use std::borrow::Cow;

use base::{Result, error};
use syntax::Arena;
use syntax::ast::{Set, Statement};

#[derive(Clone, Copy)]
pub(super) enum ScriptEncoding {
    Servers(&'static types::Encoding),
    MultiByte(&'static encoding_rs::Encoding),
}

impl Default for ScriptEncoding {
    fn default() -> ScriptEncoding {
        ScriptEncoding::Servers(types::Encoding::utf8())
    }
}

impl ScriptEncoding {
    pub fn from_environment() -> Result<ScriptEncoding> {
        match std::env::var("PGCLIENTENCODING") {
            Ok(name) if !name.is_empty() && name != "auto" => ScriptEncoding::named(&name),
            _ => Ok(ScriptEncoding::default()),
        }
    }

    pub fn named(name: &str) -> Result<ScriptEncoding> {
        Ok(ScriptEncoding::MultiByte(match &*name.replace(['_', '-'], "").to_ascii_uppercase() {
            "SJIS" | "SHIFTJIS" | "WIN932" => encoding_rs::SHIFT_JIS,
            "EUCJP" => encoding_rs::EUC_JP,
            "EUCKR" | "UHC" | "WIN949" => encoding_rs::EUC_KR,
            "EUCCN" | "GBK" | "WIN936" => encoding_rs::GBK,
            "GB18030" => encoding_rs::GB18030,
            "BIG5" | "WIN950" => encoding_rs::BIG5,
            _ => return types::Encoding::named(name).map(ScriptEncoding::Servers),
        }))
    }

    pub fn converts(self) -> bool {
        !matches!(self, ScriptEncoding::Servers(encoding) if !encoding.converts())
    }

    /// Takes whole lines.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let decoded = match self {
            ScriptEncoding::Servers(encoding) if encoding.converts() => encoding.decode(bytes),
            ScriptEncoding::Servers(_) => types::string::validate(bytes).map(Cow::Borrowed),
            ScriptEncoding::MultiByte(encoding) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .ok_or_else(|| error!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for {}", encoding.name())),
        };
        decoded.map_err(|error| error.hint("Save the file as UTF-8, or name its encoding in PGCLIENTENCODING."))
    }

    /// Takes a row of COPY.
    pub fn encode(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self {
            _ if !self.converts() => Ok(bytes.into()),
            ScriptEncoding::Servers(encoding) => encoding.encode(types::string::validate(bytes)?),
            ScriptEncoding::MultiByte(encoding) => match encoding.encode(types::string::validate(bytes)?) {
                (encoded, _, false) => Ok(encoded),
                _ => Err(error!(UNTRANSLATABLE_CHARACTER, "a character has no equivalent in {}", encoding.name())),
            },
        }
    }
}

/// The encoding that a statement sets for the session, if it does.
pub(super) fn set_by(sql: &str) -> Option<String> {
    sql.get(..3).filter(|word| word.eq_ignore_ascii_case("set"))?;
    let arena = Arena::new();
    let [only] = syntax::parse(&arena, sql).ok()?.statements else { return None };
    match only.statement {
        Statement::Set(Set::Setting { name: "client_encoding", values: [value], local: false }) => {
            Some(value.as_str().into())
        }
        _ => None,
    }
}
