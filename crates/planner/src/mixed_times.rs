//! Turns a comparison of a date with a timestamp, or of two kinds of timestamp, into one within a single type.
//!
//! `day < moment` becomes `widen(day) < moment`, which an index, a hash join or an estimate can make use of.

use ir::{Expr, ExprKind};
use types::Type;

use crate::fold::take;

pub fn widen_operands(expr: &mut Expr) {
    let (function, operands, has_array) = match &mut expr.kind {
        ExprKind::Call { function, args } => match &mut args[..] {
            [left, right] => (function, [left, right], false),
            _ => return,
        },
        ExprKind::Quantified { operator, left, array, .. } => (operator, [&mut **left, &mut **array], true),
        _ => return,
    };
    if !functions::is_mixed_comparison(function) {
        return;
    }
    let wide = if function.args.contains(&Type::TIMESTAMPTZ) { Type::TIMESTAMPTZ } else { Type::TIMESTAMP };
    let side = usize::from(function.args[0] == wide);
    let widening = if has_array && side == 1 {
        functions::SATURATING_ARRAY_CASTS.iter().find(|it| it.result.element() == Some(wide))
    } else {
        functions::SATURATING_CASTS.iter().find(|it| it.args == [function.args[side]] && it.result == wide)
    };
    let widening = widening.expect("each pair of these types has a widening");
    *operands[side] =
        Expr::new(ExprKind::Call { function: widening, args: vec![take(operands[side])] }, widening.result);
    let namesakes = functions::operators(function.operator.expect("a comparison is an operator"));
    *function = namesakes.iter().find(|it| it.args == [wide; 2]).expect("timestamps have every comparison");
}
