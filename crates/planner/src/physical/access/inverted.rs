//! Finds the conditions that an inverted index can tell something of.

use ::search::inverted::{InvertedColumn, InvertedOpClass, commuted};
use base::Result;
use catalog::IndexLayout;
use ir::{Expr, ExprKind, TableRef};

use super::Request;
use super::index::is_same_key;
use crate::Planner;
use crate::analyze::{columns_of, is_volatile, reads};
use crate::column_set::ColumnSet;
use crate::cost::{self, Cost};
use crate::plan::{InvertedAccess, Node, Op, TokenTest};

/// The scan reads the table instead if it must, and so never does much worse. It is taken for any share up to this.
const MAX_SHARE: f64 = 0.05;

impl Planner<'_> {
    /// By all the indexes that serve a condition. The scan finds out which of them narrow it most.
    fn inverted_access(&mut self, table: &TableRef, conditions: &[Expr]) -> Result<Vec<InvertedAccess>> {
        let (mut found, snapshot) = (Vec::new(), self.occasion.snapshot);
        let indexes = self.catalog.indexes_of(table.table.oid);
        for index in
            indexes.filter(|it| it.layout() == IndexLayout::Inverted && it.is_complete() && it.built_at <= snapshot)
        {
            let Some((keys, _)) = self.applicable(index, table, conditions)? else { continue };
            let (own, mut tests): (ColumnSet, _) = (columns_of(table).collect(), Vec::new());
            for ((number, key), declared) in (0..).zip(&keys).zip(&index.keys) {
                let column = InvertedColumn {
                    number,
                    class: InvertedOpClass::of(declared.class.as_deref(), key.ty, index.is_spatial()),
                };
                for test in conditions.iter().filter_map(|condition| token_test(column, key, condition)) {
                    if reads(&test.operand)?.is_disjoint(&own) && !is_volatile(&test.operand)? {
                        tests.push(test);
                    }
                }
            }
            found.extend((!tests.is_empty()).then(|| InvertedAccess { index: index.clone(), tests }));
        }
        found.sort_by_key(|access| std::cmp::Reverse(access.tests.len()));
        let mut served = Vec::new();
        found.retain_mut(|access| {
            access.tests.retain(|test| !served.contains(&test.condition));
            served.extend(access.tests.iter().map(|test| test.condition.clone()));
            !access.tests.is_empty()
        });
        Ok(found)
    }

    /// Gives the rows that the index cannot rule out.
    pub(super) fn inverted_ids(&mut self, request: &Request<'_>) -> Result<Option<Node>> {
        let access = self.inverted_access(request.table, request.conditions)?;
        if access.is_empty() {
            return Ok(None);
        }
        let tested = Vec::from_iter(access.iter().flat_map(|it| &it.tests).map(|test| &test.condition));
        let rows = (request.table_rows * self.table_selectivity(request.table, &tested)?.min(MAX_SHARE)).max(1.0);
        let startup = cost::DESCENT + rows * cost::INDEX_ENTRY;
        let cost = Cost { once: 0.0, startup, run: rows * cost::SCATTERED_ROW };
        Ok(Some(Node::leaf(Op::InvertedScan(request.scan(), access), rows, cost)))
    }

    pub(super) fn inverted_scan(&mut self, request: &Request<'_>) -> Result<Option<Node>> {
        let Some(scan) = self.inverted_ids(request)? else { return Ok(None) };
        let node = self.filtered(scan, request.conditions.to_vec(), request.rows)?;
        Ok(Some(Node { rows: request.rows, ..node }))
    }
}

fn token_test(column: InvertedColumn, key: &Expr, condition: &Expr) -> Option<TokenTest> {
    let ExprKind::Call { function, args } = &condition.kind else { return None };
    let (symbol, [left, right]) = (function.operator?, &args[..]) else { return None };
    // Texts that differ may be equal under such a collation.
    let loose = |side: &Expr| side.ty.derivation().collation().filter(|it| !it.spec().deterministic);
    let is_key = |subject: &Expr| match column.class {
        InvertedOpClass::Scalar(_) => condition.comparison().is_some() && is_same_key(key, subject),
        InvertedOpClass::Elements(_) => key.strip_relabel() == subject.strip_relabel() && loose(key) == loose(subject),
        _ => key.strip_relabel() == subject.strip_relabel() && args.iter().all(|side| loose(side).is_none()),
    };
    let (operator, operand) =
        if is_key(left) { (symbol, right) } else { (commuted(symbol).filter(|_| is_key(right))?, left) };
    column.class.serves(operator).then(|| TokenTest {
        column,
        operator,
        operand: operand.clone(),
        condition: condition.clone(),
    })
}
