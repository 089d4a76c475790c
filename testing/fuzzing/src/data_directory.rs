//! The targets that tamper with a data directory. They recompute the checksums, so as to reach the code behind those checks.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use base::codec::{Put, Reader};
use base::{Lsn, Oid, Result, Rng, RowId, SqlState, TreeId};
use runtime::{Simulation, SimulationEnd};
use storage::{Config, Cursor, Direction, Engine, PAGE_BYTES, Tree, TreeKind, TreeOptions, Txn};
use vfs::{Open, SimDisk, Vfs};

const ROOT: &str = "/data";
const SUBDIRECTORIES: [&str; 4] = ["trees", "log", "images", "temp"];
const IDENTITY: u64 = 7;
const SEGMENT_BYTES: u64 = 64 << 10;
const TABLE: TreeId = TreeId(2);
const INDEX: TreeId = TreeId(3);

/// A data directory that was shut down cleanly, with a table and an index of a few pages each.
struct Template {
    files: Vec<(PathBuf, Vec<u8>)>,
    log_end: Lsn,
}

static TEMPLATE: LazyLock<Template> = LazyLock::new(|| {
    let disk = SimDisk::new(0);
    let log_end = simulate(&disk, |disk| {
        let engine = open(disk)?;
        let mut txn = engine.txn()?;
        for kind in [TreeKind::Table, TreeKind::Index] {
            txn.create_tree(TreeOptions::new(kind, true, Oid(0)))?;
        }
        (0..3).try_for_each(|_| work(&mut txn))?;
        drop(txn);
        engine.close().map(|()| engine.current_lsn())
    });
    let disk = disk.reconnect();
    let folders = SUBDIRECTORIES.iter().chain(&[""]).map(|name| Path::new(ROOT).join(name));
    let paths = folders.flat_map(|folder| disk.list(&folder).unwrap().into_iter().map(move |name| folder.join(name)));
    let read = |path: PathBuf| {
        let file = disk.open(&path, Open::Existing).ok()?;
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).ok().map(|()| (path, bytes))
    };
    Template { files: paths.filter_map(read).collect(), log_end: log_end.unwrap() }
});

fn copy_of_template() -> SimDisk {
    let disk = SimDisk::new(0);
    for name in SUBDIRECTORIES {
        disk.create_directory(&Path::new(ROOT).join(name)).unwrap();
    }
    for (path, bytes) in &TEMPLATE.files {
        disk.open(path, Open::Create).unwrap().write_at(bytes, 0).unwrap();
    }
    disk
}

/// Runs `body` in a simulation. `None` if it met damage, which is the only failure allowed.
fn simulate<T: Clone + 'static>(disk: &SimDisk, body: impl FnOnce(&SimDisk) -> Result<T> + 'static) -> Option<T> {
    let (disk, outcome) = (disk.reconnect(), Arc::new(OnceLock::new()));
    let (own, slot) = (disk.clone(), outcome.clone());
    let outcome = match Simulation::new(0).run(move || _ = slot.set(body(&own)), || disk.disconnect()) {
        SimulationEnd::Finished => outcome.get().unwrap().clone(),
        SimulationEnd::Halted(error) => Err(error),
        ending => panic!("{ending:?}"),
    };
    // The others are what a wrong format version, tablespace, page number or row id comes to.
    let allowed = [
        SqlState::DATA_CORRUPTED,
        SqlState::FEATURE_NOT_SUPPORTED,
        SqlState::UNDEFINED_OBJECT,
        SqlState::UNDEFINED_FILE,
        SqlState::PROGRAM_LIMIT_EXCEEDED,
    ];
    outcome.inspect_err(|error| assert!(allowed.contains(&error.code), "{error:?}")).ok()
}

/// Opens the engine with no purge, since nothing may touch a page before it has been verified.
fn open(disk: &SimDisk) -> Result<Engine> {
    let config = Config {
        pool_bytes: 100 * PAGE_BYTES as u64,
        max_txns: 4,
        wal_buffer_bytes: 1,
        wal_segment_bytes: SEGMENT_BYTES,
        autoprewarm: false,
        threads: 0,
        is_inspection: true,
        ..Config::default()
    };
    Engine::open_on(Arc::new(disk.clone()), Path::new(ROOT), config, IDENTITY)
}

/// Reads everything, and commits writes of each kind.
fn work(txn: &mut Txn) -> Result<()> {
    let (table, index) = (txn.engine().tree(TABLE)?, txn.engine().tree(INDEX)?);
    let snapshot = txn.snapshot();
    let mut cursor = Cursor::default();
    let mut ids = Vec::new();
    cursor.open_index(Bound::Unbounded, Bound::Unbounded, Direction::Backward);
    while cursor.next(txn, &index, &snapshot)?.is_some() {}
    cursor.open_table();
    while let Some(entry) = cursor.next(txn, &table, &snapshot)? {
        ids.push(entry.id);
    }
    for (number, &id) in ids.iter().enumerate().step_by(5) {
        let _ = match number % 3 {
            0 => txn.delete(&table, id, Some(&snapshot))?,
            _ => txn.update(&table, id, Some(&snapshot), &vec![1; number * 9], false)?,
        };
    }
    let mut rng = Rng::new(ids.len() as u64);
    for row in [vec![0; 9000], rng.bytes(5000)].into_iter().chain((0..15).map(|_| vec![2; 200])) {
        let id = txn.insert(&table, &row)?;
        txn.index_insert_unique(&index, &rng.bytes(300), id)?;
    }
    txn.commit()
}

/// What passes verification must be safe to use.
fn verify_and_use(disk: &SimDisk) -> Result<()> {
    let engine = open(disk)?;
    engine.trees().iter().try_for_each(|tree| engine.verify(tree))?;
    work(&mut engine.txn()?)
}

/// Four bytes for each change: which page, where in it (2), and the new byte.
pub fn pages(input: &[u8]) {
    let disk = copy_of_template();
    for &[choice, low, high, byte] in input.as_chunks().0 {
        let (tree, number) = ([TABLE, INDEX][usize::from(choice % 2)], u64::from(choice / 2 % 16));
        let file = disk.open(&Path::new(ROOT).join(format!("trees/{tree}")), Open::Existing).unwrap();
        let (mut page, offset) = ([0; PAGE_BYTES], number * PAGE_BYTES as u64);
        file.read_at(&mut page, offset).unwrap();
        page[usize::from(u16::from_le_bytes([low, high])) % PAGE_BYTES] = byte;
        let checksum = wal::checksum(&page[4..], tree.0 << 32 | number);
        page[..4].copy_from_slice(&checksum.to_le_bytes());
        file.write_at(&page, offset).unwrap();
    }
    let is_sound = simulate(&disk, verify_and_use).is_some();
    assert!(is_sound || input.len() >= 4, "the template itself is damaged");
}

/// Changes to the pages' headers, their slots and their last cells.
pub fn page_samples() -> Vec<Vec<u8>> {
    let offsets = (12..72).step_by(4).chain([PAGE_BYTES as u16 - 4, PAGE_BYTES as u16 - 210]).map(u16::to_le_bytes);
    offsets.flat_map(|[low, high]| (0..8).map(move |page| vec![page, low, high, 1])).chain([vec![]]).collect()
}

fn log_folder(disk: &SimDisk) -> wal::WalDirectory {
    let path = Path::new(ROOT).join("log");
    wal::WalDirectory { vfs: Arc::new(disk.clone()), path, segment_bytes: SEGMENT_BYTES, identity: IDENTITY }
}

/// The input is length-prefixed records, which are appended to the WAL. What is left over follows them as raw bytes.
pub fn log(input: &[u8]) {
    let (disk, input) = (copy_of_template(), input.to_vec());
    simulate(&disk, move |disk| {
        let folder = log_folder(disk);
        let options = wal::Options { buffer_bytes: 1, threads: 1, spare_bytes: 0 };
        let log = wal::Wal::start(folder.clone(), TEMPLATE.log_end, 1, options)?;
        let mut reader = Reader::new(&input);
        while let Ok(payload @ [_, ..]) = reader.counted()
            && payload.len() <= wal::MAX_PAYLOAD_BYTES
        {
            log.make_room(wal::Purpose::Change)?;
            log.append(payload);
        }
        log.stop();
        let last = disk.open(&folder.path_of(folder.segment_of(log.end())), Open::Existing).unwrap();
        last.write_at(reader.rest(), vfs::BLOCK_BYTES as u64 + log.end().0 % SEGMENT_BYTES).unwrap();
        verify_and_use(disk)
    });
}

/// The WAL of a few small transactions, cut off after each record.
pub fn log_samples() -> Vec<Vec<u8>> {
    let samples = simulate(&copy_of_template(), |disk| {
        let engine = open(disk)?;
        let (mut txn, table, index): (_, Tree, Tree) = (engine.txn()?, engine.tree(TABLE)?, engine.tree(INDEX)?);
        for commits in [false, true] {
            let snapshot = txn.snapshot();
            let id = txn.insert(&table, b"row")?;
            txn.index_insert(&index, b"key", id)?;
            txn.index_delete(&index, b"key", id)?;
            let _ = txn.update(&table, RowId(40), Some(&snapshot), b"changed", true)?;
            let created = txn.create_tree(table.options())?;
            txn.insert_many(&created, &[b"one", b"two"])?;
            if commits { txn.commit()? } else { txn.rollback() }
        }
        txn.wait_until_durable();
        let folder = log_folder(disk);
        let mut sample = Vec::new();
        let mut samples = Vec::new();
        let mut reader = wal::Reader::new(&folder, TEMPLATE.log_end, 1..=2);
        while let Some(record) = reader.next_record()? {
            sample.put_counted(record.payload);
            samples.push(sample.clone());
        }
        Ok(samples)
    });
    samples.unwrap()
}
