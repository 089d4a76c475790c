//! Row locks, and READ COMMITTED's second look at a row that another transaction has updated.
//!
//! The row's partners in the join are still in their registers, so that second look is only this: load the newest
//! version over the old one, and evaluate the conditions again. The old values go back before the input moves on.
//!
//! In PostgreSQL the newest version has another `ctid`, and applications rely on that: of two who claim a job by
//! `WHERE ctid = (SELECT ctid ... LIMIT 1)`, the one who waited must find no match. So while the conditions are evaluated
//! again, the row has a `ctid` that no row has.

use base::{Error, Oid, Result, RowId, error};
use expr::{Program, Register};
use ir::{LockStrength, LockWait, RowLock};
use storage::{RowLockMode, Snapshot, Tree, Verdict};
use types::Value;

use crate::context::{Context, Input, Operator};
use crate::scan::RowDecoder;

/// Row ids have 48 bits, so none has this one set.
const CHANGED_ROW_ID: i64 = 1 << 48;

pub enum Step {
    Require(Program),
    NullUnless(Program, Vec<Register>),
    Compute(Program, Register),
}

/// A table whose current row is to be locked or written.
pub struct Target {
    /// A view has none.
    pub tree: Option<Tree>,
    pub decoder: RowDecoder,
}

impl Target {
    #[inline]
    pub fn tree(&self) -> &Tree {
        self.tree.as_ref().expect("only a table's rows are locked")
    }

    /// If it is a family, the member that has the current row.
    #[inline]
    fn member(&self, cx: &mut Context<'_>) -> Result<Option<Target>> {
        let Some(register) = self.decoder.member else { return Ok(None) };
        let table = cx.host.catalog().table(Oid(cx.registers[register].as_int() as u32)).cloned();
        let table = table.ok_or_else(|| Error::internal("a locked table is gone"))?;
        let tree = table.tree().map(|tree| cx.host.txn().engine().tree(tree)).transpose()?;
        Ok(Some(Target { tree, decoder: self.decoder.for_member(&table) }))
    }

    /// With no snapshot, the newest version of a row that we have locked.
    pub fn load(&self, id: RowId, snapshot: Option<&Snapshot>, cx: &mut Context<'_>) -> Result<()> {
        if let Some(member) = self.member(cx)? {
            return member.load(id, snapshot, cx);
        }
        let (mut row, txn) = (Vec::new(), cx.host.txn());
        let writer = match snapshot {
            Some(snapshot) => txn.get(self.tree(), id, snapshot, &mut row)?,
            None => txn.get_locked(self.tree(), id, &mut row)?,
        };
        self.decoder
            .set_writer(writer.ok_or_else(|| Error::internal("a row that is to be changed is gone"))?, cx.registers);
        self.decoder.decode(id, &row, cx.registers)
    }

    pub fn blank(&self, cx: &mut Context<'_>) {
        self.decoder.registers().for_each(|register| cx.registers[register] = Value::Null);
    }
}

pub struct Recheck {
    steps: Vec<Step>,
    /// What has been overwritten, oldest first.
    saved: Vec<(Register, Value)>,
    /// Those of the row ids of the tables whose rows have been loaded again.
    reloaded: Vec<Register>,
}

impl Recheck {
    pub fn new(steps: Vec<Step>) -> Recheck {
        Recheck { steps, saved: Vec::new(), reloaded: Vec::new() }
    }

    /// Loads the newest version of a row that we have locked.
    pub fn reload(&mut self, target: &Target, cx: &mut Context<'_>) -> Result<()> {
        self.save(target, cx);
        self.reloaded.push(target.decoder.row_id_register());
        target.load(target.decoder.row_id(cx.registers), None, cx)
    }

    /// Makes it look as if there were no such row.
    pub fn blank(&mut self, target: &Target, cx: &mut Context<'_>) {
        self.save(target, cx);
        target.blank(cx);
    }

    fn save(&mut self, target: &Target, cx: &Context<'_>) {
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
                Step::Require(condition) if !self.holds(condition, cx)? => return Ok(false),
                Step::NullUnless(condition, nullable) if !self.holds(condition, cx)? => {
                    self.saved.extend(nullable.iter().map(|&at| (at, std::mem::take(&mut cx.registers[at]))));
                }
                Step::Compute(column, register) => {
                    self.saved.push((*register, cx.registers[*register].clone()));
                    column.run(cx)?;
                }
                _ => {}
            }
        }
        Ok(true)
    }

    /// Undoes any second look, and moves the input on.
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
    pub targets: Vec<(Target, RowLock)>,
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
                Verdict::Done => {}
                Verdict::Updated => {
                    self.recheck.reload(target, cx)?;
                    updated = true;
                }
                Verdict::Busy if lock.wait == LockWait::NoWait => {
                    let table = &target.decoder.table().name;
                    return Err(error!(LOCK_NOT_AVAILABLE, "could not obtain lock on row in relation \"{table}\""));
                }
                Verdict::Busy | Verdict::Deleted | Verdict::ChangedByMe => return Ok(false),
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
