//! The real disk without syncs, for data that will not outlive the process.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::{Advice, Disk, File, Open, Vfs};

pub struct Throwaway;

struct Unsynced(Arc<dyn File>);

impl Vfs for Throwaway {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(Unsynced(Disk.open(path, if how == Open::Direct { Open::Existing } else { how })?)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Disk.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Disk.rename(from, to)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        Disk.create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        Disk.remove_folder(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Disk.list(folder)
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn lock_folder(&self, folder: &Path) -> io::Result<Box<dyn Send + Sync>> {
        Disk.lock_folder(folder)
    }

    fn open_file_limit(&self) -> usize {
        Disk.open_file_limit()
    }
}

impl File for Unsynced {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_at(buffer, offset)
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.0.read_if_cached(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_at(bytes, offset)
    }

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        self.0.reserve(offset, len)
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        if advice != Advice::WriteBack {
            self.0.advise(advice, offset, len);
        }
    }
}
