//! The schema as an immutable value, and its storage. It knows no syntax: expressions are kept as SQL text.
//!
//! A [`Catalog`] is the schema at one moment. The [`Store`] has the newest committed one, and each session's
//! [`CatalogTxn`] lays its uncommitted DDL over that.

mod dependency;
mod object;
pub mod oids;
mod relation;
mod routine;
mod sql;
mod store;
mod stored;
mod txn;
mod user_type;
mod value;
mod virtual_table;

pub use dependency::{Address, Dependency, Part};
pub use object::{Comment, Database, NameSpace, Object, Role, Schema, Tablespace, UserCollation};
pub use relation::{
    Column, Constraint, ConstraintKind, Generated, Index, IndexKey, IndexMethod, KeyValue, OnCommit, Persistence, Rows,
    Sequence, Table,
};
pub use routine::{Aggregate, Parameter, ParameterMode, Routine, RoutineBody, Volatility};
pub use sql::{Constant, Family, Meaning, Sql};
pub use store::Store;
pub use txn::{CatalogTxn, Mark};
pub use user_type::{Domain, Label, Multirange, Shape, UserType};
pub use value::Catalog;
pub use virtual_table::{VirtualScan, VirtualTable};
