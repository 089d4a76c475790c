//! The password of the first user, kept in the data folder where only its owner can read it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base::{Error, Result, bail};

pub struct Password {
    pub text: String,
    pub file: PathBuf,
    /// Whether this start made it.
    pub is_new: bool,
}

impl Password {
    pub(crate) fn load_or_create(folder: &Path) -> Result<Password> {
        let file = folder.join("password");
        match fs::read_to_string(&file) {
            Ok(text) if text.trim().is_empty() => bail!(CONFIG_FILE_ERROR, "the password file {file:?} is empty"),
            Ok(text) => Ok(Password { text: text.trim_end_matches(['\r', '\n']).to_owned(), file, is_new: false }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let text = server::random_token()?;
                store(&text, &file, folder).map_err(|cause| Error::io(format_args!("write {file:?}"), &cause))?;
                Ok(Password { text, file, is_new: true })
            }
            Err(cause) => Err(Error::io(format_args!("read {file:?}"), &cause)),
        }
    }
}

/// A crash leaves the whole file or none.
fn store(text: &str, path: &Path, folder: &Path) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{text}")?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(folder)?.sync_all()
}
