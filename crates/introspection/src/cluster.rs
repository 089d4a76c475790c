//! Databases, schemas and tablespaces.

use types::Provider;

use crate::access::acl;
use crate::declare::{Key, NULL, letter, virtual_table};

pub const UTF8: i32 = 6;

virtual_table! {
    PG_DATABASE = table "pg_database" 1262, keys [], about 10 rows;
    |catalog, _, engine| for database in catalog.databases() => {
        oid: OID = database.oid,
        datname: NAME = &*database.name,
        datdba: OID = database.owner,
        encoding: INT4 = UTF8,
        datlocprovider: CHAR = letter(match database.locale.provider {
            Provider::Builtin => b'b',
            Provider::Icu => b'i',
            Provider::Libc => b'c',
        }),
        datistemplate: BOOL = database.is_template,
        datallowconn: BOOL = database.allows_connections,
        dathasloginevt: BOOL = false,
        datconnlimit: INT4 = database.connection_limit,
        // Nothing ever needs freezing, so its age is zero.
        datfrozenxid: XID = i64::from(engine.next_xid().0 as u32),
        datminmxid: XID = 1,
        dattablespace: OID = database.tablespace,
        datcollate: TEXT = &*database.locale.collate,
        datctype: TEXT = &*database.locale.ctype,
        datlocale: TEXT = (database.locale.provider != Provider::Libc).then_some(&*database.locale.name),
        daticurules: TEXT = NULL,
        datcollversion: TEXT = database.locale.version(),
        datacl: ACLITEM_ARRAY = acl(catalog, &database.acl),
    }
}

virtual_table! {
    PG_NAMESPACE = table "pg_namespace" 2615, keys [oid, nspname], about 50 rows;
    |catalog, key| for schema in match key {
        Key::All => catalog.schemas().collect(),
        Key::Oid(_, oid) => Vec::from_iter(catalog.schema(oid)),
        Key::Name(name) => Vec::from_iter(catalog.schema_named(name)),
    } => {
        oid: OID = schema.oid,
        nspname: NAME = &*schema.name,
        nspowner: OID = schema.owner,
        nspacl: ACLITEM_ARRAY = acl(catalog, &schema.acl),
    }
}

virtual_table! {
    PG_TABLESPACE = table "pg_tablespace" 1213, keys [], about 10 rows;
    |catalog, _| for tablespace in catalog.tablespaces() => {
        oid: OID = tablespace.oid,
        spcname: NAME = &*tablespace.name,
        spcowner: OID = tablespace.owner,
        spcacl: ACLITEM_ARRAY = acl(catalog, &tablespace.acl),
        spcoptions: TEXT_ARRAY = NULL,
    }
}
