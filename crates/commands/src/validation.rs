//! Tests the rows that a table has already against its constraints.

use base::{Oid, Result, bail, error};
use binder::RowValue;
use catalog::{Constraint, ConstraintKind, Standing, Table};
use types::Value;

use crate::{Host, find, foreign_key};

pub fn refuse_nulls(host: &mut dyn Host, table: &Table, positions: &[usize]) -> Result<()> {
    let values =
        binder::bind_row_values(host, table, &positions.iter().copied().map(RowValue::Column).collect::<Vec<_>>())?;
    let Some(found) = executor::find_wrong_value(host, &values, Value::is_null)? else { return Ok(()) };
    let (column, name) = (&table.columns[positions[found]].name, &table.name);
    let error = error!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{name}\" contains null values");
    Err(executor::about_table(error.column(column), table, host))
}

/// Tests the rows against a constraint that they are not yet known to meet.
pub fn validate(host: &mut dyn Host, table: &mut Table, name: &str) -> Result<()> {
    let constraint = find::constraint(table, name)?.clone();
    match constraint.standing {
        _ if constraint.index().is_some() || matches!(constraint.kind, ConstraintKind::Trigger) => {
            bail!(WRONG_OBJECT_TYPE, "cannot validate constraint \"{name}\" of relation \"{}\"", table.name)
        }
        Standing::NotEnforced => bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot validate NOT ENFORCED constraint"),
        Standing::NotValid => test_rows(host, table, &constraint)?,
        Standing::Valid => {}
    }
    table.constraint_mut(constraint.oid).standing = Standing::Valid;
    Ok(())
}

fn test_rows(host: &mut dyn Host, table: &Table, constraint: &Constraint) -> Result<()> {
    match &constraint.kind {
        ConstraintKind::Check { condition } => {
            let (values, name) =
                (binder::bind_row_values(host, table, &[RowValue::Check(condition)])?, &constraint.name);
            if executor::find_wrong_value(host, &values, |passed| matches!(passed, Value::Bool(false)))?.is_none() {
                return Ok(());
            }
            let error = error!(
                CHECK_VIOLATION,
                "check constraint \"{name}\" of relation \"{}\" is violated by some row", table.name
            );
            Err(executor::about_table(error.constraint(name), table, host))
        }
        &ConstraintKind::NotNull { column } => refuse_nulls(host, table, &[column]),
        ConstraintKind::ForeignKey(key) => foreign_key::test_rows(host, table, constraint, key),
        _ => Ok(()),
    }
}

/// Tests the constraints on a column whose values have all been replaced, and the foreign keys that refer to it.
pub fn validate_column(host: &mut dyn Host, table: Oid, position: usize) -> Result<()> {
    for dependency in host.catalog().dependents(catalog::Address::column(table, position)) {
        let catalog::Part::Constraint(oid) = dependency.dependent.part else { continue };
        let (catalog, txn) = host.catalog_txn();
        catalog.lock_object(txn, dependency.dependent.object, storage::LockMode::AccessExclusive)?;
        let Some((owner, constraint)) = catalog.current().table_constraint(oid).map(|(a, b)| (a.clone(), b.clone()))
        else {
            continue;
        };
        match &constraint.kind {
            ConstraintKind::Check { condition } => {
                _ = binder::bind_row_values(host, &owner, &[RowValue::Check(condition)])?
            }
            ConstraintKind::ForeignKey(key) => {
                foreign_key::require_comparable(&owner, &crate::table_copy(host, key.parent), key, &constraint.name)?
            }
            _ => {}
        }
        if constraint.standing == Standing::Valid {
            test_rows(host, &owner, &constraint)?;
        }
    }
    Ok(())
}
