//! The constraints that an index serves: primary keys, unique keys and exclusions.

use base::{Result, bail};
use catalog::{ConstraintKind, Deferral, Index, IndexKey, KeyValue, NameSpace, Object, Table};
use syntax::ast::{self, KeyConstraint};

use crate::constraint::ExistingRows;
use crate::object::alter;
use crate::{Host, constraint, index};

pub fn columns(table: &Table, key: &KeyConstraint) -> Result<Vec<IndexKey>> {
    let mut keys: Vec<IndexKey> = Vec::new();
    for &ast::Ident { name, .. } in key.columns {
        let Some((position, _)) = table.column_named(name) else {
            bail!(UNDEFINED_COLUMN, "column \"{name}\" named in key does not exist");
        };
        if keys.iter().any(|key| key.column() == Some(position)) {
            let kind = if key.primary { "primary key" } else { "unique" };
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in {kind} constraint");
        }
        keys.push(IndexKey::new(KeyValue::Column(position)));
    }
    Ok(keys)
}

pub fn require_no_primary_key(table: &Table, new: &Index) -> Result<()> {
    if new.primary && table.primary_key().is_some() {
        bail!(INVALID_TABLE_DEFINITION, "multiple primary keys for table \"{}\" are not allowed", table.name);
    }
    Ok(())
}

/// Creates an index, and the constraint that it serves.
pub fn add(
    host: &mut dyn Host,
    table: &mut Table,
    index: Index,
    name: Option<&str>,
    deferral: Deferral,
    contents: ExistingRows,
) -> Result<Index> {
    require_no_primary_key(table, &index)?;
    let label = if index.primary {
        "pkey"
    } else if index.unique {
        "key"
    } else {
        "excl"
    };
    let index = Index { deferrable: deferral != Deferral::NotDeferrable, ..index };
    // Building the index validates the constraint, so that is never put off to the end of the statement.
    let rows = if contents == ExistingRows::Empty { contents } else { ExistingRows::Unknown };
    let index = index::add(host, table, index, name, label, rows)?;
    attach_key(host, table, index.clone(), deferral, contents).map(|()| index)
}

fn attach_key(
    host: &mut dyn Host,
    table: &mut Table,
    index: Index,
    deferral: Deferral,
    contents: ExistingRows,
) -> Result<()> {
    let kind = if index.primary {
        constraint::forbid_nulls(
            host,
            table,
            &index.keys.iter().filter_map(IndexKey::column).collect::<Vec<_>>(),
            None,
            contents,
        )?;
        ConstraintKind::PrimaryKey { index: index.oid }
    } else if index.unique {
        ConstraintKind::Unique { index: index.oid }
    } else {
        ConstraintKind::Exclusion { index: index.oid }
    };
    constraint::attach(host, table, index.name, kind).map(|added| added.deferral = deferral)
}

/// Makes a constraint of an index that is there already.
pub fn adopt(
    host: &mut dyn Host,
    table: &mut Table,
    index_name: &str,
    name: Option<&str>,
    primary: bool,
    deferral: Deferral,
) -> Result<()> {
    let Some(Object::Index(index)) = host.catalog().named(NameSpace::Relations(table.schema), index_name) else {
        bail!(UNDEFINED_OBJECT, "index \"{index_name}\" does not exist");
    };
    let is_plain = |key: &IndexKey| {
        key.column().is_some() && !key.descending && !key.nulls_first && key.class.is_none() && key.collation.is_none()
    };
    if index.table != table.oid || table.constraints.iter().any(|it| it.index() == Some(index.oid)) {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{index_name}\" belongs to another table or constraint");
    } else if index.state != catalog::IndexState::Valid {
        bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "index \"{index_name}\" is not valid");
    } else if !index.unique || index.predicate.is_some() || !index.keys.iter().all(is_plain) {
        bail!(WRONG_OBJECT_TYPE, "\"{index_name}\" is not a plain unique index");
    } else if primary && !index.nulls_distinct {
        bail!(INVALID_TABLE_DEFINITION, "primary keys cannot use NULLS NOT DISTINCT indexes");
    }
    let index = Index { primary, deferrable: deferral != Deferral::NotDeferrable, ..Index::clone(index) };
    require_no_primary_key(table, &index)?;
    match name.filter(|&name| name != index_name) {
        Some(name) => alter::rename(host, index.clone().into(), name)?,
        None => crate::put(host, index.clone())?,
    }
    attach_key(
        host,
        table,
        Index { name: name.unwrap_or(index_name).to_owned(), ..index },
        deferral,
        ExistingRows::TestedLater,
    )
}
