//! WHERE CURRENT OF, and the row ids that a cursor keeps for it.

use base::{Oid, Result};
use ir::{Body, Command, Computed, Distinct, Expr, FromItem, OutputColumn, TableRef};
use syntax::ast::QualifiedName;
use types::Type;

use crate::{Binder, Operand, unsupported};

/// Adds to a query's result the id of the row of each table that it simply scans or locks, and gives those tables.
pub fn add_row_ids(statement: &mut ir::Statement) -> Vec<Oid> {
    let Command::Select(query) = &mut statement.command else { return Vec::new() };
    let Body::Select(select) = &mut query.body else { return Vec::new() };
    if select.grouping.is_some() || select.distinct != Distinct::No || !select.windows.is_empty() {
        return Vec::new();
    }
    let (mut pending, mut tables): (Vec<_>, Vec<&TableRef>) = (select.from.iter().collect(), Vec::new());
    while let Some(item) = pending.pop() {
        match item {
            FromItem::Table(row) if row.lock.is_some() => tables.push(row),
            FromItem::Table(row) if row.table.tree().is_some() && std::slice::from_ref(item) == select.from => {
                tables.push(row)
            }
            FromItem::Join(join) => pending.extend([&join.left, &join.right]),
            _ => {}
        }
    }
    for row in &tables {
        let id = statement.columns.add("ctid", Type::TID);
        select.targets.insert(query.output.len(), Computed { id, expr: statement.columns.read(row.row_id) });
        query.output.push(id);
        statement.output.push(OutputColumn { name: "ctid".to_owned(), ty: Type::TID, origin: None });
    }
    tables.iter().map(|row| row.table.oid).collect()
}

impl Binder<'_> {
    /// The condition of a write, whose target is the first relation of its level.
    pub(crate) fn current_of(&mut self, cursor: &str, offset: u32) -> Result<Expr> {
        let Some(row) = self.level().relations[0].table.clone() else {
            return unsupported("WHERE CURRENT OF on a view", offset);
        };
        let operand = |expr| Operand { expr, offset };
        let name = match self.variable(&[cursor]).filter(|variable| variable.ty == Type::REFCURSOR) {
            Some(variable) => Expr::new(ir::ExprKind::Relabel(Box::new(variable)), Type::TEXT),
            None => Expr::constant(cursor.into(), Type::TEXT),
        };
        let args = [name, Expr::constant(row.table.oid.into(), Type::OID)];
        let id = self.function(&QualifiedName::builtin("trunkline_current_of", offset), args.map(operand).to_vec())?;
        let sides = [self.columns.read(row.row_id), id.into_expr()];
        Ok(self.operator(&QualifiedName::builtin("=", offset), sides.map(operand).to_vec())?.into_expr())
    }
}
