//! Reads and writes that are in flight together: through `io_uring`, on threads where that is forbidden, or simulated.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use vfs::{File, Request, Transfer};

use crate::blocking::{blocking, transfer_in_parallel};
use crate::ring::{Ring, with_ring};
use crate::{context, held, sim, worker};

/// How many threads share the requests of one call, where there is no ring.
const THREADS_FOR_A_BATCH: usize = 8;

static USES_RINGS: AtomicBool = AtomicBool::new(true);

/// Fails if the system does not let this process use `io_uring`, as many containers do not.
pub fn probe_io_uring() -> io::Result<()> {
    Ring::new().map(drop)
}

/// It holds for the whole process. By default `io_uring` is used where it is allowed.
pub fn use_io_uring(is_wanted: bool) {
    USES_RINGS.store(is_wanted, Relaxed);
}

pub(crate) fn uses_rings() -> bool {
    USES_RINGS.load(Relaxed)
}

/// Whether a transfer by this task would start at once and be noticed as it ends, with no other thread to wake.
pub fn transfers_are_prompt() -> bool {
    sim::wants_switch().unwrap_or_else(|| !context::in_coroutine() || worker::is_prompt())
}

/// Carries out all the requests, in any order, and waits for them. Nothing interrupts the wait.
pub fn transfer(requests: &mut [Request<'_>]) {
    held::assert_none();
    if sim::is_running() {
        for index in sim::shuffled(requests.len()) {
            blocking(|| requests[index].perform());
        }
        return;
    }
    // A thread that has nothing else to do is served soonest by a plain system call.
    let is_alone = requests.len() == 1 && !context::in_coroutine();
    if is_alone || requests.iter().all(Request::is_cached_write) {
        return in_turn(requests);
    }
    if uses_rings() && requests.iter().all(|request| request.file.descriptor().is_some()) {
        let is_served = !context::in_coroutine() || worker::has_ring();
        if is_served && with_ring(|ring| ring.carry_out(requests)).is_some() {
            return in_turn(requests);
        }
    }
    let share = requests.len().div_ceil(THREADS_FOR_A_BATCH);
    transfer_in_parallel(requests.chunks_mut(share).map(|part| move || part.iter_mut().for_each(Request::perform)));
}

/// [`transfer`] for one request.
pub fn transfer_one(file: &dyn File, offset: u64, what: Transfer<'_>) -> io::Result<()> {
    let mut request = Request::new(file, offset, what);
    transfer(std::slice::from_mut(&mut request));
    request.into_outcome()
}

/// Carries out those that have no outcome yet, one after the other.
fn in_turn(requests: &mut [Request<'_>]) {
    let mut rest = requests.iter_mut().filter(|request| request.outcome.is_none()).peekable();
    if rest.peek().is_some() {
        blocking(|| rest.for_each(Request::perform));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use vfs::{BLOCK_BYTES, Blocks, Disk, Open, Vfs};

    use super::*;

    /// More than a ring holds.
    const BLOCKS: usize = 1500;

    #[test]
    fn a_batch_is_written_and_read_back_by_ring_and_by_threads() {
        for uses_ring in [true, false] {
            use_io_uring(uses_ring);
            let path = tempfile::NamedTempFile::new().unwrap();
            let file = Disk.open(path.path(), Open::Direct).unwrap();
            let offsets = || (0..).step_by(BLOCK_BYTES);
            let mut written = Blocks::new(BLOCKS * BLOCK_BYTES);
            written.copy_from_slice(&base::Rng::new(1).bytes(BLOCKS * BLOCK_BYTES));
            let write = |(block, offset)| Request::new(&*file, offset, Transfer::Write(block));
            let mut writes = Vec::from_iter(written.chunks(BLOCK_BYTES).zip(offsets()).map(write));
            transfer(&mut writes);
            writes.into_iter().try_for_each(Request::into_outcome).unwrap();

            // The last request lies across the file's end.
            let mut read = Blocks::new((BLOCKS + 3) * BLOCK_BYTES);
            read.fill(1);
            let parts = read.chunks_mut(9 * BLOCK_BYTES).zip(offsets().step_by(9));
            let mut reads =
                Vec::from_iter(parts.map(|(part, offset)| Request::new(&*file, offset, Transfer::Read(part))));
            transfer(&mut reads);
            reads.into_iter().try_for_each(Request::into_outcome).unwrap();
            assert!(read[..written.len()] == written[..] && read[written.len()..].iter().all(|&byte| byte == 0));
        }
    }
}
