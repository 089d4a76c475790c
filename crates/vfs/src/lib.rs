//! Files behind a trait: [`Disk`] is the real one, and [`SimDisk`] loses whatever a real one may.
//!
//! Every call but [`File::read_if_cached`] may block its thread. A [`Request`] describes a read or a write for the runtime to
//! carry out, so that many can be in flight.

mod disk;
mod forward;
mod request;
mod sim;
mod throwaway;

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub use disk::Disk;
pub use request::{Request, Transfer};
pub use sim::{Fault, SimDisk};
pub use throwaway::Throwaway;

/// The alignment of the memory, offset and length of a direct read or write.
pub const BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Existing,
    /// Empties the file if it exists. Only its owner can read it.
    Create,
    /// An existing file, for reads and writes of whole [`Blocks`] past the operating system's cache, where it allows that.
    Direct,
    /// An existing file, once the direct writes of every earlier process have ended. They can outlive a kill.
    Settled,
}

pub trait Vfs: Send + Sync {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// With any missing parents.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    fn remove_directory(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Makes the directory's creations, removals and renames durable.
    fn sync_directory(&self, folder: &Path) -> io::Result<()>;
    /// Excludes other processes from a directory until the result is dropped. `WouldBlock` if one has it.
    fn lock_directory(&self, folder: &Path) -> io::Result<Box<dyn Send + Sync>>;
    /// How many files the process may have open.
    fn open_file_limit(&self) -> usize;
}

pub trait File: Send + Sync {
    /// Fills the buffer, with zeros past the file's end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Fills the buffer only if that needs no waiting.
    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes these bytes durable, and promises nothing about the file's other writes.
    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// After a failure the unsynced writes may be gone for good, although reads still show them.
    fn sync(&self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    /// Sets disk space aside for a range, and extends the file over it.
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()>;
    fn advise(&self, advice: Advice, offset: u64, len: u64);
    /// `None` for a file that only these methods may touch.
    fn descriptor(&self) -> Option<Descriptor<'_>> {
        None
    }
}

/// What the kernel needs to carry out a [`Request`] by itself.
#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    pub fd: BorrowedFd<'a>,
    pub is_direct: bool,
}

/// Hints about a range, which may be ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Start writing it to the disk, so that a later sync has little left to do.
    WriteBack,
    ReadAhead,
    /// Read no more than is asked for.
    Random,
    /// Its contents are dead: free the disk space.
    Discard,
}

/// A zeroed buffer whose start is aligned for direct I/O.
pub struct Blocks {
    bytes: Vec<u8>,
    start: usize,
}

impl Blocks {
    pub fn new(len: usize) -> Blocks {
        let mut bytes = vec![0; len + BLOCK_BYTES];
        let start = bytes.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
        bytes.truncate(start + len);
        Blocks { bytes, start }
    }
}

impl Deref for Blocks {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Blocks {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
