//! Stores, replaces and deletes rows together with their large values.
//!
//! While a row is longer than [`TARGET_ROW_BYTES`], its longest value is stored apart and a reference takes its place. A value
//! belongs to one row. An update keeps each that the new version still has, whether it names it by its reference or has the
//! same bytes in the same column, and deletes the others. PostgreSQL's counterpart is `heaptoast.c`.

use std::borrow::Cow;
use std::cmp::Reverse;

use base::{Result, RowId, SqlState};
use storage::{RowLockMode, SkippedRows, Snapshot, Tree, Txn, WriteOutcome};
use types::LargeValueRef;
use types::row::{self, StoredColumn};

/// Four such rows fit a page, so a scan that needs no large value stays quick.
const TARGET_ROW_BYTES: usize = 2000;
/// A shorter value would cost more to fetch than it saves.
const MIN_LARGE_BYTES: usize = 512;
const _: () = assert!(expr::BLOCK_BYTES == storage::LARGE_VALUE_BLOCK_BYTES);

/// For each column of a stored row, its large value if it has one.
fn references(row: &[u8]) -> Result<Vec<Option<LargeValueRef>>> {
    row::columns(row)?.iter().map(StoredColumn::as_large).collect()
}

/// The positions of the columns to store apart.
fn choose_large(columns: &[StoredColumn<'_>], mut row_bytes: usize) -> Vec<usize> {
    let mut positions = Vec::from_iter((0..columns.len()).filter(|&at| columns[at].payload.len() >= MIN_LARGE_BYTES));
    positions.sort_by_key(|&at| Reverse(columns[at].payload.len()));
    positions.retain(|&at| {
        let is_too_long = row_bytes > TARGET_ROW_BYTES;
        row_bytes -= columns[at].payload.len();
        is_too_long
    });
    positions
}

/// Stores a new row's large values, and gives the row as it is then to be stored.
#[inline]
pub fn store_apart<'r>(txn: &mut Txn, table: &Tree, row: &'r [u8]) -> Result<Cow<'r, [u8]>> {
    if row.len() <= TARGET_ROW_BYTES { Ok(row.into()) } else { store_changed(txn, table, row, &[]).map(Cow::from) }
}

/// Like [`store_apart`], for a row whose last version has the large values in `old`.
#[cold]
fn store_changed(txn: &mut Txn, table: &Tree, row: &[u8], old: &[Option<LargeValueRef>]) -> Result<Vec<u8>> {
    let columns = row::columns(row)?;
    let large = choose_large(&columns, row.len());
    let mut stored = Vec::new();
    row::put_count(columns.len(), &mut stored);
    for (position, column) in columns.iter().enumerate() {
        if !large.contains(&position) {
            stored.extend_from_slice(column.bytes);
            continue;
        }
        let reference = match old.get(position).copied().flatten() {
            Some(old) if is_same(table, column, &old)? => old,
            _ => column.stored_apart(table.id(), txn.store_large_value(table, column.payload)?),
        };
        row::put_large(&reference, &mut stored);
    }
    Ok(stored)
}

fn is_same(table: &Tree, new: &StoredColumn<'_>, old: &LargeValueRef) -> Result<bool> {
    if !new.may_equal(old) {
        return Ok(false);
    }
    let (mut start, mut stored) = (0, Vec::new());
    for block in new.payload.chunks(storage::LARGE_VALUE_BLOCK_BYTES) {
        stored.clear();
        table.read_large_value(old.number, old.bytes, start..start + block.len(), &mut stored)?;
        if stored != block {
            return Ok(false);
        }
        start += block.len();
    }
    Ok(true)
}

#[inline]
pub fn insert(txn: &mut Txn, table: &Tree, row: &[u8]) -> Result<RowId> {
    let row = store_apart(txn, table, row)?;
    txn.insert(table, &row)
}

/// The large values of the version of a row that a write with this snapshot would replace.
fn old_references(
    txn: &mut Txn,
    table: &Tree,
    id: RowId,
    snapshot: Option<&Snapshot>,
) -> Result<Vec<Option<LargeValueRef>>> {
    let mut old = Vec::new();
    let found = match snapshot {
        Some(snapshot) => txn.get(table, id, snapshot, &mut old)?,
        None => txn.get_locked(table, id, &mut old)?,
    };
    if found.is_some() { references(&old) } else { Ok(Vec::new()) }
}

/// Like [`Txn::update`].
#[inline]
pub fn update(
    txn: &mut Txn,
    table: &Tree,
    id: RowId,
    snapshot: Option<&Snapshot>,
    row: &[u8],
    key_changed: bool,
) -> Result<WriteOutcome> {
    if row.len() <= TARGET_ROW_BYTES && !table.may_have_large_values() {
        return txn.update(table, id, snapshot, row, key_changed);
    }
    // New values are written before their row, so it must be certain that the row will be.
    if let (true, Some(snapshot)) = (row.len() > TARGET_ROW_BYTES, snapshot) {
        let mode = if key_changed { RowLockMode::Update } else { RowLockMode::NoKeyUpdate };
        let verdict = txn.lock_row(table, id, snapshot, mode, true)?;
        if verdict != WriteOutcome::Done {
            return Ok(verdict);
        }
    }
    replace(txn, table, id, snapshot, Some(row), |txn, stored| {
        txn.update(table, id, snapshot, stored.expect("an update has a new version"), key_changed)
    })
}

/// Gives a row a `new` version, or with none deletes it. `write` does that to the row itself, with the bytes to store.
#[inline]
pub fn replace(
    txn: &mut Txn,
    table: &Tree,
    id: RowId,
    snapshot: Option<&Snapshot>,
    new: Option<&[u8]>,
    write: impl FnOnce(&mut Txn, Option<&[u8]>) -> Result<WriteOutcome>,
) -> Result<WriteOutcome> {
    let old = if table.may_have_large_values() { old_references(txn, table, id, snapshot)? } else { Vec::new() };
    let stored = match new {
        Some(row) if row.len() > TARGET_ROW_BYTES => Some(Cow::from(store_changed(txn, table, row, &old)?)),
        new => new.map(Cow::from),
    };
    let verdict = write(txn, stored.as_deref())?;
    if verdict == WriteOutcome::Done && old.iter().any(Option::is_some) {
        let kept = stored.as_deref().map(references).transpose()?.unwrap_or_default();
        for value in old.iter().flatten() {
            if !kept.iter().flatten().any(|kept| kept.number == value.number) {
                txn.delete_large_value(table, value.number)?;
            }
        }
    }
    Ok(verdict)
}

/// Under `zero_damaged_pages`, a scan passes over a row whose large values cannot all be read. This notes that loss.
#[inline]
pub fn is_lost(txn: &mut Txn, table: &Tree, id: RowId, row: &[u8]) -> Result<bool> {
    let Some(losses) = txn.losses() else { return Ok(false) };
    let read =
        |value: &LargeValueRef| table.read_large_value(value.number, value.bytes, 0..value.bytes, &mut Vec::new());
    match references(row)?.iter().flatten().try_for_each(read) {
        Err(cause) if cause.code == SqlState::DATA_CORRUPTED => {
            losses.push(SkippedRows { tree: table.id(), rows: id..RowId(id.0 + 1), is_lost: true, cause });
            Ok(true)
        }
        outcome => outcome.map(|()| false),
    }
}
