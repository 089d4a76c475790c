//! Merges sorted inputs that fill the same registers, with a heap of their next rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use base::Result;

use crate::keys::KeyEncoder;
use crate::memory::ParkedRow;
use crate::operator::{Context, Input, Operator};

pub struct MergeAppend {
    /// Each with its next row.
    pub inputs: Vec<(Input, ParkedRow)>,
    pub key: KeyEncoder,
    /// The key of each of those rows, and the number of its input.
    pub heap: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// The entry that was given last. Its input moves on only when another row is asked for.
    pub given: Option<(Vec<u8>, usize)>,
}

impl MergeAppend {
    fn advance(&mut self, (mut key, number): (Vec<u8>, usize), cx: &mut Context<'_>) -> Result<()> {
        let (input, row) = &mut self.inputs[number];
        if input.next(cx)? {
            self.key.encode(cx.registers).clone_into(&mut key);
            row.park(cx.registers);
            self.heap.push(Reverse((key, number)));
        }
        Ok(())
    }
}

impl Operator for MergeAppend {
    fn open(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.heap.clear();
        self.given = None;
        for number in 0..self.inputs.len() {
            self.inputs[number].0.open(cx)?;
            self.advance((Vec::new(), number), cx)?;
        }
        Ok(())
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        if let Some(given) = self.given.take() {
            self.advance(given, cx)?;
        }
        let Some(Reverse(least)) = self.heap.pop() else { return Ok(false) };
        self.inputs[least.1].1.resume(cx.registers);
        self.given = Some(least);
        Ok(true)
    }

    fn close(&mut self) {
        self.heap.clear();
        self.given = None;
        self.key.close();
        for (input, row) in &mut self.inputs {
            row.close();
            input.close();
        }
    }
}
