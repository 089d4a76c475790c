//! What WAL records mean. The crate `wal` frames and checksums them.
//!
//! A record is a kind, a transaction, a tree, an undo part, and then page operations to its end. As in ARIES, redo is
//! physiological (by page, and by slot within it) and undo is logical (by tree and key), since entries move between pages.

use base::codec::{Put, Reader};
use base::{Error, Result, TreeId, Xid};

use crate::mvcc::undo::UndoAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordKind {
    /// Belongs to no transaction, and is never undone. It has an undo part only to say that it creates a tree.
    RedoOnly = 1,
    /// Adds its undo part to the transaction's, or says that the transaction has created or dropped a tree.
    Write = 2,
    /// A compensation log record (CLR): it takes back the creation or the drop of a tree, and its undo part is the first
    /// byte of that one's. Format 1 has one for each entry that it undid, too.
    Compensation = 3,
    /// Its undo part is the time, in microseconds since 1970.
    Commit = 4,
    /// Every entry has been undone, and the trees that the transaction created are gone.
    Abort = 5,
    /// Its undo part is a piece of what describes a prepared transaction.
    Note = 6,
    /// The notes are complete. From here on, recovery keeps the transaction, unless its rollback has begun.
    Prepare = 7,
    /// Belongs to no transaction, and changes no page. Its undo part is a [`Marker`](crate::backup::Marker).
    Marker = 8,
    /// The rollback of a prepared transaction has begun.
    Rollback = 9,
    /// Its undo part names a deletion vector, and goes on with a piece of it.
    VectorPiece = 10,
    /// Its undo part names a deletion vector that has been rolled back or swept.
    VectorWithdrawn = 11,
}

/// Added to the kind of a record that has an undo address.
const HAS_ADDRESS: u8 = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub kind: RecordKind,
    pub xid: Xid,
    pub tree: TreeId,
    pub undo: &'a [u8],
    /// Where the undo part lies among the undo, if it is an entry's. Format 1 does not say.
    pub address: UndoAddress,
}

impl<'a> Record<'a> {
    pub fn redo_only(tree: TreeId) -> Record<'a> {
        Record { kind: RecordKind::RedoOnly, xid: Xid(0), tree, undo: &[], address: UndoAddress::NONE }
    }

    pub fn ending(kind: RecordKind, xid: Xid) -> Record<'a> {
        Record { kind, xid, tree: TreeId(0), undo: &[], address: UndoAddress::NONE }
    }

    /// Appends all that comes before the page operations.
    #[inline]
    pub fn encode(&self, out: &mut impl Put) {
        if self.address == UndoAddress::NONE {
            out.put_u8(self.kind as u8);
        } else {
            out.put_u8(self.kind as u8 + HAS_ADDRESS);
            out.put_varint(self.address.0);
        }
        out.put_varint(self.xid.0);
        out.put_varint(self.tree.0);
        out.put_counted(self.undo);
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(64 + self.undo.len());
        self.encode(&mut bytes);
        bytes
    }

    /// Returns a reader at the page operations too.
    pub fn decode(payload: &'a [u8]) -> Result<(Record<'a>, Reader<'a>)> {
        use RecordKind::{
            Abort, Commit, Compensation, Marker, Note, Prepare, RedoOnly, Rollback, VectorPiece, VectorWithdrawn, Write,
        };
        let mut reader = Reader::new(payload);
        let tag = reader.u8()?;
        let kind = [
            RedoOnly,
            Write,
            Compensation,
            Commit,
            Abort,
            Note,
            Prepare,
            Marker,
            Rollback,
            VectorPiece,
            VectorWithdrawn,
        ]
        .into_iter()
        .find(|&kind| kind as u8 == tag & !HAS_ADDRESS);
        let kind = kind.ok_or_else(|| Error::corrupted(format!("unknown kind of record {tag} in the log")))?;
        let address = UndoAddress(if tag & HAS_ADDRESS == 0 { 0 } else { reader.varint()? });
        let (xid, tree) = (Xid(reader.varint()?), TreeId(reader.varint()?));
        Ok((Record { kind, xid, tree, undo: reader.counted()?, address }, reader))
    }
}
