//! Runs what the executor cannot: hosted builtins, users' routines, and the views whose rows need a session.

use std::sync::LazyLock;

use base::{Oid, Result};
use catalog::{AvailableExtension, Object};
use functions::{Hosted, HostedFunctions, builtins};
use types::{Callee, Rows, Upcall, Upcalls, Value};

use crate::context::{Context, views};
use crate::routines;
use crate::routines::aggregates;

/// Each table is lent the session as the one capability that it was declared for.
static HOSTED: LazyLock<HostedFunctions<Context>> = LazyLock::new(|| {
    let mut hosted = HostedFunctions::default();
    hosted.register(OWN, None, |cx| cx);
    hosted.register(super::configuration::BUILTINS, None, |cx| cx);
    hosted.register(introspection::STATISTICS_BUILTINS, None, |cx| cx);
    hosted.register(notify::BUILTINS, None, |cx| cx);
    hosted.register(triggers::BUILTINS, None, |cx| cx);
    for table in monitoring::BUILTINS {
        hosted.register(table, None, |cx| cx);
    }
    hosted.register(system::amcheck::BUILTINS, Some(AvailableExtension::AMCHECK), |cx| cx);
    hosted.register(system::backups::BUILTINS, None, |cx| cx);
    hosted.register(system::control::BUILTINS, None, |cx| cx);
    hosted.register(system::collations::BUILTINS, None, |cx| cx);
    hosted.register(system::definitions::BUILTINS, None, |cx| cx);
    hosted.register(system::indexes::BUILTINS, None, |cx| cx);
    hosted.register(system::locks::ADVISORY, None, |cx| cx);
    hosted.register(system::locks::BUILTINS, None, |cx| cx);
    hosted.register(system::partitions::BUILTINS, None, |cx| cx);
    hosted.register(system::privileges::BUILTINS, None, |cx| cx);
    hosted.register(&system::privileges::INQUIRIES, None, |cx| cx);
    hosted.register(system::relations::BUILTINS, None, |cx| cx);
    hosted.register(system::sequences::BUILTINS, None, |cx| cx);
    hosted.register(system::transactions::BUILTINS, None, |cx| cx);
    hosted.register(system::views::BUILTINS, None, |cx| cx);
    hosted
});

/// Makes the builtins of all crates callable.
pub(crate) fn register_builtins() {
    LazyLock::force(&HOSTED);
    for table in [introspection::BUILTINS].iter().chain(json::TABLES).chain(search::TABLES) {
        functions::register(table);
    }
    extensions::register();
}

/// What every catalog starts with.
pub(crate) fn builtin_objects() -> &'static [Object] {
    static ALL: LazyLock<Vec<Object>> = LazyLock::new(|| {
        let objects = introspection::objects(&views::ALL.map(|view| view.table));
        objects.into_iter().chain(system::procedural::routines()).chain(system::addresses::routines()).collect()
    });
    &ALL
}

impl Upcalls for Context {
    fn call_scalar(&mut self, call: Upcall, args: &[&Value]) -> Result<Value> {
        match call.callee {
            Callee::Builtin(slot) => HOSTED.call_scalar(slot, self, call, args),
            Callee::Routine(_) => routines::call_scalar(self, call, args),
        }
    }

    fn call_set(&mut self, call: Upcall, args: &[&Value]) -> Result<Rows> {
        match call.callee {
            Callee::Builtin(slot) => HOSTED.call_set(slot, self, call, args),
            Callee::Routine(_) => routines::call_set(self, call, args),
        }
    }

    fn advance_aggregate(
        &mut self,
        call: Upcall,
        state: &mut Option<Value>,
        args: &[&Value],
    ) -> Result<Option<(types::Append, types::Type)>> {
        aggregates::advance(self, call, state, args)
    }

    fn finish_aggregate(&mut self, call: Upcall, state: Option<&Value>) -> Result<Value> {
        aggregates::finish(self, call, state)
    }

    fn scan_view(&mut self, view: Oid, key: Option<&Value>, values: &mut Vec<Value>) -> Result<()> {
        let view = views::ALL.iter().find(|known| known.table.oid == view).expect("only these make the upcall");
        (view.rows)(self, key, values)
    }
}

/// Those about the session itself, and its cluster.
static OWN: &[Hosted<Context>] = builtins! {
    for Context;
    // What WHERE CURRENT OF and WITH CHECK OPTION are bound to.
    stable "trunkline_current_of" [call] (cursor: TEXT, table: OID) -> TID {
        call.env.current_of(cursor, Oid(table as u32))?.ctid
    }
    stable "trunkline_current_table" [call] (cursor: TEXT, table: OID) -> OID {
        call.env.current_of(cursor, Oid(table as u32))?.tableoid
    }
    stable "trunkline_check_option" (holds: BOOL?, view: TEXT?) -> BOOL {
        if holds != Some(true) {
            base::bail!(WITH_CHECK_OPTION_VIOLATION, "new row violates check option for view \"{}\"", view.unwrap_or_default());
        }
        true
    }
    stable "pg_postmaster_start_time" [call] () -> TIMESTAMPTZ { call.env.slot.cluster.started_at }
    stable "pg_conf_load_time" [call] () -> TIMESTAMPTZ { call.env.settings.server.loaded_at }
    volatile "pg_reload_conf" [call] () -> BOOL {
        listing::require_execute(call.env, call.function)?;
        call.env.slot.cluster.reload().map(|()| true)?
    }
    volatile "pg_is_in_recovery" [call] () -> BOOL { call.env.settings.current.is_on(settings::Id::InHotStandby) }
};
