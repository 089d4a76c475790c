//! Memory, disk space and writes stay within bounds.

use std::collections::VecDeque;
use std::time::Duration;

use base::RowId;
use storage::{Isolation, PAGE_BYTES, WriteCause};

use crate::harness::*;

#[test]
fn the_log_stays_bounded_under_a_heavy_writer() {
    let mut machine = Machine::new(1);
    machine.config.max_wal_bytes = 1 << 20;
    machine.run(|machine, engine| {
        let ((mut txn, table), config) = (create_table(engine, true, 400)?, engine.config());
        for round in 0.. {
            update(&mut txn, &table, (1 + round % 40..=400).step_by(40), round as u8)?;
            txn.commit()?;
            assert!(machine.bytes_under("log") <= 2 * config.max_wal_bytes + 3 * config.wal_segment_bytes);
            if engine.current_lsn().0 > 20 * config.max_wal_bytes {
                break;
            }
        }
        Ok(())
    });
}

#[test]
fn statuses_spill_and_come_back_under_an_old_snapshot() {
    let mut machine = Machine::new(1);
    machine.config.commit_log_bytes = 512;
    machine.run(|_, engine| {
        let ((mut txn, table), mut old) = (create_table(engine, true, 1000)?, engine.txn()?);
        old.set_isolation(Isolation::RepeatableRead);
        marks(&mut old, &table)?;
        (1..=1000).try_for_each(|id| update(&mut txn, &table, [id], 1).and_then(|()| txn.commit()))?;
        assert_eq!((marks(&mut old, &table)?, marks(&mut txn, &table)?), (vec![0; 1000], vec![1; 1000]));
        let stats = engine.stats().commit_log;
        assert!(count(&stats.pages_spilled) > 0 && count(&stats.spill_reads) > 0);
        Ok(())
    });
}

#[test]
fn undo_is_returned_when_an_old_snapshot_ends() {
    Machine::new(1).run(|_, engine| {
        let ((mut txn, table), mut old) = (create_table(engine, true, 100)?, engine.txn()?);
        old.snapshot();
        (1..=20).try_for_each(|mark| update(&mut txn, &table, 1..=100, mark).and_then(|()| txn.commit()))?;
        settle();
        let held = engine.stats().scratch_bytes;
        assert!(held >= 20 * 100 * ROW_BYTES as u64);
        old.rollback();
        settle();
        assert!(engine.stats().scratch_bytes <= 4 * PAGE_BYTES as u64);
        Ok(())
    });
}

#[test]
fn a_checkpoint_skips_what_the_background_writer_has_written() {
    let mut machine = Machine::new(1);
    machine.config.checkpoint_timeout = Duration::from_secs(60);
    machine.run(|machine, engine| {
        let ((mut txn, table), (_, other)) = (create_table(engine, true, 0)?, create_table(engine, true, 0)?);
        (0..300).try_for_each(|_| insert(&mut txn, &table, 0).map(drop))?;
        commit_durably(&mut txn)?;
        // A timed checkpoint goes slowly. Once it has its list, push the table out of the pool.
        while engine.checkpoint_progress().is_empty() {
            runtime::pause(Duration::from_millis(10));
        }
        let written_by = |cause| count(&engine.stats().pool.pages_written[cause as usize]);
        let before = written_by(WriteCause::BackgroundWriter);
        (0..40 * POOL_PAGES).try_for_each(|_| insert(&mut txn, &other, 0).map(drop))?;
        assert!(written_by(WriteCause::BackgroundWriter) > before && !engine.checkpoint_progress().is_empty());
        engine.checkpoint()?;
        let mut written = machine.watch.pages_written.lock().unwrap().clone();
        written.sort_unstable();
        assert_eq!(written, Vec::from_iter(0..table.pages()));
        Ok(())
    });
}

#[test]
fn a_full_scan_does_not_evict_the_working_set() {
    let mut machine = Machine::new(1);
    machine.config.pool_bytes *= 4;
    machine.run(|_, engine| {
        let (large, (mut txn, hot)) = (create_table(engine, true, 8000)?.1, create_table(engine, true, 800)?);
        let mut misses_of_look_ups = || {
            let (before, snapshot) = (count(&engine.stats().pool.reads), txn.snapshot());
            for id in 1..=800 {
                assert!(txn.get(&hot, RowId(id), &snapshot, &mut Vec::new()).unwrap().is_some());
            }
            count(&engine.stats().pool.reads) - before
        };
        // The pool is full, so the working set has to earn its place.
        for _ in 0..4 {
            misses_of_look_ups();
        }
        assert_eq!(marks(&mut engine.txn()?, &large)?.len(), 8000);
        assert!(misses_of_look_ups() <= 5, "of 100 pages, only the few that were still young may be lost");
        Ok(())
    });
}

#[test]
fn files_stop_growing_under_an_endless_mix() {
    let mut machine = Machine::new(1);
    machine.config.max_wal_bytes = 1 << 20;
    machine.run(|machine, engine| {
        let (mut txn, table) = create_table(engine, true, 200)?;
        let (mut queue, mut sizes): (VecDeque<_>, _) = ((1..=200).map(RowId).collect(), Vec::new());
        for round in 0..40 {
            for _ in 0..200 {
                queue.push_back(insert(&mut txn, &table, round)?);
                update(&mut txn, &table, [queue[100].0 as usize], 255)?;
                delete(&mut txn, &table, queue.pop_front().unwrap())?;
                txn.commit()?;
            }
            settle();
            sizes.push(machine.bytes_under("trees") + machine.bytes_under("temp"));
        }
        // Each round inserts as much as the table holds.
        assert!(sizes[39] <= sizes[9] + (200 * ROW_BYTES) as u64, "{sizes:?}");
        Ok(())
    });
}

#[test]
fn crowded_inserts_get_leaves_of_their_own_and_fill_them() {
    const ROWS: usize = 20_000;
    let mut machine = Machine::new(1);
    machine.config.pool_bytes *= 20;
    machine.run(|_, engine| {
        let insert_all = |inserters: usize| {
            let table = create_table(engine, true, 0)?.1;
            let inserter = |_| {
                let (mut txn, table) = (engine.txn()?, table.clone());
                runtime::spawn("inserter", move || {
                    for _ in 0..ROWS / inserters {
                        txn.insert(&table, &[0; 100]).unwrap();
                    }
                    txn.commit().unwrap();
                })
            };
            (0..inserters)
                .map(inserter)
                .collect::<base::Result<Vec<_>>>()?
                .into_iter()
                .for_each(runtime::Service::join);
            let outcome = table.verify().map(|_| (table.pages(), table.last_row_id().unwrap().0));
            runtime::pause(std::time::Duration::from_millis(10));
            for mut txn in [engine.txn()?, engine.txn()?, engine.txn()?] {
                assert_eq!(txn.insert(&table, &[0; 100])?, table.last_row_id()?, "a row after the burst comes last");
                txn.commit()?;
            }
            outcome
        };
        let (alone, crowded) = (insert_all(1)?, insert_all(2)?);
        assert_eq!(alone.1, ROWS as u64, "a lone inserter's ids have no gaps");
        assert!(crowded.1 > alone.1, "blocks leave gaps");
        assert!(crowded.0 <= alone.0 + alone.0 / 10, "{crowded:?} against {alone:?}");
        Ok(())
    });
}
