//! `pg_stat_statements`.
//!
//! A plan or a prepared statement remembers its [`Entry`], so counting a run takes a look at the clock and a mutex that
//! only its worker uses.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use base::Oid;
use foldhash::HashMap;
use functions::{Hosted, builtins};
use runtime::{Mutex, Padded};
use types::{Record, Value};

use crate::Monitor;

const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_STRIPES: usize = 8;
const SHARDS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    role: Oid,
    database: Oid,
    /// A hash of the text without its constants.
    query_id: u64,
}

pub struct StatementStats {
    shards: [Mutex<HashMap<Key, Arc<Entry>>>; SHARDS],
    stripes: usize,
}

struct Entry {
    key: Key,
    text: String,
    /// The counts are striped: each worker, or each few, adds to a cache line of its own.
    stripes: Box<[Padded<Mutex<Counts>>]>,
}

/// Where the holder of a text keeps its entry.
#[derive(Default)]
pub struct StatementMemo(OnceLock<Arc<Entry>>);

/// A statement that has succeeded.
pub struct Execution<'a> {
    pub role: Oid,
    pub database: Oid,
    pub text: &'a str,
    pub started_at: i64,
    pub micros: i64,
    pub rows: u64,
}

/// Times are in microseconds.
#[derive(Clone, Copy, Default)]
struct Counts {
    since: i64,
    calls: u64,
    rows: u64,
    total: f64,
    squares: f64,
    min: f64,
    max: f64,
}

impl Counts {
    #[inline]
    fn add(&mut self, other: Counts) {
        if self.calls == 0 {
            *self = other;
        } else if other.calls > 0 {
            (self.since, self.calls, self.rows) =
                (self.since.min(other.since), self.calls + other.calls, self.rows + other.rows);
            (self.total, self.squares) = (self.total + other.total, self.squares + other.squares);
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        }
    }
}

impl Entry {
    fn counts(&self) -> Counts {
        let mut sum = Counts::default();
        for stripe in &self.stripes {
            sum.add(*stripe.lock());
        }
        sum
    }
}

impl StatementStats {
    pub fn new(workers: usize) -> StatementStats {
        StatementStats { shards: Default::default(), stripes: workers.min(MAX_STRIPES) }
    }

    /// The table keeps about `limit` statements.
    #[inline]
    pub fn record(&self, memo: &StatementMemo, execution: Execution, limit: usize) {
        let Execution { role, database, text, started_at, micros, rows } = execution;
        let find = || self.entry(role, database, text, limit);
        let remembered = memo.0.get_or_init(find);
        let entry = if remembered.key.role == role { remembered } else { &find() };
        let total = micros as f64;
        let counts =
            Counts { since: started_at, calls: 1, rows, total, squares: total * total, min: total, max: total };
        entry.stripes[runtime::worker_index() % entry.stripes.len()].lock().add(counts);
    }

    fn entry(&self, role: Oid, database: Oid, text: &str, limit: usize) -> Arc<Entry> {
        let (query_id, text) = identify(text);
        let key = Key { role, database, query_id };
        let mut shard = self.shards[key.query_id as usize % SHARDS].lock();
        if shard.len() >= limit.div_ceil(SHARDS) && !shard.contains_key(&key) {
            // The least called statements are evicted, unless a plan still counts in them.
            let mut idle = Vec::from_iter(
                shard.values().filter(|it| Arc::strong_count(it) == 1).map(|it| (it.counts().calls, it.key)),
            );
            idle.sort_unstable();
            for (_, key) in idle.iter().take(idle.len().div_ceil(8)) {
                shard.remove(key);
            }
        }
        let new = || Arc::new(Entry { key, text, stripes: (0..self.stripes).map(|_| Padded::default()).collect() });
        Arc::clone(shard.entry(key).or_insert_with(new))
    }

    fn entries(&self) -> Vec<Arc<Entry>> {
        self.shards.iter().flat_map(|shard| Vec::from_iter(shard.lock().values().cloned())).collect()
    }
}

/// A statement's id, and its text without the constants.
pub(crate) fn identify(text: &str) -> (u64, String) {
    let text = syntax::without_constants(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
    (BuildHasherDefault::<DefaultHasher>::new().hash_one(&text), text)
}

fn row(monitor: &dyn Monitor, entry: &Entry) -> Option<Vec<Value>> {
    let Counts { since, calls, rows, total, squares, min, max } = entry.counts();
    let Key { role, database, query_id } = entry.key;
    let (may_see, mean) = (monitor.may_watch(role), total / calls as f64);
    let text = if may_see { &entry.text } else { "<insufficient privilege>" };
    let mut values = vec![
        role.into(),
        database.into(),
        may_see.then_some(query_id as i64).into(),
        text.into(),
        (calls as i64).into(),
        (rows as i64).into(),
        since.into(),
    ];
    values.extend(
        [total, min, max, mean, (squares / calls as f64 - mean * mean).max(0.0).sqrt()]
            .map(|micros| Value::from(micros / 1000.0)),
    );
    (calls > 0).then_some(values)
}

pub(crate) static BUILTINS: &[Hosted<dyn Monitor>] = builtins! {
    for dyn Monitor;
    volatile "trunkline_statements" [call] () -> RECORD [
        "role": OID, "database": OID, "id": INT8, "text": TEXT, "calls": INT8, "count": INT8, "since": TIMESTAMPTZ,
        "total": FLOAT8, "least": FLOAT8, "most": FLOAT8, "mean": FLOAT8, "deviation": FLOAT8
    ] rows {
        let (def, monitor) = (call.result_type.def(), &*call.env);
        let rows = Vec::from_iter(monitor.statement_stats().entries().iter().filter_map(|entry| row(monitor, entry)));
        rows.into_iter().map(move |values| Ok(Record { def, values }.into()))
    }
    volatile "pg_stat_statements_reset" [call] (userid: OID = "0", dbid: OID = "0", queryid: INT8 = "0") -> TIMESTAMPTZ {
        let fits = |wanted: i64, own: i64| wanted == 0 || wanted == own;
        listing::require_execute(call.env, call.function)?;
        for entry in call.env.statement_stats().entries() {
            if fits(userid, entry.key.role.0.into()) && fits(dbid, entry.key.database.0.into()) && fits(queryid, entry.key.query_id as i64) {
for stripe in &entry.stripes {
*stripe.lock() = Counts::default();
}
            }
        }
        types::datetime::clock()
    }
};
