//! Sets of characters.

use std::ops::RangeInclusive;

use super::Flags;
use crate::letters::Class;

#[derive(Default)]
pub(super) struct CharSet {
    pub ranges: Vec<RangeInclusive<u32>>,
    /// Each with whether it stands for its members, or for all other characters.
    pub classes: Vec<(Class, bool)>,
    pub negated: bool,
    pub flags: Flags,
    /// The answer for each ASCII character.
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
        let in_class = |&(class, members): &(Class, bool)| {
            let class = if ignore_case && matches!(class, Class::Lower | Class::Upper) { Class::Alpha } else { class };
            letters.is(class, c) == members
        };
        let is_listed = in_ranges(c)
            || ignore_case && (in_ranges(letters.lower_char(c)) || in_ranges(letters.upper_char(c)))
            || self.classes.iter().any(in_class);
        if self.negated { !(is_listed || newline_stops && c == '\n') } else { is_listed }
    }
}
