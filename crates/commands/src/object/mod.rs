//! What applies to objects of any kind: finding, naming, renaming and dropping them. The smallest kinds are here too.

pub mod alter;
pub mod cast;
pub mod collation;
pub mod comment;
pub mod describe;
pub mod drop;
pub mod extension;
pub mod find;
pub mod naming;
pub mod options;
pub mod schema;
pub mod text_search;
