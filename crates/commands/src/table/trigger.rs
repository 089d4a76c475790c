//! Creates, renames, drops, enables and disables triggers.

use base::{Error, Oid, Result, bail, error};
use catalog::{
    Address, CatalogAccess, ConstraintKind, Event, Object, Privileges, RelationKind, Table, Timing, Trigger,
    TriggerEnabled,
};
use storage::LockMode;
use syntax::ast::{self, CreateTrigger, ObjectKind, ObjectName, TriggerAction, TriggerCommand, TriggerSelector};

use crate::object::{drop, find};
use crate::{Host, constraint, inheritance};

pub fn run(host: &mut dyn Host, &TriggerCommand { name, table, action }: &TriggerCommand) -> Result<()> {
    let mode = if matches!(action, TriggerAction::Create(_)) { LockMode::ShareRowExclusive } else { LockMode::Alter };
    let require_right = |host: &dyn catalog::CatalogAccess, table: &Object| match action {
        TriggerAction::Create(_) => {
            find::refuse_builtin(table).and_then(|()| host.require_privilege(table.oid(), Privileges::TRIGGER))
        }
        _ => find::require_owner(host, table),
    };
    find::check_before_locking(host, &table, require_right)?;
    let found = find::open_table(host, &table, mode).map_err(Error::without_offset);
    let if_exists = action == TriggerAction::Drop { if_exists: true };
    let Some(table) = find::optional(host, found, if_exists)? else { return Ok(()) };
    require_right(host, &Object::Table(table.clone()))?;
    let is_copy = find::trigger(&table, name).is_ok_and(|trigger| trigger.parent.is_some());
    let partitions = if table.is_partitioned() {
        inheritance::lock(host, table.oid, mode).map(|_| inheritance::children(host, table.oid))?
    } else {
        Vec::new()
    };
    let (mut table, mut changed) = (Table::clone(&table), name);
    match action {
        TriggerAction::Create(_) if is_copy => require_unused_name(&table, name)?,
        TriggerAction::Rename(_) if is_copy => {
            bail!(FEATURE_NOT_SUPPORTED, "cannot rename trigger \"{name}\", which is a copy of its parent's")
        }
        TriggerAction::Drop { .. } if is_copy => bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop trigger \"{name}\" because the parent's trigger requires it"
        ),
        TriggerAction::Create(written) => create(host, &mut table, name, written)?,
        TriggerAction::Rename(new) => {
            let oid = find::trigger(&table, name)?.oid;
            require_unused_name(&table, new)?;
            changed = new;
            for it in table.triggers.iter_mut().filter(|it| it.oid == oid) {
                new.clone_into(&mut it.name);
            }
        }
        TriggerAction::Drop { .. } => {
            let found = find::trigger(&table, name).map(|trigger| Address::trigger(table.oid, trigger.oid));
            return find::optional(host, found, if_exists)?.map_or(Ok(()), |it| drop::remove(host, &[it], false));
        }
    }
    table.triggers.sort_by(|a, b| a.name.cmp(&b.name));
    crate::put(host, table.clone())?;
    partitions.into_iter().try_for_each(|partition| {
        inheritance::copies::trigger(host, &table, find::trigger(&table, changed)?, partition)
    })
}

pub fn require_unused_name(table: &Table, name: &str) -> Result<()> {
    if find::trigger(table, name).is_ok() {
        bail!(DUPLICATE_OBJECT, "trigger \"{name}\" for relation \"{}\" already exists", table.name);
    }
    Ok(())
}

fn create(host: &mut dyn binder::Host, table: &mut Table, name: &str, written: &CreateTrigger) -> Result<()> {
    let event = |event: &ast::Event| Event::ALL[*event as usize];
    let mut trigger = Trigger {
        oid: crate::new_oid(host),
        name: name.to_owned(),
        function: Oid(0),
        arguments: written.arguments.iter().map(|&argument| argument.to_owned()).collect(),
        timing: [Timing::Before, Timing::After, Timing::InsteadOf][written.timing as usize],
        events: written.events.iter().map(event).collect(),
        columns: Vec::new(),
        for_each_row: written.for_each_row,
        condition: None,
        old_table: None,
        new_table: None,
        constraint: None,
        from_table: None,
        firing: TriggerEnabled::Origin,
        parent: None,
    };
    trigger.events.sort_unstable();
    require_possible(table, &trigger, written)?;
    name_transitions(table, &mut trigger, written)?;
    trigger.condition =
        written.condition.map(|it| binder::stored_trigger_condition(host, it, table, &trigger)).transpose()?;
    let function = ObjectName { kind: ObjectKind::Function, name: written.function, parameters: Some(&[]) };
    trigger.function = match crate::routine::open(host, &function, LockMode::AccessShare)? {
        Object::Routine(routine) if routine.result == types::Type::TRIGGER => routine.oid,
        _ => bail!(INVALID_OBJECT_DEFINITION, "function {} must return type trigger", written.function),
    };
    host.require_privilege(trigger.function, Privileges::EXECUTE)?;
    for column in written.columns {
        let position = find::column(table, column.name)?;
        if trigger.columns.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{}\" specified more than once", column.name);
        }
        trigger.columns.push(position);
    }
    if let Some(position) =
        table.triggers.iter().position(|old| written.replace && old.name == name && old.constraint.is_none())
    {
        trigger.oid = table.triggers.remove(position).oid;
    }
    require_unused_name(table, name)?;
    if let Some(attributes) = written.constraint {
        let from_table =
            written.from_table.map(|name| binder::open_table(host, &name, LockMode::AccessShare)).transpose()?;
        let added = constraint::attach(host, table, name.to_owned(), ConstraintKind::Trigger)?;
        added.deferral = constraint::deferral(attributes);
        (trigger.constraint, trigger.from_table) = (Some(added.oid), from_table.map(|table| table.oid));
    }
    table.triggers.push(trigger);
    Ok(())
}

fn require_possible(table: &Table, trigger: &Trigger, written: &CreateTrigger) -> Result<()> {
    let (replaces, truncates) = (trigger.timing == Timing::InsteadOf, trigger.events.contains(&Event::Truncate));
    let wrong = |noun, detail| Err(error!(WRONG_OBJECT_TYPE, "\"{}\" is a {noun}", table.name).detail(detail));
    let lack = match table.rows {
        RelationKind::Stored(_) if replaces => return wrong("table", "Tables cannot have INSTEAD OF triggers."),
        RelationKind::View(_) if !replaces && trigger.for_each_row => {
            return wrong("view", "Views cannot have row-level BEFORE or AFTER triggers.");
        }
        RelationKind::View(_) if truncates => return wrong("view", "Views cannot have TRUNCATE triggers."),
        _ if table.materialized.is_some() || (table.view().is_none() && table.tree().is_none()) => {
            bail!(WRONG_OBJECT_TYPE, "relation \"{}\" cannot have triggers", table.name)
        }
        _ if truncates && trigger.for_each_row => "TRUNCATE FOR EACH ROW triggers are not supported",
        _ if replaces && !trigger.for_each_row => "INSTEAD OF triggers must be FOR EACH ROW",
        _ if replaces && written.condition.is_some() => "INSTEAD OF triggers cannot have WHEN conditions",
        _ if replaces && !written.columns.is_empty() => "INSTEAD OF triggers cannot have column lists",
        _ => return Ok(()),
    };
    bail!(FEATURE_NOT_SUPPORTED, "{lack}")
}

fn name_transitions(table: &Table, trigger: &mut Trigger, written: &CreateTrigger) -> Result<()> {
    for &(name, is_new) in written.transitions {
        let (word, without, slot) = match is_new {
            true => ("NEW", Event::Delete, &mut trigger.new_table),
            false => ("OLD", Event::Insert, &mut trigger.old_table),
        };
        if table.view().is_some() {
            bail!(WRONG_OBJECT_TYPE, "triggers on view \"{}\" cannot have transition tables", table.name);
        } else if trigger.for_each_row && (table.is_partitioned() || !table.parents.is_empty()) {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "ROW triggers with transition tables are not supported on partitioned tables or on children"
            );
        } else if trigger.timing != Timing::After {
            bail!(INVALID_OBJECT_DEFINITION, "transition table name can only be specified for an AFTER trigger");
        } else if !matches!(trigger.events[..], [Event::Insert | Event::Update | Event::Delete])
            || !written.columns.is_empty()
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "a trigger with transition tables must be for one of INSERT, UPDATE and DELETE, with no column list"
            );
        } else if trigger.events == [without] {
            bail!(INVALID_OBJECT_DEFINITION, "{word} TABLE cannot be specified for {} triggers", without.keyword());
        } else if slot.replace(name.to_owned()).is_some() {
            bail!(INVALID_OBJECT_DEFINITION, "{word} TABLE cannot be specified multiple times");
        } else if trigger.old_table == trigger.new_table {
            bail!(INVALID_OBJECT_DEFINITION, "OLD TABLE name and NEW TABLE name cannot be the same");
        }
    }
    Ok(())
}

/// ENABLE or DISABLE TRIGGER. With `from_parent`, it applies only to the triggers that a partition has from its parent.
pub fn set_firing(
    host: &dyn CatalogAccess,
    table: &mut Table,
    which: TriggerSelector,
    firing: ast::FiringMode,
    from_parent: bool,
) -> Result<()> {
    let firing = [TriggerEnabled::Origin, TriggerEnabled::Replica, TriggerEnabled::Always, TriggerEnabled::Never]
        [firing as usize];
    let only = if let TriggerSelector::Named(name) = which { Some(name) } else { None };
    if !from_parent && let Some(name) = only {
        find::trigger(table, name)?;
    }
    let is_meant = |it: &&mut Trigger| only.is_none_or(|name| it.name == name) && (!from_parent || it.parent.is_some());
    for it in table.triggers.iter_mut().filter(is_meant) {
        it.firing = firing;
    }
    if which == TriggerSelector::All {
        let has_keys =
            table.foreign_keys().next().is_some() || host.catalog().references_to_rows(table).next().is_some();
        if has_keys && !host.catalog().is_superuser(host.role()) {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied: only a superuser may turn foreign keys off or on");
        }
        let referring = host.catalog().references_to_rows(table).map(|(_, constraint, _)| constraint.oid);
        let keys = Vec::from_iter(table.foreign_keys().map(|(constraint, _)| constraint.oid).chain(referring));
        table.suspended = if firing == TriggerEnabled::Never { keys } else { Vec::new() };
    }
    Ok(())
}
