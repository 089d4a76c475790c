//! What comes with the server: access methods, languages and extensions.

use base::Oid;
use catalog::{AvailableExtension, IndexMethod, oids};

use crate::declare::{NO_OID, NULL, letter, virtual_table};
use crate::routines::builtin_oid;

pub const HEAP: Oid = Oid(2);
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
