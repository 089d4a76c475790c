//! The options of COPY.

use base::{Result, bail, error};
use syntax::ast::{Ident, NamedOption, OptionValue};
use types::{Encoding, Env};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatKind {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Its names must be those of the columns.
    Match,
}

/// LOG_VERBOSITY: how much is said of the rows that ON_ERROR skips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    Silent,
    Count,
    Each,
}

pub struct Format<'a> {
    pub kind: FormatKind,
    pub encoding: &'static Encoding,
    pub delimiter: u8,
    pub null: &'a str,
    /// What stands for a column's default.
    pub default: Option<&'a str>,
    /// How many rows with a bad value may be left out. `None` if the first is an error.
    pub reject_limit: Option<u64>,
    pub verbosity: Verbosity,
    pub header: Header,
    pub quote: u8,
    pub escape: u8,
    /// These three have a flag for each column.
    pub force_quote: Vec<bool>,
    pub force_not_null: Vec<bool>,
    pub force_null: Vec<bool>,
}

const KNOWN: &[&str] = &[
    "format",
    "freeze",
    "delimiter",
    "null",
    "header",
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
    "encoding",
    "on_error",
    "log_verbosity",
    "default",
    "reject_limit",
];

struct Options<'a> {
    given: &'a [NamedOption<'a>],
    is_from: bool,
}

impl<'a> Format<'a> {
    pub fn new(given: &'a [NamedOption<'a>], is_from: bool, columns: &[&str], env: &dyn Env) -> Result<Format<'a>> {
        let options = Options { given, is_from };
        options.check_names()?;
        let kind = options.kind()?;
        options.check_applicable(kind)?;
        let is_csv = kind == FormatKind::Csv;
        let quote = options.byte("quote")?.unwrap_or(b'"');
        let format = Format {
            kind,
            encoding: options.text("encoding")?.map_or(Ok(env.format().encoding), Encoding::named)?,
            delimiter: options.byte("delimiter")?.unwrap_or(if is_csv { b',' } else { b'\t' }),
            null: options.text("null")?.unwrap_or(if is_csv { "" } else { "\\N" }),
            default: options.text("default")?,
            reject_limit: options.reject_limit(kind)?,
            verbosity: options.choice(
                "log_verbosity",
                &[("default", Verbosity::Count), ("silent", Verbosity::Silent), ("verbose", Verbosity::Each)],
            )?,
            header: options.header()?,
            quote,
            escape: options.byte("escape")?.unwrap_or(quote),
            force_quote: options.flags("force_quote", columns)?,
            force_not_null: options.flags("force_not_null", columns)?,
            force_null: options.flags("force_null", columns)?,
        };
        format.check_unambiguous().map(|()| format)
    }

    fn check_unambiguous(&self) -> Result<()> {
        let (is_csv, null) = (self.kind == FormatKind::Csv, self.null.as_bytes());
        let problem = match self.delimiter {
            _ if self.kind == FormatKind::Binary && self.header != Header::Absent => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot specify HEADER in BINARY mode")
            }
            b'\r' | b'\n' => "COPY delimiter cannot be newline or carriage return",
            _ if self.null.contains(['\r', '\n']) => "COPY null representation cannot use newline or carriage return",
            byte @ (b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9') if !is_csv => {
                &format!("COPY delimiter cannot be \"{}\"", char::from(byte))
            }
            byte if is_csv && byte == self.quote => "COPY delimiter and quote must be different",
            byte if null.contains(&byte) => "COPY delimiter character must not appear in the NULL specification",
            _ if is_csv && null.contains(&self.quote) => {
                "CSV quote character must not appear in the NULL specification"
            }
            _ => match self.default {
                Some(text) if text.contains(['\r', '\n']) => {
                    "COPY default representation cannot use newline or carriage return"
                }
                Some(text)
                    if text == self.null
                        || text.bytes().any(|it| it == self.delimiter || (is_csv && it == self.quote)) =>
                {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "the DEFAULT specification must differ from NULL, and hold no delimiter or quote"
                    )
                }
                _ => return Ok(()),
            },
        };
        bail!(INVALID_PARAMETER_VALUE, "{problem}")
    }
}

impl<'a> Options<'a> {
    fn get(&self, name: &str) -> Option<&'a NamedOption<'a>> {
        self.given.iter().find(|option| option.name.name == name)
    }

    fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.get(name).map(NamedOption::text).transpose()
    }

    fn byte(&self, name: &str) -> Result<Option<u8>> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(None),
            Some(&[byte]) => Ok(Some(byte)),
            Some(_) => bail!(FEATURE_NOT_SUPPORTED, "COPY {name} must be a single one-byte character"),
        }
    }

    fn check_names(&self) -> Result<()> {
        for (position, option @ &NamedOption { name: Ident { name, offset }, .. }) in self.given.iter().enumerate() {
            let error = match name {
                _ if !KNOWN.contains(&name) => error!(SYNTAX_ERROR, "option \"{name}\" not recognized"),
                _ if self.given[..position].iter().any(|earlier| earlier.name.name == name) => {
                    error!(SYNTAX_ERROR, "conflicting or redundant options")
                }
                "freeze" if option.boolean()? && !self.is_from => {
                    bail!(INVALID_PARAMETER_VALUE, "COPY FREEZE cannot be used with COPY TO")
                }
                _ => continue,
            };
            return Err(error.at(offset));
        }
        Ok(())
    }

    fn kind(&self) -> Result<FormatKind> {
        let Some(option) = self.get("format") else { return Ok(FormatKind::Text) };
        match option.text()? {
            "text" => Ok(FormatKind::Text),
            "csv" => Ok(FormatKind::Csv),
            "binary" => Ok(FormatKind::Binary),
            other => {
                Err(error!(INVALID_PARAMETER_VALUE, "COPY format \"{other}\" not recognized").at(option.name.offset))
            }
        }
    }

    fn check_applicable(&self, kind: FormatKind) -> Result<()> {
        for NamedOption { name: Ident { name, .. }, .. } in self.given {
            let shown = name.to_uppercase();
            match *name {
                "default" if !self.is_from => bail!(FEATURE_NOT_SUPPORTED, "COPY DEFAULT cannot be used with COPY TO"),
                "delimiter" | "null" | "default" if kind == FormatKind::Binary => {
                    bail!(SYNTAX_ERROR, "cannot specify {shown} in BINARY mode")
                }
                "quote" | "escape" | "force_quote" | "force_not_null" | "force_null" if kind != FormatKind::Csv => {
                    bail!(FEATURE_NOT_SUPPORTED, "COPY {shown} requires CSV mode")
                }
                "force_quote" if self.is_from => {
                    bail!(FEATURE_NOT_SUPPORTED, "COPY {shown} cannot be used with COPY FROM")
                }
                "force_not_null" | "force_null" | "on_error" if !self.is_from => {
                    bail!(INVALID_PARAMETER_VALUE, "COPY {shown} cannot be used with COPY TO")
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The first of the choices is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.text(name)?.unwrap_or(choices[0].0);
        let found = choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(given)).map(|&(_, meaning)| meaning);
        found.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "COPY {} \"{given}\" not recognized", name.to_uppercase()))
    }

    fn reject_limit(&self, kind: FormatKind) -> Result<Option<u64>> {
        let ignores = self.choice("on_error", &[("stop", false), ("ignore", true)])?;
        match self.text("reject_limit")?.map(str::parse) {
            _ if ignores && kind == FormatKind::Binary => {
                bail!(SYNTAX_ERROR, "only ON_ERROR STOP is allowed in BINARY mode")
            }
            None => Ok(ignores.then_some(u64::MAX)),
            Some(Ok(limit @ 1..)) if ignores => Ok(Some(limit)),
            Some(_) => {
                bail!(INVALID_PARAMETER_VALUE, "COPY REJECT_LIMIT must be greater than zero, and needs ON_ERROR IGNORE")
            }
        }
    }

    fn header(&self) -> Result<Header> {
        let Some(option) = self.get("header") else { return Ok(Header::Absent) };
        match (option.boolean(), option.text().is_ok_and(|text| text.eq_ignore_ascii_case("match"))) {
            (Ok(present), _) => Ok(if present { Header::Present } else { Header::Absent }),
            (_, true) if self.is_from => Ok(Header::Match),
            (_, true) => bail!(FEATURE_NOT_SUPPORTED, "cannot use \"match\" with HEADER in COPY TO"),
            (_, false) => bail!(SYNTAX_ERROR, "header requires a Boolean value or \"match\""),
        }
    }

    /// Which columns an option names.
    fn flags(&self, name: &str, columns: &[&str]) -> Result<Vec<bool>> {
        let Some(option) = self.get(name) else { return Ok(vec![false; columns.len()]) };
        match option.value {
            OptionValue::Star => Ok(vec![true; columns.len()]),
            OptionValue::List(listed) => match listed.iter().find(|column| !columns.contains(&column.name)) {
                Some(stray) => bail!(
                    INVALID_COLUMN_REFERENCE,
                    "{} column \"{}\" not referenced by COPY",
                    name.to_uppercase(),
                    stray.name
                ),
                None => Ok(columns.iter().map(|name| listed.iter().any(|column| column.name == *name)).collect()),
            },
            _ => Err(error!(INVALID_PARAMETER_VALUE, "argument to option \"{name}\" must be a list of column names")
                .at(option.name.offset)),
        }
    }
}
