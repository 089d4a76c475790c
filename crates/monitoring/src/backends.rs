//! The open connections, which PostgreSQL calls backends, by the process ids that clients know them under.

use std::collections::{HashMap, hash_map};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::{Error, Oid, Result, Severity, error};
use runtime::{Mutex, Task};

use crate::activity::{Activity, COUNTERS, Counter};
use crate::databases::Ledgers;

#[derive(Default)]
pub struct Backends {
    table: Mutex<Table>,
    pub(crate) ledgers: Ledgers,
}

#[derive(Default)]
struct Table {
    entries: HashMap<i32, Entry>,
    /// By database, the counts of the sessions that have ended.
    departed: HashMap<Oid, [u64; COUNTERS]>,
    last_pid: i32,
    closed: bool,
}

struct Entry {
    task: Task,
    /// `None` until the client has logged in.
    secret: Option<Box<[u8]>>,
    /// Zero until it has chosen one.
    database: Oid,
    role: Oid,
    activity: Option<Arc<Activity>>,
}

impl Entry {
    fn add_counts_to(&self, totals: &mut [u64; COUNTERS]) {
        let Some(activity) = &self.activity else { return };
        activity.add_counts_to(totals);
        totals[Counter::SessionMicros as usize] += (types::datetime::clock() - activity.started_at).max(0) as u64;
        totals[Counter::TempFiles as usize] += self.task.disk().files_made.load(Relaxed);
        totals[Counter::TempBytes as usize] += self.task.disk().bytes_written.load(Relaxed);
    }
}

/// A session that has logged in.
pub(crate) struct Backend {
    pub pid: i32,
    pub database: Oid,
    pub role: Oid,
    pub activity: Arc<Activity>,
    pub wait: Option<runtime::Wait>,
}

impl Backends {
    pub fn enter(&self, task: Task) -> Result<i32> {
        let mut table = self.table.lock();
        if table.closed {
            return Err(error!(CANNOT_CONNECT_NOW, "the database system is shutting down"));
        }
        loop {
            let pid = table.last_pid.checked_add(1).unwrap_or(1);
            table.last_pid = pid;
            if let hash_map::Entry::Vacant(place) = table.entries.entry(pid) {
                place.insert(Entry { task, secret: None, database: Oid(0), role: Oid(0), activity: None });
                return Ok(pid);
            }
        }
    }

    pub fn leave(&self, pid: i32) {
        let mut table = self.table.lock();
        if let Some(entry) = table.entries.remove(&pid) {
            entry.add_counts_to(table.departed.entry(entry.database).or_default());
        }
    }

    /// The totals of the counters of sessions in a database, or with none in all.
    pub fn counts(&self, database: Option<Oid>) -> [u64; COUNTERS] {
        let (table, mut totals, is_wanted) =
            (self.table.lock(), [0; COUNTERS], |own: Oid| database.is_none_or(|wanted| wanted == own));
        for (_, counts) in table.departed.iter().filter(|it| is_wanted(*it.0)) {
            for (total, count) in totals.iter_mut().zip(counts) {
                *total += count;
            }
        }
        for it in table.entries.values().filter(|it| is_wanted(it.database)) {
            it.add_counts_to(&mut totals);
        }
        totals
    }

    pub fn activity_of(&self, pid: i32) -> Option<Arc<Activity>> {
        self.table.lock().entries.get(&pid)?.activity.clone()
    }

    pub fn allow_cancel(&self, pid: i32, secret: &[u8]) {
        if let Some(entry) = self.table.lock().entries.get_mut(&pid) {
            entry.secret = Some(secret.into());
        }
    }

    /// A wrong key does nothing, and the sender is not told.
    pub fn cancel(&self, pid: i32, is_right_key: impl FnOnce(&[u8]) -> bool) {
        if let Some(Entry { task, secret: Some(own), .. }) = self.table.lock().entries.get(&pid)
            && is_right_key(own)
        {
            task.interrupt(cancellation());
        }
    }

    /// False if there is no such connection.
    pub fn interrupt(&self, pid: i32, error: Error) -> bool {
        self.table.lock().entries.get(&pid).map(|entry| entry.task.interrupt(error)).is_some()
    }

    pub fn show_database(&self, pid: i32, database: Oid) {
        self.table.lock().entries.entry(pid).and_modify(|entry| entry.database = database);
    }

    pub fn show_role(&self, pid: i32, role: Oid, activity: &Arc<Activity>) {
        self.table
            .lock()
            .entries
            .entry(pid)
            .and_modify(|entry| (entry.role, entry.activity) = (role, Some(Arc::clone(activity))));
    }

    /// All, in the order of their process ids, or only one.
    pub(crate) fn list(&self, only: Option<i32>) -> Vec<Backend> {
        let table = self.table.lock();
        let describe = |(&pid, it): (&i32, &Entry)| {
            Some(Backend {
                pid,
                database: it.database,
                role: it.role,
                activity: it.activity.clone()?,
                wait: it.task.wait(),
            })
        };
        let mut all = match only {
            Some(pid) => Vec::from_iter(table.entries.get_key_value(&pid).and_then(describe)),
            None => Vec::from_iter(table.entries.iter().filter_map(describe)),
        };
        drop(table);
        all.sort_unstable_by_key(|backend| backend.pid);
        all
    }

    pub(crate) fn role_of(&self, pid: i32) -> Option<Oid> {
        self.table.lock().entries.get(&pid).map(|entry| entry.role)
    }

    pub fn count_of(&self, role: Oid) -> usize {
        self.table.lock().entries.values().filter(|entry| entry.role == role).count()
    }

    pub fn in_database(&self, database: Oid) -> Vec<i32> {
        self.table.lock().entries.iter().filter(|(_, entry)| entry.database == database).map(|(&pid, _)| pid).collect()
    }

    pub(crate) fn has(&self, pid: i32) -> bool {
        self.table.lock().entries.contains_key(&pid)
    }

    /// Gives each connection a turn, even if its client has sent nothing.
    pub fn wake_all(&self) {
        for entry in self.table.lock().entries.values() {
            entry.task.wake();
        }
    }

    pub fn terminate_all(&self) {
        let mut table = self.table.lock();
        table.closed = true;
        for entry in table.entries.values() {
            entry.task.interrupt(termination());
        }
    }
}

pub(crate) fn cancellation() -> Error {
    error!(QUERY_CANCELED, "canceling statement due to user request")
}

pub fn termination() -> Error {
    error!(ADMIN_SHUTDOWN, "terminating connection due to administrator command").severity(Severity::Fatal)
}
