//! Who may own and change a data directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use base::{Error, Result, error};

/// Fails unless the directory is new, or only this process's user can change it. It is no part of the API.
#[doc(hidden)]
pub fn require_own_folder(folder: &Path) -> Result<()> {
    // If it cannot be looked at, opening it says why.
    let Ok(facts) = folder.metadata() else { return Ok(()) };
    let (name, owner) = (folder.display(), facts.uid());
    let is_empty = fs::read_dir(folder).is_ok_and(|entries| entries.flatten().all(|it| it.file_name() == "lost+found"));
    if owner != rustix::process::geteuid().as_raw() {
        let error = error!(INSUFFICIENT_PRIVILEGE, "data folder \"{name}\" belongs to another user, number {owner}");
        Err(error.hint("Run this as that user, who could not read the files that it would make."))
    } else if facts.mode() & 0o022 == 0 {
        Ok(())
    } else if is_empty {
        fs::set_permissions(folder, Permissions::from_mode(0o700))
            .map_err(|cause| Error::io(format_args!("make \"{name}\" private"), &cause))
    } else {
        Err(error!(INSUFFICIENT_PRIVILEGE, "others can write to the data folder \"{name}\": give it the mode 0700"))
    }
}
