//! ICU's sort keys for Latin-1 text, byte for byte, from a table. That is many times faster than asking the collator.
//!
//! A sort key has three levels: the weights of the base letters, of the accents, and of case. At the last two, most weights are
//! *common*, and a run of those is compressed to a byte, which also says whether a higher weight ends the run:
//!
//! ```text
//!         primary       secondary      tertiary
//! "aéb"   a e b    |    c c ´ c   |    c c c c      `c` is the common weight
//!         a e b    |    44 88 05  |    08
//! ```
//!
//! The table is learned from the collator. A character gets in only if its key comes out right alone, and before and after each
//! character that is in already. That keeps out contractions, such as Czech's "ch", and whatever an option changes.

use crate::key::put_bytes;

/// Languages with no contraction of three letters, which pairs would not show.
pub(crate) const LANGUAGES: [&str; 18] =
    ["und", "cs", "da", "de", "en", "es", "fi", "fr", "it", "ja", "ko", "nl", "pl", "pt", "ru", "sv", "tr", "zh"];

const COMMON: u8 = 0x05;
const LEVEL_SEPARATOR: u8 = 0x01;
/// The separator as [`put_bytes`] escapes it.
const ESCAPED_SEPARATOR: [u8; 2] = [0x01, 0x02];
/// For the second and the third level, the longest run that one byte stands for.
const MAX_RUNS: [u8; 2] = [0x21, 0x61];

/// A character's bytes at one level.
#[derive(Clone, Copy, Default)]
struct Weights {
    bytes: [u8; 3],
    len: u8,
}

impl Weights {
    fn new(given: &[u8]) -> Option<Weights> {
        let mut weights = Weights::default();
        weights.bytes.get_mut(..given.len())?.copy_from_slice(given);
        Some(Weights { len: given.len() as u8, ..weights })
    }

    #[inline]
    fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

pub(crate) struct LatinKeys {
    weights: [Option<[Weights; 3]>; 256],
    /// The primary weight of each *plain* character, and zero for other bytes. A plain character is ASCII, and has one byte
    /// at each level, which at the last two is common. Most text consists mostly of those.
    plain: [u8; 256],
}

impl LatinKeys {
    pub fn learn(sort_key: impl Fn(&str) -> Vec<u8>) -> LatinKeys {
        let (mut table, mut known) = (LatinKeys { weights: [None; 256], plain: [0; 256] }, Vec::new());
        for c in ('\u{1}'..='\u{FF}').filter(|c| !c.is_control()) {
            table.weights[c as usize] = weights_in(&sort_key(&c.to_string()));
            known.push(c);
            let is_right = |chars: &[char]| {
                let (text, mut ours, mut theirs) = (String::from_iter(chars), Vec::new(), Vec::new());
                put_bytes(&sort_key(&text), &mut theirs);
                table.put(&text, &mut ours) && ours == theirs
            };
            if !is_right(&[c]) || !known.iter().all(|&other| is_right(&[c, other]) && is_right(&[other, c])) {
                table.weights[c as usize] = None;
                known.pop();
            }
        }
        for (plain, weights) in table.plain.iter_mut().zip(&table.weights[..128]) {
            if let Some([&[primary], [COMMON], [COMMON]]) =
                weights.as_ref().map(|it| it.each_ref().map(Weights::as_slice))
            {
                *plain = primary;
            }
        }
        table
    }

    /// Appends a text's key as [`put_bytes`] would. If the table lacks a character, it appends nothing and gives false.
    pub fn put(&self, text: &str, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        out.resize(start + 3 * text.len(), 0);
        // For each of the later levels, how many weights there are, and whether all are common.
        let (mut end, mut counts, mut are_common) = (start, [0; 2], [true; 2]);
        let mut rest = text;
        loop {
            let mut run = 0;
            for (slot, &byte) in out[end..].iter_mut().zip(rest.as_bytes()) {
                *slot = self.plain[usize::from(byte)];
                if *slot == 0 {
                    break;
                }
                run += 1;
            }
            (end, counts) = (end + run, counts.map(|count| count + run));
            let Some(c) = rest[run..].chars().next() else { break };
            rest = &rest[run + c.len_utf8()..];
            let Some(Some([primary, later @ ..])) = self.weights.get(c as usize) else {
                out.truncate(start);
                return false;
            };
            out[end..end + 3].copy_from_slice(&primary.bytes);
            end += usize::from(primary.len);
            for (level, weights) in later.iter().enumerate() {
                counts[level] += usize::from(weights.len);
                are_common[level] &= weights.len == 0 || weights.bytes == [COMMON, 0, 0];
            }
        }
        out.truncate(end);
        for (level, max_run) in MAX_RUNS.into_iter().enumerate() {
            out.extend(ESCAPED_SEPARATOR);
            let mut run = counts[level];
            if !are_common[level] {
                run = 0;
                for weights in text.chars().filter_map(|c| self.weights[c as usize].as_ref()) {
                    for &weight in weights[1 + level].as_slice() {
                        if weight == COMMON {
                            run += 1;
                        } else {
                            put_run(std::mem::take(&mut run), max_run, true, out);
                            out.push(weight);
                        }
                    }
                }
            }
            put_run(run, max_run, false, out);
        }
        out.push(0);
        true
    }
}

/// A run that ends its level counts up from [`COMMON`]. One before a higher weight counts down from the top of the range.
#[inline]
fn put_run(len: usize, max_run: u8, is_before_higher: bool, out: &mut Vec<u8>) {
    let Some(more) = len.checked_sub(1) else { return };
    let (middle, top) = (COMMON + max_run - 1, COMMON + 2 * (max_run - 1));
    out.resize(out.len() + more / usize::from(max_run), middle);
    let rest = (more % usize::from(max_run)) as u8;
    out.push(if is_before_higher { top - rest } else { COMMON + rest });
}

/// The weights in the key of one character, with its runs expanded.
fn weights_in(key: &[u8]) -> Option<[Weights; 3]> {
    let [primary, secondary, tertiary] = Vec::from_iter(key.split(|&byte| byte == LEVEL_SEPARATOR)).try_into().ok()?;
    let expanded = |level: &[u8], max_run: u8| {
        let (top, mut weights) = (COMMON + 2 * (max_run - 1), Vec::new());
        for &byte in level {
            match (byte.checked_sub(COMMON), top.checked_sub(byte)) {
                (Some(up), Some(down)) => weights.extend(std::iter::repeat_n(COMMON, usize::from(up.min(down)) + 1)),
                _ => weights.push(byte),
            }
        }
        Weights::new(&weights)
    };
    Some([Weights::new(primary)?, expanded(secondary, MAX_RUNS[0])?, expanded(tertiary, MAX_RUNS[1])?])
}

#[cfg(test)]
mod tests {
    use base::Rng;

    use super::*;
    use crate::{Collation, CollationSpec, EpochGuard};

    #[test]
    fn the_table_gives_the_collators_keys() {
        let (_epoch_guard, mut rng) = (EpochGuard::take(), Rng::new(1));
        let options =
            ["en-u-ka-shifted-kv-symbol", "en-u-kn", "en-u-kf-upper", "en-u-ks-level2", "fr-CA", "de-u-co-phonebk"];
        for locale in LANGUAGES.into_iter().chain(options) {
            let collation =
                Collation::new(CollationSpec { locale: locale.into(), ..Collation::builtin("unicode").unwrap() })
                    .unwrap();
            let table = LatinKeys::learn(|text| collation.sort_key(text));
            if matches!(locale, "en" | "de" | "en-u-ka-shifted-kv-symbol") {
                assert!(table.put("Grüße, señor Dupré_42!", &mut Vec::new()), "{locale} lacks a usual character");
            }
            let known = Vec::from_iter(('\0'..='\u{FF}').filter(|&c| table.weights[c as usize].is_some()));
            for _ in 0..if known.is_empty() { 0 } else { 1000 } {
                // Repeats make runs of every length.
                let pieces = 0..rng.index(6);
                let text: String = pieces
                    .map(|_| {
                        known[rng.index(known.len())].to_string().repeat(if rng.one_in(3) { rng.index(220) } else { 1 })
                    })
                    .collect();
                let (mut ours, mut theirs) = (Vec::new(), Vec::new());
                put_bytes(&collation.sort_key(&text), &mut theirs);
                assert!(table.put(&text, &mut ours));
                assert_eq!(ours, theirs, "{text:?} in {locale}");
            }
        }
    }
}
