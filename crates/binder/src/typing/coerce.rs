//! Type coercion: casts, and the choice of one type for several values. PostgreSQL's counterpart is `parse_coerce.c`.
//!
//! Each cast has a *context* from which on it applies: implicit (in any expression), assignment (when a value is stored), or
//! explicit (only if written). A string literal, a NULL or a parameter starts with the type `unknown`, and is read as
//! whatever type is first asked of it.
//!
//! UNION, CASE, VALUES and the like need a *common type*. For `COALESCE(1, 2.5, '3')`, the candidate starts as `integer`, and
//! widens to `numeric`, since `integer` casts to that implicitly and not back. The unknown `'3'` has no say, and is read as
//! `numeric`. Types of different categories, such as `integer` and `date`, have no common type.

use base::{Error, Result, error};
use functions::{CastContext, CastMethod};
use ir::source_form::Notation;
use ir::{Expr, ExprKind};
use types::{Derivation, Type, Value, oid};

use crate::expr::subscripts::field_at;
use crate::typing::collate;
use crate::typing::polymorphism::Polymorphism;
use crate::{Binder, Operand};

pub(crate) const REWRITE_HINT: &str = "You will need to rewrite or cast the expression.";

/// An explicit cast of the first column, and the number of columns.
pub fn bind_cast(host: &mut dyn crate::Host, from: Type, to: Type) -> Result<(Expr, usize)> {
    let mut binder = Binder::new(host);
    let expr = Expr::column(binder.columns.add("value", from), from);
    Ok((binder.cast(Operand { expr, offset: 0 }, to, 0)?, binder.columns.len()))
}

pub(crate) fn can_coerce(from: Type, to: Type, context: CastContext) -> bool {
    from.oid == to.oid
        || from.oid == oid::UNKNOWN
        || functions::cast(from, to).is_some_and(|cast| cast.context <= context)
}

/// The type that all of these would be converted to. The error has the position of the first type that does not fit, and the
/// type chosen for those before it.
pub(crate) fn common_type(types: impl IntoIterator<Item = Type>) -> Result<Type, (usize, Type)> {
    let (mut chosen, mut domain) = (None::<Type>, None);
    let (mut modifiers_agree, mut derived) = (true, Derivation::Default);
    for (position, next) in types.into_iter().enumerate() {
        derived = derived.merge(next.derivation()).unwrap_or(Derivation::Conflict);
        // A domain survives only if all are of it.
        domain = Some(next).filter(|next| next.is_domain() && (position == 0 || domain == Some(*next)));
        let next = if next.is_domain() { next.base().without_typmod() } else { next };
        modifiers_agree &= next.oid != oid::UNKNOWN && chosen.is_none_or(|chosen| chosen == next);
        if next.oid == oid::UNKNOWN {
            continue;
        }
        let current = *chosen.get_or_insert(next);
        if current.def().category != next.def().category {
            return Err((position, current));
        }
        if current.oid == next.oid && current.oid == oid::RECORD && !std::ptr::eq(current.def(), next.def()) {
            chosen = Some(Type::RECORD);
        }
        let widens = |from: Type, to: Type| can_coerce(from, to, CastContext::Implicit);
        if !current.def().preferred && widens(current, next) && !widens(next, current) {
            chosen = Some(next);
        }
    }
    let chosen = domain.or(chosen).unwrap_or(Type::TEXT);
    let chosen = chosen.collated(derived).unwrap_or(chosen);
    Ok(if modifiers_agree { chosen } else { chosen.without_typmod() })
}

impl Binder<'_> {
    /// Converts a value, and applies the modifier of `to` if it has one. `refusal` words the error for a type that has
    /// no such cast.
    pub(crate) fn coerce_or(
        &mut self,
        value: Operand,
        to: Type,
        context: CastContext,
        refusal: impl FnOnce(Type) -> Error,
    ) -> Result<Expr> {
        let (from, offset) = (value.ty(), value.offset);
        let to = match collate::derivation_of(&value.expr) {
            Derivation::Default => to,
            // A domain's own collation yields only to COLLATE.
            Derivation::Implicit(_) | Derivation::Conflict
                if to.is_domain() && to.derivation() != Derivation::Default =>
            {
                to
            }
            kept => to.collated(kept)?,
        };
        let explicit = context == CastContext::Explicit;
        // A literal can be read as any type.
        let reach = if value.is_collated_literal() { CastContext::Explicit } else { context };
        let expr = if from.oid == to.oid {
            value.expr
        } else if from.oid == oid::UNKNOWN && (!to.is_domain() || self.is_parameter(&value.expr)) {
            let typed = self.give_type(value.expr, to).map_err(|error| error.at(offset))?;
            if self.is_recording
                && !to.is_domain()
                && let Some(value) = typed.as_const()
            {
                // PostgreSQL checks the items or fields of a literal as it reads it, so it could not restore a bad one.
                to.def().check_domains(value, self.host)?;
            }
            checked(typed, to.without_typmod())
        } else if let Some(converted) = self.user_cast(&value.expr, to, context)? {
            converted
        } else if !can_coerce(from, to, reach) || self.is_hidden_by_user_cast(from, to, context) {
            return Err(refusal(from).at(offset));
        } else if to.is_domain() {
            return self.convert(value, to.base(), context).map(|base| checked(base, to));
        } else {
            // How many bits an integer becomes is part of the cast itself.
            let needs_length = to.oid == oid::BIT && from.def().category == types::TypeCategory::Numeric;
            self.apply_cast(value, if needs_length { to } else { to.without_typmod() }, context)?
        };
        Ok(match to.typmod {
            _ if expr.ty == to => expr,
            0.. => Expr::new(ExprKind::ApplyTypmod { value: Box::new(expr), explicit }, to),
            _ if explicit => Expr::new(ExprKind::Relabel(Box::new(expr)), to),
            _ => expr,
        })
    }

    /// A user's cast takes the place of the one through text, even in a context in which it does not apply.
    fn is_hidden_by_user_cast(&mut self, from: Type, to: Type, context: CastContext) -> bool {
        let casts = self.user_casts();
        let of_items = || casts.find(from.base().element()?, to.element()?);
        casts.find(from, to.base()).or_else(of_items).is_some_and(|cast| cast.context as u8 > context as u8)
    }

    fn is_parameter(&self, expr: &Expr) -> bool {
        self.parameters.is_some() && matches!(expr.kind, ExprKind::Param(_))
    }

    pub(crate) fn convert(&mut self, value: Operand, to: Type, context: CastContext) -> Result<Expr> {
        base::stack::check()?;
        self.coerce_or(value, to, context, |from| cannot_cast(from, to))
    }

    /// Converts implicitly, where the cast is already known to exist.
    pub(crate) fn coerce(&mut self, value: Operand, to: Type) -> Result<Expr> {
        self.convert(value, to, CastContext::Implicit)
    }

    pub(crate) fn cast(&mut self, value: Operand, to: Type, offset: u32) -> Result<Expr> {
        if to.oid == oid::ANY || to.def().is_polymorphic() {
            let from = value.ty();
            return match Polymorphism::infer([(to, from)].into_iter()) {
                _ if value.is_unknown() => crate::unsupported(&format!("a cast to the pseudo-type {to}"), offset),
                Some(_) => Ok(value.expr),
                None => Err(cannot_cast(from, to).at(offset)),
            };
        }
        let changes_type = value.ty() != to;
        let cast = self.coerce_or(value, to, CastContext::Explicit, |from| cannot_cast(from, to).at(offset))?;
        self.keep_cast_collation(if changes_type { cast.written_as(Notation::ExplicitCast) } else { cast }, to)
    }

    /// Converts the argument of a construct such as WHERE or LIMIT.
    pub(crate) fn argument_of(&mut self, construct: &str, value: Operand, to: Type) -> Result<Expr> {
        self.coerce_or(value, to, CastContext::Assignment, |from| {
            error!(DATATYPE_MISMATCH, "argument of {construct} must be type {to}, not type {from}")
        })
    }

    /// Gives a value that is still `unknown` the type `text`.
    pub(crate) fn unknown_as_text(&mut self, value: Operand) -> Result<Expr> {
        if value.is_unknown() { self.coerce(value, Type::TEXT) } else { Ok(value.expr) }
    }

    /// Decides what a string literal, a NULL or a parameter is.
    fn give_type(&mut self, expr: Expr, declared: Type) -> Result<Expr> {
        let to = declared.without_typmod();
        match (&expr.kind, &mut self.parameters) {
            (ExprKind::Const(Value::Null), _) => Ok(Expr::null(to)),
            (ExprKind::Const(text), _) => Ok(Expr::constant(self.read_literal(text.as_str(), declared)?, to)),
            (&ExprKind::Param(index), Some(parameters)) => {
                let decided = std::mem::replace(&mut parameters[index].ty, to);
                if decided != Type::UNKNOWN && decided != to {
                    return Err(error!(AMBIGUOUS_PARAMETER, "inconsistent types deduced for parameter ${}", index + 1)
                        .detail(format!("{decided} versus {to}")));
                }
                Ok(Expr::new(expr.kind, to))
            }
            (&ExprKind::Param(slot), None) => self.parameterizer.give_type(slot, declared, self.host),
            _ => Ok(Expr::new(ExprKind::CastViaText(Box::new(expr)), to)),
        }
    }

    fn apply_cast(&mut self, Operand { expr, offset }: Operand, to: Type, context: CastContext) -> Result<Expr> {
        let from = expr.ty.base();
        let expr = if expr.ty.is_domain() { Expr::new(ExprKind::Relabel(Box::new(expr)), from) } else { expr };
        let kind = match functions::cast(from, to).expect("the caller has looked").method {
            CastMethod::Relabel if from.oid == to.oid || to.oid == oid::RECORD => return Ok(expr),
            CastMethod::Relabel => ExprKind::Relabel(Box::new(expr)),
            CastMethod::Function(function) => {
                self.note_execute(function, 1);
                ExprKind::Call { function, args: vec![expr] }
            }
            CastMethod::ViaText => return Ok(checked(Expr::new(ExprKind::CastViaText(Box::new(expr)), to), to)),
            CastMethod::Fields => return self.cast_fields(Operand { expr, offset }, to, context),
            CastMethod::Elements => {
                let element_of = |array: Type| array.element().expect("this cast is between arrays");
                let item = self.column_for(&expr, element_of(from));
                let element =
                    self.convert(Operand { expr: self.columns.read(item), offset }, element_of(to), context)?;
                ExprKind::CastArray { array: Box::new(expr), item, element: Box::new(element) }
            }
        };
        Ok(Expr::new(kind, to))
    }

    fn cast_fields(&mut self, row: Operand, to: Type, context: CastContext) -> Result<Expr> {
        let (refusal, offset) = (cannot_cast(row.ty(), to).at(row.offset), row.offset);
        let (Some(given), Some(wanted), Some(known)) = (row.ty().fields(), to.fields(), self.known_fields(to)) else {
            return Err(refusal);
        };
        if given.len() != known.len() {
            let amount = if given.len() < known.len() { "few" } else { "many" };
            return Err(refusal.detail(format!("Input has too {amount} columns.")));
        }
        let convert = |binder: &mut Self, row: &Expr| {
            let fields = wanted.iter().enumerate().map(|(own, field)| {
                let Some(position) = known.iter().position(|(_, now)| *now == Some(own)) else {
                    return Ok(Expr::null(field.ty));
                };
                let value = Operand { expr: field_at(row, position), offset };
                let as_it_is = binder.is_for_deparser.then(|| value.clone());
                let converted = binder.coerce_or(value, field.ty, context, |from| {
                    refusal.clone().detail(format!(
                        "Cannot cast type {from} to {} in column {}.",
                        field.ty,
                        position + 1
                    ))
                });
                // The attribute's type may have changed since a definition was stored.
                // The definition then fails when it runs, but can still be shown.
                match (converted, as_it_is) {
                    (Err(_), Some(value)) => binder.unknown_as_text(value),
                    (converted, _) => converted,
                }
            });
            let row = Expr::new(ExprKind::Row(fields.collect::<Result<_>>()?), to);
            Ok(Expr::new(ExprKind::Relabel(Box::new(row)), to))
        };
        if matches!(row.expr.strip_relabel().kind, ExprKind::Row(_)) {
            return convert(self, &row.expr);
        }
        self.computing_once(row, |binder, row| {
            Ok(convert(binder, &row.expr)?
                .written_as(Notation::ExplicitCast)
                .only_if(row.expr.clone().is_null().negated()))
        })
    }

    /// Converts the values of one construct, such as CASE or a column of VALUES, to their common type.
    pub(crate) fn unify(&mut self, construct: &str, mut values: Vec<Operand>) -> Result<(Vec<Expr>, Type)> {
        self.keep_collations(None, values.iter_mut().map(|value| &mut value.expr))?;
        let ty = common_type(values.iter().map(Operand::ty_to_resolve)).map_err(|(position, chosen)| {
            let misfit = &values[position];
            error!(DATATYPE_MISMATCH, "{construct} types {chosen} and {} cannot be matched", misfit.ty())
                .at(misfit.offset)
        })?;
        let ty = ty.collated(collate::derive(values.iter().map(|value| &value.expr))?)?;
        let convert = |value| {
            self.coerce_or(value, ty, CastContext::Implicit, |from| {
                error!(CANNOT_COERCE, "{construct} could not convert type {from} to {ty}")
            })
        };
        Ok((values.into_iter().map(convert).collect::<Result<_>>()?, ty))
    }
}

/// Gives a value a type of the same base, and checks the constraints of any domains in that.
pub(crate) fn checked(value: Expr, ty: Type) -> Expr {
    if ty.def().has_domain {
        crate::expr::call(functions::special_forms::CHECK_DOMAINS, vec![value], ty)
    } else {
        value
    }
}

pub(crate) fn cannot_cast(from: Type, to: Type) -> Error {
    error!(CANNOT_COERCE, "cannot cast type {from} to {to}")
}

pub(crate) fn array_of(element: Type) -> Result<Type> {
    element.array().ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find array type for data type {element}"))
}
