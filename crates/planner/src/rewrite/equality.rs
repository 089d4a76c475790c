//! When a condition may be applied before a step that merges equal values: GROUP BY, DISTINCT, a window's partitions, or a
//! set operation.
//!
//! Equal values need not be the same: `1.0` and `1.00`, or `'ann'` and `'Ann'` as `citext`. Applied early, `scale(x) = 1`
//! would drop one of them from its group and keep the other, which changes counts, ranks and what EXCEPT removes.

use base::Result;
use functions::Intrinsic;
use ir::{ColumnId, Expr, ExprKind};
use types::{Order, Type};

use crate::analyze::called;

/// Whether two values of the type that are equal are the same in every way.
pub fn is_equality_identity(ty: Type) -> bool {
    match ty.def().order() {
        Order::Bool | Order::Int | Order::Unsigned | Order::Text | Order::Bytes => true,
        Order::Collated { collation, padded } => !padded && collation.spec().deterministic,
        _ => false,
    }
}

/// Whether `condition` gives the same for any two values of a column that are equal as values of `ty`. It does if it only
/// compares the column in that type's own order, or tests it for NULL.
pub fn respects_equality(condition: &Expr, column: ColumnId, ty: Type) -> Result<bool> {
    base::stack::check()?;
    if is_equality_identity(ty) {
        return Ok(true);
    }
    let is_blind = match called(condition).and_then(|function| function.intrinsic) {
        // NULLIF hands its operand on.
        _ if matches!(condition.kind, ExprKind::NullIf { .. }) => false,
        Some(Intrinsic::Compare(..)) => true,
        _ => matches!(condition.kind, ExprKind::IsNull(_)),
    };
    let mut respects = condition.kind != ExprKind::Column(column);
    condition.for_each_child(&mut |operand| {
        let is_as_it_is = operand.as_column() == Some(column) && operand.ty.def().order() == ty.def().order();
        respects &= (is_blind && is_as_it_is) || respects_equality(operand, column, ty)?;
        Ok(())
    })?;
    Ok(respects)
}
