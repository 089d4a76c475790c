//! The checks and defaults of domains.

use std::sync::Arc;

use base::Result;
use catalog::Sql;
use ir::{Expr, ExprKind};
use syntax::ast::{self, SourceExpr};
use types::{Derivation, Type};

use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::{Binder, Host};

/// Checks that `condition` can be a constraint of a domain over `base`.
pub fn stored_domain_check(host: &mut dyn Host, condition: SourceExpr, base: Type) -> Result<Arc<Sql>> {
    let mut binder = Binder::new(host);
    let value = Expr::column(binder.columns.add("value", base), base);
    Ok(binder.recording(condition.text, |binder| binder.domain_check(condition.expr, value, base))?.1)
}

/// The condition, which reads VALUE from the first column, and the number of columns.
pub fn bind_domain_check(host: &mut dyn Host, condition: &Arc<Sql>, base: Type) -> Result<(Expr, usize)> {
    let mut binder = Binder::new(host);
    let value = Expr::column(binder.columns.add("value", base), base);
    let bound = binder.stored(condition, |binder, condition| binder.domain_check(condition, value, base))?;
    Ok((bound, binder.columns.len()))
}

impl Binder<'_> {
    pub(crate) fn domain_check(&mut self, condition: &ast::Expr, value: Expr, base: Type) -> Result<Expr> {
        // The domain's own COLLATE is for those who use it. Its checks see the base type's.
        let seen = if base.is_domain() { base } else { base.collated(Derivation::Default)? };
        let expr = Expr::new(ExprKind::Relabel(Box::new(value)), seen);
        let columns = vec![NamedColumn { name: "value".to_owned(), expr, origin: None }];
        self.in_level(|binder| {
            binder.add_relation(Relation { columns, ..Relation::default() }, None)?;
            binder.in_clause(Clause::Check, |binder| binder.condition("CHECK", condition))
        })
    }

    /// What a column of this type has for a default, unless it has one of its own.
    pub(crate) fn type_default(&mut self, ty: Type) -> Option<Arc<Sql>> {
        self.host.catalog().user_type(ty.oid)?.domain()?.default.clone()
    }
}
