//! Tasks, and every way to wait.
//!
//! A task is a coroutine on a worker, a plain thread, or a coroutine in a [`Simulation`]. Code above this crate is
//! written in blocking style and cannot tell which.
//!
//! R1. A worker never waits for a client, a lock or a disk: its tasks [`park`], and file work goes through [`transfer`]
//!     or [`blocking`]. Nor does it compute for long: a task calls [`yield_point`] as it goes, or has the work done by
//!     [`offload`].
//! R2. No [`Latch`] or [`Mutex`] is held across a park. Debug builds assert it. A [`TaskMutex`] may be.
//! R3. A park may end early, so every wait is a loop around its condition.
//! R4. A running task stays on its thread. A connection changes workers only while at rest.

mod blocking;
mod busy_poll;
mod context;
mod held;
mod latch;
mod outlet;
mod page_counts;
mod ring;
mod service;
mod sim;
mod socket;
mod stacks;
mod sync;
mod task;
mod time;
mod transfer;
mod wait;
mod worker;
mod worker_pool;

pub use blocking::{OFFLOADS, blocking, detach, in_parallel, offload};
pub use busy_poll::has_processor_quota;
pub use context::{
    check_interrupts, current, fatal, in_coroutine, interleave, locale, park, park_interruptibly, park_until, pause,
    set_deadline, set_locale, simulated_race, sleep, yield_now, yield_point, yield_soon,
};
pub use latch::{Exclusive, LATCH_SLEEPS, Latch, LatchVersion, Shared};
pub use outlet::{lend_outlet, with_outlet};
pub use page_counts::{PageCounting, PageCounts, note_page_read, note_page_use};
pub use service::{Service, spawn};
pub use sim::{Simulation, SimulationEnd};
pub use socket::{Input, Socket, connection_lost};
pub use stacks::Buffers;
pub use sync::{Alarm, Mutex, MutexGuard, Padded, Signal, TaskMutex, TaskMutexGuard};
pub use task::{Deadline, Task, TempFileQuota};
pub use time::{Instant, now};
pub use transfer::{probe_io_uring, transfer, transfer_one, transfers_are_prompt, use_io_uring};
pub use wait::{Wait, waiting};
pub use worker::{current_worker, worker_index};
pub use worker_pool::{Connection, Rest, Workers};
