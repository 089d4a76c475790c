//! Where a batch of histories runs: a new Trunkline, and a new database of PostgreSQL's.
//!
//! Each history has a schema of its own, named after its seed. So one dump and one `trunkline check` serve the whole
//! batch, and what they find is traced to its history by that name.

use std::collections::BTreeMap;
use std::io;

use sqltest::{Address, Connection};

use super::Options;
use super::dump::{Dump, Entry};
use super::pair::{Difference, Pair, Verdict, without_names};
use super::step::{RowOrder, Step};
use crate::servers::Trunkline;

pub const EXTENSIONS: &str = "CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION pg_trgm; \
    CREATE EXTENSION btree_gist; CREATE EXTENSION btree_gin";
/// Policies do not bind a superuser.
pub const ROLE: &str = "CREATE ROLE visitor";
/// A cast between builtin types belongs to no schema, so it must not outlive its history.
const DROP_CASTS: &str = "DROP CAST IF EXISTS (int AS text) CASCADE; DROP CAST IF EXISTS (text AS int) CASCADE";

/// The first difference of each history, by its seed.
pub type Differences = BTreeMap<u64, Difference>;

/// What stays the same from one lab of a job to the next.
pub struct Site<'a> {
    pub options: &'a Options,
    pub postgres: &'a Address,
    pub job: u16,
}

pub struct Lab<'a> {
    pub pair: Pair,
    site: &'a Site<'a>,
    trunkline: Trunkline,
    postgres: Address,
}

/// Makes what PostgreSQL's databases are copied from.
pub fn prepare_postgres(postgres: &Address) -> io::Result<()> {
    Connection::open(postgres)?.require(ROLE)?;
    Connection::open(&Address { database: "template1".to_owned(), ..postgres.clone() })?.require(EXTENSIONS)
}

pub fn schema_of(seed: u64) -> String {
    format!("h{seed}")
}

/// The history whose schema a text names.
fn seed_in(text: &str) -> Option<u64> {
    text.split(|character: char| !character.is_alphanumeric()).find_map(|word| word.strip_prefix('h')?.parse().ok())
}

impl Site<'_> {
    fn new_postgres_database(&self, name: &str) -> io::Result<Address> {
        let (mut admin, database) = (Connection::open(self.postgres)?, format!("{name}_{}", self.job));
        admin.require(&format!("DROP DATABASE IF EXISTS {database} WITH (FORCE)"))?;
        admin.require(&format!("CREATE DATABASE {database} STRATEGY file_copy"))?;
        Ok(Address { database, ..self.postgres.clone() })
    }
}

impl<'a> Lab<'a> {
    pub fn start(site: &'a Site) -> io::Result<Lab<'a>> {
        let trunkline = Trunkline::start(&site.options.program, site.options.port.map(|port| port + 1 + site.job))?;
        let postgres = site.new_postgres_database("histories")?;
        let mut pair = Pair::open(&trunkline.address, &postgres)?;
        pair.trunkline.require(&format!("{ROLE}; {EXTENSIONS}"))?;
        Ok(Lab { pair, site, trunkline, postgres })
    }

    pub fn restart(&mut self) -> io::Result<()> {
        self.trunkline.kill();
        *self = Lab::start(self.site)?;
        Ok(())
    }

    pub fn begin_history(&mut self, seed: u64) -> io::Result<()> {
        let schema = schema_of(seed);
        self.pair.require(&format!(
            "DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; SET search_path = {schema}, public"
        ))
    }

    pub fn end_history(&mut self) -> io::Result<()> {
        self.pair.require(&format!("ROLLBACK; RESET ROLE; RESET ALL; DEALLOCATE ALL; DISCARD TEMP; {DROP_CASTS}"))
    }

    /// Dumps the histories of `seeds` from both servers, leaving out those of `excluded`. The dumps must be alike, and
    /// Trunkline's must restore alike into both.
    pub fn compare_dumps(&mut self, seeds: &[u64], excluded: &[u64]) -> io::Result<Differences> {
        let (programs, mut differences) = (&self.site.options.pg_bin(), Differences::new());
        let exclude = |seed: &u64| format!("--exclude-schema={}", schema_of(*seed));
        let options: Vec<_> = excluded.iter().map(exclude).collect();
        let ours = match Dump::take(programs, &self.trunkline.address, &options)? {
            Ok(dump) => dump,
            Err(message) if seeds.len() == 1 => {
                let signature = format!("pg_dump: {}", without_names(message.trim_start_matches("pg_dump: error: ")));
                return Ok(Differences::from([(seeds[0], Difference { signature, detail: message })]));
            }
            Err(_) => {
                let (first, second) = seeds.split_at(seeds.len() / 2);
                differences.extend(self.compare_dumps(first, &[excluded, second].concat())?);
                differences.extend(self.compare_dumps(second, &[excluded, first].concat())?);
                return Ok(differences);
            }
        };
        let theirs = Dump::take(programs, &self.postgres, &options)?.map_err(io::Error::other)?;
        let mut restored = self.new_databases()?;
        restored.require(&ours.preamble)?;
        for &seed in seeds {
            let [ours, theirs] = [&ours, &theirs].map(|dump| {
                dump.entries.iter().filter(|entry| seed_in(&entry.title) == Some(seed)).collect::<Vec<_>>()
            });
            if let Some(difference) = restore(&mut restored, seed, &ours)?.or_else(|| compare_entries(&ours, &theirs)) {
                differences.insert(seed, difference);
            }
        }
        Ok(differences)
    }

    fn new_databases(&mut self) -> io::Result<Pair> {
        let ours = Address { database: "restored".to_owned(), ..self.trunkline.address.clone() };
        self.pair.trunkline.require("DROP DATABASE IF EXISTS restored WITH (FORCE)")?;
        self.pair.trunkline.require("CREATE DATABASE restored")?;
        let mut pair = Pair::open(&ours, &self.site.new_postgres_database("restored")?)?;
        pair.trunkline.require(EXTENSIONS)?;
        Ok(pair)
    }

    /// Stops Trunkline and checks its folder. A complaint that names no history is laid on `fallback`.
    pub fn check(&mut self, fallback: u64) -> io::Result<Differences> {
        let mut differences = Differences::new();
        for complaint in self.trunkline.stop_and_check()? {
            let (_, cause) = complaint.split_once(": ").unwrap_or(("", &complaint));
            let signature = format!("check: {}", without_names(cause));
            differences
                .entry(seed_in(&complaint).unwrap_or(fallback))
                .or_insert(Difference { signature, detail: complaint });
        }
        Ok(differences)
    }
}

/// An entry may fail on both servers: rows need not meet a check whose function has been replaced, for one.
fn restore(pair: &mut Pair, seed: u64, entries: &[&Entry]) -> io::Result<Option<Difference>> {
    let mut statements: Vec<_> = entries.iter().map(|entry| entry.sql.clone()).collect();
    for entry in entries {
        if matches!(entry.kind(), "TABLE" | "VIEW" | "MATERIALIZED VIEW") {
            statements.push(format!("TABLE {}.{}", schema_of(seed), entry.name()));
        }
    }
    for sql in statements {
        let step = Step { order: RowOrder::DecidesError, ..Step::new("restore", sql) };
        match pair.play(&step)? {
            Verdict::Differs(Difference { signature, detail }) => {
                return Ok(Some(Difference { signature, detail: format!("{}\n{detail}", step.text.trim_end()) }));
            }
            Verdict::Unsupported(message) => {
                return Ok(Some(Difference { signature: format!("restore: 0A000 {message}"), detail: step.text }));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn compare_entries(ours: &[&Entry], theirs: &[&Entry]) -> Option<Difference> {
    let is_in =
        |entries: &[&Entry], entry: &Entry| entries.iter().any(|it| it.title == entry.title && it.sql == entry.sql);
    let odd = ours.iter().chain(theirs).find(|entry| !is_in(ours, entry) || !is_in(theirs, entry))?;
    let [ours, theirs] = [ours, theirs].map(|entries| {
        entries.iter().find(|entry| entry.title == odd.title).map_or("nothing", |entry| entry.sql.trim_end())
    });
    Some(Difference {
        signature: format!("dump: {}: {}", odd.kind(), first_unlike_words(ours, theirs)),
        detail: format!("Trunkline: {ours}\nPostgreSQL: {theirs}"),
    })
}

fn first_unlike_words(ours: &str, theirs: &str) -> String {
    let words = |text| str::split(text, |character: char| !character.is_alphabetic()).filter(|word| word.len() > 1);
    match words(ours).zip(words(theirs)).find(|(ours, theirs)| ours != theirs) {
        Some((ours, theirs)) => format!("{ours} for {theirs}"),
        None => "other punctuation".to_owned(),
    }
}
