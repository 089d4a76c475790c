//! The constraints, indexes and triggers that a child has from its parents. All the tables here are locked.

use base::{Error, Oid, Result, SqlState, bail};
use catalog::{
    CatalogAccess, Constraint, ConstraintKind, ConstraintValidity, Deferral, ForeignKey, Index, IndexState, Table,
    TransactionAccess, Trigger,
};

use crate::constraint::validation::{Scope, validate_checks};
use crate::constraint::{ExistingRows, foreign_key};
use crate::inheritance::children;
use crate::table::copy_definition;
use crate::{Host, constraint};

fn is_inherited_by_all(constraint: &Constraint) -> bool {
    !constraint.no_inherit && matches!(constraint.kind, ConstraintKind::Check { .. } | ConstraintKind::NotNull { .. })
}

/// A table that becomes a child must have its parent's checks already.
pub(super) fn require_checks(host: &mut dyn Host, parent: &Table, child: &Table) -> Result<()> {
    for theirs in parent.constraints.iter().filter(|it| is_inherited_by_all(it)) {
        let (name, table) = (&theirs.name, &child.name);
        match child.corresponding_constraint(parent, theirs) {
            None => bail!(DATATYPE_MISMATCH, "child table \"{table}\" is missing constraint \"{name}\""),
            Some(ours) if !is_equivalent(host, (parent, theirs), (child, ours))? => {
                bail!(
                    DATATYPE_MISMATCH,
                    "child table \"{table}\" has different definition for check constraint \"{name}\""
                )
            }
            Some(ours)
                if ours.no_inherit || (ours.standing as u8) > (theirs.standing as u8) && theirs.is_enforced() =>
            {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "constraint \"{name}\" conflicts with a weaker one on child table \"{table}\""
                )
            }
            Some(_) => {}
        }
    }
    Ok(())
}

fn is_equivalent(
    host: &mut dyn Host,
    (parent, theirs): (&Table, &Constraint),
    (child, ours): (&Table, &Constraint),
) -> Result<bool> {
    let (ConstraintKind::Check { condition }, ConstraintKind::Check { condition: own }) = (&theirs.kind, &ours.kind)
    else {
        return Ok(true);
    };
    let copy = copy_definition::sql(host, condition, parent, child);
    copy_definition::is_same_check(host, child, [&copy, own])
}

/// Copies all that a parent has to a table that has just become its child.
pub fn propagate_all(host: &mut dyn Host, parent: &Table, child: Oid, contents: ExistingRows) -> Result<()> {
    for constraint in parent.constraints.iter().filter(|it| is_inherited_by_all(it)) {
        check(host, parent, constraint, child, contents)?;
    }
    if parent.is_partitioned() {
        crate::table::rewrite::indexes_of(host, parent.oid)
            .iter()
            .try_for_each(|it| index(host, parent, it, child, contents))?;
        parent.triggers.iter().try_for_each(|it| trigger(host, parent, it, child))?;
        parent.foreign_keys().try_for_each(|(constraint, _)| foreign_key(host, parent, constraint, child, contents))?;
    }
    Ok(())
}

/// Copies a new or changed constraint to the children. A foreign key has already been validated on all the partitions.
pub fn propagate(host: &mut dyn Host, parent: &Table, constraint: &Constraint, only: bool) -> Result<()> {
    let children = children(host, parent.oid);
    if is_inherited_by_all(constraint) {
        for child in children {
            if only
                && crate::table_copy(host, child)
                    .corresponding_constraint(parent, constraint)
                    .is_none_or(|it| it.standing != constraint.standing)
            {
                bail!(INVALID_TABLE_DEFINITION, "constraint must be added to child tables too");
            }
            check(host, parent, constraint, child, ExistingRows::TestedLater)?;
        }
    } else if !parent.is_partitioned() {
        return Ok(());
    } else if constraint.no_inherit {
        bail!(INVALID_TABLE_DEFINITION, "cannot add NO INHERIT constraint to partitioned table \"{}\"", parent.name);
    } else if let Some(own) = constraint.index().and_then(|oid| host.catalog().index(oid)).cloned() {
        propagate_index(host, parent, &own, only)?;
    } else if constraint.foreign_key().is_some() {
        children.into_iter().try_for_each(|child| foreign_key(host, parent, constraint, child, ExistingRows::Empty))?;
    }
    Ok(())
}

/// Puts a child that has just got its copy of a constraint in the catalog, and goes on to its own children.
fn pass_on(
    host: &mut dyn Host,
    child: Table,
    copy: Oid,
    contents: ExistingRows,
    to_child: fn(&mut dyn Host, &Table, &Constraint, Oid, ExistingRows) -> Result<()>,
) -> Result<()> {
    base::stack::check()?;
    crate::put(host, child.clone())?;
    let copy = child.constraint(copy).expect("it was just added");
    children(host, child.oid).into_iter().try_for_each(|grandchild| to_child(host, &child, copy, grandchild, contents))
}

/// Copies a CHECK or a NOT NULL to a child, or merges it with the one that the child has.
fn check(host: &mut dyn Host, parent: &Table, theirs: &Constraint, child: Oid, contents: ExistingRows) -> Result<()> {
    let mut child = crate::table_copy(host, child);
    let copy = match (child.corresponding_constraint(parent, theirs), &theirs.kind) {
        (Some(ours), _) if !is_equivalent(host, (parent, theirs), (&child, ours))? => {
            bail!(DUPLICATE_OBJECT, "constraint \"{}\" for relation \"{}\" already exists", ours.name, child.name)
        }
        (Some(ours), kind) if ours.no_inherit || (theirs.is_enforced() && !ours.is_enforced()) => {
            let code = match (kind, contents) {
                (ConstraintKind::NotNull { .. }, ExistingRows::Empty) => SqlState::DATATYPE_MISMATCH,
                (ConstraintKind::NotNull { .. }, _) => SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
                _ => SqlState::INVALID_OBJECT_DEFINITION,
            };
            let message =
                format!("constraint \"{}\" conflicts with a weaker one on relation \"{}\"", theirs.name, child.name);
            return Err(Error::new(code, message));
        }
        (Some(ours), _) => ours.oid,
        (None, kind) => {
            let (mut name, mut kind) = (theirs.name.clone(), kind.clone());
            match &mut kind {
                ConstraintKind::Check { condition } => {
                    if contents == ExistingRows::Empty {
                        copy_definition::refuse_whole_row(host, parent, &[binder::RowValue::Check(condition)])?;
                    }
                    *condition = copy_definition::sql(host, condition, parent, &child);
                }
                ConstraintKind::NotNull { column } => {
                    *column = child.inherited(parent, &[*column])[0];
                    child.columns[*column].not_null = true;
                    name = free_name(host, &child, &name, &[*column], "not_null")?;
                }
                _ => unreachable!("no other kind is inherited by all"),
            }
            let copy = constraint::attach(host, &mut child, name, kind)?;
            copy.is_local = false;
            copy.standing = match contents {
                _ if !theirs.is_enforced() => ConstraintValidity::NotEnforced,
                ExistingRows::Empty => ConstraintValidity::Valid,
                ExistingRows::Unknown | ExistingRows::TestedLater => ConstraintValidity::NotValid,
            };
            copy.oid
        }
    };
    let is_partition = child.bound.is_some();
    let ours = child.constraint_mut(copy);
    ours.is_local &= !is_partition;
    if (theirs.standing, ours.standing) == (ConstraintValidity::Valid, ConstraintValidity::NotValid) {
        ours.standing = ConstraintValidity::Valid;
        if contents == ExistingRows::Unknown {
            let ours = ours.clone();
            validate_checks(host, &child, &[&ours], Scope::Table { uniform: &[] })?;
        }
    }
    pass_on(host, child, copy, contents, check)
}

fn free_name(host: &dyn CatalogAccess, table: &Table, wanted: &str, columns: &[usize], label: &str) -> Result<String> {
    let columns = Vec::from_iter(columns.iter().map(|&position| &*table.columns[position].name));
    constraint::name_or_choose(host, table, table.constraint_named(wanted).is_none().then_some(wanted), &columns, label)
}

/// Copies a foreign key to a partition. If that has an equal key of its own, it is attached instead.
fn foreign_key(
    host: &mut dyn Host,
    parent: &Table,
    theirs: &Constraint,
    child: Oid,
    contents: ExistingRows,
) -> Result<()> {
    let (mut child, original) = (crate::table_copy(host, child), theirs.foreign_key().expect("it is a foreign key"));
    let [columns, set_columns] = [&original.columns, &original.set_columns].map(|it| child.inherited(parent, it));
    let key = ForeignKey { columns, set_columns, ..original.clone() };
    super::lock(host, key.parent, foreign_key::PARENT_LOCK)?;
    let is_alike = |ours: &&Constraint| {
        ours.parent.is_none() && ours.foreign_key() == Some(&key) && ours.deferral == theirs.deferral
    };
    let copy = match child.corresponding_constraint(parent, theirs).or_else(|| child.constraints.iter().find(is_alike))
    {
        Some(ours) if ours.parent.is_none() && ours.is_enforced() != theirs.is_enforced() => {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "constraint \"{}\" enforceability conflicts with constraint \"{}\"",
                theirs.name,
                ours.name
            )
        }
        Some(ours) => ours.oid,
        None => {
            let name = free_name(host, &child, &theirs.name, &key.columns, "fkey")?;
            let copy = constraint::attach(host, &mut child, name, ConstraintKind::ForeignKey(key.clone().into()))?;
            copy.standing = ConstraintValidity::NotValid;
            copy.oid
        }
    };
    let ours = child.constraint_mut(copy);
    let is_untested = contents == ExistingRows::Unknown
        && (theirs.standing, ours.standing) == (ConstraintValidity::Valid, ConstraintValidity::NotValid);
    (ours.parent, ours.is_local, ours.deferral) = (Some(theirs.oid), false, theirs.deferral);
    if (theirs.standing, ours.standing) != (ConstraintValidity::NotValid, ConstraintValidity::Valid) {
        ours.standing = theirs.standing;
    }
    if let Some(ours) = is_untested.then(|| ours.clone()) {
        foreign_key::validate(host, &child, &ours, &key)?;
    }
    pass_on(host, child, copy, ExistingRows::Empty, foreign_key)
}

/// With `only`, the index is not valid until each partition has had one attached to it.
pub fn propagate_index(host: &mut dyn Host, parent: &Table, own: &Index, only: bool) -> Result<()> {
    let partitions = if parent.is_partitioned() { children(host, parent.oid) } else { Vec::new() };
    if only && !partitions.is_empty() {
        return crate::put(host, Index { state: IndexState::Incomplete, ..own.clone() });
    }
    partitions.into_iter().try_for_each(|partition| index(host, parent, own, partition, ExistingRows::Unknown))
}

/// Whether an index of a partition can stand for one of its parent's.
pub(super) fn can_be_attached(
    host: &mut dyn binder::Host,
    (parent, theirs): (&Table, &Index),
    (child, ours): (&Table, &Index),
) -> Result<bool> {
    let kind = |it: &Constraint| (std::mem::discriminant(&it.kind), it.deferral);
    let serves_alike =
        parent.constraint_of(theirs.oid).is_none_or(|it| child.constraint_of(ours.oid).map(kind) == Some(kind(it)));
    let wanted = copy_definition::index(host, theirs, parent, child);
    Ok(serves_alike && copy_definition::is_same_index(host, child, &wanted, ours)?)
}

pub(super) fn link_index(
    host: &mut dyn TransactionAccess,
    (parent, theirs): (&Table, &Index),
    mut child: Table,
    ours: &Index,
) -> Result<()> {
    if let Some((original, copy)) = parent.constraint_of(theirs.oid).zip(child.constraint_of(ours.oid).map(|it| it.oid))
    {
        let copy = child.constraint_mut(copy);
        (copy.parent, copy.is_local) = (Some(original.oid), false);
    }
    crate::put(host, child)?;
    crate::put(host, Index { parent: Some(theirs.oid), ..ours.clone() })
}

fn index(host: &mut dyn Host, parent: &Table, theirs: &Index, child: Oid, contents: ExistingRows) -> Result<()> {
    base::stack::check()?;
    let mut child = crate::table_copy(host, child);
    let candidates =
        if contents == ExistingRows::Unknown { crate::table::rewrite::indexes_of(host, child.oid) } else { Vec::new() };
    for ours in &candidates {
        let is_free = ours.parent.is_none() && ours.state == IndexState::Valid;
        if ours.parent == Some(theirs.oid) || (is_free && can_be_attached(host, (parent, theirs), (&child, ours))?) {
            return link_index(host, (parent, theirs), child, ours);
        }
    }
    crate::require_unused(host, &child.clone().into())?;
    copy_definition::refuse_whole_row(host, parent, &copy_definition::expressions_of(theirs))?;
    let draft = copy_definition::index(host, theirs, parent, &child);
    let ours = match parent.constraint_of(theirs.oid) {
        Some(served) => crate::constraint::key::add(host, &mut child, draft, None, served.deferral, contents)?,
        None => crate::index::add(host, &child, draft, None, "idx", contents)?,
    };
    link_index(host, (parent, theirs), child.clone(), &ours)?;
    propagate_index(host, &child, &ours, false)
}

/// Makes or replaces the copies of a row trigger in a partition and its own partitions.
pub fn trigger(host: &mut dyn TransactionAccess, parent: &Table, theirs: &Trigger, child: Oid) -> Result<()> {
    base::stack::check()?;
    if !theirs.for_each_row {
        return Ok(());
    }
    let mut child = crate::table_copy(host, child);
    let old = child.triggers.extract_if(.., |it| it.parent == Some(theirs.oid)).last();
    crate::table::trigger::require_unused_name(&child, &theirs.name)?;
    let mut copy = Trigger {
        oid: old.as_ref().map_or_else(|| crate::new_oid(host), |old| old.oid),
        parent: Some(theirs.oid),
        columns: child.inherited(parent, &theirs.columns),
        condition: theirs.condition.as_ref().map(|sql| copy_definition::sql(host, sql, parent, &child)),
        constraint: old.and_then(|old| old.constraint),
        ..theirs.clone()
    };
    if let (Some(original), None) = (theirs.constraint, copy.constraint) {
        let added = constraint::attach(host, &mut child, theirs.name.clone(), ConstraintKind::Trigger)?;
        added.deferral = parent.constraint(original).map_or(Deferral::NotDeferrable, |it| it.deferral);
        copy.constraint = Some(added.oid);
    }
    child.triggers.insert(child.triggers.partition_point(|it| it.name < copy.name), copy.clone());
    crate::put(host, child.clone())?;
    children(host, child.oid).into_iter().try_for_each(|grandchild| trigger(host, &child, &copy, grandchild))
}
