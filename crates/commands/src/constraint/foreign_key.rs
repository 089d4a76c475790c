//! Defines foreign keys, and tests the rows that are there already.

use std::sync::Arc;

use base::{Error, Result, bail};
use catalog::{Catalog, Constraint, ForeignKey, Index, IndexKey, Persistence, ReferentialAction, Table};
use functions::CastContext;
use storage::LockMode;
use syntax::ast::{self, Ident};
use types::{Type, oid};

use crate::object::find;
use crate::{ForeignKeySql, Host};

/// Keeps writers out of the referenced table, whose plans lack the new key.
pub const PARENT_LOCK: LockMode = LockMode::ShareRowExclusive;
const MAX_COLUMNS: usize = 32;

pub fn define(
    host: &mut dyn binder::Host,
    table: &Table,
    written: &ast::ForeignKey,
    name: Option<&str>,
) -> Result<ForeignKey> {
    let parent = find::open_stored_table(host, &written.parent, PARENT_LOCK).map_err(Error::without_offset)?;
    if parent.materialized.is_some() {
        return Err(find::wrong_kind(&parent.name, ast::ObjectKind::Table));
    }
    if parent.is_partitioned() {
        crate::inheritance::lock(host, parent.oid, PARENT_LOCK)?;
    }
    if host.catalog().partition_ancestors(&parent).any(|above| above.oid == table.oid) {
        bail!(OBJECT_IN_USE, "a partitioned table cannot refer to its own partition \"{}\"", parent.name);
    }
    let (stored, parent) = (&parent, if parent.oid == table.oid { table } else { &parent });
    require_durable(table.persistence, parent.persistence)?;
    let (columns, set_columns) = (positions(table, written.columns)?, positions(table, written.set_columns)?);
    if let Some(&stray) = set_columns.iter().find(|position| !columns.contains(position)) {
        let name = &table.columns[stray].name;
        bail!(
            INVALID_COLUMN_REFERENCE,
            "column \"{name}\" referenced in ON DELETE SET action must be part of foreign key"
        );
    }
    crate::table::column::refuse_virtual(host, table, &columns, "foreign key constraints")?;
    let listed = positions(parent, written.parent_columns)?;
    if referenced_index(host.catalog(), parent, &listed).is_err() {
        refuse_collated_index(host, parent, &listed)?;
    }
    let index = referenced_index(host.catalog(), parent, &listed)?;
    let parent_columns =
        if listed.is_empty() { index.keys.iter().filter_map(IndexKey::column).collect() } else { listed };
    for &position in &parent_columns {
        host.catalog().require_on_column(host.role(), stored, Some(position), catalog::Privileges::REFERENCES)?;
    }
    if columns.len() != parent_columns.len() {
        bail!(INVALID_FOREIGN_KEY, "number of referencing and referenced columns for foreign key disagree");
    }
    let [on_update, on_delete] = [written.on_update, written.on_delete].map(|action| match action {
        ast::ReferentialAction::NoAction => ReferentialAction::NoAction,
        ast::ReferentialAction::Restrict => ReferentialAction::Restrict,
        ast::ReferentialAction::Cascade => ReferentialAction::Cascade,
        ast::ReferentialAction::SetNull => ReferentialAction::SetNull,
        ast::ReferentialAction::SetDefault => ReferentialAction::SetDefault,
    });
    let assigns = |action| matches!(action, ReferentialAction::SetNull | ReferentialAction::SetDefault);
    if (assigns(on_update) || assigns(on_delete) || on_update == ReferentialAction::Cascade)
        && columns.iter().any(|&at| table.columns[at].is_generated())
    {
        bail!(SYNTAX_ERROR, "invalid action for foreign key constraint containing generated column");
    }
    let set_columns = (0..set_columns.len())
        .filter(|&at| !set_columns[..at].contains(&set_columns[at]))
        .map(|at| set_columns[at])
        .collect();
    let (index, match_full) = (index.oid, written.match_full);
    let key = ForeignKey {
        columns,
        parent: parent.oid,
        parent_columns,
        index,
        match_full,
        on_update,
        on_delete,
        set_columns,
    };
    let unnamed =
        || format!("{}_{}_fkey", table.name, Vec::from_iter(written.columns.iter().map(|it| it.name)).join("_"));
    require_comparable(table, parent, &key, &name.map_or_else(unnamed, str::to_owned)).map(|()| key)
}

/// The referenced rows must last as long as those that refer to them.
fn require_durable(child: Persistence, parent: Persistence) -> Result<()> {
    let (own, allowed) = match child {
        Persistence::Permanent if parent != child => ("permanent", "permanent"),
        Persistence::Unlogged if parent.is_temporary() => ("unlogged", "permanent or unlogged"),
        Persistence::Temporary(_) if !parent.is_temporary() => ("temporary", "temporary"),
        _ => return Ok(()),
    };
    bail!(INVALID_TABLE_DEFINITION, "constraints on {own} tables may reference only {allowed} tables")
}

fn positions(table: &Table, names: &[Ident]) -> Result<Vec<usize>> {
    if names.len() > MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot have more than {MAX_COLUMNS} keys in a foreign key");
    }
    let find = |&Ident { name, .. }: &Ident| match table.column_named(name) {
        Some((position, _)) => Ok(position),
        None if binder::is_system_column(name) => {
            bail!(FEATURE_NOT_SUPPORTED, "system columns cannot be used in foreign keys")
        }
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" referenced in foreign key constraint does not exist"),
    };
    names.iter().map(find).collect()
}

/// The unique index on the referenced columns. With no columns, it is the primary key's.
fn referenced_index<'a>(catalog: &'a Catalog, parent: &Table, columns: &[usize]) -> Result<&'a Arc<Index>> {
    if (1..columns.len()).any(|at| columns[..at].contains(&columns[at])) {
        bail!(INVALID_FOREIGN_KEY, "foreign key referenced-columns list must not contain duplicates");
    }
    let covers = |index: &Index| index.keys.iter().all(|key| key.column().is_some_and(|at| columns.contains(&at)));
    let fitting = catalog.indexes_of(parent.oid).filter(|index| match columns.len() {
        0 => index.primary,
        count => {
            index.unique
                && index.state == catalog::IndexState::Valid
                && index.predicate.is_none()
                && index.keys.len() == count
                && covers(index)
        }
    });
    let name = &parent.name;
    match fitting.min_by_key(|index| index.deferrable) {
        Some(index) if !index.deferrable => Ok(index),
        Some(_) => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot use a deferrable unique constraint for referenced table \"{name}\""
        ),
        None if columns.is_empty() => {
            bail!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{name}\"")
        }
        None => bail!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{name}\""
        ),
    }
}

/// Fails if the columns are unique by an index that orders them under another collation. Its keys are expressions, so an
/// update of one would not take the lock that a foreign key relies on.
fn refuse_collated_index(host: &mut dyn binder::Host, parent: &Table, columns: &[usize]) -> Result<()> {
    for index in crate::table::rewrite::indexes_of(host, parent.oid) {
        let has_expressions = index.keys.iter().any(|key| key.column().is_none());
        let mut fits =
            has_expressions && index.unique && index.predicate.is_none() && index.keys.len() == columns.len();
        for key in &index.keys {
            fits = fits && binder::collated_column(host, parent, &key.value)?.is_some_and(|at| columns.contains(&at));
        }
        if fits {
            return Err(Error::unsupported("a foreign key that relies on a unique index with COLLATE")
                .hint("Add a unique constraint on the referenced columns."));
        }
    }
    Ok(())
}

/// Whether `=` can compare the two types without a cast.
pub fn are_comparable(a: Type, b: Type) -> bool {
    const FAMILIES: [&[base::Oid]; 4] = [
        &[oid::INT2, oid::INT4, oid::INT8],
        &[oid::FLOAT4, oid::FLOAT8],
        &[oid::TEXT, oid::VARCHAR, oid::NAME],
        &[oid::DATE, oid::TIMESTAMP, oid::TIMESTAMPTZ],
    ];
    let (a, b) = (a.base().oid, b.base().oid);
    a == b || FAMILIES.iter().any(|family| family.contains(&a) && family.contains(&b))
}

pub fn require_comparable(child: &Table, parent: &Table, key: &ForeignKey, name: &str) -> Result<()> {
    for (&own, &other) in key.columns.iter().zip(&key.parent_columns) {
        let (own, other) = (&child.columns[own], &parent.columns[other]);
        let widens = other.ty.base().element().is_none()
            && functions::cast(own.ty, other.ty).is_some_and(|cast| cast.context == CastContext::Implicit);
        let collations = [own, other].map(|column| column.ty.derivation().collation());
        let (error, problem) = if !are_comparable(own.ty, other.ty) && !widens {
            (base::SqlState::DATATYPE_MISMATCH, format!("types: {} and {}", own.ty, other.ty))
        } else if collations[0] != collations[1] && collations.iter().flatten().any(|it| !it.spec().deterministic) {
            (base::SqlState::COLLATION_MISMATCH, "collations".to_owned())
        } else {
            continue;
        };
        let columns =
            format!("\"{}\" of the referencing table and \"{}\" of the referenced table", own.name, other.name);
        return Err(Error::new(error, format!("foreign key constraint \"{name}\" cannot be implemented"))
            .detail(format!("Key columns {columns} are of incompatible {problem}.")));
    }
    Ok(())
}

pub fn validate(host: &mut dyn Host, table: &Table, constraint: &Constraint, key: &ForeignKey) -> Result<()> {
    // The query must find the table with any columns that it has just gained.
    crate::put(host, table.clone())?;
    let parent = crate::table_copy(host, key.parent);
    let sql = ForeignKeySql { child: table, parent: &parent, constraint, key };
    let text = sql.find_orphan(host.catalog());
    crate::statement::first_row(host, &text)?.map_or(Ok(()), |orphan| Err(sql.missing_parent_error(&orphan, host)?))
}
