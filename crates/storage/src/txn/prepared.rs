//! Two-phase commit. A prepared transaction keeps its slot, its undo and its locks, and its session goes on in another slot.
//!
//! PT1. Its name, its locks and its SSI reads are logged in `Note` records, and checkpoints save them with its undo.
//! PT2. Nothing can make its commit fail, other than a full disk, which leaves it prepared.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, RowId, TreeId, Xid, bail, error};
use runtime::Mutex;
use wal::Purpose;

use super::{Role, Txn, Writes};
use crate::engine::Engine;
use crate::locks::{LockMode, LockTag, RowLockMode};
use crate::mvcc::commit_log::Status;
use crate::mvcc::undo::MAX_UNDO_BYTES;
use crate::recovery::OpenTxn;
use crate::recovery::wal_record::{Record, RecordKind};

#[derive(Clone)]
pub struct PreparedInfo {
    pub name: String,
    pub xid: Xid,
    /// What was given to [`Txn::prepare`].
    pub note: Arc<[u8]>,
}

enum Entry {
    Preparing,
    /// The transaction is taken out while some session is finishing it.
    Prepared(PreparedInfo, Option<Box<Txn>>),
}

#[derive(Default)]
pub(crate) struct PreparedTxns(Mutex<BTreeMap<String, Entry>>);

impl PreparedTxns {
    fn reserve(&self, name: &str, limit: usize) -> Result<()> {
        let mut all = self.0.lock();
        if all.contains_key(name) {
            bail!(DUPLICATE_OBJECT, "transaction identifier \"{name}\" is already in use");
        } else if all.len() >= limit {
            return Err(error!(OUT_OF_MEMORY, "maximum number of prepared transactions reached")
                .hint(format!("Increase \"max_prepared_transactions\" (currently {limit}).")));
        }
        all.insert(name.to_owned(), Entry::Preparing);
        Ok(())
    }

    fn keep(&self, info: PreparedInfo, txn: Box<Txn>) {
        self.0.lock().insert(info.name.clone(), Entry::Prepared(info, Some(txn)));
    }

    fn take(&self, name: &str) -> Result<(PreparedInfo, Box<Txn>)> {
        let busy =
            || error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "prepared transaction with identifier \"{name}\" is busy");
        match self.0.lock().get_mut(name) {
            Some(Entry::Prepared(info, txn)) => Ok((info.clone(), txn.take().ok_or_else(busy)?)),
            _ => bail!(UNDEFINED_OBJECT, "prepared transaction with identifier \"{name}\" does not exist"),
        }
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().filter(|entry| matches!(entry, Entry::Prepared(_, Some(_)))).count()
    }

    /// Drops the prepared transactions from memory at shutdown, since each keeps the engine alive.
    pub fn forget_all(&self) {
        let all = std::mem::take(&mut *self.0.lock());
        drop(all);
    }
}

impl Engine {
    pub fn prepared(&self) -> Vec<PreparedInfo> {
        let all = self.0.prepared.0.lock();
        all.values()
            .filter_map(|entry| if let Entry::Prepared(info, _) = entry { Some(info.clone()) } else { None })
            .collect()
    }
}

impl Txn {
    /// Waits for the disk, and goes on with a new transaction. At most `limit` are prepared at a time. After an error, the
    /// caller must roll back.
    pub fn prepare(&mut self, name: &str, note: &[u8], limit: usize) -> Result<()> {
        if self.locks_anything_twice() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot PREPARE while holding both session-level and transaction-level locks on the same object"
            );
        }
        let engine = self.engine.clone();
        engine.0.prepared.reserve(name, limit)?;
        let logged = engine.txn().and_then(|successor| Ok((successor, self.log_preparation(name, note)?)));
        let (mut successor, xid) = logged.inspect_err(|_| drop(engine.0.prepared.0.lock().remove(name)))?;
        successor.set_label(self.slot.label.swap(0, Relaxed));
        successor.isolation = self.isolation;
        successor.set_lock_timeouts(self.lock_timeout, self.deadlock_timeout);
        successor.logs_waits = self.logs_waits;
        self.pass_session_locks_to(&mut successor);
        self.slot.publish_snapshots(None);
        self.role = Role::Prepared;
        let info = PreparedInfo { name: name.to_owned(), xid, note: note.into() };
        engine.0.prepared.keep(info, Box::new(std::mem::replace(self, successor)));
        Ok(())
    }

    fn log_preparation(&mut self, name: &str, note: &[u8]) -> Result<Xid> {
        let (xid, core) = (self.prepare_to_write(true)?, self.core());
        if let Some(serializable) = &self.serializable {
            core.ssi.prepare(serializable, || core.commit_log.visible())?;
        }
        let notes = self.encode_prepared_state(name, note);
        let state = &self.slot.txn_entry.state;
        state.lock().notes.clone_from(&notes);
        for piece in notes.chunks(MAX_UNDO_BYTES) {
            core.wal.make_room(Purpose::Change)?;
            core.wal.append(&Record { undo: piece, ..Record::ending(RecordKind::Note, xid) }.to_vec());
        }
        core.wal.make_room(Purpose::Change)?;
        state.lock().is_prepared = true;
        core.wal.append(&Record::ending(RecordKind::Prepare, xid).to_vec());
        core.wal.flush_to(core.wal.end());
        Ok(xid)
    }

    /// `finish` gets the prepared transaction and its note, and commits it or rolls it back. If that fails, it stays.
    pub fn finish_prepared(&mut self, name: &str, finish: impl FnOnce(&mut Txn, &[u8]) -> Result<()>) -> Result<()> {
        let core = &self.engine.0;
        let (info, mut txn) = core.prepared.take(name)?;
        if let Err(error) = finish(&mut txn, &info.note) {
            core.prepared.keep(info, txn);
            return Err(error);
        }
        // Even a rollback must be durable before anyone hears of it, or a crash would bring the transaction back.
        core.wal.flush_to(core.wal.end());
        core.prepared.0.lock().remove(name);
        Ok(())
    }

    fn encode_prepared_state(&self, name: &str, note: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_counted(name.as_bytes());
        out.put_counted(note);
        let locks = self.held_locks().map(|(tag, mode)| match tag {
            LockTag::Table { database, table } => [TABLE, mode as u64, database.0.into(), table.0.into(), 0],
            LockTag::Object { database, class, id } => [OBJECT, mode as u64, database.0.into(), class.0.into(), id],
            LockTag::Advisory { database, key, pair } => [ADVISORY, mode as u64, database.0.into(), pair.into(), key],
            LockTag::Row { .. } | LockTag::Transaction(_) => unreachable!("those are not held for a transaction"),
        });
        let rows = self.row_locks.iter().map(|&(tree, row, mode)| [ROW, mode as u64, tree.0, row.0, 0]);
        // No tree has the id zero, which thus only says that it is serializable.
        let reads = self
            .serializable
            .iter()
            .flat_map(|serializable| [TreeId(0)].into_iter().chain(serializable.trees_read()))
            .map(|tree| [READ, 0, tree.0, 0, 0]);
        for number in locks.chain(rows).chain(reads).flatten() {
            out.put_varint(number);
        }
        out
    }

    /// Restores a prepared transaction with its locks. Recovery calls it, before there is any session.
    pub(crate) fn restore_prepared(mut self, xid: Xid, open: OpenTxn) -> Result<()> {
        let engine = self.engine.clone();
        let mut reader = Reader::new(&open.state.notes);
        let mut read = Vec::new();
        self.role = Role::Prepared;
        let trees = |ids: &BTreeSet<_>| ids.iter().filter_map(|&id| engine.0.tree_registry.find(id)).collect();
        let (created, dropped) = (trees(&open.state.created), trees(&open.state.dropping));
        self.writes = Writes { logged: true, has_deletes: true, created, dropped, ..Writes::default() };
        (self.xid, self.undo.last) = (Some(xid), open.last);
        self.slot.xid.store(xid.0, Release);
        self.slot.txn_entry.is_logged.store(true, Release);
        self.slot.txn_entry.set_last(open.last);
        *self.slot.txn_entry.state.lock() = open.state.clone();
        engine.0.commit_log.set_status(xid, Status::Running(self.id));
        let info = PreparedInfo { name: reader.str()?.to_owned(), xid, note: reader.counted()?.into() };
        let malformed = || Error::corrupted(format!("the notes of prepared transaction {xid} are malformed"));
        while !reader.is_empty() {
            let (kind, mode) = (reader.varint()?, reader.varint_as::<usize>()?);
            let a = reader.varint()?;
            let b = reader.varint()?;
            let c = reader.varint()?;
            let tag = match (kind, Oid(a as u32)) {
                (TABLE, database) => LockTag::Table { database, table: Oid(b as u32) },
                (OBJECT, database) => LockTag::Object { database, class: Oid(b as u32), id: c },
                (ADVISORY, database) => LockTag::Advisory { database, pair: b == 1, key: c },
                (ROW, _) => {
                    let mode = *RowLockMode::ALL.get(mode).ok_or_else(malformed)?;
                    engine.0.locks.rows.insert((TreeId(a), RowId(b)), self.id, mode);
                    self.row_locks.push((TreeId(a), RowId(b), mode));
                    continue;
                }
                (READ, _) => {
                    read.push(engine.0.tree_registry.find(TreeId(a)));
                    continue;
                }
                _ => return Err(malformed()),
            };
            if !self.try_lock(tag, *LockMode::ALL.get(mode).ok_or_else(malformed)?) {
                return Err(malformed());
            }
        }
        self.serializable = (!read.is_empty()).then(|| engine.0.ssi.restore(self.id, xid, read.into_iter().flatten()));
        engine.0.prepared.keep(info, Box::new(self));
        Ok(())
    }
}

/// The kinds of what is held. Each holding is noted as its kind, its mode and three more numbers.
const TABLE: u64 = 0;
const OBJECT: u64 = 1;
const ADVISORY: u64 = 2;
const ROW: u64 = 3;
const READ: u64 = 4;
