//! What conditions say of a table's columns and expressions, in the terms that an ordered index can search by.

use std::cmp::Ordering::{Equal, Greater, Less};

use base::Result;
use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier, TableRef};

use super::index::is_same_key;
use crate::analyze::{columns_of, comparison_of, is_volatile, reads};
use crate::column_set::ColumnSet;
use crate::implied;
use crate::plan::{KeyBound, KeyMatch, KeySearch};
use crate::variants::Fact;

/// Each combination of the values of several lists is a search, and most of very many would find nothing.
const MAX_COMBINATIONS: f64 = 10_000.0;

/// What one condition says about one expression.
pub enum Restriction<'a> {
    Match(KeyMatch),
    Bound {
        lower: bool,
        bound: KeyBound,
        /// Unless the condition must still be tested.
        is_exact: bool,
        /// For a comparison of rows, its later fields: each subject with its value.
        rest: Vec<(&'a Expr, &'a Expr)>,
    },
    NotNull,
}

pub struct Usable<'a> {
    pub subject: &'a Expr,
    /// Its position among the conditions.
    pub condition: usize,
    pub restriction: Restriction<'a>,
}

/// The positions of the conditions that narrow a scan, each with whether the scan makes testing it needless.
pub type Used = Vec<(usize, bool)>;

fn bound<'a>(lower: bool, value: Expr, inclusive: bool, is_exact: bool) -> Restriction<'a> {
    Restriction::Bound { lower, bound: KeyBound { value, inclusive, rest: Vec::new() }, is_exact, rest: Vec::new() }
}

fn equal<'a>(value: Expr) -> Restriction<'a> {
    Restriction::Match(KeyMatch::Equal(value))
}

pub fn restrictions<'a>(table: &TableRef, conditions: &'a [Expr], facts: &[Fact]) -> Result<Vec<Usable<'a>>> {
    let reader = Reader { own: columns_of(table).collect(), facts };
    let mut usable = Vec::new();
    for (condition, expr) in conditions.iter().enumerate() {
        reader.read(expr, &mut |subject, restriction| usable.push(Usable { subject, condition, restriction }))?;
    }
    Ok(usable)
}

struct Reader<'f> {
    own: ColumnSet,
    facts: &'f [Fact],
}

type Found<'f, 'a> = &'f mut dyn FnMut(&'a Expr, Restriction<'a>);

impl Reader<'_> {
    /// Whether it can be computed before the scan starts.
    fn is_known(&self, value: &Expr) -> Result<bool> {
        Ok(reads(value)?.is_disjoint(&self.own) && !is_volatile(value)?)
    }

    fn read<'a>(&self, condition: &'a Expr, found: Found<'_, 'a>) -> Result<()> {
        base::stack::check()?;
        match &condition.kind {
            ExprKind::IsNull(operand) => found(operand, Restriction::Match(KeyMatch::Null)),
            ExprKind::IsBool(operand, value) => found(operand, equal(Expr::bool(*value))),
            ExprKind::Column(_) => found(condition, equal(Expr::bool(true))),
            ExprKind::Not(negated) => match &negated.kind {
                ExprKind::IsNull(operand) => found(operand, Restriction::NotNull),
                ExprKind::IsDistinct { equals, args } if comparison_of(equals) == Some(Comparison::Eq) => {
                    for (subject, value) in [(&args[0], &args[1]), (&args[1], &args[0])] {
                        if self.is_known(value)? && !self.is_known(subject)? {
                            found(subject, Restriction::Match(KeyMatch::NotDistinct(value.clone())));
                        }
                    }
                }
                _ => found(negated, equal(Expr::bool(false))),
            },
            ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }
                if comparison_of(operator) == Some(Comparison::Eq) && self.is_known(array)? =>
            {
                found(left, Restriction::Match(KeyMatch::AnyOf((**array).clone())));
            }
            ExprKind::Or(arms) => self.read_disjunction(arms, found)?,
            ExprKind::Case { arms, otherwise } => self.read_row_comparison(arms, otherwise, found)?,
            _ if let Some(pattern) = implied::Pattern::of(condition) => {
                let is_given = |number| self.facts.contains(&Fact::HasPrefix(number, pattern.syntax));
                if matches!(pattern.pattern.strip_relabel().kind, ExprKind::Param(number) if is_given(number))
                    || pattern.pattern.as_const().is_some_and(|value| pattern.syntax.has_prefix(value))
                {
                    let [lower, upper] = pattern.bounds();
                    found(pattern.text, bound(true, lower, true, false));
                    found(pattern.text, bound(false, upper, false, false));
                }
            }
            _ => self.read_comparison(condition, found)?,
        }
        Ok(())
    }

    fn read_comparison<'a>(&self, condition: &'a Expr, found: Found<'_, 'a>) -> Result<()> {
        let Some((comparison, left, right)) = condition.comparison() else { return Ok(()) };
        for (subject, value, comparison) in [(left, right, comparison), (right, left, comparison.commuted())] {
            if comparison == Comparison::Ne || self.is_known(subject)? || !self.is_known(value)? {
                continue;
            }
            for lower in
                [true, false].into_iter().filter(|&lower| !comparison.holds(if lower { Less } else { Greater }))
            {
                if let Some(narrow) = implied::widened(subject) {
                    found(narrow, bound(lower, implied::narrowed(value, narrow.ty, lower), true, false));
                }
                if comparison != Comparison::Eq {
                    found(subject, bound(lower, value.clone(), comparison.holds(Equal), true));
                }
            }
            if comparison == Comparison::Eq {
                found(subject, equal(value.clone()));
            }
        }
        Ok(())
    }

    /// `(a, b) > (x, y)` is bound as `CASE WHEN (a = x) IS NOT TRUE THEN a > x ELSE b > y END`.
    fn read_row_comparison<'a>(&self, arms: &'a [(Expr, Expr)], last: &'a Expr, found: Found<'_, 'a>) -> Result<()> {
        let Some((direction, ..)) = implied::by_first_arm(&arms[0]) else { return Ok(()) };
        let is_alike = |&(comparison, ..): &(Comparison, &Expr, &Expr)| {
            comparison.holds(Less) == direction.holds(Less) && comparison.holds(Greater) == direction.holds(Greater)
        };
        let fields = arms.iter().map(implied::by_first_arm).chain([last.comparison()]);
        let fields = Vec::from_iter(fields.map_while(|field| field.filter(is_alike)));
        for is_commuted in [false, true] {
            let mut pairs = Vec::new();
            for &(_, left, right) in &fields {
                let (subject, value) = if is_commuted { (right, left) } else { (left, right) };
                if self.is_known(subject)? || !self.is_known(value)? {
                    break;
                }
                pairs.push((subject, value));
            }
            if let Some((&(subject, value), rest)) = pairs.split_first() {
                let (lower, rest) = ((direction == Comparison::Gt) != is_commuted, rest.to_vec());
                let bound = KeyBound { value: value.clone(), inclusive: true, rest: Vec::new() };
                found(subject, Restriction::Bound { lower, bound, is_exact: false, rest });
            }
        }
        Ok(())
    }

    /// If every arm bounds a subject on one side, so does the OR: `a < x OR (a = y AND b < z)` has `a <= greatest(x, y)`.
    /// GREATEST passes over a NULL, whose arm is never true.
    fn read_disjunction<'a>(&self, arms: &'a [Expr], found: Found<'_, 'a>) -> Result<()> {
        let mut bounds: Vec<(&Expr, bool, Vec<Expr>)> = Vec::new();
        for (number, arm) in arms.iter().enumerate() {
            for (comparison, subject, value) in arm.conjuncts().filter_map(Expr::comparison) {
                let is_simple =
                    matches!(value.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_));
                if !is_simple || !self.is_known(value)? || self.is_known(subject)? {
                    continue;
                }
                for lower in
                    [true, false].into_iter().filter(|&lower| !comparison.holds(if lower { Less } else { Greater }))
                {
                    match bounds.iter_mut().find(|(own, side, _)| *own == subject && *side == lower) {
                        Some((.., values)) if values.len() == number && values[0].ty == value.ty => {
                            values.push(value.clone())
                        }
                        None if number == 0 => bounds.push((subject, lower, vec![value.clone()])),
                        _ => {}
                    }
                }
            }
        }
        bounds.retain(|(subject, _, values)| {
            values.len() == arms.len() && crate::analyze::same_key_form(subject.ty, values[0].ty)
        });
        // With both ends, the arms are points or ranges that are better searched for one by one.
        let is_one_sided = |subject: &Expr| bounds.iter().filter(|(own, ..)| *own == subject).count() == 1;
        for (subject, lower, values) in bounds.iter().filter(|(subject, ..)| is_one_sided(subject)) {
            let widest = Expr::new(ExprKind::MinMax { greatest: !lower, args: values.clone() }, values[0].ty);
            found(subject, bound(*lower, widest, true, false));
        }
        Ok(())
    }
}

/// What the restrictions say of some keys, and the conditions that say it. `continues` tells, for the position of a key,
/// whether it is stored in the direction of the one before, so that a bound can go on to it.
pub fn key_search(keys: &[Expr], usable: &[Usable<'_>], continues: &dyn Fn(usize) -> bool) -> (KeySearch, Used) {
    let (mut search, mut used, mut combinations) = (KeySearch::default(), Vec::new(), 1.0);
    for (position, key) in keys.iter().enumerate() {
        let on_key = || usable.iter().filter(|usable| is_same_key(key, usable.subject));
        let matches = on_key().filter_map(|usable| match &usable.restriction {
            Restriction::Match(key_match) => Some((usable.condition, key_match)),
            _ => None,
        });
        if let Some((condition, key_match)) = matches.min_by(|a, b| a.1.choices().total_cmp(&b.1.choices())) {
            if combinations > 1.0 && combinations * key_match.choices() > MAX_COMBINATIONS {
                break;
            }
            combinations *= key_match.choices();
            search.prefix.push(key_match.clone());
            used.push((condition, true));
            continue;
        }
        for usable in on_key() {
            let range = search.range.get_or_insert_default();
            let Restriction::Bound { lower, bound, is_exact, rest } = &usable.restriction else {
                used.push((usable.condition, true));
                continue;
            };
            if let end @ None = if *lower { &mut range.lower } else { &mut range.upper } {
                let later = (position + 1..keys.len()).zip(rest);
                let later = later.take_while(|&(at, (subject, _))| continues(at) && is_same_key(&keys[at], subject));
                *end = Some(KeyBound { rest: later.map(|(_, &(_, value))| value.clone()).collect(), ..bound.clone() });
                used.push((usable.condition, *is_exact));
            }
        }
        break;
    }
    (search, used)
}

/// For partitions and block ranges, which cannot look for a value that may turn out to be NULL.
pub fn plain_search(keys: &[Expr], mut usable: Vec<Usable<'_>>) -> (KeySearch, Used) {
    usable.retain(|usable| !matches!(usable.restriction, Restriction::Match(KeyMatch::NotDistinct(_))));
    key_search(keys, &usable, &|_| false)
}

impl KeyMatch {
    /// How many values it stands for.
    pub(crate) fn choices(&self) -> f64 {
        if let KeyMatch::AnyOf(array) = self { crate::cost::array_length(array).max(1.0) } else { 1.0 }
    }
}

impl KeySearch {
    /// What is computed before it starts: the prefix's values, then those of the lower and of the upper bound.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        let matched = self.prefix.iter().filter_map(|key_match| match key_match {
            KeyMatch::Null => None,
            KeyMatch::Equal(value) | KeyMatch::NotDistinct(value) | KeyMatch::AnyOf(value) => Some(value),
        });
        let bounds = self.range.iter().flat_map(|range| range.lower.iter().chain(&range.upper));
        matched.chain(bounds.flat_map(|bound| std::iter::once(&bound.value).chain(&bound.rest)))
    }
}
