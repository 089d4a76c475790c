//! The builtins that need more than [`types::Env`] offers.

use functions::{Function, builtins};

use crate::context::Context;
use crate::settings::Id;

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "pg_current_xact_id" [call] () -> XID8 { Context::of(call.env).txn.assign_xid()?.0 as i64 }
    stable "txid_current" [call] () -> INT8 { Context::of(call.env).txn.assign_xid()?.0 as i64 }
    stable "pg_current_xact_id_if_assigned" [call] () -> XID8 { Context::of(call.env).txn.xid().map(|xid| xid.0 as i64) }
    volatile "pg_current_wal_lsn" [call] () -> PG_LSN { Context::of(call.env).txn.engine().current_lsn().0 as i64 }
    volatile "pg_is_in_recovery" [call] () -> BOOL { Context::of(call.env).settings.current.is_on(Id::InHotStandby) }
    immutable "quote_ident" (name: TEXT) -> TEXT { syntax::quote_identifier(name).into_owned() }
};
