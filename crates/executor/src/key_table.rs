//! The hash table behind joins, groupings and sets: it numbers distinct keys from zero, in the order in which they come.
//!
//! Most keys are ids, which lie close together. Those are found in an array by their value (direct addressing), which takes a
//! fraction of the memory and so of the cache misses, and is read in order if the keys come in order. Each time the table has
//! doubled, it looks at which of its keys are that dense. With the ids 1 to 50,000, those from 256 on all have three bytes, from
//! `82 01 00` to `82 C3 50`, and get one array. Any key that no array covers is hashed.

use std::hash::BuildHasher;

use base::Result;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::keys::ByteStrings;
use crate::memory::{Budget, Charge, recycle, run_unyielding};

/// What a table keeps for each key besides its bytes.
const ENTRY_BYTES: usize = 4 * size_of::<usize>();
const MAX_SHORT_KEY_BYTES: usize = 7;
/// A table of this size is kept for the next execution, and is never reorganized.
const SMALL_TABLE_KEYS: usize = 256;
/// Keys get an array if they fill at least one in so many of the places from the least to the greatest.
const MAX_SPREAD: u64 = 8;
/// An array this small is worth having for sparser keys too.
const SMALL_SPAN: u64 = 1 << 15;
const VACANT: u32 = u32::MAX;

#[derive(Default)]
pub struct KeyTable {
    keys: ByteStrings,
    /// One for each length of a short key, or else none at all.
    arrays: Vec<DenseKeys>,
    /// The digest and the number of every other key.
    hashed: HashTable<(u64, usize)>,
    hasher: RandomState,
    charge: Charge,
}

/// The numbers of all keys whose digests lie in a range.
#[derive(Default)]
struct DenseKeys {
    first: u64,
    numbers: Vec<u32>,
}

/// Where a key belongs: in one of the arrays, at a position.
type Place = (usize, usize);

impl KeyTable {
    /// A short key is its own digest, so finding it touches nothing but its slot.
    #[inline]
    fn digest(&self, key: &[u8]) -> u64 {
        match key.len() {
            ..=MAX_SHORT_KEY_BYTES => key.iter().fold(1, |digest, &byte| digest << 8 | u64::from(byte)),
            _ => self.hasher.hash_one(key) | 1 << 63,
        }
    }

    #[inline]
    fn place_of(&self, digest: u64, key_bytes: usize) -> Option<Place> {
        let array = self.arrays.get(key_bytes)?;
        let position = digest.wrapping_sub(array.first) as usize;
        (position < array.numbers.len()).then_some((key_bytes, position))
    }

    #[inline]
    fn find_by(&self, digest: u64, key: &[u8]) -> Option<usize> {
        if let Some((array, position)) = self.place_of(digest, key.len()) {
            let number = self.arrays[array].numbers[position];
            return (number != VACANT).then_some(number as usize);
        }
        let is_it =
            |&(own, number): &_| own == digest && (key.len() <= MAX_SHORT_KEY_BYTES || self.keys.get(number) == key);
        self.hashed.find(self.hasher.hash_one(digest), is_it).map(|&(_, number)| number)
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        self.find_by(self.digest(key), key)
    }

    /// The key's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], budget: &mut Budget) -> Result<(usize, bool)> {
        let digest = self.digest(key);
        match self.find_by(digest, key) {
            Some(number) => Ok((number, false)),
            None => self.add(digest, key, budget).map(|number| (number, true)),
        }
    }

    fn add(&mut self, digest: u64, key: &[u8], budget: &mut Budget) -> Result<usize> {
        self.charge.add(budget, key.len() + ENTRY_BYTES)?;
        let number = self.keys.len();
        if number >= SMALL_TABLE_KEYS && number.is_power_of_two() {
            run_unyielding(number * size_of::<u64>(), || self.reorganize());
        }
        self.keys.push(key);
        self.enter(digest, key.len(), number);
        Ok(number)
    }

    #[inline]
    fn enter(&mut self, digest: u64, key_bytes: usize, number: usize) {
        if let Some((array, position)) = self.place_of(digest, key_bytes) {
            self.arrays[array].numbers[position] = number as u32;
            return;
        }
        let hash_of = |&(digest, _): &(u64, usize)| self.hasher.hash_one(digest);
        if self.hashed.len() == self.hashed.capacity() {
            run_unyielding(self.hashed.len() * ENTRY_BYTES, || self.hashed.reserve(1, hash_of));
        }
        self.hashed.insert_unique(hash_of(&(digest, number)), (digest, number), hash_of);
    }

    /// Chooses the arrays afresh, and enters all keys again if there are any.
    #[cold]
    fn reorganize(&mut self) {
        #[derive(Clone, Copy)]
        struct Spread {
            least: u64,
            greatest: u64,
            keys: u64,
        }
        let mut spreads = [Spread { least: u64::MAX, greatest: 0, keys: 0 }; MAX_SHORT_KEY_BYTES + 1];
        for key in (0..self.keys.len()).map(|number| self.keys.get(number)) {
            if let Some(Spread { least, greatest, keys }) = spreads.get_mut(key.len()) {
                let digest = self.digest(key);
                (*least, *greatest, *keys) = (digest.min(*least), digest.max(*greatest), *keys + 1);
            }
        }
        let has_room = self.keys.len() < VACANT as usize / 2;
        let array_for = |Spread { least, greatest, keys }| match greatest.checked_sub(least) {
            // The array reaches as far again, for keys that go on ascending.
            Some(span) if has_room && span < (keys * MAX_SPREAD).max(SMALL_SPAN.min(keys * MAX_SPREAD.pow(2))) => {
                DenseKeys { first: least, numbers: vec![VACANT; 2 * span as usize + 2] }
            }
            _ => DenseKeys::default(),
        };
        let had_arrays = self.has_arrays();
        self.arrays = spreads.into_iter().map(array_for).collect();
        if had_arrays || self.has_arrays() {
            self.hashed.clear();
            for number in 0..self.keys.len() {
                let key = self.keys.get(number);
                self.enter(self.digest(key), key.len(), number);
            }
        }
    }

    fn has_arrays(&self) -> bool {
        self.arrays.iter().any(|array| !array.numbers.is_empty())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn get(&self, number: usize) -> &[u8] {
        self.keys.get(number)
    }

    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn clear(&mut self, budget: &mut Budget) {
        self.charge.release(budget);
        self.close();
    }

    pub fn close(&mut self) {
        for mut array in self.arrays.drain(..) {
            recycle(&mut array.numbers);
        }
        self.hashed.clear();
        self.hashed.shrink_to(SMALL_TABLE_KEYS, |_| 0);
        self.keys.close();
        self.charge = Charge::default();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use types::key::KeyColumn;
    use types::{Order, Value};

    use super::*;

    #[test]
    fn keys_keep_their_numbers_however_they_are_spread() {
        let orders: [fn(i64) -> i64; 6] = [
            |n| n,
            |n| 70_000 - n,
            |n| n * 7919 % 50_021 - 300,
            |n| n * n,
            |n| if n == 5000 { 16_000_000 } else { 100_000 + n / 2 },
            |n| n << 40,
        ];
        for nth in orders {
            let (mut table, mut model, budget) = (KeyTable::default(), HashMap::new(), &mut Budget::new(0));
            for n in (0..20_000).chain(0..20_000) {
                let [key, next] = [nth(n), nth(n) + 1].map(|value| {
                    let mut key = Vec::new();
                    KeyColumn::ascending(Order::Int).encode(&Value::Int(value), &mut key);
                    key
                });
                let (count, is_new) = (model.len(), !model.contains_key(&key));
                assert_eq!(table.insert(&key, budget).unwrap(), (*model.entry(key).or_insert(count), is_new));
                assert_eq!(table.find(&next), model.get(&next).copied());
            }
        }
    }
}
