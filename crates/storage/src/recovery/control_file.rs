//! The control file, like `pg_control`: the last checkpoint, and all else that recovery must know before it reads the WAL.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use base::codec::{Put, Reader};
use base::format::Magic;
use base::{Error, Lsn, Oid, Result, TreeId, Xid};
use pager::PageNo;

use crate::btree::TreeOptions;
use crate::data_directory::{self, CONTROL, DataDirectory, WAL};
use crate::mvcc::deletion_vector::VectorId;
use crate::mvcc::outcomes::Outcomes;
use crate::recovery::txn_table::SavedTxn;

const MAGIC: Magic = Magic(b"TRUNKCTL");
/// The table that holds the catalog.
pub(crate) const SYSTEM_TREE: TreeId = TreeId(1);

#[derive(Clone)]
pub(crate) struct Control {
    /// Chosen at random when the directory is created.
    pub identity: u64,
    /// Tells apart the histories that have grown from one data directory: each restore begins another.
    pub timeline: u64,
    pub segment_bytes: u64,
    /// A generation is one run of the server. These are the run that wrote the record at `undo_start`, and the last run
    /// that may have written any.
    pub first_generation: u16,
    pub generation: u16,
    /// Whether the server was shut down, with its unlogged trees written.
    pub is_clean: bool,
    /// The redo point: every change before this is in the trees' files.
    pub redo: Lsn,
    /// Where recovery begins to read the WAL. That is the redo point, except in format 1, which saved no open transactions
    /// and so kept the WAL from the first record of the oldest.
    pub undo_start: Lsn,
    /// The first epoch of double-write images that recovery may need.
    pub image_epoch: u64,
    pub next_xid: Xid,
    pub next_tree: TreeId,
    pub outcomes: Outcomes,
    pub tablespaces: BTreeMap<Oid, PathBuf>,
    pub trees: Vec<ListedTree>,
    /// Format 1 has neither this field nor those after it.
    pub branch: Option<TimelineBranch>,
    pub archived: Option<Archived>,
    pub last_backup_micros: Option<u64>,
    pub has_archive_gap: bool,
    pub open_txns: BTreeMap<Xid, SavedTxn>,
    /// Each as it is encoded.
    pub deletion_vectors: BTreeMap<VectorId, Vec<u8>>,
}

/// A timeline's WAL is that of its parent up to `at`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimelineBranch {
    pub parent: u64,
    pub at: Lsn,
}

/// The archive in the named repository has the WAL at least up to `end`.
#[derive(Clone)]
pub(crate) struct Archived {
    pub repository: String,
    pub end: Lsn,
}

#[derive(Clone, Copy)]
pub(crate) struct ListedTree {
    pub id: TreeId,
    pub options: TreeOptions,
    pub pages: u32,
    pub has_delete_marks: bool,
    pub is_condemned: bool,
}

impl ListedTree {
    pub fn file(&self) -> (Oid, TreeId) {
        (self.options.tablespace, self.id)
    }
}

impl Control {
    pub fn new(identity: u64, segment_bytes: u64) -> Control {
        // PostgreSQL's clients give special meanings to ids below 3, and to position 0.
        let (next_xid, start) = (Xid(3), Lsn(segment_bytes));
        Control {
            identity,
            timeline: identity,
            segment_bytes,
            first_generation: 0,
            generation: 0,
            is_clean: true,
            redo: start,
            undo_start: start,
            image_epoch: 0,
            next_xid,
            next_tree: TreeId(SYSTEM_TREE.0 + 1),
            outcomes: Outcomes::since(next_xid),
            tablespaces: BTreeMap::new(),
            trees: Vec::new(),
            branch: None,
            archived: None,
            last_backup_micros: None,
            has_archive_gap: false,
            open_txns: BTreeMap::new(),
            deletion_vectors: BTreeMap::new(),
        }
    }

    /// The undo pages that the checkpoint has written, each with its transaction.
    pub fn undo_pages(&self) -> impl Iterator<Item = (Xid, PageNo)> {
        self.open_txns.iter().flat_map(|(&xid, txn)| txn.state.pages.iter().map(move |&page| (xid, page)))
    }

    pub fn wal_directory(&self, directory: &DataDirectory) -> wal::WalDirectory {
        let Control { segment_bytes, identity, .. } = *self;
        wal::WalDirectory { vfs: directory.vfs.clone(), path: directory.path(WAL), segment_bytes, identity }
    }

    pub fn write(&self, directory: &DataDirectory) -> Result<()> {
        directory.replace_file(CONTROL, &self.encode())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.stamp().to_vec();
        for number in [self.identity, self.timeline, self.segment_bytes, self.redo.0, self.undo_start.0] {
            out.put_u64(number);
        }
        for number in [self.image_epoch, self.next_xid.0, self.next_tree.0] {
            out.put_u64(number);
        }
        out.put_u16(self.first_generation);
        out.put_u16(self.generation);
        out.put_u8(self.is_clean.into());
        self.outcomes.encode(&mut out);
        out.put_varint(self.tablespaces.len() as u64);
        for (oid, path) in &self.tablespaces {
            out.put_u32(oid.0);
            out.put_counted(path.as_os_str().as_bytes());
        }
        out.put_varint(self.trees.len() as u64);
        for tree in &self.trees {
            out.put_varint(tree.id.0);
            tree.options.encode(&mut out);
            out.put_varint(tree.pages.into());
            out.put_u8(u8::from(tree.has_delete_marks) | u8::from(tree.is_condemned) << 1);
        }
        // No real LSN or time is zero, so zero stands for none.
        let branch = self.branch.unwrap_or(TimelineBranch { parent: 0, at: Lsn(0) });
        let (repository, archived) = self.archived.as_ref().map_or(("", Lsn(0)), |it| (&it.repository, it.end));
        for number in [branch.parent, branch.at.0, self.last_backup_micros.unwrap_or(0), archived.0] {
            out.put_u64(number);
        }
        out.put_counted(repository.as_bytes());
        out.put_u8(self.has_archive_gap.into());
        out.put_varint(self.open_txns.len() as u64);
        for (xid, txn) in &self.open_txns {
            out.put_varint(xid.0);
            txn.encode(&mut out);
        }
        out.put_varint(self.deletion_vectors.len() as u64);
        for (id, vector) in &self.deletion_vectors {
            out.put_varint(id.xid.0);
            out.put_varint(id.undo);
            out.put_counted(vector);
        }
        data_directory::seal(out)
    }

    pub fn read(directory: &DataDirectory) -> Result<Control> {
        Control::decode(&directory.read_file(CONTROL)?, &directory.path(CONTROL))
    }

    pub fn decode(bytes: &[u8], path: &std::path::Path) -> Result<Control> {
        let reader = &mut Reader::new(MAGIC.check(bytes, path.display())?);
        if !data_directory::is_sealed(bytes) {
            return Err(Error::corrupted(format!("file \"{}\" is damaged", path.display())));
        }
        let tablespace =
            |reader: &mut Reader<'_>| Ok((Oid(reader.u32()?), OsStr::from_bytes(reader.counted()?).into()));
        let tree = |reader: &mut Reader<'_>| {
            let (id, options) = (TreeId(reader.varint()?), TreeOptions::decode(reader)?);
            let (pages, flags) = (reader.varint_as()?, reader.u8()?);
            Ok(ListedTree { id, options, pages, has_delete_marks: flags & 1 != 0, is_condemned: flags & 2 != 0 })
        };
        let mut control = Control {
            identity: reader.u64()?,
            timeline: reader.u64()?,
            segment_bytes: reader.u64()?,
            redo: Lsn(reader.u64()?),
            undo_start: Lsn(reader.u64()?),
            image_epoch: reader.u64()?,
            next_xid: Xid(reader.u64()?),
            next_tree: TreeId(reader.u64()?),
            first_generation: reader.u16()?,
            generation: reader.u16()?,
            is_clean: reader.u8()? != 0,
            outcomes: Outcomes::decode(reader)?,
            tablespaces: (0..reader.varint()?).map(|_| tablespace(reader)).collect::<Result<_>>()?,
            trees: (0..reader.varint()?).map(|_| tree(reader)).collect::<Result<_>>()?,
            branch: None,
            archived: None,
            last_backup_micros: None,
            has_archive_gap: false,
            open_txns: BTreeMap::new(),
            deletion_vectors: BTreeMap::new(),
        };
        if reader.rest().len() > data_directory::SEAL_BYTES {
            control.branch =
                Some(TimelineBranch { parent: reader.u64()?, at: Lsn(reader.u64()?) }).filter(|it| it.at.0 > 0);
            control.last_backup_micros = Some(reader.u64()?).filter(|&micros| micros > 0);
            let (end, repository) = (Lsn(reader.u64()?), reader.str()?.to_owned());
            control.archived = (end.0 > 0).then_some(Archived { repository, end });
            control.has_archive_gap = reader.u8()? != 0;
            for _ in 0..reader.varint()? {
                control.open_txns.insert(Xid(reader.varint()?), SavedTxn::decode(reader)?);
            }
            for _ in 0..reader.varint()? {
                let id = VectorId { xid: Xid(reader.varint()?), undo: reader.varint()? };
                control.deletion_vectors.insert(id, reader.counted()?.to_vec());
            }
        }
        Ok(control)
    }
}
