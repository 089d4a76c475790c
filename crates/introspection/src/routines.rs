//! Functions, procedures and aggregates.

use base::Oid;
use catalog::{Catalog, NameSpace, ParameterMode, Routine, RoutineBody, oids};
use functions::Body;
use listing::{AggregateFacts, BuiltinRoutine, schema_of};
use types::{Array, Type};

use crate::access::acl;
use crate::builtin_objects::{INTERNAL, PLPGSQL, SQL};
use crate::declare::{Key, NO_OID, NULL, array, letter, settings, vector, virtual_table};
use crate::node_tree::NodeTree;

/// The routine with this OID, built in or not.
pub fn routine(catalog: &Catalog, oid: Oid) -> Option<&Routine> {
    catalog.routine(oid).or_else(|| Some(&listing::routine(oid)?.routine)).map(|routine| &**routine)
}

pub fn routines<'a>(catalog: &'a Catalog, key: Key<'a>) -> Vec<&'a Routine> {
    let has_altered = catalog.has_altered_builtins();
    let builtin = |it: &'static BuiltinRoutine| -> &'a Routine {
        has_altered.then(|| catalog.routine(it.routine.oid)).flatten().unwrap_or(&it.routine)
    };
    let own = |schema: Oid| catalog.objects_in(NameSpace::Routines(schema)).filter_map(|it| routine(catalog, it.oid()));
    let mut found: Vec<_> = match key {
        Key::All => {
            listing::routines().iter().map(builtin).chain(catalog.schemas().flat_map(|it| own(it.oid))).collect()
        }
        Key::Oid(_, oid) => Vec::from_iter(routine(catalog, oid)),
        Key::Name(name) => {
            let own =
                catalog.schemas().flat_map(|schema| catalog.routines_named(schema.oid, name)).map(|routine| &**routine);
            listing::routines_named(name).iter().map(builtin).chain(own).collect()
        }
    };
    found.retain(|routine| schema_of(catalog, routine).is_some());
    found
}

/// The OID of the one built-in routine that has a name.
pub fn builtin_oid(name: &str) -> Oid {
    listing::routines_named(name).first().map_or(NO_OID, |it| it.routine.oid)
}

fn kind(routine: &Routine) -> u8 {
    match listing::routine(routine.oid).and_then(|builtin| builtin.function).map(|function| function.body) {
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

/// What `prosrc` shows.
pub fn source(routine: &Routine) -> &str {
    match &routine.body {
        RoutineBody::Text(text) | RoutineBody::Procedural(text) => text,
        RoutineBody::Standard(_) => "",
        RoutineBody::Builtin { .. } if kind(routine) != b'a' => {
            listing::routine(routine.oid).map_or("", |it| it.symbol)
        }
        RoutineBody::Builtin { .. } | RoutineBody::Aggregate(_) => "aggregate_dummy",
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
        prosrc: TEXT = source(it),
        probin: TEXT = NULL,
        prosqlbody: PG_NODE_TREE = matches!(it.body, RoutineBody::Standard(_)).then(|| NodeTree::Opaque.of(it.oid)),
        proconfig: TEXT_ARRAY = settings(&it.settings),
        proacl: ACLITEM_ARRAY = acl(catalog, &it.acl),
    }
}

/// The function of a stored call that takes `first` first.
pub fn called(catalog: &Catalog, call: &catalog::Sql, first: Type) -> Oid {
    let own = call.uses.iter().find_map(|used| catalog.routine(used.object)).map(|routine| routine.oid);
    let name =
        call.text.split('(').next().and_then(|name| syntax::unquote(name.rsplit('.').next()?).ok()).unwrap_or_default();
    let builtin = listing::routines_named(&name)
        .iter()
        .min_by_key(|it| it.routine.inputs().next().is_none_or(|input| input.ty.oid != first.oid));
    own.or(builtin.map(|it| it.routine.oid)).unwrap_or(NO_OID)
}

/// A row of `pg_aggregate`.
fn aggregate<'a>(catalog: &Catalog, routine: &'a Routine) -> Option<AggregateFacts<'a>> {
    let RoutineBody::Aggregate(own) = &routine.body else { return listing::aggregate(routine.oid).copied() };
    Some(AggregateFacts {
        kind: b'n',
        final_modify: b'r',
        final_extra: own.finish.as_ref().is_some_and(|call| call.text.contains("$2")),
        direct_arguments: 0,
        transition: called(catalog, &own.transition, own.state),
        finish: own.finish.as_ref().map_or(NO_OID, |call| called(catalog, call, own.state)),
        sort_operator: NO_OID,
        state: own.state,
        initial: own.initial.as_deref(),
    })
}

virtual_table! {
    PG_AGGREGATE = table "pg_aggregate" 2600, keys [aggfnoid], about 200 rows;
    |catalog, key| for (oid, it) in routines(catalog, key).into_iter().filter_map(|it| Some((it.oid, aggregate(catalog, it)?))) => {
        aggfnoid: REGPROC = oid,
        aggkind: CHAR = letter(it.kind),
        aggnumdirectargs: INT2 = it.direct_arguments,
        aggtransfn: REGPROC = it.transition,
        aggfinalfn: REGPROC = it.finish,
        aggcombinefn: REGPROC = NO_OID,
        aggserialfn: REGPROC = NO_OID,
        aggdeserialfn: REGPROC = NO_OID,
        aggmtransfn: REGPROC = NO_OID,
        aggminvtransfn: REGPROC = NO_OID,
        aggmfinalfn: REGPROC = NO_OID,
        aggfinalextra: BOOL = it.final_extra,
        aggmfinalextra: BOOL = false,
        aggfinalmodify: CHAR = letter(it.final_modify),
        aggmfinalmodify: CHAR = letter(b'r'),
        aggsortop: OID = it.sort_operator,
        aggtranstype: OID = it.state.oid,
        aggtransspace: INT4 = 0,
        aggmtranstype: OID = NO_OID,
        aggmtransspace: INT4 = 0,
        agginitval: TEXT = it.initial,
        aggminitval: TEXT = NULL,
    }
}
