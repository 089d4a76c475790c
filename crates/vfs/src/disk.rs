//! The real disk, on Linux.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, IoSlice, IoSliceMut};
use std::num::NonZeroU64;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FallocateFlags, fadvise, fallocate};
use rustix::io::{Errno, ReadWriteFlags, preadv2, pwritev2};
use rustix::process::{Resource, getrlimit};

use crate::{Advice, BLOCK_BYTES, Descriptor, File, Open, Vfs};

const MAX_SETTLING: Duration = Duration::from_secs(60);

pub struct Disk;

impl Vfs for Disk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        let create = how == Open::Create;
        let open = |flags| {
            let mut options = OpenOptions::new();
            options.read(true).write(true).create(create).truncate(create).mode(0o600).custom_flags(flags).open(path)
        };
        // Some file systems refuse direct I/O, and only a file's owner may skip its access time.
        let direct = if how == Open::Direct { libc::O_DIRECT } else { 0 };
        let mut flags = direct | libc::O_NOATIME;
        let file = loop {
            match open(flags) {
                Err(refusal) if refusal.raw_os_error() == Some(libc::EPERM) && flags & libc::O_NOATIME != 0 => {
                    flags &= !libc::O_NOATIME;
                }
                Err(refusal) if refusal.raw_os_error() == Some(libc::EINVAL) && flags & libc::O_DIRECT != 0 => {
                    flags &= !libc::O_DIRECT;
                }
                opened => break opened?,
            }
        };
        // A write that the kernel has queued keeps its descriptor open, and so this lock, even after the process is gone.
        match how {
            Open::Direct => file.lock_shared()?,
            Open::Settled => await_unlocked(&file)?,
            Open::Existing | Open::Create => {}
        }
        Ok(Arc::new(DiskFile { file, is_direct: flags & libc::O_DIRECT != 0 }))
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
                    thread::sleep(Duration::from_millis(50));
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

fn await_unlocked(file: &fs::File) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return file.unlock(),
            Err(TryLockError::WouldBlock) if began.elapsed() < MAX_SETTLING => thread::sleep(Duration::from_millis(1)),
            Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process is still writing to it")),
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
}

struct DiskFile {
    file: fs::File,
    is_direct: bool,
}

impl File for DiskFile {
    fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.file.read_at(buffer, offset) {
                Ok(0) => break,
                // Only the file's end leaves a direct read off a block's boundary, and it could not go on from there.
                Ok(read) if self.is_direct && !read.is_multiple_of(BLOCK_BYTES) => {
                    buffer = &mut buffer[read..];
                    break;
                }
                Ok(read) => (buffer, offset) = (&mut buffer[read..], offset + read as u64),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        buffer.fill(0);
        Ok(())
    }

    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        Ok(buffer.len()) == preadv2(&self.file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn write_durably_at(&self, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            match pwritev2(&self.file, &[IoSlice::new(bytes)], offset, ReadWriteFlags::DSYNC) {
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
        self.file.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        match rustix::io::retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), offset, len)) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => self.extend_with_zeros(offset + len),
            result => Ok(result?),
        }
    }

    fn advise(&self, advice: Advice, offset: u64, len: u64) {
        let _ = match advice {
            Advice::WriteBack => return self.start_write_back(offset, len),
            Advice::ReadAhead => fadvise(&self.file, offset, NonZeroU64::new(len), rustix::fs::Advice::WillNeed),
            Advice::Random => fadvise(&self.file, offset, NonZeroU64::new(len), rustix::fs::Advice::Random),
            Advice::Discard => {
                fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, len)
            }
        };
    }

    fn descriptor(&self) -> Option<Descriptor<'_>> {
        Some(Descriptor { fd: self.file.as_fd(), is_direct: self.is_direct })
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
        unsafe { libc::sync_file_range(self.file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn a_file_is_settled_only_once_no_direct_descriptor_is_left() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (direct, is_closing) = (Disk.open(file.path(), Open::Direct).unwrap(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(50));
                is_closing.store(true, SeqCst);
                drop(direct);
            });
            Disk.open(file.path(), Open::Settled).unwrap();
            assert!(is_closing.load(SeqCst));
        });
    }
}
