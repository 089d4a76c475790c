//! The undo log, as in InnoDB and Oracle. One record serves three readers: rollback, old snapshots, and purge.
//!
//! Each record is on two lists. A *transaction's chain* runs through `previous`, newest first: rollback and purge follow it.
//! A row's *version chain* runs through the version headers: snapshots follow it.
//!
//! ```text
//! transaction 9 updates row 1 and then row 2:
//!
//! row 2 in its leaf {writer 9} --> record B {row 2 as 5 wrote it} --> 5's record ...    a version chain
//!                                     | previous
//! row 1 in its leaf {writer 9} --> record A {row 1 as 7 wrote it} --> 7's record ...
//! ```
//!
//! Undo lives in scratch pages. A checkpoint saves those of the open transactions, and each WAL record carries its undo and
//! the address of that. So recovery puts every record back where the entries expect it.
//!
//! U1. A record is never changed, and outlives every snapshot that does not see its transaction end. So a reader may
//!     copy an entry, let go of the leaf, and follow the entry's undo address at leisure.
//! U2. A session fills one page at a time, across transactions. A page is freed with the transaction that left it,
//!     which ends after all the others that wrote there.
//! U3. A transaction's chain only says where to look. What to undo is told by the entry itself, so a record on the chain
//!     whose change was never made, or has been undone already, does no harm.

use base::codec::{Put, Reader};
use base::{Error, Result, RowId, TreeId};
use foldhash::HashMap;
use pager::{Access, HEADER_BYTES, PAGE_BYTES, Page, PageNo};

use crate::btree::{ROW_ID_BYTES, TreeOptions};
use crate::mvcc::scratch::Scratch;
use crate::mvcc::version::{Splice, Version};

/// Before its body, a record holds the body's length (2), the transaction's record before (8), and the tree (8).
const RECORD_HEADER_BYTES: usize = 18;
pub(crate) const MAX_UNDO_BYTES: usize = PAGE_BYTES - HEADER_BYTES - RECORD_HEADER_BYTES;

/// A byte's place in the scratch file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct UndoAddress(pub u64);

impl UndoAddress {
    pub const NONE: UndoAddress = UndoAddress(0);

    pub fn new(page: PageNo, offset: usize) -> UndoAddress {
        UndoAddress(u64::from(page.0) * PAGE_BYTES as u64 + offset as u64)
    }

    pub fn page(self) -> PageNo {
        PageNo((self.0 / PAGE_BYTES as u64) as u32)
    }

    pub fn offset(self) -> usize {
        self.0 as usize % PAGE_BYTES
    }

    /// Whether a record with this body could have been written here.
    pub fn has_room_for(self, body: &[u8]) -> bool {
        self.0 / (PAGE_BYTES as u64) < u64::from(u32::MAX / 2)
            && self.offset() >= HEADER_BYTES
            && fits(self.offset(), body)
    }
}

/// How far a transaction has written in its undo. It orders the transaction's own changes, as PostgreSQL's command id does,
/// and it only grows, even across a rollback to a savepoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UndoPosition {
    page_ordinal: u32,
    offset: u32,
}

/// What was done, and so how to take it back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Undo<'a> {
    Inserted {
        key: &'a [u8],
    },
    /// `splice` leads from the new body to the old.
    Replaced {
        key: &'a [u8],
        before: Version,
        splice: Splice<'a>,
        is_delete: bool,
    },
    /// Rows with consecutive ids.
    Appended {
        first: RowId,
        count: u64,
    },
    /// This and the next are only in the WAL. A transaction lists its trees apart from its chain.
    CreatedTree(TreeOptions),
    DroppedTree,
}

impl<'a> Undo<'a> {
    pub const CREATED_TREE: u8 = 5;
    pub const DROPPED_TREE: u8 = 6;

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Undo::Inserted { key } => {
                out.put_u8(1);
                out.put(key);
            }
            Undo::Replaced { key, before, splice, is_delete } => {
                out.put_u8(2 + u8::from(is_delete));
                before.encode(out);
                splice.encode(out);
                out.put(key);
            }
            Undo::Appended { first, count } => {
                out.put_u8(4);
                out.put_varint(first.0);
                out.put_varint(count);
            }
            Undo::CreatedTree(options) => {
                out.put_u8(Undo::CREATED_TREE);
                options.encode(out);
            }
            Undo::DroppedTree => out.put_u8(Undo::DROPPED_TREE),
        }
    }

    #[inline]
    pub fn decode(body: &'a [u8]) -> Result<Undo<'a>> {
        let reader = &mut Reader::new(body);
        Ok(match reader.u8()? {
            1 => Undo::Inserted { key: reader.rest() },
            tag @ (2 | 3) => Undo::Replaced {
                before: Version::decode(reader)?,
                splice: Splice::decode(reader)?,
                key: reader.rest(),
                is_delete: tag == 3,
            },
            4 => match (reader.varint()?, reader.varint_as::<u16>()?) {
                (first, count) if first >> (8 * ROW_ID_BYTES) == 0 => {
                    Undo::Appended { first: RowId(first), count: count.into() }
                }
                (first, _) => return Err(Error::corrupted(format!("row id {first} is out of range"))),
            },
            Undo::CREATED_TREE => Undo::CreatedTree(TreeOptions::decode(reader)?),
            Undo::DROPPED_TREE => Undo::DroppedTree,
            other => return Err(Error::corrupted(format!("unknown kind of undo {other}"))),
        })
    }
}

pub(crate) struct UndoRecord<'a> {
    pub previous: UndoAddress,
    pub tree: TreeId,
    pub body: &'a [u8],
}

impl<'a> UndoRecord<'a> {
    #[inline]
    pub fn at(page: &'a Page, offset: usize) -> Result<UndoRecord<'a>> {
        let mut reader = Reader::new(&page[offset..]);
        let len = reader.u16()?;
        let previous = UndoAddress(reader.u64()?);
        let tree = TreeId(reader.u64()?);
        Ok(UndoRecord { previous, tree, body: reader.bytes(len.into())? })
    }

    #[inline]
    pub fn write_to(&self, page: &mut Page, offset: usize) {
        let (header, rest) = page[offset..].split_at_mut(RECORD_HEADER_BYTES);
        header[..2].copy_from_slice(&(self.body.len() as u16).to_le_bytes());
        header[2..10].copy_from_slice(&self.previous.0.to_le_bytes());
        header[10..].copy_from_slice(&self.tree.0.to_le_bytes());
        rest[..self.body.len()].copy_from_slice(self.body);
    }

    pub fn stored_bytes(&self) -> usize {
        RECORD_HEADER_BYTES + self.body.len()
    }

    /// The version that this record's write replaced. `body`, if given, is turned into that version's.
    pub fn replaced(&self, body: Option<&mut Vec<u8>>) -> Result<Version> {
        match (Undo::decode(self.body)?, body) {
            (Undo::Replaced { before, .. }, None) => Ok(before),
            (Undo::Replaced { before, splice, .. }, Some(body)) if splice.fits(body) => {
                splice.apply(body);
                Ok(before)
            }
            _ => Err(Error::corrupted("an entry does not match its undo record")),
        }
    }
}

impl Scratch {
    /// Calls `with` under the page's latch.
    #[inline]
    pub fn read_undo<T>(&self, address: UndoAddress, with: impl FnOnce(UndoRecord<'_>) -> Result<T>) -> Result<T> {
        let page = self.pool.shared(&self.file, address.page(), Access::Normal)?;
        with(UndoRecord::at(&page, address.offset())?)
    }

    /// Copies a record's body, and returns the record before it and its tree.
    pub fn copy_undo(&self, address: UndoAddress, body: &mut Vec<u8>) -> Result<(UndoAddress, TreeId)> {
        self.read_undo(address, |record| {
            record.body.clone_into(body);
            Ok((record.previous, record.tree))
        })
    }

    /// The version before `version`, if there was one. `body`, if given, is turned into that version's.
    pub fn version_before(&self, version: Version, body: Option<&mut Vec<u8>>) -> Result<Option<Version>> {
        if version.has(Version::FIRST) {
            return Ok(None);
        }
        runtime::interleave();
        self.read_undo(version.undo, |record| record.replaced(body).map(Some))
    }
}

/// One session's undo.
#[derive(Default)]
pub(crate) struct UndoLog {
    /// The page being filled, and the offset of its free part.
    tail: Option<(PageNo, usize)>,
    /// The pages that this transaction has filled, each with the number of those before it.
    ordinals: HashMap<PageNo, u32>,
    /// This transaction's newest record that is still in force.
    pub last: UndoAddress,
}

impl UndoLog {
    #[inline]
    pub fn position(&self) -> UndoPosition {
        UndoPosition { page_ordinal: self.ordinals.len() as u32, offset: self.tail.map_or(0, |tail| tail.1 as u32) }
    }

    /// The position of a record that this transaction wrote.
    #[inline]
    pub fn position_of(&self, address: UndoAddress) -> UndoPosition {
        let page_ordinal = self.ordinals.get(&address.page()).copied().unwrap_or(self.ordinals.len() as u32);
        UndoPosition { page_ordinal, offset: address.offset() as u32 }
    }

    /// Adds a record to the chain without parking, or says that [`UndoLog::make_room`] must come first.
    #[inline]
    pub fn try_write(&mut self, scratch: &Scratch, tree: TreeId, body: &[u8]) -> Option<UndoAddress> {
        let (page, offset) = self.tail.filter(|tail| fits(tail.1, body))?;
        let mut latched = scratch.pool.exclusive_if_resident(&scratch.file, page)?;
        let record = UndoRecord { previous: self.last, tree, body };
        record.write_to(latched.edit(), offset);
        self.tail = Some((page, offset + record.stored_bytes()));
        self.last = UndoAddress::new(page, offset);
        Some(self.last)
    }

    /// Returns the page that is now full, if it has begun another.
    #[cold]
    pub fn make_room(&mut self, scratch: &Scratch, body: &[u8]) -> Result<Option<PageNo>> {
        assert!(body.len() <= MAX_UNDO_BYTES, "an undo record fits one page");
        if let Some((page, _)) = self.tail.filter(|tail| fits(tail.1, body)) {
            return scratch.pool.load(&scratch.file, page, Access::Normal).map(|()| None);
        }
        let page = scratch.allocate()?;
        scratch
            .pool
            .create(&scratch.file, page)
            .map(|mut new| _ = new.edit())
            .inspect_err(|_| scratch.release(page))?;
        let Some((full, _)) = self.tail.replace((page, HEADER_BYTES)) else { return Ok(None) };
        self.ordinals.insert(full, self.ordinals.len() as u32);
        Ok(Some(full))
    }

    /// Ends the transaction.
    #[inline]
    pub fn finish(&mut self) {
        self.last = UndoAddress::NONE;
        if !self.ordinals.is_empty() {
            self.ordinals = HashMap::default();
        }
    }

    /// Gives up the page that is being filled.
    pub fn take_tail(&mut self) -> Option<PageNo> {
        self.tail.take().map(|tail| tail.0)
    }
}

#[inline]
fn fits(offset: usize, body: &[u8]) -> bool {
    offset + RECORD_HEADER_BYTES + body.len() < PAGE_BYTES
}
