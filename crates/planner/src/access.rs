//! Chooses how to read one table. Any column that is not the table's counts as a value known before the scan starts.
//!
//! The choice does not depend on the table's size: an index that narrows the scan is always taken. Without statistics
//! that errs by a small factor, where a needless sequential scan errs without bound.

use std::sync::Arc;

use base::Result;
use catalog::{Index, Rows, VirtualTable};
use functions::Comparison;
use ir::{Expr, ExprKind, Quantifier, SortKey, SortOrder, TableRef};

use crate::analyze::{ColumnSet, columns_of, comparison, comparison_of, is_volatile, reads, same_key_form};
use crate::plan::{IndexAccess, KeyBound, KeyMatch, KeyRange, Node, Op, Scan};
use crate::{Planner, cost};

/// An order that would save a sort.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub order: &'a [SortKey],
    /// Whether only the first rows will be read.
    pub limited: bool,
}

/// What one condition says about one column.
enum Restriction<'a> {
    Match(KeyMatch),
    Bound { lower: bool, inclusive: bool, value: &'a Expr },
    NotNull,
}

/// A restriction, with the position of its column and the number of its condition.
struct Usable<'a> {
    column: usize,
    condition: usize,
    restriction: Restriction<'a>,
}

struct Candidate {
    access: IndexAccess,
    used: Vec<usize>,
    selectivity: f64,
    ordered: bool,
}

impl Planner<'_> {
    /// Also says whether the rows come in the wanted order.
    pub(crate) fn access(
        &mut self,
        table: &TableRef,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<(Node, bool)> {
        let usable = restrictions(table, &conditions)?;
        let scan = Scan::new(table.clone());
        let rows = match table.table.rows {
            Rows::Stored(tree) => self.table_rows(tree)?,
            Rows::Virtual(definition) => {
                return Ok((virtual_scan(scan, definition, &usable).filtered(conditions), false));
            }
        };
        let best = self.best_index(table, &usable, wanted, rows);
        let Some(Candidate { mut access, used, selectivity, ordered }) = best else {
            let cost = rows * cost::SCANNED_ROW + cost::penalty(self.settings.enable_seqscan);
            return Ok((Node::leaf(Op::SeqScan(scan), rows, cost).filtered(conditions), false));
        };
        let mut remaining = Vec::new();
        for (number, condition) in conditions.into_iter().enumerate() {
            if used.contains(&number) { &mut access.conditions } else { &mut remaining }.push(condition);
        }
        let rows = (rows * selectivity).max(1.0);
        Ok((Node::leaf(Op::IndexScan(scan, access), rows, (1.0 + rows) * cost::DESCENT).filtered(remaining), ordered))
    }

    fn best_index(&self, table: &TableRef, usable: &[Usable<'_>], wanted: Wanted<'_>, rows: f64) -> Option<Candidate> {
        if !self.settings.enable_indexscan && self.settings.enable_seqscan {
            return None;
        }
        // The share of the table that would be read. An order is worth a little, or with a limit more than one bound.
        let work = |candidate: &Candidate| match candidate {
            Candidate { access, .. } if access.single => 0.0,
            Candidate { ordered: true, selectivity, .. } if wanted.limited || !self.settings.enable_sort => {
                selectivity * 0.02
            }
            Candidate { ordered: true, selectivity, .. } => selectivity * 0.7,
            Candidate { selectivity, .. } => *selectivity,
        };
        let indexes = self.catalog.indexes_of(table.table.oid).filter(|index| index.built_at <= self.snapshot);
        let candidates = indexes.map(|index| candidate(index, table, usable, wanted, rows));
        candidates.filter(|candidate| work(candidate) < 1.0).min_by(|a, b| work(a).total_cmp(&work(b)))
    }
}

fn restrictions<'a>(table: &TableRef, conditions: &'a [Expr]) -> Result<Vec<Usable<'a>>> {
    let own: ColumnSet = columns_of(table).collect();
    let position = |expr: &Expr| expr.as_column().and_then(|id| table.columns.iter().position(|&column| column == id));
    let is_known = |value: &Expr| -> Result<bool> { Ok(reads(value)?.is_disjoint(&own) && !is_volatile(value)?) };
    // A cast that keeps the value can still change how it is compared, as from `varchar` to `char(n)`.
    let keyed = |expr: &Expr| position(expr).filter(|&at| same_key_form(table.table.columns[at].ty, expr.ty));
    let mut usable = Vec::new();
    for (condition, expr) in conditions.iter().enumerate() {
        let mut found = |column: Option<usize>, restriction| {
            usable.extend(column.map(|column| Usable { column, condition, restriction }));
        };
        match &expr.kind {
            ExprKind::IsNull(operand) => found(position(operand), Restriction::Match(KeyMatch::Null)),
            ExprKind::Column(_) => found(position(expr), Restriction::Match(KeyMatch::Equal(Expr::bool(true)))),
            ExprKind::Not(negated) => match &negated.kind {
                ExprKind::IsNull(operand) => found(position(operand), Restriction::NotNull),
                _ => found(position(negated), Restriction::Match(KeyMatch::Equal(Expr::bool(false)))),
            },
            ExprKind::Quantified { operator, quantifier: Quantifier::Any, left, array }
                if comparison_of(operator) == Some(Comparison::Eq) && is_known(array)? =>
            {
                found(keyed(left), Restriction::Match(KeyMatch::AnyOf((**array).clone())));
            }
            _ => {
                let Some((comparison, left, right)) = comparison(expr) else { continue };
                for (column, value, swapped) in [(left, right, false), (right, left, true)] {
                    if keyed(column).is_none() || !is_known(value)? {
                        continue;
                    }
                    let bound =
                        |lower: bool, inclusive| Restriction::Bound { lower: lower != swapped, inclusive, value };
                    let restriction = match comparison {
                        Comparison::Eq => Restriction::Match(KeyMatch::Equal(value.clone())),
                        Comparison::Lt => bound(false, false),
                        Comparison::Le => bound(false, true),
                        Comparison::Gt => bound(true, false),
                        Comparison::Ge => bound(true, true),
                        Comparison::Ne => continue,
                    };
                    found(keyed(column), restriction);
                }
            }
        }
    }
    Ok(usable)
}

fn virtual_scan(scan: Scan, table: &VirtualTable, usable: &[Usable<'_>]) -> Node {
    let key = table.keys.iter().find_map(|&key| {
        usable.iter().find_map(|usable| match &usable.restriction {
            Restriction::Match(KeyMatch::Equal(value)) if table.columns[usable.column].0 == key => {
                Some((key, value.clone()))
            }
            _ => None,
        })
    });
    let rows = if key.is_some() { 5.0 } else { cost::VIRTUAL_TABLE_ROWS };
    Node::leaf(Op::VirtualScan { scan, key }, rows, rows * cost::DESCENT)
}

fn candidate(index: &Arc<Index>, table: &TableRef, usable: &[Usable<'_>], wanted: Wanted<'_>, rows: f64) -> Candidate {
    let (mut prefix, mut range, mut used, mut selectivity) = (Vec::new(), None, Vec::new(), 1.0);
    let mut look_ups = 1.0;
    for key in &index.keys {
        let on_column = || usable.iter().filter(|usable| usable.column == key.column);
        let matches = on_column().filter_map(|usable| match &usable.restriction {
            Restriction::Match(key_match) => Some((usable.condition, key_match)),
            _ => None,
        });
        if let Some((condition, key_match)) = matches.min_by_key(|(_, found)| matches!(found, KeyMatch::AnyOf(_))) {
            let values = if let KeyMatch::AnyOf(array) = key_match { cost::array_length(array) } else { 1.0 };
            look_ups *= values;
            let share = if table.table.columns[key.column].ty.oid == types::Type::BOOL.oid { 0.5 } else { cost::EQUAL };
            selectivity *= (share * values).min(0.5);
            prefix.push(key_match.clone());
            used.push(condition);
            continue;
        }
        for usable in on_column() {
            let range = range.get_or_insert_with(KeyRange::default);
            if let Restriction::Bound { lower, inclusive, value } = usable.restriction {
                let bound = if lower { &mut range.lower } else { &mut range.upper };
                if bound.is_some() {
                    continue;
                }
                *bound = Some(KeyBound { value: value.clone(), inclusive });
            }
            used.push(usable.condition);
        }
        selectivity *= match &range {
            Some(KeyRange { lower: Some(_), upper: Some(_) }) => cost::BETWEEN,
            Some(KeyRange { lower: None, upper: None }) | None => 1.0,
            Some(_) => cost::INEQUAL,
        };
        break;
    }
    let unique =
        index.unique && prefix.len() == index.keys.len() && !prefix.iter().any(|m| matches!(m, KeyMatch::Null));
    if unique {
        selectivity = selectivity.min(look_ups / rows);
    }
    let single = unique && prefix.iter().all(|key_match| matches!(key_match, KeyMatch::Equal(_)));
    let direction = direction(index, table, &prefix, range.is_some(), wanted.order);
    let backward = direction == Some(true);
    let access = IndexAccess { index: Arc::clone(index), prefix, range, backward, single, conditions: Vec::new() };
    Candidate { access, used, selectivity, ordered: single || direction.is_some() }
}

/// Whether to read the index backward to get `order`, if either way gives it.
fn direction(index: &Index, table: &TableRef, prefix: &[KeyMatch], ranged: bool, order: &[SortKey]) -> Option<bool> {
    let is_fixed = |at: usize| matches!(prefix.get(at), Some(KeyMatch::Equal(_) | KeyMatch::Null));
    let keys = || index.keys.iter().enumerate();
    let mut varying = keys().filter(|&(at, _)| !is_fixed(at));
    let mut backward = None;
    for wanted in order {
        if keys().any(|(at, key)| is_fixed(at) && table.columns[key.column] == wanted.column) {
            continue;
        }
        let (at, key) = varying.next().filter(|(_, key)| table.columns[key.column] == wanted.column)?;
        let reverse = *backward.get_or_insert(key.descending != wanted.order.descending);
        let stored = SortOrder { descending: key.descending, nulls_first: key.nulls_first };
        let given = if reverse { stored.reversed() } else { stored };
        let no_nulls = table.table.columns[key.column].not_null || at < prefix.len() + usize::from(ranged);
        if given.descending != wanted.order.descending || (given != wanted.order && !no_nulls) {
            return None;
        }
    }
    (!order.is_empty()).then_some(backward == Some(true))
}

impl IndexAccess {
    /// What the scan computes before it starts: the prefix's values, then the lower and the upper bound.
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        let matched = self.prefix.iter().filter_map(|key_match| match key_match {
            KeyMatch::Null => None,
            KeyMatch::Equal(value) | KeyMatch::AnyOf(value) => Some(value),
        });
        let bounds = self.range.iter().flat_map(|range| range.lower.iter().chain(&range.upper));
        matched.chain(bounds.map(|bound| &bound.value))
    }
}
