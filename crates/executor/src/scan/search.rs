//! The ranges of keys that a scan's conditions ask for.
//!
//! A search is a prefix of columns that equal a value or one of a list, and then at most one range. For an index on `(a, b)`,
//! `a IN (1, 2) AND b > 5` is the keys after `(1, 5)` and then those after `(2, 5)`.

use std::ops::Bound;

use base::Result;
use expr::{Program, Register};
use storage::Direction;
use types::Value;
use types::key::{KeyColumn, NULL_FIRST, NULL_LAST};

use crate::index::method::hashed::append_hash;
use crate::keys::ByteStrings;
use crate::memory::recycle;
use crate::operator::Context;

/// How an index holds a column of the prefix.
#[derive(Clone, Copy)]
pub enum PrefixColumn {
    Ordered(KeyColumn),
    Hashed(KeyColumn),
}

impl PrefixColumn {
    #[inline]
    pub(super) fn encode(self, value: &Value, key: &mut Vec<u8>) {
        match self {
            PrefixColumn::Ordered(column) => column.encode(value, key),
            PrefixColumn::Hashed(column) => append_hash(column, value, key),
        }
    }
}

pub enum Match {
    Null,
    Equal(Register),
    NotDistinct(Register),
    AnyOf(Register, InList),
}

/// The distinct items of an array, as keys in the order of the scan.
#[derive(Default)]
pub struct InList {
    keys: ByteStrings,
    order: Vec<usize>,
    current: usize,
}

impl InList {
    fn load(&mut self, array: &Value, column: PrefixColumn, direction: Direction) {
        match array {
            Value::Array(long) if long.items.len() > expr::MAX_WORKER_SORT_ITEMS => {
                runtime::blocking(|| self.sort(array, column, direction));
            }
            _ => self.sort(array, column, direction),
        }
    }

    fn sort(&mut self, array: &Value, column: PrefixColumn, direction: Direction) {
        let InList { keys, order, current } = self;
        keys.clear();
        if let Value::Array(array) = array {
            for item in array.items.iter().filter(|item| !item.is_null()) {
                keys.push_with(|key| column.encode(item, key));
            }
        }
        order.clear();
        order.extend(0..keys.len());
        order.sort_unstable_by_key(|&number| keys.get(number));
        order.dedup_by_key(|number| keys.get(*number));
        if direction == Direction::Backward {
            order.reverse();
        }
        *current = 0;
    }
}

/// The bounds on the column after the prefix. They are in the order of the index, and each says whether it is inclusive.
pub struct Range {
    pub column: KeyColumn,
    pub ends: [Option<(Register, bool)>; 2],
    /// For each end, values for the columns after that, as in `(a, b) > (1, 2)`. They count up to the first NULL.
    pub rest: [Vec<(Register, KeyColumn)>; 2],
}

/// The keys to look for.
pub struct Search {
    /// Computes the registers that the rest names.
    pub values: Program,
    pub prefix: Vec<(PrefixColumn, Match)>,
    pub range: Option<Range>,
    pub direction: Direction,
    /// The bounds of the current range. With no `range`, the first is both.
    pub ends: [Vec<u8>; 2],
}

impl Search {
    /// Says whether there is anything to look for.
    pub fn start(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        self.values.run(cx)?;
        let mut possible = true;
        for (column, key_match) in &mut self.prefix {
            match key_match {
                Match::Null | Match::NotDistinct(_) => {}
                Match::Equal(value) => possible &= !cx.registers[*value].is_null(),
                Match::AnyOf(array, choices) => {
                    choices.load(&cx.registers[*array], *column, self.direction);
                    possible &= !choices.order.is_empty();
                }
            }
        }
        let mut ends = self.range.iter().flat_map(|range| range.ends).flatten();
        Ok(possible && ends.all(|(value, _)| !cx.registers[value].is_null()))
    }

    /// Moves to the next combination of the IN lists' values, the last list fastest. False after the last combination.
    pub fn advance(&mut self) -> bool {
        self.prefix.iter_mut().rev().any(|(_, key_match)| {
            let Match::AnyOf(_, choices) = key_match else { return false };
            choices.current = (choices.current + 1) % choices.order.len();
            choices.current > 0
        })
    }

    /// Works out the [bounds](Self::bounds) for the current values of the IN lists.
    #[inline]
    pub fn encode(&mut self, registers: &[Value]) {
        let [first, last] = &mut self.ends;
        first.clear();
        for (column, key_match) in &self.prefix {
            match key_match {
                Match::Null => column.encode(&Value::Null, first),
                Match::Equal(value) | Match::NotDistinct(value) => column.encode(&registers[*value], first),
                Match::AnyOf(_, choices) => first.extend_from_slice(choices.keys.get(choices.order[choices.current])),
            }
        }
        let Some(range) = &self.range else { return };
        last.clone_from(first);
        for (side, (key, null)) in [(first, NULL_FIRST), (last, NULL_LAST)].into_iter().enumerate() {
            match range.ends[side] {
                Some((value, _)) => range.column.encode(&registers[value], key),
                None => key.push(null),
            }
            for &(value, column) in range.rest[side].iter().take_while(|&&(value, _)| !registers[value].is_null()) {
                column.encode(&registers[value], key);
            }
        }
    }

    /// The lower and the upper bound. Each stands for all the keys that begin with it.
    #[inline]
    pub fn bounds(&self) -> [Bound<&[u8]>; 2] {
        let bound = |side: usize, range: &Range| match range.ends[side] {
            Some((_, true)) => Bound::Included(&self.ends[side][..]),
            _ => Bound::Excluded(&self.ends[side][..]),
        };
        match &self.range {
            Some(range) => [bound(0, range), bound(1, range)],
            None if self.prefix.is_empty() => [Bound::Unbounded; 2],
            None => [Bound::Included(&self.ends[0][..]); 2],
        }
    }

    /// Frees what is large.
    pub fn close(&mut self) {
        self.ends.iter_mut().for_each(recycle);
        for (_, key_match) in &mut self.prefix {
            if let Match::AnyOf(_, choices) = key_match {
                choices.keys.close();
                recycle(&mut choices.order);
            }
        }
    }
}
