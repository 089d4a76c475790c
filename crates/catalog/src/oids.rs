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
pub const INFORMATION_SCHEMA: Oid = Oid(13000);

pub const MONITOR: Oid = Oid(3373);
pub const READ_ALL_SETTINGS: Oid = Oid(3374);
pub const READ_ALL_STATS: Oid = Oid(3375);
pub const STAT_SCAN_TABLES: Oid = Oid(3377);
pub const SIGNAL_BACKEND: Oid = Oid(4200);
pub const CHECKPOINT: Oid = Oid(4544);
pub const USE_RESERVED_CONNECTIONS: Oid = Oid(4550);
pub const DATABASE_OWNER: Oid = Oid(6171);
pub const READ_ALL_DATA: Oid = Oid(6181);
pub const WRITE_ALL_DATA: Oid = Oid(6182);
pub const MAINTAIN: Oid = Oid(6337);

pub(crate) const PREDEFINED_ROLES: &[(Oid, &str)] = &[
    (MONITOR, "pg_monitor"),
    (READ_ALL_SETTINGS, "pg_read_all_settings"),
    (READ_ALL_STATS, "pg_read_all_stats"),
    (STAT_SCAN_TABLES, "pg_stat_scan_tables"),
    (SIGNAL_BACKEND, "pg_signal_backend"),
    (CHECKPOINT, "pg_checkpoint"),
    (USE_RESERVED_CONNECTIONS, "pg_use_reserved_connections"),
    (Oid(4569), "pg_read_server_files"),
    (Oid(4570), "pg_write_server_files"),
    (Oid(4571), "pg_execute_server_program"),
    (DATABASE_OWNER, "pg_database_owner"),
    (READ_ALL_DATA, "pg_read_all_data"),
    (WRITE_ALL_DATA, "pg_write_all_data"),
    (Oid(6304), "pg_create_subscription"),
    (MAINTAIN, "pg_maintain"),
    (Oid(6392), "pg_signal_autovacuum_worker"),
];

/// Objects that users create are numbered from here.
pub const FIRST_USER: Oid = Oid(16384);

/// The first OID that is given out. Those from [`FIRST_USER`] up to it are kept for extensions.
pub const FIRST_FREE: Oid = Oid(16_500);
