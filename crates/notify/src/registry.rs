//! Who listens to which channel, and the queues of those listeners.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use base::{Oid, Result, bail};
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use runtime::{Mutex, Task};

/// For all that has been sent and not yet read.
const MAX_QUEUED_BYTES: usize = 1 << 30;
const SHARDS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Channel {
    pub database: Oid,
    pub name: Box<str>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Notification {
    pub channel: Box<str>,
    pub payload: Box<str>,
}

type Shard = Mutex<HashMap<Channel, Vec<Arc<Queue>>>>;

/// The listeners of each channel, in the whole cluster.
#[derive(Default)]
pub struct Registry {
    shards: [Shard; SHARDS],
    hasher: RandomState,
    queued_bytes: AtomicUsize,
}

impl Registry {
    fn shard(&self, channel: &Channel) -> &Shard {
        &self.shards[self.hasher.hash_one(channel) as usize % SHARDS]
    }

    pub(crate) fn subscribe(&self, channel: Channel, queue: &Arc<Queue>) {
        self.shard(&channel).lock().entry(channel).or_default().push(Arc::clone(queue));
    }

    pub(crate) fn unsubscribe(&self, channel: Channel, queue: &Arc<Queue>) {
        let mut shard = self.shard(&channel).lock();
        let listeners = shard.get_mut(&channel).expect("the session has subscribed");
        listeners.retain(|other| !Arc::ptr_eq(other, queue));
        if listeners.is_empty() {
            shard.remove(&channel);
        }
    }

    /// The share of the room for notifications that is taken.
    pub(crate) fn usage(&self) -> f64 {
        self.queued_bytes.load(Relaxed) as f64 / MAX_QUEUED_BYTES as f64
    }
}

/// What one listener has yet to read.
pub(crate) struct Queue {
    listener: Task,
    batches: Mutex<VecDeque<Arc<Batch>>>,
}

impl Queue {
    pub fn of_current_task() -> Queue {
        Queue { listener: runtime::current(), batches: Mutex::default() }
    }

    pub fn has_released(&self) -> bool {
        self.batches.lock().front().is_some_and(|batch| batch.has_committed.get().is_some())
    }

    pub fn pop_released(&self) -> Option<Arc<Batch>> {
        self.batches.lock().pop_front_if(|batch| batch.has_committed.get().is_some())
    }
}

/// The notifications of one transaction. All its listeners share it.
pub(crate) struct Batch {
    pub sender: i32,
    notifications: Vec<Notification>,
    /// Set when the batch is released.
    has_committed: OnceLock<bool>,
    /// What it counts for in the registry's `queued_bytes`.
    bytes: usize,
    registry: Arc<Registry>,
}

impl Batch {
    pub fn committed(&self) -> &[Notification] {
        if self.has_committed.get() == Some(&true) { &self.notifications } else { &[] }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.registry.queued_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// A batch on its way, while its transaction commits.
pub struct Delivery {
    batch: Arc<Batch>,
    channels: HashSet<Channel>,
    /// The queues that have the batch, by their addresses.
    reached: HashMap<usize, Arc<Queue>>,
}

impl Delivery {
    pub(crate) fn new(
        registry: &Arc<Registry>,
        database: Oid,
        sender: i32,
        notifications: Vec<Notification>,
    ) -> Result<Delivery> {
        let sizes = notifications.iter().map(|it| size_of_val(it) + it.channel.len() + it.payload.len());
        let bytes = size_of::<Batch>() + sizes.sum::<usize>();
        let channels = notifications.iter().map(|it| Channel { database, name: it.channel.clone() }).collect();
        let queued_bytes = registry.queued_bytes.fetch_add(bytes, Relaxed) + bytes;
        let batch = Batch { sender, notifications, has_committed: OnceLock::new(), bytes, registry: registry.clone() };
        if queued_bytes > MAX_QUEUED_BYTES && !batch.notifications.is_empty() {
            bail!(PROGRAM_LIMIT_EXCEEDED, "too many notifications in the NOTIFY queue");
        }
        Ok(Delivery { batch: Arc::new(batch), channels, reached: HashMap::default() })
    }

    /// Puts the batch in the queue of each listener that does not have it yet.
    pub(crate) fn enqueue(&mut self) {
        for channel in &self.channels {
            let listeners = self.batch.registry.shard(channel).lock().get(channel).cloned();
            for queue in listeners.unwrap_or_default() {
                if self.reached.insert(Arc::as_ptr(&queue).addr(), Arc::clone(&queue)).is_none() {
                    queue.batches.lock().push_back(Arc::clone(&self.batch));
                }
            }
        }
    }

    /// Lets the listeners read on: once the commit is durable, or when it has failed.
    pub fn release(self, has_committed: bool) {
        self.batch.has_committed.set(has_committed).expect("a batch is released once");
        for queue in self.reached.values() {
            queue.listener.wake();
        }
    }
}
