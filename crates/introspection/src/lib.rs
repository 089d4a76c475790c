//! `pg_catalog` and `information_schema`, computed from the catalog whenever they are read, and the functions that describe
//! objects. Each relation has all of PostgreSQL's columns.

mod access;
mod cluster;
mod constraints;
mod declare;
mod declared;
pub mod definitions;
mod dependencies;
mod families;
mod fixed;
mod locks;
mod names;
mod relations;
mod routines;
mod standard;
mod statistics;
mod text_search;
mod type_facts;
mod usage;
mod user_types;

pub use access::{acl_array, explode};
use catalog::{Table, VirtualTable};
pub use dependencies::class_of;
pub use names::Names;
pub use standard::BUILTINS;

static TABLES: &[&VirtualTable] = &[
    &access::PG_AUTHID,
    &access::PG_AUTH_MEMBERS,
    &access::PG_DB_ROLE_SETTING,
    &access::PG_DEFAULT_ACL,
    &access::PG_INIT_PRIVS,
    &cluster::PG_DATABASE,
    &cluster::PG_NAMESPACE,
    &cluster::PG_TABLESPACE,
    &constraints::PG_CONSTRAINT,
    &constraints::PG_TRIGGER,
    &dependencies::PG_DEPEND,
    &dependencies::PG_DESCRIPTION,
    &dependencies::PG_SHDEPEND,
    &dependencies::PG_SHDESCRIPTION,
    &families::PG_INHERITS,
    &families::PG_PARTITIONED_TABLE,
    &families::PG_POLICY,
    &fixed::PG_AM,
    &fixed::PG_COLLATION,
    &fixed::PG_EXTENSION,
    &fixed::PG_LANGUAGE,
    &fixed::PG_OPCLASS,
    &fixed::PG_OPFAMILY,
    &locks::PG_LOCKS,
    &relations::PG_ATTRDEF,
    &relations::PG_ATTRIBUTE,
    &relations::PG_CLASS,
    &relations::PG_INDEX,
    &relations::PG_REWRITE,
    &relations::PG_SEQUENCE,
    &relations::PG_STATISTIC_EXT,
    &routines::PG_AGGREGATE,
    &routines::PG_CAST,
    &routines::PG_OPERATOR,
    &routines::PG_PROC,
    &statistics::PG_BUFFERCACHE,
    &statistics::PG_STAT_BGWRITER,
    &statistics::PG_STAT_CHECKPOINTER,
    &statistics::PG_STAT_IO,
    &statistics::PG_STAT_SLRU,
    &statistics::PG_STAT_WAL,
    &text_search::PG_TS_CONFIG,
    &text_search::PG_TS_CONFIG_MAP,
    &text_search::PG_TS_DICT,
    &text_search::PG_TS_PARSER,
    &type_facts::PG_TYPE,
    &usage::PG_STAT_ALL_INDEXES,
    &usage::PG_STAT_ALL_TABLES,
    &user_types::PG_ENUM,
    &user_types::PG_RANGE,
];

/// All the built-in relations. `of_session` are those whose rows need a session.
pub fn relations(of_session: &[&'static VirtualTable]) -> Vec<Table> {
    let mut tables = TABLES.iter().chain(of_session).map(|table| table.table()).collect();
    declared::add_to(&mut tables);
    tables
}
