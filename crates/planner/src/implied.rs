//! Conditions that follow from others, in a form that an index, an estimate or a join can use.

use functions::{CastMethod, Comparison};
use ir::{Expr, ExprKind};
use types::datetime::{DAY, JULIAN_EPOCH_DAYS};
use types::{Interval, Order, Type, Value, oid};

use crate::call;

/// A larger class would add more conditions than choosing among them is worth.
const MAX_CLASS: usize = 10;
/// Counted from 2000, a little before the last timestamp.
const LAST_SAFE_DAY: i64 = 106_000_000;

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
    let widest = Expr::new(ExprKind::MinMax { greatest: !is_lower, args }, Type::TIMESTAMP);
    // Near the ends of time that could overflow, and the scan has no bound.
    let [first, last] =
        [-JULIAN_EPOCH_DAYS + 10, LAST_SAFE_DAY].map(|day| Expr::constant(Value::Int(day * DAY), bound.ty));
    let is_ordinary = vec![call(">", vec![bound.clone(), first]), call("<", vec![bound.clone(), last])];
    let infinity = Expr::constant(Value::Int(if is_lower { i64::MIN } else { i64::MAX }), Type::TIMESTAMP);
    let arms = vec![(Expr::new(ExprKind::And(is_ordinary), Type::BOOL), widest)];
    cast(Expr::new(ExprKind::Case { arms, otherwise: Box::new(infinity) }, Type::TIMESTAMP), narrow)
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
    /// What all texts that match a pattern start with.
    LIKE_PREFIX = { immutable "like_prefix" (pattern: TEXT) -> TEXT { Syntax::Like.prefix(pattern) } }
    REGEX_PREFIX = { immutable "regex_prefix" (pattern: TEXT) -> TEXT { Syntax::Regex.prefix(pattern) } }
    /// The one text that a regular expression matches, or else the empty text, which as a catalog's key finds every row.
    ONLY_WORD = { immutable "only_word" (pattern: TEXT) -> TEXT { only_word(pattern).unwrap_or_default() } }
    /// The least text past all that start with the prefix.
    PREFIX_END = { immutable "prefix_end" (prefix: TEXT) -> TEXT { past(prefix) } }
}

/// A condition that matches a text against a pattern, if such texts sort by code point.
pub struct Pattern<'a> {
    pub text: &'a Expr,
    pub pattern: &'a Expr,
    pub syntax: Syntax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Like,
    Regex,
    /// The pattern is itself a prefix, as in `starts_with`.
    Prefix,
}

impl Pattern<'_> {
    pub fn of(condition: &Expr) -> Option<Pattern<'_>> {
        let ExprKind::Call { function, args } = &condition.kind else { return None };
        let ([text, pattern], true) = (&args[..], function.is_builtin()) else { return None };
        let syntax = match (function.operator, function.name) {
            (Some("~~"), _) => Syntax::Like,
            (Some("~"), _) => Syntax::Regex,
            (Some("^@"), _) | (_, "starts_with") => Syntax::Prefix,
            _ => return None,
        };
        (text.ty.def().order() == Order::Text && pattern.ty.oid == oid::TEXT).then_some(Pattern {
            text,
            pattern,
            syntax,
        })
    }

    /// The lower bound and the exclusive upper one of what matches, if the pattern [has a prefix](Syntax::has_prefix).
    pub fn bounds(&self) -> [Expr; 2] {
        let apply = |function, arg: &Expr| Expr::new(ExprKind::Call { function, args: vec![arg.clone()] }, Type::TEXT);
        let prefix = match self.syntax {
            Syntax::Like => apply(LIKE_PREFIX, self.pattern),
            Syntax::Regex => apply(REGEX_PREFIX, self.pattern),
            Syntax::Prefix => self.pattern.clone(),
        };
        let end = apply(PREFIX_END, &prefix);
        [prefix, end]
    }
}

impl Syntax {
    pub fn has_prefix(self, pattern: &Value) -> bool {
        matches!(pattern, Value::Text(pattern) if past(&self.prefix(pattern)).is_some())
    }

    fn prefix(self, pattern: &str) -> String {
        match self {
            Syntax::Like => literal_start(pattern, "%_", |_| true).0,
            // An alternative may start otherwise, and a quantifier may take the last character back.
            Syntax::Regex => {
                let Some(rest) = pattern.strip_prefix('^').filter(|_| !pattern.contains('|')) else {
                    return String::new();
                };
                let (mut prefix, next) = literal_start(rest, "^$.[](){}*+?", |escaped| escaped.is_ascii_punctuation());
                if matches!(next, Some('*' | '?' | '{' | '(')) {
                    prefix.pop();
                }
                prefix
            }
            Syntax::Prefix => pattern.to_owned(),
        }
    }
}

/// The characters before the first `special` one, and that one. After a backslash, one that `is_literal` stands for itself.
fn literal_start(pattern: &str, special: &str, is_literal: fn(char) -> bool) -> (String, Option<char>) {
    let (mut literal, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match next {
            '\\' if let Some(escaped) = rest.next().filter(|&escaped| is_literal(escaped)) => literal.push(escaped),
            _ if next == '\\' || special.contains(next) => return (literal, Some(next)),
            _ => literal.push(next),
        }
    }
    (literal, None)
}

fn past(prefix: &str) -> Option<String> {
    let (at, last) = prefix.char_indices().next_back()?;
    Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?))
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
