//! The part of a session that running statements can reach.

pub mod capabilities;
mod configuration;
pub mod env;
pub mod identity;
pub mod logging;
pub mod notices;
mod pg_stats;
pub mod upcalls;
pub mod views;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use base::{Oid, Result, bail};
use catalog::{CatalogAccess, CatalogTxn, NameSpace, Privileges};
use foldhash::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use storage::{LockMode, Snapshot, Txn};
use types::DefaultCollation;
use types::{Env, FormatSettings};

use crate::cluster::ConnectionSlot;
use crate::cluster::maintenance::INTERNAL_PID;
use crate::protocol::statement::NamedStatement;
use crate::routines::Routines;
use crate::transaction::Transaction;
use crate::utility::cursors::Cursors;
use crate::{Client, Cluster, Login};
use commands::BindingVersion;
use identity::Identity;
use monitoring::Activity;
use notices::Notices;
use settings::{Id, SessionSettings};
use system::backups::Backups;
use system::sequences::Sequences;

pub(crate) struct Context {
    pub txn: Txn,
    pub catalog: CatalogTxn,
    pub settings: SessionSettings,
    pub transaction: Transaction,
    pub identity: Identity,
    pub derived: Derived,
    /// Whether the output so far holds more than bare tags of an open transaction.
    pub output_needs_durability: bool,
    pub notices: Notices,
    pub planning: Planning,
    pub stack: CallStack,
    pub compiled: Compiled,
    /// The prepared statements that have names.
    pub named: HashMap<Box<str>, NamedStatement>,
    pub cursors: Cursors,
    pub triggers: triggers::Queue,
    pub notifier: notify::Notifier,
    pub sequences: Sequences,
    pub backups: Backups,
    pub activity: Arc<Activity>,
    /// Whether it has ever made its schema for temporary objects.
    pub uses_temporary: bool,
    pub random: types::Random,
    pub database: String,
    pub system_user: Option<Box<str>>,
    pub pid: i32,
    /// Keeps alive the definitions that the fields before it, and the rest of the session, point at.
    pub epoch_guard: types::EpochGuard,
    /// Last, so that the slot is free only once `txn` is.
    pub slot: ConnectionSlot,
}

/// What is worked out from the settings.
#[derive(Default)]
pub(crate) struct Derived {
    /// Grows whenever a setting or the role may have changed.
    pub version: u64,
    /// The cluster's count of reloads when the settings last followed it.
    reloads: u64,
    pub format: FormatSettings,
    pub scope: PlanScope,
    /// The schemas of the search path, and when they were looked up.
    search_path: RefCell<(Option<BindingVersion>, Vec<Oid>)>,
    /// The database's default collation, and the version of the catalog in which it was looked up.
    collation: (DefaultCollation, Option<u64>),
}

/// What binding and planning have met so far. It decides whether their plan may be cached.
#[derive(Default)]
pub(crate) struct Planning {
    /// Whether the transaction's time has been asked for. A plan that did so, as for `'now'`, serves only once.
    pub clock_was_read: Cell<bool>,
    /// The memory taken by the constants that the planner has folded so far.
    pub folded_bytes: Cell<usize>,
    /// Whether the planner is trying an expression out, whose notices are nobody's business.
    pub is_quiet: bool,
    /// Whether the plan calls a routine that a user has defined.
    pub routine_was_bound: bool,
    pub lookup_mode: binder::LookupMode,
}

/// The statements that are running, one within another.
#[derive(Default)]
pub(crate) struct CallStack {
    /// The snapshot of the innermost running plan.
    pub snapshot: Option<Snapshot>,
    /// The catalog that it began with, for its text search configurations and dictionaries.
    pub search_definitions: Option<catalog::Catalog>,
    /// Whether an index key is being computed.
    pub is_keying: bool,
    /// The plans that are waiting for a function to return.
    pub plans: Vec<Arc<planner::Plan>>,
    /// How many utility statements of functions are under way.
    pub utility_depth: u32,
    /// Whether the statement that a routine runs next may end the transaction.
    pub may_commit: bool,
    pub callers: Vec<commands::CallFrame>,
    /// Grows with each notice, and each nested statement that calls something volatile.
    pub effects: u64,
    /// Whether a STABLE routine has had such an effect in this statement. No result is then reused.
    pub stable_had_effect: bool,
    /// What a query within a routine's utility statement can name, with their values.
    pub variables: Option<(Arc<binder::Variables>, Vec<types::Value>)>,
}

/// Code that the session has compiled from the catalog. Any of it can be dropped between statements.
#[derive(Default)]
pub(crate) struct Compiled {
    pub routines: Routines,
    pub domains: crate::routines::domains::Domains,
    pub user_casts: crate::routines::user_casts::UserCasts,
    pub key_statements: triggers::KeyStatements,
}

/// All that a plan depends on, besides its text and the catalog.
#[derive(Default)]
pub(crate) struct PlanScope {
    pub key: String,
    /// Changes when the key does.
    pub version: u64,
    /// The keys before it with their versions, so that a routine which changes the key and changes it back spoils no plan.
    earlier: Vec<(String, u64)>,
    issued: u64,
}

impl PlanScope {
    const REMEMBERED: usize = 8;

    fn enter(&mut self, key: String) {
        self.issued += 1;
        let version = self.earlier.extract_if(.., |known| known.0 == key).next().map_or(self.issued, |known| known.1);
        self.earlier.push((std::mem::replace(&mut self.key, key), std::mem::replace(&mut self.version, version)));
        self.earlier.drain(..self.earlier.len().saturating_sub(PlanScope::REMEMBERED));
    }
}

impl Context {
    pub fn new(cluster: &Arc<Cluster>, login: Login, pid: i32) -> Result<Context> {
        let Login { user, database, settings, endpoints, encryption, system_user, is_barred_from_backups } = login;
        let epoch_guard = types::EpochGuard::take();
        let (reloads, configuration, catalog) =
            (cluster.reloads.load(Acquire), cluster.configuration(), cluster.catalog.newest());
        let slot = ConnectionSlot::take(cluster, &configuration.settings, &catalog, &user)?;
        let role = match catalog.role_named(&user) {
            Some(role) if role.can_login || pid == INTERNAL_PID => role,
            Some(_) => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" is not permitted to log in"),
            None => bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" does not exist"),
        };
        let mut txn = cluster.engine.txn()?;
        txn.set_label(pid as u32);
        let entered = enter_database(cluster, &mut txn, &database, pid)?;
        let activity = Arc::new(Activity::new(endpoints, encryption));
        cluster.backends.show_role(pid, role.oid, &activity);
        admit(cluster, role, &entered)?;
        let collation = DefaultCollation::of(&entered.locale)?;
        collation.enter();
        let (database_oid, own) =
            (entered.oid, role.settings.iter().filter(|own| [Oid(0), entered.oid].contains(&own.0)));
        let mut context = Context {
            settings: SessionSettings::new(configuration, &user),
            txn,
            catalog: CatalogTxn::new(cluster.catalog.clone(), database_oid),
            transaction: Transaction::default(),
            identity: Identity::new(role),
            derived: Derived { reloads, collation: (collation, None), ..Derived::default() },
            output_needs_durability: false,
            notices: Notices::default(),
            planning: Planning::default(),
            stack: CallStack::default(),
            compiled: Compiled::default(),
            named: HashMap::default(),
            cursors: Cursors::default(),
            triggers: triggers::Queue::default(),
            notifier: notify::Notifier::new(Arc::clone(&cluster.listeners), database_oid),
            sequences: Sequences::default(),
            backups: Backups::new(is_barred_from_backups),
            activity,
            uses_temporary: false,
            random: types::Random::default(),
            database,
            system_user: system_user.map(Box::from),
            pid,
            epoch_guard,
            slot,
        };
        // Whoever stored these was allowed to, and one that no longer fits must not lock the role out.
        for (name, value) in entered.settings.iter().chain(own.flat_map(|own| &own.1)) {
            let is_identity = ["role", "session_authorization"].iter().any(|it| name.eq_ignore_ascii_case(it));
            if !is_identity || context.check_may_set(name, Some(value)).is_ok() {
                context
                    .settings
                    .set(name, Some(value), false)
                    .unwrap_or_else(|error| context.notice(error.severity(base::Severity::Warning)));
            }
        }
        for (name, value) in &settings {
            context.check_may_set(name, Some(value))?;
            context.settings.set(name, Some(value), false)?;
        }
        context.settings.make_initial();
        context.apply_settings();
        Ok(context)
    }

    /// Gives the task the database's default collation (LOC1). That can change while the database is empty.
    #[inline]
    pub fn enter_default_collation(&mut self) {
        let (collation, version) = &mut self.derived.collation;
        if version.replace(self.catalog.version()) != *version {
            let catalog = self.catalog.current();
            if let Some(database) = catalog.database(catalog.current_database()) {
                *collation =
                    DefaultCollation::of(&database.locale).expect("it was made at the login, or when it was chosen");
            }
        }
        collation.enter();
    }

    /// Brings what is derived from the settings up to date.
    #[inline]
    pub fn apply_settings(&mut self) {
        // Nothing is derived from a custom setting, so its change raises no flag.
        self.derived.version += 1;
        if std::mem::take(&mut self.settings.changed) {
            self.derive_from_settings();
        }
    }

    /// Takes over a reloaded configuration. It is called between transactions.
    #[inline]
    pub fn follow_reload(&mut self) {
        let reloads = self.slot.cluster.reloads.load(Acquire);
        if std::mem::replace(&mut self.derived.reloads, reloads) != reloads {
            self.settings.follow(self.slot.cluster.configuration());
            self.apply_settings();
        }
    }

    pub fn derive_from_settings(&mut self) {
        // Rows that were lost under `zero_damaged_pages` are reported before that setting can change.
        self.report_losses();
        self.follow_transaction_timeout();
        self.identity.follow(&mut self.settings, self.catalog.current());
        let settings = &self.settings.current;
        self.derived.version += 1;
        self.derived.format = settings.format();
        self.activity.show_settings(
            settings.get(Id::ApplicationName).as_str(),
            !settings.is_on(Id::TrackActivities),
            settings.choice(Id::ComputeQueryId) == "off",
        );
        self.txn.set_lock_timeouts(settings.timeout(Id::LockTimeout), settings.duration(Id::DeadlockTimeout));
        self.txn.skip_damaged_pages(settings.is_on(Id::ZeroDamagedPages));
        self.txn.log_lock_waits(settings.is_on(Id::LogLockWaits));
        runtime::current().disk().limit.store(settings.limit(Id::TempFileLimit).unwrap_or(u64::MAX), Relaxed);
        let [path, zone, dates] = [Id::SearchPath, Id::TimeZone, Id::DateStyle].map(|id| settings.get(id).as_str());
        let (database, planner) = (self.catalog.current().current_database(), settings.planner_switches());
        let (digits, escape) = (self.derived.format.extra_float_digits, self.derived.format.escape_bytea);
        let key = format!(
            "{database}\0{}\0{path}\0{zone}\0{dates} {} {planner} {digits} {escape} {} {} {} {}\0",
            self.identity.current,
            settings.choice(Id::IntervalStyle),
            settings.choice(Id::SessionReplicationRole),
            settings.is_on(Id::RowSecurity),
            settings.is_on(Id::TransformNullEquals),
            settings.get(Id::RestrictRelationKinds).as_str()
        );
        // Temporary objects hide others, so such a session shares no plans.
        let key = if self.uses_temporary { format!("{}\0{key}", self.temporary_schema()) } else { key };
        if key != self.derived.scope.key {
            self.derived.scope.enter(key);
        }
    }

    #[inline]
    pub fn wait_until_durable(&mut self) {
        if self.settings.current.choice(Id::SynchronousCommit) != "off" {
            self.txn.wait_until_durable();
        }
    }

    /// Does some work with these names set to these values.
    pub fn with_settings(
        &mut self,
        settings: &[(String, String)],
        work: impl FnOnce(&mut Context) -> Result<()>,
    ) -> Result<()> {
        let mark = self.settings.mark();
        for (name, value) in settings {
            self.set_setting(name, Some(value), true)?;
        }
        work(self)?;
        for (name, _) in settings {
            self.settings.end_local(name, mark);
        }
        if !settings.is_empty() || self.settings.changed {
            self.apply_settings();
        }
        Ok(())
    }

    #[inline]
    pub fn show_running(&self, text: &str) {
        self.activity.show_running(text, self.transaction.timestamp, self.transaction.statement_timestamp);
    }

    #[inline]
    pub fn send_notices(&mut self, client: &mut dyn Client) {
        if self.txn.losses().is_some() {
            self.report_losses();
        }
        if !self.notices.is_empty() {
            self.output_needs_durability = true;
            for notice in self.notices.take().iter() {
                client.notice(notice);
            }
        }
    }

    /// Sends the notices from the middle of a statement, if the client is within reach.
    pub fn send_notices_now(&mut self) {
        runtime::with_outlet(|send| {
            // A notice may show whatever the statement has read, and earlier output goes out with it.
            self.wait_until_durable();
            if let Err(lost) = self.notices.take().iter().try_for_each(send) {
                runtime::current().interrupt(lost);
            }
        });
    }

    /// For turning names into objects and back. Catalog queries ask for every row, so the path is kept.
    pub fn names(&self) -> introspection::Names {
        let (catalog, mut known) = (self.catalog.current().clone(), self.derived.search_path.borrow_mut());
        if known.0 != Some(self.binding_version()) {
            *known = (
                Some(self.binding_version()),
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
    let found = catalog.find_and_lock(txn, LockMode::RowExclusive, |catalog| catalog.named(NameSpace::Databases, name));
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
