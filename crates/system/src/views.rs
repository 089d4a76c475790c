//! The functions that PostgreSQL's system views are built on. Here the views come first, and these read them.

use base::{Error, Result};
use catalog::{Catalog, RelationKind, TransactionAccess, VirtualScan, oids};
use functions::{Call, Hosted, builtins};
use types::{Record, Value};

pub static BUILTINS: &[Hosted<dyn TransactionAccess>] = builtins! {
    for dyn TransactionAccess;
    volatile "pg_lock_status" [call] () -> RECORD [
        "locktype": TEXT, "database": OID, "relation": OID, "page": INT4, "tuple": INT2, "virtualxid": TEXT, "transactionid": XID,
        "classid": OID, "objid": OID, "objsubid": INT2, "virtualtransaction": TEXT, "pid": INT4, "mode": TEXT, "granted": BOOL,
        "fastpath": BOOL, "waitstart": TIMESTAMPTZ
    ] rows { records(read(call, "pg_locks")?) }
    stable "pg_cursor" [call] () -> RECORD [
        "name": TEXT, "statement": TEXT, "is_holdable": BOOL, "is_binary": BOOL, "is_scrollable": BOOL, "creation_time": TIMESTAMPTZ
    ] rows { records(read(call, "pg_cursors")?) }
    stable "pg_prepared_statement" [call] () -> RECORD [
        "name": TEXT, "statement": TEXT, "prepare_time": TIMESTAMPTZ, "parameter_types": REGTYPE_ARRAY,
        "result_types": REGTYPE_ARRAY, "from_sql": BOOL, "generic_plans": INT8, "custom_plans": INT8
    ] rows { records(read(call, "pg_prepared_statements")?) }
    volatile "pg_prepared_xact" [call] () -> RECORD [
        "transaction": XID, "gid": TEXT, "prepared": TIMESTAMPTZ, "ownerid": OID, "dbid": OID
    ] rows {
        let mut rows = read(call, "pg_prepared_xacts")?;
        let catalog = call.env.catalog();
        for row in &mut rows {
            row.values[3] = oid_of(catalog, catalog::NameSpace::Roles, &row.values[3]);
            row.values[4] = oid_of(catalog, catalog::NameSpace::Databases, &row.values[4]);
        }
        records(rows)
    }
};

fn oid_of(catalog: &Catalog, space: catalog::NameSpace, name: &Value) -> Value {
    let Value::Text(name) = name else { return Value::Null };
    catalog.named(space, name).map(catalog::Object::oid).into()
}

fn records(rows: Vec<Record>) -> impl Iterator<Item = Result<Value>> {
    rows.into_iter().map(|row| Ok(row.into()))
}

/// The rows of a view whose columns are in the order of the function's outputs.
fn read(call: &mut Call<dyn TransactionAccess>, view: &str) -> Result<Vec<Record>> {
    let (catalog, engine) = (call.env.catalog().clone(), call.env.txn().engine().clone());
    let found = catalog.find_relation(&[oids::PG_CATALOG], view).and_then(|it| catalog.table(it.oid()));
    let Some(&RelationKind::Virtual(table)) = found.map(|table| &table.rows) else {
        return Err(Error::internal(format!("{view} is not a virtual table")));
    };
    let (wanted, mut cells) = (&Vec::from_iter(0..call.function.outputs.len()), Vec::new());
    let (catalog, engine, env) = (&catalog, &engine, &mut *call.env);
    (table.scan)(&mut VirtualScan {
        table,
        catalog,
        engine,
        env,
        key: None,
        allowed: &[],
        wanted,
        has_system_columns: false,
        counts: Default::default(),
        cells: &mut cells,
    })?;
    Ok(cells.chunks(wanted.len()).map(|row| Record { def: call.result_type.def(), values: row.to_vec() }).collect())
}
