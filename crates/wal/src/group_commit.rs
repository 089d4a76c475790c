//! Group commit: the tasks that wait for a flush, and how large a group each is willing to wait for.
//!
//! One flush serves every commit that came during the one before. Like PostgreSQL's `commit_delay`, the flusher may also
//! wait up to a millisecond for more. If the waiters ask for groups of 3, 9 and 9, it stops waiting when the third
//! arrives.

use base::Lsn;
use runtime::Task;

struct Waiter {
    lsn: Lsn,
    task: Task,
    group_size: usize,
}

#[derive(Default)]
pub(crate) struct Waiters {
    list: Vec<Waiter>,
    /// The smallest group that any waiter has asked for.
    quorum: usize,
}

impl Waiters {
    /// Adds a waiter, and says whether that completes the group.
    pub fn add(&mut self, lsn: Lsn, task: Task, group_size: usize) -> bool {
        let was_gathering = self.are_gathering();
        self.quorum = if self.list.is_empty() { group_size } else { self.quorum.min(group_size) };
        self.list.push(Waiter { lsn, task, group_size });
        was_gathering && !self.are_gathering()
    }

    /// Whether there are waiters, and all of them would wait for more.
    pub fn are_gathering(&self) -> bool {
        (1..self.quorum).contains(&self.list.len())
    }

    pub fn release(&mut self, durable: Lsn, released: &mut Vec<Task>) {
        released.extend(self.list.extract_if(.., |waiter| waiter.lsn <= durable).map(|waiter| waiter.task));
        self.quorum = self.list.iter().map(|waiter| waiter.group_size).min().unwrap_or(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_gather_until_the_least_patient_has_its_company() {
        let (mut waiters, mut released) = (Waiters::default(), Vec::new());
        let mut add =
            |lsn, group_size| (waiters.add(Lsn(lsn), runtime::current(), group_size), waiters.are_gathering());
        assert_eq!(
            [add(1, 3), add(2, 9), add(3, 9), add(4, 9)],
            [(false, true), (false, true), (true, false), (false, false)]
        );
        waiters.release(Lsn(2), &mut released);
        assert_eq!((released.len(), waiters.are_gathering()), (2, true));
        assert!(waiters.add(Lsn(5), runtime::current(), 0));
    }
}
