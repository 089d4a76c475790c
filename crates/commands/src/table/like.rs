//! The LIKE of CREATE TABLE.

use std::sync::Arc;

use base::{Result, bail};
use catalog::{Address, Column, ConstraintKind, Generated, Index, Table, TransactionAccess};
use storage::LockMode;
use syntax::ast::{Identity, LikeOption, QualifiedName, SequenceOption};

use crate::constraint::ExistingRows;
use crate::table::{column, copy_definition, rewrite, sequence};
use crate::{Host, constraint, index};

pub struct Like<'a> {
    source: Arc<Table>,
    including: &'a [LikeOption],
    /// Where each of the source's columns is in the new table.
    positions: Vec<Option<usize>>,
}

impl<'a> Like<'a> {
    /// Adds the bare columns.
    pub fn open(
        host: &mut dyn binder::Host,
        name: &QualifiedName,
        including: &'a [LikeOption],
        columns: &mut Vec<Column>,
    ) -> Result<Self> {
        let source = binder::open_table(host, name, LockMode::AccessShare).map_err(|error| error.at(name.offset))?;
        if source.sequence().is_some() {
            bail!(WRONG_OBJECT_TYPE, "relation \"{}\" is invalid in LIKE clause", source.name);
        }
        host.require_privilege(source.oid, catalog::Privileges::SELECT)?;
        let mut positions = vec![None; source.columns.len()];
        for (position, column) in source.live_columns() {
            positions[position] = Some(columns.len());
            let mut tuning = catalog::Tuning { dimensions: column.tuning.dimensions, ..Default::default() };
            if including.contains(&LikeOption::Storage) {
                tuning.storage = column.tuning.storage;
            }
            if including.contains(&LikeOption::Compression) {
                tuning.compression = column.tuning.compression;
            }
            columns.push(Column { tuning, ..Column::new(&column.name, column.ty) });
        }
        Ok(Like { source, including, positions })
    }

    fn includes(&self, what: LikeOption) -> bool {
        self.including.contains(&what)
    }

    fn position(&self, old: usize) -> usize {
        self.positions[old].expect("nothing refers to a dropped column")
    }

    pub fn copy_into(&self, host: &mut dyn Host, table: &mut Table) -> Result<()> {
        for (old, column) in self.source.live_columns() {
            let (position, default) = (
                self.position(old),
                column.default.as_ref().map(|sql| copy_definition::sql(host, sql, &self.source, table)),
            );
            match column.generated {
                Some(Generated::Identity { always }) if self.includes(LikeOption::Identity) => {
                    self.copy_identity(host, table, old, always)?
                }
                Some(Generated::Expression { .. }) if self.includes(LikeOption::Generated) => {
                    (table.columns[position].default, table.columns[position].generated) = (default, column.generated);
                }
                None if self.includes(LikeOption::Defaults) => table.columns[position].default = default,
                _ => {}
            }
        }
        for old in &self.source.constraints {
            match old.kind {
                ConstraintKind::NotNull { column } => {
                    constraint::forbid_nulls(
                        host,
                        table,
                        &[self.position(column)],
                        Some(&old.name),
                        ExistingRows::Empty,
                    )?;
                }
                ConstraintKind::Check { ref condition, .. } if self.includes(LikeOption::Constraints) => {
                    copy_definition::refuse_whole_row(host, &self.source, &[binder::RowValue::Check(condition)])?;
                    let kind =
                        ConstraintKind::Check { condition: copy_definition::sql(host, condition, &self.source, table) };
                    let copy = constraint::attach(host, table, old.name.clone(), kind)?;
                    copy.no_inherit = old.no_inherit;
                    copy.standing = if old.is_enforced() { copy.standing } else { old.standing };
                }
                _ => {}
            }
        }
        let indexes =
            if self.includes(LikeOption::Indexes) { rewrite::indexes_of(host, self.source.oid) } else { Vec::new() };
        indexes.iter().try_for_each(|index| self.copy_index(host, table, index))
    }

    fn copy_identity(&self, host: &mut dyn Host, table: &mut Table, old: usize, always: bool) -> Result<()> {
        let source = sequence::of_identity(host.catalog(), &self.source, old).and_then(|oid| host.catalog().table(oid));
        let it = *source.and_then(|source| source.sequence()).expect("an identity column has a sequence");
        let [start, increment, min, max, cache] =
            [it.start, it.increment, it.min, it.max, it.cache].map(|n| n.to_string());
        let options = &[
            SequenceOption::Start(&start),
            SequenceOption::Increment(&increment),
            SequenceOption::Min(Some(&min)),
            SequenceOption::Max(Some(&max)),
            SequenceOption::Cache(&cache),
            SequenceOption::Cycle(it.cycles),
        ];
        column::make_identity(host, table, self.position(old), Identity { always, options })
    }

    fn copy_index(&self, host: &mut dyn Host, table: &mut Table, index: &Index) -> Result<()> {
        copy_definition::refuse_whole_row(host, &self.source, &copy_definition::expressions_of(index))?;
        let index = copy_definition::index(host, index, &self.source, table);
        if let Some(served) = self.source.constraint_of(index.oid) {
            crate::constraint::key::add(host, table, index, None, served.deferral, ExistingRows::Empty).map(drop)
        } else {
            index::add(host, table, index, None, "idx", ExistingRows::Empty).map(drop)
        }
    }

    pub fn copy_comments(&self, host: &mut dyn TransactionAccess, table: &Table) -> Result<()> {
        if !self.includes(LikeOption::Comments) {
            return Ok(());
        }
        let columns = self.source.live_columns().map(|(old, _)| old);
        let columns =
            columns.map(|old| (Address::column(self.source.oid, old), Address::column(table.oid, self.position(old))));
        let constraints = self.source.constraints.iter().filter_map(|old| {
            let new = table.constraint_named(&old.name)?;
            Some((Address::constraint(self.source.oid, old.oid), Address::constraint(table.oid, new.oid)))
        });
        for (from, to) in columns.chain(constraints) {
            let text = host.catalog().comment_on(from).map(|comment| comment.text.clone());
            crate::object::comment::set(host, to, text.as_deref())?;
        }
        Ok(())
    }
}
