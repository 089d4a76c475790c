//! Trigram matching, as in `pg_trgm`: a text is the set of its runs of three characters.
//!
//! Each word is put in lower case, with two blanks before it and one after: "Cat" gives "  c", " ca", "cat" and "at ". The
//! similarity of two texts is the Jaccard index of their sets. "cat" and "cats" share 3 of 6 trigrams, which is 0.5.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use base::Result;
use regexp::Mark;
use smallvec::{SmallVec, smallvec};
use types::{Ctype, Env};

pub type Trigram = [char; 3];

const BATCH_TRIGRAMS: usize = 4096;
const DOT_ABOVE: char = '\u{307}';
/// All that an ASCII character can be in a trigram.
const ALPHABET: &[u8; 37] = b" 0123456789abcdefghijklmnopqrstuvwxyz";
/// Where each ASCII character is in that.
const ALPHABET_POSITIONS: [u8; 128] = {
    let (mut positions, mut position) = ([0; 128], 0);
    while position < ALPHABET.len() {
        positions[ALPHABET[position] as usize] = position as u8;
        positions[ALPHABET[position].to_ascii_uppercase() as usize] = position as u8;
        position += 1;
    }
    positions
};

/// Visits the trigrams of a text in the order in which they occur, with repeats. A `None` in the text is a wildcard, which
/// ends a word without padding it.
#[inline]
fn each_trigram(text: impl Iterator<Item = Option<char>>, mut visit: impl FnMut(Trigram) -> Result<()>) -> Result<()> {
    // No text holds a zero.
    const WILDCARD: char = '\0';
    let mut text = text.fuse();
    let (mut first, mut second, mut has_ended) = (' ', ' ', false);
    while !has_ended {
        let next = match text.next() {
            Some(Some(c)) if c.is_ascii() => ALPHABET[usize::from(ALPHABET_POSITIONS[c as usize])].into(),
            Some(Some(c)) if c.is_alphanumeric() => Ctype::Simple.lower_char(c),
            Some(Some(_)) => ' ',
            Some(None) => WILDCARD,
            None => {
                has_ended = true;
                ' '
            }
        };
        if first != WILDCARD && second != WILDCARD && next != WILDCARD && (second, next) != (' ', ' ') {
            visit([first, second, next])?;
        }
        (first, second) = (if next == ' ' { ' ' } else { second }, next);
    }
    Ok(())
}

/// Appends what [`each_trigram`] visits.
fn collect_trigrams(text: impl Iterator<Item = Option<char>>, found: &mut Vec<Trigram>) {
    let pushed = each_trigram(text, |trigram| {
        found.push(trigram);
        Ok(())
    });
    pushed.expect("pushing does not fail");
}

/// A number that compares as the trigram does.
#[inline]
fn pack([a, b, c]: Trigram) -> u64 {
    u64::from(a) << 42 | u64::from(b) << 21 | u64::from(c)
}

fn distinct(mut trigrams: Vec<Trigram>) -> Vec<Trigram> {
    // Numbers sort several times faster.
    let mut packed = Vec::from_iter(trigrams.drain(..).map(pack));
    packed.sort_unstable();
    packed.dedup();
    let unpack = |n: u64| char::from_u32(n as u32 & 0x1F_FFFF).expect("it was a character");
    trigrams.extend(packed.into_iter().map(|n| [n >> 42, n >> 21, n].map(unpack)));
    trigrams
}

/// A text's trigrams, sorted and without duplicates.
pub fn of(text: &str) -> Result<Vec<Trigram>> {
    let (mut found, mut room) = (Vec::new(), BATCH_TRIGRAMS);
    each_trigram(text.chars().map(Some), |trigram| {
        runtime::yield_point()?;
        // A long text repeats itself, so the repeats are dropped as they pile up.
        if found.len() == room {
            found = distinct(std::mem::take(&mut found));
            room = BATCH_TRIGRAMS + 2 * found.len();
            types::check_size(room * size_of::<Trigram>())?;
        }
        found.push(trigram);
        Ok(())
    })?;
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
    collect_trigrams(text.chars().map(Some), &mut trigrams);
    // In Turkish, I and a combining dot are together lowered to i, which joins the words on either side.
    if text.contains(DOT_ABOVE) {
        collect_trigrams(text.chars().filter(|&c| c != DOT_ABOVE).map(Some), &mut trigrams);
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
    collect_trigrams(pattern, &mut found);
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

/// Sets of trigrams, such that every text matching a regular expression has all of at least one set.
pub(crate) fn of_regex(pattern: &str) -> Vec<Vec<Trigram>> {
    // The recheck of the rows reports a bad pattern.
    let outlines = regexp::outlines(pattern).unwrap_or_else(|_| vec![Vec::new()]);
    let item = |mark| match mark {
        Mark::Char(c) => Some(c),
        Mark::Edge => Some(' '),
        Mark::Wildcard => None,
    };
    let of_outline = |marks: Vec<Mark>| of_pattern([None].into_iter().chain(marks.into_iter().map(item)).chain([None]));
    outlines.into_iter().map(of_outline).collect()
}

fn jaccard(common: usize, a: usize, b: usize) -> f32 {
    if common == 0 { 0.0 } else { common as f32 / (a + b - common) as f32 }
}

/// Numbers distinct trigrams from zero, in the order in which they come.
///
/// It is a hash table with linear probing and multiply-shift hashing. For two names it stays on the stack.
struct Numbering {
    /// Each holds the number of a trigram plus one, or zero. At most half are in use.
    slots: SmallVec<[u32; Self::LEAST_SLOTS]>,
    /// [Packed](pack), by number.
    trigrams: SmallVec<[u64; Self::LEAST_SLOTS / 2]>,
    multiplier: u64,
}

impl Numbering {
    const LEAST_SLOTS: usize = 256;

    #[inline(always)]
    fn new() -> Numbering {
        static MULTIPLIER: LazyLock<u64> = LazyLock::new(|| foldhash::quality::RandomState::default().hash_one(0) | 1);
        Numbering { slots: SmallVec::from_buf([0; _]), trigrams: SmallVec::new(), multiplier: *MULTIPLIER }
    }

    fn len(&self) -> usize {
        self.trigrams.len()
    }

    /// The slot that holds a trigram, or else the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, trigram: u64) -> usize {
        let (slots, trigrams) = (&self.slots[..], &self.trigrams[..]);
        let mut at = (trigram.wrapping_mul(self.multiplier) >> (u64::BITS - slots.len().trailing_zeros())) as usize;
        while slots[at] != 0 && trigrams[slots[at] as usize - 1] != trigram {
            at = (at + 1) & (slots.len() - 1);
        }
        at
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        types::check_size(size_of_val(&self.slots[..]) + size_of_val(&self.trigrams[..]))?;
        self.slots = smallvec![0; 4 * self.slots.len()];
        for number in 0..self.len() {
            let at = self.probe(self.trigrams[number]);
            self.slots[at] = number as u32 + 1;
        }
        Ok(())
    }

    /// Visits each trigram of a text with its number.
    #[inline]
    fn add(&mut self, text: &str, mut visit: impl FnMut(Trigram, usize) -> Result<()>) -> Result<()> {
        let is_long = text.len() > BATCH_TRIGRAMS;
        each_trigram(text.chars().map(Some), |trigram| {
            if is_long {
                runtime::yield_point()?;
            }
            let at = self.probe(pack(trigram));
            let mut number = self.slots[at] as usize;
            if number == 0 {
                self.trigrams.push(pack(trigram));
                number = self.len();
                self.slots[at] = number as u32;
                if 2 * number >= self.slots.len() {
                    self.grow()?;
                }
            }
            visit(trigram, number - 1)
        })
    }
}

/// Holds something for each trigram of a short text without allocating.
type PerTrigram<T> = SmallVec<[T; 64]>;

/// Like [`each_trigram`], for ASCII and without a branch. A trigram is a number of three digits in the base of the
/// [`ALPHABET`]. Zero stands for none.
#[inline]
fn each_ascii_trigram(text: &str, mut visit: impl FnMut(usize)) {
    let (mut first, mut second) = (0, 0);
    for at in 0..text.len() + 1 {
        let next = text.as_bytes().get(at).map_or(0, |&byte| usize::from(ALPHABET_POSITIONS[usize::from(byte & 0x7F)]));
        visit((first * ALPHABET.len() + second) * ALPHABET.len() + next);
        (first, second) = (if next == 0 { 0 } else { second }, next);
    }
}

/// ASCII has so few trigrams that a table can say of each which of the texts have it.
fn ascii_similarity(a: &str, b: &str) -> f32 {
    const IN_A: u8 = 1;
    const IN_B: u8 = 2;
    // It is all zeros between calls.
    thread_local!(static SEEN: RefCell<Vec<u8>> = RefCell::new(vec![0; ALPHABET.len().pow(3)]));
    SEEN.with_borrow_mut(|seen| {
        let (seen, mut in_a, mut in_b, mut common) = (&mut seen[..], 0, 0, 0);
        seen[0] = IN_A | IN_B;
        each_ascii_trigram(a, |trigram| {
            in_a += usize::from(seen[trigram] == 0);
            seen[trigram] |= IN_A;
        });
        each_ascii_trigram(b, |trigram| {
            in_b += usize::from(seen[trigram] & IN_B == 0);
            common += usize::from(seen[trigram] == IN_A);
            seen[trigram] |= IN_B;
        });
        for text in [a, b] {
            each_ascii_trigram(text, |trigram| seen[trigram] = 0);
        }
        seen[0] = 0;
        jaccard(common, in_a, in_b)
    })
}

pub fn similarity(a: &str, b: &str) -> Result<f32> {
    if a.len() + b.len() <= BATCH_TRIGRAMS && a.is_ascii() && b.is_ascii() {
        return Ok(ascii_similarity(a, b));
    }
    let mut numbering = Numbering::new();
    numbering.add(a, |_, _| Ok(()))?;
    let mut is_in_b: PerTrigram<bool> = smallvec![false; numbering.len()];
    let mut common = 0;
    numbering.add(b, |_, id| {
        if let Some(seen) = is_in_b.get_mut(id) {
            common += usize::from(!std::mem::replace(seen, true));
        }
        Ok(())
    })?;
    let only_in_b = numbering.len() - is_in_b.len();
    Ok(jaccard(common, is_in_b.len(), common + only_in_b))
}

/// One trigram of the text that [`word_similarity`] searches.
struct Occurrence {
    /// Its number in the [`Numbering`].
    id: usize,
    is_sought: bool,
    /// Whether a stretch may start, and end, with it.
    may_start: bool,
    may_end: bool,
}

/// The greatest similarity of `sought` to a stretch of `text`. If `is_strict`, that must be of whole words.
pub fn word_similarity(sought: &str, text: &str, is_strict: bool, env: &dyn Env) -> Result<f32> {
    let mut numbering = Numbering::new();
    numbering.add(sought, |_, _| Ok(()))?;
    let sought = numbering.len();
    // Each trigram of the text, in order.
    let mut sequence = PerTrigram::new();
    env.yield_point()?;
    numbering.add(text, |trigram, id| {
        let is_sought = id < sought;
        sequence.push(Occurrence {
            id,
            is_sought,
            may_start: if is_strict { trigram[1] == ' ' } else { is_sought },
            may_end: if is_strict { trigram[2] == ' ' } else { is_sought },
        });
        types::check_size(size_of_val(&sequence[..]))
    })?;
    // A stretch need not go past the last trigram that it may end with.
    let sequence = &sequence[..sequence.iter().rposition(|it| it.may_end).map_or(0, |last| last + 1)];
    let mut seen_from: PerTrigram<usize> = smallvec![usize::MAX; numbering.len()];
    let (mut best, seen_from) = (0.0f32, &mut seen_from[..]);
    for start in (0..sequence.len()).filter(|&start| sequence[start].may_start) {
        let (mut common, mut count) = (0, 0);
        for &Occurrence { id, is_sought, may_end, .. } in &sequence[start..] {
            runtime::yield_point()?;
            if std::mem::replace(&mut seen_from[id], start) != start {
                (common, count) = (common + usize::from(is_sought), count + 1);
            }
            if may_end {
                best = best.max(jaccard(common, sought, count));
            }
            if jaccard(sought, sought, sought + count - common) <= best {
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
        env.real_setting(self.setting()).unwrap_or(1.0)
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
                assert_found(&format!("ab{other}cd"), &pattern, of_regex(&pattern).concat());
            }
        }
    }
}
