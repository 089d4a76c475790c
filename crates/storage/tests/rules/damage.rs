//! A disk that fails or fills up, and files that are damaged, lost or from the future.

use base::{Result, RowId, SqlState};
use runtime::SimulationEnd;
use storage::{Engine, PAGE_BYTES};
use vfs::{BLOCK_BYTES, Fault};

use crate::harness::*;

/// Each row in a flush of its own.
fn commit_rows(engine: &Engine, rows: usize) -> Result<()> {
    let (mut txn, table) = create_table(engine, true, 0)?;
    (0..rows).try_for_each(|_| insert(&mut txn, &table, 0).and_then(|_| commit_durably(&mut txn)))
}

fn stopped_cleanly() -> Machine {
    let machine = Machine::new(1);
    machine.run(|_, engine| commit_rows(engine, 40).and_then(|()| engine.close()));
    machine
}

/// Changes a page of the table, and gives it a checksum that fits.
fn forge_page(machine: &Machine, number: usize, change: impl FnOnce(&mut [u8])) {
    machine.edit(TABLE_FILE, |bytes| {
        let page = &mut bytes[number * PAGE_BYTES..][..PAGE_BYTES];
        change(page);
        let checksum = wal::checksum(&page[4..], TABLE.0 << 32 | number as u64);
        page[..4].copy_from_slice(&checksum.to_le_bytes());
    });
}

#[test]
fn a_failed_sync_ends_the_process_and_what_recovery_shows_is_durable() {
    for (seed, in_checkpoint) in (0..20).zip([false, true].into_iter().cycle()) {
        let machine = Machine::new(seed);
        let (ending, _) = machine.run_for(u64::MAX, move |machine, engine| {
            let (mut txn, table) = create_table(engine, true, 30)?;
            settle();
            machine.disk.set_odds(Fault::Sync, 1);
            if in_checkpoint {
                engine.checkpoint()?;
            }
            insert(&mut txn, &table, 0).and_then(|_| commit_durably(&mut txn))
        });
        assert!(matches!(&ending, SimulationEnd::Halted(error) if error.code == SqlState::IO_ERROR), "{ending:?}");
        machine.disk.set_odds(Fault::Sync, 0);
        // The operating system still serves what it failed to write.
        let shown = machine.run(|_, engine| engine.checkpoint().and(marks(&mut engine.txn()?, &engine.tree(TABLE)?)));
        assert!(shown == [0; 30] || shown == [0; 31]);
        machine.disk.cut_power();
        assert_eq!(machine.recovered(), shown);
    }
}

#[test]
fn a_full_disk_fails_writes_until_there_is_room() {
    // The first runs out of pages, and the second out of WAL.
    for is_inserting in [true, false] {
        let machine = Machine::new(1);
        machine.run(move |machine, engine| {
            let (mut txn, table) = create_table(engine, true, 100)?;
            engine.checkpoint()?;
            machine.disk.set_full(true);
            let write = |round: usize| match is_inserting {
                true => insert(&mut txn, &table, 1).err(),
                false => update(&mut txn, &table, [1], round as u8).err(),
            };
            assert_eq!((0..100_000).find_map(write).unwrap().code, SqlState::DISK_FULL);
            assert_eq!(marks(&mut engine.txn()?, &table)?, [0; 100]);
            txn.rollback();
            assert_eq!(marks(&mut txn, &table)?, [0; 100]);
            machine.disk.set_full(false);
            update(&mut txn, &table, 1..=100, 2)?;
            (0..500).try_for_each(|_| insert(&mut txn, &table, 2).map(drop))?;
            commit_durably(&mut txn)
        });
        machine.disk.cut_power();
        assert_eq!(machine.recovered(), [2; 600]);
    }
}

#[test]
fn damage_in_the_middle_of_the_log_stops_recovery() {
    let machine = Machine::new(1);
    machine.run(|_, engine| commit_rows(engine, 40));
    let flip = |bytes: &mut [u8]| bytes[BLOCK_BYTES + 20 * ROW_BYTES] ^= 1;
    machine.edit(FIRST_SEGMENT, flip);
    let error = machine.refusal();
    assert!(error.code == SqlState::DATA_CORRUPTED && error.message.contains(FIRST_SEGMENT), "{error:?}");
    machine.edit(FIRST_SEGMENT, flip);
    assert_eq!(machine.recovered(), [0; 40]);
}

#[test]
fn a_torn_page_is_repaired() {
    // From the third round on, the images go into a file that still has older ones of the same pages after them.
    for rounds in 1..=4 {
        let (machine, rows) = (Machine::new(1), 16 * POOL_PAGES);
        let updated = move |round: u8| if round == rounds { rows * 3 / 4 } else { rows };
        machine.run(move |machine, engine| {
            let (mut txn, table) = create_table(engine, true, rows)?;
            (1..=rounds).try_for_each(|round| {
                engine.checkpoint()?;
                machine.watch.pages_written.lock().unwrap().clear();
                update(&mut txn, &table, 1..=updated(round), round)?;
                commit_durably(&mut txn)
            })
        });
        let written = machine.watch.pages_written.lock().unwrap().clone();
        assert!(written.len() >= POOL_PAGES / 2);
        for page in written {
            machine.edit(TABLE_FILE, |bytes| bytes[page as usize * PAGE_BYTES + 4096..][..512].fill(0xEE));
        }
        let expected = (0..rows).map(|row| if row < updated(rounds) { rounds } else { rounds - 1 });
        assert_eq!(machine.recovered(), Vec::from_iter(expected));
    }
}

#[test]
fn the_room_of_needless_images_is_used_again() {
    Machine::new(1).run(|machine, engine| {
        let rows = 16 * POOL_PAGES;
        let (mut txn, table) = create_table(engine, true, rows)?;
        let has_spare = || machine.files().keys().any(|path| path.ends_with("images/spare"));
        engine.checkpoint()?;
        for round in 1..=3 {
            update(&mut txn, &table, 1..=rows, round)?;
            commit_durably(&mut txn)?;
            assert!(!has_spare());
            engine.checkpoint()?;
            assert!(has_spare());
        }
        Ok(())
    });
}

#[test]
fn a_damaged_page_fails_only_those_who_read_it() {
    let machine = stopped_cleanly();
    machine.edit(TABLE_FILE, |bytes| bytes[4 * PAGE_BYTES + 5000] ^= 1);
    machine.run(|_, engine| {
        let (mut txn, table) = (engine.txn()?, engine.tree(TABLE)?);
        assert_eq!(marks(&mut txn, &table).unwrap_err().code, SqlState::DATA_CORRUPTED);
        txn.rollback();
        delete(&mut txn, &table, RowId(1)).and_then(|()| commit_durably(&mut txn))
    });
}

#[test]
fn a_lost_tree_is_noticed() {
    let machine = stopped_cleanly();
    machine.lose(TABLE_FILE);
    assert_eq!(machine.refusal().message, "file \"/data/trees/2\" is missing");
}

#[test]
fn a_lost_segment_is_not_taken_for_the_end_of_the_log() {
    for (rows, segment) in [(10, FIRST_SEGMENT), (300, FIRST_SEGMENT), (300, "log/0000000000000002")] {
        let machine = Machine::new(1);
        machine.run(move |_, engine| commit_rows(engine, rows));
        machine.lose(segment);
        assert_eq!(machine.refusal().code, SqlState::DATA_CORRUPTED);
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    const VERSION: usize = 8;
    for file in ["control", FIRST_SEGMENT] {
        let machine = stopped_cleanly();
        machine.edit(file, |bytes| bytes[VERSION] += 1);
        let error = machine.refusal();
        assert!(error.code == SqlState::FEATURE_NOT_SUPPORTED && error.message.contains(file), "{error:?}");
    }
}

#[test]
fn verifying_refuses_a_tree_of_a_newer_format() {
    const VERSION: usize = 40;
    let machine = stopped_cleanly();
    forge_page(&machine, 0, |page| page[VERSION] += 1);
    let verdict = machine.run(|_, engine| Ok(engine.tree(TABLE)?.verify()));
    assert_eq!(verdict.unwrap_err().code, SqlState::FEATURE_NOT_SUPPORTED);
}

#[test]
fn verifying_finds_a_malformed_page_whose_checksum_is_right() {
    const GARBAGE_BYTES: usize = 18;
    let machine = stopped_cleanly();
    forge_page(&machine, 4, |page| page[GARBAGE_BYTES] ^= 1);
    let error = machine.run(|_, engine| Ok(engine.tree(TABLE)?.verify())).unwrap_err();
    assert!(format!("{error:?}").contains("page 4 is malformed"), "{error:?}");
}
