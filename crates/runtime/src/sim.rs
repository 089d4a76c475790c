//! The simulated runtime, for deterministic simulation testing in the manner of FoundationDB. Every task is a coroutine on the
//! caller's thread, and one seed decides order and time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base::{Error, Rng};
use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};
use parking_lot::Mutex;

use crate::context::{self, Suspension};
use crate::task::RunsOn;
use crate::{Instant, Task, stacks};

type Body = Box<dyn FnOnce()>;

/// One life of a simulated process.
pub struct Simulation {
    rng: Rng,
    crash_after_steps: u64,
    time_limit: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SimulationEnd {
    /// The first task returned.
    Finished,
    /// It was cut off as planned.
    Crashed,
    /// It ended itself with [`crate::fatal`].
    Halted(Error),
    /// It had not finished by its time limit.
    Stuck,
}

/// The tasks that have been woken and have not run yet.
#[derive(Default)]
pub(crate) struct ReadyQueue {
    ready: Mutex<Vec<usize>>,
}

struct State {
    rng: Rng,
    now: Instant,
    /// One in how many calls of [`crate::interleave`] switch tasks.
    switch_odds: u64,
    spawned: Vec<Body>,
    halted: Option<Error>,
}

struct Simulated {
    coroutine: Option<Coroutine<(), Suspension, (), DefaultStack>>,
    stack_limit: usize,
    task: Task,
    timer: Instant,
}

thread_local! {
    static RUNNING: Cell<bool> = const { Cell::new(false) };
    /// Mapping a stack costs far more than running most tasks.
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
    static STATE: RefCell<Option<State>> = const { RefCell::new(None) };
}

impl Simulation {
    pub fn new(seed: u64) -> Simulation {
        Simulation { rng: Rng::new(seed), crash_after_steps: u64::MAX, time_limit: Duration::from_secs(600) }
    }

    /// Stops every task where it stands after so many task switches, as a kill would.
    #[must_use]
    pub fn crash_after(mut self, steps: u64) -> Simulation {
        self.crash_after_steps = steps;
        self
    }

    /// Runs `main` and whatever it [spawns](crate::spawn). Tasks that are left are unwound, so their destructors run:
    /// cut the disk off first if those must have no effect.
    pub fn run(mut self, main: impl FnOnce() + 'static, before_unwinding: impl FnOnce()) -> SimulationEnd {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                drop(STATE.take());
                RUNNING.set(false);
            }
        }
        assert!(!RUNNING.replace(true), "simulations do not nest");
        let _leave = Leave;
        let switch_odds = *self.rng.pick(&[1, 2, 8, 64]);
        let spawned = vec![Box::new(main) as Body];
        STATE.set(Some(State { rng: self.rng.fork(), now: Instant(0), switch_odds, spawned, halted: None }));
        let mut scheduler = Scheduler::default();
        let ending = (0..self.crash_after_steps).find_map(|_| scheduler.step(&mut self.rng, self.time_limit));
        before_unwinding();
        ending.unwrap_or(SimulationEnd::Crashed)
    }
}

#[derive(Default)]
struct Scheduler {
    ready_queue: Arc<ReadyQueue>,
    tasks: Vec<Simulated>,
    timers: BTreeSet<(Instant, usize)>,
}

impl Scheduler {
    fn step(&mut self, rng: &mut Rng, time_limit: Duration) -> Option<SimulationEnd> {
        for body in with_state(|state| std::mem::take(&mut state.spawned)) {
            self.admit(body);
        }
        if self.advance_time(rng) > Instant(0) + time_limit {
            return Some(SimulationEnd::Stuck);
        }
        let index = {
            let mut ready = self.ready_queue.ready.lock();
            let chosen = rng.index(ready.len());
            ready.swap_remove(chosen)
        };
        self.resume(index);
        let halted = with_state(|state| state.halted.take()).map(SimulationEnd::Halted);
        halted.or_else(|| self.tasks[0].coroutine.is_none().then_some(SimulationEnd::Finished))
    }

    fn admit(&mut self, body: Body) {
        let task = Task::new(RunsOn::Simulation(self.ready_queue.clone(), self.tasks.len()));
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop).or_else(|| stacks::new_stack().ok());
        let stack = stack.expect("there is room for a stack");
        let stack_limit = stack.limit().get();
        let own = task.clone();
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| context::enter(&own, yielder, body));
        task.wake();
        self.tasks.push(Simulated { coroutine: Some(coroutine), stack_limit, task, timer: Instant::NEVER });
    }

    /// A step takes a few microseconds. If nobody is ready, time jumps to the next timer.
    fn advance_time(&mut self, rng: &mut Rng) -> Instant {
        let mut now = with_state(|state| state.now) + Duration::from_micros(rng.below(20));
        if self.ready_queue.ready.lock().is_empty() {
            now = now.max(self.timers.first().map_or(Instant::NEVER, |timer| timer.0));
        }
        while let Some(&(_, index)) = self.timers.first().filter(|timer| timer.0 <= now) {
            self.timers.pop_first();
            self.tasks[index].task.wake();
        }
        with_state(|state| state.now = now);
        now
    }

    fn resume(&mut self, index: usize) {
        let simulated = &mut self.tasks[index];
        let Some(coroutine) = &mut simulated.coroutine else { return };
        simulated.task.take_wake();
        self.timers.remove(&(simulated.timer, index));
        match base::stack::with_limit(simulated.stack_limit, || coroutine.resume(())) {
            CoroutineResult::Yield(Suspension::Yield) => simulated.task.wake(),
            CoroutineResult::Yield(Suspension::Park(time)) => {
                simulated.timer = time;
                self.timers.insert((time, index));
            }
            CoroutineResult::Return(()) => simulated.retire(),
        }
    }
}

impl Simulated {
    fn retire(&mut self) {
        if let Some(mut coroutine) = self.coroutine.take() {
            coroutine.force_unwind();
            SPARE_STACKS.with_borrow_mut(|spare| spare.push(coroutine.into_stack()));
        }
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        self.retire();
    }
}

impl ReadyQueue {
    pub(crate) fn make_ready(&self, index: usize) {
        self.ready.lock().push(index);
    }
}

fn with_state<T>(run: impl FnOnce(&mut State) -> T) -> T {
    STATE.with_borrow_mut(|state| run(state.as_mut().expect("a simulation is running")))
}

#[inline]
pub(crate) fn is_running() -> bool {
    RUNNING.get()
}

#[inline]
pub(crate) fn now() -> Option<Instant> {
    is_running().then(|| with_state(|state| state.now))
}

#[inline]
pub(crate) fn wants_switch() -> Option<bool> {
    is_running().then(|| with_state(|state| state.rng.one_in(state.switch_odds)))
}

pub(crate) fn spawn(body: Body) {
    with_state(|state| state.spawned.push(body));
}

/// Mostly quick, and now and then slow enough for much else to happen meanwhile.
pub(crate) fn wait_for_disk() {
    let micros = with_state(|state| if state.rng.one_in(50) { state.rng.below(20_000) } else { state.rng.below(300) });
    context::pause(Duration::from_micros(micros));
}

/// The numbers below `count`, in an order that the seed decides.
pub(crate) fn shuffled(count: usize) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    for last in (1..count).rev() {
        order.swap(last, with_state(|state| state.rng.index(last + 1)));
    }
    order
}

pub(crate) fn halt(error: &Error) -> bool {
    if is_running() {
        with_state(|state| state.halted = Some(error.clone()));
    }
    is_running()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::TaskMutex;

    fn order_of_entry(seed: u64) -> Vec<u32> {
        let order = Arc::new(TaskMutex::new(Vec::new()));
        let shared = order.clone();
        let main = move || {
            let enter = |number| {
                let order = shared.clone();
                crate::spawn("test", move || {
                    let mut inside = order.lock();
                    crate::blocking(|| inside.push(number));
                })
            };
            for task in (0..8).map(enter).collect::<Result<Vec<_>, _>>().unwrap() {
                task.join();
            }
        };
        assert_eq!(Simulation::new(seed).run(main, || {}), SimulationEnd::Finished);
        order.lock().clone()
    }

    #[test]
    fn a_seed_decides_the_schedule() {
        assert_eq!(order_of_entry(1).len(), 8);
        assert_eq!(order_of_entry(1), order_of_entry(1));
        assert_ne!(order_of_entry(1), order_of_entry(2));
    }

    #[test]
    fn a_lost_wake_up_is_reported() {
        assert_eq!(Simulation::new(1).run(crate::park, || {}), SimulationEnd::Stuck);
    }
}
