//! `pg_catalog` and `information_schema`, computed from the catalog whenever they are read, and the names of objects. Each
//! relation has all of PostgreSQL's columns.
//!
//! A relation is either Rust, declared with `virtual_table!`, or a query over others, declared in `sql_views/`.

mod access;
mod builtin_objects;
mod cluster;
pub mod collations;
mod constraints;
mod declare;
mod dependencies;
mod hierarchy;
mod locks;
mod names;
mod node_tree;
mod operator_classes;
mod operators;
mod pg_type;
mod relations;
mod routines;
mod sql_views;
mod standard_domains;
mod standard_functions;
mod statistics;
mod text_search;
mod usage;
mod user_types;

pub use access::acl_array;
use catalog::{Object, VirtualTable};
pub use dependencies::class_of;
pub use names::Names;
pub use node_tree::{NodeTree, query_tree};
pub use routines::{language, routine, source};
pub use standard_functions::BUILTINS;
pub use usage::BUILTINS as STATISTICS_BUILTINS;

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
    &hierarchy::PG_INHERITS,
    &hierarchy::PG_PARTITIONED_TABLE,
    &hierarchy::PG_POLICY,
    &builtin_objects::PG_AM,
    &collations::PG_COLLATION,
    &collations::PG_CONVERSION,
    &builtin_objects::PG_EXTENSION,
    &builtin_objects::PG_LANGUAGE,
    &operator_classes::PG_AMOP,
    &operator_classes::PG_AMPROC,
    &operator_classes::PG_OPCLASS,
    &operator_classes::PG_OPFAMILY,
    &locks::PG_LOCKS,
    &relations::PG_ATTRDEF,
    &relations::PG_ATTRIBUTE,
    &relations::PG_CLASS,
    &relations::PG_INDEX,
    &relations::PG_REWRITE,
    &relations::PG_SEQUENCE,
    &relations::PG_STATISTIC_EXT,
    &routines::PG_AGGREGATE,
    &operators::PG_CAST,
    &operators::PG_OPERATOR,
    &routines::PG_PROC,
    &statistics::PG_BUFFERCACHE,
    &statistics::PG_STAT_ARCHIVER,
    &statistics::PG_STAT_BGWRITER,
    &statistics::PG_STAT_CHECKPOINTER,
    &statistics::PG_STAT_IO,
    &statistics::PG_STAT_RECOVERY_PREFETCH,
    &statistics::PG_STAT_SLRU,
    &statistics::PG_STAT_WAL,
    &text_search::PG_TS_CONFIG,
    &text_search::PG_TS_CONFIG_MAP,
    &text_search::PG_TS_DICT,
    &text_search::PG_TS_PARSER,
    &text_search::PG_TS_TEMPLATE,
    &pg_type::PG_TYPE,
    &usage::PG_STAT_ALL_INDEXES,
    &usage::PG_STAT_ALL_TABLES,
    &user_types::PG_ENUM,
    &user_types::PG_RANGE,
];

/// All the built-in relations, and the domains of their columns. `of_session` are those whose rows need a session.
pub fn objects(of_session: &[&'static VirtualTable]) -> Vec<Object> {
    let _epoch_guard = types::EpochGuard::take();
    let mut tables = TABLES.iter().chain(of_session).map(|table| table.table()).collect();
    sql_views::add_to(&mut tables);
    let domains = standard_domains::DOMAINS.iter().map(|(_, domain)| Object::from(domain.clone()));
    domains.chain(tables.into_iter().map(Object::from)).collect()
}
