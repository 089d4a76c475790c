//! Small files that only their owner may read.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// A crash leaves the old contents or the new, whole.
pub fn write_private_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (path, draft) = (std::path::absolute(path)?, path.with_added_extension("new"));
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents).and_then(|()| file.sync_all())?;
    fs::rename(draft, &path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
