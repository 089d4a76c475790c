//! Ids that cross layers. Each has its own type, so that swapped arguments do not compile.

use std::{fmt, ops};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// Names a catalog object. Builtins have PostgreSQL's numbers, and zero names nothing.
    Oid(u32)
}
id! {
    /// Names a B+tree, and its file. Never reused.
    TreeId(u64)
}
id! {
    /// Names a row of a table for its whole life. It fits 48 bits.
    RowId(u64)
}
id! {
    /// Names a transaction that has written. It never wraps around.
    Xid(u64)
}

/// A byte position in the WAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

impl ops::Add<u64> for Lsn {
    type Output = Lsn;

    fn add(self, bytes: u64) -> Lsn {
        Lsn(self.0 + bytes)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}
