//! MERGE.

use base::{Result, bail, error};
use catalog::Event;
use ir::{Change, Expr, MergeAction, MergeArm, MergeMatch};
use syntax::ast;
use types::Type;

use crate::Binder;
use crate::names::clause::Clause;
use crate::write::assign::insert_columns;
use crate::write::{BoundWrite, WriteTarget};

/// The kind of a WHEN clause, and which of a MERGE's `count` relations its rows lack. The target is the first.
pub(crate) fn absent_relations(when: ast::MergeMatch, count: usize) -> (MergeMatch, std::ops::Range<usize>) {
    match when {
        ast::MergeMatch::Matched => (MergeMatch::Matched, 0..0),
        ast::MergeMatch::NotMatchedByTarget => (MergeMatch::NotMatchedByTarget, 0..1),
        ast::MergeMatch::NotMatchedBySource => (MergeMatch::NotMatchedBySource, 1..count),
    }
}

impl Binder<'_> {
    pub(crate) fn merge(&mut self, merge: &ast::Merge) -> Result<BoundWrite> {
        if merge.with.is_some_and(|with| with.recursive) {
            bail!(SYNTAX_ERROR, "WITH RECURSIVE is not supported for MERGE statement");
        }
        let follows_catch_all = |(position, arm): (usize, &ast::MergeArm)| {
            merge.arms[..position].iter().any(|earlier| earlier.when == arm.when && earlier.condition.is_none())
        };
        if merge.arms.iter().enumerate().any(follows_catch_all) {
            bail!(SYNTAX_ERROR, "unreachable WHEN clause specified after unconditional WHEN clause");
        }
        let event = |arm: &ast::MergeArm| match arm.action {
            ast::MergeAction::Nothing => None,
            ast::MergeAction::Insert { .. } => Some(Event::Insert),
            ast::MergeAction::Update(_) => Some(Event::Update),
            ast::MergeAction::Delete => Some(Event::Delete),
        };
        let mut target =
            self.open_target(merge.with, &merge.table, &Vec::from_iter(merge.arms.iter().filter_map(event)))?;
        let source = self.seeing_from(1, |binder| binder.from_clause(&[merge.source]))?.remove(0);
        let condition =
            self.in_clause(Clause::JoinCondition, |binder| binder.condition("JOIN/ON", &merge.condition))?;
        let condition = target.restrict(Some(condition)).expect("there is a condition");
        let relations = self.level().relations.len();
        let source_presence = self.may_be_absent(1..relations);
        self.columns.set_type(source_presence, Type::BOOL);
        let arms = merge.arms.iter().map(|arm| self.merge_arm(&mut target, arm)).collect::<Result<_>>()?;
        let action = self.columns.add("merge_action", Type::TEXT);
        self.level().merge_action = Some(action);
        let change = Change::Merge(Box::new(ir::Merge { source, condition, arms, source_presence, action }));
        self.finish_write(target, change, merge.returning)
    }

    /// An arm sees only the sides that its rows have.
    fn merge_arm(&mut self, target: &mut WriteTarget, arm: &ast::MergeArm) -> Result<MergeArm> {
        let relations = &mut self.level().relations;
        let were_hidden: Vec<_> = relations.iter().map(|relation| relation.hidden).collect();
        let (when, absent) = absent_relations(arm.when, relations.len());
        for relation in relations[absent].iter_mut() {
            relation.hidden = true;
        }
        let condition =
            arm.condition.map(|test| self.in_clause(Clause::MergeWhen, |binder| binder.condition("WHEN", test)));
        let condition = condition.transpose()?;
        let condition = if when == MergeMatch::NotMatchedBySource { target.restrict(condition) } else { condition };
        let action = match arm.action {
            ast::MergeAction::Nothing => MergeAction::Nothing,
            ast::MergeAction::Delete => MergeAction::Delete,
            ast::MergeAction::Update(assignments) => MergeAction::Update(self.assignments(&target.old, assignments)?),
            ast::MergeAction::Insert { columns, values, overriding } => {
                self.level().overriding = overriding;
                let destinations = insert_columns(self, &target.defaults, columns)?;
                let values = self.in_clause(Clause::Values, |binder| {
                    binder.inserted_values(&target.defaults, columns, &destinations, values)
                })?;
                MergeAction::Insert(self.with_defaults(&target.defaults, values)?)
            }
        };
        for (relation, hidden) in self.level().relations.iter_mut().zip(were_hidden) {
            relation.hidden = hidden;
        }
        Ok(MergeArm { when, condition, action })
    }

    pub(crate) fn merge_action(&mut self, offset: u32) -> Result<Expr> {
        let action = self.levels.iter().rev().find_map(|level| level.merge_action).ok_or_else(|| {
            error!(SYNTAX_ERROR, "MERGE_ACTION() can only be used in the RETURNING list of a MERGE command").at(offset)
        })?;
        Ok(self.columns.read(action))
    }
}
