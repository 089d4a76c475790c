//! WHERE CURRENT OF, and the row ids that a cursor keeps for it.

use base::{Oid, Result};
use ir::{Body, Command, ComputedColumn, Distinct, Expr, FromItem, OutputColumn, TableRef};
use syntax::ast::QualifiedName;
use types::Type;

use crate::{Binder, Operand, unsupported};

/// Adds to a query's result the `ctid` and the `tableoid` of each table that it simply scans or locks, and gives those tables.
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
        let table =
            row.table_oid.map_or(Expr::constant(row.table.oid.into(), Type::OID), |id| statement.columns.read(id));
        for (name, expr) in [("ctid", statement.columns.read(row.row_id)), ("tableoid", table)] {
            let id = statement.columns.add(name, expr.ty);
            statement.output.push(OutputColumn { name: name.to_owned(), ty: expr.ty, origin: None });
            select.targets.insert(query.output.len(), ComputedColumn { id, expr });
            query.output.push(id);
        }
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
        let (table, mut tests) = (Expr::constant(row.table.oid.into(), Type::OID), Vec::new());
        let member = row.table_oid.map_or(table.clone(), |id| self.columns.read(id));
        for (function, own) in [(ir::CURRENT_OF, self.columns.read(row.row_id)), ("trunkline_current_table", member)] {
            let args = [name.clone(), table.clone()].map(operand).to_vec();
            let sides = [own, self.function(&QualifiedName::builtin(function, offset), args)?.into_expr()];
            tests.push(self.operator(&QualifiedName::builtin("=", offset), sides.map(operand).to_vec())?.into_expr());
        }
        Ok(Expr::new(ir::ExprKind::And(tests), Type::BOOL))
    }
}
