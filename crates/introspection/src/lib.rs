//! `pg_catalog`, computed from the catalog whenever it is read. Each relation has all of PostgreSQL's columns.

mod cluster;
mod declare;
mod locks;
mod names;
mod relations;
mod statistics;
mod text;
mod type_facts;
mod user_types;

use catalog::VirtualTable;
pub use names::{find_relation, relation_name, type_name};
pub use text::SqlWriter;

pub static TABLES: &[&VirtualTable] = &[
    &cluster::PG_DATABASE,
    &cluster::PG_NAMESPACE,
    &cluster::PG_TABLESPACE,
    &locks::PG_LOCKS,
    &relations::PG_ATTRDEF,
    &relations::PG_ATTRIBUTE,
    &relations::PG_CLASS,
    &relations::PG_INDEX,
    &relations::PG_TABLES,
    &statistics::PG_BUFFERCACHE,
    &statistics::PG_STAT_BGWRITER,
    &statistics::PG_STAT_CHECKPOINTER,
    &statistics::PG_STAT_IO,
    &statistics::PG_STAT_SLRU,
    &statistics::PG_STAT_WAL,
    &statistics::TRUNKLINE_STATS,
    &type_facts::PG_TYPE,
    &user_types::PG_ENUM,
    &user_types::PG_RANGE,
];
