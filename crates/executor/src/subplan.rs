//! Subqueries in expressions: scalar, EXISTS, ARRAY, ANY and ALL. PostgreSQL's counterpart is `nodeSubplan.c`.

use base::{Result, bail};
use expr::{Program, Register};
use types::{Array, TypeDef, Value};

use crate::hashed_in::HashedIn;
use crate::memory::Charge;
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
            Evaluation::Quantified { decisive, test } => return quantified(root, *decisive, test, cx),
            Evaluation::Hashed(membership) => return membership.test(root, cx),
        };
        if !self.correlated {
            self.known = Some(value.clone());
        }
        Ok(value)
    }

    pub fn close(&mut self) {
        self.known = None;
        if let Evaluation::Hashed(membership) = &mut self.evaluation {
            membership.close();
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

fn quantified(root: &mut Input, decisive: bool, test: &Program, cx: &mut Context<'_>) -> Result<Value> {
    let mut result = Value::Bool(!decisive);
    root.open(cx)?;
    while root.next(cx)? {
        match *test.value(cx)? {
            Value::Bool(outcome) if outcome == decisive => return Ok(decisive.into()),
            Value::Bool(_) => {}
            _ => result = Value::Null,
        }
    }
    Ok(result)
}
