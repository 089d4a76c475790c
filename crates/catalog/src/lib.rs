//! The schema as an immutable value, and its storage. It knows no syntax: expressions are kept as SQL text.
//!
//! A [`Catalog`] is the schema at one moment. The [`Store`] has the newest committed one, and each session's
//! [`CatalogTxn`] lays its uncommitted DDL over that.
//!
//! ```text
//! objects           what the catalog holds: tables, indexes, types, routines and the rest
//! snapshot          the catalog as a value, and look-ups in it
//! store, txn        the committed catalog, and one transaction's DDL
//! pins              how a reader keeps its version of a table that is being altered
//! dependency        what DROP refuses, and what it takes along
//! stored            the format of an object's row in the system table
//! ```

mod capabilities;
mod dependency;
mod objects;
mod oid_map;
pub mod oids;
mod pins;
mod prepared;
mod privileges;
mod snapshot;
mod sql;
mod store;
mod stored;
mod txn;

pub use capabilities::{CatalogAccess, TransactionAccess};
pub use dependency::{Address, Dependency, ObjectPart};
pub use objects::constraint::{
    Constraint, ConstraintKind, ConstraintValidity, Deferral, ForeignKey, ReferentialAction,
};
pub use objects::extension::{AvailableExtension, Extension};
pub use objects::hierarchy::{PartitionBound, PartitionKey, PartitionStrategy, RangeBound};
pub use objects::index::{
    Index, IndexKey, IndexLayout, IndexMethod, IndexState, KeyCollation, KeyValue, MAX_INDEX_COLUMNS,
    MAX_WHOLE_KEY_BYTES, key_versions,
};
pub use objects::operator_class::OperatorClass;
pub use objects::policy::{Policy, PolicyScope, RowSecurity};
pub use objects::relation::{
    Column, DistinctCount, DistinctCounts, Generated, Materialized, OnCommit, Persistence, RelationKind,
    ReplicaIdentity, Sequence, Table, Tuning,
};
pub use objects::role::{Membership, PUBLIC, Role};
pub use objects::routine::{Aggregate, Hints, Parameter, ParameterMode, Routine, RoutineBody, Volatility};
pub use objects::text_search::{SearchConfiguration, SearchDictionary};
pub use objects::trigger::{Event, Timing, Trigger, TriggerEnabled};
pub use objects::user_type::{Domain, Label, Multirange, UserType, UserTypeKind};
pub use objects::virtual_table::{VirtualScan, VirtualTable};
pub use objects::{
    Cast, CastContext, CastMethod, Comment, Database, NameSpace, Object, Schema, Statistics, Tablespace, UserCollation,
};
pub use pins::ReadMark;
pub use prepared::indexes_in;
pub use privileges::{Acl, DefaultGrants, Grant, Privileges, Securable};
pub use snapshot::Catalog;
pub use sql::{Constant, Meaning, NameKind, Sql, UsedCast};
pub use store::CatalogStore;
pub use txn::{CatalogSavepoint, CatalogTxn};
