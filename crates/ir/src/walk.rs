//! Visits the parts of a tree. The shared and the mutable forms come from one definition.

use base::Result;

use crate::{Body, Expr, ExprKind, FromItem, Query, SubqueryKind, Subscript};

macro_rules! walkers {
    ($children:ident, $exprs:ident, $walk:ident $(, $mut:tt)?) => {
        impl Expr {
            /// Calls `visit` on each direct operand. A subquery's only operand is its test.
            pub fn $children<'a>(
                &'a $($mut)? self,
                visit: &mut dyn FnMut(&'a $($mut)? Expr) -> Result<()>,
            ) -> Result<()> {
                base::stack::check()?;
                match &$($mut)? self.kind {
                    ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) | ExprKind::Subplan { .. } => Ok(()),
                    ExprKind::Call { args, .. }
                    | ExprKind::And(args)
                    | ExprKind::Or(args)
                    | ExprKind::Coalesce(args)
                    | ExprKind::Extreme { args, .. }
                    | ExprKind::Array(args)
                    | ExprKind::Row(args) => args.into_iter().try_for_each(visit),
                    ExprKind::Relabel(arg)
                    | ExprKind::CastViaText(arg)
                    | ExprKind::Fit { value: arg, .. }
                    | ExprKind::Not(arg)
                    | ExprKind::IsNull(arg)
                    | ExprKind::IsBool(arg, _) => visit(arg),
                    ExprKind::IsDistinct { args, .. } | ExprKind::NullIf { args, .. } => {
                        (&$($mut)? **args).into_iter().try_for_each(visit)
                    }
                    ExprKind::CastArray { array: first, element: second, .. }
                    | ExprKind::Let { value: first, body: second, .. }
                    | ExprKind::Quantified { left: first, array: second, .. } => {
                        visit(first)?;
                        visit(second)
                    }
                    ExprKind::Case { arms, otherwise } => {
                        for (condition, result) in arms {
                            visit(condition)?;
                            visit(result)?;
                        }
                        visit(otherwise)
                    }
                    ExprKind::Subscript { array, subscripts } => {
                        visit(array)?;
                        subscripts.into_iter().try_for_each(|subscript| match subscript {
                            Subscript::Index(index) => visit(index),
                            Subscript::Slice(lower, upper) => lower.into_iter().chain(upper).try_for_each(&mut *visit),
                        })
                    }
                    ExprKind::Subquery(subquery) => match &$($mut)? subquery.kind {
                        SubqueryKind::Quantified { test, .. } => visit(test),
                        _ => Ok(()),
                    },
                }
            }

            /// Calls `visit` on every node, parents first, inside subqueries too.
            pub fn $walk(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                visit(self)?;
                if let ExprKind::Subquery(subquery) = &$($mut)? self.kind {
                    subquery.query.$exprs(&mut |expr| expr.$walk(visit))?;
                }
                self.$children(&mut |child| child.$walk(visit))
            }
        }

        impl Query {
            /// Calls `visit` on each outermost expression, those of subqueries in FROM included.
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                match &$($mut)? self.body {
                    Body::Values(values) => (&$($mut)? values.rows).into_iter().flatten().try_for_each(&mut *visit)?,
                    Body::Select(select) => {
                        (&$($mut)? select.from).into_iter().try_for_each(|item| item.$exprs(visit))?;
                        (&$($mut)? select.filter).into_iter().try_for_each(&mut *visit)?;
                        if let Some(grouping) = &$($mut)? select.grouping {
                            (&$($mut)? grouping.keys).into_iter().try_for_each(&mut *visit)?;
                            for call in &$($mut)? grouping.aggregates {
                                let order = (&$($mut)? call.order_by).into_iter().map(|(key, _)| key);
                                let args = (&$($mut)? call.args).into_iter();
                                args.chain(&$($mut)? call.filter).chain(order).try_for_each(&mut *visit)?;
                            }
                            (&$($mut)? grouping.having).into_iter().try_for_each(&mut *visit)?;
                        }
                        (&$($mut)? select.targets).into_iter().try_for_each(|target| visit(&$($mut)? target.expr))?;
                    }
                }
                (&$($mut)? self.limit).into_iter().chain(&$($mut)? self.offset).try_for_each(visit)
            }
        }

        impl FromItem {
            /// Calls `visit` on each outermost expression.
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                base::stack::check()?;
                match self {
                    FromItem::Table(_) => Ok(()),
                    FromItem::Subquery { query, .. } => query.$exprs(visit),
                    FromItem::Function { args, .. } => args.into_iter().try_for_each(visit),
                    FromItem::Join(join) => {
                        join.left.$exprs(visit)?;
                        join.right.$exprs(visit)?;
                        (&$($mut)? join.condition).into_iter().try_for_each(visit)
                    }
                }
            }
        }
    };
}

walkers!(for_each_child, for_each_expr, walk);
walkers!(for_each_child_mut, for_each_expr_mut, walk_mut, mut);
