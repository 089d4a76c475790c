//! Adds constraints to a table, new or old.

use std::sync::Arc;

use base::{Error, Result, bail, error};
use catalog::{Constraint, ConstraintKind, IndexKey, Table};
use executor::{Row, Sink};
use syntax::ast::{self, ConstraintKind as Written, Expr, ExprKind, KeyConstraint, QualifiedName};

use crate::index::{self, Definition};
use crate::{Host, naming};

/// What is known of the table's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// This statement creates the table.
    Empty,
    Unknown,
}

fn key_of<'a>(constraint: &'a ast::Constraint) -> Option<&'a KeyConstraint<'a>> {
    if let Written::Key(key) = &constraint.kind { Some(key) } else { None }
}

/// Orders a new table's constraints so that the primary key has the first index, and drops keys that repeat another.
pub fn in_creation_order<'a>(mut written: Vec<&ast::Constraint<'a>>) -> Vec<ast::Constraint<'a>> {
    written.retain(|constraint| !matches!(constraint.kind, Written::Null | Written::Default(_)));
    written.sort_by_key(|constraint| key_of(constraint).map(|key| !key.primary));
    let mut kept: Vec<ast::Constraint> = Vec::new();
    for constraint in written {
        let repeats = |earlier: &ast::Constraint| {
            key_of(earlier).zip(key_of(constraint)).is_some_and(|(old, new)| {
                let same_columns = old.columns.iter().map(|c| c.name).eq(new.columns.iter().map(|c| c.name));
                same_columns && !new.primary && old.nulls_distinct == new.nulls_distinct
            })
        };
        match kept.iter().position(repeats) {
            Some(earlier) => kept[earlier].name = kept[earlier].name.or(constraint.name),
            None => kept.push(*constraint),
        }
    }
    kept
}

/// Changes `table`, which the caller then puts into the catalog.
pub fn add(host: &mut dyn Host, table: &mut Table, constraint: &ast::Constraint, contents: Contents) -> Result<()> {
    let (name, kind) = match constraint.kind {
        Written::Null | Written::Default(_) => return Ok(()),
        Written::NotNull(ast::Ident { name, .. }) => {
            let Some((position, _)) = table.column_named(name) else {
                bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
            };
            return forbid_nulls(host, table, vec![position], contents);
        }
        Written::Check(condition) => check(host, table, constraint.name, condition, contents)?,
        Written::Key(ref key) => unique_key(host, table, constraint, key, contents)?,
    };
    if has_constraint(table, &name) {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for relation \"{}\" already exists", table.name);
    }
    table.constraints.push(Constraint { oid: crate::new_oid(host), name, kind });
    Ok(())
}

pub fn has_constraint(table: &Table, name: &str) -> bool {
    table.constraints.iter().any(|constraint| constraint.name == name)
}

fn forbid_nulls(host: &mut dyn Host, table: &mut Table, mut positions: Vec<usize>, contents: Contents) -> Result<()> {
    positions.retain(|&position| !table.columns[position].not_null);
    if contents == Contents::Unknown {
        executor::validate_not_null(host, table, &positions)?;
    }
    positions.into_iter().for_each(|position| table.columns[position].not_null = true);
    Ok(())
}

fn unique_key(
    host: &mut dyn Host,
    table: &mut Table,
    constraint: &ast::Constraint,
    key: &KeyConstraint,
    contents: Contents,
) -> Result<(String, ConstraintKind)> {
    let locate = |error: Error| if contents == Contents::Empty { error.at(constraint.offset) } else { error };
    if key.primary && table.primary_key().is_some() {
        return Err(locate(error!(
            INVALID_TABLE_DEFINITION,
            "multiple primary keys for table \"{}\" are not allowed", table.name
        )));
    }
    let mut positions = Vec::new();
    for &ast::Ident { name, .. } in key.columns {
        let Some((position, _)) = table.column_named(name) else {
            return Err(locate(error!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist")));
        };
        if positions.contains(&position) {
            let kind = if key.primary { "primary key" } else { "unique" };
            return Err(
                error!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in {kind} constraint").at(constraint.offset)
            );
        }
        positions.push(position);
    }
    let definition = Definition {
        name: constraint.name,
        label: if key.primary { "pkey" } else { "key" },
        keys: positions.iter().map(|&column| IndexKey { column, descending: false, nulls_first: false }).collect(),
        include: key.include,
        unique: true,
        nulls_distinct: key.nulls_distinct,
        primary: key.primary,
        options: key.options,
        tablespace: key.tablespace,
    };
    let (index, name) = index::add(host, table, definition, contents)?;
    if !key.primary {
        return Ok((name, ConstraintKind::Unique { index }));
    }
    forbid_nulls(host, table, positions, contents)?;
    Ok((name, ConstraintKind::PrimaryKey { index }))
}

fn check(
    host: &mut dyn Host,
    table: &Table,
    name: Option<&str>,
    condition: ast::SourceExpr,
    contents: Contents,
) -> Result<(String, ConstraintKind)> {
    let (text, read) = binder::stored_condition(host, condition, Arc::new(table.clone()))?;
    let only_column = if let [position] = read[..] { Some(table.columns[position].name.as_str()) } else { None };
    let name = match name {
        Some(name) => name.to_owned(),
        None => naming::choose(&table.name, only_column.as_slice(), "check", |name| Ok(!has_constraint(table, name)))?,
    };
    if contents == Contents::Unknown {
        validate_check(host, table, &name, condition.expr)?;
    }
    Ok((name, ConstraintKind::Check { condition: text }))
}

/// Runs `SELECT FROM table WHERE NOT condition`, and fails at the first row.
fn validate_check(host: &mut dyn Host, table: &Table, name: &str, condition: &Expr) -> Result<()> {
    struct Violation(Error);

    impl Sink for Violation {
        fn row(&mut self, _: Row<'_>, _: &mut dyn types::Env) -> Result<()> {
            Err(self.0.clone())
        }
    }

    // An older snapshot would miss the rows that were committed since it was taken.
    if host.txn().isolation() != storage::Isolation::ReadCommitted {
        return Err(Error::unsupported("adding a check constraint above READ COMMITTED"));
    }
    let schema = host.catalog().schema(table.schema).map(|schema| schema.name.clone()).unwrap_or_default();
    let source = ast::TableRef {
        name: QualifiedName { schema: Some(&schema), ..QualifiedName::bare(&table.name, 0) },
        only: true,
        alias: None,
    };
    let select = ast::Select {
        from: &[ast::FromItem::Table { table: &source, sample: None }],
        filter: Some(&Expr { kind: ExprKind::Not(condition), offset: condition.offset }),
        ..ast::Select::default()
    };
    let plan = crate::plan_statement(host, &ast::Statement::Query(&ast::Query::of(ast::QueryBody::Select(&select))))?;
    let violation =
        error!(CHECK_VIOLATION, "check constraint \"{name}\" of relation \"{}\" is violated by some row", table.name);
    crate::execute(host, plan, &mut Violation(violation.schema(&schema).table(&table.name).constraint(name))).map(drop)
}
