//! Ways for tasks to exclude and wait for each other.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::time::Duration;

use base::Result;

use crate::held::Held;
use crate::{Instant, Task, context, now};

/// Gives a value cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Padded<T>(pub T);

impl<T> Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A mutex that blocks the whole worker, so it guards only short sections that never park.
#[derive(Debug, Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

pub struct MutexGuard<'a, T> {
    guard: parking_lot::MutexGuard<'a, T>,
    _held: Held,
}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Mutex(parking_lot::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { guard: self.0.lock(), _held: Held::new() }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// A condition variable for tasks, whose condition lives elsewhere. Whoever makes it true calls [`Signal::notify`]
/// afterwards.
#[derive(Default)]
pub struct Signal {
    awaited: AtomicBool,
    waiters: parking_lot::Mutex<Vec<Task>>,
}

impl Signal {
    /// Wakes every waiter. With none, it writes nothing.
    #[inline]
    pub fn notify(&self) {
        // Pairs with the fence in `enlist`: either we see the waiter, or it sees the condition.
        fence(SeqCst);
        if self.awaited.load(Relaxed) {
            let mut waiters = self.waiters.lock();
            self.awaited.store(false, Relaxed);
            for task in waiters.drain(..) {
                task.wake();
            }
        }
    }

    /// Asks for a wake-up at the next notification. The caller then tests its condition, and parks.
    pub fn enlist(&self) {
        let task = context::current();
        let mut waiters = self.waiters.lock();
        if waiters.last() != Some(&task) {
            waiters.push(task);
        }
        self.awaited.store(true, Relaxed);
        drop(waiters);
        fence(SeqCst);
    }

    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.enlist();
            if condition() {
                return;
            }
            context::park();
        }
    }

    pub fn wait_interruptibly(&self, mut condition: impl FnMut() -> bool) -> Result<()> {
        while !condition() {
            self.enlist();
            if condition() {
                break;
            }
            context::park_interruptibly(Instant::NEVER)?;
        }
        Ok(())
    }
}

/// Wakes one background task, as PostgreSQL's `SetLatch` does. A ring is never lost, and ringing twice is cheap.
#[derive(Default)]
pub struct Alarm {
    rung: AtomicBool,
    signal: Signal,
}

impl Alarm {
    #[inline]
    pub fn ring(&self) {
        // The sleeper must see what we wrote before this, even if we leave the flag as it is.
        fence(SeqCst);
        if !self.rung.load(Relaxed) {
            self.rung.store(true, SeqCst);
            self.signal.notify();
        }
    }

    /// Waits for a ring, for at most `patience`. Says whether it came.
    pub fn wait(&self, patience: Duration) -> bool {
        let end = now() + patience;
        while !self.rung.load(SeqCst) && now() < end {
            self.signal.enlist();
            if !self.rung.load(SeqCst) {
                context::park_until(end);
            }
        }
        let rung = self.rung.swap(false, SeqCst);
        fence(SeqCst);
        rung
    }
}

/// A mutex that may be held across parks, and whose waiters park. They enter in order, and a release wakes only the next.
pub struct TaskMutex<T> {
    state: parking_lot::Mutex<GateState<T>>,
}

struct GateState<T> {
    /// The value, which moves into the guard while the lock is held.
    value: Option<T>,
    waiters: VecDeque<Task>,
}

pub struct TaskMutexGuard<'a, T> {
    gate: &'a TaskMutex<T>,
    value: Option<T>,
}

impl<T> TaskMutex<T> {
    pub fn new(value: T) -> Self {
        TaskMutex { state: parking_lot::Mutex::new(GateState { value: Some(value), waiters: VecDeque::new() }) }
    }

    pub fn lock(&self) -> TaskMutexGuard<'_, T> {
        let mut state = self.state.lock();
        if state.value.is_none() || !state.waiters.is_empty() {
            let task = context::current();
            state.waiters.push_back(task.clone());
            while state.value.is_none() || state.waiters.front() != Some(&task) {
                parking_lot::MutexGuard::unlocked(&mut state, context::park);
            }
            state.waiters.pop_front();
        }
        TaskMutexGuard { gate: self, value: state.value.take() }
    }

    /// Like [`TaskMutex::lock`], but if it is free it goes before waiters who have yet to wake. That suits a short section
    /// that is entered often: behind those sleepers, every thread would come to sleep on each visit (a lock convoy).
    pub fn lock_out_of_turn(&self) -> TaskMutexGuard<'_, T> {
        let value = self.state.lock().value.take();
        if value.is_some() { TaskMutexGuard { gate: self, value } } else { self.lock() }
    }
}

impl<T: Default> Default for TaskMutex<T> {
    fn default() -> Self {
        TaskMutex::new(T::default())
    }
}

impl<T> Deref for TaskMutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("the guard owns the value")
    }
}

impl<T> DerefMut for TaskMutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("the guard owns the value")
    }
}

impl<T> Drop for TaskMutexGuard<'_, T> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        state.value = self.value.take();
        let next = state.waiters.front().cloned();
        drop(state);
        if let Some(next) = next {
            next.wake();
        }
    }
}
