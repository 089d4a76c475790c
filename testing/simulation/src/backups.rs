//! The real archiver, backups, pruning and restores, on a store that no crash reaches and whose requests fail.

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use backup::{Archiver, BackupSource, BackupStart, DirectoryIdentity, Repository, Store};
use base::{Result, Rng, SqlState};
use runtime::Mutex;
use storage::{ArchiveState, Archiving, Backup, BackupLabel, Config, Engine, RecoveryTarget};
use vfs::{SimDisk, Vfs};

use crate::model::CommitNo;
use crate::{World, audit};

const REPOSITORY: &str = "vault";
const RESTORED: &str = "/restored";

#[derive(Clone)]
pub struct FlakyStore(Arc<Mutex<Contents>>);

struct Contents {
    pieces: BTreeMap<String, Vec<u8>>,
    rng: Rng,
    /// Zero if no request fails.
    failure_odds: u64,
}

impl FlakyStore {
    pub fn new(rng: Rng) -> FlakyStore {
        FlakyStore(Arc::new(Mutex::new(Contents { pieces: BTreeMap::new(), rng, failure_odds: 0 })))
    }

    fn place(&self) -> Repository {
        Repository::in_store(REPOSITORY.into(), Box::new(self.clone()))
    }

    fn set_failure_odds(&self, odds: u64) {
        self.0.lock().failure_odds = odds;
    }

    /// Serves one request, and lets other tasks run first. The request may be lost on its way there, or its answer on the
    /// way back.
    fn request<T>(&self, serve: impl FnOnce(&mut BTreeMap<String, Vec<u8>>) -> io::Result<T>) -> io::Result<T> {
        runtime::interleave();
        let Contents { pieces, rng, failure_odds } = &mut *self.0.lock();
        let mut travel = || match *failure_odds > 0 && rng.one_in(*failure_odds) {
            true => Err(io::Error::other("the store is away")),
            false => Ok(()),
        };
        travel()?;
        let answer = serve(pieces);
        travel().and(answer)
    }
}

impl Store for FlakyStore {
    fn put(&self, name: &str, bytes: Vec<u8>, may_replace: bool) -> io::Result<()> {
        self.request(|pieces| {
            if !may_replace && pieces.contains_key(name) {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            pieces.insert(name.into(), bytes);
            Ok(())
        })
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        self.request(|pieces| pieces.get(name).cloned().ok_or(io::ErrorKind::NotFound.into()))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        self.request(|pieces| {
            let within = pieces.iter().filter(|(name, _)| name.starts_with(folder));
            Ok(within.map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect())
        })
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.request(|pieces| pieces.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into()))
    }

    fn parallel_requests(&self) -> usize {
        1
    }
}

struct Server<'a> {
    engine: &'a Engine,
    backup: Option<Backup>,
    rng: Rng,
}

impl BackupSource for Server<'_> {
    fn begin(&mut self) -> Result<BackupStart> {
        let control = self.backup.insert(self.engine.begin_backup()?).control.clone();
        Ok(BackupStart { control, home: home("original"), settings: Vec::new() })
    }

    fn next_pages(&mut self) -> Result<Option<Vec<u8>>> {
        runtime::pause(Duration::from_millis(self.rng.below(3)));
        self.backup.as_mut().expect("it has begun").next_pages(1 + self.rng.below(50_000) as usize)
    }

    fn next_wal(&mut self) -> Result<Option<Vec<u8>>> {
        let piece = self.backup.as_mut().expect("it has begun").next_wal(1 + self.rng.below(200_000) as usize)?;
        Ok(piece.map(|piece| piece.bytes))
    }

    fn now_micros(&mut self) -> Result<u64> {
        Ok(storage::unix_micros())
    }

    fn end(&mut self) -> Result<()> {
        self.engine.note_backup()
    }
}

pub fn archiving(is_archived: bool) -> Archiving {
    if is_archived { Archiving::To(REPOSITORY.into()) } else { Archiving::Unknown }
}

fn home(name: &str) -> DirectoryIdentity {
    DirectoryIdentity { fingerprint: name.into(), mount_id: name.into() }
}

fn archiver(world: &World, engine: &Engine, name: &str) -> Option<Archiver> {
    Some(Archiver::new(engine.archive()?, world.store.place(), home(name)))
}

/// A moment to restore to.
pub struct RestoreTarget {
    target: RecoveryTarget,
    /// How many of this life's commits may lie before it.
    commits: RangeInclusive<CommitNo>,
    /// The backups that had ended by then.
    backups: Vec<(String, u64)>,
}

fn mark(world: &World, engine: &Engine, rng: &mut Rng) -> Result<RestoreTarget> {
    let backups = world.store.place().backup_ids()?;
    let before = world.model.lock().commits();
    let target = if rng.one_in(2) {
        let name = rng.next_u64().to_string();
        engine.create_restore_point(&name)?;
        RecoveryTarget::Point(name)
    } else {
        RecoveryTarget::Time(storage::unix_micros())
    };
    // Later commits get later times.
    runtime::pause(Duration::from_micros(1));
    let model = world.model.lock();
    Ok(RestoreTarget { target, commits: before..=model.commits() + model.offered.len(), backups })
}

/// Runs beside the clients. A command that fails is given up, as an operator's would be.
pub fn run_operator(world: &World, engine: &Engine, marks: &mut Vec<RestoreTarget>, mut rng: Rng) -> Result<()> {
    let Some(mut archiver) = archiver(world, engine, "original") else { return Ok(()) };
    world.store.set_failure_odds(0);
    archiver.begin()?;
    world.store.set_failure_odds(*rng.pick(&[0, 10, 100]));
    let place = world.store.place();
    for _ in 0..rng.below(8) {
        runtime::pause(Duration::from_millis(rng.below(30)));
        let outcome = match rng.below(7) {
            0 | 1 => backup::take(&mut Server { engine, backup: None, rng: rng.fork() }, &place).map(drop),
            2 => backup::prune(&place, NonZeroUsize::MIN).map(drop),
            3 | 4 => mark(world, engine, &mut rng).map(|mark| marks.push(mark)),
            _ => {
                archiver.catch_up(None);
                Ok(())
            }
        };
        assert!(outcome.as_ref().err().is_none_or(crate::is_disk_error), "{outcome:?}");
    }
    Ok(())
}

/// With the engine at rest, a restore must give what it has. So must one made after a second writer has tried its luck.
pub fn judge(world: &World, engine: &Engine, marks: &[RestoreTarget], config: Config, rng: &mut Rng) -> Result<()> {
    let Some(mut original) = archiver(world, engine, "original") else { return Ok(()) };
    world.store.set_failure_odds(0);
    original.catch_up(None);
    assert_eq!(engine.archive_state(), ArchiveState::Working);
    let backups = world.store.place().backup_ids()?;
    if backups.is_empty() {
        return Ok(());
    }
    let timeline = BackupLabel::of(&engine.begin_backup()?.control)?.timeline;
    original.catch_up(None);
    for mark in marks.iter().filter(|mark| mark.backups.iter().any(|id| backups.contains(id))) {
        restore(world, &config, rng, Some(mark), timeline + 1)?.close()?;
        world.report.lock().point_in_time_restores += 1;
    }
    // With the same timeline and fingerprint, it is a copy of the whole disk.
    let is_twin = rng.one_in(2);
    let second = restore(world, &config, rng, None, if is_twin { timeline } else { timeline + 1 })?;
    let mut second_archiver =
        archiver(world, &second, if is_twin { "original" } else { "restored" }).expect("it has a place");
    second.create_restore_point("second")?;
    engine.create_restore_point("the original")?;
    let winner = if is_twin {
        race(world, [(engine, &mut original), (&second, &mut second_archiver)], rng)
    } else {
        assert_eq!(second_archiver.begin().map_err(|error| error.code), Err(SqlState::OBJECT_IN_USE));
        second_archiver.take_over(timeline + 2)?;
        original.catch_up(None);
        second_archiver.catch_up(None);
        1
    };
    for (number, writer) in [engine, &second].into_iter().enumerate() {
        assert_eq!(writer.archive_state() == ArchiveState::Working, number == winner);
    }
    restore(world, &config, rng, None, timeline + 3)?.close()?;
    world.report.lock().restores += 1;
    second.close()
}

/// Two writers whose logs have parted take turns. Gives the one that the archive follows.
fn race(world: &World, mut writers: [(&Engine, &mut Archiver); 2], rng: &mut Rng) -> usize {
    world.store.set_failure_odds(8);
    for _ in 0..rng.below(6) {
        writers[rng.index(2)].1.catch_up(None);
    }
    world.store.set_failure_odds(0);
    for (_, archiver) in &mut writers {
        archiver.catch_up(None);
    }
    usize::from(writers[0].0.archive_state() != ArchiveState::Working)
}

/// Restores to another disk, whose power is cut right after, and checks the result.
fn restore(
    world: &World,
    config: &Config,
    rng: &mut Rng,
    mark: Option<&RestoreTarget>,
    timeline: u64,
) -> Result<Engine> {
    let target = mark.map_or(&RecoveryTarget::Latest, |mark| &mark.target);
    let place = world.store.place();
    let verdict = backup::verify(&place)?;
    assert!(verdict.faults.is_empty() && verdict.complete_micros.is_some(), "{:?}", verdict.faults);
    let (disk, root) = (SimDisk::new(rng.next_u64()), Path::new(RESTORED));
    let files: Arc<dyn Vfs> = Arc::new(disk.clone());
    world.store.set_failure_odds(20);
    let first_try = backup::restore(&place, &files, root, target, None, timeline);
    world.store.set_failure_odds(0);
    if first_try.is_err() {
        backup::restore(&place, &files, root, target, None, timeline)?;
    }
    disk.disconnect();
    disk.cut_power();
    let config = Config { archiving: archiving(true), ..config.clone() };
    let restored = Engine::open_on(Arc::new(disk.reconnect()), root, config, 1)?;
    audit::after_restore(world, &restored, mark.map(|mark| mark.commits.clone())).map(|()| restored)
}
