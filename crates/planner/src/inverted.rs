//! Finds the conditions that an inverted index can tell something of.

use ::search::inverted::{InvertedColumn, InvertedOpClass, commuted};
use base::Result;
use catalog::IndexLayout;
use ir::{Expr, ExprKind, TableRef};

use crate::access::Wanted;
use crate::analyze::{ColumnSet, columns_of, is_volatile, reads};
use crate::index::is_same_key;
use crate::plan::{InvertedAccess, Node, Op, Scan, TokenTest};
use crate::{Planner, cost};

impl Planner<'_> {
    /// By the index that serves the most conditions.
    pub(crate) fn inverted_access(&mut self, table: &TableRef, conditions: &[Expr]) -> Result<Option<InvertedAccess>> {
        let (mut found, snapshot) = (Vec::new(), self.occasion.snapshot);
        let indexes = self.catalog.indexes_of(table.table.oid);
        for index in
            indexes.filter(|it| it.layout() == IndexLayout::Inverted && it.is_complete() && it.built_at <= snapshot)
        {
            let Some((keys, _)) = self.applicable(index, table, conditions)? else { continue };
            let (own, mut tests): (ColumnSet, _) = (columns_of(table).collect(), Vec::new());
            for ((number, key), declared) in (0..).zip(&keys).zip(&index.keys) {
                let column = InvertedColumn { number, class: InvertedOpClass::of(declared.class.as_deref(), key.ty) };
                for test in conditions.iter().filter_map(|condition| token_test(column, key, condition)) {
                    if reads(&test.operand)?.is_disjoint(&own) && !is_volatile(&test.operand)? {
                        tests.push(test);
                    }
                }
            }
            found.extend((!tests.is_empty()).then(|| InvertedAccess { index: index.clone(), tests }));
        }
        Ok(found.into_iter().max_by_key(|access| access.tests.len()))
    }

    /// It never does much worse than reading the table, so the data is looked at only to judge it against another index.
    pub(crate) fn inverted_or(
        &mut self,
        rival: Option<(Node, bool)>,
        table: &TableRef,
        access: InvertedAccess,
        conditions: &[Expr],
        wanted: Wanted<'_>,
    ) -> Result<(Node, bool)> {
        let (all, own): (_, ColumnSet) = (self.table_rows(&table.table)?, columns_of(table).collect());
        let share = match rival.is_some() && all >= cost::SMALL_TABLE_ROWS {
            true => self.share(access.tests.iter().map(|test| &test.condition), &|column| own.contains(&column))?,
            false => cost::EQUAL,
        };
        let rows = (all * share).max(1.0);
        let price = cost::DESCENT + rows * cost::INDEXED_ROW;
        let stops_at = |is_ordered| wanted.limit.filter(|_| is_ordered).map_or(1.0, |limit| (limit / rows).min(1.0));
        let rest = conditions
            .iter()
            .filter(|it| access.tests.iter().all(|test| test.condition != **it))
            .map(cost::guess)
            .product();
        Ok(match rival {
            Some((node, is_ordered)) if node.cost * stops_at(is_ordered) < price => (node, is_ordered),
            _ => (
                Node::leaf(Op::InvertedScan(Scan::new(table.clone()), access), rows, price)
                    .filtered_to(conditions.to_vec(), rest),
                false,
            ),
        })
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
