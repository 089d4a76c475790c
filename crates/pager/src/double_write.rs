//! The double-write file, which repairs torn pages. The method is InnoDB's doublewrite buffer. PostgreSQL puts full-page images
//! in the WAL instead, where every commit has to wait for them.
//!
//! A disk writes a sector whole, but not a page. After a power cut a page may be part old and part new, and redo cannot
//! be applied to that. So an image of the page is made durable here before the page is written in place (BP4):
//!
//! 1. Page 7, with LSN 100, is evicted. Its image is saved, and then it is written in place.
//! 2. It is changed at LSN 200, and evicted again. It has an image in this epoch, so none is saved. The power fails in
//!    mid-write.
//! 3. Redo reads page 7, and the checksum is wrong. [`BufferPool::exclusive_repaired`] puts the image in its place.
//! 4. The page now has LSN 100, so redo repeats the change at 200.
//!
//! An *epoch* runs from one checkpoint's sync to the next one's. Whatever was written before it began is synced by the
//! time that checkpoint counts, so recovery needs only the images of that epoch and later ones. Each epoch has a file: a
//! stamp, then for each image a checksum (4), its length (4), the file's identity (8), the page number (4), and the page
//! compressed with LZ4.
//!
//! Freeing a large file can stall the disk, and every commit with it, so a needless one is kept as the spare, and a later epoch
//! writes over it. A checksum depends on its epoch, so what is left of the old contents ends the file.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use base::codec::{Put, Reader};
use base::format::{Magic, STAMP_BYTES};
use base::{Error, Result, SqlState};
use vfs::{File, Open, Vfs};

use crate::writer::Copied;
use crate::{BufferPool, Durability, ExclusivePage, PAGE_BYTES, Page, PageFile, PageNo};

const MAGIC: Magic = Magic(b"TRUNKIMG");
const SPARE: &str = "spare";
const ENTRY_HEADER_BYTES: usize = 20;
const MAX_COMPRESSED_BYTES: usize = lz4_flex::block::get_maximum_output_size(PAGE_BYTES);
const MAX_RESERVE_BYTES: usize = 8 << 20;
/// The spare file is deleted once it is this many times larger than the last epoch's images.
const MAX_SPARE_EXCESS: u64 = 4;

pub(crate) struct DoubleWriteFile {
    vfs: Arc<dyn Vfs>,
    directory: PathBuf,
    epoch: u64,
    /// This epoch's file, once it is needed.
    file: Option<Arc<dyn File>>,
    len: u64,
    reserved: u64,
    /// The length that the last epoch reached.
    last_len: u64,
    /// For each file, a bit for each page that has an image in this epoch.
    saved: BTreeMap<u32, Vec<u64>>,
    entries: Vec<u8>,
}

fn path_of(directory: &Path, epoch: u64) -> PathBuf {
    directory.join(format!("{epoch:016X}"))
}

fn list_epochs(vfs: &dyn Vfs, directory: &Path) -> Result<Vec<u64>> {
    let names = runtime::blocking(|| vfs.list(directory)).map_err(|cause| failed("list", directory, &cause))?;
    Ok(names.iter().filter_map(|name| u64::from_str_radix(name, 16).ok()).collect())
}

fn failed(action: &str, directory: &Path, cause: &std::io::Error) -> Error {
    Error::io(format_args!("{action} page images in \"{}\"", directory.display()), cause)
}

impl DoubleWriteFile {
    pub fn open(vfs: Arc<dyn Vfs>, directory: PathBuf, first_needed: u64) -> Result<DoubleWriteFile> {
        let epoch = list_epochs(&*vfs, &directory)?.into_iter().fold(first_needed, u64::max) + 1;
        let (saved, entries) = Default::default();
        Ok(DoubleWriteFile { vfs, directory, epoch, file: None, len: 0, reserved: 0, last_len: 0, saved, entries })
    }

    pub fn begin_epoch(&mut self) -> u64 {
        self.last_len = std::mem::take(&mut self.len);
        self.file = None;
        self.reserved = 0;
        self.saved.clear();
        self.epoch += 1;
        self.epoch
    }

    pub fn forget(&mut self, file: u32) {
        self.saved.remove(&file);
    }

    /// Keeps room for a good part of the pool, so that frames can still be cleaned for readers when the disk fills.
    pub fn reserve_ahead(&mut self, frames: usize) -> Result<()> {
        let step = (frames * PAGE_BYTES).min(MAX_RESERVE_BYTES) as u64;
        if self.len + step / 2 > self.reserved {
            let file = self.file()?;
            runtime::blocking(|| file.reserve(self.len, step))
                .map_err(|cause| failed("save", &self.directory, &cause))?;
            self.reserved = self.len + step;
        }
        Ok(())
    }

    fn file(&mut self) -> Result<Arc<dyn File>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        let created = runtime::blocking(|| {
            let path = path_of(&self.directory, self.epoch);
            let is_reused = self.vfs.rename(&self.directory.join(SPARE), &path).is_ok();
            self.vfs.open(&path, if is_reused { Open::Existing } else { Open::Create })
        });
        let file = created.map_err(|cause| failed("save", &self.directory, &cause))?;
        if let Err(cause) = runtime::blocking(|| self.vfs.sync_directory(&self.directory)) {
            runtime::fatal(&failed("sync", &self.directory, &cause));
        }
        Ok(self.file.insert(file).clone())
    }

    /// Whether a page must get an image before it is written in place.
    pub fn needs_image(&self, file: &PageFile, page: PageNo) -> bool {
        let word = self.saved.get(&file.number).and_then(|bits| bits.get(page.0 as usize / 64));
        file.spec.durability == Durability::Logged
            && page.0 < file.fresh_from.load(SeqCst)
            && word.is_none_or(|word| word >> (page.0 % 64) & 1 == 0)
    }

    /// Makes durable the images that a batch needs before it is written in place, and counts them.
    pub fn save(&mut self, batch: &[Copied], copies: &[Page]) -> Result<u64> {
        let needed: Vec<_> =
            batch.iter().zip(copies).filter(|(copied, _)| self.needs_image(&copied.file, copied.page)).collect();
        if needed.is_empty() {
            return Ok(0);
        }
        let file = self.file()?;
        self.entries.clear();
        if self.len == 0 {
            self.entries.put(&MAGIC.stamp());
        }
        let mut compressed = [0; MAX_COMPRESSED_BYTES];
        for (copied, copy) in &needed {
            let len = lz4_flex::compress_into(&copy[..], &mut compressed).expect("the buffer fits the worst case");
            let start = self.entries.len();
            self.entries.put_u32(0);
            self.entries.put_u32(len as u32);
            self.entries.put_u64(copied.file.spec.identity);
            self.entries.put_u32(copied.page.0);
            self.entries.put(&compressed[..len]);
            let checksum = wal::checksum(&self.entries[start + 4..], self.epoch);
            self.entries[start..][..4].copy_from_slice(&checksum.to_le_bytes());
        }
        if let Err(cause) = runtime::blocking(|| file.write_durably_at(&self.entries, self.len)) {
            let error = failed("save", &self.directory, &cause);
            return if error.code == SqlState::DISK_FULL { Err(error) } else { runtime::fatal(&error) };
        }
        self.len += self.entries.len() as u64;
        for (Copied { file, page, .. }, _) in &needed {
            let (bits, word) = (self.saved.entry(file.number).or_default(), page.0 as usize / 64);
            bits.resize(bits.len().max(word + 1), 0);
            bits[word] |= 1 << (page.0 % 64);
        }
        Ok(needed.len() as u64)
    }
}

/// Recovery's access to the images. They are read only if some page turns out to be torn.
#[derive(Default)]
pub struct TornPageRepairs {
    /// The newest image of each page.
    index: Option<HashMap<(u64, PageNo), ImageLocation>>,
    pub repaired: u64,
}

struct ImageLocation {
    file: Arc<dyn File>,
    offset: u64,
    len: usize,
}

impl BufferPool {
    /// Latches a page for redo. A torn one is first replaced by its image.
    pub fn exclusive_repaired(
        &self,
        file: &Arc<PageFile>,
        page: PageNo,
        repairs: &mut TornPageRepairs,
    ) -> Result<ExclusivePage<'_>> {
        let damage = match self.exclusive(file, page) {
            Err(error) if error.code == SqlState::DATA_CORRUPTED => error,
            outcome => return outcome,
        };
        let index = match &mut repairs.index {
            Some(index) => index,
            absent => absent.insert(self.index_images()?),
        };
        let Some(location) = index.get(&(file.spec.identity, page)) else { return Err(damage) };
        let (mut compressed, mut image) = (vec![0; location.len], [0; PAGE_BYTES]);
        runtime::blocking(|| location.file.read_at(&mut compressed, location.offset))
            .map_err(|cause| failed("read", &self.options.double_write_directory, &cause))?;
        if lz4_flex::decompress_into(&compressed, &mut image).is_err() || !file.verifies(page, &image) {
            return Err(damage);
        }
        repairs.repaired += 1;
        let mut latched = self.create(file, page)?;
        *latched.edit() = image;
        Ok(latched)
    }

    fn index_images(&self) -> Result<HashMap<(u64, PageNo), ImageLocation>> {
        let directory = &self.options.double_write_directory;
        let mut index = HashMap::new();
        for epoch in list_epochs(&*self.vfs, directory)?.into_iter().filter(|&epoch| epoch >= self.options.image_epoch)
        {
            let scanned = runtime::blocking(|| {
                let file = self.vfs.open(&path_of(directory, epoch), Open::Existing)?;
                let (mut offset, mut entry) = (STAMP_BYTES as u64, [0; ENTRY_HEADER_BYTES + MAX_COMPRESSED_BYTES]);
                // An unfinished batch ends the file, and nothing was written in place on the strength of it.
                while let Some((key, len)) = file.read_at(&mut entry, offset).map(|()| parse_entry(&entry, epoch))? {
                    offset += (ENTRY_HEADER_BYTES + len) as u64;
                    index.insert(key, ImageLocation { file: file.clone(), offset: offset - len as u64, len });
                }
                Ok(())
            });
            scanned.map_err(|cause| failed("read", directory, &cause))?;
        }
        Ok(index)
    }

    /// Gives up the images that a completed checkpoint has made needless. The spare goes too if it is far larger than
    /// an epoch now needs.
    pub fn remove_images_before(&self, epoch: u64) {
        let directory = &self.options.double_write_directory;
        let last_len = self.writer.lock().images.last_len;
        let epochs = list_epochs(&*self.vfs, directory).unwrap_or_default();
        let spare = directory.join(SPARE);
        // Any that stay behind go with the next checkpoint.
        runtime::blocking(|| {
            for old in epochs.into_iter().filter(|&old| old < epoch) {
                // A file from before a crash may be a second name of another, so only one of this run becomes the spare.
                let path = path_of(directory, old);
                let is_of_this_run = old + 1 == epoch && last_len > 0;
                let _ = if is_of_this_run { self.vfs.rename(&path, &spare) } else { self.vfs.remove(&path) };
            }
            let size = self.vfs.open(&spare, Open::Existing).and_then(|file| file.size());
            if size.is_ok_and(|size| size > MAX_SPARE_EXCESS * last_len.max(MAX_RESERVE_BYTES as u64)) {
                let _ = self.vfs.remove(&spare);
            }
        });
    }
}

fn parse_entry(entry: &[u8], epoch: u64) -> Option<((u64, PageNo), usize)> {
    let mut reader = Reader::new(entry);
    let (checksum, len) = (reader.u32().ok()?, reader.u32().ok()? as usize);
    let key = (reader.u64().ok()?, PageNo(reader.u32().ok()?));
    (checksum == wal::checksum(entry.get(4..ENTRY_HEADER_BYTES + len)?, epoch)).then_some((key, len))
}
