//! What the running task can do to itself: park, yield, and notice interruptions.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use base::{Error, Result};
use corosensei::Yielder;

use crate::task::{Deadline, RunsOn, Task};
use crate::time::{Instant, now};
use crate::{held, sim};

/// How long a task may keep its worker from the others.
const SLICE: Duration = Duration::from_millis(1);
/// Calls of [`yield_point`] between two looks at the clock, unless the rounds between them turn out to be slow.
const YIELD_CHECK_INTERVAL: u32 = 64;

/// Why a coroutine gave up its thread.
#[derive(Clone, Copy)]
pub(crate) enum Suspension {
    Park(Instant),
    Yield,
}

/// Lives at the base of a coroutine's stack.
struct Context<'a> {
    task: &'a Task,
    yielder: &'a Yielder<(), Suspension>,
    /// When the time slice began. The first look at the clock sets it, so that short work never reads the clock.
    slice_began: Cell<Option<Instant>>,
    /// How many yield points this task passes between two looks at the clock.
    pace: Cell<u32>,
}

thread_local! {
    /// The coroutine that is running on this thread, or null.
    static CONTEXT: Cell<*const Context<'static>> = const { Cell::new(ptr::null()) };
    static CALLS_UNTIL_CHECK: Cell<u32> = const { Cell::new(YIELD_CHECK_INTERVAL) };
    static THREAD_TASK: Task = Task::new(RunsOn::Thread(std::thread::current()));
    /// The task whose computation this thread is running, if any.
    static ACTING_FOR: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// Runs `work` on a plain thread as `task`, which is parked meanwhile.
pub(crate) fn act_as<T>(task: Task, work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            ACTING_FOR.set(None);
        }
    }
    ACTING_FOR.set(Some(task));
    let _leave = Leave;
    work()
}

/// Runs a coroutine's body as `task`.
pub(crate) fn enter<T>(task: &Task, yielder: &Yielder<(), Suspension>, body: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            CONTEXT.set(ptr::null());
        }
    }
    let context = Context { task, yielder, slice_began: Cell::new(None), pace: Cell::new(YIELD_CHECK_INTERVAL) };
    CONTEXT.set((&raw const context).cast());
    let _leave = Leave;
    body()
}

#[inline]
fn with_context<T>(run: impl FnOnce(Option<&Context<'_>>) -> T) -> T {
    // SAFETY: The pointer is set only while the coroutine that owns the context is running: `enter` and `suspend`
    // clear it whenever that stops. So our caller is on that coroutine's stack, above the context.
    run(unsafe { CONTEXT.get().as_ref() })
}

impl Context<'_> {
    fn suspend(&self, why: Suspension) {
        let this = CONTEXT.replace(ptr::null());
        self.yielder.suspend(why);
        CONTEXT.set(this);
        self.slice_began.set(None);
    }
}

/// Whether the caller is a task that shares its thread, as a connection does.
pub fn in_coroutine() -> bool {
    !CONTEXT.get().is_null()
}

#[inline]
pub(crate) fn with_task<T>(run: impl FnOnce(&Task) -> T) -> T {
    with_context(|context| match context {
        Some(context) => run(context.task),
        None => ACTING_FOR.with_borrow(|acting_for| match acting_for {
            Some(task) => run(task),
            None => THREAD_TASK.with(run),
        }),
    })
}

pub fn current() -> Task {
    with_task(Task::clone)
}

/// The number of the running task's locale, which starts as zero. The layers above give it its meaning.
#[inline]
pub fn locale() -> u32 {
    with_task(|task| task.locale().load(Relaxed))
}

#[inline]
pub fn set_locale(number: u32) {
    with_task(|task| task.locale().store(number, Relaxed));
}

/// Waits for [`Task::wake`].
#[track_caller]
pub fn park() {
    park_until(Instant::NEVER);
}

/// Waits for [`Task::wake`], or until `time`.
#[track_caller]
pub fn park_until(time: Instant) {
    held::assert_none();
    with_context(|context| match context {
        Some(context) => context.suspend(Suspension::Park(time)),
        None if THREAD_TASK.with(Task::take_wake) => {}
        None => {
            match time {
                Instant::NEVER => std::thread::park(),
                _ => std::thread::park_timeout(time - now()),
            }
            THREAD_TASK.with(Task::take_wake);
        }
    });
}

/// Like [`park_until`], for waits that a cancel request or the task's deadline may end.
pub fn park_interruptibly(time: Instant) -> Result<()> {
    check_interrupts()?;
    park_until(time.min(with_task(Task::due)));
    Ok(())
}

pub fn sleep(duration: Duration) -> Result<()> {
    let end = now() + duration;
    while now() < end {
        park_interruptibly(end)?;
    }
    Ok(())
}

/// A sleep that nothing interrupts.
pub fn pause(duration: Duration) {
    let end = now() + duration;
    while now() < end {
        park_until(end);
    }
}

/// Lets the others on this thread run.
pub fn yield_now() {
    held::assert_none();
    with_context(|context| context.map_or_else(std::thread::yield_now, |context| context.suspend(Suspension::Yield)));
}

/// Returns a pending interruption, or the deadline's error once it has passed.
pub fn check_interrupts() -> Result<()> {
    with_task(Task::check_interrupts)
}

/// Sets the task's deadline, and returns the one that it replaces. A deadline fires once.
pub fn set_deadline(deadline: Option<Deadline>) -> Option<Deadline> {
    with_task(|task| task.set_deadline(deadline))
}

/// A cooperative yield point, like PostgreSQL's `CHECK_FOR_INTERRUPTS`. Call it in each round of a long loop. It yields
/// about every millisecond, and reports interruptions.
#[inline]
pub fn yield_point() -> Result<()> {
    let left = CALLS_UNTIL_CHECK.get() - 1;
    if left > 0 {
        CALLS_UNTIL_CHECK.set(left);
        return Ok(());
    }
    check_time_slice()
}

/// Makes the next [`yield_point`] look at the clock. Call it for a round that is far slower than most. It never parks.
#[inline]
pub fn yield_soon() {
    CALLS_UNTIL_CHECK.set(1);
}

#[cold]
fn check_time_slice() -> Result<()> {
    CALLS_UNTIL_CHECK.set(YIELD_CHECK_INTERVAL);
    held::assert_none();
    if !sim::is_running() {
        share_worker();
        CALLS_UNTIL_CHECK
            .set(with_context(|context| context.map_or(YIELD_CHECK_INTERVAL, |context| context.pace.get())));
    }
    check_interrupts()
}

fn share_worker() {
    with_context(|context| {
        let Some(context) = context else { return };
        let used = context.slice_began.get().map(|began| began.elapsed());
        if used.is_some_and(|used| used >= SLICE) {
            context.suspend(Suspension::Yield);
        }
        if context.slice_began.get().is_none() {
            context.slice_began.set(Some(now()));
        }
        // A slice that ran far over shows that the rounds are slow, so the clock is then read after each.
        let ran_over = used.is_some_and(|used| used >= 4 * SLICE);
        context.pace.set(if ran_over { 1 } else { YIELD_CHECK_INTERVAL.min(2 * context.pace.get()) });
    });
}

/// A place where others may run, in work that cannot be interrupted or whose rounds take microseconds. A simulation
/// switches tasks here at random, in place of the threads that it does not have.
pub fn interleave() {
    held::assert_none();
    match sim::wants_switch() {
        Some(true) => yield_now(),
        Some(false) => {}
        None => share_worker(),
    }
}

/// Always false, except in a simulation, which uses it to take the paths that only a race between threads leads to.
#[inline]
pub fn simulated_race() -> bool {
    sim::wants_switch() == Some(true)
}

/// Ends the process, or the simulated one, without running another line of it. Recovery takes over.
pub fn fatal(error: &Error) -> ! {
    if sim::halt(error) {
        loop {
            with_context(|context| context.expect("simulated code runs in tasks").suspend(Suspension::Yield));
        }
    }
    tracing::error!(hint = error.hint, "stopping at once, to recover at the next start: {error}");
    std::process::abort()
}
