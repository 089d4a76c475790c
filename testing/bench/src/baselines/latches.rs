//! Reader-writer latches behind one trait.
//!
//! The two written here wait as [`Latch`] does, by spinning a little and then sleeping. Like the designs that they stand
//! for, they admit a reader whenever no writer is inside.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Condvar, Mutex};
use runtime::Latch;

const SPINS: u32 = 200;
/// The count of holders while a writer is inside.
const WRITER: u32 = u32::MAX;

pub trait RwLatch: Default + Sync {
    const NAME: &str;
    fn reading<T>(&self, work: impl FnOnce() -> T) -> T;
    fn writing<T>(&self, work: impl FnOnce() -> T) -> T;
}

macro_rules! guarded {
    ($latch:ty, $name:literal, $read:ident, $write:ident) => {
        impl RwLatch for $latch {
            const NAME: &str = $name;

            fn reading<T>(&self, work: impl FnOnce() -> T) -> T {
                let _guard = self.$read();
                work()
            }

            fn writing<T>(&self, work: impl FnOnce() -> T) -> T {
                let _guard = self.$write();
                work()
            }
        }
    };
}

guarded!(Latch, "Trunkline", shared, exclusive);
guarded!(std::sync::RwLock<()>, "std", read, write);
guarded!(parking_lot::RwLock<()>, "parking_lot", read, write);

/// A number that can be changed in one step.
pub trait Counter: Default + Sync {
    const NAME: &str;
    /// Returns the old value, unless `change` declines.
    fn update(&self, change: impl Fn(u32) -> Option<u32>) -> Option<u32>;
    fn peek(&self) -> u32;
}

#[derive(Default)]
pub struct UnderSpinlock {
    is_locked: AtomicBool,
    value: AtomicU32,
}

impl Counter for UnderSpinlock {
    const NAME: &str = "spinlock";

    fn update(&self, change: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        while self.is_locked.swap(true, Acquire) {
            if !spin_until(|| !self.is_locked.load(Relaxed)) {
                std::thread::yield_now();
            }
        }
        let old = self.value.load(Relaxed);
        let new = change(old);
        if let Some(new) = new {
            self.value.store(new, Relaxed);
        }
        self.is_locked.store(false, Release);
        new.and(Some(old))
    }

    fn peek(&self) -> u32 {
        self.value.load(Relaxed)
    }
}

#[derive(Default)]
pub struct CompareAndSwap(AtomicU32);

impl Counter for CompareAndSwap {
    const NAME: &str = "CAS loop";

    fn update(&self, change: impl Fn(u32) -> Option<u32>) -> Option<u32> {
        self.0.fetch_update(SeqCst, SeqCst, change).ok()
    }

    fn peek(&self) -> u32 {
        self.0.load(Relaxed)
    }
}

fn spin_until(is_done: impl Fn() -> bool) -> bool {
    for _ in 0..SPINS {
        std::hint::spin_loop();
        if is_done() {
            return true;
        }
    }
    false
}

/// A latch that counts its holders.
#[derive(Default)]
pub struct Counting<C> {
    holders: C,
    has_sleepers: AtomicBool,
    bed: Mutex<()>,
    woken: Condvar,
}

impl<C: Counter> Counting<C> {
    fn enter(&self, admit: impl Fn(u32) -> Option<u32> + Copy) {
        let attempt = || self.holders.update(admit).is_some();
        if attempt() || spin_until(|| admit(self.holders.peek()).is_some() && attempt()) {
            return;
        }
        let mut bed = self.bed.lock();
        loop {
            self.has_sleepers.store(true, SeqCst);
            if attempt() {
                return;
            }
            self.woken.wait(&mut bed);
        }
    }

    fn leave(&self) {
        let before = self.holders.update(|holders| Some(if holders == WRITER { 0 } else { holders - 1 }));
        if matches!(before, Some(1 | WRITER)) && self.has_sleepers.load(SeqCst) {
            let _bed = self.bed.lock();
            self.has_sleepers.store(false, SeqCst);
            self.woken.notify_all();
        }
    }
}

impl<C: Counter> RwLatch for Counting<C> {
    const NAME: &str = C::NAME;

    fn reading<T>(&self, work: impl FnOnce() -> T) -> T {
        self.enter(|holders| (holders != WRITER).then(|| holders + 1));
        let result = work();
        self.leave();
        result
    }

    fn writing<T>(&self, work: impl FnOnce() -> T) -> T {
        self.enter(|holders| (holders == 0).then_some(WRITER));
        let result = work();
        self.leave();
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A writer leaves the value odd while it is inside, and gives up the processor there.
    fn excludes<L: RwLatch>() {
        let (latch, value) = (L::default(), AtomicU32::new(0));
        let step = || value.store(value.load(Relaxed) + 1, Relaxed);
        let work = || {
            for _ in 0..100 {
                latch.writing(|| {
                    step();
                    std::thread::yield_now();
                    step();
                });
                assert_eq!(latch.reading(|| value.load(Relaxed)) % 2, 0, "{}", L::NAME);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(work);
            }
        });
        assert_eq!(value.into_inner(), 800, "{}", L::NAME);
    }

    #[test]
    fn a_writer_is_alone() {
        excludes::<Counting<UnderSpinlock>>();
        excludes::<Counting<CompareAndSwap>>();
    }
}
