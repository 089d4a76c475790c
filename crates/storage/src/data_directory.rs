//! What a data directory holds, and where.
//!
//! | Name | Holds |
//! | --- | --- |
//! | `control` | the last checkpoint; a directory is ours if it has this |
//! | `trees/` | a file for each table and index, named by the tree's id |
//! | `log/` | the WAL's segments |
//! | `images/` | page images that repair torn writes |
//! | `undo` | undo pages that were evicted, or that a checkpoint saved for an open transaction |
//! | `temp/` | sort files, emptied at each start |
//! | `prewarm` | the pages that were in the pool |

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base::{Error, Result, bail, error};
use vfs::{Open, Vfs};

pub(crate) const CONTROL: &str = "control";
pub(crate) const TREES: &str = "trees";
pub(crate) const WAL: &str = "log";
pub(crate) const DOUBLE_WRITE: &str = "images";
pub(crate) const TEMP: &str = "temp";
pub(crate) const UNDO: &str = "undo";
pub(crate) const SEAL_BYTES: usize = 4;
const SUBDIRECTORIES: [&str; 4] = [TREES, WAL, DOUBLE_WRITE, TEMP];
/// A new file system has it.
pub(crate) const LOST_AND_FOUND: &str = "lost+found";
const UNFINISHED_SUFFIX: &str = ".new";

#[derive(Clone)]
pub(crate) struct DataDirectory {
    pub vfs: Arc<dyn Vfs>,
    pub root: PathBuf,
}

pub(crate) fn failed(action: &str, path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("{action} \"{}\"", path.display()), cause)
}

impl DataDirectory {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Runs one call of the file system off the worker, and words its failure.
    pub fn call<T: Send>(
        &self,
        action: &str,
        path: &Path,
        call: impl FnOnce(&dyn Vfs, &Path) -> io::Result<T> + Send,
    ) -> Result<T> {
        runtime::blocking(|| call(&*self.vfs, path)).map_err(|cause| failed(action, path, &cause))
    }

    pub fn list(&self, path: &Path) -> Result<Vec<String>> {
        self.call("open folder", path, |vfs, path| vfs.list(path))
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        self.call("remove file", path, |vfs, path| vfs.remove(path))
    }

    pub fn create_directory(&self, path: &Path) -> Result<()> {
        self.call("create folder", path, |vfs, path| vfs.create_directory(path))
    }

    pub fn sync_directory(&self, path: &Path) {
        if let Err(error) = self.call("sync folder", path, |vfs, path| vfs.sync_directory(path)) {
            runtime::fatal(&error);
        }
    }

    /// Creates the directory if need be, and keeps other servers out of it.
    pub fn lock(&self) -> Result<Box<dyn Send + Sync>> {
        self.create_directory(&self.root)?;
        runtime::blocking(|| self.vfs.lock_directory(&self.root)).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => {
                error!(LOCK_FILE_EXISTS, "data folder \"{}\" is in use by another server", self.root.display())
            }
            _ => failed("lock folder", &self.root, &cause),
        })
    }

    /// Whether it has a control file. If not, it must hold no more than settings, and what an interrupted creation leaves.
    pub fn is_initialized(&self) -> Result<bool> {
        let names = self.list(&self.root)?;
        if names.iter().any(|name| name == CONTROL) {
            return Ok(true);
        }
        for name in names {
            let is_leftover = name.strip_suffix(UNFINISHED_SUFFIX) == Some(CONTROL)
                || (SUBDIRECTORIES.contains(&&name[..]) && self.list(&self.path(&name))?.is_empty());
            let is_configuration = [".conf", ".crt", ".key", "conf.d"].iter().any(|end| name.ends_with(end));
            if !is_leftover && !is_configuration && name != LOST_AND_FOUND {
                let root = self.root.display();
                bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "folder \"{root}\" is not empty, and is not a Trunkline data folder"
                );
            }
        }
        Ok(false)
    }

    pub fn create_subdirectories(&self) -> Result<()> {
        SUBDIRECTORIES.iter().try_for_each(|name| self.create_directory(&self.path(name)))?;
        self.sync_directory(&self.root);
        // The directory's own name. Its parent may be one that we cannot read, and then we did not create it.
        if let Some(parent) = std::path::absolute(&self.root).ok().as_deref().and_then(Path::parent) {
            let _ = self.call("sync folder", parent, |vfs, path| vfs.sync_directory(path));
        }
        Ok(())
    }

    pub fn empty(&self, name: &str) -> Result<()> {
        let directory = self.path(name);
        self.list(&directory)?.iter().try_for_each(|name| self.remove(&directory.join(name)))
    }

    pub fn read_file(&self, name: &str) -> Result<Vec<u8>> {
        self.call("read file", &self.path(name), |vfs, path| {
            let file = vfs.open(path, Open::Existing)?;
            let mut bytes = vec![0; file.size()? as usize];
            file.read_at(&mut bytes, 0).map(|()| bytes)
        })
    }

    /// After a crash the file is the old one or the new one, whole.
    pub fn replace_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let unfinished = self.path(&format!("{name}{UNFINISHED_SUFFIX}"));
        self.call("write file", &unfinished, |vfs, path| {
            // If the sync fails, the next try starts from an empty file, and so relies on nothing that was lost.
            let file = vfs.open(path, Open::Create)?;
            file.write_at(bytes, 0)?;
            file.sync()?;
            vfs.rename(path, &self.path(name))
        })?;
        self.sync_directory(&self.root);
        Ok(())
    }
}

/// Ends a small file's contents with their checksum.
pub(crate) fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(wal::checksum(&bytes, 0).to_le_bytes());
    bytes
}

pub(crate) fn is_sealed(bytes: &[u8]) -> bool {
    bytes.split_last_chunk().is_some_and(|(contents, sum)| wal::checksum(contents, 0).to_le_bytes() == *sum)
}
