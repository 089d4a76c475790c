//! Searches the index of an exclusion constraint, by its keys under `=` and by its one range or network under `&&`.

use ::search::inverted::commuted;
use base::Result;
use ir::{Expr, ExprKind};
use types::Type;

use super::Request;
use super::index::is_same_key;
use super::restriction::{Restriction, Usable};
use crate::Planner;
use crate::analyze::{is_volatile, reads};
use crate::cost::{self, Cost};
use crate::plan::{ExclusionAccess, KeyMatch, Node, Op, Overlap};

/// A group takes a descent to find it, and one for each side of the operand.
const DESCENTS_PER_GROUP: f64 = 3.0;

impl Planner<'_> {
    pub(super) fn exclusion_scans(&mut self, request: &Request<'_>, usable: &[Usable<'_>]) -> Result<Vec<Node>> {
        let (mut scans, snapshot) = (Vec::new(), self.occasion.snapshot);
        let indexes = self.catalog.indexes_of(request.table.table.oid);
        for index in indexes.filter(|it| it.is_laid_out_for_exclusion() && it.built_at <= snapshot) {
            let Some((keys, _)) = self.applicable(index, request.table, request.conditions)? else { continue };
            let is_shared = |&(at, _): &(usize, &Expr)| index.exclusion[at] == "=";
            let shared = Vec::from_iter(keys.iter().enumerate().filter(is_shared).map(|(_, key)| key.clone()));
            let equalities: Option<Vec<_>> = shared.iter().map(|key| equality(key, usable)).collect();
            let mut access =
                ExclusionAccess { index: index.clone(), equal: None, overlapped: None, conditions: Vec::new() };
            if let Some(equalities) = &equalities {
                access.equal = Some(equalities.iter().map(|&(_, value)| value.clone()).collect());
                access.conditions.extend(equalities.iter().map(|&(at, _)| request.conditions[at].clone()));
            }
            if let Some(key) = index.ordered_exclusion_key(&request.table.table).map(|at| &keys[at]) {
                for condition in request.conditions {
                    if let Some((how, operand)) = overlap(key, condition)
                        && reads(operand)?.is_disjoint(&request.own)
                        && !is_volatile(operand)?
                    {
                        access.overlapped = Some((how, operand.clone()));
                        access.conditions.push(condition.clone());
                        break;
                    }
                }
            }
            if access.conditions.is_empty() {
                continue;
            }
            let groups = if access.equal.is_some() { 1.0 } else { self.groups(&shared, request.table_rows)? };
            let share = self.table_selectivity(request.table, &Vec::from_iter(&access.conditions))?;
            let rows = (request.table_rows * share).max(1.0);
            let startup = groups * DESCENTS_PER_GROUP * cost::DESCENT + rows * cost::INDEX_ENTRY;
            let cost = Cost { once: 0.0, startup, run: rows * cost::SCATTERED_ROW };
            let scan = Node::leaf(Op::ExclusionScan(request.scan(), Box::new(access)), rows, cost);
            scans.push(self.filtered(scan, request.conditions.to_vec(), request.rows)?);
        }
        Ok(scans)
    }
}

/// The position of a condition that fixes the key, and its value.
fn equality<'a>(key: &Expr, usable: &'a [Usable<'_>]) -> Option<(usize, &'a Expr)> {
    usable.iter().find_map(|usable| match &usable.restriction {
        Restriction::Match(KeyMatch::Equal(value)) if is_same_key(key, usable.subject) => {
            Some((usable.condition, value))
        }
        _ => None,
    })
}

/// What the key must overlap for the condition to hold.
fn overlap<'a>(key: &Expr, condition: &'a Expr) -> Option<(Overlap, &'a Expr)> {
    let ExprKind::Call { function, args } = &condition.kind else { return None };
    let (symbol, [left, right]) = (function.operator?, &args[..]) else { return None };
    let is_key = |subject: &Expr| key.strip_relabel() == subject.strip_relabel();
    let (operator, operand) =
        if is_key(left) { (symbol, right) } else { (commuted(symbol).filter(|_| is_key(right))?, left) };
    let is_of = |ty: Type| operand.ty.base().oid == ty.base().oid;
    let how = match (key.ty.base().subtype(), operator) {
        (None, "&&" | "<<" | "<<=" | ">>" | ">>=") if is_of(Type::INET) || is_of(Type::CIDR) => Overlap::Operand,
        (Some(_), "&&") if is_of(key.ty) => Overlap::Operand,
        (Some(_), "@>") if is_of(key.ty) => Overlap::UnlessOperandIsEmpty,
        (Some(_), "<@" | "=") if is_of(key.ty) => Overlap::UnlessKeyIsEmpty,
        (Some(subtype), "@>") if is_of(subtype) => Overlap::Element,
        _ => return None,
    };
    Some((how, operand))
}
