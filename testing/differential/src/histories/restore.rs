//! Judges Trunkline's dump. It must restore alike into both servers, and hold the same objects and rows as PostgreSQL's.
//!
//! Where it spells a definition otherwise, the two spellings must mean the same. So both dumps are restored into
//! PostgreSQL, and the history's writes and reads are run again on each.

use std::io;

use sqltest::{Address, Connection};

use super::History;
use super::dump::{Dump, Entry};
use super::lab::{Differences, EXTENSIONS, Lab, schema_of, seed_in};
use super::pair::{Difference, Pair, Verdict, without_names};
use super::step::{RowOrder, Step};

/// Starts the signature of a difference in the text of a dump that has shown no difference in meaning.
pub const SPELLING: &str = "spelling";

struct Restored {
    /// Trunkline's dump, in each server.
    ours: Pair,
    /// Both sides are PostgreSQL: Trunkline's dump, and its own.
    both: Pair,
}

impl Lab<'_> {
    /// The histories of `excluded` are left out of the dumps.
    pub fn compare_dumps(&mut self, histories: &[&History], excluded: &[u64]) -> io::Result<Differences> {
        let (programs, mut differences) = (&self.site.options.pg_bin(), Differences::new());
        let options: Vec<_> = excluded.iter().map(|&seed| format!("--exclude-schema={}", schema_of(seed))).collect();
        let ours = match Dump::take(programs, &self.trunkline.address, &options)? {
            Ok(dump) => dump,
            Err(message) if histories.len() == 1 => {
                let signature = format!("pg_dump: {}", without_names(message.trim_start_matches("pg_dump: error: ")));
                return Ok(Differences::from([(histories[0].seed, Difference { signature, detail: message })]));
            }
            Err(_) => {
                let (first, second) = histories.split_at(histories.len() / 2);
                for (half, other) in [(first, second), (second, first)] {
                    let excluded: Vec<_> = other.iter().map(|history| history.seed).chain(excluded.to_vec()).collect();
                    differences.extend(self.compare_dumps(half, &excluded)?);
                }
                return Ok(differences);
            }
        };
        let theirs = Dump::take(programs, &self.postgres, &options)?.map_err(io::Error::other)?;
        let mut restored = self.new_databases()?;
        restored.ours.require(&ours.preamble)?;
        for history in histories {
            let is_its = |entry: &&Entry| seed_in(&entry.title) == Some(history.seed);
            let [our_entries, their_entries] =
                [&ours, &theirs].map(|dump| Vec::from_iter(dump.entries.iter().filter(is_its)));
            if let Some(difference) = restored.judge(history, &our_entries, &their_entries, &theirs.preamble)? {
                differences.insert(history.seed, difference);
            }
        }
        Ok(differences)
    }

    fn new_databases(&mut self) -> io::Result<Restored> {
        self.pair.trunkline.require("DROP DATABASE IF EXISTS restored WITH (FORCE)")?;
        self.pair.trunkline.require("CREATE DATABASE restored")?;
        let trunkline = Address { database: "restored".to_owned(), ..self.trunkline.address.clone() };
        Connection::open(&trunkline)?.require(EXTENSIONS)?;
        let (postgres, reference) =
            (self.site.new_postgres_database("restored")?, self.site.new_postgres_database("reference")?);
        Ok(Restored { ours: Pair::open(&trunkline, &postgres)?, both: Pair::open(&postgres, &reference)? })
    }
}

impl Restored {
    fn judge(
        &mut self,
        history: &History,
        ours: &[&Entry],
        theirs: &[&Entry],
        preamble: &str,
    ) -> io::Result<Option<Difference>> {
        // An entry may fail on both servers: rows need not meet a check whose function has been replaced, for one.
        let mut failed = Vec::new();
        for entry in ours {
            match play(&mut self.ours, "restore", &entry.sql)? {
                Verdict::Succeeded => {}
                // PostgreSQL cannot restore its own dump either.
                Verdict::Differs(it)
                    if it.signature.starts_with("restore: ok for") && text_of(theirs, &entry.title) == entry.sql =>
                {
                    return Ok(None);
                }
                Verdict::Differs(difference) => return Ok(Some(difference)),
                _ => failed.push(&entry.title),
            }
        }
        let schema = schema_of(history.seed);
        let relations = ours.iter().filter(|entry| matches!(entry.kind(), "TABLE" | "VIEW" | "MATERIALIZED VIEW"));
        let reads: Vec<_> = relations.map(|entry| format!("TABLE {schema}.{}", entry.name())).collect();
        for sql in &reads {
            if let Verdict::Differs(difference) = play(&mut self.ours, "restore", sql)? {
                return Ok(Some(difference));
            }
        }

        let mut spelling = None;
        for entry in ours.iter().chain(theirs) {
            let is_renamed = ours.len() == theirs.len() && matches!(entry.kind(), "INDEX" | "CONSTRAINT");
            let [ours, theirs] = [ours, theirs].map(|entries| text_of(entries, &entry.title));
            if ours == theirs {
                continue;
            } else if is_renamed && (ours.is_empty() || theirs.is_empty()) {
                return Ok(Some(contrast("dump: an index's name".to_owned(), &ours, &theirs)));
            } else if ours.is_empty() || theirs.is_empty() || matches!(entry.kind(), "TABLE DATA" | "SEQUENCE SET") {
                return Ok(Some(contrast(format!("dump: {} differs or is missing", entry.kind()), &ours, &theirs)));
            }
            let signature = format!("{SPELLING}: {}: {}", entry.kind(), first_unlike_words(&ours, &theirs));
            spelling.get_or_insert(contrast(signature, &ours, &theirs));
        }
        let Some(spelling) = spelling else { return Ok(None) };

        self.both.postgres.require(preamble)?;
        for entry in theirs {
            let request = Step::new("restore", entry.sql.clone()).request();
            let answer = self.both.postgres.attempt(&request.sql, None, &request.copy_data)?;
            let (theirs_fails, ours_fails) =
                (answer.iter().any(|line| line.starts_with("ERROR")), failed.contains(&&entry.title));
            if theirs_fails && !ours_fails {
                // PostgreSQL's own dump is at fault, which leaves nothing to compare with.
                return Ok(Some(spelling));
            } else if ours_fails && !theirs_fails {
                let signature = format!("dump: only PostgreSQL's {} restores", entry.kind());
                return Ok(Some(contrast(signature, &text_of(ours, &entry.title), &entry.sql)));
            }
        }
        self.both.require(&format!("RESET ALL; SET search_path = {schema}, public"))?;
        let reads = reads.into_iter().map(|sql| Step::new("read", sql));
        let mut difference = spelling;
        for step in reads.chain(history.steps.iter().filter(|step| step.changes_only_rows()).cloned()) {
            match self.both.play(&step)? {
                Verdict::Differs(Difference { detail, .. }) => {
                    let signature = difference.signature.replacen(SPELLING, "dump: another meaning", 1);
                    difference = Difference {
                        signature,
                        detail: format!("{}\nOnce restored: {step}\n{detail}", difference.detail),
                    };
                    break;
                }
                Verdict::Diverged => break,
                _ => {}
            }
        }
        self.both.require("RESET ROLE")?;
        Ok(Some(difference))
    }
}

/// Nothing that has been dumped may be unsupported.
fn play(pair: &mut Pair, label: &'static str, sql: &str) -> io::Result<Verdict> {
    let Difference { signature, detail } = match pair
        .play(&Step { order: RowOrder::DecidesError, ..Step::new(label, sql.to_owned()) })?
    {
        Verdict::Differs(difference) => difference,
        Verdict::Unsupported(message) => Difference { signature: format!("{label}: 0A000 {message}"), detail: message },
        verdict => return Ok(verdict),
    };
    Ok(Verdict::Differs(Difference { signature, detail: format!("{}\n{detail}", sql.trim_end()) }))
}

fn text_of(entries: &[&Entry], title: &str) -> String {
    entries.iter().filter(|entry| entry.title == title).map(|entry| entry.sql.as_str()).collect()
}

fn contrast(signature: String, ours: &str, theirs: &str) -> Difference {
    Difference { signature, detail: format!("Trunkline: {}\nPostgreSQL: {}", ours.trim_end(), theirs.trim_end()) }
}

fn first_unlike_words(ours: &str, theirs: &str) -> String {
    let words = |text| str::split(text, |character: char| !character.is_alphabetic()).filter(|word| word.len() > 1);
    match words(ours).zip(words(theirs)).find(|(ours, theirs)| ours != theirs) {
        Some((ours, theirs)) => format!("{ours} for {theirs}"),
        None => "other punctuation".to_owned(),
    }
}
