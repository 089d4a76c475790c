//! Functions about the session, the server and its objects.

use std::time::Duration;

use base::{Oid, Result, SqlState, bail, error};
use types::{Array, Env, Numeric, ObjectKind, Type, Value};

use crate::{Function, builtins};

/// The release of PostgreSQL whose behaviour we follow.
pub const SERVER_VERSION: &str = "18.0";

pub(crate) static BUILTINS: &[Function] = builtins! {
    stable "version" () -> TEXT {
        let (release, machine) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
        format!("PostgreSQL {SERVER_VERSION} (Trunkline {release}) on {machine}, {}-bit", usize::BITS)
    }
    stable "pg_backend_pid" [call] () -> INT4 { call.env.backend_pid() }
    stable "current_database" [call] () -> NAME { call.env.database() }
    stable "current_user" [call] () -> NAME { call.env.user() }

    stable "current_schema" [call] () -> NAME { call.env.schemas(false).into_iter().next() }
    stable "current_schemas" [call] (with_implicit: BOOL) -> NAME_ARRAY {
        Array::new(Type::NAME.def(), call.env.schemas(with_implicit).into_iter().map(Value::from).collect())
    }
    stable "current_setting" [call] (name: TEXT) -> TEXT { setting(name, call.env)? }
    stable "current_setting" [call] (name: TEXT, missing_ok: BOOL) -> TEXT {
        if missing_ok { setting_if_any(name, call.env)? } else { Some(setting(name, call.env)?) }
    }
    volatile "set_config" [call] (name: TEXT?, value: TEXT?, local: BOOL?) -> TEXT {
        let Some(name) = name else { bail!(NULL_VALUE_NOT_ALLOWED, "SET requires parameter name") };
        call.env.set_setting(name, value, local == Some(true))?;
        setting(name, call.env)?
    }
    volatile "pg_sleep" [call] (seconds: FLOAT8) -> VOID { sleep(seconds, call.env)? }
    volatile "pg_sleep_for" [call] (span: INTERVAL) -> VOID { sleep(span.span_micros() as f64 / 1e6, call.env)? }
    volatile "pg_sleep_until" [call] (end: TIMESTAMPTZ) -> VOID {
        sleep(end.saturating_sub(types::datetime::clock()) as f64 / 1e6, call.env)?
    }
    volatile "pg_jit_available" () -> BOOL { false }
    stable "pg_column_size" [call, args] (_value: ANY) -> INT4 { stored_size(call.arg_types[0], args[0]) as i64 }
    immutable "nameconcatoid" (name: NAME, oid: OID) -> NAME {
        let suffix = format!("_{oid}");
        [&name[..name.floor_char_boundary(types::string::MAX_NAME_BYTES - suffix.len())], &suffix].concat()
    }
    immutable "bytea" cast Implicit (text: PG_NDISTINCT) -> BYTEA { text.as_bytes() }
    immutable "bytea" cast Implicit (text: PG_DEPENDENCIES) -> BYTEA { text.as_bytes() }
    immutable "bytea" cast Implicit (text: PG_MCV_LIST) -> BYTEA { text.as_bytes() }
    immutable "num_nulls" [_call, args] (_first: ANY?) variadic -> INT4 {
        args.iter().filter(|v| v.is_null()).count() as i64
    }
    immutable "num_nonnulls" [_call, args] (_first: ANY?) variadic -> INT4 {
        args.iter().filter(|v| !v.is_null()).count() as i64
    }

    stable "pg_typeof" [call] (_value: ANY?) -> REGTYPE { call.arg_types[0].oid }
    stable "format_type" [call] (oid: OID?, typmod: INT4?) -> TEXT {
        oid.map(|oid| match types::lookup(Oid(oid as u32)) {
            Some(def) if def.oid == types::oid::BPCHAR && typmod == Some(-1) => def.name.to_owned(),
            // Unquoted, it would mean bit(1).
            Some(def) if def.oid == types::oid::BIT && typmod == Some(-1) => "\"bit\"".to_owned(),
            // Only the catalog knows the schema of an extension's type.
            Some(def) if def.oid.0 < types::oid::CITEXT.0 => def.ty().with_typmod(typmod.unwrap_or(-1) as i32).full_name(),
            _ => call.env.object_name(ObjectKind::Type, Oid(oid as u32)).unwrap_or(if oid == 0 { "-" } else { "???" }.to_owned()),
        })
    }
    stable "to_regclass" [call] (name: TEXT) -> REGCLASS { find(ObjectKind::Relation, name, call.env)? }
    stable "to_regtype" [call] (name: TEXT) -> REGTYPE { find(ObjectKind::Type, name, call.env)? }
    stable "to_regproc" [call] (name: TEXT) -> REGPROC { find(ObjectKind::Function, name, call.env)? }
    stable "to_regprocedure" [call] (name: TEXT) -> REGPROCEDURE { find(ObjectKind::Signature, name, call.env)? }
    stable "to_regoper" [call] (name: TEXT) -> REGOPER { find(ObjectKind::Operator, name, call.env)? }
    stable "to_regoperator" [call] (name: TEXT) -> REGOPERATOR { find(ObjectKind::OperatorSignature, name, call.env)? }
    stable "to_regnamespace" [call] (name: TEXT) -> REGNAMESPACE { find(ObjectKind::Schema, name, call.env)? }
    stable "to_regrole" [call] (name: TEXT) -> REGROLE { find(ObjectKind::Role, name, call.env)? }
    stable "to_regcollation" [call] (name: TEXT) -> REGCOLLATION { find(ObjectKind::Collation, name, call.env)? }
    stable "to_regtypemod" [call] (name: TEXT) -> INT4 {
        find(ObjectKind::Type, name, call.env)?.map(|_| call.env.type_named(name)).transpose()?.map(|ty| ty.typmod)
    }
    stable "regclass" cast Implicit [call] (name: TEXT) -> REGCLASS { call.env.object_oid(ObjectKind::Relation, name)? }
    stable "regclass" cast Implicit [call] (name: VARCHAR) -> REGCLASS {
        call.env.object_oid(ObjectKind::Relation, name)?
    }
    immutable "oid" cast Implicit (n: INT2) -> OID { Oid(n as u32) }
    immutable "oid" cast Implicit (n: INT4) -> OID { Oid(n as u32) }
    immutable "oid" cast Implicit (n: INT8) -> OID { wide_oid(n)? }
    immutable "int4" cast Assignment (oid: OID) -> INT4 { oid as i32 }
    immutable "xid" cast Explicit (id: XID8) -> XID { i64::from(id as u32) }
    immutable "pg_wal_lsn_diff" operator "-" (a: PG_LSN, b: PG_LSN) -> NUMERIC {
        Numeric::from(i128::from(a as u64) - i128::from(b as u64))
    }
    immutable "pg_lsn_pli" operator "+" (lsn: PG_LSN, bytes: NUMERIC) -> PG_LSN { advance(lsn, bytes)? }
    immutable "numeric_pl_pg_lsn" operator "+" (bytes: NUMERIC, lsn: PG_LSN) -> PG_LSN { advance(lsn, bytes)? }
    immutable "pg_lsn_mii" operator "-" (lsn: PG_LSN, bytes: NUMERIC) -> PG_LSN { advance(lsn, &bytes.negated())? }

    immutable "pg_snapshot_xmin" (snapshot: PG_SNAPSHOT) -> XID8 { snapshot.xmin as i64 }
    immutable "pg_snapshot_xmax" (snapshot: PG_SNAPSHOT) -> XID8 { snapshot.xmax as i64 }
    immutable "pg_snapshot_xip" (snapshot: PG_SNAPSHOT) -> XID8 rows {
        snapshot.open.into_iter().map(|id| Ok(Value::Int(id as i64)))
    }
    immutable "pg_visible_in_snapshot" (id: XID8, snapshot: PG_SNAPSHOT) -> BOOL { snapshot.sees(id as u64) }
    immutable "txid_snapshot_xmin" (snapshot: TXID_SNAPSHOT) -> INT8 { snapshot.xmin as i64 }
    immutable "txid_snapshot_xmax" (snapshot: TXID_SNAPSHOT) -> INT8 { snapshot.xmax as i64 }
    immutable "txid_snapshot_xip" (snapshot: TXID_SNAPSHOT) -> INT8 rows {
        snapshot.open.into_iter().map(|id| Ok(Value::Int(id as i64)))
    }
    immutable "txid_visible_in_snapshot" (id: INT8, snapshot: TXID_SNAPSHOT) -> BOOL { snapshot.sees(id as u64) }
};

fn sleep(seconds: f64, env: &mut dyn Env) -> Result<Value> {
    const LONGEST_SECONDS: f64 = 1e9;
    if seconds > 0.0 {
        env.sleep(Duration::from_secs_f64(seconds.min(LONGEST_SECONDS)))?;
    }
    Ok(Value::void())
}

/// The width of a type that has one. Otherwise the bytes that the value takes in a row, before any compression.
fn stored_size(ty: Type, value: &Value) -> usize {
    usize::try_from(ty.def().len).unwrap_or_else(|_| {
        let mut column = Vec::new();
        types::row::put_column(ty.def(), value, &mut column);
        column.len()
    })
}

pub(crate) fn advance(lsn: i64, bytes: &Numeric) -> Result<i64> {
    if !bytes.is_finite() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot add NaN or infinity to pg_lsn");
    }
    // Shifted so that the range of positions is that of an i64.
    let shifted = Numeric::from(lsn ^ i64::MIN).plus(&bytes.round(0)?)?.to_int("pg_lsn")?;
    shifted.map(|sum| sum ^ i64::MIN).ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "pg_lsn out of range"))
}

fn setting_if_any(name: &str, env: &dyn Env) -> Result<Option<String>> {
    env.check_setting_visible(name).map(|()| env.setting(name))
}

fn setting(name: &str, env: &dyn Env) -> Result<String> {
    setting_if_any(name, env)?
        .ok_or_else(|| error!(UNDEFINED_OBJECT, "unrecognized configuration parameter \"{name}\""))
}

fn find(kind: ObjectKind, name: &str, env: &dyn Env) -> Result<Option<Oid>> {
    use SqlState as S;
    const MISSING: [SqlState; 6] = [
        S::INVALID_NAME,
        S::UNDEFINED_TABLE,
        S::UNDEFINED_OBJECT,
        S::UNDEFINED_FUNCTION,
        S::AMBIGUOUS_FUNCTION,
        S::INVALID_SCHEMA_NAME,
    ];
    match env.object_oid(kind, name) {
        Err(error) if MISSING.contains(&error.code) => Ok(None),
        found => found.map(Some),
    }
}

fn wide_oid(n: i64) -> Result<Oid> {
    n.try_into().map(Oid).map_err(|_| error!(NUMERIC_VALUE_OUT_OF_RANGE, "OID out of range"))
}
