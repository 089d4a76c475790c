//! CREATE AGGREGATE. Its functions are kept as calls on the state and the arguments.

use std::sync::Arc;

use base::{Error, Result, bail, error};
use binder::Variables;
use catalog::{Aggregate, Parameter, ParameterMode, Routine, RoutineBody, Sql, Volatility};
use ir::{Expr, ExprKind};
use syntax::ast::{self, Attribute, TypeName};

use types::{Type, oid};

use crate::routine::invalid;
use crate::{Host, routine};

/// The attributes that are accepted and ignored. They serve moving windows, parallel plans and estimates, and so cannot change
/// a result.
#[rustfmt::skip]
const IGNORED_ATTRIBUTES: &[&str] = &[
    "combinefunc", "deserialfunc", "finalfunc_modify", "mfinalfunc", "mfinalfunc_extra", "mfinalfunc_modify", "minitcond",
    "minvfunc", "msfunc", "msspace", "mstype", "parallel", "serialfunc", "sortop", "sspace",
];
const ATTRIBUTES: &[&str] = &["basetype", "finalfunc", "finalfunc_extra", "initcond", "sfunc", "stype"];

struct Attributes<'a>(&'a [(&'a str, Attribute<'a>)]);

impl<'a> Attributes<'a> {
    fn get(&self, name: &str) -> Option<Attribute<'a>> {
        self.0.iter().rev().find(|(known, _)| known.trim_end_matches('1') == name).map(|&(_, value)| value)
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        self.get(name).map(|value| match value {
            Attribute::Absent => "",
            Attribute::Name(written) => written.name.name,
            Attribute::Text(text) => text,
        })
    }

    fn name(&self, name: &str) -> Option<TypeName<'a>> {
        let of_text = |text| TypeName { name: ast::QualifiedName::bare(text, 0), modifiers: &[], dimensions: 0 };
        if let Attribute::Name(written) = self.get(name)? { Some(written) } else { self.text(name).map(of_text) }
    }
}

pub fn create(host: &mut dyn Host, create: &ast::CreateAggregate) -> Result<()> {
    let attributes = Attributes(create.attributes);
    for (name, _) in create.attributes {
        if !ATTRIBUTES.contains(&name.trim_end_matches('1')) && !IGNORED_ATTRIBUTES.contains(name) {
            host.notice(
                error!(SYNTAX_ERROR, "aggregate attribute \"{name}\" not recognized").severity(base::Severity::Warning),
            );
        }
    }
    let required = |name| attributes.name(name).ok_or_else(|| invalid(format!("aggregate {name} must be specified")));
    let (state, function) = (required("stype")?, required("sfunc")?);
    let parameters = match (create.parameters, attributes.name("basetype")) {
        (Some(written), None) => routine::parameters(host, written)?,
        (None, Some(base)) if base.name.name.eq_ignore_ascii_case("any") => Vec::new(),
        (None, Some(base)) => {
            let ty = binder::resolve_type(host, &base)?.without_typmod();
            vec![Parameter { name: String::new(), mode: ParameterMode::In, ty, default: None }]
        }
        _ => return Err(invalid("aggregate input type must be specified once")),
    };
    let state = binder::resolve_type(host, &state)?.without_typmod();
    let mut routine =
        Routine { volatility: Volatility::Immutable, ..routine::blank(host, &create.name, parameters, state)? };
    routine::require_deducible(&routine, state)?;
    if routine.outputs().next().is_some() {
        return Err(Error::unsupported("an aggregate with output arguments"));
    }

    let declared: Vec<_> = [state].into_iter().chain(routine.inputs().map(|input| input.ty)).collect();
    let is_variadic = routine.inputs().any(|input| input.mode == ParameterMode::Variadic);
    let (step, transition) = call(host, &function, &declared, is_variadic)?;
    let initial = attributes.text("initcond").map(str::to_owned);
    if step.ty.oid != sample(state).oid {
        bail!(DATATYPE_MISMATCH, "return type of transition function {} is not {state}", function.name);
    } else if called(&step).is_some_and(|it| it.strict) && initial.is_none() && declared.get(1) != Some(&state) {
        return Err(invalid(
            "must not omit initial value when transition function is strict and transition type is not compatible with input type",
        ));
    } else if let (Some(text), false) = (&initial, state.def().is_polymorphic()) {
        state.input(text, host)?;
    }
    let passed =
        if attributes.text("finalfunc_extra").is_some_and(|flag| flag != "false") { declared.len() } else { 1 };
    let finish = attributes.name("finalfunc").map(|name| call(host, &name, &declared[..passed], false)).transpose()?;
    if let Some((last, _)) = &finish {
        let is_generic = declared[..passed].iter().any(|ty| ty.def().is_polymorphic());
        routine.result = match called(last) {
            Some(function) if is_generic => function.result,
            _ => last.ty.without_typmod(),
        };
    }
    routine.body = RoutineBody::Aggregate(Aggregate { state, initial, transition, finish: finish.map(|(_, sql)| sql) });
    routine::put(host, routine, create.replace).map(drop)
}

fn called(call: &Expr) -> Option<&'static functions::Function> {
    if let ExprKind::Call { function, .. } = call.kind { Some(function) } else { None }
}

/// A type to try a polymorphic definition with.
fn sample(ty: Type) -> Type {
    match ty.oid {
        oid::ANYARRAY | oid::ANYCOMPATIBLEARRAY => Type::INT4_ARRAY,
        oid::ANYRANGE | oid::ANYCOMPATIBLERANGE => Type::INT4RANGE,
        oid::ANYMULTIRANGE | oid::ANYCOMPATIBLEMULTIRANGE => Type::INT4MULTIRANGE,
        _ if ty.def().is_polymorphic() || ty.oid == oid::ANY => Type::INT4,
        _ => ty,
    }
}

fn call(
    host: &mut dyn binder::Host,
    function: &TypeName,
    types: &[Type],
    is_variadic: bool,
) -> Result<(Expr, Arc<Sql>)> {
    let argument = |number| format!("{}${number}", if is_variadic && number == types.len() { "VARIADIC " } else { "" });
    let text =
        format!("{}({})", function.name.quoted(), (1..=types.len()).map(argument).collect::<Vec<_>>().join(", "));

    let (bound, sql) = binder::stored_formula(host, &text, &Variables::numbered(types.iter().map(|&ty| sample(ty))))?;
    let fits = |(declared, taken): (&Type, &Type)| {
        !declared.def().is_polymorphic() || taken.def().category == types::TypeCategory::Pseudo
    };
    if !called(&bound).is_some_and(|found| types.iter().zip(found.args).all(fits)) {
        bail!(UNDEFINED_FUNCTION, "function {} does not exist for the types of the aggregate", function.name);
    }
    called(&bound).map_or(Ok(()), |found| host.require_privilege(found.oid, catalog::Privileges::EXECUTE))?;
    Ok((bound, sql))
}
