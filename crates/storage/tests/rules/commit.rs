//! What a commit costs, and who may see it before it is durable.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use base::{Result, RowId};
use storage::{Engine, Txn};

use crate::harness::*;

/// Runs `work` as a session of its own, which then adds to `passed` once it is through the gate.
fn session(engine: &Engine, passed: &Arc<AtomicU64>, work: impl FnOnce(&mut Txn) -> Result<()> + Send + 'static) {
    let (mut txn, passed) = (engine.txn().unwrap(), passed.clone());
    let run = move || {
        work(&mut txn).and_then(|()| commit_durably(&mut txn)).unwrap();
        passed.fetch_add(1, Relaxed);
    };
    runtime::spawn("session", run).unwrap();
}

#[test]
fn a_transaction_that_logged_nothing_appends_and_flushes_nothing() {
    Machine::new(1).run(|_, engine| {
        let ((mut txn, table), (_, unlogged)) = (create_table(engine, true, 3)?, create_table(engine, false, 3)?);
        settle();
        let log = || (engine.current_lsn(), count(&engine.stats().wal.flushes));
        let before = log();
        marks(&mut txn, &table)?;
        commit_durably(&mut txn)?;
        txn.assign_xid()?;
        commit_durably(&mut txn)?;
        insert(&mut txn, &unlogged, 1)?;
        commit_durably(&mut txn)?;
        insert(&mut txn, &unlogged, 1)?;
        txn.rollback();
        settle();
        assert_eq!(log(), before);
        Ok(())
    });
}

#[test]
fn one_flush_serves_many_commits() {
    let mut machine = Machine::new(1);
    // Room for every session's undo, since evicting a page would wait for the WAL.
    machine.config.pool_bytes *= 4;
    machine.run(|machine, engine| {
        let (table, passed) = (create_table(engine, true, 0)?.1, Arc::default());
        let before = count(&engine.stats().wal.flushes);
        machine.hold_log(true);
        for table in vec![table; 50] {
            session(engine, &passed, move |txn| insert(txn, &table, 1).map(drop));
        }
        settle();
        assert_eq!(count(&passed), 0);
        machine.hold_log(false);
        settle();
        assert_eq!(count(&passed), 50);
        // The one that was held, and the one that gathered behind it.
        let flushes = count(&engine.stats().wal.flushes) - before;
        assert!(flushes <= 2, "{flushes}");
        Ok(())
    });
}

#[test]
fn locks_are_released_before_the_flush() {
    let machine = Machine::new(1);
    machine.run(|machine, engine| {
        let ((mut first, table), mut second) = (create_table(engine, true, 1)?, engine.txn()?);
        machine.hold_log(true);
        update(&mut first, &table, [1], 1)?;
        first.commit()?;
        update(&mut second, &table, [1], 2)?;
        second.commit()?;
        assert_eq!(marks(&mut first, &table)?, [2]);
        Ok(())
    });
    assert_eq!(machine.recovered(), [0], "neither commit had been flushed");
}

#[test]
fn only_those_who_saw_a_commit_wait_for_it() {
    Machine::new(1).run(|machine, engine| {
        let ((mut txn, changed), (_, emptied)) = (create_table(engine, true, 1)?, create_table(engine, true, 1)?);
        let (untouched, witnesses, bystanders) = (create_table(engine, true, 1)?.1, Arc::default(), Arc::default());
        machine.hold_log(true);
        update(&mut txn, &changed, [1], 1)?;
        delete(&mut txn, &emptied, RowId(1))?;
        txn.commit()?;
        settle();
        session(engine, &witnesses, move |txn| marks(txn, &changed).map(|marks| assert_eq!(marks, [1])));
        session(engine, &witnesses, move |txn| marks(txn, &emptied).map(|marks| assert_eq!(marks, [])));
        session(engine, &bystanders, move |txn| marks(txn, &untouched).map(drop));
        settle();
        assert_eq!((count(&witnesses), count(&bystanders)), (0, 1));
        machine.hold_log(false);
        settle();
        assert_eq!(count(&witnesses), 2);
        Ok(())
    });
}

#[test]
fn purge_and_the_horizon_do_not_pass_a_commit_that_is_not_durable() {
    Machine::new(1).run(|machine, engine| {
        let (mut txn, table) = create_table(engine, true, 2)?;
        machine.hold_log(true);
        delete(&mut txn, &table, RowId(1))?;
        let xid = txn.assign_xid()?;
        txn.commit()?;
        settle();
        assert_eq!((engine.stats().horizon > xid, engine.stats().entries_purged), (false, 0));
        machine.hold_log(false);
        settle();
        assert_eq!((engine.stats().horizon > xid, engine.stats().entries_purged), (true, 1));
        Ok(())
    });
}
