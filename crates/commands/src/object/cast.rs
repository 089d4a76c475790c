//! The casts that users define.

use base::{Result, bail, error};
use binder::Variables;
use catalog::{Cast, CastContext, CastMethod, NameSpace, Object};
use storage::LockMode;
use syntax::ast::{CreateCast, ObjectName};
use types::{Type, TypeCategory};

use crate::object::{find, naming};
use crate::routine;

fn types_of(host: &mut dyn binder::Host, written: &ObjectName) -> Result<Vec<Type>> {
    written.parameters.unwrap_or_default().iter().map(|parameter| routine::declared_type(host, &parameter.ty)).collect()
}

pub fn open(host: &mut dyn binder::Host, written: &ObjectName, mode: LockMode) -> Result<Object> {
    let types = types_of(host, written)?;
    let missing = || error!(UNDEFINED_OBJECT, "cast from type {} to type {} does not exist", types[0], types[1]);
    find::open_in(host, NameSpace::Casts, &Cast::name_for(types[0].oid, types[1].oid), mode)?.ok_or_else(missing)
}

pub fn create(host: &mut dyn binder::Host, create: &CreateCast) -> Result<()> {
    let [source, target] = types_of(host, &create.types)?[..] else { unreachable!("a cast has two types") };
    if let Some(ty) = [source, target].iter().find(|ty| ty.def().category == TypeCategory::Pseudo) {
        bail!(WRONG_OBJECT_TYPE, "data type {ty} is a pseudo-type");
    } else if source == target {
        bail!(INVALID_OBJECT_DEFINITION, "source data type and target data type are the same");
    }
    let method = create
        .function
        .map(|function| call(host, &function, source, target))
        .transpose()?
        .unwrap_or(CastMethod::ViaText);
    let context = match create {
        CreateCast { is_implicit: true, .. } => CastContext::Implicit,
        CreateCast { is_for_assignment: true, .. } => CastContext::Assignment,
        _ => CastContext::Explicit,
    };
    let (name, oid) = (Cast::name_for(source.oid, target.oid), crate::new_oid(host));
    let is_builtin = source.def().is_builtin()
        && target.def().is_builtin()
        && functions::cast(source, target)
            .is_some_and(|it| matches!(it.method, functions::CastMethod::Function(_) | functions::CastMethod::Relabel));
    let cast = Object::from(Cast { oid, name, source, target, context, method });
    find::require_owner(host, &cast)?;
    if is_builtin || !naming::claim_in(host, NameSpace::Casts, cast.name())? {
        bail!(DUPLICATE_OBJECT, "cast from type {source} to type {target} already exists");
    }
    crate::put(host, cast)
}

fn call(host: &mut dyn binder::Host, function: &ObjectName, source: Type, target: Type) -> Result<CastMethod> {
    let (taken, count) = (types_of(host, function)?, function.parameters.map_or(1, <[_]>::len));
    let is_like =
        |a: Type, b: Type| functions::cast(a, b).is_some_and(|cast| cast.method == functions::CastMethod::Relabel);
    let invalid =
        |what| error!(INVALID_OBJECT_DEFINITION, "{what} of cast function must match the data types of the cast");
    if !(1..=3).contains(&count)
        || !taken.iter().zip([source, Type::INT4, Type::BOOL]).all(|(&taken, given)| is_like(given, taken))
    {
        return Err(invalid("arguments"));
    }
    let text = format!("{}({})", function.name.quoted(), ["$1", "$2", "$3"][..count].join(", "));
    let (bound, sql) = binder::stored_formula(host, &text, &Variables::numbered([source, Type::INT4, Type::BOOL]))?;
    if !matches!(bound.kind, ir::ExprKind::Call { .. }) || !is_like(bound.ty, target) {
        return Err(invalid("return data type"));
    }
    Ok(CastMethod::Function(sql))
}
