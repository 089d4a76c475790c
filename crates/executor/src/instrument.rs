//! Counts and times an operator's work, for EXPLAIN ANALYZE.

use std::sync::Arc;
use std::time::Instant;

use base::Result;
use planner::Measure;
use runtime::{Mutex, PageCounts};

use crate::operator::{Context, Input, Operator};

pub struct Measured {
    pub input: Input,
    pub total: Arc<Mutex<Measure>>,
    pub has_given_row: bool,
}

impl Measured {
    fn timed<T>(&mut self, work: impl FnOnce(&mut Input) -> Result<T>) -> Result<T> {
        let (pages, start) = (PageCounts::of_this_task(), Instant::now());
        let result = work(&mut self.input);
        let (elapsed, mut total) = (start.elapsed(), self.total.lock());
        total.time += elapsed;
        total.pages += PageCounts::of_this_task() - pages;
        if !self.has_given_row {
            total.startup += elapsed;
        }
        result
    }
}

impl Operator for Measured {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.has_given_row = false;
        self.total.lock().loops += 1;
        self.timed(|input| input.open(cx))
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let more = self.timed(|input| input.next(cx))?;
        self.has_given_row = true;
        self.total.lock().rows += u64::from(more);
        Ok(more)
    }

    fn close(&mut self) {
        self.input.close();
    }
}
