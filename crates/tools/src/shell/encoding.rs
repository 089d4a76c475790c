//! The encoding of a script. The connection is always UTF-8, and the shell converts.

use std::borrow::Cow;

use base::Result;
use syntax::Arena;
use syntax::ast::{Set, Statement};

#[derive(Clone, Copy)]
pub(super) struct ScriptEncoding(&'static types::Encoding);

impl Default for ScriptEncoding {
    fn default() -> ScriptEncoding {
        ScriptEncoding(types::Encoding::utf8())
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
        types::Encoding::named(name).map(ScriptEncoding)
    }

    pub fn converts(self) -> bool {
        self.0.converts()
    }

    /// Takes whole lines.
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let hint = "Save the file as UTF-8, or name its encoding in PGCLIENTENCODING.";
        self.0.decode(bytes).map_err(|error| error.hint(hint))
    }

    /// Takes a row of COPY.
    pub fn encode(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        if self.converts() { self.0.encode(types::string::validate(bytes)?) } else { Ok(bytes.into()) }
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
