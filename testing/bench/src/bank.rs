//! The engine in this process, and a workload of TPC-B's shape on its API. Rows are found by id, with no index.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use base::{Oid, RowId, TreeId};
use storage::{Config, Engine, Tree, TreeKind, TreeOptions, Txn, Warming, WriteOutcome};
use vfs::Vfs;

use crate::Result;
use crate::threads::Worker;

const ROW_BYTES: usize = 100;
const HISTORY_ROW_BYTES: usize = 50;
/// How many accounts, tellers and branches a unit of scale has.
const ROWS_BY_SCALE: [u64; 3] = [100_000, 10, 1];

/// Closes the engine when dropped.
pub struct OpenEngine(Engine);

impl OpenEngine {
    pub fn new(disk: Arc<dyn Vfs>, folder: &Path, config: Config) -> Result<OpenEngine> {
        Ok(OpenEngine(Engine::open_on(disk, folder, Config { autoprewarm: false, ..config }, 1)?))
    }

    /// A committed table whose rows have the ids from 1 to `rows`.
    pub fn create_table(&self, rows: u64, tablespace: Oid) -> Result<Tree> {
        let mut txn = self.txn()?;
        let table = txn.create_tree(TreeOptions::new(TreeKind::Table, true, tablespace))?;
        for id in 1..=rows {
            txn.insert_as(&table, RowId(id), &[0; ROW_BYTES])?;
        }
        txn.commit()?;
        Ok(table)
    }
}

impl Deref for OpenEngine {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl Drop for OpenEngine {
    fn drop(&mut self) {
        if let Err(error) = self.0.close() {
            eprintln!("could not close the engine: {error}");
        }
    }
}

pub struct Session {
    pub txn: Txn,
    row: Vec<u8>,
}

impl Session {
    pub fn new(engine: &Engine) -> Result<Session> {
        Ok(Session { txn: engine.txn()?, row: Vec::new() })
    }

    /// Adds one to a row's balance, as an UPDATE at READ COMMITTED does.
    pub fn credit(&mut self, table: &Tree, id: RowId) -> Result<()> {
        let Session { txn, row } = self;
        let snapshot = txn.snapshot();
        let mut seen_by = Some(&snapshot);
        let mut writer = txn.get(table, id, &snapshot, row)?;
        loop {
            let balance = writer.and(row.first_chunk_mut()).ok_or("a row is missing")?;
            *balance = (u64::from_le_bytes(*balance) + 1).to_le_bytes();
            match txn.update(table, id, seen_by, row, false)? {
                WriteOutcome::Done => break,
                WriteOutcome::Updated => (writer, seen_by) = (txn.get_locked(table, id, row)?, None),
                verdict => return Err(format!("an update was answered with {verdict:?}").into()),
            }
        }
        txn.release(snapshot);
        Ok(())
    }
}

pub struct Bank {
    /// Accounts, tellers and branches, each with its number of rows.
    balances: Vec<(Tree, u64)>,
    history: Tree,
}

impl Bank {
    /// Returns the ids of its trees.
    pub fn create(engine: &OpenEngine, scale: u64) -> Result<Vec<TreeId>> {
        let sizes = ROWS_BY_SCALE.into_iter().chain([0]);
        sizes.map(|rows| Ok(engine.create_table(rows * scale, Oid(0))?.id())).collect()
    }

    /// Also loads the balances into the pool, scattered as random misses would leave them. Loaded in order, they would
    /// hand an unsorted checkpoint its pages sorted.
    pub fn open(engine: &Engine, trees: &[TreeId], scale: u64) -> Result<Bank> {
        let mut balances = Vec::new();
        for (&id, rows) in trees.iter().zip(ROWS_BY_SCALE) {
            let tree = engine.tree(id)?;
            let mut pages: Vec<_> = (0..tree.pages() as u32).collect();
            pages.sort_unstable_by_key(|page| page.wrapping_mul(0x9E37_79B9));
            pages.into_iter().try_for_each(|page| tree.warm(page..page + 1, Warming::Buffer).map(drop))?;
            balances.push((tree, rows * scale));
        }
        Ok(Bank { history: engine.tree(trees[balances.len()])?, balances })
    }

    /// One transaction, to the point where it is durable.
    pub fn transact(&self, client: &mut Worker<Session>) -> Result<()> {
        for (table, rows) in &self.balances {
            let id = RowId(1 + client.below(*rows));
            client.state.credit(table, id)?;
        }
        let txn = &mut client.state.txn;
        txn.insert(&self.history, &[0; HISTORY_ROW_BYTES])?;
        txn.commit()?;
        txn.wait_until_durable();
        Ok(())
    }
}
