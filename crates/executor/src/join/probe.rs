//! The inner side of a nested loop that turns into a hash table.
//!
//! At first each run looks its rows up, or with no index scans for them. Once there have been so many runs that a hash table of
//! all the rows would have been cheaper, it builds one, and answers from that. So a loop that was planned for ten outer rows
//! and gets a million costs about what a hash join would, and the outer rows keep their order.

use base::Result;
use planner::plan::probe_limit_bytes;

use crate::join::hash::JoinTable;
use crate::keys::ComputedKey;
use crate::operator::{Context, Input, Operator};

/// Where the rows of the current run come from.
#[derive(Clone, Copy)]
pub enum Source {
    LookUp,
    Scan,
    /// The next of them in the table.
    Table(Option<usize>),
}

pub struct Probe {
    pub all_rows: Input,
    pub look_up: Option<Input>,
    pub own_key: ComputedKey,
    pub sought_key: ComputedKey,
    pub table: JoinTable,
    /// The table is built after so many runs, if it fits in memory.
    pub patience: u64,
    pub runs: u64,
    pub is_built: bool,
    pub source: Source,
}

impl Probe {
    /// Says whether the rows fit.
    fn build(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let limit_bytes = probe_limit_bytes(cx.host.work_mem_bytes());
        self.all_rows.open(cx)?;
        while self.all_rows.next(cx)? {
            if let Some(key) = self.own_key.compute(cx)? {
                self.table.add(Some(key), cx)?;
            }
            if self.table.bytes() > limit_bytes {
                self.table.clear(cx);
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Operator for Probe {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        if self.runs == self.patience {
            self.is_built = self.build(cx)?;
        }
        self.runs += 1;
        if let Some(look_up) = self.look_up.as_mut().filter(|_| !self.is_built) {
            self.source = Source::LookUp;
            return look_up.open(cx);
        }
        self.source = match self.sought_key.compute(cx)? {
            Some(_) if !self.is_built => self.all_rows.open(cx).map(|()| Source::Scan)?,
            key => Source::Table(key.and_then(|key| self.table.first(key))),
        };
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        match (self.source, &mut self.look_up) {
            (Source::Table(row), _) => {
                runtime::yield_point()?;
                self.source = Source::Table(row.and_then(|row| self.table.restore(row, cx.registers)));
                Ok(row.is_some())
            }
            (Source::LookUp, Some(look_up)) => look_up.next(cx),
            _ => {
                while self.all_rows.next(cx)? {
                    if self.own_key.compute(cx)? == Some(self.sought_key.encoder.key()) {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }

    fn close(&mut self) {
        // Most executions of an adaptive join only look up.
        if self.runs >= self.patience || self.look_up.is_none() {
            self.table.close();
            self.own_key.encoder.close();
            self.sought_key.encoder.close();
            self.all_rows.close();
        }
        (self.runs, self.is_built) = (0, false);
        if let Some(look_up) = &mut self.look_up {
            look_up.close();
        }
    }
}
