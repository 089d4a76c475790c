//! Built-in functions, operators, casts and aggregates, each declared once.
//!
//! The binder chooses among the overloads that [`functions`] and [`operators`] return, and asks [`cast`] how to convert
//! the arguments. At run time a call is a function pointer, unless its [`Intrinsic`] lets the caller inline it.

mod acl;
mod aggregate;
mod alias;
mod array;
mod bits;
mod bytes;
mod case;
mod compare;
mod datetime;
mod declare;
mod encoding;
mod enums;
mod function;
mod hash;
mod hosted;
mod input;
mod like;
mod loose_search;
mod math;
mod modifier;
mod money;
mod network;
mod number;
mod ordered_set;
mod pace;
mod quote;
mod range;
mod record;
mod regexp;
mod registry;
mod size;
pub mod special_forms;
mod statistics;
mod string;
mod system;
pub mod template;
mod transition;
mod uuid;
mod vector;
mod window;
mod xml;

pub use aggregate::CITEXT_MIN_MAX;
pub use case::COLLATE;
pub use compare::{
    CITEXT_COMPARISONS, HSTORE_COMPARISONS, SAME_TYPE_RECORD_COMPARISONS, collated_comparison,
    indeterminate_comparison, require_comparable,
};
pub use datetime::mixed::{SATURATING_ARRAY_CASTS, SATURATING_CASTS, is_mixed_comparison};
pub use function::{
    Accumulator, Arithmetic, Body, Call, CastContext, Comparison, Function, IntWidth, Intrinsic, ScalarFn, Volatility,
    WindowFunction,
};
pub use hash::partition_hash;
pub use hosted::{Hosted, HostedBody, HostedFunctions};
pub use modifier::with_valid_typmod;
pub use range::range_constructors;
pub use record::RECORD_ARRAY_COMPARISONS;
pub use registry::{
    Cast, CastMethod, all, cast, functions, operators, register, register_extension, variadic_array_form,
};
pub use system::SERVER_VERSION;
pub use types::Rows;
pub use vector::{AS_INT2VECTOR, AS_OIDVECTOR};
#[doc(hidden)]
pub use {base, types};

static TABLES: &[&[&[Function]]] = &[
    aggregate::TABLES,
    compare::TABLES,
    datetime::TABLES,
    vector::TABLES,
    &[acl::BUILTINS, input::BUILTINS, modifier::BUILTINS, transition::EXTREMES, xml::BUILTINS],
    money::TABLES,
    number::TABLES,
    &[compare::THREE_WAY, math::BUILTINS, size::BUILTINS, template::BUILTINS],
    &[array::BUILTINS, string::BUILTINS, system::BUILTINS, window::BUILTINS],
    &[bits::BUILTINS, bytes::BUILTINS, case::BUILTINS, network::BUILTINS, quote::BUILTINS, uuid::BUILTINS],
    ordered_set::TABLES,
    regexp::TABLES,
    statistics::TABLES,
    &[hash::BUILTINS, transition::BUILTINS],
    range::TABLES,
    range::SUPPORT,
    record::TABLES,
    &[encoding::BUILTINS, enums::BUILTINS],
];
