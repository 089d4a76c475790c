//! The part of a session that running statements can reach.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use base::{Oid, Result, bail};
use binder::Host as _;
use catalog::{CatalogTxn, NameSpace, Privileges};
use foldhash::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use storage::{LockMode, Snapshot, Txn};
use types::{Env, Format};

use crate::activity::Activity;
use crate::builtins::Sequences;
use crate::cluster::Seat;
use crate::cursors::Cursors;
use crate::maintenance::INTERNAL_PID;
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
    pub reloads: u64,
    pub backup: Option<Box<storage::Backup>>,
    pub is_barred_from_backups: bool,
    pub transaction: Transaction,
    pub scope: Scope,
    pub domains: crate::domains::Domains,
    pub user_casts: crate::user_casts::UserCasts,
    /// Whether the output so far holds more than bare tags of an open transaction.
    pub output_is_gated: bool,
    /// Whether the transaction's time has been asked for. A plan that did so, as for `'now'`, serves only once.
    pub clock_was_read: Cell<bool>,
    /// Of all the constants that the planner has computed so far.
    pub folded_bytes: Cell<usize>,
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
    pub path: RefCell<(Option<crate::nested::Stamp>, Vec<Oid>)>,
    pub format: Format,
    pub random: types::Random,
    pub notices: crate::notices::Notices,
    pub identity: crate::identity::Identity,
    pub database: String,
    pub pid: i32,
    /// Keeps alive the definitions that the fields before it, and the rest of the session, point at.
    pub lease: types::Lease,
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
        let Login { user, database, settings, ends, encryption, is_barred_from_backups } = login;
        let lease = types::Lease::take();
        let (reloads, configuration, catalog) =
            (cluster.reloads.load(Acquire), cluster.configuration(), cluster.catalog.newest());
        let seat =
            Seat::take(cluster, &configuration.settings, catalog.role_named(&user).is_some_and(|role| role.superuser))?;
        let role = match catalog.role_named(&user) {
            Some(role) if role.can_login || pid == INTERNAL_PID => role,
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
            is_barred_from_backups,
            txn,
            catalog: CatalogTxn::new(cluster.catalog.clone(), database_oid),
            transaction: Transaction::default(),
            scope: Scope::default(),
            output_is_gated: false,
            clock_was_read: Cell::new(false),
            folded_bytes: Cell::new(0),
            running_snapshot: None,
            domains: Default::default(),
            user_casts: Default::default(),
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
            lease,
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

    pub fn derive_from_settings(&mut self) {
        // They must not go with the setting.
        self.report_losses();
        self.identity.follow(&mut self.settings, self.catalog.current());
        let settings = &self.settings.current;
        self.format = settings.format();
        settings.get(Id::ApplicationName).as_str().clone_into(&mut self.activity.state.lock().application);
        self.txn.set_lock_timeouts(settings.timeout(Id::LockTimeout), settings.duration(Id::DeadlockTimeout));
        self.txn.pass_over_damage(settings.is_on(Id::ZeroDamagedPages));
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
        if self.txn.losses().is_some() {
            self.report_losses();
        }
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
        Some(catalog::Object::Database(database)) if database.allows_connections || pid == INTERNAL_PID => Ok(database),
        Some(_) => {
            bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "database \"{name}\" is not currently accepting connections")
        }
        None => bail!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist"),
    }
}
