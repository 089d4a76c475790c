//! Subqueries in expressions: scalar, EXISTS, ARRAY, ANY and ALL. PostgreSQL's counterpart is `nodeSubplan.c`.

use base::{Result, bail};
use expr::{Program, Register};
use types::{Array, TypeDef, Value};

use crate::hashed_in::HashedIn;
use crate::keys::encode_row;
use crate::memory::{Charge, recycle};
use crate::operator::{Context, Input};

pub struct Subplan {
    pub root: Input,
    pub evaluation: Evaluation,
    pub correlated: bool,
    /// The value of one that is not correlated, once it has run.
    pub known: Option<Value>,
}

pub enum Evaluation {
    Scalar(Register),
    Exists,
    /// `nested` if the rows are arrays themselves.
    Array {
        column: Register,
        element: &'static TypeDef,
        nested: bool,
    },
    /// ANY if one true test is `decisive`, and ALL if one false test is.
    Quantified {
        decisive: bool,
        test: Program,
    },
    Hashed(Box<HashedIn>),
    HashedLate(Box<CorrelatedIn>),
}

/// A correlated IN. Its outer values may be those of a query two levels up, and so stay the same for many rows. It is searched
/// row by row until that has cost more than hashing would.
pub struct CorrelatedIn {
    test: Program,
    hashed: HashedIn,
    outer: Vec<(Register, &'static TypeDef)>,
    /// The outer values as they are stored: now, and at the last evaluation.
    current: Vec<u8>,
    last: Vec<u8>,
    /// The rows read since the outer values last changed, and how many of those call for hashing.
    rows_read: u64,
    patience: u64,
}

impl CorrelatedIn {
    pub fn new(test: Program, hashed: HashedIn, outer: Vec<(Register, &'static TypeDef)>, patience: u64) -> Self {
        CorrelatedIn { test, hashed, outer, current: Vec::new(), last: Vec::new(), rows_read: 0, patience }
    }

    fn test(&mut self, root: &mut Input, cx: &mut Context<'_>) -> Result<Value> {
        self.current.clear();
        encode_row(&self.outer, cx.registers, &mut self.current);
        if self.current != self.last {
            std::mem::swap(&mut self.current, &mut self.last);
            self.hashed.clear(cx.memory);
            self.rows_read = 0;
        }
        if self.rows_read > self.patience {
            return self.hashed.test(root, cx);
        }
        quantified(root, true, &self.test, &mut self.rows_read, cx)
    }

    fn close(&mut self) {
        self.hashed.close();
        self.rows_read = 0;
        recycle(&mut self.current);
        recycle(&mut self.last);
    }
}

impl Subplan {
    pub fn evaluate(&mut self, cx: &mut Context<'_>) -> Result<Value> {
        if let Some(value) = &self.known {
            return Ok(value.clone());
        }
        let root = &mut self.root;
        let value = match &mut self.evaluation {
            Evaluation::Scalar(column) => scalar(root, *column, cx)?,
            Evaluation::Exists => root.open(cx).and_then(|()| root.next(cx))?.into(),
            Evaluation::Array { column, element, nested } => array(root, *column, element, *nested, cx)?,
            Evaluation::Quantified { decisive, test } => return quantified(root, *decisive, test, &mut 0, cx),
            Evaluation::Hashed(membership) => return membership.test(root, cx),
            Evaluation::HashedLate(membership) => return membership.test(root, cx),
        };
        if !self.correlated {
            self.known = Some(value.clone());
        }
        Ok(value)
    }

    pub fn close(&mut self) {
        self.known = None;
        match &mut self.evaluation {
            Evaluation::Hashed(membership) => membership.close(),
            Evaluation::HashedLate(membership) => membership.close(),
            _ => {}
        }
        self.root.close();
    }
}

fn scalar(root: &mut Input, column: Register, cx: &mut Context<'_>) -> Result<Value> {
    root.open(cx)?;
    if !root.next(cx)? {
        return Ok(Value::Null);
    }
    let value = cx.registers[column].clone();
    if root.next(cx)? {
        bail!(CARDINALITY_VIOLATION, "more than one row returned by a subquery used as an expression");
    }
    Ok(value)
}

fn array(
    root: &mut Input,
    column: Register,
    element: &'static TypeDef,
    nested: bool,
    cx: &mut Context<'_>,
) -> Result<Value> {
    let (mut items, mut charge) = (Vec::new(), Charge::default());
    root.open(cx)?;
    while root.next(cx)? {
        let item = &cx.registers[column];
        if nested && item.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        }
        charge.add(cx.memory, item.memory_bytes())?;
        items.push(item.clone());
    }
    charge.release(cx.memory);
    Ok(if nested { Array::stack(element, &items)? } else { Array::new(element, items) }.into())
}

fn quantified(
    root: &mut Input,
    decisive: bool,
    test: &Program,
    rows_read: &mut u64,
    cx: &mut Context<'_>,
) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    root.open(cx)?;
    while root.next(cx)? {
        *rows_read += 1;
        match *test.value(cx)? {
            Value::Bool(outcome) if outcome == decisive => return Ok(decisive.into()),
            Value::Bool(_) => {}
            _ => result = Value::Null,
        }
    }
    Ok(result)
}
