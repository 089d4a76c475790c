//! Named pieces, compressed and checksummed, wherever they are kept.

use std::io::{self, Read, Write};

use base::{Error, Result, bail, error};
use indicatif::{ProgressBar, ProgressStyle};

use crate::folder::Folder;

/// Enough to keep a distant store busy.
pub(crate) const THREADS: usize = 4;
const MAX_PIECE_BYTES: u64 = 1 << 30;

pub(crate) trait Store: Send + Sync {
    /// Durably, and whole or not at all.
    fn put(&self, name: &str, bytes: Vec<u8>) -> io::Result<()>;
    fn get(&self, name: &str) -> io::Result<Vec<u8>>;
    /// The names of all pieces beneath a folder, with their sizes.
    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>>;
    fn delete(&self, name: &str) -> io::Result<()>;
}

pub struct Place(Box<dyn Store>);

impl Place {
    /// A folder, or `s3://bucket/prefix`.
    pub fn open(place: &str) -> Result<Place> {
        Ok(Place(match place.split_once("://") {
            None if place.is_empty() => bail!(INVALID_PARAMETER_VALUE, "the place of the backups is empty"),
            None => Box::new(Folder(place.into())),
            #[cfg(feature = "s3")]
            Some(("s3", path)) => Box::new(crate::bucket::Bucket::open(path)?),
            Some((scheme, _)) => return Err(Error::unsupported(format_args!("a place at {scheme}://"))),
        }))
    }

    pub(crate) fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let seal = || {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            encoder.include_checksum(true)?;
            encoder.write_all(bytes).and_then(|()| encoder.write_all(name.as_bytes()))?;
            encoder.finish()
        };
        seal()
            .and_then(|sealed| self.0.put(name, sealed))
            .map_err(|cause| Error::io(format_args!("store {name}"), &cause))
    }

    pub(crate) fn get(&self, name: &str) -> Result<Vec<u8>> {
        let sealed = self.0.get(name).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => error!(UNDEFINED_FILE, "{name} is missing"),
            _ => Error::io(format_args!("fetch {name}"), &cause),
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

    /// In the order of their names.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let mut pieces = self.0.list(folder).map_err(|cause| Error::io(format_args!("list {folder}"), &cause))?;
        pieces.sort();
        Ok(pieces)
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        self.0.delete(name).map_err(|cause| Error::io(format_args!("delete {name}"), &cause))
    }
}

/// It shows only on a terminal.
pub(crate) fn progress(what: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}").expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear)
}
