//! Functions, aggregates, operators and casts.

use std::sync::LazyLock;

use base::Oid;
use catalog::{CastMethod, Catalog, NameSpace, Object, ParameterMode, Routine, RoutineBody, Volatility, oids};
use functions::{Body, Function};
use types::{Array, Type, TypeDef, TypeKind, oid};

use crate::access::acl;
use crate::builtin_objects::{INTERNAL, PLPGSQL, SQL};
use crate::declare::{Key, NO_OID, NULL, array, letter, settings, vector, virtual_table};
use crate::node_tree::NodeTree;

/// The OID of the first built-in function. These OIDs are not PostgreSQL's, and may change from one release to the next.
const FIRST_BUILTIN: u32 = 5000;

/// An entry of `pg_proc` that no user has made. One that reads or writes a type's values is only named, and has no function.
pub struct Builtin {
    pub routine: Routine,
    pub function: Option<&'static Function>,
}

/// What the names of a type's input, output, receive and send routines start with.
fn io_stem(def: &TypeDef) -> String {
    #[rustfmt::skip]
    const JOINED: &[&str] = &[
        "aclitem", "bool", "bpchar", "bytea", "char", "cid", "float4", "float8", "int2", "int2vector", "int4", "int8", "name",
        "oid", "oidvector", "text", "tid", "unknown", "varchar", "xid", "xid8",
    ];
    let stem = match (def.kind, def.oid) {
        (TypeKind::Row { .. }, _) => "record",
        (TypeKind::Enum(_), _) => "enum",
        (TypeKind::Domain(_), _) => "domain",
        (TypeKind::Range { .. }, _) => "range",
        (TypeKind::Multirange(_), _) => "multirange",
        _ if def.name.starts_with('_') => "array",
        (_, oid::MONEY) => "cash",
        (_, oid::REFCURSOR) => "text",
        _ => def.name,
    };
    if JOINED.contains(&stem) || def.is_reg_type() { stem.to_owned() } else { format!("{stem}_") }
}

/// `suffix` is `in`, `out`, `recv` or `send`. A domain is written as its base type is.
pub fn io_routine(def: &TypeDef, suffix: &str) -> Oid {
    let name = io_stem(if matches!(suffix, "out" | "send") { def.base() } else { def }) + suffix;
    builtins_named(&name).first().map_or(NO_OID, |builtin| builtin.routine.oid)
}

fn describe(function: &Function) -> Routine {
    let parameter = |name: &str, mode, ty| catalog::Parameter { name: name.to_owned(), mode, ty, default: None };
    let mode = |at: usize| {
        if function.variadic && at + 1 == function.args.len() { ParameterMode::Variadic } else { ParameterMode::In }
    };
    let inputs = function.args.iter().enumerate().map(|(at, &ty)| parameter("", mode(at), ty));
    let outputs = function.outputs.iter().map(|output| parameter(output.name, ParameterMode::Out, output.ty));
    Routine {
        oid: NO_OID,
        schema: if function.name.starts_with("_pg_") { oids::INFORMATION_SCHEMA } else { oids::PG_CATALOG },
        name: function.name.to_owned(),
        owner: oids::BOOTSTRAP_ROLE,
        acl: None,
        parameters: inputs.chain(outputs).collect(),
        result: function.result,
        returns_set: matches!(function.body, Body::Set(_)),
        is_procedure: false,
        volatility: [Volatility::Immutable, Volatility::Stable, Volatility::Volatile][function.volatility as usize],
        strict: function.strict,
        security_definer: false,
        hints: catalog::Hints { cost: Some(1.0), ..Default::default() },
        settings: Vec::new(),
        body: RoutineBody::Text(function.name.to_owned()),
    }
}

/// All built-in routines, in the order of their names, which is also that of their OIDs.
static BUILTINS: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let mut all = Vec::from_iter(
        functions::all().map(|function| Builtin { routine: describe(function), function: Some(function) }),
    );
    let mut stems = Vec::from_iter(types::all().iter().map(|def| (io_stem(def), def.ty())));
    stems.extend([("enum_".to_owned(), Type::ANYENUM), ("domain_".to_owned(), Type::ANY)]);
    stems.sort_by(|a, b| a.0.cmp(&b.0));
    stems.dedup_by(|a, b| a.0 == b.0);
    for (stem, ty) in stems {
        for (suffix, from, result) in [
            ("in", Type::CSTRING, ty),
            ("out", ty, Type::CSTRING),
            ("recv", Type::INTERNAL, ty),
            ("send", ty, Type::BYTEA),
        ] {
            let name = format!("{stem}{suffix}");
            let mut routine = describe(&Function::plain("", &[Type::ANY], result, Body::Scalar(|_, _| Ok(NULL))));
            (routine.parameters[0].ty, routine.body, routine.name) = (from, RoutineBody::Text(name.clone()), name);
            if functions::functions(&routine.name).is_empty() {
                all.push(Builtin { routine, function: None });
            }
        }
    }
    all.sort_by(|a, b| a.routine.name.cmp(&b.routine.name));
    for (oid, builtin) in (FIRST_BUILTIN..).zip(&mut all) {
        builtin.routine.oid = Oid(oid);
    }
    all
});

pub fn builtin(oid: Oid) -> Option<&'static Builtin> {
    BUILTINS.get(oid.0.checked_sub(FIRST_BUILTIN)? as usize)
}

pub fn builtins_named(name: &str) -> &'static [Builtin] {
    let from_name = &BUILTINS[BUILTINS.partition_point(|it| *it.routine.name < *name)..];
    &from_name[..from_name.partition_point(|it| it.routine.name == name)]
}

/// The routine with this OID, built in or not.
pub fn routine(catalog: &Catalog, oid: Oid) -> Option<&Routine> {
    builtin(oid).map(|builtin| &builtin.routine).or_else(|| catalog.routine(oid).map(|routine| &**routine))
}

pub fn extension_of(routine: Oid) -> Option<Oid> {
    builtin(routine)?.function?.extension
}

/// The schema of a routine. `None` if it comes with an extension that has not been created.
pub fn schema_of(catalog: &Catalog, routine: &Routine) -> Option<Oid> {
    extension_of(routine.oid).map_or(Some(routine.schema), |extension| catalog.extension_schema(Some(extension)))
}

/// An operator has the OID of its function.
pub fn operators(catalog: &Catalog) -> impl Iterator<Item = (Oid, &'static str, &'static Function)> {
    all_operators().filter(|it| catalog.extension_schema(it.2.extension).is_some())
}

fn all_operators() -> impl Iterator<Item = (Oid, &'static str, &'static Function)> {
    BUILTINS.iter().filter_map(|it| Some((it.routine.oid, it.function?.operator?, it.function?)))
}

pub fn operator_oid(symbol: &str, left: Type, right: Type) -> Oid {
    let fits = |wanted: Type, given: Type| {
        wanted.def().is_polymorphic()
            || functions::cast(given, wanted).is_some_and(|it| it.context == functions::CastContext::Implicit)
    };
    let all = all_operators().filter(|&(_, own, function)| {
        own == symbol && matches!(*function.args, [a, b] if fits(a, left) && fits(b, right))
    });
    all.min_by_key(|it| {
        (it.2.args[0].oid != left.base().oid, it.2.args[1].oid != right.base().oid, it.2.args[0].def().is_polymorphic())
    })
    .map_or(NO_OID, |it| it.0)
}

pub fn routines<'a>(catalog: &'a Catalog, key: Key<'a>) -> Vec<&'a Routine> {
    let own = |schema: Oid| catalog.objects_in(NameSpace::Routines(schema)).filter_map(|it| routine(catalog, it.oid()));
    let mut found: Vec<_> = match key {
        Key::All => {
            BUILTINS.iter().map(|it| &it.routine).chain(catalog.schemas().flat_map(|schema| own(schema.oid))).collect()
        }
        Key::Oid(_, oid) => Vec::from_iter(routine(catalog, oid)),
        Key::Name(name) => {
            let own =
                catalog.schemas().flat_map(|schema| catalog.routines_named(schema.oid, name)).map(|routine| &**routine);
            builtins_named(name).iter().map(|it| &it.routine).chain(own).collect()
        }
    };
    found.retain(|routine| schema_of(catalog, routine).is_some());
    found
}

fn kind(routine: &Routine) -> u8 {
    match builtin(routine.oid).and_then(|builtin| builtin.function).map(|function| function.body) {
        Some(Body::Aggregate(_) | Body::OrderedSet(_)) => b'a',
        Some(Body::Window(_)) => b'w',
        _ if routine.is_aggregate() => b'a',
        _ if routine.is_procedure => b'p',
        _ => b'f',
    }
}

pub fn language(routine: &Routine) -> (Oid, &'static str) {
    match routine.body {
        _ if routine.oid < oids::FIRST_USER || routine.is_aggregate() => (INTERNAL, "internal"),
        RoutineBody::Procedural(_) => (PLPGSQL, "plpgsql"),
        _ => (SQL, "sql"),
    }
}

/// An array with one item for each parameter, or NULL if they are all plain inputs.
fn for_all_parameters<T: Into<types::Value>>(
    routine: &Routine,
    element: Type,
    of: fn(&catalog::Parameter) -> T,
) -> Option<Array> {
    routine
        .parameters
        .iter()
        .any(|it| it.mode != ParameterMode::In)
        .then(|| array(element, routine.parameters.iter().map(of)))
}

virtual_table! {
    PG_PROC = table "pg_proc" 1255, keys [oid, proname];
    |catalog, key| for it in routines(catalog, key) => {
        oid: OID = it.oid,
        proname: NAME = &*it.name,
        pronamespace: OID = schema_of(catalog, it),
        proowner: OID = it.owner,
        prolang: OID = language(it).0,
        procost: FLOAT4 = f64::from(it.hints.cost.unwrap_or(if it.is_aggregate() { 1.0 } else { 100.0 })),
        prorows: FLOAT4 = f64::from(it.hints.rows.unwrap_or(if it.returns_set { 1000.0 } else { 0.0 })),
        provariadic: OID =
            it.inputs().find(|it| it.mode == ParameterMode::Variadic).map_or(NO_OID, |it| it.ty.element().unwrap_or(it.ty).oid),
        prosupport: REGPROC = NO_OID,
        prokind: CHAR = letter(kind(it)),
        prosecdef: BOOL = it.security_definer,
        proleakproof: BOOL = it.hints.leakproof,
        proisstrict: BOOL = it.strict,
        proretset: BOOL = it.returns_set,
        provolatile: CHAR = letter(b"isv"[it.volatility as usize]),
        proparallel: CHAR = letter(it.hints.parallel.unwrap_or(b'u')),
        pronargs: INT2 = it.inputs().count() as i16,
        pronargdefaults: INT2 = it.inputs().filter(|it| it.default.is_some()).count() as i16,
        prorettype: OID = it.result.oid,
        proargtypes: OIDVECTOR = vector(Type::OID, it.inputs().map(|it| it.ty.oid)),
        proallargtypes: OID_ARRAY = for_all_parameters(it, Type::OID, |it| it.ty.oid),
        proargmodes: CHAR_ARRAY = for_all_parameters(it, Type::CHAR, |it| letter(b"iobvt"[it.mode as usize])),
        proargnames: TEXT_ARRAY =
            it.parameters.iter().any(|it| !it.name.is_empty())
                .then(|| array(Type::TEXT, it.parameters.iter().map(|it| &*it.name))),
        proargdefaults: PG_NODE_TREE = it.inputs().any(|it| it.default.is_some()).then(|| NodeTree::Arguments.of(it.oid)),
        protrftypes: OID_ARRAY = NULL,
        prosrc: TEXT = match &it.body {
            RoutineBody::Text(text) | RoutineBody::Procedural(text) => text,
            RoutineBody::Standard(_) => "",
            RoutineBody::Aggregate(_) => "aggregate_dummy",
        },
        probin: TEXT = NULL,
        prosqlbody: PG_NODE_TREE = matches!(it.body, RoutineBody::Standard(_)).then(|| NodeTree::Opaque.of(it.oid)),
        proconfig: TEXT_ARRAY = settings(&it.settings),
        proacl: ACLITEM_ARRAY = acl(catalog, &it.acl),
    }
}

/// The function of a stored call that takes `first` first.
fn called(catalog: &Catalog, call: &catalog::Sql, first: Type) -> Oid {
    let own = call.uses.iter().find_map(|used| catalog.routine(used.object)).map(|routine| routine.oid);
    let name =
        call.text.split('(').next().and_then(|name| syntax::unquote(name.rsplit('.').next()?).ok()).unwrap_or_default();
    let builtin = builtins_named(&name)
        .iter()
        .min_by_key(|it| it.routine.inputs().next().is_none_or(|input| input.ty.oid != first.oid));
    own.or(builtin.map(|it| it.routine.oid)).unwrap_or(NO_OID)
}

virtual_table! {
    PG_AGGREGATE = table "pg_aggregate" 2600, keys [aggfnoid], about 200 rows;
    |catalog, key| for (it, own) in routines(catalog, key).into_iter().filter(|it| kind(it) == b'a').map(|it| {
        (it, if let RoutineBody::Aggregate(aggregate) = &it.body { Some(aggregate) } else { None })
    }) => {
        aggfnoid: REGPROC = it.oid,
        aggkind: CHAR = letter(match builtin(it.oid).and_then(|it| it.function) {
            Some(Function { body: Body::OrderedSet(_), .. }) => b'o',
            _ => b'n',
        }),
        aggnumdirectargs: INT2 = 0,
        aggtransfn: REGPROC = own.map_or(NO_OID, |own| called(catalog, &own.transition, own.state)),
        aggfinalfn: REGPROC = own.and_then(|own| Some(called(catalog, own.finish.as_ref()?, own.state))).unwrap_or(NO_OID),
        aggcombinefn: REGPROC = NO_OID,
        aggserialfn: REGPROC = NO_OID,
        aggdeserialfn: REGPROC = NO_OID,
        aggmtransfn: REGPROC = NO_OID,
        aggminvtransfn: REGPROC = NO_OID,
        aggmfinalfn: REGPROC = NO_OID,
        aggfinalextra: BOOL = own.and_then(|own| own.finish.as_ref()).is_some_and(|call| call.text.contains("$2")),
        aggmfinalextra: BOOL = false,
        aggfinalmodify: CHAR = letter(b'r'),
        aggmfinalmodify: CHAR = letter(b'r'),
        aggsortop: OID = NO_OID,
        aggtranstype: OID = own.map_or(oid::INTERNAL, |own| own.state.oid),
        aggtransspace: INT4 = 0,
        aggmtranstype: OID = NO_OID,
        aggmtransspace: INT4 = 0,
        agginitval: TEXT = own.and_then(|own| own.initial.as_deref()),
        aggminitval: TEXT = NULL,
    }
}

virtual_table! {
    PG_OPERATOR = table "pg_operator" 2617, keys [], about 800 rows;
    |catalog, _| for (oid, symbol, function) in operators(catalog) => {
        oid: OID = oid,
        oprname: NAME = symbol,
        oprnamespace: OID = catalog.extension_schema(function.extension),
        oprowner: OID = oids::BOOTSTRAP_ROLE,
        oprkind: CHAR = letter(if function.args.len() == 2 { b'b' } else { b'l' }),
        oprcanmerge: BOOL = symbol == "=",
        oprcanhash: BOOL = symbol == "=",
        oprleft: OID = if let [left, _] = function.args { left.oid } else { NO_OID },
        oprright: OID = function.args.last().map(|right| right.oid),
        oprresult: OID = function.result.oid,
        oprcom: OID = NO_OID,
        oprnegate: OID = NO_OID,
        oprcode: REGPROC = oid,
        oprrest: REGPROC = NO_OID,
        oprjoin: REGPROC = NO_OID,
    }
}

struct CastRow {
    oid: Oid,
    source: Oid,
    target: Oid,
    function: Oid,
    /// The letters of `castcontext` and `castmethod`.
    context: u8,
    method: u8,
}

fn casts(catalog: &Catalog) -> impl Iterator<Item = CastRow> {
    let scalars = || {
        types::all()
            .iter()
            .map(|def| def.ty())
            .filter(|ty| ty.element().is_none() && ty.def().category != types::TypeCategory::Pseudo)
            .filter(|ty| catalog::AvailableExtension::of_type(ty.oid).is_none())
    };
    let builtin = scalars().flat_map(move |from| {
        scalars().filter(move |to| *to != from).filter_map(move |to| Some((from, to, functions::cast(from, to)?)))
    });
    let builtin = builtin.filter(|it| it.2.method != functions::CastMethod::ViaText).zip(10_000..).map(
        |((from, to, cast), oid)| {
            let (function, method) = match cast.method {
                functions::CastMethod::Function(function) => {
                    (builtins_named(function.name).iter().find(|it| it.function == Some(function)), b'f')
                }
                _ => (None, b'b'),
            };
            let function = function.map_or(NO_OID, |it| it.routine.oid);
            CastRow {
                oid: Oid(oid),
                source: from.oid,
                target: to.oid,
                function,
                context: b"iae"[cast.context as usize],
                method,
            }
        },
    );
    let own = catalog.objects_in(NameSpace::Casts).filter_map(|object| {
        let Object::Cast(cast) = object else { return None };
        let (function, method) = if let CastMethod::Function(call) = &cast.method {
            (called(catalog, call, cast.source), b'f')
        } else {
            (NO_OID, b'i')
        };
        let context = b"iae"[cast.context as usize];
        Some(CastRow { oid: cast.oid, source: cast.source.oid, target: cast.target.oid, function, context, method })
    });
    builtin.chain(own)
}

virtual_table! {
    PG_CAST = table "pg_cast" 2605, keys [], about 200 rows;
    |catalog, _| for CastRow { oid, source, target, function, context, method } in casts(catalog) => {
        oid: OID = oid,
        castsource: OID = source,
        casttarget: OID = target,
        castfunc: OID = function,
        castcontext: CHAR = letter(context),
        castmethod: CHAR = letter(method),
    }
}
