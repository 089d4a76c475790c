//! The six comparisons, for each pair of types that share an order.

use base::{Result, bail};
use types::{Order, Type, TypeDef};

use crate::{Comparison, Function, Intrinsic};

macro_rules! comparisons {
    ($($prefix:literal $left:ident $right:ident $order:ident $([$($only:tt)*])?;)*) => {
        &[$(comparisons!(@pair $prefix $left $right $order $($($only)*)?)),*]
    };
    (@pair $prefix:literal $left:ident $right:ident $order:ident) => {
        comparisons!(@pair $prefix $left $right $order
            Eq "eq" "=" Ne "ne" "<>" Lt "lt" "<" Le "le" "<=" Gt "gt" ">" Ge "ge" ">=")
    };
    (@pair $prefix:literal $left:ident $right:ident $order:ident $($test:ident $suffix:literal $symbol:literal)+) => {
        &[$(Function::infix(
            concat!($prefix, $suffix),
            $symbol,
            &[Type::$left, Type::$right],
            Type::BOOL,
            Some(Intrinsic::Compare(Comparison::$test, Order::$order)),
            |_, args| Ok(Comparison::$test.holds(Order::$order.compare(args[0], args[1])).into()),
        )),+]
    };
}

pub(crate) static TABLES: &[&[Function]] = comparisons! {
    "bool" BOOL BOOL Bool;
    "int2" INT2 INT2 Int;
    "int24" INT2 INT4 Int;
    "int28" INT2 INT8 Int;
    "int42" INT4 INT2 Int;
    "int4" INT4 INT4 Int;
    "int48" INT4 INT8 Int;
    "int82" INT8 INT2 Int;
    "int84" INT8 INT4 Int;
    "int8" INT8 INT8 Int;
    "float4" FLOAT4 FLOAT4 Float;
    "float48" FLOAT4 FLOAT8 Float;
    "float84" FLOAT8 FLOAT4 Float;
    "float8" FLOAT8 FLOAT8 Float;
    "numeric_" NUMERIC NUMERIC Numeric;
    "text" TEXT TEXT Text [Eq "eq" "=" Ne "ne" "<>" Lt "_lt" "<" Le "_le" "<=" Gt "_gt" ">" Ge "_ge" ">="];
    "name" NAME NAME Text;
    "name" NAME TEXT Text
        [Eq "eqtext" "=" Ne "netext" "<>" Lt "lttext" "<" Le "letext" "<=" Gt "gttext" ">" Ge "getext" ">="];
    "text" TEXT NAME Text
        [Eq "eqname" "=" Ne "nename" "<>" Lt "ltname" "<" Le "lename" "<=" Gt "gtname" ">" Ge "gename" ">="];
    "bpchar" BPCHAR BPCHAR PaddedText;
    "char" CHAR CHAR Int;
    "bytea" BYTEA BYTEA Bytes;
    "bit" BIT BIT Bytes;
    "varbit" VARBIT VARBIT Bytes;
    "uuid_" UUID UUID Bytes;
    "network_" INET INET Bytes;
    "macaddr_" MACADDR MACADDR Int;
    "macaddr8_" MACADDR8 MACADDR8 Unsigned;
    "oid" OID OID Int;
    "tid" TID TID Int;
    "xid" XID XID Int [Eq "eq" "=" Ne "neq" "<>"];
    "xid" XID INT4 Int [Eq "eqint4" "=" Ne "neqint4" "<>"];
    "cid" CID CID Int [Eq "eq" "="];
    "xid8" XID8 XID8 Unsigned;
    "pg_lsn_" PG_LSN PG_LSN Unsigned;
    "date_" DATE DATE Int;
    "cash_" MONEY MONEY Int;
    "time_" TIME TIME Int;
    "timetz_" TIMETZ TIMETZ Int;
    "timestamp_" TIMESTAMP TIMESTAMP Int;
    "timestamptz_" TIMESTAMPTZ TIMESTAMPTZ Int;
    "interval_" INTERVAL INTERVAL Interval;
    "array_" ANYARRAY ANYARRAY Array;
    "enum_" ANYENUM ANYENUM Bytes;
    "range_" ANYRANGE ANYRANGE Range;
    "multirange_" ANYMULTIRANGE ANYMULTIRANGE Array;
    "jsonb_" JSONB JSONB Jsonb;
    "tsvector_" TSVECTOR TSVECTOR Bytes;
    "tsquery_" TSQUERY TSQUERY Bytes;
};

/// The comparisons of `citext` and `hstore`, which are registered with their extensions.
pub static CITEXT_COMPARISONS: &[Function] = comparisons!(@pair "citext_" CITEXT CITEXT Caseless);
pub static HSTORE_COMPARISONS: &[Function] = comparisons!(@pair "hstore_" HSTORE HSTORE Jsonb Eq "eq" "=" Ne "ne" "<>");

/// Faster record comparisons, which replace the general ones where both rows are known to have the same comparable fields.
pub static SAME_TYPE_RECORD_COMPARISONS: &[Function] = comparisons!(@pair "record_" RECORD RECORD Record);

/// Fails unless values of the type can be tested for equality or, if `orders`, sorted.
pub fn require_comparable(def: &TypeDef, orders: bool) -> Result<()> {
    match orders {
        true if !def.is_ordered() => {
            bail!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {}", def.sql_name)
        }
        false if !def.has_equality() => {
            bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {}", def.sql_name)
        }
        _ => Ok(()),
    }
}

macro_rules! three_way {
    ($($name:literal $left:ident $right:ident),*) => {
        &[$(Function::plain($name, &[Type::$left, Type::$right], Type::INT4, crate::Body::Scalar(|call, args| {
            call.arg_types[0].derivation().require("string comparison")?;
            Ok((call.arg_types[0].def().compare(args[0], args[1]) as i64).into())
        }))),*]
    };
}

pub(crate) static THREE_WAY: &[Function] = three_way! {
    "btboolcmp" BOOL BOOL, "btint2cmp" INT2 INT2, "btint4cmp" INT4 INT4, "btint8cmp" INT8 INT8, "btoidcmp" OID OID,
    "btfloat4cmp" FLOAT4 FLOAT4, "btfloat8cmp" FLOAT8 FLOAT8, "numeric_cmp" NUMERIC NUMERIC, "bttextcmp" TEXT TEXT,
    "bpcharcmp" BPCHAR BPCHAR, "btnamecmp" NAME NAME, "byteacmp" BYTEA BYTEA, "date_cmp" DATE DATE, "time_cmp" TIME TIME,
    "timetz_cmp" TIMETZ TIMETZ, "timestamp_cmp" TIMESTAMP TIMESTAMP, "timestamptz_cmp" TIMESTAMPTZ TIMESTAMPTZ,
    "interval_cmp" INTERVAL INTERVAL, "cash_cmp" MONEY MONEY, "uuid_cmp" UUID UUID, "network_cmp" INET INET,
    "macaddr_cmp" MACADDR MACADDR, "macaddr8_cmp" MACADDR8 MACADDR8, "bitcmp" BIT BIT, "pg_lsn_cmp" PG_LSN PG_LSN,
    "btint24cmp" INT2 INT4, "btint28cmp" INT2 INT8, "btint42cmp" INT4 INT2, "btint48cmp" INT4 INT8, "btint82cmp" INT8 INT2,
    "btint84cmp" INT8 INT4, "btfloat48cmp" FLOAT4 FLOAT8, "btfloat84cmp" FLOAT8 FLOAT4, "btnametextcmp" NAME TEXT,
    "bttextnamecmp" TEXT NAME, "btcharcmp" CHAR CHAR, "bttidcmp" TID TID, "xid8cmp" XID8 XID8, "varbitcmp" VARBIT VARBIT,
    "jsonb_cmp" JSONB JSONB, "tsvector_cmp" TSVECTOR TSVECTOR, "tsquery_cmp" TSQUERY TSQUERY
};

/// The variant of a comparison that follows a collation's order, which its arguments' types have too.
pub fn collated_comparison(
    plain: &'static Function,
    comparison: Comparison,
    order: Order,
) -> Result<&'static Function> {
    let body = crate::Body::Scalar(|call, args| match call.function.intrinsic {
        Some(Intrinsic::Compare(comparison, order)) => Ok(comparison.holds(order.compare(args[0], args[1])).into()),
        _ => unreachable!("it is made with one"),
    });
    let identity = format!("comparison {} {order:?}", plain.name);
    types::intern(&identity, order.collation().map(types::Collation::handle), |_| Function {
        intrinsic: Some(Intrinsic::Compare(comparison, order)),
        body,
        ..*plain
    })
}

/// A comparison of values whose implicit collations conflict. As in PostgreSQL, that is an error only if it runs.
pub fn indeterminate_comparison(plain: &'static Function) -> Result<&'static Function> {
    let body = crate::Body::Scalar(|_, _| {
        types::Derivation::Conflict.require("string comparison").map(|_| types::Value::Null)
    });
    types::intern(&format!("undetermined {}", plain.name), [], |_| Function { intrinsic: None, body, ..*plain })
}
