//! A set of a statement's columns, as a bitmap. The planner asks little else than whether two of these overlap.

use std::ops::{BitAnd, BitOr, Sub};

use ir::ColumnId;
use smallvec::SmallVec;

const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone, Debug, Default)]
pub struct ColumnSet(SmallVec<[u64; 4]>);

impl ColumnSet {
    pub fn new() -> ColumnSet {
        ColumnSet::default()
    }

    fn word(&self, at: usize) -> u64 {
        self.0.get(at).copied().unwrap_or(0)
    }

    pub fn contains(&self, column: &ColumnId) -> bool {
        self.word(column.index() / WORD_BITS) >> (column.index() % WORD_BITS) & 1 == 1
    }

    pub fn insert(&mut self, column: ColumnId) {
        let at = column.index() / WORD_BITS;
        if at >= self.0.len() {
            self.0.resize(at + 1, 0);
        }
        self.0[at] |= 1 << (column.index() % WORD_BITS);
    }

    pub fn remove(&mut self, column: &ColumnId) {
        if let Some(word) = self.0.get_mut(column.index() / WORD_BITS) {
            *word &= !(1 << (column.index() % WORD_BITS));
        }
    }

    pub fn add_all(&mut self, other: &ColumnSet) {
        if other.0.len() > self.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own |= other;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn overlaps(&self, other: &ColumnSet) -> bool {
        self.0.iter().zip(&other.0).any(|(own, other)| own & other != 0)
    }

    pub fn is_disjoint(&self, other: &ColumnSet) -> bool {
        !self.overlaps(other)
    }

    pub fn is_subset(&self, other: &ColumnSet) -> bool {
        self.0.iter().enumerate().all(|(at, own)| own & !other.word(at) == 0)
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = ColumnId> {
        let column = |at: usize, bit: u32| ColumnId((at * WORD_BITS) as u32 + bit);
        self.0.iter().enumerate().flat_map(move |(at, &word)| bits(word).map(move |bit| column(at, bit)))
    }

    pub fn to_vec(&self) -> Vec<ColumnId> {
        self.iter().collect()
    }
}

/// The positions of the bits that are set, lowest first.
pub fn bits(mut word: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(bit)
    })
}

impl Extend<ColumnId> for ColumnSet {
    fn extend<I: IntoIterator<Item = ColumnId>>(&mut self, columns: I) {
        for column in columns {
            self.insert(column);
        }
    }
}

impl<'a> Extend<&'a ColumnId> for ColumnSet {
    fn extend<I: IntoIterator<Item = &'a ColumnId>>(&mut self, columns: I) {
        self.extend(columns.into_iter().copied());
    }
}

impl<T> FromIterator<T> for ColumnSet
where
    ColumnSet: Extend<T>,
{
    fn from_iter<I: IntoIterator<Item = T>>(columns: I) -> ColumnSet {
        let mut set = ColumnSet::new();
        set.extend(columns);
        set
    }
}

impl BitOr for &ColumnSet {
    type Output = ColumnSet;

    fn bitor(self, other: &ColumnSet) -> ColumnSet {
        let mut union = self.clone();
        union.add_all(other);
        union
    }
}

impl BitAnd for &ColumnSet {
    type Output = ColumnSet;

    fn bitand(self, other: &ColumnSet) -> ColumnSet {
        ColumnSet(self.0.iter().zip(&other.0).map(|(own, other)| own & other).collect())
    }
}

impl Sub for &ColumnSet {
    type Output = ColumnSet;

    fn sub(self, other: &ColumnSet) -> ColumnSet {
        ColumnSet(self.0.iter().enumerate().map(|(at, own)| own & !other.word(at)).collect())
    }
}
