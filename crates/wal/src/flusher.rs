//! Moves records from the buffer to the disk. `group_commit.rs` decides who does that, and when.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use base::{Lsn, Result};
use vfs::{BLOCK_BYTES, Blocks, File, Open, Transfer};

use crate::record::{self, Header};
use crate::{Segment, Wal, WalDirectory};

/// The most that is ever written and not yet durable, and so the widest gap that a crash can leave.
pub(crate) const MAX_FLUSH_BYTES: usize = 1 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// The first write to a reserved block also changes the file's map, which takes several times as long. So a small flush
/// that reaches such a block writes this many zeros ahead, and those that follow it are plain overwrites.
const ZEROS_AHEAD_BYTES: usize = 256 << 10;

pub(crate) struct Flusher {
    /// Begins with the durable part of the last block, which is written again with what follows it.
    blocks: Blocks,
    durable: Lsn,
    /// Every block before this has been written at least once.
    mapped: Lsn,
    open: Option<(Segment, Arc<dyn File>)>,
}

impl Flusher {
    pub fn new(directory: &WalDirectory, end: Lsn) -> Result<Flusher> {
        let mut blocks = Blocks::new(MAX_FLUSH_BYTES);
        let kept = end.0 % BLOCK_BYTES as u64;
        runtime::blocking(|| directory.read(Lsn(end.0 - kept), &mut blocks[..kept as usize]))?;
        Ok(Flusher { blocks, durable: end, mapped: end, open: None })
    }

    /// Makes durable all that has been appended so far. `on_progress` is called after each write.
    pub fn flush_all(&mut self, wal: &Wal, mut on_progress: impl FnMut()) {
        let goal = wal.end();
        while self.durable < goal {
            if let Err(cause) = self.flush(wal) {
                runtime::fatal(&wal.directory.failed("write", &cause));
            }
            on_progress();
        }
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    fn flush(&mut self, wal: &Wal) -> io::Result<()> {
        let kept = self.durable.0 as usize % BLOCK_BYTES;
        let start = Lsn(self.durable.0 - kept as u64);
        let filled = self.gather(wal, start, kept);
        if filled == kept {
            // An appender has reserved the next record, and is still copying it.
            runtime::yield_now();
            return Ok(());
        }
        let end = start + filled as u64;
        let len = self.extent(wal, start, filled);
        self.blocks[filled..len].fill(0);
        for (segment, offset, range) in wal.directory.pieces(start, len) {
            let file = self.file(wal, segment);
            runtime::transfer_one(&*file, offset, Transfer::WriteDurably(&self.blocks[range]))?;
        }
        self.blocks.copy_within(filled - filled % BLOCK_BYTES..filled, 0);

        wal.stats.bytes.fetch_add(end.0 - self.durable.0, Relaxed);
        wal.stats.flushes.fetch_add(1, Relaxed);
        let eighth = wal.directory.segment_bytes / 8;
        if end.0 / eighth != self.durable.0 / eighth {
            wal.segment_wanted.ring();
        }
        assert!(
            self.durable < end && end <= wal.end(),
            "the durable LSN only grows, and stays within what was appended"
        );
        self.durable = end;
        wal.watermarks.durable.store(end.0, SeqCst);
        Ok(())
    }

    /// Moves complete records into `blocks`, which begins at `start`, and returns how much of it is filled.
    fn gather(&mut self, wal: &Wal, start: Lsn, mut filled: usize) -> usize {
        // Past this, the buffer could wrap onto a record that has been taken.
        let limit = wal.end().min(self.durable + wal.buffer.capacity());
        let mut records = 0;
        while filled + record::MAX_BYTES <= MAX_FLUSH_BYTES && start + (filled as u64) < limit {
            let (at, place) = (start + filled as u64, &mut self.blocks[filled..]);
            let Some((payload_len, seal)) = wal.buffer.take(at, place) else { break };
            let size = record::size(payload_len);
            let unsynced_bytes = seal.map_or((at.0 - self.durable.0) as u32, |seal| seal.unsynced_bytes);
            let header = Header { payload_len, generation: wal.generation, unsynced_bytes };
            header.seal(&mut place[..size], at, wal.directory.identity, seal.map(|seal| seal.checksum));
            filled += size;
            records += 1;
        }
        wal.stats.records.fetch_add(records, Relaxed);
        filled
    }

    /// How many bytes to write, for `filled` bytes of records.
    fn extent(&mut self, wal: &Wal, start: Lsn, filled: usize) -> usize {
        let mut len = filled.next_multiple_of(BLOCK_BYTES);
        if start + len as u64 > self.mapped {
            let segment = wal.directory.segment_of(start + (len - 1) as u64);
            let segment_end = wal.directory.start_of(Segment(segment.0 + 1));
            let mut recycled = wal.recycled.lock();
            *recycled = recycled.split_off(&segment);
            if recycled.contains(&segment) {
                self.mapped = segment_end;
            } else {
                if len < ZEROS_AHEAD_BYTES / 4 {
                    len = ZEROS_AHEAD_BYTES.min((segment_end.0 - start.0) as usize);
                }
                self.mapped = start + len as u64;
            }
        }
        len
    }

    fn file(&mut self, wal: &Wal, segment: Segment) -> Arc<dyn File> {
        if let Some((_, file)) = self.open.as_ref().filter(|open| open.0 == segment) {
            return file.clone();
        }
        // Closing first frees a descriptor, should the process have run out of them.
        self.open = None;
        loop {
            let opened = wal.prepare_to(wal.directory.start_of(segment) + 1).and_then(|()| {
                let opened =
                    runtime::blocking(|| wal.directory.vfs.open(&wal.directory.path_of(segment), Open::Direct));
                opened.map_err(|cause| wal.directory.failed("open", &cause))
            });
            match opened {
                Ok(file) => return self.open.insert((segment, file)).1.clone(),
                // Nothing has been written, so this may be tried again.
                Err(error) if error.is_shortage() => runtime::pause(RETRY_AFTER),
                Err(error) => runtime::fatal(&error),
            }
        }
    }
}
