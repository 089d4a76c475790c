//! The WAL archiver: copies the WAL to a repository as it grows. While that fails, the engine keeps the WAL.

use std::time::Duration;

use base::{Error, Lsn, Result, SqlState, error};
use runtime::Instant;
use storage::{Archive, ArchiveState, WalPiece, unix_micros};

use crate::claims::{Intent, Owner};
use crate::inventory::{TimelineHead, WalFile, wal_directory};
use crate::repository::Repository;
use crate::timelines::{agree, route};

const WAL_FILE_BYTES: usize = 16 << 20;
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A lease lasts for two rounds of the archiver, and this much more.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// Where the data directory is: its [`base::fingerprint`] and its [`base::mount_id`].
#[derive(Clone)]
pub struct DirectoryIdentity {
    pub fingerprint: String,
    pub mount_id: String,
}

pub struct Archiver {
    archive: Archive,
    repository: Repository,
    home: DirectoryIdentity,
    /// How far the archive has got. It is known once the repository has been looked at, and forgotten at each failure.
    position: Option<Position>,
    /// `None` until the first attempt, which is due at once.
    last_attempt: Option<Instant>,
    is_failing: bool,
}

#[derive(Clone, Copy)]
struct Position {
    claim: u64,
    end: Lsn,
}

impl Archiver {
    pub fn new(log: Archive, repository: Repository, home: DirectoryIdentity) -> Archiver {
        Archiver { archive: log, repository, home, position: None, last_attempt: None, is_failing: false }
    }

    /// Attaches to the repository when the server starts. It fails if the repository is another server's, or has never
    /// worked. Any other trouble may pass, and is only reported.
    pub fn begin(&mut self) -> Result<()> {
        match self.attach() {
            Err(error) if error.code == SqlState::OBJECT_IN_USE || !self.archive.was_attached() => Err(error),
            outcome => {
                self.report(outcome.map(drop));
                Ok(())
            }
        }
    }

    /// Makes the repository this data directory's, whichever copy of the cluster had it. If their WALs have diverged, this
    /// one goes on as `spare_timeline`.
    pub fn take_over(&mut self, spare_timeline: u64) -> Result<()> {
        match self.find_end() {
            Err(error) if error.code == SqlState::OBJECT_IN_USE => self.archive.begin_timeline(spare_timeline)?,
            found => _ = found?,
        }
        self.repository.hold(&self.owner(), self.archive.branch(), Intent::TakeOver)?;
        // Rewriting the head ends the other server's lease.
        let timeline = self.archive.timeline();
        TimelineHead { lease_micros: 0, ..self.head()? }.write(&self.repository, timeline)?;
        self.attach().map(drop)
    }

    /// Call it often. It archives the new WAL if that fills a file, is awaited, or has waited for `patience`.
    pub fn archive_if_due(&mut self, patience: Option<Duration>) {
        let waited = self.last_attempt.map_or(Duration::MAX, |attempt| attempt.elapsed());
        let is_due = match self.position {
            _ if self.is_failing => waited >= RETRY_PAUSE,
            Some(Position { end, .. }) if self.archive.available().end < end + WAL_FILE_BYTES as u64 => {
                self.archive.is_awaited() || patience.is_some_and(|limit| waited >= limit)
            }
            _ => true,
        };
        if is_due {
            self.catch_up(patience);
        }
    }

    /// Stores all that has been logged. `next_round` is how soon it will be called again, if that is known.
    pub fn catch_up(&mut self, next_round: Option<Duration>) {
        let outcome = self.store(next_round);
        self.last_attempt = Some(runtime::now());
        self.report(outcome);
    }

    fn report(&mut self, outcome: Result<()>) {
        self.is_failing = outcome.is_err();
        let Err(error) = outcome else {
            if self.archive.report(ArchiveState::Working) != ArchiveState::Working {
                tracing::info!("the log is archived again");
            }
            return;
        };
        self.position = None;
        if self.archive.report(ArchiveState::Failing(error.message.clone())) == ArchiveState::Working {
            tracing::error!(hint = error.hint, "the log is kept until it can be archived: {error}");
        }
    }

    fn store(&mut self, next_round: Option<Duration>) -> Result<()> {
        let Position { claim, mut end } = match self.position {
            Some(known) if self.repository.newest_claim_number()? == Some(known.claim) => known,
            _ => self.attach()?,
        };
        let (timeline, as_of_micros) = (self.archive.timeline(), unix_micros());
        self.archive.flush();
        let goal = self.archive.available().end;
        while end < goal
            && let Some(piece) = self.archive.read(end, WAL_FILE_BYTES)?
        {
            end = self.append(timeline, &piece)?;
            self.position = Some(Position { claim, end });
            if end < goal {
                self.archive.confirm(end);
            }
        }
        let lease = next_round.map(|pause| unix_micros() + (2 * pause + LEASE_MARGIN).as_micros() as u64);
        TimelineHead {
            end,
            as_of_micros,
            lease_micros: lease.unwrap_or(0),
            mount_id: self.home.mount_id.clone(),
            has_claim: true,
        }
        .write(&self.repository, timeline)?;
        self.archive.confirm(end);
        Ok(())
    }

    /// Stores the next WAL file, and returns the new end of the archive.
    fn append(&self, timeline: u64, piece: &WalPiece) -> Result<Lsn> {
        let name = format!("{}/{}", wal_directory(timeline), WalFile::file_name(piece.start));
        if self.repository.create(&name, &piece.bytes)? {
            return Ok(piece.end());
        }
        // The file exists already: an earlier try has got through after all, or else another writer has.
        self.recognize(&WalFile { name, start: piece.start })
    }

    /// Gives the end of an archived WAL file, if it is part of this data directory's WAL.
    fn recognize(&self, wal_file: &WalFile) -> Result<Lsn> {
        let stored = wal_file.fetch(&self.repository)?;
        loop {
            let available = self.archive.available();
            let start = stored.start.max(available.start);
            let own = self.archive.read(start, stored.end().0.saturating_sub(start.0) as usize);
            // WAL that is archived already is not held, so a checkpoint may have released it under the read.
            if self.archive.available().start > start {
                continue;
            } else if stored.end() > available.end || own?.is_some_and(|own| !agree(&own, &stored)) {
                return Err(self
                    .repository
                    .belongs_to_another()
                    .detail(format!("That has written {}.", wal_file.name)));
            }
            return Ok(stored.end());
        }
    }

    fn owner(&self) -> Owner {
        Owner {
            identity: self.archive.identity(),
            timeline: self.archive.timeline(),
            fingerprint: self.home.fingerprint.clone(),
        }
    }

    /// Reads the timeline's head. A damaged one is as good as none, since the next round replaces it.
    fn head(&self) -> Result<TimelineHead> {
        match TimelineHead::read(&self.repository, self.archive.timeline()) {
            Err(error) if error.code == SqlState::DATA_CORRUPTED => Ok(TimelineHead::default()),
            head => head,
        }
    }

    fn attach(&mut self) -> Result<Position> {
        if self.archive.was_attached() && self.repository.newest_claim_number()?.is_none() {
            let error = error!(UNDEFINED_FILE, "the place \"{}\" no longer has this server's archive", self.repository);
            return Err(error.hint("If its disk is not mounted, mount it. To begin anew there, make a backup to it."));
        }
        self.repository.hold(&self.owner(), self.archive.branch(), Intent::Write)?;
        let head = self.head()?;
        head.require_free_for(&self.home.mount_id, unix_micros())?;
        let (reached, kept_from) = (self.find_end()?, self.archive.available().start);
        let (claims, timeline) = (self.repository.claims()?, self.archive.timeline());
        // The archive is of use if some backup leads to where it goes on.
        let leads_there = |backup: &crate::Manifest| {
            let is_unbroken = reached.is_some_and(|end| end >= kept_from) || backup.wal_end >= kept_from;
            is_unbroken && route(&claims, backup, timeline).is_some()
        };
        let backups = self.repository.backups()?;
        if !backups.iter().any(leads_there) {
            tracing::warn!("the archive is of no use until a new backup of this server is made beside it");
            self.archive.forget_backups(!backups.is_empty())?;
        }
        let end = reached.unwrap_or(kept_from).max(kept_from);
        if head.end == Lsn(0) {
            TimelineHead { end, ..head }.write(&self.repository, timeline)?;
        }
        let claim = self.repository.hold(&self.owner(), self.archive.branch(), Intent::Archive)?;
        self.archive.attach(end)?;
        Ok(*self.position.insert(Position { claim, end }))
    }

    /// How far the repository has this data directory's WAL, if it has any. It fails if it has another's under the same
    /// timeline.
    fn find_end(&self) -> Result<Option<Lsn>> {
        if self.head()?.end > self.archive.available().end {
            return Err(self.repository.belongs_to_another().detail("Its archive is ahead of this folder's log."));
        }
        let Some(last) = self.repository.wal_files(self.archive.timeline())?.pop() else {
            return Ok(self.archive.branch().map(|branch| branch.at));
        };
        match self.recognize(&last) {
            Err(error) if error.code == SqlState::DATA_CORRUPTED => self.replace_damaged(&last, &error),
            end => end.map(Some),
        }
    }

    fn replace_damaged(&self, last: &WalFile, damage: &Error) -> Result<Option<Lsn>> {
        tracing::warn!("{damage}. It is stored again, as far as the log is still there");
        self.repository.delete(&last.name).map(|()| Some(last.start))
    }
}
