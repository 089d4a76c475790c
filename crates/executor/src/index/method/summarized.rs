//! Block range indexes (BRIN), also known as zone maps. The row ids are divided into *ranges* of [`RANGE_ROWS`], and the index
//! holds a *summary* of each: for every key, the least and the greatest value, and whether there is a NULL.
//!
//! S1. A summary covers every version of every row that its range has had since the index was built. It only ever widens,
//!     so it serves every snapshot, and neither a delete nor a rollback touches it. REINDEX makes it tight again.
//! S2. A summary belongs to no transaction (`storage/txn/summary.rs`), so writers never wait for each other over one.
//!
//! The bounds are the first [`BOUND_BYTES`] of the values' [key forms](types::key). Shortening keeps their order, though it
//! may make them equal, so a search compares them inclusively with its own shortened bounds. For each key, a summary has:
//!
//! ```text
//! 1 if there is a NULL, else 0 | length, least | length, greatest        both lengths are 0 if there is no value
//! ```
//!
//! A row's one key is the summary of that row alone.

use base::{Result, RowId};
use expr::Register;
use storage::{Tree, Txn};
use types::Value;
use types::key::KeyColumn;

use super::AccessMethod;
use crate::index::build::IndexBuild;
use crate::maintenance::verify::IndexCheck;

/// Part of the format.
const RANGE_ROWS: u64 = 2048;
const BOUND_BYTES: usize = 60;
const _: () = assert!(catalog::MAX_INDEX_COLUMNS * (3 + 2 * BOUND_BYTES) <= storage::MAX_SUMMARY_BYTES);

/// The number of a row's range. It begins at one, since it is the summary's own row id.
fn range_of(id: RowId) -> RowId {
    RowId(id.0 / RANGE_ROWS + 1)
}

/// The first and the last id of a range. No row has the id zero.
pub fn rows_of(RowId(range): RowId) -> (RowId, RowId) {
    (RowId(((range - 1) * RANGE_ROWS).max(1)), RowId(range * RANGE_ROWS - 1))
}

/// What a summary keeps of a key form.
pub fn shortened(key: &[u8]) -> &[u8] {
    &key[..key.len().min(BOUND_BYTES)]
}

/// What a summary says of one key.
#[derive(Clone, Copy)]
pub struct KeySummary<'a> {
    pub has_null: bool,
    /// Both are empty if there is no value.
    pub least: &'a [u8],
    pub greatest: &'a [u8],
}

impl<'a> KeySummary<'a> {
    /// Those of a summary. They end early if it is malformed.
    #[inline]
    pub fn all(mut summary: &'a [u8]) -> impl Iterator<Item = KeySummary<'a>> {
        std::iter::from_fn(move || {
            let has_null = *summary.split_off_first()? != 0;
            let mut bound = || {
                let len = usize::from(*summary.split_off_first()?);
                summary.split_off(..len)
            };
            Some(KeySummary { has_null, least: bound()?, greatest: bound()? })
        })
    }

    pub fn has_values(self) -> bool {
        !self.least.is_empty()
    }

    fn covers(self, other: KeySummary<'_>) -> bool {
        (self.has_null || !other.has_null)
            && (!other.has_values() || (other.greatest <= self.greatest && self.least <= other.least))
    }

    fn union(self, other: KeySummary<'a>) -> KeySummary<'a> {
        let least = match (self.has_values(), other.has_values()) {
            (true, true) => self.least.min(other.least),
            (true, false) => self.least,
            (false, _) => other.least,
        };
        KeySummary { has_null: self.has_null || other.has_null, least, greatest: self.greatest.max(other.greatest) }
    }

    fn append_to(self, summary: &mut Vec<u8>) {
        summary.push(self.has_null.into());
        for bound in [self.least, self.greatest] {
            summary.push(bound.len() as u8);
            summary.extend_from_slice(bound);
        }
    }
}

/// An empty `summary` stands for a range that has had no row.
fn covers(summary: &[u8], other: &[u8]) -> bool {
    let mut own = KeySummary::all(summary);
    KeySummary::all(other).all(|other| own.next().is_some_and(|own| own.covers(other)))
}

fn append_union(summary: &[u8], other: &[u8], union: &mut Vec<u8>) {
    let mut own = KeySummary::all(summary);
    for other in KeySummary::all(other) {
        own.next().map_or(other, |own| own.union(other)).append_to(union);
    }
}

fn widen(tree: &Tree, range: RowId, other: &[u8], txn: &mut Txn) -> Result<()> {
    txn.widen_summary(tree, range, |summary| covers(summary, other), |summary, out| append_union(summary, other, out))
}

pub struct Summarized {
    pub keys: Vec<(Register, KeyColumn)>,
}

impl AccessMethod for Summarized {
    fn encode(&self, registers: &[Value], packed: &mut Vec<u8>) {
        for &(register, column) in &self.keys {
            if registers[register].is_null() {
                KeySummary { has_null: true, least: &[], greatest: &[] }.append_to(packed);
                continue;
            }
            packed.extend([0, 0]);
            let start = packed.len();
            column.encode(&registers[register], packed);
            packed.truncate(start + BOUND_BYTES);
            packed[start - 1] = (packed.len() - start) as u8;
            packed.extend_from_within(start - 1..);
        }
    }

    fn insert(&self, tree: &Tree, key: &[u8], id: RowId, txn: &mut Txn) -> Result<()> {
        widen(tree, range_of(id), key, txn)
    }

    fn delete(&self, _: &Tree, _: &[u8], _: RowId, _: &mut Txn) -> Result<()> {
        Ok(())
    }

    fn contains(&self, tree: &Tree, key: &[u8], id: RowId, _: &mut Txn) -> Result<bool> {
        tree.summary_holds(range_of(id), |summary| covers(summary, key))
    }

    /// One pass, and no sort: the rows come range by range.
    fn build(&self, build: &mut IndexBuild<'_>) -> Result<()> {
        let tree = build.entry().tree.clone();
        let (mut range, mut summary, mut wider) = (RowId(0), Vec::new(), Vec::new());
        loop {
            let next = build.next_row()?.map(range_of);
            if next != Some(range) && !summary.is_empty() {
                widen(&tree, range, &summary, build.txn())?;
                summary.clear();
            }
            let Some(next) = next else { return Ok(()) };
            range = next;
            let key = build.entry().packed_keys();
            if !covers(&summary, key) {
                wider.clear();
                append_union(&summary, key, &mut wider);
                std::mem::swap(&mut summary, &mut wider);
            }
        }
    }

    fn verify(&self, check: &mut IndexCheck<'_>) -> Result<()> {
        check.look_up_rows()
    }
}
