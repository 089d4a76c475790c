//! A task's way to its client, for a notice that is raised deep within a statement, where the socket is out of reach.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use base::{Error, Result};

use crate::context::{in_coroutine, with_task};

/// Sends a notice at once, behind all earlier output. It may park.
pub type Outlet<'a> = &'a dyn Fn(&Error) -> Result<()>;

/// Makes `outlet` the running coroutine's while `work` runs.
#[inline]
pub fn lend_outlet<T>(outlet: Outlet, work: impl FnOnce() -> T) -> T {
    struct Restore(*mut ());
    impl Drop for Restore {
        fn drop(&mut self) {
            with_task(|task| task.outlet().store(self.0, Relaxed));
        }
    }
    assert!(in_coroutine(), "only a connection has a client");
    let _restore = with_task(|task| {
        let outer = Restore(task.outlet().load(Relaxed));
        task.outlet().store((&raw const outlet).cast_mut().cast(), Relaxed);
        outer
    });
    work()
}

/// Calls `work` with the outlet, if one is on loan. A compute thread that acts as the task has none.
pub fn with_outlet(work: impl FnOnce(Outlet)) {
    if !in_coroutine() {
        return;
    }
    let lent = with_task(|task| task.outlet().load(Relaxed));
    // SAFETY: Only `lend_outlet` stores a pointer, to its own argument, and it takes that back before it returns or unwinds.
    // A task has one coroutine at a time and we are in it, so that call is above us on this stack, and outlasts `work`.
    if let Some(&outlet) = unsafe { lent.cast::<Outlet>().as_ref() } {
        work(outlet);
    }
}
