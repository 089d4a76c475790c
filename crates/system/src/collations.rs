//! The functions that manage collations.

use base::{Oid, Result, bail, error};
use catalog::{Catalog, NameSpace, TransactionAccess, UserCollation, oids};
use functions::{Hosted, builtins};
use introspection::collations::{self, DEFAULT_COLLATION};

use crate::oid;

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    volatile "pg_collation_actual_version" [call] (collation: OID) -> TEXT {
        let catalog = call.env.catalog();
        match collations::with_oid(catalog, oid(collation)) {
            Some(found) if found.spec.oid == DEFAULT_COLLATION => database_version(catalog, catalog.current_database())?,
            Some(found) => collations::version(&found.spec),
            None => bail!(UNDEFINED_OBJECT, "collation with OID {collation} does not exist"),
        }
    }
    volatile "pg_database_collation_actual_version" [call] (database: OID) -> TEXT {
        database_version(call.env.catalog(), oid(database))?
    }
    volatile "pg_import_system_collations" [call] (schema: REGNAMESPACE) -> INT4 { import(call.env, oid(schema))? }
};

fn database_version(catalog: &Catalog, database: Oid) -> Result<Option<&'static str>> {
    let missing = || error!(UNDEFINED_OBJECT, "database with OID {database} does not exist");
    Ok(catalog.database(database).ok_or_else(missing)?.locale.version())
}

/// Gives a schema a collation for each of ICU's locales that it has none for, and counts them. `pg_catalog` has them all.
fn import(env: &mut dyn TransactionAccess, schema: Oid) -> Result<i32> {
    env.require_superuser("import system collations")?;
    if env.catalog().schema(schema).is_none() {
        bail!(INVALID_SCHEMA_NAME, "schema with OID {schema} does not exist");
    } else if schema == oids::PG_CATALOG {
        return Ok(0);
    } else if env.setting("transaction_read_only").as_deref() == Some("on") {
        bail!(READ_ONLY_SQL_TRANSACTION, "cannot import collations in a read-only transaction");
    }
    let (owner, space, mut count) = (env.role(), NameSpace::Collations(schema), 0);
    let (catalog, txn) = env.catalog_txn();
    for locale in types::icu_locales::tags() {
        let name = format!("{locale}-x-icu");
        catalog.lock_name(txn, space, &name)?;
        if catalog.current().named(space, &name).is_none() {
            let oid = catalog.new_oid();
            catalog.put(txn, UserCollation { oid, schema, name, owner, is_icu: true, locale, deterministic: true })?;
            count += 1;
        }
    }
    Ok(count)
}
