//! A configuration says which dictionaries are tried on each kind of token.
//!
//! With `word` mapped to `unaccent, french_stem`, the token "Hôtels" is filtered to "Hotels", and then stemmed to "hotel". The
//! first dictionary that recognizes a token, and is no filter, has the last word. A token that none recognizes is left out, and
//! takes no position.

use base::{Oid, Result, bail};
use smallvec::{SmallVec, smallvec};
use types::search::{MAX_LEXEME_BYTES, Mappings};
use types::{Env, ObjectKind};

use crate::dictionary::{Dictionary, Verdict};
use crate::language::{LANGUAGES, Language};
use crate::tokens::{self, TokenKind};

/// The OID of the `default` parser, which is the only one.
pub const PARSER: Oid = Oid(3722);

type Dictionaries = SmallVec<[(Oid, Dictionary); 4]>;

pub(crate) enum Configuration {
    Builtin(&'static Language),
    /// A user's, with each dictionary that its mappings name.
    Defined(Mappings, Dictionaries),
}

/// A token, and what it means for search.
pub(crate) struct Word<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The token's position. One that is not indexed has the position of the last one that is. Stop words count.
    pub position: usize,
    pub lexeme: Option<String>,
}

/// The mappings of a configuration, whether it is built in or a user's.
pub fn mappings(configuration: Oid, env: &dyn Env) -> Result<Mappings> {
    Ok(match Configuration::read(configuration, env)? {
        Configuration::Builtin(language) => language.mappings(),
        Configuration::Defined(mappings, _) => mappings,
    })
}

impl Language {
    pub fn mappings(&'static self) -> Mappings {
        let dictionaries = |(kind, ..): (_, _, _)| Vec::from_iter(self.for_kind(kind).map(|it| it.dictionary));
        Mappings::new(TokenKind::ALL.map(dictionaries).into())
    }
}

impl Configuration {
    /// The one that a call names.
    pub fn of(oid: i64, env: &mut dyn Env) -> Result<Configuration> {
        let oid = Oid(oid as u32);
        if LANGUAGES.iter().all(|language| language.configuration != oid) {
            env.use_search_definition(oid)?;
        }
        Configuration::read(oid, env)
    }

    fn read(oid: Oid, env: &dyn Env) -> Result<Configuration> {
        if let Some(language) = LANGUAGES.iter().find(|language| language.configuration == oid) {
            return Ok(Configuration::Builtin(language));
        }
        let Some(mappings) = env.search_mappings(oid) else {
            bail!(UNDEFINED_OBJECT, "text search configuration with OID {oid} does not exist");
        };
        let mut dictionaries = Dictionaries::new();
        for &dictionary in mappings.iter().flatten() {
            if dictionaries.iter().all(|known| known.0 != dictionary) {
                dictionaries.push((dictionary, Dictionary::read(dictionary, env)?));
            }
        }
        Ok(Configuration::Defined(mappings, dictionaries))
    }

    /// The one that `default_text_search_config` names.
    pub fn current(env: &dyn Env) -> Result<Configuration> {
        Configuration::read(Configuration::current_oid(env)?, env)
    }

    pub fn current_oid(env: &dyn Env) -> Result<Oid> {
        let name = env.setting("default_text_search_config").unwrap_or_default();
        match name.strip_prefix("pg_catalog.").and_then(Language::named) {
            Some(language) => Ok(language.configuration),
            None => env.object_oid(ObjectKind::SearchConfiguration, &name),
        }
    }

    /// Those that are tried on tokens of a kind, in order.
    pub fn dictionaries(&self, kind: TokenKind) -> Dictionaries {
        match self {
            Configuration::Builtin(language) => match language.for_kind(kind) {
                Some(language) => smallvec![(language.dictionary, Dictionary::builtin(language))],
                None => Dictionaries::new(),
            },
            Configuration::Defined(mappings, all) => {
                let resolved = |oid: &Oid| *all.iter().find(|known| known.0 == *oid).expect("each was resolved");
                mappings[kind as usize - 1].iter().map(resolved).collect()
            }
        }
    }

    /// `None` if no dictionary recognizes the token, and `Some(None)` for a stop word.
    fn lexeme(&self, kind: TokenKind, token: &str) -> Option<Option<String>> {
        if let Configuration::Builtin(language) = self {
            return language.for_kind(kind).map(|language| language.lexeme(token, language));
        }
        let mut filtered = None;
        for (_, dictionary) in self.dictionaries(kind) {
            match dictionary.lexize(filtered.as_deref().unwrap_or(token)) {
                Verdict::Unknown => {}
                Verdict::Filtered(word) => filtered = Some(word),
                Verdict::StopWord => return Some(None),
                Verdict::Lexeme(word) => return Some(Some(word)),
            }
        }
        None
    }

    /// Every token, the blanks too. One that is too long counts as a blank.
    pub fn words<'a>(&self, text: &'a str) -> impl Iterator<Item = Word<'a>> {
        tokens::split(text).scan(0, |position, (kind, text)| {
            let recognized = if text.len() <= MAX_LEXEME_BYTES { self.lexeme(kind, text) } else { None };
            *position += usize::from(recognized.is_some());
            Some(Word { kind, text, position: *position, lexeme: recognized.flatten() })
        })
    }
}
