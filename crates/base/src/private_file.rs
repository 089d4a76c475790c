//! Files and directories that only their owner may use.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// A crash leaves the old contents or the new, whole.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (path, draft) = (std::path::absolute(path)?, path.with_added_extension("new"));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents).and_then(|()| file.sync_all())?;
    fs::rename(draft, &path)?;
    path.parent().map_or(Ok(()), sync_directory)
}

/// Makes a directory's names durable. Some network file systems do that by themselves, and refuse the call.
pub fn sync_directory(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}

/// Tells a directory from its copies. It outlasts a rename and a reboot, so a copy of the whole disk has it too.
pub fn fingerprint(folder: &Path) -> io::Result<String> {
    let facts = folder.metadata()?;
    let born = facts.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!("{}-{}", facts.ino(), born.unwrap_or_default().as_nanos()))
}

/// Tells the disk that a directory is on from a copy of that disk, here or on another machine. A reboot changes it.
pub fn mount_id(folder: &Path) -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Ok(format!("{}-{}", boot.trim(), folder.metadata()?.dev()))
}
