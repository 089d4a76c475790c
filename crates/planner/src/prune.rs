//! Tells each node which columns to decode, keep or null: only those that something reads after it.

use base::Result;
use ir::ColumnId;

use crate::analyze::{ColumnSet, add_reads};
use crate::plan::{Node, Op, Recheck, Scan};

/// Visits nodes against the flow of data, so `needed` has all that is read later when each is reached.
pub fn prune(node: &mut Node, needed: &mut ColumnSet) -> Result<()> {
    base::stack::check()?;
    runtime::breathe()?;
    node.filter.iter().try_for_each(|filter| add_reads(filter, needed))?;
    let inputs = &node.inputs;
    let from_input = |input: usize, needed: &ColumnSet| -> Vec<ColumnId> {
        inputs[input].defined().intersection(needed).copied().collect()
    };
    match &mut node.op {
        Op::Project(columns) => {
            let mut kept = Vec::new();
            for column in columns.drain(..) {
                if needed.contains(&column.id) || crate::analyze::is_volatile(&column.expr)? {
                    kept.push(column);
                }
            }
            *columns = kept;
        }
        Op::NestedLoop { inner_columns, .. } => *inner_columns = from_input(1, needed),
        Op::HashJoin(join) => {
            join.condition.iter().try_for_each(|condition| add_reads(condition, needed))?;
            join.probe_columns = from_input(0, needed);
            join.build_columns = from_input(1, needed);
        }
        Op::Materialize { columns: carried, .. } | Op::Aggregate { carried, .. } | Op::Sort { carried, .. } => {
            *carried = from_input(0, needed);
        }
        _ => {}
    }
    node.op.add_reads(needed)?;
    match &mut node.op {
        Op::VirtualScan { scan, .. } | Op::SeqScan(scan) | Op::IndexScan(scan, _) => {
            prune_scan(scan, needed);
        }
        Op::LockRows { tables, recheck } => {
            tables.iter_mut().for_each(|scan| prune_scan(scan, needed));
            prune_recheck(recheck, needed);
        }
        Op::Update { old, recheck, .. } | Op::Delete { old, recheck, .. } => {
            prune_scan(old, needed);
            prune_recheck(recheck, needed);
        }
        _ => {}
    }
    node.inputs.iter_mut().rev().try_for_each(|input| prune(input, needed))
}

fn prune_scan(scan: &mut Scan, needed: &ColumnSet) {
    scan.needs_writer = needed.contains(&scan.source.writer);
    let live = scan.source.table.live_columns().map(|(position, _)| position);
    scan.needed = live.filter(|&position| needed.contains(&scan.source.columns[position])).collect();
}

fn prune_recheck(steps: &mut [Recheck], needed: &ColumnSet) {
    for step in steps {
        if let Recheck::NullUnless(_, columns) = step {
            columns.retain(|column| needed.contains(column));
        }
    }
}
