//! The password of the first user, kept in the data directory where only its owner can read it.

use std::fs::{self};
use std::io::{self};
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
        let file = folder.join(session::PASSWORD_FILE);
        match fs::read_to_string(&file) {
            Ok(text) if text.trim().is_empty() => bail!(CONFIG_FILE_ERROR, "the password file {file:?} is empty"),
            Ok(text) => Ok(Password { text: text.trim_end_matches(['\r', '\n']).to_owned(), file, is_new: false }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let text = server::random_token()?;
                base::write_private_file(&file, format!("{text}\n").as_bytes())
                    .map_err(|cause| Error::io(format_args!("write {file:?}"), &cause))?;
                Ok(Password { text, file, is_new: true })
            }
            Err(cause) => Err(Error::io(format_args!("read {file:?}"), &cause)),
        }
    }
}
