//! Chooses the columns whose large values are read only when they are used (late materialization).
//!
//! A scan leaves a reference in such a column's register. Expressions and the final output load it on first use, and sorts,
//! joins and spools carry it as it is. So `SELECT * FROM articles ORDER BY views LIMIT 10` reads ten bodies. A column that
//! some operator looks at directly, such as a sort key, is loaded by its scan instead.

use std::collections::BTreeMap;

use base::TreeId;
use ir::{ColumnId, SortKey};
use storage::Tree;
use types::Order;

use crate::column_set::ColumnSet;
use crate::plan::{Action, CommonPlan, Method, Node, Op, Scan, Store, Subplan, SubplanKind, Write};

pub(crate) fn lazy_columns(
    root: &Node,
    subplans: &[Subplan],
    commons: &[CommonPlan],
    trees: &BTreeMap<TreeId, Tree>,
) -> ColumnSet {
    let roots = subplans.iter().map(|subplan| &subplan.root).chain(commons.iter().flat_map(|common| &common.root));
    let nodes = || roots.clone().chain([root]).flat_map(Node::descendants);
    let mut lazy = ColumnSet::new();
    for scan in nodes().filter_map(|node| node.op.scan()) {
        let tree = scan.source.table.tree().and_then(|id| trees.get(&id));
        let has_descendants = scan.source.table_oid.is_some();
        if has_descendants || tree.is_some_and(Tree::may_have_large_values) {
            lazy.extend(variable_length_columns(scan));
        }
    }
    if lazy.is_empty() {
        return lazy;
    }
    let mut direct = Vec::from_iter(commons.iter().flat_map(|common| &common.output).copied());
    for subplan in subplans {
        if let SubplanKind::Scalar(column) | SubplanKind::Array(column, _) = subplan.kind {
            direct.push(column);
        }
    }
    for node in nodes() {
        add_direct_uses(&node.op, &mut direct);
    }
    for column in direct {
        lazy.remove(&column);
    }
    lazy
}

fn variable_length_columns(scan: &Scan) -> impl Iterator<Item = ColumnId> {
    let columns = scan.source.table.columns.iter().zip(&scan.source.columns);
    columns
        .filter(|(column, _)| column.ty.def().len < 0 && column.ty.def().order() != Order::Numeric)
        .map(|(_, &id)| id)
}

/// Adds the columns that an operator looks at by itself, and not through an expression.
fn add_direct_uses(op: &Op, direct: &mut Vec<ColumnId>) {
    let columns = |keys: &[SortKey]| Vec::from_iter(keys.iter().map(|key| key.column));
    match op {
        Op::DistinctValues { source, .. } => direct.push(*source),
        Op::Sort { keys, .. } | Op::MergeAppend { keys, .. } => direct.extend(columns(keys)),
        Op::FamilyScan(family) => direct.extend(columns(&family.order)),
        Op::Unique(keys) | Op::Limit { ties: keys, .. } | Op::Recursion { columns: keys, .. } => direct.extend(keys),
        Op::Expand(expand) => direct.extend(expand.keys.as_flattened()),
        Op::Window(window) => {
            direct.extend(window.partition_by.iter().chain(window.calls.iter().flat_map(|call| &call.args)));
            direct.extend(columns(&window.order_by));
        }
        Op::Write(write) => add_stored_columns(write, direct),
        Op::Single
        | Op::Supplied(_)
        | Op::Values(_)
        | Op::Functions(_)
        | Op::VirtualScan { .. }
        | Op::SeqScan(_)
        | Op::IndexScan(..)
        | Op::InvertedScan(..)
        | Op::ExclusionScan(..)
        | Op::SummaryScan(..)
        | Op::RowIdScan(..)
        | Op::RowIdRangeScan(..)
        | Op::CommonScan { .. }
        | Op::With(_)
        | Op::Append
        | Op::BitmapScan(_)
        | Op::BitmapAnd(_)
        | Op::BitmapOr(_)
        | Op::Memoize { .. }
        | Op::MergeSide { .. }
        | Op::Gate(_)
        | Op::Project(_)
        | Op::NestedLoop { .. }
        | Op::HashJoin(_)
        | Op::Probe { .. }
        | Op::Materialize { .. }
        | Op::Aggregate(_)
        | Op::LockRows { .. } => {}
    }
}

/// A new row may keep a reference only where its own old version has it.
fn add_stored_columns(write: &Write, direct: &mut Vec<ColumnId>) {
    let mut add = |store: &Store, is_update: bool| {
        let keeps_references = is_update && write.old.source.table_oid.is_none();
        for (position, &column) in store.row.columns.iter().enumerate() {
            if !keeps_references || write.old.source.columns[position] != column {
                direct.push(column);
            }
        }
    };
    let actions: Vec<&Action> = match &write.method {
        Method::Always(action) => vec![action],
        Method::Merge { arms, .. } => arms.iter().flat_map(|arm| &arm.action).collect(),
        Method::Upsert { insert, update, .. } => {
            add(insert, false);
            update.iter().map(|update| &update.action).collect()
        }
    };
    for action in actions {
        if let Some(store) = &action.store {
            add(store, action.old.is_some());
        }
    }
}
