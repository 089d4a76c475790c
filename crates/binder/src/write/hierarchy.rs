//! Partition keys and bounds, and the routed writes that child tables carry out for a write to their ancestor.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Catalog, Index, KeyValue, Table};
use functions::{CastContext, Volatility};
use ir::{
    Assignments, Change, Command, Expr, InsertSource, OnConflict, RoutedInput, RoutedWrite, TableRef, TriggerEventKind,
};
use syntax::ast::{self, SourceExpr};
use types::Type;

use crate::names::clause::Clause;
use crate::query::group::columns_read;
use crate::{Binder, Host};

pub fn stored_partition_key(host: &mut dyn Host, key: SourceExpr, table: &Table) -> Result<KeyValue> {
    let (mut binder, row) = Binder::with_row(host, table);
    let (bound, sql) = binder.recording(key.text, |binder| binder.key_expr(key.expr, &row))?;
    let read = columns_read(&bound)?;
    let problem = if read.iter().any(|&id| row.system_column(id).is_some()) {
        "cannot use system column in partition key"
    } else if table.columns.iter().zip(&row.columns).any(|(column, id)| column.is_generated() && read.contains(id)) {
        "cannot use generated column in partition key"
    } else if crate::volatility(binder.host, &bound)? != Volatility::Immutable {
        "functions in partition key expression must be marked IMMUTABLE"
    } else if read.is_empty() {
        "cannot use constant expression as partition key"
    } else {
        let position = row.columns.iter().position(|&id| binder.columns.read(id) == bound);
        return Ok(
            position.map_or(KeyValue::Expression { sql, name: "expr".to_owned(), ty: bound.ty }, KeyValue::Column)
        );
    };
    bail!(INVALID_OBJECT_DEFINITION, "{problem}")
}

/// A value in a partition's bound, for a column of the key.
pub fn bind_partition_bound_value(host: &mut dyn Host, value: &ast::Expr, (name, ty): (&str, Type)) -> Result<Expr> {
    let mut binder = Binder::new(host);
    let value = binder.in_level(|binder| binder.operand_in(Clause::Default, value))?;
    binder.coerce_or(value, ty, CastContext::Assignment, |_| {
        error!(DATATYPE_MISMATCH, "specified value cannot be cast to type {ty} for column \"{name}\"")
    })
}

/// Binds a child table's part in a write to its ancestor. It needs no privileges, and is held to no policies: those of the
/// ancestor count.
pub fn bind_routed_write(
    host: &mut dyn Host,
    ancestor: &Arc<Table>,
    child: &Arc<Table>,
    routed_write: &RoutedWrite,
) -> Result<ir::Statement> {
    let mut binder = Binder::new(host);
    let command = binder.in_level(|binder| binder.routed_write(ancestor, child, routed_write))?;
    Ok(ir::Statement { permission_error: None, ..binder.into_statement(command, Vec::new(), Vec::new()) })
}

/// The arbiters of a partition: its indexes that belong to the `inferred` ones of an ancestor, or all that can arbitrate if
/// none were inferred.
fn arbiters_of(catalog: &Catalog, partition: &Table, inferred: Option<&[Oid]>) -> Vec<Oid> {
    let is_among = |index: &Arc<Index>, wanted: &[Oid]| {
        std::iter::successors(Some(index), |index| catalog.index(index.parent?))
            .any(|index| wanted.contains(&index.oid))
    };
    let possible = catalog.indexes_of(partition.oid).filter(|index| crate::write::on_conflict::can_arbitrate(index));
    possible.filter(|index| inferred.is_none_or(|wanted| is_among(index, wanted))).map(|index| index.oid).collect()
}

impl Binder<'_> {
    /// A mention of a table, which unless it is written with ONLY stands for its descendants too.
    pub(crate) fn mention_table(&mut self, table: &Arc<Table>, alias: &str, only: bool) -> TableRef {
        let mut row = TableRef { only, ..self.columns.add_table(Arc::clone(table), alias) };
        if !only && self.host.catalog().is_hierarchy_root(table) {
            self.columns.add_table_oid(&mut row);
        }
        row
    }

    /// An INSERT goes to a table's partitions, and never to other children.
    pub(crate) fn route_insert(&mut self, target: &mut TableRef) {
        match (target.table.is_partitioned(), target.table_oid) {
            (true, None) => self.columns.add_table_oid(target),
            (false, _) => target.table_oid = None,
            (true, Some(_)) => {}
        }
    }

    fn routed_write(
        &mut self,
        ancestor: &Arc<Table>,
        child: &Arc<Table>,
        routed_write: &RoutedWrite,
    ) -> Result<Command> {
        let catalog = self.host.catalog().clone();
        let given = self.columns.add_table(Arc::clone(ancestor), "").columns;
        let mut old = self.columns.add_table(Arc::clone(child), &child.name);
        let value = |position: usize| {
            Some((child.corresponding_column(ancestor, position)?, self.columns.read(given[position])))
        };
        let change = match routed_write {
            RoutedWrite::Delete | RoutedWrite::MoveOut => Change::Delete { using: Vec::new(), filter: None },
            RoutedWrite::Update(assigned) => {
                let values =
                    Assignments { shared: Vec::new(), values: assigned.iter().copied().filter_map(value).collect() };
                Change::Update { from: Vec::new(), filter: None, values: self.generate(child, Some(&old), values)? }
            }
            RoutedWrite::Insert | RoutedWrite::Upsert { .. } => {
                let values = Assignments { shared: Vec::new(), values: (0..given.len()).filter_map(value).collect() };
                let on_conflict = match routed_write {
                    &RoutedWrite::Upsert { ref arbiters, is_inferred } => {
                        let arbiters = arbiters_of(&catalog, child, is_inferred.then_some(arbiters));
                        Some(Box::new(OnConflict { arbiters, is_inferred, undecided: None, update: None }))
                    }
                    _ => None,
                };
                self.route_insert(&mut old);
                Change::Insert {
                    source: InsertSource::Supplied(given.clone()),
                    values: self.generate(child, None, values)?,
                    on_conflict,
                }
            }
        };
        let mut write = self.write_of(old, change)?;
        // To the foreign keys that refer to the ancestor, a row that moves is updated and not deleted. The ancestor's plan
        // handles them.
        let is_ancestors = |constraint| catalog.references_to_rows(ancestor).any(|(_, it, _)| it.oid == constraint);
        for hooks in &mut write.hooks {
            (hooks.before_statement, hooks.after_statement) = Default::default();
            hooks.after_row.retain(|hook| match hook.trigger_event.kind {
                TriggerEventKind::CaptureTransition => false,
                TriggerEventKind::ReferentialAction => {
                    *routed_write != RoutedWrite::MoveOut || !is_ancestors(hook.trigger_event.constraint)
                }
                _ => true,
            });
        }
        write.hooks.retain(|hooks| !hooks.is_empty());
        Ok(Command::Write(Box::new(ir::Write {
            routed: Some(RoutedInput { parent_columns: given, operation: routed_write.clone() }),
            ..write
        })))
    }
}
