//! `pg_catalog`, computed from the catalog whenever it is read. Each relation has all of PostgreSQL's columns.

mod cluster;
mod declare;
mod names;
mod relations;
mod type_facts;

use catalog::VirtualTable;
pub use names::{find_relation, relation_name};

pub static TABLES: &[&VirtualTable] = &[
    &cluster::PG_DATABASE,
    &cluster::PG_NAMESPACE,
    &relations::PG_ATTRIBUTE,
    &relations::PG_CLASS,
    &relations::PG_INDEX,
    &relations::PG_TABLES,
    &type_facts::PG_TYPE,
];
