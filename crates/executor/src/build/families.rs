//! Makes what writes to a table with descendants, and what each of those does for it.

use base::Result;
use catalog::Event;
use ir::{Errand, TableRef};
use planner::plan::{self, Action, Method, Store};

use super::Builder;
use crate::family::{Delegate, FamilyChange, Fit, Router};
use crate::lock::Target;
use crate::upsert::Attempt;
use crate::write::{Change, Inserter};

/// What does a member's errand.
pub enum Part {
    Insert(Box<Inserter>),
    Upsert(Box<Attempt>),
    Change(Target, Box<Change>),
}

impl Part {
    pub fn close(&mut self) {
        match self {
            Part::Insert(inserter) => inserter.close(),
            Part::Upsert(attempt) => attempt.new.close(),
            Part::Change(_, change) => change.close(),
        }
    }
}

impl Builder<'_> {
    /// Also gives the row that it stores.
    pub fn errand<'w>(&mut self, write: &'w plan::Write, batches: bool) -> Result<(Part, Option<&'w TableRef>)> {
        Ok(match &write.method {
            Method::Always(Action { old: None, store: Some(store) }) => {
                (Part::Insert(Box::new(self.inserter(write, store, batches)?)), Some(&store.row))
            }
            Method::Upsert { insert, .. } => (Part::Upsert(Box::new(self.attempt(write)?)), Some(&insert.row)),
            Method::Always(action) => {
                let mut change = Box::new(self.change(write, action)?);
                change.is_move = write.delegated.as_ref().is_some_and(|it| it.errand == Errand::Leave);
                change.new.iter_mut().for_each(|new| new.may_leave = true);
                (Part::Change(self.target(&write.old), change), action.store.as_ref().map(|store| &store.row))
            }
            Method::Merge { .. } => unreachable!("a merge is made of other errands"),
        })
    }

    pub(super) fn fits(&mut self, fits: &[plan::Fit]) -> Result<Vec<Fit>> {
        let fit = |fit: &plan::Fit| {
            Ok(Fit { key: self.compiler.compile_each(&fit.key)?, map: fit.map.clone(), partition: fit.partition })
        };
        fits.iter().map(fit).collect()
    }

    pub(super) fn router(&mut self, store: &Store, errand: Errand, batches: bool) -> Result<Option<Router>> {
        let Some((family, key)) = &store.routes else { return Ok(None) };
        let (key, inserts) = (self.compiler.compile_each(key)?, Delegate::new(&store.row, errand, batches));
        Ok(Some(Router { family: family.clone(), key, inserts, last: None }))
    }

    pub(super) fn family_change(
        &mut self,
        write: &plan::Write,
        action: &Action,
        is_sole_writer: bool,
    ) -> Result<Option<FamilyChange>> {
        let (old, store) = (&write.old.source, action.store.as_ref());
        let Some(member) = old.member else { return Ok(None) };
        let moving = store.filter(|_| !matches!(write.method, Method::Upsert { .. }));
        let router = moving.map(|store| self.router(store, Errand::Insert, false)).transpose()?.flatten();
        Ok(Some(FamilyChange {
            member: member.index(),
            row_id: old.row_id.index(),
            changes: Delegate::new(
                &write.new,
                store.map_or(Errand::Delete, |store| Errand::Update(store.assigned.clone())),
                store.is_none(),
            ),
            maker: store.map(|store| self.row_maker(store)).transpose()?,
            moves: router.map(|router| (Delegate::new(&write.new, Errand::Leave, true), router)),
            hooks: self.row_hooks(write, if store.is_some() { Event::Update } else { Event::Delete })?,
            is_sole_writer,
        }))
    }
}
