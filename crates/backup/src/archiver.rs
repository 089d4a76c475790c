//! Copies the log to a place as it grows. While that fails, the engine keeps the log.

use std::time::{Duration, Instant};

use base::{Lsn, Result, bail};
use storage::Archive;

use crate::inventory::{Manifest, Stretch, head_of, log_folder};
use crate::place::Place;

const STRETCH_BYTES: usize = 16 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub struct Archiver {
    log: Archive,
    place: Place,
    /// Where the archive ends, once that has been looked up.
    end: Option<Lsn>,
    last_attempt: Instant,
    is_failing: bool,
}

impl Archiver {
    pub fn new(log: Archive, place: Place) -> Archiver {
        Archiver { log, place, end: None, last_attempt: Instant::now(), is_failing: false }
    }

    /// Call it often. It stores what fills a stretch, or has waited for `patience`.
    pub fn tend(&mut self, patience: Option<Duration>) {
        let waited = self.last_attempt.elapsed();
        let is_full = self.end.is_none_or(|end| self.log.available().end >= end + STRETCH_BYTES as u64);
        if if self.is_failing {
            waited >= RETRY_PAUSE
        } else {
            is_full || patience.is_some_and(|limit| waited >= limit)
        } {
            self.catch_up();
        }
    }

    pub fn catch_up(&mut self) {
        let outcome = self.store();
        match &outcome {
            Ok(()) if self.is_failing => tracing::info!("the log is archived again"),
            Err(error) if !self.is_failing => tracing::error!("the log is kept until it can be archived: {error}"),
            _ => {}
        }
        if outcome.is_err() {
            self.log.note_failure();
        }
        (self.last_attempt, self.is_failing) = (Instant::now(), outcome.is_err());
    }

    fn store(&mut self) -> Result<()> {
        self.log.flush();
        let (timeline, goal) = (self.log.timeline(), self.log.available().end);
        let mut end = self.end.map_or_else(|| self.find_end(timeline), Ok)?;
        loop {
            self.end = Some(end);
            self.log.confirm(end);
            let Some(piece) = (end < goal).then(|| self.log.read(end, STRETCH_BYTES)).transpose()?.flatten() else {
                return Ok(());
            };
            let name = format!("{}/{}", log_folder(timeline), Stretch::file_name(&piece));
            self.place.put(&name, &piece.bytes).and_then(|()| self.place.put(&head_of(timeline), name.as_bytes()))?;
            end = piece.end();
        }
    }

    fn find_end(&self, timeline: u64) -> Result<Lsn> {
        let has_backup =
            |(id, _): &(String, u64)| Manifest::read(&self.place, id).is_ok_and(|backup| backup.timeline == timeline);
        if !self.place.backups()?.iter().rev().any(has_backup) {
            tracing::warn!("the archive is of no use until there is a backup of this server beside it");
        }
        let available = self.log.available();
        let Some(last) = self.place.archive(timeline)?.pop() else { return Ok(available.start) };
        if last.end < available.start {
            tracing::warn!("the archive has a gap from {} to {}: make a new backup", last.end, available.start);
            return Ok(available.start);
        }
        let start = last.start.max(available.start);
        let own = self.log.read(start, (last.end.0 - start.0) as usize)?.map(|piece| piece.bytes).unwrap_or_default();
        match last.fetch(&self.place) {
            Ok(theirs) if last.end <= available.end && theirs.bytes.ends_with(&own) => Ok(last.end),
            Ok(_) => bail!(OBJECT_IN_USE, "{} was written by another copy of this data folder", last.name),
            Err(error) if error.code == base::SqlState::IO_ERROR => Err(error),
            Err(error) => {
                tracing::warn!("{error}: make a new backup");
                Ok(start)
            }
        }
    }
}
