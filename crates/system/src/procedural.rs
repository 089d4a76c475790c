//! The builtins that run queries or are triggers, and so are written in PL/pgSQL.

use base::Oid;
use catalog::{Object, Parameter, ParameterMode, Routine, RoutineBody, Volatility, oids};
use types::Type;

/// Stored definitions name them by OID, so a new one goes at the end.
const FIRST_OID: u32 = 13_820;

const STATISTICS: &str = "
DECLARE
    weights text := $weights;
BEGIN
    RETURN QUERY EXECUTE '
        SELECT lexeme, count(*)::int4, sum(entries)::int4
        FROM (' || rtrim(query, E'; \\n') || E'\\n) source (vector), pg_catalog.unnest(vector),
            LATERAL (SELECT CASE WHEN $1 = '''' THEN coalesce(cardinality(positions), 1)
                ELSE (SELECT count(*) FROM unnest(weights) weight WHERE strpos($1, weight) > 0) END) counted (entries)
        WHERE entries > 0 GROUP BY lexeme' USING upper(weights);
END";

const REWRITE: &str = "
DECLARE
    target tsquery;
    substitute tsquery;
BEGIN
    FOR target, substitute IN EXECUTE pairs LOOP
        source := coalesce(pg_catalog.ts_rewrite(source, target, substitute), source);
    END LOOP;
    RETURN source;
END";

const UPDATE_VECTOR: &str = "
DECLARE
    fields jsonb;
    document text;
BEGIN
    IF TG_WHEN <> 'BEFORE' OR TG_LEVEL <> 'ROW' OR TG_OP = 'DELETE' OR TG_NARGS < 3 THEN
        RAISE trigger_protocol_violated USING MESSAGE = 'this trigger must be BEFORE INSERT OR UPDATE, for each row, '
            'with a tsvector column, a configuration and text columns';
    END IF;
    fields := pg_catalog.to_jsonb(NEW);
    IF NOT fields ?& (TG_ARGV[0] || TG_ARGV[2:]) THEN
        RAISE undefined_column USING MESSAGE = 'a column that trigger \"' || TG_NAME || '\" names does not exist';
    ELSIF $configuration IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'the configuration column must exist, and not be null';
    END IF;
    document := pg_catalog.array_to_string(ARRAY(SELECT fields ->> name FROM pg_catalog.unnest(TG_ARGV[2:]) name), ' ');
    RETURN pg_catalog.jsonb_populate_record(NEW,
        pg_catalog.jsonb_build_object(TG_ARGV[0], pg_catalog.to_tsvector($configuration::regconfig, document)::text));
END";

const SUPPRESS_REDUNDANT: &str = "
BEGIN
    IF TG_WHEN <> 'BEFORE' OR TG_LEVEL <> 'ROW' OR TG_OP <> 'UPDATE' THEN
        RAISE trigger_protocol_violated USING MESSAGE = 'this trigger must be BEFORE UPDATE, for each row';
    ELSIF NEW *= OLD THEN
        RETURN NULL;
    END IF;
    RETURN NEW;
END";

pub fn routines() -> impl Iterator<Item = Object> {
    use ParameterMode::{In, Out};
    let (query, trigger) = (("query", In, Type::TEXT), |name, body| (name, Vec::new(), Type::TRIGGER, body));
    let counts = [("word", Out, Type::TEXT), ("ndoc", Out, Type::INT4), ("nentry", Out, Type::INT4)];
    let all = [
        ("ts_stat", [&[query][..], &counts].concat(), Type::RECORD, STATISTICS.replace("$weights", "''")),
        (
            "ts_stat",
            [&[query, ("weights", In, Type::TEXT)][..], &counts].concat(),
            Type::RECORD,
            STATISTICS.replace("$weights", "$2"),
        ),
        (
            "ts_rewrite",
            vec![("source", In, Type::TSQUERY), ("pairs", In, Type::TEXT)],
            Type::TSQUERY,
            REWRITE.to_owned(),
        ),
        trigger("tsvector_update_trigger", UPDATE_VECTOR.replace("$configuration", "TG_ARGV[1]")),
        trigger("tsvector_update_trigger_column", UPDATE_VECTOR.replace("$configuration", "(fields ->> TG_ARGV[1])")),
        trigger("suppress_redundant_updates_trigger", SUPPRESS_REDUNDANT.to_owned()),
    ];
    (FIRST_OID..).zip(all).map(|(oid, (name, parameters, result, body))| {
        Object::from(Routine {
            oid: Oid(oid),
            schema: oids::PG_CATALOG,
            name: name.to_owned(),
            owner: oids::BOOTSTRAP_ROLE,
            acl: None,
            parameters: parameters
                .into_iter()
                .map(|(name, mode, ty)| Parameter { name: name.to_owned(), mode, ty, default: None })
                .collect(),
            result,
            returns_set: result == Type::RECORD,
            is_procedure: false,
            volatility: Volatility::Volatile,
            strict: true,
            security_definer: false,
            hints: catalog::Hints::default(),
            settings: Vec::new(),
            body: RoutineBody::Procedural(body),
        })
    })
}
