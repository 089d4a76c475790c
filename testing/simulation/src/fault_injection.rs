//! Fault injection: spells in which the disk is full, or its calls fail.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base::Rng;
use vfs::{Fault, SimDisk};

const FAULTS: [Fault; 3] = [Fault::Read, Fault::Write, Fault::Sync];

/// Which faults a run has.
#[derive(Clone, Copy)]
pub struct FaultPlan {
    fills: bool,
    odds: [u64; 3],
}

/// Turns the faults on and off until it is dropped.
pub struct FaultInjector {
    is_over: Arc<AtomicBool>,
    disk: SimDisk,
}

impl FaultPlan {
    pub const NONE: FaultPlan = FaultPlan { fills: false, odds: [0; 3] };

    pub fn draw(rng: &mut Rng) -> FaultPlan {
        FaultPlan { fills: rng.one_in(4), odds: FAULTS.map(|_| *rng.pick(&[0, 0, 0, 0, 10, 100])) }
    }

    pub fn apply(self, disk: &SimDisk) {
        disk.set_full(self.fills);
        for (fault, odds) in FAULTS.into_iter().zip(self.odds) {
            disk.set_odds(fault, odds);
        }
    }

    pub fn start(self, disk: &SimDisk, mut rng: Rng) -> FaultInjector {
        let (disk, is_over) = (disk.clone(), Arc::new(AtomicBool::new(false)));
        let injector = FaultInjector { is_over: is_over.clone(), disk: disk.clone() };
        let change = move || {
            for is_bad in [true, false].into_iter().cycle() {
                runtime::pause(Duration::from_micros(rng.below(100_000)));
                match is_bad {
                    _ if is_over.load(Relaxed) => return,
                    true => self.apply(&disk),
                    false => FaultPlan::NONE.apply(&disk),
                }
            }
        };
        runtime::spawn("weather", change).expect("a simulated task always starts");
        injector
    }
}

impl Drop for FaultInjector {
    fn drop(&mut self) {
        self.is_over.store(true, Relaxed);
        FaultPlan::NONE.apply(&self.disk);
    }
}
