//! Sets of characters.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use crate::Flags;
use ctype::CharClass;
use ctype::Ctype;

#[derive(Default)]
pub(crate) struct CharSet {
    pub ranges: Vec<RangeInclusive<u32>>,
    /// Each with whether it stands for its members, or for all other characters.
    pub classes: Vec<(CharClass, bool)>,
    pub negated: bool,
    pub flags: Flags,
    /// A bitmap of the ASCII characters that are in the set.
    pub ascii: u128,
}

impl CharSet {
    pub fn finished(self, flags: Flags) -> CharSet {
        let set = CharSet { flags, ..self };
        let ascii = (0..128u8).filter(|&byte| set.decide(byte.into())).fold(0, |bits, byte| bits | 1 << byte);
        CharSet { ascii, ..set }
    }

    #[inline]
    pub fn contains(&self, c: char) -> bool {
        if c.is_ascii() { self.ascii >> c as u32 & 1 == 1 } else { self.decide(c) }
    }

    fn decide(&self, c: char) -> bool {
        let Flags { letters, ignore_case, newline_stops, .. } = self.flags;
        let in_ranges = |c: char| self.ranges.iter().any(|range| range.contains(&c.into()));
        let in_class = |&(class, members): &(CharClass, bool)| {
            let class = if ignore_case && matches!(class, CharClass::Lower | CharClass::Upper) {
                CharClass::Alpha
            } else {
                class
            };
            letters.is(class, c) == members
        };
        let is_listed =
            in_ranges(c) || ignore_case && other_cases(letters, c).any(in_ranges) || self.classes.iter().any(in_class);
        if self.negated { !(is_listed || newline_stops && c == '\n') } else { is_listed }
    }
}

/// The characters whose lower or upper case is `c`.
///
/// As in PostgreSQL, it is the pattern's characters whose case is changed, and not the text's. The two differ for a
/// mapping that has no way back: the pattern İ matches the text i, but the pattern i does not match the text İ.
fn other_cases(letters: Ctype, c: char) -> impl Iterator<Item = char> {
    /// Such mappings, in the order of what they give. No letter beyond the first plane has one.
    static ONE_WAY: LazyLock<Vec<(char, char)>> = LazyLock::new(|| {
        let cases = |c| [Ctype::Simple.lower_char(c), Ctype::Simple.upper_char(c)];
        let pairs = ('\0'..='\u{FFFF}').flat_map(|from| cases(from).map(|to| (from, to)));
        let mut pairs = Vec::from_iter(pairs.filter(|&(from, to)| from != to && !cases(to).contains(&from)));
        pairs.sort_by_key(|&(_, to)| to);
        pairs
    });
    let first = ONE_WAY.partition_point(|&(_, to)| to < c);
    let one_way = ONE_WAY[first..].iter().take_while(move |&&(_, to)| to == c).map(|&(from, _)| from);
    let candidates = [letters.lower_char(c), letters.upper_char(c)].into_iter().chain(one_way);
    candidates.filter(move |&from| letters.lower_char(from) == c || letters.upper_char(from) == c)
}
