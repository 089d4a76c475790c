//! A backup repository: named pieces, compressed and checksummed, in whichever store keeps them.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use base::{Error, Result, bail, error};
use indicatif::{ProgressBar, ProgressStyle};

use crate::directory_store::DirectoryStore;

const MAX_PIECE_BYTES: u64 = 1 << 30;

pub trait Store: Send + Sync {
    /// Stores a piece durably, and whole or not at all. Unless it `may_replace`, it is a conditional write, which fails
    /// with `AlreadyExists`.
    fn put(&self, name: &str, bytes: Vec<u8>, may_replace: bool) -> io::Result<()>;
    fn get(&self, name: &str) -> io::Result<Vec<u8>>;
    /// The names of all pieces beneath a directory, with their sizes.
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>>;
    fn delete(&self, name: &str) -> io::Result<()>;
    /// How many requests at once it takes to keep the store busy.
    fn parallel_requests(&self) -> usize;
}

pub struct Repository {
    name: String,
    store: Box<dyn Store>,
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Repository {
    /// `s3://bucket/prefix`, or a directory. A relative one starts at `base`, which is absolute.
    pub fn open(repository: &str, base: &Path) -> Result<Repository> {
        match repository.split_once("://") {
            None if repository.is_empty() => bail!(INVALID_PARAMETER_VALUE, "the place of the backups is empty"),
            None if repository.to_ascii_lowercase().starts_with("s3:") => {
                bail!(INVALID_PARAMETER_VALUE, "a place in an object store looks like s3://bucket/prefix")
            }
            None => {
                let directory = PathBuf::from_iter(base.join(repository).components());
                Ok(Repository::in_store(directory.display().to_string(), Box::new(DirectoryStore(directory))))
            }
            #[cfg(feature = "s3")]
            Some(("s3", path)) => {
                Ok(Repository::in_store(repository.into(), Box::new(crate::s3_store::S3Store::open(path)?)))
            }
            Some((scheme, _)) => Err(Error::unsupported(format_args!("a place at {scheme}://"))),
        }
    }

    pub fn in_store(name: String, store: Box<dyn Store>) -> Repository {
        Repository { name, store }
    }

    pub(crate) fn parallel_requests(&self) -> usize {
        self.store.parallel_requests()
    }

    pub(crate) fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.seal_and_put(name, bytes, true).map_err(|cause| self.failed("store", name, &cause))
    }

    /// Stores a new piece. False if there is such a piece already.
    pub(crate) fn create(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        match self.seal_and_put(name, bytes, false) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            stored => stored.map(|()| true).map_err(|cause| self.failed("store", name, &cause)),
        }
    }

    fn seal_and_put(&self, name: &str, bytes: &[u8], may_replace: bool) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        encoder.write_all(bytes)?;
        encoder.write_all(name.as_bytes())?;
        self.store.put(name, encoder.finish()?, may_replace)
    }

    fn failed(&self, action: &str, name: &str, cause: &io::Error) -> Error {
        Error::io(format_args!("{action} {name} in \"{self}\""), cause)
    }

    pub(crate) fn get_text(&self, name: &str) -> Result<String> {
        String::from_utf8(self.get(name)?).map_err(|_| crate::inventory::malformed(name))
    }

    pub(crate) fn get(&self, name: &str) -> Result<Vec<u8>> {
        let sealed = self.store.get(name).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => error!(UNDEFINED_FILE, "{name} is missing"),
            _ => self.failed("fetch", name, &cause),
        })?;
        let mut bytes = Vec::new();
        match zstd::Decoder::with_buffer(&sealed[..])
            .and_then(|decoder| decoder.take(MAX_PIECE_BYTES).read_to_end(&mut bytes))
        {
            Ok(len) if bytes.ends_with(name.as_bytes()) => bytes.truncate(len - name.len()),
            Ok(_) => return Err(Error::corrupted(format!("{name} is damaged: it holds something else"))),
            Err(cause) => return Err(Error::corrupted(format!("{name} is damaged: {cause}"))),
        }
        Ok(bytes)
    }

    /// The pieces beneath a directory, with their sizes, in the order of their names.
    pub(crate) fn list(&self, directory: &str) -> Result<Vec<(String, u64)>> {
        let mut pieces = self.store.list(directory).map_err(|cause| self.failed("list", directory, &cause))?;
        pieces.sort();
        Ok(pieces)
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        self.store.delete(name).map_err(|cause| self.failed("delete", name, &cause))
    }
}

/// A progress bar, which shows only on a terminal.
pub(crate) fn progress(what: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}").expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear)
}
