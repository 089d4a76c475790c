//! What the commit log knows of a transaction, and how that fits in two words.

use base::{Lsn, Xid};

const NO_SLOT: u64 = 1 << 32;

/// A session's place in the array of sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(pub u32);

impl SlotId {
    /// Spreads what sessions would otherwise all write: by worker, or by slot for a session with a thread of its own.
    #[inline]
    pub fn lane(self) -> usize {
        runtime::current_worker().unwrap_or(self.0 as usize)
    }
}

/// A commit sequence number: the place of a transaction's end in the order of visibility. It restarts with the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Csn(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The transaction has its id, and has written nothing. The entry repeats the id, so that a late store cannot hit an
    /// entry that has been recycled.
    Starting(Xid),
    Running(SlotId),
    /// It is being rolled back in the background, and holds no locks.
    Aborting,
    /// `lsn` must be durable before any client is shown its effects.
    Committed {
        csn: Csn,
        lsn: Lsn,
    },
    Aborted {
        csn: Csn,
    },
}

impl Status {
    /// What is known of a transaction below the horizon whose id is still in an entry.
    pub const ANCIENT: Status = Status::Committed { csn: Csn(0), lsn: Lsn(0) };

    #[inline]
    pub fn pack(self) -> [u64; 2] {
        match self {
            Status::Starting(xid) => [xid.0 << 2, 0],
            Status::Running(slot) => [u64::from(slot.0) << 2 | 1, 0],
            Status::Aborting => [NO_SLOT << 2 | 1, 0],
            Status::Committed { csn, lsn } => [csn.0 << 2 | 2, lsn.0],
            Status::Aborted { csn } => [csn.0 << 2 | 3, 0],
        }
    }

    #[inline]
    pub fn unpack([word, lsn]: [u64; 2]) -> Status {
        match word & 3 {
            0 => Status::Starting(Xid(word >> 2)),
            1 if word >> 2 == NO_SLOT => Status::Aborting,
            1 => Status::Running(SlotId((word >> 2) as u32)),
            2 => Status::Committed { csn: Csn(word >> 2), lsn: Lsn(lsn) },
            _ => Status::Aborted { csn: Csn(word >> 2) },
        }
    }

    #[inline]
    pub fn has_ended(self) -> bool {
        matches!(self, Status::Committed { .. } | Status::Aborted { .. })
    }
}
