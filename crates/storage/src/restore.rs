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

use crate::backup::{LogPiece, Mark};
use crate::control::{Branch, Control};
use crate::folder::{Folder, LOST_AND_FOUND};
use crate::forest::{folder_in, tree_folders};
use crate::record::{Record, RecordKind};

/// Where the tablespaces go, since their old places may be in use or gone.
const TABLESPACES: &str = "tablespaces";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Latest,
    /// The last commit at or before so many microseconds since 1970.
    Time(u64),
    Point(String),
}

/// Reads a backup's log, and then the archive's, in search of a target. It checks each record on the way.
pub struct LogScan {
    stream: wal::Stream,
    /// The pages may be as new as this, so no restore can stop earlier.
    backup_end: Lsn,
    target: Target,
    tablespaces: Vec<Oid>,
    /// The end of the last record before the target.
    pub end: Lsn,
    pub has_found_target: bool,
    pub last_commit_micros: Option<u64>,
}

impl LogScan {
    pub fn new(control: &[u8], backup_end: Lsn, target: Target) -> Result<LogScan> {
        let control = Control::decode(control, "control".as_ref())?;
        Ok(LogScan {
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

    pub fn push(&mut self, piece: &LogPiece) -> Result<()> {
        assert_eq!(piece.start, self.next_lsn(), "the pieces of a log come in order");
        self.stream.push(&piece.bytes);
        while !self.has_found_target
            && let Some(wal::Record { start, end, payload }) = self.stream.next_record()?
        {
            let Record { kind, undo, .. } = Record::decode(payload)?.0;
            let time = (kind == RecordKind::Commit).then(|| Reader::new(undo).u64()).transpose()?;
            let mark = (kind == RecordKind::Mark).then(|| Mark::decode(undo)).transpose()?;
            let is_target = match (&self.target, &mark) {
                (Target::Point(wanted), Some(Mark::Point(name))) => name == wanted,
                (Target::Time(limit), _) => time > Some(*limit),
                _ => false,
            };
            if is_target && start >= self.backup_end {
                self.has_found_target = true;
                break;
            }
            if let Some(Mark::Tablespace(oid)) = mark {
                self.tablespaces.push(oid);
            }
            self.end = end;
            self.last_commit_micros = self.last_commit_micros.max(time);
        }
        Ok(())
    }
}

pub struct Restoration {
    folder: Folder,
    control: Control,
    /// The file of each tree that has pages in the backup.
    files: BTreeMap<TreeId, PathBuf>,
}

impl Restoration {
    /// Creates the folder, or makes sure that it is empty. `root` must be absolute.
    pub fn prepare(vfs: Arc<dyn Vfs>, root: &Path) -> Result<()> {
        let folder = Folder { vfs, root: root.into() };
        folder.create_folder(root)?;
        if folder.list(root)?.iter().any(|name| name != LOST_AND_FOUND) {
            bail!(DUPLICATE_FILE, "\"{}\" is not empty, and a restore overwrites nothing", root.display());
        }
        Ok(())
    }

    /// Empties a prepared folder again.
    pub fn discard(vfs: Arc<dyn Vfs>, root: &Path) -> Result<()> {
        let folder = Folder { vfs, root: root.into() };
        for name in folder.list(root)?.iter().filter(|&name| name != LOST_AND_FOUND) {
            folder.call("remove", &folder.path(name), remove_all)?;
        }
        Ok(())
    }

    /// The folder must have been prepared.
    pub fn begin(vfs: Arc<dyn Vfs>, root: &Path, control: &[u8]) -> Result<Restoration> {
        let control = Control { is_clean: false, archived: None, ..Control::decode(control, "control".as_ref())? };
        let mut restoration =
            Restoration { folder: Folder { vfs, root: root.into() }, control, files: BTreeMap::new() };
        restoration.folder.create_subfolders()?;
        restoration.control.tablespaces.clone().into_keys().try_for_each(|oid| restoration.add_tablespace(oid))?;
        let Restoration { folder, control, files } = &mut restoration;
        let folders = tree_folders(folder, control);
        for tree in control.trees.iter().filter(|tree| tree.options.logged && tree.pages > 0) {
            let home =
                folders.get(&tree.options.tablespace).ok_or_else(|| Error::corrupted("a tree has no tablespace"))?;
            let path = files.entry(tree.id).or_insert(home.join(tree.id.to_string()));
            folder.call("create file", path, |vfs, path| vfs.open(path, Open::Create).map(drop))?;
        }
        Ok(restoration)
    }

    fn add_tablespace(&mut self, oid: Oid) -> Result<()> {
        let (all, location) = (self.folder.path(TABLESPACES), self.folder.path(TABLESPACES).join(oid.to_string()));
        self.folder.create_folder(&folder_in(&location, self.control.identity))?;
        self.folder.sync_folder(&location);
        self.folder.sync_folder(&all);
        self.control.tablespaces.insert(oid, location);
        Ok(())
    }

    pub fn add_log(&self, piece: &LogPiece) -> Result<()> {
        self.control.log_folder(&self.folder).write(piece.start, &piece.bytes)
    }

    /// Takes what [`Backup::next_pages`](crate::Backup::next_pages) gave.
    pub fn add_pages(&self, runs: &[u8]) -> Result<()> {
        let mut reader = Reader::new(runs);
        while !reader.is_empty() {
            let (tree, first, count) =
                (TreeId(reader.varint()?), reader.varint_as::<u32>()?, reader.varint_as::<u32>()?);
            let (pages, offset) = (reader.bytes(count as usize * PAGE_BYTES)?, u64::from(first) * PAGE_BYTES as u64);
            let path =
                self.files.get(&tree).ok_or_else(|| Error::corrupted(format!("the backup has no tree {tree}")))?;
            self.folder
                .call("write file", path, |vfs, path| vfs.open(path, Open::Existing)?.write_at(pages, offset))?;
        }
        Ok(())
    }

    pub fn add_file(&self, name: &str, contents: &[u8]) -> Result<()> {
        self.folder.replace_file(name, contents)
    }

    /// Ends the log where the scan has stopped, which is on the timeline `parent`. The next start recovers the folder, and
    /// goes on in `timeline`.
    pub fn finish(mut self, scan: &LogScan, parent: u64, timeline: u64, backup_micros: u64) -> Result<()> {
        assert!(scan.end >= scan.backup_end, "the pages are ahead of the log");
        scan.tablespaces.iter().try_for_each(|&oid| self.add_tablespace(oid))?;
        self.control.log_folder(&self.folder).cut(scan.end)?;
        for path in self.files.values() {
            self.folder.call("sync file", path, |vfs, path| vfs.open(path, Open::Existing)?.sync())?;
        }
        for path in tree_folders(&self.folder, &self.control).values() {
            self.folder.sync_folder(path);
        }
        let control = Control {
            timeline,
            branch: Some(Branch { parent, at: scan.end }),
            generation: scan.stream.generation().wrapping_add(1),
            last_backup_micros: Some(backup_micros),
            has_archive_gap: false,
            ..self.control
        };
        control.write(&self.folder)
    }
}

fn remove_all(vfs: &dyn Vfs, path: &Path) -> io::Result<()> {
    vfs.remove(path).or_else(|_| {
        vfs.list(path)?.iter().try_for_each(|name| remove_all(vfs, &path.join(name)))?;
        vfs.remove_folder(path)
    })
}
