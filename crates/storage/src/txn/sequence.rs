//! Sequences: numbers that are handed out for good, whatever becomes of the transaction.
//!
//! A sequence is a tree with one unversioned entry. As in PostgreSQL, that entry runs 32 values ahead: handing out 1 logs 33,
//! so 2 to 33 log nothing, and after a crash the next value is 34. The true state is in memory, and is written back at
//! shutdown. A mutex guards it, and the entry's latch is taken first by the one caller in 33 who must log.

use base::{Lsn, Result, RowId};
use wal::Purpose;

use super::Txn;
use super::write::WritableLeaf;
use crate::btree::page_op::PageOp;
use crate::btree::{Tree, row_key};
use crate::mvcc::version::{Splice, Version};
use crate::recovery::wal_record::Record;

const LOGGED_AHEAD: i64 = 32;
/// The header of a sequence's entry, which no transaction wrote. Unlike a frozen version it is stored, as it must be for
/// the entry to have a body.
pub(super) const UNVERSIONED: Version = Version { flags: 0, ..Version::FROZEN };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SequenceState {
    pub value: i64,
    /// Whether `value` has been handed out. If not, it is the next.
    pub is_called: bool,
    /// How many more values the entry covers.
    pub logged_ahead: i64,
}

/// A sequence's state, and the end of the record that covers it.
pub(crate) type CachedSequence = Option<(SequenceState, Lsn)>;

impl SequenceState {
    pub fn at(value: i64, is_called: bool) -> SequenceState {
        SequenceState { value, is_called, logged_ahead: 0 }
    }
}

/// `start` stands in for the entry that an unlogged tree has lost.
fn stored_state(leaf: &WritableLeaf<'_>, start: i64) -> SequenceState {
    let stored = leaf.value().and_then(|value| Version::of(value).1.split_first_chunk());
    let stored = stored.map(|(&value, flag)| SequenceState::at(i64::from_le_bytes(value), flag == [1]));
    stored.unwrap_or(SequenceState::at(start, false))
}

impl Tree {
    fn latch_sequence(&self) -> Result<WritableLeaf<'_>> {
        self.write_leaf(&row_key(RowId(1)), Purpose::Change)
    }

    fn store_sequence(&self, leaf: &mut WritableLeaf<'_>, count: SequenceState) -> Lsn {
        let mut body = [u8::from(count.is_called); 9];
        body[..8].copy_from_slice(&count.value.to_le_bytes());
        let index = leaf.index;
        let key = &row_key(RowId(1));
        let version = UNVERSIONED;
        let op = match leaf.value() {
            Some(old) => PageOp::Patch { index, version, splice: Splice::between(Version::of(old).1, &body) },
            None => PageOp::Insert { index, key, version, body: &body },
        };
        self.change(&mut Record::redo_only(self.id()).to_vec(), leaf.number, &mut leaf.page, op);
        self.wal().map_or(Lsn(0), wal::Wal::end)
    }

    /// Gives back what was logged ahead. Nobody may use the sequence afterwards.
    pub(crate) fn write_back_sequence(&self) -> Result<()> {
        let live = *self.0.count.lock();
        if let Some((count, _)) = live.filter(|(count, _)| count.logged_ahead > 0) {
            self.store_sequence(&mut self.latch_sequence()?, count);
        }
        Ok(())
    }
}

impl Txn {
    pub fn read_sequence(&mut self, counter: &Tree, start: i64) -> Result<SequenceState> {
        let leaf = counter.latch_sequence()?;
        let (count, lsn) = counter.0.count.lock().unwrap_or_else(|| (stored_state(&leaf, start), Lsn(0)));
        self.observe(lsn);
        Ok(count)
    }

    pub fn set_sequence(&mut self, counter: &Tree, value: i64, is_called: bool) -> Result<()> {
        self.core().pool.check_writable()?;
        let (mut leaf, count) = (counter.latch_sequence()?, SequenceState::at(value, is_called));
        let mut cached = counter.0.count.lock();
        let lsn = counter.store_sequence(&mut leaf, count);
        *cached = Some((count, lsn));
        self.observe(lsn);
        Ok(())
    }

    /// Hands out up to `wanted` values, and gives the first and the last. `None` if there are no more.
    ///
    /// `after` gives the value that follows another, if any. `skip(value, n)` goes up to `n` steps on without turning
    /// round, and gives the value that it reached and the steps that it took.
    pub fn next_sequence_values(
        &mut self,
        counter: &Tree,
        start: i64,
        wanted: i64,
        after: impl Fn(i64) -> Option<i64>,
        skip: impl Fn(i64, i64) -> (i64, i64),
    ) -> Result<Option<(i64, i64)>> {
        self.core().pool.check_writable()?;
        let mut leaf = None;
        loop {
            let mut cached = counter.0.count.lock();
            if let Some((count, mut lsn)) = cached.or_else(|| Some((stored_state(leaf.as_ref()?, start), Lsn(0)))) {
                let Some(first) = (if count.is_called { after(count.value) } else { Some(count.value) }) else {
                    return Ok(None);
                };
                let (last, steps) = skip(first, wanted - 1);
                let mut logged_ahead = count.logged_ahead - 1 - steps;
                if let (..0, Some(leaf)) = (logged_ahead, &mut leaf) {
                    let limit;
                    (limit, logged_ahead) = skip(last, LOGGED_AHEAD);
                    lsn = counter.store_sequence(leaf, SequenceState::at(limit, true));
                }
                if logged_ahead >= 0 {
                    *cached = Some((SequenceState { value: last, is_called: true, logged_ahead }, lsn));
                    self.observe(lsn);
                    return Ok(Some((first, last)));
                }
            }
            drop(cached);
            debug_assert!(leaf.is_none(), "with the entry latched, nothing is missing");
            leaf = Some(counter.latch_sequence()?);
        }
    }
}
