//! The casts that users give their types, for builtins that cast by themselves: `to_json` and its kin, `||` and `quote_literal`.

use std::collections::HashMap;
use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Cast, CastMethod};
use expr::UnaryExpr;
use types::{Type, Value};

use crate::context::Context;

/// PostgreSQL's own types lie below this. Those of extensions and of users do not.
const FIRST_OTHER_TYPE: Oid = Oid(10_000);

/// The casts that a session has compiled, by OID. Each serves until the catalog has a newer version of it.
#[derive(Default)]
pub(crate) struct UserCasts(HashMap<Oid, (Arc<Cast>, UnaryExpr)>);

pub(crate) fn apply(cx: &mut Context, from: Type, to: Type, value: &Value) -> Result<Option<Value>> {
    if from.oid < FIRST_OTHER_TYPE {
        return Ok(None);
    }
    let cast = cx.catalog.current().cast(from.oid, to.oid);
    let Some(cast) = cast.filter(|cast| matches!(cast.method, CastMethod::Function(_))).cloned() else {
        return Ok(None);
    };
    // Its function may come here again, so it is taken out while it runs.
    let mut formula = match cx.compiled.user_casts.0.remove(&cast.oid) {
        Some((compiled, formula)) if Arc::ptr_eq(&compiled, &cast) => formula,
        _ => binder::bind_cast(cx, from, to).and_then(|(bound, columns)| UnaryExpr::new(&bound, columns))?,
    };
    let result = formula.apply(value, cx);
    cx.compiled.user_casts.0.insert(cast.oid, (cast, formula));
    result.map(Some)
}
