//! The OIDs of the objects that every cluster starts with. They are PostgreSQL's.

use base::Oid;

pub const TEMPLATE1: Oid = Oid(1);
pub const TEMPLATE0: Oid = Oid(4);
pub const POSTGRES_DATABASE: Oid = Oid(5);
pub const BOOTSTRAP_ROLE: Oid = Oid(10);
pub const PG_CATALOG: Oid = Oid(11);
pub const DEFAULT_TABLESPACE: Oid = Oid(1663);
pub const GLOBAL_TABLESPACE: Oid = Oid(1664);
pub const PUBLIC_SCHEMA: Oid = Oid(2200);
/// Objects that users create are numbered from here.
pub const FIRST_USER: Oid = Oid(16384);
