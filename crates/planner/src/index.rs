//! Works out what each index of a table can do for some conditions and an order.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;

use base::Result;
use catalog::{Index, IndexLayout};
use functions::Comparison;
use ir::{Expr, ExprKind, IndexExprs, Quantifier, SortKey, SortOrder, TableRef};

use crate::analyze::{ColumnSet, columns_of, comparison_of, is_volatile, reads, same_key_form};
use crate::plan::{IndexAccess, IndexUse, KeyBound, KeyMatch, KeyRange, KeySearch, Node, Op, Scan};
use crate::variants::Fact;
use crate::{Planner, cost, implied};

/// What one condition says about one expression.
pub enum Restriction {
    Match(KeyMatch),
    /// `is_exact` unless the condition must still be tested.
    Bound {
        lower: bool,
        bound: KeyBound,
        is_exact: bool,
    },
    NotNull,
}

pub struct Usable<'a> {
    pub subject: &'a Expr,
    /// Its position among the conditions.
    condition: usize,
    pub restriction: Restriction,
}

/// The positions of the conditions that narrow a scan, each with whether the scan makes testing it needless.
type Used = Vec<(usize, bool)>;

pub struct Candidate {
    pub access: IndexAccess,
    used: Used,
    /// If each finds at most one row.
    pub unique_look_ups: Option<f64>,
    pub is_ordered: bool,
}

impl Candidate {
    pub fn narrows(&self) -> bool {
        !self.used.is_empty()
    }

    pub fn covered<'a>(&self, conditions: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        conditions
            .iter()
            .enumerate()
            .filter(|(at, _)| self.used.iter().any(|(used, _)| used == at))
            .map(|(_, condition)| condition)
    }

    /// `rows` is how many entries it reads.
    pub fn into_node(self, table: &TableRef, conditions: &[Expr], rows: f64) -> Node {
        let Candidate { mut access, used, .. } = self;
        let mut remaining = Vec::new();
        for (number, condition) in conditions.iter().enumerate() {
            if used.contains(&(number, true)) { &mut access.conditions } else { &mut remaining }
                .push(condition.clone());
        }
        let cost = cost::DESCENT + rows * cost::INDEXED_ROW;
        // Other values may have the same hash.
        let rechecked =
            if access.index.layout() == IndexLayout::Hashed { access.conditions.clone() } else { Vec::new() };
        Node::leaf(Op::IndexScan(Scan::new(table.clone()), access), rows, cost)
            .filtered_to(rechecked, 1.0)
            .filtered(remaining)
    }
}

impl Planner<'_> {
    pub(crate) fn index_use(&mut self, index: &Arc<Index>, row: &TableRef) -> Result<IndexUse> {
        let IndexExprs { keys, predicate } = self.host.index_terms(&mut self.columns, index, row)?;
        let terms =
            IndexExprs { keys: self.prepare_all(keys)?, predicate: predicate.map(|it| self.prepare(it)).transpose()? };
        Ok(IndexUse { index: Arc::clone(index), terms })
    }

    /// Whether no two rows have the same values of these expressions.
    pub(crate) fn is_unique_by(&mut self, table: &TableRef, exprs: &[Expr]) -> Result<bool> {
        let has_heirs = table.table_oid.is_some() && !table.table.is_partitioned();
        for index in self.catalog.indexes_of(table.table.oid).filter(|index| index.is_always_unique() && !has_heirs) {
            let IndexExprs { keys, predicate } = self.index_use(index, table)?.terms;
            if predicate.is_none()
                && keys[..index.keys.len()].iter().all(|key| exprs.iter().any(|expr| is_same_key(key, expr)))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The indexes that narrow the scan or give the order.
    pub(crate) fn candidates(
        &mut self,
        table: &TableRef,
        conditions: &[Expr],
        usable: &[Usable<'_>],
        order: &[SortKey],
    ) -> Result<Vec<Candidate>> {
        let (mut candidates, snapshot) = (Vec::new(), self.occasion.snapshot);
        for index in
            self.catalog.indexes_of(table.table.oid).filter(|index| index.is_searchable() && index.built_at <= snapshot)
        {
            let Some((keys, proofs)) = self.applicable(index, table, conditions)? else { continue };
            let mut candidate = match index.layout() {
                IndexLayout::Hashed => candidate(index, keys, table, usable, &[]),
                _ => candidate(index, keys, table, usable, order),
            };
            let is_equality = matches!(candidate.access.search.prefix[..], [KeyMatch::Equal(_) | KeyMatch::AnyOf(_)]);
            if index.layout() == IndexLayout::Hashed && !is_equality {
                continue;
            }
            candidate.used.extend(proofs);
            candidates.extend((candidate.narrows() || candidate.is_ordered).then_some(candidate));
        }
        Ok(candidates)
    }

    /// If the index has all the rows that meet the conditions: its keys, and the conditions that prove that.
    pub(crate) fn applicable(
        &mut self,
        index: &Arc<Index>,
        table: &TableRef,
        conditions: &[Expr],
    ) -> Result<Option<(Vec<Expr>, Used)>> {
        let IndexExprs { mut keys, predicate } = self.index_use(index, table)?.terms;
        keys.truncate(index.keys.len());
        conditions.iter().try_for_each(|condition| self.ask_about(condition, &keys, predicate.as_ref()))?;
        let mut proofs = Used::new();
        for needed in predicate.iter().flat_map(Expr::conjuncts) {
            match conditions.iter().position(|known| ir::implies(std::slice::from_ref(known), needed)) {
                Some(position) => proofs.push((position, conditions[position] == *needed)),
                None if ir::implies(conditions, needed) => {}
                None => return Ok(None),
            }
        }
        Ok(Some((keys, proofs)))
    }

    /// Notes what would have to be true of the arguments for an index to match a part of the condition.
    fn ask_about(&mut self, condition: &Expr, keys: &[Expr], predicate: Option<&Expr>) -> Result<()> {
        let mut facts = Vec::new();
        if let Some((text, Expr { kind: ExprKind::Param(number), .. })) =
            implied::like(condition).map(|(a, b)| (a, b.strip_relabel()))
        {
            facts.extend(keys.iter().any(|key| is_same_key(key, text)).then_some(Fact::HasPrefix(*number)));
        }
        let computed = keys.iter().filter(|key| key.as_column().is_none());
        for term in computed.chain(predicate.into_iter().flat_map(Expr::conjuncts)) {
            condition.walk(&mut |part| {
                let mut needed = Vec::new();
                unify(term, part, &mut needed).map(|matches| facts.extend(needed.into_iter().filter(|_| matches)))
            })?;
        }
        for fact in facts {
            if !self.parts.questions.contains(&fact) {
                self.parts.questions.push(fact);
            }
        }
        Ok(())
    }
}

/// A cast that keeps the value can still change how it is compared, as from `varchar` to `char(n)`.
pub fn is_same_key(key: &Expr, subject: &Expr) -> bool {
    key.strip_relabel() == subject.strip_relabel() && same_key_form(key.ty, subject.ty)
}

/// Whether `expr` would be `term` if the `needed` facts held.
fn unify(term: &Expr, expr: &Expr, needed: &mut Vec<Fact>) -> Result<bool> {
    base::stack::check()?;
    match (&term.strip_relabel().kind, &expr.strip_relabel().kind) {
        (ExprKind::Const(value), &ExprKind::Param(number)) => needed.push(Fact::Equals(number, value.clone())),
        (ExprKind::Call { function: a, args: terms }, ExprKind::Call { function: b, args })
            if a == b && terms.len() == args.len() =>
        {
            return terms.iter().zip(args).try_fold(true, |all, (term, arg)| Ok(all && unify(term, arg, needed)?));
        }
        (a, b) => return Ok(a == b),
    }
    Ok(true)
}

pub fn restrictions<'a>(table: &TableRef, conditions: &'a [Expr], facts: &[Fact]) -> Result<Vec<Usable<'a>>> {
    let own: ColumnSet = columns_of(table).collect();
    let is_known = |value: &Expr| -> Result<bool> { Ok(reads(value)?.is_disjoint(&own) && !is_volatile(value)?) };
    let mut usable = Vec::new();
    for (condition, expr) in conditions.iter().enumerate() {
        let mut found = |subject, restriction| usable.push(Usable { subject, condition, restriction });
        let equal = |value| Restriction::Match(KeyMatch::Equal(value));
        let bound = |lower, value, inclusive, is_exact| Restriction::Bound {
            lower,
            bound: KeyBound { value, inclusive },
            is_exact,
        };
        match &expr.kind {
            ExprKind::IsNull(operand) => found(&**operand, Restriction::Match(KeyMatch::Null)),
            ExprKind::IsBool(operand, value) => found(operand, equal(Expr::bool(*value))),
            ExprKind::Column(_) => found(expr, equal(Expr::bool(true))),
            ExprKind::Not(negated) => match &negated.kind {
                ExprKind::IsNull(operand) => found(operand, Restriction::NotNull),
                _ => found(negated, equal(Expr::bool(false))),
            },
            ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }
                if comparison_of(operator) == Some(Comparison::Eq) && is_known(array)? =>
            {
                found(left, Restriction::Match(KeyMatch::AnyOf((**array).clone())));
            }
            _ if let Some((text, pattern)) = implied::like(expr) => {
                let is_given = matches!(pattern.strip_relabel().kind, ExprKind::Param(number) if facts.contains(&Fact::HasPrefix(number)));
                if is_given || pattern.as_const().is_some_and(implied::has_prefix) {
                    let [lower, upper] = implied::by_prefix(pattern);
                    found(text, bound(true, lower, true, false));
                    found(text, bound(false, upper, false, false));
                }
            }
            ExprKind::Case { arms, .. } => {
                let Some((comparison, subject, value)) = implied::by_first_arm(&arms[0]) else { continue };
                if !is_known(subject)? && is_known(value)? {
                    found(subject, bound(comparison == Comparison::Gt, value.clone(), true, false));
                }
            }
            _ => {
                let Some((comparison, left, right)) = expr.comparison() else { continue };
                for (subject, value, comparison) in [(left, right, comparison), (right, left, comparison.commuted())] {
                    if comparison == Comparison::Ne || is_known(subject)? || !is_known(value)? {
                        continue;
                    }
                    let sides = [true, false]
                        .into_iter()
                        .filter(|&lower| !comparison.holds(if lower { Less } else { Greater }));
                    for lower in sides {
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
            }
        }
    }
    Ok(usable)
}

/// What the restrictions say of some keys, and the conditions that say it, each with whether it is then needless to test.
pub fn key_search(keys: &[Expr], usable: &[Usable<'_>]) -> (KeySearch, Vec<(usize, bool)>) {
    let (mut search, mut used) = (KeySearch::default(), Vec::new());
    for key in keys {
        let on_key = || usable.iter().filter(|usable| is_same_key(key, usable.subject));
        let matches = on_key().filter_map(|usable| match &usable.restriction {
            Restriction::Match(key_match) => Some((usable.condition, key_match)),
            _ => None,
        });
        if let Some((condition, key_match)) = matches.min_by_key(|(_, found)| matches!(found, KeyMatch::AnyOf(_))) {
            search.prefix.push(key_match.clone());
            used.push((condition, true));
            continue;
        }
        for usable in on_key() {
            let range = search.range.get_or_insert_with(KeyRange::default);
            match &usable.restriction {
                Restriction::Bound { lower, bound, is_exact } => {
                    if let end @ None = if *lower { &mut range.lower } else { &mut range.upper } {
                        *end = Some(bound.clone());
                        used.push((usable.condition, *is_exact));
                    }
                }
                _ => used.push((usable.condition, true)),
            }
        }
        break;
    }
    (search, used)
}

fn candidate(
    index: &Arc<Index>,
    keys: Vec<Expr>,
    table: &TableRef,
    usable: &[Usable<'_>],
    order: &[SortKey],
) -> Candidate {
    let (search, used) = key_search(&keys, usable);
    let prefix = &search.prefix;
    let choices = |key_match: &KeyMatch| {
        if let KeyMatch::AnyOf(array) = key_match { cost::array_length(array).max(1.0) } else { 1.0 }
    };
    let look_ups = prefix.iter().map(choices).product();
    let unique = index.is_always_unique()
        && prefix.len() == keys.len()
        && !prefix.iter().any(|found| matches!(found, KeyMatch::Null));
    let single = unique && prefix.iter().all(|found| matches!(found, KeyMatch::Equal(_)));
    let mut access = IndexAccess {
        index: Arc::clone(index),
        keys,
        covers: None,
        search,
        is_ordered: false,
        backward: false,
        by_row_id: false,
        single,
        conditions: Vec::new(),
    };
    let direction = access.direction(table, order);
    access.is_ordered = direction.is_some();
    access.backward = direction == Some(true);
    Candidate { access, used, unique_look_ups: unique.then_some(look_ups), is_ordered: direction.is_some() }
}

impl IndexAccess {
    /// Whether to read the index backward to get `order`, if either way gives it.
    fn direction(&self, table: &TableRef, order: &[SortKey]) -> Option<bool> {
        let is_fixed = |at: usize| matches!(self.search.prefix.get(at), Some(KeyMatch::Equal(_) | KeyMatch::Null));
        let is_key = |at: usize, wanted: &SortKey| self.keys[at].kind == ExprKind::Column(wanted.column);
        let mut varying = (0..self.keys.len()).filter(|&at| !is_fixed(at));
        let mut backward = None;
        for wanted in order.iter().filter(|wanted| !(0..self.keys.len()).any(|at| is_fixed(at) && is_key(at, wanted))) {
            let at = varying.next().filter(|&at| is_key(at, wanted))?;
            let key = &self.index.keys[at];
            let reverse = *backward.get_or_insert(key.descending != wanted.order.descending);
            let stored = SortOrder { descending: key.descending, nulls_first: key.nulls_first };
            let given = if reverse { stored.reversed() } else { stored };
            let not_null = table
                .columns
                .iter()
                .position(|&id| id == wanted.column)
                .is_some_and(|position| table.table.is_never_null(position));
            let no_nulls = not_null || at < self.search.prefix.len() + usize::from(self.search.range.is_some());
            if given.descending != wanted.order.descending || (given != wanted.order && !no_nulls) {
                return None;
            }
        }
        (!order.is_empty()).then_some(backward == Some(true))
    }
}

impl KeySearch {
    /// What is computed before it starts: the prefix's values, then the lower and the upper bound.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        let matched = self.prefix.iter().filter_map(|key_match| match key_match {
            KeyMatch::Null => None,
            KeyMatch::Equal(value) | KeyMatch::AnyOf(value) => Some(value),
        });
        let bounds = self.range.iter().flat_map(|range| range.lower.iter().chain(&range.upper));
        matched.chain(bounds.map(|bound| &bound.value))
    }
}
