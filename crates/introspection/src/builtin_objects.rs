//! What comes with the server: access methods, languages, extensions and collations.

use base::Oid;
use catalog::{AvailableExtension, Catalog, IndexMethod, Object, oids};
use types::{Collation, CollationSpec};

use crate::declare::{NO_OID, NULL, letter, virtual_table};
use crate::routines::builtin_oid;

pub const HEAP: Oid = Oid(2);
pub const DEFAULT_COLLATION: Oid = Oid(100);
pub const INTERNAL: Oid = Oid(12);
pub const SQL: Oid = Oid(14);
pub const PLPGSQL: Oid = Oid(13600);

virtual_table! {
    PG_AM = table "pg_am" 2601, keys [], about 10 rows;
    |_, _| for (oid, name) in [(HEAP, "heap")].into_iter().chain(IndexMethod::ALL.map(|it| (it.2, it.1))) => {
        oid: OID = oid,
        amname: NAME = name,
        amhandler: REGPROC = builtin_oid(&match name {
            "heap" => "heap_tableam_handler".to_owned(),
            "btree" => "bthandler".to_owned(),
            "spgist" => "spghandler".to_owned(),
            other => format!("{other}handler"),
        }),
        amtype: CHAR = letter(if oid == HEAP { b't' } else { b'i' }),
    }
}

virtual_table! {
    PG_LANGUAGE = table "pg_language" 2612, keys [], about 10 rows;
    |catalog, _| for (oid, name) in [(INTERNAL, "internal"), (Oid(13), "c"), (SQL, "sql")].into_iter()
        .chain(catalog.extension(AvailableExtension::PLPGSQL).map(|_| (PLPGSQL, "plpgsql"))) => {
        oid: OID = oid,
        lanname: NAME = name,
        lanowner: OID = oids::BOOTSTRAP_ROLE,
        lanispl: BOOL = oid == PLPGSQL,
        lanpltrusted: BOOL = oid >= SQL,
        lanplcallfoid: OID = if oid == PLPGSQL { builtin_oid("plpgsql_call_handler") } else { NO_OID },
        laninline: OID = if oid == PLPGSQL { builtin_oid("plpgsql_inline_handler") } else { NO_OID },
        lanvalidator: OID = NO_OID,
        lanacl: ACLITEM_ARRAY = NULL,
    }
}

virtual_table! {
    PG_EXTENSION = table "pg_extension" 3079, keys [], about 10 rows;
    |catalog, _| for (it, version) in AvailableExtension::ALL.iter().filter_map(|it| Some((catalog.extension(it.oid)?, it.version))) => {
        oid: OID = it.oid,
        extname: NAME = &*it.name,
        extowner: OID = it.owner,
        extnamespace: OID = it.schema,
        extrelocatable: BOOL = it.oid != AvailableExtension::PLPGSQL,
        extversion: TEXT = version,
        extconfig: OID_ARRAY = NULL,
        extcondition: TEXT_ARRAY = NULL,
    }
}

/// Any other language tag with `-x-icu` is a collation too, but has no entry.
#[rustfmt::skip]
const LISTED_COLLATIONS: &[&str] = &[
    "C", "POSIX", "ucs_basic", "pg_c_utf8", "pg_unicode_fast", "unicode", "C.utf8", "und-x-icu", "de-x-icu", "de-DE-x-icu",
    "en-x-icu", "en-GB-x-icu", "en-US-x-icu", "es-x-icu", "fr-x-icu", "it-x-icu", "ja-x-icu", "ko-x-icu", "nb-x-icu", "nl-x-icu",
    "pl-x-icu", "pt-x-icu", "ru-x-icu", "sv-x-icu", "tr-x-icu", "zh-x-icu",
];

/// A built-in one that has no fixed OID is numbered by its place in the list.
pub fn collation_oid(spec: &CollationSpec) -> Oid {
    let listed = || {
        LISTED_COLLATIONS
            .iter()
            .position(|name| *name == spec.name)
            .map_or(DEFAULT_COLLATION, |at| Oid(12_400 + at as u32))
    };
    if spec.oid == NO_OID { listed() } else { spec.oid }
}

pub struct ListedCollation {
    pub spec: CollationSpec,
    pub schema: Oid,
    pub owner: Oid,
}

/// The built-in collations, and then those of users.
pub fn collations(catalog: &Catalog) -> impl Iterator<Item = ListedCollation> {
    let default = CollationSpec {
        oid: DEFAULT_COLLATION,
        name: "default".into(),
        is_icu: false,
        locale: String::new(),
        deterministic: true,
    };
    let builtin = LISTED_COLLATIONS
        .iter()
        .filter_map(|name| Collation::builtin(name))
        .map(|it| CollationSpec { oid: collation_oid(&it), ..it });
    let own = catalog.schemas().flat_map(|schema| catalog.objects_in(catalog::NameSpace::Collations(schema.oid)));
    let own = own.filter_map(|object| match object {
        Object::UserCollation(it) => Some(ListedCollation { spec: it.spec(), schema: it.schema, owner: it.owner }),
        _ => None,
    });
    [default]
        .into_iter()
        .chain(builtin)
        .map(|spec| ListedCollation { spec, schema: oids::PG_CATALOG, owner: oids::BOOTSTRAP_ROLE })
        .chain(own)
}

fn provider(spec: &CollationSpec) -> u8 {
    match (&*spec.locale, &*spec.name) {
        _ if spec.is_icu => b'i',
        ("", _) => b'd',
        (_, "ucs_basic") => b'b',
        ("C" | "POSIX", _) | (_, "C.utf8") => b'c',
        _ => b'b',
    }
}

virtual_table! {
    PG_COLLATION = table "pg_collation" 3456, keys [], about 50 rows;
    |catalog, _| for ListedCollation { spec, schema, owner } in collations(catalog) => {
        oid: OID = spec.oid,
        collname: NAME = &*spec.name,
        collnamespace: OID = schema,
        collowner: OID = owner,
        collprovider: CHAR = letter(provider(&spec)),
        collisdeterministic: BOOL = spec.deterministic,
        collencoding: INT4 = if provider(&spec) == b'b' { crate::cluster::UTF8 } else { -1 },
        collcollate: TEXT = (provider(&spec) == b'c').then_some(&*spec.locale),
        collctype: TEXT = (provider(&spec) == b'c').then_some(&*spec.locale),
        colllocale: TEXT = matches!(provider(&spec), b'b' | b'i').then_some(&*spec.locale),
        collicurules: TEXT = NULL,
        collversion: TEXT = NULL,
    }
}
