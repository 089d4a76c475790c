//! The relations of `pg_catalog` whose rows need a session.

use base::{Oid, Result};
use catalog::VirtualTable;
use types::{Array, Type, Value};

use crate::cluster::metrics;
use crate::context::{Context, pg_stats};
use crate::transaction::two_phase;

/// Appends a view's rows one after another. It may be given the value that the view's key must have.
type Rows = fn(&mut Context, Option<&Value>, &mut Vec<Value>) -> Result<()>;

#[derive(Clone, Copy)]
pub(crate) struct View {
    pub table: &'static VirtualTable,
    pub rows: Rows,
}

pub(crate) static ALL: [View; 7] = [
    View { table: &pg_stats::PG_STATS, rows: pg_stats::rows },
    View { table: &PG_CURSORS, rows: |cx, _, values| pg_cursors(cx, values) },
    View { table: &PG_PREPARED_STATEMENTS, rows: |cx, _, values| pg_prepared_statements(cx, values) },
    View { table: &PG_SETTINGS, rows: |cx, _, values| pg_settings(cx, values) },
    View { table: &monitoring::PG_STAT_ACTIVITY, rows: |cx, _, values| monitoring::pg_stat_activity(cx, values) },
    View { table: &two_phase::PG_PREPARED_XACTS, rows: |cx, _, values| two_phase::pg_prepared_xacts(cx, values) },
    View { table: &metrics::TRUNKLINE_STATS, rows: |cx, _, values| metrics::trunkline_stats(cx, values) },
];

static PG_CURSORS: VirtualTable = VirtualTable::of_session(
    Oid(12077),
    "pg_cursors",
    &[
        ("name", Type::TEXT),
        ("statement", Type::TEXT),
        ("is_holdable", Type::BOOL),
        ("is_binary", Type::BOOL),
        ("is_scrollable", Type::BOOL),
        ("creation_time", Type::TIMESTAMPTZ),
    ],
);

fn pg_cursors(cx: &mut Context, values: &mut Vec<Value>) -> Result<()> {
    for (name, cursor) in &cx.cursors.open {
        values.extend([Value::text(&**name), Value::text(&*cursor.text)]);
        values.extend([cursor.holds, !cursor.binary.is_empty(), cursor.scrolls].map(Value::from));
        values.push(cursor.declared_at.into());
    }
    Ok(())
}

static PG_PREPARED_STATEMENTS: VirtualTable = VirtualTable::of_session(
    Oid(12095),
    "pg_prepared_statements",
    &[
        ("name", Type::TEXT),
        ("statement", Type::TEXT),
        ("prepare_time", Type::TIMESTAMPTZ),
        ("parameter_types", Type::REGTYPE_ARRAY),
        ("result_types", Type::REGTYPE_ARRAY),
        ("from_sql", Type::BOOL),
        ("generic_plans", Type::INT8),
        ("custom_plans", Type::INT8),
    ],
);

fn pg_prepared_statements(cx: &mut Context, values: &mut Vec<Value>) -> Result<()> {
    let types = |oids: &mut dyn Iterator<Item = Oid>| Array::new(Type::REGTYPE.def(), oids.map(Value::from).collect());
    for (name, named) in &cx.named {
        let statement = &named.statement;
        values.extend([
            Value::text(&**name),
            Value::text(named.command.as_deref().unwrap_or(&statement.text)),
            named.prepared_at.into(),
            types(&mut statement.parameters.iter().map(|def| def.oid)).into(),
            statement.columns.as_ref().map(|columns| types(&mut columns.iter().map(|column| column.def.oid))).into(),
            named.command.is_some().into(),
            // Executions are not counted.
            Value::Null,
            Value::Null,
        ]);
    }
    Ok(())
}

static PG_SETTINGS: VirtualTable = VirtualTable::of_session(
    Oid(12104),
    "pg_settings",
    &[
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
);

fn pg_settings(cx: &mut Context, values: &mut Vec<Value>) -> Result<()> {
    cx.settings.describe(cx.reads_all_settings(), values);
    Ok(())
}
