//! The builtins that need more than [`types::Env`] offers.

mod definitions;
mod locks;
mod relations;
mod sequences;
mod transactions;

pub(crate) use definitions::view_definition;
use functions::{Function, builtins};
pub(crate) use sequences::{Sequences, last_value};

use crate::context::Context;
use crate::settings::Id;

pub(crate) static TABLES: &[&[Function]] = &[
    GENERAL,
    definitions::BUILTINS,
    locks::ADVISORY,
    locks::BUILTINS,
    relations::BUILTINS,
    sequences::BUILTINS,
    transactions::BUILTINS,
];

static GENERAL: &[Function] = builtins! {
    // What WHERE CURRENT OF and WITH CHECK OPTION are bound to.
    stable "trunkline_current_of" [call] (cursor: TEXT, table: OID) -> TID {
        Context::of(call.env).current_of(cursor, base::Oid(table as u32))?
    }
    stable "trunkline_check_option" (holds: BOOL?, view: TEXT) -> BOOL {
        if holds != Some(true) {
            base::bail!(WITH_CHECK_OPTION_VIOLATION, "new row violates check option for view \"{view}\"");
        }
        true
    }
    stable "pg_basetype" [call] (ty: REGTYPE) -> REGTYPE {
        Context::of(call.env).catalog.current().type_of(base::Oid(ty as u32)).map(|ty| ty.base().oid)
    }
    volatile "pg_is_in_recovery" [call] () -> BOOL { Context::of(call.env).settings.current.is_on(Id::InHotStandby) }
};
