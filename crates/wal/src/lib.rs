//! The write-ahead log (WAL): one stream of checksummed records, whose meaning is the caller's business. An LSN is a byte's
//! position in that stream.
//!
//! Appenders copy records into the buffer (`buffer.rs`). One task at a time writes them to the segment files (`flusher.rs`,
//! `segments.rs`), and each flush serves all who wait (`group_commit.rs`). Recovery reads them back (`reader.rs`).
//!
//! W1. [`Wal::append`] neither fails nor parks, so it may run under a latch. The caller asks for room first, and does not park
//!     in between; then each thread has at most one record on its way, and `slack` covers them all.
//! W2. A record's checksum covers its position and the generation of the run that wrote it, so what is left in a recycled
//!     segment, or beyond a crash's gap, is never taken for a record.
//! W3. A record says how far the WAL was durable when it was written. A gap below that is damage, not the end.
//! W4. A failed write or sync ends the process. It is never retried.

mod buffer;
mod flusher;
mod group_commit;
mod reader;
mod record;
mod segments;
mod stream;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use base::{Lsn, Result};
use runtime::{Alarm, Mutex, Padded, Service, TaskMutex};

use buffer::WalBuffer;
use group_commit::Flushing;
pub use reader::{End, Reader, Record};
use record::{Header, Seal};
pub use record::{MAX_PAYLOAD_BYTES, checksum};
use segments::SegmentRange;
pub use segments::{Segment, WalDirectory};
pub use stream::Stream;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The size of the buffer. It is raised to what W1 needs.
    pub buffer_bytes: u64,
    /// How many threads may append at once.
    pub threads: u64,
    /// How much of the old WAL to keep as spare segments.
    pub spare_bytes: u64,
}

/// What the room is for. Part of the disk space is set aside for ending transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Change,
    Finish,
}

#[derive(Debug, Default)]
pub struct Stats {
    pub records: AtomicU64,
    pub bytes: AtomicU64,
    pub flushes: AtomicU64,
    pub buffer_full_waits: AtomicU64,
}

pub struct Wal {
    directory: WalDirectory,
    options: Options,
    buffer: WalBuffer,
    slack: u64,
    /// LSNs and sizes that are read by every writer, and written about once a flush.
    watermarks: Padded<Watermarks>,
    generation: u16,
    flushing: Padded<Mutex<Flushing>>,
    gathered: Alarm,
    flush_wanted: Padded<Alarm>,
    segments: TaskMutex<SegmentRange>,
    segment_wanted: Alarm,
    /// Spare segments whose every block has been written before.
    recycled: Mutex<BTreeSet<Segment>>,
    stopping: AtomicBool,
    services: Mutex<Vec<Service>>,
    pub stats: Stats,
}

struct Watermarks {
    durable: AtomicU64,
    /// The end of the segments that exist.
    prepared: AtomicU64,
    /// What rolling back the large open transactions would append.
    set_aside: AtomicU64,
}

impl Wal {
    /// Continues the WAL after `end`, which recovery has made durable. No earlier run may have had this `generation`.
    pub fn start(directory: WalDirectory, end: Lsn, generation: u16, options: Options) -> Result<Arc<Wal>> {
        let slack = options.threads * record::MAX_BYTES as u64;
        let segments = SegmentRange::scan(&directory, end)?;
        let flusher = flusher::Flusher::new(&directory, end)?;
        let wal = Arc::new(Wal {
            buffer: WalBuffer::new(options.buffer_bytes.max(4 * slack).next_power_of_two(), end),
            slack,
            watermarks: Padded(Watermarks {
                durable: AtomicU64::new(end.0),
                prepared: AtomicU64::new(directory.start_of(segments.next).0),
                set_aside: AtomicU64::new(0),
            }),
            generation,
            flushing: Padded(Mutex::new(Flushing::new(flusher))),
            gathered: Alarm::default(),
            flush_wanted: Padded::default(),
            segments: TaskMutex::new(segments),
            segment_wanted: Alarm::default(),
            recycled: Mutex::default(),
            stopping: AtomicBool::new(false),
            services: Mutex::default(),
            stats: Stats::default(),
            directory,
            options,
        });
        let (flushing, supplying) = (wal.clone(), wal.clone());
        let services = vec![
            runtime::spawn("wal flusher", move || flushing.run_flusher())?,
            runtime::spawn("wal prealloc", move || supplying.run_preallocator())?,
        ];
        *wal.services.lock() = services;
        Ok(wal)
    }

    /// Flushes what was appended, and ends the background tasks.
    pub fn stop(&self) {
        self.flush_to(self.end());
        self.stopping.store(true, SeqCst);
        self.flush_wanted.ring();
        self.segment_wanted.ring();
        let services = std::mem::take(&mut *self.services.lock());
        for service in services {
            service.join();
        }
        self.flushing.lock().close();
    }

    /// Where the next record will begin.
    #[inline]
    pub fn end(&self) -> Lsn {
        self.buffer.end()
    }

    #[inline]
    pub fn durable(&self) -> Lsn {
        Lsn(self.watermarks.durable.load(Acquire))
    }

    /// Waits until one record is sure to fit the buffer and the disk. A full disk is 53100.
    #[inline]
    pub fn make_room(&self, purpose: Purpose) -> Result<()> {
        let end = self.end();
        let roomy = end.0 + self.buffer.capacity() / 2 <= self.durable().0 + self.buffer.capacity();
        if roomy && self.is_prepared(end + self.disk_margin(purpose)) { Ok(()) } else { self.wait_for_room(purpose) }
    }

    #[cold]
    fn wait_for_room(&self, purpose: Purpose) -> Result<()> {
        let fits_buffer = || self.end().0 + self.slack <= self.durable().0 + self.buffer.capacity();
        loop {
            self.flush_wanted.ring();
            let needed = self.end() + self.disk_margin(purpose);
            if !self.is_prepared(needed) {
                self.prepare_to(needed)?;
            } else if !fits_buffer() || (!runtime::in_coroutine() && self.flushing.lock().is_led()) {
                // Threads that `slack` does not count keep well clear of the end while a leader flushes: its own worker must
                // never find the buffer full.
                self.stats.buffer_full_waits.fetch_add(1, Relaxed);
                self.flush_to(self.end());
            } else {
                return Ok(());
            }
        }
    }

    #[inline]
    fn is_prepared(&self, lsn: Lsn) -> bool {
        lsn.0 <= self.watermarks.prepared.load(Acquire)
    }

    #[inline]
    fn disk_margin(&self, purpose: Purpose) -> u64 {
        match purpose {
            // Small transactions share a quarter of a segment, and do not account for themselves.
            Purpose::Change => self.slack + self.directory.segment_bytes / 4 + self.watermarks.set_aside.load(Relaxed),
            Purpose::Finish => self.slack,
        }
    }

    /// Keeps disk space that only [`Purpose::Finish`] can use, until it is given back.
    pub fn set_aside(&self, bytes: u64) {
        self.watermarks.set_aside.fetch_add(bytes, Relaxed);
    }

    pub fn give_back(&self, bytes: u64) {
        self.watermarks.set_aside.fetch_sub(bytes, Relaxed);
    }

    /// Returns the record's end: the position that must be durable for it to survive.
    #[inline]
    pub fn append(&self, payload: &[u8]) -> Lsn {
        self.append_each(std::iter::once(payload))
    }

    /// Appends several records with one reservation, and returns the end of the last.
    #[inline]
    pub fn append_each<'a>(&self, payloads: impl Iterator<Item = &'a [u8]> + Clone) -> Lsn {
        let bytes = payloads.clone().map(|payload| record::size(payload.len()) as u64).sum();
        let start = self.buffer.reserve(bytes);
        // The buffer can be full here only with more threads than `Options::threads`. The flusher takes no latch, so it
        // will make room.
        while start.0 + bytes > self.durable().0 + self.buffer.capacity() {
            self.flush_wanted.ring();
            std::thread::yield_now();
        }
        payloads.fold(start, |at, payload| self.buffer.publish(at, payload, self.seal_if_large(at, payload)))
    }

    /// Checksums a large record, so that this work is spread over the appenders. The flusher does the small ones, commits among
    /// them, since by then they can vouch for more (W3).
    #[inline]
    fn seal_if_large(&self, at: Lsn, payload: &[u8]) -> Option<Seal> {
        (payload.len() >= record::LARGE_PAYLOAD_BYTES).then(|| {
            let unsynced_bytes = (at.0 - self.durable().0).min(flusher::MAX_FLUSH_BYTES as u64) as u32;
            let header = Header { payload_len: payload.len(), generation: self.generation, unsynced_bytes };
            header.seal_for(payload, at, self.directory.identity)
        })
    }

    /// Parks until the WAL is durable up to `lsn`. One flush serves everyone who is waiting.
    #[inline]
    pub fn flush_to(&self, lsn: Lsn) {
        self.flush_in_group(lsn, || 0);
    }

    /// Like [`Wal::flush_to`], but while the disk is busy the flush may be put off briefly, until `group_size` tasks are
    /// waiting.
    #[inline]
    pub fn flush_in_group(&self, lsn: Lsn, group_size: impl FnOnce() -> usize) {
        if lsn > self.durable() {
            self.wait_for_flush(lsn, group_size());
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
