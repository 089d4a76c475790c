//! Predicate implication: proves that one condition implies another, as PostgreSQL's `predtest.c` does. The planner asks
//! before it reads a partial index, and ON CONFLICT before it takes one as an arbiter.
//!
//! Both conditions are brought into negation normal form, with IN lists expanded: `NOT (a < 1 OR b IN (2, 3))` becomes
//! `a >= 1 AND b <> 2 AND b <> 3`. The prover then takes the ANDs and ORs apart, and compares the atoms at the leaves:
//!
//! ```text
//! P => A AND B   if P implies both        P OR Q => A    if both imply A
//! P => A OR B    if P implies either      P AND Q => A   if either implies A
//!
//! a IN (5, 7) AND b = 1  =>  a > 3      because  a = 5 => a > 3  and  a = 7 => a > 3
//! lower(c) = 'x'  =>  c IS NOT NULL     because a strict function of NULL is NULL, which is not true
//! ```
//!
//! The prover is sound but incomplete: "no" only means that it found no proof. Constants must have been folded.

use std::cmp::Ordering;

use functions::{Comparison, Intrinsic};
use types::{Order, Value};

use crate::{Expr, ExprKind, Quantifier};

/// A longer IN list stays one opaque atom, since comparing two expanded lists takes quadratic time.
const MAX_LIST_ITEMS: usize = 100;
/// A proof gives up after so many steps. Deep alternations of AND and OR would take exponentially many.
const MAX_STEPS: usize = 200_000;

/// Whether `needed` is true for every row for which all of `known` are.
pub fn implies(known: &[Expr], needed: &Expr) -> bool {
    let known = Formula::And(known.iter().map(|condition| Formula::of(condition, true)).collect());
    Prover { steps_left: MAX_STEPS }.proves(&known, &Formula::of(needed, true))
}

impl Expr {
    /// The operator and its two operands, if this is a comparison that follows an [`Order`], and so can be decided on index
    /// keys.
    pub fn comparison(&self) -> Option<(Comparison, &Expr, &Expr)> {
        let ExprKind::Call { function, args } = &self.kind else { return None };
        let Some(Intrinsic::Compare(comparison, _)) = function.intrinsic else { return None };
        Some((comparison, args.first()?, args.get(1)?))
    }
}

/// A condition in negation normal form. An empty `And` is true, and an empty `Or` is false.
enum Formula<'a> {
    And(Vec<Formula<'a>>),
    Or(Vec<Formula<'a>>),
    Compare(Compare<'a>),
    /// The expression has this truth value, and so is not NULL.
    Is(&'a Expr, bool),
}

/// A constant is always on the right.
#[derive(Clone, Copy)]
struct Compare<'a> {
    left: &'a Expr,
    comparison: Comparison,
    right: Operand<'a>,
    order: Order,
}

#[derive(Clone, Copy, PartialEq)]
enum Operand<'a> {
    Constant(&'a Value),
    Computed(&'a Expr),
}

impl<'a> Operand<'a> {
    fn of(expr: &'a Expr) -> Operand<'a> {
        let expr = compared_value(expr);
        expr.as_const().map_or(Operand::Computed(expr), Operand::Constant)
    }
}

impl<'a> Formula<'a> {
    /// The formula which says that `expr` has the value `truth`. Negations are pushed down by De Morgan's laws.
    fn of(expr: &'a Expr, truth: bool) -> Formula<'a> {
        if base::stack::check().is_err() {
            return Formula::Is(expr, truth);
        }
        let each = |parts: &'a [Expr]| parts.iter().map(|part| Formula::of(part, truth)).collect();
        match &expr.kind {
            &ExprKind::Const(Value::Bool(value)) if value == truth => Formula::And(Vec::new()),
            ExprKind::Not(inner) => Formula::of(inner, !truth),
            ExprKind::And(parts) => Formula::connective(truth, each(parts)),
            ExprKind::Or(parts) => Formula::connective(!truth, each(parts)),
            ExprKind::Call { function, args }
                if let (Some(Intrinsic::Compare(comparison, order)), [left, right]) =
                    (function.intrinsic, &args[..]) =>
            {
                match left.as_const() {
                    Some(constant) => {
                        Formula::compare(right, comparison.commuted(), Operand::Constant(constant), order, truth)
                    }
                    None => Formula::compare(left, comparison, Operand::of(right), order, truth),
                }
            }
            ExprKind::Quantified { operator, quantifier, left, array }
                if let Some(Intrinsic::Compare(comparison, order)) = operator.intrinsic
                    && let Some(items) = list_items(array) =>
            {
                let tests = items.into_iter().map(|item| Formula::compare(left, comparison, item, order, truth));
                Formula::connective((*quantifier == Quantifier::All) == truth, tests.collect())
            }
            _ => Formula::Is(expr, truth),
        }
    }

    fn connective(is_and: bool, parts: Vec<Formula<'a>>) -> Formula<'a> {
        if is_and { Formula::And(parts) } else { Formula::Or(parts) }
    }

    fn compare(left: &'a Expr, comparison: Comparison, right: Operand<'a>, order: Order, truth: bool) -> Formula<'a> {
        let comparison = if truth { comparison } else { negated(comparison) };
        match (comparison, right) {
            (Comparison::Eq, Operand::Constant(&Value::Bool(value))) => Formula::of(left, value),
            (Comparison::Ne, Operand::Constant(&Value::Bool(value))) => Formula::of(left, !value),
            _ => Formula::Compare(Compare { left: compared_value(left), comparison, right, order }),
        }
    }
}

/// A side of a comparison, without the casts and collations that leave its value as it is. The comparison has its own order.
fn compared_value(mut side: &Expr) -> &Expr {
    while let ExprKind::Call { function, args } = &side.strip_relabel().kind
        && std::ptr::eq(*function, functions::COLLATE)
    {
        side = &args[0];
    }
    side.strip_relabel()
}

fn negated(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Eq => Comparison::Ne,
        Comparison::Ne => Comparison::Eq,
        Comparison::Lt => Comparison::Ge,
        Comparison::Le => Comparison::Gt,
        Comparison::Gt => Comparison::Le,
        Comparison::Ge => Comparison::Lt,
    }
}

/// The items of an array constant or an `ARRAY[...]`, if it is short enough to expand.
fn list_items(array: &Expr) -> Option<Vec<Operand<'_>>> {
    match &array.strip_relabel().kind {
        ExprKind::Const(Value::Array(array)) if array.items.len() <= MAX_LIST_ITEMS => {
            Some(array.items.iter().map(Operand::Constant).collect())
        }
        ExprKind::Array(items) if items.len() <= MAX_LIST_ITEMS && !items.iter().any(|item| item.ty.is_array()) => {
            Some(items.iter().map(Operand::of).collect())
        }
        _ => None,
    }
}

struct Prover {
    steps_left: usize,
}

impl Prover {
    fn proves(&mut self, known: &Formula, needed: &Formula) -> bool {
        if self.steps_left == 0 || base::stack::check().is_err() {
            return false;
        }
        self.steps_left -= 1;
        match (known, needed) {
            (_, Formula::And(parts)) => parts.iter().all(|part| self.proves(known, part)),
            (Formula::Or(cases), _) => cases.iter().all(|case| self.proves(case, needed)),
            (Formula::And(facts), Formula::Or(choices)) => {
                facts.iter().any(|fact| self.proves(fact, needed))
                    || choices.iter().any(|choice| self.proves(known, choice))
            }
            (Formula::And(facts), _) => facts.iter().any(|fact| self.proves(fact, needed)),
            (_, Formula::Or(choices)) => choices.iter().any(|choice| self.proves(known, choice)),
            (Formula::Compare(known), Formula::Compare(needed)) => known.implies(needed),
            (Formula::Is(a, a_truth), Formula::Is(b, b_truth)) if a == b => a_truth == b_truth,
            (Formula::Is(a, a_truth), Formula::Is(b, b_truth)) if negates(a, b) || negates(b, a) => a_truth != b_truth,
            (_, Formula::Is(Expr { kind: ExprKind::IsNull(subject), .. }, false)) => rules_out_null(known, subject),
            _ => false,
        }
    }
}

impl Compare<'_> {
    fn implies(&self, needed: &Compare) -> bool {
        const ORDERS: [Ordering; 3] = [Ordering::Less, Ordering::Equal, Ordering::Greater];
        let covers = |wanted: Comparison| ORDERS.iter().all(|&it| !self.comparison.holds(it) || wanted.holds(it));
        // An equality leaves out a collation that cannot matter to it, and so agrees with any order of that collation.
        let is_equality = |it: &Compare| matches!(it.comparison, Comparison::Eq | Comparison::Ne);
        let order = match (self.order, needed.order) {
            (known, wanted) if known == wanted => known,
            (known, wanted) if is_equality(self) && known == wanted.for_equality() => wanted,
            (known, wanted) if is_equality(needed) && wanted == known.for_equality() => known,
            _ => return false,
        };
        match (self.right, needed.right) {
            (Operand::Constant(a), Operand::Constant(b)) if self.left == needed.left => {
                // A comparison with NULL is never true, so it implies anything, and nothing else implies it.
                if a.is_null() || b.is_null() {
                    return a.is_null();
                }
                match order.compare(a, b) {
                    Ordering::Equal => covers(needed.comparison),
                    // With a < b, a value up to `a` is below `b`, and one above `a` may lie anywhere.
                    side => !self.comparison.holds(side.reverse()) && needed.comparison.holds(side),
                }
            }
            (Operand::Computed(a), Operand::Computed(b)) if (self.left, a) == (needed.left, b) => {
                covers(needed.comparison)
            }
            (Operand::Computed(a), Operand::Computed(b)) if (self.left, a) == (b, needed.left) => {
                covers(needed.comparison.commuted())
            }
            _ => false,
        }
    }
}

/// Whether `a` is to `b` as `x !~ y` is to `x ~ y`. NOT LIKE is `!~~`.
fn negates(a: &Expr, b: &Expr) -> bool {
    let (ExprKind::Call { function: a, args: a_args }, ExprKind::Call { function: b, args: b_args }) =
        (&a.kind, &b.kind)
    else {
        return false;
    };
    let positive = a.operator.and_then(|symbol| symbol.strip_prefix('!')).filter(|symbol| symbol.starts_with('~'));
    positive.is_some() && positive == b.operator && a_args == b_args
}

/// Whether an atom cannot hold when `subject` is NULL, so that it implies `subject IS NOT NULL`.
fn rules_out_null(test: &Formula, subject: &Expr) -> bool {
    match *test {
        Formula::Compare(Compare { left, right, .. }) => {
            is_strict_in(left, subject) || matches!(right, Operand::Computed(right) if is_strict_in(right, subject))
        }
        Formula::Is(Expr { kind: ExprKind::Quantified { operator, quantifier, left, array }, .. }, truth) => {
            // ALL is true, and ANY false, of an empty array whatever is on the left.
            let needs_an_item = (*quantifier == Quantifier::Any) == truth;
            let has_an_item = matches!(array.as_const(), Some(Value::Array(array)) if !array.items.is_empty());
            (operator.strict && (needs_an_item || has_an_item) && is_strict_in(left, subject))
                || is_strict_in(array, subject)
        }
        // PostgreSQL draws no conclusion from `NOT column`, and ON CONFLICT is to find the same indexes.
        Formula::Is(expr, truth) => (truth || expr.as_column().is_none()) && is_strict_in(expr, subject),
        Formula::And(_) | Formula::Or(_) => false,
    }
}

/// Whether `expr` is NULL wherever `subject` is.
fn is_strict_in(expr: &Expr, subject: &Expr) -> bool {
    if expr.strip_relabel() == subject.strip_relabel() {
        return true;
    } else if base::stack::check().is_err() {
        return false;
    }
    match &expr.strip_relabel().kind {
        ExprKind::Call { function, args } => function.strict && args.iter().any(|arg| is_strict_in(arg, subject)),
        ExprKind::CastViaText(value)
        | ExprKind::ApplyTypmod { value, .. }
        | ExprKind::CastArray { array: value, .. } => is_strict_in(value, subject),
        _ => false,
    }
}
