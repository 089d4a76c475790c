//! Files for sorts and other work that outgrows memory.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::Result;
use runtime::{Task, TempFileQuota, Wait, waiting};
use vfs::{File, Open};

use crate::data_directory::{TEMP, failed};
use crate::engine::Engine;

/// A temporary file. It has no name on the disk, so it is gone when dropped. Each call goes to an I/O thread: move 64 kB or
/// more at a time.
pub struct TempFile {
    file: Arc<dyn File>,
    /// What it was called, for messages.
    path: PathBuf,
    len: u64,
    /// The task whose quota it counts toward.
    owner: Task,
}

impl Drop for TempFile {
    fn drop(&mut self) {
        self.owner.disk().used.fetch_sub(self.len, Relaxed);
    }
}

impl Engine {
    pub fn temp_file(&self) -> Result<TempFile> {
        let path = self.0.directory.path(TEMP).join(self.0.temp_files.fetch_add(1, Relaxed).to_string());
        let file = self.0.directory.call("create temporary file", &path, |vfs, path| {
            let file = vfs.open(path, Open::Create)?;
            vfs.remove(path).map(|()| file)
        })?;
        let owner = runtime::current();
        owner.disk().files_made.fetch_add(1, Relaxed);
        Ok(TempFile { file, path, len: 0, owner })
    }
}

impl TempFile {
    /// Returns the offset at which the bytes begin.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let (offset, TempFileQuota { used, limit, bytes_written, .. }) = (self.len, self.owner.disk());
        if used.load(Relaxed) + bytes.len() as u64 > limit.load(Relaxed) {
            base::bail!(
                CONFIGURATION_LIMIT_EXCEEDED,
                "temporary file size exceeds \"temp_file_limit\" ({}kB)",
                limit.load(Relaxed) >> 10
            );
        }
        waiting(Wait::BuffileWrite, || runtime::blocking(|| self.file.write_at(bytes, offset)))
            .map_err(|cause| failed("write to temporary file", &self.path, &cause))?;
        self.len += bytes.len() as u64;
        used.fetch_add(bytes.len() as u64, Relaxed);
        bytes_written.fetch_add(bytes.len() as u64, Relaxed);
        Ok(offset)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        assert!(offset + buffer.len() as u64 <= self.len);
        if self.file.read_if_cached(buffer, offset) {
            return Ok(());
        }
        waiting(Wait::BuffileRead, || runtime::blocking(|| self.file.read_at(buffer, offset)))
            .map_err(|cause| failed("read temporary file", &self.path, &cause))
    }
}
