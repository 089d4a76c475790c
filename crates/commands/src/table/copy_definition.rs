//! Carries a definition from one table to another that has the same columns, by name.

use std::sync::Arc;

use base::{Result, bail};
use binder::RowValue;
use catalog::{Index, KeyValue, Sql, Table, TransactionAccess};
use ir::source_form::Notation;

use crate::Host;

pub fn sql(host: &mut dyn TransactionAccess, sql: &Sql, from: &Table, to: &Table) -> Arc<Sql> {
    Arc::new(sql.for_copy(from.oid, to.oid, crate::new_oid(host), &|position| to.corresponding_column(from, position)))
}

/// A copy of an index's definition for another table, to be given to [`index::add`](crate::index::add).
pub fn index(host: &mut dyn TransactionAccess, original: &Index, from: &Table, to: &Table) -> Index {
    let mut index = Index { parent: None, state: catalog::IndexState::Valid, ..original.clone() };
    for key in &mut index.keys {
        if let Some(collation) = &mut key.collation {
            collation.sql = sql(host, &collation.sql, from, to);
        }
        match &mut key.value {
            KeyValue::Column(position) => *position = to.inherited(from, &[*position])[0],
            KeyValue::Expression { sql: key, .. } => *key = sql(host, key, from, to),
        }
    }
    index.include = to.inherited(from, &index.include);
    index.predicate = index.predicate.map(|predicate| sql(host, &predicate, from, to));
    index
}

/// Fails if one of a table's expressions reads its whole row. In a copy, that would be a value of another type.
pub fn refuse_whole_row(host: &mut dyn binder::Host, table: &Table, expressions: &[RowValue]) -> Result<()> {
    for value in binder::bind_row_values(host, table, expressions)?.values {
        value.walk(&mut |node| match node.notation {
            Notation::WholeRow(_) => bail!(FEATURE_NOT_SUPPORTED, "cannot convert whole-row table reference"),
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// The expressions of an index's keys, and its predicate.
pub fn expressions_of(index: &Index) -> Vec<RowValue<'_>> {
    let mut expressions = Vec::from_iter(index.predicate.as_ref().map(RowValue::Predicate));
    for key in &index.keys {
        if let KeyValue::Expression { sql, .. } = &key.value {
            expressions.push(RowValue::Key(sql));
        }
    }
    expressions
}

/// Whether two checks of one table say the same. Each is bound apart, so that the columns that they define get the same ids.
pub fn is_same_check(host: &mut dyn Host, table: &Table, [a, b]: [&Arc<Sql>; 2]) -> Result<bool> {
    let mut bind = |check| binder::bind_row_values(host, table, &[RowValue::Check(check)]).map(|bound| bound.values);
    Ok(bind(a)? == bind(b)?)
}

/// Whether two indexes of one table hold the same, and promise the same.
pub fn is_same_index(host: &mut dyn binder::Host, table: &Table, a: &Index, b: &Index) -> Result<bool> {
    let outline = |it: &Index| {
        let keys =
            Vec::from_iter(it.keys.iter().map(|key| (key.class.clone(), key.collation.as_ref().map(|it| it.oid))));
        (it.method, it.unique, it.nulls_distinct, it.include.clone(), it.exclusion.clone(), keys)
    };
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::new(table.clone()), "");
    Ok(outline(a) == outline(b)
        && binder::index_terms(host, &mut columns.clone(), a, &row)?
            == binder::index_terms(host, &mut columns, b, &row)?)
}
