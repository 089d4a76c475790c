//! What a task is waiting for, so that others can see it.

use crate::context::with_task;

macro_rules! waits {
    ($($class:ident: $($name:ident)*;)*) => {
        /// A wait event, with the name that PostgreSQL gives it in `pg_stat_activity`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Wait { $($($name,)*)* }

        impl Wait {
            pub const ALL: &[Wait] = &[$($(Wait::$name,)*)*];

            /// The event's class and name.
            pub fn names(self) -> (&'static str, &'static str) {
                match self { $($(Wait::$name => (stringify!($class), stringify!($name)),)*)* }
            }
        }
    };
}

waits! {
    Client: ClientRead ClientWrite;
    IO: BuffileRead BuffileWrite DataFileExtend DataFileRead DataFileWrite WalSync;
    IPC: BufferIo CheckpointDone;
    Timeout: PgSleep;
}

/// Shows what the task waits for, while it does.
pub fn waiting<T>(what: Wait, wait: impl FnOnce() -> T) -> T {
    let outer = with_task(|task| task.show_wait(what as u8 + 1));
    let outcome = wait();
    with_task(|task| task.show_wait(outer));
    outcome
}
