//! The relations of `pg_catalog` whose rows need a session.

use base::Oid;
use catalog::VirtualTable;
use types::{Array, Type, Value};

use crate::context::Context;

pub(crate) static TABLES: &[&VirtualTable] = &[
    &PG_CURSORS,
    &PG_PREPARED_STATEMENTS,
    &PG_SETTINGS,
    &crate::activity::PG_STAT_ACTIVITY,
    &crate::two_phase::PG_PREPARED_XACTS,
    &crate::metrics::TRUNKLINE_STATS,
];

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

static PG_SETTINGS: VirtualTable = VirtualTable {
    oid: Oid(12104),
    name: "pg_settings",
    is_view: true,
    columns: &[
        ("name", Type::TEXT),
        ("setting", Type::TEXT),
        ("unit", Type::TEXT),
        ("category", Type::TEXT),
        ("short_desc", Type::TEXT),
        ("extra_desc", Type::TEXT),
        ("context", Type::TEXT),
        ("vartype", Type::TEXT),
        ("source", Type::TEXT),
        ("min_val", Type::TEXT),
        ("max_val", Type::TEXT),
        ("enumvals", Type::TEXT_ARRAY),
        ("boot_val", Type::TEXT),
        ("reset_val", Type::TEXT),
        ("sourcefile", Type::TEXT),
        ("sourceline", Type::INT4),
        ("pending_restart", Type::BOOL),
    ],
    keys: &[],
    scan: |scan| {
        let cx = Context::of(scan.env);
        cx.settings.describe(cx.reads_all_settings(), scan.values)
    },
};
