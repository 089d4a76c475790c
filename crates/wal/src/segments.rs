//! The WAL's files. Each is named by its number, and holds one block with the format's stamp and then its share of
//! the stream. They are made ahead of need, so that a full disk is met before a change and not under it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::time::Duration;

use base::format::{Magic, STAMP_BYTES};
use base::{Error, Lsn, Result};
use vfs::{BLOCK_BYTES, File, Open, Vfs};

use crate::{Purpose, Wal};

const MAGIC: Magic = Magic(b"TRUNKLOG");
/// A segment gets its number only once it is whole.
const UNFINISHED: &str = "next";

/// A segment's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment(pub u64);

/// Where a WAL lives.
#[derive(Clone)]
pub struct WalDirectory {
    pub vfs: Arc<dyn Vfs>,
    pub path: PathBuf,
    /// A multiple of the block size, fixed for the directory's life.
    pub segment_bytes: u64,
    /// Tells this WAL's records from any other's.
    pub identity: u64,
}

impl WalDirectory {
    pub fn segment_of(&self, lsn: Lsn) -> Segment {
        Segment(lsn.0 / self.segment_bytes)
    }

    pub fn start_of(&self, segment: Segment) -> Lsn {
        Lsn(segment.0 * self.segment_bytes)
    }

    pub fn path_of(&self, segment: Segment) -> PathBuf {
        self.path.join(format!("{:016X}", segment.0))
    }

    /// Cuts a stretch of the stream at the segments' ends: each piece's segment, file offset and range in the stretch.
    pub(crate) fn pieces(&self, start: Lsn, len: usize) -> impl Iterator<Item = (Segment, u64, Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let at = start + done as u64;
            let within = at.0 % self.segment_bytes;
            let range = done..len.min(done + (self.segment_bytes - within) as usize);
            done = range.end;
            (!range.is_empty()).then(|| (self.segment_of(at), BLOCK_BYTES as u64 + within, range))
        })
    }

    /// Waits for the writes that an earlier process may have left in flight, to the segments from `start` on.
    pub fn settle(&self, start: Lsn) -> Result<()> {
        runtime::blocking(|| {
            for segment in self.list()?.into_iter().filter(|&segment| segment >= self.segment_of(start)) {
                self.vfs.open(&self.path_of(segment), Open::Settled).map_err(|cause| self.failed("open", &cause))?;
            }
            Ok(())
        })
    }

    pub(crate) fn list(&self) -> Result<Vec<Segment>> {
        let names = self.vfs.list(&self.path).map_err(|cause| self.failed("list", &cause))?;
        let numbered = names.iter().filter(|name| name.len() == 16);
        Ok(numbered.filter_map(|name| u64::from_str_radix(name, 16).ok().map(Segment)).collect())
    }

    /// Opens a segment and checks its stamp. `None` if there is no such segment.
    pub(crate) fn open_to_read(&self, segment: Segment) -> Result<Option<Arc<dyn File>>> {
        let path = self.path_of(segment);
        let file = match self.vfs.open(&path, Open::Existing) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|cause| self.failed("open", &cause))?,
        };
        let mut stamp = [0; STAMP_BYTES];
        file.read_at(&mut stamp, 0).map_err(|cause| self.failed("read", &cause))?;
        MAGIC.check(&stamp, path.display())?;
        Ok(Some(file))
    }

    /// Fills `bytes` from the stream, with zeros where no segment is.
    pub(crate) fn read(&self, start: Lsn, bytes: &mut [u8]) -> Result<()> {
        for (segment, offset, range) in self.pieces(start, bytes.len()) {
            match self.open_to_read(segment)? {
                Some(file) => file.read_at(&mut bytes[range], offset).map_err(|cause| self.failed("read", &cause))?,
                None => bytes[range].fill(0),
            }
        }
        Ok(())
    }

    /// Makes the segment in which a new WAL begins. From then on, there is always one at the WAL's end.
    pub fn begin(&self, start: Lsn) -> Result<()> {
        runtime::blocking(|| self.create(self.segment_of(start)).map(|()| self.sync()))
    }

    /// Writes part of a WAL that a restore puts together from copies. It is durable once it has been [cut](WalDirectory::cut).
    pub fn write(&self, start: Lsn, bytes: &[u8]) -> Result<()> {
        runtime::blocking(|| {
            self.pieces(start, bytes.len()).try_for_each(|(segment, offset, range)| {
                if self.open_to_read(segment)?.is_none() {
                    self.create(segment)?;
                }
                let written = self
                    .vfs
                    .open(&self.path_of(segment), Open::Existing)
                    .and_then(|file| file.write_at(&bytes[range], offset));
                written.map_err(|cause| self.failed("write", &cause))
            })
        })
    }

    /// Truncates the WAL at `end`, and syncs it.
    pub fn cut(&self, end: Lsn) -> Result<()> {
        self.write(end, &vec![0; (self.segment_bytes - end.0 % self.segment_bytes) as usize])?;
        runtime::blocking(|| {
            for segment in self.list()? {
                let path = self.path_of(segment);
                let done = if segment > self.segment_of(end) {
                    self.vfs.remove(&path)
                } else {
                    self.vfs.open(&path, Open::Existing).and_then(|file| file.sync())
                };
                done.map_err(|cause| self.failed("cut", &cause))?;
            }
            self.sync();
            Ok(())
        })
    }

    fn create(&self, segment: Segment) -> Result<()> {
        let unfinished = self.path.join(UNFINISHED);
        let build = || {
            let file = self.vfs.open(&unfinished, Open::Create)?;
            file.reserve(0, BLOCK_BYTES as u64 + self.segment_bytes)?;
            file.write_at(&MAGIC.stamp(), 0)?;
            file.sync()?;
            self.vfs.rename(&unfinished, &self.path_of(segment))
        };
        build().map_err(|cause| {
            let _ = self.vfs.remove(&unfinished);
            self.failed("extend", &cause)
        })
    }

    pub(crate) fn sync(&self) {
        if let Err(cause) = self.vfs.sync_directory(&self.path) {
            runtime::fatal(&self.failed("sync", &cause));
        }
    }

    pub(crate) fn failed(&self, action: &str, cause: &std::io::Error) -> Error {
        Error::io(format_args!("{action} the log in \"{}\"", self.path.display()), cause)
    }
}

/// The segments that exist, from `oldest` up to but not including `next`.
pub(crate) struct SegmentRange {
    oldest: Segment,
    /// A crash can bring back some removed segments and not others. From this one on, none is missing.
    unbroken_from: Segment,
    pub next: Segment,
}

impl SegmentRange {
    pub fn scan(directory: &WalDirectory, end: Lsn) -> Result<SegmentRange> {
        let existing = runtime::blocking(|| directory.list())?;
        let mut next = directory.segment_of(end);
        let oldest = existing.first().map_or(next, |&first| first.min(next));
        let mut unbroken_from = next;
        while unbroken_from > oldest && existing.binary_search(&Segment(unbroken_from.0 - 1)).is_ok() {
            unbroken_from.0 -= 1;
        }
        while existing.binary_search(&next).is_ok() {
            next.0 += 1;
        }
        // The last run may have died before it made their names durable.
        runtime::blocking(|| directory.sync());
        Ok(SegmentRange { oldest, unbroken_from, next })
    }
}

impl Wal {
    pub(crate) fn run_preallocator(&self) {
        while !self.stopping.load(SeqCst) {
            // A writer that runs out tries for itself, and reports the error.
            let _ = self.prepare_to(self.end() + self.disk_margin(Purpose::Change) + self.directory.segment_bytes / 2);
            self.segment_wanted.wait(Duration::from_secs(60));
        }
    }

    pub(crate) fn prepare_to(&self, lsn: Lsn) -> Result<()> {
        while !self.is_prepared(lsn) {
            let mut segments = self.segments.lock();
            if !self.is_prepared(lsn) {
                runtime::blocking(|| self.directory.create(segments.next))?;
                segments.next.0 += 1;
                self.publish_segments(&segments);
            }
        }
        Ok(())
    }

    fn publish_segments(&self, segments: &SegmentRange) {
        runtime::blocking(|| self.directory.sync());
        self.watermarks.prepared.store(self.directory.start_of(segments.next).0, Release);
    }

    /// The first LSN that can still be read.
    pub fn start_of_kept(&self) -> Lsn {
        let segments = self.segments.lock();
        self.directory.start_of(segments.oldest.max(segments.unbroken_from))
    }

    /// Reads a range of the WAL, which must be durable, and kept from being released.
    pub fn read(&self, start: Lsn, bytes: &mut [u8]) -> Result<()> {
        runtime::blocking(|| self.directory.read(start, bytes))
    }

    /// Gives up the segments wholly before `lsn`. Some become spares, and the rest are removed.
    pub fn release_before(&self, lsn: Lsn) {
        loop {
            let mut segments = self.segments.lock();
            if segments.oldest >= self.directory.segment_of(lsn) {
                return;
            }
            let (vfs, old) = (&self.directory.vfs, self.directory.path_of(segments.oldest));
            segments.oldest.0 += 1;
            if self.is_prepared(self.end() + self.options.spare_bytes) {
                drop(segments);
                // One that stays behind is found at the next start.
                let _ = runtime::blocking(|| vfs.remove(&old));
            } else if runtime::blocking(|| vfs.rename(&old, &self.directory.path_of(segments.next))).is_ok() {
                self.recycled.lock().insert(segments.next);
                segments.next.0 += 1;
                self.publish_segments(&segments);
            }
        }
    }
}
