//! The WAL buffer, a ring. Appenders reserve with one `fetch_add` and copy in parallel; one reader drains it in order.
//!
//! A record's first word holds its payload's length. It is stored last and is zero until then, so the reader knows
//! where the complete records end without any list of who is still copying. The reader zeroes what it has taken.
//! The next two words of a large record hold its [`Seal`].

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU32, AtomicU64};

use base::Lsn;
#[cfg(loom)]
use loom::sync::atomic::{AtomicU32, AtomicU64};
use runtime::Padded;

use crate::record::{self, ALIGNMENT, HEADER_BYTES, LARGE_PAYLOAD_BYTES, MAX_PAYLOAD_BYTES, Seal};

pub(crate) struct WalBuffer {
    words: Box<[AtomicU32]>,
    end: Padded<AtomicU64>,
}

impl WalBuffer {
    pub fn new(capacity: u64, end: Lsn) -> WalBuffer {
        assert!(capacity.is_power_of_two());
        let words = (0..capacity as usize / ALIGNMENT).map(|_| AtomicU32::new(0)).collect();
        WalBuffer { words, end: Padded(AtomicU64::new(end.0)) }
    }

    #[inline]
    pub fn capacity(&self) -> u64 {
        (self.words.len() * ALIGNMENT) as u64
    }

    #[inline]
    pub fn end(&self) -> Lsn {
        Lsn(self.end.load(Acquire))
    }

    #[inline]
    pub fn reserve(&self, bytes: u64) -> Lsn {
        Lsn(self.end.fetch_add(bytes, AcqRel))
    }

    /// Fills a reserved place that the reader has drained, and returns its end.
    #[inline]
    pub fn publish(&self, at: Lsn, payload: &[u8], seal: Option<Seal>) -> Lsn {
        assert!((1..=MAX_PAYLOAD_BYTES).contains(&payload.len()));
        debug_assert_eq!(seal.is_some(), payload.len() >= LARGE_PAYLOAD_BYTES);
        if let Some(seal) = seal {
            self.word(at + 4).store(seal.checksum, Relaxed);
            self.word(at + 8).store(seal.unsynced_bytes, Relaxed);
        }
        let (whole, rest) = payload.as_chunks::<ALIGNMENT>();
        let (first, wrapped) = self.payload_words(at, whole.len());
        for (words, chunks) in [(first, whole), (wrapped, &whole[first.len()..])] {
            for (word, &bytes) in words.iter().zip(chunks) {
                word.store(u32::from_le_bytes(bytes), Relaxed);
            }
        }
        if !rest.is_empty() {
            let place = at + (HEADER_BYTES + size_of_val(whole)) as u64;
            self.word(place).store(rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)), Relaxed);
        }
        self.word(at).store(payload.len() as u32, Release);
        at + record::size(payload.len()) as u64
    }

    /// If the record at `at` is complete, moves its payload to its place in `record`, and returns the payload's length
    /// and any seal.
    pub fn take(&self, at: Lsn, record: &mut [u8]) -> Option<(usize, Option<Seal>)> {
        let payload_len = self.word(at).load(Acquire) as usize;
        if payload_len == 0 {
            return None;
        }
        self.word(at).store(0, Relaxed);
        let chunks = record[HEADER_BYTES..record::size(payload_len)].as_chunks_mut::<ALIGNMENT>().0;
        let (first, wrapped) = self.payload_words(at, chunks.len());
        let (front, back) = chunks.split_at_mut(first.len());
        for (words, chunks) in [(first, front), (wrapped, back)] {
            for (word, bytes) in words.iter().zip(chunks) {
                *bytes = word.load(Relaxed).to_le_bytes();
                word.store(0, Relaxed);
            }
        }
        let take_word = |offset| self.word(at + offset).swap(0, Relaxed);
        let seal = || Seal { checksum: take_word(4), unsynced_bytes: take_word(8) };
        Some((payload_len, (payload_len >= LARGE_PAYLOAD_BYTES).then(seal)))
    }

    /// The first `count` words of the payload of the record at `at`: those before the buffer's end, and the rest.
    #[inline]
    fn payload_words(&self, at: Lsn, count: usize) -> (&[AtomicU32], &[AtomicU32]) {
        let tail = &self.words[((at.0 as usize + HEADER_BYTES) / ALIGNMENT) & (self.words.len() - 1)..];
        (&tail[..count.min(tail.len())], &self.words[..count.saturating_sub(tail.len())])
    }

    #[inline]
    fn word(&self, at: Lsn) -> &AtomicU32 {
        &self.words[(at.0 as usize / ALIGNMENT) & (self.words.len() - 1)]
    }
}

#[cfg(all(test, loom))]
mod model {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn the_reader_sees_only_whole_records() {
        loom::model(|| {
            let ring = Arc::new(WalBuffer::new(64, Lsn(48)));
            let appenders = [1u8, 2].map(|byte| {
                let ring = ring.clone();
                loom::thread::spawn(move || ring.publish(ring.reserve(record::size(5) as u64), &[byte; 5], None))
            });
            let (mut at, mut seen, mut record) = (Lsn(48), Vec::new(), [0; 20]);
            let mut drain = || {
                while let Some((len, _)) = ring.take(at, &mut record) {
                    assert_eq!(record[HEADER_BYTES..][..len], [record[HEADER_BYTES]; 5]);
                    seen.push(record[HEADER_BYTES]);
                    at = at + record::size(len) as u64;
                }
            };
            drain();
            for appender in appenders {
                appender.join().unwrap();
            }
            drain();
            assert!(seen == [1, 2] || seen == [2, 1]);
        });
    }
}
