//! A copy-on-write overlay: the real disk as it would be after some writes, which go to a nameless temporary file instead.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use vfs::{Advice, BLOCK_BYTES, Disk, File, Open, Vfs};

const BLOCK: u64 = BLOCK_BYTES as u64;

pub(crate) struct Overlay {
    spill: Arc<Spill>,
    /// The names that have been touched. `None` is one that is gone.
    names: Mutex<BTreeMap<PathBuf, Option<Arc<Node>>>>,
}

struct Spill {
    file: fs::File,
    end: AtomicU64,
}

#[derive(Default)]
struct Node {
    /// The real file underneath.
    original: Option<PathBuf>,
    size: AtomicU64,
    /// For each block that has been written, its offset in the spill file.
    blocks: Mutex<HashMap<u64, u64>>,
}

struct Handle {
    node: Arc<Node>,
    original: Option<fs::File>,
    spill: Arc<Spill>,
}

impl Overlay {
    pub fn new() -> io::Result<Overlay> {
        let spill = Spill { file: tempfile::tempfile()?, end: AtomicU64::new(0) };
        Ok(Overlay { spill: Arc::new(spill), names: Mutex::default() })
    }

    fn find(&self, path: &Path) -> io::Result<Arc<Node>> {
        let mut names = self.names.lock();
        if !names.contains_key(path) {
            let node = Node { original: Some(path.into()), size: fs::metadata(path)?.len().into(), ..Node::default() };
            names.insert(path.into(), Some(Arc::new(node)));
        }
        names[path].clone().ok_or(ErrorKind::NotFound.into())
    }
}

impl Vfs for Overlay {
    fn open(&self, path: &Path, how: Open) -> io::Result<Arc<dyn File>> {
        if how == Open::Create {
            self.names.lock().insert(path.into(), Some(Arc::default()));
        }
        let node = self.find(path)?;
        let original = node.original.as_ref().map(fs::File::open).transpose()?;
        Ok(Arc::new(Handle { node, original, spill: self.spill.clone() }))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.find(path)?;
        self.names.lock().insert(path.into(), None);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.find(from)?;
        self.names.lock().extend([(from.into(), None), (to.into(), Some(node))]);
        Ok(())
    }

    /// Recovery only asks for directories that exist.
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::metadata(path).map(drop)
    }

    fn remove_directory(&self, _: &Path) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut listed = BTreeSet::from_iter(Disk.list(folder)?);
        for (path, node) in self.names.lock().iter().filter(|(path, _)| path.parent() == Some(folder)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if node.is_some() {
                listed.insert(name)
            } else {
                listed.remove(&name)
            };
        }
        Ok(listed.into_iter().collect())
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    vfs::forward_vfs!(Disk: lock_directory, open_file_limit);
}

/// Cuts a stretch of a file at the blocks' ends: each piece's block, offset in the block, and range in the stretch.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, u64, Range<usize>)> {
    let end = offset + len as u64;
    (offset / BLOCK..end.div_ceil(BLOCK)).map(move |block| {
        let (from, to) = (offset.max(block * BLOCK), end.min((block + 1) * BLOCK));
        (block, from % BLOCK, (from - offset) as usize..(to - offset) as usize)
    })
}

impl Handle {
    fn read_original(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        buffer.fill(0);
        match self.original.as_ref().map(|file| file.read_exact_at(buffer, offset)) {
            Some(Err(cause)) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Ok(()),
        }
    }
}

impl File for Handle {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_original(buffer, offset)?;
        let blocks = self.node.blocks.lock();
        pieces(offset, buffer.len()).try_for_each(|(block, within, range)| match blocks.get(&block) {
            Some(place) => self.spill.file.read_exact_at(&mut buffer[range], place + within),
            None => Ok(()),
        })
    }

    /// No worker is waiting, so it need not matter whether this blocks.
    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.read_at(buffer, offset).is_ok()
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut blocks = self.node.blocks.lock();
        for (block, within, range) in pieces(offset, bytes.len()) {
            let is_new = !blocks.contains_key(&block);
            let place = *blocks.entry(block).or_insert_with(|| self.spill.end.fetch_add(BLOCK, Relaxed));
            if is_new && range.len() < BLOCK_BYTES {
                let mut old = [0; BLOCK_BYTES];
                self.read_original(&mut old, block * BLOCK)?;
                self.spill.file.write_all_at(&old, place)?;
            }
            self.spill.file.write_all_at(&bytes[range], place + within)?;
        }
        self.reserve(offset, bytes.len() as u64)
    }

    fn write_durably_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.node.size.load(Relaxed))
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        self.node.size.fetch_max(offset + len, Relaxed);
        Ok(())
    }

    fn advise(&self, _: Advice, _: u64, _: u64) {}
}
