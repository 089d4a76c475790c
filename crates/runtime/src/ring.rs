//! A thread's `io_uring`: the kernel's queue of reads and writes, of files and of sockets.
//!
//! A task on a worker adds its requests and parks. The worker submits those of all its tasks with one system call, and wakes
//! each task when the last of its requests has ended. Any other thread submits its own, and waits in the kernel.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use base::Error;
use io_uring::{IoUring, opcode, squeue, types};
use rustix::io::Errno;
use smallvec::SmallVec;
use vfs::{Request, Transfer};

use crate::{Task, context};

const SUBMISSION_ENTRIES: u32 = 256;
/// The kernel keeps the completions that do not fit, and hands them over later.
const COMPLETION_ENTRIES: u32 = 1024;

thread_local! {
    /// `None` where the system refuses one.
    static RING: OnceCell<Option<Ring>> = const { OnceCell::new() };
}

pub(crate) struct Ring {
    queues: RefCell<IoUring>,
    in_flight: Cell<usize>,
}

/// The requests of one call. It lives on the stack of the task that waits for them.
struct Batch {
    left: Cell<usize>,
    /// Whom to wake, if it parks.
    owner: Option<Task>,
}

/// What a request's completion points at.
struct Ticket<'a> {
    batch: &'a Batch,
    /// The number of bytes, or a negated error code.
    result: Cell<i32>,
}

impl Batch {
    fn of(requests: usize) -> Batch {
        Batch { left: Cell::new(requests), owner: context::in_coroutine().then(context::current) }
    }

    fn ticket(&self) -> Ticket<'_> {
        Ticket { batch: self, result: Cell::new(0) }
    }
}

/// Runs `work` with this thread's ring, which is made on first use.
#[inline]
pub(crate) fn with_ring<T>(work: impl FnOnce(&Ring) -> T) -> Option<T> {
    RING.with(|ring| ring.get_or_init(|| Ring::new().ok()).as_ref().map(work))
}

impl Ring {
    /// Cooperative task running spares the thread an interrupt for each completion. It also rules out kernels before 5.19.
    pub fn new() -> io::Result<Ring> {
        let mut builder = IoUring::builder();
        let queues = builder.setup_coop_taskrun().setup_cqsize(COMPLETION_ENTRIES).build(SUBMISSION_ENTRIES)?;
        Ok(Ring { queues: RefCell::new(queues), in_flight: Cell::new(0) })
    }

    /// It is readable while there are completions.
    pub fn with_descriptor<T>(&self, work: impl FnOnce(BorrowedFd<'_>) -> T) -> T {
        let queues = self.queues.borrow();
        // SAFETY: The descriptor is open for as long as `queues` is borrowed.
        work(unsafe { BorrowedFd::borrow_raw(queues.as_raw_fd()) })
    }

    /// Waits for requests whose files have descriptors. One that the kernel did only in part is left without an outcome.
    pub fn carry_out(&self, requests: &mut [Request<'_>]) {
        let batch = Batch::of(requests.len());
        let tickets: SmallVec<[Ticket; 1]> = requests.iter().map(|_| batch.ticket()).collect();
        let entries: SmallVec<[squeue::Entry; 1]> = requests.iter_mut().map(entry_for).collect();
        for (entry, ticket) in entries.into_iter().zip(&tickets) {
            // SAFETY: The requests stay borrowed, and the tickets in place, until the batch has been awaited.
            unsafe { self.add(entry, ticket) };
        }
        // Commits wait for a durable write, so it does not wait for company.
        if batch.owner.is_some() && matches!(requests, [Request { transfer: Transfer::WriteDurably(_), .. }]) {
            self.submit();
        }
        self.await_batch(&batch);
        for (request, ticket) in requests.iter_mut().zip(&tickets) {
            request.outcome = match ticket.result.get() {
                bytes if bytes as usize == request.bytes().len() => Some(Ok(())),
                code if code >= 0 || -code == libc::EAGAIN || -code == libc::EINTR => None,
                code => Some(Err(io::Error::from_raw_os_error(-code))),
            };
        }
    }

    /// Like `recv` into the buffer's spare capacity. It waits for the worker's next submission, and never for the peer.
    pub fn receive(&self, socket: BorrowedFd<'_>, buffer: &mut Vec<u8>) -> Result<usize, Errno> {
        let spare = buffer.spare_capacity_mut();
        let receive = opcode::Recv::new(types::Fd(socket.as_raw_fd()), spare.as_mut_ptr().cast(), capped(spare.len()));
        // SAFETY: The socket and the buffer stay borrowed, and the kernel has filled as many bytes as it reports.
        unsafe {
            let received = self.call(receive.flags(libc::MSG_DONTWAIT).build())?;
            buffer.set_len(buffer.len() + received);
            Ok(received)
        }
    }

    /// The same for `send`.
    pub fn send(&self, socket: BorrowedFd<'_>, bytes: &[u8]) -> Result<usize, Errno> {
        let send = opcode::Send::new(types::Fd(socket.as_raw_fd()), bytes.as_ptr(), capped(bytes.len()));
        // SAFETY: The socket and the bytes stay borrowed.
        unsafe { self.call(send.flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL).build()) }
    }

    /// # Safety
    /// What the entry points at must stay valid during the call.
    unsafe fn call(&self, entry: squeue::Entry) -> Result<usize, Errno> {
        let batch = Batch::of(1);
        let ticket = batch.ticket();
        // SAFETY: The ticket stays in place until the batch has been awaited.
        unsafe { self.add(entry, &ticket) };
        self.await_batch(&batch);
        usize::try_from(ticket.result.get()).map_err(|_| Errno::from_raw_os_error(-ticket.result.get()))
    }

    /// # Safety
    /// The ticket, and what the entry points at, must stay valid until [`Ring::await_batch`] has returned. Nothing on the way
    /// there unwinds, and a worker never drops a parked coroutine.
    unsafe fn add(&self, entry: squeue::Entry, ticket: &Ticket<'_>) {
        let entry = entry.user_data(std::ptr::from_ref(ticket).expose_provenance() as u64);
        // SAFETY: As the caller has promised.
        while unsafe { self.queues.borrow_mut().submission().push(&entry) }.is_err() {
            self.enter(0);
            self.reap();
        }
        self.in_flight.set(self.in_flight.get() + 1);
    }

    fn await_batch(&self, batch: &Batch) {
        while batch.left.get() > 0 {
            if batch.owner.is_some() {
                context::park();
            } else {
                self.enter(batch.left.get().min(COMPLETION_ENTRIES as usize));
                self.reap();
            }
        }
    }

    /// Hands the kernel what has been added. False if it could not take all of that yet.
    #[inline]
    pub fn submit(&self) -> bool {
        let is_behind = || {
            let mut queues = self.queues.borrow_mut();
            let submission = queues.submission();
            !submission.is_empty() || submission.cq_overflow()
        };
        if self.in_flight.get() == 0 || !is_behind() {
            return true;
        }
        self.enter(0);
        !is_behind()
    }

    /// Submits, and waits until so many completions are there. It may return early.
    fn enter(&self, completions: usize) {
        let entered = self.queues.borrow().submit_and_wait(completions);
        if let Err(cause) = entered
            && !matches!(cause.raw_os_error(), Some(libc::EINTR | libc::EAGAIN | libc::EBUSY | libc::ENOMEM))
        {
            context::fatal(&Error::io("submit reads and writes", &cause));
        }
    }

    /// Takes in the completions that are there. It makes no system call.
    #[inline]
    pub fn reap(&self) {
        if self.in_flight.get() == 0 {
            return;
        }
        for completion in self.queues.borrow_mut().completion() {
            // SAFETY: `add` put this address there, on this thread, and the ticket lasts until its batch has none left.
            let ticket = unsafe { &*std::ptr::with_exposed_provenance::<Ticket>(completion.user_data() as usize) };
            ticket.result.set(completion.result());
            ticket.batch.left.set(ticket.batch.left.get() - 1);
            self.in_flight.set(self.in_flight.get() - 1);
            if let (0, Some(owner)) = (ticket.batch.left.get(), &ticket.batch.owner) {
                owner.wake();
            }
        }
    }
}

fn capped(bytes: usize) -> u32 {
    bytes.min(i32::MAX as usize) as u32
}

fn entry_for(request: &mut Request<'_>) -> squeue::Entry {
    let fd = types::Fd(request.file.descriptor().expect("the caller has checked").fd.as_raw_fd());
    let (len, offset) = (u32::try_from(request.bytes().len()).expect("a request is far below 4 GB"), request.offset);
    match &mut request.transfer {
        Transfer::Read(buffer) => opcode::Read::new(fd, buffer.as_mut_ptr(), len).offset(offset).build(),
        Transfer::Write(bytes) => opcode::Write::new(fd, bytes.as_ptr(), len).offset(offset).build(),
        Transfer::WriteDurably(bytes) => {
            opcode::Write::new(fd, bytes.as_ptr(), len).offset(offset).rw_flags(libc::RWF_DSYNC).build()
        }
    }
}
