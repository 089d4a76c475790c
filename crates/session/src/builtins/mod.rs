//! The builtins that need more than [`types::Env`] offers.

mod administration;
mod amcheck;
mod definitions;
mod locks;
mod partitions;
mod privileges;
mod procedural;
mod relations;
mod sequences;
mod transactions;

use functions::{Function, builtins};
pub(crate) use sequences::Sequences;

use crate::activity::address;
use crate::context::Context;
use crate::settings::Id;

/// What every catalog starts with.
pub(crate) fn objects() -> &'static [catalog::Object] {
    static ALL: std::sync::LazyLock<Vec<catalog::Object>> = std::sync::LazyLock::new(|| {
        introspection::relations(crate::views::TABLES)
            .into_iter()
            .map(catalog::Object::from)
            .chain(procedural::routines())
            .collect()
    });
    &ALL
}

pub(crate) fn register() {
    let own = [
        GENERAL,
        administration::BUILTINS,
        crate::statement_counts::BUILTINS,
        definitions::BUILTINS,
        locks::ADVISORY,
        locks::BUILTINS,
        partitions::BUILTINS,
        privileges::BUILTINS,
        &privileges::INQUIRIES,
        relations::BUILTINS,
        sequences::BUILTINS,
        transactions::BUILTINS,
        introspection::BUILTINS,
    ];
    own.iter().chain(json::TABLES).chain(search::TABLES).copied().for_each(functions::register);
    extensions::register();
    functions::register_extension(catalog::Available::AMCHECK, &[amcheck::BUILTINS]);
}

static GENERAL: &[Function] = builtins! {
    // What WHERE CURRENT OF and WITH CHECK OPTION are bound to.
    stable "trunkline_current_of" [call] (cursor: TEXT, table: OID) -> TID {
        Context::of(call.env).current_of(cursor, base::Oid(table as u32))?[0].clone()
    }
    stable "trunkline_current_table" [call] (cursor: TEXT, table: OID) -> OID {
        Context::of(call.env).current_of(cursor, base::Oid(table as u32))?[1].clone()
    }
    stable "trunkline_check_option" (holds: BOOL?, view: TEXT?) -> BOOL {
        if holds != Some(true) {
            base::bail!(WITH_CHECK_OPTION_VIOLATION, "new row violates check option for view \"{}\"", view.unwrap_or_default());
        }
        true
    }
    // What a transition table is bound to.
    stable "trunkline_transition_rows" [call] (_row: ANYELEMENT?, is_new: BOOL) -> ANYELEMENT rows {
        Context::of(call.env).events.transition_rows(is_new)
    }
    stable "row_security_active" [call] (table: OID) -> BOOL { Context::of(call.env).is_policed(base::Oid(table as u32)) }
    stable "row_security_active" [call] (name: TEXT) -> BOOL {
        let table = call.env.object_oid(types::ObjectKind::Relation, name)?;
        Context::of(call.env).is_policed(table)
    }
    stable "pg_trigger_depth" [call] () -> INT4 { Context::of(call.env).events.depth() as i32 }
    stable "pg_postmaster_start_time" [call] () -> TIMESTAMPTZ { Context::of(call.env).seat.0.started_at }
    stable "pg_conf_load_time" [call] () -> TIMESTAMPTZ { Context::of(call.env).seat.0.started_at }
    volatile "current_query" [call] () -> TEXT { Context::of(call.env).activity.state.lock().query.clone() }
    stable "inet_client_addr" [call] () -> INET { address(Context::of(call.env).activity.ends.map(|ends| ends.0))? }
    stable "inet_server_addr" [call] () -> INET { address(Context::of(call.env).activity.ends.map(|ends| ends.1))? }
    stable "inet_client_port" [call] () -> INT4 { Context::of(call.env).activity.ends.map(|ends| i32::from(ends.0.port())) }
    stable "inet_server_port" [call] () -> INT4 { Context::of(call.env).activity.ends.map(|ends| i32::from(ends.1.port())) }
    // Counts are always current, so there is nothing to flush or to forget.
    volatile "pg_stat_force_next_flush" () -> VOID { types::Value::void() }
    volatile "pg_stat_clear_snapshot" () -> VOID { types::Value::void() }
    volatile "pg_export_snapshot" [call] () -> TEXT { Context::of(call.env).export_snapshot()? }
    stable "session_user" [call] () -> NAME {
        let cx = Context::of(call.env);
        cx.catalog.current().role(cx.identity.session).map(|role| &*role.name)
    }
    volatile "pg_notify" [call] (channel: TEXT?, payload: TEXT?) -> VOID {
        Context::of(call.env).mail.notify(channel.unwrap_or_default(), payload.unwrap_or_default())?;
        types::Value::void()
    }
    stable "pg_listening_channels" [call] () -> TEXT rows {
        Context::of(call.env).mail.channels().into_iter().map(|channel| Ok(channel.into()))
    }
    volatile "pg_notification_queue_usage" [call] () -> FLOAT8 { Context::of(call.env).seat.0.post.usage() }
    stable "pg_basetype" [call] (ty: REGTYPE) -> REGTYPE {
        Context::of(call.env).catalog.current().type_of(base::Oid(ty as u32)).map(|ty| ty.base().oid)
    }
    volatile "pg_is_in_recovery" [call] () -> BOOL { Context::of(call.env).settings.current.is_on(Id::InHotStandby) }
};
