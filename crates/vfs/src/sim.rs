//! A disk in memory that keeps only the promises that a real one makes.
//!
//! SD1. Until a sync, each sector of each write may be kept or lost, whatever became of the others.
//! SD2. Until its directory is synced, each creation, removal and rename may be kept or lost.
//! SD3. A failed sync forgets its writes: reads still show them, and the next sync succeeds without them.
//! SD4. Direct I/O must be aligned.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base::Rng;
use parking_lot::{Mutex, MutexGuard};

use crate::{Advice, BLOCK_BYTES, File, Open, Vfs};

const SECTOR_BYTES: usize = 512;

/// One process's view of the disk. After [`SimDisk::disconnect`] all its calls fail, and change nothing.
#[derive(Clone)]
pub struct SimDisk {
    store: Arc<Mutex<Store>>,
    life: u64,
}

/// An injected fault, which strikes one call in so many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Read,
    Write,
    Sync,
}

struct Store {
    rng: Rng,
    life: u64,
    nodes: Vec<Node>,
    folders: BTreeSet<PathBuf>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    /// Changes of names that are not durable yet. Each takes effect whole or not at all, and touches one directory.
    unsynced_names: Vec<Vec<(PathBuf, Option<usize>)>>,
    locked: bool,
    full: bool,
    odds: [u64; 3],
}

#[derive(Default)]
struct Node {
    visible: Vec<u8>,
    /// The size that space has been set aside for. Past `visible`, it reads as zeros.
    reserved: usize,
    durable: Vec<u8>,
    durable_reserved: usize,
    unsynced: Vec<(usize, Vec<u8>)>,
}

struct SimFile {
    disk: SimDisk,
    node: usize,
    is_direct: bool,
}

impl SimDisk {
    pub fn new(seed: u64) -> SimDisk {
        let store = Store {
            rng: Rng::new(seed),
            life: 0,
            nodes: Vec::new(),
            folders: BTreeSet::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            locked: false,
            full: false,
            odds: [0; 3],
        };
        SimDisk { store: Arc::new(Mutex::new(store)), life: 0 }
    }

    /// The process dies. What it wrote stays in the operating system's cache.
    pub fn disconnect(&self) {
        let mut store = self.store.lock();
        store.life = self.life + 1;
        store.locked = false;
    }

    /// The next process's view.
    pub fn reconnect(&self) -> SimDisk {
        SimDisk { store: self.store.clone(), life: self.store.lock().life }
    }

    pub fn cut_power(&self) {
        let store = &mut *self.store.lock();
        // Mostly-kept and mostly-lost find different faults than a fair coin does.
        let kept_percent = *store.rng.pick(&[0, 10, 50, 90, 100]);
        for change in std::mem::take(&mut store.unsynced_names) {
            if store.rng.below(100) < kept_percent {
                rename_all(&mut store.durable_names, &change);
            }
        }
        store.names = store.durable_names.clone();
        let named: BTreeSet<_> = store.names.values().collect();
        for (index, node) in store.nodes.iter_mut().enumerate() {
            if named.contains(&index) { node.lose_power(&mut store.rng, kept_percent) } else { *node = Node::default() }
        }
    }

    /// While it is full, no file can be created or grow.
    pub fn set_full(&self, full: bool) {
        self.store.lock().full = full;
    }

    /// Zero turns the fault off.
    pub fn set_odds(&self, fault: Fault, one_in: u64) {
        self.store.lock().odds[fault as usize] = one_in;
    }

    fn store(&self) -> io::Result<MutexGuard<'_, Store>> {
        let store = self.store.lock();
        if store.life == self.life { Ok(store) } else { Err(io::Error::other("the process has ended")) }
    }
}

impl Store {
    fn suffer(&mut self, fault: Fault) -> io::Result<()> {
        match self.odds[fault as usize] {
            odds if odds > 0 && self.rng.one_in(odds) => Err(io::Error::other("simulated I/O error")),
            _ => Ok(()),
        }
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn require_folder(&self, folder: &Path) -> io::Result<()> {
        if self.folders.contains(folder) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn change_names(&mut self, change: Vec<(PathBuf, Option<usize>)>) {
        rename_all(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    fn grow(&mut self, node: usize, end: usize) -> io::Result<()> {
        let reserved = &mut self.nodes[node].reserved;
        if end > *reserved && self.full {
            return Err(ErrorKind::StorageFull.into());
        }
        *reserved = end.max(*reserved);
        Ok(())
    }

    fn write(&mut self, node: usize, bytes: &[u8], offset: usize) -> io::Result<()> {
        self.grow(node, offset + bytes.len())?;
        // A failed write may have got part of the way.
        let outcome = self.suffer(Fault::Write);
        let bytes = if outcome.is_ok() { bytes } else { &bytes[..self.rng.index(bytes.len())] };
        put(&mut self.nodes[node].visible, offset, bytes);
        self.nodes[node].unsynced.push((offset, bytes.to_vec()));
        outcome
    }
}

fn rename_all(names: &mut BTreeMap<PathBuf, usize>, change: &[(PathBuf, Option<usize>)]) {
    for (path, node) in change {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

fn put(contents: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    contents.resize(contents.len().max(offset + bytes.len()), 0);
    contents[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl Node {
    fn lose_power(&mut self, rng: &mut Rng, kept_percent: u64) {
        for (mut offset, bytes) in self.unsynced.drain(..) {
            let (torn, mut kept) = (rng.one_in(3), rng.below(100) < kept_percent);
            let mut rest = &bytes[..];
            while let Some(sector) = rest.split_off(..rest.len().min(SECTOR_BYTES - offset % SECTOR_BYTES))
                && !sector.is_empty()
            {
                if kept {
                    put(&mut self.durable, offset, sector);
                }
                kept ^= torn && rng.one_in(4);
                offset += sector.len();
            }
        }
        self.visible.clone_from(&self.durable);
        self.reserved = self.durable_reserved.max(self.durable.len());
    }
}

impl Vfs for SimDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let mut store = self.store()?;
        if how == Open::Create {
            store.require_folder(path.parent().unwrap_or(path))?;
            if store.full {
                return Err(ErrorKind::StorageFull.into());
            }
            store.nodes.push(Node::default());
            let node = store.nodes.len() - 1;
            store.change_names(vec![(path.into(), Some(node))]);
        }
        Ok(Arc::new(SimFile { disk: self.clone(), node: store.find(path)?, is_direct: how == Open::Direct }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut store = self.store()?;
        store.find(path)?;
        store.change_names(vec![(path.into(), None)]);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut store = self.store()?;
        let node = store.find(from)?;
        store.change_names(vec![(from.into(), None), (to.into(), Some(node))]);
        Ok(())
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.store()?.folders.extend(path.ancestors().map(PathBuf::from));
        Ok(())
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.store()?.folders.remove(path);
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let store = self.store()?;
        store.require_folder(folder)?;
        let inside = store.names.keys().chain(&store.folders).filter(|path| path.parent() == Some(folder));
        let names: BTreeSet<_> = inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
        Ok(names.into_iter().collect())
    }

    fn sync_directory(&self, folder: &Path) -> io::Result<()> {
        let store = &mut *self.store()?;
        store.suffer(Fault::Sync)?;
        for change in store.unsynced_names.extract_if(.., |change| change[0].0.parent() == Some(folder)) {
            rename_all(&mut store.durable_names, &change);
        }
        Ok(())
    }

    fn lock_directory(&self, _folder: &Path) -> io::Result<Box<dyn Send + Sync>> {
        struct Lock(SimDisk);
        impl Drop for Lock {
            fn drop(&mut self) {
                if let Ok(mut store) = self.0.store() {
                    store.locked = false;
                }
            }
        }
        if std::mem::replace(&mut self.store()?.locked, true) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock(self.clone())))
    }

    /// The limit is low, so that the cache of open files is put to work.
    fn open_file_limit(&self) -> usize {
        16
    }
}

impl SimFile {
    fn assert_aligned(&self, bytes: &[u8], offset: u64) {
        let is_aligned = (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(BLOCK_BYTES);
        assert!(is_aligned || !self.is_direct, "SD4: direct I/O is of whole blocks");
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.assert_aligned(buffer, offset);
        let mut store = self.disk.store()?;
        store.suffer(Fault::Read)?;
        let contents = store.nodes[self.node].visible.get(offset as usize..).unwrap_or_default();
        let (there, beyond) = buffer.split_at_mut(contents.len().min(buffer.len()));
        there.copy_from_slice(&contents[..there.len()]);
        beyond.fill(0);
        Ok(())
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.disk.store().is_ok_and(|mut store| store.rng.one_in(2)) && self.read_at(buffer, offset).is_ok()
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.assert_aligned(bytes, offset);
        self.disk.store()?.write(self.node, bytes, offset as usize)
    }

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.assert_aligned(bytes, offset);
        let mut store = self.disk.store()?;
        store.write(self.node, bytes, offset as usize)?;
        let outcome = store.suffer(Fault::Sync);
        if outcome.is_err() && store.rng.one_in(2) {
            // Left unsynced, this stands for a crash in the middle of the call.
            return outcome;
        }
        let node = &mut store.nodes[self.node];
        node.unsynced.pop();
        outcome?;
        // An older unsynced write to the same place cannot come back over this one.
        let start = offset as usize;
        for (older_start, older) in &mut node.unsynced {
            let overlap = start.max(*older_start)..(start + bytes.len()).min(*older_start + older.len());
            if !overlap.is_empty() {
                put(older, overlap.start - *older_start, &bytes[overlap.start - start..overlap.end - start]);
            }
        }
        put(&mut node.durable, start, bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut store = self.disk.store()?;
        let writes = std::mem::take(&mut store.nodes[self.node].unsynced);
        store.suffer(Fault::Sync)?;
        let node = &mut store.nodes[self.node];
        node.durable_reserved = node.reserved;
        for (offset, bytes) in &writes {
            put(&mut node.durable, *offset, bytes);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.store()?.nodes[self.node].reserved as u64)
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        self.disk.store()?.grow(self.node, (offset + len) as usize)
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        if advice == Advice::Discard
            && let Ok(mut store) = self.disk.store()
        {
            for byte in store.nodes[self.node].visible.iter_mut().skip(offset as usize).take(len as usize) {
                *byte = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents_after_power_cut(seed: u64, act: impl Fn(&SimDisk, &dyn File)) -> Vec<u8> {
        let (disk, path) = (SimDisk::new(seed), Path::new("/d/f"));
        disk.create_directory(Path::new("/d")).unwrap();
        let file = disk.open(path, Open::Create).unwrap();
        disk.sync_directory(Path::new("/d")).unwrap();
        act(&disk, &*file);
        disk.disconnect();
        assert!(file.write_at(&[9], 0).is_err());
        disk.cut_power();
        let mut contents = vec![0; 2048];
        disk.reconnect().open(path, Open::Existing).unwrap().read_at(&mut contents, 0).unwrap();
        contents
    }

    #[test]
    fn unsynced_writes_are_kept_lost_and_torn() {
        let outcome = |seed| contents_after_power_cut(seed, |_, file| file.write_at(&[1; 2048], 0).unwrap());
        let kept: BTreeSet<usize> = (0..100).map(|seed| outcome(seed).iter().filter(|&&b| b == 1).count()).collect();
        assert_eq!(kept, BTreeSet::from([0, 512, 1024, 1536, 2048]));
    }

    #[test]
    fn a_failed_sync_forgets_its_writes() {
        let contents = contents_after_power_cut(1, |disk, file| {
            file.write_at(&[1; 1024], 0).unwrap();
            disk.set_odds(Fault::Sync, 1);
            assert!(file.sync().is_err());
            disk.set_odds(Fault::Sync, 0);
            file.write_at(&[2; 1024], 1024).unwrap();
            file.sync().unwrap();
        });
        assert_eq!(contents, [[0; 1024], [2; 1024]].concat());
    }
}
