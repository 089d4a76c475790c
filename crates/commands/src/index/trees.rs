//! The trees of an index, and what older snapshots see of a table's new ones.

use std::sync::Arc;

use base::Result;
use catalog::{Index, IndexLayout, Table, TransactionAccess};
use functions::Volatility;
use ir::{Expr, ExprKind};
use storage::{Backdating, TreeKind, TreeOptions};
use types::{Order, Type, TypeCategory};

use crate::Host;
use crate::object::drop::drop_tree;

/// Gives an index new, empty trees, and notes what will shape their keys.
pub fn create_for_index(host: &mut dyn binder::Host, table: &Table, index: &mut Index) -> Result<()> {
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::new(table.clone()), "");
    let terms = binder::index_terms(host, &mut columns, index, &row)?;
    let mut records_keys = false;
    for term in terms.keys.iter().chain(&terms.predicate) {
        records_keys |= term.as_column().is_none() && !is_pure(term)?;
        // A configuration that a row names may be dropped, and the row must still be deletable.
        records_keys |= crate::index::lexemes::pin_definitions(host, term)?;
    }
    let is_logged = table.persistence == catalog::Persistence::Permanent;
    let options = |kind| TreeOptions { is_derived: true, ..TreeOptions::new(kind, is_logged, index.tablespace) };
    let mut create = |kind| host.txn().create_tree(options(kind)).map(|tree| tree.id());
    // Summaries are values under numbers, as rows are.
    index.tree = create(if index.layout() == IndexLayout::Summarized { TreeKind::Table } else { TreeKind::Index })?;
    index.stored_keys = records_keys.then(|| create(TreeKind::Table)).transpose()?;
    index.is_damaged = false;
    let is_own_encoding = |order| matches!(order, Order::Text | Order::PaddedText);
    index.key_versions =
        Some(if index.has_plain_keys(table, is_own_encoding) { Vec::new() } else { catalog::key_versions() });
    Ok(())
}

pub fn replace_for_index(host: &mut dyn binder::Host, table: &Table, index: &mut Index) -> Result<()> {
    index.trees().try_for_each(|tree| drop_tree(host.txn(), tree))?;
    create_for_index(host, table, index)
}

/// Whether an expression is sure to give the same value for a row in any session, and after any DDL that leaves the index
/// as it is. Being declared IMMUTABLE proves that only for a builtin.
fn is_pure(expr: &Expr) -> Result<bool> {
    let mut is_pure = true;
    expr.walk(&mut |node| {
        is_pure &= !can_be_altered(node.ty)
            && match node.kind {
                ExprKind::Call { function, .. }
                | ExprKind::IsDistinct { equals: function, .. }
                | ExprKind::NullIf { equals: function, .. }
                | ExprKind::Quantified { operator: function, .. } => {
                    function.is_builtin() && function.volatility == Volatility::Immutable
                }
                // Settings shape the text of floats and of `bytea`, and PostgreSQL calls those casts immutable.
                ExprKind::CastViaText(ref value) => [value.ty, node.ty].into_iter().all(has_fixed_text),
                _ => true,
            };
        Ok(())
    })?;
    Ok(is_pure)
}

/// A composite can gain and lose fields, and an enum's labels can be renamed.
fn can_be_altered(ty: Type) -> bool {
    let ty = ty.base();
    matches!(ty.def().category, TypeCategory::Composite | TypeCategory::Enum)
        || ty.def().order() == Order::Record
        || ty.element().or(ty.subtype()).is_some_and(can_be_altered)
}

fn has_fixed_text(ty: Type) -> bool {
    let fixed = [Type::INT2, Type::INT4, Type::INT8, Type::NUMERIC, Type::BOOL, Type::UUID, Type::JSON, Type::JSONB];
    ty.base().def().category == TypeCategory::String || fixed.contains(&ty.base().without_typmod())
}

/// Says which older snapshots will see what is now written to a table that this transaction has emptied.
pub fn backdate(host: &mut dyn TransactionAccess, table: &Table, backdating: Backdating) -> Result<()> {
    let indexes = host.catalog().indexes_of(table.oid).map(|index| index.tree);
    for id in Vec::from_iter(table.tree().into_iter().chain(indexes)) {
        let tree = host.txn().engine().tree(id)?;
        host.txn().backdate(&tree, backdating);
    }
    Ok(())
}

/// Does a COPY FREEZE. If this transaction has emptied the table, every snapshot will see the rows.
pub fn with_freeze<T>(host: &mut dyn Host, table: &Table, load: impl FnOnce(&mut dyn Host) -> Result<T>) -> Result<T> {
    let tree = table.tree().map(|tree| host.txn().engine().tree(tree)).transpose()?;
    if !tree.is_some_and(|tree| host.txn().is_backdating(&tree)) {
        return load(host);
    }
    backdate(host, table, Backdating::ForAll)?;
    let loaded = load(host);
    backdate(host, table, Backdating::ForStatements).and(loaded)
}
