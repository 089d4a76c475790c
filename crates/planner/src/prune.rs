//! Tells each node which columns to decode, keep or null: only those that something reads after it.

use base::Result;
use catalog::IndexLayout;
use ir::ColumnId;
use types::key::KeyColumn;

use crate::Planner;
use crate::analyze::{ColumnSet, add_reads, is_volatile, reads};
use crate::plan::{IndexAccess, Node, Op, Recheck, Scan};

impl Planner<'_> {
    pub(crate) fn prune(&self, root: &mut Node, mut needed: ColumnSet) -> Result<()> {
        self.prune_node(root, &mut needed)
    }

    /// Visits nodes against the flow of data, so `needed` has all that is read later when each is reached.
    fn prune_node(&self, node: &mut Node, needed: &mut ColumnSet) -> Result<()> {
        base::stack::check()?;
        runtime::yield_point()?;
        if let (Op::SeqScan(scan) | Op::IndexScan(scan, _) | Op::SummaryScan(scan, _), Some(filter)) =
            (&mut node.op, &node.filter)
        {
            let tested = reads(filter)?;
            let columns = scan.source.columns.iter().enumerate();
            scan.only_tested =
                columns.filter(|(_, id)| tested.contains(id) && !needed.contains(id)).map(|(at, _)| at).collect();
        }
        node.filter.iter().try_for_each(|filter| add_reads(filter, needed))?;
        let inputs = &node.inputs;
        let from_input = |input: usize, needed: &ColumnSet| -> Vec<ColumnId> {
            inputs[input].defined().intersection(needed).copied().collect()
        };
        match &mut node.op {
            Op::Project(columns) => {
                for column in std::mem::take(columns) {
                    if needed.contains(&column.id) || is_volatile(&column.expr)? {
                        columns.push(column);
                    }
                }
            }
            // Its members test their conditions themselves.
            Op::FamilyScan(family) => prune_scan(&mut family.scan, needed),
            Op::NestedLoop { inner_columns, .. } => *inner_columns = from_input(1, needed),
            Op::HashJoin(join) => {
                join.condition.iter().try_for_each(|condition| add_reads(condition, needed))?;
                (join.probe_columns, join.build_columns) = (from_input(0, needed), from_input(1, needed));
            }
            Op::Aggregate(aggregate) => aggregate.carried = from_input(0, needed),
            Op::Materialize { columns: carried, .. } | Op::Probe { carried, .. } | Op::Sort { carried, .. } => {
                *carried = from_input(0, needed);
            }
            _ => {}
        }
        node.op.add_reads(needed)?;
        match &mut node.op {
            Op::SeqScan(scan)
            | Op::VirtualScan { scan, .. }
            | Op::RowIdScan(scan, _)
            | Op::RowIdRangeScan(scan, _)
            | Op::InvertedScan(scan, _)
            | Op::SummaryScan(scan, _) => prune_scan(scan, needed),
            Op::IndexScan(scan, access) => {
                prune_scan(scan, needed);
                access.covers = covering_keys(scan, access).filter(|_| self.settings.enable_indexonlyscan);
            }
            Op::Aggregate(aggregate) => aggregate.input_columns = from_input(0, needed),
            Op::Window(window) => {
                window.carried = from_input(0, needed);
                let operands = window.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter));
                window.carried.extend(operands.chain(window.order_by.iter().map(|key| &key.column)));
                window.carried.sort_unstable();
                window.carried.dedup();
            }
            Op::LockRows { tables, recheck } => {
                tables.iter_mut().for_each(|scan| prune_scan(scan, needed));
                prune_recheck(recheck, needed);
            }
            Op::Write(write) => {
                prune_scan(&mut write.old, needed);
                prune_recheck(&mut write.recheck, needed);
            }
            _ => {}
        }
        node.inputs.iter_mut().rev().try_for_each(|input| self.prune_node(input, needed))
    }
}

fn prune_scan(scan: &mut Scan, needed: &ColumnSet) {
    scan.needs_writer = needed.contains(&scan.source.xmin);
    let live = scan.source.table.live_columns().map(|(position, _)| position);
    scan.needed = live.filter(|&position| needed.contains(&scan.source.columns[position])).collect();
}

/// The leading keys that give back every needed column that the index does not store otherwise, if there are such.
fn covering_keys(scan: &Scan, access: &IndexAccess) -> Option<Vec<ColumnId>> {
    let readable = |key: &ir::Expr| match key.kind {
        ir::ExprKind::Column(id) => KeyColumn::ascending(key.ty.def().order()).is_lossless().then_some(id),
        _ => None,
    };
    let mut keys: Vec<_> = access.keys.iter().map_while(readable).collect();
    let (stored, mut count) = (access.index.stored_columns(&scan.source.table), 0);
    for &position in scan.needed.iter().filter(|position| !stored.contains(position)) {
        count = count.max(1 + keys.iter().position(|&key| key == scan.source.columns[position])?);
    }
    keys.truncate(count);
    (!scan.needs_writer && access.index.layout() == IndexLayout::Ordered).then_some(keys)
}

fn prune_recheck(steps: &mut [Recheck], needed: &ColumnSet) {
    for step in steps {
        if let Recheck::NullUnless(_, columns) = step {
            columns.retain(|column| needed.contains(column));
        }
    }
}
