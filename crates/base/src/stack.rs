//! Turns running out of stack into error 54001.

use std::cell::Cell;

use crate::{Result, error};

/// Kept free for the frames between two checks, and for building and unwinding the error.
const RESERVE_BYTES: usize = 256 << 10;
/// What a thread that is not running a task may use below its first check. Rust gives it 2 MB.
const PLAIN_THREAD_BYTES: usize = 1 << 20;

thread_local! {
    static FLOOR: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Call once in each level of a recursion whose depth the user controls.
#[inline]
pub fn check() -> Result<()> {
    let marker = 0u8;
    let here = (&raw const marker).addr();
    if here > FLOOR.get() { Ok(()) } else { check_at_floor(here) }
}

#[cold]
fn check_at_floor(here: usize) -> Result<()> {
    if FLOOR.get() == usize::MAX {
        FLOOR.set(here.saturating_sub(PLAIN_THREAD_BYTES));
        return Ok(());
    }
    Err(error!(STATEMENT_TOO_COMPLEX, "stack depth limit exceeded"))
}

/// Runs `run`, which switches to the stack whose lowest address is `limit`.
#[inline]
pub fn with_limit<T>(limit: usize, run: impl FnOnce() -> T) -> T {
    let outer = FLOOR.replace(limit + RESERVE_BYTES);
    let result = run();
    FLOOR.set(outer);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descend(depth: u64) -> Result<u64> {
        check()?;
        if depth == 0 { Ok(0) } else { Ok(std::hint::black_box(descend(depth - 1)?) + 1) }
    }

    #[test]
    fn deep_recursion_is_an_error() {
        assert_eq!(descend(100), Ok(100));
        assert_eq!(descend(u64::MAX).unwrap_err().code, crate::SqlState::STATEMENT_TOO_COMPLEX);
    }
}
