//! What happens between two lives: an index's file is damaged, and a prepared transaction waits to be rolled back.

use std::path::Path;

use base::{Result, Rng, SqlState, TreeId};
use session::Cluster;
use vfs::{Open, SimDisk, Vfs};

use super::connection::Connection;
use super::{FOLDER, World, audit};

const DRAFTS: &str = "SELECT count(*), sum(n) FROM draft";

#[derive(Default)]
pub struct Downtime {
    /// The trees of indexes, as of the last start.
    index_trees: Vec<TreeId>,
    needs_reindex: bool,
    /// What the unlogged table held before the prepared transaction changed it, if the stop was clean.
    drafts: Option<String>,
}

/// Flips one bit of some index. The server is down.
pub fn damage_an_index(world: &World, disk: &SimDisk, rng: &mut Rng) {
    let mut downtime = world.downtime.lock();
    if downtime.index_trees.is_empty() {
        return;
    }
    let path = Path::new(FOLDER).join(format!("trees/{}", rng.pick(&downtime.index_trees).0));
    // The index may have been dropped since.
    let Ok(file) = disk.reconnect().open(&path, Open::Existing) else { return };
    let (offset, mut byte) = (rng.below(file.size().unwrap().max(1)), [0]);
    file.read_at(&mut byte, offset).unwrap();
    file.write_at(&[byte[0] ^ 1 << rng.below(8)], offset).unwrap();
    file.sync().unwrap();
    downtime.needs_reindex = true;
    world.report.lock().damaged_pages += 1;
}

/// Leaves changes of an unlogged table prepared, and stops the server. Only a clean stop saves how to undo them.
pub fn stop(world: &World, cluster: &Cluster, mut operator: Connection, rng: &mut Rng) -> Result<()> {
    operator.run(&format!("INSERT INTO draft SELECT generate_series(1, {})", rng.below(300)))?;
    let drafts = operator.value(DRAFTS)?;
    operator.run("BEGIN")?;
    operator.run("UPDATE draft SET n = n + 1000 WHERE n % 2 = 0; DELETE FROM draft WHERE n % 3 = 0")?;
    operator.run("INSERT INTO draft VALUES (0); PREPARE TRANSACTION 'drafts'")?;
    operator.close();
    cluster.close()?;
    world.downtime.lock().drafts = Some(drafts);
    Ok(())
}

/// What an operator does after a start.
pub fn mend(world: &World, cluster: &Cluster, operator: &mut Connection, drafts: Option<String>) -> Result<()> {
    if operator.value("SELECT count(*) FROM pg_prepared_xacts WHERE gid = 'drafts'")? == "1" {
        operator.run("ROLLBACK PREPARED 'drafts'")?;
    }
    if let Some(drafts) = drafts {
        assert_eq!(operator.value(DRAFTS)?, drafts, "a rollback after a clean stop left an unlogged table changed");
    }
    audit::commit_prepared(operator)?;
    if world.downtime.lock().needs_reindex {
        for index in
            operator.run("SELECT relname FROM pg_class WHERE relkind = 'i' AND relnamespace = 2200 ORDER BY oid")?
        {
            // Only this one can be left over from a concurrent build that failed.
            let expected: &[_] = if index.starts_with("by_lower") { &[SqlState::UNIQUE_VIOLATION] } else { &[] };
            if operator.attempt(&format!("REINDEX INDEX {index}"), expected).is_err() {
                operator.run(&format!("DROP INDEX {index}"))?;
            }
        }
    }
    let derived = cluster.engine().trees().into_iter().filter(|tree| tree.options().is_derived);
    let index_trees = derived.map(|tree| tree.id()).collect();
    *world.downtime.lock() = Downtime { index_trees, ..Downtime::default() };
    Ok(())
}

impl Downtime {
    /// Only the very next start can count on them, since a crash empties the table.
    pub fn take_drafts(&mut self) -> Option<String> {
        self.drafts.take()
    }
}
