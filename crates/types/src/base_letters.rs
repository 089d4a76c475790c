//! The base letter of each Latin, Greek and Cyrillic character under a collation: `a`, `A` and `ä` have the same one.
//!
//! That is the character's *primary weight*. Texts that a collation takes for equal have the same primary weights, so a search can
//! rule most substrings out by this table, and need not ask ICU. It is learned from the sort keys of single characters.

use std::collections::BTreeMap;

/// The languages in which no letters join to one, as `ch` does in Czech.
pub(crate) const LANGUAGES: [&str; 13] =
    ["und", "de", "en", "es", "fi", "fr", "it", "nl", "pl", "pt", "ru", "sv", "tr"];

const END: char = '\u{530}';
const LEVEL_SEPARATOR: u8 = 0x01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseLetter {
    /// It has no primary weight.
    Ignored,
    Number(u16),
    /// Part of a number, under a collation that reads those whole. It equals no letter.
    Digit,
}

pub struct BaseLetters(Vec<Option<BaseLetter>>);

impl BaseLetters {
    pub(crate) fn learn(sort_key: impl Fn(&str) -> Vec<u8>) -> BaseLetters {
        let primary = |text: &str| Vec::from_iter(sort_key(text).into_iter().take_while(|&it| it != LEVEL_SEPARATOR));
        let reads_numbers = primary("01") == primary("1");
        let weights = Vec::from_iter(('\0'..END).map(|c| primary(c.encode_utf8(&mut [0; 4]))));
        let numbers: BTreeMap<&[u8], u16> = weights.iter().map(Vec::as_slice).zip(0..).collect();
        let base_letter = |(c, weight): (char, &Vec<u8>)| {
            if reads_numbers && c.is_ascii_digit() {
                return Some(BaseLetter::Digit);
            }
            // Marks and middle dots join the letter before them, and digits may join one another.
            let joins = unicode_normalization::char::is_combining_mark(c)
                || matches!(c, '\u{B7}' | '\u{387}')
                || (reads_numbers && c.is_numeric());
            // No weight starts with another, so this is two letters, as `ß` is.
            let expands = (1..weight.len()).any(|len| numbers.contains_key(&weight[..len]));
            let known = if weight.is_empty() { BaseLetter::Ignored } else { BaseLetter::Number(numbers[&weight[..]]) };
            (!joins && !expands).then_some(known)
        };
        BaseLetters(('\0'..END).zip(&weights).map(base_letter).collect())
    }

    /// The base letter that a text starts with. `None` if the table cannot tell, which the next character has a say in.
    #[inline]
    pub fn first(&self, text: &str) -> Option<BaseLetter> {
        let mut known = text.chars().map(|c| self.0.get(c as usize).copied().flatten());
        let first = known.next()?;
        if known.next() == Some(None) { None } else { first }
    }
}
