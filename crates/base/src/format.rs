//! The stamp that opens every file: what it is, and the version of its format.

use crate::{Error, Result, error};

/// The version of all files in a data folder.
pub const VERSION: u32 = 1;
pub const STAMP_BYTES: usize = 12;

/// A kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Magic(pub &'static [u8; 8]);

impl Magic {
    pub fn stamp(self) -> [u8; STAMP_BYTES] {
        let mut stamp = [0; STAMP_BYTES];
        stamp[..8].copy_from_slice(self.0);
        stamp[8..].copy_from_slice(&VERSION.to_le_bytes());
        stamp
    }

    /// Checks the stamp at the start of `bytes`, which come from `file`, and returns what follows it.
    pub fn check(self, bytes: &[u8], file: impl std::fmt::Display) -> Result<&[u8]> {
        let Some((version, rest)) = bytes.strip_prefix(self.0).and_then(<[u8]>::split_first_chunk) else {
            return Err(Error::corrupted(format!("file \"{file}\" is damaged or not Trunkline's")));
        };
        match u32::from_le_bytes(*version) {
            VERSION => Ok(rest),
            other => Err(error!(
                FEATURE_NOT_SUPPORTED,
                "file \"{file}\" has format version {other}, and this release reads version {VERSION}"
            )),
        }
    }
}
