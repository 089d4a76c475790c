//! The scan filter: tests a stored row by a scan's conditions, and decodes no more of it than that takes (late
//! materialization).
//!
//! For `SELECT body FROM t WHERE qty > 5 AND lower(name) = 'x'`, `qty > 5` is decided on the stored bytes. Only a row that
//! passes has `name` decoded, and only one that passes both has `body` decoded.

use base::{Result, RowId, Xid};
use expr::{MAX_UNSORTED_ITEMS, Program, Register};
use functions::Comparison;
use types::row::RowReader;
use types::{Order, Value};

use crate::operator::Context;
use crate::scan::RowDecoder;

/// A condition, with the columns that it is the first to read.
pub struct FilterStage {
    pub decoder: RowDecoder,
    pub condition: Program,
}

/// A condition that can be decided on a row as it is stored. It can neither fail nor leak a value, so it may go before
/// all others.
pub struct StoredTest {
    column: usize,
    order: Order,
    against: Comparand,
}

/// What a column is compared with. No register here is one that the scan fills in.
enum Comparand {
    Value(Comparison, Register),
    /// An array that must hold the column's value.
    List(Register),
    /// Another integer, so many columns further on.
    Column(Comparison, usize),
    /// Whether it must be NULL, or must not.
    Null(bool),
}

impl StoredTest {
    /// The test that a condition amounts to, if any. `row` decodes all that the scan fills in.
    pub fn of(condition: &Program, row: &RowDecoder) -> Option<StoredTest> {
        if let Some((value, is_null)) = condition.as_null_test() {
            let column = row.column_in(value)?;
            return Some(StoredTest { column, order: Order::Int, against: Comparand::Null(is_null) });
        }
        let outside = |register| row.registers().all(|own| own != register).then_some(register);
        let (order, column, against) = if let Some((order, [value, list])) = condition.as_membership() {
            (order, row.column_in(value)?, Comparand::List(outside(list)?))
        } else {
            let (comparison, order, [a, b]) = condition.as_comparison()?;
            match (row.column_in(a), row.column_in(b)) {
                (Some(a), None) => (order, a, Comparand::Value(comparison, outside(b)?)),
                (None, Some(b)) => (order, b, Comparand::Value(comparison.commuted(), outside(a)?)),
                (Some(a), Some(b)) if order == Order::Int => (
                    order,
                    a.min(b),
                    Comparand::Column(if a < b { comparison } else { comparison.commuted() }, a.abs_diff(b)),
                ),
                _ => return None,
            }
        };
        matches!(order, Order::Int | Order::Numeric | Order::Text | Order::PaddedText).then_some(StoredTest {
            column,
            order,
            against,
        })
    }

    /// `row` must be positioned at the test's column. `None` if the stored form does not tell.
    #[inline(always)]
    fn holds(&self, row: RowReader<'_>, registers: &[Value]) -> Option<bool> {
        let verdict = match self.against {
            Comparand::Null(is_null) => return (row.remaining() > 0).then(|| row.is_at_null() == is_null),
            Comparand::Value(comparison @ (Comparison::Eq | Comparison::Ne), other) if self.order == Order::Text => {
                row.equals_text(&registers[other]).map(|is_equal| is_equal == (comparison == Comparison::Eq))
            }
            Comparand::Value(comparison, other) => {
                row.compare(self.order, &registers[other]).map(|it| comparison.holds(it))
            }
            Comparand::List(list) => self.is_among(row, &registers[list]),
            Comparand::Column(comparison, distance) => {
                let mut further = row;
                further.skip(distance).ok()?;
                row.int().zip(further.int()).map(|(a, b)| comparison.holds(a.cmp(&b)))
            }
        };
        verdict.or_else(|| row.is_at_null().then_some(false))
    }

    fn is_among(&self, row: RowReader<'_>, list: &Value) -> Option<bool> {
        let Value::Array(list) = list else { return Some(false) };
        let mut items = Some(list.items.iter()).filter(|items| items.len() <= MAX_UNSORTED_ITEMS)?;
        items.try_fold(false, |found, item| Some(found || row.compare(self.order, item)?.is_eq()))
    }
}

/// The outcome of the tests on a row as it is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pretest {
    Fails,
    Passes,
    Unsure,
}

pub struct ScanFilter {
    /// The conditions that can be decided on the stored bytes, in the order of their columns.
    tests: Vec<StoredTest>,
    /// The same conditions, for a row whose stored form does not tell.
    fallback: Vec<FilterStage>,
    stages: Vec<FilterStage>,
    /// Decodes the remaining columns, once a row has passed.
    rest: RowDecoder,
}

impl ScanFilter {
    pub fn new(mut tests: Vec<(StoredTest, FilterStage)>, stages: Vec<FilterStage>, rest: RowDecoder) -> ScanFilter {
        tests.sort_by_key(|(test, _)| test.column);
        let (tests, fallback) = tests.into_iter().unzip();
        ScanFilter { tests, fallback, stages, rest }
    }

    /// Whether some condition cannot be decided on the stored bytes.
    pub fn has_stages(&self) -> bool {
        !self.stages.is_empty()
    }

    pub fn admits_all(&self) -> bool {
        self.tests.is_empty() && self.stages.is_empty()
    }

    #[inline]
    pub fn admits(&self, id: RowId, writer: Xid, row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        match self.pretest(row, cx.registers) {
            Pretest::Fails => Ok(false),
            pretest => self.examine(pretest, id, writer, row, cx),
        }
    }

    #[inline(always)]
    pub fn pretest(&self, row: &[u8], registers: &[Value]) -> Pretest {
        if self.tests.is_empty() {
            return Pretest::Passes;
        }
        let Ok(mut row) = RowReader::new(row) else { return Pretest::Unsure };
        let mut column = 0;
        for test in &self.tests {
            debug_assert!(test.column >= column, "the tests are in the order of their columns");
            match row.skip(test.column - column).ok().and_then(|()| test.holds(row, registers)) {
                Some(true) => column = test.column,
                Some(false) => return Pretest::Fails,
                None => return Pretest::Unsure,
            }
        }
        Pretest::Passes
    }

    /// Goes on with a row that the tests on its stored form have not ruled out. If it passes, it is in the registers.
    #[inline(always)]
    pub fn examine(&self, pretest: Pretest, id: RowId, writer: Xid, row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        self.rest.set_row_id(id, cx.registers);
        self.rest.set_writer(writer, cx.registers);
        if pretest == Pretest::Unsure && !passes(&self.fallback, row, cx)? || !passes(&self.stages, row, cx)? {
            return Ok(false);
        }
        self.rest.decode_columns(row, cx.registers, cx.host).map(|()| true)
    }
}

#[inline(always)]
fn passes(stages: &[FilterStage], row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
    for FilterStage { decoder, condition } in stages {
        decoder.decode_columns(row, cx.registers, cx.host)?;
        if !condition.is_true(cx)? {
            return Ok(false);
        }
    }
    Ok(true)
}
