//! The rules of types: which overload a call means, and which casts and collations its arguments get.

pub(crate) mod coerce;
pub(crate) mod collate;
pub(crate) mod overload;
pub(crate) mod polymorphism;
