//! Online base backups, as `pg_basebackup` takes them: copies of a running engine.
//!
//! B1. A backup is a checkpoint's control file, the pages of trees and of undo that it lists, and the WAL from its redo point
//!     to past the copying. Recovery makes of those what it would make of a crash.
//! B2. Each page is copied whole, so a backup needs no images.
//! B3. Only durable WAL is copied. No crash takes that back, so copies from different runs fit together.

pub(crate) mod archive;
pub(crate) mod restore;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use base::codec::{Put, Reader};
use base::{Error, Lsn, Oid, Result, TreeId, Xid};
use pager::{PAGE_BYTES, PageNo};
use runtime::Mutex;
use wal::Purpose;

use crate::engine::{Core, Engine};
use crate::mvcc::commit_log::Status;
use crate::recovery::control_file::{Control, ListedTree, TimelineBranch};
use crate::recovery::wal_record::{Record, RecordKind};

/// Stands for the undo file among the runs of pages. No tree has this id.
const UNDO_FILE: TreeId = TreeId(0);

#[inline]
pub fn unix_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64)
}

pub(crate) enum Marker<'a> {
    /// A named restore point.
    Point(&'a str),
    /// A tablespace has been created.
    Tablespace(Oid),
    /// A rollback has left out a change to this tree.
    Condemned(TreeId),
}

impl Marker<'_> {
    pub fn decode(bytes: &[u8]) -> Result<Marker<'_>> {
        let mut reader = Reader::new(bytes);
        match reader.u8()? {
            b'p' => reader.str().map(Marker::Point),
            b'c' => reader.u64().map(|id| Marker::Condemned(TreeId(id))),
            _ => reader.u32().map(|oid| Marker::Tablespace(Oid(oid))),
        }
    }
}

/// The LSNs from which running backups still need the WAL.
#[derive(Default)]
pub(crate) struct WalRetention(Mutex<Vec<Weak<AtomicU64>>>);

impl WalRetention {
    pub fn earliest(&self, limit: Lsn) -> Lsn {
        let mut holds = self.0.lock();
        holds.retain(|hold| hold.strong_count() > 0);
        let lsns = holds.iter().filter_map(Weak::upgrade).map(|hold| hold.load(SeqCst));
        Lsn(lsns.fold(limit.0, u64::min))
    }
}

/// A range of the WAL.
pub struct WalPiece {
    pub start: Lsn,
    pub bytes: Vec<u8>,
}

impl WalPiece {
    pub fn end(&self) -> Lsn {
        self.start + self.bytes.len() as u64
    }
}

impl Core {
    pub(crate) fn mark(&self, mark: Marker<'_>) -> Result<Lsn> {
        let (mut undo, mut purpose) = (Vec::new(), Purpose::Change);
        match mark {
            Marker::Point(name) => {
                undo.put_u8(b'p');
                undo.put_counted(name.as_bytes());
            }
            Marker::Tablespace(oid) => {
                undo.put_u8(b't');
                undo.put_u32(oid.0);
            }
            Marker::Condemned(tree) => {
                undo.put_u8(b'c');
                undo.put_u64(tree.0);
                purpose = Purpose::Finish;
            }
        }
        self.wal.make_room(purpose)?;
        Ok(self.wal.append(&Record { undo: &undo, ..Record::ending(RecordKind::Marker, Xid(0)) }.to_vec()))
    }

    pub(crate) fn read_wal(&self, start: Lsn, end: Lsn, max_bytes: usize) -> Result<Option<WalPiece>> {
        assert!(end <= self.wal.durable(), "B3: only durable WAL is copied");
        let mut bytes = vec![0; (end.0.saturating_sub(start.0) as usize).min(max_bytes)];
        self.wal.read(start, &mut bytes)?;
        Ok((!bytes.is_empty()).then_some(WalPiece { start, bytes }))
    }
}

impl Engine {
    /// Names this place in the WAL, for a restore to stop at.
    pub fn create_restore_point(&self, name: &str) -> Result<Lsn> {
        self.0.mark(Marker::Point(name)).inspect(|&end| self.0.wal.flush_to(end))
    }

    /// Begins a backup, with a checkpoint.
    pub fn begin_backup(&self) -> Result<Backup> {
        let hold = Arc::new(AtomicU64::new(0));
        self.0.holds.0.lock().push(Arc::downgrade(&hold));
        self.checkpoint()?;
        let control = self.0.control.lock().clone();
        hold.store(control.undo_start.0, SeqCst);
        // A condemned index is never read again.
        let is_needed = |tree: &&ListedTree| tree.options.logged && !(tree.is_condemned && tree.options.is_derived);
        let trees = control.trees.iter().rev().filter(is_needed).copied().collect();
        let mut undo_pages = Vec::from_iter(control.undo_pages());
        undo_pages.reverse();
        Ok(Backup { engine: self.clone(), control: control.encode(), undo_pages, trees, next_page: 0, hold, end: None })
    }

    /// Records that a backup has been stored whole.
    pub fn note_backup(&self) -> Result<()> {
        self.0.change_control(|control| {
            (control.last_backup_micros, control.has_archive_gap) = (Some(unix_micros()), false)
        })
    }

    pub fn last_backup_micros(&self) -> Option<u64> {
        self.0.control.lock().last_backup_micros
    }
}

/// What a backup's control file says of it.
pub struct BackupLabel {
    pub identity: u64,
    pub branch: Option<TimelineBranch>,
    pub timeline: u64,
    pub wal_start: Lsn,
    pub page_bytes: u64,
}

impl BackupLabel {
    pub fn of(control: &[u8]) -> Result<BackupLabel> {
        let control = Control::decode(control, "control".as_ref())?;
        let pages: u64 =
            control.trees.iter().filter(|tree| tree.options.logged).map(|tree| u64::from(tree.pages)).sum::<u64>()
                + control.undo_pages().count() as u64;
        let Control { identity, timeline, branch, .. } = control;
        Ok(BackupLabel {
            identity,
            timeline,
            branch,
            wal_start: control.undo_start,
            page_bytes: pages * PAGE_BYTES as u64,
        })
    }
}

/// A backup that is being read: first all its pages, and then its WAL.
pub struct Backup {
    engine: Engine,
    pub control: Vec<u8>,
    /// The undo pages and the trees that are left to copy, with the next one last.
    undo_pages: Vec<(Xid, PageNo)>,
    trees: Vec<ListedTree>,
    next_page: u32,
    hold: Arc<AtomicU64>,
    end: Option<Lsn>,
}

impl Backup {
    /// Runs of pages, each after its tree's id, its first page's number and its length.
    pub fn next_pages(&mut self, about_bytes: usize) -> Result<Option<Vec<u8>>> {
        let core = &self.engine.0;
        let mut out = Vec::with_capacity(about_bytes + 2 * PAGE_BYTES);
        while out.len() < about_bytes
            && let Some((xid, number)) = self.undo_pages.pop()
        {
            let mut page = [0; PAGE_BYTES];
            let is_sound = core.pool.read_unchecked(&core.scratch.file, number, &mut page)?;
            // If the transaction has ended, the page may be another's by now, and the backup's WAL will have that end.
            if matches!(core.commit_log.status(xid)?, Status::Committed { .. } | Status::Aborted { .. }) {
                continue;
            } else if !is_sound {
                return Err(Error::corrupted(format!("could not verify page {} of the undo file", number.0)));
            }
            for number in [UNDO_FILE.0, number.0.into(), 1] {
                out.put_varint(number);
            }
            out.put(&page);
        }
        while out.len() < about_bytes
            && let Some(listed) = self.trees.last()
        {
            let (start, room) = (out.len(), (about_bytes - out.len()).div_ceil(PAGE_BYTES) as u32);
            let count = (listed.pages - self.next_page).min(room);
            out.put_varint(listed.id.0);
            out.put_varint(self.next_page.into());
            out.put_varint(count.into());
            let first = out.len();
            out.resize(first + count as usize * PAGE_BYTES, 0);
            let tree = core.tree_registry.find(listed.id);
            let copied = tree
                .as_ref()
                .map(|tree| core.pool.copy_pages(tree.file(), PageNo(self.next_page), out[first..].as_chunks_mut().0));
            // A tree that has been dropped meanwhile is left out: the WAL that is copied afterwards records the drop.
            let is_gone = tree.is_none_or(|tree| tree.is_dropped());
            if is_gone {
                out.truncate(start)
            } else {
                copied.unwrap_or(Ok(()))?
            }
            self.next_page += count;
            if is_gone || self.next_page == listed.pages {
                self.trees.pop();
                self.next_page = 0;
            }
        }
        Ok((!out.is_empty()).then_some(out))
    }

    pub fn next_wal(&mut self, max_bytes: usize) -> Result<Option<WalPiece>> {
        if !self.trees.is_empty() || !self.undo_pages.is_empty() {
            base::bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the backup's pages have not all been read");
        }
        let core = &self.engine.0;
        let end = *self.end.get_or_insert_with(|| core.wal.end());
        core.wal.flush_to(end);
        let piece = core.read_wal(Lsn(self.hold.load(SeqCst)), end, max_bytes)?;
        Ok(piece.inspect(|piece| self.hold.store(piece.end().0, SeqCst)))
    }
}
