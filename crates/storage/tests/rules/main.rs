//! One test for each promise of the WAL, recovery, locks and the pool. They run in simulated time, on a simulated disk.

mod commit;
mod damage;
mod harness;
mod locks;
mod long_transactions;
mod recovery;
mod sampling;
mod space;
