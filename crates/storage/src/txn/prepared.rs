//! Two-phase commit. A prepared transaction keeps its slot, its undo and its locks, and its session goes on in another slot.
//!
//! PT1. Like any open transaction it keeps the WAL from its first record on, so recovery can rebuild its undo. Its name, its
//!      locks and its SSI reads are logged in `Note` records.
//! PT2. Nothing can make its commit fail, other than a full disk, which leaves it prepared.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::codec::{Put, Reader};
use base::{Error, Oid, Result, RowId, SqlState, TreeId, Xid, bail, error};
use pager::ExclusivePage;
use runtime::Mutex;
use wal::Purpose;

use super::{Role, Txn};
use crate::btree::page_op::PageOp;
use crate::btree::{Leaf, Tree};
use crate::data_directory::{self, UNLOGGED_UNDO};
use crate::engine::{Core, Engine};
use crate::locks::{LockMode, LockTag, RowLockMode};
use crate::mvcc::undo::{MAX_UNDO_BYTES, Undo, UndoAddress, UndoLog};
use crate::mvcc::version::{Splice, Version};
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

    /// For a clean stop, which keeps the unlogged trees: saves the undo of the writes to those, since the WAL lacks it.
    /// Gives the number of transactions.
    pub fn save_unlogged_undo(&self, core: &Core) -> Result<usize> {
        let open = |entry: &Entry| match entry {
            Entry::Prepared(info, Some(txn)) => Some((info.xid, txn.undo.last)),
            _ => None,
        };
        let (all, mut out, mut body) =
            (Vec::from_iter(self.0.lock().values().filter_map(open)), Vec::new(), Vec::new());
        if all.is_empty() {
            return Ok(0);
        }
        for &(xid, last) in &all {
            for address in oldest_first(core, last)? {
                let tree = core.tree_registry.get(core.scratch.copy_undo(address, &mut body)?.1)?;
                if !is_logged(&tree, Undo::decode(&body)?) {
                    out.put_varint(xid.0);
                    out.put_varint(tree.id().0);
                    out.put_counted(&body);
                }
            }
        }
        core.directory.replace_file(UNLOGGED_UNDO, &data_directory::seal(out)).map(|()| all.len())
    }

    /// Drops the prepared transactions from memory at shutdown, since each keeps the engine alive.
    pub fn forget_all(&self) {
        let all = std::mem::take(&mut *self.0.lock());
        drop(all);
    }
}

/// For the start after a clean stop: adds what [`PreparedTxns::save_unlogged_undo`] has saved to what the WAL has given.
pub(crate) fn load_unlogged_undo(core: &Core, unfinished: &mut BTreeMap<Xid, OpenTxn>) -> Result<()> {
    let bytes = match core.directory.read_file(UNLOGGED_UNDO) {
        // Format 1 made no clean stop if there was any.
        Err(error) if error.code == SqlState::UNDEFINED_FILE => return Ok(()),
        bytes => bytes?,
    };
    if !data_directory::is_sealed(&bytes) {
        return Err(Error::corrupted(format!("file \"{}\" is damaged", core.directory.path(UNLOGGED_UNDO).display())));
    }
    let mut reader = Reader::new(&bytes[..bytes.len() - data_directory::SEAL_BYTES]);
    while !reader.is_empty() {
        let xid = Xid(reader.varint()?);
        let tree = TreeId(reader.varint()?);
        let body = reader.counted()?;
        if let Some(OpenTxn { undo, .. }) = unfinished.get_mut(&xid) {
            undo.last = undo.write(&core.scratch, tree, body)?;
        }
    }
    Ok(())
}

/// Even an unlogged tree's creation and end are logged.
fn is_logged(tree: &Tree, undo: Undo<'_>) -> bool {
    tree.options().logged || matches!(undo, Undo::CreatedTree(_) | Undo::DroppedTree)
}

/// The undo records that end with `last`.
fn oldest_first(core: &Core, mut last: UndoAddress) -> Result<Vec<UndoAddress>> {
    let mut addresses = Vec::new();
    while last != UndoAddress::NONE {
        addresses.push(last);
        last = core.scratch.read_undo(last, |record| Ok(record.previous))?;
    }
    addresses.reverse();
    Ok(addresses)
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
        let pieces =
            notes.chunks(MAX_UNDO_BYTES).map(|piece| Record { undo: piece, ..Record::ending(RecordKind::Note, xid) });
        for record in pieces.chain([Record::ending(RecordKind::Prepare, xid)]) {
            core.wal.make_room(Purpose::Change)?;
            core.wal.append(&record.to_vec());
        }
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
        let mut reader = Reader::new(&open.notes);
        let mut read = Vec::new();
        self.role = Role::Prepared;
        self.resume(xid, UndoLog::default());
        self.slot.publish_first_lsn(Some(open.first_lsn));
        engine.0.commit_log.restore(xid, self.id);
        self.relink(xid, open.undo)?;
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

    /// Entries and undo records still hold the undo addresses of the earlier run. This writes the undo anew, in order, and
    /// points each entry at its record. So an entry also tells the next record for its key where the one before is.
    fn relink(&mut self, xid: Xid, mut rebuilt: UndoLog) -> Result<()> {
        let (core, mut body) = (self.engine.0.clone(), Vec::new());
        for address in oldest_first(&core, rebuilt.last)? {
            let tree = core.tree_registry.get(core.scratch.copy_undo(address, &mut body)?.1)?;
            let mut undo = Undo::decode(&body)?;
            if let Undo::Replaced { key, before, .. } = &mut undo
                && before.writer == xid
                && let Some((version, _)) = self.unless_damaged(&tree, own_entry(&tree, key, xid).map(|it| it.1))?
            {
                before.undo = version.undo;
            }
            let address = self.stage_undo(tree.id(), undo)?;
            self.note_written(address, is_logged(&tree, undo));
            if let Undo::Inserted { key } | Undo::Replaced { key, .. } = undo {
                self.unless_damaged(&tree, point_at(&tree, key, xid, address))?;
            }
            match undo {
                Undo::Replaced { is_delete: true, .. } => self.writes.has_deletes = true,
                Undo::DroppedTree => self.writes.dropped.push(tree),
                _ => {}
            }
        }
        core.purge.free_later(core.commit_log.visible(), rebuilt.close());
        Ok(())
    }
}

/// The leaf of an entry that `xid` has written, with the entry's version and the length of its body.
fn own_entry<'t>(tree: &'t Tree, key: &[u8], xid: Xid) -> Result<(Leaf<'t, ExclusivePage<'t>>, (Version, usize))> {
    let leaf = tree.write_leaf(key, Purpose::Finish)?;
    match leaf.value().map(Version::of).map(|(version, body)| (version, body.len())) {
        Some(entry) if entry.0.writer == xid => Ok((leaf, entry)),
        _ => Err(tree.damaged("an entry that a prepared transaction wrote is missing")),
    }
}

fn point_at(tree: &Tree, key: &[u8], xid: Xid, undo: UndoAddress) -> Result<()> {
    let (mut leaf, (version, len)) = own_entry(tree, key, xid)?;
    let op = PageOp::Patch { index: leaf.index, version: Version { undo, ..version }, splice: Splice::keeping(len) };
    tree.change(&mut Record::redo_only(tree.id()).to_vec(), leaf.number, &mut leaf.page, op);
    Ok(())
}

/// The kinds of what is held. Each holding is noted as its kind, its mode and three more numbers.
const TABLE: u64 = 0;
const OBJECT: u64 = 1;
const ADVISORY: u64 = 2;
const ROW: u64 = 3;
const READ: u64 = 4;
