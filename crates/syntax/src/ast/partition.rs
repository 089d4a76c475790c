//! Partitioning.

use super::{Expr, Ident, IndexKey};

/// `PARTITION BY`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PartitionKey<'a> {
    pub strategy: Ident<'a>,
    pub keys: &'a [IndexKey<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PartitionBound<'a> {
    Default,
    List(&'a [Expr<'a>]),
    /// `MINVALUE` and `MAXVALUE` arrive as the names of columns.
    Range {
        from: &'a [Expr<'a>],
        to: &'a [Expr<'a>],
    },
    Hash {
        modulus: i32,
        remainder: i32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DetachMode {
    AtOnce,
    Concurrently,
    Finalize,
}
