//! `pg_type`, and what else PostgreSQL records about a type.

use base::Oid;
use catalog::{Object, oids};
use types::{Category, Kind, TypeDef, oid};

use crate::declare::{NO_OID, NULL, letter, virtual_table};
use crate::user_types::types_by;

const DEFAULT_COLLATION: Oid = Oid(100);
const C_COLLATION: Oid = Oid(950);

fn scalar_of(def: &TypeDef) -> &TypeDef {
    def.element.unwrap_or(def)
}

pub fn is_by_value(def: &TypeDef) -> bool {
    matches!(def.len, 1 | 2 | 4 | 8)
}

pub fn alignment(def: &TypeDef) -> u8 {
    match (def.len, scalar_of(def)) {
        (
            _,
            TypeDef { len: 8 | 16, .. } | TypeDef { oid: oid::RECORD | oid::ANYARRAY | oid::ANYCOMPATIBLEARRAY, .. },
        ) => b'd',
        (1 | 64 | -2, _) => b'c',
        (2 | 6, _) => b's',
        _ => b'i',
    }
}

pub fn storage(def: &TypeDef) -> u8 {
    match def.oid {
        oid::NUMERIC => b'm',
        oid::INT2VECTOR | oid::OIDVECTOR => b'p',
        _ if def.len == -1 => b'x',
        _ => b'p',
    }
}

pub fn collation(def: &TypeDef) -> Oid {
    match scalar_of(def).oid {
        _ if let Some(collation) = def.collation() => collation.spec().oid,
        oid::NAME => C_COLLATION,
        oid::PG_NODE_TREE => DEFAULT_COLLATION,
        _ if def.is_collatable() => DEFAULT_COLLATION,
        _ => NO_OID,
    }
}

/// The default one for B-trees.
pub fn operator_class(def: &TypeDef) -> Oid {
    Oid(match def.oid {
        oid::INT4 => 1978,
        oid::INT2 => 1979,
        oid::OID | oid::REGCLASS | oid::REGTYPE => 1981,
        oid::DATE => 3122,
        oid::FLOAT8 => 3123,
        oid::INT8 => 3124,
        oid::NUMERIC => 3125,
        oid::TEXT | oid::VARCHAR => 3126,
        oid::TIMESTAMPTZ => 3127,
        oid::TIMESTAMP => 3128,
        oid::BOOL => 10003,
        oid::BPCHAR => 10004,
        oid::BYTEA => 10006,
        oid::CHAR => 10007,
        oid::FLOAT4 => 10012,
        oid::INTERVAL => 10022,
        oid::NAME => 10028,
        oid::RECORD => 10034,
        oid::TID => 10050,
        oid::XID8 => 10053,
        oid::PG_LSN => 10067,
        _ if def.element.is_some() => 10000,
        _ => 0,
    })
}

fn kind(def: &TypeDef) -> u8 {
    match def.kind {
        Kind::Base if matches!(scalar_of(def).category, Category::Pseudo | Category::Unknown) => b'p',
        Kind::Base => b'b',
        Kind::Row { .. } => b'c',
        Kind::Enum(_) => b'e',
        Kind::Domain(_) => b'd',
        Kind::Range { .. } => b'r',
        Kind::Multirange(_) => b'm',
    }
}

virtual_table! {
    PG_TYPE = table "pg_type" 1247, keys [oid, typname];
    |catalog, key| for (def, definer, domain) in types_by(catalog, key).into_iter().map(|(ty, definer)| {
        (ty.def(), definer, catalog.user_type(ty.oid).and_then(|defined| defined.domain()))
    }) => {
        oid: OID = def.oid,
        typname: NAME = def.name,
        typnamespace: OID = definer.and_then(Object::schema).unwrap_or(oids::PG_CATALOG),
        typowner: OID = match definer {
            Some(Object::Table(table)) => table.owner,
            Some(Object::UserType(defined)) => defined.owner,
            _ => oids::BOOTSTRAP_ROLE,
        },
        typlen: INT2 = def.len,
        typbyval: BOOL = is_by_value(def),
        typtype: CHAR = letter(kind(def)),
        typcategory: CHAR = letter(if def.oid == oid::RECORD_ARRAY { Category::Pseudo } else { def.category } as u8),
        typispreferred: BOOL = def.preferred,
        typisdefined: BOOL = true,
        typdelim: CHAR = letter(b','),
        typrelid: OID = definer.filter(|_| kind(def) == b'c').map_or(NO_OID, Object::oid),
        // A type's routines are not functions in the catalog, so there are none to name.
        typsubscript: REGPROC = NO_OID,
        typelem: OID = if def.oid == oid::NAME { oid::CHAR } else { def.element.map_or(NO_OID, |element| element.oid) },
        typarray: OID = def.array.unwrap_or(NO_OID),
        typinput: REGPROC = NO_OID,
        typoutput: REGPROC = NO_OID,
        typreceive: REGPROC = NO_OID,
        typsend: REGPROC = NO_OID,
        typmodin: REGPROC = NO_OID,
        typmodout: REGPROC = NO_OID,
        typanalyze: REGPROC = NO_OID,
        typalign: CHAR = letter(alignment(def)),
        typstorage: CHAR = letter(storage(def)),
        typnotnull: BOOL = domain.is_some_and(|domain| domain.not_null().is_some()),
        typbasetype: OID = domain.map_or(NO_OID, |domain| domain.base.oid),
        typtypmod: INT4 = domain.map_or(-1, |domain| domain.base.typmod),
        typndims: INT4 = i32::from(domain.is_some_and(|domain| domain.base.element().is_some())),
        typcollation: OID = collation(def),
        typdefaultbin: PG_NODE_TREE = NULL,
        typdefault: TEXT = domain.and_then(|domain| domain.default.as_ref()).map(|default| &*default.text),
        typacl: ACLITEM_ARRAY = NULL,
    }
}
