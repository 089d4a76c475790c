//! The schema as an immutable value, and its storage. It knows no syntax: expressions are kept as SQL text.
//!
//! A [`Catalog`] is the schema at one moment. The [`Store`] has the newest committed one, and each session's
//! [`CatalogTxn`] lays its uncommitted DDL over that.

mod object;
pub mod oids;
mod store;
mod stored;
mod txn;
mod value;
mod virtual_table;

pub use object::{
    Column, Constraint, ConstraintKind, Database, Index, IndexKey, NameSpace, Object, Persistence, Role, Rows, Schema,
    Table, Tablespace,
};
pub use store::Store;
pub use txn::{CatalogTxn, Mark};
pub use value::Catalog;
pub use virtual_table::{VirtualScan, VirtualTable};
