//! The objects that belong to no database.

pub mod database;
mod locale;
pub mod tablespace;
