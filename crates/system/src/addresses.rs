//! The functions that go between an object's address (its catalog, its OID and a column) and its names. Each is a query of
//! the view `trunkline_objects`.

use base::Oid;
use catalog::{Object, Parameter, ParameterMode, Routine, RoutineBody, Volatility, oids};
use types::Type;

/// The subquery keeps the OID out of custom plans, so that there is one for each catalog and not one for each call.
const AT_ADDRESS: &str =
    "FROM pg_catalog.trunkline_objects o WHERE (o.classid, o.objid, o.objsubid) = ($1, (SELECT $2), $3)";

/// A name without a schema is sought along the search path, and a type may be spelled in any way.
const ADDRESS_OF_NAMES: &str = "
DECLARE
    kind text := $1;
    sought text[] := $2;
    types text[] := $3;
    written text := array_to_string($2, '.');
BEGIN
    IF array_position(sought || types, NULL) IS NOT NULL OR cardinality(sought) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the names must not be empty, and no name or argument may be null';
    END IF;
    IF kind IN ('type', 'cast', 'domain constraint') THEN
        sought := ARRAY(SELECT identity FROM trunkline_type_names WHERE oid = sought[1]::regtype);
    END IF;
    IF kind IN ('function', 'procedure', 'aggregate', 'operator', 'cast') THEN
        types := ARRAY(SELECT (SELECT identity FROM trunkline_type_names WHERE oid = it::regtype) FROM unnest(types) it);
    END IF;
    SELECT o.classid, o.objid, o.objsubid INTO classid, objid, objsubid
    FROM trunkline_objects o, unnest(NULL::name || current_schemas(true)) WITH ORDINALITY path(schema, place)
    WHERE o.type = kind AND o.args = types AND o.names = CASE
        WHEN path.schema IS NULL THEN sought
        WHEN kind IN ('operator class', 'operator family') THEN sought[1] || (path.schema::text || sought[2:])
        ELSE path.schema::text || sought END
    ORDER BY place LIMIT 1;
    IF FOUND THEN
        RETURN;
    ELSIF kind IN ('table', 'index', 'sequence', 'view', 'materialized view') THEN
        RAISE undefined_table USING MESSAGE = format('relation \"%s\" does not exist', written);
    ELSIF kind IN ('function', 'procedure', 'aggregate', 'operator') THEN
        RAISE undefined_function USING MESSAGE = format('%s %s(%s) does not exist', kind, written, array_to_string($3, ', '));
    END IF;
    RAISE USING MESSAGE = format('%s \"%s\" does not exist', kind, written), ERRCODE = CASE
        WHEN kind LIKE '% column' THEN '42703' WHEN kind = 'schema' THEN '3F000' WHEN kind = 'database' THEN '3D000'
        ELSE '42704' END;
END";

pub fn routines() -> impl Iterator<Item = Object> {
    let address = [("classid", Type::OID), ("objid", Type::OID), ("objsubid", Type::INT4)];
    let names = [("type", Type::TEXT), ("object_names", Type::TEXT_ARRAY), ("object_args", Type::TEXT_ARRAY)];
    let identity = ["type", "schema", "name", "identity"].map(|name| (name, Type::TEXT));
    let select = |columns: &str| RoutineBody::Text(format!("SELECT {columns} {AT_ADDRESS}"));
    let quoted = "o.type, pg_catalog.quote_ident(o.schema), pg_catalog.quote_ident(o.name), o.identity";
    [
        routine(3839, "pg_identify_object", &address, &identity, select(quoted)),
        routine(3382, "pg_identify_object_as_address", &address, &names, select("o.type, o.names, o.args")),
        routine(3954, "pg_get_object_address", &names, &address, RoutineBody::Procedural(ADDRESS_OF_NAMES.to_owned())),
        Routine { result: Type::ACLITEM_ARRAY, ..routine(6385, "pg_get_acl", &address, &[], select("o.acl")) },
    ]
    .into_iter()
    .map(Object::from)
}

fn routine(oid: u32, name: &str, inputs: &[(&str, Type)], outputs: &[(&str, Type)], body: RoutineBody) -> Routine {
    let parameter =
        |mode| move |&(name, ty): &(&str, Type)| Parameter { name: name.to_owned(), mode, ty, default: None };
    let inputs = inputs.iter().map(parameter(ParameterMode::In));
    Routine {
        oid: Oid(oid),
        schema: oids::PG_CATALOG,
        name: name.to_owned(),
        owner: oids::BOOTSTRAP_ROLE,
        acl: None,
        parameters: inputs.chain(outputs.iter().map(parameter(ParameterMode::Out))).collect(),
        result: Type::RECORD,
        returns_set: false,
        is_procedure: false,
        volatility: Volatility::Stable,
        strict: true,
        security_definer: false,
        hints: catalog::Hints::default(),
        settings: Vec::new(),
        body,
    }
}
