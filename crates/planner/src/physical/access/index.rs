//! Works out what each index of a table can do for some conditions and an order.

use std::rc::Rc;
use std::sync::Arc;

use base::Result;
use catalog::{Index, IndexLayout};
use ir::{ColumnId, Expr, ExprKind, IndexExprs, SortOrder, TableRef};

use super::restriction::{Restriction, Usable, Used, key_search};
use crate::analyze::same_key_form;
use crate::cost::Cost;
use crate::logical::Get;
use crate::physical::OrderKey;
use crate::physical::carry::covering_keys;
use crate::plan::{IndexAccess, KeyMatch, Node, Op, Scan};
use crate::variants::Fact;
use crate::{Planner, implied};

/// A way to use one ordered or hashed index.
#[derive(Clone)]
pub struct Candidate {
    pub access: IndexAccess,
    used: Used,
    /// How often it descends the index, and whether each time finds at most one row.
    pub searches: f64,
    pub is_unique: bool,
    /// How many entries it reads, once that has been estimated.
    pub entries: f64,
    /// How many keys of the wanted order it gives.
    pub sorted: usize,
}

impl Candidate {
    pub fn narrows(&self) -> bool {
        !self.used.is_empty()
    }

    pub fn covered<'a>(&self, conditions: &'a [Expr]) -> impl Iterator<Item = &'a Expr> {
        let is_used = |&(at, _): &(usize, &Expr)| self.used.iter().any(|&(used, _)| used == at);
        conditions.iter().enumerate().filter(is_used).map(|(_, condition)| condition)
    }

    /// Whether its entries have all the columns that are needed.
    pub fn covers(&self, Get { table, needed, .. }: &Get) -> bool {
        let positions = (0..table.columns.len()).filter(|&position| needed.contains(&table.columns[position]));
        !needed.contains(&table.xmin) && covering_keys(table, positions, &self.access).is_some()
    }
}

impl Planner<'_> {
    pub(crate) fn index_terms(&mut self, index: &Index, row: &TableRef) -> Result<IndexExprs> {
        let IndexExprs { keys, predicate } = self.host.index_terms(&mut self.columns, index, row)?;
        Ok(IndexExprs { keys: self.prepare_all(keys)?, predicate: predicate.map(|it| self.prepare(it)).transpose()? })
    }

    /// The same for an index of a table that is read, which is asked about many times.
    fn terms_of(&mut self, index: &Index, table: &TableRef) -> Result<Rc<IndexExprs>> {
        if let Some(known) = self.parts.index_terms.get(&(index.oid, table.row_id)) {
            return Ok(Rc::clone(known));
        }
        let mut terms = self.index_terms(index, table)?;
        terms.keys.truncate(index.keys.len());
        Ok(Rc::clone(self.parts.index_terms.entry((index.oid, table.row_id)).or_insert(Rc::new(terms))))
    }

    /// The scan reads `entries`, of which `rows` meet the conditions.
    pub(super) fn index_scan(
        &mut self,
        table: &TableRef,
        conditions: &[Expr],
        Candidate { mut access, used, .. }: Candidate,
        [entries, rows]: [f64; 2],
        cost: Cost,
    ) -> Result<Node> {
        let mut remaining = Vec::new();
        for (number, condition) in conditions.iter().enumerate() {
            // Other values may have the same hash.
            if !used.contains(&(number, true)) || access.index.layout() == IndexLayout::Hashed {
                remaining.push(condition.clone());
            }
            if used.iter().any(|&(at, _)| at == number) {
                access.conditions.push(condition.clone());
            }
        }
        self.filtered(Node::leaf(Op::IndexScan(Scan::new(table.clone()), access), entries, cost), remaining, rows)
    }

    /// The indexes that narrow the scan or give a part of the order.
    pub(super) fn candidates(
        &mut self,
        get: &Get,
        conditions: &[Expr],
        usable: &[Usable<'_>],
        order: &[OrderKey],
    ) -> Result<Vec<Candidate>> {
        let (table, mut candidates) = (&*get.table, Vec::new());
        for index in self.searchable_indexes(table) {
            let Some((keys, proofs)) = self.applicable(index, table, conditions)? else { continue };
            let is_hashed = index.layout() == IndexLayout::Hashed;
            let mut candidate = candidate(index, keys, get, usable, if is_hashed { &[] } else { order });
            if is_hashed && !matches!(candidate.access.search.prefix[..], [KeyMatch::Equal(_) | KeyMatch::AnyOf(_)]) {
                continue;
            }
            candidate.used.extend(proofs);
            let is_single = candidate.access.single;
            candidates.extend((candidate.narrows() || candidate.sorted > 0).then_some(candidate));
            if is_single {
                break;
            }
        }
        Ok(candidates)
    }

    /// The first columns of the ordered indexes that have a condition on their second key, and none that fixes the first.
    pub(super) fn skippable_keys(&mut self, table: &TableRef, usable: &[Usable<'_>]) -> Result<Vec<ColumnId>> {
        let mut found = Vec::new();
        for index in self.searchable_indexes(table).filter(|it| it.keys.len() > 1 && it.predicate.is_none()) {
            let keys = &self.terms_of(index, table)?.keys;
            let on = |at: usize| usable.iter().filter(move |usable| is_same_key(&keys[at], usable.subject));
            if let ExprKind::Column(column) = keys[0].kind
                && !on(0).any(|usable| matches!(usable.restriction, Restriction::Match(_)))
                && on(1).any(|usable| !matches!(usable.restriction, Restriction::NotNull))
                && !found.contains(&column)
            {
                found.push(column);
            }
        }
        Ok(found)
    }

    /// If the index has all the rows that meet the conditions: its keys, and the conditions that prove that.
    pub(super) fn applicable(
        &mut self,
        index: &Index,
        table: &TableRef,
        conditions: &[Expr],
    ) -> Result<Option<(Vec<Expr>, Used)>> {
        let IndexExprs { keys, predicate } = &*self.terms_of(index, table)?;
        conditions.iter().try_for_each(|condition| self.ask_about(condition, keys, predicate.as_ref()))?;
        let mut proofs = Used::new();
        for needed in predicate.iter().flat_map(Expr::conjuncts) {
            match conditions.iter().position(|known| ir::implies(std::slice::from_ref(known), needed)) {
                Some(position) => proofs.push((position, conditions[position] == *needed)),
                None if ir::implies(conditions, needed) => {}
                None => return Ok(None),
            }
        }
        Ok(Some((keys.clone(), proofs)))
    }

    /// Notes what would have to be true of the arguments for an index to match a part of the condition.
    fn ask_about(&mut self, condition: &Expr, keys: &[Expr], predicate: Option<&Expr>) -> Result<()> {
        let mut facts = Vec::new();
        condition.walk(&mut |part| {
            if let Some(pattern) = implied::Pattern::of(part)
                && let ExprKind::Param(number) = pattern.pattern.strip_relabel().kind
                && keys.iter().any(|key| is_same_key(key, pattern.text))
            {
                facts.push(Fact::HasPrefix(number, pattern.syntax));
            }
            Ok(())
        })?;
        let computed = keys.iter().filter(|key| key.as_column().is_none());
        for term in computed.chain(predicate.into_iter().flat_map(Expr::conjuncts)) {
            condition.walk(&mut |part| {
                let mut needed = Vec::new();
                unify(term, part, &mut needed).map(|matches| facts.extend(needed.into_iter().filter(|_| matches)))
            })?;
        }
        for fact in facts {
            self.parts.sensitivities.ask(fact);
        }
        Ok(())
    }
}

impl<'a> Planner<'a> {
    fn searchable_indexes(&self, table: &TableRef) -> impl Iterator<Item = &'a Arc<Index>> + use<'a> {
        let snapshot = self.occasion.snapshot;
        self.catalog
            .indexes_of(table.table.oid)
            .filter(move |index| index.is_searchable() && index.built_at <= snapshot)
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

fn candidate(index: &Arc<Index>, keys: Vec<Expr>, get: &Get, usable: &[Usable<'_>], order: &[OrderKey]) -> Candidate {
    let (search, used) = key_search(&keys, usable, &|at| index.keys[at].descending == index.keys[at - 1].descending);
    let prefix = &search.prefix;
    let searches = prefix.iter().map(KeyMatch::choices).product();
    let is_unique = index.is_always_unique()
        && prefix.len() == keys.len()
        && prefix.iter().all(|found| matches!(found, KeyMatch::Equal(_) | KeyMatch::AnyOf(_)));
    let single = is_unique && prefix.iter().all(|found| matches!(found, KeyMatch::Equal(_)));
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
    let sorted = access.take_direction(get, order);
    Candidate { access, used, searches, is_unique, entries: 1.0, sorted }
}

impl IndexAccess {
    /// Chooses the direction that gives the start of `order`, and says how many of its keys that is.
    fn take_direction(&mut self, get: &Get, order: &[OrderKey]) -> usize {
        let is_fixed = |at: usize| self.search.prefix.get(at).is_some_and(|it| !matches!(it, KeyMatch::AnyOf(_)));
        let is_key = |at: usize, wanted: &OrderKey| is_same_key(&self.keys[at], &wanted.expr);
        let mut varying = (0..self.keys.len()).filter(|&at| !is_fixed(at));
        let (mut backward, mut sorted) = (None, 0);
        for wanted in order {
            if !(0..self.keys.len()).any(|at| is_fixed(at) && is_key(at, wanted)) {
                let Some(at) = varying.next().filter(|&at| is_key(at, wanted)) else { break };
                let key = &self.index.keys[at];
                let reverse = backward.unwrap_or(key.descending != wanted.order.descending);
                let stored = SortOrder { descending: key.descending, nulls_first: key.nulls_first };
                let given = if reverse { stored.reversed() } else { stored };
                let has_no_nulls = wanted.expr.as_column().is_some_and(|column| get.is_never_null(column))
                    || at < self.search.prefix.len() + usize::from(self.search.range.is_some());
                if given.descending != wanted.order.descending || (given != wanted.order && !has_no_nulls) {
                    break;
                }
                backward = Some(reverse);
            }
            sorted += 1;
        }
        (self.is_ordered, self.backward) = (backward.is_some(), backward == Some(true));
        sorted
    }
}
