//! The casts to `json` that users give their types, which `to_json` and its kin honour.

use std::collections::HashMap;
use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Cast, CastMethod};
use expr::Formula;
use types::{Type, Value};

use crate::context::Context;

/// PostgreSQL's own types lie below this. Those of extensions and of users do not.
const FIRST_OTHER_TYPE: Oid = Oid(10_000);

/// Those that a session has compiled, by type. Each serves until the catalog has another.
#[derive(Default)]
pub(crate) struct JsonCasts(HashMap<Oid, (Arc<Cast>, Formula)>);

pub(crate) fn apply(cx: &mut Context, ty: Type, value: &Value) -> Result<Option<Value>> {
    if ty.oid < FIRST_OTHER_TYPE {
        return Ok(None);
    }
    let cast = cx.catalog.current().cast(ty.oid, Type::JSON.oid);
    let Some(cast) = cast.filter(|cast| matches!(cast.method, CastMethod::Function(_))).cloned() else {
        return Ok(None);
    };
    // Its function may come here again, so it is taken out while it runs.
    let mut formula = match cx.json_casts.0.remove(&ty.oid) {
        Some((compiled, formula)) if Arc::ptr_eq(&compiled, &cast) => formula,
        _ => binder::bind_cast(cx, ty, Type::JSON).and_then(|(bound, columns)| Formula::new(&bound, columns))?,
    };
    let json = formula.apply(value, cx);
    cx.json_casts.0.insert(ty.oid, (cast, formula));
    json.map(Some)
}
