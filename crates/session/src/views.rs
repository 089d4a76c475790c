//! The relations of `pg_catalog` whose rows need a session.

use base::Oid;
use catalog::VirtualTable;
use types::{Array, Type, Value};

use crate::context::Context;

pub(crate) static TABLES: &[&VirtualTable] =
    &[&PG_CURSORS, &PG_PREPARED_STATEMENTS, &PG_SEQUENCES, &PG_TIMEZONE_ABBREVS, &PG_TIMEZONE_NAMES, &PG_VIEWS];

static PG_CURSORS: VirtualTable = VirtualTable {
    oid: Oid(12077),
    name: "pg_cursors",
    is_view: true,
    columns: &[
        ("name", Type::TEXT),
        ("statement", Type::TEXT),
        ("is_holdable", Type::BOOL),
        ("is_binary", Type::BOOL),
        ("is_scrollable", Type::BOOL),
        ("creation_time", Type::TIMESTAMPTZ),
    ],
    keys: &[],
    scan: |scan| {
        for (name, cursor) in &Context::of(scan.env).cursors.open {
            scan.values.extend([Value::text(&**name), Value::text(&*cursor.text)]);
            scan.values.extend([cursor.holds, !cursor.binary.is_empty(), cursor.scrolls].map(Value::from));
            scan.values.push(cursor.declared_at.into());
        }
        Ok(())
    },
};

static PG_PREPARED_STATEMENTS: VirtualTable = VirtualTable {
    oid: Oid(12095),
    name: "pg_prepared_statements",
    is_view: true,
    columns: &[
        ("name", Type::TEXT),
        ("statement", Type::TEXT),
        ("prepare_time", Type::TIMESTAMPTZ),
        ("parameter_types", Type::REGTYPE_ARRAY),
        ("result_types", Type::REGTYPE_ARRAY),
        ("from_sql", Type::BOOL),
        ("generic_plans", Type::INT8),
        ("custom_plans", Type::INT8),
    ],
    keys: &[],
    scan: |scan| {
        let types =
            |oids: &mut dyn Iterator<Item = Oid>| Array::new(Type::REGTYPE.def(), oids.map(Value::from).collect());
        for (name, named) in &Context::of(scan.env).named {
            let statement = &named.statement;
            scan.values.extend([
                Value::text(&**name),
                Value::text(named.command.as_deref().unwrap_or(&statement.text)),
                named.prepared_at.into(),
                types(&mut statement.parameters.iter().map(|def| def.oid)).into(),
                statement
                    .columns
                    .as_ref()
                    .map(|columns| types(&mut columns.iter().map(|column| column.def.oid)))
                    .into(),
                named.command.is_some().into(),
                // Executions are not counted.
                Value::Null,
                Value::Null,
            ]);
        }
        Ok(())
    },
};

static PG_SEQUENCES: VirtualTable = VirtualTable {
    oid: Oid(12048),
    name: "pg_sequences",
    is_view: true,
    columns: &[
        ("schemaname", Type::NAME),
        ("sequencename", Type::NAME),
        ("sequenceowner", Type::NAME),
        ("data_type", Type::REGTYPE),
        ("start_value", Type::INT8),
        ("min_value", Type::INT8),
        ("max_value", Type::INT8),
        ("increment_by", Type::INT8),
        ("cycle", Type::BOOL),
        ("cache_size", Type::INT8),
        ("last_value", Type::INT8),
    ],
    keys: &[],
    scan: |scan| {
        for (table, it) in scan.catalog.tables().filter_map(|table| Some((table, table.sequence()?))) {
            let last = crate::builtins::last_value(Context::of(scan.env), table.oid)?;
            let (schema, owner) = (scan.catalog.schema(table.schema), scan.catalog.role(table.owner));
            scan.values
                .extend([schema.map(|it| &*it.name), Some(&*table.name), owner.map(|it| &*it.name)].map(Value::from));
            scan.values.push(it.ty.oid.into());
            scan.values.extend([it.start, it.min, it.max, it.increment].map(Value::from));
            scan.values.extend([it.cycles.into(), it.cache.into(), last.into()]);
        }
        Ok(())
    },
};

static PG_TIMEZONE_NAMES: VirtualTable = VirtualTable {
    oid: Oid(12126),
    name: "pg_timezone_names",
    is_view: true,
    columns: &[("name", Type::TEXT), ("abbrev", Type::TEXT), ("utc_offset", Type::INTERVAL), ("is_dst", Type::BOOL)],
    keys: &[],
    scan: |scan| scan_function(scan, &PG_TIMEZONE_NAMES),
};

static PG_TIMEZONE_ABBREVS: VirtualTable = VirtualTable {
    oid: Oid(12122),
    name: "pg_timezone_abbrevs",
    is_view: true,
    columns: &[("abbrev", Type::TEXT), ("utc_offset", Type::INTERVAL), ("is_dst", Type::BOOL)],
    keys: &[],
    scan: |scan| scan_function(scan, &PG_TIMEZONE_ABBREVS),
};

/// Reads the records of the builtin that has the view's name.
fn scan_function(scan: &mut catalog::VirtualScan, view: &VirtualTable) -> base::Result<()> {
    let function = functions::functions(view.name)[0];
    let functions::Body::Set(start) = function.body else { unreachable!("it returns a set") };
    let result_type = types::record_of(view.columns.iter().copied())?;
    for row in start(&mut functions::Call { env: scan.env, function, arg_types: &[], result_type }, &[])? {
        if let Value::Record(record) = row? {
            scan.values.extend_from_slice(&record.values);
        }
    }
    Ok(())
}

static PG_VIEWS: VirtualTable = VirtualTable {
    oid: Oid(12028),
    name: "pg_views",
    is_view: true,
    columns: &[
        ("schemaname", Type::NAME),
        ("viewname", Type::NAME),
        ("viewowner", Type::NAME),
        ("definition", Type::TEXT),
    ],
    keys: &["viewname"],
    scan: |scan| {
        let is_wanted = |name: &str| !matches!(scan.key, Some((_, Value::Text(wanted))) if **wanted != *name);
        for view in scan.catalog.tables().filter(|table| table.view().is_some() && is_wanted(&table.name)) {
            let (schema, owner) = (scan.catalog.schema(view.schema), scan.catalog.role(view.owner));
            scan.values
                .extend([schema.map(|it| &*it.name), Some(&*view.name), owner.map(|it| &*it.name)].map(Value::from));
            scan.values.push(crate::builtins::view_definition(Context::of(scan.env), view.oid, false)?.into());
        }
        Ok(())
    },
};
