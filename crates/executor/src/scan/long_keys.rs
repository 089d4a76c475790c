//! Scans over [cut keys](crate::index::method::ordered). The index says which run a long key is in, and no more (B2). So a run
//! is worked out from its rows if a bound of the search lies inside it, or if it has several keys and their order matters.
//!
//! Say that keys were cut after three letters, and the index has `ant`, `bea#1`, `bea#2`, `bea#3` and `cat`, for "beast",
//! "beach" and "bear". `x > 'beam' ORDER BY x` starts at `bea`, reads that run's three rows, drops "beach", and sorts the other
//! two. `x > 'b'`, in any order, takes the entries as they come.

use std::ops::Bound;

use base::codec::{Put, Reader};
use base::{Result, RowId};
use catalog::MAX_WHOLE_KEY_BYTES;
use storage::{Cursor, Direction};

use crate::index::method::ordered::is_cut;
use crate::maintenance::table_reader::TableReader;
use crate::operator::Context;
use crate::scan::index::IndexScan;
use crate::sort::external::Sorter;

/// The rows of one run that the search wants, in the order of the scan.
pub struct SortedRun(Sorter);

impl SortedRun {
    pub fn next(&mut self) -> Result<Option<RowId>> {
        let Some(record) = self.0.next()? else { return Ok(None) };
        Ok(Some(RowId(Reader::new(record.payload).varint()?)))
    }
}

/// The run that a bound lies inside, if it is too long for stored keys to be compared with it.
#[inline]
fn run_of(bound: Bound<&[u8]>) -> Option<&[u8]> {
    match bound {
        Bound::Included(key) | Bound::Excluded(key) if is_cut(key) => Some(&key[..MAX_WHOLE_KEY_BYTES]),
        _ => None,
    }
}

/// A bound on stored keys that takes in all that this bound on whole keys does.
#[inline]
pub fn widened(bound: Bound<&[u8]>) -> Bound<&[u8]> {
    run_of(bound).map_or(bound, Bound::Included)
}

fn is_within(key: &[u8], [lower, upper]: [Bound<&[u8]>; 2]) -> bool {
    let is_on_side = |bound: Bound<&[u8]>, side| match bound {
        Bound::Included(bound) => key.starts_with(bound) || key.cmp(bound) == side,
        Bound::Excluded(bound) => !key.starts_with(bound) && key.cmp(bound) == side,
        Bound::Unbounded => true,
    };
    is_on_side(lower, std::cmp::Ordering::Greater) && is_on_side(upper, std::cmp::Ordering::Less)
}

impl IndexScan {
    /// The cursor has come to a cut key. If its run has to be worked out from the rows, this does that, moves the cursor past
    /// the run, and returns true. That can happen only at a run's first entry.
    #[cold]
    pub fn take_run(&mut self, key: Vec<u8>, cx: &mut Context<'_>) -> Result<bool> {
        let run = &key[..MAX_WHOLE_KEY_BYTES];
        if self.search.bounds().map(run_of).iter().all(|&bounded| bounded != Some(run)) {
            if !self.is_ordered || key == self.sole_key {
                return Ok(false);
            } else if self.ends_its_run(&key, cx)? {
                self.sole_key = key;
                return Ok(false);
            }
        }
        self.run = Some(Box::new(self.sort_run(run, cx)?));
        let [lower, upper] = self.search.bounds().map(widened);
        match self.search.direction {
            Direction::Forward => self.cursor.open_index(Bound::Excluded(run), upper, Direction::Forward),
            Direction::Backward => self.cursor.open_index(lower, Bound::Excluded(run), Direction::Backward),
        }
        Ok(true)
    }

    /// Whether the scan would meet no other key in the run after this one.
    fn ends_its_run(&self, key: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        let (run, own) = (Bound::Included(&key[..MAX_WHOLE_KEY_BYTES]), Bound::Excluded(key));
        let mut cursor = Cursor::default();
        match self.search.direction {
            Direction::Forward => cursor.open_index(own, run, Direction::Forward),
            Direction::Backward => cursor.open_index(run, own, Direction::Backward),
        }
        Ok(cursor.next(cx.host.txn(), &self.index_tree, cx.snapshot)?.is_none())
    }

    fn sort_run(&mut self, run: &[u8], cx: &mut Context<'_>) -> Result<SortedRun> {
        let mut sorter = Sorter::default();
        sorter.start(cx.host.work_mem_bytes(), None);
        let (mut reader, indexer) = TableReader::for_index(cx.host, &self.table, &self.index)?;
        reader.read_as_of(*cx.snapshot);

        let (mut whole, mut payload) = (Vec::new(), Vec::new());
        self.cursor.open_index(Bound::Included(run), Bound::Included(run), self.search.direction);
        while let Some(id) = self.cursor.next(reader.host.txn(), &self.index_tree, cx.snapshot)?.map(|entry| entry.id) {
            if !reader.fetch(id, false)? {
                return Err(self.damaged("names a row that does not exist"));
            }
            indexer.compute_whole_key(&mut reader, &mut whole)?;
            // A key leaves its run only if one of the index's functions has changed. Searches miss such rows.
            if !whole.starts_with(run) || !is_within(&whole, self.search.bounds()) {
                continue;
            }
            let rest = if self.is_ordered { &mut whole[run.len()..] } else { &mut [] };
            if self.search.direction == Direction::Backward {
                // No key is a prefix of another, so this reverses their order.
                rest.iter_mut().for_each(|byte| *byte = !*byte);
            }
            payload.clear();
            payload.put_varint(id.0);
            sorter.push(reader.host.txn().engine(), rest, &payload)?;
        }
        sorter.sort(reader.host.txn().engine())?;
        Ok(SortedRun(sorter))
    }
}
