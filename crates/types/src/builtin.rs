//! The built-in types, a line each, with PostgreSQL's OIDs. Those from 13800 on belong to extensions.
//!
//! A line gives the constant, OID, `pg_type` name and SQL name; any (element type) and [array type]; then the category,
//! `typlen`,
//! sort order, I/O functions and any typmod functions.

use base::Oid;

use crate::{
    Order, Type, TypeCategory, TypeDef, TypeKind, array, bits, datetime, money, network, numeric, record, scalar,
    snapshot, string, uuid,
};

use crate::{json, jsonpath, range};

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

macro_rules! types {
    ($(
        $id:ident $oid:literal $name:literal $sql_name:literal $(($element:ident))? $([$array_id:ident $array_oid:literal])?
        $category:ident $($preferred:literal)?, $len:literal, $order:ident, $io:path $(, $modifier:path)? $(= $kind:expr)?;
    )*) => {
        /// The OIDs of built-in types, for use in patterns.
        pub mod oid {
            use base::Oid;
            $(
                pub const $id: Oid = Oid($oid);
                $(pub const $array_id: Oid = Oid($array_oid);)?
            )*
        }

        impl Type {
            $(
                pub const $id: Type = Type { oid: oid::$id, typmod: -1, def: &$id };
                $(pub const $array_id: Type = Type { oid: oid::$array_id, typmod: -1, def: &$array_id };)?
            )*
        }

        $(
            static $id: TypeDef = TypeDef {
                oid: oid::$id,
                name: $name,
                sql_name: $sql_name,
                category: TypeCategory::$category,
                preferred: !concat!($($preferred)?).is_empty(),
                len: $len,
                element: optional!($(&$element)?),
                kind: [$($kind,)? TypeKind::Base][0],
                has_domain: false,
                collated: None,
                nesting: 0,
                handle: $oid,
                array: optional!($(oid::$array_id)?),
                order: Order::$order,
                io: &$io,
                modifier: optional!($(&$modifier)?),
            };
            $(static $array_id: TypeDef = TypeDef {
                oid: oid::$array_id,
                name: concat!("_", $name),
                sql_name: concat!($sql_name, "[]"),
                category: TypeCategory::Array,
                preferred: false,
                len: -1,
                element: Some(&$id),
                kind: TypeKind::Base,
                has_domain: false,
                collated: None,
                nesting: 0,
                handle: $array_oid,
                array: None,
                order: Order::Array,
                io: &array::IO,
                modifier: None,
            };)?
        )*

        static ALL: &[&TypeDef] = &[$(&$id, $(&$array_id,)?)*];

        /// Only the built-in types.
        pub fn lookup(oid: Oid) -> Option<&'static TypeDef> {
            match oid {
                $(
                    oid::$id => Some(&$id),
                    $(oid::$array_id => Some(&$array_id),)?
                )*
                _ => None,
            }
        }
    };
}

types! {
    BOOL 16 "bool" "boolean" [BOOL_ARRAY 1000] Boolean "preferred", 1, Bool, scalar::BOOL;
    BYTEA 17 "bytea" "bytea" [BYTEA_ARRAY 1001] User, -1, Bytes, string::BYTEA;
    CHAR 18 "char" "\"char\"" [CHAR_ARRAY 1002] Internal, 1, Int, string::CHAR;
    NAME 19 "name" "name" [NAME_ARRAY 1003] String, 64, Text, string::NAME;
    INT8 20 "int8" "bigint" [INT8_ARRAY 1016] Numeric, 8, Int, scalar::INT;
    INT2 21 "int2" "smallint" [INT2_ARRAY 1005] Numeric, 2, Int, scalar::INT;
    INT2VECTOR 22 "int2vector" "int2vector" (INT2) [INT2VECTOR_ARRAY 1006] Array, -1, Array, array::VECTOR;
    INT4 23 "int4" "integer" [INT4_ARRAY 1007] Numeric, 4, Int, scalar::INT;
    REGPROC 24 "regproc" "regproc" [REGPROC_ARRAY 1008] Numeric, 4, Int, scalar::OBJECT;
    TEXT 25 "text" "text" [TEXT_ARRAY 1009] String "preferred", -1, Text, string::TEXT;
    OID 26 "oid" "oid" [OID_ARRAY 1028] Numeric "preferred", 4, Int, scalar::UNSIGNED;
    TID 27 "tid" "tid" [TID_ARRAY 1010] User, 6, Int, scalar::TID;
    XID 28 "xid" "xid" [XID_ARRAY 1011] User, 4, Int, scalar::UNSIGNED;
    CID 29 "cid" "cid" [CID_ARRAY 1012] User, 4, None, scalar::UNSIGNED;
    OIDVECTOR 30 "oidvector" "oidvector" (OID) [OIDVECTOR_ARRAY 1013] Array, -1, Array, array::VECTOR;
    PG_NODE_TREE 194 "pg_node_tree" "pg_node_tree" Internal, -1, Text, scalar::INTERNAL_TEXT;
    PG_NDISTINCT 3361 "pg_ndistinct" "pg_ndistinct" Internal, -1, Text, scalar::INTERNAL_TEXT;
    PG_DEPENDENCIES 3402 "pg_dependencies" "pg_dependencies" Internal, -1, Text, scalar::INTERNAL_TEXT;
    PG_MCV_LIST 5017 "pg_mcv_list" "pg_mcv_list" Internal, -1, Text, scalar::INTERNAL_TEXT;
    PG_BRIN_BLOOM_SUMMARY 4600 "pg_brin_bloom_summary" "pg_brin_bloom_summary" Internal, -1, None, scalar::PSEUDO;
    PG_BRIN_MINMAX_MULTI_SUMMARY 4601 "pg_brin_minmax_multi_summary" "pg_brin_minmax_multi_summary"
        Internal, -1, None, scalar::PSEUDO;
    GTSVECTOR 3642 "gtsvector" "gtsvector" [GTSVECTOR_ARRAY 3644] User, -1, None, scalar::PSEUDO;
    XML 142 "xml" "xml" [XML_ARRAY 143] User, -1, None, crate::xml::IO;
    FLOAT4 700 "float4" "real" [FLOAT4_ARRAY 1021] Numeric, 4, Float, scalar::FLOAT;
    FLOAT8 701 "float8" "double precision" [FLOAT8_ARRAY 1022] Numeric "preferred", 8, Float, scalar::FLOAT;
    UNKNOWN 705 "unknown" "unknown" Unknown, -2, Text, string::TEXT;
    MONEY 790 "money" "money" [MONEY_ARRAY 791] Numeric, 8, Int, money::IO;
    MACADDR 829 "macaddr" "macaddr" [MACADDR_ARRAY 1040] User, 6, Int, network::MAC;
    MACADDR8 774 "macaddr8" "macaddr8" [MACADDR8_ARRAY 775] User, 8, Unsigned, network::LONG_MAC;
    INET 869 "inet" "inet" [INET_ARRAY 1041] Network "preferred", -1, Bytes, network::INET;
    CIDR 650 "cidr" "cidr" [CIDR_ARRAY 651] Network, -1, Bytes, network::INET;
    BIT 1560 "bit" "bit" [BIT_ARRAY 1561] Bits, -1, Bytes, bits::IO, bits::EXACT_LENGTH;
    VARBIT 1562 "varbit" "bit varying" [VARBIT_ARRAY 1563] Bits "preferred", -1, Bytes, bits::IO, bits::MAX_LENGTH;
    UUID 2950 "uuid" "uuid" [UUID_ARRAY 2951] User, 16, Bytes, uuid::IO;
    ACLITEM 1033 "aclitem" "aclitem" [ACLITEM_ARRAY 1034] User, 16, Text, crate::acl::IO;
    BPCHAR 1042 "bpchar" "character" [BPCHAR_ARRAY 1014] String, -1, PaddedText, string::TEXT, string::PADDED_LENGTH;
    VARCHAR 1043 "varchar" "character varying" [VARCHAR_ARRAY 1015] String, -1, Text, string::TEXT, string::MAX_LENGTH;
    DATE 1082 "date" "date" [DATE_ARRAY 1182] DateTime, 4, Int, datetime::DATE;
    TIME 1083 "time" "time without time zone" [TIME_ARRAY 1183] DateTime, 8, Int, datetime::TIME, datetime::PRECISION;
    TIMESTAMP 1114 "timestamp" "timestamp without time zone" [TIMESTAMP_ARRAY 1115]
        DateTime, 8, Int, datetime::TIMESTAMP, datetime::PRECISION;
    TIMESTAMPTZ 1184 "timestamptz" "timestamp with time zone" [TIMESTAMPTZ_ARRAY 1185]
        DateTime "preferred", 8, Int, datetime::TIMESTAMP, datetime::PRECISION;
    INTERVAL 1186 "interval" "interval" [INTERVAL_ARRAY 1187]
        Timespan "preferred", 16, Interval, datetime::INTERVAL, datetime::INTERVAL_FIELDS;
    TIMETZ 1266 "timetz" "time with time zone" [TIMETZ_ARRAY 1270]
        DateTime, 12, Int, datetime::TIME_TZ, datetime::TIME_TZ_PRECISION;
    NUMERIC 1700 "numeric" "numeric" [NUMERIC_ARRAY 1231] Numeric, -1, Numeric, numeric::IO, numeric::PRECISION;
    REFCURSOR 1790 "refcursor" "refcursor" [REFCURSOR_ARRAY 2201] User, -1, None, string::TEXT;
    REGCLASS 2205 "regclass" "regclass" [REGCLASS_ARRAY 2210] Numeric, 4, Int, scalar::OBJECT;
    REGPROCEDURE 2202 "regprocedure" "regprocedure" [REGPROCEDURE_ARRAY 2207] Numeric, 4, Int, scalar::OBJECT;
    REGOPER 2203 "regoper" "regoper" [REGOPER_ARRAY 2208] Numeric, 4, Int, scalar::OBJECT;
    REGOPERATOR 2204 "regoperator" "regoperator" [REGOPERATOR_ARRAY 2209] Numeric, 4, Int, scalar::OBJECT;
    REGNAMESPACE 4089 "regnamespace" "regnamespace" [REGNAMESPACE_ARRAY 4090] Numeric, 4, Int, scalar::OBJECT;
    REGROLE 4096 "regrole" "regrole" [REGROLE_ARRAY 4097] Numeric, 4, Int, scalar::OBJECT;
    REGCOLLATION 4191 "regcollation" "regcollation" [REGCOLLATION_ARRAY 4192] Numeric, 4, Int, scalar::OBJECT;
    CSTRING 2275 "cstring" "cstring" [CSTRING_ARRAY 1263] Pseudo, -2, None, string::TEXT;
    INTERNAL 2281 "internal" "internal" Pseudo, 8, None, scalar::PSEUDO;
    REGTYPE 2206 "regtype" "regtype" [REGTYPE_ARRAY 2211] Numeric, 4, Int, scalar::OBJECT;
    RECORD 2249 "record" "record" [RECORD_ARRAY 2287] Pseudo, -1, Record, record::IO;
    ANY 2276 "any" "\"any\"" Pseudo, 4, None, scalar::PSEUDO;
    ANYARRAY 2277 "anyarray" "anyarray" Pseudo, -1, Array, array::OF_ANY;
    VOID 2278 "void" "void" Pseudo, 4, None, scalar::VOID;
    TRIGGER 2279 "trigger" "trigger" Pseudo, 4, None, scalar::VOID;
    EVENT_TRIGGER 3838 "event_trigger" "event_trigger" Pseudo, 4, None, scalar::PSEUDO;
    LANGUAGE_HANDLER 2280 "language_handler" "language_handler" Pseudo, 4, None, scalar::PSEUDO;
    FDW_HANDLER 3115 "fdw_handler" "fdw_handler" Pseudo, 4, None, scalar::PSEUDO;
    INDEX_AM_HANDLER 325 "index_am_handler" "index_am_handler" Pseudo, 4, None, scalar::PSEUDO;
    TABLE_AM_HANDLER 269 "table_am_handler" "table_am_handler" Pseudo, 4, None, scalar::PSEUDO;
    TSM_HANDLER 3310 "tsm_handler" "tsm_handler" Pseudo, 4, None, scalar::PSEUDO;
    PG_DDL_COMMAND 32 "pg_ddl_command" "pg_ddl_command" Pseudo, 8, None, scalar::PSEUDO;
    ANYELEMENT 2283 "anyelement" "anyelement" Pseudo, 4, None, scalar::PSEUDO;
    ANYNONARRAY 2776 "anynonarray" "anynonarray" Pseudo, 4, None, scalar::PSEUDO;
    PG_LSN 3220 "pg_lsn" "pg_lsn" [PG_LSN_ARRAY 3221] User, 8, Unsigned, scalar::LSN;
    PG_SNAPSHOT 5038 "pg_snapshot" "pg_snapshot" [PG_SNAPSHOT_ARRAY 5039] User, -1, None, snapshot::IO;
    TXID_SNAPSHOT 2970 "txid_snapshot" "txid_snapshot" [TXID_SNAPSHOT_ARRAY 2949] User, -1, None, snapshot::IO;
    XID8 5069 "xid8" "xid8" [XID8_ARRAY 271] User, 8, Unsigned, scalar::UNSIGNED;
    ANYCOMPATIBLE 5077 "anycompatible" "anycompatible" Pseudo, 4, None, scalar::PSEUDO;
    ANYCOMPATIBLEARRAY 5078 "anycompatiblearray" "anycompatiblearray" Pseudo, -1, Array, scalar::PSEUDO;
    ANYCOMPATIBLENONARRAY 5079 "anycompatiblenonarray" "anycompatiblenonarray" Pseudo, 4, None, scalar::PSEUDO;
    ANYENUM 3500 "anyenum" "anyenum" Pseudo, 4, Bytes, scalar::PSEUDO;
    ANYRANGE 3831 "anyrange" "anyrange" Pseudo, -1, Range, scalar::PSEUDO;
    ANYMULTIRANGE 4537 "anymultirange" "anymultirange" Pseudo, -1, Array, scalar::PSEUDO;
    ANYCOMPATIBLERANGE 5080 "anycompatiblerange" "anycompatiblerange" Pseudo, -1, Range, scalar::PSEUDO;
    ANYCOMPATIBLEMULTIRANGE 4538 "anycompatiblemultirange" "anycompatiblemultirange" Pseudo, -1, Array, scalar::PSEUDO;
    JSON 114 "json" "json" [JSON_ARRAY 199] User, -1, None, json::TEXT_IO;
    JSONB 3802 "jsonb" "jsonb" [JSONB_ARRAY 3807] User, -1, Jsonb, json::BINARY_IO;
    TSVECTOR 3614 "tsvector" "tsvector" [TSVECTOR_ARRAY 3643] User, -1, Bytes, crate::search::VECTOR_IO;
    TSQUERY 3615 "tsquery" "tsquery" [TSQUERY_ARRAY 3645] User, -1, Bytes, crate::search::QUERY_IO;
    REGCONFIG 3734 "regconfig" "regconfig" [REGCONFIG_ARRAY 3735] Numeric, 4, Int, scalar::OBJECT;
    REGDICTIONARY 3769 "regdictionary" "regdictionary" [REGDICTIONARY_ARRAY 3770] Numeric, 4, Int, scalar::OBJECT;
    CITEXT 13800 "citext" "citext" [CITEXT_ARRAY 13801] String, -1, Caseless, string::TEXT;
    HSTORE 13802 "hstore" "hstore" [HSTORE_ARRAY 13803] User, -1, Jsonb, crate::hstore::IO;
    JSONPATH 4072 "jsonpath" "jsonpath" [JSONPATH_ARRAY 4073] User, -1, None, jsonpath::IO;
    INT4RANGE 3904 "int4range" "int4range" [INT4RANGE_ARRAY 3905] Range, -1, Range, range::IO = range_of(&INT4);
    NUMRANGE 3906 "numrange" "numrange" [NUMRANGE_ARRAY 3907] Range, -1, Range, range::IO = range_of(&NUMERIC);
    TSRANGE 3908 "tsrange" "tsrange" [TSRANGE_ARRAY 3909] Range, -1, Range, range::IO = range_of(&TIMESTAMP);
    TSTZRANGE 3910 "tstzrange" "tstzrange" [TSTZRANGE_ARRAY 3911] Range, -1, Range, range::IO = range_of(&TIMESTAMPTZ);
    DATERANGE 3912 "daterange" "daterange" [DATERANGE_ARRAY 3913] Range, -1, Range, range::IO = range_of(&DATE);
    INT8RANGE 3926 "int8range" "int8range" [INT8RANGE_ARRAY 3927] Range, -1, Range, range::IO = range_of(&INT8);
    INT4MULTIRANGE 4451 "int4multirange" "int4multirange" [INT4MULTIRANGE_ARRAY 6150]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&INT4RANGE);
    NUMMULTIRANGE 4532 "nummultirange" "nummultirange" [NUMMULTIRANGE_ARRAY 6151]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&NUMRANGE);
    TSMULTIRANGE 4533 "tsmultirange" "tsmultirange" [TSMULTIRANGE_ARRAY 6152]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&TSRANGE);
    TSTZMULTIRANGE 4534 "tstzmultirange" "tstzmultirange" [TSTZMULTIRANGE_ARRAY 6153]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&TSTZRANGE);
    DATEMULTIRANGE 4535 "datemultirange" "datemultirange" [DATEMULTIRANGE_ARRAY 6155]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&DATERANGE);
    INT8MULTIRANGE 4536 "int8multirange" "int8multirange" [INT8MULTIRANGE_ARRAY 6157]
        Range, -1, Array, range::MULTI_IO = TypeKind::Multirange(&INT8RANGE);
}

const fn range_of(subtype: &'static TypeDef) -> TypeKind {
    TypeKind::Range { subtype, multirange: None }
}

pub fn all() -> &'static [&'static TypeDef] {
    ALL
}

/// By its name in `pg_type`.
pub fn by_name(name: &str) -> Option<&'static TypeDef> {
    ALL.iter().copied().find(|def| def.name == name)
}
