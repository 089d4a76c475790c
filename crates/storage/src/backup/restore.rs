//! Point-in-time recovery (PITR): puts a data directory together from a backup and archived WAL. Its control file comes last,
//! so one that is unfinished never starts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base::codec::Reader;
use base::{Error, Lsn, Oid, Result, TreeId, bail};
use pager::PAGE_BYTES;
use vfs::{Open, Vfs};

use crate::backup::{Marker, UNDO_FILE, WalPiece};
use crate::btree::registry::{directory_in, tree_directories};
use crate::data_directory::{DataDirectory, LOST_AND_FOUND, UNDO};
use crate::recovery::control_file::{Control, TimelineBranch};
use crate::recovery::wal_record::{Record, RecordKind};

/// Where the tablespaces go, since their old places may be in use or gone.
const TABLESPACES: &str = "tablespaces";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecoveryTarget {
    Latest,
    /// The last commit at or before so many microseconds since 1970.
    Time(u64),
    Point(String),
}

/// Reads a backup's WAL, and then the archive's, in search of a target. It checks each record on the way.
pub struct WalScan {
    stream: wal::Stream,
    /// The pages may be as new as this, so no restore can stop earlier.
    backup_end: Lsn,
    target: RecoveryTarget,
    tablespaces: Vec<Oid>,
    /// The end of the last record before the target.
    pub end: Lsn,
    pub has_found_target: bool,
    pub last_commit_micros: Option<u64>,
}

impl WalScan {
    pub fn new(control: &[u8], backup_end: Lsn, target: RecoveryTarget) -> Result<WalScan> {
        let control = Control::decode(control, "control".as_ref())?;
        Ok(WalScan {
            stream: wal::Stream::new(control.identity, control.undo_start, control.first_generation),
            backup_end,
            target,
            tablespaces: Vec::new(),
            end: control.undo_start,
            has_found_target: false,
            last_commit_micros: None,
        })
    }

    /// Where the next piece must begin.
    pub fn next_lsn(&self) -> Lsn {
        self.stream.end()
    }

    pub fn push(&mut self, piece: &WalPiece) -> Result<()> {
        assert_eq!(piece.start, self.next_lsn(), "the pieces of a log come in order");
        self.stream.push(&piece.bytes);
        while !self.has_found_target
            && let Some(wal::Record { start, end, payload }) = self.stream.next_record()?
        {
            let Record { kind, undo, .. } = Record::decode(payload)?.0;
            let time = (kind == RecordKind::Commit).then(|| Reader::new(undo).u64()).transpose()?;
            let mark = (kind == RecordKind::Marker).then(|| Marker::decode(undo)).transpose()?;
            let is_target = match (&self.target, &mark) {
                (RecoveryTarget::Point(wanted), Some(Marker::Point(name))) => name == wanted,
                (RecoveryTarget::Time(limit), _) => time > Some(*limit),
                _ => false,
            };
            if is_target && start >= self.backup_end {
                self.has_found_target = true;
                break;
            }
            if let Some(Marker::Tablespace(oid)) = mark {
                self.tablespaces.push(oid);
            }
            self.end = end;
            self.last_commit_micros = self.last_commit_micros.max(time);
        }
        Ok(())
    }
}

pub struct Restoration {
    directory: DataDirectory,
    control: Control,
    /// The file of each tree that has pages in the backup.
    files: BTreeMap<TreeId, PathBuf>,
}

impl Restoration {
    /// Creates the directory, or makes sure that it is empty. `root` must be absolute.
    pub fn prepare(vfs: Arc<dyn Vfs>, root: &Path) -> Result<()> {
        let directory = DataDirectory { vfs, root: root.into() };
        directory.create_directory(root)?;
        if directory.list(root)?.iter().any(|name| name != LOST_AND_FOUND) {
            bail!(DUPLICATE_FILE, "\"{}\" is not empty, and a restore overwrites nothing", root.display());
        }
        Ok(())
    }

    /// Empties a prepared directory again.
    pub fn discard(vfs: Arc<dyn Vfs>, root: &Path) -> Result<()> {
        let directory = DataDirectory { vfs, root: root.into() };
        for name in directory.list(root)?.iter().filter(|&name| name != LOST_AND_FOUND) {
            directory.call("remove", &directory.path(name), remove_all)?;
        }
        Ok(())
    }

    /// The directory must have been prepared.
    pub fn begin(vfs: Arc<dyn Vfs>, root: &Path, control: &[u8]) -> Result<Restoration> {
        let control = Control { is_clean: false, archived: None, ..Control::decode(control, "control".as_ref())? };
        let mut restoration =
            Restoration { directory: DataDirectory { vfs, root: root.into() }, control, files: BTreeMap::new() };
        restoration.directory.create_subdirectories()?;
        restoration.control.tablespaces.clone().into_keys().try_for_each(|oid| restoration.add_tablespace(oid))?;
        let Restoration { directory, control, files } = &mut restoration;
        let directories = tree_directories(directory, control);
        for tree in control.trees.iter().filter(|tree| tree.options.logged && tree.pages > 0) {
            let home = directories
                .get(&tree.options.tablespace)
                .ok_or_else(|| Error::corrupted("a tree has no tablespace"))?;
            files.insert(tree.id, home.join(tree.id.to_string()));
        }
        if control.undo_pages().next().is_some() {
            files.insert(UNDO_FILE, directory.path(UNDO));
        }
        for path in files.values() {
            directory.call("create file", path, |vfs, path| vfs.open(path, Open::Create).map(drop))?;
        }
        Ok(restoration)
    }

    fn add_tablespace(&mut self, oid: Oid) -> Result<()> {
        let all = self.directory.path(TABLESPACES);
        let location = self.directory.path(TABLESPACES).join(oid.to_string());
        self.directory.create_directory(&directory_in(&location, self.control.identity))?;
        self.directory.sync_directory(&location);
        self.directory.sync_directory(&all);
        self.control.tablespaces.insert(oid, location);
        Ok(())
    }

    pub fn add_wal(&self, piece: &WalPiece) -> Result<()> {
        self.control.wal_directory(&self.directory).write(piece.start, &piece.bytes)
    }

    /// Takes what [`Backup::next_pages`](crate::Backup::next_pages) gave.
    pub fn add_pages(&self, runs: &[u8]) -> Result<()> {
        let mut reader = Reader::new(runs);
        while !reader.is_empty() {
            let tree = TreeId(reader.varint()?);
            let first = reader.varint_as::<u32>()?;
            let count = reader.varint_as::<u32>()?;
            let pages = reader.bytes(count as usize * PAGE_BYTES)?;
            let offset = u64::from(first) * PAGE_BYTES as u64;
            let path =
                self.files.get(&tree).ok_or_else(|| Error::corrupted(format!("the backup has no tree {tree}")))?;
            self.directory
                .call("write file", path, |vfs, path| vfs.open(path, Open::Existing)?.write_at(pages, offset))?;
        }
        Ok(())
    }

    pub fn add_file(&self, name: &str, contents: &[u8]) -> Result<()> {
        self.directory.replace_file(name, contents)
    }

    /// Ends the WAL where the scan has stopped, which is on the timeline `parent`. The next start recovers the directory, and
    /// goes on in `timeline`.
    pub fn finish(mut self, scan: &WalScan, parent: u64, timeline: u64, backup_micros: u64) -> Result<()> {
        assert!(scan.end >= scan.backup_end, "the pages are ahead of the log");
        scan.tablespaces.iter().try_for_each(|&oid| self.add_tablespace(oid))?;
        self.control.wal_directory(&self.directory).cut(scan.end)?;
        for path in self.files.values() {
            self.directory.call("sync file", path, |vfs, path| vfs.open(path, Open::Existing)?.sync())?;
        }
        for path in tree_directories(&self.directory, &self.control).values() {
            self.directory.sync_directory(path);
        }
        self.directory.sync_directory(&self.directory.root);
        let control = Control {
            timeline,
            branch: Some(TimelineBranch { parent, at: scan.end }),
            generation: scan.stream.generation().wrapping_add(1),
            last_backup_micros: Some(backup_micros),
            has_archive_gap: false,
            ..self.control
        };
        control.write(&self.directory)
    }
}

fn remove_all(vfs: &dyn Vfs, path: &Path) -> io::Result<()> {
    vfs.remove(path).or_else(|_| {
        vfs.list(path)?.iter().try_for_each(|name| remove_all(vfs, &path.join(name)))?;
        vfs.remove_directory(path)
    })
}
