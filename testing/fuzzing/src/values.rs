//! Odd values of every type, as text. The first of each list is an ordinary one.

/// Makes the types that the lists name, beyond the built-in ones.
pub const SCHEMA: &str = "
    CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION pg_trgm; CREATE EXTENSION pgcrypto;
    CREATE EXTENSION unaccent; CREATE EXTENSION \"uuid-ossp\";
    CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b text, c numeric(3, 1)[]);
    CREATE TYPE nothing AS (); CREATE TYPE textrange AS RANGE (subtype = text);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE DOMAIN list AS text[]; CREATE DOMAIN checked_pair AS pair;
    CREATE TABLE things (id serial PRIMARY KEY, name text UNIQUE) ; CREATE VIEW names AS SELECT name FROM things";

/// The types that stand in for polymorphic ones, and that are cast to one another.
#[rustfmt::skip]
pub const CONCRETE: &[&str] = &[
    "text", "int4", "int8", "int2", "numeric", "float8", "float4", "bool", "bytea", "char", "bpchar", "varchar", "name",
    "date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb", "jsonpath", "uuid", "inet", "cidr",
    "macaddr", "macaddr8", "bit", "varbit", "money", "oid", "tid", "xid", "xid8", "pg_lsn", "pg_snapshot", "tsvector",
    "tsquery", "citext", "hstore", "regclass", "regtype", "int2vector", "oidvector", "aclitem", "int4range", "numrange",
    "daterange", "tstzrange", "textrange", "int4multirange", "mood", "pair", "nothing", "positive", "list", "checked_pair",
    "xml", "txid_snapshot",
];

/// The range types, each with its subtype and its multirange.
pub const RANGES: &[[&str; 3]] = &[
    ["int4range", "int4", "int4multirange"],
    ["int8range", "int8", "int8multirange"],
    ["numrange", "numeric", "nummultirange"],
    ["daterange", "date", "datemultirange"],
    ["tsrange", "timestamp", "tsmultirange"],
    ["tstzrange", "timestamptz", "tstzmultirange"],
    ["textrange", "text", "textmultirange"],
];

#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "a", "", " ", "abc def", "é", "İß😀", "a\u{301}\u{307}", "%", "_", "\\", "\"", "'", ",", "a,b,,c", "a.b.c", "1", "-1", "0",
    "2147483648", "1e1000", "NaN", "null", "t", "{}", "{a,b}", "(", "[)", "[]", "(a*)*\\1", "(?i)(a|)+$", "[[:alpha:]-]", "a{255}",
    "\\1\\&\\", "^", "#\"%#\"", "gi", "n", "x", "%s %1$L %2$I", "%*2$s", "%-2147483647s", "%0$s", "\\u00e9\\D83D", "\\xZ", "=", "YQ==",
    "hex", "base64", "escape", "UTF8", "LATIN1", "SJIS", "NFD", "md5", "sha1", "bf", "$2a$04$......................", "_J9..é",
    "year", "millennium", "microseconds", "week", "epoch", "julian", "isoyear", "timezone", "UTC", "America/New_York", "+167:59", "EST5EDT,J1,J365", "MSK",
    "YYYY-MM-DD HH24:MI:SS.US TZH:TZM", "FMDay TMMonth RM Y,YYY th SP", "IYYY IW ID IDDD", "J", "CC YY BC", "DDD SSSS FF6", "HH12 AM OF TZ", "W WW Q D",
    "2020-01-02 03:04:05.6 +07:08", "-2147483648 2147483647 99999999999", "999G999D99", "FM0.0EEEE", "RN", "9V99999999999999999999", "S9PR", "MI L 9TH", "MMMCMXCIX",
    "things", "things_pkey", "things_id_seq", "names", "pg_class", "id", "name", "postgres", "public", "pg_catalog", "a.b.c.d", "int4", "varchar(-1)", "pair", "positive",
    "lower(text)", "+(int,int)", "SELECT", "USAGE", "EXECUTE, CONNECT WITH GRANT OPTION", "work_mem", "my.setting", "1 PB", "main", "english", "default",
    "a & !b:*A <2> c", "\"a b\" or -c", "<a href='x'>b</a> c@d.e http://f.g/h 1.2.3 -4e5 i-j", "MaxFragments=2, MinWords=1, MaxWords=2", "HighlightAll=true", "use_json_null",
];

/// The odd values of the type with this name in `pg_type`, which is neither an array nor a multirange.
#[rustfmt::skip]
pub fn of(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "text" | "varchar" | "bpchar" | "name" | "citext" | "cstring" | "unknown" => TEXTS,
        "char" => &["A", "", "r", "f", "\\377", "é"],
        "bool" => &["t", "f"],
        "int2" => &["2", "0", "1", "-1", "32767", "-32768"],
        "int4" | "positive" => &["2", "0", "1", "-1", "3", "-2", "12", "31", "32", "33", "64", "128", "1000", "-1000", "55296", "65536", "2147483647", "2147483646", "-2147483648", "-2147483647"],
        "int8" | "money" => &["2", "0", "1", "-1", "3", "64", "4294967296", "-2147483649", "92233720368547758", "-92233720368547758", "9223372036854775807", "-9223372036854775808"],
        "float4" | "float8" => &["0.5", "0", "-0", "1", "-1", "2", "90", "NaN", "Infinity", "-Infinity", "3.4e38", "-3.4e38", "1e-45", "2147483647.5", "9.223372036854776e18", "1.7e308", "-1.7e308", "5e-324"],
        "numeric" => &["2.5", "0", "0.000", "1", "-1", "-0.5", "10", "NaN", "Infinity", "-Infinity", "1e-16383", "1e2000", "-1e400", "0.99999999999999999999999999999999999999999", "2147483647.5", "-9223372036854775808", "18446744073709551616", "79228162514264337593543950335", "170141183460469231731687303715884105727"],
        "bytea" => &["abc", "", "\\x00", "\\xff", "\\x8000000000000000", "\\xc3", "%\\\\", "\\x000102030405060708"],
        "bit" | "varbit" => &["101", "", "0", "1", "11111111", "100000000", "xFFFFFFFF", "x8000000000000000", "x123456789ABCDEF01"],
        "date" => &["2024-02-29", "infinity", "-infinity", "4714-11-24 BC", "5874897-12-31", "294276-12-31", "0001-01-01", "0001-12-31 BC"],
        "time" | "timetz" => &["12:34:56.789+01", "00:00-15:59:59", "24:00+15:59:59", "23:59:59.999999+00"],
        "timestamp" | "timestamptz" => &["2024-03-10 02:30+00", "infinity", "-infinity", "4714-11-24 00:00+00 BC", "294276-12-31 23:59:59.999999+00", "0001-01-01 00:00+00", "9999-12-31 23:59:59+00", "1999-12-31 23:59:59.999999+00"],
        "interval" => &["1 day", "0", "1 us", "-1 us", "1 mon", "1 mon -30 days", "-1 year 2 days -3 hours", "infinity", "-infinity", "2147483647 mons", "-2147483648 mons", "2147483647 days", "-2147483648 days", "9223372036854775807 us", "-9223372036854775808 us"],
        "json" | "jsonb" => &[r#"{"a": [1, "b", null], "b": {"a": true}}"#, "null", "1", "-1e400", "0.5", "true", r#""""#, r#""a""#, r#""\ud83d""#, r#""\u0000""#, r#""2020-01-02 03:04:05+06""#, "[]", "{}", "[[]]", r#"["all", "key"]"#, r#"[[1, 2], [3]]"#, r#"[{"a": 1, "c": [[1], [2]]}, {}, null]"#, r#" {"": {}, "a": 1, "a": null} "#],
        "jsonpath" => &["$.a", "$", "strict $.**", "$[*]", "$[last, -1 to 2147483647]", "$.**{2 to last}.size()", "$.keyvalue()", "$ ? (@ like_regex \"(a\" flag \"q\")", "$a + $.b % 0", "-$[*].double().floor()", "$.datetime(\"YYYY\") < $.timestamp_tz(7)", "$.decimal(1000, -1000).bigint().string()", "$.time(2147483648)", "exists($.a) is unknown", "$.* starts with \"a\""],
        "hstore" => &["a=>1, b=>NULL", "", r#""\""=>"", c=>"{1,2}", a=>t"#, "a=>-1e999999"],
        "tsvector" => &["a:1A,3 b:2", "", "a", "a:16383 ab:1,2B c", "'é':1"],
        "tsquery" => &["a & b", "", "!a", "a:*AB <-> !b", "!(a <16384> b) | !!c", "a <0> a"],
        "uuid" => &["017f22e2-79b0-7cc3-98c4-dc0c0c07398f", "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-1fff-bfff-ffffffffffff"],
        "inet" | "cidr" => &["10.0.0.0/8", "0.0.0.0/0", "255.255.255.255", "10.1.2.3/9", "::/0", "::ffff:1.2.3.4", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"],
        "macaddr" | "macaddr8" => &["08:00:2b:01:02:03", "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "ff:ff:ff:ff:ff:ff:ff:ff"],
        "tid" => &["(0,1)", "(4294967295,65535)"],
        "xid" | "cid" | "xid8" => &["3", "0", "1", "4294967295", "18446744073709551615"],
        "pg_lsn" => &["0/1", "0/0", "FFFFFFFF/FFFFFFFF"],
        "xml" => &["<a b='c'>d</a>", "", "a<b/>", "<?xml version='1.1' standalone='no'?><é/>", "<!DOCTYPE a [<!ENTITY b '&b;'>]><a>&b;</a>", "&#xD800;", "</a>"],
        // No text is a value of these.
        "pg_ndistinct" | "pg_dependencies" | "pg_mcv_list" | "gtsvector" | "pg_brin_bloom_summary" | "pg_brin_minmax_multi_summary" => &[""],
        "pg_snapshot" | "txid_snapshot" => &["3:9:4,5", "1:1:", "1:18446744073709551615:"],
        "aclitem" => &["postgres=r/postgres", "=r*w/postgres", "=", "é", "\""],
        "oid" | "regproc" | "regprocedure" | "regoper" | "regoperator" | "regrole" | "regnamespace" | "regcollation" => &["10", "0", "1", "5", "11", "23", "1259", "1663", "2200", "16384", "16386", "16390", "16395", "16400", "16405", "16410", "16415", "16420", "4294967295"],
        "regclass" => &["things", "things_pkey", "things_id_seq", "names", "pair", "pg_class", "pg_roles", "0", "4294967295"],
        "regtype" => &["int4", "pair", "list", "anyarray", "record[]", "0", "4294967295"],
        "regconfig" => &["english", "simple", "russian", "0"],
        "regdictionary" => &["english_stem", "simple", "unaccent", "0"],
        "int2vector" | "oidvector" => &["1 2", "", "0"],
        "int4range" | "int8range" | "numrange" => &["[1,5)", "empty", "(,)", "(,0]", "[5,)", "[2,2]", "[-2147483648,2147483647)", "[-9223372036854775808,9223372036854775807)", "[-Infinity,NaN]"],
        "daterange" | "tsrange" | "tstzrange" => &["[2024-01-01,2024-02-01)", "empty", "(,)", "[-infinity,infinity]", "(2024-02-01,)", "[\"4714-11-24 BC\",294276-12-31]"],
        "textrange" => &["[a,c)", "empty", "(,)", r#"["","\""]"#],
        "mood" => &["sad", "glad"],
        "pair" | "checked_pair" => &["(1,a,{1.5})", "(,,)", r#"(-2147483648,"",{})"#],
        "nothing" => &["()"],
        "list" => &["{a,b}", "{}", "{{NULL}}"],
        _ => return None,
    })
}
