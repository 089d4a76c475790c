//! Cancelling another session's statement, and ending its connection.

use std::time::Duration;

use base::{Error, Result, Severity, bail, error};
use functions::{Hosted, builtins};

use crate::Monitor;
use crate::backends::{cancellation, termination};

pub(crate) static BUILTINS: &[Hosted<dyn Monitor>] = builtins! {
    for dyn Monitor;
    volatile "pg_cancel_backend" [call] (pid: INT4) -> BOOL { signal(call.env, pid, cancellation())? }
    volatile "pg_terminate_backend" [call] (pid: INT4, timeout_ms: INT8 = "0") -> BOOL {
        terminate(call.env, pid, timeout_ms)?
    }
};

fn signal(monitor: &mut dyn Monitor, pid: i64, interruption: Error) -> Result<bool> {
    if !monitor.may_signal(pid as i32) {
        bail!(INSUFFICIENT_PRIVILEGE, "permission denied to signal process {pid}");
    }
    let was_found = monitor.backends().interrupt(pid as i32, interruption);
    if !was_found {
        monitor.notice(error!(WARNING, "PID {pid} is not a PostgreSQL backend process").severity(Severity::Warning));
    }
    // The session may have signalled itself.
    runtime::check_interrupts().map(|()| was_found)
}

fn terminate(monitor: &mut dyn Monitor, pid: i64, timeout_ms: i64) -> Result<bool> {
    const POLL: Duration = Duration::from_millis(1);
    if timeout_ms < 0 {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"timeout\" must not be negative");
    }
    let was_found = signal(monitor, pid, termination())?;
    let give_up_at = runtime::now() + Duration::from_millis(timeout_ms.min(i32::MAX.into()) as u64);
    while timeout_ms > 0 && monitor.backends().has(pid as i32) {
        if runtime::now() >= give_up_at {
            monitor.notice(
                error!(WARNING, "backend with PID {pid} did not terminate within {timeout_ms} milliseconds")
                    .severity(Severity::Warning),
            );
            return Ok(false);
        }
        runtime::sleep(POLL)?;
    }
    Ok(was_found)
}
