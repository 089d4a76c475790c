//! Tests the rows that a table has already against its checks and its NOT NULL constraints.

use base::{Error, Result, RowId, bail, error};
use binder::RowValue;
use catalog::{Constraint, ConstraintKind, ConstraintValidity, Table};
use executor::Rows;
use functions::Volatility;
use types::Value;

use crate::Host;
use crate::object::find;

/// The rows to test.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// The `uniform` columns have the same value in every row, as one has that was just added with a constant default. If the
    /// constraints read no others, the first row speaks for all.
    Table {
        uniform: &'a [usize],
    },
    Rows(&'a [RowId]),
}

pub fn refuse_nulls(host: &mut dyn Host, table: &Table, positions: &[usize]) -> Result<()> {
    let tests: Vec<_> = positions.iter().copied().map(RowValue::NotNull).collect();
    match first_failed(host, table, &tests, Scope::Table { uniform: &[] })? {
        Some(failed) => Err(has_nulls(host, table, positions[failed])),
        None => Ok(()),
    }
}

/// Tests all the constraints in one scan. Those of other kinds are passed over.
pub fn validate_checks(
    host: &mut dyn Host,
    table: &Table,
    constraints: &[&Constraint],
    scope: Scope<'_>,
) -> Result<()> {
    let (mut columns, mut checks) = (Vec::new(), Vec::new());
    for constraint in constraints {
        match &constraint.kind {
            &ConstraintKind::NotNull { column } => columns.push(column),
            ConstraintKind::Check { condition } => checks.push((&constraint.name, condition)),
            _ => {}
        }
    }
    if !columns.is_empty() {
        let proven = proven_not_null(host, table, constraints)?;
        columns.retain(|column| !proven.contains(column));
        columns.sort_unstable();
    }
    let mut tests: Vec<_> = columns.iter().copied().map(RowValue::NotNull).collect();
    tests.extend(checks.iter().map(|(_, condition)| RowValue::Check(condition)));
    let Some(failed) = first_failed(host, table, &tests, scope)? else { return Ok(()) };
    if let Some(&column) = columns.get(failed) {
        return Err(has_nulls(host, table, column));
    }
    let name = checks[failed - columns.len()].0;
    let error =
        error!(CHECK_VIOLATION, "check constraint \"{name}\" of relation \"{}\" is violated by some row", table.name);
    Err(executor::with_table_fields(error.constraint(name), table, host))
}

/// The columns of which a valid check says `IS NOT NULL`, leaving out the `untested` checks. Migrations add such a check
/// under a weak lock first, so that SET NOT NULL needs no scan under its strong one.
fn proven_not_null(host: &mut dyn binder::Host, table: &Table, untested: &[&Constraint]) -> Result<Vec<usize>> {
    let mut checks = Vec::new();
    for constraint in &table.constraints {
        if let (ConstraintKind::Check { condition }, ConstraintValidity::Valid) =
            (&constraint.kind, constraint.standing)
            && untested.iter().all(|other| other.oid != constraint.oid)
        {
            checks.push(RowValue::Check(condition));
        }
    }
    let bound = binder::bind_row_values(host, table, &checks)?;
    let is_proven = |position: &usize| {
        let wanted = bound.columns.read(bound.row.columns[*position]).is_null().negated();
        bound.values.iter().flat_map(ir::Expr::conjuncts).any(|part| *part == wanted)
    };
    Ok((0..table.columns.len()).filter(is_proven).collect())
}

/// The position of a test that is false for some row.
fn first_failed(host: &mut dyn Host, table: &Table, tests: &[RowValue], scope: Scope<'_>) -> Result<Option<usize>> {
    if tests.is_empty() {
        return Ok(None);
    }
    let values = binder::bind_row_values(host, table, tests)?;
    let is_false = |passed: &Value| matches!(passed, Value::Bool(false));
    let uniform = match scope {
        Scope::Table { uniform } => uniform,
        Scope::Rows(ids) => return executor::find_wrong_value(host, &values, Rows::Listed(ids), is_false),
    };
    let mut are_uniform = !uniform.is_empty();
    for test in &values.values {
        test.walk(&mut |node| {
            if let Some(id) = node.as_column() {
                are_uniform &= uniform.iter().any(|&position| values.row.columns[position] == id);
            }
            Ok(())
        })?;
        are_uniform = are_uniform && binder::volatility(host, test)? != Volatility::Volatile;
    }
    executor::find_wrong_value(host, &values, if are_uniform { Rows::First } else { Rows::All }, is_false)
}

fn has_nulls(host: &mut dyn Host, table: &Table, position: usize) -> Error {
    let (column, name) = (&table.columns[position].name, &table.name);
    let error = error!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{name}\" contains null values");
    executor::with_table_fields(error.column(column), table, host)
}

/// VALIDATE CONSTRAINT. The rows are tested at the end of the statement.
pub fn mark_valid(table: &mut Table, name: &str) -> Result<()> {
    let constraint = find::constraint(table, name)?;
    if constraint.index().is_some() || matches!(constraint.kind, ConstraintKind::Trigger) {
        bail!(WRONG_OBJECT_TYPE, "cannot validate constraint \"{name}\" of relation \"{}\"", table.name);
    } else if constraint.standing == ConstraintValidity::NotEnforced {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot validate NOT ENFORCED constraint");
    }
    table.constraint_mut(constraint.oid).standing = ConstraintValidity::Valid;
    Ok(())
}
