//! What one condition says about another.

use functions::{Comparison, Intrinsic};

use crate::{Expr, ExprKind};

impl Expr {
    /// Its sides, if it is a comparison that their key forms decide.
    pub fn comparison(&self) -> Option<(Comparison, &Expr, &Expr)> {
        let ExprKind::Call { function, args } = &self.kind else { return None };
        let Some(Intrinsic::Compare(comparison, _)) = function.intrinsic else { return None };
        Some((comparison, args.first()?, args.get(1)?))
    }

    /// Whether `needed` is plainly true wherever this is.
    pub fn implies(&self, needed: &Expr) -> bool {
        match (&needed.kind, self.comparison(), needed.comparison()) {
            _ if self == needed => true,
            (ExprKind::Or(arms), ..) => arms.contains(self),
            (ExprKind::Not(test), Some((_, a, b)), _) => {
                matches!(&test.kind, ExprKind::IsNull(tested) if [a, b].map(Expr::unlabelled).contains(&tested.unlabelled()))
            }
            (_, Some((given, subject, a)), Some((wanted, other, b))) if subject == other => {
                let bounds = a.as_const().zip(b.as_const()).filter(|(a, b)| !a.is_null() && !b.is_null());
                let Some(order) = bounds.map(|(a, b)| subject.ty.def().compare(a, b)) else { return false };
                let [below, above] =
                    [std::cmp::Ordering::Less, std::cmp::Ordering::Greater].map(|side| wanted.holds(side));
                match given {
                    Comparison::Eq => wanted.holds(order),
                    Comparison::Lt => below && order.is_le(),
                    Comparison::Le => below && order.is_le() && wanted.holds(order),
                    Comparison::Gt => above && order.is_ge(),
                    Comparison::Ge => above && order.is_ge() && wanted.holds(order),
                    Comparison::Ne => false,
                }
            }
            _ => false,
        }
    }
}
