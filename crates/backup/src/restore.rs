//! Makes a data directory from a backup and the archive.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Lsn, Result, error};
use storage::{RecoveryTarget, Restoration, WalScan, unix_micros};
use vfs::Vfs;

use crate::claims::Claim;
use crate::inventory::{CONTROL, Manifest, SETTINGS_FILES, TimelineHead, show_time};
use crate::pipeline::pipeline;
use crate::repository::{Repository, progress};
use crate::timelines::{Leg, WalFollower, current_timeline, route};

/// Somewhat more than the usual `archive_timeout`.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);

pub struct Restored {
    pub backup: String,
    pub last_commit_micros: Option<u64>,
}

/// Restores into `directory`, which must be absolute. It is then as a crash would leave it, and goes on in `timeline`. `only`
/// names the backup to start from.
pub fn restore(
    repository: &Repository,
    vfs: &Arc<dyn Vfs>,
    directory: &Path,
    target: &RecoveryTarget,
    only: Option<&str>,
    timeline: u64,
) -> Result<Restored> {
    repository.require_used()?;
    let claims = if only.is_some() { repository.claims() } else { repository.all_claims() }?;
    let mut backups = match only {
        Some(id) => vec![Manifest::read(repository, id)?],
        None => repository.backups()?,
    };
    let has_backups = !backups.is_empty();
    backups.retain(|backup| !matches!(target, RecoveryTarget::Time(time) if *time < backup.finished_micros));
    Restoration::prepare(vfs.clone(), directory)?;
    for goal in goals(&claims, &backups, target, only.is_some()) {
        if let RecoveryTarget::Time(time) = *target {
            await_archiver(repository, goal, time);
        }
        // A restore point that does not follow a backup can only precede it, so each older backup's WAL is searched only up
        // to the newer one.
        let mut searched_from = None;
        for backup in backups.iter().rev() {
            let Some(route) = route(&claims, backup, goal) else { continue };
            let route = searched_from.map_or_else(|| route.clone(), |(timeline, end)| cut_short(&route, timeline, end));
            let outcome = attempt(repository, vfs, directory, backup, &route, target, timeline);
            if !matches!(outcome, Ok(Some(_))) {
                Restoration::discard(vfs.clone(), directory)?;
            }
            if let Some(restored) = outcome? {
                return Ok(restored);
            }
            searched_from = Some((backup.timeline, backup.wal_end));
        }
    }
    Err(match target {
        _ if !has_backups => error!(UNDEFINED_FILE, "there is no complete backup in \"{repository}\""),
        RecoveryTarget::Time(time) => error!(UNDEFINED_FILE, "no backup was complete by {}", show_time(*time)),
        RecoveryTarget::Point(name) => {
            error!(UNDEFINED_OBJECT, "the archive has no restore point \"{name}\" after a backup")
        }
        RecoveryTarget::Latest => error!(UNDEFINED_FILE, "no backup leads to the server that has taken the place over")
            .hint("To restore what an earlier server has left, name its backup with --backup."),
    })
}

/// The timelines to restore along, the best first. A time means the timeline that owned the repository then.
fn goals(claims: &[Claim], backups: &[Manifest], target: &RecoveryTarget, is_backup_chosen: bool) -> Vec<u64> {
    let claims = match target {
        RecoveryTarget::Time(time) => &claims[..claims.partition_point(|claim| claim.since_micros <= *time)],
        _ => claims,
    };
    if !is_backup_chosen && !matches!(target, RecoveryTarget::Point(_)) {
        return Vec::from_iter(current_timeline(claims, backups));
    }
    let claimed = claims.iter().map(|it| it.owner.timeline);
    let backed_up = backups.iter().map(|it| it.timeline);
    let mut goals = Vec::new();
    for timeline in claimed.rev().chain(backed_up.rev()) {
        if !goals.contains(&timeline) {
            goals.push(timeline);
        }
    }
    goals
}

/// Waits a little for the archive to reach `time`. A time that has only just passed is about to be archived, if the server
/// is running.
fn await_archiver(repository: &Repository, timeline: u64, time: u64) {
    let deadline = unix_micros() + PATIENCE.as_micros() as u64;
    let is_coming = |head: TimelineHead| {
        head.as_of_micros < time && (time..deadline.min(head.lease_micros)).contains(&unix_micros())
    };
    while TimelineHead::read(repository, timeline).is_ok_and(is_coming) {
        runtime::pause(POLL);
    }
}

fn cut_short(route: &[Leg], timeline: u64, end: Lsn) -> Vec<Leg> {
    let before = route.iter().copied().take_while(|leg| leg.timeline != timeline);
    before.chain([Leg::ending_at(timeline, end)]).collect()
}

/// Restores from one backup. `None` if the target is a restore point that is not on the route. The WAL is fetched before
/// the pages, to learn that early.
fn attempt(
    repository: &Repository,
    vfs: &Arc<dyn Vfs>,
    directory: &Path,
    backup: &Manifest,
    route: &[Leg],
    target: &RecoveryTarget,
    timeline: u64,
) -> Result<Option<Restored>> {
    let control = repository.get(&backup.path(CONTROL))?;
    let restoration = Restoration::begin(vfs.clone(), directory, &control)?;
    let bar = progress("restoring", backup.pages().count() as u64);
    let mut write_wal = |piece: &_| {
        bar.inc_length(1);
        bar.inc(1);
        restoration.add_wal(piece)
    };
    let mut follower = WalFollower::begin(
        repository,
        backup,
        WalScan::new(&control, backup.wal_end, target.clone())?,
        &mut write_wal,
    )?;
    let followed = follower.follow(route);
    let complete = follower.complete_micros();
    let advise = |error: Error| {
        error.hint(format!(
            "The archive is whole up to {}. To restore that much, give it with --time.",
            show_time(complete)
        ))
    };
    match (target, followed) {
        (RecoveryTarget::Time(time), _) if *time <= complete => {}
        (_, Err(error)) => return Err(advise(error)),
        _ if follower.scan.has_found_target => {}
        (RecoveryTarget::Latest, _) => {}
        (RecoveryTarget::Point(_), _) => return Ok(None),
        (RecoveryTarget::Time(time), _) => {
            let (time, complete) = (show_time(*time), show_time(complete));
            return Err(advise(error!(UNDEFINED_FILE, "the archive has reached {complete}, and not yet {time}")));
        }
    }
    let WalFollower { scan, timeline: parent, .. } = follower;

    let fetch = |name: String| repository.get(&name);
    pipeline(repository.parallel_requests(), bar.wrap_iter(backup.pages()), fetch, |runs| {
        restoration.add_pages(&runs?).map(ControlFlow::Continue)
    })?;
    restore_settings(repository, backup, &restoration)?;
    restoration.finish(&scan, parent, timeline, backup.finished_micros)?;
    Ok(Some(Restored { backup: backup.id.clone(), last_commit_micros: scan.last_commit_micros }))
}

fn restore_settings(repository: &Repository, backup: &Manifest, restoration: &Restoration) -> Result<()> {
    const SETTING: &[u8] = b"archive_to";
    let mut names_archive = false;
    for name in SETTINGS_FILES {
        let piece = format!("{name}.zst");
        let mut contents = backup.pieces.contains(&piece).then(|| repository.get(&backup.path(&piece))).transpose()?;
        names_archive |=
            contents.iter().flat_map(|text| text.windows(SETTING.len())).any(|it| it.eq_ignore_ascii_case(SETTING));
        // Archiving is turned off: the repository is not the restored server's, and a trial should start without a change.
        if name == "postgresql.auto.conf" && names_archive {
            contents.get_or_insert_default().extend(b"\narchive_to = ''\n");
        }
        if let Some(contents) = contents {
            restoration.add_file(name, &contents)?;
        }
    }
    Ok(())
}
