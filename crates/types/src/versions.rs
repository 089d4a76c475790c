//! The versions of the outside tables that shape index keys, and of the hash that places rows in partitions.
//!
//! An index that was built under another version may be in the wrong order, and must be built again. The test here fails
//! when a new release of a crate or of the compiler changes keys and leaves the version as it is.

use std::sync::LazyLock;

use crate::{Order, Type, oid};

/// The version of ICU's sort keys and its languages' rules for case. Change it whenever they change.
pub const COLLATOR: &str = "icu4x 2.4, cldr 49";
/// The version of the stemmers, the stop words and `unaccent`. `search` has the test. Change it whenever lexemes change.
pub const STEMMER: &str = "snowball 2025-02, unaccent 2";

/// The name of each table, and its version.
pub fn key_versions() -> &'static [(&'static str, &'static str)] {
    static UNICODE: LazyLock<String> = LazyLock::new(unicode);
    static ALL: LazyLock<[(&str, &str); 3]> =
        LazyLock::new(|| [("collator", COLLATOR), ("Unicode tables", &UNICODE), ("stemmer", STEMMER)]);
    &*ALL
}

/// The version of the tables of case, character classes, normal forms and word breaks: the compiler's, and three crates'.
fn unicode() -> String {
    let (std, classes, forms) =
        (char::UNICODE_VERSION, unicode_properties::UNICODE_VERSION, unicode_normalization::UNICODE_VERSION);
    let words = unicode_segmentation::UNICODE_VERSION;
    format!(
        "std {}.{}, classes {}.{}, forms {}.{}, words {}.{}",
        std.0, std.1, classes.0, classes.1, forms.0, forms.1, words.0, words.1
    )
}

/// The hash that placed the rows of a table's hash partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HashVersion {
    /// It agreed with PostgreSQL only on numbers, times, strings and arrays of those.
    #[default]
    Format1,
    Current,
}

impl HashVersion {
    /// Whether some value of the type has another hash now.
    pub fn is_outdated_for(self, ty: Type) -> bool {
        let ty = ty.base();
        let has_changed = matches!(ty.def().order, Order::Jsonb | Order::Range | Order::Record)
            || matches!(
                ty.oid,
                oid::CHAR
                    | oid::TID
                    | oid::TIMETZ
                    | oid::MACADDR
                    | oid::MACADDR8
                    | oid::INET
                    | oid::CIDR
                    | oid::OIDVECTOR
            );
        self != HashVersion::Current
            && (has_changed || ty.element().or(ty.range()).is_some_and(|item| self.is_outdated_for(item)))
    }
}

/// FNV-1a, for tests that notice a change in many bytes at once.
#[doc(hidden)]
pub fn fingerprint(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> u64 {
    let mut hash = 0xCBF2_9CE4_8422_2325u64;
    for piece in pieces {
        for &byte in piece.as_ref().iter().chain(&[0xFF]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
        }
    }
    hash
}

#[cfg(test)]
mod tests {
    use unicode_normalization::UnicodeNormalization;
    use unicode_properties::UnicodeGeneralCategory;
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;
    use crate::letters::Case;
    use crate::{Collation, CollationSpec, Ctype, EpochGuard};

    const CASES: [Case; 4] = [Case::Lower, Case::Upper, Case::Title, Case::Folded];

    /// Every character up to `last`, in runs, so that contractions and context count too.
    fn runs(last: char) -> Vec<String> {
        Vec::from_iter('\u{1}'..=last).chunks(16).map(String::from_iter).collect()
    }

    #[test]
    fn sort_keys_change_only_with_the_version() {
        let _epoch_guard = EpochGuard::take();
        let tailored = ["ar", "cs", "da", "de-u-co-phonebk", "el", "es", "fr-CA", "hu", "ja", "ko", "lt", "nl", "pl"];
        let others = ["ru", "sv", "th", "tr", "vi", "zh", "und-u-kn-true", "und-u-ka-shifted", "und-u-ks-level1"];
        let (all, some) = (runs('\u{1FFFF}'), runs('\u{5000}'));
        let mut keys = Vec::new();
        for locale in ["und"].into_iter().chain(tailored).chain(others) {
            let spec = CollationSpec { locale: locale.into(), ..Collation::builtin("unicode").unwrap() };
            let collation = Collation::new(spec).unwrap();
            keys.extend((if locale == "und" { &all } else { &some }).iter().map(|text| collation.sort_key(text)));
            if matches!(locale, "el" | "lt" | "nl" | "tr") {
                for case in [Case::Lower, Case::Upper] {
                    keys.extend(some.iter().map(|text| collation.convert(case, text).into_bytes()));
                }
            }
        }
        assert_eq!((COLLATOR, fingerprint(keys)), ("icu4x 2.4, cldr 49", 2347537646773488515));
    }

    #[test]
    fn unicode_tables_change_only_with_the_version() {
        let mut facts = Vec::new();
        for text in runs('\u{1FFFF}') {
            for case in CASES {
                facts.extend([Ctype::Simple, Ctype::Full].map(|letters| letters.convert(case, &text)));
            }
            facts.extend(text.split_word_bounds().map(str::to_owned));
            facts.extend([text.nfc().collect(), text.nfkd().collect()]);
            facts.push(text.chars().map(|c| format!("{:?}{}", c.general_category(), c.is_alphanumeric())).collect());
        }
        // Another compiler may bring another version, of which nothing is recorded.
        if unicode() == "std 17.0, classes 18.0, forms 18.0, words 18.0" {
            assert_eq!(fingerprint(facts), 1248560008318262750);
        }
    }
}
