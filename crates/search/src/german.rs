//! The German stemmer of Snowball, as PostgreSQL 18 has it. No published release has this set of rules: 2.2 lacks those for
//! `ae`, `-erin` and `-ln`, and 3.0 also strips `-et`.
//!
//! Snowball stemmers strip a suffix only within a *region*. R1 is what follows the first consonant after a vowel, and R2 is
//! the same within R1. In `bedeutungen`, R1 is `eutungen` and R2 is `ungen`, so `-en` and then `-ung` go, and leave `bedeut`.

use std::borrow::Cow;

struct Word {
    /// `U` and `Y` stand for those letters between vowels, where they count as consonants.
    letters: Vec<char>,
    /// Where R1 and R2 begin.
    r1: usize,
    r2: usize,
}

pub(crate) fn stem(word: &str) -> Cow<'_, str> {
    let mut word = Word::new(word);
    word.strip_inflection();
    word.strip_comparison();
    word.strip_derivation();
    let plain = word.letters.into_iter().map(|letter| match letter {
        'ä' => 'a',
        'ö' => 'o',
        'ü' | 'U' => 'u',
        'Y' => 'y',
        other => other,
    });
    Cow::Owned(plain.collect())
}

fn is_vowel(letter: char) -> bool {
    "aeiouyäöü".contains(letter)
}

/// Where the region begins that follows the first consonant after a vowel, from `start` on.
fn region(letters: &[char], start: usize) -> usize {
    let found = letters[start..].windows(2).position(|pair| is_vowel(pair[0]) && !is_vowel(pair[1]));
    found.map_or(letters.len(), |at| start + at + 2)
}

impl Word {
    fn new(text: &str) -> Word {
        let mut marked = Vec::from_iter(text.chars());
        for at in 1..marked.len().saturating_sub(1) {
            if matches!(marked[at], 'u' | 'y') && is_vowel(marked[at - 1]) && is_vowel(marked[at + 1]) {
                marked[at].make_ascii_uppercase();
            }
        }
        let (mut letters, mut rest) = (Vec::with_capacity(marked.len()), &marked[..]);
        while !rest.is_empty() {
            let (spelled, taken): (&[char], _) = match rest {
                ['ß', ..] => (&['s', 's'], 1),
                ['a', 'e', ..] => (&['ä'], 2),
                ['o', 'e', ..] => (&['ö'], 2),
                ['u', 'e', ..] => (&['ü'], 2),
                ['q', 'u', ..] => (&rest[..2], 2),
                _ => (&rest[..1], 1),
            };
            letters.extend(spelled);
            rest = &rest[taken..];
        }
        let r1 = region(&letters, 0);
        Word { r1: r1.max(3), r2: region(&letters, r1), letters }
    }

    /// Whether `text`, which is ASCII, comes just before the last `skipped` letters.
    fn has_before(&self, skipped: usize, text: &str) -> bool {
        let start = self.letters.len().checked_sub(skipped + text.len());
        start.is_some_and(|start| self.letters[start..][..text.len()].iter().copied().eq(text.chars()))
    }

    fn has_any_before(&self, skipped: usize, letters: &str) -> bool {
        self.letters.iter().nth_back(skipped).is_some_and(|&letter| letters.contains(letter))
    }

    /// The longest of `suffixes` that the word ends with, if it lies within the region that begins at `region`.
    fn suffix(&self, region: usize, suffixes: &[&'static str]) -> Option<&'static str> {
        let longest = suffixes.iter().filter(|suffix| self.has_before(0, suffix)).max_by_key(|suffix| suffix.len());
        longest.copied().filter(|suffix| self.letters.len() - suffix.len() >= region)
    }

    fn strip(&mut self, suffix: &str) {
        self.letters.truncate(self.letters.len() - suffix.len());
    }

    fn strip_any(&mut self, region: usize, suffixes: &[&'static str]) {
        self.strip(self.suffix(region, suffixes).unwrap_or_default());
    }

    fn strip_inflection(&mut self) {
        match self.suffix(self.r1, &["em", "ern", "er", "erin", "erinnen", "e", "en", "es", "s", "ln", "lns"]) {
            Some("em") if self.has_before(2, "syst") => {}
            Some("s") if !self.has_any_before(1, "bdfghklmnrt") => {}
            Some(suffix @ ("ln" | "lns")) => self.strip(&suffix[1..]),
            Some(suffix @ ("e" | "en" | "es")) => {
                self.strip(suffix);
                if self.has_before(0, "niss") {
                    self.strip("s");
                }
            }
            Some(suffix) => self.strip(suffix),
            None => {}
        }
    }

    fn strip_comparison(&mut self) {
        match self.suffix(self.r1, &["en", "er", "est", "st"]) {
            Some("st") if self.letters.len() < 6 || !self.has_any_before(2, "bdfghklmnt") => {}
            Some(suffix) => self.strip(suffix),
            None => {}
        }
    }

    fn strip_derivation(&mut self) {
        let Some(suffix) = self.suffix(self.r2, &["end", "ung", "ig", "ik", "isch", "lich", "heit", "keit"]) else {
            return;
        };
        if matches!(suffix, "ig" | "ik" | "isch") && self.has_before(suffix.len(), "e") {
            return;
        }
        self.strip(suffix);
        match suffix {
            "end" | "ung" if !self.has_before(2, "e") => self.strip_any(self.r2, &["ig"]),
            "lich" | "heit" => self.strip_any(self.r1, &["er", "en"]),
            "keit" => self.strip_any(self.r2, &["lich", "ig"]),
            _ => {}
        }
    }
}
