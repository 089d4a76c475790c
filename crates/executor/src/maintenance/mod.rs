//! Passes over a whole table that run outside any plan: for ALTER TABLE, CREATE INDEX and the checks of integrity.

pub mod alter;
pub mod rewrite;
pub mod table_reader;
pub mod verify;
