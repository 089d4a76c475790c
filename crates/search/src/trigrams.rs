//! Texts as sets of three consecutive characters. Each word is in lower case, with two blanks before it and one after.

use base::Result;
use types::Env;

pub type Trigram = [char; 3];

fn padded(word: &str, [at_start, at_end]: [bool; 2]) -> Vec<Trigram> {
    let blanks = |count| std::iter::repeat_n(' ', count);
    let chars =
        blanks(2 * usize::from(at_start)).chain(word.chars().flat_map(char::to_lowercase)).chain(blanks(at_end.into()));
    Vec::from_iter(chars).windows(3).map(|three| [three[0], three[1], three[2]]).collect()
}

/// Those of each word, in order.
fn by_word(text: &str) -> impl Iterator<Item = Vec<Trigram>> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(|word| padded(word, [true; 2]))
}

fn distinct(mut trigrams: Vec<Trigram>) -> Vec<Trigram> {
    trigrams.sort_unstable();
    trigrams.dedup();
    trigrams
}

/// Each once, in order.
pub fn of(text: &str) -> Vec<Trigram> {
    distinct(by_word(text).flatten().collect())
}

/// Those that any text has which fits a pattern. `None` in that stands for anything.
fn of_pattern(pattern: impl Iterator<Item = Option<char>>) -> Vec<Trigram> {
    let (mut found, mut word, mut at_start) = (Vec::new(), String::new(), true);
    for item in pattern.chain([Some(' ')]) {
        match item {
            Some(c) if c.is_alphanumeric() => word.push(c),
            _ => {
                found.extend(if word.is_empty() { Vec::new() } else { padded(&word, [at_start, item.is_some()]) });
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

fn share(common: usize, a: usize, b: usize) -> f32 {
    if common == 0 { 0.0 } else { common as f32 / (a + b - common) as f32 }
}

pub fn similarity(a: &str, b: &str) -> f32 {
    let (a, b) = (of(a), of(b));
    share(a.iter().filter(|trigram| b.binary_search(trigram).is_ok()).count(), a.len(), b.len())
}

/// The greatest similarity of `sought` to a stretch of `text`. If `is_strict`, that must be of whole words.
pub fn word_similarity(sought: &str, text: &str, is_strict: bool, env: &dyn Env) -> Result<f32> {
    let (sought, all) = (of(sought), of(text));
    // Each trigram of the text: its place in `all`, whether it is sought, and whether a stretch may start and end with it.
    let mut sequence = Vec::new();
    for word in by_word(text) {
        sequence.extend(word.iter().enumerate().map(|(at, trigram)| {
            let is_sought = sought.binary_search(trigram).is_ok();
            let ends = if is_strict { [at == 0, at + 1 == word.len()] } else { [is_sought; 2] };
            (all.partition_point(|other| other < trigram), is_sought, ends)
        }));
    }
    let (mut best, mut seen_from) = (0.0f32, vec![usize::MAX; all.len()]);
    for start in (0..sequence.len()).filter(|&start| sequence[start].2[0]) {
        env.breathe()?;
        let (mut common, mut count) = (0, 0);
        for &(place, is_sought, [_, may_end]) in &sequence[start..] {
            if std::mem::replace(&mut seen_from[place], start) != start {
                (common, count) = (common + usize::from(is_sought), count + 1);
            }
            best = if may_end { best.max(share(common, sought.len(), count)) } else { best };
            if share(sought.len(), sought.len(), sought.len() + count - common) <= best {
                break;
            }
        }
    }
    Ok(best)
}

/// What the operators hold each measure against.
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
