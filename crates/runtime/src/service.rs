//! Background tasks. Each has a thread of its own, unless it is simulated.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use base::{Error, Result};

use crate::{Signal, context, sim};

/// A background task. Dropping the handle leaves it running.
pub struct Service(Arc<Completion>);

#[derive(Default)]
struct Completion {
    is_done: AtomicBool,
    signal: Signal,
}

/// Starts a background task. If it panics, the process ends: nobody else would do its job.
pub fn spawn(name: &'static str, body: impl FnOnce() + Send + 'static) -> Result<Service> {
    let end = Arc::new(Completion::default());
    let service = Service(end.clone());
    let run = move || {
        body();
        end.is_done.store(true, SeqCst);
        end.signal.notify();
    };
    if sim::is_running() {
        sim::spawn(Box::new(run));
        return Ok(service);
    }
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(run)).is_err() {
            context::fatal(&Error::internal(format!("the {name} thread failed")));
        }
    };
    match std::thread::Builder::new().name(name.into()).spawn(guarded) {
        Ok(_) => Ok(service),
        Err(cause) => Err(Error::io(format_args!("start the {name} thread"), &cause)),
    }
}

impl Service {
    pub fn join(self) {
        self.0.signal.wait_until(|| self.0.is_done.load(SeqCst));
    }
}
