//! Adds constraints to a table, new or old.

pub mod foreign_key;
pub mod key;
pub mod key_sql;
pub mod validation;

use base::{Error, Result, bail};
use catalog::{
    CatalogAccess, Constraint, ConstraintKind, ConstraintValidity, Deferral, Index, ReplicaIdentity, Table,
    TransactionAccess,
};
use syntax::ast::{self, ConstraintAttributes, ConstraintKind as Written, KeyConstraint};

use crate::object::{find, naming};
use crate::{Host, index};

/// What is known of the table's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExistingRows {
    /// This statement creates the table.
    Empty,
    Unknown,
    /// This is ALTER TABLE, which at its end tests the rows against every constraint that has become valid.
    TestedLater,
}

fn key_of<'a>(constraint: &'a ast::Constraint) -> Option<&'a KeyConstraint<'a>> {
    if let Written::Key(key) = &constraint.kind { Some(key) } else { None }
}

/// Orders a new table's constraints so that the primary key has the first index, and drops keys that repeat another.
pub fn in_creation_order<'a>(mut written: Vec<&ast::Constraint<'a>>) -> Vec<ast::Constraint<'a>> {
    written.retain(|it| {
        !matches!(it.kind, Written::Null | Written::Default(_) | Written::Generated { .. } | Written::Identity(_))
    });
    written.sort_by_key(|constraint| match constraint.kind {
        Written::Key(KeyConstraint { primary: true, .. }) => 1,
        Written::Key(_) | Written::Exclusion(..) => 2,
        Written::ForeignKey(_) => 3,
        _ => 0,
    });
    let mut kept: Vec<ast::Constraint> = Vec::new();
    for constraint in written {
        let repeats = |earlier: &ast::Constraint| {
            key_of(earlier).zip(key_of(constraint)).is_some_and(|(old, new)| {
                let same = |a: &[ast::Ident], b: &[ast::Ident]| a.iter().map(|c| c.name).eq(b.iter().map(|c| c.name));
                let same_columns = same(old.columns, new.columns) && same(old.include, new.include);
                let same_timing = deferral(earlier.attributes) == deferral(constraint.attributes);
                same_columns && same_timing && !new.primary && old.nulls_distinct == new.nulls_distinct
            })
        };
        match kept.iter().position(repeats) {
            Some(earlier) => kept[earlier].name = kept[earlier].name.or(constraint.name),
            None => kept.push(*constraint),
        }
    }
    kept
}

pub fn deferral(attributes: ConstraintAttributes) -> Deferral {
    match attributes.initially_deferred {
        Some(true) => Deferral::InitiallyDeferred,
        _ if attributes.is_deferrable() => Deferral::InitiallyImmediate,
        _ => Deferral::NotDeferrable,
    }
}

/// Adds a constraint to `table`. Here and in the functions below, the caller then puts the table in the catalog.
pub fn add(host: &mut dyn Host, table: &mut Table, written: &ast::Constraint, contents: ExistingRows) -> Result<()> {
    let (ast::Constraint { name, attributes, offset, .. }, deferral) = (*written, deferral(written.attributes));
    let (name, kind) = match written.kind {
        Written::Check(condition) => {
            let condition = binder::stored_condition(host, condition, table)?;
            if let Some(Constraint { oid, kind: ConstraintKind::Check { condition: old }, is_local: false, .. }) =
                name.and_then(|name| table.constraint_named(name)).cloned()
                && table.bound.is_none()
                && crate::table::copy_definition::is_same_check(host, table, [&old, &condition])?
            {
                table.constraint_mut(oid).is_local = true;
                return Ok(());
            }
            let read: Vec<_> = condition.columns_of(table.oid).map(|position| &*table.columns[position].name).collect();
            let name = name_or_choose(host, table, name, if read.len() == 1 { &read } else { &[] }, "check")?;
            (name, ConstraintKind::Check { condition })
        }
        Written::NotNull(column) => {
            let position = find::column(table, column.name)?;
            if let Some(existing) = table.not_null_of(position) {
                // In a new table, a name that was made up gives way to one that is written.
                let is_made_up = contents == ExistingRows::Empty && existing.name.ends_with("_not_null");
                let name = match written.name {
                    Some(name) if is_made_up => name.to_owned(),
                    _ => existing.name.clone(),
                };
                require_same_not_null(
                    &Constraint { name: name.clone(), ..existing.clone() },
                    written,
                    column.name,
                    contents,
                )?;
                let existing = table.constraint_mut(existing.oid);
                (existing.name, existing.is_local) = (name, true);
                return Ok(());
            }
            table.columns[position].not_null = true;
            (
                name_or_choose(host, table, name, &[column.name], "not_null")?,
                ConstraintKind::NotNull { column: position },
            )
        }
        Written::ForeignKey(key) => {
            let columns: Vec<_> = key.columns.iter().map(|column| column.name).collect();
            let key = foreign_key::define(host, table, key, name)?;
            (name_or_choose(host, table, name, &columns, "fkey")?, ConstraintKind::ForeignKey(key.into()))
        }
        Written::Key(KeyConstraint { index: Some(_), .. }) if contents == ExistingRows::Empty => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use an existing index in CREATE TABLE")
        }
        Written::Key(KeyConstraint { index: Some(_), .. }) if table.is_partitioned() => bail!(
            FEATURE_NOT_SUPPORTED,
            "ALTER TABLE / ADD CONSTRAINT USING INDEX is not supported on partitioned tables"
        ),
        Written::Key(KeyConstraint { index: Some(index), primary, .. }) => {
            return key::adopt(host, table, index.name, name, primary, deferral);
        }
        Written::Key(ref key) => {
            let locate = |error: Error| if contents == ExistingRows::Empty { error.at(offset) } else { error };
            let keys = key::columns(table, key).map_err(locate)?;
            let draft = index::draft(host, table, keys, key.include, key.options, key.tablespace)?;
            let index = Index { unique: true, nulls_distinct: key.nulls_distinct, primary: key.primary, ..draft };
            key::require_no_primary_key(table, &index).map_err(locate)?;
            return key::add(host, table, index, name, deferral, contents).map(drop);
        }
        Written::Exclusion(create, operators) => {
            let index = index::for_exclusion(host, table, create, operators)?;
            return key::add(host, table, index, name, deferral, contents).map(drop);
        }
        Written::Null | Written::Default(_) | Written::Generated { .. } | Written::Identity(_) => return Ok(()),
    };
    let added = attach(host, table, name, kind)?;
    (added.deferral, added.no_inherit) = (deferral, attributes.inherits == Some(false));
    added.standing = match contents {
        _ if attributes.enforced == Some(false) => ConstraintValidity::NotEnforced,
        ExistingRows::TestedLater | ExistingRows::Unknown if attributes.not_valid => ConstraintValidity::NotValid,
        _ => ConstraintValidity::Valid,
    };
    debug_assert!(contents != ExistingRows::Unknown, "whoever adds a constraint to a table with rows tests them");
    Ok(())
}

/// A column has one NOT NULL constraint at most, so a second one must agree with the first.
fn require_same_not_null(
    existing: &Constraint,
    written: &ast::Constraint,
    column: &str,
    contents: ExistingRows,
) -> Result<()> {
    let is_same = written.name.is_none_or(|name| name == existing.name)
        && existing.no_inherit == (written.attributes.inherits == Some(false))
        && (existing.standing == ConstraintValidity::Valid || written.attributes.not_valid);
    match contents {
        _ if is_same => Ok(()),
        ExistingRows::Empty => bail!(SYNTAX_ERROR, "conflicting not-null constraints on column \"{column}\""),
        ExistingRows::Unknown | ExistingRows::TestedLater => {
            bail!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "column \"{column}\" already has the not-null constraint \"{}\"",
                existing.name
            )
        }
    }
}

/// A name that is made up is unique in the schema, as in PostgreSQL.
pub fn name_or_choose(
    host: &dyn CatalogAccess,
    table: &Table,
    name: Option<&str>,
    columns: &[&str],
    label: &str,
) -> Result<String> {
    if let Some(name) = name {
        return Ok(name.to_owned());
    }
    naming::choose(&table.name, columns, label, |name| {
        Ok(table.constraint_named(name).is_none() && !host.catalog().has_constraint_named(table.schema, name))
    })
}

pub fn require_unused_name(table: &Table, name: &str) -> Result<()> {
    if table.constraint_named(name).is_some() {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for relation \"{}\" already exists", table.name);
    }
    Ok(())
}

pub fn attach<'t>(
    host: &mut dyn TransactionAccess,
    table: &'t mut Table,
    name: String,
    kind: ConstraintKind,
) -> Result<&'t mut Constraint> {
    require_unused_name(table, &name)?;
    Ok(table.constraints.push_mut(Constraint::new(crate::new_oid(host), name, kind)))
}

pub fn forbid_nulls(
    host: &mut dyn Host,
    table: &mut Table,
    positions: &[usize],
    name: Option<&str>,
    contents: ExistingRows,
) -> Result<()> {
    let positions: Vec<_> = positions.iter().copied().filter(|&position| !table.is_never_null(position)).collect();
    if contents == ExistingRows::Unknown && !positions.is_empty() {
        validation::refuse_nulls(host, table, &positions)?;
    }
    for column in positions {
        if let Some(unproven) = table.not_null_of(column).map(|it| it.oid) {
            table.constraint_mut(unproven).standing = ConstraintValidity::Valid;
            continue;
        }
        table.columns[column].not_null = true;
        let name = name_or_choose(host, table, name, &[&table.columns[column].name], "not_null")?;
        attach(host, table, name, ConstraintKind::NotNull { column })?;
    }
    Ok(())
}

/// Fails if something else needs the column to be NOT NULL.
pub fn require_nullable(host: &dyn CatalogAccess, table: &Table, position: usize) -> Result<()> {
    let (name, key) =
        (&table.columns[position].name, table.primary_key().and_then(|index| host.catalog().index(index)));
    if table.columns[position].is_identity() {
        bail!(SYNTAX_ERROR, "column \"{name}\" of relation \"{}\" is an identity column", table.name);
    } else if key.is_some_and(|key| key.keys.iter().any(|key| key.column() == Some(position))) {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in a primary key");
    } else if let ReplicaIdentity::Index(index) = table.replica_identity
        && host.catalog().index(index).is_some_and(|it| it.keys.iter().any(|key| key.column() == Some(position)))
    {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in index used as replica identity");
    }
    Ok(())
}

/// ALTER CONSTRAINT.
pub fn alter(
    host: &mut dyn TransactionAccess,
    table: &mut Table,
    name: &str,
    said: ConstraintAttributes,
) -> Result<()> {
    let (oid, subject) =
        (find::constraint(table, name)?.oid, format!("constraint \"{name}\" of relation \"{}\"", table.name));
    let constraint = table.constraint_mut(oid);
    if (said.mentions_deferral() || said.enforced.is_some()) && constraint.foreign_key().is_none() {
        bail!(WRONG_OBJECT_TYPE, "{subject} is not a foreign key constraint");
    } else if said.inherits.is_some() && !matches!(constraint.kind, ConstraintKind::NotNull { .. }) {
        bail!(WRONG_OBJECT_TYPE, "{subject} is not a not-null constraint");
    } else if said.mentions_deferral() {
        constraint.deferral = deferral(said);
    }
    constraint.no_inherit = said.inherits.map_or(constraint.no_inherit, |inherits| !inherits);
    let Some(parent) = constraint.foreign_key().map(|key| key.parent) else { return Ok(()) };
    let (catalog, txn) = host.catalog_txn();
    catalog.lock_object(txn, parent, foreign_key::PARENT_LOCK)?;
    match said.enforced {
        Some(false) => constraint.standing = ConstraintValidity::NotEnforced,
        Some(true) if !constraint.is_enforced() => constraint.standing = ConstraintValidity::Valid,
        _ => {}
    }
    Ok(())
}
