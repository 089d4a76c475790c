//! Upgrades a directory that the release of format 1 has spoiled, and crashes on the way, again and again.

use std::fs;
use std::path::Path;
use std::process::Command;

use base::{Result, Rng};
use runtime::SimulationEnd;
use session::Upgrade;
use storage::{Config, PAGE_BYTES};
use vfs::{Open, SimDisk, Vfs};

use super::connection::Connection;
use super::{FOLDER, audit, open};
use crate::life;

const SPOILED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crates/trunkline/tests/formats/1/spoiled.tar.gz");

const ANSWERS: [(&str, &str); 8] = [
    (
        "SELECT count(*) FROM source WHERE (SELECT true FROM lost WHERE lost.name = source.name COLLATE \"en-x-icu\")",
        "300",
    ),
    ("SELECT count(*), sum(copy) FROM doubled", "302 304"),
    ("SELECT string_agg(indexrelid::regclass::text, ' ') FROM pg_index WHERE NOT indisvalid", "doubled_pkey"),
    ("SELECT count(*) FROM wide WHERE name = (SELECT name FROM long)", "1"),
    ("SELECT n FROM stuck WHERE code(n) = 300", "100"),
    ("SELECT count(*) FROM city WHERE name ILIKE '%izmir%'", "1"),
    ("SELECT count(*) FROM city WHERE nickname = 'izmir'", "1"),
    ("SELECT count(*) FROM held WHERE name IN ('Name 1', 'Late Name 1')", "2"),
];

fn copy_folder(from: &Path, disk: &SimDisk, to: &Path) {
    disk.create_directory(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), disk, &target);
            continue;
        }
        let bytes = fs::read(entry.path()).unwrap();
        let file = disk.open(&target, Open::Create).unwrap();
        file.write_at(&bytes, 0).and_then(|()| file.sync()).unwrap();
    }
    disk.sync_directory(to).unwrap();
}

fn upgrade(disk: SimDisk, rng: &mut Rng) -> Result<()> {
    let pool_bytes = *rng.pick(&[64, 1000]) * PAGE_BYTES as u64;
    let cluster = open(disk, Config { pool_bytes, max_txns: 16, threads: 0, ..Config::default() })?;
    let mut upgrade = Upgrade::start(&cluster);
    let mut connection = Connection::open(&cluster, rng.fork())?;
    audit::commit_prepared(&mut connection)?;
    upgrade.resume(&cluster);
    assert!(upgrade.is_done());
    connection.run("CREATE EXTENSION IF NOT EXISTS amcheck; SET enable_seqscan = off")?;
    for answer in ANSWERS {
        audit::require(&mut connection, answer)?;
    }
    audit::check_all_indexes(&mut connection)?;
    connection.run("BEGIN; DELETE FROM stuck; DELETE FROM lost; DELETE FROM doubled; ROLLBACK")?;
    connection.close();
    cluster.close()
}

#[test]
fn an_upgrade_may_be_cut_off_at_any_point() {
    let scratch = tempfile::tempdir().unwrap();
    assert!(Command::new("tar").args(["xzf", SPOILED]).current_dir(&scratch).status().unwrap().success());
    let mut crashes = 0;
    for seed in 0..20 {
        println!("seed {seed}");
        let (mut rng, disk) = (Rng::new(seed), SimDisk::new(seed));
        copy_folder(&scratch.path().join("spoiled"), &disk, Path::new(FOLDER));
        disk.sync_directory(Path::new("/")).unwrap();
        // Each life gets further than the last, so the crashes strike all along the way.
        let mut steps = 1 + rng.below(100);
        while life(&disk, &mut rng, Some(steps), upgrade).0 != SimulationEnd::Finished {
            crashes += 1;
            steps += 1 + rng.below(steps);
        }
        assert_eq!(life(&disk, &mut rng, None, upgrade), (SimulationEnd::Finished, true));
    }
    assert!(crashes > 100, "only {crashes} crashes struck");
}
