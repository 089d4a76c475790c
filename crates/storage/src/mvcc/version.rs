//! The MVCC header of an entry, and the delta between two versions of its body.
//!
//! A leaf holds only the newest version of each entry. Its value begins with 16 bytes, which play the part of InnoDB's
//! `DB_TRX_ID` and `DB_ROLL_PTR`:
//!
//! | Bytes | Holds |
//! | --- | --- |
//! | 0..8 | the id of the transaction that wrote this version |
//! | 8..15 | the address of the undo record that leads to the version before |
//! | 15 | flags, such as the delete mark |
//!
//! Older versions are stored as a [`Splice`]. To turn `qty=17;red` back into `qty=9;red`, the undo record says: keep 4 bytes
//! at the front and 4 at the back, and put `9` between them.

use base::codec::{Put, Reader};
use base::{Result, Xid};

use crate::mvcc::undo::UndoAddress;

/// An entry's value is this header and then its body. An index entry that everyone sees may be *frozen*: its value is
/// empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub writer: Xid,
    /// The writer's undo record, which leads to the version before. Meaningless once every snapshot sees the writer.
    pub undo: UndoAddress,
    pub flags: u8,
}

impl Version {
    pub const BYTES: usize = 16;
    pub const FROZEN: Version = Version { writer: Xid(0), undo: UndoAddress::NONE, flags: Version::FIRST };

    /// The delete mark. The entry stays in its leaf, for older snapshots, until purge removes it.
    pub const DELETED: u8 = 1;
    /// The writer changed a column that a foreign key could refer to, or deleted the row.
    pub const KEY_CHANGED: u8 = 2;
    /// There is no version before this one.
    pub const FIRST: u8 = 4;
    /// The row is compressed with LZ4.
    pub const COMPRESSED: u8 = 8;
    /// The body is a TOAST pointer, and the row is in chunks elsewhere in the tree.
    pub const OUT_OF_LINE: u8 = 16;
    /// The row was deleted to go on in another partition.
    pub const MOVED: u8 = 32;
    /// Once committed, it is seen by every snapshot, however old. See [`crate::Backdating`].
    pub const BACKDATED: u8 = 64;
    /// Like `BACKDATED`, but only the snapshots of single statements see it, and not those of whole transactions.
    pub const BACKDATED_FOR_STATEMENTS: u8 = 128;
    pub const ANY_BACKDATING: u8 = Version::BACKDATED | Version::BACKDATED_FOR_STATEMENTS;
    /// The flags that say how the body is TOASTed.
    pub const TOASTED: u8 = Version::COMPRESSED | Version::OUT_OF_LINE;

    /// Splits a value into its version and its body.
    #[inline]
    pub fn of(value: &[u8]) -> (Version, &[u8]) {
        let Some((header, body)) = value.split_first_chunk() else { return (Version::FROZEN, &[]) };
        let header = u128::from_le_bytes(*header);
        let undo = UndoAddress((header >> 64) as u64 & (u64::MAX >> 8));
        (Version { writer: Xid(header as u64), undo, flags: (header >> 120) as u8 }, body)
    }

    /// Calls `with` on the header as it is stored.
    #[inline]
    pub fn with_bytes<T>(self, with: impl FnOnce(&[u8]) -> T) -> T {
        let header = u128::from(self.writer.0) | u128::from(self.undo.0) << 64 | u128::from(self.flags) << 120;
        with(&header.to_le_bytes()[..if self == Version::FROZEN { 0 } else { Version::BYTES }])
    }

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Whether the entry was deleted by a transaction before `horizon`, so that no snapshot can see it.
    #[inline]
    pub fn is_dead(self, horizon: Xid) -> bool {
        self.has(Version::DELETED) && self.writer < horizon
    }

    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        out.put_varint(self.writer.0);
        out.put_varint(self.undo.0);
        out.put_u8(self.flags);
    }

    #[inline]
    pub fn decode(reader: &mut Reader<'_>) -> Result<Version> {
        Ok(Version { writer: Xid(reader.varint()?), undo: UndoAddress(reader.varint()?), flags: reader.u8()? })
    }
}

/// Turns one body into another: keep so many bytes at each end, and put `middle` between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Splice<'a> {
    pub front: usize,
    pub back: usize,
    pub middle: &'a [u8],
}

impl<'a> Splice<'a> {
    /// Changes nothing in a body of this length.
    pub fn keeping(len: usize) -> Splice<'a> {
        Splice { front: len, back: 0, middle: &[] }
    }

    #[inline]
    pub fn between(old: &[u8], new: &'a [u8]) -> Splice<'a> {
        let front = common_prefix(old, new);
        let back = common_suffix(&old[front..], &new[front..]);
        Splice { front, back, middle: &new[front..new.len() - back] }
    }

    /// The splice that leads back to `old`.
    #[inline]
    pub fn reverse<'b>(&self, old: &'b [u8]) -> Splice<'b> {
        Splice { front: self.front, back: self.back, middle: &old[self.front..old.len() - self.back] }
    }

    #[inline]
    pub fn result_len(&self) -> usize {
        self.front + self.middle.len() + self.back
    }

    pub fn fits(&self, old: &[u8]) -> bool {
        self.front + self.back <= old.len()
    }

    pub fn apply(&self, body: &mut Vec<u8>) {
        body.splice(self.front..body.len() - self.back, self.middle.iter().copied());
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.front as u64);
        out.put_varint(self.back as u64);
        out.put_counted(self.middle);
    }

    #[inline]
    pub fn decode(reader: &mut Reader<'a>) -> Result<Splice<'a>> {
        let front = reader.varint_as::<u16>()?.into();
        let back = reader.varint_as::<u16>()?.into();
        Ok(Splice { front, back, middle: reader.counted()? })
    }
}

#[inline]
pub(crate) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count();
    8 * words + a[8 * words..].iter().zip(&b[8 * words..]).take_while(|(a, b)| a == b).count()
}

#[inline]
fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_rchunks::<8>().1.iter().rev().zip(b.as_rchunks::<8>().1.iter().rev());
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    let bytes = a[..a.len() - whole].iter().rev().zip(b[..b.len() - whole].iter().rev());
    whole + bytes.take_while(|(a, b)| a == b).count()
}
