//! A session's pseudo-random numbers. They are xoroshiro128**, so that a seed gives PostgreSQL's sequence.

use std::hash::{BuildHasher, RandomState};

#[derive(Clone, Debug)]
pub struct Random([u64; 2]);

impl Default for Random {
    fn default() -> Random {
        // Each `RandomState` has keys of its own, so the hash of nothing is a fresh random number.
        Random::seeded(RandomState::new().hash_one(()))
    }
}

impl Random {
    pub fn seeded(seed: u64) -> Random {
        let mut spread = base::Rng::new(seed);
        Random([spread.next_u64(), spread.next_u64()])
    }

    fn next(&mut self) -> u64 {
        let (first, mixed) = (self.0[0], self.0[0] ^ self.0[1]);
        self.0 = [first.rotate_left(24) ^ mixed ^ (mixed << 16), mixed.rotate_left(37)];
        first.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// At least 0, and less than 1.
    pub fn fraction(&mut self) -> f64 {
        (self.next() >> 12) as f64 / (1u64 << 52) as f64
    }

    /// From 0 to `most`, both included.
    pub fn up_to(&mut self, most: u64) -> u64 {
        if most == 0 {
            return 0;
        }
        std::iter::repeat_with(|| self.next() >> most.leading_zeros()).find(|&n| n <= most).expect("it is endless")
    }
}
