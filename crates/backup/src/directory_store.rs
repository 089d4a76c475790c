//! A repository in a local directory. It does not use `object_store`'s, which neither syncs files nor keeps them private.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::repository::Store;

/// Ends the name of a piece that is still being written.
pub(crate) const DRAFT: &str = ".new";

/// The path is absolute.
pub(crate) struct DirectoryStore(pub PathBuf);

impl DirectoryStore {
    /// Creates a directory. The repository itself is created too, but nothing above it: that is more likely a slip, or a
    /// disk that is not mounted.
    fn create(&self, directory: &Path) -> io::Result<()> {
        if directory.is_dir() {
            return Ok(());
        }
        let parent = directory.parent().expect("the root is there");
        if directory != self.0 {
            self.create(parent)?;
        } else if !parent.is_dir() {
            return Err(io::Error::new(ErrorKind::NotFound, format!("there is no folder \"{}\"", parent.display())));
        }
        match DirBuilder::new().mode(0o700).create(directory) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
            _ => base::sync_directory(parent),
        }
    }

    fn refuse_root(&self) -> io::Result<()> {
        match self.0.metadata() {
            Ok(facts) if facts.uid() != 0 && rustix::process::geteuid().is_root() => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!(
                    "the place belongs to user {}, who could not read root's files: run this as that user",
                    facts.uid()
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl Store for DirectoryStore {
    fn put(&self, name: &str, bytes: Vec<u8>, may_replace: bool) -> io::Result<()> {
        let path = self.0.join(name);
        let (directory, file) = path.parent().zip(path.file_name()).expect("a piece has a folder and a name");
        self.refuse_root()?;
        self.create(directory)?;
        let mut draft = tempfile::Builder::new().prefix(file).suffix(DRAFT).tempfile_in(directory)?;
        draft.write_all(&bytes)?;
        draft.as_file().sync_all()?;
        if may_replace { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
        base::sync_directory(directory)
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let mut pieces = Vec::new();
        let entries = match fs::read_dir(self.0.join(directory)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(pieces),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = format!("{directory}/{}", entry.file_name().display());
            match entry.metadata() {
                Ok(facts) if facts.is_dir() => pieces.extend(self.list(&name)?),
                // A draft has been renamed since it was listed.
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                facts => pieces.push((name, facts?.len())),
            }
        }
        Ok(pieces)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path)?;
        // Removing the directory succeeds only after its last piece.
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }

    fn parallel_requests(&self) -> usize {
        4
    }
}
