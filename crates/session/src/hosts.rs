//! The traits through which builtins, the binder, the planner and commands reach their session.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, error};
use binder::Host as _;
use catalog::{Catalog, CatalogTxn, NameSpace, Privileges};
use storage::{LockMode, Txn};
use syntax::ast;
use types::{Env, Format, ObjectKind};

use crate::context::Context;
use crate::settings::{Id, SessionSettings};

impl Env for Context {
    fn format(&self) -> &Format {
        &self.format
    }

    fn as_any(&mut self) -> &mut dyn Any {
        self
    }

    fn breathe(&self) -> Result<()> {
        runtime::breathe()
    }

    fn note_constant(&self, bytes: usize) {
        self.folded_bytes.set(self.folded_bytes.get() + bytes);
    }

    fn sleep(&mut self, duration: Duration) -> Result<()> {
        runtime::waiting(runtime::Wait::PgSleep, || runtime::sleep(duration))
    }

    fn transaction_timestamp(&self) -> i64 {
        self.clock_was_read.set(true);
        self.transaction.timestamp
    }

    fn statement_timestamp(&self) -> i64 {
        self.transaction.statement_timestamp
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.settings.show(name).map(|(_, value)| value)
    }

    fn admit_reading(&self, setting: &str) -> Result<()> {
        if SessionSettings::is_confidential(setting) && !self.reads_all_settings() {
            return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied to examine \"{setting}\"").detail(
                "Only roles with privileges of the \"pg_read_all_settings\" role may examine this parameter.",
            ));
        }
        Ok(())
    }

    fn set_setting(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        if let Some(tablespace) = value.filter(|value| !value.is_empty())
            && name.eq_ignore_ascii_case("default_tablespace")
            && self.catalog.current().named(NameSpace::Tablespaces, tablespace).is_none()
        {
            return Err(error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{tablespace}\"")
                .detail(format!("Tablespace \"{tablespace}\" does not exist.")));
        }
        self.admit_setting(name, value)?;
        let before = self.settings.modes();
        self.settings.set(name, value, local)?;
        self.apply_settings();
        self.accept_modes(before)
    }

    fn notice(&mut self, notice: Error) {
        self.log_message(&notice, None);
        if self.settings.current.admits(notice.severity) {
            self.notices.push(notice.without_offset());
        }
    }

    fn backend_pid(&self) -> i32 {
        self.pid
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn user(&self) -> &str {
        self.catalog.current().role(self.identity.current).map_or("", |role| &role.name)
    }

    fn schemas(&self, with_implicit: bool) -> Vec<String> {
        const SYSTEM: &str = "pg_catalog";
        let mut schemas = Vec::new();
        for name in self.settings.current.search_path() {
            let name = match &*name {
                "$user" => self.user().to_owned(),
                "pg_temp" => self.temporary_schema(),
                _ => name,
            };
            let is_usable = |schema: &Arc<catalog::Schema>| {
                name == self.temporary_schema() || self.require(schema.oid, Privileges::USAGE).is_ok()
            };
            if self.catalog.current().schema_named(&name).is_some_and(is_usable) && !schemas.contains(&name) {
                schemas.push(name);
            }
        }
        if with_implicit && !schemas.iter().any(|name| name == SYSTEM) {
            schemas.insert(0, SYSTEM.to_owned());
        }
        if with_implicit && self.uses_temporary {
            let own = Some(self.temporary_schema()).filter(|own| !schemas.contains(own));
            schemas.splice(..0, own.filter(|own| self.catalog.current().schema_named(own).is_some()));
        }
        schemas
    }

    fn object_oid(&self, kind: ObjectKind, name: &str) -> Result<Oid> {
        self.names().find(kind, name).map_err(Error::without_offset)
    }

    fn type_named(&self, name: &str) -> Result<types::Type> {
        self.names().find_type(name).map_err(Error::without_offset)
    }

    fn check_domain(&mut self, domain: types::Type, wanted: types::Type, value: &types::Value) -> Result<()> {
        crate::domains::check(self, domain, wanted, value)
    }

    fn apply_user_cast(
        &mut self,
        from: types::Type,
        to: types::Type,
        value: &types::Value,
    ) -> Result<Option<types::Value>> {
        crate::user_casts::apply(self, from, to, value)
    }

    fn random(&mut self) -> Option<&mut types::Random> {
        Some(&mut self.random)
    }

    fn object_name(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        self.names().of(kind, oid)
    }
}

impl binder::Host for Context {
    fn catalog_txn(&mut self) -> (&mut CatalogTxn, &mut Txn) {
        (&mut self.catalog, &mut self.txn)
    }

    fn current_catalog(&self) -> &Catalog {
        self.catalog.current()
    }

    fn recall(&mut self) -> &mut binder::Recall {
        &mut self.recall
    }

    fn role(&self) -> Oid {
        self.identity.current
    }

    fn fold(&mut self, expr: &mut ir::Expr) -> Result<()> {
        planner::fold(expr, self)
    }

    fn body_of(&mut self, routine: &catalog::Routine) -> functions::Body {
        self.routine_was_bound = true;
        crate::routines::body_of(routine)
    }
}

impl planner::Host for Context {
    fn txn(&mut self) -> &mut Txn {
        &mut self.txn
    }

    fn catalog(&self) -> &Catalog {
        self.catalog.current()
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
    ) -> Result<ir::IndexTerms> {
        binder::index_terms(self, columns, index, row)
    }

    fn virtual_columns(&mut self, columns: &mut ir::Columns, row: &ir::TableRef) -> Result<Vec<ir::Computed>> {
        binder::virtual_columns(self, columns, row)
    }

    fn bind_errand(
        &mut self,
        ancestor: &Arc<catalog::Table>,
        member: &Arc<catalog::Table>,
        errand: &ir::Errand,
    ) -> Result<ir::Statement> {
        binder::bind_errand(self, ancestor, member, errand)
    }

    #[inline]
    fn lock_table(&mut self, table: Oid, mode: LockMode) -> Result<()> {
        self.txn.lock(storage::LockTag::Table { database: self.catalog.current().current_database(), table }, mode)?;
        self.catalog.refresh(&mut self.txn);
        Ok(())
    }
}

impl commands::Host for Context {
    fn in_transaction_block(&self) -> bool {
        self.transaction.is_block() || self.depth > 0
    }

    fn plan_query(&mut self, statement: &ast::Statement) -> Result<(Arc<planner::Plan>, Vec<types::Value>)> {
        let (mut runner, _) = self.runner_for(statement)?;
        let (planned, state) = runner.state()?;
        Ok((Arc::clone(&planned.plan), std::mem::take(&mut state.arguments)))
    }

    fn check_setting(&mut self, name: &str, values: &[ast::SetValue]) -> Result<Option<String>> {
        let (value, mark) = (SessionSettings::flatten(name, values)?, self.settings.mark());
        if !name.eq_ignore_ascii_case("role") {
            self.admit_setting(name, value.as_deref())?;
        }
        self.settings.set(name, value.as_deref(), true)?;
        self.settings.rollback_to(mark);
        Ok(value)
    }

    fn with_settings(
        &mut self,
        settings: &[(String, String)],
        work: &mut dyn FnMut(&mut dyn commands::Host) -> Result<()>,
    ) -> Result<()> {
        let mark = self.settings.mark();
        settings.iter().try_for_each(|(name, value)| self.set_setting(name, Some(value), true))?;
        work(self)?;
        settings.iter().for_each(|(name, _)| self.settings.end_local(name, mark));
        self.apply_settings();
        Ok(())
    }

    fn deparse(&mut self, table: &catalog::Table, value: binder::RowValue) -> Result<String> {
        let names = self.names();
        introspection::definitions::Definitions::new(self, names, false).over_row(table, value)
    }

    fn has_deferred_events(&self, table: Oid) -> bool {
        self.events.awaits(table)
    }

    fn check_procedural(&mut self, routine: &catalog::Routine) -> Result<()> {
        plpgsql::check(self, routine)
    }

    fn is_in_use(&self, relation: Oid) -> bool {
        let lineage = self.catalog.current().lineage_of(relation);
        let uses_it = |plan: &Arc<planner::Plan>| {
            plan.locks.iter().any(|&(used, _)| used == relation)
                || plan
                    .families
                    .iter()
                    .any(|family| lineage.iter().any(|table| table.oid == family.scan.source.table.oid))
        };
        self.events.is_firing_on(relation) || self.running.iter().chain(self.cursors.plans()).any(uses_it)
    }

    fn other_sessions(&self, database: Oid, terminate: bool) -> usize {
        let backends = &self.seat.0.backends;
        let others = backends.in_database(database).into_iter().filter(|&pid| pid != self.pid);
        others
            .filter(|&pid| {
                !(terminate && self.may_signal(pid)) || backends.interrupt(pid, crate::backends::termination())
            })
            .count()
            + crate::two_phase::list(self.txn.engine()).filter(|(_, note)| note.database == database).count()
    }

    fn as_role(&mut self, role: Oid, work: &mut dyn FnMut(&mut dyn commands::Host) -> Result<()>) -> Result<()> {
        self.acting_as(role, |cx| work(cx))
    }

    fn as_owner(&mut self, owner: Oid, work: &mut dyn FnMut(&mut dyn commands::Host) -> Result<()>) -> Result<()> {
        self.restricted_to(owner, |cx| work(cx))
    }

    fn require_unrestricted(&self, action: &str) -> Result<()> {
        Context::require_unrestricted(self, action)
    }

    fn is_out_of_reach(&self, setting: &str) -> bool {
        Context::is_out_of_reach(self, setting)
    }

    fn session_role(&self) -> Oid {
        self.identity.session
    }

    fn commit_and_go_on(&mut self) -> Result<()> {
        Context::commit_and_go_on(self)
    }

    fn rollback_and_go_on(&mut self) {
        Context::rollback_and_go_on(self);
    }

    fn note_temporary_schema(&mut self) {
        self.catalog.set_temporary_schema(self.temporary_schema());
        self.uses_temporary = true;
        self.derive_from_settings();
    }
}
