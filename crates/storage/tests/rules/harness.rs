//! A machine whose disk can be held, watched and damaged, and a few ways to use a table.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base::{Error, Oid, Result, RowId, TreeId};
use runtime::{Simulation, SimulationEnd};
use storage::{Config, Cursor, Engine, PAGE_BYTES, Tree, TreeKind, TreeOptions, Txn, WriteOutcome};
use vfs::{Advice, File, Open, SimDisk, Vfs};

/// The first table that is created, and its file.
pub const TABLE: TreeId = TreeId(2);
pub const TABLE_FILE: &str = "trees/2";
pub const FIRST_SEGMENT: &str = "log/0000000000000001";
pub const POOL_PAGES: usize = 64;
/// Eight of these fill a page.
pub const ROW_BYTES: usize = 980;

#[derive(Clone)]
pub struct Machine {
    pub disk: SimDisk,
    pub config: Config,
    seed: u64,
    pub watch: Arc<Watch>,
}

#[derive(Default)]
pub struct Watch {
    /// While it is set, no flush of the WAL ends.
    pub holds_log: AtomicBool,
    /// The pages written to [`TABLE_FILE`].
    pub pages_written: Mutex<Vec<u64>>,
}

impl Machine {
    pub fn new(seed: u64) -> Machine {
        let config = Config {
            pool_bytes: (POOL_PAGES * PAGE_BYTES) as u64,
            wal_segment_bytes: 256 << 10,
            autoprewarm: false,
            threads: 0,
            ..Config::default()
        };
        Machine { disk: SimDisk::new(seed), config, seed, watch: Arc::default() }
    }

    /// Opens the directory and runs `body`. The process is killed when that returns, or after so many task switches.
    pub fn run_for<T: 'static>(
        &self,
        steps: u64,
        body: impl FnOnce(&Machine, &Engine) -> Result<T> + 'static,
    ) -> (SimulationEnd, Option<Result<T>>) {
        let (machine, outcome) = (Machine { disk: self.disk.reconnect(), ..self.clone() }, Rc::new(Cell::new(None)));
        let (disk, slot) = (machine.disk.clone(), outcome.clone());
        let main = move || {
            let engine = Engine::open_on(Arc::new(machine.clone()), &path(""), machine.config.clone(), 1);
            slot.set(Some(engine.and_then(|engine| body(&machine, &engine))));
        };
        let ending = Simulation::new(self.seed).crash_after(steps).run(main, || disk.disconnect());
        self.hold_log(false);
        (ending, outcome.take())
    }

    #[track_caller]
    pub fn run<T: 'static>(&self, body: impl FnOnce(&Machine, &Engine) -> Result<T> + 'static) -> T {
        let (ending, outcome) = self.run_for(u64::MAX, body);
        assert_eq!(ending, SimulationEnd::Finished);
        outcome.unwrap().unwrap()
    }

    /// Why the directory cannot be opened. Trying must not change it.
    #[track_caller]
    pub fn refusal(&self) -> Error {
        let before = self.files();
        let error = self.run_for(u64::MAX, |_, _| Ok(())).1.unwrap().unwrap_err();
        assert!(self.files() == before, "the folder was changed");
        error
    }

    /// The first byte of each row of [`TABLE`], after recovery.
    #[track_caller]
    pub fn recovered(&self) -> Vec<u8> {
        self.run(|_, engine| {
            let table = engine.tree(TABLE)?;
            marks(&mut engine.txn()?, &table)
        })
    }

    pub fn hold_log(&self, holds: bool) {
        self.watch.holds_log.store(holds, Relaxed);
    }

    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let disk = self.disk.reconnect();
        let in_folder = |name| disk.list(&path(name)).unwrap().into_iter().map(move |file| path(name).join(file));
        let read = |path: PathBuf| {
            let file = disk.open(&path, Open::Existing).ok()?;
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_at(&mut bytes, 0).ok().map(|()| (path, bytes))
        };
        ["", "trees", "log", "images", "temp"].into_iter().flat_map(in_folder).filter_map(read).collect()
    }

    pub fn bytes_under(&self, name: &str) -> u64 {
        let (disk, folder) = (self.disk.reconnect(), path(name));
        let size = |file: String| disk.open(&folder.join(file), Open::Existing).unwrap().size().unwrap();
        disk.list(&folder).unwrap().into_iter().map(size).sum()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut [u8])) {
        let mut bytes = self.files().remove(&path(name)).unwrap();
        change(&mut bytes);
        self.disk.reconnect().open(&path(name), Open::Existing).unwrap().write_durably_at(&bytes, 0).unwrap();
    }

    pub fn lose(&self, name: &str) {
        self.disk.reconnect().remove(&path(name)).unwrap();
    }
}

fn path(name: &str) -> PathBuf {
    Path::new("/data").join(name)
}

pub fn count(counter: &AtomicU64) -> u64 {
    counter.load(Relaxed)
}

/// Lets the background tasks do all that they can. Simulated time passes only when every task is waiting.
pub fn settle() {
    runtime::pause(Duration::from_secs(3));
}

pub fn commit_durably(txn: &mut Txn) -> Result<()> {
    txn.commit().map(|()| txn.wait_until_durable())
}

/// A committed table whose rows are marked 0.
pub fn create_table(engine: &Engine, logged: bool, rows: usize) -> Result<(Txn, Tree)> {
    let mut txn = engine.txn()?;
    let table = txn.create_tree(TreeOptions::new(TreeKind::Table, logged, Oid(0)))?;
    (0..rows).try_for_each(|_| insert(&mut txn, &table, 0).map(drop))?;
    commit_durably(&mut txn).map(|()| (txn, table))
}

pub fn insert(txn: &mut Txn, table: &Tree, mark: u8) -> Result<RowId> {
    txn.insert(table, &[mark; ROW_BYTES])
}

/// Gives a new mark to the rows with these ids, which count from 1.
pub fn update(txn: &mut Txn, table: &Tree, ids: impl IntoIterator<Item = usize>, mark: u8) -> Result<()> {
    let snapshot = txn.snapshot();
    for id in ids {
        assert_eq!(
            txn.update(table, RowId(id as u64), Some(&snapshot), &[mark; ROW_BYTES], false)?,
            WriteOutcome::Done
        );
    }
    txn.release(snapshot);
    Ok(())
}

pub fn delete(txn: &mut Txn, table: &Tree, id: RowId) -> Result<()> {
    let snapshot = txn.snapshot();
    assert_eq!(txn.delete(table, id, Some(&snapshot))?, WriteOutcome::Done);
    txn.release(snapshot);
    Ok(())
}

pub fn marks(txn: &mut Txn, table: &Tree) -> Result<Vec<u8>> {
    let (snapshot, mut cursor, mut marks) = (txn.snapshot(), Cursor::default(), Vec::new());
    cursor.open_table();
    while let Some(row) = cursor.next(txn, table, &snapshot)? {
        assert!(row.bytes == [row.bytes[0]; ROW_BYTES]);
        marks.push(row.bytes[0]);
    }
    txn.release(snapshot);
    Ok(marks)
}

impl Vfs for Machine {
    fn open(&self, name: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let (file, watch) = (self.disk.open(name, how)?, self.watch.clone());
        Ok(Arc::new(Watched {
            file,
            watch,
            is_log: how == Open::Direct && name.starts_with(path("log")),
            is_table: name == path(TABLE_FILE),
        }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.disk.create_directory(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.disk.remove_directory(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.disk.list(folder)
    }

    fn sync_directory(&self, folder: &Path) -> io::Result<()> {
        self.disk.sync_directory(folder)
    }

    fn lock_directory(&self, folder: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.disk.lock_directory(folder)
    }

    fn open_file_limit(&self) -> usize {
        self.disk.open_file_limit()
    }
}

struct Watched {
    file: Arc<dyn File>,
    watch: Arc<Watch>,
    is_log: bool,
    is_table: bool,
}

impl File for Watched {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_at(buffer, offset)
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.file.read_if_cached(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.is_table {
            let first = offset / PAGE_BYTES as u64;
            self.watch.pages_written.lock().unwrap().extend((first..).take(bytes.len() / PAGE_BYTES));
        }
        self.file.write_at(bytes, offset)
    }

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        while self.is_log && self.watch.holds_log.load(Relaxed) {
            runtime::pause(Duration::from_millis(50));
        }
        self.file.write_durably_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        self.file.reserve(offset, len)
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        self.file.advise(advice, offset, len);
    }
}
