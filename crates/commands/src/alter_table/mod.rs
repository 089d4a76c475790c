//! ALTER TABLE, and the forms that views, sequences and indexes share with it.
//!
//! The actions of a statement run in [passes](Pass), as in PostgreSQL, and within a pass as they are written. Each finds
//! the relation as the one before left it in the catalog. None of them touches a row: [`RewritePlan`] rewrites each table at
//! most once, and tests the constraints at the end.

pub mod alter_column;
pub mod retype;
pub mod rewrite_plan;

use base::{Oid, Result, SqlState, bail, error};
use catalog::{
    Address, CatalogAccess, ConstraintKind, Index, Object, Persistence, RelationKind, ReplicaIdentity, Table,
};
use storage::LockMode;
use syntax::ast::{
    self, AlterAction, ColumnChange, ColumnDefinition, ColumnOption, Constraint, ConstraintKind as Written,
    KeyConstraint, ObjectKind, ObjectName, QualifiedName, SequenceOption, TableMember,
};

use crate::cluster::tablespace;
use crate::constraint::ExistingRows;
use crate::object::{alter, drop, find, options};
use crate::table::{column, online, rewrite, sequence, trigger};
use crate::{Host, constraint, inheritance};
use rewrite_plan::RewritePlan;

/// The passes, in the order in which they run. What is dropped makes room for what is added, and a constraint may need a new
/// column, or a key that the same statement adds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    Drop,
    AlterType,
    AddColumn,
    SetExpression,
    /// SET TABLESPACE, SET LOGGED and SET UNLOGGED. The rewrite follows.
    Move,
    NotNull,
    AdoptIndex,
    AddIndex,
    /// Checks, foreign keys, defaults and identities.
    AddConstraint,
    Other,
}

fn pass_of(action: &AlterAction) -> Pass {
    match action {
        AlterAction::Drop { .. } => Pass::Drop,
        AlterAction::AlterColumn(_, change) => match change {
            ColumnChange::SetDefault(None)
            | ColumnChange::SetNotNull(false)
            | ColumnChange::DropExpression { .. }
            | ColumnChange::DropIdentity { .. } => Pass::Drop,
            ColumnChange::SetType { .. } => Pass::AlterType,
            ColumnChange::SetExpression(_) => Pass::SetExpression,
            ColumnChange::SetNotNull(true) => Pass::NotNull,
            ColumnChange::SetDefault(Some(_)) | ColumnChange::AddIdentity(_) => Pass::AddConstraint,
            ColumnChange::AlterIdentity { .. } | ColumnChange::Tune(_) => Pass::Other,
        },
        AlterAction::AddColumn { .. } => Pass::AddColumn,
        AlterAction::SetTablespace(_) | AlterAction::SetLogged(_) => Pass::Move,
        AlterAction::AddConstraint(constraint) => match constraint.kind {
            Written::NotNull(_) => Pass::NotNull,
            Written::Key(KeyConstraint { index: Some(_), .. }) => Pass::AdoptIndex,
            Written::Key(_) | Written::Exclusion(..) => Pass::AddIndex,
            _ => Pass::AddConstraint,
        },
        _ => Pass::Other,
    }
}

pub fn run(
    host: &mut dyn Host,
    kind: ObjectKind,
    name: QualifiedName,
    if_exists: bool,
    only: bool,
    actions: &[AlterAction],
) -> Result<()> {
    let mode = actions.iter().map(lock_for).max_by_key(|&mode| mode as u8).unwrap_or(LockMode::Alter);
    let is_online = mode == LockMode::Alter && may_be_online(host, &name, actions);
    let mode = if is_online { online::COPYING_LOCK } else { mode };
    let found = alter::open(host, &ObjectName::new(kind, name), false, mode);
    let Some(object) = find::optional(host, found, if_exists)? else { return Ok(()) };
    crate::require_unused(host, &object)?;
    let Object::Table(table) = object else {
        let (catalog, txn) = host.catalog_txn();
        let table = catalog.current().index(object.oid()).map(|index| index.table);
        // The name meant a table when it was looked at with no lock.
        if let (true, Some(table)) = (is_online, table) {
            catalog.lock_object(txn, table, LockMode::Alter)?;
        }
        for action in actions {
            let index = Index::clone(host.catalog().index(object.oid()).expect("its table is locked"));
            alter_index(host, index, action)?;
        }
        return Ok(());
    };
    let tables = if actions.iter().any(recurses_to_children) {
        inheritance::lock(host, table.oid, mode)?
    } else {
        vec![table.clone()]
    };
    for member in &tables {
        if member.oid != table.oid && crate::table::temporary::is_of_another_session(host, member) {
            bail!(FEATURE_NOT_SUPPORTED, "cannot alter temporary tables of other sessions");
        }
        if !matches!(actions, [AlterAction::Rename(..)]) {
            crate::require_no_pending_events(host, member, "ALTER TABLE")?;
        }
        crate::require_unused(host, &Object::Table(member.clone()))?;
    }
    refuse_repeats(actions)?;
    let is_plain_table = table.tree().is_some() && table.materialized.is_none();
    let perform = |host: &mut dyn Host, action: &AlterAction| match is_plain_table {
        true => inheritance::alter::run(host, table.oid, action, only),
        false => alter_table(host, table.oid, action, &[]),
    };

    let (mut plan, mut actions) = (RewritePlan::new(tables, is_online), actions.to_vec());
    actions.sort_by_key(pass_of);
    let later = actions.split_off(actions.partition_point(|action| pass_of(action) <= Pass::Move));
    let of_pass = |pass| actions.iter().filter(move |action| pass_of(action) == pass);
    for action in of_pass(Pass::AlterType) {
        match action {
            &AlterAction::AlterColumn(name, ColumnChange::SetType { ref to, collation, using }) if is_plain_table => {
                if using.is_some() && table.columns[find::column(&table, name)?].is_generated() {
                    bail!(INVALID_COLUMN_DEFINITION, "cannot specify USING when altering type of generated column");
                }
                // As in PostgreSQL, what is wrong with the type is reported before what is wrong with ONLY.
                inheritance::alter::require_consistent(host.catalog(), &table, action, false)?;
                plan.plan_conversion(host, name, to, collation, using)?;
                inheritance::alter::require_consistent(host.catalog(), &table, action, only)?;
            }
            _ => return Err(not_for(&table.name)),
        }
    }
    of_pass(Pass::Drop).try_for_each(|action| perform(host, action))?;
    plan.change_types(host)?;
    // The constraints of a new column are added in their own passes, before those that are written as actions.
    let mut pending = Vec::new();
    for action in of_pass(Pass::AddColumn) {
        if let AlterAction::AddColumn { definition, .. } = action
            && crate::table_copy(host, table.oid).column_named(definition.name.name).is_none()
        {
            pending.extend(constraints_of(definition));
        }
        perform(host, action)?;
    }
    of_pass(Pass::SetExpression).chain(of_pass(Pass::Move)).try_for_each(|action| perform(host, action))?;
    plan.rewrite(host)?;
    pending.extend(later);
    pending.sort_by_key(pass_of);
    pending.iter().try_for_each(|action| perform(host, action))?;
    plan.validate(host)
}

/// Whether the statement may have to rewrite a table, and could let writers go on meanwhile.
fn may_be_online(host: &mut dyn Host, name: &QualifiedName, actions: &[AlterAction]) -> bool {
    let may_rewrite = |action: &AlterAction| match action {
        AlterAction::SetTablespace(_) => true,
        _ => (Pass::AlterType..=Pass::SetExpression).contains(&pass_of(action)),
    };
    // These take their strong locks before the rewrite, on the table or on its sequences.
    let locks_early = |action: &AlterAction| match action {
        AlterAction::AlterColumn(_, ColumnChange::SetDefault(None)) => false,
        _ => pass_of(action) == Pass::Drop || matches!(action, AlterAction::SetLogged(_)),
    };
    actions.iter().any(may_rewrite)
        && !actions.iter().any(locks_early)
        && find::peek_relation(host, name).is_some_and(|table| online::is_worthwhile(host, table.oid()))
}

/// The actions that give a new column its constraints.
fn constraints_of<'a>(definition: &ColumnDefinition<'a>) -> Vec<AlterAction<'a>> {
    let written = constraint::in_creation_order(definition.constraints.iter().collect());
    let mut actions: Vec<_> = written.into_iter().map(AlterAction::AddConstraint).collect();
    let is_identity = definition.constraints.iter().any(|it| matches!(it.kind, Written::Identity(_)));
    if is_identity || column::serial_type(&definition.type_name).is_some() {
        actions.push(AlterAction::AlterColumn(definition.name.name, ColumnChange::SetNotNull(true)));
    }
    actions
}

fn refuse_repeats(actions: &[AlterAction]) -> Result<()> {
    if actions.iter().filter(|action| matches!(action, AlterAction::SetTablespace(_))).count() > 1 {
        bail!(SYNTAX_ERROR, "cannot have multiple SET TABLESPACE subcommands");
    }
    Ok(())
}

fn recurses_to_children(action: &AlterAction) -> bool {
    matches!(
        action,
        AlterAction::AddColumn { .. }
            | AlterAction::AlterColumn(..)
            | AlterAction::AddConstraint(_)
            | AlterAction::AlterConstraint(..)
            | AlterAction::ValidateConstraint(_)
            | AlterAction::SetFiring(..)
            | AlterAction::Drop { .. }
            | AlterAction::Rename(..)
            | AlterAction::Inherit(_)
            | AlterAction::NoInherit(_)
    )
}

/// PostgreSQL's lock levels, except that readers go on. Each of these modes keeps out all the others, so no two transactions change one table at once.
fn lock_for(action: &AlterAction) -> LockMode {
    match action {
        AlterAction::AlterColumn(
            _,
            ColumnChange::Tune(
                ColumnOption::Statistics(_) | ColumnOption::SetOptions(_) | ColumnOption::ResetOptions(_),
            ),
        )
        | AlterAction::ValidateConstraint(_)
        | AlterAction::ClusterOn(_)
        | AlterAction::Attach(..)
        | AlterAction::Detach(_, ast::DetachMode::Concurrently | ast::DetachMode::Finalize) => {
            LockMode::ShareUpdateExclusive
        }
        AlterAction::SetOptions(given) | AlterAction::ResetOptions(given)
            if !given.iter().any(|option| options::EXCLUSIVE.contains(&option.name.name)) =>
        {
            LockMode::ShareUpdateExclusive
        }
        AlterAction::AddConstraint(Constraint { kind: Written::ForeignKey(_), .. }) | AlterAction::SetFiring(..) => {
            LockMode::ShareRowExclusive
        }
        // A reader of the parent would otherwise lose rows in mid-transaction.
        AlterAction::Detach(..) | AlterAction::NoInherit(_) => LockMode::AccessExclusive,
        _ => LockMode::Alter,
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
        AlterAction::Attach(ref name, None) => return inheritance::partition::attach_index(host, &index, name),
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
        (AlterAction::SetLogged(logged), RelationKind::Sequence(_)) => {
            return sequence::change(host, oid, &[SequenceOption::Logged(logged)]);
        }
        (_, RelationKind::Sequence(_)) => return Err(not_for(&table.name)),
        (AlterAction::AlterColumn(name, ref change), _) => return alter_column::run(host, table, name, change, copies),
        (AlterAction::Rename(TableMember::Column(old), new), _) => {
            let position = find::column(&table, old)?;
            new.clone_into(&mut table.columns[position].name);
            column::check_all(&table.columns, table.tree().is_some())?;
        }
        (AlterAction::SetOptions(given), RelationKind::View(_)) => {
            options::set(&mut table.options, given, options::FOR_VIEWS)?;
            binder::check_view_options(host, &table)?;
        }
        (AlterAction::SetOptions(given), _) => options::set(&mut table.options, given, options::FOR_TABLES)?,
        (AlterAction::ResetOptions(given), _) => options::reset(&mut table.options, given)?,
        (_, RelationKind::View(_)) => return Err(not_for(&table.name)),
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
        (AlterAction::AddConstraint(ref written), _) => {
            constraint::add(host, &mut table, written, ExistingRows::TestedLater)?
        }
        (AlterAction::ValidateConstraint(name), _) => crate::constraint::validation::mark_valid(&mut table, name)?,
        (AlterAction::Drop { member, if_exists, cascade }, _) => {
            return drop_member(host, &table, member, if_exists, cascade, copies);
        }
        (AlterAction::Rename(TableMember::Constraint(old), new), _) => {
            if let Some(index) =
                find::constraint(&table, old)?.index().and_then(|index| host.catalog().object(index).cloned())
            {
                return alter::rename(host, index, new);
            }
            constraint::require_unused_name(&table, new)?;
            for it in table.constraints.iter_mut().filter(|it| it.name == old) {
                new.clone_into(&mut it.name);
            }
        }
        (AlterAction::SetTablespace(to), _) => table.tablespace = tablespace::choose(host, Some(to))?,
        (AlterAction::SetLogged(logged), _) => set_logged(host, &mut table, logged)?,
        (AlterAction::AlterConstraint(name, attributes), _) => constraint::alter(host, &mut table, name, attributes)?,
        (AlterAction::SetFiring(which, firing), _) => trigger::set_firing(host, &mut table, which, firing, false)?,
        (AlterAction::EnableRowSecurity(is_on), _) => table.security.is_enabled = is_on,
        (AlterAction::ForceRowSecurity(is_on), _) => table.security.is_forced = is_on,
        (
            AlterAction::Attach(..) | AlterAction::Detach(..) | AlterAction::Inherit(_) | AlterAction::NoInherit(_),
            _,
        ) => return Err(not_for(&table.name)),
        (AlterAction::SetReplicaIdentity(written), _) => {
            table.replica_identity = replica_identity(host, &table, written)?
        }
        (AlterAction::ClusterOn(name), _) => {
            table.clustered_on =
                name.map(|name| whole_index(host, &table, name, "cluster on").map(|it| it.oid)).transpose()?
        }
        (AlterAction::SetAccessMethod(method), _) => crate::table::require_method(method)?,
        (AlterAction::Rename(TableMember::Trigger(_) | TableMember::Policy(_), _), _) => {
            unreachable!("those have commands of their own")
        }
        (AlterAction::Nothing, _) => {}
    }
    crate::put(host, table)
}

/// Finds an index by its name, and fails unless it has an entry for every row.
pub fn whole_index<'h>(host: &'h dyn CatalogAccess, table: &Table, name: &str, verb: &str) -> Result<&'h Index> {
    match host.catalog().named(catalog::NameSpace::Relations(table.schema), name) {
        Some(Object::Index(index)) if index.table == table.oid && index.predicate.is_none() => Ok(index),
        Some(Object::Index(index)) if index.table == table.oid => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot {verb} partial index \"{name}\"")
        }
        Some(_) => bail!(WRONG_OBJECT_TYPE, "\"{name}\" is not an index for table \"{}\"", table.name),
        None => bail!(UNDEFINED_OBJECT, "index \"{name}\" for table \"{}\" does not exist", table.name),
    }
}

fn replica_identity(host: &dyn CatalogAccess, table: &Table, written: ast::ReplicaIdentity) -> Result<ReplicaIdentity> {
    let index = match written {
        ast::ReplicaIdentity::Default => return Ok(ReplicaIdentity::Default),
        ast::ReplicaIdentity::Nothing => return Ok(ReplicaIdentity::Nothing),
        ast::ReplicaIdentity::Full => return Ok(ReplicaIdentity::Full),
        ast::ReplicaIdentity::Index(name) => whole_index(host, table, name, "use")?,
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

fn set_logged(host: &mut dyn binder::Host, table: &mut Table, logged: bool) -> Result<()> {
    let persistence = if logged { Persistence::Permanent } else { Persistence::Unlogged };
    if persistence == table.persistence {
        return Ok(());
    }
    // A foreign key to a partitioned table refers to each of its partitions.
    let catalog = host.catalog();
    let name = &table.name;
    for (_, key) in table.foreign_keys() {
        let is_referenced =
            |parent: &Table| parent.oid != table.oid && (parent.oid == key.parent || parent.bound.is_some());
        let parents = catalog.with_descendants(key.parent);
        if logged && let Some(parent) = parents.iter().find(|it| is_referenced(it) && it.persistence != persistence) {
            bail!(
                INVALID_TABLE_DEFINITION,
                "could not change table \"{name}\" to logged because it references unlogged table \"{}\"",
                parent.name
            );
        }
    }
    for (child, ..) in catalog.references_to_rows(table) {
        if !logged && child.oid != table.oid && child.persistence == Persistence::Permanent {
            bail!(
                INVALID_TABLE_DEFINITION,
                "could not change table \"{name}\" to unlogged because it references logged table \"{}\"",
                child.name
            );
        }
    }
    for oid in Vec::from_iter(catalog.sequences_of(table.oid).map(|(_, sequence)| sequence.oid)) {
        sequence::change(host, oid, &[SequenceOption::Logged(logged)])?;
    }
    table.persistence = persistence;
    Ok(())
}

fn add_column(host: &mut dyn Host, mut table: Table, definition: &ColumnDefinition, if_not_exists: bool) -> Result<()> {
    let (name, position, oid) = (definition.name.name, table.columns.len(), table.oid);
    if table.column_named(name).is_some() {
        let taken = error!(DUPLICATE_COLUMN, "column \"{name}\" of relation \"{}\" already exists", table.name);
        return crate::skip_if(host, if_not_exists, taken);
    }
    table.columns.push(column::bare(host, &table.name, definition)?);
    column::check_all(&table.columns, true)?;
    column::complete(host, &mut table, position, definition)?;
    column::forget_null_default(host, &mut table.columns[position])?;
    crate::put(host, table)?;
    inheritance::columns::propagate(host, oid, position)
}

fn drop_member(
    host: &mut dyn Host,
    table: &Table,
    member: TableMember,
    if_exists: bool,
    cascade: bool,
    copies: &[Address],
) -> Result<()> {
    let found = match member {
        TableMember::Column(name) => find::column(table, name).map(|position| Address::column(table.oid, position)),
        TableMember::Trigger(_) | TableMember::Policy(_) => unreachable!("those have commands of their own"),
        TableMember::Constraint(name) => find::constraint(table, name).and_then(|found| {
            match found.kind {
                ConstraintKind::NotNull { column } if table.columns[column].is_identity() => bail!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "column \"{}\" of relation \"{}\" is an identity column",
                    table.columns[column].name,
                    table.name
                ),
                ConstraintKind::NotNull { column } => constraint::require_nullable(host, table, column)?,
                ConstraintKind::Trigger => bail!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop constraint {name} on table {0} because trigger {name} on table {0} requires it",
                    table.name
                ),
                _ => {}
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
