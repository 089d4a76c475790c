//! Lets writers go on while a table is rewritten: copy, catch up, swap.
//!
//! The copy is made under a lock that keeps out only other DDL. It then catches up with the writers, in rounds that grow
//! shorter, and takes the strong lock for the last. If a long transaction is in the way of that lock, it gives up its place in
//! the queue, so that the other writers are not held up behind it, and tries again when that transaction has ended.
//!
//! This is only for a statement that is alone in its transaction. In a longer one, the strong lock would be held to its end.

use std::time::Duration;

use base::{Oid, Result};
use storage::{LockMode, LockTag};

use crate::Host;

pub const COPYING_LOCK: LockMode = LockMode::ShareUpdateExclusive;
/// A smaller table is rewritten about as quickly as the swap is made.
const MIN_PAGES: u64 = 64;
/// So few changes can be caught up with under the lock.
const FEW_ROWS: usize = 256;
/// How long writers are held up by the first attempt at the lock. It doubles each time, so that some attempt succeeds.
const FIRST_PATIENCE: Duration = Duration::from_millis(50);

pub fn is_worthwhile(host: &mut dyn Host, table: Oid) -> bool {
    let engine = host.txn().engine().clone();
    let members = host.catalog().with_descendants(table);
    let trees = members.iter().filter_map(|table| engine.tree(table.tree()?).ok());
    let is_large = trees.map(|tree| tree.pages()).sum::<u64>() >= MIN_PAGES;
    let is_table = members.first().is_some_and(|table| table.tree().is_some());
    is_table && !host.is_in_transaction_block() && (is_large || runtime::simulated_race())
}

/// Locks the writers out of `tables`, and leaves the copies complete. `catch_up` runs one round, and says how many rows it took.
pub fn swap(
    host: &mut dyn Host,
    tables: &[Oid],
    mut catch_up: impl FnMut(&mut dyn Host) -> Result<usize>,
) -> Result<()> {
    let database = host.catalog().current_database();
    let mut patience = FIRST_PATIENCE;
    loop {
        let mut previous = usize::MAX;
        loop {
            let rows = catch_up(host)?;
            // If the rounds have stopped shrinking, the writers are too quick, and must wait.
            if rows <= FEW_ROWS || rows >= previous - previous / 8 {
                break;
            }
            previous = rows;
        }
        let (txn, mut busy) = (host.txn(), None);
        let unlocked = txn.savepoint();
        for tag in tables.iter().map(|&table| LockTag::Table { database, table }) {
            if !txn.lock_within(tag, LockMode::Alter, patience)? {
                busy = Some(tag);
                break;
            }
        }
        let Some(busy) = busy else {
            let (catalog, txn) = host.catalog_txn();
            catalog.refresh(txn);
            return catch_up(host).map(drop);
        };
        txn.rollback_to(unlocked);
        txn.wait_for_lockers(busy, LockMode::Alter)?;
        patience *= 2;
    }
}
