//! Holds values to the constraints of their domains.

use std::collections::HashMap;
use std::sync::Arc;

use base::{Error, Oid, Result, error};
use catalog::{ConstraintKind, UserType};
use expr::UnaryExpr;
use types::{ObjectKind, Type, Value};

use crate::context::Context;

/// The compiled checks of the domains that a session has used.
#[derive(Default)]
pub(crate) struct Domains(HashMap<Oid, Checks>);

struct Checks {
    /// The version of the domain that the conditions were compiled from.
    source: Arc<UserType>,
    /// In order of their names.
    conditions: Vec<(String, UnaryExpr)>,
}

impl Checks {
    fn compile(cx: &mut Context, source: Arc<UserType>) -> Result<Checks> {
        let mut conditions = Vec::new();
        for (domain, constraint) in
            source.domain().iter().flat_map(|it| it.constraints.iter().map(move |each| (it, each)))
        {
            if let ConstraintKind::Check { condition, .. } = &constraint.kind {
                let (bound, columns) = binder::bind_domain_check(cx, condition, domain.base)?;
                conditions.push((constraint.name.clone(), UnaryExpr::new(&bound, columns)?));
            }
        }
        conditions.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Checks { source, conditions })
    }

    fn first_broken(&mut self, value: &Value, cx: &mut Context) -> Result<Option<String>> {
        for (name, condition) in &mut self.conditions {
            if matches!(condition.apply(value, cx)?, Value::Bool(false)) {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }
}

pub(crate) fn check(cx: &mut Context, ty: Type, wanted: Type, value: &Value) -> Result<()> {
    let Some(source) = cx.catalog.current().user_type(ty.oid).cloned() else {
        return Err(error!(UNDEFINED_OBJECT, "type \"{ty}\" does not exist"));
    };
    let shown =
        |cx: &Context| types::Env::object_name(cx, ObjectKind::Type, wanted.oid).unwrap_or_else(|| wanted.to_string());
    let about = |error: Error, cx: &Context| {
        error
            .schema(cx.catalog.current().schema(source.schema).map_or("", |schema| &schema.name))
            .data_type(wanted.def().name)
    };
    if value.is_null() && source.domain().is_some_and(|domain| domain.not_null().is_some()) {
        return Err(about(error!(NOT_NULL_VIOLATION, "domain {} does not allow null values", shown(cx)), cx));
    }
    // A check may call a function that comes here again, so it is taken out while it runs.
    let mut checks = match cx.compiled.domains.0.remove(&ty.oid) {
        Some(checks) if Arc::ptr_eq(&checks.source, &source) => checks,
        _ => Checks::compile(cx, Arc::clone(&source))?,
    };
    let broken = checks.first_broken(value, cx);
    cx.compiled.domains.0.insert(ty.oid, checks);
    broken?.map_or(Ok(()), |name| {
        Err(about(
            error!(CHECK_VIOLATION, "value for domain {} violates check constraint \"{name}\"", shown(cx))
                .constraint(name),
            cx,
        ))
    })
}
