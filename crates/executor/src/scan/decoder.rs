//! Decodes stored rows into registers, for every kind of scan.

use std::sync::Arc;

use base::{Result, RowId, Xid};
use catalog::Table;
use expr::Register;
use ir::{Expr, TableRef};
use types::{Env, LargeValue, Value, row};

/// The value of the system column `xmin`: the low 32 bits of the id of the row's writer.
#[inline]
pub fn xmin(writer: Xid) -> i64 {
    (writer.0 as u32).into()
}

/// Puts the columns that are needed from a stored row into their registers.
pub struct RowDecoder {
    table: Arc<Table>,
    wanted: Vec<row::ColumnToDecode>,
    row_id: Register,
    /// The registers that may be left with a reference to a large value. For the others, the value is read at once.
    pub lazy: Vec<Register>,
    /// The register for `xmin`, if that is needed.
    pub writer: Option<Register>,
    /// The register for `tableoid`, if the table stands for its descendants too.
    pub member: Option<Register>,
}

impl RowDecoder {
    /// `wanted` pairs positions in the table, in order, with registers.
    pub fn new(table: Arc<Table>, wanted: Vec<(usize, Register)>, row_id: Register) -> RowDecoder {
        debug_assert!(wanted.is_sorted_by_key(|&(column, _)| column), "a row is decoded from left to right");
        let typed = |(column, register): (usize, _)| row::ColumnToDecode {
            column,
            register,
            def: table.columns[column].ty.def(),
        };
        let wanted = wanted.into_iter().map(typed).collect();
        RowDecoder { table, wanted, row_id, lazy: Vec::new(), writer: None, member: None }
    }

    /// A decoder for the columns of `row` that the expressions read.
    pub fn for_exprs<'a>(row: &TableRef, exprs: impl Iterator<Item = &'a Expr>) -> Result<RowDecoder> {
        let mut read = planner::ColumnSet::new();
        for expr in exprs {
            read.add_all(&planner::reads(expr)?);
        }
        let wanted = row.columns.iter().enumerate().filter(|(_, id)| read.contains(id));
        let wanted = wanted.map(|(position, id)| (position, id.index())).collect();
        Ok(RowDecoder::new(Arc::clone(&row.table), wanted, row.row_id.index()))
    }

    /// A decoder that fills the same registers from the rows of a descendant.
    pub fn for_child(&self, table: &Arc<Table>) -> RowDecoder {
        let own = |wanted: &row::ColumnToDecode| {
            Some((table.corresponding_column(&self.table, wanted.column)?, wanted.register))
        };
        let mut wanted = Vec::from_iter(self.wanted.iter().filter_map(own));
        wanted.sort_unstable();
        RowDecoder { writer: self.writer, ..RowDecoder::new(Arc::clone(table), wanted, self.row_id) }
    }

    #[inline]
    pub fn set_writer(&self, writer: Xid, registers: &mut [Value]) {
        if let Some(register) = self.writer {
            registers[register].set_int(xmin(writer));
        }
    }

    #[inline]
    pub fn decode(&self, id: RowId, row: &[u8], registers: &mut [Value], env: &dyn Env) -> Result<()> {
        self.set_row_id(id, registers);
        self.decode_columns(row, registers, env)
    }

    #[inline(always)]
    pub fn decode_columns(&self, row: &[u8], registers: &mut [Value], env: &dyn Env) -> Result<()> {
        self.wanted.last().map_or(Ok(()), |last| self.decode_up_to(last.column, row, registers, env))
    }

    fn decode_up_to(&self, last: usize, row: &[u8], registers: &mut [Value], env: &dyn Env) -> Result<()> {
        let stored =
            row::decode_with(row, &self.wanted, registers, |register, slot| self.take_large(register, slot, env))?;
        if stored <= last {
            for &row::ColumnToDecode { column, register, .. } in
                self.wanted.iter().filter(|wanted| wanted.column >= stored)
            {
                registers[register] = self.table.columns[column].missing.clone();
            }
        }
        Ok(())
    }

    /// Says where a reference that has just been decoded leads, and follows it unless that can wait.
    #[cold]
    fn take_large(&self, register: Register, slot: &mut Value, env: &dyn Env) -> Result<()> {
        if let (Value::Large(large), Some(tree)) = (&mut *slot, self.table.tree())
            && large.stored.tree != tree
        {
            let mut stored = large.stored;
            stored.tree = tree;
            *large = Arc::new(LargeValue { def: large.def, stored });
        }
        if self.lazy.contains(&register) { Ok(()) } else { slot.load(env) }
    }

    #[inline]
    pub fn set_row_id(&self, id: RowId, registers: &mut [Value]) {
        registers[self.row_id].set_int(id.0 as i64);
    }

    #[inline]
    pub fn has_row(&self, registers: &[Value]) -> bool {
        !registers[self.row_id].is_null()
    }

    #[inline]
    pub fn row_id(&self, registers: &[Value]) -> RowId {
        RowId(registers[self.row_id].as_int() as u64)
    }

    pub fn row_id_register(&self) -> Register {
        self.row_id
    }

    /// The position of the column that is decoded into a register.
    pub fn column_in(&self, register: Register) -> Option<usize> {
        self.wanted.iter().find(|wanted| wanted.register == register).map(|wanted| wanted.column)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> {
        self.wanted.iter().map(|wanted| wanted.register).chain(self.writer).chain(self.member).chain([self.row_id])
    }
}
