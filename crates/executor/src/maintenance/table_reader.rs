//! Reads a whole table for DDL or a check, outside any plan. It sees every commit so far, whatever the isolation level.

use std::sync::Arc;

use base::{Error, Result, RowId, SqlState, Xid};
use catalog::{Index, Table};
use expr::{Compiler, Program, Register, Registers};
use ir::{Columns, RowExprs};
use storage::{Cursor, Snapshot, Tree};
use types::{Env, Value};

use crate::Host;
use crate::index::indexer::Indexer;
use crate::scan::RowDecoder;
use crate::write::large_values;

pub struct TableReader<'h> {
    pub host: &'h mut dyn Host,
    pub tree: Tree,
    pub snapshot: Snapshot,
    pub cursor: Cursor,
    pub registers: Registers,
    /// Who wrote the current row.
    pub writer: Xid,
    decoder: RowDecoder,
}

impl expr::EvalContext for TableReader<'_> {
    fn parts(&mut self) -> (&mut [Value], &mut dyn Env) {
        (&mut self.registers.values, self.host)
    }

    fn subplan(&mut self, _: usize) -> Result<Value> {
        Err(Error::internal("a table's definition has no subquery"))
    }
}

impl Drop for TableReader<'_> {
    fn drop(&mut self) {
        self.host.txn().release(self.snapshot);
    }
}

pub fn tree_of(host: &mut dyn Host, table: &Table) -> Result<Tree> {
    host.txn().engine().tree(table.tree().ok_or_else(|| Error::internal("the table has no stored rows"))?)
}

impl<'h> TableReader<'h> {
    pub fn new(host: &'h mut dyn Host, decoder: RowDecoder, compiler: Compiler) -> Result<Self> {
        let tree = tree_of(host, decoder.table())?;
        let (snapshot, mut cursor) = (host.txn().latest_snapshot(), Cursor::default());
        cursor.open_table();
        Ok(TableReader { host, tree, snapshot, cursor, registers: compiler.finish(), writer: Xid(0), decoder })
    }

    /// Makes a reader, the program that computes the `wanted` values for a row, and the register of each value.
    pub fn for_values(host: &'h mut dyn Host, wanted: &RowExprs) -> Result<(Self, Program, Vec<Register>)> {
        let mut compiler = Compiler::new(wanted.columns.len(), 0);
        let (compute, results) = compiler.compile_each(&wanted.values)?;
        let decoder = RowDecoder::for_exprs(&wanted.row, wanted.values.iter())?;
        Ok((TableReader::new(host, decoder, compiler)?, compute, results))
    }

    pub fn for_index(host: &'h mut dyn Host, table: &Arc<Table>, index: &Arc<Index>) -> Result<(Self, Indexer)> {
        let mut columns = Columns::default();
        let row = columns.add_table(Arc::clone(table), "");
        let terms = host.index_terms(&mut columns, index, &row)?;
        let mut compiler = Compiler::new(columns.len(), 0);
        let indexer = Indexer::new(&mut compiler, table, index, &terms, |id| host.txn().engine().tree(id))?;
        let decoder = RowDecoder::for_exprs(&row, terms.keys.iter().chain(&terms.predicate))?;
        Ok((TableReader::new(host, decoder, compiler)?, indexer))
    }

    /// Goes on with another snapshot, which the caller holds.
    pub fn read_as_of(&mut self, snapshot: Snapshot) {
        let txn = self.host.txn();
        let own = std::mem::replace(&mut self.snapshot, txn.retain(snapshot));
        txn.release(own);
    }

    /// Decodes the next row into the registers.
    #[inline]
    pub fn next(&mut self) -> Result<Option<RowId>> {
        loop {
            runtime::yield_point()?;
            let Some(entry) = self.cursor.next(self.host.txn(), &self.tree, &self.snapshot)? else { return Ok(None) };
            if large_values::is_lost(self.host.txn(), &self.tree, entry.id, entry.bytes)? {
                continue;
            }
            self.writer = entry.writer;
            return match self.decoder.decode(entry.id, entry.bytes, &mut self.registers.values, self.host) {
                Ok(()) => Ok(Some(entry.id)),
                Err(error) if error.code != SqlState::DATA_CORRUPTED => Err(error),
                Err(error) => Err(self.tree.damaged(format_args!("row {}: {}", entry.id.0, error.message))),
            };
        }
    }

    /// Decodes the row with this id. False if there is none. If it `is_locked`, that is its newest version.
    pub fn fetch(&mut self, id: RowId, is_locked: bool) -> Result<bool> {
        runtime::yield_point()?;
        let (txn, mut row) = (self.host.txn(), Vec::new());
        let found = match is_locked {
            true => txn.get_locked(&self.tree, id, &mut row)?,
            false => txn.get(&self.tree, id, &self.snapshot, &mut row)?,
        };
        if let Some(writer) = found {
            self.writer = writer;
            self.decoder.decode(id, &row, &mut self.registers.values, self.host)?;
        }
        Ok(found.is_some())
    }
}
