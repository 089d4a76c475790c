//! The part of a session that running statements can reach, and the traits through which they do.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, bail, error};
use binder::Host as _;
use catalog::{Catalog, CatalogTxn, NameSpace};
use foldhash::HashMap;
use storage::{LockMode, Snapshot, Txn};
use syntax::ast;
use types::{Env, Format, ObjectKind};

use crate::builtins::Sequences;
use crate::cluster::Seat;
use crate::cursors::Cursors;
use crate::routines::Routines;
use crate::settings::{Id, SessionSettings};
use crate::statement::Named;
use crate::transaction::Transaction;
use crate::{Client, Cluster, Login};

pub(crate) struct Context {
    pub txn: Txn,
    pub catalog: CatalogTxn,
    pub settings: SessionSettings,
    pub transaction: Transaction,
    pub scope: Scope,
    pub domains: crate::domains::Domains,
    /// Whether the output so far holds more than bare tags of an open transaction.
    pub output_is_gated: bool,
    /// Whether the transaction's time has been asked for. A plan that did so, as for `'now'`, serves only once.
    pub clock_was_read: Cell<bool>,
    /// That of the plan that is being run.
    pub running_snapshot: Option<Snapshot>,
    /// The prepared statements that have names.
    pub named: HashMap<Box<str>, Named>,
    pub cursors: Cursors,
    pub routines: Routines,
    /// The plans that are waiting for a function to return.
    pub running: Vec<Arc<planner::Plan>>,
    /// How many utility statements of functions are under way.
    pub depth: u32,
    /// Whether the plan that is being made calls a routine that a user has defined.
    pub routine_was_bound: bool,
    pub sequences: Sequences,
    pub recall: binder::Recall,
    /// Whether it has ever made its schema for temporary objects.
    pub uses_temporary: bool,
    format: Format,
    random: types::Random,
    notices: Vec<Error>,
    user: String,
    database: String,
    pid: i32,
    /// Last, so that the place is free only once `txn` is.
    pub seat: Seat,
}

/// All that a plan depends on, besides its text and the catalog.
#[derive(Default)]
pub(crate) struct Scope {
    pub key: String,
    /// Changes when the key does.
    pub version: u64,
}

impl Context {
    pub fn new(cluster: &Arc<Cluster>, login: Login, pid: i32) -> Result<Context> {
        let Login { user, database, settings } = login;
        let seat = Seat::take(cluster)?;
        let catalog = cluster.catalog.newest();
        let role = match catalog.role_named(&user) {
            Some(role) if role.can_login => role,
            Some(_) => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" is not permitted to log in"),
            None => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" does not exist"),
        };
        let mut txn = cluster.engine.txn()?;
        txn.set_label(pid as u32);
        let entered = enter_database(cluster, &mut txn, &database, pid)?;
        let (database_oid, settings) = (entered.oid, [&entered.settings[..], &settings].concat());
        let mut context = Context {
            settings: SessionSettings::new(cluster.settings(), &user, role.superuser, &settings)?,
            txn,
            catalog: CatalogTxn::new(cluster.catalog.clone(), database_oid),
            transaction: Transaction::default(),
            scope: Scope::default(),
            output_is_gated: false,
            clock_was_read: Cell::new(false),
            running_snapshot: None,
            domains: Default::default(),
            named: HashMap::default(),
            cursors: Cursors::default(),
            routines: Routines::default(),
            running: Vec::new(),
            depth: 0,
            routine_was_bound: false,
            sequences: Sequences::default(),
            recall: binder::Recall::Off,
            uses_temporary: false,
            format: Format::default(),
            random: types::Random::default(),
            notices: Vec::new(),
            user,
            database,
            pid,
            seat,
        };
        context.apply_settings();
        Ok(context)
    }

    /// Finds the context again behind what the executor hands to a sink.
    pub fn of(env: &mut dyn Env) -> &mut Context {
        env.as_any().downcast_mut().expect("statements run in a session")
    }

    /// Brings what is derived from the settings up to date.
    #[inline]
    pub fn apply_settings(&mut self) {
        if std::mem::take(&mut self.settings.changed) {
            self.derive_from_settings();
        }
    }

    fn derive_from_settings(&mut self) {
        let settings = &self.settings.current;
        self.format = settings.format();
        self.txn.set_lock_timeouts(settings.timeout(Id::LockTimeout), settings.duration(Id::DeadlockTimeout));
        let [path, zone, dates] = [Id::SearchPath, Id::TimeZone, Id::DateStyle].map(|id| settings.get(id).as_str());
        let (database, planner) = (self.catalog.current().current_database(), settings.planner_switches());
        let (digits, escape) = (self.format.extra_float_digits, self.format.escape_bytea);
        let key = format!(
            "{database}\0{}\0{path}\0{zone}\0{dates} {} {planner} {digits} {escape}\0",
            self.user,
            settings.choice(Id::IntervalStyle)
        );
        // Temporary objects hide others, so such a session shares no plans.
        let key = if self.uses_temporary { format!("{}\0{key}", self.temporary_schema()) } else { key };
        if key != self.scope.key {
            self.scope = Scope { key, version: self.scope.version + 1 };
        }
    }

    #[inline]
    pub fn pass_durability_gate(&mut self) {
        if self.settings.current.choice(Id::SynchronousCommit) != "off" {
            self.txn.wait_until_durable();
        }
    }

    /// Sends output from the middle of a statement.
    pub fn flush(&mut self, client: &mut dyn Client) -> Result<()> {
        self.pass_durability_gate();
        client.flush()
    }

    #[inline]
    pub fn send_notices(&mut self, client: &mut dyn Client) {
        if !self.notices.is_empty() {
            self.output_is_gated = true;
            std::mem::take(&mut self.notices).iter().for_each(|notice| client.notice(notice));
        }
    }

    pub fn search_path(&self) -> Vec<Oid> {
        let catalog = self.catalog.current();
        self.schemas(true).iter().filter_map(|name| Some(catalog.schema_named(name)?.oid)).collect()
    }
}

/// Shows the session in a database, unless that is being dropped or copied.
fn enter_database(cluster: &Cluster, txn: &mut Txn, name: &str, pid: i32) -> Result<Arc<catalog::Database>> {
    let mut catalog = CatalogTxn::new(Arc::clone(&cluster.catalog), Oid(0));
    let found = catalog.open(txn, LockMode::RowExclusive, |catalog| catalog.named(NameSpace::Databases, name));
    if let Ok(Some(database)) = &found {
        cluster.backends.show_database(pid, database.oid());
    }
    txn.rollback();
    match found? {
        Some(catalog::Object::Database(database)) if database.allows_connections => Ok(database),
        Some(_) => {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "database \"{name}\" is not currently accepting connections")
        }
        None => bail!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist"),
    }
}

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

    fn sleep(&mut self, duration: Duration) -> Result<()> {
        runtime::sleep(duration)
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

    fn set_setting(&mut self, name: &str, value: Option<&str>, local: bool) -> Result<()> {
        if let Some(tablespace) = value.filter(|value| !value.is_empty())
            && name.eq_ignore_ascii_case("default_tablespace")
            && self.catalog.current().named(NameSpace::Tablespaces, tablespace).is_none()
        {
            return Err(error!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": \"{tablespace}\"")
                .detail(format!("Tablespace \"{tablespace}\" does not exist.")));
        }
        let before = self.settings.modes();
        self.settings.set(name, value, local)?;
        self.apply_settings();
        self.accept_modes(before)
    }

    fn notice(&mut self, mut notice: Error) {
        if self.settings.current.admits(notice.severity) {
            notice.offset = None;
            self.notices.push(notice);
        }
    }

    fn backend_pid(&self) -> i32 {
        self.pid
    }

    fn database(&self) -> &str {
        &self.database
    }

    fn user(&self) -> &str {
        &self.user
    }

    fn schemas(&self, with_implicit: bool) -> Vec<String> {
        const SYSTEM: &str = "pg_catalog";
        let mut schemas = Vec::new();
        for name in self.settings.current.search_path() {
            let name = match &*name {
                "$user" => self.user.clone(),
                "pg_temp" => self.temporary_schema(),
                _ => name,
            };
            if self.catalog.current().schema_named(&name).is_some() && !schemas.contains(&name) {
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
        let found = match kind {
            ObjectKind::Relation => introspection::find_relation(self.catalog.current(), &self.search_path(), name),
            ObjectKind::Type => syntax::parse_type_name(&syntax::Arena::new(), name)
                .and_then(|name| binder::type_named(self.catalog.current(), &self.search_path(), &name))
                .map(|ty| ty.oid),
            ObjectKind::Function => Err(error!(FEATURE_NOT_SUPPORTED, "finding a function by name is not supported")),
        };
        found.map_err(without_offset)
    }

    fn type_named(&self, name: &str) -> Result<types::Type> {
        syntax::parse_type_name(&syntax::Arena::new(), name)
            .and_then(|name| binder::type_named(self.catalog.current(), &self.search_path(), &name))
            .map_err(without_offset)
    }

    fn check_domain(&mut self, domain: types::Type, wanted: types::Type, value: &types::Value) -> Result<()> {
        crate::domains::check(self, domain, wanted, value)
    }

    fn random(&mut self) -> Option<&mut types::Random> {
        Some(&mut self.random)
    }

    fn object_name(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        match kind {
            ObjectKind::Relation => introspection::relation_name(self.catalog.current(), &self.search_path(), oid),
            ObjectKind::Type => introspection::type_name(self.catalog.current(), &self.search_path(), oid),
            ObjectKind::Function => None,
        }
    }
}

/// For an error in another text than the client's statement.
pub(crate) fn without_offset(mut error: Error) -> Error {
    error.offset = None;
    error
}

impl binder::Host for Context {
    fn catalog_txn(&mut self) -> (&mut CatalogTxn, &mut Txn) {
        (&mut self.catalog, &mut self.txn)
    }

    fn recall(&mut self) -> &mut binder::Recall {
        &mut self.recall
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

    fn is_in_use(&self, relation: Oid) -> bool {
        self.running.iter().chain(self.cursors.plans()).any(|plan| plan.locks.iter().any(|&(used, _)| used == relation))
    }

    fn other_sessions(&self, database: Oid, terminate: bool) -> usize {
        let backends = &self.seat.0.backends;
        let others = backends.in_database(database).into_iter().filter(|&pid| pid != self.pid);
        others.filter(|&pid| !terminate || backends.interrupt(pid, crate::backends::termination())).count()
    }

    fn note_temporary_schema(&mut self) {
        self.uses_temporary = true;
        self.derive_from_settings();
    }
}
