//! Follows the WAL from a backup through the archive, across timelines.
//!
//! As in PostgreSQL, timelines form a tree: a restored server that takes a repository over branches off where its restore stopped.
//! A *route* leads from a backup down that tree to one timeline.
//!
//! ```text
//! timeline A:  backup ---- LSN 70 ---- 90      The route from the backup to B has two legs:
//! timeline B:                \---- 85          A up to 70, and then B to its end.
//! ```

use std::ops::ControlFlow;

use base::{Error, Lsn, Result, bail};
use storage::{LogPiece, LogScan};

use crate::Place;
use crate::claims::Claim;
use crate::inventory::{BACKUPS, Head, Manifest, Stretch, head_name, log_folder, missing_stretch};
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
    (legs[0].timeline == backup.timeline && legs[0].until.is_none_or(|until| backup.log_end <= until)).then_some(legs)
}

/// The timeline to which the place belongs. Format 1 made no claims.
pub(crate) fn current_timeline(claims: &[Claim], backups: &[Manifest]) -> Option<u64> {
    claims.last().map(|claim| claim.owner.timeline).or(backups.last().map(|backup| backup.timeline))
}

pub(crate) struct Follower<'a> {
    place: &'a Place,
    pub scan: LogScan,
    /// Gets each new part of the log.
    sink: &'a mut dyn FnMut(&LogPiece) -> Result<()>,
    /// The piece that was read last. Where the next overlaps it, they must agree.
    previous: Option<LogPiece>,
    /// The timeline that the scan has come to.
    pub timeline: u64,
    complete_micros: u64,
    pub pieces_read: usize,
}

impl<'a> Follower<'a> {
    /// Reads the backup's own log.
    pub fn begin(
        place: &'a Place,
        backup: &Manifest,
        scan: LogScan,
        sink: &'a mut dyn FnMut(&LogPiece) -> Result<()>,
    ) -> Result<Follower<'a>> {
        let (timeline, complete_micros) = (backup.timeline, backup.finished_micros);
        let mut follower = Follower { place, scan, sink, previous: None, timeline, complete_micros, pieces_read: 0 };
        follower.read(&format!("{BACKUPS}/{}", backup.id), &backup.log(), None)?;
        if follower.scan.end < backup.log_end {
            let (id, end) = (&backup.id, follower.scan.end);
            return Err(Error::corrupted(format!(
                "the log of backup {id} ends at {end}, and not at {}",
                backup.log_end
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
            let (head, mut stretches) = (Head::read(self.place, timeline), self.place.stretches(timeline)?);
            let behind = stretches.partition_point(|stretch| stretch.start < self.scan.next_lsn());
            stretches.drain(..behind.saturating_sub(1));
            stretches.retain(|stretch| until.is_none_or(|until| stretch.start < until));
            if until != Some(self.scan.next_lsn()) {
                self.read(&log_folder(timeline), &stretches, until)?;
            }
            if self.scan.has_found_target {
                return Ok(());
            }
            let head = head?;
            if self.scan.next_lsn() < until.unwrap_or(head.end) {
                return Err(missing_stretch(&log_folder(timeline), self.scan.next_lsn()));
            } else if needs_head && head.end == Lsn(0) {
                bail!(UNDEFINED_FILE, "{} is missing", head_name(timeline));
            } else if until.is_none() {
                self.complete_micros = self.complete_micros.max(head.as_of_micros);
            }
        }
        Ok(())
    }

    fn read(&mut self, folder: &str, stretches: &[Stretch], until: Option<Lsn>) -> Result<()> {
        let place = self.place;
        let fetch = |stretch: &Stretch| stretch.fetch(place).map(|piece| (stretch.name.clone(), piece));
        pipeline(place.parallel_requests(), stretches.iter(), fetch, |fetched| {
            let (name, mut piece) = fetched?;
            self.pieces_read += 1;
            if let Some(until) = until {
                piece.bytes.truncate((until.0 - piece.start.0) as usize);
            }
            if piece.start > self.scan.next_lsn() {
                return Err(missing_stretch(folder, self.scan.next_lsn()));
            } else if self.previous.as_ref().is_some_and(|previous| !agree(previous, &piece)) {
                return Err(Error::corrupted(format!("{name} was written by another copy of the data folder")));
            }
            self.take(piece).map_err(|error| Error::new(error.code, format!("{name}: {}", error.message)))?;
            Ok(if self.scan.has_found_target { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    }

    fn take(&mut self, mut piece: LogPiece) -> Result<()> {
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
pub(crate) fn agree(one: &LogPiece, other: &LogPiece) -> bool {
    let (start, end) = (one.start.max(other.start), one.end().min(other.end()));
    let shared = |piece: &LogPiece| (start.0 - piece.start.0) as usize..(end.0 - piece.start.0) as usize;
    start >= end || one.bytes[shared(one)] == other.bytes[shared(other)]
}
