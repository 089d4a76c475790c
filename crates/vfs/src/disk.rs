//! The real disk, on Linux.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, IoSlice, IoSliceMut};
use std::num::NonZeroU64;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fadvise, fallocate};
use rustix::io::{Errno, ReadWriteFlags, preadv2, pwritev2};
use rustix::process::{Resource, getrlimit};

use crate::{Advice, File, Open, Vfs};

pub struct Disk;

impl Vfs for Disk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let create = how == Open::Create;
        let open = |flags| {
            let mut options = OpenOptions::new();
            options.read(true).write(true).create(create).truncate(create).mode(0o600).custom_flags(flags).open(path)
        };
        // Some file systems refuse direct writes, and only a file's owner may skip its access time.
        let preferred = if how == Open::Direct { libc::O_DIRECT } else { libc::O_NOATIME };
        let file = match open(preferred) {
            Err(refusal) if matches!(refusal.raw_os_error(), Some(libc::EINVAL | libc::EPERM)) => open(0),
            opened => opened,
        };
        Ok(Arc::new(DiskFile(file?)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn sync_directory(&self, folder: &Path) -> io::Result<()> {
        // Callers take a failure for a failed sync, which a passing lack of descriptors is not.
        loop {
            match base::sync_directory(folder) {
                Err(cause) if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    std::thread::sleep(std::time::Duration::from_millis(50));
                }
                synced => return synced,
            }
        }
    }

    fn lock_directory(&self, folder: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let handle = fs::File::open(folder)?;
        handle.try_lock()?;
        Ok(Box::new(handle))
    }

    fn open_file_limit(&self) -> usize {
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
    }
}

struct DiskFile(fs::File);

impl File for DiskFile {
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.0.read_at(buffer, offset) {
                Ok(0) => break,
                Ok(read) => (buffer, offset) = (&mut buffer[read..], offset + read as u64),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        buffer.fill(0);
        Ok(())
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        Ok(buffer.len()) == preadv2(&self.0, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn write_durably_at(&self, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            match pwritev2(&self.0, &[IoSlice::new(bytes)], offset, ReadWriteFlags::DSYNC) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => (bytes, offset) = (&bytes[written..], offset + written as u64),
                Err(Errno::INTR) => {}
                Err(Errno::NOSYS | Errno::OPNOTSUPP) => return self.write_at(bytes, offset).and_then(|()| self.sync()),
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        match rustix::io::retry_on_intr(|| fallocate(&self.0, FallocateFlags::empty(), offset, len)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => self.extend_with_zeros(offset + len),
            result => Ok(result?),
        }
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        let _ = match advice {
            Advice::WriteBack => return self.start_write_back(offset, len),
            Advice::ReadAhead => fadvise(&self.0, offset, NonZeroU64::new(len), rustix::fs::Advice::WillNeed),
            Advice::Uncache => fadvise(&self.0, offset, NonZeroU64::new(len), rustix::fs::Advice::DontNeed),
            Advice::Discard => fallocate(&self.0, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len),
        };
    }
}

impl DiskFile {
    fn extend_with_zeros(&self, end: u64) -> io::Result<()> {
        let zeros = vec![0; 1 << 18];
        (self.size()?..end)
            .step_by(zeros.len())
            .try_for_each(|offset| self.write_at(&zeros[..zeros.len().min((end - offset) as usize)], offset))
    }

    /// A failure here stays on the file, and the next sync reports it.
    #[allow(unsafe_code)]
    fn start_write_back(&self, offset: u64, len: u64) {
        // SAFETY: The call takes only numbers, and the descriptor is open while `self` lives.
        unsafe { libc::sync_file_range(self.0.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
    }
}
