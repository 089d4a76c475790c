//! The session as each of the capabilities that the crates below it ask for. Every upward call arrives here, or in
//! [`crate::context::env`] and [`crate::context::upcalls`].

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{
    Catalog, CatalogAccess, CatalogTxn, Deferral, Event, Object, Privileges, Table, TransactionAccess, Trigger,
};
use commands::{NestedStatement, Work};
use definitions::Definitions;
use executor::Sink;
use ir::TriggerEvent;
use settings::{Id, SessionSettings, Settings, Sources};
use storage::{Snapshot, Txn};
use syntax::ast;
use system::sequences::SequenceSession;
use types::Value;

use crate::context::Context;

impl CatalogAccess for Context {
    fn catalog(&self) -> &Catalog {
        self.catalog.current()
    }

    fn role(&self) -> Oid {
        self.identity.current
    }

    fn session_role(&self) -> Oid {
        self.identity.session
    }
}

impl TransactionAccess for Context {
    fn is_in_transaction_block(&self) -> bool {
        self.transaction.is_block() || self.stack.utility_depth > 0
    }

    fn catalog_txn(&mut self) -> (&mut CatalogTxn, &mut Txn) {
        (&mut self.catalog, &mut self.txn)
    }
}

impl binder::Host for Context {
    fn lookup_mode(&mut self) -> &mut binder::LookupMode {
        &mut self.planning.lookup_mode
    }

    fn fold(&mut self, expr: &mut ir::Expr) -> Result<()> {
        planner::fold(expr, self)
    }

    fn body_of(&mut self, routine: &catalog::Routine) -> functions::Body {
        self.planning.routine_was_bound = true;
        crate::routines::body_of(routine)
    }
}

impl planner::Host for Context {
    fn set_quiet(&mut self, is_quiet: bool) -> bool {
        std::mem::replace(&mut self.planning.is_quiet, is_quiet)
    }

    fn planner_settings(&self) -> planner::Settings {
        self.settings.current.planner()
    }

    fn work_mem_bytes(&self) -> usize {
        self.settings.current.amount(Id::WorkMem) as usize
    }

    fn index_terms(
        &mut self,
        columns: &mut ir::Columns,
        index: &catalog::Index,
        row: &ir::TableRef,
    ) -> Result<ir::IndexExprs> {
        let mut terms = binder::index_terms(self, columns, index, row)?;
        binder::inline_index_terms(self, columns, &mut terms)?;
        Ok(terms)
    }

    fn virtual_columns(&mut self, columns: &mut ir::Columns, row: &ir::TableRef) -> Result<Vec<ir::ComputedColumn>> {
        binder::virtual_columns(self, columns, row)
    }

    fn bind_errand(
        &mut self,
        ancestor: &Arc<catalog::Table>,
        member: &Arc<catalog::Table>,
        routed_write: &ir::RoutedWrite,
    ) -> Result<ir::Statement> {
        binder::bind_routed_write(self, ancestor, member, routed_write)
    }
}

impl executor::Host for Context {
    fn wait_until_durable(&mut self) {
        Context::wait_until_durable(self);
    }

    fn replace_running_snapshot(&mut self, snapshot: Option<Snapshot>) -> Option<Snapshot> {
        std::mem::replace(&mut self.stack.snapshot, snapshot)
    }

    fn replace_search_definitions(&mut self, catalog: Option<catalog::Catalog>) -> Option<catalog::Catalog> {
        std::mem::replace(&mut self.stack.search_definitions, catalog)
    }

    fn may_show_column(&self, table: &Table, column: Option<usize>) -> bool {
        let (catalog, role) = (self.catalog(), self.role());
        !self.has_row_security(table.oid)
            && catalog.table(table.oid).is_none_or(|table| match column {
                Some(_) => catalog.require_on_column(role, table, column, Privileges::SELECT).is_ok(),
                None => catalog.require(role, &Object::Table(table.clone()), Privileges::SELECT).is_ok(),
            })
    }

    fn key_names(&mut self, table: &Arc<Table>, index: &catalog::Index) -> Result<Vec<String>> {
        let names = self.names();
        Definitions::new(self, names, true).key_names(table, index)
    }

    fn begin_trigger_events(&mut self) {
        self.triggers.begin_statement();
    }

    fn end_trigger_events(&mut self, has_succeeded: bool) -> Result<()> {
        triggers::end_statement(self, has_succeeded)
    }

    fn queue_trigger_event(&mut self, trigger_event: TriggerEvent, deferral: Deferral, arguments: &[u8]) -> Result<()> {
        triggers::enqueue(self, trigger_event, deferral, arguments)
    }

    fn fire_trigger(&mut self, trigger_event: TriggerEvent, old: Value, new: Value) -> Result<Value> {
        triggers::fire_now(self, trigger_event, triggers::Rows { old, new })
    }
}

impl commands::Host for Context {
    fn compiler(&mut self) -> &mut dyn commands::Compiler {
        self
    }

    fn security(&mut self) -> &mut dyn commands::Security {
        self
    }

    fn settings(&mut self) -> &mut dyn commands::Settings {
        self
    }

    fn transaction(&mut self) -> &mut dyn commands::TransactionControl {
        self
    }

    fn usage(&self) -> &dyn commands::Usage {
        self
    }
}

impl commands::Compiler for Context {
    fn plan_query(&mut self, statement: &ast::Statement) -> Result<(Arc<planner::Plan>, Vec<types::Value>)> {
        let (mut handle, _) = self.plan_statement(statement)?;
        let (planned, state) = handle.state()?;
        Ok((Arc::clone(&planned.plan), std::mem::take(&mut state.arguments)))
    }

    fn deparse(&mut self, table: &catalog::Table, value: binder::RowValue) -> Result<String> {
        let names = self.names();
        Definitions::new(self, names, false).over_row(table, value)
    }

    fn check_procedural(&mut self, routine: &catalog::Routine) -> Result<()> {
        plpgsql::check(self, routine)
    }
}

impl commands::Security for Context {
    fn as_role(&mut self, role: Oid, work: Work) -> Result<()> {
        self.acting_as(role, |cx| work(cx))
    }

    fn as_owner(&mut self, owner: Oid, work: Work) -> Result<()> {
        self.restricted_to(owner, |cx| work(cx))
    }

    fn require_unrestricted(&self, action: &str) -> Result<()> {
        Context::require_unrestricted(self, action)
    }
}

impl commands::Settings for Context {
    fn check(&mut self, name: &str, values: &[ast::SetValue]) -> Result<Option<String>> {
        let (value, mark) = (SessionSettings::flatten(name, values)?, self.settings.mark());
        if !name.eq_ignore_ascii_case("role") {
            self.check_may_set(name, value.as_deref())?;
        }
        self.settings.set(name, value.as_deref(), true)?;
        self.settings.rollback_to(mark);
        Ok(value)
    }

    fn may_change(&self, name: &str) -> bool {
        self.may_change_setting(name)
    }

    fn with(&mut self, settings: &[(String, String)], work: Work) -> Result<()> {
        self.with_settings(settings, |cx| work(cx))
    }
}

impl commands::TransactionControl for Context {
    fn commit_and_begin(&mut self) -> Result<()> {
        Context::commit_and_begin(self)
    }

    fn rollback_and_begin(&mut self) {
        Context::rollback_and_begin(self);
    }

    fn note_temporary_schema(&mut self) {
        self.catalog.set_temporary_schema(self.temporary_schema());
        self.uses_temporary = true;
        self.derive_from_settings();
    }
}

impl commands::Usage for Context {
    fn is_in_use(&self, relation: Oid) -> bool {
        let lineage = self.catalog.current().with_ancestors(relation);
        let uses_it = |plan: &Arc<planner::Plan>| {
            plan.locks.iter().any(|&(used, _)| used == relation)
                || plan
                    .families
                    .iter()
                    .any(|family| lineage.iter().any(|table| table.oid == family.scan.source.table.oid))
        };
        self.triggers.is_firing_on(relation) || self.stack.plans.iter().chain(self.cursors.plans()).any(uses_it)
    }

    fn has_deferred_events(&self, table: Oid) -> bool {
        self.triggers.has_deferred_events(table)
    }

    fn is_in_routine(&self) -> bool {
        self.stack.utility_depth > 0
    }

    fn other_sessions(&self, database: Oid, terminate: bool) -> usize {
        let backends = &self.slot.cluster.backends;
        let others = backends.in_database(database).into_iter().filter(|&pid| pid != self.pid);
        others
            .filter(|&pid| {
                !(terminate && monitoring::Monitor::may_signal(self, pid))
                    || backends.interrupt(pid, monitoring::termination())
            })
            .count()
            + crate::transaction::two_phase::list(self.txn.engine())
                .filter(|(_, note)| note.database == database)
                .count()
    }
}

impl triggers::QueueAccess for Context {
    #[inline]
    fn trigger_queue(&mut self) -> &mut triggers::Queue {
        &mut self.triggers
    }
}

impl triggers::Host for Context {
    fn key_statements(&mut self) -> &mut triggers::KeyStatements {
        &mut self.compiled.key_statements
    }

    fn call_trigger(
        &mut self,
        table: &Arc<Table>,
        trigger: &Trigger,
        event: Event,
        rows: triggers::Rows,
    ) -> Result<Value> {
        Context::call_trigger(self, table, trigger, event, [rows.old, rows.new])
    }

    fn run_on_latest(&mut self, statement: &mut NestedStatement, values: &[Value], sink: &mut dyn Sink) -> Result<u64> {
        Context::run_on_latest(self, statement, values, sink)
    }

    fn acting_as<T>(&mut self, role: Oid, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Context::acting_as(self, role, work)
    }
}

impl notify::NotifierAccess for Context {
    fn notifier(&mut self) -> &mut notify::Notifier {
        &mut self.notifier
    }
}

impl monitoring::Monitor for Context {
    fn backends(&self) -> &monitoring::Backends {
        &self.slot.cluster.backends
    }

    fn statement_stats(&self) -> &monitoring::StatementStats {
        &self.slot.cluster.statement_stats
    }

    fn activity(&self) -> &monitoring::Activity {
        &self.activity
    }
}

impl system::backups::BackupAccess for Context {
    fn backups(&mut self) -> &mut system::backups::Backups {
        &mut self.backups
    }

    fn configuration(&self) -> (&Settings, &Sources) {
        (&self.settings.current, &self.slot.cluster.sources)
    }
}

impl system::definitions::DefinitionAccess for Context {
    fn names(&self) -> introspection::Names {
        Context::names(self)
    }

    fn updatable_columns(&mut self, view: &Arc<Table>) -> Result<Option<Vec<bool>>> {
        Ok(self.bind_nested(|cx| Ok(binder::updatable_columns(cx, view)))?.0)
    }
}

impl system::sequences::SequenceAccess for Context {
    fn sequences(&mut self) -> SequenceSession<'_> {
        let is_read_only = self.settings.current.is_on(Id::TransactionReadOnly);
        SequenceSession { sequences: &mut self.sequences, catalog: &mut self.catalog, txn: &mut self.txn, is_read_only }
    }
}

impl system::transactions::SnapshotAccess for Context {
    fn running_snapshot(&self) -> Option<Snapshot> {
        self.stack.snapshot
    }

    fn export_snapshot(&mut self) -> Result<String> {
        Context::export_snapshot(self)
    }
}
