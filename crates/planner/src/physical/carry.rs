//! Tells each node which columns to decode, keep or null: only those that something reads after it.

use base::Result;
use catalog::IndexLayout;
use ir::{ColumnId, TableRef};
use types::key::KeyColumn;

use crate::Planner;
use crate::analyze::{add_reads, is_volatile, reads};
use crate::column_set::ColumnSet;
use crate::plan::{IndexAccess, Node, Op, Recheck, Scan};

impl Planner<'_> {
    pub(crate) fn carry(&self, root: &mut Node, mut needed: ColumnSet) -> Result<()> {
        self.carry_in(root, &mut needed)
    }

    /// Visits nodes against the flow of data, so `needed` has all that is read later when each is reached.
    fn carry_in(&self, node: &mut Node, needed: &mut ColumnSet) -> Result<()> {
        base::stack::check()?;
        runtime::yield_point()?;
        if let (
            Op::SeqScan(scan) | Op::IndexScan(scan, _) | Op::SummaryScan(scan, _) | Op::BitmapScan(scan),
            Some(filter),
        ) = (&mut node.op, &node.filter)
        {
            let tested = reads(filter)?;
            let columns = scan.source.columns.iter().enumerate();
            scan.only_tested =
                columns.filter(|(_, id)| tested.contains(id) && !needed.contains(id)).map(|(at, _)| at).collect();
        }
        node.filter.iter().try_for_each(|filter| add_reads(filter, needed))?;
        let inputs = &node.inputs;
        let from_input =
            |input: usize, needed: &ColumnSet| -> Vec<ColumnId> { (&inputs[input].defined() & needed).to_vec() };
        match &mut node.op {
            Op::Project(columns) => {
                for column in std::mem::take(columns) {
                    if needed.contains(&column.id) || is_volatile(&column.expr)? {
                        columns.push(column);
                    }
                }
            }
            // Its members test their conditions themselves.
            Op::FamilyScan(family) => set_needed(&mut family.scan, needed),
            Op::NestedLoop { inner_columns, .. } => *inner_columns = from_input(1, needed),
            Op::HashJoin(join) => {
                join.condition.iter().try_for_each(|condition| add_reads(condition, needed))?;
                (join.probe_columns, join.build_columns) = (from_input(0, needed), from_input(1, needed));
            }
            Op::Aggregate(aggregate) => aggregate.carried = from_input(0, needed),
            Op::Materialize { columns: carried, .. }
            | Op::Probe { carried, .. }
            | Op::Memoize { carried, .. }
            | Op::MergeSide { carried, .. }
            | Op::Sort { carried, presorted: 0, .. } => *carried = from_input(0, needed),
            Op::MergeAppend { carried, .. } => {
                *carried = (&(&inputs[0].defined() & &inputs[1].defined()) & needed).to_vec()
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
            | Op::ExclusionScan(scan, _)
            | Op::BitmapScan(scan)
            | Op::SummaryScan(scan, _) => set_needed(scan, needed),
            Op::IndexScan(scan, access) => {
                set_needed(scan, needed);
                let is_allowed = self.settings.enable_indexonlyscan && !scan.needs_writer;
                access.covers = covering_keys(&scan.source, scan.needed.iter().copied(), access).filter(|_| is_allowed);
            }
            Op::Sort { carried, presorted: 1.., .. } => *carried = from_input(0, needed),
            Op::Aggregate(aggregate) => aggregate.input_columns = from_input(0, needed),
            Op::Window(window) => {
                window.carried = from_input(0, needed);
                let operands = window.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter));
                window.carried.extend(operands.chain(window.order_by.iter().map(|key| &key.column)));
                window.carried.sort_unstable();
                window.carried.dedup();
            }
            Op::LockRows { tables, recheck } => {
                tables.iter_mut().for_each(|scan| set_needed(scan, needed));
                trim_recheck(recheck, needed);
            }
            Op::Write(write) => {
                set_needed(&mut write.old, needed);
                trim_recheck(&mut write.recheck, needed);
            }
            _ => {}
        }
        // These inputs are alternatives, or give only row ids, so none has to decode what another reads.
        if matches!(node.op, Op::BitmapScan(_) | Op::Probe { .. } | Op::DistinctValues { .. }) {
            let mut shared = if matches!(node.op, Op::Probe { .. }) { needed.clone() } else { ColumnSet::new() };
            node.op.add_reads(&mut shared)?;
            for input in &mut node.inputs {
                self.carry_in(input, &mut shared.clone())?;
                needed.add_all(&input.outer_reads()?);
            }
            return Ok(());
        }
        node.inputs.iter_mut().rev().try_for_each(|input| self.carry_in(input, needed))
    }
}

fn set_needed(scan: &mut Scan, needed: &ColumnSet) {
    scan.needs_writer = needed.contains(&scan.source.xmin);
    let live = scan.source.table.live_columns().map(|(position, _)| position);
    scan.needed = live.filter(|&position| needed.contains(&scan.source.columns[position])).collect();
}

/// The leading keys that give back every needed column that the index does not store otherwise, if there are such.
pub fn covering_keys(
    table: &TableRef,
    needed: impl Iterator<Item = usize>,
    access: &IndexAccess,
) -> Option<Vec<ColumnId>> {
    let readable = |key: &ir::Expr| match key.kind {
        ir::ExprKind::Column(id) => KeyColumn::ascending(key.ty.def().order()).is_lossless().then_some(id),
        _ => None,
    };
    let mut keys: Vec<_> = access.keys.iter().map_while(readable).collect();
    let (stored, mut count) = (access.index.stored_columns(&table.table), 0);
    for position in needed.filter(|position| !stored.contains(position)) {
        count = count.max(1 + keys.iter().position(|&key| key == table.columns[position])?);
    }
    keys.truncate(count);
    (access.index.layout() == IndexLayout::Ordered).then_some(keys)
}

fn trim_recheck(steps: &mut [Recheck], needed: &ColumnSet) {
    for step in steps {
        if let Recheck::NullUnless(_, columns) = step {
            columns.retain(|column| needed.contains(column));
        }
    }
}
