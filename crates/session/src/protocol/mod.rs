//! The session's side of the two query protocols. The bytes are `server`'s business.

pub mod client;
pub mod extended;
mod fast_path;
pub mod outcome;
mod pipeline;
pub mod simple;
pub mod statement;
