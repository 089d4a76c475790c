//! Background tasks. Each has a thread of its own, unless it is simulated.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use base::{Error, Result};

use crate::{Signal, context, sim};

/// A background task. Dropping the handle leaves it running.
pub struct Service(Arc<(AtomicBool, Signal)>);

/// Starts a background task. If it panics, the process ends: nobody else would do its job.
pub fn spawn(name: &'static str, body: impl FnOnce() + Send + 'static) -> Result<Service> {
    let end = Arc::new((AtomicBool::new(false), Signal::default()));
    let service = Service(end.clone());
    let run = move || {
        body();
        end.0.store(true, SeqCst);
        end.1.notify();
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
        self.0.1.wait_until(|| self.0.0.load(SeqCst));
    }
}
