//! Composite types, which are relations with no rows.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Address, CatalogAccess, Column, Object, Persistence, RelationKind};
use storage::LockMode;
use syntax::ast::{AttributeChange, ColumnDefinition};

use crate::Host;
use crate::object::naming::Location;
use crate::object::{drop, find, naming};
use crate::table::{column, rewrite};
use crate::user_type::{in_use, stored_uses};

fn attribute(host: &mut dyn binder::Host, written: &ColumnDefinition) -> Result<Column> {
    let mut column =
        Column::new(written.name.name, column::collated_type(host, &written.type_name, written.collation)?);
    column.tuning.dimensions = written.type_name.dimensions;
    Ok(column)
}

pub fn create(host: &mut dyn binder::Host, schema: Oid, name: &str, attributes: &[ColumnDefinition]) -> Result<()> {
    let columns = attributes.iter().map(|written| attribute(host, written)).collect::<Result<Vec<_>>>()?;
    column::check_all(&columns, false)?;
    naming::require_free(host, schema, name)?;
    let table = crate::table::blank(
        host,
        Location { schema, persistence: Persistence::Permanent },
        name,
        columns,
        RelationKind::Composite,
    )?;
    table.ty()?;
    crate::put(host, table)
}

pub fn alter(host: &mut dyn Host, oid: Oid, change: &AttributeChange) -> Result<()> {
    let mut table = crate::table_copy(host, oid);
    match *change {
        AttributeChange::Add(ref written) => table.columns.push(attribute(host, written)?),
        AttributeChange::Rename { old, new } => {
            let position = find::column(&table, old)?;
            new.clone_into(&mut table.columns[position].name);
        }
        AttributeChange::SetType(ref written) => {
            let position = find::column(&table, written.name.name)?;
            refuse_stored_rows(host, &table)?;
            refuse_stored_constants(host, &table)?;
            require_unnamed(host, Address::column(oid, position))?;
            table.columns[position] = attribute(host, written)?;
        }
        AttributeChange::Drop { name, if_exists, cascade } => {
            let Some((position, _)) = table.column_named(name) else {
                let missing =
                    error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name);
                return crate::skip_if(host, if_exists, missing);
            };
            return drop::remove(host, &[Address::column(oid, position)], cascade);
        }
    }
    column::check_all(&table.columns, false)?;
    table.ty()?;
    crate::put(host, table)?;
    if matches!(change, AttributeChange::Rename { .. }) { Ok(()) } else { reindex_users(host, oid) }
}

/// Fails if a table stores values of this row type. Nothing converts those.
pub fn refuse_stored_rows(host: &dyn CatalogAccess, definer: &catalog::Table) -> Result<()> {
    match stored_uses(host.catalog(), definer.oid).first() {
        Some(used) if matches!(definer.rows, RelationKind::Composite) => {
            Err(in_use(host.catalog(), &definer.name, used))
        }
        Some(used) => {
            let user = crate::table_copy(host, used.table);
            let column = format!("{}.{}", user.name, user.columns[used.position].name);
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot alter table \"{}\" because column \"{column}\" uses its row type",
                definer.name
            )
        }
        None => Ok(()),
    }
}

/// Fails if a view, a default or the like has a constant of this row type. Those are stored as values are.
pub fn refuse_stored_constants(host: &dyn Host, definer: &catalog::Table) -> Result<()> {
    // Whatever has such a constant depends on the type, if only by way of a function or another type.
    let (catalog, mut users, mut next) = (host.catalog(), vec![definer.oid], 0);
    let mut seen = std::collections::HashSet::from([definer.oid]);
    while let Some(object) = users.get(next).and_then(|&oid| catalog.object(oid)) {
        let is_of_it =
            |constant: &catalog::Constant| catalog.type_of(constant.ty).is_some_and(|ty| holds_rows_of(ty, definer));
        // The bounds of partitions are constants too.
        let has_bounds =
            matches!(object, Object::Table(table) if table.key_types().iter().any(|&ty| holds_rows_of(ty, definer)));
        if has_bounds || object.stored_sql().iter().flat_map(|sql| &sql.constants).any(is_of_it) {
            let user = crate::describe(host, Address::whole(object.oid()));
            bail!(FEATURE_NOT_SUPPORTED, "cannot alter type \"{}\" because {user} has a constant of it", definer.name);
        }
        let dependents = catalog.dependents(Address::whole(object.oid()));
        users.extend(dependents.iter().map(|it| it.dependent.object).filter(|&user| seen.insert(user)));
        next += 1;
    }
    Ok(())
}

fn require_unnamed(host: &dyn Host, attribute: Address) -> Result<()> {
    let catalog = host.catalog();
    if let Some(user) = catalog.dependents(attribute).iter().find(|dependency| !dependency.is_automatic) {
        let (attribute, user) = (crate::describe(host, attribute), crate::describe(host, user.dependent));
        bail!(FEATURE_NOT_SUPPORTED, "cannot alter {attribute} because {user} uses it");
    }
    Ok(())
}

/// Builds those indexes again that hold values of a row type whose attributes have changed, or compute from whole values of it.
/// Fails if such values are a table's partition key, and no longer lead to where the rows are.
pub fn reindex_users(host: &mut dyn Host, definer: Oid) -> Result<()> {
    let catalog = host.catalog();
    let mut tables: Vec<Oid> = stored_uses(catalog, definer).iter().map(|used| used.table).collect();
    let users = catalog.dependents(Address::whole(definer));
    let keyed_table = |user: Oid| match catalog.object(user)? {
        Object::Index(index) => Some(index.table),
        Object::Table(table) if table.is_partitioned() => Some(table.oid),
        _ => None,
    };
    tables.extend(users.iter().filter_map(|user| keyed_table(user.dependent.object)));
    // A key may also have the type only from the signature of a function.
    for user in users.iter().filter(|user| catalog.routine(user.dependent.object).is_some()) {
        tables.extend(catalog.dependents_of(user.dependent.object).filter_map(keyed_table));
    }
    tables.sort_unstable();
    tables.dedup();
    let Some(definer) = catalog.table(definer).cloned() else { return Ok(()) };
    for oid in tables {
        let Some(Object::Table(table)) = find::open_oid(host, oid, LockMode::Alter)? else { continue };
        if table.is_partitioned() && is_keyed_by_rows(host, &table, &table.key_as_index(), &definer)? {
            crate::inheritance::partition::require_rows_in_place(host, &table)?;
        }
        for index in rewrite::indexes_of(host, oid) {
            if is_keyed_by_rows(host, &table, &index, &definer)? {
                rewrite::index(host, &table, catalog::Index::clone(&index))?;
            }
        }
    }
    Ok(())
}

fn is_keyed_by_rows(
    host: &mut dyn binder::Host,
    table: &Arc<catalog::Table>,
    index: &catalog::Index,
    definer: &catalog::Table,
) -> Result<bool> {
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::clone(table), "");
    let terms = binder::index_terms(host, &mut columns, index, &row)?;
    for term in terms.keys.iter().chain(&terms.predicate) {
        if uses_whole_rows(term, definer)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether an expression uses whole values of a row type. Reading one field does not count, since that gives what it gave
/// before.
fn uses_whole_rows(expr: &ir::Expr, definer: &catalog::Table) -> Result<bool> {
    let mut found = holds_rows_of(expr.ty, definer);
    if !matches!(&expr.kind, ir::ExprKind::Field { record, .. } if record.as_column().is_some()) {
        expr.for_each_child(&mut |child| {
            found |= uses_whole_rows(child, definer)?;
            Ok(())
        })?;
    }
    Ok(found)
}

/// Whether values of a type are rows of `table`, or have such rows within them.
fn holds_rows_of(ty: types::Type, table: &catalog::Table) -> bool {
    let ty = ty.base();
    let fields = ty.fields().unwrap_or_default().iter().map(|field| field.ty);
    let mut parts = fields.chain(ty.element()).chain(ty.subtype()).chain(ty.range());
    ty.oid == table.row_type || parts.any(|part| holds_rows_of(part, table))
}
