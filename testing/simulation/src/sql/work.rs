//! The transactions of an application. Each keeps the invariants, if the server keeps its promises.

use std::time::Duration;

use base::{Result, Rng, SqlState};

use super::connection::Connection;
use super::{Fate, World};

/// What the constraints may say to a statement that is fairly drawn.
const REFUSALS: [SqlState; 4] = [
    SqlState::UNIQUE_VIOLATION,
    SqlState::FOREIGN_KEY_VIOLATION,
    SqlState::CHECK_VIOLATION,
    SqlState::EXCLUSION_VIOLATION,
];

pub fn transact(world: &World, connection: &mut Connection, rng: &mut Rng) -> Result<()> {
    connection.begin()?;
    let mut receipts = Vec::new();
    let worked = (0..1 + rng.below(4)).try_for_each(|_| step(world, connection, rng, &mut receipts));
    if worked.is_err() || rng.one_in(10) {
        connection.end_block();
        return worked;
    }
    let tell = |fate| world.receipts.lock().extend(receipts.iter().map(|&id| (id, fate)));
    tell(Fate::Unknown);
    let ending =
        if rng.one_in(6) { commit_in_two_phases(connection, rng) } else { connection.attempt("COMMIT", &REFUSALS) };
    match &ending {
        Ok(_) => tell(Fate::Committed),
        Err(error) if crate::is_disk_error(error) => {}
        Err(_) => tell(Fate::RolledBack),
    }
    ending.map(drop)
}

fn commit_in_two_phases(connection: &mut Connection, rng: &mut Rng) -> Result<Vec<String>> {
    let name = rng.next_u64();
    connection.attempt(&format!("PREPARE TRANSACTION '{name}'"), &REFUSALS)?;
    runtime::pause(Duration::from_micros(rng.below(5000)));
    connection.run(&format!("COMMIT PREPARED '{name}'"))
}

/// One statement, or a transfer, perhaps under a savepoint.
fn step(world: &World, connection: &mut Connection, rng: &mut Rng, receipts: &mut Vec<u64>) -> Result<()> {
    runtime::pause(Duration::from_micros(rng.below(1000)));
    if rng.one_in(3) {
        let id = {
            let mut known = world.receipts.lock();
            let id = known.len() as u64;
            known.insert(id, Fate::RolledBack);
            id
        };
        receipts.push(id);
        return transfer(connection, rng, id);
    } else if !rng.one_in(3) {
        return connection.attempt(&statement(rng), &REFUSALS).map(drop);
    }
    connection.run("SAVEPOINT step")?;
    if connection.attempt(&statement(rng), &REFUSALS).is_err() || rng.one_in(3) {
        connection.run("ROLLBACK TO step")?;
    }
    Ok(())
}

fn transfer(connection: &mut Connection, rng: &mut Rng, receipt: u64) -> Result<()> {
    let from = 1 + rng.below(6);
    let to = 1 + rng.below(6);
    let amount = rng.below(60);
    let debit = format!("UPDATE account SET balance = balance - {amount}, debits = debits + 1 WHERE id = {from}");
    connection.attempt(&debit, &[SqlState::CHECK_VIOLATION])?;
    connection.run(&format!("INSERT INTO receipt VALUES ({receipt})"))?;
    connection.run(&format!("UPDATE account SET balance = balance + {amount} WHERE id = {to}")).map(drop)
}

fn statement(rng: &mut Rng) -> String {
    let any = 1 + rng.below(10);
    let guest = 7 + rng.below(4);
    let other_guest = 7 + rng.below(4);
    // An index cuts the long names short.
    let padding = "n".repeat(*rng.pick(&[0, 0, 1100]));
    let name = format!("{}{padding} {}", rng.pick(&["ann", "Ann", "ANN", "Bo"]), rng.below(3));
    let region = rng.below(4);
    let id = rng.below(6);
    let start = rng.below(12);
    match rng.below(15) {
        0 => format!("INSERT INTO account (id, name) SELECT {guest}, '{name}' FROM generate_series(1, 1)"),
        1 => format!(
            "INSERT INTO account (id, name) VALUES ({guest}, '{name}') ON CONFLICT (name) DO UPDATE SET tags = '{{{id}}}'"
        ),
        2 => format!("DELETE FROM account WHERE id = {guest}"),
        3 => format!("UPDATE account SET id = {other_guest} WHERE id = {guest}"),
        4 => format!("UPDATE account SET name = '{name}', tags = ARRAY[{id}, {start}] WHERE id = {any}"),
        5 => format!(
            "UPDATE account SET note = md5(body) || body FROM (SELECT string_agg(md5((n + {id})::text), '') AS body \
             FROM generate_series(1, {}) n) made WHERE id = {any}",
            rng.pick(&[1, 40, 100, 600])
        ),
        6 | 7 => format!("INSERT INTO entry VALUES ({region}, {id}, {any}) ON CONFLICT DO NOTHING"),
        8 => format!("UPDATE entry SET account = {any} WHERE id = {id}"),
        9 => format!("DELETE FROM entry WHERE account = {any}"),
        10 => format!("INSERT INTO booking VALUES ({}, '[{start},{})', {any})", id % 2, start + 3),
        11 => format!(
            "MERGE INTO booking USING (VALUES ({any})) gone (id) ON account = gone.id WHEN MATCHED AND room = 0 THEN DELETE \
             WHEN MATCHED THEN UPDATE SET during = '[{start},{}]'",
            start + 1
        ),
        12 => "UPDATE job SET claims = claims + 1 WHERE ctid = (SELECT ctid FROM job WHERE claims = 0 LIMIT 1)".into(),
        13 => "UPDATE job SET claims = claims + 1 WHERE ctid IN (SELECT ctid FROM job WHERE claims = 0 LIMIT 2)".into(),
        _ => "INSERT INTO job VALUES (0)".into(),
    }
}
