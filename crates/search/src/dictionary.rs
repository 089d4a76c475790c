//! Dictionaries turn tokens into lexemes. Each is a template with options.
//!
//! PostgreSQL reads stop words and rules from files of the server. Here the options can name only those that it ships, which
//! are built in.

use base::{Error, Oid, Result, bail, error};
use types::Env;
use types::search::{DictionaryDefinition, UNACCENT_DICTIONARY, UNACCENT_TEMPLATE};

use crate::language::{LANGUAGES, Language, PORTER};

const SIMPLE: Oid = Oid(3727);
const SNOWBALL: Oid = Oid(13812);

pub const TEMPLATES: [(Oid, &str); 3] = [(SIMPLE, "simple"), (SNOWBALL, "snowball"), (UNACCENT_TEMPLATE, "unaccent")];

/// The language with no stemmer and no stop words.
static PLAIN: &Language = &LANGUAGES[0];

#[derive(Clone, Copy)]
pub enum Dictionary {
    /// The templates `simple` and `snowball`. Unless it `accepts`, it recognizes only stop words.
    Stemming {
        stemmer: &'static Language,
        stop_list: &'static Language,
        accepts: bool,
    },
    Unaccent,
}

/// What a dictionary makes of a word.
pub enum Verdict {
    Unknown,
    StopWord,
    Lexeme(String),
    /// The next dictionary gets this in the word's place.
    Filtered(String),
}

impl Dictionary {
    pub(crate) fn builtin(language: &'static Language) -> Dictionary {
        Dictionary::Stemming { stemmer: language, stop_list: language, accepts: true }
    }

    /// The one that a call names.
    pub fn of(oid: Oid, env: &mut dyn Env) -> Result<Dictionary> {
        if env.search_dictionary(oid).is_some() {
            env.use_search_definition(oid)?;
        }
        Dictionary::read(oid, env)
    }

    pub(crate) fn read(oid: Oid, env: &dyn Env) -> Result<Dictionary> {
        if oid == UNACCENT_DICTIONARY {
            Ok(Dictionary::Unaccent)
        } else if let Some(language) = LANGUAGES.iter().find(|language| language.dictionary == oid) {
            Ok(Dictionary::builtin(language))
        } else if let Some(definition) = env.search_dictionary(oid) {
            Dictionary::defined(definition)
        } else {
            bail!(UNDEFINED_OBJECT, "text search dictionary with OID {oid} does not exist")
        }
    }

    /// Fails if the options do not suit the template.
    pub fn defined(definition: &DictionaryDefinition) -> Result<Dictionary> {
        let (stemmer, stop_words, accept) = match definition.template {
            SIMPLE => {
                let [stop_words, accept] = options(definition, "simple dictionary", ["stopwords", "accept"])?;
                (PLAIN, stop_words, accept)
            }
            SNOWBALL => {
                let [stop_words, language] = options(definition, "Snowball", ["stopwords", "language"])?;
                (stemmer(language)?, stop_words, None)
            }
            _ => {
                return match options(definition, "Unaccent", ["rules"])? {
                    [Some("unaccent")] => Ok(Dictionary::Unaccent),
                    [Some(name)] => Err(missing_file(name, "rules")),
                    [None] => bail!(INVALID_PARAMETER_VALUE, "missing Rules parameter"),
                };
            }
        };
        let stop_list = match stop_words.filter(|name| !name.is_empty()) {
            Some(name) => {
                Language::named(name).filter(|it| it.has_stop_words()).ok_or_else(|| missing_file(name, "stop"))?
            }
            None => PLAIN,
        };
        let Some(accepts) = accept.map_or(Some(true), types::scalar::parse_bool) else {
            bail!(SYNTAX_ERROR, "accept requires a Boolean value");
        };
        Ok(Dictionary::Stemming { stemmer, stop_list, accepts })
    }

    pub fn lexize(self, word: &str) -> Verdict {
        match self {
            Dictionary::Stemming { stemmer, stop_list, accepts } => match stemmer.lexeme(word, stop_list) {
                None => Verdict::StopWord,
                Some(lexeme) if accepts => Verdict::Lexeme(lexeme),
                Some(_) => Verdict::Unknown,
            },
            Dictionary::Unaccent => crate::unaccent::unaccented(word).map_or(Verdict::Unknown, Verdict::Filtered),
        }
    }
}

impl Language {
    /// What its dictionary would be defined as.
    pub fn dictionary_definition(&self) -> DictionaryDefinition {
        let options = [("language", self.has_stemmer()), ("stopwords", self.has_stop_words())];
        let options = options.into_iter().filter(|it| it.1).map(|(name, _)| (name.to_owned(), self.name.to_owned()));
        DictionaryDefinition {
            template: if self.has_stemmer() { SNOWBALL } else { SIMPLE },
            options: options.collect(),
        }
    }
}

/// The value of each of the options that a template knows.
fn options<'a, const N: usize>(
    definition: &'a DictionaryDefinition,
    template: &str,
    known: [&str; N],
) -> Result<[Option<&'a str>; N]> {
    let mut values = [None; N];
    for (name, value) in &definition.options {
        let Some(position) = known.iter().position(|it| it == name) else {
            bail!(INVALID_PARAMETER_VALUE, "unrecognized {template} parameter: \"{name}\"");
        };
        if values[position].replace(value.as_str()).is_some() {
            bail!(INVALID_PARAMETER_VALUE, "multiple {name} parameters");
        }
    }
    Ok(values)
}

fn stemmer(language: Option<&str>) -> Result<&'static Language> {
    let Some(name) = language else { bail!(INVALID_PARAMETER_VALUE, "missing Language parameter") };
    let found = LANGUAGES.iter().chain([&PORTER]).find(|it| it.name.eq_ignore_ascii_case(name) && it.has_stemmer());
    found.ok_or_else(|| {
        error!(UNDEFINED_OBJECT, "no Snowball stemmer available for language \"{name}\" and encoding \"UTF8\"")
    })
}

fn missing_file(name: &str, extension: &str) -> Error {
    if name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        Error::unsupported(format_args!("reading the file \"{name}.{extension}\""))
            .hint("Only the stop words and the rules that PostgreSQL ships are built in.")
    } else {
        error!(INVALID_PARAMETER_VALUE, "invalid text search configuration file name \"{name}\"")
    }
}
