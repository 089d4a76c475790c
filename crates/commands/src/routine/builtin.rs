//! Built-in routines as the subjects of commands.
//!
//! A database stores a copy of a builtin when a command first names it. From then on ALTER, GRANT and COMMENT treat it as any
//! routine, and the binder heeds the copy. It goes with its extension.

use base::{Error, Oid, Result};
use catalog::{Catalog, NameSpace, Routine, TransactionAccess, Volatility};
use functions::Body;
use listing::BuiltinRoutine;

/// Those among some builtins that are in a schema, and that a command may name.
pub fn in_schema<'a>(
    catalog: &'a Catalog,
    schema: Oid,
    among: &'static [BuiltinRoutine],
) -> impl Iterator<Item = &'static BuiltinRoutine> + 'a {
    among.iter().filter(move |it| it.has_fixed_oid() && listing::schema_of(catalog, &it.routine) == Some(schema))
}

/// Gives the database its copy of the builtin with this OID, if that is one and it has none yet.
pub fn store_copy(host: &mut dyn TransactionAccess, oid: Oid) -> Result<()> {
    if let Some(builtin) = listing::routine(oid)
        && host.catalog().routine(oid).is_none()
        && crate::object::naming::claim_in(host, NameSpace::AlteredBuiltins, &oid.to_string())?
    {
        crate::put(host, Routine::clone(&builtin.routine))?;
    }
    Ok(())
}

/// Fails unless calls would follow what ALTER FUNCTION has made of a routine.
///
/// An immutable builtin must run as it is, since indexes call it with no session.
pub fn require_effective(altered: &Routine) -> Result<()> {
    let Some(BuiltinRoutine { routine: original, function, .. }) = listing::routine(altered.oid) else { return Ok(()) };
    let is_plain =
        function.is_some_and(|it| matches!(it.body, Body::Scalar(_) | Body::Set(_)) && it.operator.is_none());
    let may_differ = is_plain && original.volatility != Volatility::Immutable && altered.strict == original.strict;
    if may_differ || altered.runs_like(original) {
        return Ok(());
    }
    Err(Error::unsupported(format_args!("this change to the built-in function {}", altered.name)))
}

pub fn is_aggregate(routine: &Routine) -> bool {
    listing::aggregate(routine.oid).is_some()
}
