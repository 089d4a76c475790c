//! The part of a session that running statements can reach, and the traits through which they do.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Oid, Result, bail, error};
use binder::Host as _;
use catalog::{Catalog, CatalogTxn, NameSpace, Privileges};
use foldhash::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use storage::{LockMode, Snapshot, Txn};
use syntax::ast;
use types::{Env, Format, ObjectKind};

use crate::activity::Activity;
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
    /// The cluster's count when `settings` last followed it.
    reloads: u64,
    pub backup: Option<Box<storage::Backup>>,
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
    /// Whether the statement that a routine runs next may end the transaction.
    pub may_commit: bool,
    pub activity: Arc<Activity>,
    pub callers: Vec<commands::Caller>,
    /// What a query within a routine's utility statement can name, with their values.
    pub variables: Option<(Arc<binder::Variables>, Vec<types::Value>)>,
    pub events: crate::events::Events,
    pub mail: crate::mail::Mail,
    pub key_statements: crate::foreign_keys::KeyStatements,
    pub sequences: Sequences,
    pub recall: binder::Recall,
    /// Whether it has ever made its schema for temporary objects.
    pub uses_temporary: bool,
    /// The search path, and when it was worked out.
    path: RefCell<(Option<crate::nested::Stamp>, Vec<Oid>)>,
    format: Format,
    random: types::Random,
    notices: crate::notices::Notices,
    pub identity: crate::identity::Identity,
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
    /// The keys before it with their versions, so that a routine which changes the key and changes it back spoils no plan.
    earlier: Vec<(String, u64)>,
    issued: u64,
}

impl Scope {
    const REMEMBERED: usize = 8;

    fn enter(&mut self, key: String) {
        self.issued += 1;
        let version = self.earlier.extract_if(.., |known| known.0 == key).next().map_or(self.issued, |known| known.1);
        self.earlier.push((std::mem::replace(&mut self.key, key), std::mem::replace(&mut self.version, version)));
        self.earlier.drain(..self.earlier.len().saturating_sub(Scope::REMEMBERED));
    }
}

impl Context {
    pub fn new(cluster: &Arc<Cluster>, login: Login, pid: i32) -> Result<Context> {
        let Login { user, database, settings, ends, encryption } = login;
        let (reloads, configuration, catalog) =
            (cluster.reloads.load(Acquire), cluster.configuration(), cluster.catalog.newest());
        let seat =
            Seat::take(cluster, &configuration.settings, catalog.role_named(&user).is_some_and(|role| role.superuser))?;
        let role = match catalog.role_named(&user) {
            Some(role) if role.can_login => role,
            Some(_) => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" is not permitted to log in"),
            None => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" does not exist"),
        };
        let mut txn = cluster.engine.txn()?;
        txn.set_label(pid as u32);
        let entered = enter_database(cluster, &mut txn, &database, pid)?;
        let activity = Arc::new(Activity::new(ends, encryption));
        cluster.backends.show_role(pid, role.oid, &activity);
        admit(cluster, role, &entered)?;
        let (database_oid, own) =
            (entered.oid, role.settings.iter().filter(|own| [Oid(0), entered.oid].contains(&own.0)));
        let mut context = Context {
            settings: SessionSettings::new(configuration, &user),
            reloads,
            backup: None,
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
            may_commit: false,
            activity,
            callers: Vec::new(),
            variables: None,
            events: Default::default(),
            mail: Default::default(),
            key_statements: Default::default(),
            sequences: Sequences::default(),
            recall: binder::Recall::Off,
            uses_temporary: false,
            path: RefCell::default(),
            format: Format::default(),
            random: types::Random::default(),
            notices: Default::default(),
            identity: crate::identity::Identity::new(role),
            database,
            pid,
            seat,
        };
        // Whoever stored these was allowed to, and one that no longer fits must not lock the role out.
        for (name, value) in entered.settings.iter().chain(own.flat_map(|own| &own.1)) {
            let is_identity = ["role", "session_authorization"].iter().any(|it| name.eq_ignore_ascii_case(it));
            if !is_identity || context.admit_setting(name, Some(value)).is_ok() {
                context
                    .settings
                    .set(name, Some(value), false)
                    .unwrap_or_else(|error| context.notice(error.severity(base::Severity::Warning)));
            }
        }
        for (name, value) in &settings {
            context.admit_setting(name, Some(value))?;
            context.settings.set(name, Some(value), false)?;
        }
        context.settings.settle();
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

    /// For between transactions.
    #[inline]
    pub fn follow_reload(&mut self) {
        let reloads = self.seat.0.reloads.load(Acquire);
        if std::mem::replace(&mut self.reloads, reloads) != reloads {
            self.settings.follow(self.seat.0.configuration());
            self.apply_settings();
        }
    }

    fn derive_from_settings(&mut self) {
        self.identity.follow(&mut self.settings, self.catalog.current());
        let settings = &self.settings.current;
        self.format = settings.format();
        settings.get(Id::ApplicationName).as_str().clone_into(&mut self.activity.state.lock().application);
        self.txn.set_lock_timeouts(settings.timeout(Id::LockTimeout), settings.duration(Id::DeadlockTimeout));
        self.txn.log_lock_waits(settings.is_on(Id::LogLockWaits));
        runtime::current().disk().limit.store(settings.limit(Id::TempFileLimit).unwrap_or(u64::MAX), Relaxed);
        let [path, zone, dates] = [Id::SearchPath, Id::TimeZone, Id::DateStyle].map(|id| settings.get(id).as_str());
        let (database, planner) = (self.catalog.current().current_database(), settings.planner_switches());
        let (digits, escape) = (self.format.extra_float_digits, self.format.escape_bytea);
        let key = format!(
            "{database}\0{}\0{path}\0{zone}\0{dates} {} {planner} {digits} {escape} {} {}\0",
            self.identity.current,
            settings.choice(Id::IntervalStyle),
            settings.choice(Id::SessionReplicationRole),
            settings.is_on(Id::RowSecurity)
        );
        // Temporary objects hide others, so such a session shares no plans.
        let key = if self.uses_temporary { format!("{}\0{key}", self.temporary_schema()) } else { key };
        if key != self.scope.key {
            self.scope.enter(key);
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
            self.notices.take().iter().for_each(|notice| client.notice(notice));
        }
    }

    pub fn is_policed(&self, table: Oid) -> bool {
        let catalog = self.catalog.current();
        catalog.table(table).is_some_and(|table| catalog.is_policed(self.identity.current, table))
    }

    /// For turning names into objects and back. Catalog queries ask for every row, so the path is kept.
    pub fn names(&self) -> introspection::Names {
        let (catalog, mut known) = (self.catalog.current().clone(), self.path.borrow_mut());
        if known.0 != Some(self.stamp()) {
            *known = (
                Some(self.stamp()),
                self.schemas(true).iter().filter_map(|name| Some(catalog.schema_named(name)?.oid)).collect(),
            );
        }
        introspection::Names { catalog, path: known.1.clone() }
    }
}

fn admit(cluster: &Cluster, role: &catalog::Role, database: &Arc<catalog::Database>) -> Result<()> {
    let catalog = cluster.catalog.newest().seen_from(database.oid);
    catalog.require(role.oid, &catalog::Object::Database(Arc::clone(database)), Privileges::CONNECT)?;
    let exceeds = |limit: i32, count: &dyn Fn() -> usize| !role.superuser && limit >= 0 && count() > limit as usize;
    if exceeds(role.connection_limit, &|| cluster.backends.count_of(role.oid)) {
        bail!(TOO_MANY_CONNECTIONS, "too many connections for role \"{}\"", role.name);
    } else if exceeds(database.connection_limit, &|| cluster.backends.in_database(database.oid).len()) {
        bail!(TOO_MANY_CONNECTIONS, "too many connections for database \"{}\"", database.name);
    }
    Ok(())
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
        self.names().find(kind, name).map_err(without_offset)
    }

    fn type_named(&self, name: &str) -> Result<types::Type> {
        self.names().find_type(name).map_err(without_offset)
    }

    fn check_domain(&mut self, domain: types::Type, wanted: types::Type, value: &types::Value) -> Result<()> {
        crate::domains::check(self, domain, wanted, value)
    }

    fn random(&mut self) -> Option<&mut types::Random> {
        Some(&mut self.random)
    }

    fn object_name(&self, kind: ObjectKind, oid: Oid) -> Option<String> {
        self.names().of(kind, oid)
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

    fn role(&self) -> Oid {
        self.identity.current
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

    fn session_role(&self) -> Oid {
        self.identity.session
    }

    fn commit_and_go_on(&mut self) -> Result<()> {
        Context::commit_and_go_on(self)
    }

    fn note_temporary_schema(&mut self) {
        self.uses_temporary = true;
        self.derive_from_settings();
    }
}
