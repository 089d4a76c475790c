//! The entries of WITH: rows that are made once for several scans, and recursion.

use base::{Error, Result};
use expr::Register;

use crate::context::{Context, Input, Operator};
use crate::keys::{KeyEncoder, KeyTable};
use crate::spool::Saved;

pub struct Common {
    pub root: Option<Input>,
    pub saved: Saved,
    pub is_correlated: bool,
    pub changes_rows: bool,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Unopened,
    Running,
    Done,
}

impl Common {
    /// Runs until it has so many rows, or no more.
    fn fill(&mut self, rows: usize, cx: &mut Context<'_>) -> Result<()> {
        let Some(root) = &mut self.root else { return Ok(()) };
        base::stack::check()?;
        if self.stage == Stage::Unopened {
            root.open(cx)?;
            self.stage = Stage::Running;
        }
        while self.stage == Stage::Running && self.saved.rows.len() < rows {
            if root.next(cx)? { self.saved.save(cx)? } else { self.stage = Stage::Done }
        }
        Ok(())
    }

    fn forget(&mut self) {
        self.stage = Stage::Unopened;
        self.saved.rows.clear();
    }

    pub fn close(&mut self) {
        self.forget();
        self.root.iter_mut().for_each(|root| root.close());
    }
}

impl Context<'_> {
    fn with_common<T>(&mut self, index: usize, work: impl FnOnce(&mut Common, &mut Self) -> Result<T>) -> Result<T> {
        let mut common =
            self.commons[index].take().ok_or_else(|| Error::internal("a WITH query is already running"))?;
        let result = work(&mut common, self);
        self.commons[index] = Some(common);
        result
    }
}

pub struct CommonScan {
    pub index: usize,
    pub columns: Vec<Register>,
    pub position: usize,
}

impl Operator for CommonScan {
    fn open(&mut self, _: &mut Context<'_>) -> Result<()> {
        self.position = 0;
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        runtime::breathe()?;
        self.position += 1;
        cx.with_common(self.index, |common, cx| {
            common.fill(self.position, cx)?;
            let rows = &mut common.saved.rows;
            if self.position > rows.len() {
                Ok(false)
            } else {
                rows.restore(self.position - 1, &self.columns, cx.registers).map(|()| true)
            }
        })
    }

    fn close(&mut self) {}
}

pub struct With {
    pub input: Input,
    pub commons: Vec<usize>,
}

impl Operator for With {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        for &index in &self.commons {
            cx.commons[index].iter_mut().filter(|common| common.is_correlated).for_each(|common| common.forget());
        }
        self.input.open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if self.input.next(cx)? {
            return Ok(true);
        }
        // PostgreSQL finishes them from the last to the first, which shows where they conflict.
        for &index in self.commons.iter().rev() {
            cx.with_common(index, |common, cx| if common.changes_rows { common.fill(usize::MAX, cx) } else { Ok(()) })?;
        }
        Ok(false)
    }

    fn close(&mut self) {
        self.input.close();
    }
}

pub struct Recursion {
    pub inputs: [Input; 2],
    pub is_first_round: bool,
    /// The common plan that holds the rows of the last round.
    pub work: usize,
    pub this_round: Saved,
    /// For a UNION without ALL.
    pub distinct: Option<(KeyEncoder, KeyTable)>,
}

impl Operator for Recursion {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.is_first_round = true;
        self.this_round.rows.clear();
        self.distinct.iter_mut().for_each(|(_, seen)| seen.clear(cx.memory));
        self.inputs[0].open(cx)
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        loop {
            while self.inputs[usize::from(!self.is_first_round)].next(cx)? {
                let insert =
                    |(key, seen): &mut (KeyEncoder, KeyTable)| seen.insert(key.encode(cx.registers), cx.memory);
                if self.distinct.as_mut().map(insert).transpose()?.is_none_or(|(_, is_new)| is_new) {
                    return self.this_round.save(cx).map(|()| true);
                }
            }
            if self.this_round.rows.is_empty() {
                return Ok(false);
            }
            cx.commons[self.work].iter_mut().for_each(|work| std::mem::swap(&mut work.saved, &mut self.this_round));
            self.this_round.rows.clear();
            self.is_first_round = false;
            self.inputs[1].open(cx)?;
        }
    }

    fn close(&mut self) {
        self.this_round.rows.clear();
        self.distinct.iter_mut().for_each(|(_, seen)| seen.close());
        self.inputs.iter_mut().for_each(|input| input.close());
    }
}
