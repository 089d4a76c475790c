//! Partitions and inheritance. What a parent has, its children have too, each as a copy of its own.

pub mod alter;
mod bound;
pub mod columns;
pub mod copies;
pub mod partition;

use std::sync::Arc;

use base::{Error, Oid, Result, bail, error};
use catalog::{CatalogAccess, Persistence, Table, TransactionAccess};
use storage::LockMode;
use syntax::ast;
use syntax::ast::QualifiedName;

use crate::Host;
use crate::constraint::ExistingRows;
use crate::object::find;

pub fn children(host: &dyn CatalogAccess, parent: Oid) -> Vec<Oid> {
    host.catalog().children_of(parent).map(|child| child.oid).collect()
}

/// Locks the descendants of a table that is locked, and gives the whole hierarchy, that table first.
pub fn lock(host: &mut dyn TransactionAccess, table: Oid, mode: LockMode) -> Result<Vec<Arc<Table>>> {
    let mut pending = children(host, table);
    while let Some(member) = pending.pop() {
        host.lock_table(member, mode)?;
        pending.extend(children(host, member));
    }
    Ok(host.catalog().with_descendants(table).into_iter().cloned().collect())
}

/// Locks a table that is to become a parent or a child.
fn open(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    let table = find::open_own_table(host, name, mode).map_err(Error::without_offset)?;
    if table.materialized.is_some() {
        return Err(find::wrong_kind(name.name, syntax::ast::ObjectKind::Table));
    }
    Ok(table)
}

/// The tables that a new one is to inherit from.
pub fn open_parents(
    host: &mut dyn Host,
    create: &ast::CreateTable,
    persistence: Persistence,
) -> Result<Vec<Arc<Table>>> {
    let (mut parents, is_partition) = (Vec::<Arc<Table>>::new(), create.bound.is_some());
    if create.key.is_some() && !is_partition && !create.parents.is_empty() {
        bail!(INVALID_OBJECT_DEFINITION, "cannot create partitioned table as inheritance child");
    }
    for name in create.parents {
        let parent = open(host, name, if is_partition { LockMode::Alter } else { LockMode::ShareUpdateExclusive })?;
        require_fit_parent(&parent, persistence, is_partition)?;
        if parents.iter().any(|earlier| earlier.oid == parent.oid) {
            return Err(inherited_twice(&parent));
        }
        parents.push(parent);
    }
    Ok(parents)
}

fn inherited_twice(parent: &Table) -> Error {
    error!(DUPLICATE_TABLE, "relation \"{}\" would be inherited from more than once", parent.name)
}

fn require_fit_parent(parent: &Table, child: Persistence, is_partition: bool) -> Result<()> {
    let (name, is_temporary) = (&parent.name, parent.persistence.is_temporary());
    if is_partition && !parent.is_partitioned() {
        bail!(INVALID_OBJECT_DEFINITION, "\"{name}\" is not partitioned");
    } else if !is_partition && (parent.is_partitioned() || parent.bound.is_some()) {
        bail!(WRONG_OBJECT_TYPE, "cannot inherit from \"{name}\", which is partitioned or a partition");
    } else if is_temporary && !child.is_temporary() {
        bail!(WRONG_OBJECT_TYPE, "cannot inherit from temporary relation \"{name}\"");
    } else if is_partition && !is_temporary && child.is_temporary() {
        bail!(WRONG_OBJECT_TYPE, "a temporary relation cannot be a partition of permanent relation \"{name}\"");
    }
    Ok(())
}

/// Makes a table that is there already a child. It must have all the parent's columns and checks.
fn add_child(host: &mut dyn Host, parent: &Table, mut child: Table) -> Result<()> {
    if host.catalog().with_ancestors(parent.oid).iter().any(|above| above.oid == child.oid) {
        bail!(DUPLICATE_TABLE, "circular inheritance not allowed");
    } else if let Some(trigger) = child.triggers.iter().find(|it| it.for_each_row && it.has_transitions()) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "trigger \"{}\" prevents table \"{}\" from becoming a child",
            trigger.name,
            child.name
        );
    }
    columns::require_all(parent, &mut child)?;
    copies::require_checks(host, parent, &child)?;
    child.parents.push(parent.oid);
    let oid = child.oid;
    crate::put(host, child)?;
    copies::propagate_all(host, parent, oid, ExistingRows::Unknown)
}

/// Whatever a table no longer inherits becomes its own.
fn make_local(host: &mut dyn TransactionAccess, mut table: Table) -> Result<()> {
    let (catalog, before) = (host.catalog(), table.clone());
    for (position, column) in table.columns.iter_mut().enumerate() {
        column.is_local |= catalog.column_inheritances(&before, position) == 0;
    }
    for constraint in table.constraints.iter_mut().filter(|it| catalog.constraint_inheritances(&before, it) == 0) {
        (constraint.is_local, constraint.parent) = (true, None);
    }
    crate::put(host, table)
}

pub fn inherit(host: &mut dyn Host, child: Table, parent: &QualifiedName) -> Result<()> {
    let parent = open(host, parent, LockMode::ShareUpdateExclusive)?;
    if child.is_partitioned() || child.bound.is_some() {
        bail!(WRONG_OBJECT_TYPE, "cannot change inheritance of a partition or a partitioned table");
    } else if child.parents.contains(&parent.oid) {
        return Err(inherited_twice(&parent));
    }
    require_fit_parent(&parent, child.persistence, false)?;
    lock(host, child.oid, LockMode::AccessExclusive)?;
    add_child(host, &parent, child)
}

pub fn disinherit(host: &mut dyn binder::Host, mut child: Table, parent: &QualifiedName) -> Result<()> {
    let parent = binder::open_table(host, parent, LockMode::AccessShare)?;
    if child.bound.is_some() {
        bail!(WRONG_OBJECT_TYPE, "cannot change inheritance of a partition");
    } else if child.parents.extract_if(.., |oid| *oid == parent.oid).count() == 0 {
        bail!(UNDEFINED_TABLE, "relation \"{}\" is not a parent of relation \"{}\"", parent.name, child.name);
    }
    make_local(host, child)
}
