//! The specification's distributions (clauses 2.1.6 and 4.3.2).

use base::Rng;

use super::{CUSTOMERS, ITEMS};

const SYLLABLES: [&str; 10] = ["BAR", "OUGHT", "ABLE", "PRI", "PRES", "ESE", "ANTI", "CALLY", "ATION", "EING"];
/// The skew of last names in the load and in the run. They must differ by 65 to 119.
pub const LOADED_NAMES: u32 = 157;
pub const SOUGHT_NAMES: u32 = 223;

pub struct Random(Rng);

pub fn last_name(number: u32) -> String {
    [number / 100, number / 10 % 10, number % 10].map(|digit| SYLLABLES[digit as usize]).concat()
}

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(Rng::new(seed))
    }

    /// Both ends are included.
    pub fn between(&mut self, least: u32, most: u32) -> u32 {
        least + self.0.below((most - least + 1).into()) as u32
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.between(1, 100) <= chance
    }

    /// A number with so many decimal places. The ends are in units of the last place.
    pub fn decimal(&mut self, least: u32, most: u32, places: u32) -> String {
        let (units, one) = (self.between(least, most), 10u32.pow(places));
        format!("{}.{:02$}", units / one, units % one, places as usize)
    }

    fn skewed(&mut self, mask: u32, offset: u32, least: u32, most: u32) -> u32 {
        ((self.between(0, mask) | self.between(least, most)) + offset) % (most - least + 1) + least
    }

    pub fn item(&mut self) -> u32 {
        self.skewed(8191, 7911, 1, ITEMS)
    }

    pub fn customer(&mut self) -> u32 {
        self.skewed(1023, 259, 1, CUSTOMERS)
    }

    pub fn last_name(&mut self, skew: u32) -> String {
        last_name(self.skewed(255, skew, 0, 999))
    }

    pub fn letters(&mut self, least: u32, most: u32) -> String {
        (0..self.between(least, most)).map(|_| char::from(b'a' + self.0.below(26) as u8)).collect()
    }

    pub fn digits(&mut self, count: u32) -> String {
        (0..count).map(|_| char::from(b'0' + self.0.below(10) as u8)).collect()
    }

    /// An item's description, of which one in ten names a brand.
    pub fn description(&mut self) -> String {
        let mut text = self.letters(26, 50);
        if self.percent(10) {
            let at = self.0.index(text.len() - 8);
            text.replace_range(at..at + 8, "ORIGINAL");
        }
        text
    }

    /// Two streets, a city, a state and a zip code, with tabs between.
    pub fn address(&mut self) -> String {
        let [street, more, city] = [(); 3].map(|()| self.letters(10, 20));
        format!("{street}\t{more}\t{city}\t{}\t{}11111", self.letters(2, 2), self.digits(4))
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.0.index(last + 1));
        }
    }
}
