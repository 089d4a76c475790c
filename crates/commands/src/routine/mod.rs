//! Defines functions and procedures.

pub mod aggregate;
pub mod builtin;
pub mod language_sql;

use std::mem::discriminant;

use base::{Error, Oid, Result, bail, error};
use binder::{MAX_ARGUMENTS, Variables};
use catalog::{
    NameKind, NameSpace, Object, Parameter, ParameterMode, Routine, RoutineBody, TransactionAccess, Volatility,
};
use storage::LockMode;
use syntax::ast::{self, DeclaredType, ObjectKind, ObjectName, QualifiedName, RoutineOption};
use types::{Type, TypeCategory, oid};

use crate::Host;
use crate::object::{find, naming, options};

pub fn declared_type(host: &mut dyn binder::Host, written: &DeclaredType) -> Result<Type> {
    match *written {
        DeclaredType::Named(ref name) => Ok(binder::resolve_type(host, name)?.without_typmod()),
        DeclaredType::OfColumn(QualifiedName { database, schema, name, offset }) => {
            let table = QualifiedName { database: None, schema: database, name: schema.unwrap_or_default(), offset };
            let table = binder::open_table(host, &table, LockMode::AccessShare)?;
            Ok(table.columns[find::column(&table, name)?].ty.without_typmod())
        }
    }
}

/// Finds and locks a routine. Its arguments may be left out if no other has its name.
pub fn open(host: &mut dyn binder::Host, written: &ObjectName, mode: LockMode) -> Result<Object> {
    let (ObjectName { kind, name, parameters }, schemas) =
        (*written, binder::schemas_for(host, NameKind::Routine, &written.name)?);
    let inputs = parameters.map(|all| all.iter().filter(|it| it.mode != ast::ParameterMode::Out));
    let types =
        inputs.map(|inputs| inputs.map(|it| declared_type(host, &it.ty)).collect::<Result<Vec<_>>>()).transpose()?;
    let catalog = host.catalog();
    let fits = |it: &Routine| {
        let is_listed = |types: &Vec<Type>, known: &mut dyn Iterator<Item = &Parameter>| {
            known.map(|it| it.ty.oid).eq(types.iter().map(|ty| ty.oid))
        };
        types.as_ref().is_none_or(|types| is_listed(types, &mut it.inputs()) || is_listed(types, &mut it.arguments()))
    };
    let in_schema = |&schema: &Oid| {
        let builtin = builtin::in_schema(catalog, schema, listing::routines_named(name.name)).map(|it| &it.routine);
        catalog.routines_named(schema, name.name).chain(builtin)
    };
    let found: Vec<_> = schemas.iter().flat_map(in_schema).filter(|it| fits(it)).collect();
    if found.iter().any(|other| !other.inputs().map(|it| it.ty.oid).eq(found[0].inputs().map(|it| it.ty.oid))) {
        return Err(error!(AMBIGUOUS_FUNCTION, "{} name \"{name}\" is not unique", kind.noun())
            .hint("Specify the argument list."));
    }
    let oid = found.first().map(|routine| routine.oid);
    let listed = types.iter().flatten().map(Type::to_string).collect::<Vec<_>>().join(", ");
    oid.map_or(Ok(()), |oid| builtin::store_copy(host, oid))?;
    let (catalog, txn) = host.catalog_txn();
    let Some(object) = catalog.find_and_lock(txn, mode, |catalog| catalog.object(oid?))? else {
        bail!(UNDEFINED_FUNCTION, "{} {name}({listed}) does not exist", kind.noun());
    };
    if kind != ObjectKind::Routine && find::kind_of(&object) != Some(kind) {
        return Err(find::wrong_kind(name, kind));
    }
    Ok(object)
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(base::SqlState::INVALID_FUNCTION_DEFINITION, message)
}

pub fn parameters(host: &mut dyn binder::Host, written: &[ast::Parameter]) -> Result<Vec<Parameter>> {
    let mut all: Vec<Parameter> = Vec::new();
    for parameter in written {
        let mode = match parameter.mode {
            ast::ParameterMode::In => ParameterMode::In,
            ast::ParameterMode::Out => ParameterMode::Out,
            ast::ParameterMode::InOut => ParameterMode::InOut,
            ast::ParameterMode::Variadic => ParameterMode::Variadic,
            ast::ParameterMode::Table => ParameterMode::Table,
        };
        let (name, ty) = (parameter.name.unwrap_or_default(), declared_type(host, &parameter.ty)?);
        let mut same_side = all
            .iter()
            .filter(|it| (it.mode.is_input() && mode.is_input()) || (it.mode.is_output() && mode.is_output()));
        let is_array = ty.element().is_some() || [oid::ANYARRAY, oid::ANYCOMPATIBLEARRAY, oid::ANY].contains(&ty.oid);
        if mode == ParameterMode::Table && all.iter().any(|it| it.mode.is_output() && it.mode != mode) {
            bail!(SYNTAX_ERROR, "OUT and INOUT arguments aren't allowed in TABLE functions");
        } else if mode.is_input() && all.iter().any(|it| it.mode == ParameterMode::Variadic) {
            return Err(invalid("VARIADIC parameter must be the last input parameter"));
        } else if mode == ParameterMode::Variadic && !is_array {
            return Err(invalid("VARIADIC parameter must be an array"));
        } else if !name.is_empty() && same_side.any(|it| it.name == name) {
            return Err(invalid(format!("parameter name \"{name}\" used more than once")));
        } else if parameter.default.is_some() && !mode.is_input() {
            return Err(invalid("only input parameters can have default values"));
        } else if parameter.default.is_none() && mode.is_input() && all.iter().any(|it| it.default.is_some()) {
            return Err(invalid("input parameters after one with a default value must also have defaults"));
        } else if mode.is_input() && all.iter().filter(|it| it.mode.is_input()).count() == MAX_ARGUMENTS {
            bail!(TOO_MANY_ARGUMENTS, "functions cannot have more than {MAX_ARGUMENTS} arguments");
        }
        let default = parameter.default.map(|default| binder::stored_argument(host, default, ty)).transpose()?;
        all.push(Parameter { name: name.to_owned(), mode, ty, default });
    }
    Ok(all)
}

/// A new routine with the default properties.
pub fn blank(host: &mut dyn Host, name: &QualifiedName, parameters: Vec<Parameter>, result: Type) -> Result<Routine> {
    let schema = naming::creation_schema(host, name)?;
    parameters
        .iter()
        .map(|parameter| parameter.ty)
        .chain([result])
        .try_for_each(|ty| crate::table::column::require_usable(host, ty))?;
    Ok(Routine {
        oid: Oid(0),
        schema,
        acl: crate::access::initial_acl(host, host.role(), Some(schema), catalog::Securable::Routine),
        name: name.name.to_owned(),
        owner: host.role(),
        parameters,
        result,
        returns_set: false,
        is_procedure: false,
        hints: Default::default(),
        volatility: Volatility::Volatile,
        strict: false,
        security_definer: false,
        settings: Vec::new(),
        body: RoutineBody::Standard(Vec::new()),
    })
}

fn apply_options(host: &mut dyn Host, routine: &mut Routine, written: &[RoutineOption]) -> Result<()> {
    let is_positive = |number: &str| number.parse::<f64>().is_ok_and(|number| number > 0.0);
    for (position, option) in written.iter().enumerate() {
        match *option {
            RoutineOption::Setting(change) => options::change_setting(host, &mut routine.settings, change)?,
            _ if written[..position].iter().any(|earlier| discriminant(earlier) == discriminant(option)) => {
                bail!(SYNTAX_ERROR, "conflicting or redundant options")
            }
            RoutineOption::Volatility(_)
            | RoutineOption::Strict(_)
            | RoutineOption::Window
            | RoutineOption::Leakproof(_)
            | RoutineOption::Cost(_)
            | RoutineOption::Rows(_)
            | RoutineOption::Parallel(_)
                if routine.is_procedure =>
            {
                return Err(invalid("invalid attribute in procedure definition"));
            }
            RoutineOption::Volatility(ast::Volatility::Immutable) => routine.volatility = Volatility::Immutable,
            RoutineOption::Volatility(ast::Volatility::Stable) => routine.volatility = Volatility::Stable,
            RoutineOption::Volatility(ast::Volatility::Volatile) => routine.volatility = Volatility::Volatile,
            RoutineOption::Strict(strict) => routine.strict = strict,
            RoutineOption::SecurityDefiner(is_definer) => routine.security_definer = is_definer,
            RoutineOption::Window => return Err(Error::unsupported("a user-defined window function")),
            RoutineOption::Cost(number) | RoutineOption::Rows(number) if !is_positive(number) => {
                bail!(INVALID_PARAMETER_VALUE, "COST and ROWS must be positive")
            }
            RoutineOption::Rows(_) if !routine.returns_set => {
                bail!(INVALID_PARAMETER_VALUE, "ROWS is not applicable when function does not return a set")
            }
            RoutineOption::Parallel(safety) if !matches!(safety, "safe" | "restricted" | "unsafe") => {
                bail!(SYNTAX_ERROR, "parameter \"parallel\" must be SAFE, RESTRICTED, or UNSAFE")
            }
            RoutineOption::Leakproof(true) if !host.catalog().is_superuser(host.role()) => {
                bail!(INSUFFICIENT_PRIVILEGE, "only superuser can define a leakproof function")
            }
            RoutineOption::Leakproof(leakproof) => routine.hints.leakproof = leakproof,
            RoutineOption::Cost(number) => routine.hints.cost = number.parse().ok(),
            RoutineOption::Rows(number) => routine.hints.rows = number.parse().ok(),
            RoutineOption::Parallel(safety) => routine.hints.parallel = safety.bytes().next(),
            RoutineOption::Language(_) | RoutineOption::Source(_) => {}
        }
    }
    Ok(())
}

fn result_type(host: &mut dyn binder::Host, parameters: &[Parameter], written: Option<&DeclaredType>) -> Result<Type> {
    let implied = match parameters.iter().filter(|it| it.mode.is_output()).collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(only.ty),
        _ => Some(Type::RECORD),
    };
    match (written.map(|written| declared_type(host, written)).transpose()?, implied) {
        (Some(declared), Some(implied)) if declared != implied => {
            Err(invalid(format!("function result type must be {implied} because of OUT parameters")))
        }
        (declared, implied) => declared.or(implied).ok_or_else(|| invalid("function result type must be specified")),
    }
}

/// A polymorphic type must follow from the arguments, and a range cannot follow from its element.
pub fn require_deducible(routine: &Routine, ty: Type) -> Result<()> {
    let (name, is_compatible) = (ty.def().name, |name: &str| name.starts_with("anycompatible"));
    let tells = |input: Type| {
        let known = input.def().name;
        input.def().is_polymorphic()
            && is_compatible(known) == is_compatible(name)
            && (known.ends_with("range") || !name.ends_with("range"))
    };
    if ty.def().is_polymorphic() && !routine.inputs().any(|input| tells(input.ty)) {
        return Err(
            invalid("cannot determine result data type").detail(format!("No input tells what {ty} stands for."))
        );
    }
    Ok(())
}

pub fn create(host: &mut dyn Host, create: &ast::CreateRoutine) -> Result<()> {
    let (is_procedural, is_procedure) = (is_procedural(create)?, create.is_procedure);
    if is_procedural {
        host.catalog().require_plpgsql()?;
    }
    let parameters = parameters(host, create.parameters)?;
    let mut after_optional =
        parameters.iter().skip_while(|it| it.default.is_none() && it.mode != ParameterMode::Variadic);
    let result = match is_procedure {
        true if after_optional.any(|it| it.mode == ParameterMode::Out) => {
            return Err(invalid(
                "procedure OUT parameters cannot appear after a VARIADIC one or one with a default value",
            ));
        }
        true if parameters.iter().any(|it| it.mode.is_output()) => Type::RECORD,
        true => Type::VOID,
        false => result_type(host, &parameters, create.result.as_ref())?,
    };
    let mut routine =
        Routine { returns_set: create.returns_set, is_procedure, ..blank(host, &create.name, parameters, result)? };
    apply_options(host, &mut routine, create.options)?;
    routine.outputs().map(|output| output.ty).chain([result]).try_for_each(|ty| require_deducible(&routine, ty))?;
    routine.body = body(host, &routine, create, is_procedural)?;
    let routine = put(host, routine, create.replace)?;
    let is_checked = create.body.is_some() || host.setting("check_function_bodies").as_deref() == Some("on");
    match is_procedural {
        _ if !is_checked => Ok(()),
        true => host.settings().with(&routine.settings, &mut |host| host.compiler().check_procedural(&routine)),
        false => language_sql::validate(host, &routine),
    }
}

/// Whether the language is PL/pgSQL, and not SQL.
fn is_procedural(create: &ast::CreateRoutine) -> Result<bool> {
    let language =
        create.options.iter().find_map(|it| if let RoutineOption::Language(name) = *it { Some(name) } else { None });
    match language.or(create.body.map(|_| "sql")) {
        None => Err(invalid("no language specified")),
        Some("sql") => Ok(false),
        Some("plpgsql" | "c" | "internal") if create.body.is_some() => {
            Err(invalid("inline SQL function body only valid for language SQL"))
        }
        Some("plpgsql") => Ok(true),
        Some(other @ ("c" | "internal")) => Err(Error::unsupported(format_args!("a function in the language {other}"))),
        Some(other) => bail!(UNDEFINED_OBJECT, "language \"{other}\" does not exist"),
    }
}

fn body(
    host: &mut dyn binder::Host,
    routine: &Routine,
    create: &ast::CreateRoutine,
    is_procedural: bool,
) -> Result<RoutineBody> {
    let source =
        create.options.iter().find_map(|it| if let RoutineOption::Source(texts) = *it { Some(texts) } else { None });
    let is_pseudo = |ty: &Type| {
        ty.def().category == TypeCategory::Pseudo
            && !ty.def().is_polymorphic()
            && !(is_procedural && *ty == Type::RECORD)
    };
    let is_trigger = is_procedural && routine.result == Type::TRIGGER;
    let result = Some(routine.result).filter(|ty| !is_trigger && ![oid::RECORD, oid::VOID].contains(&ty.oid));
    match routine.inputs().map(|input| input.ty).chain(result).find(is_pseudo) {
        Some(ty) if is_procedural => bail!(FEATURE_NOT_SUPPORTED, "PL/pgSQL functions cannot take or return type {ty}"),
        Some(ty) => return Err(invalid(format!("SQL functions cannot take or return type {ty}"))),
        None if is_trigger && !routine.parameters.is_empty() => {
            return Err(invalid("trigger functions cannot have declared arguments"));
        }
        None => {}
    }
    match (source, create.body) {
        (Some([text]), None) if is_procedural => Ok(RoutineBody::Procedural((*text).to_owned())),
        (Some([text]), None) => Ok(RoutineBody::Text((*text).to_owned())),
        (Some(_), None) => Err(invalid("only one AS item needed for this language")),
        (Some(_), Some(_)) => Err(invalid("duplicate function body specified")),
        (None, None) => Err(invalid("no function body specified")),
        (None, Some(_)) if routine.inputs().any(|input| input.ty.def().is_polymorphic()) => {
            Err(invalid("SQL function with unquoted function body cannot have polymorphic arguments"))
        }
        (None, Some(statements)) => {
            let variables = Variables::of(routine, &routine.inputs().map(|input| input.ty).collect::<Vec<_>>());
            let store = |parsed: &ast::Parsed| {
                if !parsed.statement.is_plannable() {
                    return Err(Error::unsupported("a utility statement in an unquoted SQL function body"));
                }
                binder::stored_statement(host, parsed, &variables)
            };
            statements.iter().map(store).collect::<Result<_>>().map(RoutineBody::Standard)
        }
    }
}

/// Gives a routine its OID, which is that of the one that it replaces, if any.
pub fn put(host: &mut dyn TransactionAccess, mut routine: Routine, replace: bool) -> Result<Routine> {
    let (space, key) =
        (NameSpace::Routines(routine.schema), Routine::key(&routine.name, routine.inputs().map(|it| it.ty.oid)));
    let is_free = naming::claim_in(host, space, &key)?;
    routine.oid =
        match if is_free || !replace { None } else { find::open_in(host, space, &key, LockMode::ShareRowExclusive)? } {
            Some(ref found @ Object::Routine(ref old)) => {
                find::require_owner(host, found)?;
                (routine.owner, routine.acl) = (old.owner, old.acl.clone());
                check_replacement(old, &routine).map(|()| old.oid)?
            }
            _ if is_free => crate::new_oid(host),
            _ => bail!(DUPLICATE_FUNCTION, "function \"{}\" already exists with same argument types", routine.name),
        };
    crate::put(host, routine.clone()).map(|()| routine)
}

/// Fails unless whatever calls the old routine can call the new one.
fn check_replacement(old: &Routine, new: &Routine) -> Result<()> {
    let result = |it: &Routine| {
        let mut fields = Vec::new();
        if it.result.oid == oid::RECORD {
            fields.extend(it.outputs().map(|output| (output.name.clone(), output.ty.oid)));
        }
        (it.result.oid, it.returns_set, fields)
    };
    if (old.is_aggregate(), old.is_procedure) != (new.is_aggregate(), new.is_procedure) {
        bail!(WRONG_OBJECT_TYPE, "cannot change routine kind");
    } else if result(old) != result(new) {
        return Err(invalid("cannot change return type of existing function").hint("Use DROP FUNCTION first."));
    }
    for (old, new) in old.inputs().zip(new.inputs()) {
        if !old.name.is_empty() && old.name != new.name {
            return Err(invalid(format!("cannot change name of input parameter \"{}\"", old.name)));
        } else if old.default.is_some() && new.default.is_none() {
            return Err(invalid("cannot remove parameter defaults from existing function"));
        }
    }
    Ok(())
}

pub fn alter(host: &mut dyn Host, name: &ObjectName, options: &[RoutineOption]) -> Result<()> {
    let Object::Routine(routine) = open(host, name, LockMode::ShareRowExclusive)? else {
        unreachable!("it finds routines")
    };
    if options.iter().any(|option| matches!(option, RoutineOption::Language(_) | RoutineOption::Source(_))) {
        bail!(SYNTAX_ERROR, "ALTER FUNCTION cannot change a function's body");
    }
    find::require_owner(host, &Object::Routine(routine.clone()))?;
    let mut routine = Routine::clone(&routine);
    apply_options(host, &mut routine, options)?;
    builtin::require_effective(&routine)?;
    crate::put(host, routine)
}
