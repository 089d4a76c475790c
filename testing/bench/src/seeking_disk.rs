//! A model of a disk with one head, behind a write-back cache.
//!
//! The bytes go to real files, which are never synced, and the caller sleeps for as long as the model's disk would take.
//! The head serves batches first come, first served, and each batch in the order of position. Reads are free, as if all
//! were cached. The WAL goes to the controller's protected memory: a commit waits for its turn, but does not move the head.
//! It is about ten times as fast as a spinning disk, so that an experiment takes minutes.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vfs::{Advice, File, Open, Throwaway, Vfs};

pub const DESCRIPTION: &str = "The simulated disk has one head, seeks in 0.5 to 1.5 ms by distance, and passes over 200 MB/s. \
    A commit takes 0.2 ms once it has its turn. Before the disk stands a 4 MB write-back cache, whose oldest quarter is \
    written, in order, when it is full.";
const SHORTEST_SEEK: Duration = Duration::from_micros(500);
const LONGEST_SEEK: Duration = Duration::from_micros(1500);
const COMMIT: Duration = Duration::from_micros(200);
/// A seek over this distance, or to another file, is the longest.
const STROKE_BYTES: u64 = 256 << 20;
const BYTES_A_SECOND: f64 = (200 << 20) as f64;
const CACHE_BYTES: u64 = 4 << 20;
/// How far apart files lie.
const FILE_SPACING_BYTES: u64 = 1 << 40;

/// A range of the disk: its start and end.
type Extent = (u64, u64);

/// Costs nothing until [`SeekingDisk::charge`] says so.
#[derive(Default)]
pub struct SeekingDisk(Arc<Mutex<Drive>>);

#[derive(Default)]
struct Drive {
    is_charging: bool,
    files: Vec<PathBuf>,
    /// Written and not yet sent to the head, oldest first.
    cache: VecDeque<Extent>,
    cached_bytes: u64,
    head: u64,
    busy_until: Option<Instant>,
}

impl Drive {
    /// Queues a batch, and returns when the head will begin it and when it will be done.
    fn submit(&mut self, mut batch: Vec<Extent>) -> (Instant, Instant) {
        batch.sort_unstable();
        batch.dedup();
        let work = batch.into_iter().map(|extent| self.write(extent)).sum();
        self.occupy(work)
    }

    fn occupy(&mut self, work: Duration) -> (Instant, Instant) {
        let now = Instant::now();
        if !self.is_charging {
            return (now, now);
        }
        let begins = self.busy_until.map_or(now, |busy_until| busy_until.max(now));
        self.busy_until = Some(begins + work);
        (begins, begins + work)
    }

    fn write(&mut self, (start, end): Extent) -> Duration {
        let passing = |bytes: u64| Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND);
        let from = std::mem::replace(&mut self.head, end);
        let share = from.abs_diff(start).min(STROKE_BYTES) as f64 / STROKE_BYTES as f64;
        let seek = SHORTEST_SEEK + (LONGEST_SEEK - SHORTEST_SEEK).mul_f64(share.sqrt());
        // A short gap ahead simply passes under the head.
        start.checked_sub(from).map_or(seek, |gap| seek.min(passing(gap))) + passing(end - start)
    }

    /// Returns what must be written to make room, if anything.
    fn remember(&mut self, extent: Extent) -> Option<Vec<Extent>> {
        self.cache.push_back(extent);
        self.cached_bytes += extent.1 - extent.0;
        (self.cached_bytes > CACHE_BYTES).then(|| {
            let mut oldest = Vec::new();
            while self.cached_bytes > CACHE_BYTES / 4 * 3
                && let Some(extent) = self.cache.pop_front()
            {
                self.cached_bytes -= extent.1 - extent.0;
                oldest.push(extent);
            }
            oldest
        })
    }

    /// Submits what the cache holds of a range.
    fn write_back(&mut self, (start, end): Extent) -> (Instant, Instant) {
        let (batch, rest): (Vec<_>, Vec<_>) = self.cache.iter().partition(|extent| extent.0 < end && extent.1 > start);
        self.cached_bytes -= batch.iter().map(|extent: &Extent| extent.1 - extent.0).sum::<u64>();
        self.cache = rest.into();
        self.submit(batch)
    }
}

fn sleep_until(moment: Instant) {
    std::thread::sleep(moment.saturating_duration_since(Instant::now()));
}

impl SeekingDisk {
    pub fn charge(&self, is_charging: bool) {
        self.0.lock().is_charging = is_charging;
    }
}

impl Vfs for SeekingDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let is_wal = path.parent().is_some_and(|folder| folder.ends_with("log"));
        let bytes = Throwaway.open(path, how)?;
        let files = &mut self.0.lock().files;
        let number = files.iter().position(|known| known == path).unwrap_or_else(|| {
            files.push(path.into());
            files.len() - 1
        });
        Ok(Arc::new(SeekingFile { bytes, drive: self.0.clone(), start: number as u64 * FILE_SPACING_BYTES, is_wal }))
    }

    vfs::forward_vfs!(Throwaway: remove, rename, create_directory, remove_directory, list, sync_directory, lock_directory, open_file_limit);
}

struct SeekingFile {
    bytes: Arc<dyn File>,
    drive: Arc<Mutex<Drive>>,
    start: u64,
    is_wal: bool,
}

impl SeekingFile {
    fn extent(&self, offset: u64, len: u64) -> Extent {
        (self.start + offset, self.start + offset + len)
    }

    fn wait_for(&self, batch: Vec<Extent>) {
        let (_, ends) = self.drive.lock().submit(batch);
        sleep_until(ends);
    }
}

impl File for SeekingFile {
    vfs::forward_file!(self.bytes: read_at, read_if_cached, size, reserve);

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let overflow = self.drive.lock().remember(self.extent(offset, bytes.len() as u64));
        if let Some(batch) = overflow {
            self.wait_for(batch);
        }
        self.bytes.write_at(bytes, offset)
    }

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.is_wal {
            let (_, ends) = self.drive.lock().occupy(COMMIT);
            sleep_until(ends);
        } else {
            self.wait_for(vec![self.extent(offset, bytes.len() as u64)]);
        }
        self.bytes.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        let (_, ends) = self.drive.lock().write_back(self.extent(0, FILE_SPACING_BYTES));
        sleep_until(ends);
        Ok(())
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        if advice == Advice::WriteBack {
            // As with a device's short queue, the caller waits for its turn and not for the writes.
            let (begins, _) = self.drive.lock().write_back(self.extent(offset, len));
            sleep_until(begins);
        }
    }
}
