//! A client's stream socket, used in blocking style from its task.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use base::{Error, Result, Severity, error};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::ring::{Ring, with_ring};
use crate::{Instant, Wait, context, worker};

const MIN_READ_BYTES: usize = 8 << 10;
pub(crate) const INTEREST: EventFlags = EventFlags::IN.union(EventFlags::RDHUP).union(EventFlags::ET);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Bytes were appended.
    Arrived,
    /// Nothing is there now.
    Drained,
    /// The client has gone.
    Closed,
}

/// What the worker has heard about a socket. Events are edge-triggered, so they must be remembered.
#[derive(Default)]
pub(crate) struct Readiness {
    pub readable: Cell<bool>,
    pub hung_up: Cell<bool>,
    /// Whether the task is parked for the socket, and not for something else.
    pub awaited: Cell<bool>,
}

pub struct Socket {
    pub(crate) fd: OwnedFd,
    pub(crate) readiness: Rc<Readiness>,
    pub(crate) poller: Rc<OwnedFd>,
    pub(crate) slot: u32,
    /// How many more calls of this turn may join the worker's batches.
    pub(crate) batched_calls_left: u8,
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Socket {
    /// The client's address and ours, unless it is a Unix socket.
    pub fn ends(&self) -> Option<(std::net::SocketAddr, std::net::SocketAddr)> {
        let theirs = rustix::net::getpeername(&self.fd).ok()??;
        let ours = rustix::net::getsockname(&self.fd).ok()?;
        theirs.try_into().ok().zip(ours.try_into().ok())
    }

    /// The user of the process at the other end of a Unix socket.
    pub fn peer_user(&self) -> Option<u32> {
        rustix::net::sockopt::socket_peercred(&self.fd).ok().map(|peer| peer.uid.as_raw())
    }

    /// Parks until there may be input.
    pub fn await_input(&self) -> Result<()> {
        self.awaiting(Wait::ClientRead, || context::park_interruptibly(Instant::NEVER))
    }

    /// Appends what has arrived, up to the buffer's capacity, which it first raises by a few kB if need be. It never
    /// waits for the client, and makes no system call when the socket is known to be drained.
    pub fn try_read(&mut self, buffer: &mut Vec<u8>) -> Input {
        if !self.readiness.readable.replace(false) {
            return Input::Drained;
        }
        buffer.reserve(MIN_READ_BYTES);
        let input = loop {
            let batched = self.in_batch(|ring, fd| ring.receive(fd, buffer));
            match batched.unwrap_or_else(|| Ok(recv(&self.fd, spare_capacity(buffer), RecvFlags::DONTWAIT)?.0)) {
                Ok(1..) => break Input::Arrived,
                Err(Errno::AGAIN) => return Input::Drained,
                Err(Errno::INTR) => {}
                Ok(0) | Err(_) => break Input::Closed,
            }
        };
        // A short read has emptied the socket, but an end of file behind it raises no second event.
        if input == Input::Closed || buffer.len() == buffer.capacity() || self.readiness.hung_up.get() {
            self.readiness.readable.set(true);
        }
        input
    }

    /// Makes a call together with those of other connections, if the worker has any to serve.
    #[inline]
    fn in_batch<T>(&mut self, call: impl FnOnce(&Ring, BorrowedFd<'_>) -> T) -> Option<T> {
        self.batched_calls_left = self.batched_calls_left.checked_sub(1)?;
        if worker::is_batching() { with_ring(|ring| call(ring, self.fd.as_fd())) } else { None }
    }

    /// Parks until everything is sent. Half a message cannot be taken back, so every error is fatal, and a cancel
    /// request waits for the end.
    pub fn write_all(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let batched = self.in_batch(|ring, fd| ring.send(fd, bytes));
            match batched.unwrap_or_else(|| send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN) => self.wait_for_room()?,
                Err(Errno::INTR) => {}
                Err(_) => return Err(connection_lost()),
            }
        }
        Ok(())
    }

    fn wait_for_room(&self) -> Result<()> {
        if let Some(error) = context::with_task(|task| task.fatal_interruption()) {
            return Err(error);
        }
        self.listen_for(INTEREST | EventFlags::OUT)?;
        self.awaiting(Wait::ClientWrite, context::park);
        self.listen_for(INTEREST)
    }

    fn awaiting<T>(&self, what: Wait, park: impl FnOnce() -> T) -> T {
        self.readiness.awaited.set(true);
        let result = crate::waiting(what, park);
        self.readiness.awaited.set(false);
        result
    }

    fn listen_for(&self, events: EventFlags) -> Result<()> {
        epoll::modify(&*self.poller, &self.fd, EventData::new_u64(self.slot.into()), events)
            .map_err(|_| connection_lost())
    }
}

pub fn connection_lost() -> Error {
    error!(CONNECTION_FAILURE, "connection to client lost").severity(Severity::Fatal)
}
