//! Adds constraints to a table, new or old.

use base::{Error, Oid, Result, bail, error};
use binder::RowValue;
use catalog::{Constraint, ConstraintKind, Index, IndexKey, KeyValue, NameSpace, Object, Table};
use syntax::ast::{self, ConstraintKind as Written, KeyConstraint};
use types::Value;

use crate::{Host, alter, find, index, naming};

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
    written.retain(|constraint| matches!(constraint.kind, Written::NotNull(_) | Written::Check(_) | Written::Key(_)));
    written.sort_by_key(|constraint| key_of(constraint).map(|key| !key.primary));
    let mut kept: Vec<ast::Constraint> = Vec::new();
    for constraint in written {
        let repeats = |earlier: &ast::Constraint| {
            key_of(earlier).zip(key_of(constraint)).is_some_and(|(old, new)| {
                let same = |a: &[ast::Ident], b: &[ast::Ident]| a.iter().map(|c| c.name).eq(b.iter().map(|c| c.name));
                let same_columns = same(old.columns, new.columns) && same(old.include, new.include);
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

/// Changes `table`, which the caller then puts into the catalog, as with all that follows.
pub fn add(host: &mut dyn Host, table: &mut Table, constraint: &ast::Constraint, contents: Contents) -> Result<()> {
    match constraint.kind {
        Written::Check(condition) => {
            let condition = binder::stored_condition(host, condition, table)?;
            let read: Vec<_> = condition.columns_of(table.oid).map(|position| &*table.columns[position].name).collect();
            let name = name_or_choose(table, constraint.name, if read.len() == 1 { &read } else { &[] }, "check")?;
            attach(
                host,
                table,
                name.clone(),
                ConstraintKind::Check { condition, validated: contents == Contents::Empty },
            )?;
            if constraint.not_valid { Ok(()) } else { validate(host, table, &name) }
        }
        _ if constraint.not_valid && contents == Contents::Unknown => {
            Err(Error::unsupported("NOT VALID for this constraint"))
        }
        Written::NotNull(column) => {
            let position = find::column(table, column.name)?;
            forbid_nulls(host, table, &[position], constraint.name, contents)
        }
        Written::Key(KeyConstraint { index: Some(_), .. }) if contents == Contents::Empty => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use an existing index in CREATE TABLE")
        }
        Written::Key(KeyConstraint { index: Some(index), primary, .. }) => {
            adopt(host, table, index.name, constraint.name, primary)
        }
        Written::Key(ref key) => {
            let locate = |error: Error| if contents == Contents::Empty { error.at(constraint.offset) } else { error };
            let keys = key_columns(table, key).map_err(locate)?;
            let draft = index::draft(host, table, keys, key.include, key.options, key.tablespace)?;
            let index = Index { unique: true, nulls_distinct: key.nulls_distinct, primary: key.primary, ..draft };
            require_no_primary_key(table, &index).map_err(locate)?;
            add_key(host, table, index, constraint.name, contents)
        }
        Written::Null | Written::Default(_) | Written::Generated { .. } | Written::Identity(_) => Ok(()),
    }
}

fn name_or_choose(table: &Table, name: Option<&str>, columns: &[&str], label: &str) -> Result<String> {
    let choose = || naming::choose(&table.name, columns, label, |name| Ok(table.constraint_named(name).is_none()));
    name.map_or_else(choose, |name| Ok(name.to_owned()))
}

pub fn require_unused_name(table: &Table, name: &str) -> Result<()> {
    if table.constraint_named(name).is_some() {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for relation \"{}\" already exists", table.name);
    }
    Ok(())
}

pub fn attach(host: &mut dyn Host, table: &mut Table, name: String, kind: ConstraintKind) -> Result<()> {
    require_unused_name(table, &name)?;
    table.constraints.push(Constraint { oid: crate::new_oid(host), name, kind });
    Ok(())
}

pub fn forbid_nulls(
    host: &mut dyn Host,
    table: &mut Table,
    positions: &[usize],
    name: Option<&str>,
    contents: Contents,
) -> Result<()> {
    let positions: Vec<_> = positions.iter().copied().filter(|&position| !table.columns[position].not_null).collect();
    if contents == Contents::Unknown && !positions.is_empty() {
        refuse_nulls(host, table, &positions)?;
    }
    for column in positions {
        table.columns[column].not_null = true;
        let name = name_or_choose(table, name, &[&table.columns[column].name], "not_null")?;
        attach(host, table, name, ConstraintKind::NotNull { column })?;
    }
    Ok(())
}

fn refuse_nulls(host: &mut dyn Host, table: &Table, positions: &[usize]) -> Result<()> {
    let values =
        binder::bind_row_values(host, table, &positions.iter().copied().map(RowValue::Column).collect::<Vec<_>>())?;
    let Some(found) = executor::find_wrong_value(host, &values, Value::is_null)? else { return Ok(()) };
    let (column, name) = (&table.columns[positions[found]].name, &table.name);
    let error = error!(NOT_NULL_VIOLATION, "column \"{column}\" of relation \"{name}\" contains null values");
    Err(about_table(host, table, error.column(column)))
}

fn about_table(host: &dyn Host, table: &Table, error: Error) -> Error {
    error.schema(host.catalog().schema(table.schema).map_or("", |schema| &schema.name)).table(&table.name)
}

/// Fails if something else needs the column to be NOT NULL.
pub fn require_nullable(host: &dyn Host, table: &Table, position: usize) -> Result<()> {
    let (name, key) =
        (&table.columns[position].name, table.primary_key().and_then(|index| host.catalog().index(index)));
    if table.columns[position].is_identity() {
        bail!(SYNTAX_ERROR, "column \"{name}\" of relation \"{}\" is an identity column", table.name);
    } else if key.is_some_and(|key| key.keys.iter().any(|key| key.column() == Some(position))) {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in a primary key");
    }
    Ok(())
}

/// Tests the rows against a check that they are not yet known to pass.
pub fn validate(host: &mut dyn Host, table: &mut Table, name: &str) -> Result<()> {
    match find::constraint(table, name)?.kind.clone() {
        ConstraintKind::Check { validated: true, .. } | ConstraintKind::NotNull { .. } => Ok(()),
        ConstraintKind::Check { condition, .. } => {
            let values = binder::bind_row_values(host, table, &[RowValue::Check(&condition)])?;
            if executor::find_wrong_value(host, &values, |passed| matches!(passed, Value::Bool(false)))?.is_some() {
                let problem = format!("of relation \"{}\" is violated by some row", table.name);
                return Err(about_table(
                    host,
                    table,
                    error!(CHECK_VIOLATION, "check constraint \"{name}\" {problem}").constraint(name),
                ));
            }
            let constraint = table.constraints.iter_mut().find(|constraint| constraint.name == name);
            constraint.expect("it was just found").kind = ConstraintKind::Check { condition, validated: true };
            Ok(())
        }
        _ => bail!(WRONG_OBJECT_TYPE, "cannot validate constraint \"{name}\" of relation \"{}\"", table.name),
    }
}

/// Tests the constraints on a column whose values have all been replaced.
pub fn validate_column(host: &mut dyn Host, table: Oid, position: usize) -> Result<()> {
    let mut table = crate::table_copy(host, table);
    if table.columns[position].not_null {
        refuse_nulls(host, &table, &[position])?;
    }
    for index in 0..table.constraints.len() {
        if let Constraint { name, kind: ConstraintKind::Check { condition, validated }, .. } =
            &mut table.constraints[index]
            && condition.columns_of(table.oid).any(|read| read == position)
        {
            let (name, condition, was_validated) = (name.clone(), condition.clone(), std::mem::take(validated));
            binder::bind_row_values(host, &table, &[RowValue::Check(&condition)])?;
            was_validated.then(|| validate(host, &mut table, &name)).transpose()?;
        }
    }
    Ok(())
}

fn key_columns(table: &Table, key: &KeyConstraint) -> Result<Vec<IndexKey>> {
    let mut keys: Vec<IndexKey> = Vec::new();
    for &ast::Ident { name, .. } in key.columns {
        let Some((position, _)) = table.column_named(name) else {
            bail!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist");
        };
        if keys.iter().any(|key| key.column() == Some(position)) {
            let kind = if key.primary { "primary key" } else { "unique" };
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in {kind} constraint");
        }
        keys.push(IndexKey { value: KeyValue::Column(position), descending: false, nulls_first: false });
    }
    Ok(keys)
}

fn require_no_primary_key(table: &Table, new: &Index) -> Result<()> {
    if new.primary && table.primary_key().is_some() {
        bail!(INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{}\" are not allowed", table.name);
    }
    Ok(())
}

/// Creates a unique index, and the constraint that it serves.
pub fn add_key(
    host: &mut dyn Host,
    table: &mut Table,
    index: Index,
    name: Option<&str>,
    contents: Contents,
) -> Result<()> {
    require_no_primary_key(table, &index)?;
    let label = if index.primary { "pkey" } else { "key" };
    let index = index::add(host, table, index, name, label, contents)?;
    attach_key(host, table, index, contents)
}

fn attach_key(host: &mut dyn Host, table: &mut Table, index: Index, contents: Contents) -> Result<()> {
    if !index.primary {
        return attach(host, table, index.name, ConstraintKind::Unique { index: index.oid });
    }
    forbid_nulls(host, table, &index.keys.iter().filter_map(IndexKey::column).collect::<Vec<_>>(), None, contents)?;
    attach(host, table, index.name, ConstraintKind::PrimaryKey { index: index.oid })
}

/// Makes a constraint of an index that is there already.
fn adopt(host: &mut dyn Host, table: &mut Table, index_name: &str, name: Option<&str>, primary: bool) -> Result<()> {
    let Some(Object::Index(index)) = host.catalog().named(NameSpace::Relations(table.schema), index_name) else {
        bail!(UNDEFINED_OBJECT, "index \"{index_name}\" does not exist");
    };
    let is_plain = |key: &IndexKey| key.column().is_some() && !key.descending && !key.nulls_first;
    if index.table != table.oid || table.constraints.iter().any(|it| it.index() == Some(index.oid)) {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{index_name}\" belongs to another table or constraint");
    } else if !index.unique || index.predicate.is_some() || !index.keys.iter().all(is_plain) {
        bail!(WRONG_OBJECT_TYPE, "\"{index_name}\" is not a plain unique index");
    } else if primary && !index.nulls_distinct {
        bail!(INVALID_TABLE_DEFINITION, "primary keys cannot use NULLS NOT DISTINCT indexes");
    }
    let index = Index { primary, ..Index::clone(index) };
    require_no_primary_key(table, &index)?;
    match name.filter(|&name| name != index_name) {
        Some(name) => alter::rename(host, index.clone().into(), name)?,
        None => crate::put(host, index.clone())?,
    }
    attach_key(host, table, Index { name: name.unwrap_or(index_name).to_owned(), ..index }, Contents::Unknown)
}
