//! The schema as an immutable value, and its storage. It knows no syntax: expressions are kept as SQL text.
//!
//! A [`Catalog`] is the schema at one moment. The [`Store`] has the newest committed one, and each session's
//! [`CatalogTxn`] lays its uncommitted DDL over that.

mod access;
mod capabilities;
mod constraint;
mod dependency;
mod extension;
mod family;
mod index;
mod object;
pub mod oids;
mod operator_class;
mod policy;
mod prepared;
mod relation;
mod role;
mod routine;
mod sql;
mod store;
mod stored;
mod trigger;
mod txn;
mod user_type;
mod value;
mod virtual_table;

pub use access::{Acl, DefaultGrants, Grant, Privileges, Securable};
pub use capabilities::{CatalogAccess, TransactionAccess};
pub use constraint::{Constraint, ConstraintKind, Deferral, ForeignKey, KeyAction, Standing};
pub use dependency::{Address, Dependency, Part};
pub use extension::{Available, Extension};
pub use family::{Edge, PartitionBound, PartitionKey, Strategy};
pub use index::{Index, IndexKey, IndexMethod, IndexState, KeyCollation, KeyValue, key_versions};
pub use object::{
    Cast, CastContext, CastMethod, Comment, Database, NameSpace, Object, Schema, Statistics, Tablespace, UserCollation,
};
pub use operator_class::OperatorClass;
pub use policy::{Policy, PolicyScope, RowSecurity};
pub use prepared::indexes_in;
pub use relation::{
    Column, Generated, Materialized, OnCommit, Persistence, ReplicaIdentity, Rows, Sequence, Table, Tuning,
};
pub use role::{Membership, PUBLIC, Role};
pub use routine::{Aggregate, Hints, Parameter, ParameterMode, Routine, RoutineBody, Volatility};
pub use sql::{Constant, Family, Meaning, Sql, UsedCast};
pub use store::Store;
pub use trigger::{Event, Firing, Timing, Trigger};
pub use txn::{CatalogTxn, Mark};
pub use user_type::{Domain, Label, Multirange, Shape, UserType};
pub use value::Catalog;
pub use virtual_table::{VirtualScan, VirtualTable};
