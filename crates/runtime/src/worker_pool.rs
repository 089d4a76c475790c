//! The pool of worker threads, and how work is handed to one of them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use base::{Error, Result};
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use crate::task::RunsOn;
use crate::worker::{Descriptors, Worker};
use crate::{Buffers, Instant, Padded, Service, Socket, Task};

/// One client, as its worker sees it.
pub trait Connection: Send {
    /// One turn, on a borrowed stack. It is called when the connection is attached, when input arrives, when its task
    /// is woken or interrupted, when its rest is over, and now and then for no reason. It must read until the socket is
    /// drained before it rests, and keep any incomplete input itself, since the buffers are borrowed too.
    fn serve(&mut self, socket: &mut Socket, buffers: &mut Buffers) -> Rest;
}

#[derive(Clone, Copy, Debug)]
pub enum Rest {
    /// Until input or a wake-up comes, or at most until this time, which may be [`Instant::NEVER`].
    Until(Instant),
    /// Drops the connection, while it is still a task, and closes the socket.
    Close,
}

pub struct Workers {
    pool: Arc<WorkerPool>,
    threads: Vec<Service>,
}

pub(crate) struct WorkerPool {
    pub mailboxes: Box<[Padded<Mailbox>]>,
    pub stopping: AtomicBool,
}

/// All that other threads may touch of a worker.
pub(crate) struct Mailbox {
    pub mail: Mutex<Mail>,
    pub has_mail: AtomicBool,
    /// Whether the worker may be inside `epoll_wait`, and so must be woken through `wake_fd`.
    pub asleep: AtomicBool,
    pub wake_fd: OwnedFd,
    pub connections: AtomicUsize,
    /// Tasks that used up their slice, and want another.
    pub long_runners: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct Mail {
    pub woken: Vec<u32>,
    pub arrivals: Vec<Arrival>,
}

pub(crate) struct Arrival {
    pub fd: OwnedFd,
    pub connection: Box<dyn Connection>,
    pub task: Task,
}

impl Workers {
    pub fn start(count: usize, busy_polls: bool) -> Result<Workers> {
        let failed = |cause: io::Error| Error::io("start the workers", &cause);
        let mailboxes = (0..count.max(1)).map(|_| Mailbox::new().map(Padded)).collect::<Result<_, _>>();
        let pool = Arc::new(WorkerPool { mailboxes: mailboxes.map_err(failed)?, stopping: AtomicBool::new(false) });
        let mut threads = Vec::new();
        for index in 0..pool.mailboxes.len() {
            let descriptors = Descriptors::new(&pool.mailboxes[index]).map_err(failed)?;
            let pool = pool.clone();
            threads.push(crate::spawn("worker", move || Worker::new(pool, index, descriptors, busy_polls).run())?);
        }
        Ok(Workers { pool, threads })
    }

    /// Gives a connected stream socket to the worker that has the fewest. Returns the connection's task.
    pub fn attach(&self, fd: OwnedFd, connection: Box<dyn Connection>) -> Task {
        let task = Task::new(RunsOn::Worker(self.pool.clone(), AtomicU64::new(0)));
        let emptiest = self.pool.mailboxes.iter().min_by_key(|mailbox| mailbox.connections.load(Relaxed));
        emptiest.expect("there is a worker").hand_over(Arrival { fd, connection, task: task.clone() });
        task
    }

    /// Waits until every connection has closed itself, which a fatal [`Task::interrupt`] asks of it.
    pub fn stop(self) {
        self.pool.stopping.store(true, SeqCst);
        self.pool.wake_all();
        for thread in self.threads {
            thread.join();
        }
    }
}

impl WorkerPool {
    pub fn wake_all(&self) {
        for mailbox in &self.mailboxes {
            mailbox.post(|_| {});
        }
    }
}

impl Mailbox {
    fn new() -> io::Result<Mailbox> {
        Ok(Mailbox {
            mail: Mutex::default(),
            has_mail: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            wake_fd: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            connections: AtomicUsize::new(0),
            long_runners: AtomicUsize::new(0),
        })
    }

    pub(crate) fn wake(&self, slot: u32) {
        self.post(|mail| mail.woken.push(slot));
    }

    pub(crate) fn hand_over(&self, arrival: Arrival) {
        self.connections.fetch_add(1, SeqCst);
        self.post(|mail| mail.arrivals.push(arrival));
    }

    pub(crate) fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(&mut self.mail.lock());
        self.has_mail.store(true, SeqCst);
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            // The eventfd is edge-triggered and never read. Its counter cannot fill in any lifetime.
            let _ = rustix::io::write(&self.wake_fd, &1u64.to_ne_bytes());
        }
    }
}
