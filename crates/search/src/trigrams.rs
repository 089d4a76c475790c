//! Trigram matching, as in `pg_trgm`: a text is the set of its runs of three characters.
//!
//! Each word is put in lower case, with two blanks before it and one after: "Cat" gives "  c", " ca", "cat" and "at ". The
//! similarity of two texts is the Jaccard index of their sets. "cat" and "cats" share 3 of 6 trigrams, which is 0.5.

use base::Result;
use types::{Ctype, Env};

pub type Trigram = [char; 3];

const BATCH_TRIGRAMS: usize = 4096;
const DOT_ABOVE: char = '\u{307}';

fn padded(word: &str, [at_start, at_end]: [bool; 2]) -> impl Iterator<Item = Trigram> {
    let blanks = |count| std::iter::repeat_n(' ', count);
    let lower = word.chars().map(|c| Ctype::Simple.lower_char(c));
    let chars = blanks(2 * usize::from(at_start)).chain(lower).chain(blanks(at_end.into()));
    let windows = chars.scan([' '; 3], |window, c| {
        *window = [window[1], window[2], c];
        Some(*window)
    });
    windows.skip(2)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// A text's trigrams in the order in which they occur, with repeats.
fn in_order(text: &str) -> impl Iterator<Item = Trigram> {
    words(text).flat_map(|word| padded(word, [true; 2]))
}

fn distinct(mut trigrams: Vec<Trigram>) -> Vec<Trigram> {
    // Numbers sort several times faster.
    let mut packed = Vec::from_iter(trigrams.drain(..).map(|it| it.iter().fold(0, |n, &c| n << 21 | u64::from(c))));
    packed.sort_unstable();
    packed.dedup();
    let unpack = |n: u64| char::from_u32(n as u32 & 0x1F_FFFF).expect("it was a character");
    trigrams.extend(packed.into_iter().map(|n| [n >> 42, n >> 21, n].map(unpack)));
    trigrams
}

/// A text's trigrams, sorted and without duplicates.
pub fn of(text: &str) -> Result<Vec<Trigram>> {
    let (mut found, mut room) = (Vec::new(), BATCH_TRIGRAMS);
    for trigram in in_order(text) {
        runtime::yield_point()?;
        // A long text repeats itself, so the repeats are dropped as they pile up.
        if found.len() == room {
            found = distinct(found);
            room = BATCH_TRIGRAMS + 2 * found.len();
            types::check_size(room * size_of::<Trigram>())?;
        }
        found.push(trigram);
    }
    Ok(distinct(found))
}

/// One letter for all that are the same but for case, under any collation. An index holds trigrams of these, so that it
/// serves ILIKE and `~*` whatever their collation.
pub(crate) fn caseless(c: char) -> char {
    match c {
        _ if c.is_ascii() => c.to_ascii_lowercase(),
        // In Lithuanian, the lower case of their capitals is an i with combining marks.
        'ì' | 'í' | 'ĩ' => 'i',
        _ => Ctype::Simple.lower_char(Ctype::Simple.upper_char(c)),
    }
}

/// The trigrams that an index holds for a text: [caseless], sorted and without duplicates.
pub(crate) fn indexed(text: &str) -> Vec<Trigram> {
    let mut trigrams = Vec::with_capacity(text.len() + 1);
    in_order(text).for_each(|trigram| trigrams.push(trigram));
    // In Turkish, I and a combining dot are together lowered to i, which joins the words on either side.
    if text.contains(DOT_ABOVE) {
        trigrams.extend(in_order(&text.replace(DOT_ABOVE, "")));
    }
    if !text.is_ascii() {
        trigrams.iter_mut().for_each(|trigram| *trigram = trigram.map(caseless));
    }
    distinct(trigrams)
}

/// The trigrams that every text matching a pattern has, with or without regard to case. `None` in the pattern is a wildcard.
fn of_pattern(pattern: impl Iterator<Item = Option<char>>) -> Vec<Trigram> {
    // Changing case can add combining marks, so neither a mark nor a letter that gains one says what the text has there.
    let pattern = pattern.map(|item| item.filter(|c| !matches!(c, '\u{300}'..='\u{36F}' | 'İ' | 'Ì' | 'Í' | 'Ĩ')));
    let mut found = Vec::new();
    let mut word = String::new();
    let mut at_start = true;
    for item in pattern.chain([Some(' ')]) {
        match item {
            Some(c) if c.is_alphanumeric() => word.push(c),
            _ => {
                if !word.is_empty() {
                    found.extend(padded(&word, [at_start, item.is_some()]));
                }
                word.clear();
                at_start = item.is_some();
            }
        }
    }
    distinct(found)
}

pub(crate) fn of_like(pattern: &str) -> Vec<Trigram> {
    let mut chars = pattern.chars();
    of_pattern(std::iter::from_fn(|| match chars.next()? {
        '%' | '_' => Some(None),
        '\\' => Some(chars.next()),
        c => Some(Some(c)),
    }))
}

/// Nothing is known of a regular expression that has more than plain characters, dots, anchors and repeats.
pub(crate) fn of_regex(pattern: &str) -> Vec<Trigram> {
    if pattern.contains(['|', '(', '[', '{', '\\']) || pattern.starts_with("***") {
        return Vec::new();
    }
    let chars = Vec::from_iter(pattern.chars());
    let item = |at: usize| {
        Some(chars[at])
            .filter(|c| !".*+?^$".contains(*c) && !chars.get(at + 1).is_some_and(|next| "*?+".contains(*next)))
    };
    of_pattern([None].into_iter().chain((0..chars.len()).map(item)).chain([None]))
}

fn jaccard(common: usize, a: usize, b: usize) -> f32 {
    if common == 0 { 0.0 } else { common as f32 / (a + b - common) as f32 }
}

pub fn similarity(a: &str, b: &str) -> Result<f32> {
    let (a, b) = (of(a)?, of(b)?);
    Ok(jaccard(a.iter().filter(|trigram| b.binary_search(trigram).is_ok()).count(), a.len(), b.len()))
}

/// One trigram of the text that [`word_similarity`] searches.
struct Occurrence {
    /// Its index among the text's distinct trigrams.
    id: usize,
    is_sought: bool,
    /// Whether a stretch may start, and end, with it.
    may_start: bool,
    may_end: bool,
}

/// The greatest similarity of `sought` to a stretch of `text`. If `is_strict`, that must be of whole words.
pub fn word_similarity(sought: &str, text: &str, is_strict: bool, env: &dyn Env) -> Result<f32> {
    let (sought, all) = (of(sought)?, of(text)?);
    // Each trigram of the text, in order.
    let mut sequence = Vec::<Occurrence>::new();
    for word in words(text) {
        for (at, trigram) in padded(word, [true; 2]).enumerate() {
            env.yield_point()?;
            types::check_size(size_of_val(&sequence[..]))?;
            let is_sought = sought.binary_search(&trigram).is_ok();
            sequence.push(Occurrence {
                id: all.partition_point(|other| *other < trigram),
                is_sought,
                may_start: if is_strict { at == 0 } else { is_sought },
                may_end: if is_strict { trigram[2] == ' ' } else { is_sought },
            });
        }
    }
    let (mut best, mut seen_from) = (0.0f32, vec![usize::MAX; all.len()]);
    for start in (0..sequence.len()).filter(|&start| sequence[start].may_start) {
        let (mut common, mut count) = (0, 0);
        for &Occurrence { id, is_sought, may_end, .. } in &sequence[start..] {
            runtime::yield_point()?;
            if std::mem::replace(&mut seen_from[id], start) != start {
                (common, count) = (common + usize::from(is_sought), count + 1);
            }
            if may_end {
                best = best.max(jaccard(common, sought.len(), count));
            }
            if jaccard(sought.len(), sought.len(), sought.len() + count - common) <= best {
                break;
            }
        }
    }
    Ok(best)
}

/// The similarity thresholds of the `%`, `%>` and `%>>` operators.
#[derive(Clone, Copy)]
pub enum Threshold {
    Whole,
    Word,
    StrictWord,
}

impl Threshold {
    pub fn setting(self) -> &'static str {
        [
            "pg_trgm.similarity_threshold",
            "pg_trgm.word_similarity_threshold",
            "pg_trgm.strict_word_similarity_threshold",
        ][self as usize]
    }

    pub fn get(self, env: &dyn Env) -> f64 {
        env.setting(self.setting()).and_then(|text| text.parse().ok()).unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use types::letters::Case;
    use types::{Collation, EpochGuard};

    use super::*;

    fn assert_found(text: &str, pattern: &str, needed: Vec<Trigram>) {
        let held = BTreeSet::from_iter(indexed(text));
        let lacking = needed.iter().find(|trigram| !held.contains(&trigram.map(caseless)));
        assert_eq!(lacking, None, "an index would lose {text:?} for the pattern {pattern:?}");
    }

    #[test]
    fn an_index_finds_whatever_matches_without_regard_to_case() {
        let _epoch_guard = EpochGuard::take();
        let cased =
            ('\u{1}'..='\u{1FFFF}').filter(|c| c.to_lowercase().chain(c.to_uppercase()).any(|other| other != *c));
        let with_marks =
            ["I\u{307}", "I\u{300}", "J\u{301}", "Į\u{303}", "I\u{323}\u{307}", "İ\u{301}", "I\u{345}\u{307}"];
        let pieces = Vec::from_iter(cased.map(String::from).chain(with_marks.map(String::from)));
        for name in ["C", "pg_c_utf8", "pg_unicode_fast", "tr-x-icu", "lt-x-icu", "el-x-icu"] {
            let collation = Collation::new(Collation::builtin(name).unwrap()).unwrap();
            let mut by_lower_case = std::collections::BTreeMap::<String, BTreeSet<String>>::new();
            for text in pieces.iter().flat_map(|piece| [format!("ab{piece}cd"), format!("{piece}b a{piece}")]) {
                let lower = collation.convert(Case::Lower, &text);
                by_lower_case.entry(lower.clone()).or_default().extend([text, lower]);
            }
            for alike in by_lower_case.values() {
                for text in alike {
                    for pattern in alike {
                        assert_found(text, pattern, of_like(pattern));
                    }
                }
            }
        }
        for c in pieces.iter().filter_map(|piece| piece.parse::<char>().ok()) {
            for other in [Ctype::Simple.lower_char(c), Ctype::Simple.upper_char(c)] {
                let pattern = format!("ab{c}cd");
                assert_found(&format!("ab{other}cd"), &pattern, of_regex(&pattern));
            }
        }
    }
}
