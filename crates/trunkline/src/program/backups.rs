//! The commands that make, tend and restore backups.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backup::{Manifest, RecoveryTarget, Repository, Restored, VerifyReport, show_time};
use base::{Error, Result, bail};
use client::{Address, literal};
use tools::say;

use crate::cli::{Backups, Restore};
use crate::serve::Private;

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io(format_args!("find \"{}\"", path.display()), &cause))
}

fn open(place: &str) -> Result<Repository> {
    Repository::open(place, &absolute(Path::new("."))?)
}

pub fn take(url: &str, place: &str) -> Result<()> {
    let place = open(place)?;
    let manifest = backup::take(&mut Address::parse(url)?.connect()?, &place)?;
    say(&format!("Backup {} is complete, as of {}.", manifest.id, show_time(manifest.finished_micros)))?;
    if place.archive_end(manifest.timeline).is_ok_and(|end| end.is_none()) {
        say(&format!("No log is archived in \"{place}\" so far. Without it, a restore gives only that moment."))?;
    }
    Ok(())
}

pub fn manage(command: Backups) -> Result<()> {
    match command {
        Backups::List { place } => list(&open(&place)?),
        Backups::Verify { place } => verify(&open(&place)?),
        Backups::Prune { place, keep } => {
            backup::prune(&open(&place)?, keep)?.iter().try_for_each(|id| say(&format!("Deleted backup {id}.")))
        }
        Backups::TakeOver { place, data } => take_over(&open(&place)?, &data),
    }
}

fn list(place: &Repository) -> Result<()> {
    place.require_used()?;
    for (id, bytes) in place.backup_ids()? {
        let Manifest { finished_micros, timeline, .. } = Manifest::read(place, &id)?;
        let (time, megabytes) = (show_time(finished_micros), bytes as f64 / 1e6);
        let archive = place.archive_end(timeline)?.map_or("no archive".into(), |end| format!("archived to {end}"));
        say(&format!("{id}  {time}  {megabytes:.1} MB  timeline {timeline:016x}, {archive}"))?;
    }
    Ok(())
}

fn verify(place: &Repository) -> Result<()> {
    let VerifyReport { pieces, faults, complete_micros } = backup::verify(place)?;
    faults.iter().try_for_each(|fault| say(&fault.message))?;
    if faults.is_empty() {
        say(&format!("All {pieces} pieces are sound."))?;
    }
    if let Some(micros) = complete_micros {
        say(&format!("A restore can reach {}.", show_time(micros)))?;
    }
    match faults.len() {
        0 => Ok(()),
        count => Err(Error::corrupted(format!("pieces that are damaged or missing: {count}"))),
    }
}

fn take_over(place: &Repository, data: &Path) -> Result<()> {
    if !data.join("control").exists() {
        bail!(UNDEFINED_FILE, "folder \"{}\" is not a Trunkline data folder", data.display());
    }
    place.require_used()?;
    let name = place.to_string();
    let own = Private::start(data, |config| config.taking_over(&name))?;
    let mut server = Address::parse(&own.server.url())?.connect()?;
    server.query(&format!("ALTER SYSTEM SET archive_to = {}", literal(&name)))?;
    let has_backup = own.server.has_backup();
    own.server.stop()?;
    say(&format!("{} has taken over \"{place}\", and archives there.", data.display()))?;
    if !has_backup {
        say("Its log continues none of the backups there: start the server, and make a new backup.")?;
    }
    Ok(())
}

pub fn restore(options: Restore) -> Result<()> {
    let time = options.time.map(|time| RecoveryTarget::Time(time.as_microsecond().max(0) as u64));
    let target = time.or(options.point.map(RecoveryTarget::Point)).unwrap_or(RecoveryTarget::Latest);
    let (place, folder) = (open(&options.from)?, absolute(&options.data)?);
    trunkline::require_own_folder(&folder)?;
    let (disk, timeline): (Arc<dyn vfs::Vfs>, _) = (Arc::new(vfs::Disk), storage::Engine::new_identity()?);
    let Restored { backup, last_commit_micros } =
        backup::restore(&place, &disk, &folder, &target, options.backup.as_deref(), timeline)?;
    let last = last_commit_micros.map(|time| format!(" Its last commit was at {}.", show_time(time)));
    say(&format!("Restored {} from backup {backup}.{}", options.data.display(), last.unwrap_or_default()))?;
    if options.take_over {
        return take_over(&place, &options.data);
    }
    let recovered = Private::start(&options.data, |config| config).and_then(|own| own.server.stop());
    recovered.map_err(|error| error.hint("The files are restored. Correct this, and start the server on them."))?;
    say("It does not archive. To have it replace the server that it came from, run: trunkline backups take-over")
}
