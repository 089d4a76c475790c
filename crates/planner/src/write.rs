//! Plans INSERT, UPDATE and DELETE.

use base::Result;
use ir::{Check, ColumnId, Computed, Delete, Expr, FromItem, Insert, InsertSource, NewRow, TableRef, Update};
use storage::LockMode;

use crate::access::Wanted;
use crate::analyze::columns_of;
use crate::from::{Scope, Source};
use crate::plan::{Node, Op, Recheck, Scan, Store};
use crate::{Planner, cost};

impl Planner<'_> {
    pub(crate) fn plan_insert(&mut self, insert: Insert) -> Result<(Node, Vec<ColumnId>)> {
        self.lock_target(&insert.new.table)?;
        let input = match insert.source {
            InsertSource::Single => Node::leaf(Op::Single, 1.0, cost::SCANNED_ROW),
            InsertSource::Supplied(columns) => Node::leaf(Op::Supplied(columns), 1.0, cost::SCANNED_ROW),
            InsertSource::Query(query) => self.plan_query(*query)?.0,
        };
        let store = self.store(insert.new, None)?;
        self.returning(input.under(Op::Insert(store), cost::DESCENT), insert.returning)
    }

    pub(crate) fn plan_update(&mut self, update: Update) -> Result<(Node, Vec<ColumnId>)> {
        let (input, recheck) = self.target_rows(&update.target, update.from, update.filter)?;
        let assigned: Vec<usize> = update.new.values.iter().map(|&(position, _)| position).collect();
        let mut new = self.store(update.new, Some(&update.target))?;
        new.indexes.retain(|index| index.keys.iter().any(|key| assigned.contains(&key.column)));
        let op = Op::Update { old: Scan::new(update.target), new, recheck };
        self.returning(input.under(op, cost::DESCENT), update.returning)
    }

    pub(crate) fn plan_delete(&mut self, delete: Delete) -> Result<(Node, Vec<ColumnId>)> {
        let (input, recheck) = self.target_rows(&delete.target, delete.using, delete.filter)?;
        let indexes = self.catalog.indexes_of(delete.target.table.oid).cloned().collect();
        let op = Op::Delete { old: Scan::new(delete.target), indexes, recheck };
        self.returning(input.under(op, cost::DESCENT), delete.returning)
    }

    fn lock_target(&mut self, target: &TableRef) -> Result<()> {
        self.writes = true;
        self.use_table(&target.table, LockMode::RowExclusive)
    }

    fn target_rows(
        &mut self,
        target: &TableRef,
        from: Vec<FromItem>,
        filter: Option<Expr>,
    ) -> Result<(Node, Vec<Recheck>)> {
        self.lock_target(target)?;
        let mut scope = Scope { sources: vec![Source::Table(target.clone())], conditions: Vec::new() };
        self.flatten(from, filter, &mut scope, false)?;
        let mut recheck = Vec::new();
        scope.add_recheck(&mut columns_of(target).collect(), &mut recheck)?;
        let lock = crate::query::lock_rows(&scope, &[])?;
        let (node, _) = self.plan_scope(scope, Wanted::default())?;
        Ok((lock.into_iter().fold(node, |node, lock| node.under(lock, cost::DESCENT)), recheck))
    }

    /// A column that is a plain copy, or that an update leaves alone, is stored from the register that it is in.
    fn store(&mut self, new: NewRow, old: Option<&TableRef>) -> Result<Store> {
        let NewRow { table: mut row, values: given, checks } = new;
        let mut exprs: Vec<Expr> = match old {
            Some(old) => old.columns.iter().map(|&id| self.columns.read(id)).collect(),
            None => row.table.columns.iter().map(|column| Expr::null(column.ty)).collect(),
        };
        for (position, expr) in given {
            exprs[position] = self.prepare(expr)?;
        }
        let values = self.drop_copies(row.columns.iter().zip(exprs).map(|(&id, expr)| Computed { id, expr }).collect());
        row.columns.iter_mut().for_each(|id| *id = self.register_of(*id));
        let prepare = |check: Check| Ok(Check { condition: self.prepare(check.condition)?, ..check });
        let checks = checks.into_iter().map(prepare).collect::<Result<_>>()?;
        let indexes = self.catalog.indexes_of(row.table.oid).cloned().collect();
        Ok(Store { row, values, checks, indexes })
    }

    fn returning(&mut self, node: Node, targets: Vec<Computed>) -> Result<(Node, Vec<ColumnId>)> {
        let ids: Vec<ColumnId> = targets.iter().map(|target| target.id).collect();
        let prepare = |target: Computed| Ok(Computed { expr: self.prepare(target.expr)?, ..target });
        let targets = targets.into_iter().map(prepare).collect::<Result<_>>()?;
        let computed = self.drop_copies(targets);
        Ok((node.project(computed), ids.into_iter().map(|id| self.register_of(id)).collect()))
    }
}
