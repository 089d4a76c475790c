//! Makes the operators that read tables, functions and lists.

use std::sync::Arc;

use base::{Error, Result};
use catalog::{Index, IndexLayout};
use expr::Register;
use ir::{ColumnId, Expr, ExprKind, TableFunction, TableFunctions, TableRef};
use planner::plan::{ExclusionAccess, IndexAccess, KeyBound, KeyMatch, KeySearch, Op, Scan, SummaryAccess, TokenTest};
use storage::{Cursor, Direction, Tree};
use types::Value;
use types::key::KeyColumn;
use types::row::ColumnToDecode;

use super::{Builder, boxed, registers};
use crate::aggregate::Signature;
use crate::cte::CteScan;
use crate::index::entry::IndexEntry;
use crate::index::method::key_columns;
use crate::memory::Charge;
use crate::operator::Input;
use crate::scan::bitmap::BitmapScan;
use crate::scan::exclusion::ExclusionScan;
use crate::scan::filter::{FilterStage, ScanFilter, StoredTest};
use crate::scan::first_lookup::FirstLookup;
use crate::scan::index::{Covering, IndexScan};
use crate::scan::inverted::{IndexTest, InvertedScan};
use crate::scan::search::{InList, Match, PrefixColumn, Range, Search};
use crate::scan::set_functions::{FunctionCall, SetFunctions};
use crate::scan::source::Values;
use crate::scan::summary::{KeyTest, SummaryScan};
use crate::scan::{RowDecoder, RowIdRangeScan, RowIdScan, SeqScan};
use crate::write::recheck::TargetTable;

pub(super) fn wanted(scan: &Scan) -> Vec<(usize, Register)> {
    scan.needed.iter().map(|&position| (position, scan.source.columns[position].index())).collect()
}

impl Builder<'_> {
    fn decoder(&self, scan: &Scan, wanted: Vec<(usize, Register)>) -> RowDecoder {
        let lazy =
            wanted.iter().map(|&(_, register)| register).filter(|it| self.compiler.lazy_columns.contains(it)).collect();
        let mut decoder = RowDecoder::new(Arc::clone(&scan.source.table), wanted, scan.source.row_id.index());
        decoder.lazy = lazy;
        decoder.writer = scan.needs_writer.then(|| scan.source.xmin.index());
        decoder.member = scan.source.table_oid.map(ColumnId::index);
        decoder
    }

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
                let tests =
                    Vec::from_iter(access.iter().flat_map(|it| it.tests.iter().map(move |test| (&it.index, test))));
                let (compute_operands, operands) =
                    self.compiler.compile_each(tests.iter().map(|(_, it)| &it.operand))?;
                let nothing = self.compiler.compile_into([])?;
                let test = |(&(index, test), operand): (&(&Arc<Index>, &TokenTest), _)| IndexTest {
                    tree: self.plan.tree(index.tree).clone(),
                    column: test.column,
                    operator: test.operator,
                    operand,
                };
                boxed(InvertedScan {
                    compute_operands,
                    tests: tests.iter().zip(operands).map(test).collect(),
                    found: self.row_id_scan(scan, nothing),
                    all: self.seq_scan(scan, None)?,
                    reads_all: false,
                })
            }
            Op::ExclusionScan(scan, access) => boxed(self.exclusion_scan(scan, access)?),
            Op::SeqScan(scan) => boxed(self.seq_scan(scan, None)?),
            Op::IndexScan(scan, access) => boxed(self.index_scan(scan, access, None)?),
            Op::SummaryScan(scan, access) => boxed(self.summary_scan(scan, access, None)?),
            _ => return Err(Error::internal("a plan node lacks its input")),
        })
    }

    fn exclusion_scan(&mut self, scan: &Scan, access: &ExclusionAccess) -> Result<ExclusionScan> {
        let (index, table) = (&access.index, &scan.source.table);
        let (compute_operands, operands) = self.compiler.compile_each(access.values())?;
        let shared = (0..index.keys.len()).filter(|&at| index.exclusion[at] == "=");
        let overlapped = index.ordered_exclusion_key(table).zip(access.overlapped.as_ref());
        let nothing = self.compiler.compile_into([])?;
        Ok(ExclusionScan {
            entry: IndexEntry::new(table, index, self.plan.tree(index.tree).clone(), (0..index.keys.len()).collect()),
            values: vec![Value::Null; index.keys.len()],
            compute_operands,
            equal: access.equal.as_ref().map(|_| shared.zip(operands.iter().copied()).collect()),
            overlapped: overlapped.map(|(at, &(how, _))| (at, how, operands[operands.len() - 1])),
            cursor: Cursor::default(),
            found: self.row_id_scan(scan, nothing),
            charge: Charge::default(),
        })
    }

    fn row_id_scan(&self, scan: &Scan, compute_ids: expr::Program) -> RowIdScan {
        RowIdScan {
            tree: self.tree(&scan.source),
            decoder: self.decoder(scan, wanted(scan)),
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
        Ok(SeqScan {
            tree: self.tree(&scan.source),
            cursor: Cursor::default(),
            scan_filter,
            rows_read: 0,
            may_lose_rows: false,
        })
    }

    pub(super) fn bitmap_scan(&mut self, scan: &Scan, ids: Input, filter: Option<&Expr>) -> Result<BitmapScan> {
        let (scan_filter, row_id) = (self.scan_filter(scan, wanted(scan), filter)?, scan.source.row_id.index());
        Ok(BitmapScan { ids, row_id, tree: self.tree(&scan.source), scan_filter, row: Vec::new() })
    }

    pub(super) fn index_scan(&mut self, scan: &Scan, access: &IndexAccess, filter: Option<&Expr>) -> Result<IndexScan> {
        let (index, table) = (&access.index, &scan.source.table);
        let (columns, stored) = (Vec::from_iter(key_columns(index, table)), index.stored_columns(table));
        let direction = if access.backward { Direction::Backward } else { Direction::Forward };
        let covers = access.covers.as_ref().map(|keys| self.covering(scan, &columns, keys, &stored)).transpose()?;
        let built = IndexScan {
            index: Arc::clone(index),
            table: Arc::clone(table),
            index_tree: self.plan.tree(index.tree).clone(),
            table_tree: self.tree(&scan.source),
            search: self.search(&access.search, &columns, index.layout(), direction)?,
            seeks_whole_keys: access.search.prefix.len() == index.keys.len(),
            has_stored_columns: !stored.is_empty(),
            is_ordered: access.is_ordered,
            covers,
            is_covered: false,
            run: None,
            sole_key: Vec::new(),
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
            streak: Default::default(),
            is_done: true,
            expected: 0,
            scans: 0,
            entries_read: 0,
            is_small: access.single,
        };
        if self.first_lookup.is_none() {
            self.first_lookup = FirstLookup::of_scan(&built, self.compiler.parameters());
        }
        Ok(built)
    }

    /// `keys` are the leading keys that the scan decodes, and `stored` the positions of the index's stored columns.
    fn covering(
        &mut self,
        scan: &Scan,
        columns: &[KeyColumn],
        keys: &[ColumnId],
        stored: &[usize],
    ) -> Result<Box<Covering>> {
        let TableRef { table, columns: ids, .. } = &scan.source;
        let needed = stored.iter().enumerate().filter(|(_, position)| scan.needed.contains(position));
        let stored = needed.map(|(column, &position)| ColumnToDecode {
            column,
            register: ids[position].index(),
            def: table.columns[position].ty.def(),
        });
        Ok(Box::new(Covering {
            keys: columns.iter().copied().zip(registers(keys)).collect(),
            stored: stored.collect(),
            from_row: self.scan_filter(scan, wanted(scan), None)?,
        }))
    }

    pub(super) fn summary_scan(
        &mut self,
        scan: &Scan,
        access: &SummaryAccess,
        filter: Option<&Expr>,
    ) -> Result<SummaryScan> {
        let columns = Vec::from_iter(key_columns(&access.index, &scan.source.table));
        let mut tests = Vec::new();
        for &(position, ref search) in &access.searches {
            let search = self.search(search, &columns[position..], IndexLayout::Summarized, Direction::Forward)?;
            tests.push(KeyTest::new(position, search));
        }
        Ok(SummaryScan {
            tree: self.plan.tree(access.index.tree).clone(),
            tests,
            summaries: Cursor::default(),
            rows: self.seq_scan(scan, filter)?,
            is_reading: false,
        })
    }

    fn scan_filter(&mut self, scan: &Scan, all: Vec<(usize, Register)>, filter: Option<&Expr>) -> Result<ScanFilter> {
        let (row, mut undecoded) = (self.decoder(scan, all.clone()), all.clone());
        let (mut tests, mut stages) = (Vec::new(), Vec::new());
        for condition in filter.into_iter().flat_map(Expr::conjuncts) {
            let (read, program) = (planner::reads(condition)?, self.compiler.compile(condition)?);
            let is_read = |&(position, _): &(usize, Register)| read.contains(&scan.source.columns[position]);
            match StoredTest::of(&program, &row) {
                Some(test) => tests.push((
                    test,
                    FilterStage {
                        decoder: self.decoder(scan, all.iter().copied().filter(is_read).collect()),
                        condition: program,
                    },
                )),
                None => stages.push(FilterStage {
                    decoder: self.decoder(scan, undecoded.extract_if(.., |it| is_read(it)).collect()),
                    condition: program,
                }),
            }
        }
        if filter.is_some() {
            undecoded.retain(|(position, _)| !scan.only_tested.contains(position));
        }
        Ok(ScanFilter::new(tests, stages, self.decoder(scan, undecoded)))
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
        TargetTable { tree: has_own_rows.then(|| self.tree(&scan.source)), decoder: self.decoder(scan, wanted(scan)) }
    }

    /// A table whose rows are only locked. Others may still change such a row, so its large values are read with it.
    pub(super) fn locked_target(&self, scan: &Scan) -> TargetTable {
        let mut target = self.target(scan);
        target.decoder.lazy.clear();
        target
    }

    /// `columns` begin with the first that the search is on.
    fn search(
        &mut self,
        search: &KeySearch,
        columns: &[KeyColumn],
        layout: IndexLayout,
        direction: Direction,
    ) -> Result<Search> {
        let (values, registers) = self.compiler.compile_each(search.values())?;
        let mut registers = registers.into_iter();
        let mut register = || registers.next().expect("each value has a register");
        let held_as = if layout == IndexLayout::Hashed { PrefixColumn::Hashed } else { PrefixColumn::Ordered };
        let prefix = search.prefix.iter().zip(columns).map(|(key_match, &column)| match key_match {
            KeyMatch::Null => (held_as(column), Match::Null),
            KeyMatch::Equal(_) => (held_as(column), Match::Equal(register())),
            KeyMatch::NotDistinct(_) => (held_as(column), Match::NotDistinct(register())),
            KeyMatch::AnyOf(_) => (held_as(column), Match::AnyOf(register(), InList::default())),
        });
        let prefix = prefix.collect();
        let range = search.range.as_ref().zip(columns.get(search.prefix.len())).map(|(range, &column)| {
            let later = &columns[search.prefix.len() + 1..];
            let mut end = |bound: &Option<KeyBound>| match bound {
                Some(bound) => {
                    let first = (register(), bound.inclusive);
                    (Some(first), later[..bound.rest.len()].iter().map(|&column| (register(), column)).collect())
                }
                None => (None, Vec::new()),
            };
            let (lower, upper) = (end(&range.lower), end(&range.upper));
            let (first, last) = if column.descending { (upper, lower) } else { (lower, upper) };
            Range { column, ends: [first.0, last.0], rest: [first.1, last.1] }
        });
        Ok(Search { values, prefix, range, direction, ends: Default::default() })
    }
}
