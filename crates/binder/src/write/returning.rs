//! RETURNING, with OLD and NEW.

use base::{Result, error};
use ir::{Change, Expr, ExprKind, OutputColumn, TableRef};
use syntax::ast;
use types::{Type, Value};

use crate::Binder;
use crate::names::clause::Clause;
use crate::names::scope::Relation;

impl Binder<'_> {
    pub(crate) fn returning(&mut self, write: &mut ir::Write, returning: ast::Returning) -> Result<Vec<OutputColumn>> {
        let [default, old, new] = self.returned_rows(write)?;
        let relations = &mut self.level().relations;
        relations[0] = default;
        // In a MERGE, `*` begins with the source.
        relations.rotate_left(usize::from(matches!(write.change, Change::Merge(_))));
        for (mut relation, alias, usual) in [(old, returning.old_alias, "old"), (new, returning.new_alias, "new")] {
            let name = alias.map_or(usual, |alias| alias.name);
            let relations = &mut self.level().relations;
            match (relations.iter().any(|relation| relation.is_named(name) && !relation.hidden), alias) {
                (true, Some(alias)) => {
                    return Err(
                        error!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once").at(alias.offset)
                    );
                }
                (true, None) => {}
                (false, _) => {
                    (relation.name, relation.joined) = (Some(name.to_owned()), true);
                    relations.push(relation);
                }
            }
        }
        let targets = self.in_clause(Clause::Returning, |binder| binder.target_list(returning.targets))?;
        if targets.is_empty() {
            return Err(
                error!(SYNTAX_ERROR, "RETURNING must have at least one column").at(returning.targets[0].expr.offset)
            );
        }
        let output;
        (write.returning, output) = self.define_targets(targets, Some(&[]))?;
        Ok(output)
    }

    /// OLD or NEW. Where there is no such row, even virtual columns and those that a view computes are NULL.
    fn row_if_present(&mut self, row: &TableRef) -> Result<Relation> {
        let mut relation = Relation { presence: Some(row.row_id), ..self.target_relation(row)? };
        let exists = self.columns.read(row.row_id).is_null().negated();
        let is_stored = |id| row.columns.binary_search(&id).is_ok_and(|at| !row.table.columns[at].is_virtual());
        for column in relation.columns.iter_mut().chain(relation.present_columns.iter_mut().flatten()) {
            if !column.expr.as_column().is_some_and(is_stored) {
                column.expr = column.expr.clone().only_if(exists.clone());
            }
        }
        Ok(relation)
    }

    /// What the target's own name, OLD and NEW mean in RETURNING.
    fn returned_rows(&mut self, write: &ir::Write) -> Result<[Relation; 3]> {
        let mut own =
            self.target_relation(if let Change::Delete { .. } = write.change { &write.old } else { &write.new })?;
        let (old, new) = (self.row_if_present(&write.old)?, self.row_if_present(&write.new)?);
        let exists = |row: &TableRef| self.columns.read(row.row_id).is_null().negated();
        match write.change {
            // A client tells an upsert's two outcomes apart by this.
            Change::Insert { on_conflict: Some(_), .. } => {
                let updater = self.columns.read(write.new.xmin).only_if(exists(&write.old));
                let zero = Expr::constant(Value::Int(0), Type::XID);
                own.xmax = Some(Expr::new(ExprKind::Coalesce(vec![updater, zero]), Type::XID));
            }
            Change::Delete { .. } => {
                let call = |name, args, ty| crate::expr::call(functions::functions(name)[0], args, ty);
                let deleter = call("xid", vec![call("pg_current_xact_id", Vec::new(), Type::XID8)], Type::XID);
                own.xmax = Some(deleter.written_as(ir::source_form::Notation::SystemColumn(write.old.row_id, "xmax")));
            }
            Change::Merge(_) => {
                own.present_columns = None;
                for (column, old) in own.columns.iter_mut().zip(old.columns.clone()) {
                    let (arms, otherwise) = (vec![(exists(&write.new), column.expr.clone())], Box::new(old.expr));
                    column.expr.kind = ExprKind::Case { arms, otherwise };
                }
            }
            _ => {}
        }
        Ok([own, old, new])
    }
}
