//! Page replacement by a plain clock with usage counts, as PostgreSQL has it. It only counts misses.

const MAX_USAGE: u8 = 5;

pub struct Clock {
    /// By page: its usage count, if it is resident.
    usage: Vec<Option<u8>>,
    /// By frame: its page.
    frames: Vec<Option<usize>>,
    hand: usize,
    pub misses: u64,
}

impl Clock {
    pub fn new(frames: usize, pages: usize) -> Clock {
        Clock { usage: vec![None; pages], frames: vec![None; frames], hand: 0, misses: 0 }
    }

    pub fn touch(&mut self, page: usize) {
        if let Some(usage) = &mut self.usage[page] {
            *usage = MAX_USAGE.min(*usage + 1);
            return;
        }
        self.misses += 1;
        loop {
            self.hand = (self.hand + 1) % self.frames.len();
            let Some(resident) = self.frames[self.hand] else { break };
            self.usage[resident] = self.usage[resident].and_then(|usage| usage.checked_sub(1));
            if self.usage[resident].is_none() {
                break;
            }
        }
        (self.frames[self.hand], self.usage[page]) = (Some(page), Some(1));
    }
}
