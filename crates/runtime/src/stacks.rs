//! What a connection borrows while it runs: a stack and two buffers.
#![allow(unsafe_code)]

use std::io;

use corosensei::stack::{DefaultStack, Stack};
use rustix::mm::{Advice, madvise};

/// Address space only: pages are backed when first touched. The deepest statement takes about 2 kB a level.
pub(crate) const STACK_BYTES: usize = 32 << 20;
/// What a pooled stack may keep backed.
const WARM_STACK_BYTES: usize = 64 << 10;
const WARM_BUFFER_BYTES: usize = 256 << 10;

/// Empty at the start of each turn.
#[derive(Default)]
pub struct Buffers {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
}

struct Kit {
    stack: DefaultStack,
    buffers: Buffers,
    used_since_trim: bool,
}

/// One worker's spare kits. The last one returned is the first lent, while it is still in the cache.
#[derive(Default)]
pub(crate) struct Kits {
    spare: Vec<Kit>,
}

pub(crate) fn new_stack() -> io::Result<DefaultStack> {
    DefaultStack::new(STACK_BYTES)
}

impl Kits {
    pub(crate) fn lend(&mut self) -> io::Result<(DefaultStack, Buffers)> {
        match self.spare.pop() {
            Some(kit) => Ok((kit.stack, kit.buffers)),
            None => Ok((new_stack()?, Buffers::default())),
        }
    }

    pub(crate) fn take_back(&mut self, stack: DefaultStack, mut buffers: Buffers) {
        for buffer in [&mut buffers.input, &mut buffers.output] {
            buffer.clear();
            if buffer.capacity() > WARM_BUFFER_BYTES {
                *buffer = Vec::new();
            }
        }
        self.spare.push(Kit { stack, buffers, used_since_trim: true });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spare.is_empty()
    }

    /// Frees the kits that nobody borrowed since the last call, and the deep end of the other stacks.
    pub(crate) fn trim(&mut self) {
        self.spare.retain_mut(|kit| std::mem::take(&mut kit.used_since_trim));
        for kit in &self.spare {
            let deep_end = std::ptr::with_exposed_provenance_mut(kit.stack.base().get() - STACK_BYTES);
            // SAFETY: The range lies inside the stack's own mapping, and no coroutine is on a spare stack.
            let _ = unsafe { madvise(deep_end, STACK_BYTES - WARM_STACK_BYTES, Advice::LinuxDontNeed) };
        }
    }
}
