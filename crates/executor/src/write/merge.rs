//! MERGE. Its input is the join of the source and the target, and each joined row runs the first WHEN clause that fits it. If
//! a concurrent update makes a matched row fail the join's condition, both halves are then treated as unmatched, as in
//! PostgreSQL's `ExecMergeMatched`.

use base::{Result, error};
use expr::{Program, Register};
use ir::MergeMatch;
use storage::WriteOutcome;

use crate::operator::{Context, Input, Operator};
use crate::write::Change;
use crate::write::pipeline::NewRow;
use crate::write::recheck::{Recheck, TargetTable};

pub struct Merge {
    pub input: Input,
    pub target: TargetTable,
    pub arms: Vec<Arm>,
    pub condition: Program,
    pub source_presence: Register,
    pub label: Register,
    /// All the registers of the new row. A delete sets them to NULL for RETURNING.
    pub new_registers: Vec<Register>,
    pub recheck: Recheck,
    /// Whether the current source row has lost its partner to another transaction, and is yet to be treated as unmatched.
    pub is_orphaned: bool,
}

pub struct Arm {
    pub when: MergeMatch,
    pub condition: Option<Program>,
    pub action: Action,
}

pub enum Action {
    Nothing,
    Insert(NewRow),
    Change(Change),
}

fn first_arm<'a>(arms: &'a mut [Arm], when: MergeMatch, cx: &mut Context<'_>) -> Result<Option<&'a mut Action>> {
    for arm in arms.iter_mut().filter(|arm| arm.when == when) {
        if cx.holds(&arm.condition)? {
            return Ok(Some(&mut arm.action));
        }
    }
    Ok(None)
}

impl Merge {
    /// Handles a source row that has no match. Says whether a row was written.
    fn for_source_row(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let Some(Action::Insert(new)) = first_arm(&mut self.arms, MergeMatch::NotMatchedByTarget, cx)? else {
            return Ok(false);
        };
        cx.registers[self.label].set_text("INSERT");
        new.insert(self.target.tree.as_ref(), None, cx)
    }

    /// Handles a target row, matched or not. Says whether a row was written.
    fn for_target_row(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let mut when = if cx.registers[self.source_presence].is_null() {
            MergeMatch::NotMatchedBySource
        } else {
            MergeMatch::Matched
        };
        let mut snapshot = Some(cx.snapshot);
        while let Some(Action::Change(change)) = first_arm(&mut self.arms, when, cx)? {
            let is_first_visit = change.visit(&self.target, cx)?;
            let Some(verdict) = change.apply(&self.target, snapshot.take(), None, cx)? else { break };
            match verdict {
                WriteOutcome::Done => {
                    cx.registers[self.label].set_text(if change.is_update() { "UPDATE" } else { "DELETE" });
                    cx.set_null(if change.is_update() { &[] } else { &self.new_registers });
                    return Ok(true);
                }
                WriteOutcome::Updated => {
                    self.recheck.reload(&self.target, cx)?;
                    if when == MergeMatch::Matched && !self.recheck.holds(&self.condition, cx)? {
                        (when, self.is_orphaned) = (MergeMatch::NotMatchedBySource, true);
                    }
                }
                WriteOutcome::Deleted | WriteOutcome::Busy => {
                    self.is_orphaned = when == MergeMatch::Matched;
                    break;
                }
                WriteOutcome::ChangedByMe if is_first_visit => return Err(change.already_modified()),
                WriteOutcome::ChangedByMe => {
                    return Err(error!(CARDINALITY_VIOLATION, "MERGE command cannot affect row a second time")
                        .hint("Ensure that not more than one source row matches any one target row."));
                }
            }
        }
        Ok(false)
    }
}

impl Operator for Merge {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_orphaned = false;
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            if std::mem::take(&mut self.is_orphaned) {
                self.recheck.blank(&self.target, cx);
            } else if !self.recheck.advance(&mut self.input, cx)? {
                return Ok(false);
            }
            let has_target_row = self.target.decoder.has_row(cx.registers);
            let is_written = if has_target_row { self.for_target_row(cx)? } else { self.for_source_row(cx)? };
            if is_written {
                return Ok(true);
            }
        }
    }

    fn close(&mut self) {
        for arm in &mut self.arms {
            match &mut arm.action {
                Action::Nothing => {}
                Action::Insert(new) => new.close(),
                Action::Change(change) => change.close(),
            }
        }
        self.recheck.forget();
        self.input.close();
    }
}
