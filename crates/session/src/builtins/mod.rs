//! The builtins that need more than [`types::Env`] offers.

mod locks;
mod relations;
mod sequences;
mod transactions;

use functions::{Function, builtins};
pub(crate) use sequences::Sequences;

use crate::context::Context;
use crate::settings::Id;

pub(crate) static TABLES: &[&[Function]] =
    &[GENERAL, locks::ADVISORY, locks::BUILTINS, relations::BUILTINS, sequences::BUILTINS, transactions::BUILTINS];

static GENERAL: &[Function] = builtins! {
    volatile "pg_is_in_recovery" [call] () -> BOOL { Context::of(call.env).settings.current.is_on(Id::InHotStandby) }
};
