//! SQL values and types.
//!
//! A [`Value`] knows only its physical representation: a `date` and a `bigint` are both `Value::Int`. Its SQL [`Type`] is
//! known
//! statically, and leads to the one [`TypeDef`] that says how such values are read, written, ordered and hashed.
//!
//! | Form | Used for | Where |
//! | --- | --- | --- |
//! | Text and binary | Clients and COPY | Each type's input, output, receive and send functions |
//! | Row | Tables and temporary files | [`row`] |
//! | Key | Indexes and sorting | [`key`] |

mod acl;
mod append;
mod array;
pub mod base_letters;
pub mod bits;
mod buffer;
mod builtin;
mod collation;
pub mod cost;
pub mod datetime;
mod def;
mod domain;
mod encoding;
mod enums;
mod env;
pub mod hstore;
pub mod icu_locales;
mod intern;
pub mod json;
pub mod jsonpath;
pub mod key;
mod large;
mod latin_keys;
mod locale;
mod money;
pub mod network;
mod numeric;
mod order;
#[cfg(test)]
mod property_tests;
mod random;
mod range;
mod record;

pub mod row;
pub mod scalar;
pub mod search;
mod snapshot;
pub mod string;
#[cfg(test)]
mod tests;
mod user;
mod uuid;
mod value;
pub mod versions;
pub mod xml;

pub use acl::AclItem;
pub use append::Append;
pub use array::{Array, Dimension, MAX_DIMENSIONS};
pub use buffer::{Bytes, Text};
pub use builtin::{all, by_name, lookup, oid};
pub use collation::{Collation, CollationSpec, Derivation, canonical_tag, require_collation_type};
pub use cost::{MAX_VALUE_BYTES, check_size};
pub use ctype::{self as letters, Ctype};
pub use datetime::Interval;
pub use def::{Field, Type, TypeCategory, TypeDef, TypeKind};
pub use encoding::Encoding;
pub use enums::{Label, key_between};
pub use env::{Callee, Env, FormatSettings, ObjectKind, PlainEnv, Rows, Upcall, Upcalls};
pub use intern::{Arena, DefinitionId, EpochGuard, Pins, advance_epoch_if_full, current_epoch, intern, interned_bytes};
pub use large::{LargeValue, LargeValueRef};
pub use locale::{DefaultCollation, Locale, Provider};
pub use numeric::{Decimal, Numeric};
pub use order::Order;
pub use random::Random;
pub use range::{Bound, Range};
pub use record::Record;
pub use snapshot::Snapshot;
pub use user::{TypeIdentity, record_of};
pub use value::Value;
pub use versions::key_versions;
