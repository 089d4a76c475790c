//! Deadlock detection, by the method of PostgreSQL's `deadlock.c`. No wait-for graph is kept up: a session that has waited for
//! `deadlock_timeout` searches depth first for a path of waits that leads back to itself.
//!
//! An edge is *hard* if the other session holds a conflicting lock, and *soft* if it is only ahead in the queue. A cycle
//! of hard edges is a deadlock, and the searcher fails with 40P01. A cycle with a soft edge is broken by reordering that
//! queue:
//!
//! ```text
//! A holds t1 (shared), and waits for t2       A -> C   hard
//! B waits for t1 (exclusive)                  B -> A   hard
//! C holds t2, and waits for t1 (shared)       C -> B   soft
//! ```
//!
//! C moves ahead of B, shares t1 with A, and all three can finish.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::{Error, Result, error};

use super::{Awaited, Locks};
use crate::mvcc::slots::{SlotId, Slots};

/// Reordering one queue can close another cycle. After so many tries, a victim is named instead.
const MAX_REORDERINGS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Edge {
    from: SlotId,
    wait_number: u64,
    awaited: Awaited,
    to: SlotId,
    /// `to` holds nothing in the way, and is only ahead in the queue.
    is_soft: bool,
}

impl Locks {
    /// The sessions that keep this one waiting.
    pub fn blockers(&self, slots: &Slots, slot: SlotId) -> Vec<SlotId> {
        self.edges_from(slots, slot).into_iter().map(|edge| edge.to).collect()
    }

    fn edges_from(&self, slots: &Slots, from: SlotId) -> Vec<Edge> {
        let (awaited, wait_number) = {
            let wait = slots.get(from).wait.lock();
            let Some((awaited, _)) = wait.current else { return Vec::new() };
            (awaited, wait.number)
        };
        let edge = |to, is_soft| Edge { from, wait_number, awaited, to, is_soft };
        match awaited {
            Awaited::Release(holder) if slots.get(holder.slot).releases.load(Acquire) != holder.releases => Vec::new(),
            Awaited::Release(holder) => vec![edge(holder.slot, false)],
            Awaited::Lock(tag, mode) => {
                let shard = self.queues.shard(tag);
                let placed = shard.get(&tag).and_then(|q| Some((q, q.waiters.iter().position(|w| w.slot == from)?)));
                let Some((queue, position)) = placed else { return Vec::new() };
                let holders = queue.holders.iter().filter(|holder| holder.0 != from && holder.1.conflicts_with(mode));
                let ahead = queue.waiters.range(..position).filter(|waiter| waiter.mode.conflicts_with(mode));
                holders.map(|holder| edge(holder.0, false)).chain(ahead.map(|waiter| edge(waiter.slot, true))).collect()
            }
        }
    }

    /// A path of waits from `start` back to itself.
    fn find_cycle(&self, slots: &Slots, start: SlotId, with_soft: bool) -> Option<Vec<Edge>> {
        let (mut visited, mut path) = (BTreeSet::new(), Vec::new());
        let mut untried = vec![self.edges_from(slots, start).into_iter()];
        while let Some(edges) = untried.last_mut() {
            let Some(edge) = edges.find(|edge| (with_soft || !edge.is_soft) && visited.insert(edge.to)) else {
                untried.pop();
                path.pop();
                continue;
            };
            path.push(edge);
            if edge.to == start {
                return Some(path);
            }
            untried.push(self.edges_from(slots, edge.to).into_iter());
        }
        None
    }

    /// Fails with 40P01 if the session is in a deadlock that no reordering of queues can end. It is then the victim, and
    /// no longer counts as waiting.
    pub fn check_for_deadlock(&self, slots: &Slots, slot: SlotId) -> Result<()> {
        let _alone = self.detector.lock();
        let mut reorderings = 0;
        loop {
            let Some(any) = self.find_cycle(slots, slot, true) else { return Ok(()) };
            let cycle = self.find_cycle(slots, slot, false).unwrap_or(any);
            // The edges were seen one after another. If each is still there, in the same wait, they were all there at once.
            if !cycle.iter().all(|edge| self.edges_from(slots, edge.from).contains(edge)) {
                continue;
            }
            // The last soft edge is reversed, so that the same waiter goes first as in PostgreSQL.
            match cycle.iter().rfind(|edge| edge.is_soft) {
                Some(edge) if reorderings < MAX_REORDERINGS => self.overtake(slots, edge),
                _ => {
                    slots.get(slot).wait.lock().current = None;
                    return Err(deadlock(slots, &cycle));
                }
            }
            reorderings += 1;
        }
    }

    /// Moves a waiter ahead of the one that it queues behind.
    fn overtake(&self, slots: &Slots, edge: &Edge) {
        let Awaited::Lock(tag, _) = edge.awaited else { return };
        self.queues.update(slots, tag, |queue| {
            let position_of = |slot| queue.waiters.iter().position(|waiter| waiter.slot == slot);
            if let (Some(front), Some(back)) = (position_of(edge.to), position_of(edge.from)) {
                queue.waiters.make_contiguous()[front..=back].rotate_right(1);
            }
        });
        // Any new cycle passes through the one that moved, or it would have been there before.
        let moved = slots.get(edge.from);
        moved.displaced.store(true, Release);
        if let Some((_, task)) = &moved.wait.lock().current {
            task.wake();
        }
    }
}

fn deadlock(slots: &Slots, cycle: &[Edge]) -> Error {
    let mut detail = String::new();
    for edge in cycle {
        let (tag, mode) = edge.awaited.describe(slots);
        let [from, to] = [edge.from, edge.to].map(|slot| slots.get(slot).label.load(Relaxed));
        let _ = writeln!(detail, "Process {from} waits for {mode} on {tag}; blocked by process {to}.");
    }
    error!(T_R_DEADLOCK_DETECTED, "deadlock detected").detail(detail.trim_end())
}
