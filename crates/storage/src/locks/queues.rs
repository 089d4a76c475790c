//! The lock table: for each tag, who holds it and who waits, in order. The rules are those of PostgreSQL's `ProcSleep` and
//! `ProcLockWakeup`.
//!
//! A request is granted if it conflicts with no holder and with no waiter ahead of it, so a strong lock cannot starve. Say that
//! A reads a table (ACCESS SHARE), and B waits to drop it (ACCESS EXCLUSIVE). C's read then queues behind B, although it could
//! share with A. But if A now asks for ROW EXCLUSIVE, it goes ahead of B, which is waiting for A anyway.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::atomic::Ordering::Release;

use foldhash::HashMap;
use runtime::{Mutex, MutexGuard, Padded, Task};
use smallvec::SmallVec;

use super::{LockMode, LockTag, Locks, shard_hash};
use crate::mvcc::slots::{SlotId, Slots};

const SHARDS: usize = 64;

type Shard = HashMap<LockTag, Queue>;

pub(super) struct Queues(Box<[Padded<Mutex<Shard>>]>);

#[derive(Default)]
pub(super) struct Queue {
    /// A session appears once for each time that it was granted the lock.
    pub holders: SmallVec<[(SlotId, LockMode); 2]>,
    pub waiters: VecDeque<Waiter>,
}

pub(super) struct Waiter {
    pub slot: SlotId,
    pub mode: LockMode,
    task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Granted,
    /// The slot's `granted` will be set, and the task woken.
    Queued,
    Refused,
}

impl Queues {
    pub fn new() -> Queues {
        Queues((0..SHARDS).map(|_| Padded::default()).collect())
    }

    pub fn shard(&self, tag: LockTag) -> MutexGuard<'_, Shard> {
        self.0[shard_hash(tag) % SHARDS].lock()
    }

    pub fn for_each(&self, mut visit: impl FnMut(LockTag, SlotId, LockMode, bool)) {
        for shard in &self.0 {
            for (&tag, queue) in shard.lock().iter() {
                for &(slot, mode) in &queue.holders {
                    visit(tag, slot, mode, true);
                }
                for waiter in &queue.waiters {
                    visit(tag, waiter.slot, waiter.mode, false);
                }
            }
        }
    }

    /// Changes a queue, and then lets in whoever can go on.
    pub fn update<T>(&self, slots: &Slots, tag: LockTag, change: impl FnOnce(&mut Queue) -> T) -> Option<T> {
        let mut shard = self.shard(tag);
        let Entry::Occupied(mut entry) = shard.entry(tag) else { return None };
        let result = change(entry.get_mut());
        let admitted = entry.get_mut().admit(slots);
        if entry.get().holders.is_empty() {
            assert!(entry.get().waiters.is_empty(), "nobody waits for a lock that nobody holds");
            entry.remove();
        }
        drop(shard);
        for task in &admitted {
            task.wake();
        }
        Some(result)
    }
}

impl Queue {
    fn modes_held(&self, by: impl Fn(SlotId) -> bool) -> u16 {
        self.holders.iter().filter(|holder| by(holder.0)).fold(0, |modes, holder| modes | holder.1.bit())
    }

    /// Grants each waiter that conflicts with no holder and with nobody still ahead of it.
    fn admit(&mut self, slots: &Slots) -> SmallVec<[Task; 2]> {
        let mut admitted = SmallVec::new();
        let mut ahead = 0;
        let mut index = 0;
        while let Some(&Waiter { slot, mode, .. }) = self.waiters.get(index) {
            if mode.conflicts() & ahead == 0 && mode.conflicts() & self.modes_held(|holder| holder != slot) == 0 {
                self.holders.push((slot, mode));
                slots.get(slot).granted.store(true, Release);
                admitted.extend(self.waiters.remove(index).map(|waiter| waiter.task));
            } else {
                ahead |= mode.bit();
                index += 1;
            }
        }
        admitted
    }
}

impl Locks {
    pub fn request(&self, slots: &Slots, slot: SlotId, tag: LockTag, mode: LockMode, may_wait: bool) -> Admission {
        self.shut_fast_path(slots, tag, mode);
        let mut shard = self.queues.shard(tag);
        let queue = shard.entry(tag).or_default();
        // Behind someone who waits for us we would wait for ever, so an upgrade goes ahead of them.
        let own = queue.modes_held(|holder| holder == slot);
        let blocked_by_us = |waiter: &Waiter| waiter.mode.conflicts() & own != 0;
        let position = queue.waiters.iter().position(blocked_by_us).unwrap_or(queue.waiters.len());
        let is_free = mode.conflicts() & queue.modes_held(|holder| holder != slot) == 0
            && !queue.waiters.range(..position).any(|waiter| waiter.mode.conflicts_with(mode));
        if is_free || own & mode.bit() != 0 {
            queue.holders.push((slot, mode));
            Admission::Granted
        } else if may_wait {
            slots.get(slot).granted.store(false, Release);
            // Two upgrades that wait for each other are a sure deadlock, so the later one looks for it at once.
            let holds_us_up =
                |waiter: &Waiter| mode.conflicts() & queue.modes_held(|holder| holder == waiter.slot) != 0;
            if queue.waiters.get(position).is_some_and(holds_us_up) {
                slots.get(slot).displaced.store(true, Release);
                runtime::current().wake();
            }
            queue.waiters.insert(position, Waiter { slot, mode, task: runtime::current() });
            Admission::Queued
        } else {
            self.reopen_fast_path(tag, mode);
            Admission::Refused
        }
    }

    /// Gives up a request that was queued, whether or not it has been granted since.
    pub fn withdraw(&self, slots: &Slots, slot: SlotId, tag: LockTag, mode: LockMode) {
        let leave = |queue: &mut Queue| queue.waiters.remove(queue.waiters.iter().position(|w| w.slot == slot)?);
        match self.queues.update(slots, tag, leave).flatten() {
            Some(_) => self.reopen_fast_path(tag, mode),
            None => self.release(slots, slot, tag, mode),
        }
    }

    pub fn release(&self, slots: &Slots, slot: SlotId, tag: LockTag, mode: LockMode) {
        self.queues.update(slots, tag, |queue| {
            let held = queue.holders.iter().position(|&holder| holder == (slot, mode));
            queue.holders.swap_remove(held.expect("only a lock that is held is released"));
        });
        self.reopen_fast_path(tag, mode);
    }
}
