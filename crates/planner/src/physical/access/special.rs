//! Searches that need no index: of a catalog by one of its keys, and of a table by `ctid`.

use base::Result;
use catalog::{RelationKind, VirtualTable};
use ir::{Expr, ExprKind, TableRef};
use types::Type;

use super::restriction::{Restriction, Usable, restrictions};
use crate::analyze::conjuncts;
use crate::cost::{self, Cost};
use crate::plan::{KeyMatch, Node, Op, Scan};

/// The conditions must still be tested.
pub fn search(table: &TableRef, usable: &[Usable<'_>], conditions: &[Expr]) -> Result<Option<Node>> {
    match table.table.rows {
        RelationKind::Virtual(definition) => virtual_search(table, definition, usable, conditions),
        _ => Ok(row_id_search(table, usable)),
    }
}

/// The rows that one key of a catalog is taken to select.
const ROWS_PER_KEY: f64 = 5.0;

type Key = (&'static str, Expr);

fn virtual_search(
    table: &TableRef,
    definition: &VirtualTable,
    usable: &[Usable<'_>],
    conditions: &[Expr],
) -> Result<Option<Node>> {
    let mut keys = Vec::from_iter(best_key(table, definition, usable, conditions));
    for condition in conditions {
        if let (ExprKind::Or(arms), []) = (&condition.kind, &keys[..]) {
            keys = key_of_each(table, definition, arms)?;
        }
    }
    if keys.is_empty() {
        return Ok(None);
    }
    let rows = ROWS_PER_KEY * keys.len() as f64;
    let op = Op::VirtualScan { scan: Scan::new(table.clone()), keys };
    Ok(Some(Node::leaf(op, rows, Cost::running(rows * cost::DESCENT))))
}

/// A key of type `oid` for each arm of an OR, or else none at all.
fn key_of_each(table: &TableRef, definition: &VirtualTable, arms: &[Expr]) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    for arm in arms {
        let conditions = conjuncts(arm.clone());
        match best_key(table, definition, &restrictions(table, &conditions, &[])?, &[]) {
            Some(key) if definition.columns.contains(&(key.0, Type::OID)) => keys.push(key),
            _ => return Ok(Vec::new()),
        }
    }
    Ok(keys)
}

fn best_key(table: &TableRef, definition: &VirtualTable, usable: &[Usable<'_>], conditions: &[Expr]) -> Option<Key> {
    let keys = || {
        definition.keys.iter().filter_map(|&key| {
            let position = definition.columns.iter().position(|column| column.0 == key)?;
            Some((key, table.columns[position], definition.columns[position].1))
        })
    };
    let matches_on = |column| {
        usable.iter().filter_map(move |usable| match &usable.restriction {
            Restriction::Match(found) if usable.subject.as_column() == Some(column) => Some(found),
            _ => None,
        })
    };
    let found = || keys().flat_map(|(key, column, ty)| matches_on(column).map(move |found| (key, ty, found)));
    let equal = found().filter_map(|(key, _, found)| match found {
        KeyMatch::Equal(value) => Some((key, value.clone())),
        _ => None,
    });
    let listed = found().filter_map(|(key, ty, found)| match found {
        KeyMatch::AnyOf(list) if [Type::OID, Type::NAME].contains(&ty) => Some((key, list.clone())),
        _ => None,
    });
    let spelled = keys().filter_map(|(key, column, _)| {
        Some((key, conditions.iter().find_map(|it| crate::implied::only_match(it, column))?))
    });
    equal.chain(listed).chain(spelled).next()
}

fn row_id_search(table: &TableRef, usable: &[Usable<'_>]) -> Option<Node> {
    let mut on_row_id = usable.iter().filter(|usable| usable.subject.as_column() == Some(table.row_id));
    let ids = on_row_id.find_map(|usable| match &usable.restriction {
        Restriction::Match(KeyMatch::Equal(id)) => {
            Some(Expr::new(ExprKind::Array(vec![id.clone()]), Type::TID.array()?))
        }
        Restriction::Match(KeyMatch::AnyOf(ids)) => Some(ids.clone()),
        _ => None,
    })?;
    let rows = cost::array_length(&ids).max(1.0);
    Some(Node::leaf(Op::RowIdScan(Scan::new(table.clone()), ids), rows, Cost::running(rows * cost::DESCENT)))
}

/// The first and the last `ctid` that the conditions may admit, if they bound it. They must still be tested.
pub fn row_id_range(table: &TableRef, usable: &[Usable<'_>]) -> Option<[Expr; 2]> {
    const LAST_TID: i64 = (1 << 48) - 1;
    let [mut lowers, mut uppers] = [1, LAST_TID].map(|end| vec![Expr::constant(types::Value::Int(end), Type::TID)]);
    for usable in usable.iter().filter(|usable| usable.subject.as_column() == Some(table.row_id)) {
        if let Restriction::Bound { lower, bound, .. } = &usable.restriction {
            if *lower { &mut lowers } else { &mut uppers }.push(bound.value.clone());
        }
    }
    let tightest = |greatest, args| Expr::new(ExprKind::MinMax { greatest, args }, Type::TID);
    (lowers.len() > 1 || uppers.len() > 1).then(|| [tightest(true, lowers), tightest(false, uppers)])
}
