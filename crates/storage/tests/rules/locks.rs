//! Table locks: the fast path, and what conflicts.

use base::Oid;
use storage::{LockMode, LockTag};

use crate::harness::*;

const ACCOUNTS: LockTag = LockTag::Table { database: Oid(5), table: Oid(20_000) };

#[test]
fn a_weak_lock_takes_the_fast_path_and_is_held_once() {
    Machine::new(1).run(|_, engine| {
        let mut txn = engine.txn()?;
        let mut epochs = Vec::new();
        for _ in 0..2 {
            txn.lock(ACCOUNTS, LockMode::RowExclusive)?;
            txn.lock(ACCOUNTS, LockMode::RowExclusive)?;
            let [held] = &engine.locks()[..] else { panic!("there should be one lock") };
            assert!(held.granted && held.fast_path);
            assert_eq!(txn.locked().count(), 1);
            epochs.push(held.epoch);
            txn.commit()?;
            assert!(engine.locks().is_empty());
        }
        assert_ne!(epochs[0], epochs[1]);
        Ok(())
    });
}

#[test]
fn a_lock_conflicts_however_many_sessions_hold_it() {
    for held in [LockMode::AccessShare, LockMode::Share] {
        Machine::new(1).run(move |_, engine| {
            let (mut holders, mut latecomer) = (Vec::new(), engine.txn()?);
            for _ in 0..4 {
                let mut holder = engine.txn()?;
                holder.lock(ACCOUNTS, held)?;
                holders.push(holder);
                assert!(!latecomer.try_lock(ACCOUNTS, LockMode::AccessExclusive));
            }
            for holder in &mut holders {
                assert!(!latecomer.try_lock(ACCOUNTS, LockMode::AccessExclusive));
                holder.commit()?;
            }
            assert!(latecomer.try_lock(ACCOUNTS, LockMode::AccessExclusive));
            latecomer.commit()
        });
    }
}
