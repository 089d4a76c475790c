//! Makes the operators that read tables, functions and lists.

use std::sync::Arc;

use base::{Error, Result};
use catalog::RelationKind;
use expr::Register;
use ir::{ColumnId, Expr, ExprKind, TableFunction, TableFunctions, TableRef};
use planner::plan::{IndexAccess, KeyBound, KeyMatch, Op, Scan};
use storage::{Cursor, Direction, Tree};

use super::{Builder, boxed, registers};
use crate::aggregate::Signature;
use crate::cte::CteScan;
use crate::index::entry::key_columns;
use crate::memory::Charge;
use crate::operator::Input;
use crate::scan::filter::{FilterStage, ScanFilter, StoredTest};
use crate::scan::index::{InList, IndexScan, Match, Range, Search};
use crate::scan::inverted::InvertedScan;
use crate::scan::set_functions::{FunctionCall, SetFunctions};
use crate::scan::source::{Values, VirtualScan};
use crate::scan::{RowDecoder, RowIdRangeScan, RowIdScan, SeqScan};
use crate::write::recheck::TargetTable;

fn wanted(scan: &Scan) -> Vec<(usize, Register)> {
    scan.needed.iter().map(|&position| (position, scan.source.columns[position].index())).collect()
}

fn decoder(scan: &Scan) -> RowDecoder {
    decoder_of(scan, wanted(scan))
}

fn decoder_of(scan: &Scan, wanted: Vec<(usize, Register)>) -> RowDecoder {
    let mut decoder = RowDecoder::new(Arc::clone(&scan.source.table), wanted, scan.source.row_id.index());
    decoder.writer = scan.needs_writer.then(|| scan.source.xmin.index());
    decoder.member = scan.source.table_oid.map(ColumnId::index);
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
                boxed(CteScan { index: *index, columns: registers(columns), position: 0 })
            }
            Op::RowIdScan(scan, ids) => {
                let compute_ids = self.compiler.compile(ids)?;
                boxed(self.row_id_scan(scan, compute_ids))
            }
            Op::RowIdRangeScan(scan, bounds) => boxed(self.row_id_range_scan(scan, bounds, None)?),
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
                let RelationKind::Virtual(table) = scan.source.table.rows else { unreachable!("the table is virtual") };
                let key = match key {
                    Some((column, value)) => Some((*column, self.compiler.compile(value)?)),
                    None => None,
                };
                let wanted = wanted(scan);
                let row_id = scan.source.row_id.index();
                let charge = Charge::default();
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

    pub(super) fn row_id_range_scan(
        &mut self,
        scan: &Scan,
        [first, last]: &[Expr; 2],
        filter: Option<&Expr>,
    ) -> Result<RowIdRangeScan> {
        let bounds = [self.compiler.compile(first)?, self.compiler.compile(last)?];
        Ok(RowIdRangeScan { scan: self.seq_scan(scan, filter)?, bounds })
    }

    pub(super) fn seq_scan(&mut self, scan: &Scan, filter: Option<&Expr>) -> Result<SeqScan> {
        let scan_filter = self.scan_filter(scan, wanted(scan), filter)?;
        Ok(SeqScan { tree: self.tree(&scan.source), cursor: Cursor::default(), scan_filter, rows_read: 0 })
    }

    pub(super) fn index_scan(&mut self, scan: &Scan, access: &IndexAccess, filter: Option<&Expr>) -> Result<IndexScan> {
        let columns = key_columns(&access.index, &scan.source.table);
        Ok(IndexScan {
            covers: access.covers.as_ref().map(|ids| columns.zip(registers(ids)).collect()),
            index: Arc::clone(&access.index),
            index_tree: self.plan.tree(access.index.tree).clone(),
            table_tree: self.tree(&scan.source),
            search: self.search(scan, access)?,
            scan_filter: self.scan_filter(
                scan,
                if access.covers.is_some() { Vec::new() } else { wanted(scan) },
                filter,
            )?,
            cursor: Cursor::default(),
            row: Vec::new(),
            by_row_id: access.by_row_id && access.covers.is_none(),
            batch: Vec::new(),
            batch_size: 0,
            range_scan: None,
            is_done: true,
            expected: 0,
            scans: 0,
            entries_read: 0,
            is_small: access.single,
        })
    }

    fn scan_filter(&mut self, scan: &Scan, all: Vec<(usize, Register)>, filter: Option<&Expr>) -> Result<ScanFilter> {
        let (row, mut undecoded) = (decoder_of(scan, all.clone()), all.clone());
        let (mut tests, mut stages) = (Vec::new(), Vec::new());
        for condition in filter.into_iter().flat_map(Expr::conjuncts) {
            let (read, program) = (planner::reads(condition)?, self.compiler.compile(condition)?);
            let is_read = |&(position, _): &(usize, Register)| read.contains(&scan.source.columns[position]);
            match StoredTest::of(&program, &row) {
                Some(test) => tests.push((
                    test,
                    FilterStage {
                        decoder: decoder_of(scan, all.iter().copied().filter(is_read).collect()),
                        condition: program,
                    },
                )),
                None => stages.push(FilterStage {
                    decoder: decoder_of(scan, undecoded.extract_if(.., |it| is_read(it)).collect()),
                    condition: program,
                }),
            }
        }
        if filter.is_some() {
            undecoded.retain(|(position, _)| !scan.only_tested.contains(position));
        }
        Ok(ScanFilter::new(tests, stages, decoder_of(scan, undecoded)))
    }

    pub(super) fn set_functions(&mut self, functions: &TableFunctions, input: Option<Input>) -> Result<Input> {
        let function_call = |TableFunction { call, columns, expands }: &TableFunction| {
            let (function, args) = match &call.kind {
                ExprKind::Call { function, args } if call.is_set_returning() => (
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
            Ok(FunctionCall { compute, function, args, result_type: call.ty, columns, expands: *expands, rows: None })
        };
        let calls = functions.calls.iter().map(function_call).collect::<Result<_>>()?;
        Ok(boxed(SetFunctions { input, calls, ordinality: functions.ordinality.map(ColumnId::index), count: 0 }))
    }

    pub(super) fn tree(&self, table: &TableRef) -> Tree {
        self.plan.tree(table.table.tree().expect("the table is stored")).clone()
    }

    pub(super) fn target(&self, scan: &Scan) -> TargetTable {
        let has_own_rows = scan.source.table.tree().is_some() && scan.source.table_oid.is_none();
        TargetTable { tree: has_own_rows.then(|| self.tree(&scan.source)), decoder: decoder(scan) }
    }

    fn search(&mut self, scan: &Scan, access: &IndexAccess) -> Result<Search> {
        let (values, registers) = self.compiler.compile_each(access.search.values())?;
        let mut registers = registers.into_iter();
        let mut register = || registers.next().expect("each value has a register");
        let mut columns = key_columns(&access.index, &scan.source.table);
        let prefix = access.search.prefix.iter().zip(&mut columns).map(|(key_match, column)| match key_match {
            KeyMatch::Null => (column, Match::Null),
            KeyMatch::Equal(_) => (column, Match::Equal(register())),
            KeyMatch::AnyOf(_) => (column, Match::AnyOf(register(), InList::default())),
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
