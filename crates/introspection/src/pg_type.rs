//! `pg_type`, and what else PostgreSQL records about a type.

use base::Oid;
use catalog::{Object, oids};
use listing::type_facts;
use types::{TypeCategory, TypeDef, TypeKind, oid};

use crate::collations::{DEFAULT_COLLATION, collation_oid};
use crate::declare::{NO_OID, NULL, call_builtin, letter, virtual_table};
use crate::node_tree::NodeTree;
use crate::user_types::types_by;

const C_COLLATION: Oid = Oid(950);

fn scalar_of(def: &TypeDef) -> &TypeDef {
    def.element.unwrap_or(def)
}

pub fn is_by_value(def: &TypeDef) -> bool {
    matches!(def.len, 1 | 2 | 4 | 8) && def.base().oid != oid::MACADDR8
}

pub fn alignment(def: &TypeDef) -> u8 {
    type_facts(def).alignment
}

pub fn storage(def: &TypeDef) -> u8 {
    type_facts(def).storage
}

pub fn collation(def: &TypeDef) -> Oid {
    match scalar_of(def).oid {
        _ if let Some(collation) = def.collation() => collation_oid(collation.spec()),
        oid::NAME => C_COLLATION,
        oid::PG_NODE_TREE | oid::PG_NDISTINCT | oid::PG_DEPENDENCIES | oid::PG_MCV_LIST => DEFAULT_COLLATION,
        oid::PG_BRIN_BLOOM_SUMMARY | oid::PG_BRIN_MINMAX_MULTI_SUMMARY => DEFAULT_COLLATION,
        _ if def.is_collatable() => DEFAULT_COLLATION,
        _ => NO_OID,
    }
}

fn kind(def: &TypeDef) -> u8 {
    match def.kind {
        TypeKind::Base if def.oid == oid::RECORD_ARRAY => b'p',
        TypeKind::Base if matches!(def.category, TypeCategory::Pseudo | TypeCategory::Unknown) => b'p',
        TypeKind::Base => b'b',
        TypeKind::Row { .. } => b'c',
        TypeKind::Enum(_) => b'e',
        TypeKind::Domain(_) => b'd',
        TypeKind::Range { .. } => b'r',
        TypeKind::Multirange(_) => b'm',
    }
}

virtual_table! {
    PG_TYPE = table "pg_type" 1247, keys [oid, typname];
    |catalog, key, _, env| for (def, definer, domain) in types_by(catalog, key).into_iter().map(|(ty, definer)| {
        (ty.def(), definer, catalog.user_type(ty.oid).and_then(|defined| defined.domain()))
    }) => {
        oid: OID = def.oid,
        typname: NAME = def.name,
        typnamespace: OID = definer.and_then(Object::schema).or(catalog.extension_schema(catalog::AvailableExtension::of_type(def.oid))),
        typowner: OID = match definer {
            Some(Object::Table(table)) => table.owner,
            Some(Object::UserType(defined)) => defined.owner,
            _ => oids::BOOTSTRAP_ROLE,
        },
        typlen: INT2 = def.len,
        typbyval: BOOL = is_by_value(def),
        typtype: CHAR = letter(kind(def)),
        typcategory: CHAR = letter(if def.oid == oid::RECORD_ARRAY { TypeCategory::Pseudo } else { def.category } as u8),
        typispreferred: BOOL = def.preferred,
        typisdefined: BOOL = true,
        typdelim: CHAR = letter(b','),
        typrelid: OID = if kind(def) == b'c' { definer.map_or(NO_OID, Object::oid) } else { NO_OID },
        typsubscript: REGPROC = type_facts(def).subscript,
        typelem: OID = if def.oid == oid::NAME { oid::CHAR } else { def.element.map_or(NO_OID, |element| element.oid) },
        typarray: OID = def.array.unwrap_or(NO_OID),
        typinput: REGPROC = type_facts(def).input,
        typoutput: REGPROC = type_facts(def).output,
        typreceive: REGPROC = type_facts(def).receive,
        typsend: REGPROC = type_facts(def).send,
        typmodin: REGPROC = type_facts(def).typmod_input,
        typmodout: REGPROC = type_facts(def).typmod_output,
        typanalyze: REGPROC = NO_OID,
        typalign: CHAR = letter(alignment(def)),
        typstorage: CHAR = letter(storage(def)),
        typnotnull: BOOL = domain.is_some_and(|domain| domain.not_null().is_some()),
        typbasetype: OID = domain.map_or(NO_OID, |domain| domain.base.oid),
        typtypmod: INT4 = domain.map_or(-1, |domain| domain.base.typmod),
        typndims: INT4 = i32::from(domain.is_some_and(|domain| domain.base.element().is_some())),
        typcollation: OID = collation(def),
        typdefaultbin: PG_NODE_TREE = domain.and_then(|it| it.default.as_ref()).map(|_| NodeTree::DomainDefault.of(def.oid)),
        typdefault: TEXT = match domain.and_then(|domain| domain.default.as_ref()) {
            Some(_) => call_builtin(env, "pg_get_expr", &[&NodeTree::DomainDefault.of(def.oid).into(), &NO_OID.into()])?,
            None => NULL,
        },
        typacl: ACLITEM_ARRAY = definer.filter(|it| it.securable() == Some(catalog::Securable::Type) && def.array.is_some())
            .and_then(|definer| crate::access::acl(catalog, definer.acl()?)),
    }
}
