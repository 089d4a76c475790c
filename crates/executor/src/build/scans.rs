//! Makes the operators that read tables, functions and lists.

use std::sync::Arc;

use base::{Error, Result};
use catalog::Rows;
use expr::Register;
use ir::{ColumnId, Expr, ExprKind, TableFunction, TableFunctions, TableRef};
use planner::plan::{IndexAccess, KeyBound, KeyMatch, Op, Scan};
use storage::{Cursor, Direction, Tree};

use super::{Builder, boxed, registers};
use crate::aggregate::Signature;
use crate::common::CommonScan;
use crate::context::Input;
use crate::index_entry::key_columns;
use crate::index_scan::{Choices, IndexScan, Match, Range, Search};
use crate::inverted_scan::InvertedScan;
use crate::lock::Target;
use crate::memory::Charge;
use crate::scan::{RowDecoder, RowIdScan, SeqScan};
use crate::set_functions::{Caller, SetFunctions};
use crate::sieve::{Sieve, Test};
use crate::source::{Values, VirtualScan};

fn wanted(scan: &Scan) -> Vec<(usize, Register)> {
    scan.needed.iter().map(|&position| (position, scan.source.columns[position].index())).collect()
}

fn decoder(scan: &Scan) -> RowDecoder {
    decoder_of(scan, wanted(scan))
}

fn decoder_of(scan: &Scan, wanted: Vec<(usize, Register)>) -> RowDecoder {
    let mut decoder = RowDecoder::new(Arc::clone(&scan.source.table), wanted, scan.source.row_id.index());
    decoder.writer = scan.needs_writer.then(|| scan.source.writer.index());
    decoder.member = scan.source.member.map(ColumnId::index);
    decoder
}

impl Builder<'_> {
    pub(super) fn leaf(&mut self, op: &Op) -> Result<Input> {
        Ok(match op {
            Op::Single => boxed(Values { rows: vec![self.compiler.compile_into([])?], position: 0 }),
            Op::Values(values) => {
                let rows =
                    values.rows.iter().map(|row| self.compiler.compile_into(values.columns.iter().copied().zip(row)));
                boxed(Values { rows: rows.collect::<Result<_>>()?, position: 0 })
            }
            Op::Functions(functions) => self.set_functions(functions, None)?,
            Op::CommonScan { index, columns, .. } => {
                boxed(CommonScan { index: *index, columns: registers(columns), position: 0 })
            }
            Op::RowIdScan(scan, ids) => {
                let compute_ids = self.compiler.compile(ids)?;
                boxed(self.row_id_scan(scan, compute_ids))
            }
            Op::InvertedScan(scan, access) => {
                let ((compute_operands, operands), nothing) = (
                    self.compiler.compile_each(access.tests.iter().map(|test| &test.operand))?,
                    self.compiler.compile_into([])?,
                );
                boxed(InvertedScan {
                    tree: self.plan.tree(access.index.tree).clone(),
                    compute_operands,
                    tests: access
                        .tests
                        .iter()
                        .zip(operands)
                        .map(|(test, operand)| (test.column, test.operator, operand))
                        .collect(),
                    found: self.row_id_scan(scan, nothing),
                    all: self.seq_scan(scan, None)?,
                    reads_all: false,
                })
            }
            Op::VirtualScan { scan, key } => {
                let Rows::Virtual(table) = scan.source.table.rows else { unreachable!("the table is virtual") };
                let key = match key {
                    Some((column, value)) => Some((*column, self.compiler.compile(value)?)),
                    None => None,
                };
                let (wanted, row_id, charge) = (wanted(scan), scan.source.row_id.index(), Charge::default());
                let is_wanted = (0..table.columns.len()).map(|position| scan.needed.contains(&position)).collect();
                boxed(VirtualScan { table, key, wanted, is_wanted, row_id, values: Vec::new(), position: 0, charge })
            }
            Op::SeqScan(scan) => boxed(self.seq_scan(scan, None)?),
            Op::IndexScan(scan, access) => boxed(self.index_scan(scan, access, None)?),
            _ => return Err(Error::internal("a plan node lacks its input")),
        })
    }

    fn row_id_scan(&self, scan: &Scan, compute_ids: expr::Program) -> RowIdScan {
        RowIdScan {
            tree: self.tree(&scan.source),
            decoder: decoder(scan),
            compute_ids,
            ids: Vec::new(),
            row: Vec::new(),
        }
    }

    pub(super) fn seq_scan(&mut self, scan: &Scan, filter: Option<&Expr>) -> Result<SeqScan> {
        let sieve = self.sieve(scan, wanted(scan), filter)?;
        Ok(SeqScan { tree: self.tree(&scan.source), cursor: Cursor::default(), sieve, rows_read: 0 })
    }

    pub(super) fn index_scan(&mut self, scan: &Scan, access: &IndexAccess, filter: Option<&Expr>) -> Result<IndexScan> {
        let columns = key_columns(&access.index, &scan.source.table);
        Ok(IndexScan {
            covers: access.covers.as_ref().map(|ids| columns.zip(registers(ids)).collect()),
            index: Arc::clone(&access.index),
            index_tree: self.plan.tree(access.index.tree).clone(),
            table_tree: self.tree(&scan.source),
            search: self.search(scan, access)?,
            sieve: self.sieve(scan, if access.covers.is_some() { Vec::new() } else { wanted(scan) }, filter)?,
            cursor: Cursor::default(),
            row: Vec::new(),
            by_row_id: access.by_row_id && access.covers.is_none(),
            batch: Vec::new(),
            batch_size: 0,
            stretch: None,
            is_done: true,
            expected: 0,
            scans: 0,
            entries_read: 0,
            is_small: access.single,
        })
    }

    fn sieve(&mut self, scan: &Scan, all: Vec<(usize, Register)>, filter: Option<&Expr>) -> Result<Sieve> {
        let (row, mut undecoded) = (decoder_of(scan, all.clone()), all.clone());
        let (mut tests, mut stages) = (Vec::new(), Vec::new());
        for condition in filter.into_iter().flat_map(Expr::conjuncts) {
            let (read, program) = (planner::reads(condition)?, self.compiler.compile(condition)?);
            let is_read = |&(position, _): &(usize, Register)| read.contains(&scan.source.columns[position]);
            match Test::of(&program, &row) {
                Some(test) => {
                    tests.push((test, (decoder_of(scan, all.iter().copied().filter(is_read).collect()), program)))
                }
                None => stages.push((decoder_of(scan, undecoded.extract_if(.., |it| is_read(it)).collect()), program)),
            }
        }
        undecoded.retain(|(position, _)| filter.is_none() || !scan.only_tested.contains(position));
        Ok(Sieve::new(tests, stages, decoder_of(scan, undecoded)))
    }

    pub(super) fn set_functions(&mut self, functions: &TableFunctions, input: Option<Input>) -> Result<Input> {
        let caller = |TableFunction { call, columns, expands }: &TableFunction| {
            let (function, args) = match &call.kind {
                ExprKind::Call { function, args } if call.is_set() => (
                    Some(Signature {
                        function,
                        arg_types: args.iter().map(|arg| arg.ty).collect(),
                        result_type: call.ty,
                    }),
                    &args[..],
                ),
                _ => (None, std::slice::from_ref(call)),
            };
            let ((compute, args), columns) = (self.compiler.compile_each(args)?, registers(columns));
            Ok(Caller { compute, function, args, result_type: call.ty, columns, expands: *expands, rows: None })
        };
        let callers = functions.calls.iter().map(caller).collect::<Result<_>>()?;
        Ok(boxed(SetFunctions { input, callers, ordinality: functions.ordinality.map(ColumnId::index), count: 0 }))
    }

    pub(super) fn tree(&self, table: &TableRef) -> Tree {
        self.plan.tree(table.table.tree().expect("the table is stored")).clone()
    }

    pub(super) fn target(&self, scan: &Scan) -> Target {
        Target {
            tree: scan.source.table.tree().filter(|_| scan.source.member.is_none()).map(|_| self.tree(&scan.source)),
            decoder: decoder(scan),
        }
    }

    fn search(&mut self, scan: &Scan, access: &IndexAccess) -> Result<Search> {
        let (values, registers) = self.compiler.compile_each(access.search.values())?;
        let mut registers = registers.into_iter();
        let mut register = || registers.next().expect("each value has a register");
        let mut columns = key_columns(&access.index, &scan.source.table);
        let prefix = access.search.prefix.iter().zip(&mut columns).map(|(key_match, column)| match key_match {
            KeyMatch::Null => (column, Match::Null),
            KeyMatch::Equal(_) => (column, Match::Equal(register())),
            KeyMatch::AnyOf(_) => (column, Match::AnyOf(register(), Choices::default())),
        });
        let prefix = prefix.collect();
        let range = access.search.range.as_ref().zip(columns.next()).map(|(range, column)| {
            let mut end = |bound: &Option<KeyBound>| bound.as_ref().map(|bound| (register(), bound.inclusive));
            let (lower, upper) = (end(&range.lower), end(&range.upper));
            Range { column, ends: if column.descending { [upper, lower] } else { [lower, upper] } }
        });
        let direction = if access.backward { Direction::Backward } else { Direction::Forward };
        Ok(Search { values, prefix, range, direction, ends: Default::default() })
    }
}
