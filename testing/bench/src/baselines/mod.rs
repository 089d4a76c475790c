//! Other ways to build a latch and a commit log, to measure ours against. The server uses none of them.

pub mod clock;
pub mod latches;
pub mod statuses;
