//! The languages of text search: their stemmers and their stop words. Each is a built-in configuration and its dictionary.
//!
//! The stems are PostgreSQL 18's, which took Snowball's rules between two of its releases. So a language comes from `frostem`
//! if Snowball has not changed it since, and else from `tantivy-stemmers`, which is of that time.

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use base::Oid;
use foldhash::HashSet;
use foldhash::fast::FixedState;
use frostem::Algorithm;
use tantivy_stemmers::algorithms as older;
use types::Text;

use crate::tokens::TokenKind;
use Stemmer::{Current, Older};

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

pub static LANGUAGES: [Language; 30] = [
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
    stemmed("nepali", 28, Current(Algorithm::Nepali), Some("ne")),
];

/// Porter's first stemmer for English. Only a user's dictionary can have it.
pub(crate) static PORTER: Language = stemmed("porter", 29, Current(Algorithm::Porter), None);

/// How PostgreSQL's stop words differ from the crate's, contractions aside: the language, the words to remove, and those to
/// add.
const AMENDMENTS: [(&str, &str, &str); 7] = [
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
    (
        "ne",
        "अन्यत्र अरुलाई आजको आफूलाई उनको उनले उहालाई कसैले कहाँबाट कहिलेकाहीं गए गरि गरी गरेका गरेको गरेर गरौं गर्छ \
         गर्छु गर्दै गर्न गर्नु गर्नुपर्छ गर्ने गैर जसको जसबाट जसमा जसलाई जसले जस्तै तपाईको तिनिहरुलाई तिनीहरुको \
         तिनीहरू बीचमा भएको भन भने भन्छन् भन्छु भन्दा भन्नुभयो भन्ने मलाई यसको यसपछि यसबाहेक यहाँसम्म सबैलाई हुन हुने \
         हुन् हो",
        "अगाडि अरू अर्का अर्की अर्ब अलिकति असार आइतवार आज आठ आश्विन उन उही एकै कति कत्रा कत्री कत्रो करोड कस कस्ता \
         कस्ती कस्तो कहिल्यै कहीं कार्तिक कुन केहि खर्ब चाँडै चैत चौथो छौँ जति जत्रा जत्री जत्रो जस जस्ता जस्ती जेठ \
         जोसुकै तपाईं तापनि तिन त्यसकारण त्यसपछि त्यसमा त्यसैले थिएनन् थोरै दस देख देख्न दोश्रो पर्सी पौष प्रत्येक \
         प्रथम फागुन फेरि बन्द बन्न बाटो बिहिवार बुधवार भदौ भोलि भोली मंसिर मङ्गलवार महिना माघ यत्ति यत्रा यत्री यत्रो \
         यस्ता यस्ती यिन यिनी लाख वरिपरि वर्ष वाहेक विरुद्ध विशेष वैशाख शनिवार शुक्रवार सँग सँगै सधैं सय साउन सुन्ना \
         सोध्न सोमवार हजार हप्ता हामी हाम्रो हिजो होला होस्",
    ),
];

impl Language {
    pub fn named(name: &str) -> Option<&'static Language> {
        LANGUAGES.iter().find(|language| language.name == name)
    }

    pub fn has_stemmer(&self) -> bool {
        self.stemmer.is_some()
    }

    pub fn has_stop_words(&self) -> bool {
        self.code.is_some()
    }

    pub fn dictionary_name(&self) -> String {
        format!("{}{}", self.name, if self.stemmer.is_some() { "_stem" } else { "" })
    }

    /// The language whose dictionary handles tokens of this kind. `None` if they are not indexed.
    pub fn for_kind(&'static self, kind: TokenKind) -> Option<&'static Language> {
        let is_ascii = matches!(kind, TokenKind::AsciiWord | TokenKind::AsciiPart | TokenKind::AsciiCompound);
        match kind.is_stemmed() {
            true if is_ascii && matches!(self.name, "hindi" | "russian") => Language::named("english"),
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

    /// Normalizes a word into its lexeme. `None` for a stop word of the language `stop_list`.
    ///
    /// Stemming is slow, and a few words make up most of any text, so each thread keeps a direct-mapped cache.
    pub(crate) fn lexeme(&self, word: &str, stop_list: &Language) -> Option<String> {
        const KEPT_WORDS: usize = 1 << 12;
        const MAX_KEPT_BYTES: usize = 32;
        #[derive(Clone)]
        struct Known {
            languages: [Oid; 2],
            lower: Text,
            lexeme: Option<Text>,
        }
        thread_local!(static RECENT: RefCell<Vec<Option<Known>>> = RefCell::new(vec![None; KEPT_WORDS]));
        let lower = types::DefaultCollation::current().lower(word);
        if self.stemmer.is_none() || lower.len() > MAX_KEPT_BYTES {
            return self.lexeme_of_lower_case(lower, stop_list);
        }
        let languages = [self.dictionary, stop_list.dictionary];
        RECENT.with_borrow_mut(|recent| {
            match &mut recent[FixedState::default().hash_one(&lower) as usize % KEPT_WORDS] {
                Some(known) if known.languages == languages && *known.lower == *lower => {
                    let mut lexeme = lower;
                    known.lexeme.as_deref()?.clone_into(&mut lexeme);
                    Some(lexeme)
                }
                slot => {
                    let (key, lexeme) = (Text::from(&*lower), self.lexeme_of_lower_case(lower, stop_list));
                    *slot = Some(Known { languages, lower: key, lexeme: lexeme.as_deref().map(Text::from) });
                    lexeme
                }
            }
        })
    }

    fn is_stop_word(&self, lower: &str) -> bool {
        let stop_words = self.stop_words.get_or_init(|| {
            let &(_, extra, lacking) = AMENDMENTS.iter().find(|it| Some(it.0) == self.code).unwrap_or(&("", "", ""));
            let is_kept = |word: &&str| !word.contains('\'') && extra.split(' ').all(|it| it != *word);
            self.code.into_iter().flat_map(stop_words::get).copied().filter(is_kept).chain(lacking.split(' ')).collect()
        });
        stop_words.contains(lower)
    }

    fn lexeme_of_lower_case(&self, lower: String, stop_list: &Language) -> Option<String> {
        const MAX_STEMMED_BYTES: usize = 1000;
        if lower.is_empty() || stop_list.is_stop_word(&lower) {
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
}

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
            ("किताब", "हरूलेकोमानछ्"),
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
                lexemes.push(language.lexeme(word, language).unwrap_or_else(|| format!("stop {word}")));
            }
        }
        lexemes.extend(crate::unaccent::unaccented(&String::from_iter('\u{1}'..='\u{1FFFF}')));
        assert_eq!(
            (types::versions::STEMMER, types::versions::fingerprint(lexemes)),
            ("snowball 2025-02, unaccent 2", 10559953057288640752)
        );
    }
}
