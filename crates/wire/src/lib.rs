//! Versions 3.0 and 3.2 of PostgreSQL's protocol, as seen from the server.
//!
//! [`frontend`] reads messages in place, and [`backend`] appends them to a buffer. Neither allocates, keeps state, or
//! trusts a length. Strings stay bytes, since their encoding is the session's business.
//!
//! A message is a type byte, a four-byte length that counts itself, and a body. `SELECT 1` as a simple query is `Q`, 13 and
//! `SELECT 1\0`. The answer is RowDescription (`T`), DataRow (`D`), CommandComplete (`C`) and ReadyForQuery (`Z`).

pub mod backend;
pub mod certificate;
pub mod frontend;
pub mod scram;

/// The newest minor version of protocol 3 that we speak.
pub const NEWEST_MINOR: u16 = 2;
