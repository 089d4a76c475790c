//! The columns that a child has from its parents.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{CatalogAccess, Column, Table, TransactionAccess};

use crate::table::copy_definition;

/// A child's copy of a column, without the default, which [`copy_default`] adds.
fn inherited(column: &Column) -> Column {
    let tuning = catalog::Tuning {
        dimensions: column.tuning.dimensions,
        storage: column.tuning.storage,
        compression: column.tuning.compression,
        ..Default::default()
    };
    let generated = if column.is_generated() { column.generated } else { None };
    Column { is_local: false, tuning, generated, ..Column::new(&column.name, column.ty) }
}

fn require_same_type(theirs: &Column, ours: &Column) -> Result<()> {
    if theirs.ty != ours.ty {
        bail!(
            DATATYPE_MISMATCH,
            "column \"{}\" has a type conflict: {} versus {}",
            ours.name,
            theirs.ty.full_name(),
            ours.ty.full_name()
        );
    } else if theirs.ty.derivation().collation() != ours.ty.derivation().collation() {
        bail!(COLLATION_MISMATCH, "column \"{}\" has a collation conflict", ours.name);
    }
    Ok(())
}

pub fn require_same_generation(theirs: &Column, ours: &Column) -> Result<()> {
    if [theirs, ours].iter().any(|column| column.is_generated()) && theirs.generated != ours.generated {
        bail!(
            DATATYPE_MISMATCH,
            "column \"{}\" must be generated in the same way in a child table as in its parent",
            ours.name
        );
    }
    Ok(())
}

/// The columns that a new table inherits.
pub fn of_parents(host: &mut dyn CatalogAccess, parents: &[Arc<Table>]) -> Result<Vec<Column>> {
    let mut columns = Vec::<Column>::new();
    for (_, column) in parents.iter().flat_map(|parent| parent.live_columns()) {
        match columns.iter().find(|known| known.name == column.name) {
            Some(known) => {
                crate::send_notice(
                    host,
                    error!(
                        SUCCESSFUL_COMPLETION,
                        "merging multiple inherited definitions of column \"{}\"", column.name
                    ),
                );
                require_same_type(column, known).and_then(|()| require_same_generation(column, known))?
            }
            None => columns.push(inherited(column)),
        }
    }
    Ok(columns)
}

/// Adds a column that a new table defines, unless it inherits one of that name. Gives its position.
pub fn merge(host: &mut dyn CatalogAccess, columns: &mut Vec<Column>, own: Column) -> Result<usize> {
    let Some(position) = columns.iter().position(|known| known.name == own.name && !known.is_local) else {
        columns.push(own);
        return Ok(columns.len() - 1);
    };
    crate::send_notice(
        host,
        error!(SUCCESSFUL_COMPLETION, "merging column \"{}\" with inherited definition", own.name),
    );
    require_same_type(&columns[position], &own)?;
    columns[position] = Column { generated: own.generated.or(columns[position].generated), ..own };
    Ok(position)
}

/// Gives a child its parent's default. A partition also shares its parent's identity sequence.
pub fn copy_default(host: &mut dyn TransactionAccess, parent: &Table, position: usize, child: &mut Table) {
    let (column, own) = (&parent.columns[position], child.inherited(parent, &[position])[0]);
    if !column.is_identity() || child.bound.is_some() {
        child.columns[own].default = column.default.as_ref().map(|sql| copy_definition::sql(host, sql, parent, child));
        child.columns[own].generated = column.generated;
    }
}

/// Gives a new table the defaults of its parents, where it has defined none itself.
pub fn inherit_defaults(host: &mut dyn TransactionAccess, parents: &[Arc<Table>], table: &mut Table) -> Result<()> {
    let has_own = Vec::from_iter(table.columns.iter().map(|column| column.default.is_some()));
    for (parent, (position, theirs)) in
        parents.iter().flat_map(|parent| parent.live_columns().map(move |it| (parent, it)))
    {
        let own = table.inherited(parent, &[position])[0];
        let (ours, name) = (&table.columns[own], &theirs.name);
        if ours.is_identity() && has_own[own] && table.bound.is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "identity columns are not supported on partitions");
        } else if [theirs, ours].iter().any(|column| column.is_generated()) && theirs.generated != ours.generated {
            bail!(INVALID_COLUMN_DEFINITION, "column \"{name}\" must be generated in the same way as in the parent");
        } else if has_own[own] || theirs.default.is_none() {
            continue;
        } else if ours.default.as_ref().zip(theirs.default.as_ref()).is_some_and(|(a, b)| a.text != b.text) {
            bail!(INVALID_COLUMN_DEFINITION, "column \"{name}\" inherits conflicting default values");
        }
        copy_default(host, parent, position, table);
    }
    Ok(())
}

/// Fails unless a table that is about to become a child has all its parent's columns.
pub(super) fn require_all(parent: &Table, child: &mut Table) -> Result<()> {
    for (position, theirs) in parent.live_columns() {
        let Some(own) = child.corresponding_column(parent, position) else {
            bail!(DATATYPE_MISMATCH, "child table is missing column \"{}\"", theirs.name);
        };
        require_same_type(theirs, &child.columns[own])?;
        require_same_generation(theirs, &child.columns[own])?;
        child.columns[own].is_local &= child.bound.is_none();
    }
    Ok(())
}

/// Gives the descendants of a table the column that it has just gained.
pub fn propagate(host: &mut dyn TransactionAccess, parent: Oid, position: usize) -> Result<()> {
    base::stack::check()?;
    let parent = crate::table_copy(host, parent);
    let column = &parent.columns[position];
    for oid in super::children(host, parent.oid) {
        let mut child = crate::table_copy(host, oid);
        if column.is_identity() && child.bound.is_none() {
            bail!(INVALID_TABLE_DEFINITION, "cannot recursively add identity column to table that has child tables");
        } else if let Some((_, own)) = child.column_named(&column.name) {
            require_same_type(column, own).and_then(|()| require_same_generation(column, own))?;
            let message = format!("merging definition of column \"{}\" for child \"{}\"", column.name, child.name);
            crate::send_notice(host, error!(SUCCESSFUL_COMPLETION, "{message}"));
            continue;
        }
        child.columns.push(inherited(column));
        crate::table::column::check_all(&child.columns, true)?;
        copy_default(host, &parent, position, &mut child);
        let added = child.columns.len() - 1;
        crate::put(host, child)?;
        propagate(host, oid, added)?;
    }
    Ok(())
}

/// Gives every partition the identity that a table's column now has, or takes it away.
pub(super) fn share_identity(host: &mut dyn TransactionAccess, parent: &Table, position: usize) -> Result<()> {
    for partition in Vec::from_iter(host.catalog().with_descendants(parent.oid).into_iter().skip(1).cloned()) {
        let mut partition = Table::clone(&partition);
        copy_default(host, parent, position, &mut partition);
        crate::put(host, partition)?;
    }
    Ok(())
}
