//! What the polymorphic types stand for in one call.

use base::{Result, bail};
use functions::CastContext;
use types::{Category, Derivation, Type, oid};

use crate::coerce::{array_of, can_coerce, common_type};

/// What the arguments have told of one family: that of `anyelement`, or that of `anycompatible`.
#[derive(Clone, Copy, Default)]
struct Family {
    element: Option<Type>,
    array: Option<Type>,
    range: Option<Type>,
}

pub(crate) struct Polymorphism {
    simple: Family,
    compatible: Family,
}

/// `None` if it contradicts what was known.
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
        let (mut simple, mut compatible, mut members) = (Family::default(), Family::default(), Vec::new());
        for (declared, actual) in args.clone().filter(|&(_, actual)| actual != Type::UNKNOWN) {
            let base = actual.base().bare();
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
        let common = learn(&mut compatible.element, common_type(members.iter().copied()).ok()?.bare())?;
        let is_array = |ty: Type| ty.base().element().is_some();
        let allows = |(declared, _): (Type, Type)| match declared.oid {
            oid::ANYNONARRAY => !simple.element.is_some_and(is_array),
            oid::ANYENUM => simple.element.is_some_and(|ty| ty.def().category == Category::Enum && !ty.is_domain()),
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
        let family = if declared.def().name.starts_with("anycompatible") { self.compatible } else { self.simple };
        let resolved = match declared.oid {
            oid::ANYARRAY | oid::ANYCOMPATIBLEARRAY if family.array.is_none() => {
                family.element.map(array_of).transpose()?
            }
            oid::ANYARRAY => family.array,
            oid::ANYRANGE | oid::ANYCOMPATIBLERANGE => family.range,
            oid::ANYMULTIRANGE | oid::ANYCOMPATIBLEMULTIRANGE => family.range.and_then(Type::multirange),
            _ => family.element,
        };
        match resolved {
            Some(ty) => Ok(ty),
            None => bail!(DATATYPE_MISMATCH, "could not determine polymorphic type because input has type unknown"),
        }
    }
}
