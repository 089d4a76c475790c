//! The engine's side of archiving: it keeps the WAL until the archive has it.
//!
//! A1. From the first time that an archive is attached, the control file says where its WAL ends. So every later run keeps
//!     the rest, even one that was not told of the archive, until a run is told that there is none.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use base::{Lsn, Result};
use runtime::Mutex;

use crate::backup::WalPiece;
use crate::engine::Engine;
use crate::recovery::control_file::{Archived, Control, TimelineBranch};

const POLL: Duration = Duration::from_millis(10);

/// What a run is told of the archive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Archiving {
    /// Nothing. If an earlier run had one, the WAL is kept for it.
    #[default]
    Unknown,
    /// There is none, so no WAL is kept for it.
    Off,
    /// The name of the backup repository.
    To(String),
}

/// How the archive is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchiveState {
    None,
    Working,
    /// Archiving fails, for this reason.
    Failing(String),
}

pub(crate) struct ArchiveProgress {
    /// The WAL is kept from here on. `u64::MAX` if there is no archive.
    pub archived: AtomicU64,
    /// Someone waits for the archive to reach this.
    wanted: AtomicU64,
    pub failures: AtomicU64,
    pub successes: AtomicU64,
    pub last_success: Mutex<Option<SystemTime>>,
    pub last_failure: Mutex<Option<SystemTime>>,
    state: Mutex<ArchiveState>,
}

impl ArchiveProgress {
    /// Resumes archiving at a start, and brings `control` in line with the settings.
    pub fn resume(archiving: &Archiving, control: &mut Control) -> ArchiveProgress {
        if *archiving == Archiving::Off
            && let Some(Archived { repository, .. }) = control.archived.take()
        {
            tracing::warn!("archiving is turned off, so the archive at \"{repository}\" ends here");
        }
        let (archived, state) = match (archiving, &control.archived) {
            (Archiving::To(repository), Some(known)) if known.repository == *repository => {
                (known.end.0, ArchiveState::Working)
            }
            (Archiving::To(_), _) => (0, ArchiveState::Working),
            (_, None) => (u64::MAX, ArchiveState::None),
            (_, Some(Archived { repository, end })) => {
                let reason = format!(
                    "archive_to is not set, and the log is kept for the archive at \"{repository}\". Set archive_to again, or \
                     set it to '' to do without"
                );
                (end.0, ArchiveState::Failing(reason))
            }
        };
        ArchiveProgress {
            archived: archived.into(),
            wanted: 0.into(),
            failures: 0.into(),
            successes: 0.into(),
            last_success: Mutex::default(),
            last_failure: Mutex::default(),
            state: Mutex::new(state),
        }
    }
}

impl Engine {
    /// The archiver's handle, if this run has a backup repository.
    pub fn archive(&self) -> Option<Archive> {
        let Archiving::To(repository) = &self.0.config.archiving else { return None };
        Some(Archive { engine: self.clone(), repository: repository.clone() })
    }

    pub fn archive_state(&self) -> ArchiveState {
        self.0.archive.state.lock().clone()
    }

    /// Whether the archive is cut off from the backups beside it, so that it takes a new one to restore what comes now.
    pub fn has_archive_gap(&self) -> bool {
        let control = self.0.control.lock();
        control.has_archive_gap && control.archived.is_some()
    }

    /// Has the archiver store the WAL up to `end` at once, and waits until it has, or has failed.
    pub fn await_archive(&self, end: Lsn) -> Result<ArchiveState> {
        let progress = &self.0.archive;
        progress.wanted.fetch_max(end.0, SeqCst);
        while progress.archived.load(SeqCst) < end.0 && self.archive_state() == ArchiveState::Working {
            runtime::sleep(POLL)?;
        }
        Ok(self.archive_state())
    }
}

pub struct Archive {
    engine: Engine,
    repository: String,
}

impl Archive {
    pub fn identity(&self) -> u64 {
        self.engine.identity()
    }

    pub fn timeline(&self) -> u64 {
        self.engine.0.control.lock().timeline
    }

    /// Where this timeline has left another, if a restore began it.
    pub fn branch(&self) -> Option<TimelineBranch> {
        self.engine.0.control.lock().branch
    }

    /// Moves to a new timeline, because this data directory's WAL is not the one that the archive has under the old.
    pub fn begin_timeline(&self, timeline: u64) -> Result<()> {
        self.engine.0.change_control(|control| (control.timeline, control.branch) = (timeline, None))
    }

    /// Whether this data directory has archived to this repository before.
    pub fn was_attached(&self) -> bool {
        self.engine.0.control.lock().archived.as_ref().is_some_and(|known| known.repository == self.repository)
    }

    /// Records durably that the repository has the WAL up to `end`, and needs the rest.
    pub fn attach(&self, end: Lsn) -> Result<()> {
        self.confirm(end);
        self.engine
            .0
            .change_control(|control| control.archived = Some(Archived { repository: self.repository.clone(), end }))
    }

    /// Records that no backup leads to the WAL that is archived from now on. `has_gap` says that the repository has backups
    /// all the same.
    pub fn forget_backups(&self, has_gap: bool) -> Result<()> {
        self.engine.0.change_control(|control| (control.last_backup_micros, control.has_archive_gap) = (None, has_gap))
    }

    /// The part of the WAL that can be read.
    pub fn available(&self) -> Range<Lsn> {
        self.engine.0.wal.start_of_kept()..self.engine.durable_lsn()
    }

    /// Makes all that has been logged available.
    pub fn flush(&self) {
        self.engine.0.wal.flush_to(self.engine.current_lsn());
    }

    pub fn read(&self, start: Lsn, max_bytes: usize) -> Result<Option<WalPiece>> {
        self.engine.0.read_wal(start, self.engine.durable_lsn(), max_bytes)
    }

    pub fn is_awaited(&self) -> bool {
        let progress = &self.engine.0.archive;
        progress.wanted.load(SeqCst) > progress.archived.load(SeqCst)
    }

    /// The WAL before `end` need no longer be kept.
    pub fn confirm(&self, end: Lsn) {
        let progress = &self.engine.0.archive;
        // The first call of a run may only tell how far the archive had got.
        if (1..end.0).contains(&progress.archived.swap(end.0, SeqCst)) {
            progress.successes.fetch_add(1, SeqCst);
            *progress.last_success.lock() = Some(SystemTime::now());
        }
    }

    /// Sets the archive's state, and returns the state before.
    pub fn report(&self, state: ArchiveState) -> ArchiveState {
        let progress = &self.engine.0.archive;
        if state != ArchiveState::Working {
            progress.failures.fetch_add(1, SeqCst);
            *progress.last_failure.lock() = Some(SystemTime::now());
        }
        std::mem::replace(&mut progress.state.lock(), state)
    }
}
