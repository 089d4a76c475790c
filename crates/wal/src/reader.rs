//! Reads the WAL back, and tells its end from damage.
//!
//! A crash can tear the last flush, so a bad record may simply be the end. But each record *vouches* for the WAL that was
//! durable when it was written (W3). If the record at 500 is bad, and one at 900 says that 800 was durable, the disk has
//! lost commits, and recovery fails. If nothing vouches for more than 500, the WAL ends there.

use std::ops::RangeInclusive;

use base::{Error, Lsn, Result};
use vfs::{BLOCK_BYTES, Open};

use crate::WalDirectory;
use crate::flusher::MAX_FLUSH_BYTES;
use crate::record::{self, ALIGNMENT, HEADER_BYTES, Header};

const WINDOW_BYTES: usize = 256 << 10;

pub struct Record<'a> {
    pub start: Lsn,
    pub end: Lsn,
    pub payload: &'a [u8],
}

/// Where the records stop.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub lsn: Lsn,
    /// What lies between this and the end may exist only in the operating system's cache.
    vouched: Lsn,
}

pub struct Reader<'a> {
    directory: &'a WalDirectory,
    position: Lsn,
    vouched: Lsn,
    /// Generations never go down along the WAL. They wrap around, so the range is taken modulo 2^16.
    generations: RangeInclusive<u16>,
    window: Vec<u8>,
    window_start: Lsn,
}

impl<'a> Reader<'a> {
    /// Reads from the record at `start`. No run before or after `generations` wrote from there on.
    pub fn new(directory: &'a WalDirectory, start: Lsn, generations: RangeInclusive<u16>) -> Reader<'a> {
        Reader { directory, position: start, vouched: start, generations, window: Vec::new(), window_start: start }
    }

    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        let start = self.position;
        let Some(header) = self.header_at(start)? else { return Ok(None) };
        self.generations = header.generation..=*self.generations.end();
        self.vouched = self.vouched.max(header.vouches_for(start));
        self.position = start + record::size(header.payload_len) as u64;
        let payload = &self.window[(start.0 - self.window_start.0) as usize + HEADER_BYTES..][..header.payload_len];
        Ok(Some(Record { start, end: self.position, payload }))
    }

    /// Once the records have stopped: fails if that is for want of a file. Segments are made ahead of need.
    pub fn confirm_files(&self) -> Result<()> {
        let next = Header::peek(&self.window[(self.position.0 - self.window_start.0) as usize..]);
        let next = next.filter(|header| self.admits(header.generation));
        let last = self.position + (record::size(next.map_or(0, |header| header.payload_len)) - 1) as u64;
        let existing = runtime::blocking(|| self.directory.list())?;
        let needed = [self.position, last].map(|lsn| self.directory.segment_of(lsn));
        let Some(lost) = needed.into_iter().find(|segment| !existing.contains(segment)) else { return Ok(()) };
        Err(Error::corrupted(format!("file \"{}\" is missing", self.directory.path_of(lost).display()))
            .hint("Restore the file, or the whole data folder, from a backup."))
    }

    fn admits(&self, generation: u16) -> bool {
        let (first, last) = (*self.generations.start(), *self.generations.end());
        generation.wrapping_sub(first) <= last.wrapping_sub(first)
    }

    /// Once the records have stopped: fails if a later record shows that they should not have.
    pub fn confirm_end(mut self) -> Result<End> {
        let end = End { lsn: self.position, vouched: self.vouched };
        // The records of the same flush vouch for nothing here, so look as far as two flushes reach. Damage may be
        // wider than that, and then shows at the start of a later segment.
        let later =
            runtime::blocking(|| self.directory.list())?.into_iter().map(|segment| self.directory.start_of(segment));
        let later: Vec<_> = later.filter(|&start| start > end.lsn).collect();
        let reach = later.last().map_or(end.lsn, |&last| last).0 + self.directory.segment_bytes - end.lsn.0;
        let nearby = (end.lsn, reach.min(2 * MAX_FLUSH_BYTES as u64));
        for (start, len) in [nearby].into_iter().chain(later.into_iter().map(|start| (start, record::MAX_BYTES as u64)))
        {
            for at in (start.0..start.0 + len).step_by(ALIGNMENT).map(Lsn) {
                if self.header_at(at)?.is_some_and(|header| header.vouches_for(at) > end.lsn) {
                    let path = self.directory.path_of(self.directory.segment_of(end.lsn));
                    let message = format!("the log is damaged at {}, in file \"{}\"", end.lsn, path.display());
                    return Err(Error::corrupted(message)
                        .detail(format!("The record at {at} was written after that place had reached the disk."))
                        .hint("Restore the file, or the whole data folder, from a backup."));
                }
            }
        }
        Ok(end)
    }

    #[inline]
    fn header_at(&mut self, at: Lsn) -> Result<Option<Header>> {
        if at < self.window_start || at + record::MAX_BYTES as u64 > self.window_start + self.window.len() as u64 {
            self.window.resize(WINDOW_BYTES, 0);
            self.window_start = at;
            runtime::blocking(|| self.directory.read(at, &mut self.window))?;
        }
        let bytes = &self.window[(at.0 - self.window_start.0) as usize..];
        Ok(Header::peek(bytes)
            .filter(|header| self.admits(header.generation))
            .filter(|header| header.unsynced_bytes as usize <= MAX_FLUSH_BYTES)
            .filter(|header| header.is_intact(bytes, at, self.directory.identity)))
    }
}

impl End {
    /// Writes the unvouched tail again, since a failed sync may have left it readable and yet not on the disk.
    pub fn make_durable(self, directory: &WalDirectory) -> Result<()> {
        let start = Lsn(self.vouched.0 - self.vouched.0 % BLOCK_BYTES as u64);
        let mut tail = vec![0; (self.lsn.0 - start.0) as usize];
        runtime::blocking(|| {
            directory.read(start, &mut tail)?;
            directory.pieces(start, tail.len()).try_for_each(|(segment, offset, range)| {
                let file = directory.vfs.open(&directory.path_of(segment), Open::Existing);
                let written = file.and_then(|file| file.write_durably_at(&tail[range], offset));
                written.map_err(|cause| directory.failed("rewrite the end of", &cause))
            })
        })
    }
}
