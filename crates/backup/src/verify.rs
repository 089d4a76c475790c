//! Does all that a restore would, but for writing the directory.

use std::ops::ControlFlow;

use base::{Error, Result, bail, error};
use storage::{RecoveryTarget, WalScan};

use crate::inventory::{CONTROL, Manifest, WalFile};
use crate::pipeline::pipeline;
use crate::repository::{Repository, progress};
use crate::timelines::{Leg, WalFollower, current_timeline, route};

#[derive(Default)]
pub struct VerifyReport {
    pub pieces: usize,
    pub faults: Vec<Error>,
    /// The newest moment that a restore can reach. `None` if it can reach none.
    pub complete_micros: Option<u64>,
}

/// Reads every backup, and the WAL from each to the next. From the newest it reads on to the end of the archive.
pub fn verify(repository: &Repository) -> Result<VerifyReport> {
    let ids = repository.backup_ids()?;
    let claims = repository.all_claims()?;
    let mut verdict = VerifyReport::default();
    if ids.is_empty() {
        bail!(UNDEFINED_FILE, "there is no complete backup in \"{repository}\"");
    }
    let backups = Vec::from_iter(ids.iter().filter_map(|(id, _)| verdict.note(Manifest::read(repository, id))));
    let current = current_timeline(&claims, &backups);
    let way_to_now = |backup| route(&claims, backup, current?);
    if !backups.is_empty() && backups.iter().all(|backup| way_to_now(backup).is_none()) {
        verdict.faults.push(error!(UNDEFINED_FILE, "no backup leads to the server that has taken the place over"));
    }
    for (position, backup) in backups.iter().enumerate() {
        let is_whole = verdict.read_pieces(repository, backup)?;
        let mut route =
            way_to_now(backup).unwrap_or(vec![Leg { timeline: backup.timeline, until: None, needs_head: false }]);
        let is_on_route = |later: &&Manifest| {
            later.timeline == backup.timeline && route[0].until.is_none_or(|until| later.wal_end <= until)
        };
        if let Some(next) = backups[position + 1..].iter().find(is_on_route) {
            // Unless the archive spans the two, nothing was promised of the time between them.
            let is_archived =
                repository.wal_files(backup.timeline)?.first().is_some_and(|it| it.start <= backup.wal_end)
                    && repository.archive_end(backup.timeline).is_ok_and(|end| end >= Some(next.wal_end));
            route.clear();
            if is_archived && next.wal_end > backup.wal_end {
                route.push(Leg::ending_at(backup.timeline, next.wal_end));
            }
        }
        let complete_micros = verdict.read_wal(repository, backup, &route);
        if is_whole && way_to_now(backup).is_some() {
            verdict.complete_micros = verdict.complete_micros.max(complete_micros);
        }
    }
    Ok(verdict)
}

impl VerifyReport {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let fault = match outcome {
            Ok(result) => return Some(result),
            Err(fault) => fault,
        };
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
        None
    }

    /// Reads all of a backup's pieces but its WAL. False if any is damaged or missing.
    fn read_pieces(&mut self, repository: &Repository, backup: &Manifest) -> Result<bool> {
        let names =
            backup.pieces.iter().filter(|piece| WalFile::named(piece).is_none()).map(|piece| backup.path(piece));
        let (bar, mut is_whole) = (progress("verifying", backup.pieces.len() as u64), true);
        pipeline(
            repository.parallel_requests(),
            bar.wrap_iter(names),
            |name| repository.get(&name).map(drop),
            |read| {
                self.pieces += 1;
                is_whole &= self.note(read).is_some();
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(is_whole)
    }

    /// Reads the WAL along a route, and gives the moment up to which it is whole.
    fn read_wal(&mut self, repository: &Repository, backup: &Manifest, route: &[Leg]) -> Option<u64> {
        let mut discard = |_: &_| Ok(());
        let scan = repository
            .get(&backup.path(CONTROL))
            .and_then(|control| WalScan::new(&control, backup.wal_end, RecoveryTarget::Latest));
        let mut follower =
            self.note(scan.and_then(|scan| WalFollower::begin(repository, backup, scan, &mut discard)))?;
        self.note(follower.follow(route));
        self.pieces += follower.pieces_read;
        Some(follower.complete_micros())
    }
}
