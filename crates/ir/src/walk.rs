//! Visits the parts of a tree. The shared and the mutable forms come from one definition.

use base::Result;

use crate::{
    Assignments, Body, Change, Command, Expr, ExprKind, FrameBound, FromItem, InsertSource, MergeAction, Query, Select,
    SubqueryKind, Subscript, Window,
};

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
                    | ExprKind::MinMax { args, .. }
                    | ExprKind::Array(args)
                    | ExprKind::Row(args) => args.into_iter().try_for_each(visit),
                    ExprKind::Relabel(arg)
                    | ExprKind::CastViaText(arg)
                    | ExprKind::ApplyTypmod { value: arg, .. }
                    | ExprKind::Field { record: arg, .. }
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

        impl Command {
            /// Calls `visit` on each outermost expression that came from the statement's text.
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                let write = match self {
                    Command::Select(query) => return query.$exprs(visit),
                    Command::Write(write) => &$($mut)? **write,
                };
                (&$($mut)? write.with).into_iter().try_for_each(|table| table.command.$exprs(visit))?;
                match &$($mut)? write.change {
                    Change::Insert { source, values, on_conflict } => {
                        if let InsertSource::Query(query) = source {
                            query.$exprs(visit)?;
                        }
                        values.$exprs(visit)?;
                        for update in on_conflict.into_iter().flat_map(|clause| &$($mut)? clause.update) {
                            update.values.$exprs(visit)?;
                            (&$($mut)? update.filter).into_iter().try_for_each(&mut *visit)?;
                        }
                    }
                    Change::Update { from, filter, values } => {
                        from.into_iter().try_for_each(|item| item.$exprs(visit))?;
                        values.$exprs(visit)?;
                        filter.into_iter().try_for_each(&mut *visit)?;
                    }
                    Change::Delete { using, filter } => {
                        using.into_iter().try_for_each(|item| item.$exprs(visit))?;
                        filter.into_iter().try_for_each(&mut *visit)?;
                    }
                    Change::Merge(merge) => {
                        merge.source.$exprs(visit)?;
                        visit(&$($mut)? merge.condition)?;
                        for arm in &$($mut)? merge.arms {
                            (&$($mut)? arm.condition).into_iter().try_for_each(&mut *visit)?;
                            if let MergeAction::Insert(values) | MergeAction::Update(values) = &$($mut)? arm.action {
                                values.$exprs(visit)?;
                            }
                        }
                    }
                }
                (&$($mut)? write.returning).into_iter().try_for_each(|target| visit(&$($mut)? target.expr))
            }
        }

        impl Assignments {
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                (&$($mut)? self.shared).into_iter().try_for_each(|shared| visit(&$($mut)? shared.expr))?;
                (&$($mut)? self.values).into_iter().try_for_each(|(_, value)| visit(value))
            }
        }

        impl Query {
            /// Calls `visit` on each outermost expression, those of subqueries in FROM and WITH included.
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                base::stack::check()?;
                (&$($mut)? self.with).into_iter().try_for_each(|table| table.command.$exprs(visit))?;
                match &$($mut)? self.body {
                    Body::Values(values) => (&$($mut)? values.rows).into_iter().flatten().try_for_each(&mut *visit)?,
                    Body::Select(select) => select.$exprs(visit)?,
                    Body::SetOperation(operation) => {
                        for branch in &$($mut)? operation.branches {
                            branch.query.$exprs(visit)?;
                            (&$($mut)? branch.values).into_iter().try_for_each(&mut *visit)?;
                        }
                    }
                }
                (&$($mut)? self.limit).into_iter().chain(&$($mut)? self.offset).try_for_each(visit)
            }
        }

        impl Select {
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                (&$($mut)? self.from).into_iter().try_for_each(|item| item.$exprs(visit))?;
                (&$($mut)? self.filter).into_iter().try_for_each(&mut *visit)?;
                if let Some(grouping) = &$($mut)? self.grouping {
                    (&$($mut)? grouping.keys).into_iter().try_for_each(&mut *visit)?;
                    for call in &$($mut)? grouping.aggregates {
                        let order = (&$($mut)? call.order_by).into_iter().map(|(key, _)| key);
                        let args = (&$($mut)? call.args).into_iter();
                        args.chain(&$($mut)? call.filter).chain(order).try_for_each(&mut *visit)?;
                    }
                    (&$($mut)? grouping.having).into_iter().try_for_each(&mut *visit)?;
                }
                (&$($mut)? self.windows).into_iter().try_for_each(|window| window.$exprs(visit))?;
                let computed = (&$($mut)? self.set_returning_calls).into_iter().chain(&$($mut)? self.targets);
                computed.into_iter().try_for_each(|column| visit(&$($mut)? column.expr))
            }
        }

        impl Window {
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                let order = (&$($mut)? self.order_by).into_iter().map(|(key, _)| key);
                (&$($mut)? self.partition_by).into_iter().chain(order).try_for_each(&mut *visit)?;
                for bound in [&$($mut)? self.frame.start, &$($mut)? self.frame.end] {
                    if let FrameBound::Offset { amount, .. } = bound {
                        visit(amount)?;
                    }
                }
                for call in &$($mut)? self.calls {
                    (&$($mut)? call.args).into_iter().chain(&$($mut)? call.filter).try_for_each(&mut *visit)?;
                }
                Ok(())
            }
        }

        impl FromItem {
            /// Calls `visit` on each outermost expression.
            pub fn $exprs(&$($mut)? self, visit: &mut dyn FnMut(&$($mut)? Expr) -> Result<()>) -> Result<()> {
                base::stack::check()?;
                match self {
                    FromItem::Table(_) | FromItem::Cte { .. } => Ok(()),
                    FromItem::Subquery { query, .. } => query.$exprs(visit),
                    FromItem::Functions(functions) => {
                        (&$($mut)? functions.calls).into_iter().try_for_each(|function| visit(&$($mut)? function.call))
                    }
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
