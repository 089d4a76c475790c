//! Row locks, and the recheck of READ COMMITTED, which PostgreSQL calls EvalPlanQual (`execMain.c`).
//!
//! A statement may find that a row which it wants to lock or change has been updated by a transaction that committed after
//! its snapshot. It then takes the newest version, if that still meets its conditions. Say `UPDATE stock SET qty = qty - 1
//! WHERE qty > 0` sees 1, and waits for another transaction that leaves 0. The recheck finds `qty > 0` false, and skips the
//! row.
//!
//! The row's partners in the join are still in their registers, so the recheck only loads the newest version over the old
//! one, and evaluates the conditions again. The old values go back before the input moves on.
//!
//! In PostgreSQL the newest version has another `ctid`, and applications rely on that: of two who claim a job by
//! `WHERE ctid = (SELECT ctid ... LIMIT 1)`, the one who waited must find no match. So while the conditions are evaluated
//! again, the row has a `ctid` that no row has.

use base::{Error, Oid, Result, RowId, error};
use expr::{Program, Register};
use ir::{LockStrength, LockWait, RowLock};
use storage::{RowLockMode, Snapshot, Tree, WriteOutcome};
use types::Value;

use crate::operator::{Context, Input, Operator};
use crate::scan::RowDecoder;

/// Marks the `ctid` of a reloaded row. Row ids have 48 bits, so no real one has this bit set.
const CHANGED_ROW_ID: i64 = 1 << 48;

/// One step of evaluating a plan's conditions again.
pub enum RecheckStep {
    /// The row is dropped unless the condition holds.
    Require(Program),
    /// An outer join's condition. Unless it holds, the registers of the nullable side become NULL.
    NullUnless(Program, Vec<Register>),
    /// Computes a column again.
    Compute(Program, Register),
    /// Saves registers that the next steps may overwrite.
    Preserve(Vec<Register>),
}

/// A table whose current row is to be locked or written.
pub struct TargetTable {
    /// `None` for a view, and for a hierarchy, whose children have the rows.
    pub tree: Option<Tree>,
    pub decoder: RowDecoder,
}

impl TargetTable {
    #[inline]
    pub fn tree(&self) -> &Tree {
        self.tree.as_ref().expect("only a table's rows are locked")
    }

    /// If the table is a hierarchy, the child that has the current row.
    #[inline]
    fn member(&self, cx: &mut Context<'_>) -> Result<Option<TargetTable>> {
        let Some(register) = self.decoder.member else { return Ok(None) };
        let table = cx.host.catalog().table(Oid(cx.registers[register].as_int() as u32)).cloned();
        let table = table.ok_or_else(|| Error::internal("a locked table is gone"))?;
        let tree = table.tree().map(|tree| cx.host.txn().engine().tree(tree)).transpose()?;
        Ok(Some(TargetTable { tree, decoder: self.decoder.for_child(&table) }))
    }

    /// Loads a row into the registers. With no snapshot, that is the newest version of a row that we have locked.
    pub fn load(&self, id: RowId, snapshot: Option<&Snapshot>, cx: &mut Context<'_>) -> Result<()> {
        if let Some(member) = self.member(cx)? {
            return member.load(id, snapshot, cx);
        }
        let Some(snapshot) = snapshot else {
            // FOR KEY SHARE lets others replace the row's large values, so the snapshot is held until they have been read.
            let latest = cx.host.txn().latest_snapshot();
            let outcome = self.load(id, Some(&latest), cx);
            cx.host.txn().release(latest);
            return outcome;
        };
        let mut row = Vec::new();
        let writer = cx.host.txn().get(self.tree(), id, snapshot, &mut row)?;
        self.decoder
            .set_writer(writer.ok_or_else(|| Error::internal("a row that is to be changed is gone"))?, cx.registers);
        self.decoder.decode(id, &row, cx.registers, cx.host)
    }

    pub fn blank(&self, cx: &mut Context<'_>) {
        for register in self.decoder.registers() {
            cx.registers[register] = Value::Null;
        }
    }
}

pub struct Recheck {
    steps: Vec<RecheckStep>,
    /// What has been overwritten, oldest first.
    saved: Vec<(Register, Value)>,
    /// The registers that hold the ids of the reloaded rows.
    reloaded: Vec<Register>,
}

impl Recheck {
    pub fn new(steps: Vec<RecheckStep>) -> Recheck {
        Recheck { steps, saved: Vec::new(), reloaded: Vec::new() }
    }

    /// Loads the newest version of a row that we have locked.
    pub fn reload(&mut self, target: &TargetTable, cx: &mut Context<'_>) -> Result<()> {
        self.save(target, cx);
        self.reloaded.push(target.decoder.row_id_register());
        target.load(target.decoder.row_id(cx.registers), None, cx)
    }

    /// Makes it look as if there were no such row.
    pub fn blank(&mut self, target: &TargetTable, cx: &mut Context<'_>) {
        self.save(target, cx);
        target.blank(cx);
    }

    fn save(&mut self, target: &TargetTable, cx: &Context<'_>) {
        self.saved.extend(target.decoder.registers().map(|register| (register, cx.registers[register].clone())));
    }

    /// Evaluates a condition on the rows that have been loaded again.
    pub fn holds(&self, condition: &Program, cx: &mut Context<'_>) -> Result<bool> {
        let mark_row_ids = |registers: &mut [Value], mark: i64| {
            for &register in &self.reloaded {
                if let Value::Int(id) = &mut registers[register] {
                    *id = *id & !CHANGED_ROW_ID | mark;
                }
            }
        };
        mark_row_ids(cx.registers, CHANGED_ROW_ID);
        let holds = condition.is_true(cx);
        mark_row_ids(cx.registers, 0);
        holds
    }

    pub fn passes(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        for step in &self.steps {
            match step {
                RecheckStep::Require(condition) if !self.holds(condition, cx)? => return Ok(false),
                RecheckStep::NullUnless(condition, nullable) if !self.holds(condition, cx)? => {
                    self.saved.extend(nullable.iter().map(|&at| (at, std::mem::take(&mut cx.registers[at]))));
                }
                RecheckStep::Compute(column, register) => {
                    self.saved.push((*register, cx.registers[*register].clone()));
                    column.run(cx)?;
                }
                RecheckStep::Preserve(registers) => {
                    self.saved.extend(registers.iter().map(|&at| (at, cx.registers[at].clone())));
                }
                _ => {}
            }
        }
        Ok(true)
    }

    /// Restores what a recheck has overwritten, and moves the input on.
    #[inline]
    pub fn advance(&mut self, input: &mut Input, cx: &mut Context<'_>) -> Result<bool> {
        while let Some((register, value)) = self.saved.pop() {
            cx.registers[register] = value;
        }
        self.reloaded.clear();
        input.next(cx)
    }

    pub fn forget(&mut self) {
        self.saved.clear();
        self.reloaded.clear();
    }
}

pub struct LockRows {
    pub input: Input,
    pub targets: Vec<(TargetTable, RowLock)>,
    pub recheck: Recheck,
}

impl LockRows {
    /// Says whether the row is still to be returned.
    fn lock(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let mut updated = false;
        for (target, lock) in &self.targets {
            let mode = match lock.strength {
                LockStrength::KeyShare => RowLockMode::KeyShare,
                LockStrength::Share => RowLockMode::Share,
                LockStrength::NoKeyUpdate => RowLockMode::NoKeyUpdate,
                LockStrength::Update => RowLockMode::Update,
            };
            let (id, member) = (target.decoder.row_id(cx.registers), target.member(cx)?);
            match cx.host.txn().lock_row(
                member.as_ref().unwrap_or(target).tree(),
                id,
                cx.snapshot,
                mode,
                lock.wait == LockWait::Wait,
            )? {
                WriteOutcome::Done => {}
                WriteOutcome::Updated => {
                    self.recheck.reload(target, cx)?;
                    updated = true;
                }
                WriteOutcome::Busy if lock.wait == LockWait::NoWait => {
                    let table = &target.decoder.table().name;
                    return Err(error!(LOCK_NOT_AVAILABLE, "could not obtain lock on row in relation \"{table}\""));
                }
                WriteOutcome::Busy | WriteOutcome::Deleted | WriteOutcome::ChangedByMe => return Ok(false),
            }
        }
        Ok(!updated || self.recheck.passes(cx)?)
    }
}

impl Operator for LockRows {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.recheck.forget();
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.recheck.advance(&mut self.input, cx)? {
            if self.lock(cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.recheck.forget();
        self.input.close();
    }
}
