//! The commands that work on whole tables, and leave their definitions as they are.

pub mod cluster;
pub mod lock;
pub mod rehash;
pub mod truncate;
pub mod upgrade;
pub mod vacuum;
