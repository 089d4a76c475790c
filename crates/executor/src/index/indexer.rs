//! The one function from a row to its index keys. Every writer, builder and checker goes through an [`Indexer`].
//!
//! X1. A row's keys depend on its stored bytes and on the index, and never on the statement that wrote it. So the registers
//!     that an indexer reads are always decoded from a stored row, and the keys are encoded by the catalog's types.
//! X2. An entry is removed by what was stored. Most keys are sure to come out the same when they are computed again. For
//!     the others, the index [records](catalog::Index::stored_keys) each row's keys, and they are read back.
//!
//! For an index on `(lower(name)) WHERE active`, a row with `name = 'Ann'` has the key of `'ann'` if it is active, and else
//! no entry. An update computes the keys of both versions, and touches the index only if they differ. PostgreSQL's
//! counterparts are `FormIndexDatum` and `execIndexing.c`.

use std::sync::Arc;

use base::{Result, RowId};
use catalog::{Index, Table};
use expr::{Compiler, Program};
use ir::IndexExprs;
use storage::{Snapshot, Tree, Txn, WriteOutcome};
use types::Value;

use crate::Host;
use crate::index::entry::IndexEntry;
use crate::index::method::key_columns;

/// Works out a row's entries in an index, and keeps them in step with the row.
pub struct Indexer {
    predicate: Option<Program>,
    compute_key: Program,
    pub entry: IndexEntry,
    pub stored_keys: Option<Tree>,
    /// Whether the index has an entry for the row that it saw last.
    pub has_row: bool,
    /// Whether the rows that are being deleted go in a deletion vector, so that their keys are not needed.
    pub is_swept: bool,
}

impl Indexer {
    /// `tree_of` finds the index's trees.
    pub fn new(
        compiler: &mut Compiler,
        table: &Arc<Table>,
        index: &Arc<Index>,
        terms: &IndexExprs,
        mut tree_of: impl FnMut(base::TreeId) -> Result<Tree>,
    ) -> Result<Indexer> {
        let predicate = terms.predicate.as_ref().map(|predicate| compiler.compile(predicate)).transpose()?;
        let (compute_key, registers) = compiler.compile_each(&terms.keys)?;
        let entry = IndexEntry::new(table, index, tree_of(index.tree)?, registers);
        debug_assert!(
            terms.keys.iter().zip(&entry.types).all(|(key, ty)| key.ty.def().order() == ty.def().order()),
            "X1: the keys of {} are bound to the types that the catalog has for them",
            index.name
        );
        let stored_keys = index.stored_keys.map(tree_of).transpose()?;
        Ok(Indexer { predicate, compute_key, entry, stored_keys, has_row: false, is_swept: false })
    }

    /// Computes the keys of the row in the registers.
    #[inline]
    pub fn compute_keys(&mut self, cx: &mut impl expr::EvalContext) -> Result<()> {
        // Only an index that records its keys can use a definition that may be altered.
        let outer = self.stored_keys.is_some().then(|| cx.parts().1.replace_keying(true));
        let outcome = self.evaluate(cx);
        if let Some(outer) = outer {
            cx.parts().1.replace_keying(outer);
        }
        outcome
    }

    #[inline]
    fn evaluate(&mut self, cx: &mut impl expr::EvalContext) -> Result<()> {
        self.has_row = self.predicate.as_ref().map_or(Ok(true), |predicate| predicate.is_true(cx))?;
        if self.has_row {
            self.compute_key.run(cx)?;
            self.entry.encode(cx.parts().0);
        }
        Ok(())
    }

    /// Computes the keys of a row that is about to be changed. If the index records its keys, they come from
    /// [`Indexer::load_recorded_keys`] instead.
    #[inline]
    pub fn compute_old_keys(&mut self, cx: &mut impl expr::EvalContext) -> Result<()> {
        if self.stored_keys.is_none() && !self.is_swept { self.compute_keys(cx) } else { Ok(()) }
    }

    /// Reads a row's recorded keys, if the index records them. With no snapshot, the row must be locked: until then, a
    /// concurrent build may add them.
    #[inline]
    pub fn load_recorded_keys(&mut self, id: RowId, snapshot: Option<&Snapshot>, txn: &mut Txn) -> Result<()> {
        let Some(stored_keys) = &self.stored_keys else { return Ok(()) };
        let found = match snapshot {
            Some(snapshot) => txn.get(stored_keys, id, snapshot, &mut self.entry.key.0)?,
            None => txn.get_locked(stored_keys, id, &mut self.entry.key.0)?,
        };
        self.has_row = found.is_some();
        Ok(())
    }

    /// Computes the key form of the row in the registers, at its full length. The index must be ordered.
    pub fn compute_whole_key(&self, cx: &mut impl expr::EvalContext, key: &mut Vec<u8>) -> Result<()> {
        self.compute_key.run(cx)?;
        key.clear();
        for (column, value) in key_columns(&self.entry.index, &self.entry.table).zip(self.entry.values(cx.parts().0)) {
            column.encode(value, key);
        }
        Ok(())
    }

    /// All the keys of the current row, packed.
    #[inline]
    pub fn packed_keys(&self) -> Option<&[u8]> {
        self.has_row.then(|| self.entry.packed_keys())
    }

    /// What the current row is unique by, if the index is unique.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.packed_keys().map(|key| self.entry.without_stored_columns(key))
    }

    /// Each key of the current row, in ascending order. Only [`IndexEntry`] knows how to insert or delete one.
    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.has_row.then(|| self.entry.keys()).into_iter().flatten()
    }

    #[inline]
    pub fn insert(&self, id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        for key in self.keys() {
            runtime::yield_point()?;
            self.entry.insert(key, id, registers, host)?;
        }
        self.record(id, host.txn())
    }

    /// Records the current row's keys, if the index keeps such a record (X2). The row must have none recorded yet.
    #[inline]
    pub fn record(&self, id: RowId, txn: &mut Txn) -> Result<()> {
        match (&self.stored_keys, self.packed_keys()) {
            (Some(stored_keys), Some(key)) => txn.insert_as(stored_keys, id, key),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn delete(&self, id: RowId, txn: &mut Txn) -> Result<()> {
        for key in self.keys() {
            self.entry.delete(key, id, txn)?;
        }
        self.forget(id, txn)
    }

    #[inline]
    fn forget(&self, id: RowId, txn: &mut Txn) -> Result<()> {
        if let (Some(stored_keys), true) = (&self.stored_keys, self.has_row) {
            let verdict = txn.delete(stored_keys, id, None)?;
            assert_eq!(verdict, WriteOutcome::Done, "X2: only who holds a row changes its recorded keys");
        }
        Ok(())
    }

    /// Replaces the old version's entries by those of the `new` version.
    #[inline]
    pub fn replace(&self, new: &Indexer, id: RowId, registers: &[Value], host: &mut dyn Host) -> Result<()> {
        debug_assert_eq!(self.entry.index.oid, new.entry.index.oid, "both versions are keyed for the same index");
        if self.packed_keys() == new.packed_keys() {
            return Ok(());
        }
        for key in difference(self.keys(), new.keys()) {
            self.entry.delete(key, id, host.txn())?;
        }
        for key in difference(new.keys(), self.keys()) {
            runtime::yield_point()?;
            new.entry.insert(key, id, registers, host)?;
        }
        self.forget(id, host.txn())?;
        new.record(id, host.txn())
    }
}

/// The `keys` that are not among the `others`. Both are in ascending order.
fn difference<'k>(
    keys: impl Iterator<Item = &'k [u8]>,
    others: impl Iterator<Item = &'k [u8]>,
) -> impl Iterator<Item = &'k [u8]> {
    let mut others = others.peekable();
    keys.filter(move |key| {
        while others.next_if(|other| other < key).is_some() {}
        others.peek() != Some(key)
    })
}
