//! How an action of ALTER TABLE reaches a table's descendants, and what a child may not change by itself.

use base::{Oid, Result, bail};
use catalog::{Address, Catalog, Constraint, ConstraintKind, Table};
use syntax::ast::{AlterAction, ColumnChange, ColumnOption, TableMember};

use crate::inheritance::{children, columns, copies, partition};
use crate::object::find;
use crate::{Host, alter_table};

/// Performs an action on a table. Unless `only`, it then recurses to the descendants, which the caller has locked.
pub fn run(host: &mut dyn Host, oid: Oid, action: &AlterAction, only: bool) -> Result<()> {
    let before = crate::table_copy(host, oid);
    let descendants =
        Vec::from_iter(host.catalog().with_descendants(oid).iter().skip(1).map(|descendant| descendant.oid));
    require_consistent(host.catalog(), &before, action, only)?;
    match *action {
        AlterAction::Attach(ref name, bound) => return partition::attach(host, &before, name, bound.as_ref()),
        AlterAction::Detach(ref name, how) => return partition::detach(host, &before, name, how),
        AlterAction::Inherit(ref parent) => return super::inherit(host, before, parent),
        AlterAction::NoInherit(ref parent) => return super::disinherit(host, before, parent),
        _ => {}
    }
    // The copies that go with the table's own are found while that is still there.
    let doomed = if only { Vec::new() } else { dropped_copies(host.catalog(), &before, action) };
    let renamed = Vec::from_iter(
        descendants.iter().copied().filter(|&descendant| has_renamed_copy(host.catalog(), &before, descendant, action)),
    );
    if let AlterAction::AlterColumn(name, ColumnChange::DropIdentity { .. }) = action
        && let Some((position, _)) =
            before.column_named(name).filter(|it| it.1.is_identity() && before.is_partitioned())
    {
        let mut plain = before.clone();
        (plain.columns[position].default, plain.columns[position].generated) = (None, None);
        columns::share_identity(host, &plain, position)?;
    }
    alter_table::alter_table(host, oid, action, &doomed)?;
    if descendants.is_empty() && !before.is_partitioned() {
        return Ok(());
    }
    let mut after = crate::table_copy(host, oid);
    use ColumnChange::{AddIdentity, AlterIdentity, DropExpression, SetDefault, SetExpression, SetNotNull, Tune};
    match *action {
        AlterAction::AlterColumn(
            _,
            SetDefault(_)
            | SetExpression(_)
            | DropExpression { .. }
            | Tune(ColumnOption::Statistics(_) | ColumnOption::Storage(_)),
        ) if !only => {
            descendants.iter().try_for_each(|&descendant| alter_table::alter_table(host, descendant, action, &[]))?
        }
        // With ONLY, a new constraint is the parent's alone.
        AlterAction::AlterColumn(_, SetNotNull(true)) if only && !after.is_partitioned() => {
            for added in after.constraints.iter_mut().filter(|it| before.constraint(it.oid).is_none()) {
                added.no_inherit = true;
            }
            crate::put(host, after.clone())?;
        }
        AlterAction::AlterColumn(name, AddIdentity(_) | AlterIdentity { .. }) if after.is_partitioned() => {
            columns::share_identity(host, &after, find::column(&after, name)?)?
        }
        AlterAction::Rename(..) => {
            renamed.iter().try_for_each(|&descendant| alter_table::alter_table(host, descendant, action, &[]))?
        }
        AlterAction::SetFiring(which, firing) if after.is_partitioned() && !only => {
            for mut descendant in
                Vec::from_iter(descendants.iter().map(|&descendant| crate::table_copy(host, descendant)))
            {
                crate::table::trigger::set_firing(host, &mut descendant, which, firing, true)?;
                crate::put(host, descendant)?;
            }
        }
        AlterAction::Drop { .. }
        | AlterAction::AlterColumn(_, SetNotNull(false))
        | AlterAction::AlterConstraint(..) => children(host, oid).into_iter().try_for_each(|child| {
            let mut child = crate::table_copy(host, child);
            // What ONLY leaves behind is the child's own, though another parent has it too.
            if let AlterAction::Drop { member: TableMember::Column(name), .. } = action
                && only
            {
                for column in child.columns.iter_mut().filter(|column| column.name == *name) {
                    column.is_local = true;
                }
            }
            super::make_local(host, child)
        })?,
        _ => {}
    }
    let state = |it: &Constraint| (it.standing, it.deferral, it.no_inherit);
    for constraint in after.constraints.iter().filter(|it| before.constraint(it.oid).map(state) != Some(state(it))) {
        if only && after.is_partitioned() && constraint.foreign_key().is_some() {
            bail!(WRONG_OBJECT_TYPE, "cannot use ONLY for foreign key on partitioned table \"{}\"", after.name);
        }
        copies::propagate(host, &after, constraint, only)?;
    }
    Ok(())
}

/// The constraint that an action takes away or weakens.
fn affected_constraint<'t>(table: &'t Table, action: &AlterAction) -> Option<&'t Constraint> {
    match *action {
        AlterAction::Drop { member: TableMember::Constraint(name), .. }
        | AlterAction::Rename(TableMember::Constraint(name), _) => table.constraint_named(name),
        AlterAction::AlterColumn(name, ColumnChange::SetNotNull(false)) => {
            table.not_null_of(table.column_named(name)?.0)
        }
        _ => None,
    }
}

/// Fails if the action would leave the table at odds with its parents or its children.
pub fn require_consistent(catalog: &Catalog, table: &Table, action: &AlterAction, only: bool) -> Result<()> {
    let leaves_out_heirs = only && catalog.children_of(table.oid).next().is_some();
    use ColumnChange::{AddIdentity, AlterIdentity, DropExpression, DropIdentity, SetType};
    let position = |name| table.column_named(name).map(|it| it.0);
    let is_inherited = |name| position(name).is_some_and(|at| catalog.column_inheritances(table, at) > 0);
    let is_in_key = |name| {
        position(name).is_some_and(|at| {
            catalog.with_descendants(table.oid).iter().any(|it| partition::is_in_key(it, it.inherited(table, &[at])[0]))
        })
    };
    let constraint = affected_constraint(table, action)
        // A key or a foreign key has a name of its own in each table.
        .filter(|it| {
            (it.index().is_none() && it.foreign_key().is_none()) || !matches!(action, AlterAction::Rename(..))
        });
    let problem = match *action {
        AlterAction::AddColumn { .. } if table.bound.is_some() => {
            bail!(WRONG_OBJECT_TYPE, "cannot add column to a partition")
        }
        AlterAction::SetLogged(_) | AlterAction::SetOptions(_) if table.is_partitioned() => {
            bail!(WRONG_OBJECT_TYPE, "this ALTER action cannot be performed on partitioned table \"{}\"", table.name)
        }
        AlterAction::AlterColumn(name, ColumnChange::SetNotNull(true))
            if !only
                && let Some(own) = position(name).and_then(|at| table.not_null_of(at))
                && own.no_inherit =>
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot change NO INHERIT status of NOT NULL constraint \"{}\" on relation \"{}\"",
                own.name,
                table.name
            )
        }
        AlterAction::ClusterOn(_) if table.is_partitioned() => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot mark index clustered in partitioned table")
        }
        AlterAction::AlterConstraint(name, _) if table.constraint_named(name).is_some_and(|it| it.parent.is_some()) => {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot alter constraint \"{name}\", which is derived from another")
        }
        AlterAction::AlterColumn(_, DropExpression { .. }) if leaves_out_heirs => {
            bail!(FEATURE_NOT_SUPPORTED, "ALTER TABLE / DROP EXPRESSION must be applied to child tables too")
        }
        AlterAction::AlterColumn(_, AddIdentity(_) | AlterIdentity { .. } | DropIdentity { .. })
            if table.bound.is_some() || (leaves_out_heirs && table.is_partitioned()) =>
        {
            "cannot change the identity of a column in only a part of a partitioned table".to_owned()
        }
        AlterAction::AlterColumn(name, SetType { .. } | DropExpression { .. })
        | AlterAction::Rename(TableMember::Column(name), _)
        | AlterAction::Drop { member: TableMember::Column(name), .. }
            if is_inherited(name) =>
        {
            format!("cannot change inherited column \"{name}\"")
        }
        AlterAction::AlterColumn(name, SetType { .. })
        | AlterAction::Drop { member: TableMember::Column(name), .. }
            if is_in_key(name) =>
        {
            format!("cannot change column \"{name}\" because it is part of a partition key")
        }
        AlterAction::AlterColumn(name, SetType { .. }) | AlterAction::Rename(TableMember::Column(name), _)
            if let Some(at) = position(name)
                && let hierarchy = catalog.with_descendants(table.oid)
                && let is_outsider =
                    (|parent: &&std::sync::Arc<Table>| hierarchy.iter().all(|it| it.oid != parent.oid))
                && hierarchy
                    .iter()
                    .flat_map(|it| catalog.parents_of(it))
                    .filter(is_outsider)
                    .any(|it| it.corresponding_column(table, at).is_some()) =>
        {
            format!("cannot change column \"{name}\", which a child also inherits from another table")
        }
        _ if let Some(constraint) = constraint.filter(|it| catalog.constraint_inheritances(table, it) > 0) => {
            format!("cannot change inherited constraint \"{}\" of relation \"{}\"", constraint.name, table.name)
        }
        _ if !leaves_out_heirs => return Ok(()),
        AlterAction::Rename(TableMember::Constraint(_), _) if constraint.is_none_or(|it| it.no_inherit) => {
            return Ok(());
        }
        AlterAction::Drop { member: TableMember::Column(_), .. } if !table.is_partitioned() => return Ok(()),
        AlterAction::AlterColumn(name, SetType { .. }) => {
            format!("type of inherited column \"{name}\" must be changed in child tables too")
        }
        AlterAction::AddColumn { .. }
        | AlterAction::Rename(..)
        | AlterAction::Drop { member: TableMember::Column(_), .. } => {
            "this change must be applied to child tables too".to_owned()
        }
        _ => return Ok(()),
    };
    bail!(INVALID_TABLE_DEFINITION, "{problem}")
}

fn has_renamed_copy(catalog: &Catalog, table: &Table, descendant: Oid, action: &AlterAction) -> bool {
    let is_shared = |it: &Constraint| {
        !it.no_inherit && matches!(it.kind, ConstraintKind::Check { .. } | ConstraintKind::NotNull { .. })
    };
    match (action, affected_constraint(table, action)) {
        (AlterAction::Rename(TableMember::Column(_), _), _) => true,
        (AlterAction::Rename(..), Some(own)) if is_shared(own) => {
            catalog.table(descendant).is_some_and(|it| it.constraint_named(&own.name).is_some())
        }
        _ => false,
    }
}

/// The copies of a column or a check that the descendants have only for the sake of the one that an action drops.
fn dropped_copies(catalog: &Catalog, table: &Table, action: &AlterAction) -> Vec<Address> {
    let copy_in = |kin: &Table| match (action, affected_constraint(table, action)) {
        (AlterAction::Rename(..), _) => None,
        (AlterAction::Drop { member: TableMember::Column(name), .. }, _) => {
            kin.column_named(name).map(|(position, column)| (Address::column(kin.oid, position), column.is_local))
        }
        (_, own) => {
            kin.corresponding_constraint(table, own?).map(|it| (Address::constraint(kin.oid, it.oid), it.is_local))
        }
    };
    let (hierarchy, mut doomed) =
        (catalog.with_descendants(table.oid), std::collections::BTreeMap::from([(table.oid, None)]));
    loop {
        let count = doomed.len();
        for descendant in &hierarchy[1..] {
            let loses_it = catalog
                .parents_of(descendant)
                .all(|parent| doomed.contains_key(&parent.oid) || copy_in(parent).is_none());
            if let (true, Some((address, false))) = (loses_it, copy_in(descendant)) {
                doomed.insert(descendant.oid, Some(address));
            }
        }
        if doomed.len() == count {
            return doomed.into_values().flatten().collect();
        }
    }
}
