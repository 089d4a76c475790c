//! An open transaction keeps no WAL, and nobody waits for a large one to be undone.

use base::{Result, RowId};
use storage::{Engine, Txn};

use crate::harness::*;

const ROWS: usize = 300;

/// Logs twenty times the limit, which the WAL's files must stay near.
fn write_much(machine: &Machine, engine: &Engine) -> Result<()> {
    let ((mut txn, table), config) = (create_table(engine, true, 10)?, engine.config());
    let end = engine.current_lsn().0 + 20 * config.max_wal_bytes;
    for mark in (0..=u8::MAX).cycle().take_while(|_| engine.current_lsn().0 < end) {
        update(&mut txn, &table, 1..=10, mark).and_then(|()| txn.commit())?;
        assert!(machine.bytes_under("log") <= 3 * config.max_wal_bytes);
    }
    Ok(())
}

/// A machine that has lost its power long after a transaction updated every row, and did `then`.
fn crashed_after(then: fn(&mut Txn) -> Result<()>) -> Machine {
    let mut machine = Machine::new(1);
    machine.config.max_wal_bytes = 1 << 20;
    machine.run(move |machine, engine| {
        let (mut txn, table) = create_table(engine, true, ROWS)?;
        update(&mut txn, &table, 1..=ROWS, 1)?;
        then(&mut txn)?;
        write_much(machine, engine).map(|()| txn)
    });
    machine.disk.cut_power();
    machine
}

#[test]
fn an_open_transaction_is_undone_though_its_wal_is_gone() {
    crashed_after(|_| Ok(())).run(|_, engine| {
        let (mut txn, table) = (engine.txn()?, engine.tree(TABLE)?);
        assert_eq!(engine.stats().pending_rollbacks, 1);
        update(&mut txn, &table, [1], 2).and_then(|()| txn.commit())?;
        let expected = [vec![2], vec![0; ROWS - 1]].concat();
        assert_eq!(marks(&mut txn, &table)?, expected);
        txn.commit()?;
        settle();
        assert_eq!((engine.stats().pending_rollbacks, marks(&mut txn, &table)?), (0, expected));
        Ok(())
    });
}

#[test]
fn a_prepared_transaction_can_end_either_way_though_its_wal_is_gone() {
    for commits in [false, true] {
        let machine = crashed_after(|txn| txn.prepare("p", &[], 1));
        machine.run(move |machine, engine| {
            write_much(machine, engine)?;
            let mut txn = engine.txn()?;
            assert_eq!(marks(&mut txn, &engine.tree(TABLE)?)?, [0; ROWS]);
            txn.commit()?;
            txn.finish_prepared("p", |prepared, _| {
                if !commits {
                    prepared.rollback();
                }
                prepared.commit()
            })?;
            txn.wait_until_durable();
            Ok(())
        });
        machine.disk.cut_power();
        assert_eq!(machine.recovered(), [u8::from(commits); ROWS]);
    }
}

#[test]
fn a_large_rollback_ends_before_its_rows_are_undone() {
    let mut machine = Machine::new(1);
    machine.config.pool_bytes = 32 << 20;
    machine.run(|_, engine| {
        let (mut txn, table) = create_table(engine, true, 1)?;
        delete(&mut txn, &table, RowId(1))?;
        (0..50_000).try_for_each(|_| txn.insert(&table, &[1]).map(drop))?;
        txn.rollback();
        assert_eq!(engine.stats().pending_rollbacks, 1);
        update(&mut txn, &table, [1], 2).and_then(|()| txn.commit())?;
        settle();
        assert_eq!((engine.stats().pending_rollbacks, marks(&mut txn, &table)?), (0, vec![2]));
        Ok(())
    });
}
