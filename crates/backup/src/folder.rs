//! Pieces as files. It is not `object_store`'s kind, which neither syncs them nor keeps them private.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::place::Store;

pub(crate) struct Folder(pub PathBuf);

fn create_durably(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| File::open(parent)?.sync_all())
}

impl Store for Folder {
    fn put(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let path = std::path::absolute(self.0.join(name))?;
        path.parent().map_or(Ok(()), create_durably).and_then(|()| base::write_private_file(&path, &bytes))
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let mut pieces = Vec::new();
        let entries = match fs::read_dir(self.0.join(folder)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(pieces),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = format!("{folder}/{}", entry.file_name().display());
            match entry.metadata() {
                Ok(facts) if facts.is_dir() => pieces.extend(self.list(&name)?),
                // A draft has got its name meanwhile.
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                facts => pieces.push((name, facts?.len())),
            }
        }
        Ok(pieces)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path)?;
        // It goes only with its last piece.
        let _ = path.parent().map(fs::remove_dir);
        Ok(())
    }
}
