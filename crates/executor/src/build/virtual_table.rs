//! Makes the scan of a table of `pg_catalog`.

use base::Result;
use catalog::RelationKind;
use functions::{Comparison, Intrinsic};
use ir::{ColumnId, Expr, ExprKind, Quantifier};
use planner::plan::Scan;
use types::Order;

use super::{Builder, boxed, scans};
use crate::operator::Input;
use crate::scan::virtual_table::VirtualScan;

impl Builder<'_> {
    /// The caller still applies the filter.
    pub(super) fn virtual_scan(
        &mut self,
        scan: &Scan,
        keys: &[(&'static str, Expr)],
        filter: Option<&Expr>,
    ) -> Result<Input> {
        let RelationKind::Virtual(table) = scan.source.table.rows else { unreachable!("the table is virtual") };
        let keys = keys.iter().map(|(column, value)| Ok((*column, self.compiler.compile(value)?)));
        let (keys, mut tests) = (keys.collect::<Result<_>>()?, Vec::new());
        for (column, value) in filter.into_iter().flat_map(Expr::conjuncts).filter_map(integer_equality) {
            if let Some(position) = scan.source.columns.iter().position(|&own| own == column) {
                tests.push((position, self.compiler.compile(value)?));
            }
        }
        let writer = scan.needs_writer.then(|| scan.source.xmin.index());
        Ok(boxed(VirtualScan::new(table, keys, tests, scans::wanted(scan), scan.source.row_id.index(), writer)))
    }
}

/// The two sides of `column = value` or `column = ANY (values)`, if they compare as integers and the right one is given.
fn integer_equality(condition: &Expr) -> Option<(ColumnId, &Expr)> {
    let (function, column, value) = match &condition.kind {
        ExprKind::Call { function, args } if let [left, right] = &args[..] => (function, left, right),
        ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array } => (operator, &**left, &**array),
        _ => return None,
    };
    let is_equality = matches!(function.intrinsic, Some(Intrinsic::Compare(Comparison::Eq, Order::Int)));
    column.strip_relabel().as_column().filter(|_| is_equality && is_given(value)).map(|column| (column, value))
}

/// Whether it is made only of constants and parameters.
fn is_given(value: &Expr) -> bool {
    match &value.strip_relabel().kind {
        ExprKind::Const(_) | ExprKind::Param(_) => true,
        ExprKind::Array(items) => items.iter().all(|item| item.ty.element().is_none() && is_given(item)),
        _ => false,
    }
}
