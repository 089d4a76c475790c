//! A bounded map from statement text to what was made of it.

use foldhash::HashMap;

/// What an entry counts as at least, since its value is far larger than its key.
const MIN_ENTRY_BYTES: usize = 128;

/// An approximate LRU cache of two generations. New and reused entries go into the young one. Once that is full it becomes the
/// old one, and the entries of the old one are dropped.
pub(crate) struct Cache<V> {
    young: HashMap<Box<[u8]>, V>,
    old: HashMap<Box<[u8]>, V>,
    young_bytes: usize,
    generation_bytes: usize,
}

impl<V> Cache<V> {
    pub fn new(key_bytes: usize) -> Self {
        Cache { young: HashMap::default(), old: HashMap::default(), young_bytes: 0, generation_bytes: key_bytes / 2 }
    }

    #[inline]
    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        if !self.old.is_empty()
            && let Some(value) = self.old.remove(key)
        {
            self.insert(key, value);
        }
        self.young.get_mut(key)
    }

    pub fn insert(&mut self, key: &[u8], value: V) {
        if self.young_bytes >= self.generation_bytes {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.old.remove(key);
        if self.young.insert(key.into(), value).is_none() {
            self.young_bytes += key.len().max(MIN_ENTRY_BYTES);
        }
    }

    pub fn clear(&mut self) {
        *self = Cache::new(2 * self.generation_bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_used_stays_and_the_rest_goes() {
        let mut cache = Cache::new(8 * MIN_ENTRY_BYTES);
        cache.insert(b"hot", 0);
        for n in 1..1000u32 {
            cache.insert(&n.to_le_bytes(), n);
            assert_eq!(cache.get_mut(b"hot"), Some(&mut 0));
            assert!(cache.young.len() + cache.old.len() <= 8);
        }
        assert_eq!(cache.get_mut(&1u32.to_le_bytes()), None);
    }
}
