//! Compares the whole database with the model, when nobody is changing it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::Unbounded;
use std::ops::RangeInclusive;
use std::time::Duration;

use base::{Result, TreeId};
use storage::{Cursor, Direction, Engine, PAGE_BYTES};

use crate::model::{CommitNo, Model, Rows, Shutdown};
use crate::schema::{self, Table};
use crate::{World, history};

type Tables = BTreeMap<TreeId, Rows>;

/// Reads every table, and checks its indexes against it.
fn read_all(world: &World, engine: &Engine) -> Result<Tables> {
    let (mut txn, system) = (engine.txn()?, engine.system_table());
    let snapshot = txn.snapshot();
    let catalog = schema::scan_table(&mut txn, &system, &snapshot)?;
    let (mut tables, mut trees) = (Tables::new(), BTreeSet::from([system.id()]));
    for description in catalog.values() {
        let table = Table::open(engine, description)?;
        let rows = schema::scan_table(&mut txn, &table.rows, &snapshot)?;
        let by_key = schema::entries(&rows, |row| schema::unique_key(row, world.workload.key_padding));
        assert!(by_key.windows(2).all(|pair| pair[0].1 != pair[1].1), "a unique key is there twice");
        for (index, expected) in [(&table.by_key, by_key), (&table.by_tag, schema::entries(&rows, schema::tag_key))] {
            let mut cursor = Cursor::default();
            cursor.open_index(Unbounded, Unbounded, Direction::Forward);
            assert!(
                schema::scan(&mut txn, &mut cursor, index, &snapshot)? == expected,
                "{index:?} disagrees with its table"
            );
        }
        trees.extend(table.trees().map(|tree| tree.id()));
        tables.insert(table.rows.id(), rows);
    }
    assert_eq!(engine.trees().iter().map(|tree| tree.id()).collect::<BTreeSet<_>>(), trees, "a tree has no owner");
    tables.insert(system.id(), catalog);
    txn.rollback();
    txn.wait_until_durable();
    Ok(tables)
}

/// Whether the tables are as the commits that are `seen` leave them.
fn matches(model: &Model, tables: &Tables, seen: impl Fn(CommitNo) -> bool, unlogged_are_kept: bool) -> bool {
    tables.iter().all(|(&table, rows)| match model.unlogged.contains(&table) && !unlogged_are_kept {
        true => rows.is_empty(),
        false => *rows == model.rows(table, &seen),
    })
}

/// The commits that survive must be the first so many, whole, and include every one that was promised.
pub fn after_recovery(world: &World, engine: &Engine) -> Result<()> {
    let tables = read_all(world, engine)?;
    let mut model = world.model.lock();
    let unlogged_fates: &[bool] = match model.shutdown {
        Shutdown::Crash => &[false],
        Shutdown::Unknown => &[false, true],
        Shutdown::Clean => &[true],
    };
    let explains = |survivors: &BTreeSet<CommitNo>| {
        unlogged_fates.iter().any(|&kept| matches(&model, &tables, |commit| survivors.contains(&commit), kept))
    };
    let survivors = model.possible_survivors().find(explains).expect("recovery left what no commits explain");
    assert_eq!(model.broken_promises(&survivors), [0usize; 0], "recovery lost commits that a client had been shown");
    world.report.lock().commits_lost += (model.commits() + 1 - survivors.len()) as u64;
    model.restart(tables);
    Ok(())
}

/// `commits` says how many it may have, if not all.
pub fn after_restore(world: &World, engine: &Engine, commits: Option<RangeInclusive<CommitNo>>) -> Result<()> {
    verify_after_purge(engine)?;
    let tables = read_all(world, engine)?;
    let model = world.model.lock();
    let commits = commits.unwrap_or(model.commits()..=model.commits());
    // Each set also has commit zero.
    let mut candidates = model.possible_survivors().filter(|survivors| commits.contains(&(survivors.len() - 1)));
    let is_explained =
        candidates.any(|survivors| matches(&model, &tables, |commit| survivors.contains(&commit), false));
    assert!(is_explained, "the restore is not what {commits:?} commits made");
    Ok(())
}

/// Once the clients have left, purge must catch up and give all undo back, and every tree must be sound.
fn verify_after_purge(engine: &Engine) -> Result<()> {
    let is_settled = || engine.stats().horizon == engine.stats().next_xid && engine.locks().is_empty();
    // Rolling back an abandoned transaction may have given the background one page of its own.
    while !is_settled() || engine.stats().deletion_vectors > 0 || engine.stats().scratch_bytes > PAGE_BYTES as u64 {
        runtime::pause(Duration::from_millis(100));
    }
    runtime::pause(Duration::from_secs(2));
    engine.trees().iter().try_for_each(|tree| tree.verify())
}

pub fn at_rest(world: &World, engine: &Engine) -> Result<()> {
    verify_after_purge(engine)?;
    let tables = read_all(world, engine)?;
    let model = world.model.lock();
    assert!(matches(&model, &tables, |_| true, true), "the tables are not what the commits made them");
    history::assert_serializable(&model, engine.system_table().id());
    Ok(())
}
