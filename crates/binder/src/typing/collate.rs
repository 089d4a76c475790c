//! Collation derivation: which collation an operation on strings uses. The rules are SQL's, as in PostgreSQL's
//! `parse_collate.c`.
//!
//! A collation is *explicit* if it comes from COLLATE, *implicit* if it comes from a column, and otherwise the default. Among
//! a call's arguments, explicit beats implicit, which beats the default, and the winner passes on to the result. Here it
//! travels as part of the [`Type`].
//!
//! Say `a` is collated "de" and `b` "fr". Then `a < 'x'` compares under "de", and `a < b COLLATE "C"` under "C". `a || b` is
//! allowed, but its result has a *conflict*, so sorting or comparing it fails. Two different explicit collations are an error
//! at once.

use base::{Result, bail, error};
use catalog::{NameKind, Object};
use functions::{Comparison, Function, Intrinsic};
use ir::source_form::Notation;
use ir::{Expr, ExprKind};
use syntax::ast::{self, QualifiedName};
use types::{Collation, Derivation, Order, Type};

use crate::expr::calls::Resolved;
use crate::names::{find_named, may_be_builtin, named_schema};
use crate::{Binder, Host};

/// The functions that a nondeterministic collation does not allow: a part of their names, and what they do.
const BYTEWISE: [(&str, &str); 4] = [
    ("iclike", "ILIKE"),
    ("icnlike", "ILIKE"),
    ("regex", "regular expressions"),
    ("starts_with", "substring searches"),
];

/// Finds a collation by its name. `None` is the default collation.
pub fn find_collation(host: &mut dyn Host, name: &QualifiedName) -> Result<Option<Collation>> {
    named_schema(host, name).map_err(|error| error.at(name.offset))?;
    // Format 1 took any tag for a language, so stored SQL may have one that ICU lacks.
    let is_stored = matches!(host.lookup_mode(), crate::LookupMode::Replaying(_));
    let builtin = if may_be_builtin(name) { Collation::builtin(name.name) } else { None };
    let builtin = builtin.filter(|it| !it.is_icu || is_stored || types::icu_locales::has_language_of(&it.locale));
    let spec = match find_named(host, NameKind::Collation, name, builtin.is_some() || name.name == "default")? {
        Some(Object::UserCollation(defined)) => Some(defined.spec()),
        _ => builtin,
    };
    match spec {
        Some(spec) => Collation::new(spec).map(Some),
        None if name.name == "default" && may_be_builtin(name) => Ok(None),
        None => {
            Err(error!(UNDEFINED_OBJECT, "collation \"{name}\" for encoding \"UTF8\" does not exist").at(name.offset))
        }
    }
}

/// A type as COLLATE leaves it.
pub fn collate_type(host: &mut dyn Host, ty: Type, name: &QualifiedName) -> Result<Type> {
    if !ty.def().is_collatable() {
        return Err(error!(DATATYPE_MISMATCH, "collations are not supported by type {ty}").at(name.offset));
    }
    let collation = find_collation(host, name)?;
    ty.collated(Derivation::Explicit(collation))
}

/// Fails if a value that is to be sorted or grouped has conflicting collations.
pub(crate) fn require_collation(ty: Type, offset: u32) -> Result<()> {
    if ty.derivation() == Derivation::Conflict {
        return Err(error!(COLLATION_MISMATCH, "collation mismatch between implicit collations")
            .hint("You can choose the collation by applying the COLLATE clause to one or both expressions.")
            .at(offset));
    }
    Ok(())
}

impl Binder<'_> {
    pub(crate) fn collate(&mut self, value: &ast::Expr, name: &QualifiedName) -> Result<Expr> {
        let value = self.operand(value)?;
        // Format 1 took such a literal for `text`.
        let is_untyped = (value.is_unknown() || value.is_collated_literal()) && !self.has_old_collations();
        let value = self.unknown_as_text(value)?;
        let ty = collate_type(self.host, value.ty, name)?;
        let value = if is_untyped { value.strip_collate().clone().written_as(Notation::Untyped) } else { value };
        Ok(retyped(value, ty))
    }
}

/// Gives a value a type with another collation. Sorting and index matching see through a relabelling, so a new order takes a
/// call.
pub(crate) fn retyped(value: Expr, ty: Type) -> Expr {
    if value.ty.def().order() == ty.def().order() {
        Expr::new(ExprKind::Relabel(Box::new(value)), ty)
    } else {
        crate::expr::call(functions::COLLATE, vec![value], ty)
    }
}

/// The collation that several values have together. An explicit collation does not reach out of a subquery.
pub(crate) fn derive<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Result<Derivation> {
    values.into_iter().try_fold(Derivation::Default, |derived, value| derived.merge(derivation_of(value)))
}

pub(crate) fn derivation_of(value: &Expr) -> Derivation {
    match value.kind {
        ExprKind::Column(_) | ExprKind::Subquery(_) | ExprKind::Field { .. } => value.ty.derivation().weakened(),
        _ => value.ty.derivation(),
    }
}

/// Puts a value under the collation that was derived for its operation.
pub(crate) fn under(derived: Derivation, value: Expr) -> Result<Expr> {
    let is_settled = value.ty.derivation().weakened() == derived.weakened() || !value.ty.def().is_collatable();
    if is_settled { Ok(value) } else { value.ty.collated(derived).map(|ty| retyped(value, ty)) }
}

/// The function as it is under a collation, for arguments like `operand`. Only comparisons differ: the others ask their
/// arguments' types.
pub(crate) fn variant(function: &'static Function, derived: Derivation, operand: Type) -> Result<&'static Function> {
    if let Some(Intrinsic::Compare(comparison, plain)) = function.intrinsic {
        let order = match plain {
            Order::Jsonb => operand.def().order(),
            _ if !operand.def().is_collatable() => plain,
            _ if derived == Derivation::Conflict => return functions::indeterminate_comparison(function),
            _ => plain.collated(derived.effective()),
        };
        let order = if matches!(comparison, Comparison::Eq | Comparison::Ne) { order.for_equality() } else { order };
        return if order == plain { Ok(function) } else { functions::collated_comparison(function, comparison, order) };
    }
    let is_loose = derived.collation().is_some_and(|collation| !collation.spec().deterministic);
    if is_loose
        && function.is_builtin()
        && let Some((_, purpose)) = BYTEWISE.iter().find(|(word, _)| function.name.contains(word))
    {
        bail!(FEATURE_NOT_SUPPORTED, "nondeterministic collations are not supported for {purpose}");
    }
    Ok(function)
}

impl Resolved {
    pub(crate) fn collated(self) -> Result<Resolved> {
        let derived = derive(&self.args)?;
        let Some(first) = self.args.first() else { return Ok(self) };
        let function = variant(self.function, derived, first.ty)?;
        if derived == Derivation::Default {
            return Ok(Resolved { function, ..self });
        }
        let args = self.args.into_iter().map(|arg| under(derived, arg)).collect::<Result<_>>()?;
        Ok(Resolved { function, args, result: self.result.collated(derived)? })
    }
}
