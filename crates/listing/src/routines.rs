//! The built-in entries of `pg_proc`.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use base::{Oid, Result};
use catalog::{
    Catalog, CatalogAccess, Grant, Hints, Object, Parameter, ParameterMode, Privileges, Routine, RoutineBody, Sql,
    Volatility, oids,
};
use functions::{Body, Function};
use types::Type;

use crate::derived::Derivations;
use crate::facts::{self, RoutineFacts, type_named, types_named};

/// The builtins that PostgreSQL lacks are numbered from here. Their OIDs may change from one release to the next.
const FIRST_OWN: u32 = 15_500;

/// The functions that only stand for syntax.
const SPECIAL_FORMS: [&str; 3] = ["xml_is_document", "xmlparse", "xmlserialize"];

pub struct BuiltinRoutine {
    /// As it is until a database alters it.
    pub routine: Arc<Routine>,
    /// What runs it. A support routine has none, and neither has a cast that changes nothing here.
    pub function: Option<&'static Function>,
    pub symbol: &'static str,
}

impl BuiltinRoutine {
    /// Whether its OID lasts, so that a database may store it.
    pub fn has_fixed_oid(&self) -> bool {
        self.routine.oid.0 < FIRST_OWN
    }
}

struct Listing {
    /// In the order of their names.
    routines: Vec<BuiltinRoutine>,
    positions: HashMap<Oid, usize>,
    /// The functions whose names no declaration has.
    derived: HashMap<&'static str, Vec<&'static Function>>,
}

static LISTING: LazyLock<Listing> = LazyLock::new(|| {
    let signature =
        |facts: &'static RoutineFacts| Some((facts, types_named(facts.arguments)?, type_named(facts.result)?));
    let known = Vec::from_iter(facts::ROUTINES.iter().filter_map(signature));
    let declared = Vec::from_iter(known.iter().map(|(facts, args, _)| declaration(facts, args)));
    let derivations =
        Derivations::new(known.iter().zip(&declared).filter_map(|(it, &function)| Some((it.0, function?))));
    let (mut routines, mut derived) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for ((facts, args, result), mut function) in known.into_iter().zip(declared.iter().copied()) {
        if functions::functions(facts.name).is_empty()
            && let Some(made) = derivations.function(facts, &args, result)
        {
            let made = &*Box::leak(Box::new(made));
            derived.entry(facts.name).or_default().push(made);
            function = Some(made);
        }
        // A call such as `int8(1)` is read as a cast.
        let is_cast =
            facts.name == facts.result && matches!(args[..], [from] if functions::cast(from, result).is_some());
        let is_only_named = facts.is_support() || derivations.serves_type(facts.oid) || reaches_files(facts.name);
        if function.is_some() || is_cast || is_only_named {
            let routine = Arc::new(from_facts(facts, &args, result, function));
            routines.push(BuiltinRoutine { routine, function, symbol: facts.symbol });
        }
    }
    add_own(&mut routines, declared.into_iter().flatten());
    let positions = routines.iter().enumerate().map(|(position, it)| (it.routine.oid, position)).collect();
    Listing { routines, positions, derived }
});

/// SQL reaches no file of the server, so these are refused for good. Scripts that set up monitoring still grant them.
fn reaches_files(name: &str) -> bool {
    name.starts_with("pg_ls_") || ["pg_read_binary_file", "pg_read_file", "pg_stat_file"].contains(&name)
}

/// The declaration behind an overload. One with defaults stands behind several, where PostgreSQL has an overload for each
/// number of arguments.
fn declaration(facts: &RoutineFacts, args: &[Type]) -> Option<&'static Function> {
    // What needs an extension in PostgreSQL may need none here, unless PostgreSQL has it both ways.
    let is_in_core = || named(&facts::ROUTINES, facts.name, |it| it.name).iter().any(|it| it.extension.is_none());
    let fits = |function: &&Function| {
        function.args.starts_with(args)
            && function.args.len() <= args.len() + function.defaults.len()
            && (function.extension == facts.extension || (function.extension.is_none() && !is_in_core()))
    };
    functions::functions(facts.name).iter().copied().filter(fits).min_by_key(|function| function.args.len())
}

/// Adds the declarations that PostgreSQL has nothing like. Those of casts are left to `pg_cast`.
fn add_own(routines: &mut Vec<BuiltinRoutine>, matched: impl Iterator<Item = &'static Function>) {
    let signature = |function: &Function| (function.name, Vec::from_iter(function.args.iter().map(|ty| ty.oid)));
    let mut seen: HashSet<_> = matched.map(signature).collect();
    let is_named = |function: &&Function| function.cast.is_none() && !SPECIAL_FORMS.contains(&function.name);
    let mut own = Vec::from_iter(functions::all().filter(is_named).filter(|function| seen.insert(signature(function))));
    own.sort_by_key(|function| signature(function));
    for (oid, function) in (FIRST_OWN..).zip(own) {
        let routine = from_declaration(Oid(oid), function, function.args.len(), function.defaults.len());
        routines.push(BuiltinRoutine { routine: routine.into(), function: Some(function), symbol: function.name });
    }
    routines.sort_by(|a, b| a.routine.name.cmp(&b.routine.name));
}

/// The overload of a function that takes its first `count` arguments, of which the last `defaults` may be left out.
fn from_declaration(oid: Oid, function: &Function, count: usize, defaults: usize) -> Routine {
    let input = |(position, &ty): (usize, &Type)| {
        let is_variadic = function.variadic && position + 1 == function.args.len();
        let own_default = (position + function.defaults.len()).checked_sub(function.args.len());
        let text = own_default.filter(|_| position + defaults >= count).map(|at| function.defaults[at].to_owned());
        Parameter {
            name: String::new(),
            mode: if is_variadic { ParameterMode::Variadic } else { ParameterMode::In },
            ty,
            default: text.map(|text| Sql { text, ..Sql::default() }.into()),
        }
    };
    let output =
        |it: &types::Field| Parameter { name: it.name.to_owned(), mode: ParameterMode::Out, ty: it.ty, default: None };
    Routine {
        oid,
        schema: if function.name.starts_with("_pg_") { oids::INFORMATION_SCHEMA } else { oids::PG_CATALOG },
        name: function.name.to_owned(),
        owner: oids::BOOTSTRAP_ROLE,
        acl: None,
        parameters: function.args[..count]
            .iter()
            .enumerate()
            .map(input)
            .chain(function.outputs.iter().map(output))
            .collect(),
        result: function.result,
        returns_set: matches!(function.body, Body::Set(_)),
        is_procedure: false,
        volatility: [Volatility::Immutable, Volatility::Stable, Volatility::Volatile][function.volatility as usize],
        strict: function.strict,
        security_definer: false,
        hints: Hints { cost: Some(1.0), ..Hints::default() },
        settings: Vec::new(),
        body: RoutineBody::Builtin { extension: function.extension },
    }
}

/// The result and the volatility are the declaration's, if there is one, so that the catalog tells what a call does.
fn from_facts(facts: &RoutineFacts, args: &[Type], result: Type, function: Option<&Function>) -> Routine {
    let mut routine = match function {
        Some(function) => from_declaration(facts.oid, function, args.len(), facts.defaults),
        None => {
            let blank = Function::plain(facts.name, args.to_vec().leak(), result, Body::SCALAR_UPCALL);
            let blank = Function { extension: facts.extension, ..blank };
            Routine { volatility: facts.volatility(), ..from_declaration(facts.oid, &blank, args.len(), 0) }
        }
    };
    for (parameter, name) in routine.parameters[..args.len()].iter_mut().zip(facts.argument_names.split(' ')) {
        name.clone_into(&mut parameter.name);
    }
    let grant = |grantee: &str| Grant {
        grantee: facts::oid(grantee),
        grantor: oids::BOOTSTRAP_ROLE,
        privileges: Privileges::EXECUTE,
        options: Privileges::NONE,
    };
    Routine {
        strict: facts.is_strict(),
        hints: Hints { leakproof: facts.is_leakproof(), parallel: Some(facts.parallel()), ..routine.hints },
        acl: (!facts.grantees.is_empty()).then(|| facts.grantees.split(' ').map(grant).collect()),
        ..routine
    }
}

/// The run of a sorted list that has a name.
fn named<'a, T>(sorted: &'a [T], name: &str, name_of: fn(&T) -> &str) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|it| name_of(it) < name)..];
    &rest[..rest.partition_point(|it| name_of(it) == name)]
}

/// All of them, with those of every extension.
pub fn routines() -> &'static [BuiltinRoutine] {
    &LISTING.routines
}

pub fn routine(oid: Oid) -> Option<&'static BuiltinRoutine> {
    if oid >= oids::FIRST_USER { None } else { LISTING.positions.get(&oid).map(|&position| &routines()[position]) }
}

pub fn routines_named(name: &str) -> &'static [BuiltinRoutine] {
    named(routines(), name, |it| &it.routine.name)
}

/// The overload that a call of a builtin with `given` arguments means.
pub fn routine_of(function: &Function, given: usize) -> Option<&'static BuiltinRoutine> {
    let fits = |it: &&BuiltinRoutine| {
        it.function.is_some_and(|own| own == function && own.extension == function.extension)
            && it.routine.inputs().count() >= given.min(function.args.len())
    };
    routines_named(function.name).iter().filter(fits).min_by_key(|it| it.routine.inputs().count())
}

/// The OID of a routine, or zero if it is not listed.
pub(crate) fn if_listed(oid: Oid) -> Oid {
    routine(oid).map_or(Oid(0), |_| oid)
}

/// The schema of any routine. `None` if it comes with an extension that has not been created.
pub fn schema_of(catalog: &Catalog, routine: &Routine) -> Option<Oid> {
    routine.extension().map_or(Some(routine.schema), |extension| catalog.extension_schema(Some(extension)))
}

/// Every overload of a function, whether it is declared or derived.
pub fn functions(name: &str) -> &'static [&'static Function] {
    match functions::functions(name) {
        // The name of a user's function is no reason to build the listing.
        [] if named(&facts::ROUTINES, name, |it| it.name).is_empty() => &[],
        [] => LISTING.derived.get(name).map_or(&[], Vec::as_slice),
        declared => declared,
    }
}

pub fn derived_functions() -> impl Iterator<Item = &'static Function> {
    LISTING.derived.values().flatten().copied()
}

/// Whether PostgreSQL has a function of this name that cannot be called here, and that `count` arguments would suit.
/// `accepts` judges the argument at a position, for a type that is `None` if it does not exist here.
pub fn is_unsupported(
    catalog: &Catalog,
    name: &str,
    count: usize,
    accepts: impl Fn(usize, Option<Type>) -> bool,
) -> bool {
    named(&facts::ROUTINES, name, |it| it.name).iter().any(|facts| {
        let types = Vec::from_iter(facts.arguments.split_ascii_whitespace().map(type_named));
        catalog.extension_schema(facts.extension).is_some()
            && routine(facts.oid).is_none_or(|listed| listed.function.is_none())
            && (types.len() - facts.defaults..=types.len()).contains(&count)
            && types.iter().take(count).enumerate().all(|(position, &ty)| accepts(position, ty))
    })
}

/// Fails unless the current role may call a builtin that not everyone may call by default. Such a one must ask this itself.
pub fn require_execute(host: &dyn CatalogAccess, function: &Function) -> Result<()> {
    let (catalog, role) = (host.catalog(), host.role());
    let listed = routine_of(function, function.args.len()).expect("a hosted builtin is listed");
    let routine = catalog.routine(listed.routine.oid).unwrap_or(&listed.routine);
    catalog.require(role, &Object::Routine(Arc::clone(routine)), Privileges::EXECUTE)
}
