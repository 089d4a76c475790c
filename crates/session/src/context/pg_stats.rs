//! `pg_stats`, computed from the tables' samples whenever it is read.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{CatalogAccess, Object, Privileges, Table, TransactionAccess, VirtualTable};
use planner::{ColumnSummary, VisibleSample};
use storage::{LockMode, LockTag};
use types::{Array, Type, Value};

use crate::context::Context;

pub(super) static PG_STATS: VirtualTable = VirtualTable {
    keys: &["tablename"],
    ..VirtualTable::of_session(
        Oid(12053),
        "pg_stats",
        &[
            ("schemaname", Type::NAME),
            ("tablename", Type::NAME),
            ("attname", Type::NAME),
            ("inherited", Type::BOOL),
            ("null_frac", Type::FLOAT4),
            ("avg_width", Type::INT4),
            ("n_distinct", Type::FLOAT4),
            ("most_common_vals", Type::ANYARRAY),
            ("most_common_freqs", Type::FLOAT4_ARRAY),
            ("histogram_bounds", Type::ANYARRAY),
            ("correlation", Type::FLOAT4),
            ("most_common_elems", Type::ANYARRAY),
            ("most_common_elem_freqs", Type::FLOAT4_ARRAY),
            ("elem_count_histogram", Type::FLOAT4_ARRAY),
            ("range_length_histogram", Type::ANYARRAY),
            ("range_empty_frac", Type::FLOAT4),
            ("range_bounds_histogram", Type::ANYARRAY),
        ],
    )
};

/// A role sees the columns that it may read, and none of a table whose policies apply to it.
pub(super) fn rows(cx: &mut Context, name: Option<&Value>, values: &mut Vec<Value>) -> Result<()> {
    let catalog = cx.catalog().clone();
    let objects = match name {
        Some(Value::Text(name)) => Vec::from_iter(catalog.relations_named(name)),
        _ => catalog.objects().collect(),
    };
    let own_schema = cx.temporary_schema();
    let schema_of = |table: &Table| catalog.schema(table.schema).map_or("", |schema| &*schema.name);
    let has_rows_here =
        |table: &Table| table.tree().is_some() && (!table.persistence.is_temporary() || schema_of(table) == own_schema);
    for object in objects {
        let Object::Table(table) = object else { continue };
        if !has_rows_here(table) || cx.has_row_security(table.oid) {
            continue;
        }
        let may_read = |&at: &usize| catalog.require_on_column(cx.role(), table, Some(at), Privileges::SELECT).is_ok();
        let positions = Vec::from_iter(table.live_columns().map(|(position, _)| position).filter(may_read));
        let mut family = catalog.with_descendants(table.oid);
        family.retain(|member| has_rows_here(member));
        for (is_inherited, members) in [(false, &[table][..]), (true, &family)] {
            if positions.is_empty() || (is_inherited && family.len() == 1) {
                continue;
            }
            let Some(sample) = sample_of(cx, members)? else { continue };
            for &position in &positions {
                let Some(summary) = sample.summary(table, position)? else { continue };
                let (column, end) = (&table.columns[position], values.len() + PG_STATS.columns.len());
                values.extend([schema_of(table), &table.name, &column.name].map(Value::text));
                values.push(is_inherited.into());
                values.extend(columns_of(summary, column.ty));
                values.resize(end, Value::Null);
            }
        }
    }
    Ok(())
}

/// It never waits, and keeps no lock. `None` if a table is locked against readers, or is gone.
fn sample_of(cx: &mut Context, tables: &[&Arc<Table>]) -> Result<Option<VisibleSample>> {
    let database = cx.catalog().current_database();
    let txn = cx.txn();
    let before = txn.savepoint();
    let open = |&table: &&Arc<Table>| {
        let is_locked = txn.try_lock(LockTag::Table { database, table: table.oid }, LockMode::Read);
        let tree = txn.engine().tree(table.tree().filter(|_| is_locked)?).ok()?;
        Some((Arc::clone(table), tree))
    };
    let opened: Option<Vec<_>> = tables.iter().map(open).collect();
    let snapshot = txn.latest_snapshot();
    let sample = opened.map(|tables| VisibleSample::read(txn, &snapshot, &tables)).transpose();
    txn.release(snapshot);
    txn.rollback_to(before);
    sample
}

/// From `null_frac` to `correlation`.
fn columns_of(summary: ColumnSummary, ty: Type) -> [Value; 7] {
    let real = |number: f64| Value::Float(f64::from(number as f32));
    let array = |ty: Type, items: Vec<Value>| Value::from((!items.is_empty()).then(|| Array::new(ty.def(), items)));
    let (common, shares) = summary.common.into_iter().map(|(value, share)| (value, real(share))).unzip();
    [
        real(summary.null_share),
        Value::Int(summary.average_width as i64),
        real(summary.distinct),
        array(ty, common),
        array(Type::FLOAT4, shares),
        array(ty, summary.bounds),
        summary.correlation.map_or(Value::Null, real),
    ]
}
