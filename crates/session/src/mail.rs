//! LISTEN and NOTIFY, with no lock that all commits share.
//!
//! A transaction puts one parcel in the mailbox of each listener just before it commits, and releases it once the commit is
//! durable. A listener reads in order and stops at a parcel that is not released, so if one transaction has seen another,
//! their notifications arrive in that order.

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use base::{Oid, Result, bail};
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use runtime::{Mutex, Task};

use crate::Session;
use crate::context::Context;

const MAX_PAYLOAD_BYTES: usize = 7999;
/// For all that has been sent and not yet read.
const MAX_WAITING_BYTES: usize = 1 << 30;
const SHARDS: usize = 16;

/// A database and a name.
type Channel = (Oid, Box<str>);

/// Who listens to what, in the whole cluster.
#[derive(Default)]
pub(crate) struct Post {
    shards: [Mutex<HashMap<Channel, Vec<Arc<Mailbox>>>>; SHARDS],
    hasher: RandomState,
    waiting_bytes: Arc<AtomicUsize>,
}

struct Mailbox {
    owner: Task,
    parcels: Mutex<VecDeque<Arc<Parcel>>>,
}

/// The notifications of one transaction.
struct Parcel {
    sender: i32,
    /// Channels and payloads.
    letters: Vec<(Box<str>, Box<str>)>,
    has_committed: OnceLock<bool>,
    bytes: usize,
    waiting_bytes: Arc<AtomicUsize>,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.waiting_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Post {
    fn shard(&self, channel: &Channel) -> &Mutex<HashMap<Channel, Vec<Arc<Mailbox>>>> {
        &self.shards[self.hasher.hash_one(channel) as usize % SHARDS]
    }

    fn subscribe(&self, channel: Channel, mailbox: &Arc<Mailbox>) {
        self.shard(&channel).lock().entry(channel).or_default().push(Arc::clone(mailbox));
    }

    fn unsubscribe(&self, channel: Channel, mailbox: &Arc<Mailbox>) {
        let mut shard = self.shard(&channel).lock();
        let listeners = shard.entry(channel.clone()).or_default();
        listeners.retain(|other| !Arc::ptr_eq(other, mailbox));
        if listeners.is_empty() {
            shard.remove(&channel);
        }
    }

    /// Puts the parcel in the mailboxes that have not had it.
    fn deliver(&self, parcel: &Arc<Parcel>, channels: &HashSet<Channel>, reached: &mut HashMap<usize, Arc<Mailbox>>) {
        for mailbox in channels.iter().flat_map(|channel| self.shard(channel).lock().get(channel).cloned()).flatten() {
            if reached.insert(Arc::as_ptr(&mailbox).addr(), Arc::clone(&mailbox)).is_none() {
                mailbox.parcels.lock().push_back(Arc::clone(parcel));
            }
        }
    }

    /// The share of the room for notifications that is taken.
    pub fn usage(&self) -> f64 {
        self.waiting_bytes.load(Relaxed) as f64 / MAX_WAITING_BYTES as f64
    }
}

pub(crate) enum Request {
    Listen(Box<str>),
    /// `None` is all.
    Unlisten(Option<Box<str>>),
    Notify(Box<str>, Box<str>),
}

/// One session's part.
#[derive(Default)]
pub(crate) struct Mail {
    /// They take effect when the transaction commits.
    requests: Vec<Request>,
    channels: BTreeSet<Box<str>>,
    mailbox: Option<Arc<Mailbox>>,
}

impl Mail {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn mark(&self) -> usize {
        self.requests.len()
    }

    pub fn rollback_to(&mut self, mark: usize) {
        self.requests.truncate(mark);
    }

    pub fn request(&mut self, request: Request) {
        self.requests.push(request);
    }

    pub fn notify(&mut self, channel: &str, payload: &str) -> Result<()> {
        if channel.is_empty() {
            bail!(INVALID_PARAMETER_VALUE, "channel name cannot be empty");
        } else if channel.len() > syntax::MAX_NAME_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "channel name too long");
        } else if payload.len() > MAX_PAYLOAD_BYTES {
            bail!(INVALID_PARAMETER_VALUE, "payload string too long");
        } else if !matches!(self.requests.last(), Some(Request::Notify(last, same)) if (&**last, &**same) == (channel, payload))
        {
            self.request(Request::Notify(channel.into(), payload.into()));
        }
        Ok(())
    }

    pub fn channels(&self) -> Vec<String> {
        self.channels.iter().map(|channel| channel.to_string()).collect()
    }
}

impl Context {
    fn pack(&self) -> Result<Parcel> {
        let mut seen = HashSet::default();
        let letters = self.mail.requests.iter().filter_map(|request| match request {
            Request::Notify(channel, payload) if seen.insert((channel, payload)) => {
                Some((channel.clone(), payload.clone()))
            }
            _ => None,
        });
        let (letters, waiting_bytes): (Vec<_>, _) = (letters.collect(), Arc::clone(&self.seat.0.post.waiting_bytes));
        let bytes = letters.iter().map(|letter| size_of_val(letter) + letter.0.len() + letter.1.len()).sum::<usize>()
            + size_of::<Parcel>();
        let is_full = waiting_bytes.fetch_add(bytes, Relaxed) + bytes > MAX_WAITING_BYTES && !letters.is_empty();
        let parcel = Parcel {
            sender: types::Env::backend_pid(self),
            letters,
            has_committed: OnceLock::new(),
            bytes,
            waiting_bytes,
        };
        if is_full {
            bail!(PROGRAM_LIMIT_EXCEEDED, "too many notifications in the NOTIFY queue");
        }
        Ok(parcel)
    }

    #[cold]
    pub fn commit_with_mail(&mut self) -> Result<()> {
        let (parcel, cluster, database) =
            (Arc::new(self.pack()?), Arc::clone(&self.seat.0), self.catalog.current().current_database());
        let (channels, mut reached) =
            (parcel.letters.iter().map(|letter| (database, letter.0.clone())).collect(), HashMap::default());
        cluster.post.deliver(&parcel, &channels, &mut reached);
        let outcome = self.catalog.commit(&mut self.txn);
        if outcome.is_ok() {
            std::mem::take(&mut self.mail.requests).into_iter().for_each(|request| self.change_channels(request));
            // Whoever has begun to listen meanwhile may have taken a snapshot that lacks this commit.
            cluster.post.deliver(&parcel, &channels, &mut reached);
            self.pass_durability_gate();
        }
        parcel.has_committed.get_or_init(|| outcome.is_ok());
        reached.values().for_each(|mailbox| mailbox.owner.wake());
        outcome
    }

    pub fn change_channels(&mut self, request: Request) {
        let (Mail { channels, mailbox, .. }, post, database) =
            (&mut self.mail, &self.seat.0.post, self.catalog.current().current_database());
        match (request, mailbox) {
            (Request::Listen(name), mailbox) if channels.insert(name.clone()) => {
                let new = || Arc::new(Mailbox { owner: runtime::current(), parcels: Mutex::default() });
                post.subscribe((database, name), mailbox.get_or_insert_with(new));
            }
            (Request::Unlisten(which), Some(mailbox)) => {
                let ended = channels.extract_if(.., |name| which.as_ref().is_none_or(|which| which == name));
                ended.for_each(|name| post.unsubscribe((database, name), mailbox));
            }
            _ => {}
        }
    }
}

impl Session {
    /// Tells of each notification that has arrived, unless a transaction is open: its sender, its channel and its payload.
    #[inline]
    pub fn take_notifications(&mut self, mut tell: impl FnMut(i32, &str, &str)) {
        let Mail { channels, mailbox: Some(mailbox), .. } = &self.cx.mail else { return };
        while !self.cx.transaction.is_open() {
            let Some(parcel) = mailbox.parcels.lock().pop_front_if(|parcel| parcel.has_committed.get().is_some())
            else {
                return;
            };
            let letters = parcel
                .letters
                .iter()
                .filter(|letter| parcel.has_committed.get() == Some(&true) && channels.contains(&letter.0));
            letters.for_each(|(channel, payload)| tell(parcel.sender, channel, payload));
        }
    }
}
