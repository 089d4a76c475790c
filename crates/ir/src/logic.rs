//! Proves that one condition implies another. The planner asks before it reads a partial index, and ON CONFLICT before it
//! takes one as an arbiter.
//!
//! Both conditions are brought into negation normal form, with IN lists spelled out: `NOT (a < 1 OR b IN (2, 3))` becomes
//! `a >= 1 AND b <> 2 AND b <> 3`. The proof then takes the ANDs and ORs apart, and compares the tests at the leaves.
//! It is sound and incomplete: "no" only means that no proof was found. Constants must have been folded.

use std::cmp::Ordering;

use functions::{Comparison, Intrinsic};
use types::{Order, Value};

use crate::{Expr, ExprKind, Quantifier};

/// A longer IN list is one opaque test, since two lists are compared item by item.
const MAX_LIST_ITEMS: usize = 100;
/// A proof gives up after so many steps. Deep alternations of AND and OR would take exponentially many.
const MAX_STEPS: usize = 200_000;

/// Whether `needed` is true for every row for which all of `known` are.
pub fn implies(known: &[Expr], needed: &Expr) -> bool {
    let known = Formula::All(known.iter().map(|condition| Formula::of(condition, true)).collect());
    Prover { steps_left: MAX_STEPS }.proves(&known, &Formula::of(needed, true))
}

impl Expr {
    /// Its sides, if it is a comparison that their key forms decide.
    pub fn comparison(&self) -> Option<(Comparison, &Expr, &Expr)> {
        let ExprKind::Call { function, args } = &self.kind else { return None };
        let Some(Intrinsic::Compare(comparison, _)) = function.intrinsic else { return None };
        Some((comparison, args.first()?, args.get(1)?))
    }
}

enum Formula<'a> {
    All(Vec<Formula<'a>>),
    Any(Vec<Formula<'a>>),
    Compare(Compare<'a>),
    /// The expression has this truth value, and so is not NULL.
    Is(&'a Expr, bool),
}

/// A constant is always on the right.
#[derive(Clone, Copy)]
struct Compare<'a> {
    left: &'a Expr,
    comparison: Comparison,
    right: Side<'a>,
    order: Order,
}

#[derive(Clone, Copy, PartialEq)]
enum Side<'a> {
    Constant(&'a Value),
    Computed(&'a Expr),
}

impl<'a> Side<'a> {
    fn of(expr: &'a Expr) -> Side<'a> {
        let expr = compared_value(expr);
        expr.as_const().map_or(Side::Computed(expr), Side::Constant)
    }
}

impl<'a> Formula<'a> {
    /// Says that `expr` has the value `truth`.
    fn of(expr: &'a Expr, truth: bool) -> Formula<'a> {
        if base::stack::check().is_err() {
            return Formula::Is(expr, truth);
        }
        let each = |parts: &'a [Expr]| parts.iter().map(|part| Formula::of(part, truth)).collect();
        match &expr.kind {
            &ExprKind::Const(Value::Bool(value)) if value == truth => Formula::All(Vec::new()),
            ExprKind::Not(inner) => Formula::of(inner, !truth),
            ExprKind::And(parts) => Formula::join(truth, each(parts)),
            ExprKind::Or(parts) => Formula::join(!truth, each(parts)),
            ExprKind::Call { function, args }
                if let (Some(Intrinsic::Compare(comparison, order)), [left, right]) =
                    (function.intrinsic, &args[..]) =>
            {
                match left.as_const() {
                    Some(constant) => {
                        Formula::compare(right, comparison.commuted(), Side::Constant(constant), order, truth)
                    }
                    None => Formula::compare(left, comparison, Side::of(right), order, truth),
                }
            }
            ExprKind::Quantified { operator, quantifier, left, array }
                if let Some(Intrinsic::Compare(comparison, order)) = operator.intrinsic
                    && let Some(items) = list_items(array) =>
            {
                let tests = items.into_iter().map(|item| Formula::compare(left, comparison, item, order, truth));
                Formula::join((*quantifier == Quantifier::All) == truth, tests.collect())
            }
            _ => Formula::Is(expr, truth),
        }
    }

    fn join(all: bool, parts: Vec<Formula<'a>>) -> Formula<'a> {
        if all { Formula::All(parts) } else { Formula::Any(parts) }
    }

    fn compare(left: &'a Expr, comparison: Comparison, right: Side<'a>, order: Order, truth: bool) -> Formula<'a> {
        let comparison = if truth { comparison } else { negated(comparison) };
        match (comparison, right) {
            (Comparison::Eq, Side::Constant(&Value::Bool(value))) => Formula::of(left, value),
            (Comparison::Ne, Side::Constant(&Value::Bool(value))) => Formula::of(left, !value),
            _ => Formula::Compare(Compare { left: compared_value(left), comparison, right, order }),
        }
    }
}

/// A side of a comparison, without the casts and collations that leave its value as it is. The comparison has its own order.
fn compared_value(mut side: &Expr) -> &Expr {
    while let ExprKind::Call { function, args } = &side.unlabelled().kind
        && std::ptr::eq(*function, functions::COLLATE)
    {
        side = &args[0];
    }
    side.unlabelled()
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

/// The items of a short array that is written out.
fn list_items(array: &Expr) -> Option<Vec<Side<'_>>> {
    match &array.unlabelled().kind {
        ExprKind::Const(Value::Array(array)) if array.items.len() <= MAX_LIST_ITEMS => {
            Some(array.items.iter().map(Side::Constant).collect())
        }
        ExprKind::Array(items) if items.len() <= MAX_LIST_ITEMS && !items.iter().any(|item| item.ty.is_array()) => {
            Some(items.iter().map(Side::of).collect())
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
            (_, Formula::All(parts)) => parts.iter().all(|part| self.proves(known, part)),
            (Formula::Any(cases), _) => cases.iter().all(|case| self.proves(case, needed)),
            (Formula::All(facts), Formula::Any(choices)) => {
                facts.iter().any(|fact| self.proves(fact, needed))
                    || choices.iter().any(|choice| self.proves(known, choice))
            }
            (Formula::All(facts), _) => facts.iter().any(|fact| self.proves(fact, needed)),
            (_, Formula::Any(choices)) => choices.iter().any(|choice| self.proves(known, choice)),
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
        if self.order != needed.order {
            return false;
        }
        match (self.right, needed.right) {
            (Side::Constant(a), Side::Constant(b)) if self.left == needed.left => {
                // A comparison with NULL is never true, so it implies anything, and nothing else implies it.
                if a.is_null() || b.is_null() {
                    return a.is_null();
                }
                match self.order.compare(a, b) {
                    Ordering::Equal => covers(needed.comparison),
                    // With a < b, a value up to `a` is below `b`, and one above `a` may lie anywhere.
                    side => !self.comparison.holds(side.reverse()) && needed.comparison.holds(side),
                }
            }
            (Side::Computed(a), Side::Computed(b)) if (self.left, a) == (needed.left, b) => covers(needed.comparison),
            (Side::Computed(a), Side::Computed(b)) if (self.left, a) == (b, needed.left) => {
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

/// Whether a test fails wherever `subject` is NULL.
fn rules_out_null(test: &Formula, subject: &Expr) -> bool {
    match *test {
        Formula::Compare(Compare { left, right, .. }) => {
            is_strict_in(left, subject) || matches!(right, Side::Computed(right) if is_strict_in(right, subject))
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
        Formula::All(_) | Formula::Any(_) => false,
    }
}

/// Whether `expr` is NULL wherever `subject` is.
fn is_strict_in(expr: &Expr, subject: &Expr) -> bool {
    if expr.unlabelled() == subject.unlabelled() {
        return true;
    } else if base::stack::check().is_err() {
        return false;
    }
    match &expr.unlabelled().kind {
        ExprKind::Call { function, args } => function.strict && args.iter().any(|arg| is_strict_in(arg, subject)),
        ExprKind::CastViaText(value) | ExprKind::Fit { value, .. } | ExprKind::CastArray { array: value, .. } => {
            is_strict_in(value, subject)
        }
        _ => false,
    }
}
