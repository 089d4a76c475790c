//! The invariants: constraints hold, indexes agree with their tables, a snapshot never changes, and no acknowledged commit
//! is lost.

use std::collections::BTreeSet;
use std::time::Duration;

use base::{Result, Rng, SqlState};

use super::connection::Connection;
use super::{Fate, World};

/// Queries, each with the answer that every snapshot must give.
const INVARIANTS: [(&str, &str); 11] = [
    ("SELECT sum(balance), min(balance) >= 0 FROM account", "600 t"),
    ("SELECT sum(balance) FROM summary", "600"),
    ("SELECT sum(balance) FROM summary WHERE id BETWEEN 1 AND 6", "600"),
    ("SELECT sum(debits) - (SELECT count(*) FROM receipt) FROM account", "0"),
    ("SELECT count(*) - count(DISTINCT id), count(*) - count(DISTINCT name) FROM account", "0 0"),
    ("SELECT count(*) FROM entry WHERE account NOT IN (SELECT id FROM account)", "0"),
    ("SELECT count(*) - count(DISTINCT (region, id)) FROM entry", "0"),
    ("SELECT count(*) FROM booking WHERE NOT EXISTS (SELECT FROM account WHERE id = account)", "0"),
    ("SELECT count(*) FROM booking a JOIN booking b USING (room) WHERE a.ctid < b.ctid AND a.during && b.during", "0"),
    ("SELECT count(*) FROM account WHERE left(note, 32) <> md5(substr(note, 33))", "0"),
    ("SELECT max(claims) <= 1 FROM job", "t"),
];

/// Each must give the same by any plan, and as often as one snapshot is asked.
const READINGS: [&str; 19] = [
    "SELECT id, name, balance, md5(note) FROM account WHERE id > 0 ORDER BY id",
    "SELECT name FROM account WHERE name > '' ORDER BY name",
    "SELECT id, balance, md5(note) FROM account WHERE name IS NOT NULL ORDER BY name DESC, id DESC",
    "SELECT id FROM account WHERE debits IN (0, 1, 3) ORDER BY -id",
    "SELECT id FROM account WHERE debits > 2 ORDER BY -id",
    "SELECT id FROM account WHERE note < 'a' ORDER BY -id",
    "SELECT id FROM account WHERE tags && '{1,2,3,4}' ORDER BY id",
    "SELECT id FROM account WHERE balance < 100 ORDER BY balance DESC, id",
    "SELECT id, account FROM entry WHERE region = 0 ORDER BY id",
    "SELECT id, balance FROM summary WHERE id > 0 ORDER BY id",
    "SELECT id FROM account ORDER BY id DESC LIMIT 3 OFFSET 2",
    "SELECT id FROM account WHERE id = 2 OR name > 'B' OR debits = 1 ORDER BY id",
    "SELECT DISTINCT region FROM entry ORDER BY region",
    "SELECT region, account FROM entry WHERE id = 3 ORDER BY region",
    "SELECT a.id, count(e.id) FROM account a LEFT JOIN entry e ON e.account = a.id GROUP BY a.id ORDER BY a.id",
    "SELECT region, id FROM entry e WHERE EXISTS (SELECT FROM account a WHERE a.id = e.account AND debits > 0) ORDER BY 1, 2",
    "SELECT id, (SELECT max(during::text) FROM booking WHERE account = id) FROM account ORDER BY id",
    "SELECT room, during FROM booking WHERE during && '[4,8)' ORDER BY 1, 2",
    "SELECT during FROM booking WHERE room = 1 AND during @> 6 ORDER BY 1",
];

/// Each turns some kinds of plan off, and the others on.
const PLANS: [&[&str]; 5] = [
    &["seqscan"],
    &["indexscan"],
    &["seqscan", "hashjoin", "nestloop", "hashagg"],
    &["seqscan", "hashjoin", "mergejoin", "sort"],
    &["nestloop", "mergejoin"],
];

fn restrict_plans(connection: &mut Connection, disabled: &[&str]) -> Result<()> {
    let kinds = BTreeSet::from_iter(PLANS.concat()).into_iter();
    let settings = kinds.map(|kind| format!("SET LOCAL enable_{kind} = {};", !disabled.contains(&kind)));
    connection.run(&String::from_iter(settings)).map(drop)
}

pub fn require(connection: &mut Connection, (query, answer): (&str, &str)) -> Result<()> {
    assert_eq!(connection.value(query)?, answer, "{query}");
    Ok(())
}

/// One transaction, with time between its queries for much to happen. It meets each table only after it has its snapshot.
pub fn read_slowly(world: &World, connection: &mut Connection, rng: &mut Rng) -> Result<()> {
    let keeps_snapshot = connection.begin()?;
    connection.run("SELECT count(*) FROM receipt")?;
    let (reading, mut first_answer) = (*rng.pick(&READINGS), None);
    for _ in 0..1 + rng.below(5) {
        runtime::pause(Duration::from_micros(rng.below(20_000)));
        restrict_plans(connection, rng.pick::<&[&str]>(&PLANS))?;
        match rng.below(6) {
            // A transaction's snapshot does not see what was inserted after a TRUNCATE.
            0 if !keeps_snapshot => require(connection, ("SELECT totals()", "600 600 3"))?,
            1 => check_some_index(connection, rng)?,
            2 | 3 if keeps_snapshot => {
                let answer = connection.run(reading)?;
                assert_eq!(first_answer.get_or_insert_with(|| answer.clone()), &answer, "{reading}");
            }
            _ => require(connection, *rng.pick(&INVARIANTS))?,
        }
        world.report.lock().reads += 1;
    }
    connection.run("COMMIT").map(drop)
}

fn valid_indexes(connection: &mut Connection) -> Result<Vec<String>> {
    connection.run(
        "SELECT CASE relam WHEN 403 THEN 'bt' ELSE 'gin' END || '_index_check(' || indexrelid || ')' \
         FROM pg_index JOIN pg_class ON oid = indexrelid \
         WHERE indisvalid AND relkind = 'i' AND relam IN (403, 2742) AND relnamespace = 2200 ORDER BY oid",
    )
}

fn check_some_index(connection: &mut Connection, rng: &mut Rng) -> Result<()> {
    let checks = valid_indexes(connection)?;
    // It may have been dropped since, or be on its way out.
    let gone = [SqlState::UNDEFINED_TABLE, SqlState::FEATURE_NOT_SUPPORTED];
    connection.attempt(&format!("SELECT {}", rng.pick(&checks)), &gone).map(drop)
}

pub fn check_all_indexes(connection: &mut Connection) -> Result<()> {
    for check in valid_indexes(connection)? {
        connection.run(&format!("SELECT {check}"))?;
    }
    Ok(())
}

pub fn commit_prepared(connection: &mut Connection) -> Result<()> {
    for name in connection.run("SELECT gid FROM pg_prepared_xacts ORDER BY gid")? {
        connection.run(&format!("COMMIT PREPARED '{name}'"))?;
    }
    Ok(())
}

/// Everything, while no client is at work.
pub fn at_rest(world: &World, connection: &mut Connection) -> Result<()> {
    commit_prepared(connection)?;
    connection.run("BEGIN")?;
    let mut answers = Vec::new();
    for plan in PLANS {
        restrict_plans(connection, plan)?;
        INVARIANTS.into_iter().try_for_each(|invariant| require(connection, invariant))?;
        answers.push(READINGS.iter().map(|reading| connection.run(reading)).collect::<Result<Vec<_>>>()?);
    }
    for (answer, plan) in answers.iter().zip(PLANS) {
        assert_eq!(answer, &answers[0], "an answer has changed with {plan:?} off");
    }
    check_all_indexes(connection)?;
    let stored = BTreeSet::from_iter(connection.run("SELECT id FROM receipt")?);
    connection.run("COMMIT")?;
    for (id, fate) in world.receipts.lock().iter_mut() {
        let found = if stored.contains(&id.to_string()) { Fate::Committed } else { Fate::RolledBack };
        assert!([found, Fate::Unknown].contains(fate), "receipt {id} was {fate:?}, and is now {found:?}");
        *fate = found;
    }
    Ok(())
}
