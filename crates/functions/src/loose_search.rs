//! Finds one text in another under a nondeterministic collation, where texts of different lengths can be equal.
//!
//! If accents are ignored, "co" is found in "côte" as two characters, or as three if the accent is one of its own. So each
//! substring has to be compared. PostgreSQL tries every end for each start. Here a substring is given up at its first
//! [base letter](types::base_letters) that is not the needle's. Where those are not known, it is given up once it has more letters
//! than the needle's sort key could stand for. Both keep a search linear in the text, except in a long run of characters that the
//! collation ignores, such as leading zeros or shifted punctuation. Every substring of such a run may have to be compared.

use std::cell::OnceCell;
use std::ops::Range;

use base::Result;
use types::base_letters::{BaseLetter, BaseLetters};
use types::{Collation, Derivation};
use unicode_normalization::char::is_combining_mark;

use crate::Call;

/// The call's collation, if that is nondeterministic. Under any other, bytes can be compared.
#[inline]
pub(crate) fn loose_collation(call: &Call) -> Result<Option<Collation>> {
    Ok(match call.arg_types[0].derivation() {
        Derivation::Default => None,
        derived => derived.require("string comparison")?.filter(|collation| !collation.spec().deterministic),
    })
}

pub(crate) struct Needle<'a> {
    text: &'a str,
    collation: Collation,
    /// The collation's table, with the needle's own base letters, if those are all known.
    spelling: Option<(&'static BaseLetters, Vec<BaseLetter>)>,
    sort_key_len: OnceCell<usize>,
}

impl<'a> Needle<'a> {
    pub fn new(text: &'a str, collation: Collation) -> Needle<'a> {
        let spelling = collation.base_letters().and_then(|table| {
            let letters = text.char_indices().map(|(at, _)| table.first(&text[at..]));
            let letters = letters.filter(|&it| it != Some(BaseLetter::Ignored));
            // Leading zeros let numbers of any two lengths be equal.
            Some((table, letters.map(|it| it.filter(|&it| it != BaseLetter::Digit)).collect::<Option<_>>()?))
        });
        Needle { text, collation, spelling, sort_key_len: OnceCell::new() }
    }

    /// The length of the shortest start of `text` that may match, or `None` if none can. With it, whether a match must end before
    /// the next base letter.
    fn least_len(&self, text: &str) -> Option<(usize, bool)> {
        let Some((table, spelling)) = &self.spelling else { return Some((0, false)) };
        let (mut wanted, mut chars) = (&spelling[..], text.chars());
        while let [next, rest @ ..] = wanted {
            match table.first(chars.as_str()) {
                None if !chars.as_str().is_empty() => break,
                Some(BaseLetter::Ignored) => {}
                found if found == Some(*next) => wanted = rest,
                _ => return None,
            }
            chars.next();
        }
        Some((text.len() - chars.as_str().len(), wanted.is_empty()))
    }

    /// Whether a character is sure to add to a sort key. What is ignored does not, nor a number's leading zero.
    fn counts(&self, c: char) -> bool {
        let is_ignored = || self.collation.equates(&format!("{c}1"), "1");
        !is_combining_mark(c) && (c.is_lowercase() || c.is_uppercase() || !is_ignored())
    }

    /// No match has more characters that count.
    fn max_letters(&self) -> usize {
        /// Equal texts have the same sort key, and no contraction packs more characters than this into a byte of it.
        const MAX_LETTERS_PER_BYTE: usize = 3;
        MAX_LETTERS_PER_BYTE * self.sort_key_len.get_or_init(|| self.collation.sort_key(self.text).len())
    }

    pub fn equals(&self, text: &str) -> bool {
        self.least_len(text).is_some() && self.collation.equates(text, self.text)
    }

    /// Passes the end of each match that begins at `start` to `found`, the shortest first, for as long as that returns true.
    pub fn ends(&self, text: &str, start: usize, mut found: impl FnMut(usize) -> bool) -> Result<()> {
        runtime::yield_point()?;
        let Some((len, is_spelled)) = self.least_len(&text[start..]) else { return Ok(()) };
        let (mut end, mut letters) = (start + len, 0);
        while end == start || !self.collation.equates(&text[start..end], self.text) || found(end) {
            runtime::yield_point()?;
            let Some(c) = text[end..].chars().next() else { break };
            let next = self.spelling.as_ref().and_then(|(table, _)| table.first(&text[end..]));
            if is_spelled && matches!(next, Some(BaseLetter::Number(_) | BaseLetter::Digit)) {
                break;
            }
            letters += usize::from(self.counts(c));
            if letters > self.max_letters() {
                break;
            }
            end += c.len_utf8();
        }
        Ok(())
    }

    /// The first match from `from` on, at its longest, so that it takes the accents after it along. It is never empty.
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        for (offset, _) in text[from..].char_indices() {
            let mut longest = None;
            self.ends(text, from + offset, |end| {
                longest = Some(end);
                true
            })?;
            if let Some(end) = longest {
                return Ok(Some(from + offset..end));
            }
        }
        Ok(None)
    }

    /// The pieces of a text between the matches. An empty needle does not split.
    pub fn split<'t>(&self, text: &'t str) -> Result<Vec<&'t str>> {
        let (mut pieces, mut from) = (Vec::new(), 0);
        while !self.text.is_empty()
            && let Some(found) = self.find(text, from)?
        {
            pieces.push(&text[from..found.start]);
            types::check_size(size_of_val(&pieces[..]))?;
            from = found.end;
        }
        pieces.push(&text[from..]);
        Ok(pieces)
    }
}
