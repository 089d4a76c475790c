//! Keeps the meaning of SQL that format 1 stored. There, `name` had the default collation and not "C", and a cast to a domain
//! dropped the value's collation.
//!
//! Such a text is bound by today's rules, and wherever those would choose another collation, a COLLATE is *inserted*. With `t`
//! collated "de" and `a` a `name`, `t = a` becomes `t = a COLLATE "de"`. The deparser shows that, so a dump means the same too.
//!
//! An inserted COLLATE is only implicit, so it yields as the value did. Read back from a dump it would not. So an operation
//! further up that has another collation inserts one more.

use base::Result;
use functions::Function;
use ir::source_form::Notation;
use ir::{Body, Expr, ExprKind};
use types::{Collation, DefaultCollation, Derivation, Type, oid};

use crate::query::BoundQuery;
use crate::typing::collate::{derivation_of, retyped};
use crate::{Binder, LookupMode};

/// Parts of the names of the functions that ask a collation about letters. For all others, "C" is as good as format 1's default.
const ASKS_ABOUT_LETTERS: [&str; 8] =
    ["lower", "upper", "initcap", "casefold", "iclike", "icnlike", "regex", "substring"];

impl Binder<'_> {
    pub(crate) fn has_old_collations(&mut self) -> bool {
        matches!(self.host.lookup_mode(), LookupMode::Replaying(sql) if sql.has_old_collations)
    }

    /// For a value that has just been converted to the type `to`.
    pub(crate) fn keep_cast_collation(&mut self, value: Expr, to: Type) -> Result<Expr> {
        let differs = || value.ty.derivation() != to.derivation() || shows_inserted(&value);
        if to.is_domain() && self.has_old_collations() && differs() {
            collated(value, to.derivation())
        } else {
            Ok(value)
        }
    }

    /// For the values that meet in a call of `function`, or else in a construct such as CASE.
    pub(crate) fn keep_collations<'e>(
        &mut self,
        function: Option<&Function>,
        values: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<()> {
        if !self.has_old_collations() {
            return Ok(());
        }
        let mut values = Vec::from_iter(values);
        let old = old_common(values.iter().map(|value| &**value))?;
        let asks = function.is_some_and(|it| ASKS_ABOUT_LETTERS.iter().any(|word| it.name.contains(word)));
        for value in values.iter_mut().filter(|value| value.ty.def().is_collatable() && old != Derivation::Conflict) {
            let is_harmless = old == Derivation::Default && !asks && !shows_inserted(value);
            if !is_harmless && misleads(value, old) {
                **value = collated(value.clone(), old)?;
            }
        }
        Ok(())
    }

    /// For a column of a query. One of type `name` has "C", as that of a table does.
    pub(crate) fn keep_column_collation(&mut self, value: Expr) -> Result<Expr> {
        if self.has_old_collations() && !is_name(value.ty) && has_c_from_name(&value) {
            return collated(value, Derivation::Default);
        }
        Ok(value)
    }

    /// For a column of a set operation. Gives its collation, if that is not the one that its branches have today.
    pub(crate) fn keep_set_collation(
        &mut self,
        branches: [&mut BoundQuery; 2],
        at: usize,
    ) -> Result<Option<Derivation>> {
        if !self.has_old_collations() {
            return Ok(None);
        }
        let values = branches.each_ref().map(|branch| match &branch.query.body {
            Body::Select(select) => select.targets[at].expr.clone(),
            _ => self.columns.read(branch.query.output[at]),
        });
        let old = old_common(values.iter())?;
        if old.collation().is_none() || !values.iter().any(|value| misleads(value, old)) {
            return Ok(None);
        }
        for branch in branches {
            if let Body::Select(select) = &mut branch.query.body
                && let target = &mut select.targets[at]
                && target.expr.ty.def().is_collatable()
            {
                target.expr = collated(target.expr.clone(), old)?;
                self.columns.set_type(target.id, target.expr.ty);
                branch.output[at].ty = target.expr.ty;
            }
        }
        Ok(Some(old))
    }
}

/// The collation that values had together.
fn old_common<'a>(values: impl Iterator<Item = &'a Expr> + Clone) -> Result<Derivation> {
    let without = |is_left_out: fn(&Expr) -> bool| {
        crate::typing::collate::derive(values.clone().filter(|value| !is_left_out(value)))
    };
    match without(has_c_from_name)? {
        // The text in the catalogs has come to be "C" too.
        Derivation::Conflict => without(has_c),
        old => Ok(old),
    }
}

/// Whether a value would draw an operation away from the collation `old`, here or in a dump.
fn misleads(value: &Expr, old: Derivation) -> bool {
    let is_overruled = matches!(old, Derivation::Explicit(_));
    value.ty.derivation().collation() != old.collation() && (shows_inserted(value) || (has_c(value) && !is_overruled))
}

fn collated(value: Expr, old: Derivation) -> Result<Expr> {
    let ty = match old.weakened() {
        // A `name` can have the default collation only explicitly.
        Derivation::Default if is_name(value.ty) => value.ty.collated(Derivation::Explicit(None))?,
        implicit => value.ty.collated(implicit)?,
    };
    Ok(retyped(value, ty).written_as(Notation::Collate))
}

fn is_name(ty: Type) -> bool {
    ty.base().element().unwrap_or(ty).base().oid == oid::NAME
}

fn has_c(value: &Expr) -> bool {
    derivation_of(value) == Derivation::Implicit(Collation::c())
}

/// Whether a value has "C" only because it is a `name`, or is made of some.
fn has_c_from_name(value: &Expr) -> bool {
    // A database with a locale is younger than that rule.
    if !has_c(value) || value.as_collate().is_some() || DefaultCollation::current() != DefaultCollation::default() {
        return false;
    }
    let sources = Vec::from_iter(sources(value).into_iter().filter(|source| has_c(source)));
    if !sources.is_empty() {
        return sources.into_iter().all(has_c_from_name);
    }
    // Any other value has only been put under the collation of its fellow operands.
    let is_declared = value.ty.is_domain()
        || matches!(
            value.kind,
            ExprKind::Column(_) | ExprKind::Param(_) | ExprKind::Subquery(_) | ExprKind::Field { .. }
        );
    is_name(value.ty) || !is_declared
}

/// Whether a value's collation comes from an inserted COLLATE.
fn shows_inserted(value: &Expr) -> bool {
    match value.as_collate() {
        Some(_) => !matches!(value.ty.derivation(), Derivation::Explicit(_)),
        None => value.ty.def().is_collatable() && sources(value).into_iter().any(shows_inserted),
    }
}

/// The operands that a value has its collation from.
fn sources(value: &Expr) -> Vec<&Expr> {
    let mut sources = Vec::new();
    if !matches!(value.kind, ExprKind::Subquery(_) | ExprKind::Field { .. }) {
        _ = value.for_each_child(&mut |child| {
            sources.push(child);
            Ok(())
        });
    }
    sources
}
