//! What a restart keeps, and what it takes back.

use runtime::SimulationEnd;

use crate::harness::*;

#[test]
fn an_unlogged_table_survives_a_clean_stop_and_not_a_crash() {
    let (machine, rows) = (Machine::new(1), 16 * POOL_PAGES);
    machine.run(move |_, engine| create_table(engine, false, rows).map(drop).and_then(|()| engine.close()));
    machine.disk.cut_power();
    assert_eq!(machine.recovered(), vec![0; rows]);
    assert_eq!(machine.recovered(), [], "the run before was killed");
}

#[test]
fn a_transaction_ten_times_the_pool_commits_rolls_back_and_recovers() {
    let (machine, rows) = (Machine::new(1), 10 * 8 * POOL_PAGES);
    machine.run(move |_, engine| {
        let (mut txn, table) = create_table(engine, true, rows)?;
        update(&mut txn, &table, 1..=rows, 1)?;
        commit_durably(&mut txn)?;
        update(&mut txn, &table, 1..=rows, 2)?;
        txn.rollback();
        assert_eq!(marks(&mut txn, &table)?, vec![1; rows]);
        update(&mut txn, &table, 1..=rows, 3)?;
        engine.checkpoint().map(|()| txn)
    });
    machine.disk.cut_power();
    assert_eq!(machine.recovered(), vec![1; rows]);
}

#[test]
fn recovery_may_crash_at_any_point() {
    const ROWS: usize = 60;
    let crashed = |seed| {
        let machine = Machine::new(seed);
        machine.run(|_, engine| {
            let ((mut winner, table), mut loser) = (create_table(engine, true, ROWS)?, engine.txn()?);
            update(&mut loser, &table, 1..=ROWS / 2, 1)?;
            engine.checkpoint()?;
            (0..20).try_for_each(|_| insert(&mut loser, &table, 1).map(drop))?;
            update(&mut winner, &table, ROWS / 2 + 1..=ROWS, 2)?;
            commit_durably(&mut winner).map(|()| loser)
        });
        machine
    };
    for steps in 0.. {
        let machine = crashed(steps % 4);
        let ending = machine.run_for(steps, |_, engine| engine.checkpoint()).0;
        machine.disk.cut_power();
        assert_eq!(machine.recovered(), [[0; ROWS / 2], [2; ROWS / 2]].concat(), "after {steps} steps");
        if ending == SimulationEnd::Finished {
            assert!(steps > 20);
            break;
        }
    }
}

#[test]
fn the_pool_warms_itself_after_a_restart() {
    for autoprewarm in [true, false] {
        let mut machine = Machine::new(1);
        machine.config.autoprewarm = autoprewarm;
        machine.run(|_, engine| create_table(engine, true, 200).map(drop).and_then(|()| engine.close()));
        let misses = machine.run(|_, engine| {
            settle();
            let before = count(&engine.stats().pool.reads);
            marks(&mut engine.txn()?, &engine.tree(TABLE)?)?;
            Ok(count(&engine.stats().pool.reads) - before)
        });
        assert_eq!(misses == 0, autoprewarm);
    }
}
