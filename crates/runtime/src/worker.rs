//! One worker's event loop: epoll, timers, a mailbox and a ring, over the connections that it owns.
//!
//! A connection at rest has no stack. When input arrives, the worker lends it one and runs a *turn* as a coroutine, which
//! may park and resume any number of times before it ends and gives the stack back.
//!
//! When several connections are ready together, their receives go through the ring in one system call, and then their replies
//! in another. That saves calls, and lets the worker answer them all before a woken client takes its core.

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
use std::{io, mem};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};

use crate::busy_poll::BusyPoll;
use crate::context::{self, Suspension};
use crate::ring::{Ring, with_ring};
use crate::socket::{INTEREST, Readiness};
use crate::stacks::StackPool;
use crate::worker_pool::{Arrival, Mail, Mailbox, WorkerPool};
use crate::{Buffers, Connection, Instant, Rest, Socket, Task, now};

/// The token of the eventfd's, the timer's and the ring's events, which only end a wait.
const NOBODY: u64 = u64::MAX;
const TRIM_EVERY: Duration = Duration::from_secs(1);
const RETRY_STACK_AFTER: Duration = Duration::from_millis(10);
/// Turns between two looks at whether the workers have equal shares of the connections.
const BALANCE_EVERY: u32 = 256;
/// The most connections that share a batch. Each holds a stack meanwhile.
const BATCH_CONNECTIONS: usize = 32;
/// A turn's request and its reply. What a long result sends after that gains nothing from waiting.
const BATCHED_CALLS: u8 = 2;
/// How long the worker runs woken tasks before it submits what they have left in the ring.
const BATCH_PATIENCE: Duration = Duration::from_micros(250);

thread_local! {
    static INDEX: Cell<Option<usize>> = const { Cell::new(None) };
    static HAS_RING: Cell<bool> = const { Cell::new(false) };
    static IS_BATCHING: Cell<bool> = const { Cell::new(false) };
    static HAS_LONG_RUNNERS: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is a worker that serves a ring.
pub(crate) fn has_ring() -> bool {
    HAS_RING.get()
}

/// Whether it also has no long statement to run before it next looks at that ring.
pub(crate) fn is_prompt() -> bool {
    has_ring() && !HAS_LONG_RUNNERS.get()
}

/// Whether it also has other tasks to run at once, whose calls a task's own may wait for.
#[inline]
pub(crate) fn is_batching() -> bool {
    IS_BATCHING.get()
}

/// Which worker runs this task, for spreading what tasks share. It is zero on other threads.
#[inline]
pub fn worker_index() -> usize {
    current_worker().unwrap_or(0)
}

/// The index of the worker that this thread is, if it is one.
#[inline]
pub fn current_worker() -> Option<usize> {
    INDEX.get()
}

/// Owned by the worker at rest, and by the coroutine during a turn.
struct Client {
    socket: Socket,
    connection: Option<Box<dyn Connection>>,
    task: Task,
}

type Turn = Coroutine<(), Suspension, (Box<Client>, Buffers, Rest), DefaultStack>;

enum State {
    Vacant,
    Resting(Box<Client>),
    /// In a turn, on the stack whose lowest address is given.
    Running(Turn, usize),
}

/// The worker's entry for one connection.
struct Slot {
    state: State,
    task: Task,
    readiness: Rc<Readiness>,
    /// Its entry in `timers`. An early one is left in place, since a wake-up for nothing is cheaper than moving it.
    timer: Instant,
}

pub(crate) struct Worker {
    pool: Arc<WorkerPool>,
    index: usize,
    poller: Rc<OwnedFd>,
    /// Ends the poll when a timer is due. A time-out on the poll itself would set a kernel timer for every wait.
    clock: OwnedFd,
    clock_set_for: Instant,
    busy_poll: BusyPoll,
    slots: Vec<Slot>,
    vacant: Vec<u32>,
    timers: BTreeSet<(Instant, u32)>,
    yielded: VecDeque<u32>,
    stacks: StackPool,
    next_trim: Instant,
    turns: u32,
    /// Swapped with the mailbox's, so that neither side allocates.
    mail: Mail,
}

/// What a worker waits on. They are made before its thread starts, so that a failure can be reported.
pub(crate) struct Descriptors {
    poller: OwnedFd,
    clock: OwnedFd,
}

impl Descriptors {
    pub(crate) fn new(mailbox: &Mailbox) -> io::Result<Descriptors> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let clock = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for source in [&mailbox.wake_fd, &clock] {
            epoll::add(&poller, source, EventData::new_u64(NOBODY), EventFlags::IN | EventFlags::ET)?;
        }
        Ok(Descriptors { poller, clock })
    }
}

impl Worker {
    pub(crate) fn new(pool: Arc<WorkerPool>, index: usize, descriptors: Descriptors, busy_polls: bool) -> Worker {
        let Descriptors { poller, clock } = descriptors;
        Worker {
            pool,
            index,
            poller: Rc::new(poller),
            clock,
            clock_set_for: Instant::NEVER,
            busy_poll: BusyPoll::new(busy_polls),
            slots: Vec::new(),
            vacant: Vec::new(),
            timers: BTreeSet::new(),
            yielded: VecDeque::new(),
            stacks: StackPool::default(),
            next_trim: now(),
            turns: 0,
            mail: Mail::default(),
        }
    }

    pub(crate) fn run(mut self) {
        INDEX.set(Some(self.index));
        if !crate::transfer::uses_rings() || with_ring(|ring| self.serve_with(ring)) != Some(true) {
            self.serve(None);
        }
        self.pool.wake_all();
    }

    /// False if the ring cannot be watched.
    fn serve_with(&mut self, ring: &Ring) -> bool {
        let (token, flags) = (EventData::new_u64(NOBODY), EventFlags::IN | EventFlags::ET);
        HAS_RING.set(ring.with_descriptor(|fd| epoll::add(&*self.poller, fd, token, flags)).is_ok());
        if has_ring() {
            self.serve(Some(ring));
        }
        has_ring()
    }

    fn serve(&mut self, ring: Option<&Ring>) {
        let mut events = Vec::with_capacity(256);
        let submit = || ring.is_none_or(Ring::submit);
        while !self.is_finished() {
            let is_submitted = submit();
            ring.inspect(|ring| ring.reap());
            self.poll(&mut events, is_submitted);
            for batch in events.chunks(BATCH_CONNECTIONS) {
                self.serve_batch(batch, ring);
            }
            events.clear();
            self.run_woken(ring);
            IS_BATCHING.set(false);
            self.fire_timers();
            // One slice between two polls, however many long statements there are.
            if let Some(slot) = self.yielded.pop_front() {
                submit();
                self.resume(slot);
            }
        }
    }

    fn serve_batch(&mut self, events: &[Event], ring: Option<&Ring>) {
        let connections = events.iter().filter(|event| event.data.u64() != NOBODY).count();
        if connections > 2 {
            self.busy_poll.note_crowd();
        }
        let batching_ring = ring.filter(|_| connections > 1);
        IS_BATCHING.set(batching_ring.is_some());
        for &event in events {
            self.on_event(event);
            // A woken task may hold a lock that others want, so it goes before new input.
            self.run_woken(ring);
        }
        if let Some(batching_ring) = batching_ring {
            for _ in 0..BATCHED_CALLS {
                batching_ring.submit();
                self.run_woken(ring);
            }
        }
    }

    /// Workers leave together, since a connection may be on its way from one to another.
    fn is_finished(&self) -> bool {
        self.pool.stopping.load(SeqCst) && self.pool.mailboxes.iter().all(|other| other.connections.load(SeqCst) == 0)
    }

    fn mailbox(&self) -> &Mailbox {
        &self.pool.mailboxes[self.index]
    }

    fn poll(&mut self, events: &mut Vec<Event>, may_sleep: bool) {
        self.set_clock();
        let mailbox = &self.pool.mailboxes[self.index];
        if mailbox.long_runners.load(Relaxed) != self.yielded.len() {
            mailbox.long_runners.store(self.yielded.len(), Relaxed);
            HAS_LONG_RUNNERS.set(!self.yielded.is_empty());
        }
        let mut find_work = |may_sleep: bool| {
            if may_sleep {
                mailbox.asleep.store(true, SeqCst);
            }
            let has_mail = mailbox.has_mail.load(SeqCst);
            let patience = (has_mail || !may_sleep).then(Timespec::default);
            // Only a signal or a completion in the ring can make this fail, and then there are no events.
            let _ = epoll::wait(&*self.poller, spare_capacity(events), patience.as_ref());
            if may_sleep {
                mailbox.asleep.store(false, Relaxed);
            }
            has_mail || !events.is_empty()
        };
        if may_sleep && self.yielded.is_empty() {
            self.busy_poll.wait(find_work);
        } else {
            find_work(false);
        }
    }

    fn set_clock(&mut self) {
        let next_trim = if self.stacks.is_empty() { Instant::NEVER } else { self.next_trim };
        let due = self.timers.first().map_or(Instant::NEVER, |timer| timer.0).min(next_trim);
        if due < self.clock_set_for {
            let once = Itimerspec { it_interval: Timespec::default(), it_value: due.timespec() };
            timerfd_settime(&self.clock, TimerfdTimerFlags::ABSTIME, &once).expect("the time is valid");
            self.clock_set_for = due;
        }
    }

    fn on_event(&mut self, event: Event) {
        let (flags, data) = (event.flags, event.data);
        let Some(slot) = self.slots.get(data.u64() as usize) else { return };
        let hung_up = flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
        if hung_up {
            slot.readiness.hung_up.set(true);
        }
        if hung_up || flags.contains(EventFlags::IN) {
            slot.readiness.readable.set(true);
        }
        if slot.readiness.awaited.get() || matches!(slot.state, State::Resting(_)) {
            self.run_slot(data.u64() as u32);
        }
    }

    /// Runs the tasks that the ring or the mailbox has woken, and takes in new connections.
    fn run_woken(&mut self, ring: Option<&Ring>) {
        ring.inspect(|ring| ring.reap());
        let mailbox = &self.pool.mailboxes[self.index];
        if !mailbox.has_mail.load(Relaxed) {
            return;
        }
        mailbox.has_mail.swap(false, SeqCst);
        let mut mail = mem::replace(&mut *mailbox.mail.lock(), mem::take(&mut self.mail));
        let mut batch = ring.filter(|_| mail.woken.len() > 1).map(|ring| (ring, now()));
        IS_BATCHING.set(is_batching() || batch.is_some());
        for slot in mail.woken.drain(..) {
            // The address is stale if the connection has moved or closed since.
            if self.slots.get(slot as usize).is_some_and(|slot| slot.take_wake()) {
                self.run_slot(slot);
            }
            if let Some((ring, began)) = &mut batch
                && began.elapsed() > BATCH_PATIENCE
            {
                ring.submit();
                *began = now();
            }
        }
        for arrival in mail.arrivals.drain(..) {
            self.adopt(arrival);
        }
        self.mail = mail;
    }

    fn fire_timers(&mut self) {
        let now = now();
        if now >= self.clock_set_for {
            self.clock_set_for = Instant::NEVER;
        }
        while let Some(&(_, slot)) = self.timers.first().filter(|timer| timer.0 <= now) {
            self.timers.pop_first();
            self.slots[slot as usize].timer = Instant::NEVER;
            self.run_slot(slot);
        }
        if now >= self.next_trim {
            self.stacks.trim();
            self.next_trim = now + TRIM_EVERY;
        }
    }

    fn set_timer(&mut self, slot: u32, time: Instant) {
        let timer = &mut self.slots[slot as usize].timer;
        if time < *timer {
            self.timers.remove(&(mem::replace(timer, time), slot));
            self.timers.insert((time, slot));
        }
    }

    fn adopt(&mut self, Arrival { fd, connection, task }: Arrival) {
        let slot = self.vacant.pop().unwrap_or(self.slots.len() as u32);
        if let Err(cause) = epoll::add(&*self.poller, &fd, EventData::new_u64(slot.into()), INTEREST) {
            let error = base::Error::io("watch the client's socket", &cause.into());
            task.interrupt(error.severity(base::Severity::Fatal));
        }
        task.move_to(self.index, slot);
        let readiness = Rc::new(Readiness::default());
        readiness.readable.set(true);
        let socket =
            Socket { fd, readiness: readiness.clone(), poller: self.poller.clone(), slot, batched_calls_left: 0 };
        let client = Box::new(Client { socket, connection: Some(connection), task: task.clone() });
        let adopted = Slot { state: State::Resting(client), task, readiness, timer: Instant::NEVER };
        match self.slots.get_mut(slot as usize) {
            Some(vacant) => *vacant = adopted,
            None => self.slots.push(adopted),
        }
        self.begin_turn(slot);
    }

    fn run_slot(&mut self, slot: u32) {
        match self.slots[slot as usize].state {
            State::Vacant => {}
            State::Running(..) if self.yielded.contains(&slot) => {}
            State::Running(..) => self.resume(slot),
            State::Resting(_) => match self.better_worker() {
                Some(other) => self.send_away(slot, other),
                None => self.begin_turn(slot),
            },
        }
    }

    /// Another worker that is free while this one is not, or that has clearly fewer connections.
    fn better_worker(&mut self) -> Option<usize> {
        self.turns = self.turns.wrapping_add(1);
        if self.yielded.is_empty() && !self.turns.is_multiple_of(BALANCE_EVERY) {
            return None;
        }
        let load = |mailbox: &Mailbox| (mailbox.long_runners.load(Relaxed), mailbox.connections.load(Relaxed) + 1);
        let (other, least) = self.pool.mailboxes.iter().map(|m| load(m)).enumerate().min_by_key(|entry| entry.1)?;
        (other != self.index && least < (self.yielded.len(), self.mailbox().connections.load(Relaxed))).then_some(other)
    }

    fn send_away(&mut self, slot: u32, other: usize) {
        let client = self.take_client(slot);
        let _ = epoll::delete(&*self.poller, &client.socket.fd);
        let connection = client.connection.expect("a resting client is open");
        self.pool.mailboxes[other].hand_over(Arrival { fd: client.socket.fd, connection, task: client.task });
        self.vacate(slot);
    }

    fn take_client(&mut self, slot: u32) -> Box<Client> {
        match mem::replace(&mut self.slots[slot as usize].state, State::Vacant) {
            State::Resting(client) => client,
            _ => unreachable!("the caller saw it resting"),
        }
    }

    fn vacate(&mut self, slot: u32) {
        self.timers.remove(&(self.slots[slot as usize].timer, slot));
        self.vacant.push(slot);
        self.mailbox().connections.fetch_sub(1, SeqCst);
    }

    fn begin_turn(&mut self, slot: u32) {
        let Ok((stack, mut buffers)) = self.stacks.lend() else {
            return self.set_timer(slot, now() + RETRY_STACK_AFTER);
        };
        let mut client = self.take_client(slot);
        client.socket.batched_calls_left = BATCHED_CALLS;
        let limit = stack.limit().get();
        let turn = Coroutine::with_stack(stack, move |yielder, ()| {
            let Client { socket, connection, task } = &mut *client;
            let rest = context::enter(task, yielder, || {
                let rest = connection.as_mut().map_or(Rest::Close, |open| open.serve(socket, &mut buffers));
                if matches!(rest, Rest::Close) {
                    *connection = None;
                }
                rest
            });
            (client, buffers, rest)
        });
        self.slots[slot as usize].state = State::Running(turn, limit);
        self.resume(slot);
    }

    fn resume(&mut self, slot: u32) {
        let state = &mut self.slots[slot as usize].state;
        let State::Running(turn, limit) = state else { return };
        match base::stack::with_limit(*limit, || turn.resume(())) {
            CoroutineResult::Yield(Suspension::Park(time)) => self.set_timer(slot, time),
            CoroutineResult::Yield(Suspension::Yield) => self.yielded.push_back(slot),
            CoroutineResult::Return((client, buffers, rest)) => {
                if let State::Running(turn, _) = mem::replace(state, State::Vacant) {
                    self.stacks.take_back(turn.into_stack(), buffers);
                }
                self.end_turn(slot, client, rest);
            }
        }
    }

    fn end_turn(&mut self, slot: u32, client: Box<Client>, rest: Rest) {
        let Rest::Until(time) = rest else { return self.vacate(slot) };
        // An event or an interruption that came while the turn was parked has not been acted on.
        if client.socket.readiness.readable.get() || client.task.is_doomed() {
            client.task.wake();
        }
        self.slots[slot as usize].state = State::Resting(client);
        self.set_timer(slot, time);
    }
}

impl Slot {
    fn take_wake(&self) -> bool {
        !matches!(self.state, State::Vacant) && self.task.take_wake()
    }
}

impl Drop for Worker {
    /// Reached with turns still parked only by a panic, which ends the process. Unwinding them could free a stack that
    /// an I/O thread is using.
    fn drop(&mut self) {
        if std::thread::panicking() {
            mem::forget(mem::take(&mut self.slots));
        }
    }
}
