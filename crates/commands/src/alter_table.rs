//! ALTER TABLE, and the forms that views, sequences and indexes share with it. Each action finds the relation as the one
//! before left it in the catalog.

use base::{Oid, Result, SqlState, bail, error};
use binder::RowValue;
use catalog::{Address, ConstraintKind, Index, Object, Persistence, ReplicaIdentity, Rows, Table};
use functions::Volatility;
use storage::LockMode;
use syntax::ast::{
    self, AlterAction, ColumnChange, ColumnDefinition, Constraint, ConstraintKind as Written, Member, ObjectKind,
    ObjectName, QualifiedName, SequenceOption, Tuning,
};

use crate::constraint::{self, Contents};
use crate::{
    Host, alter, alter_column, column, drop, family, find, foreign_key, options, rewrite, sequence, tablespace, trigger,
};

pub fn run(
    host: &mut dyn Host,
    kind: ObjectKind,
    name: QualifiedName,
    if_exists: bool,
    only: bool,
    actions: &[AlterAction],
) -> Result<()> {
    let mode = actions.iter().map(lock_for).max_by_key(|&mode| mode as u8).unwrap_or(LockMode::AccessExclusive);
    let found = alter::open(host, &ObjectName::new(kind, name), false, mode);
    let Some(oid) = find::optional(host, found, if_exists)?.map(|found| found.oid()) else { return Ok(()) };
    host.catalog().object(oid).map_or(Ok(()), |object| crate::require_unused(host, object))?;
    host.catalog().table(oid).map_or(Ok(()), |table| crate::require_settled(host, table, "ALTER TABLE"))?;
    let reaches_heirs = |action: &AlterAction| {
        !matches!(
            action,
            AlterAction::Attach(..)
                | AlterAction::Detach(..)
                | AlterAction::SetOwner(_)
                | AlterAction::EnableRowSecurity(_)
                | AlterAction::ForceRowSecurity(_)
        )
    };
    if actions.iter().any(reaches_heirs) {
        for heir in family::lock(host, oid, mode)?.into_iter().skip(1) {
            if crate::temporary::is_of_another_session(host, &heir) {
                bail!(FEATURE_NOT_SUPPORTED, "cannot alter temporary tables of other sessions");
            }
            crate::require_settled(host, &heir, "ALTER TABLE")?;
            crate::require_unused(host, &Object::Table(heir))?;
        }
    }
    // What is dropped makes room for what is added, and a new constraint may be about a new column.
    let mut actions = actions.to_vec();
    host.catalog()
        .table(oid)
        .cloned()
        .map_or(Ok(()), |table| alter_column::require_independent(host, &table, &actions))?;
    // A USING expression may still read a column that goes.
    let converts = actions
        .iter()
        .any(|it| matches!(it, AlterAction::AlterColumn(_, ColumnChange::SetType { using: Some(_), .. })));
    let adds = actions.iter().any(|it| matches!(it, AlterAction::AddColumn { .. }));
    actions.sort_by_key(|action| match action {
        AlterAction::Drop { member: Member::Column(_), .. } if converts && !adds => 2,
        AlterAction::Drop { .. } => 0,
        AlterAction::AlterColumn(_, change) if alter_column::comes_early(change) => 1,
        AlterAction::AddColumn { .. } => 2,
        AlterAction::AddConstraint(Constraint { kind: Written::ForeignKey(_), .. }) => 4,
        AlterAction::ValidateConstraint(_) | AlterAction::AlterConstraint(..) => 5,
        _ => 3,
    });
    for action in &actions {
        match host.catalog().object(oid).cloned() {
            Some(Object::Index(index)) => alter_index(host, Index::clone(&index), action)?,
            Some(Object::Table(table)) if table.tree().is_some() && table.materialized.is_none() => {
                family::alter::run(host, oid, action, only)?
            }
            _ => alter_table(host, oid, action, &[])?,
        }
    }
    Ok(())
}

/// Each of these modes keeps out all the others, so no two transactions change one table at once.
fn lock_for(action: &AlterAction) -> LockMode {
    match action {
        AlterAction::AlterColumn(
            _,
            ColumnChange::Tune(Tuning::Statistics(_) | Tuning::SetOptions(_) | Tuning::ResetOptions(_)),
        )
        | AlterAction::ValidateConstraint(_)
        | AlterAction::ClusterOn(_)
        | AlterAction::Attach(..)
        | AlterAction::Detach(_, ast::Detaching::Concurrently | ast::Detaching::Finalize) => {
            LockMode::ShareUpdateExclusive
        }
        AlterAction::AddConstraint(Constraint { kind: Written::ForeignKey(_), .. }) | AlterAction::SetFiring(..) => {
            LockMode::ShareRowExclusive
        }
        _ => LockMode::AccessExclusive,
    }
}

fn not_for(name: &str) -> base::Error {
    error!(WRONG_OBJECT_TYPE, "this ALTER action cannot be performed on relation \"{name}\"")
}

fn alter_index(host: &mut dyn Host, mut index: Index, action: &AlterAction) -> Result<()> {
    match *action {
        AlterAction::SetTablespace(to) => {
            let (table, tablespace) = (crate::table_copy(host, index.table), tablespace::choose(host, Some(to))?);
            return if tablespace == index.tablespace {
                Ok(())
            } else {
                rewrite::index(host, &table, Index { tablespace, ..index })
            };
        }
        AlterAction::SetOptions(given) => options::set(&mut index.options, given, options::FOR_INDEXES)?,
        AlterAction::ResetOptions(given) => options::reset(&mut index.options, given)?,
        AlterAction::Attach(ref name, None) => return family::partition::attach_index(host, &index, name),
        AlterAction::SetOwner(role) => _ = crate::role(host, role)?,
        _ => return Err(not_for(&index.name)),
    }
    crate::put(host, index)
}

/// `copies` are the parts of descendants that go along with whatever the action drops.
pub fn alter_table(host: &mut dyn Host, oid: Oid, action: &AlterAction, copies: &[Address]) -> Result<()> {
    let mut table = crate::table_copy(host, oid);
    match (*action, &table.rows) {
        (AlterAction::SetOwner(role), _) => return alter::set_owner(host, table.into(), role),
        (AlterAction::SetLogged(_), _) if table.persistence.is_temporary() => {
            bail!(INVALID_TABLE_DEFINITION, "cannot change logged status of \"{}\" because it is temporary", table.name)
        }
        (AlterAction::SetLogged(logged), Rows::Sequence(_)) => {
            return sequence::change(host, oid, &[SequenceOption::Logged(logged)]);
        }
        (_, Rows::Sequence(_)) => return Err(not_for(&table.name)),
        (AlterAction::AlterColumn(name, ref change), _) => return alter_column::run(host, table, name, change, copies),
        (AlterAction::Rename(Member::Column(old), new), _) => {
            let position = find::column(&table, old)?;
            new.clone_into(&mut table.columns[position].name);
            column::check_all(&table.columns, table.tree().is_some())?;
        }
        (AlterAction::SetOptions(given), Rows::View(_)) => {
            options::set(&mut table.options, given, options::FOR_VIEWS)?;
            binder::check_view_options(host, &table)?;
        }
        (AlterAction::SetOptions(given), _) => options::set(&mut table.options, given, options::FOR_TABLES)?,
        (AlterAction::ResetOptions(given), _) => options::reset(&mut table.options, given)?,
        (_, Rows::View(_)) => return Err(not_for(&table.name)),
        (
            AlterAction::AddColumn { .. }
            | AlterAction::AddConstraint(_)
            | AlterAction::Drop { .. }
            | AlterAction::SetLogged(_)
            | AlterAction::EnableRowSecurity(_)
            | AlterAction::ForceRowSecurity(_),
            _,
        ) if table.materialized.is_some() => {
            return Err(not_for(&table.name));
        }
        (AlterAction::AddColumn { ref definition, if_not_exists }, _) => {
            return add_column(host, table, definition, if_not_exists);
        }
        (AlterAction::AddConstraint(ref written), _) => constraint::add(host, &mut table, written, Contents::Unknown)?,
        (AlterAction::ValidateConstraint(name), _) => crate::validation::validate(host, &mut table, name)?,
        (AlterAction::Drop { member, if_exists, cascade }, _) => {
            return drop_member(host, &table, member, if_exists, cascade, copies);
        }
        (AlterAction::Rename(Member::Constraint(old), new), _) => {
            if let Some(index) =
                find::constraint(&table, old)?.index().and_then(|index| host.catalog().object(index).cloned())
            {
                return alter::rename(host, index, new);
            }
            constraint::require_unused_name(&table, new)?;
            table.constraints.iter_mut().filter(|it| it.name == old).for_each(|it| new.clone_into(&mut it.name));
        }
        (AlterAction::SetTablespace(to), _) => {
            let tablespace = tablespace::choose(host, Some(to))?;
            if tablespace != table.tablespace {
                return rewrite::table(host, &table, Table { tablespace, ..table.clone() }, None);
            }
        }
        (AlterAction::SetLogged(logged), _) => {
            let persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged };
            if persistence != table.persistence {
                let catalog = host.catalog();
                for parent in table
                    .foreign_keys()
                    .filter(|(_, key)| key.parent != oid)
                    .filter_map(|(_, key)| catalog.table(key.parent))
                {
                    foreign_key::require_durable(persistence, parent.persistence)?;
                }
                for (child, ..) in catalog.references_to(oid).filter(|(child, ..)| child.oid != oid) {
                    foreign_key::require_durable(child.persistence, persistence)?;
                }
                let sequences: Vec<_> = host.catalog().sequences_of(oid).map(|(_, sequence)| sequence.oid).collect();
                sequences
                    .into_iter()
                    .try_for_each(|it| sequence::change(host, it, &[SequenceOption::Logged(logged)]))?;
                return rewrite::table(host, &table, Table { persistence, ..table.clone() }, None);
            }
        }
        (AlterAction::AlterConstraint(name, attributes), _) => constraint::alter(host, &mut table, name, attributes)?,
        (AlterAction::SetFiring(which, firing), _) => trigger::set_firing(host, &mut table, which, firing, false)?,
        (AlterAction::EnableRowSecurity(is_on), _) => table.security.is_enabled = is_on,
        (AlterAction::ForceRowSecurity(is_on), _) => table.security.is_forced = is_on,
        (
            AlterAction::Attach(..) | AlterAction::Detach(..) | AlterAction::Inherit(_) | AlterAction::Disinherit(_),
            _,
        ) => return Err(not_for(&table.name)),
        (AlterAction::SetReplicaIdentity(written), _) => {
            table.replica_identity = replica_identity(host, &table, written)?
        }
        (AlterAction::ClusterOn(name), _) => {
            table.clustered_on = name.map(|name| whole_index(host, &table, name).map(|it| it.oid)).transpose()?
        }
        (AlterAction::SetAccessMethod(method), _) => crate::table::require_method(method)?,
        (AlterAction::Rename(Member::Trigger(_) | Member::Policy(_), _), _) => {
            unreachable!("those have commands of their own")
        }
        (AlterAction::Nothing, _) => {}
    }
    crate::put(host, table)
}

/// One that has an entry for every row.
fn whole_index<'h>(host: &'h dyn Host, table: &Table, name: &str) -> Result<&'h Index> {
    match host.catalog().named(catalog::NameSpace::Relations(table.schema), name) {
        Some(Object::Index(index)) if index.table == table.oid && index.predicate.is_none() => Ok(index),
        Some(Object::Index(index)) if index.table == table.oid => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot use partial index \"{name}\"")
        }
        Some(_) => bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not an index for table \"{}\"", table.name),
        None => bail!(UNDEFINED_OBJECT, "index \"{name}\" for table \"{}\" does not exist", table.name),
    }
}

fn replica_identity(host: &dyn Host, table: &Table, written: ast::ReplicaIdentity) -> Result<ReplicaIdentity> {
    let index = match written {
        ast::ReplicaIdentity::Default => return Ok(ReplicaIdentity::Default),
        ast::ReplicaIdentity::Nothing => return Ok(ReplicaIdentity::Nothing),
        ast::ReplicaIdentity::Full => return Ok(ReplicaIdentity::Full),
        ast::ReplicaIdentity::Index(name) => whole_index(host, table, name)?,
    };
    if index.deferrable || index.keys.iter().any(|key| key.column().is_none()) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot use deferrable or expression index \"{}\" as replica identity",
            index.name
        );
    } else if !index.unique || !index.keys.iter().filter_map(|key| key.column()).all(|at| table.columns[at].not_null) {
        bail!(
            WRONG_OBJECT_TYPE,
            "index \"{}\" cannot be used as replica identity because it does not tell all rows apart",
            index.name
        );
    }
    Ok(ReplicaIdentity::Index(index.oid))
}

/// Puts a table in the catalog whose last column is new. The rows are written again only if they do not all get the same value.
pub fn fill_new_column(host: &mut dyn Host, mut table: Table) -> Result<()> {
    let (position, oid) = (table.columns.len() - 1, table.oid);
    let new = table.columns[position].clone();
    let value = if new.is_computed() { RowValue::Generated(position) } else { RowValue::Default(&new) };
    let bound = binder::bind_row_values(host, &table, &[value])?.values.remove(0);
    // A domain's constraints are checked for each row, and so not at all in an empty table.
    let is_uniform =
        !new.is_computed() && !new.ty.def().has_domain && binder::volatility(&bound)? != Volatility::Volatile;
    if is_uniform || bound.as_const().is_some_and(types::Value::is_null) {
        table.columns[position].missing = expr::evaluate(&bound, host)?;
        crate::put(host, table)?;
    } else {
        rewrite::table(host, &table, table.clone(), Some((position, value)))?;
    }
    family::columns::hand_down(host, oid, position)
}

fn add_column(host: &mut dyn Host, mut table: Table, definition: &ColumnDefinition, if_not_exists: bool) -> Result<()> {
    let (name, position, oid) = (definition.name.name, table.columns.len(), table.oid);
    if table.column_named(name).is_some() {
        let taken = error!(DUPLICATE_COLUMN, "column \"{name}\" of relation \"{}\" already exists", table.name);
        return crate::skip_if(host, if_not_exists, taken);
    }
    table.columns.push(column::bare(host, &table.name, definition)?);
    column::check_all(&table.columns, true)?;
    let is_counted = column::complete(host, &mut table, position, definition)?;
    fill_new_column(host, table)?;
    let mut table = crate::table_copy(host, oid);
    for written in constraint::in_creation_order(definition.constraints.iter().collect()) {
        constraint::add(host, &mut table, &written, Contents::Unknown)?;
    }
    constraint::forbid_nulls(host, &mut table, is_counted.then_some(position).as_slice(), None, Contents::Empty)?;
    crate::put(host, table)
}

fn drop_member(
    host: &mut dyn Host,
    table: &Table,
    member: Member,
    if_exists: bool,
    cascade: bool,
    copies: &[Address],
) -> Result<()> {
    let found = match member {
        Member::Column(name) => find::column(table, name).map(|position| Address::column(table.oid, position)),
        Member::Trigger(_) | Member::Policy(_) => unreachable!("those have commands of their own"),
        Member::Constraint(name) => find::constraint(table, name).and_then(|found| {
            if let ConstraintKind::NotNull { column } = found.kind {
                constraint::require_nullable(host, table, column)?;
            }
            Ok(Address::constraint(table.oid, found.oid))
        }),
    };
    match found {
        Ok(address) => drop::remove(host, &[&[address], copies].concat(), cascade),
        Err(error) if [SqlState::UNDEFINED_COLUMN, SqlState::UNDEFINED_OBJECT].contains(&error.code) => {
            crate::skip_if(host, if_exists, error)
        }
        Err(error) => Err(error),
    }
}
