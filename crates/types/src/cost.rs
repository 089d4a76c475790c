//! Keeps work on large values from stalling a worker or exhausting memory.
//!
//! The cost of a value estimates the work of reading it once, and for text is its length. Every call of a builtin, and
//! every type's input and output, goes through [`run_by_cost`] with the cost of its arguments, so none can forget to yield:
//!
//! | Cost | What happens |
//! | --- | --- |
//! | Under [`LIGHT_COST`] | The work just runs. |
//! | Under 512 kB | The task first yields if its slice is used up, and notices cancel requests. |
//! | More | The work runs on a thread of its own, while the worker serves its other connections. |
//!
//! Work that is slow for its input, or that makes much of little, must still yield and call [`check_size`] as it goes.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base::{Result, bail};

use crate::user::MAX_NESTING;
use crate::{Env, Value};

pub const MAX_VALUE_BYTES: usize = (1 << 30) - 5;
/// Work that costs less than this just runs, with no check for yielding.
pub const LIGHT_COST: usize = 4096;
/// Changing threads takes some tens of microseconds, which is about as long as it takes to copy this much.
const HEAVY: usize = 512 << 10;
/// Multiplying or printing a long number takes far longer than reading it.
const NUMERIC_FACTOR: usize = 64;

// A value that is nested too deeply must never count as light, or its depth would go unchecked.
const _: () = assert!(MAX_NESTING as usize * size_of::<Value>() > LIGHT_COST);

static VALUE_LIMIT: AtomicUsize = AtomicUsize::new(MAX_VALUE_BYTES);
static HEAVY_COST: AtomicUsize = AtomicUsize::new(HEAVY);

thread_local! {
    static PARKING_FORBIDDEN: Cell<bool> = const { Cell::new(false) };
}

/// Lets a test reach the limits with small values. It holds for the whole process.
#[doc(hidden)]
pub fn lower_limits(value_bytes: usize, heavy_cost: usize) {
    VALUE_LIMIT.store(value_bytes, Relaxed);
    HEAVY_COST.store(heavy_cost, Relaxed);
}

/// Call before building a value whose size the user controls, or as it grows.
#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > VALUE_LIMIT.load(Relaxed) { Err(too_large()) } else { Ok(()) }
}

#[cold]
fn too_large() -> base::Error {
    base::error!(PROGRAM_LIMIT_EXCEEDED, "requested length too large")
}

/// Collects the items of an array or the rows of a set, yielding and counting their memory as they come.
pub fn collect_values(values: impl IntoIterator<Item = Result<Value>>) -> Result<Vec<Value>> {
    let values = values.into_iter();
    let (mut gathered, mut bytes) = (Vec::with_capacity(values.size_hint().0.min(LIGHT_COST)), 0);
    for value in values {
        runtime::yield_point()?;
        let value = value?;
        bytes += value.memory_bytes();
        check_size(bytes)?;
        gathered.push(value);
    }
    Ok(gathered)
}

/// Runs `work` in the way that its cost calls for: see the table at the top of this module.
#[inline]
pub fn run_by_cost<T: Send>(cost: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if cost < LIGHT_COST { work() } else { run_costly(cost, work) }
}

#[cold]
#[inline(never)]
fn run_costly<T: Send>(cost: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    runtime::yield_soon();
    runtime::yield_point()?;
    let result = offload_if_heavy(cost, work)?;
    runtime::check_interrupts()?;
    Ok(result)
}

/// Like [`run_by_cost`], for work that has no way to fail.
#[inline]
pub fn offload_if_heavy<T: Send>(cost: usize, work: impl FnOnce() -> T + Send) -> T {
    if cost < LIGHT_COST {
        return work();
    }
    runtime::yield_soon();
    if cost < HEAVY_COST.load(Relaxed) || PARKING_FORBIDDEN.get() { work() } else { runtime::offload(work) }
}

/// Lets a caller that holds a mutex, and so must not park, convert values of any size to and from their stored forms.
pub fn without_parking<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            PARKING_FORBIDDEN.set(self.0);
        }
    }
    let _restore = Restore(PARKING_FORBIDDEN.replace(true));
    work()
}

/// Like [`run_by_cost`], for work that needs a shared reference to the session.
#[cold]
pub(crate) fn paced_with(
    env: &dyn Env,
    cost: usize,
    work: &mut (dyn FnMut(&dyn Env) -> Result<()> + Send),
) -> Result<()> {
    struct Lent<'a>(&'a dyn Env);
    // SAFETY: An `Env` is `Send`, so it may be used on any one thread at a time. If it is not also `Sync`, every reference
    // to it belongs to the calling task, and that is parked for as long as another thread has this one.
    unsafe impl Send for Lent<'_> {}

    let lent = Lent(env);
    run_costly(cost, move || {
        // Naming it whole makes the closure capture the wrapper, and not only its field.
        let lent = lent;
        work(lent.0)
    })
}

/// The cost of a call's arguments.
#[inline(always)]
pub fn of_all(values: &[&Value]) -> usize {
    let mut total = 0;
    for value in values {
        total += value.cost();
    }
    total
}

/// Adds up a compound value. One that shares its parts may be vast, so the walk stops at `limit`.
struct Meter {
    total: usize,
    limit: usize,
    numeric_factor: usize,
    depth: usize,
}

impl Meter {
    fn measure(value: &Value, limit: usize, numeric_factor: usize) -> Meter {
        let mut meter = Meter { total: 0, limit, numeric_factor, depth: 0 };
        meter.add(value, 0);
        meter
    }

    fn add(&mut self, value: &Value, depth: usize) {
        self.depth = self.depth.max(depth);
        match value {
            Value::Text(text) => self.total += text.len(),
            Value::Bytes(bytes) => self.total += bytes.len(),
            Value::Numeric(n) => self.total += n.heap_bytes() * self.numeric_factor,
            Value::Array(array) if array.element.len > 0 => self.total += size_of_val(&array.items[..]),
            Value::Array(array) => self.add_parts(&array.items, depth),
            Value::Record(record) => self.add_parts(&record.values, depth),
            Value::Range(range) => {
                if let Some([lower, upper]) = &range.bounds {
                    self.add_parts([&lower.value, &upper.value], depth);
                }
            }
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Interval(_) | Value::Large(_) => {}
        }
    }

    fn add_parts<'a>(&mut self, parts: impl IntoIterator<Item = &'a Value>, depth: usize) {
        for part in parts {
            if self.total > self.limit {
                return;
            }
            self.total += size_of::<Value>();
            self.depth = self.depth.max(depth + 1);
            match part {
                Value::Int(_) => {}
                Value::Text(text) => self.total += text.len(),
                _ => self.add(part, depth + 1),
            }
        }
    }
}

impl Value {
    /// An estimate of the work of reading the value once. Counting stops when the value is known to be heavy.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        match self {
            Value::Text(text) => text.len(),
            Value::Int(_) => 0,
            _ => self.cost_of_any(),
        }
    }

    #[inline]
    fn cost_of_any(&self) -> usize {
        match self {
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Interval(_) | Value::Large(_) => 0,
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Numeric(n) => n.heap_bytes() * NUMERIC_FACTOR,
            Value::Array(_) | Value::Record(_) | Value::Range(_) => self.compound_cost(),
        }
    }

    fn compound_cost(&self) -> usize {
        Meter::measure(self, HEAVY, NUMERIC_FACTOR).total
    }

    /// Refuses a value that is too large, or nested too deeply. Call it on a value that has just been made of others.
    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        match self {
            Value::Text(text) => check_size(text.len()),
            Value::Bytes(bytes) => check_size(bytes.len()),
            Value::Array(_) | Value::Record(_) | Value::Range(_) => self.check_compound_limits(),
            _ => Ok(()),
        }
    }

    fn check_compound_limits(&self) -> Result<()> {
        // A row of a table may be twice as large as a value.
        let limit = VALUE_LIMIT.load(Relaxed) * if matches!(self, Value::Record(_)) { 2 } else { 1 };
        // Counting is quick next to any other work on a value, so only a million parts or so are worth a thread.
        let mut meter = Meter::measure(self, 64 * HEAVY, 1);
        if meter.total > meter.limit {
            meter = runtime::offload(|| Meter::measure(self, limit, 1));
        }
        if meter.total > limit {
            return Err(too_large());
        } else if meter.depth > MAX_NESTING.into() {
            bail!(PROGRAM_LIMIT_EXCEEDED, "values cannot be nested more than {MAX_NESTING} levels deep");
        }
        Ok(())
    }
}
