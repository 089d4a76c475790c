//! What a connection borrows while it runs: a stack and two buffers.
#![allow(unsafe_code)]

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use corosensei::stack::{DefaultStack, Stack};
use rustix::mm::{Advice, madvise};

/// Address space only: pages are backed when first touched. The deepest statement takes about 2 kB a level.
pub(crate) const STACK_BYTES: usize = 32 << 20;
/// Where address space is charged, full stacks may take this share of it. Further ones are small, so that those who wait
/// for a lock cannot leave its holder without a stack on which to commit.
const SHARE_OF_ADDRESS_SPACE: usize = 8;
const SMALL_STACK_BYTES: usize = 1 << 20;
/// What a pooled stack may keep backed.
const WARM_STACK_BYTES: usize = 64 << 10;
const WARM_BUFFER_BYTES: usize = 256 << 10;

/// How many more full stacks the workers may map.
static FULL_STACKS_LEFT: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let bytes = base::machine::address_space_bytes().unwrap_or(usize::MAX);
    AtomicUsize::new((bytes / SHARE_OF_ADDRESS_SPACE / STACK_BYTES).max(1))
});

/// Empty at the start of each turn.
#[derive(Default)]
pub struct Buffers {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
}

struct SpareStack {
    stack: DefaultStack,
    buffers: Buffers,
    used_since_trim: bool,
}

/// One worker's spare stacks. The last one returned is the first lent, while it is still in the cache.
#[derive(Default)]
pub(crate) struct StackPool {
    spare: Vec<SpareStack>,
    /// Lent only when no full stack is to be had.
    small: Vec<DefaultStack>,
}

pub(crate) fn new_stack() -> io::Result<DefaultStack> {
    DefaultStack::new(STACK_BYTES)
}

impl StackPool {
    pub(crate) fn lend(&mut self) -> io::Result<(DefaultStack, Buffers)> {
        match self.spare.pop() {
            Some(spare) => Ok((spare.stack, spare.buffers)),
            None => Ok((self.another_stack()?, Buffers::default())),
        }
    }

    #[cold]
    fn another_stack(&mut self) -> io::Result<DefaultStack> {
        if FULL_STACKS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            match new_stack() {
                Ok(stack) => return Ok(stack),
                Err(_) => FULL_STACKS_LEFT.fetch_add(1, Relaxed),
            };
        }
        self.small.pop().map_or_else(|| DefaultStack::new(SMALL_STACK_BYTES), Ok)
    }

    pub(crate) fn take_back(&mut self, stack: DefaultStack, mut buffers: Buffers) {
        if stack.base().get() - stack.limit().get() < STACK_BYTES {
            return self.small.push(stack);
        }
        for buffer in [&mut buffers.input, &mut buffers.output] {
            buffer.clear();
            if buffer.capacity() > WARM_BUFFER_BYTES {
                *buffer = Vec::new();
            }
        }
        self.spare.push(SpareStack { stack, buffers, used_since_trim: true });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spare.is_empty() && self.small.is_empty()
    }

    /// Frees the stacks that nobody borrowed since the last call, and the deep end of the others.
    pub(crate) fn trim(&mut self) {
        let unused = self.spare.extract_if(.., |spare| !std::mem::take(&mut spare.used_since_trim)).count();
        if unused > 0 {
            FULL_STACKS_LEFT.fetch_add(unused, Relaxed);
        }
        self.small.clear();
        for spare in &self.spare {
            let deep_end = std::ptr::with_exposed_provenance_mut(spare.stack.base().get() - STACK_BYTES);
            // SAFETY: The range lies inside the stack's own mapping, and no coroutine is on a spare stack.
            let _ = unsafe { madvise(deep_end, STACK_BYTES - WARM_STACK_BYTES, Advice::LinuxDontNeed) };
        }
    }
}

impl Drop for StackPool {
    fn drop(&mut self) {
        FULL_STACKS_LEFT.fetch_add(self.spare.len(), Relaxed);
    }
}
