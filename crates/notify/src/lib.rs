//! LISTEN and NOTIFY, with no lock that all commits share.
//!
//! PostgreSQL has one queue, and a lock that every notifying commit takes. Here each listener has a queue of its own. Just
//! before it commits, a transaction puts its notifications in the queue of each listener, as one *batch*. It releases the batch
//! once the commit is durable. A listener reads in order and stops at a batch that is not released yet. So if T2 has seen T1's
//! commit, T1's batch was queued before T2's, and their notifications arrive in that order.

mod registry;

use std::collections::BTreeSet;
use std::sync::Arc;

use base::{Oid, Result, bail};
use foldhash::HashSet;
use functions::{Hosted, builtins};
use registry::{Channel, Notification, Queue};
pub use registry::{Delivery, Registry};
use types::{Env, Value};

const MAX_PAYLOAD_BYTES: usize = 7999;

enum Request {
    Listen(Box<str>),
    /// `None` is all channels.
    Unlisten(Option<Box<str>>),
    Notify(Notification),
}

/// One session's part: what it listens to, and what its transaction will send.
pub struct Notifier {
    registry: Arc<Registry>,
    database: Oid,
    /// They take effect when the transaction commits.
    requests: Vec<Request>,
    channels: BTreeSet<Box<str>>,
    /// Made by the first LISTEN.
    queue: Option<Arc<Queue>>,
}

impl Notifier {
    pub fn new(registry: Arc<Registry>, database: Oid) -> Notifier {
        Notifier { registry, database, requests: Vec::new(), channels: BTreeSet::new(), queue: None }
    }

    /// Whether the transaction has run LISTEN, UNLISTEN or NOTIFY.
    #[inline]
    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn savepoint(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub fn rollback_to(&mut self, savepoint: usize) {
        self.requests.truncate(savepoint);
    }

    pub fn listen(&mut self, channel: &str) {
        self.requests.push(Request::Listen(channel.into()));
    }

    /// `None` is all channels.
    pub fn unlisten(&mut self, channel: Option<&str>) {
        self.requests.push(Request::Unlisten(channel.map(Into::into)));
    }

    pub fn notify(&mut self, channel: &str, payload: &str) -> Result<()> {
        if channel.is_empty() {
            bail!(INVALID_PARAMETER_VALUE, "channel name cannot be empty");
        } else if channel.len() > syntax::MAX_NAME_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "channel name too long");
        } else if payload.len() > MAX_PAYLOAD_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "payload string too long");
        }
        let notification = Notification { channel: channel.into(), payload: payload.into() };
        // The commit drops all repeats. Dropping this kind now keeps a trigger on a large write from filling memory.
        if !matches!(self.requests.last(), Some(Request::Notify(last)) if *last == notification) {
            self.requests.push(Request::Notify(notification));
        }
        Ok(())
    }

    /// Queues the transaction's notifications, unreleased. It must come before the commit.
    pub fn before_commit(&self, pid: i32) -> Result<Delivery> {
        let mut seen = HashSet::default();
        let distinct = self.requests.iter().filter_map(|request| match request {
            Request::Notify(notification) if seen.insert(notification) => Some(notification.clone()),
            _ => None,
        });
        let mut delivery = Delivery::new(&self.registry, self.database, pid, distinct.collect())?;
        delivery.enqueue();
        Ok(delivery)
    }

    pub fn after_commit(&mut self, delivery: &mut Delivery) {
        for request in std::mem::take(&mut self.requests) {
            match request {
                Request::Listen(name) => self.subscribe(name),
                Request::Unlisten(name) => self.unsubscribe(name.as_deref()),
                Request::Notify(_) => {}
            }
        }
        // A session that has begun to listen meanwhile may have taken a snapshot that lacks this commit.
        delivery.enqueue();
    }

    /// For the end of the session.
    pub fn close(&mut self) {
        self.unsubscribe(None);
    }

    fn subscribe(&mut self, name: Box<str>) {
        if self.channels.insert(name.clone()) {
            let queue = self.queue.get_or_insert_with(|| Arc::new(Queue::of_current_task()));
            self.registry.subscribe(Channel { database: self.database, name }, queue);
        }
    }

    fn unsubscribe(&mut self, only: Option<&str>) {
        let Some(queue) = &self.queue else { return };
        for name in self.channels.extract_if(.., |name| only.is_none_or(|only| only == &**name)) {
            self.registry.unsubscribe(Channel { database: self.database, name }, queue);
        }
    }

    /// Gives `receive` the sender, the channel and the payload of each notification that has arrived.
    #[inline]
    pub fn take_arrived(&self, mut receive: impl FnMut(i32, &str, &str)) {
        let Some(queue) = &self.queue else { return };
        while let Some(batch) = queue.pop_released() {
            for Notification { channel, payload } in batch.committed() {
                if self.channels.contains(channel) {
                    receive(batch.sender, channel, payload);
                }
            }
        }
    }

    #[inline]
    pub fn has_arrived(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.has_released())
    }
}

/// The capability of the functions below.
pub trait NotifierAccess: Env {
    fn notifier(&mut self) -> &mut Notifier;
}

pub static BUILTINS: &[Hosted<dyn NotifierAccess>] = builtins! {
    for dyn NotifierAccess;
    volatile "pg_notify" [call] (channel: TEXT?, payload: TEXT?) -> VOID {
        call.env.notifier().notify(channel.unwrap_or_default(), payload.unwrap_or_default())?;
        Value::void()
    }
    stable "pg_listening_channels" [call] () -> TEXT rows {
        call.env.notifier().channels.clone().into_iter().map(|channel| Ok(Value::text(&*channel)))
    }
    volatile "pg_notification_queue_usage" [call] () -> FLOAT8 { call.env.notifier().registry.usage() }
};
