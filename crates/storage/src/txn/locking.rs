//! The locks that a session holds, and how it waits.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use crate::engine::Core;
use base::{Result, SqlState, bail};
use foldhash::HashSet;
use runtime::Instant;

use super::Txn;
use crate::locks::{Admission, Awaited, Holder, LockMode, LockTag};
use crate::mvcc::slots::SlotId;

/// Up to this many locks, a search of the list beats a hash table.
const FEW_LOCKS: usize = 16;
/// The most locks of one session. Each takes a few hundred bytes of memory.
const MAX_LOCKS: usize = 1_000_000;
const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct HeldLocks {
    /// The transaction's locks, in the order taken.
    list: Vec<HeldLock>,
    /// An index of the locks in `list` after the first [`FEW_LOCKS`].
    later: HashSet<(LockTag, LockMode)>,
    /// How many of them were held at the last [`Txn::confirm_locks`].
    confirmed: usize,
    /// How many were held when the last statement took its snapshot.
    used: usize,
    /// Whether `Read` is taken as `AccessShare`.
    reads_keep_definitions: bool,
    /// The session-level locks, with how many times each was taken.
    for_session: BTreeMap<(LockTag, LockMode), u64>,
}

struct HeldLock {
    tag: LockTag,
    mode: LockMode,
    /// Its index among the slot's fast-path locks, if it took the fast path.
    fast_path: Option<u8>,
}

impl HeldLocks {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    #[inline]
    fn contains(&self, tag: LockTag, mode: LockMode) -> bool {
        self.list.iter().take(FEW_LOCKS).any(|held| held.mode == mode && held.tag == tag)
            || (self.list.len() > FEW_LOCKS && self.later.contains(&(tag, mode)))
    }

    #[inline]
    fn push(&mut self, tag: LockTag, mode: LockMode, fast_path: Option<u8>) {
        if self.list.len() >= FEW_LOCKS {
            self.later.insert((tag, mode));
        }
        self.list.push(HeldLock { tag, mode, fast_path });
    }
}

impl Txn {
    /// Whether a wait of more than the deadlock time-out is logged.
    pub fn log_lock_waits(&mut self, logs_waits: bool) {
        self.logs_waits = logs_waits;
    }

    pub fn set_lock_timeouts(&mut self, lock_timeout: Option<Duration>, deadlock_timeout: Duration) {
        (self.lock_timeout, self.deadlock_timeout) = (lock_timeout, deadlock_timeout);
    }

    /// Held until the transaction ends, or rolls back to an earlier savepoint.
    #[inline]
    pub fn lock(&mut self, tag: LockTag, mode: LockMode) -> Result<()> {
        if runtime::simulated_race() {
            runtime::yield_now();
        }
        self.lock_for_transaction(tag, mode, true).map(drop)
    }

    pub fn try_lock(&mut self, tag: LockTag, mode: LockMode) -> bool {
        self.lock_for_transaction(tag, mode, false) == Ok(true)
    }

    /// Like [`Txn::lock`], but false if the lock is not granted within `patience`.
    pub fn lock_within(&mut self, tag: LockTag, mode: LockMode, patience: Duration) -> Result<bool> {
        let own = self.lock_timeout;
        if own.is_some_and(|own| own <= patience) {
            return self.lock(tag, mode).map(|()| true);
        }
        self.lock_timeout = Some(patience);
        let outcome = self.lock(tag, mode);
        self.lock_timeout = own;
        match outcome {
            Err(error) if error.code == SqlState::LOCK_NOT_AVAILABLE => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// While this is on, a lock for [`LockMode::Read`] keeps the table from being altered too. Returns what it was before.
    pub fn let_reads_keep_definitions(&mut self, is_on: bool) -> bool {
        std::mem::replace(&mut self.locks.reads_keep_definitions, is_on)
    }

    /// Says that the session has looked at the catalog since it took all its locks.
    #[inline]
    pub fn confirm_locks(&mut self) {
        self.locks.confirmed = self.locks.list.len();
    }

    /// What was locked for [`LockMode::Read`] when the locks were last confirmed.
    pub fn confirmed_reads(&self) -> impl Iterator<Item = LockTag> {
        self.held_locks().take(self.locks.confirmed).filter(|held| held.1 == LockMode::Read).map(|held| held.0)
    }

    /// Says that a statement is about to run under all the locks so far.
    #[inline]
    pub fn note_locks_used(&mut self) {
        self.locks.used = self.locks.list.len();
    }

    /// Whether a statement may have read under this lock for [`LockMode::Read`].
    pub fn has_read(&self, tag: LockTag) -> bool {
        self.held_locks().take(self.locks.used).any(|held| held == (tag, LockMode::Read))
    }

    /// It changes at the end of each transaction.
    pub fn epoch(&self) -> u64 {
        self.slot.epoch.load(Relaxed)
    }

    /// The transactions that may still be reading the old versions of the tables that this one has altered.
    pub(super) fn readers_of_altered_tables(&self) -> Vec<(SlotId, u64)> {
        let Core { locks, slots, .. } = self.core();
        let altered = self.held_locks().filter(|held| held.1 == LockMode::Alter);
        let holders = altered.flat_map(|(tag, _)| locks.holders(slots, tag, LockMode::AccessExclusive));
        holders.filter(|&(slot, _)| slot != self.id).collect()
    }

    #[inline]
    fn lock_for_transaction(&mut self, tag: LockTag, mut mode: LockMode, wait: bool) -> Result<bool> {
        if mode == LockMode::Read && self.locks.reads_keep_definitions {
            mode = LockMode::AccessShare;
        }
        if self.locks.contains(tag, mode) {
            return Ok(true);
        }
        let core = self.core();
        let fast_path = core.locks.take_fast(&core.slots, (self.id, &self.slot), tag, mode);
        let granted = fast_path.is_some() || self.acquire(tag, mode, wait)?;
        if granted {
            self.locks.push(tag, mode, fast_path);
        }
        Ok(granted)
    }

    /// Held until it has been unlocked as often as it was locked, whatever becomes of transactions. False only if told
    /// not to wait.
    pub fn lock_for_session(&mut self, tag: LockTag, mode: LockMode, wait: bool) -> Result<bool> {
        let granted = self.locks.for_session.contains_key(&(tag, mode)) || self.acquire(tag, mode, wait)?;
        if granted {
            *self.locks.for_session.entry((tag, mode)).or_default() += 1;
        }
        Ok(granted)
    }

    /// Releases one hold of a session-level lock. False if the session did not hold it.
    pub fn unlock_for_session(&mut self, tag: LockTag, mode: LockMode) -> bool {
        let Some(count) = self.locks.for_session.get_mut(&(tag, mode)) else { return false };
        *count -= 1;
        if *count == 0 {
            self.locks.for_session.remove(&(tag, mode));
            self.leave_queue(tag, mode);
        }
        true
    }

    pub fn unlock_all_for_session(&mut self) {
        for (tag, mode) in std::mem::take(&mut self.locks.for_session).into_keys() {
            self.leave_queue(tag, mode);
        }
    }

    /// The transaction's locks, without those on rows.
    pub fn held_locks(&self) -> impl Iterator<Item = (LockTag, LockMode)> {
        self.locks.list.iter().map(|held| (held.tag, held.mode))
    }

    /// What the transaction has locked, other than rows.
    pub fn locked(&self) -> impl Iterator<Item = LockTag> {
        self.held_locks().map(|(tag, _)| tag)
    }

    pub(super) fn locks_anything_twice(&self) -> bool {
        self.locked().any(|tag| {
            self.locks.for_session.range((tag, LockMode::Read)..=(tag, LockMode::AccessExclusive)).next().is_some()
        })
    }

    pub(super) fn pass_session_locks_to(&mut self, successor: &mut Txn) {
        successor.locks.for_session = std::mem::take(&mut self.locks.for_session);
        for &(tag, _) in successor.locks.for_session.keys() {
            self.core().locks.pass_on(tag, self.id, successor.id);
        }
    }

    /// Waits for the end of each transaction that now has a lock in the way of this one. It stands in no queue, so it holds
    /// up nobody.
    pub fn wait_for_lockers(&self, tag: LockTag, mode: LockMode) -> Result<()> {
        let Core { locks, slots, .. } = self.core();
        for (slot, epoch) in locks.holders(slots, tag, mode).into_iter().filter(|&(slot, _)| slot != self.id) {
            let other = slots.get(slot);
            while other.epoch.load(Acquire) == epoch {
                let holder = Holder { slot, releases: other.releases.load(Acquire) };
                // A transaction that only reads announces no end, so this wait polls.
                let is_over = || other.epoch.load(Acquire) != epoch || other.releases.load(Acquire) != holder.releases;
                self.wait(Awaited::Release(holder), Some(POLL), is_over)?;
            }
        }
        Ok(())
    }

    /// Releases all of the transaction's locks but the first `kept`.
    #[inline]
    pub(super) fn unlock_after(&mut self, kept: usize) {
        let (core, was_long) = (&self.engine.0, self.locks.list.len() > FEW_LOCKS);
        for HeldLock { tag, mode, fast_path } in self.locks.list.drain(kept..).rev() {
            if was_long {
                self.locks.later.remove(&(tag, mode));
            }
            match fast_path {
                Some(fast_path) => core.locks.release_fast(&core.slots, (self.id, &self.slot), fast_path, tag, mode),
                None => core.locks.release(&core.slots, self.id, tag, mode),
            }
        }
        self.locks.confirmed = self.locks.confirmed.min(kept);
        self.locks.used = self.locks.used.min(kept);
        if was_long && kept == 0 {
            (self.locks.list, self.locks.later) = Default::default();
        }
    }

    pub(super) fn join_queue(&self, tag: LockTag, mode: LockMode) -> Result<()> {
        self.acquire(tag, mode, true).map(drop)
    }

    pub(super) fn leave_queue(&self, tag: LockTag, mode: LockMode) {
        self.core().locks.release(&self.core().slots, self.id, tag, mode);
    }

    fn acquire(&self, tag: LockTag, mode: LockMode, wait: bool) -> Result<bool> {
        if self.locks.len() + self.locks.for_session.len() >= MAX_LOCKS {
            bail!(OUT_OF_MEMORY, "a session cannot hold more than {MAX_LOCKS} locks");
        }
        let core = self.core();
        match core.locks.request(&core.slots, self.id, tag, mode, wait) {
            Admission::Granted => Ok(true),
            Admission::Refused => Ok(false),
            Admission::Queued => match self.wait(Awaited::Lock(tag, mode), None, || self.slot.granted.load(Acquire)) {
                Ok(()) => Ok(true),
                Err(error) => {
                    core.locks.withdraw(&core.slots, self.id, tag, mode);
                    Err(error)
                }
            },
        }
    }

    /// Waits until the holder has let go of some rows, which need not include the one that we want.
    pub(super) fn wait_for_release(&self, holder: Holder) -> Result<()> {
        let other = self.core().slots.get(holder.slot);
        let has_released = || other.releases.load(Acquire) != holder.releases;
        self.wait(Awaited::Release(holder), None, || {
            has_released() || {
                other.released.enlist();
                has_released()
            }
        })
    }

    #[cold]
    fn log_wait(&self, awaited: Awaited, waited: Duration) {
        if self.logs_waits {
            let ((tag, mode), pid) = (awaited.describe(&self.core().slots), self.slot.label.load(Relaxed));
            let (blockers, waited_ms) = (self.engine.blockers(pid), waited.as_millis() as u64);
            tracing::info!(pid, waited_ms, ?blockers, "still waiting for {mode} on {tag}");
        }
    }

    fn wait(&self, awaited: Awaited, poll: Option<Duration>, is_over: impl Fn() -> bool) -> Result<()> {
        {
            let mut wait = self.slot.wait.lock();
            wait.number += 1;
            wait.current = Some((awaited, runtime::current()));
        }
        let outcome = self.wait_with_deadlock_check(awaited, poll, is_over);
        self.slot.wait.lock().current = None;
        outcome
    }

    fn wait_with_deadlock_check(
        &self,
        awaited: Awaited,
        poll: Option<Duration>,
        is_over: impl Fn() -> bool,
    ) -> Result<()> {
        let began = runtime::now();
        let give_up_at = self.lock_timeout.map_or(Instant::NEVER, |timeout| began + timeout);
        let mut check_at = began + self.deadlock_timeout;
        while !is_over() {
            runtime::park_interruptibly(
                check_at.min(give_up_at).min(poll.map_or(Instant::NEVER, |poll| runtime::now() + poll)),
            )?;
            if is_over() {
                break;
            }
            let now = runtime::now();
            if now >= give_up_at {
                bail!(LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout");
            }
            if now >= check_at || self.slot.displaced.swap(false, Relaxed) {
                self.core().locks.check_for_deadlock(&self.core().slots, self.id)?;
                if now >= check_at {
                    check_at = Instant::NEVER;
                    self.log_wait(awaited, now - began);
                }
            }
        }
        Ok(())
    }
}
