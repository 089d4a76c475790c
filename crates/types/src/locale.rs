//! A database's locale, and the default collation that it gives.
//!
//! Type definitions are shared by all databases, so `text` cannot hold its own order. As in PostgreSQL, where the default
//! collation belongs to the backend, it belongs here to the running task: a session [enters](DefaultCollation::enter) its
//! database's, and [`TypeDef::order`](crate::TypeDef::order) resolves to it. That reaches text wherever it is, also inside
//! arrays, records, ranges and `jsonb`. An [`Order`](crate::Order) means the same in every database, except that
//! `citext` has the database's lower case.
//!
//! LOC1. Only a task that has entered a database's default collation sorts that database's values or makes its keys.
//! LOC2. A default collation is deterministic. So the equality and the hash of text need no sort keys.

use std::sync::{Mutex, OnceLock, PoisonError};

use base::{Result, bail, error};

use crate::collation::{canonical_tag, language_of};
use crate::letters::Case;
use crate::{Collation, Ctype, Pins};

/// The most default collations that one process can have met.
const MAX_LOCALES: usize = 1024;

/// The default collations, by their numbers less one. They are never freed.
static COLLATIONS: [OnceLock<Collation>; MAX_LOCALES] = [const { OnceLock::new() }; MAX_LOCALES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Builtin,
    Icu,
    /// The C library is never asked. Its names stand for the nearest order that ICU has.
    Libc,
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Provider::Builtin => "builtin",
            Provider::Icu => "icu",
            Provider::Libc => "libc",
        }
    }
}

/// A locale as `pg_database` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locale {
    pub provider: Provider,
    /// `datlocale`: the name for the builtin provider or for ICU. It is empty for libc.
    pub name: String,
    /// LC_COLLATE and LC_CTYPE. They count only for libc.
    pub collate: String,
    pub ctype: String,
}

/// Code point order, with Unicode's simple case mappings.
impl Default for Locale {
    fn default() -> Locale {
        Locale { provider: Provider::Builtin, name: "C.UTF-8".into(), collate: "C".into(), ctype: "C".into() }
    }
}

impl Locale {
    /// Tells the provider from the spelling: `C.UTF-8` is built in, `en_US.UTF-8` is libc's, and `en-US` is ICU's.
    pub fn named(name: &str) -> Result<Locale> {
        let locale = if builtin_name(name).is_some() {
            Locale { name: name.into(), ..Locale::default() }
        } else if Locale::is_libc_language(name) {
            Locale { provider: Provider::Libc, name: String::new(), collate: name.into(), ctype: name.into() }
        } else {
            Locale { provider: Provider::Icu, name: name.into(), ..Locale::default() }
        };
        locale.checked()
    }

    /// Whether a name is libc's for some language, such as `en_US.UTF-8`.
    pub fn is_libc_language(name: &str) -> bool {
        matches!(libc_language(name, "LC_COLLATE"), Ok(Some(_)))
    }

    /// Checks the names, and gives `name` its standard spelling.
    pub fn checked(mut self) -> Result<Locale> {
        libc_language(&self.collate, "LC_COLLATE")?;
        libc_language(&self.ctype, "LC_CTYPE")?;
        self.name = match (self.provider, builtin_name(&self.name)) {
            (Provider::Builtin, Some((name, _))) => name.into(),
            (Provider::Builtin, None) => {
                bail!(WRONG_OBJECT_TYPE, "invalid locale name \"{}\" for builtin provider", self.name)
            }
            (Provider::Icu, _) => canonical_tag(&self.name)?,
            (Provider::Libc, _) => String::new(),
        };
        DefaultCollation::of(&self).map(|_| self)
    }

    /// Whether text sorts by code point.
    pub fn is_binary(&self) -> bool {
        self.provider == Provider::Builtin || self.provider == Provider::Libc && builtin_name(&self.collate).is_some()
    }

    /// The version of its order, if that has one.
    pub fn version(&self) -> Option<&'static str> {
        match self.provider {
            Provider::Builtin => Some("1"),
            _ => (!self.is_binary()).then_some(crate::versions::COLLATOR),
        }
    }

    fn rules(&self) -> Result<Rules> {
        let builtin_letters = |name| builtin_name(name).map_or(Ctype::Simple, |(_, letters)| letters);
        Ok(match self.provider {
            Provider::Builtin => Rules { order: None, letters: builtin_letters(&self.name), case: None },
            Provider::Icu => {
                Rules { order: Some(self.name.clone()), letters: Ctype::Full, case: Some(language_of(&self.name)) }
            }
            Provider::Libc => Rules {
                // glibc passes over spaces, punctuation and symbols until letters, accents and case have all tied.
                order: libc_language(&self.collate, "LC_COLLATE")?.map(|tag| format!("{tag}-u-ka-shifted-kv-symbol")),
                letters: builtin_letters(&self.ctype),
                // Its only rule of case for a language is the dotted and the dotless i.
                case: Some(language_of(&self.ctype)).filter(|language| matches!(&**language, "az" | "tr")),
            },
        })
    }
}

/// What a locale does.
#[derive(Debug, PartialEq)]
pub(crate) struct Rules {
    /// ICU's locale for sorting, unless that is by code point.
    pub order: Option<String>,
    pub letters: Ctype,
    /// The language whose own rules of case apply, if it has any.
    pub case: Option<String>,
}

/// The standard spelling of a locale that needs no language's data, and its letters.
fn builtin_name(name: &str) -> Option<(&'static str, Ctype)> {
    match &*name.to_ascii_lowercase().replace(['-', '_'], "") {
        "c" | "posix" => Some(("C", Ctype::Ascii)),
        "c.utf8" => Some(("C.UTF-8", Ctype::Simple)),
        "pgunicodefast" => Some(("PG_UNICODE_FAST", Ctype::Full)),
        _ => None,
    }
}

/// The language tag for one of libc's names, which have the form `language_TERRITORY.codeset@modifier`. `None` for C.
fn libc_language(name: &str, category: &str) -> Result<Option<String>> {
    if builtin_name(name).is_some_and(|(_, letters)| letters != Ctype::Full) {
        return Ok(None);
    }
    let (rest, modifier) = name.split_once('@').unwrap_or((name, ""));
    let (rest, codeset) = rest.split_once('.').unwrap_or((rest, "UTF-8"));
    let (language, territory) = rest.split_once('_').unwrap_or_default();
    let is_language = matches!(language.len(), 2 | 3) && language.bytes().all(|byte| byte.is_ascii_lowercase());
    if !is_language || territory.len() != 2 || !territory.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return Err(error!(WRONG_OBJECT_TYPE, "invalid {category} locale name: \"{name}\"")
            .hint("If the locale name is specific to ICU, use ICU_LOCALE."));
    } else if !codeset.replace('-', "").eq_ignore_ascii_case("utf8") {
        bail!(INVALID_PARAMETER_VALUE, "encoding \"UTF8\" does not match locale \"{name}\"");
    }
    let script = match modifier {
        "latin" => "-Latn",
        "cyrillic" => "-Cyrl",
        _ => "",
    };
    Ok(Some(format!("{language}{script}-{territory}")))
}

/// A database's default collation, as a number that a task can hold. Zero is that of [`Locale::default`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DefaultCollation(u32);

impl DefaultCollation {
    /// Locales that do the same get the same one.
    pub fn of(locale: &Locale) -> Result<DefaultCollation> {
        static KNOWN: Mutex<Vec<Rules>> = Mutex::new(Vec::new());
        let rules = locale.rules()?;
        if rules == (Rules { order: None, letters: Ctype::Simple, case: None }) {
            return Ok(DefaultCollation(0));
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = known.iter().position(|other| *other == rules).unwrap_or(known.len());
        if slot == MAX_LOCALES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "databases cannot have more than {MAX_LOCALES} different locales");
        } else if slot == known.len() {
            let _epoch_guard = crate::EpochGuard::take();
            let collation = Collation::for_database(&rules)?;
            std::mem::forget(Pins::new([collation.handle()]));
            COLLATIONS[slot].set(collation).expect("a slot is filled once, under the lock");
            known.push(rules);
        }
        Ok(DefaultCollation(slot as u32 + 1))
    }

    /// The running task's.
    #[inline]
    pub fn current() -> DefaultCollation {
        // Most servers have no other, and then need not ask the task.
        DefaultCollation(if COLLATIONS[0].get().is_some() { runtime::locale() } else { 0 })
    }

    /// Makes it the running task's.
    #[inline]
    pub fn enter(self) {
        runtime::set_locale(self.0);
    }

    /// Lower case as `citext` and text search have it, which no COLLATE changes.
    pub fn lower(self, text: &str) -> String {
        self.collation().map_or_else(|| Ctype::Simple.lower(text), |collation| collation.convert(Case::Lower, text))
    }

    /// `None` if text sorts by code point and has Unicode's simple case mappings.
    #[inline]
    pub fn collation(self) -> Option<Collation> {
        COLLATIONS[self.0.checked_sub(1)? as usize].get().copied()
    }
}
