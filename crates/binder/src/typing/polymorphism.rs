//! Polymorphic types: what `anyelement`, `anyarray` and their like stand for in one call. PostgreSQL's counterpart is
//! `enforce_generic_type_consistency`.
//!
//! There are two independent groups, each with one element type that its array and range types follow. In that of
//! `anyelement`, the arguments must agree exactly. In that of `anycompatible`, they are converted to their common type.
//!
//! Called with `integer[]` and `numeric`, `f(anyarray, anyelement)` does not match, since the element cannot be both.
//! `f(anycompatiblearray, anycompatible)` does, and takes `numeric[]` and `numeric`.

use base::{Result, bail};
use functions::CastContext;
use types::{Derivation, Type, TypeCategory, oid};

use crate::typing::coerce::{array_of, can_coerce, common_type};

/// The types that the arguments give one group: that of `anyelement`, or that of `anycompatible`.
#[derive(Clone, Copy, Default)]
struct TypeBindings {
    element: Option<Type>,
    array: Option<Type>,
    range: Option<Type>,
}

pub(crate) struct Polymorphism {
    simple: TypeBindings,
    compatible: TypeBindings,
}

/// Records a type, and gives it back. `None` if it contradicts what was known.
fn learn(known: &mut Option<Type>, ty: Type) -> Option<Type> {
    (*known.get_or_insert(ty) == ty).then_some(ty)
}

/// A range's collation orders its bounds only while they are in it.
fn bound_type(range: Type) -> Option<Type> {
    let subtype = range.subtype()?;
    if subtype.is_domain() { Some(subtype) } else { subtype.collated(Derivation::Default).ok() }
}

impl Polymorphism {
    /// From the declared and the actual type of each argument. `None` if they disagree.
    pub fn infer(args: impl Iterator<Item = (Type, Type)> + Clone) -> Option<Polymorphism> {
        let mut simple = TypeBindings::default();
        let mut compatible = TypeBindings::default();
        let mut members = Vec::new();
        for (declared, actual) in args.clone().filter(|&(_, actual)| actual != Type::UNKNOWN) {
            let base = actual.base().without_typmod();
            match declared.oid {
                oid::ANYELEMENT | oid::ANYNONARRAY | oid::ANYENUM => _ = learn(&mut simple.element, actual)?,
                oid::ANYARRAY => _ = learn(&mut simple.element, learn(&mut simple.array, base)?.element()?)?,
                oid::ANYRANGE => _ = learn(&mut simple.element, bound_type(learn(&mut simple.range, base)?)?)?,
                oid::ANYMULTIRANGE => {
                    _ = learn(&mut simple.element, bound_type(learn(&mut simple.range, base.range()?)?)?)?
                }
                oid::ANYCOMPATIBLE | oid::ANYCOMPATIBLENONARRAY => members.push(actual),
                oid::ANYCOMPATIBLEARRAY => members.push(base.element()?),
                oid::ANYCOMPATIBLERANGE => members.push(bound_type(learn(&mut compatible.range, base)?)?),
                oid::ANYCOMPATIBLEMULTIRANGE => members.push(bound_type(learn(&mut compatible.range, base.range()?)?)?),
                _ => {}
            }
        }
        let common = learn(&mut compatible.element, common_type(members.iter().copied()).ok()?.without_typmod())?;
        let is_array = |ty: Type| ty.base().element().is_some();
        let allows = |(declared, _): (Type, Type)| match declared.oid {
            oid::ANYNONARRAY => !simple.element.is_some_and(is_array),
            oid::ANYENUM => simple.element.is_some_and(|ty| ty.def().category == TypeCategory::Enum && !ty.is_domain()),
            oid::ANYCOMPATIBLENONARRAY => !is_array(common),
            _ => true,
        };
        let agrees = members.iter().all(|ty| can_coerce(*ty, common, CastContext::Implicit))
            && compatible.range.is_none_or(|range| range.subtype() == Some(common))
            && { args }.all(allows);
        agrees.then_some(Polymorphism { simple, compatible })
    }

    pub fn resolve(&self, declared: Type) -> Result<Type> {
        if !declared.def().is_polymorphic() {
            return Ok(declared);
        }
        let bindings = if declared.def().name.starts_with("anycompatible") { self.compatible } else { self.simple };
        let resolved = match declared.oid {
            oid::ANYARRAY | oid::ANYCOMPATIBLEARRAY if bindings.array.is_none() => {
                bindings.element.map(array_of).transpose()?
            }
            oid::ANYARRAY => bindings.array,
            oid::ANYRANGE | oid::ANYCOMPATIBLERANGE => bindings.range,
            oid::ANYMULTIRANGE | oid::ANYCOMPATIBLEMULTIRANGE => bindings.range.and_then(Type::multirange),
            _ => bindings.element,
        };
        match resolved {
            Some(ty) => Ok(ty),
            None => bail!(DATATYPE_MISMATCH, "could not determine polymorphic type because input has type unknown"),
        }
    }
}
