//! Where a batch of histories runs: a new Trunkline, and a new database of PostgreSQL's.
//!
//! Each history has a schema of its own, named after its seed. So one dump and one `trunkline check` serve the whole
//! batch, and what they find is traced to its history by that name.

use std::collections::BTreeMap;
use std::io;

use sqltest::{Address, Connection};

use super::Options;
use super::pair::{Difference, Pair, without_names};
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
    pub site: &'a Site<'a>,
    pub trunkline: Trunkline,
    pub postgres: Address,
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
pub fn seed_in(text: &str) -> Option<u64> {
    text.split(|character: char| !character.is_alphanumeric()).find_map(|word| word.strip_prefix('h')?.parse().ok())
}

impl Site<'_> {
    pub fn new_postgres_database(&self, name: &str) -> io::Result<Address> {
        let (mut admin, database) = (Connection::open(self.postgres)?, format!("{name}_{}", self.job));
        admin.require(&format!("DROP DATABASE IF EXISTS {database} WITH (FORCE)"))?;
        admin.require(&format!("CREATE DATABASE {database} STRATEGY file_copy"))?;
        Ok(Address { database, ..self.postgres.clone() })
    }
}

impl<'a> Lab<'a> {
    pub fn start(site: &'a Site) -> io::Result<Lab<'a>> {
        let trunkline = Trunkline::start(
            &site.options.program,
            site.options.port.map(|port| port + 1 + site.job),
            site.options.icu_locale.as_deref(),
        )?;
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
