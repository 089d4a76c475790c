//! Versions 3.0 and 3.2 of PostgreSQL's protocol, as seen from the server.
//!
//! [`frontend`] reads messages in place, and [`backend`] appends them to a buffer. Neither allocates, keeps state, or
//! trusts a length. Strings stay bytes, since their encoding is the session's business.

pub mod backend;
pub mod certificate;
pub mod frontend;
pub mod scram;

/// The newest minor version of protocol 3 that we speak.
pub const NEWEST_MINOR: u16 = 2;
