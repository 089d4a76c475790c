//! The stamp that opens every file: what it is, and the version of its format.

use crate::{Error, Result, bail};

/// The format that this release writes. It reads every earlier one too.
pub const VERSION: u8 = 2;
pub const STAMP_BYTES: usize = 12;

/// A kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Magic(pub &'static [u8; 8]);

impl Magic {
    pub fn stamp(self) -> [u8; STAMP_BYTES] {
        self.stamp_of(VERSION)
    }

    /// For a file that keeps the format in which it was made.
    pub fn stamp_of(self, version: u8) -> [u8; STAMP_BYTES] {
        let mut stamp = [0; STAMP_BYTES];
        stamp[..8].copy_from_slice(self.0);
        stamp[8..].copy_from_slice(&u32::from(version).to_le_bytes());
        stamp
    }

    /// Checks the stamp at the start of `bytes`, which come from `file`, and returns what follows it.
    pub fn check(self, bytes: &[u8], file: impl std::fmt::Display) -> Result<&[u8]> {
        let Some((version, rest)) = bytes.strip_prefix(self.0).and_then(<[u8]>::split_first_chunk) else {
            return Err(Error::corrupted(format!("file \"{file}\" is damaged or not Trunkline's")));
        };
        require_known(u32::from_le_bytes(*version).into(), format_args!("file \"{file}\""))?;
        Ok(rest)
    }
}

/// Refuses what a later release has stored.
pub fn require_known(version: u64, what: impl std::fmt::Display) -> Result<()> {
    if !(1..=VERSION.into()).contains(&version) {
        bail!(FEATURE_NOT_SUPPORTED, "{what} has format version {version}, and this release reads up to {VERSION}");
    }
    Ok(())
}
