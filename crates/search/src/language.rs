//! The configurations of text search. Each has one dictionary, which drops stop words and stems the rest.
//!
//! The stems are PostgreSQL 18's, which took Snowball's rules between two of its releases. So a language comes from `frostem`
//! if Snowball has not changed it since, and else from `tantivy-stemmers`, which is of that time.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use base::{Oid, Result, bail, error};
use foldhash::HashSet;
use foldhash::fast::FixedState;
use frostem::Algorithm;
use functions::{Function, builtins};
use tantivy_stemmers::algorithms as older;
use types::search::MAX_LEXEME_BYTES;
use types::{Array, Env, Record, Text, Type, Value};

use crate::tokens::{self, TokenKind};
use Stemmer::{Current, Older};

/// The OID of the `default` parser, which is the only one.
pub const PARSER: Oid = Oid(3722);
/// The dictionary that comes with the extension of that name.
pub const UNACCENT: Oid = Oid(13810);

/// A text search configuration and its dictionary. The OIDs are stored in definitions and in rows, so they never change.
pub struct Language {
    pub name: &'static str,
    pub configuration: Oid,
    pub dictionary: Oid,
    stemmer: Option<Stemmer>,
    /// The language code of its list of stop words, if it has one.
    code: Option<&'static str>,
    stop_words: OnceLock<HashSet<&'static str>>,
}

#[derive(Clone, Copy)]
enum Stemmer {
    Current(Algorithm),
    Older(fn(&str) -> Cow<'_, str>),
}

const fn stemmed(name: &'static str, number: u32, stemmer: Stemmer, code: Option<&'static str>) -> Language {
    let (configuration, dictionary) = (Oid(13_900 + 2 * number), Oid(13_901 + 2 * number));
    Language { name, configuration, dictionary, stemmer: Some(stemmer), code, stop_words: OnceLock::new() }
}

pub static LANGUAGES: [Language; 29] = [
    Language {
        name: "simple",
        configuration: Oid(3748),
        dictionary: Oid(3765),
        stemmer: None,
        code: None,
        stop_words: OnceLock::new(),
    },
    stemmed("arabic", 0, Current(Algorithm::Arabic), None),
    stemmed("danish", 1, Older(older::danish), Some("da")),
    stemmed("dutch", 2, Current(Algorithm::DutchPorter), Some("nl")),
    stemmed("english", 3, Older(older::english_porter_2), Some("en")),
    stemmed("finnish", 4, Older(older::finnish), Some("fi")),
    stemmed("french", 5, Older(older::french), Some("fr")),
    stemmed("german", 6, Older(crate::german::stem), Some("de")),
    stemmed("greek", 7, Current(Algorithm::Greek), None),
    stemmed("hungarian", 8, Current(Algorithm::Hungarian), Some("hu")),
    stemmed("italian", 9, Older(older::italian), Some("it")),
    stemmed("norwegian", 10, Older(older::norwegian_bokmal), Some("no")),
    stemmed("portuguese", 11, Current(Algorithm::Portuguese), Some("pt")),
    stemmed("romanian", 12, Current(Algorithm::Romanian), None),
    stemmed("russian", 13, Current(Algorithm::Russian), Some("ru")),
    stemmed("spanish", 14, Older(older::spanish), Some("es")),
    stemmed("swedish", 15, Older(older::swedish), Some("sv")),
    stemmed("tamil", 16, Current(Algorithm::Tamil), None),
    stemmed("turkish", 17, Current(Algorithm::Turkish), Some("tr")),
    stemmed("armenian", 18, Current(Algorithm::Armenian), None),
    stemmed("basque", 19, Current(Algorithm::Basque), None),
    stemmed("catalan", 20, Current(Algorithm::Catalan), None),
    stemmed("estonian", 21, Older(older::estonian_freienthal), None),
    stemmed("hindi", 22, Current(Algorithm::Hindi), None),
    stemmed("indonesian", 23, Current(Algorithm::Indonesian), None),
    stemmed("irish", 24, Current(Algorithm::Irish), None),
    stemmed("lithuanian", 25, Older(older::lithuanian_jocas), None),
    stemmed("serbian", 26, Current(Algorithm::Serbian), None),
    stemmed("yiddish", 27, Current(Algorithm::Yiddish), None),
];

/// How PostgreSQL's stop words differ from the crate's, contractions aside: the language, the words to remove, and those to
/// add.
const AMENDMENTS: [(&str, &str, &str); 6] = [
    (
        "en",
        "ain aren couldn d didn doesn hadn hasn haven isn ll m ma mightn mustn needn o re shan shouldn ve wasn weren won wouldn y",
        "",
    ),
    ("fr", "ils les", ""),
    ("de", "dass unsere unserem unseren unseres", "unse unsem unsen unses"),
    ("hu", "elsõ elõ elõször elõtt õ õk õket", "első elő először előtt ő ők őket"),
    ("pt", "estar haver ser é", ""),
    ("es", "vosotras vosotros", "vosostras vosostros"),
];

/// A token, and what it means for search.
pub(crate) struct Word<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The token's position. One that is not indexed has the position of the last one that is. Stop words count.
    pub position: usize,
    pub lexeme: Option<String>,
}

impl Language {
    pub(crate) fn of(configuration: i64) -> Result<&'static Language> {
        let found = LANGUAGES.iter().find(|language| i64::from(language.configuration.0) == configuration);
        found.ok_or_else(|| {
            error!(UNDEFINED_OBJECT, "text search configuration with OID {configuration} does not exist")
        })
    }

    /// The configuration that `default_text_search_config` names.
    pub(crate) fn current(env: &dyn Env) -> Result<&'static Language> {
        let name = env.setting("default_text_search_config").unwrap_or_default();
        let found = LANGUAGES.iter().find(|language| name.strip_prefix("pg_catalog.") == Some(language.name));
        found.ok_or_else(|| error!(UNDEFINED_OBJECT, "text search configuration \"{name}\" does not exist"))
    }

    pub fn dictionary_name(&self) -> String {
        format!("{}{}", self.name, if self.stemmer.is_some() { "_stem" } else { "" })
    }

    /// The language whose dictionary handles tokens of this kind. `None` if they are not indexed.
    pub fn for_kind(&'static self, kind: TokenKind) -> Option<&'static Language> {
        let is_ascii = matches!(kind, TokenKind::AsciiWord | TokenKind::AsciiPart | TokenKind::AsciiCompound);
        match kind.is_stemmed() {
            true if is_ascii && self.name == "russian" => LANGUAGES.iter().find(|language| language.name == "english"),
            true => Some(self),
            false => kind.is_indexed().then_some(&LANGUAGES[0]),
        }
    }

    /// Drops an elided French article, and what Turkish appends to a proper noun. Neither crate has PostgreSQL's rule.
    fn without_clitic<'a>(&self, word: &'a str) -> &'a str {
        match (self.name, word.trim_start_matches('\'').split_once('\'')) {
            ("french", Some(("c" | "d" | "j" | "l" | "m" | "n" | "s" | "t" | "qu", rest))) if !rest.is_empty() => rest,
            ("turkish", Some((noun, _))) => noun,
            _ => word,
        }
    }

    /// Normalizes a word into its lexeme. `None` for a stop word.
    ///
    /// Stemming is slow, and a few words make up most of any text, so each thread keeps a direct-mapped cache.
    fn lexeme(&self, word: &str) -> Option<String> {
        const KEPT_WORDS: usize = 1 << 12;
        const MAX_KEPT_BYTES: usize = 32;
        #[derive(Clone)]
        struct Known {
            dictionary: Oid,
            lower: Text,
            lexeme: Option<Text>,
        }
        thread_local!(static RECENT: RefCell<Vec<Option<Known>>> = RefCell::new(vec![None; KEPT_WORDS]));
        let lower = types::DefaultCollation::current().lower(word);
        if self.stemmer.is_none() || lower.len() > MAX_KEPT_BYTES {
            return self.lexeme_of_lower_case(lower);
        }
        RECENT.with_borrow_mut(|recent| {
            match &mut recent[FixedState::default().hash_one(&lower) as usize % KEPT_WORDS] {
                Some(known) if known.dictionary == self.dictionary && *known.lower == *lower => {
                    let mut lexeme = lower;
                    known.lexeme.as_deref()?.clone_into(&mut lexeme);
                    Some(lexeme)
                }
                slot => {
                    let (key, lexeme) = (Text::from(&*lower), self.lexeme_of_lower_case(lower));
                    *slot = Some(Known {
                        dictionary: self.dictionary,
                        lower: key,
                        lexeme: lexeme.as_deref().map(Text::from),
                    });
                    lexeme
                }
            }
        })
    }

    fn lexeme_of_lower_case(&self, lower: String) -> Option<String> {
        const MAX_STEMMED_BYTES: usize = 1000;
        let stop_words = self.stop_words.get_or_init(|| {
            let &(_, extra, lacking) = AMENDMENTS.iter().find(|it| Some(it.0) == self.code).unwrap_or(&("", "", ""));
            let is_kept = |word: &&str| !word.contains('\'') && extra.split(' ').all(|it| it != *word);
            self.code.into_iter().flat_map(stop_words::get).copied().filter(is_kept).chain(lacking.split(' ')).collect()
        });
        if lower.is_empty() || stop_words.contains(&*lower) {
            return None;
        }
        let word = self.without_clitic(&lower);
        let stem = match self.stemmer {
            _ if lower.len() > MAX_STEMMED_BYTES => return Some(lower),
            Some(Current(algorithm)) => frostem::Stemmer::new(algorithm).stem(word),
            Some(Older(stem)) => stem(word),
            None => return Some(lower),
        };
        // A word that is nothing but suffixes stands for itself.
        Some(if stem.is_empty() { lower } else { stem.into_owned() })
    }

    /// Every token, the blanks too. One that is too long counts as a blank.
    pub(crate) fn words<'a>(&'static self, text: &'a str) -> impl Iterator<Item = Word<'a>> {
        tokens::split(text).scan(0, |position, (kind, text)| {
            let dictionary = if text.len() <= MAX_LEXEME_BYTES { self.for_kind(kind) } else { None };
            *position += usize::from(dictionary.is_some());
            Some(Word { kind, text, position: *position, lexeme: dictionary.and_then(|it| it.lexeme(text)) })
        })
    }
}

fn lexemes(lexeme: Option<String>) -> Array {
    Array::new(Type::TEXT.def(), lexeme.into_iter().map(Value::from).collect())
}

fn require_parser(is_known: bool) -> Result<()> {
    if !is_known {
        bail!(UNDEFINED_OBJECT, "text search parser does not exist");
    }
    Ok(())
}

fn records(ty: Type, rows: impl Iterator<Item = Vec<Value>>) -> Result<functions::Rows> {
    let records = types::cost::collect_values(rows.map(|values| Ok(Record { def: ty.def(), values }.into())))?;
    Ok(Box::new(records.into_iter().map(Ok)))
}

fn token_types(ty: Type) -> Result<functions::Rows> {
    records(
        ty,
        TokenKind::ALL
            .into_iter()
            .map(|(kind, alias, description)| vec![(kind as i32).into(), alias.into(), description.into()]),
    )
}

fn parsed(ty: Type, text: &str) -> Result<functions::Rows> {
    records(ty, tokens::split(text).map(|(kind, token)| vec![(kind as i32).into(), token.into()]))
}

fn debugged(ty: Type, language: &'static Language, text: &str) -> Result<functions::Rows> {
    let row = |word: Word| {
        let (_, alias, description) = TokenKind::ALL[word.kind as usize - 1];
        let dictionary = language.for_kind(word.kind).map(|it| it.dictionary);
        let dictionaries = Array::new(Type::REGDICTIONARY.def(), dictionary.into_iter().map(Value::from).collect());
        vec![
            alias.into(),
            description.into(),
            word.text.into(),
            dictionaries.into(),
            dictionary.into(),
            dictionary.map(|_| lexemes(word.lexeme)).into(),
        ]
    };
    records(ty, language.words(text).map(row))
}

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "get_current_ts_config" [call] () -> REGCONFIG { Language::current(call.env)?.configuration }
    immutable "ts_lexize" [call] (dictionary: REGDICTIONARY, word: TEXT) -> TEXT_ARRAY {
        match LANGUAGES.iter().find(|language| i64::from(language.dictionary.0) == dictionary) {
            Some(language) => Some(lexemes(language.lexeme(word))),
            None => {
                let plain = functions::functions("unaccent")[0].invoke(call.env, &[&dictionary.into(), &word.into()])?;
                (plain.as_str() != word).then(|| lexemes(Some(plain.as_str().to_owned())))
            }
        }
    }
    stable "ts_token_type" [call] (parser_name: TEXT) -> RECORD ["tokid": INT4, "alias": TEXT, "description": TEXT] rows {
        require_parser(parser_name.trim_start_matches("pg_catalog.") == "default").and_then(|()| token_types(call.result_type))?
    }
    immutable "ts_token_type" [call] (parser_oid: OID) -> RECORD ["tokid": INT4, "alias": TEXT, "description": TEXT] rows {
        require_parser(parser_oid == i64::from(PARSER.0)).and_then(|()| token_types(call.result_type))?
    }
    stable "ts_parse" [call] (parser_name: TEXT, txt: TEXT) -> RECORD ["tokid": INT4, "token": TEXT] rows {
        require_parser(parser_name.trim_start_matches("pg_catalog.") == "default").and_then(|()| parsed(call.result_type, txt))?
    }
    immutable "ts_parse" [call] (parser_oid: OID, txt: TEXT) -> RECORD ["tokid": INT4, "token": TEXT] rows {
        require_parser(parser_oid == i64::from(PARSER.0)).and_then(|()| parsed(call.result_type, txt))?
    }
    stable "ts_debug" [call] (config: REGCONFIG, document: TEXT) -> RECORD [
        "alias": TEXT, "description": TEXT, "token": TEXT, "dictionaries": REGDICTIONARY_ARRAY, "dictionary": REGDICTIONARY,
        "lexemes": TEXT_ARRAY
    ] rows { debugged(call.result_type, Language::of(config)?, document)? }
    stable "ts_debug" [call] (document: TEXT) -> RECORD [
        "alias": TEXT, "description": TEXT, "token": TEXT, "dictionaries": REGDICTIONARY_ARRAY, "dictionary": REGDICTIONARY,
        "lexemes": TEXT_ARRAY
    ] rows { debugged(call.result_type, Language::current(call.env)?, document)? }
};

#[cfg(test)]
mod tests {
    use super::*;

    /// Suffixes are what stemmers act on, so each alphabet's letters are tried in every pair, after some common endings.
    #[test]
    fn lexemes_change_only_with_the_version() {
        let alphabets = [
            ("nation generaliz sky organis kitab", "abcdefghijklmnopqrstuvwxyzàáãâäåæçéèêíîïóõöőøúüűșțăışğñß"),
            ("книг красив", "авеийлмнорстухшщыьюяё"),
            ("άνθρωπ", "αεηιοουωςσνμτάέήίόώ"),
            ("الكتاب", "اتكمنهوية"),
            ("புத்தக", "கமளைில்ு"),
        ];
        let mut words = Vec::new();
        for (roots, letters) in alphabets {
            for root in roots.split(' ') {
                for first in letters.chars() {
                    words.extend(letters.chars().map(|second| format!("{root}{first}{second}")));
                    words.extend(
                        ["ing", "tion", "ment", "ness", "heit", "mente"].map(|end| format!("{root}{first}{end}")),
                    );
                }
            }
        }
        let mut lexemes = Vec::new();
        for language in &LANGUAGES {
            let stop_words = language.code.into_iter().flat_map(stop_words::get).map(|word| word.to_string());
            for word in &Vec::from_iter(words.iter().cloned().chain(stop_words)) {
                lexemes.push(language.lexeme(word).unwrap_or_else(|| format!("stop {word}")));
            }
        }
        assert_eq!(
            (types::versions::STEMMER, types::versions::fingerprint(lexemes)),
            ("snowball 2025-02", 15967816900233805189)
        );
    }
}
