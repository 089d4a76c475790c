//! `pg_stat_statements`, and the log of slow statements.
//!
//! A plan or a prepared statement remembers its [`Entry`], so counting a run takes a look at the clock and a mutex that
//! only its worker uses.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use base::Oid;
use foldhash::HashMap;
use functions::{Function, builtins};
use runtime::{Mutex, Padded};
use types::{Record, Value};

use crate::Completion;
use crate::context::Context;
use crate::settings::Id;

const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_LINES: usize = 8;
const SHARDS: usize = 16;

/// A role, a database and a hash of the text without its constants.
type Key = (Oid, Oid, u64);

pub(crate) struct Table {
    shards: [Mutex<HashMap<Key, Arc<Entry>>>; SHARDS],
    lines: usize,
}

pub(crate) struct Entry {
    key: Key,
    text: String,
    /// One for each worker, or for a few.
    lines: Box<[Padded<Mutex<Counts>>]>,
}

/// Where the holder of a text keeps its entry.
pub(crate) type Memo = OnceLock<Arc<Entry>>;

/// Times are in microseconds.
#[derive(Clone, Copy, Default)]
struct Counts {
    since: i64,
    calls: u64,
    rows: u64,
    total: f64,
    squares: f64,
    least: f64,
    most: f64,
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
            (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
        }
    }
}

impl Entry {
    fn counts(&self) -> Counts {
        let mut sum = Counts::default();
        self.lines.iter().for_each(|line| sum.add(*line.lock()));
        sum
    }
}

impl Table {
    pub fn new(workers: usize) -> Table {
        Table { shards: Default::default(), lines: workers.min(MAX_LINES) }
    }

    fn entry(&self, role: Oid, database: Oid, text: &str, limit: usize) -> Arc<Entry> {
        let text = syntax::without_constants(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
        let key = (role, database, BuildHasherDefault::<DefaultHasher>::new().hash_one(&text));
        let mut shard = self.shards[key.2 as usize % SHARDS].lock();
        if shard.len() >= limit.div_ceil(SHARDS) && !shard.contains_key(&key) {
            // The least called go, unless a plan still counts in them.
            let mut idle = Vec::from_iter(
                shard.values().filter(|it| Arc::strong_count(it) == 1).map(|it| (it.counts().calls, it.key)),
            );
            idle.sort_unstable();
            idle.iter().take(idle.len().div_ceil(8)).for_each(|(_, key)| _ = shard.remove(key));
        }
        let new = || Arc::new(Entry { key, text, lines: (0..self.lines).map(|_| Padded::default()).collect() });
        Arc::clone(shard.entry(key).or_insert_with(new))
    }

    fn entries(&self) -> Vec<Arc<Entry>> {
        self.shards.iter().flat_map(|shard| Vec::from_iter(shard.lock().values().cloned())).collect()
    }
}

impl Context {
    /// For a statement of the client's that has succeeded.
    #[inline]
    pub fn note_completed(&self, text: &str, memo: &Memo, completion: Completion) {
        let (settings, since) = (&self.settings.current, self.transaction.statement_timestamp);
        let (is_counted, slow) =
            (settings.get(Id::StatementsTrack).as_int() > 0, settings.limit(Id::LogMinDurationStatement));
        if !is_counted && slow.is_none() {
            return;
        }
        let (micros, rows) = (
            (types::datetime::clock() - since).max(0),
            if let Completion::Count(_, rows) = completion { rows } else { 0 },
        );
        if slow.is_some_and(|slow| micros as u64 >= slow) {
            self.log_event("slow statement", Some(text), Some(micros));
        }
        if is_counted && completion != Completion::Empty {
            let (role, total) = (self.identity.current, micros as f64);
            let find = || {
                self.seat.0.statements.entry(
                    role,
                    self.catalog.current().current_database(),
                    text,
                    settings.amount(Id::StatementsMax) as usize,
                )
            };
            let remembered = memo.get_or_init(find);
            let entry = if remembered.key.0 == role { remembered } else { &find() };
            let run = Counts { since, calls: 1, rows, total, squares: total * total, least: total, most: total };
            entry.lines[runtime::worker_index() % entry.lines.len()].lock().add(run);
        }
    }
}

fn row(cx: &Context, entry: &Entry) -> Option<Vec<Value>> {
    let (Counts { since, calls, rows, total, squares, least, most }, (role, database, id)) =
        (entry.counts(), entry.key);
    let (may_see, mean) = (cx.may_watch(role), total / calls as f64);
    let text = if may_see { &entry.text } else { "<insufficient privilege>" };
    let mut values = vec![
        role.into(),
        database.into(),
        may_see.then_some(id as i64).into(),
        text.into(),
        (calls as i64).into(),
        (rows as i64).into(),
        since.into(),
    ];
    values.extend(
        [total, least, most, mean, (squares / calls as f64 - mean * mean).max(0.0).sqrt()]
            .map(|micros| Value::from(micros / 1000.0)),
    );
    (calls > 0).then_some(values)
}

pub(crate) static BUILTINS: &[Function] = builtins! {
    volatile "trunkline_statements" [call] () -> RECORD [
        "role": OID, "database": OID, "id": INT8, "text": TEXT, "calls": INT8, "count": INT8, "since": TIMESTAMPTZ,
        "total": FLOAT8, "least": FLOAT8, "most": FLOAT8, "mean": FLOAT8, "deviation": FLOAT8
    ] rows {
        let (def, cx) = (call.result_type.def(), Context::of(call.env));
        let rows = Vec::from_iter(cx.seat.0.statements.entries().iter().filter_map(|entry| row(cx, entry)));
        rows.into_iter().map(move |values| Ok(Record { def, values }.into()))
    }
    volatile "pg_stat_statements_reset" [call] (userid: OID = "0", dbid: OID = "0", queryid: INT8 = "0") -> TIMESTAMPTZ {
        let (cx, fits) = (Context::of(call.env), |wanted: i64, own: i64| wanted == 0 || wanted == own);
        cx.require_superuser("reset the statistics of statements")?;
        for entry in cx.seat.0.statements.entries() {
            if fits(userid, entry.key.0.0.into()) && fits(dbid, entry.key.1.0.into()) && fits(queryid, entry.key.2 as i64) {
                entry.lines.iter().for_each(|line| *line.lock() = Counts::default());
            }
        }
        types::datetime::clock()
    }
};
