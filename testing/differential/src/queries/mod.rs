//! Random queries. A seed gives a schema, its rows and some statements. Each statement runs with the planner's own
//! choices, with some of them forbidden or with little memory, and on PostgreSQL if there is one. Any difference is shrunk.

mod expr;
mod query;
mod schema;
mod text;

use std::{fmt, io};

use base::Rng;
use schema::Schema;
use sqltest::{Address, Connection};
use text::Sql;

use crate::switches::{LEAST_MEMORY, variations};

pub const STATEMENTS_PER_SEED: u64 = 100;
/// Some random joins are huge. Their answers are not compared.
const TIME_LIMIT: &str = "SET statement_timeout = 1000";

pub struct Tester {
    /// With the planner's own choices, and then with each variation.
    ours: Vec<Connection>,
    postgres: Option<Connection>,
    /// How many statements had answers to compare.
    pub compared: u64,
}

pub struct Difference {
    setup: Vec<String>,
    statement: String,
    reference: Reference,
    answers: [Vec<String>; 2],
}

#[derive(Clone, Copy)]
enum Reference {
    Postgres,
    Settings(usize),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.setup.iter().chain([&self.statement]).try_for_each(|statement| writeln!(f, "{statement};"))?;
        let reference =
            if let Reference::Settings(number) = self.reference { &variations()[number - 1] } else { "PostgreSQL" };
        for (name, own, other) in [("Trunkline", 0, 1), (reference, 1, 0)] {
            let only: Vec<_> =
                self.answers[own].iter().filter(|line| !self.answers[other].contains(line)).take(10).collect();
            writeln!(f, "-- {name}: {} lines, and only here {only:?}", self.answers[own].len())?;
        }
        Ok(())
    }
}

/// The lines of the answer in sorted order, or the error alone.
fn answer(connection: &mut Connection, sql: &str) -> io::Result<Vec<String>> {
    match connection.query(sql) {
        Ok(mut lines) => {
            // PostgreSQL's modifiers of a result depend on what its planner has folded away.
            let bare = |column: &str| column.split('/').next().unwrap_or(column).to_owned();
            lines[0] = lines[0].split(" | ").map(bare).collect::<Vec<_>>().join(" | ");
            lines.sort_unstable();
            Ok(lines)
        }
        Err(error) if error.to_string().starts_with("ERROR") => {
            connection.require("ROLLBACK").map(|()| vec![error.to_string()])
        }
        Err(error) => Err(error),
    }
}

impl Tester {
    /// The database at `postgres` must sort text by code point. Its tables `t0` to `t3` are replaced.
    pub fn start(trunkline: &Address, postgres: Option<&Address>) -> io::Result<Tester> {
        let connect = |address: &Address, settings: &str| {
            let mut connection = Connection::open(address)?;
            connection.require(&format!("SET jit = off; SET synchronous_commit = off; {settings}")).map(|()| connection)
        };
        let ours = [String::new()].into_iter().chain(variations()).map(|settings| connect(trunkline, &settings));
        let ours = ours.collect::<io::Result<_>>()?;
        let postgres = postgres.map(|address| connect(address, "")).transpose()?;
        Ok(Tester { ours, postgres, compared: 0 })
    }

    pub fn run(&mut self, seed: u64) -> io::Result<Option<Difference>> {
        let rng = &mut Rng::new(seed);
        let schema = Schema::random(rng);
        self.load(&schema)?;
        for _ in 0..STATEMENTS_PER_SEED {
            let statement = query::statement(rng, &schema);
            let rivals = self.postgres.is_some().then_some(Reference::Postgres);
            let mut varied = [(); 2].map(|()| Reference::Settings(1 + rng.index(self.ours.len() - 1)));
            if statement.to_string().contains(query::BALLAST) {
                varied[0] = Reference::Settings(1 + LEAST_MEMORY);
            }
            for (number, reference) in rivals.into_iter().chain(varied).enumerate() {
                let Some([ours, theirs]) = self.answers(&statement, reference)? else { break };
                if ours != theirs {
                    return self.shrink(schema, statement, reference, [ours, theirs]).map(Some);
                }
                self.compared += u64::from(number == 0);
            }
        }
        Ok(None)
    }

    fn load(&mut self, schema: &Schema) -> io::Result<()> {
        let script = format!("SET statement_timeout = 0; {}; {TIME_LIMIT}", schema.statements().join("; "));
        self.ours[1..].iter_mut().try_for_each(|connection| connection.require(TIME_LIMIT))?;
        self.ours[..1].iter_mut().chain(&mut self.postgres).try_for_each(|connection| connection.require(&script))
    }

    /// `None` if there is nothing to compare: PostgreSQL refuses the statement, both plans do, or time has run out.
    fn answers(&mut self, statement: &Sql, reference: Reference) -> io::Result<Option<[Vec<String>; 2]>> {
        let (sql, fails) =
            (statement.to_string(), |answer: &[String], code: &str| answer[0].starts_with(&format!("ERROR {code}")));
        let theirs = match (reference, &mut self.postgres) {
            (Reference::Postgres, Some(connection)) => answer(connection, &sql)?,
            (Reference::Settings(number), _) => answer(&mut self.ours[number], &sql)?,
            _ => return Ok(None),
        };
        if fails(&theirs, if let Reference::Postgres = reference { "" } else { "57014" }) {
            return Ok(None);
        }
        let ours = answer(&mut self.ours[0], &sql)?;
        let is_refused = fails(&ours, "") && fails(&theirs, "") && !fails(&ours, "XX");
        Ok((!is_refused && !fails(&ours, "57014"))
            .then(|| if fails(&ours, "XX") { [ours, Vec::new()] } else { [ours, theirs] }))
    }

    fn differing(&mut self, statement: &Sql, reference: Reference) -> io::Result<Option<[Vec<String>; 2]>> {
        Ok(self.answers(statement, reference)?.filter(|[ours, theirs]| ours != theirs))
    }

    /// Simplifies the statement, and then drops rows, for as long as the answers still differ.
    fn shrink(
        &mut self,
        mut schema: Schema,
        mut statement: Sql,
        reference: Reference,
        mut answers: [Vec<String>; 2],
    ) -> io::Result<Difference> {
        'smaller: loop {
            for candidate in statement.smaller() {
                if let Some(found) = self.differing(&candidate, reference)? {
                    (statement, answers) = (candidate, found);
                    continue 'smaller;
                }
            }
            break;
        }
        let text = statement.to_string();
        schema.tables.retain(|table| text.contains(&table.name));
        for table in 0..schema.tables.len() {
            for pieces in [1, 2, 4, 8, 16] {
                let size = schema.tables[table].rows.len().div_ceil(pieces).max(1);
                for start in (0..schema.tables[table].rows.len()).step_by(size).rev() {
                    let mut fewer = schema.clone();
                    let rows = &mut fewer.tables[table].rows;
                    rows.drain(start..rows.len().min(start + size));
                    self.load(&fewer)?;
                    if let Some(found) = self.differing(&statement, reference)? {
                        (schema, answers) = (fewer, found);
                    }
                }
            }
        }
        Ok(Difference { setup: schema.statements(), statement: text, reference, answers })
    }
}

#[cfg(test)]
mod tests {
    use trunkline::{Auth, Config, Server};

    use super::*;

    #[test]
    fn all_plans_give_the_same_answers() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::new(folder.path().join("data"))
            .auth(Auth::Trust)
            .set("port", "0")
            .set("unix_socket_directories", "");
        let server = Server::start(config).unwrap();
        let address: Address = server.url().parse().unwrap();
        let mut tester = Tester::start(&address, None).unwrap();
        for seed in 0..8 {
            if let Some(difference) = tester.run(seed).unwrap() {
                panic!("seed {seed}:\n{difference}");
            }
        }
        assert!(tester.compared > 4 * STATEMENTS_PER_SEED, "only {} statements ran", tester.compared);
    }
}
