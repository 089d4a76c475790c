//! The types of columns, in families that share their values and operations.
//!
//! Each has few values, so that rows collide, and among them ones that are equal but look different. No expression here
//! fails for any of them: a plan decides which rows an expression meets.

pub struct Kind {
    /// As `format_type` spells them. The first stands for the family in casts.
    pub names: &'static [&'static str],
    /// How a column may be declared. `@name` is one of the generator's helpers.
    pub declarations: &'static [&'static str],
    pub values: &'static [&'static str],
    /// Expressions of `#` that stay in the family.
    pub transforms: &'static [&'static str],
    /// Expressions of `#`, each with the name of its type.
    pub measures: &'static [(&'static str, &'static str)],
    /// Conditions on `#`, where `§` is a value.
    pub conditions: &'static [&'static str],
    /// Index methods other than the B-tree, each with an operator class if it needs one.
    pub methods: &'static [(&'static str, &'static str)],
    pub is_ordered: bool,
    pub is_collatable: bool,
    /// Whether the manual promises PostgreSQL's choice of a hash partition.
    pub has_portable_hash: bool,
    /// How often it is chosen.
    pub weight: u64,
}

const PLAIN: Kind = Kind {
    names: &[],
    declarations: &[],
    values: &[],
    transforms: &[],
    measures: &[],
    conditions: &[],
    methods: &[("hash", ""), ("brin", ""), ("gist", ""), ("gin", "")],
    is_ordered: true,
    is_collatable: false,
    has_portable_hash: true,
    weight: 1,
};

pub const COLLATIONS: &[&str] = &[
    "\"C\"",
    "\"en-x-icu\"",
    "\"en-x-icu\"",
    "\"sv-x-icu\"",
    "\"tr-x-icu\"",
    "@nocase",
    "@nocase",
    "@digits",
    "\"default\"",
];

const WORDS: &[&str] = &[
    "a",
    "A",
    "b",
    "B",
    "ab",
    "aB",
    "a ",
    "ä",
    "Z",
    "",
    "İz",
    "iz",
    "2",
    "10",
    "a-b c",
    long_word(1100),
    long_word(1101),
    long_word(2500),
    long_word(17_000),
];

/// An index cuts these short, and they differ only after the cut. The longer ones are stored apart from their rows.
const fn long_word(len: usize) -> &'static str {
    match str::from_utf8([b'b'; 17_000].split_at(len).0) {
        Ok(word) => word,
        Err(_) => unreachable!(),
    }
}

pub const INTEGER: &Kind = &KINDS[0];
pub const TEXT: &Kind = &KINDS[1];

#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind {
        names: &["integer", "bigint", "smallint"],
        declarations: &["int", "int", "int", "bigint", "smallint", "@positive"],
        values: &["1", "2", "3", "4", "5", "1", "2", "3", "0", "-1", "100"],
        transforms: &["(# + 1)", "(# % 3)", "abs(#)", "(- #)", "(# / 2)", "@twice(#::int)", "greatest(#, 2)"],
        measures: &[("(#::text)", "text"), ("(# * 1.5)", "numeric"), ("(ARRAY[#::int, 1])", "integer[]")],
        conditions: &["# % 2 = 0", "# > 1.5", "# IN (1, 2, 3)"],
        weight: 10, ..PLAIN
    },
    Kind {
        names: &["text", "character varying", "character", "name"],
        declarations: &["text", "text", "text", "text", "varchar", "varchar(3)", "varchar(8)", "char(3)", "char(6)", "@code"],
        values: WORDS,
        transforms: &["lower(#)", "upper(#)", "(# || 'x')", "left(#, 1)", "btrim(#)", "@slug(#)", "substring(# FROM 2)", "(#::varchar(2))", "replace(#, 'A', 'b')", "split_part(#, 'b', 1)"],
        measures: &[("length(#)", "integer"), ("(ARRAY[#::text])", "text[]"), ("(#::citext)", "citext"), ("to_tsvector('simple', #)", "tsvector"), ("to_tsvector('@lexicon', #)", "tsvector"), ("strpos(#, 'B')", "integer")],
        conditions: &["# LIKE 'a%'", "# LIKE '%_B%'", "# ILIKE 'a%'", "# ILIKE '%iz%'", "# ~ '^a'", "# COLLATE \"C\" < §", "# COLLATE \"en-x-icu\" >= §", "starts_with(#, 'a')"],
        methods: &[("hash", ""), ("brin", ""), ("gin", "gin_trgm_ops"), ("gist", "gist_trgm_ops"), ("spgist", ""), ("btree", "text_pattern_ops"), ("gist", ""), ("gin", "")],
        is_collatable: true, weight: 14, ..PLAIN
    },
    Kind {
        names: &["citext"], declarations: &["citext"], values: WORDS,
        measures: &[("(#::text)", "text"), ("lower(#)", "text")],
        conditions: &["# LIKE 'a%'", "#::text = §"],
        methods: &[("hash", "")], is_collatable: true, weight: 3, ..PLAIN
    },
    Kind {
        names: &["numeric"], declarations: &["numeric", "numeric", "numeric(4, 1)", "numeric(3)", "@price"],
        values: &["1", "1.0", "1.00", "2.5", "2.55", "-0.04", "0", "3", "99.99", "NaN", "1234.5"],
        transforms: &["round(#)", "(# + 0.5)", "abs(#)", "trunc(#, 1)", "power(#, 2)"],
        measures: &[("scale(#)", "integer"), ("(#::text)", "text"), ("(#::float8)", "double precision")],
        conditions: &["# > 1", "scale(#) = 1"],
        weight: 4, ..PLAIN
    },
    Kind {
        names: &["double precision", "real"], declarations: &["float8", "float4"],
        values: &["0", "-0", "1", "1.5", "0.1", "2", "NaN", "Infinity", "-2.5"],
        transforms: &["abs(#)", "(- #)", "floor(#)"], conditions: &["# > 1", "# = 0.1"],
        weight: 2, ..PLAIN
    },
    Kind {
        names: &["boolean"], declarations: &["boolean"], values: &["true", "false"],
        transforms: &["(NOT #)"], measures: &[("(#::int)", "integer")],
        conditions: &["#", "NOT #", "# IS NOT TRUE", "# = false"],
        methods: &[("hash", ""), ("gin", "")], weight: 2, ..PLAIN
    },
    Kind {
        names: &["date"], declarations: &["date"],
        values: &["2026-03-01", "2026-03-02", "2026-03-29", "1999-12-31", "2024-02-29", "infinity"],
        transforms: &["(# + 1)"], measures: &[("(#::timestamp)", "timestamp without time zone"), ("extract(year FROM #)", "numeric")],
        conditions: &["# < timestamp '2026-03-01 12:00'", "# >= timestamptz '2026-03-01 23:30+00'"],
        weight: 3, ..PLAIN
    },
    Kind {
        names: &["timestamp without time zone"], declarations: &["timestamp", "timestamp(0)"],
        values: &["2026-03-01 00:00", "2026-03-01 23:30", "2026-03-01 23:30:00.6", "2026-03-29 02:30", "1999-12-31 12:00", "-infinity"],
        transforms: &["date_trunc('day', #)", "(# + interval '1 hour')"],
        measures: &[("(#::date)", "date"), ("date(#)", "date"), ("(# AT TIME ZONE 'UTC')", "timestamp with time zone")],
        conditions: &["# >= date '2026-03-01'"],
        weight: 3, ..PLAIN
    },
    Kind {
        names: &["timestamp with time zone"], declarations: &["timestamptz", "timestamptz(0)"],
        values: &["2026-03-01 00:00+00", "2026-03-01 23:30+00", "2026-03-02 08:30+09", "2026-03-01 23:30:00.6", "1999-12-31 12:00", "infinity"],
        transforms: &["(# + interval '1 day')"],
        measures: &[("(#::date)", "date"), ("(# AT TIME ZONE 'UTC')", "timestamp without time zone")],
        conditions: &["# >= date '2026-03-02'"],
        weight: 3, ..PLAIN
    },
    Kind {
        names: &["interval"], declarations: &["interval", "interval(0)", "interval day"],
        values: &["1 day", "24 hours", "1 mon", "30 days", "0", "-1.5 seconds"],
        transforms: &["(# * 2)", "justify_hours(#)"], measures: &[("(#::text)", "text"), ("extract(epoch FROM #)", "numeric")],
        weight: 2, ..PLAIN
    },
    Kind { names: &["time without time zone"], declarations: &["time", "time(0)"], values: &["00:00", "12:00", "12:00:00.6", "24:00"], ..PLAIN },
    Kind { names: &["time with time zone"], declarations: &["timetz"], values: &["12:00+00", "13:00+01", "01:30-08", "12:00"], ..PLAIN },
    Kind {
        names: &["uuid"], declarations: &["uuid"],
        values: &["00000000-0000-0000-0000-000000000000", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "ffffffff-0000-4000-8000-000000000001"],
        measures: &[("(#::text)", "text")], ..PLAIN
    },
    Kind {
        names: &["bytea"], declarations: &["bytea"], values: &["", "a", "\\x00", "\\x0000", "\\xff", "\\x6100"],
        transforms: &["(# || '\\x00')"], measures: &[("length(#)", "integer"), ("encode(#, 'hex')", "text"), ("(#::text)", "text")],
        ..PLAIN
    },
    Kind {
        names: &["inet", "cidr"], declarations: &["inet", "inet", "cidr"], values: &["10.0.0.1", "10.0.0.0/8", "10.0.0.0/24", "::1", "192.168.1.0/24"],
        measures: &[("masklen(#)", "integer"), ("host(#)", "text")], conditions: &["# <<= §", "# && §"],
        methods: &[("hash", ""), ("gist", "inet_ops"), ("spgist", "")], ..PLAIN
    },
    Kind { names: &["macaddr"], declarations: &["macaddr"], values: &["08:00:2b:01:02:03", "08002b010204", "ff:ff:ff:ff:ff:ff"], transforms: &["trunc(#)"], ..PLAIN },
    Kind { names: &["money"], declarations: &["money"], values: &["1", "1.005", "-2.50", "0"], measures: &[("(#::numeric)", "numeric")], methods: &[("gist", ""), ("gin", "")], has_portable_hash: false, ..PLAIN },
    Kind {
        names: &["bit varying", "bit"], declarations: &["varbit", "varbit(3)", "bit(3)"], values: &["101", "000", "100", "10", "1010"],
        transforms: &["(~ #)"], measures: &[("length(#)", "integer")], methods: &[("brin", ""), ("gin", "")], has_portable_hash: false, ..PLAIN
    },
    Kind {
        names: &["jsonb"], declarations: &["jsonb"],
        values: &["{\"a\": 1}", "{\"a\": 1.0}", "{\"a\": \"x\", \"b\": [1, 2]}", "{}", "[]", "[1, \"a\"]", "null", "1", "\"a\""],
        transforms: &["(# -> 'a')", "jsonb_strip_nulls(#)"], measures: &[("(# ->> 'a')", "text"), ("jsonb_typeof(#)", "text")],
        conditions: &["# @> §", "# ? 'a'", "# ?| ARRAY['a', 'b']", "# @? '$.a'"],
        methods: &[("gin", ""), ("gin", "jsonb_path_ops"), ("hash", "")], weight: 3, ..PLAIN
    },
    Kind {
        names: &["json"], declarations: &["json"], values: &["{\"a\":1}", "{\"a\": 1, \"a\": 2}", "[1]", "null"],
        measures: &[("(# ->> 'a')", "text"), ("(#::jsonb)", "jsonb")], conditions: &["# ->> 'a' = '1'"],
        methods: &[], is_ordered: false, has_portable_hash: false, ..PLAIN
    },
    Kind {
        names: &["integer[]", "bigint[]"], declarations: &["int[]", "int[]", "bigint[]", "@positive[]"],
        values: &["{}", "{1}", "{1,2}", "{2,1}", "{1,NULL}", "{0,3}", "[0:1]={1,2}"],
        transforms: &["(# || #)", "((#)[1:1])"], measures: &[("cardinality(#)", "integer"), ("((#)[1])", "integer")],
        conditions: &["# @> §", "# && §", "# <@ §", "1 = ANY (#)"],
        methods: &[("gin", ""), ("hash", "")], weight: 2, ..PLAIN
    },
    Kind {
        names: &["text[]", "character varying[]"], declarations: &["text[]", "text[]", "varchar(2)[]"],
        values: &["{}", "{a}", "{A}", "{a,B}", "{b,a}", "{ä,NULL}", "{abc}"],
        measures: &[("array_to_string(#, '/')", "text"), ("((#)[1])", "text")],
        conditions: &["# @> §", "# && §", "'a' = ANY (#)"],
        methods: &[("gin", ""), ("hash", "")], is_collatable: true, weight: 2, ..PLAIN
    },
    Kind {
        names: &["int4range"], declarations: &["int4range"], values: &["[1,3)", "[1,2]", "[3,5)", "[2,4)", "[7,)", "(,0)", "empty"],
        transforms: &["(# * '[0,4)'::int4range)"], measures: &[("lower(#)", "integer"), ("(#::text)", "text")],
        conditions: &["# && §", "# @> 2", "# <@ §", "isempty(#)"],
        methods: &[("gist", ""), ("spgist", ""), ("hash", "")], weight: 2, ..PLAIN
    },
    Kind {
        names: &["nummultirange"], declarations: &["nummultirange"], values: &["{}", "{[1,2)}", "{[1.0,2.0)}", "{[1,2),[3,4]}", "{(,0]}"],
        measures: &[("lower(#)", "numeric")], conditions: &["# && §", "# @> 1.5"], methods: &[("gist", ""), ("hash", "")], ..PLAIN
    },
    Kind {
        names: &["tsvector"], declarations: &["tsvector"], values: &["", "a", "a b", "b c", "c"],
        transforms: &["strip(#)"], measures: &[("length(#)", "integer")],
        conditions: &["# @@ 'a'::tsquery", "# @@ 'b & !a'::tsquery"], methods: &[("gin", ""), ("gist", "")], is_ordered: false, has_portable_hash: false, ..PLAIN
    },
    Kind {
        names: &["hstore"], declarations: &["hstore"], values: &["", "a=>1", "a=>NULL", "a=>1, b=>2", "b=>x"],
        measures: &[("(# -> 'a')", "text")], conditions: &["# ? 'a'", "# @> §"], methods: &[("gin", ""), ("gist", "")], is_ordered: false, ..PLAIN
    },
    Kind {
        names: &["@mood"], declarations: &["@mood"], values: &["sad", "ok", "glad", "ok", "a"],
        measures: &[("(#::text)", "text")], methods: &[("hash", ""), ("gin", "")], weight: 3, has_portable_hash: false, ..PLAIN
    },
    Kind {
        names: &["@pair"], declarations: &["@pair"], values: &["(1,a)", "(1,A)", "(2,b)", "(,)", "(1,)", "(3,\"ab \")", "(4,long)"],
        measures: &[("((#).n)", "integer"), ("((#).s)", "text"), ("(#::text)", "text"), ("to_jsonb(#)", "jsonb")],
        conditions: &["(#).n = 1"], methods: &[("hash", "")], weight: 3, ..PLAIN
    },
];

/// The family of a type as `format_type` spells it. An unknown one is treated as text, which makes some steps fail.
pub fn named(type_name: &str) -> &'static Kind {
    let is_named = |name: &&str| match name.strip_prefix('@') {
        Some(helper) => type_name.starts_with(helper),
        None => *name == type_name,
    };
    KINDS.iter().find(|kind| kind.names.iter().any(is_named)).unwrap_or(TEXT)
}

impl PartialEq for Kind {
    fn eq(&self, other: &Kind) -> bool {
        self.names == other.names
    }
}
