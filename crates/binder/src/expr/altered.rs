//! Calls of the builtins that ALTER FUNCTION, GRANT or REVOKE has changed in this database.

use base::{Error, Result, error};
use catalog::{Object, Privileges, Routine};
use functions::{Body, Function, Volatility};
use std::sync::Arc;

use crate::Binder;

/// The views and functions that PostgreSQL builds on a function, which a role must therefore be able to execute.
const BUILT_ON: [(&str, &str); 8] = [
    ("pg_cursors", "pg_cursor"),
    ("pg_locks", "pg_lock_status"),
    ("pg_prepared_statements", "pg_prepared_statement"),
    ("pg_prepared_xacts", "pg_prepared_xact"),
    ("pg_settings", "pg_show_all_settings"),
    ("pg_sleep_for", "pg_sleep"),
    ("pg_sleep_until", "pg_sleep"),
    ("pg_stat_activity", "pg_stat_get_activity"),
];

impl Binder<'_> {
    /// Like [`note_execute`](Self::note_execute), for any function that a built-in view or function is built on.
    pub(crate) fn note_execute_behind(&mut self, name: &str) -> bool {
        if !self.host.catalog().has_altered_builtins() {
            return true;
        }
        let behind = BUILT_ON.iter().find(|it| it.0 == name).and_then(|it| functions::functions(it.1).first());
        behind.is_none_or(|function| self.note_execute(function, function.args.len()))
    }

    /// The database's copy of the overload that a call with `given` arguments means, and that overload as it is built in.
    fn altered(&self, function: &Function, given: usize) -> Option<(Arc<Routine>, &'static Routine)> {
        let catalog = self.host.catalog();
        if !function.is_builtin() || self.is_for_deparser || !catalog.has_altered_builtins() {
            return None;
        }
        let original = &listing::routine_of(function, given)?.routine;
        Some((Arc::clone(catalog.routine(original.oid)?), original))
    }

    /// Notes a denial unless the role may call a builtin, and says whether it may.
    pub(crate) fn note_execute(&mut self, function: &Function, given: usize) -> bool {
        let (Some((altered, _)), false) = (self.altered(function, given), self.is_trusted) else { return true };
        // Even within a view, it is the caller's privilege that counts.
        let verdict = self.host.catalog().require(self.host.role(), &Object::Routine(altered), Privileges::EXECUTE);
        verdict.map_err(|denial| _ = self.denial.get_or_insert(denial)).is_ok()
    }

    /// What to call in place of a builtin. That is the builtin itself, unless the role may not call it or it runs otherwise.
    pub(crate) fn as_altered(&mut self, function: &'static Function, given: usize) -> Result<&'static Function> {
        if function.is_builtin() && !self.note_execute_behind(function.name) {
            let body = Body::Scalar(|call, _| Err(denied(call.function)));
            return types::intern(&format!("denied {}", function.name), [], |_| Function { body, ..*function });
        }
        let Some((altered, original)) = self.altered(function, given) else { return Ok(function) };
        let is_permitted = self.note_execute(function, given);
        let (refusal, upcall) = match function.body {
            _ if function.intrinsic.is_some() => return Ok(function),
            Body::Scalar(_) => (Body::Scalar(|call, _| Err(denied(call.function))), Body::SCALAR_UPCALL),
            Body::Set(_) => (Body::Set(|call, _| Err(denied(call.function))), Body::SET_UPCALL),
            _ => return Ok(function),
        };
        let volatility = [Volatility::Immutable, Volatility::Stable, Volatility::Volatile][altered.volatility as usize];
        if !altered.runs_like(original) {
            // It is then called as a user's function is. So an index that trusts its new volatility records its keys.
            let identity = format!("altered {} {volatility:?} {:?}", altered.oid, function.operator);
            types::intern(&identity, [], |_| Function { oid: altered.oid, volatility, body: upcall, ..*function })
        } else if is_permitted {
            Ok(function)
        } else {
            // A default or an expression of PL/pgSQL has no plan to keep the denial in.
            let identity = format!("denied {} {:?}", altered.oid, function.operator);
            types::intern(&identity, [], |_| Function { body: refusal, ..*function })
        }
    }
}

fn denied(function: &Function) -> Error {
    error!(INSUFFICIENT_PRIVILEGE, "permission denied for function {}", function.name)
}
