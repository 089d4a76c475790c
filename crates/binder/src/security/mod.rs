//! What a role may read and write: privileges, and row-level security.

pub(crate) mod privileges;
pub(crate) mod row_security;
