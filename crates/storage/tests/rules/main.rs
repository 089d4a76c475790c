//! One test for each promise of the log, of recovery and of the pool. They run in simulated time, on a simulated disk.

mod commit;
mod damage;
mod harness;
mod recovery;
mod space;
