//! The k-way merge of the sorted runs in a temporary file.

use std::ops::Range;

use base::codec::Reader;
use base::{Error, Result};
use storage::TempFile;

use super::{Entry, Record};

/// How much of a run is read at a time.
pub const READ_BYTES: usize = 64 << 10;

struct Run {
    buffer: Vec<u8>,
    /// Where the parts of the current record lie in the buffer.
    key: Range<usize>,
    payload: Range<usize>,
    unread: Range<u64>,
}

impl Run {
    /// Moves to the run's next record. False if there is none.
    #[inline]
    fn advance(&mut self, file: &TempFile) -> Result<bool> {
        loop {
            if let Some(key) = self.part_at(self.payload.end)
                && let Some(payload) = self.part_at(key.end)
            {
                (self.key, self.payload) = (key, payload);
                return Ok(true);
            } else if !self.read_more(file)? {
                return Ok(false);
            }
        }
    }

    /// Where the key or the payload that begins at `start` lies in the buffer. `None` if the buffer ends too early.
    #[inline(always)]
    fn part_at(&self, start: usize) -> Option<Range<usize>> {
        let mut bytes = Reader::new(&self.buffer[start..]);
        let len = bytes.counted().ok()?.len();
        let end = self.buffer.len() - bytes.rest().len();
        Some(end - len..end)
    }

    #[cold]
    fn read_more(&mut self, file: &TempFile) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.payload).end);
        let kept = self.buffer.len();
        // Doubling gets to the end of a large record in few steps.
        let more = (self.unread.end - self.unread.start).min(kept.max(READ_BYTES) as u64);
        if more == 0 {
            return if kept == 0 { Ok(false) } else { Err(Error::corrupted("a temporary file is damaged")) };
        }
        self.buffer.resize(kept + more as usize, 0);
        file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
        self.unread.start += more;
        Ok(true)
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.buffer[self.key.clone()]
    }
}

/// A binary heap over the runs. Input that was in order to begin with costs two comparisons a record.
pub struct Merge {
    runs: Vec<Run>,
    heap: Vec<Entry>,
    has_begun: bool,
}

impl Merge {
    pub fn new(runs: &[Range<u64>], file: &TempFile) -> Result<Merge> {
        let open = |unread: &Range<u64>| Run { buffer: Vec::new(), key: 0..0, payload: 0..0, unread: unread.clone() };
        let mut merge = Merge { runs: runs.iter().map(open).collect(), heap: Vec::new(), has_begun: false };
        for (number, run) in merge.runs.iter_mut().enumerate() {
            if run.advance(file)? {
                merge.heap.push(Entry::new(run.key(), number));
            }
        }
        for at in (0..merge.heap.len() / 2).rev() {
            merge.sift_down(at);
        }
        Ok(merge)
    }

    /// The first call moves to the first record.
    #[inline]
    pub fn advance(&mut self, file: &TempFile) -> Result<()> {
        if std::mem::replace(&mut self.has_begun, true)
            && let Some(number) = self.heap.first().map(|top| top.position())
        {
            let run = &mut self.runs[number];
            match run.advance(file)? {
                true => self.heap[0] = Entry::new(run.key(), number),
                false => _ = self.heap.swap_remove(0),
            }
            self.sift_down(0);
        }
        Ok(())
    }

    #[inline]
    pub fn current(&self) -> Option<Record<'_>> {
        let run = &self.runs[self.heap.first()?.position()];
        Some(Record { key: run.key(), payload: &run.buffer[run.payload.clone()] })
    }

    #[inline]
    fn sift_down(&mut self, mut at: usize) {
        let Merge { runs, heap, .. } = self;
        let Some(&sinking) = heap.get(at) else { return };
        while let Some(&left) = heap.get(2 * at + 1) {
            let child =
                2 * at + 1 + usize::from(heap.get(2 * at + 2).is_some_and(|&right| precedes(right, left, runs)));
            if !precedes(heap[child], sinking, runs) {
                break;
            }
            (heap[at], at) = (heap[child], child);
        }
        heap[at] = sinking;
    }
}

#[inline(always)]
fn precedes(a: Entry, b: Entry, runs: &[Run]) -> bool {
    if a.is_undecided(b) { a.cmp_whole(b, |entry| runs[entry.position()].key()).is_lt() } else { a < b }
}
