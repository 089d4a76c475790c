//! The builtins that need more than [`types::Env`] offers.

mod locks;
mod relations;
mod transactions;

use functions::{Function, builtins};

use crate::context::Context;
use crate::settings::Id;

pub(crate) static TABLES: &[&[Function]] =
    &[GENERAL, locks::ADVISORY, locks::BUILTINS, relations::BUILTINS, transactions::BUILTINS];

static GENERAL: &[Function] = builtins! {
    volatile "pg_is_in_recovery" [call] () -> BOOL { Context::of(call.env).settings.current.is_on(Id::InHotStandby) }
};
