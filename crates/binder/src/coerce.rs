//! Casts, and the choice of one type for several values.

use base::{Error, Result, error};
use functions::{CastContext, CastMethod};
use ir::{Expr, ExprKind};
use types::{Category, Type, Value, oid};

use crate::{Binder, Operand};

pub(crate) const REWRITE_HINT: &str = "You will need to rewrite or cast the expression.";

pub(crate) fn can_coerce(from: Type, to: Type, context: CastContext) -> bool {
    from.oid == to.oid
        || from.oid == oid::UNKNOWN
        || functions::cast(from, to).is_some_and(|cast| cast.context <= context)
}

/// The type that all of these would be converted to, or else the position of one that fits with none before it, and
/// the type that those have.
pub(crate) fn common_type(types: impl IntoIterator<Item = Type>) -> Result<Type, (usize, Type)> {
    let mut chosen: Option<Type> = None;
    let mut modifiers_agree = true;
    for (position, next) in types.into_iter().enumerate() {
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
    let chosen = chosen.unwrap_or(Type::TEXT);
    Ok(if modifiers_agree { chosen } else { chosen.bare() })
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
        let Operand { expr, offset } = value;
        let (from, bare) = (expr.ty, to.bare());
        let expr = if from.oid == to.oid {
            expr
        } else if from.oid == oid::UNKNOWN {
            let typed = self.give_type(expr, to).map_err(|error| error.at(offset))?;
            self.note_moment(offset, &typed);
            typed
        } else {
            match functions::cast(from, to).filter(|cast| cast.context <= context) {
                Some(cast) => self.apply_cast(expr, &cast.method, bare),
                None => return Err(refusal(from).at(offset)),
            }
        };
        let explicit = context == CastContext::Explicit;
        Ok(match to.typmod {
            _ if expr.ty == to => expr,
            0.. => Expr::new(ExprKind::Fit { value: Box::new(expr), explicit }, to),
            _ if explicit => Expr::new(ExprKind::Relabel(Box::new(expr)), to),
            _ => expr,
        })
    }

    /// For where the cast is already known to exist.
    pub(crate) fn coerce(&mut self, value: Operand, to: Type) -> Result<Expr> {
        self.coerce_or(value, to, CastContext::Implicit, |from| cannot_cast(from, to))
    }

    pub(crate) fn cast(&mut self, value: Operand, to: Type, offset: u32) -> Result<Expr> {
        if to.def().category == Category::Pseudo && to.oid != value.ty().oid && to.oid != oid::VOID {
            return crate::unsupported(&format!("a cast to the pseudo-type {to}"), offset);
        }
        self.coerce_or(value, to, CastContext::Explicit, |from| cannot_cast(from, to).at(offset))
    }

    /// Converts the argument of a construct such as WHERE or LIMIT.
    pub(crate) fn argument_of(&mut self, construct: &str, value: Operand, to: Type) -> Result<Expr> {
        self.coerce_or(value, to, CastContext::Assignment, |from| {
            error!(DATATYPE_MISMATCH, "argument of {construct} must be type {to}, not type {from}")
        })
    }

    /// A value that nothing has given a type is text.
    pub(crate) fn settle(&mut self, value: Operand) -> Result<Expr> {
        if value.is_unknown() { self.coerce(value, Type::TEXT) } else { Ok(value.expr) }
    }

    /// Decides what a string literal, a NULL or a parameter is.
    fn give_type(&mut self, expr: Expr, declared: Type) -> Result<Expr> {
        let to = declared.bare();
        match (&expr.kind, &mut self.parameters) {
            (ExprKind::Const(Value::Null), _) => Ok(Expr::null(to)),
            (ExprKind::Const(text), _) => Ok(Expr::constant(declared.parse(text.as_str(), self.host)?, to)),
            (&ExprKind::Param(index), Some(parameters)) => {
                let decided = std::mem::replace(&mut parameters[index].ty, to);
                if decided != Type::UNKNOWN && decided != to {
                    return Err(error!(AMBIGUOUS_PARAMETER, "inconsistent types deduced for parameter ${}", index + 1)
                        .detail(format!("{decided} versus {to}")));
                }
                Ok(Expr::new(expr.kind, to))
            }
            (&ExprKind::Param(slot), None) => self.lifter.give_type(slot, declared, self.host),
            _ => Ok(Expr::new(ExprKind::CastViaText(Box::new(expr)), to)),
        }
    }

    fn apply_cast(&mut self, expr: Expr, method: &CastMethod, to: Type) -> Expr {
        let kind = match method {
            CastMethod::Relabel => ExprKind::Relabel(Box::new(expr)),
            CastMethod::Function(function) => ExprKind::Call { function, args: vec![expr] },
            CastMethod::ViaText => ExprKind::CastViaText(Box::new(expr)),
            CastMethod::Elements(method) => {
                let element_of = |array: Type| array.element().expect("this cast is between arrays");
                let item = self.column_for(&expr, element_of(expr.ty));
                let element = self.apply_cast(self.columns.read(item), method, element_of(to));
                ExprKind::CastArray { array: Box::new(expr), item, element: Box::new(element) }
            }
        };
        Expr::new(kind, to)
    }

    /// Converts the values of one construct, such as CASE or a column of VALUES, to their common type.
    pub(crate) fn unify(&mut self, construct: &str, values: Vec<Operand>) -> Result<(Vec<Expr>, Type)> {
        let ty = common_type(values.iter().map(Operand::ty)).map_err(|(position, chosen)| {
            let misfit = &values[position];
            error!(DATATYPE_MISMATCH, "{construct} types {chosen} and {} cannot be matched", misfit.ty())
                .at(misfit.offset)
        })?;
        let convert = |value| {
            self.coerce_or(value, ty, CastContext::Implicit, |from| {
                error!(CANNOT_COERCE, "{construct} could not convert type {from} to {ty}")
            })
        };
        Ok((values.into_iter().map(convert).collect::<Result<_>>()?, ty))
    }
}

fn cannot_cast(from: Type, to: Type) -> Error {
    error!(CANNOT_COERCE, "cannot cast type {from} to {to}")
}

pub(crate) fn array_of(element: Type) -> Result<Type> {
    element.array().ok_or_else(|| error!(UNDEFINED_OBJECT, "could not find array type for data type {element}"))
}
