//! Builds the operators that write to a table hierarchy, and the writer of each child table.

use base::Result;
use catalog::Event;
use ir::{RoutedWrite, TableRef};
use planner::plan::{self, Action, Method, Store};

use super::Builder;
use crate::hierarchy::{Dispatcher, HierarchyChange, PartitionCheck, Router};
use crate::write::recheck::TargetTable;
use crate::write::upsert::SpeculativeInsert;
use crate::write::{Change, Inserter};

/// Carries out a routed write on one child table.
pub enum ChildWriter {
    Insert(Box<Inserter>),
    Upsert(Box<SpeculativeInsert>),
    Change(TargetTable, Box<Change>),
}

impl ChildWriter {
    pub fn close(&mut self) {
        match self {
            ChildWriter::Insert(inserter) => inserter.close(),
            ChildWriter::Upsert(attempt) => attempt.new.close(),
            ChildWriter::Change(_, change) => change.close(),
        }
    }
}

impl Builder<'_> {
    /// Builds the writer of a child table. Also gives the row that it stores, unless it deletes.
    pub fn child_writer<'w>(
        &mut self,
        write: &'w plan::Write,
        batches: bool,
    ) -> Result<(ChildWriter, Option<&'w TableRef>)> {
        Ok(match &write.method {
            Method::Always(Action { old: None, store: Some(store) }) => {
                (ChildWriter::Insert(Box::new(self.inserter(write, store, batches)?)), Some(&store.row))
            }
            Method::Upsert { insert, .. } => (ChildWriter::Upsert(Box::new(self.attempt(write)?)), Some(&insert.row)),
            Method::Always(action) => {
                let mut change = Box::new(self.change(write, action)?);
                change.is_move = write.delegated.as_ref().is_some_and(|it| it.operation == RoutedWrite::MoveOut);
                if let Some(new) = &mut change.new {
                    new.may_move = true;
                }
                (ChildWriter::Change(self.target(&write.old), change), action.store.as_ref().map(|store| &store.row))
            }
            Method::Merge { .. } => unreachable!("a merge is made of other errands"),
        })
    }

    pub(super) fn fits(&mut self, fits: &[plan::Fit]) -> Result<Vec<PartitionCheck>> {
        let fit = |fit: &plan::Fit| {
            let (compute_key, key) = self.compiler.compile_each(&fit.key)?;
            Ok(PartitionCheck { compute_key, key, map: fit.map.clone(), partition: fit.partition })
        };
        fits.iter().map(fit).collect()
    }

    pub(super) fn router(&mut self, store: &Store, routed_write: RoutedWrite, batches: bool) -> Result<Option<Router>> {
        let Some((family, key)) = &store.routes else { return Ok(None) };
        let (compute_key, key) = self.compiler.compile_each(key)?;
        let inserts = Dispatcher::new(&store.row, routed_write, batches);
        Ok(Some(Router { hierarchy: family.clone(), compute_key, key, inserts, last: None }))
    }

    pub(super) fn hierarchy_change(
        &mut self,
        write: &plan::Write,
        action: &Action,
        is_sole_writer: bool,
    ) -> Result<Option<HierarchyChange>> {
        let (old, store) = (&write.old.source, action.store.as_ref());
        let Some(member) = old.table_oid else { return Ok(None) };
        let router = match store {
            Some(store) if !matches!(write.method, Method::Upsert { .. }) => {
                self.router(store, RoutedWrite::Insert, false)?
            }
            _ => None,
        };
        Ok(Some(HierarchyChange {
            member: member.index(),
            row_id: old.row_id.index(),
            changes: Dispatcher::new(
                &write.new,
                store.map_or(RoutedWrite::Delete, |store| RoutedWrite::Update(store.assigned.clone())),
                store.is_none(),
            ),
            maker: store.map(|store| self.row_maker(store)).transpose()?,
            moves: router.map(|router| (Dispatcher::new(&write.new, RoutedWrite::MoveOut, true), router)),
            hooks: self.row_hooks(write, if store.is_some() { Event::Update } else { Event::Delete })?,
            is_sole_writer,
            last: None,
        }))
    }
}
