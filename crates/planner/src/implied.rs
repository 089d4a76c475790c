//! Conditions that follow from others, in a form that an index, an estimate or a join can use.

use base::Result;
use functions::{CastMethod, Comparison};
use ir::{Expr, ExprKind};
use types::{Interval, Order, Type, Value, oid};

use crate::analyze::{ColumnSet, has_subquery, is_volatile, reads};
use crate::call;

/// A larger class would add more conditions than choosing among them is worth.
const MAX_CLASS: usize = 10;

/// If every arm of an OR has parts whose columns satisfy `is_own`, the OR of those parts.
pub fn by_or(condition: &Expr, is_own: &dyn Fn(&ColumnSet) -> bool) -> Result<Option<Expr>> {
    let ExprKind::Or(arms) = &condition.kind else { return Ok(None) };
    let own_parts = |arm: &Expr| {
        Expr::conjunction(arm.conjuncts().filter(|part| reads(part).is_ok_and(|read| is_own(&read))).cloned().collect())
    };
    let implied =
        arms.iter().map(own_parts).collect::<Option<_>>().map(|arms| Expr::new(ExprKind::Or(arms), condition.ty));
    Ok(if has_subquery(condition)? { None } else { implied })
}

/// The result of an arm `WHEN (a = x) IS NOT TRUE THEN a > x`, or the same with `<`. A comparison of rows starts so.
pub fn by_first_arm((when, then): &(Expr, Expr)) -> Option<(Comparison, &Expr, &Expr)> {
    let ExprKind::Not(test) = &when.kind else { return None };
    let ExprKind::IsBool(equality, true) = &test.kind else { return None };
    let found @ (Comparison::Lt | Comparison::Gt, subject, value) = then.comparison()? else { return None };
    (equality.comparison()? == (Comparison::Eq, subject, value)).then_some(found)
}

/// The date or timestamp under a cast to a finer type.
pub fn widened(expr: &Expr) -> Option<&Expr> {
    let ExprKind::Call { function, args } = &expr.kind else { return None };
    let is_widening = |from: &Expr| {
        matches!(
            (from.ty.oid, expr.ty.oid),
            (oid::DATE, oid::TIMESTAMP | oid::TIMESTAMPTZ) | (oid::TIMESTAMP, oid::TIMESTAMPTZ)
        )
    };
    args.first().filter(|from| function.cast.is_some() && is_widening(from))
}

pub fn cast(value: Expr, to: Type) -> Expr {
    match functions::cast(value.ty, to).map(|cast| cast.method) {
        Some(CastMethod::Function(function)) => {
            Expr::new(ExprKind::Call { function, args: vec![value] }, to.without_typmod())
        }
        _ => value,
    }
}

/// An inclusive bound in the type `narrow` that takes in whatever, once [`widened`], lies within `bound`.
pub fn narrowed(bound: &Expr, narrow: Type, is_lower: bool) -> Expr {
    if bound.ty.oid != oid::TIMESTAMPTZ {
        return cast(bound.clone(), narrow);
    }
    // Near a change of the zone's offset, a local time may be read with the offset from either side of it.
    let shifted = |hours: i64| {
        let span =
            Expr::constant(Interval { months: 0, days: 0, micros: hours * 3_600_000_000 }.into(), Type::INTERVAL);
        let local = cast(call("+", vec![bound.clone(), span.clone()]), Type::TIMESTAMP);
        call("-", vec![local, span])
    };
    let args = [-48, 0, 48].map(shifted).into();
    cast(Expr::new(ExprKind::MinMax { greatest: !is_lower, args }, Type::TIMESTAMP), narrow)
}

/// Columns that equalities make equal, each from another source.
pub struct Class {
    pub members: Vec<Expr>,
    /// One of those equalities.
    model: Expr,
}

impl Class {
    pub fn equate(&self, a: &Expr, b: &Expr) -> Expr {
        let mut equality = self.model.clone();
        if let ExprKind::Call { args, .. } = &mut equality.kind {
            *args = vec![a.clone(), b.clone()];
        }
        equality
    }

    pub fn has(&self, condition: &Expr) -> bool {
        matches!(condition.comparison(), Some((Comparison::Eq, a, b)) if self.members.contains(a) && self.members.contains(b))
    }

    /// The equalities between its members that are not among `conditions`.
    pub fn missing(&self, conditions: &[Expr]) -> Vec<Expr> {
        let stated: Vec<_> =
            conditions.iter().filter(|condition| self.has(condition)).filter_map(Expr::comparison).collect();
        let pairs = self.members.iter().enumerate().flat_map(|(at, a)| self.members[..at].iter().map(move |b| (a, b)));
        let is_stated = |&(a, b): &(&Expr, &Expr)| stated.iter().any(|&(_, x, y)| (x, y) == (a, b) || (y, x) == (a, b));
        pairs.filter(|pair| !is_stated(pair)).map(|(a, b)| self.equate(a, b)).collect()
    }

    /// What one of the `conditions` equates a member with, if that reads none of the `local` columns.
    pub fn value<'a>(&self, conditions: &'a [Expr], local: &dyn Fn(&ColumnSet) -> bool) -> Option<&'a Expr> {
        let equalities =
            conditions.iter().filter_map(Expr::comparison).filter(|(comparison, ..)| *comparison == Comparison::Eq);
        let mut values =
            equalities.flat_map(|(_, a, b)| [(a, b), (b, a)]).filter(|(member, _)| self.members.contains(member));
        values
            .find(|(_, value)| reads(value).is_ok_and(|read| !local(&read)) && is_volatile(value) == Ok(false))
            .map(|(_, value)| value)
    }
}

/// `source_of` says which source a column is of, if it may be in a class.
pub fn classes(conditions: &[Expr], source_of: &dyn Fn(&Expr) -> Option<usize>) -> Vec<Class> {
    let mut classes: Vec<Class> = Vec::new();
    for condition in conditions {
        let Some((Comparison::Eq, a, b)) = condition.comparison() else { continue };
        if source_of(a).zip(source_of(b)).is_none_or(|(a, b)| a == b) {
            continue;
        }
        let joined = classes.extract_if(.., |class| class.members.contains(a) || class.members.contains(b));
        let mut members: Vec<_> = joined.flat_map(|class| class.members).chain([a.clone(), b.clone()]).collect();
        members.sort_by_key(|member| (source_of(member), member.as_column()));
        members.dedup();
        classes.push(Class { members, model: condition.clone() });
    }
    let is_plain = |class: &Class| class.members.windows(2).all(|pair| source_of(&pair[0]) != source_of(&pair[1]));
    classes.retain(|class| class.members.len() <= MAX_CLASS && is_plain(class));
    classes
}

functions::unlisted! {
    /// The least text that matches a LIKE pattern, or less.
    PREFIX_START = { immutable "prefix_start" (pattern: TEXT) -> TEXT { prefix(pattern) } }
    /// The one text that a regular expression matches, or else the empty text, which as a catalog's key finds every row.
    ONLY_WORD = { immutable "only_word" (pattern: TEXT) -> TEXT { only_word(pattern).unwrap_or_default() } }
    /// The least text past all that start with the pattern's prefix.
    PREFIX_END = { immutable "prefix_end" (pattern: TEXT) -> TEXT { past(prefix(pattern)) } }
}

fn prefix(pattern: &str) -> &str {
    &pattern[..pattern.find(['%', '_', '\\']).unwrap_or(pattern.len())]
}

fn past(prefix: &str) -> Option<String> {
    let (at, last) = prefix.char_indices().next_back()?;
    Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?))
}

pub fn has_prefix(pattern: &Value) -> bool {
    matches!(pattern, Value::Text(pattern) if past(prefix(pattern)).is_some())
}

/// The text and the pattern of a LIKE, if such texts sort by code point.
pub fn like(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let ExprKind::Call { function, args } = &condition.kind else { return None };
    (function.operator == Some("~~") && args[0].ty.def().order() == Order::Text).then(|| (&args[0], &args[1]))
}

fn only_word(pattern: &str) -> Option<&str> {
    let inner = pattern.strip_prefix('^')?.strip_suffix('$')?;
    let word = inner.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(inner);
    word.chars().all(|it| it.is_alphanumeric() || it == '_').then_some(word)
}

/// The key for a catalog's name column, if the condition matches it against a regular expression that may be one word.
pub fn only_match(condition: &Expr, column: ir::ColumnId) -> Option<Expr> {
    let ExprKind::Call { function, args } = &condition.kind else { return None };
    let ([text, pattern], Some("~")) = (&args[..], function.operator) else { return None };
    let may_be_word = match &pattern.strip_relabel().kind {
        ExprKind::Const(Value::Text(known)) => only_word(known).is_some(),
        kind => matches!(kind, ExprKind::Param(_)),
    };
    (may_be_word && text.strip_relabel().as_column() == Some(column))
        .then(|| Expr::new(ExprKind::Call { function: ONLY_WORD, args: vec![pattern.clone()] }, Type::TEXT))
}

/// The lower bound and the exclusive upper one of what matches a pattern that [`has_prefix`].
pub fn by_prefix(pattern: &Expr) -> [Expr; 2] {
    [PREFIX_START, PREFIX_END]
        .map(|function| Expr::new(ExprKind::Call { function, args: vec![pattern.clone()] }, Type::TEXT))
}
