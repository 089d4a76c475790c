//! Operators and casts.

use base::Oid;
use catalog::{CastMethod, Catalog, NameSpace, Object, oids};
use listing::BuiltinOperator;
use types::Type;

use crate::declare::{Key, NO_OID, letter, virtual_table};
use crate::routines::called;

/// The operators that the key selects, each with its schema.
pub fn operators<'a>(catalog: &'a Catalog, key: Key<'a>) -> impl Iterator<Item = (&'static BuiltinOperator, Oid)> {
    let among = match key {
        Key::Oid(_, oid) => listing::operator(oid).map_or(&[][..], std::slice::from_ref),
        _ => listing::operators(),
    };
    let named = among.iter().filter(move |it| !matches!(key, Key::Name(symbol) if symbol != it.symbol));
    named.filter_map(|it| Some((it, catalog.extension_schema(it.function.extension)?)))
}

/// The infix operator that best suits two types.
pub fn operator_oid(symbol: &str, left: Type, right: Type) -> Oid {
    let fits = |wanted: Type, given: Type| {
        wanted.def().is_polymorphic()
            || functions::cast(given, wanted).is_some_and(|it| it.context == functions::CastContext::Implicit)
    };
    let all = listing::operators()
        .iter()
        .filter(|it| it.symbol == symbol && matches!(*it.function.args, [a, b] if fits(a, left) && fits(b, right)));
    let distance = |it: &&BuiltinOperator| {
        let args = it.function.args;
        (
            args[0].oid != left.base().oid,
            args[1].oid != right.base().oid,
            args[0].def().is_polymorphic(),
            !args[0].def().preferred,
        )
    };
    all.min_by_key(distance).map_or(NO_OID, |it| it.oid)
}

virtual_table! {
    PG_OPERATOR = table "pg_operator" 2617, keys [oid, oprname], about 800 rows;
    |catalog, key| for (it, schema) in operators(catalog, key) => {
        oid: OID = it.oid,
        oprname: NAME = it.symbol,
        oprnamespace: OID = schema,
        oprowner: OID = oids::BOOTSTRAP_ROLE,
        oprkind: CHAR = letter(if it.function.args.len() == 2 { b'b' } else { b'l' }),
        oprcanmerge: BOOL = it.merges,
        oprcanhash: BOOL = it.hashes,
        oprleft: OID = if let [left, _] = it.function.args { left.oid } else { NO_OID },
        oprright: OID = it.function.args.last().map(|right| right.oid),
        oprresult: OID = it.function.result.oid,
        oprcom: OID = listing::operator(it.commutator).map_or(NO_OID, |other| other.oid),
        oprnegate: OID = listing::operator(it.negator).map_or(NO_OID, |other| other.oid),
        oprcode: REGPROC = it.routine,
        oprrest: REGPROC = NO_OID,
        oprjoin: REGPROC = NO_OID,
    }
}

fn casts(catalog: &Catalog) -> impl Iterator<Item = listing::ListedCast> {
    let builtin = listing::casts().iter().copied().filter(|it| catalog.extension_schema(it.extension).is_some());
    let own = catalog.objects_in(NameSpace::Casts).filter_map(|object| {
        let Object::Cast(cast) = object else { return None };
        let (routine, method) = match &cast.method {
            CastMethod::Function(call) => (called(catalog, call, cast.source), b'f'),
            CastMethod::ViaText => (NO_OID, b'i'),
        };
        let catalog::Cast { oid, source, target, context, .. } = **cast;
        Some(listing::ListedCast {
            oid,
            source,
            target,
            extension: None,
            routine,
            context: b"iae"[context as usize],
            method,
        })
    });
    builtin.chain(own)
}

virtual_table! {
    PG_CAST = table "pg_cast" 2605, keys [], about 200 rows;
    |catalog, _| for it in casts(catalog) => {
        oid: OID = it.oid,
        castsource: OID = it.source.oid,
        casttarget: OID = it.target.oid,
        castfunc: OID = it.routine,
        castcontext: CHAR = letter(it.context),
        castmethod: CHAR = letter(it.method),
    }
}
