//! The triggers and foreign keys that a write sets off, and what a trigger can name: OLD, NEW and transition tables.

use std::sync::Arc;

use base::{Oid, Result, error};
use catalog::{
    Column, Constraint, Deferral, Event, ForeignKey, Generated, ReferentialAction, RoutineBody, Sql, Table, Timing,
    Trigger, TriggerEnabled,
};
use ir::{
    Assignments, Change, ComputedColumn, Expr, ExprKind, FromItem, Hook, Hooks, MergeAction, TableFunction,
    TableFunctions, TableRef, TriggerEvent, TriggerEventKind,
};
use syntax::ast::{self, QualifiedName, SourceExpr};
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::query::group::columns_read;
use crate::write::trigger_fields::unused_columns;
use crate::{Binder, Host, Operand};

/// PostgreSQL enforces foreign keys with triggers of about this name, which places them among those of users.
const FOREIGN_KEYS_NAME: &str = "RI_ConstraintTrigger";

/// One event of a write (INSERT, UPDATE or DELETE), with the rows that its hooks can read.
struct WriteEvent<'a> {
    event: Event,
    old: &'a TableRef,
    new: &'a TableRef,
    /// In an update, the columns that it assigns.
    assigned: Vec<usize>,
}

impl WriteEvent<'_> {
    fn hook(&self, kind: TriggerEventKind, arguments: Vec<Expr>) -> Hook {
        let trigger_event = TriggerEvent {
            table: self.old.table.oid,
            event: self.event,
            kind,
            trigger: Oid(0),
            constraint: Oid(0),
            source_hash: 0,
        };
        Hook {
            trigger_event,
            deferral: Deferral::NotDeferrable,
            condition: None,
            changes: Vec::new(),
            arguments,
            withheld: Vec::new(),
        }
    }

    fn assigns_any(&self, columns: &[usize]) -> bool {
        self.event != Event::Update || columns.iter().any(|column| self.assigned.contains(column))
    }
}

/// Each event, with the assignments of all the statement's updates.
fn events_of(change: &Change) -> Vec<(Event, Vec<&Assignments>)> {
    let mut inserts = false;
    let mut updates = Vec::new();
    let mut deletes = false;
    match change {
        Change::Insert { on_conflict, .. } => {
            inserts = true;
            updates.extend(on_conflict.iter().flat_map(|clause| &clause.update).map(|update| &update.values));
        }
        Change::Update { values, .. } => updates.push(values),
        Change::Delete { .. } => deletes = true,
        Change::Merge(merge) => {
            for arm in &merge.arms {
                match &arm.action {
                    MergeAction::Nothing => {}
                    MergeAction::Insert(_) => inserts = true,
                    MergeAction::Update(values) => updates.push(values),
                    MergeAction::Delete => deletes = true,
                }
            }
        }
    }
    let mut events = Vec::new();
    if inserts {
        events.push((Event::Insert, Vec::new()));
    }
    if !updates.is_empty() {
        events.push((Event::Update, updates));
    }
    if deletes {
        events.push((Event::Delete, Vec::new()));
    }
    events
}

/// The columns that the updates assign. A generated column counts only if what it is computed from may change.
fn assigned_columns(table: &Table, updates: &[&Assignments]) -> Vec<usize> {
    let given = Vec::from_iter(updates.iter().flat_map(|update| &update.values).map(|&(position, _)| position));
    let may_change = |&position: &usize| match &table.columns[position] {
        column @ Column { default: Some(sql), .. } if column.is_generated() => {
            table.has_row_triggers(Timing::Before, Event::Update)
                || sql.columns_of(table.oid).any(|read| given.contains(&read))
        }
        _ => true,
    };
    given.iter().copied().filter(may_change).collect()
}

/// Checks the WHEN of a trigger whose other parts are complete, and gives what the catalog keeps of it.
pub fn stored_trigger_condition(
    host: &mut dyn Host,
    condition: SourceExpr,
    table: &Table,
    trigger: &Trigger,
) -> Result<Arc<Sql>> {
    let (mut binder, old) = Binder::with_row(host, table);
    let new = binder.columns.add_table(Arc::clone(&old.table), "new");
    let (bound, sql) =
        binder.recording(condition.text, |binder| binder.trigger_condition(condition.expr, &old, &new))?;
    let read = columns_read(&bound)?;
    let reads = |row: &TableRef| read.iter().any(|id| row.columns.contains(id) || row.system_column(*id).is_some());
    let is_early = |id: &ir::ColumnId| {
        new.columns.binary_search(id).map_or(new.system_column(*id).is_some(), |at| table.columns[at].is_generated())
    };
    let problem = if !trigger.for_each_row && (reads(&old) || reads(&new)) {
        "statement trigger's WHEN condition cannot reference column values"
    } else if trigger.events.contains(&Event::Insert) && reads(&old) {
        "INSERT trigger's WHEN condition cannot reference OLD values"
    } else if trigger.events.contains(&Event::Delete) && reads(&new) {
        "DELETE trigger's WHEN condition cannot reference NEW values"
    } else if trigger.timing == Timing::Before && read.iter().any(is_early) {
        "BEFORE trigger's WHEN condition cannot reference NEW system or generated columns"
    } else {
        return Ok(sql);
    };
    Err(error!(INVALID_OBJECT_DEFINITION, "{problem}").at(condition.offset))
}

/// A trigger's WHEN, over two mentions of its table: the old row and the new.
pub fn bind_trigger_condition(
    host: &mut dyn Host,
    table: &Table,
    condition: &Arc<Sql>,
) -> Result<(ir::Columns, [TableRef; 2], Expr)> {
    let mut binder = Binder::new(host);
    let [old, new] = ["old", "new"].map(|alias| binder.columns.add_table(Arc::new(table.clone()), alias));
    let bound = binder.stored(condition, |binder, condition| binder.trigger_condition(condition, &old, &new))?;
    Ok((binder.columns, [old, new], bound))
}

/// Whether `session_replication_role` lets such a trigger fire.
pub fn trigger_fires(env: &dyn types::Env, firing: TriggerEnabled) -> bool {
    let is_replica = env.setting("session_replication_role").as_deref() == Some("replica");
    firing == TriggerEnabled::Always
        || firing == if is_replica { TriggerEnabled::Replica } else { TriggerEnabled::Origin }
}

impl Binder<'_> {
    pub(crate) fn hooks(&mut self, old: &TableRef, new: &TableRef, change: &Change) -> Result<Vec<Hooks>> {
        let mut all = Vec::new();
        for (event, updates) in events_of(change) {
            self.note_write(event, None);
            let assigned = assigned_columns(&old.table, &updates);
            let hooks = self.hooks_on(&WriteEvent { event, old, new, assigned })?;
            if !hooks.is_empty() {
                all.push(hooks);
            }
        }
        Ok(all)
    }

    fn hooks_on(&mut self, on: &WriteEvent) -> Result<Hooks> {
        let (table, event) = (&on.old.table, on.event);
        let early = if table.view().is_some() { Timing::InsteadOf } else { Timing::Before };
        let mut generated = Vec::new();
        if event != Event::Delete && on.old.table_oid.is_none() && table.has_row_triggers(Timing::Before, event) {
            for (position, _) in table.live_columns().filter(|(_, column)| column.is_generated()) {
                generated.push(ComputedColumn {
                    id: on.new.columns[position],
                    expr: self.value_to_store(on.new, position)?,
                });
            }
        }
        let mut after_row = self.triggers(on, Timing::After, true)?;
        let is_before_keys =
            |hook: &Hook| table.trigger(hook.trigger_event.trigger).is_some_and(|it| *it.name < *FOREIGN_KEYS_NAME);
        let place = after_row.partition_point(is_before_keys);
        after_row.splice(place..place, self.foreign_key_hooks(on));
        after_row.splice(..0, self.transition_hook(on)?);
        Ok(Hooks {
            event,
            before_statement: self.triggers(on, Timing::Before, false)?,
            before_row: self.triggers(on, early, true)?,
            generated,
            after_row,
            after_statement: self.triggers(on, Timing::After, false)?,
        })
    }

    fn triggers(&mut self, on: &WriteEvent, timing: Timing, for_each_row: bool) -> Result<Vec<Hook>> {
        let (table, mut hooks) = (&on.old.table, Vec::new());
        if for_each_row && on.old.table_oid.is_some() {
            // The child table that has the row fires its own row triggers.
            return Ok(hooks);
        }
        for trigger in table.triggers_on(timing, on.event).filter(|trigger| trigger.for_each_row == for_each_row) {
            if !trigger_fires(self.host, trigger.firing)
                || !(trigger.columns.is_empty() || on.assigns_any(&trigger.columns))
            {
                continue;
            }
            let mut hook = match for_each_row {
                true => self.row_trigger_hook(on, trigger)?,
                false => on.hook(TriggerEventKind::StatementTrigger, Vec::new()),
            };
            hook.trigger_event.trigger = trigger.oid;
            if let Some(constraint) = trigger.constraint.and_then(|oid| table.constraint(oid)) {
                (hook.trigger_event.constraint, hook.deferral) = (constraint.oid, constraint.deferral);
            }
            let bind = |sql| self.stored(sql, |binder, condition| binder.trigger_condition(condition, on.old, on.new));
            hooks.push(Hook { condition: trigger.condition.as_ref().map(bind).transpose()?, ..hook });
        }
        Ok(hooks)
    }

    fn row_trigger_hook(&mut self, on: &WriteEvent, trigger: &Trigger) -> Result<Hook> {
        let table = &on.old.table;
        let tree = table.tree().and_then(|id| self.host.txn().engine().tree(id).ok());
        let (mut withheld, mut source_hash) = (Vec::new(), 0);
        // A constraint trigger may be deferred, and its function replaced before it fires.
        if tree.is_some_and(|tree| tree.may_have_large_values())
            && trigger.constraint.is_none()
            && let Some(routine) = self.host.catalog().routine(trigger.function)
            && let RoutineBody::Procedural(source) = &routine.body
        {
            withheld = unused_columns(table, source, trigger.timing, on.event);
            source_hash = if withheld.is_empty() { 0 } else { routine.source_hash() };
        }
        let mut hook = on.hook(TriggerEventKind::RowTrigger, self.old_and_new(on, [true, true], &withheld)?);
        (hook.withheld, hook.trigger_event.source_hash) = (withheld, source_hash);
        Ok(hook)
    }

    fn transition_hook(&self, on: &WriteEvent) -> Result<Option<Hook>> {
        let triggers = || on.old.table.triggers_on(Timing::After, on.event);
        let wanted = [triggers().any(|it| it.old_table.is_some()), triggers().any(|it| it.new_table.is_some())];
        wanted
            .contains(&true)
            .then(|| Ok(on.hook(TriggerEventKind::CaptureTransition, self.old_and_new(on, wanted, &[])?)))
            .transpose()
    }

    /// Each row as one value, or NULL if the event has none or it is not wanted.
    fn old_and_new(&self, on: &WriteEvent, wanted: [bool; 2], withheld: &[usize]) -> Result<Vec<Expr>> {
        let ty = on.old.table.ty()?;
        let rows = [(on.old, wanted[0] && on.event != Event::Insert), (on.new, wanted[1] && on.event != Event::Delete)];
        let value = |(row, exists): (&TableRef, bool)| {
            let fields = row.table.live_columns().map(|(position, column)| match column.generated {
                // A trigger is shown the row as PostgreSQL stores it.
                Some(Generated::Expression { is_virtual: true }) => Expr::null(column.ty),
                _ if withheld.contains(&position) => Expr::null(column.ty),
                _ => self.columns.read(row.columns[position]),
            });
            let record = ExprKind::Relabel(Box::new(Expr::new(ExprKind::Row(fields.collect()), ty)));
            if exists { Expr::new(record, ty) } else { Expr::null(ty) }
        };
        Ok(rows.map(value).to_vec())
    }

    /// The actions of the keys that refer to the table come before the checks of its own.
    fn foreign_key_hooks(&mut self, on: &WriteEvent) -> Vec<Hook> {
        let (catalog, table) = (self.host.catalog().clone(), &on.old.table);
        let applies = |constraint: &Constraint, columns: &[usize]| {
            constraint.is_enforced()
                && !table.suspended.contains(&constraint.oid)
                && (on.assigns_any(columns) || table.has_row_triggers(Timing::Before, on.event))
                && trigger_fires(self.host, TriggerEnabled::Origin)
        };
        // A hierarchy leaves foreign keys to its child tables, except for the actions on a row that an update moves between
        // them.
        let (is_hierarchy, mut hooks) = (on.old.table_oid.is_some(), Vec::new());
        if on.event == Event::Update || (on.event == Event::Delete && !is_hierarchy) {
            for (_, constraint, key) in catalog.references_to_rows(table) {
                let columns = catalog
                    .table(key.parent)
                    .map_or_else(Vec::new, |parent| table.inherited(parent, &key.parent_columns));
                if applies(constraint, &columns) {
                    hooks.push(self.action_hook(on, constraint, key, &columns));
                }
            }
            hooks.sort_by_key(|hook| hook.trigger_event.constraint);
        }
        let own = table
            .foreign_keys()
            .filter(|(it, key)| !is_hierarchy && on.event != Event::Delete && applies(it, &key.columns));
        hooks.extend(own.map(|(constraint, key)| self.check_hook(on, constraint, key)));
        hooks
    }

    fn key_of(&self, row: &TableRef, columns: &[usize]) -> Vec<Expr> {
        columns.iter().map(|&position| self.columns.read(row.columns[position])).collect()
    }

    /// A hook for the key in `columns` of `row`, if that has no NULL and an update has changed it.
    fn key_hook(
        &self,
        on: &WriteEvent,
        kind: TriggerEventKind,
        constraint: &Constraint,
        row: &TableRef,
        columns: &[usize],
    ) -> Hook {
        let mut hook = on.hook(kind, self.key_of(row, columns));
        (hook.trigger_event.constraint, hook.deferral) = (constraint.oid, constraint.deferral);
        hook.condition =
            Expr::conjunction(hook.arguments.iter().map(|value| value.clone().is_null().negated()).collect());
        if on.event == Event::Update {
            hook.changes =
                self.key_of(on.old, columns).into_iter().zip(self.key_of(on.new, columns)).map(Into::into).collect();
        }
        hook
    }

    fn action_hook(&self, on: &WriteEvent, constraint: &Constraint, key: &ForeignKey, columns: &[usize]) -> Hook {
        let mut hook = self.key_hook(on, TriggerEventKind::ReferentialAction, constraint, on.old, columns);
        if on.event == Event::Update {
            hook.arguments.extend(self.key_of(on.new, columns));
        }
        if (if on.event == Event::Update { key.on_update } else { key.on_delete }) != ReferentialAction::NoAction {
            hook.deferral = Deferral::NotDeferrable;
        }
        hook
    }

    fn check_hook(&self, on: &WriteEvent, constraint: &Constraint, key: &ForeignKey) -> Hook {
        let mut hook = self.key_hook(on, TriggerEventKind::CheckForeignKey, constraint, on.new, &key.columns);
        if let (Some(Expr { kind, .. }), true) = (&mut hook.condition, key.match_full)
            && let ExprKind::And(parts) = kind
        {
            *kind = ExprKind::Or(std::mem::take(parts));
        }
        hook.arguments.insert(0, self.columns.read(on.new.row_id));
        hook
    }

    fn trigger_condition(&mut self, condition: &ast::Expr, old: &TableRef, new: &TableRef) -> Result<Expr> {
        self.name_of_own_table(&old.table);
        self.in_level(|binder| {
            for (row, name) in [(old, "old"), (new, "new")] {
                let relation =
                    binder.as_recorded(&row.table, Relation { name: Some(name.to_owned()), ..Relation::of_table(row) });
                binder.add_relation(relation, None)?;
            }
            binder.in_clause(Clause::TriggerCondition, |binder| binder.condition("WHEN", condition))
        })
    }

    /// Brings a transition table into sight, if the statement is in a trigger that has one of that name.
    pub(crate) fn transition_table(&mut self, written: &ast::TableRef) -> Result<Option<FromItem>> {
        let Some(&TransitionTable { row_type, is_new, .. }) = self.find_transition(&written.name) else {
            return Ok(None);
        };
        let args = [Expr::null(row_type), Expr::bool(is_new)].map(|expr| Operand { expr, offset: 0 }).to_vec();
        let call = self.function(&QualifiedName::builtin("trunkline_transition_rows", 0), args)?.into_expr();
        let fields = row_type.fields().unwrap_or_default();
        let ids: Vec<_> = fields.iter().map(|field| self.columns.add(field.name, field.ty)).collect();
        let named = |&id| NamedColumn::of(&self.columns, id);
        let (columns, alias) = (ids.iter().map(named).collect(), written.name.name.to_owned());
        self.add_relation(
            Relation { name: Some(alias.clone()), columns, ..Relation::default() },
            written.alias.as_ref(),
        )?;
        let calls = vec![TableFunction { call, columns: ids, expands: true }];
        Ok(Some(FromItem::Functions(TableFunctions { calls, ordinality: None, alias })))
    }

    pub(crate) fn find_transition(&self, name: &QualifiedName) -> Option<&TransitionTable> {
        if name.schema.is_some() || !self.open_views.is_empty() {
            return None;
        }
        let transitions = &self.variables.as_ref()?.transitions;
        transitions.iter().find(|transition| transition.name == name.name)
    }
}

/// A transition table, as the statements of a trigger's function see it.
#[derive(Clone, Debug)]
pub struct TransitionTable {
    name: String,
    row_type: Type,
    is_new: bool,
}

impl TransitionTable {
    pub fn all_of(trigger: &Trigger, table: &Table) -> Result<Vec<TransitionTable>> {
        let row_type = table.ty()?;
        let named = [(&trigger.old_table, false), (&trigger.new_table, true)].into_iter();
        Ok(named.filter_map(|(name, is_new)| Some(TransitionTable { name: name.clone()?, row_type, is_new })).collect())
    }
}
