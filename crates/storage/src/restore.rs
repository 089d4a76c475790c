//! Puts a data folder together from a backup. Its control file comes last, so one that is unfinished never starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base::codec::Reader;
use base::{Error, Lsn, Oid, Result, TreeId};
use pager::PAGE_BYTES;
use vfs::{Open, Vfs};

use crate::backup::{LogPiece, Mark};
use crate::control::Control;
use crate::folder::Folder;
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

pub struct Reached {
    pub end: Lsn,
    /// False if the log ended first.
    pub is_target: bool,
    pub last_commit_micros: Option<u64>,
}

pub struct Restoration {
    folder: Folder,
    control: Control,
    /// The file of each tree that has pages in the backup.
    files: BTreeMap<TreeId, PathBuf>,
}

impl Restoration {
    /// `root` must be absolute, and empty if it exists.
    pub fn begin(vfs: Arc<dyn Vfs>, root: &Path, control: &[u8], timeline: u64) -> Result<Restoration> {
        let control = Control { is_clean: false, timeline, ..Control::decode(control, "control".as_ref())? };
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
        [&location, &all].into_iter().for_each(|path| self.folder.sync_folder(path));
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

    /// Ends the log at the target, once all of it has been added. It never ends before `backup_end`.
    pub fn cut_log(&mut self, backup_end: Lsn, target: &Target) -> Result<Reached> {
        let (log, first) = (self.control.log_folder(&self.folder), self.control.first_generation);
        let mut reader = wal::Reader::new(&log, self.control.undo_start, first..=first.wrapping_add(u16::MAX / 2));
        let mut reached = Reached { end: self.control.undo_start, is_target: false, last_commit_micros: None };
        while let Some(wal::Record { start, end, payload }) = reader.next_record()? {
            let (Record { kind, undo, .. }, may_stop) = (Record::decode(payload)?.0, start >= backup_end);
            let time = (kind == RecordKind::Commit).then(|| Reader::new(undo).u64()).transpose()?;
            reached.is_target = match ((kind == RecordKind::Mark).then(|| Mark::decode(undo)).transpose()?, target) {
                (Some(Mark::Tablespace(oid)), _) => self.add_tablespace(oid).map(|()| false)?,
                (Some(Mark::Point(name)), Target::Point(wanted)) => may_stop && name == wanted,
                (_, Target::Time(limit)) => may_stop && time > Some(*limit),
                _ => false,
            };
            if reached.is_target {
                break;
            }
            (reached.end, reached.last_commit_micros) = (end, time.or(reached.last_commit_micros));
        }
        self.control.generation = reader.generation().wrapping_add(1);
        if reached.end < backup_end {
            return Err(Error::corrupted(format!("the backup's log ends at {}, and not at {backup_end}", reached.end)));
        } else if !reached.is_target {
            reader.confirm_end()?;
        }
        log.cut(reached.end).map(|()| reached)
    }

    /// The next start recovers the folder.
    pub fn finish(self) -> Result<()> {
        for path in self.files.values() {
            self.folder.call("sync file", path, |vfs, path| vfs.open(path, Open::Existing)?.sync())?;
        }
        tree_folders(&self.folder, &self.control).values().for_each(|path| self.folder.sync_folder(path));
        self.control.write(&self.folder)
    }
}
