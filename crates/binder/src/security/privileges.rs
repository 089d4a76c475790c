//! Privilege checks. A missing privilege is no error in binding: the first one is kept with the plan as its *denial*, and is
//! raised when the plan runs. A plan serves only one role and one version of the catalog, so running it checks nothing else.

use std::sync::Arc;

use base::Oid;
use catalog::{Event, Privileges, Table};
use ir::ColumnId;

use crate::Binder;
use crate::names::scope::NamedColumn;

/// One of the relations that a write passes through, from its target down to the table.
#[derive(Clone)]
pub(crate) struct WriteLayer {
    pub relation: Arc<Table>,
    pub role: Oid,
    /// For each of its columns, the position in the table of which it is a plain copy.
    pub positions: Vec<Option<usize>>,
}

/// A relation in FROM, with the role whose privileges count for it.
pub(crate) struct RelationRead {
    /// The id of a table's row, or the first column of a view.
    column: ColumnId,
    relation: Arc<Table>,
    role: Oid,
}

impl Binder<'_> {
    /// Notes a denial unless `role` has the privilege on the column at `position`. With no position, any column will do.
    fn require_privilege(&mut self, role: Oid, relation: &Arc<Table>, position: Option<usize>, wanted: Privileges) {
        if self.denial.is_none() {
            self.denial = self.host.catalog().require_on_column(role, relation, position, wanted).err();
        }
    }

    pub(crate) fn note_read(&mut self, relation: &Arc<Table>, column: Option<ColumnId>) {
        self.require_privilege(self.role, relation, None, Privileges::SELECT);
        if let Some(column) = column {
            self.relation_reads.push(RelationRead { column, relation: Arc::clone(relation), role: self.role });
        }
    }

    pub(crate) fn note_column(&mut self, column: &NamedColumn) {
        self.depend_on(column);
        self.require_select(column);
    }

    /// A system column is open only to those who may read the whole table.
    pub(crate) fn require_select(&mut self, column: &NamedColumn) {
        let Some((oid, number)) = column.origin else { return };
        if let Some(relation) = self.host.catalog().table(oid).cloned() {
            let position = usize::try_from(number - 1).unwrap_or(usize::MAX);
            self.require_privilege(self.role, &relation, Some(position), Privileges::SELECT);
        }
    }

    /// Whose privileges count for the table in FROM that has this row id.
    pub(crate) fn reader_of(&self, row_id: ColumnId) -> Oid {
        self.relation_reads.iter().find(|reading| reading.column == row_id).map_or(self.role, |reading| reading.role)
    }

    /// Locking rows takes the UPDATE privilege, of the role that reads their relation.
    pub(crate) fn note_row_lock(&mut self, column: Option<ColumnId>) {
        let locked = self.relation_reads.iter().filter(|reading| Some(reading.column) == column);
        for (role, relation) in Vec::from_iter(locked.map(|reading| (reading.role, Arc::clone(&reading.relation)))) {
            self.require_privilege(role, &relation, None, Privileges::UPDATE);
        }
    }

    pub(crate) fn layer_of(&self, table: &Arc<Table>) -> WriteLayer {
        WriteLayer {
            relation: Arc::clone(table),
            role: self.role,
            positions: (0..table.columns.len()).map(Some).collect(),
        }
    }

    /// Checks the privilege for the write that is being bound, at every view that it passes through. `position` is a column
    /// of the table that it gives a value.
    pub(crate) fn note_write(&mut self, event: Event, position: Option<usize>) {
        let wanted = [Privileges::INSERT, Privileges::DELETE, Privileges::UPDATE, Privileges::TRUNCATE][event as usize];
        let layers = std::mem::take(&mut self.level().layers);
        for WriteLayer { relation, role, positions } in &layers {
            let own = position.and_then(|_| positions.iter().position(|&beneath| beneath == position));
            self.require_privilege(*role, relation, own, wanted);
        }
        self.level().layers = layers;
    }
}
