//! What a simulation cannot show: races between real threads, under latches and in optimistic descents.

use std::ops::Bound::{Included, Unbounded};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base::{Oid, Result, Rng, RowId, SqlState};
use storage::{Config, Cursor, Direction, Engine, Isolation, Snapshot, Tree, TreeKind, TreeOptions, Txn, WriteOutcome};
use vfs::SimDisk;

use crate::schema::{scan, scan_table};

const ACCOUNTS: u64 = 300;
const THREADS: u64 = 6;

/// Balances sum to zero, and each account is there once, however its row grows, shrinks and moves.
struct Bank {
    rows: Tree,
    by_number: Tree,
}

/// Long, so that the index has several levels.
fn key(account: u64) -> Vec<u8> {
    [&[0; 400][..], &account.to_be_bytes()].concat()
}

fn row(balance: i64, rng: &mut Rng) -> Vec<u8> {
    let len = rng.index(if rng.clone().one_in(50) { 12_000 } else { 600 });
    [&balance.to_le_bytes()[..], &rng.bytes(len)].concat()
}

fn balance(row: &[u8]) -> i64 {
    i64::from_le_bytes(*row.first_chunk().unwrap())
}

impl Bank {
    fn open_account(&self, txn: &mut Txn, account: u64, row: &[u8]) -> Result<()> {
        let id = txn.insert(&self.rows, row)?;
        assert_eq!(txn.index_insert_unique(&self.by_number, &key(account), id)?, None);
        Ok(())
    }

    fn find(&self, txn: &mut Txn, snapshot: &Snapshot, account: u64) -> Result<(RowId, i64)> {
        let mut cursor = Cursor::default();
        let key = key(account);
        let mut row = Vec::new();
        cursor.open_index(Included(&key), Included(&key), Direction::Forward);
        let [(id, _)] = scan(txn, &mut cursor, &self.by_number, snapshot)?[..] else {
            panic!("{account} is not there once")
        };
        assert!(txn.get(&self.rows, id, snapshot, &mut row)?.is_some());
        Ok((id, balance(&row)))
    }

    fn transfer(&self, txn: &mut Txn, rng: &mut Rng) -> Result<()> {
        let first = rng.below(ACCOUNTS - 1);
        for (account, change) in [(first, 7), (first + 1 + rng.below(ACCOUNTS - 1 - first), -7)] {
            let snapshot = txn.snapshot();
            let (id, balance) = self.find(txn, &snapshot, account)?;
            let row = row(balance + change, rng);
            if rng.one_in(2) {
                assert_eq!(txn.update(&self.rows, id, Some(&snapshot), &row, false)?, WriteOutcome::Done);
            } else {
                assert_eq!(txn.delete(&self.rows, id, Some(&snapshot))?, WriteOutcome::Done);
                txn.index_delete(&self.by_number, &key(account), id)?;
                self.open_account(txn, account, &row)?;
            }
        }
        Ok(())
    }

    fn audit(&self, txn: &mut Txn, direction: Direction) -> Result<()> {
        let (snapshot, mut cursor) = (txn.snapshot(), Cursor::default());
        let rows = scan_table(txn, &self.rows, &snapshot)?;
        assert_eq!((rows.len() as u64, rows.values().map(|row| balance(row)).sum()), (ACCOUNTS, 0));
        cursor.open_index(Unbounded, Unbounded, direction);
        let mut ids: Vec<_> =
            scan(txn, &mut cursor, &self.by_number, &snapshot)?.into_iter().map(|entry| entry.0).collect();
        ids.sort_unstable();
        assert!(ids.iter().eq(rows.keys()));
        Ok(())
    }

    fn work(&self, engine: &Engine, mut rng: Rng, rounds: u64) {
        let mut txn = engine.txn().unwrap();
        for _ in 0..rounds {
            txn.set_isolation(*rng.pick(&[Isolation::RepeatableRead, Isolation::Serializable]));
            let outcome = match rng.below(40) {
                0 => self.audit(&mut txn, Direction::Forward),
                1 => self.audit(&mut txn, Direction::Backward),
                _ => self.transfer(&mut txn, &mut rng),
            };
            if let Err(error) = outcome.and_then(|()| if rng.one_in(5) { Ok(()) } else { txn.commit() }) {
                assert_eq!(error.code, SqlState::T_R_SERIALIZATION_FAILURE, "{error:?}");
            }
            txn.rollback();
        }
    }
}

/// `ROUNDS` in the environment makes it longer.
#[test]
fn real_threads_keep_the_books() -> Result<()> {
    let rounds = std::env::var("ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    for frames in [48, 2000] {
        let config = Config {
            pool_bytes: frames * storage::PAGE_BYTES as u64,
            commit_log_bytes: 256,
            max_wal_bytes: 4 << 20,
            wal_segment_bytes: 1 << 20,
            checkpoint_timeout: Duration::from_millis(500),
            threads: THREADS as usize,
            ..Config::default()
        };
        let engine = Engine::open_on(Arc::new(SimDisk::new(0)), Path::new("/data"), config, 1)?;
        let (mut txn, mut rng) = (engine.txn()?, Rng::new(frames));
        let mut create = |kind| txn.create_tree(TreeOptions::new(kind, true, Oid(0)));
        let bank = Bank { rows: create(TreeKind::Table)?, by_number: create(TreeKind::Index)? };
        (0..ACCOUNTS).try_for_each(|account| bank.open_account(&mut txn, account, &row(0, &mut rng)))?;
        txn.commit()?;
        std::thread::scope(|scope| {
            for rng in (0..THREADS).map(|_| rng.fork()) {
                scope.spawn(|| bank.work(&engine, rng, rounds));
            }
        });
        bank.audit(&mut txn, Direction::Forward)?;
        txn.commit()?;
        engine.close()?;
        bank.rows.verify()?;
        bank.by_number.verify()?;
    }
    Ok(())
}
