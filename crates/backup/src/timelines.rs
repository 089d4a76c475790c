//! Follows the WAL from a backup through the archive, across timelines.
//!
//! As in PostgreSQL, timelines form a tree: a restored server that takes a repository over branches off where its restore
//! stopped. A *route* leads from a backup down that tree to one timeline.
//!
//! ```text
//! timeline A:  backup ---- LSN 70 ---- 90      The route from the backup to B has two legs:
//! timeline B:                \---- 85          A up to 70, and then B to its end.
//! ```

use std::ops::ControlFlow;

use base::{Error, Lsn, Result, bail};
use storage::{WalPiece, WalScan};

use crate::Repository;
use crate::claims::Claim;
use crate::inventory::{BACKUPS, Manifest, TimelineHead, WalFile, head_name, missing_wal_file, wal_directory};
use crate::pipeline::pipeline;

/// The part of a route that lies on one timeline.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    pub timeline: u64,
    /// Where the next leg branches off. The last one has none.
    pub until: Option<Lsn>,
    /// Whether the timeline must have a head, which is what tells where the last leg ends.
    pub needs_head: bool,
}

impl Leg {
    pub fn ending_at(timeline: u64, end: Lsn) -> Leg {
        Leg { timeline, until: Some(end), needs_head: false }
    }
}

/// The route from a backup to a timeline. `None` if the backup is not in that timeline's past.
pub(crate) fn route(claims: &[Claim], backup: &Manifest, timeline: u64) -> Option<Vec<Leg>> {
    let needs_head = claims.iter().any(|claim| claim.owner.timeline == timeline && claim.is_archived);
    let mut legs = vec![Leg { timeline, until: None, needs_head }];
    while legs[0].timeline != backup.timeline && legs.len() <= claims.len() {
        let branch =
            claims.iter().filter(|claim| claim.owner.timeline == legs[0].timeline).find_map(|claim| claim.branch)?;
        legs.insert(0, Leg::ending_at(branch.parent, branch.at));
    }
    (legs[0].timeline == backup.timeline && legs[0].until.is_none_or(|until| backup.wal_end <= until)).then_some(legs)
}

/// The timeline to which the repository belongs. Format 1 made no claims.
pub(crate) fn current_timeline(claims: &[Claim], backups: &[Manifest]) -> Option<u64> {
    claims.last().map(|claim| claim.owner.timeline).or(backups.last().map(|backup| backup.timeline))
}

pub(crate) struct WalFollower<'a> {
    repository: &'a Repository,
    pub scan: WalScan,
    /// Gets each new part of the WAL.
    sink: &'a mut dyn FnMut(&WalPiece) -> Result<()>,
    /// The piece that was read last. Where the next overlaps it, they must agree.
    previous: Option<WalPiece>,
    /// The timeline that the scan has come to.
    pub timeline: u64,
    complete_micros: u64,
    pub pieces_read: usize,
}

impl<'a> WalFollower<'a> {
    /// Reads the backup's own WAL.
    pub fn begin(
        repository: &'a Repository,
        backup: &Manifest,
        scan: WalScan,
        sink: &'a mut dyn FnMut(&WalPiece) -> Result<()>,
    ) -> Result<WalFollower<'a>> {
        let (timeline, complete_micros) = (backup.timeline, backup.finished_micros);
        let mut follower =
            WalFollower { repository, scan, sink, previous: None, timeline, complete_micros, pieces_read: 0 };
        follower.read(&format!("{BACKUPS}/{}", backup.id), &backup.log(), None)?;
        if follower.scan.end < backup.wal_end {
            let (id, end) = (&backup.id, follower.scan.end);
            return Err(Error::corrupted(format!(
                "the log of backup {id} ends at {end}, and not at {}",
                backup.wal_end
            )));
        }
        Ok(follower)
    }

    /// What has been read holds every commit up to this time.
    pub fn complete_micros(&self) -> u64 {
        self.complete_micros.max(self.scan.last_commit_micros.unwrap_or(0))
    }

    /// Goes on until the scan has found its target, or the archive ends. It fails at a hole.
    pub fn follow(&mut self, route: &[Leg]) -> Result<()> {
        for &Leg { timeline, until, needs_head } in route {
            self.timeline = timeline;
            // The head is read before the files are listed, so that a running archiver does not seem to have lost a file.
            let head = TimelineHead::read(self.repository, timeline);
            let mut wal_files = self.repository.wal_files(timeline)?;
            let behind = wal_files.partition_point(|wal_file| wal_file.start < self.scan.next_lsn());
            wal_files.drain(..behind.saturating_sub(1));
            wal_files.retain(|wal_file| until.is_none_or(|until| wal_file.start < until));
            if until != Some(self.scan.next_lsn()) {
                self.read(&wal_directory(timeline), &wal_files, until)?;
            }
            if self.scan.has_found_target {
                return Ok(());
            }
            let head = head?;
            if self.scan.next_lsn() < until.unwrap_or(head.end) {
                return Err(missing_wal_file(&wal_directory(timeline), self.scan.next_lsn()));
            } else if needs_head && head.end == Lsn(0) {
                bail!(UNDEFINED_FILE, "{} is missing", head_name(timeline));
            } else if until.is_none() {
                self.complete_micros = self.complete_micros.max(head.as_of_micros);
            }
        }
        Ok(())
    }

    fn read(&mut self, directory: &str, wal_files: &[WalFile], until: Option<Lsn>) -> Result<()> {
        let repository = self.repository;
        let fetch = |wal_file: &WalFile| wal_file.fetch(repository).map(|piece| (wal_file.name.clone(), piece));
        pipeline(repository.parallel_requests(), wal_files.iter(), fetch, |fetched| {
            let (name, mut piece) = fetched?;
            self.pieces_read += 1;
            if let Some(until) = until {
                piece.bytes.truncate((until.0 - piece.start.0) as usize);
            }
            if piece.start > self.scan.next_lsn() {
                return Err(missing_wal_file(directory, self.scan.next_lsn()));
            } else if self.previous.as_ref().is_some_and(|previous| !agree(previous, &piece)) {
                return Err(Error::corrupted(format!("{name} was written by another copy of the data folder")));
            }
            self.take(piece).map_err(|error| Error::new(error.code, format!("{name}: {}", error.message)))?;
            Ok(if self.scan.has_found_target { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    }

    fn take(&mut self, mut piece: WalPiece) -> Result<()> {
        let start = self.scan.next_lsn();
        if piece.end() > start {
            piece.bytes.drain(..(start.0 - piece.start.0) as usize);
            piece.start = start;
            self.scan.push(&piece)?;
            (self.sink)(&piece)?;
            self.previous = Some(piece);
        }
        Ok(())
    }
}

/// Whether they have the same bytes where they overlap.
pub(crate) fn agree(one: &WalPiece, other: &WalPiece) -> bool {
    let (start, end) = (one.start.max(other.start), one.end().min(other.end()));
    let shared = |piece: &WalPiece| (start.0 - piece.start.0) as usize..(end.0 - piece.start.0) as usize;
    start >= end || one.bytes[shared(one)] == other.bytes[shared(other)]
}
