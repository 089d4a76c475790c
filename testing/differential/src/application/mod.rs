//! Random statements of an application, on tables that are large enough for the plan to matter.
//!
//! Their answers are compared, in order, between Trunkline's plans and with PostgreSQL's. With PostgreSQL their times are
//! compared too, which finds the cliffs: statements for which the planner misses a far better plan.

mod query;
mod schema;

use std::io;
use std::time::{Duration, Instant};

use base::Rng;
use sqltest::{Address, Connection};

use crate::switches::variations;

/// A statement is a cliff if it takes this many times PostgreSQL's time, and this much more.
const CLIFF_FACTOR: u32 = 3;
const CLIFF_MARGIN: Duration = Duration::from_micros(500);
/// Some random joins are huge. Their answers are not compared.
const TIME_LIMIT: &str = "SET LOCAL statement_timeout = 2000";

pub struct Tester {
    ours: Connection,
    postgres: Option<Connection>,
    people: u64,
    variations: Vec<String>,
    /// For each statement whose answers were compared with PostgreSQL's, its time over ours.
    pub speedups: Vec<f64>,
    pub compared: u64,
}

pub enum Finding {
    Difference(String),
    Cliff(String),
}

struct Run {
    /// `None` if time ran out.
    answer: Option<Vec<String>>,
    time: Duration,
}

fn run(connection: &mut Connection, settings: &str, sql: &str) -> io::Result<Run> {
    connection.require(&format!("BEGIN; {TIME_LIMIT}; {settings}"))?;
    let start = Instant::now();
    let outcome = connection.query(sql);
    let time = start.elapsed();
    connection.require("ROLLBACK")?;
    match outcome {
        // The first line describes the columns.
        Ok(lines) => Ok(Run { answer: Some(lines[1..].to_vec()), time }),
        Err(error) if error.to_string().starts_with("ERROR 57014") => Ok(Run { answer: None, time }),
        Err(error) => Err(io::Error::other(format!("{sql}\n{settings}\n{error}"))),
    }
}

/// The fastest of a few runs, or the first if that is slow.
fn fastest(connection: &mut Connection, sql: &str) -> io::Result<Run> {
    let mut best = run(connection, "", sql)?;
    for _ in 0..if best.time < Duration::from_millis(30) { 2 } else { 0 } {
        best.time = best.time.min(run(connection, "", sql)?.time);
    }
    Ok(best)
}

impl Tester {
    /// Both databases must be empty. The largest table gets twelve rows for each of the `people`.
    pub fn start(trunkline: &Address, postgres: Option<&Address>, people: u64) -> io::Result<Tester> {
        let load = |address: &Address| {
            let mut connection = Connection::open(address)?;
            connection.be_patient()?;
            connection.require(&format!("SET jit = off; SET work_mem = '32MB'; {}", schema::setup(people)))?;
            connection.require("VACUUM").map(|()| connection)
        };
        let (ours, postgres) = (load(trunkline)?, postgres.map(load).transpose()?);
        Ok(Tester { ours, postgres, people, variations: variations(), speedups: Vec::new(), compared: 0 })
    }

    /// Tries the statement of one seed.
    pub fn run(&mut self, seed: u64) -> io::Result<Option<Finding>> {
        let rng = &mut Rng::new(seed);
        let sql = query::statement(rng, self.people);
        let ours = fastest(&mut self.ours, &sql)?;
        let (rival, theirs) = match &mut self.postgres {
            Some(postgres) => ("PostgreSQL", fastest(postgres, &sql)?),
            None => {
                let settings = rng.pick(&self.variations);
                (&settings[..], run(&mut self.ours, settings, &sql)?)
            }
        };
        if let (Some(own), Some(other)) = (&ours.answer, &theirs.answer) {
            self.compared += 1;
            if own != other {
                return Ok(Some(Finding::Difference(format!("{sql};\n-- Trunkline: {own:?}\n-- {rival}: {other:?}"))));
            }
        }
        if self.postgres.is_none() || theirs.answer.is_none() {
            return Ok(None);
        }
        self.speedups.push(theirs.time.as_secs_f64() / ours.time.as_secs_f64());
        let is_cliff = ours.time > CLIFF_FACTOR * theirs.time + CLIFF_MARGIN;
        Ok(is_cliff.then(|| Finding::Cliff(format!("{sql};\n-- {:.2?}, and {rival} {:.2?}", ours.time, theirs.time))))
    }
}

#[cfg(test)]
mod tests {
    use trunkline::{Config, Server};

    use super::*;

    #[test]
    fn all_plans_of_an_application_give_the_same_answers() {
        const STATEMENTS: u64 = 400;
        let server = Server::start(Config::temporary()).unwrap();
        let address = format!("postgres://postgres@127.0.0.1:{}/postgres", server.port()).parse().unwrap();
        let mut tester = Tester::start(&address, None, 250).unwrap();
        for seed in 0..STATEMENTS {
            if let Some(Finding::Difference(difference)) = tester.run(seed).unwrap() {
                panic!("seed {seed}:\n{difference}");
            }
        }
        assert!(tester.compared > STATEMENTS / 2, "only {} statements ran", tester.compared);
    }
}
