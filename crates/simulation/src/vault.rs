//! A backup and the archive of the log, kept where no crash reaches them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base::{Lsn, Result, Rng};
use storage::{Archive, Config, Engine, LogPiece, Origin, Restoration, Target};
use vfs::SimDisk;

use crate::{World, audit};

#[derive(Default)]
pub struct Vault {
    /// The last one that was completed.
    backup: Option<Copy>,
    archive: Vec<LogPiece>,
}

struct Copy {
    control: Vec<u8>,
    pages: Vec<Vec<u8>>,
    log: Vec<LogPiece>,
}

/// Runs beside the clients. It gives up at a failure of the disk, as an operator's tools would.
pub fn fill(world: &World, engine: &Engine, mut rng: Rng) -> Result<()> {
    let Some(archive) = engine.archive() else { return Ok(()) };
    for _ in 0..rng.below(6) {
        runtime::pause(Duration::from_millis(rng.below(30)));
        if rng.one_in(2) { back_up(world, engine, &mut rng) } else { catch_up(world, &archive, &mut rng) }?;
    }
    Ok(())
}

fn back_up(world: &World, engine: &Engine, rng: &mut Rng) -> Result<()> {
    let mut backup = engine.begin_backup()?;
    let mut copy = Copy { control: backup.control.clone(), pages: Vec::new(), log: Vec::new() };
    while let Some(runs) = backup.next_pages(1 + rng.below(50_000) as usize)? {
        copy.pages.push(runs);
        runtime::pause(Duration::from_millis(rng.below(3)));
    }
    while let Some(piece) = backup.next_log(1 + rng.below(200_000) as usize)? {
        copy.log.push(piece);
    }
    world.vault.lock().backup = Some(copy);
    Ok(())
}

fn catch_up(world: &World, archive: &Archive, rng: &mut Rng) -> Result<()> {
    archive.flush();
    let stored = world.vault.lock().archive.last().map(LogPiece::end);
    let mut end = stored.unwrap_or_else(|| archive.available().start);
    assert!(archive.available().start <= end && end <= archive.available().end, "the log no longer joins its archive");
    while let Some(piece) = archive.read(end, 1 + rng.below(200_000) as usize)? {
        end = piece.end();
        world.vault.lock().archive.push(piece);
        archive.confirm(end);
    }
    Ok(())
}

/// With the engine at rest, a restore on another disk must give what it has, even if the power is cut right after.
pub fn judge(world: &World, engine: &Engine, config: Config, rng: &mut Rng) -> Result<()> {
    let Some(archive) = engine.archive() else { return Ok(()) };
    catch_up(world, &archive, rng)?;
    let Vault { backup: Some(copy), archive } = std::mem::take(&mut *world.vault.lock()) else { return Ok(()) };
    let (disk, root) = (SimDisk::new(rng.next_u64()), Path::new("/restored"));
    let end: Lsn = copy.log.last().map_or(Origin::of(&copy.control)?.log_start, LogPiece::end);
    let mut restoration = Restoration::begin(Arc::new(disk.clone()), root, &copy.control, 2)?;
    copy.log
        .iter()
        .chain(archive.iter().filter(|piece| piece.end() > end))
        .try_for_each(|piece| restoration.add_log(piece))?;
    restoration.cut_log(end, &Target::Latest)?;
    copy.pages.iter().try_for_each(|runs| restoration.add_pages(runs))?;
    restoration.finish()?;
    disk.disconnect();
    disk.cut_power();
    let restored = Engine::open_on(Arc::new(disk.reconnect()), root, Config { is_archived: false, ..config }, 1)?;
    audit::after_restore(world, &restored)?;
    world.report.lock().restores += 1;
    restored.close()
}
