//! A client's transaction: random statements, each run on the engine and judged by the model.

use std::collections::BTreeSet;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use base::{Oid, Result, Rng, RowId, TreeId, bail};
use storage::{
    Cursor, Direction, IndexLoader, Isolation, LockMode, LockTag, RowLockMode, RowSet, Snapshot, Tree, TreeKind,
    TreeOptions, Txn, TxnOutcome, WriteOutcome,
};

use crate::World;
use crate::history::{Committed, Read};
use crate::model::{Changes, CommitNo, Row, Rows};
use crate::schema::{self, Table};

const TABLE_NAMES: u64 = 3;
const TAGS: u64 = 8;

pub struct Transaction<'a> {
    world: &'a World,
    txn: &'a mut Txn,
    rng: Rng,
    changes: Changes,
    /// How many commits the transaction's first snapshot sees.
    first_view: Option<CommitNo>,
    /// Commits whose effects it has read or made, and has not yet told its client of.
    unshown: BTreeSet<CommitNo>,
    reads: Vec<(TreeId, Read)>,
}

pub struct Savepoint(storage::Savepoint, Changes);

/// A statement's table and snapshot, and what the model says that the snapshot sees.
struct View {
    table: Table,
    snapshot: Snapshot,
    commits: CommitNo,
    rows: Rows,
}

impl<'a> Transaction<'a> {
    pub fn new(world: &'a World, txn: &'a mut Txn, rng: Rng) -> Transaction<'a> {
        Transaction {
            world,
            txn,
            rng,
            changes: Changes::new(),
            first_view: None,
            unshown: BTreeSet::new(),
            reads: Vec::new(),
        }
    }

    pub fn savepoint(&mut self) -> Savepoint {
        Savepoint(self.txn.savepoint(), self.changes.clone())
    }

    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        self.txn.rollback_to(savepoint.0);
        self.changes = savepoint.1.clone();
    }

    pub fn rollback(&mut self) {
        self.txn.rollback();
        self.world.report.lock().rollbacks += 1;
    }

    pub fn commit(&mut self) -> Result<()> {
        let (world, changes) = (self.world, std::mem::take(&mut self.changes));
        let is_logged = changes.keys().any(|key| !world.model.lock().unlogged.contains(&key.0));
        let xid = self.txn.xid();
        if let Some(xid) = xid {
            world.model.lock().offered.insert(xid, changes);
        }
        if let Err(error) = self.txn.commit() {
            if let Some(xid) = xid {
                world.model.lock().offered.remove(&xid);
            }
            self.rollback();
            return Err(error);
        }
        self.commits();
        let commit = xid.map(|xid| world.model.lock().place_of(xid));
        if is_logged && let Some(commit) = commit {
            self.unshown.insert(commit);
        }
        if world.workload.is_serializable
            && let Some(view) = self.first_view
        {
            world.model.lock().history.push(Committed { view, commit, reads: std::mem::take(&mut self.reads) });
        }
        world.report.lock().commits += 1;
        Ok(())
    }

    /// Passes the durability gate, after which no crash may take back what the client has seen.
    pub fn show_to_client(&mut self) {
        self.txn.wait_until_durable();
        let engine = self.txn.engine();
        for &commit in self.unshown.iter().filter(|&&commit| commit > 0) {
            // A crash would show this too, but only if it came before anyone else's flush.
            let xid = self.world.model.lock().xid_of(commit);
            let is_at_risk =
                |outcome: Option<(TxnOutcome, _)>| outcome.is_some_and(|(_, lsn)| lsn > engine.durable_lsn());
            assert!(!engine.outcome(xid).is_ok_and(is_at_risk), "a client was shown a commit that is not durable");
        }
        self.world.model.lock().promise(std::mem::take(&mut self.unshown));
    }

    pub fn read(&mut self) -> Result<()> {
        let name = self.rng.below(TABLE_NAMES) as u8;
        self.on_table(name, LockMode::AccessShare, Transaction::check_reads).map(drop)
    }

    pub fn statement(&mut self) -> Result<()> {
        let name = self.rng.below(TABLE_NAMES) as u8;
        let work = match self.rng.below(16) {
            _ if self.rng.one_in(self.world.workload.ddl_odds) => return self.change_schema(name),
            0..4 => return self.read(),
            4..8 => Transaction::insert,
            8 => Transaction::load,
            9 => Transaction::lock_rows,
            10 => Transaction::delete_by_vector,
            _ => Transaction::update_or_delete,
        };
        if self.on_table(name, LockMode::RowExclusive, work)? { Ok(()) } else { self.change_schema(name) }
    }

    /// How many commits are visible now. A group's leader makes its members' commits visible before they know.
    fn commits(&mut self) -> CommitNo {
        let mut group: Vec<_> = self.world.model.lock().offered.keys().copied().collect();
        group.retain(|&xid| matches!(self.txn.engine().outcome(xid), Ok(Some((TxnOutcome::Committed, _)))));
        let mut model = self.world.model.lock();
        model.commit(&group, self.txn.engine().snapshot_number());
        model.commits()
    }

    fn expected(&self, table: TreeId, commits: CommitNo) -> Rows {
        let mut rows = self.world.model.lock().rows(table, |commit| commit <= commits);
        for (&(_, id), row) in self.changes.range((table, RowId(0))..(table, RowId(u64::MAX))) {
            match row {
                Some(row) => rows.insert(id, row.clone()),
                None => rows.remove(&id),
            };
        }
        rows
    }

    /// Locks a name, and returns its row in the system table.
    fn look_up(&mut self, name: u8, mode: LockMode) -> Result<Option<(RowId, Table)>> {
        self.txn.lock(LockTag::Table { database: Oid(1), table: Oid(1 + u32::from(name)) }, mode)?;
        let system = self.txn.engine().system_table();
        let snapshot = self.txn.latest_snapshot();
        let commits = self.commits();
        let catalog = schema::scan_table(self.txn, &system, &snapshot)?;
        self.txn.release(snapshot);
        assert!(catalog == self.expected(system.id(), commits), "the system table is wrong");
        let found = catalog.iter().find(|(_, row)| row[0] == name);
        found.map(|(&id, row)| Ok((id, Table::open(self.txn.engine(), row)?))).transpose()
    }

    /// False if there is no such table.
    fn on_table(&mut self, name: u8, mode: LockMode, work: fn(&mut Self, &View) -> Result<()>) -> Result<bool> {
        let Some((_, table)) = self.look_up(name, mode)? else { return Ok(false) };
        if self.first_view.is_none() && self.rng.one_in(2) {
            self.commits();
            self.txn.wait_for_safe_snapshot()?;
        }
        let (snapshot, mut commits) = (self.txn.snapshot(), self.commits());
        if self.txn.isolation() > Isolation::ReadCommitted {
            commits = *self.first_view.get_or_insert(self.world.model.lock().commits_seen_by(snapshot.number()));
        }
        let view = View { rows: self.expected(table.rows.id(), commits), table, snapshot, commits };
        let mut outcome = work(self, &view);
        // The snapshot must not see what its own statement did.
        if outcome.is_ok() && self.rng.one_in(4) {
            outcome = self.check_reads(&view);
        }
        self.txn.release(snapshot);
        outcome.map(|()| true)
    }

    fn check_reads(&mut self, view: &View) -> Result<()> {
        self.world.report.lock().reads += 1;
        let (table, padding) = (&view.table, self.world.workload.key_padding);
        match self.rng.below(4) {
            0 => {
                assert!(schema::scan_table(self.txn, &table.rows, &view.snapshot)? == view.rows, "a scan is wrong");
                self.reads.push((table.rows.id(), Read::Table));
                for &id in view.rows.keys() {
                    self.note_seen(view, id);
                }
            }
            1 => {
                let heads = self.check_index(view, &table.by_key, &|row| schema::unique_key(row, padding))?;
                let [lower, upper] = heads.map(|bound| bound.map(|head| [head[0], head[1]]));
                self.reads.push((table.rows.id(), Read::Keys(lower, upper)));
            }
            // A rebuilt index serves only snapshots from its time on, which the model does not follow.
            2 if self.txn.isolation() == Isolation::ReadCommitted => {
                self.check_index(view, &table.by_tag, &schema::tag_key)?;
            }
            _ => {
                let id = RowId(1 + self.rng.below(view.rows.keys().last().map_or(1, |last| last.0 + 2)));
                let mut row = Vec::new();
                let found = self.txn.get(&table.rows, id, &view.snapshot, &mut row)?.map(|_| &row[..]);
                assert!(found == view.rows.get(&id).map(|row| &row[..]), "row {id} is wrong");
                self.reads.push((table.rows.id(), Read::Row(id)));
                if found.is_some() {
                    self.note_seen(view, id);
                }
            }
        }
        Ok(())
    }

    fn note_seen(&mut self, view: &View, id: RowId) {
        let (model, table) = (self.world.model.lock(), view.table.rows.id());
        if !model.unlogged.contains(&table) && !self.changes.contains_key(&(table, id)) {
            self.unshown.insert(model.row(table, id, |commit| commit <= view.commits).0);
        }
    }

    /// Returns the heads of the rows that gave its bounds.
    fn check_index(
        &mut self,
        view: &View,
        index: &Tree,
        key: &dyn Fn(&[u8]) -> Vec<u8>,
    ) -> Result<[Bound<[u8; 3]>; 2]> {
        let heads = match [self.row_head(), self.row_head()] {
            [head, _] if self.rng.one_in(2) => [Included(head); 2],
            heads => heads.map(|head| *self.rng.pick(&[Included(head), Excluded(head), Unbounded])),
        };
        let [lower, upper] = heads.map(|bound| bound.map(|head| key(&head)));
        let range: (Bound<&[u8]>, Bound<&[u8]>) =
            (lower.as_ref().map(|key| &key[..]), upper.as_ref().map(|key| &key[..]));
        let direction = *self.rng.pick(&[Direction::Forward, Direction::Backward]);
        let mut cursor = Cursor::default();
        cursor.open_index(range.0, range.1, direction);
        let mut expected = schema::entries(&view.rows, key);
        expected.retain(|entry| RangeBounds::<[u8]>::contains(&range, &entry.1[..]));
        if direction == Direction::Backward {
            expected.reverse();
        }
        assert!(
            schema::scan(self.txn, &mut cursor, index, &view.snapshot)? == expected,
            "a scan of {index:?} is wrong"
        );
        Ok(heads)
    }

    fn row_head(&mut self) -> [u8; 3] {
        let [high, low] = (self.rng.below(self.world.workload.keys) as u16).to_be_bytes();
        [high, low, self.rng.below(TAGS) as u8]
    }

    fn new_row(&mut self, head: [u8; 3]) -> Row {
        let workload = self.world.workload;
        let len =
            self.rng.index(if self.rng.clone().one_in(workload.large_row_odds) { 30_000 } else { workload.row_bytes });
        let tail = if self.rng.one_in(3) { vec![self.rng.next_u64() as u8; len] } else { self.rng.bytes(len) };
        [&head[..], &tail].concat().into()
    }

    /// Brings the indexes and the model in line with a row that has been written.
    fn follow(&mut self, table: &Table, id: RowId, old: Option<&[u8]>, new: Option<Row>) -> Result<()> {
        let padding = self.world.workload.key_padding;
        let [old_key, new_key] = [old, new.as_deref()].map(|row| row.map(|row| schema::unique_key(row, padding)));
        let [old_tag, new_tag] = [old, new.as_deref()].map(|row| row.map(schema::tag_key));
        self.changes.insert((table.rows.id(), id), new);
        if old_tag != new_tag {
            old_tag.map_or(Ok(()), |tag| self.txn.index_delete(&table.by_tag, &tag, id))?;
            new_tag.map_or(Ok(()), |tag| self.txn.index_insert(&table.by_tag, &tag, id))?;
        }
        if old_key == new_key {
            return Ok(());
        }
        old_key.map_or(Ok(()), |key| self.txn.index_delete(&table.by_key, &key, id))?;
        let Some(key) = new_key else { return Ok(()) };
        match self.txn.index_insert_unique(&table.by_key, &key, id)? {
            Some(other) => bail!(UNIQUE_VIOLATION, "row {other} has the key"),
            None => Ok(()),
        }
    }

    /// Heads whose keys the snapshot does not see in use, most of the time.
    fn fresh_heads(&mut self, view: &View, tries: u64) -> Vec<[u8; 3]> {
        let mut used: BTreeSet<_> = view.rows.values().map(|row| [row[0], row[1]]).collect();
        let heads: Vec<_> = (0..tries).map(|_| self.row_head()).collect();
        let is_careless = self.rng.one_in(10);
        heads.into_iter().filter(|head| used.insert([head[0], head[1]]) || is_careless).collect()
    }

    fn insert(&mut self, view: &View) -> Result<()> {
        let tries = 1 + self.rng.below(4);
        self.fresh_heads(view, tries).into_iter().try_for_each(|head| {
            let row = self.new_row(head);
            let id = self.txn.insert(&view.table.rows, &row)?;
            self.follow(&view.table, id, None, Some(row))
        })
    }

    fn load(&mut self, view: &View) -> Result<()> {
        let tries = self.rng.below(60);
        let rows: Vec<_> = self.fresh_heads(view, tries).into_iter().map(|head| self.new_row(head)).collect();
        let first = self.txn.insert_many(&view.table.rows, &rows.iter().map(|row| &row[..]).collect::<Vec<_>>())?;
        (first.0..).zip(rows).try_for_each(|(id, row)| self.follow(&view.table, RowId(id), None, Some(row)))
    }

    /// A run of the rows that the snapshot sees.
    fn choose_rows(&mut self, view: &View) -> Vec<(RowId, Row)> {
        let start = self.rng.index(view.rows.len());
        let count = *self.rng.pick(&[1, 1, 1, 3, 40]);
        view.rows.iter().skip(start).take(count).map(|(&id, row)| (id, row.clone())).collect()
    }

    /// Judges a verdict, and returns the row's newest version if it still has one.
    fn judge(&mut self, view: &View, id: RowId, verdict: WriteOutcome) -> Result<Option<Row>> {
        let (table, commits) = (&view.table.rows, self.commits());
        let (writer, committed) = self.world.model.lock().row(table.id(), id, |commit| commit <= commits);
        let (is_stale, newest) = match self.changes.get(&(table.id(), id)) {
            Some(own) => (false, own.clone()),
            None => (writer > view.commits, committed),
        };
        match verdict {
            WriteOutcome::Done => assert!(!is_stale, "an update of row {id} was lost"),
            WriteOutcome::Deleted => assert!(is_stale && newest.is_none(), "row {id} is not deleted"),
            WriteOutcome::Updated => {
                let mut row = Vec::new();
                let found = self.txn.get_locked(table, id, &mut row)?.map(|_| &row[..]);
                assert!(is_stale && found.is_some() && found == newest.as_deref(), "row {id} is not as last committed");
            }
            WriteOutcome::Busy => return Ok(None),
            WriteOutcome::ChangedByMe => panic!("the statement has not changed row {id}"),
        }
        Ok(newest)
    }

    fn lock_rows(&mut self, view: &View) -> Result<()> {
        let mode =
            *self.rng.pick(&[RowLockMode::KeyShare, RowLockMode::Share, RowLockMode::NoKeyUpdate, RowLockMode::Update]);
        for (id, _) in self.choose_rows(view) {
            let verdict = self.txn.lock_row(&view.table.rows, id, &view.snapshot, mode, !self.rng.one_in(3))?;
            let newest = if mode == RowLockMode::KeyShare { None } else { self.judge(view, id, verdict)? };
            if newest.is_some() && self.rng.one_in(3) {
                runtime::pause(std::time::Duration::from_millis(2));
                let commits = self.commits();
                assert!(
                    self.expected(view.table.rows.id(), commits).get(&id) == newest.as_ref(),
                    "a locked row changed"
                );
            }
        }
        Ok(())
    }

    fn update_or_delete(&mut self, view: &View) -> Result<()> {
        let deletes = self.rng.one_in(3);
        for (id, mut old) in self.choose_rows(view) {
            let mut snapshot = Some(&view.snapshot);
            loop {
                let new = (!deletes).then(|| self.changed_row(view, &old));
                let verdict = match &new {
                    Some(new) => self.txn.update(&view.table.rows, id, snapshot, new, new[..2] != old[..2])?,
                    None => self.txn.delete(&view.table.rows, id, snapshot)?,
                };
                if verdict == WriteOutcome::Done {
                    if snapshot.is_some() {
                        self.judge(view, id, verdict)?;
                    }
                    self.follow(&view.table, id, Some(&old), new)?;
                    break;
                }
                assert!(snapshot.is_some(), "a locked row gave {verdict:?}");
                let Some(newest) = self.judge(view, id, verdict)? else { break };
                (old, snapshot) = (newest, None);
            }
        }
        Ok(())
    }

    /// Deletes rows, and leaves their entries in one index or both to a deletion vector.
    fn delete_by_vector(&mut self, view: &View) -> Result<()> {
        let Table { rows: table, by_key, by_tag, .. } = &view.table;
        let swept = &[by_key, by_tag][..1 + self.rng.index(2)];
        if !swept.iter().all(|index| self.txn.should_sweep(index, index.pages())) {
            return self.update_or_delete(view);
        }
        let mut deleted = None;
        for (id, old) in self.choose_rows(view) {
            let verdict = self.txn.delete(table, id, Some(&view.snapshot))?;
            self.judge(view, id, verdict)?;
            if verdict == WriteOutcome::Done {
                self.changes.insert((table.id(), id), None);
                deleted.get_or_insert_with(RowSet::default).insert(id);
                if swept.len() == 1 {
                    self.txn.index_delete(by_tag, &schema::tag_key(&old), id)?;
                }
            }
        }
        deleted.map_or(Ok(()), |rows| self.txn.delete_entries_of(rows, table, swept))
    }

    fn changed_row(&mut self, view: &View, old: &[u8]) -> Row {
        match self.rng.below(8) {
            0 => {
                let head = self.fresh_heads(view, 1).pop().unwrap_or([old[0], old[1], old[2]]);
                self.new_row(head)
            }
            1..4 => {
                let tag = self.row_head()[2];
                self.new_row([old[0], old[1], tag])
            }
            _ => {
                let (mut row, at) = (old.to_vec(), 3 + self.rng.index(old.len() - 3));
                let (removed, added) = (self.rng.index(5).min(old.len() - at), self.rng.index(5));
                row.splice(at..at + removed, self.rng.bytes(added));
                row.into()
            }
        }
    }

    /// Creates the table, drops it, or rebuilds an index of it.
    fn change_schema(&mut self, name: u8) -> Result<()> {
        let system = self.txn.engine().system_table();
        let found = self.look_up(name, LockMode::AccessExclusive)?;
        let logged = found.as_ref().map_or(!self.rng.one_in(6), |(_, table)| table.rows.options().logged);
        let options = |kind| TreeOptions::new(kind, logged, Oid(0));
        let (id, description) = match found {
            None => {
                let [rows, by_key, by_tag] = [TreeKind::Table, TreeKind::Index, TreeKind::Index].map(options);
                let (rows, by_key) = (self.txn.create_tree(rows)?, self.txn.create_tree(by_key)?);
                let table = Table { rows, by_key, by_tag: self.txn.create_tree(by_tag)? };
                // An id may come again if a crash took back its first use.
                let unlogged = &mut self.world.model.lock().unlogged;
                _ = if logged { unlogged.remove(&table.rows.id()) } else { unlogged.insert(table.rows.id()) };
                (None, Some(table.describe(name)))
            }
            Some((id, table)) if self.rng.one_in(2) => {
                table.trees().into_iter().try_for_each(|tree| self.txn.drop_tree(tree))?;
                (Some(id), None)
            }
            Some((id, table)) => {
                let by_tag = self.txn.create_tree(options(TreeKind::Index))?;
                let commits = self.commits();
                let mut loader = IndexLoader::new(&by_tag);
                for (id, key) in schema::entries(&self.expected(table.rows.id(), commits), schema::tag_key) {
                    loader.push(self.txn, &key, id)?;
                }
                loader.finish(self.txn)?;
                self.txn.drop_tree(&table.by_tag)?;
                (Some(id), Some(Table { by_tag, ..table }.describe(name)))
            }
        };
        if let Some(id) = id {
            assert_eq!(self.txn.delete(&system, id, None)?, WriteOutcome::Done);
            self.changes.insert((system.id(), id), None);
        }
        if let Some(description) = description {
            self.changes.insert((system.id(), self.txn.insert(&system, &description)?), Some(description.into()));
        }
        Ok(())
    }
}
