//! What comes with the server: access methods, operator classes, languages and extensions.

use base::Oid;
use catalog::{AvailableExtension, Catalog, IndexMethod, OperatorClass, oids};

use crate::declare::{NO_OID, NULL, letter, virtual_table};

pub const HEAP: Oid = Oid(2);
pub const INTERNAL: Oid = Oid(12);
pub const SQL: Oid = Oid(14);
pub const PLPGSQL: Oid = Oid(13600);

virtual_table! {
    PG_AM = table "pg_am" 2601, keys [], about 10 rows;
    |_, _| for (oid, name) in [(HEAP, "heap")].into_iter().chain(IndexMethod::ALL.map(|it| (it.2, it.1))) => {
        oid: OID = oid,
        amname: NAME = name,
        amhandler: REGPROC = NO_OID,
        amtype: CHAR = letter(if oid == HEAP { b't' } else { b'i' }),
    }
}

pub fn classes(catalog: &Catalog) -> impl Iterator<Item = (&'static OperatorClass, Oid)> {
    OperatorClass::all().iter().filter_map(|class| Some((class, catalog.extension_schema(class.extension)?)))
}

virtual_table! {
    PG_OPCLASS = table "pg_opclass" 2616, keys [], about 200 rows;
    |catalog, _| for (class, schema) in classes(catalog) => {
        oid: OID = class.oid,
        opcmethod: OID = class.method.oid(),
        opcname: NAME = &*class.name,
        opcnamespace: OID = schema,
        opcowner: OID = oids::BOOTSTRAP_ROLE,
        opcfamily: OID = class.oid,
        opcintype: OID = class.input.oid,
        opcdefault: BOOL = class.is_default,
        opckeytype: OID = NO_OID,
    }
}

// Each class is a family of its own.
virtual_table! {
    PG_OPFAMILY = table "pg_opfamily" 2753, keys [], about 200 rows;
    |catalog, _| for (class, schema) in classes(catalog) => {
        oid: OID = class.oid,
        opfmethod: OID = class.method.oid(),
        opfname: NAME = &*class.name,
        opfnamespace: OID = schema,
        opfowner: OID = oids::BOOTSTRAP_ROLE,
    }
}

virtual_table! {
    PG_LANGUAGE = table "pg_language" 2612, keys [], about 10 rows;
    |_, _| for (oid, name) in [(INTERNAL, "internal"), (Oid(13), "c"), (SQL, "sql"), (PLPGSQL, "plpgsql")] => {
        oid: OID = oid,
        lanname: NAME = name,
        lanowner: OID = oids::BOOTSTRAP_ROLE,
        lanispl: BOOL = oid == PLPGSQL,
        lanpltrusted: BOOL = oid >= SQL,
        lanplcallfoid: OID = NO_OID,
        laninline: OID = NO_OID,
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
