//! Counts the memory of what cannot spill, and keeps rows within that count.

pub mod key_set;
pub mod server_limit;
pub mod spool;

use base::{Result, error};
use expr::Register;
use types::Value;

use crate::memory::server_limit::{Claim, SERVER};

/// What one statement may hold in hash tables and materialized rows, unless `work_mem` is larger still.
pub const STATEMENT_LIMIT_BYTES: usize = 1 << 30;
/// A buffer up to this size is kept for the next execution.
const KEPT_BYTES: usize = 4096;
/// Moving or freeing a larger buffer would keep a worker from its other connections.
const MAX_WORKER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Budget {
    used_bytes: usize,
    limit_bytes: usize,
    claim: Claim,
}

impl Budget {
    pub fn new(work_mem_bytes: usize) -> Budget {
        Budget { used_bytes: 0, limit_bytes: work_mem_bytes.max(STATEMENT_LIMIT_BYTES), claim: Claim::default() }
    }

    /// Caps the size at which something spills. However large `work_mem` is, it then does so well before the statement fails.
    pub fn spill_threshold(&self, wanted_bytes: usize) -> usize {
        wanted_bytes.min(self.limit_bytes / 4)
    }
}

/// One holder's share of the budget.
#[derive(Default)]
pub struct Charge(usize);

impl Charge {
    #[inline]
    pub fn add(&mut self, budget: &mut Budget, bytes: usize) -> Result<()> {
        self.0 += bytes;
        budget.used_bytes += bytes;
        if budget.used_bytes > budget.limit_bytes {
            return Err(exceeded(budget.limit_bytes));
        }
        if budget.claim.cover(budget.used_bytes) { Ok(()) } else { Err(exhausted()) }
    }

    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn release(&mut self, budget: &mut Budget) {
        debug_assert!(self.0 <= budget.used_bytes, "a charge is released to the budget that it was added to");
        budget.used_bytes -= std::mem::take(&mut self.0);
    }
}

#[cold]
fn exceeded(limit_bytes: usize) -> base::Error {
    error!(OUT_OF_MEMORY, "out of memory")
        .detail(format!("The statement needs more than {} MB for hash tables and stored rows.", limit_bytes >> 20))
        .hint("Set \"work_mem\" above that, or have the statement handle fewer rows.")
}

#[cold]
fn exhausted() -> base::Error {
    error!(OUT_OF_MEMORY, "out of memory")
        .detail(format!("The running statements together need more than {} MB.", SERVER.limit_bytes >> 20))
        .hint("Try again when fewer large statements are running.")
}

/// Does work that cannot stop to yield. If it moves many `bytes`, it runs on another thread.
#[cold]
pub fn run_unyielding(bytes: usize, work: impl FnOnce() + Send) {
    if bytes > MAX_WORKER_BYTES { runtime::blocking(work) } else { work() }
}

/// Like [`Vec::reserve`], for a buffer that may be large.
#[inline]
pub fn reserve<T: Send>(buffer: &mut Vec<T>, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        run_unyielding(size_of_val(&buffer[..]), || buffer.reserve(more));
    }
}

/// Empties a buffer, and frees it if it is large.
#[inline]
pub fn recycle<T: Send>(buffer: &mut Vec<T>) {
    match buffer.capacity() * size_of::<T>() {
        ..=KEPT_BYTES => buffer.clear(),
        bytes => run_unyielding(bytes, || *buffer = Vec::new()),
    }
}

/// Copies of some registers, for any number of rows.
pub struct RowStore {
    registers: Vec<Register>,
    values: Vec<Value>,
    len: usize,
    charge: Charge,
}

impl RowStore {
    pub fn new(registers: Vec<Register>) -> RowStore {
        RowStore { registers, values: Vec::new(), len: 0, charge: Charge::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.charge.bytes()
    }

    /// `extra_bytes` is what the caller keeps for each row besides.
    pub fn save(&mut self, registers: &[Value], budget: &mut Budget, extra_bytes: usize) -> Result<()> {
        let values = self.registers.iter().map(|&register| &registers[register]);
        self.charge.add(budget, extra_bytes + values.clone().map(Value::memory_bytes).sum::<usize>())?;
        reserve(&mut self.values, self.registers.len());
        self.values.extend(values.cloned());
        self.len += 1;
        Ok(())
    }

    #[inline]
    pub fn restore(&self, row: usize, registers: &mut [Value]) {
        debug_assert!(row < self.len, "only a saved row is restored");
        for (&register, value) in self.registers.iter().zip(&self.values[row * self.registers.len()..]) {
            registers[register].set(value);
        }
    }

    pub fn clear(&mut self, budget: &mut Budget) {
        self.charge.release(budget);
        self.values.clear();
        self.len = 0;
    }

    pub fn close(&mut self) {
        recycle(&mut self.values);
        (self.len, self.charge) = Default::default();
    }
}

/// The values of some registers, set aside while those hold another row.
pub struct ParkedRow(Vec<(Register, Value)>);

impl ParkedRow {
    pub fn new(registers: Vec<Register>) -> ParkedRow {
        ParkedRow(registers.into_iter().map(|register| (register, Value::Null)).collect())
    }

    #[inline]
    pub fn park(&mut self, registers: &[Value]) {
        for (register, value) in &mut self.0 {
            value.set(&registers[*register]);
        }
    }

    #[inline]
    pub fn resume(&self, registers: &mut [Value]) {
        for (register, value) in &self.0 {
            registers[*register].set(value);
        }
    }

    pub fn close(&mut self) {
        for (_, value) in &mut self.0 {
            *value = Value::Null;
        }
    }
}
