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

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    crate::forward_vfs!(Disk: remove, rename, create_directory, remove_directory, list, lock_directory, open_file_limit);
}

impl File for Unsynced {
    crate::forward_file!(self.0: read_at, read_if_cached, write_at, size, reserve);

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        if advice != Advice::WriteBack {
            self.0.advise(advice, offset, len);
        }
    }
}
