//! Tests a stored row by a scan's conditions, and decodes no more of it than that takes.

use base::{Result, RowId, Xid};
use expr::{MAX_UNSORTED_ITEMS, Program, Register};
use functions::Comparison;
use types::row::RowReader;
use types::{Order, Value};

use crate::context::Context;
use crate::scan::RowDecoder;

/// A condition, with the columns that it is the first to read.
pub type Stage = (RowDecoder, Program);

/// A condition that can be decided on a row as it is stored. It can neither fail nor leak a value, so it may go before
/// all others.
pub struct Test {
    column: usize,
    order: Order,
    against: Against,
}

/// No register here is one that the scan fills in.
enum Against {
    Value(Comparison, Register),
    /// An array that must hold the column's value.
    List(Register),
    /// Another integer, so many columns further on.
    Column(Comparison, usize),
}

impl Test {
    /// `row` is for all that the scan fills in.
    pub fn of(condition: &Program, row: &RowDecoder) -> Option<Test> {
        let outside = |register| Some(register).filter(|_| row.registers().all(|own| own != register));
        let (order, column, against) = if let Some((order, [value, list])) = condition.as_membership() {
            (order, row.column_in(value)?, Against::List(outside(list)?))
        } else {
            let (comparison, order, [a, b]) = condition.as_comparison()?;
            match (row.column_in(a), row.column_in(b)) {
                (Some(a), None) => (order, a, Against::Value(comparison, outside(b)?)),
                (None, Some(b)) => (order, b, Against::Value(comparison.commuted(), outside(a)?)),
                (Some(a), Some(b)) if order == Order::Int => (
                    order,
                    a.min(b),
                    Against::Column(if a < b { comparison } else { comparison.commuted() }, a.abs_diff(b)),
                ),
                _ => return None,
            }
        };
        matches!(order, Order::Int | Order::Numeric | Order::Text | Order::PaddedText).then_some(Test {
            column,
            order,
            against,
        })
    }

    /// `row` is at the column.
    #[inline(always)]
    fn holds(&self, row: RowReader<'_>, registers: &[Value]) -> Option<bool> {
        let verdict = match self.against {
            Against::Value(comparison, other) => {
                row.compare(self.order, &registers[other]).map(|it| comparison.holds(it))
            }
            Against::List(list) => self.is_among(row, &registers[list]),
            Against::Column(comparison, distance) => {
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

/// What the tests make of a row as it is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Glance {
    Fails,
    Passes,
    Unsure,
}

pub struct Sieve {
    /// In the order of their columns.
    tests: Vec<Test>,
    /// The same conditions, for a row whose stored form does not tell.
    second_look: Vec<Stage>,
    stages: Vec<Stage>,
    /// For the other columns, once a row has passed.
    rest: RowDecoder,
}

impl Sieve {
    pub fn new(mut tests: Vec<(Test, Stage)>, stages: Vec<Stage>, rest: RowDecoder) -> Sieve {
        tests.sort_by_key(|(test, _)| test.column);
        let (tests, second_look) = tests.into_iter().unzip();
        Sieve { tests, second_look, stages, rest }
    }

    #[inline]
    pub fn admits(&self, id: RowId, writer: Xid, row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        match self.glance(row, cx.registers) {
            Glance::Fails => Ok(false),
            glance => self.examine(glance, id, writer, row, cx),
        }
    }

    #[inline(always)]
    pub fn glance(&self, row: &[u8], registers: &[Value]) -> Glance {
        if self.tests.is_empty() {
            return Glance::Passes;
        }
        let Ok(mut row) = RowReader::new(row) else { return Glance::Unsure };
        let mut column = 0;
        for test in &self.tests {
            match row.skip(test.column - column).ok().and_then(|()| test.holds(row, registers)) {
                Some(true) => column = test.column,
                Some(false) => return Glance::Fails,
                None => return Glance::Unsure,
            }
        }
        Glance::Passes
    }

    /// Goes on with a row that a glance has not ruled out. If it passes, it is in the registers.
    #[inline]
    pub fn examine(&self, glance: Glance, id: RowId, writer: Xid, row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
        self.rest.set_row_id(id, cx.registers);
        self.rest.set_writer(writer, cx.registers);
        if glance == Glance::Unsure && !passes(&self.second_look, row, cx)? || !passes(&self.stages, row, cx)? {
            return Ok(false);
        }
        self.rest.decode_columns(row, cx.registers).map(|()| true)
    }
}

#[inline(always)]
fn passes(stages: &[Stage], row: &[u8], cx: &mut Context<'_>) -> Result<bool> {
    for (decoder, condition) in stages {
        decoder.decode_columns(row, cx.registers)?;
        if !condition.is_true(cx)? {
            return Ok(false);
        }
    }
    Ok(true)
}
