//! The commands that make, tend and restore backups.

use backup::{Manifest, Place, Restored, Target, show_time};
use base::{Error, Result};
use client::Address;
use tools::say;

use crate::cli::{Backups, Restore};
use crate::serve::Private;

pub fn take(url: &str, place: &str) -> Result<()> {
    let place = Place::open(place)?;
    let manifest = backup::take(&mut Address::parse(url)?.connect()?, &place)?;
    say(&format!("Backup {} is complete, as of {}.", manifest.id, show_time(manifest.finished_micros)))
}

pub fn manage(command: Backups) -> Result<()> {
    match command {
        Backups::List { place } => {
            let place = Place::open(&place)?;
            place.backups()?.into_iter().try_for_each(|(id, bytes)| {
                let Manifest { finished_micros, timeline, .. } = Manifest::read(&place, &id)?;
                let archive = place
                    .archive(timeline)?
                    .pop()
                    .map_or("no archive".into(), |last| format!("archived to {}", last.end));
                say(&format!(
                    "{id}  {}  {:.1} MB  timeline {timeline:016x}, {archive}",
                    show_time(finished_micros),
                    bytes as f64 / 1e6
                ))
            })
        }
        Backups::Verify { place } => {
            let (pieces, faults) = backup::verify(&Place::open(&place)?)?;
            faults.iter().try_for_each(|fault| say(&fault.message))?;
            match faults.len() {
                0 => say(&format!("All {pieces} pieces are sound.")),
                count => Err(Error::corrupted(format!("pieces that are damaged or missing: {count}"))),
            }
        }
        Backups::Prune { place, keep } => {
            backup::prune(&Place::open(&place)?, keep)?.iter().try_for_each(|id| say(&format!("Deleted backup {id}.")))
        }
    }
}

pub fn restore(options: Restore) -> Result<()> {
    let time = options.time.map(|time| Target::Time(time.as_microsecond().max(0) as u64));
    let target = time.or(options.point.map(Target::Point)).unwrap_or(Target::Latest);
    let Restored { backup, reached } =
        backup::restore(&Place::open(&options.from)?, &options.data, &target, options.backup.as_deref())?;
    let recovered = Private::start(&options.data).and_then(|own| own.server.stop());
    recovered.map_err(|error| error.hint("The files are restored. Correct this, and start the server on them."))?;
    if target != Target::Latest && !reached.is_target {
        say("The archive has no commit after that time, so all of it was restored.")?;
    }
    let last = reached.last_commit_micros.map(|time| format!(" Its last commit was at {}.", show_time(time)));
    say(&format!("Restored {} from backup {backup}.{}", options.data.display(), last.unwrap_or_default()))?;
    say("It does not archive: set archive_to again, and then make a new backup.")
}
