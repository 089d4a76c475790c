//! Composite types, which are relations with no rows.

use base::{Oid, Result, bail, error};
use catalog::{Address, Column, Object, Persistence, Rows};
use storage::LockMode;
use syntax::ast::{AttributeChange, ColumnDefinition};

use super::{in_use, stored_uses};
use crate::naming::{self, Place};
use crate::{Host, column, drop, find, rewrite};

fn attribute(host: &mut dyn Host, written: &ColumnDefinition) -> Result<Column> {
    Ok(Column::new(written.name.name, column::collated_type(host, &written.type_name, written.collation)?))
}

pub fn create(host: &mut dyn Host, schema: Oid, name: &str, attributes: &[ColumnDefinition]) -> Result<()> {
    let columns = attributes.iter().map(|written| attribute(host, written)).collect::<Result<Vec<_>>>()?;
    column::check_all(&columns, false)?;
    naming::require_free(host, schema, name)?;
    let table = crate::table::blank(
        host,
        Place { schema, persistence: Persistence::Permanent },
        name,
        columns,
        Rows::Composite,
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
            if let Some(used) = stored_uses(host.catalog(), oid).first() {
                return Err(in_use(host.catalog(), &table.name, used));
            }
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
    crate::put(host, table)
}

fn require_unnamed(host: &dyn Host, attribute: Address) -> Result<()> {
    let catalog = host.catalog();
    if let Some(user) = catalog.dependents(attribute).iter().find(|dependency| !dependency.is_automatic) {
        let (attribute, user) = (crate::describe(host, attribute), crate::describe(host, user.dependent));
        bail!(FEATURE_NOT_SUPPORTED, "cannot alter {attribute} because {user} uses it");
    }
    Ok(())
}

/// The keys of values of a row type change when it loses an attribute.
pub fn reindex_users(host: &mut dyn Host, definer: Oid) -> Result<()> {
    for used in stored_uses(host.catalog(), definer) {
        let Some(Object::Table(table)) = find::open_oid(host, used.table, LockMode::AccessExclusive)? else {
            continue;
        };
        let on_column = host.catalog().dependents(Address::column(table.oid, used.position));
        for index in rewrite::indexes_of(host, table.oid) {
            if on_column.iter().any(|dependency| dependency.dependent.object == index.oid) {
                rewrite::index(host, &table, catalog::Index::clone(&index))?;
            }
        }
    }
    Ok(())
}
