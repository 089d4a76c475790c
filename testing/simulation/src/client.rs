//! One client: a string of random transactions, with their savepoints and their ends.

use std::time::Duration;

use base::{Result, Rng, SqlState};
use storage::{Engine, Isolation, Txn};

use crate::transaction::Transaction;
use crate::{World, is_disk_error};

const CONFLICTS: [SqlState; 4] = [
    SqlState::T_R_SERIALIZATION_FAILURE,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::UNIQUE_VIOLATION,
    SqlState::LOCK_NOT_AVAILABLE,
];

pub fn run(world: &World, engine: &Engine, mut rng: Rng) {
    let mut txn = connect(engine, &mut rng);
    for _ in 0..world.workload.transactions {
        match rng.below(30) {
            0 => tolerate(world, engine.checkpoint()),
            1 => runtime::pause(Duration::from_millis(rng.below(300))),
            2 => txn = connect(engine, &mut rng),
            _ => {
                if !transact(world, &mut txn, &mut rng) {
                    txn = connect(engine, &mut rng);
                }
            }
        }
    }
}

fn connect(engine: &Engine, rng: &mut Rng) -> Txn {
    loop {
        // Abandoned transactions keep their places until the background has rolled them back.
        if let Ok(mut txn) = engine.txn() {
            txn.set_lock_timeouts(rng.one_in(5).then_some(Duration::from_millis(30)), Duration::from_millis(10));
            return txn;
        }
        runtime::pause(Duration::from_millis(10));
    }
}

/// Any other error is the engine's fault.
fn tolerate(world: &World, outcome: Result<()>) {
    match outcome {
        Ok(()) => {}
        Err(error) if CONFLICTS.contains(&error.code) => world.report.lock().conflicts += 1,
        Err(error) if is_disk_error(&error) => world.report.lock().disk_errors += 1,
        Err(error) => panic!("{error:?}"),
    }
}

/// False if the client vanishes with its transaction open.
fn transact(world: &World, txn: &mut Txn, rng: &mut Rng) -> bool {
    let weak = *rng.pick(&[Isolation::ReadCommitted, Isolation::RepeatableRead]);
    txn.set_isolation(if world.workload.is_serializable { Isolation::Serializable } else { weak });
    // One that only reads, slowly, keeps an old snapshot.
    let is_slow_reader = rng.one_in(12);
    txn.set_read_only(is_slow_reader && rng.one_in(2));
    let mut transaction = Transaction::new(world, txn, rng.fork());
    let (mut savepoints, mut has_failed) = (Vec::new(), false);
    for _ in 0..*rng.pick(&[1, 2, 4, 8, 20]) {
        if rng.one_in(6) {
            savepoints.push(transaction.savepoint());
        }
        let outcome = if is_slow_reader { transaction.read() } else { transaction.statement() };
        has_failed = outcome.is_err();
        tolerate(world, outcome);
        if is_slow_reader || rng.one_in(10) {
            transaction.show_to_client();
            runtime::pause(Duration::from_micros(rng.below(if is_slow_reader { 100_000 } else { 2000 })));
        }
        if (has_failed || rng.one_in(8)) && !savepoints.is_empty() {
            savepoints.truncate(1 + rng.index(savepoints.len()));
            transaction.rollback_to(&savepoints[savepoints.len() - 1]);
            has_failed = false;
        } else if has_failed {
            break;
        }
    }
    match rng.below(40) {
        0 => return false,
        1..5 => transaction.rollback(),
        _ if has_failed => transaction.rollback(),
        _ => tolerate(world, transaction.commit()),
    }
    // As with `synchronous_commit = off`, or the middle of a pipeline, a client does not always wait.
    if !rng.one_in(5) {
        transaction.show_to_client();
    }
    true
}
