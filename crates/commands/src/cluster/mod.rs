//! The objects that belong to no database.

pub mod database;
pub mod tablespace;
