//! The simple operators with one input.

use base::{Result, bail};
use expr::{Program, Register};
use types::Value;

use crate::keys::KeyRuns;
use crate::memory::spool::RegisterSpool;
use crate::operator::{Context, Input, Operator};

pub struct Filter {
    pub input: Input,
    pub condition: Program,
}

impl Operator for Filter {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if self.condition.is_true(cx)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

/// Evaluates a condition once, and gives all of its input or none. PostgreSQL shows it as a "One-Time Filter".
pub struct Gate {
    pub input: Input,
    pub condition: Program,
    pub is_open: bool,
}

impl Operator for Gate {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_open = self.condition.is_true(cx)?;
        if self.is_open { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        Ok(self.is_open && self.input.next(cx)?)
    }

    fn skip(&mut self, most: u64, cx: &mut Context<'_>) -> Result<u64> {
        if self.is_open { self.input.skip(most, cx) } else { Ok(0) }
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Project {
    pub input: Input,
    pub columns: Program,
}

impl Operator for Project {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if !self.input.next(cx)? {
            return Ok(false);
        }
        self.columns.run(cx)?;
        Ok(true)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Limit {
    pub input: Input,
    pub limit: Option<Program>,
    pub offset: Option<Program>,
    /// Gets `limit + offset`, so that a sort below can keep only that many rows.
    pub bound: Register,
    /// For FETCH ... WITH TIES.
    pub ties: Option<KeyRuns>,
    pub to_skip: i64,
    pub to_give: i64,
}

impl Operator for Limit {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let mut count = |program: &Option<Program>| -> Result<Option<i64>> {
            let Some(program) = program else { return Ok(None) };
            Ok(Some(program.value(cx)?).filter(|value| !value.is_null()).map(Value::as_int))
        };
        self.to_skip = count(&self.offset)?.unwrap_or(0);
        if self.to_skip < 0 {
            bail!(INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET must not be negative");
        }
        self.to_give = count(&self.limit)?.unwrap_or(i64::MAX);
        if self.to_give < 0 {
            bail!(INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT must not be negative");
        }
        cx.registers[self.bound].set_int(self.to_give.saturating_add(self.to_skip));
        if let Some(ties) = &mut self.ties {
            ties.restart();
        }
        if self.to_give > 0 { self.input.open(cx) } else { Ok(()) }
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.to_give == 0 {
            let Some(ties) = self.ties.as_mut().filter(|ties| ties.has_begun()) else { return Ok(false) };
            return Ok(self.input.next(cx)? && !ties.begins(cx.registers));
        }
        let to_skip = std::mem::take(&mut self.to_skip) as u64;
        if (to_skip > 0 && self.input.skip(to_skip, cx)? < to_skip) || !self.input.next(cx)? {
            return Ok(false);
        }
        self.to_give -= 1;
        if let Some(ties) = &mut self.ties {
            ties.begins(cx.registers);
        }
        Ok(true)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

/// Gives the first row of each run of equal keys in a sorted input.
pub struct Unique {
    pub input: Input,
    pub runs: KeyRuns,
}

impl Operator for Unique {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.runs.restart();
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        while self.input.next(cx)? {
            if self.runs.begins(cx.registers) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.runs.close();
        self.input.close();
    }
}

/// For grouping sets: gives each input row once for each set, with NULL for the keys that the set lacks.
pub struct Expand {
    pub input: Input,
    /// For each set, whether it has each key.
    pub sets: Vec<Vec<bool>>,
    /// For each key, the register of its input and the register of its output.
    pub keys: Vec<[Register; 2]>,
    pub number: Register,
    pub next_set: usize,
}

impl Operator for Expand {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.next_set = 0;
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if self.next_set == 0 && !self.input.next(cx)? {
            return Ok(false);
        }
        for (&[source, key], &is_in_set) in self.keys.iter().zip(&self.sets[self.next_set]) {
            cx.registers[key] = if is_in_set { cx.registers[source].clone() } else { Value::Null };
        }
        cx.registers[self.number].set_int(self.next_set as i64);
        self.next_set = (self.next_set + 1) % self.sets.len();
        Ok(true)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

/// Spools its input, so that it can be read again without being computed again.
pub struct Materialize {
    pub input: Input,
    pub saved: RegisterSpool,
    pub reusable: bool,
    pub is_filled: bool,
    pub position: usize,
}

impl Operator for Materialize {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        if !(self.reusable && self.is_filled) {
            self.saved.rows.clear();
            self.input.open(cx)?;
            while self.input.next(cx)? {
                self.saved.save(cx)?;
            }
            self.is_filled = true;
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::yield_point()?;
        if self.position == self.saved.rows.len() {
            return Ok(false);
        }
        self.position += 1;
        self.saved.restore(self.position - 1, cx.registers).map(|()| true)
    }

    fn close(&mut self) {
        self.is_filled = false;
        self.saved.rows.clear();
        self.input.close();
    }
}
