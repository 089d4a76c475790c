//! Monotonic time, which a simulation replaces with its own.

use std::ops::{Add, Sub};
use std::time::Duration;

use crate::sim;

/// Nanoseconds since an arbitrary start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub(crate) u64);

pub fn now() -> Instant {
    sim::now().unwrap_or_else(|| {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        Instant(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    })
}

impl Instant {
    pub const NEVER: Instant = Instant(u64::MAX);

    /// On the system's monotonic clock.
    pub(crate) fn timespec(self) -> rustix::time::Timespec {
        rustix::time::Timespec { tv_sec: (self.0 / 1_000_000_000) as _, tv_nsec: (self.0 % 1_000_000_000) as _ }
    }

    pub fn elapsed(self) -> Duration {
        now() - self
    }
}

impl Add<Duration> for Instant {
    type Output = Instant;

    fn add(self, duration: Duration) -> Instant {
        Instant(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Instant) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
