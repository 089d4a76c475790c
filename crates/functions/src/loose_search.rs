//! Finds one text in another under a nondeterministic collation, where texts of different lengths can be equal.
//!
//! If accents are ignored, "co" is found in "côte" as two characters, or as three if the accent is one of its own. So each
//! substring has to be compared. PostgreSQL tries every end for each start. Here the ends stop where a substring has more
//! letters than the needle's sort key could stand for, which keeps a search linear in the text.

use std::ops::Range;

use base::Result;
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
    /// No match has more characters that count.
    max_letters: usize,
}

impl<'a> Needle<'a> {
    pub fn new(text: &'a str, collation: Collation) -> Needle<'a> {
        /// Equal texts have the same sort key, and no contraction packs more characters than this into a byte of it.
        const MAX_LETTERS_PER_BYTE: usize = 3;
        Needle { text, collation, max_letters: MAX_LETTERS_PER_BYTE * collation.sort_key(text).len() }
    }

    /// Whether a character is sure to add to a sort key. What is ignored does not, nor a number's leading zero.
    fn counts(&self, c: char) -> bool {
        let mut followed = [b'1'; 5];
        let len = c.encode_utf8(&mut followed).len();
        let is_ignored = || str::from_utf8(&followed[..=len]).is_ok_and(|text| self.collation.equates(text, "1"));
        c.is_ascii_alphabetic() || !(is_combining_mark(c) || is_ignored())
    }

    /// Passes the end of each match that begins at `start` to `found`, the shortest first, for as long as that returns true.
    pub fn ends(&self, text: &str, start: usize, mut found: impl FnMut(usize) -> bool) -> Result<()> {
        let mut letters = 0;
        for (offset, c) in text[start..].char_indices() {
            runtime::yield_point()?;
            letters += usize::from(self.counts(c));
            let end = start + offset + c.len_utf8();
            if letters > self.max_letters || (self.collation.equates(&text[start..end], self.text) && !found(end)) {
                break;
            }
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
