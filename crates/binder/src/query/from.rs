//! The FROM clause.

use std::ops::Range;

use base::{Error, Result, bail};
use ir::{Expr, ExprKind, FromItem, JoinKind};
use syntax::ast::{self, JoinCondition, QualifiedName};
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::{NamedColumn, Relation};
use crate::{Binder, Operand, unsupported};

impl Binder<'_> {
    #[allow(clippy::wrong_self_convention, reason = "named after the clause")]
    pub(crate) fn from_clause(&mut self, items: &[ast::FromItem]) -> Result<Vec<FromItem>> {
        let bind = |item| {
            let (bound, added) = self.source(item)?;
            self.level().check_names(0..added.start, added)?;
            Ok(bound)
        };
        items.iter().map(bind).collect()
    }

    /// Also returns the relations that it adds to the level. The last of them has the item's columns.
    fn source(&mut self, item: &ast::FromItem) -> Result<(FromItem, Range<usize>)> {
        base::stack::check()?;
        let (first, first_column) = (self.level().relations.len(), self.columns.len());
        let bound = match *item {
            ast::FromItem::Table { sample: Some(sample), .. } => {
                return unsupported("TABLESAMPLE", sample.method.offset);
            }
            ast::FromItem::Table { table, sample: None } => match self.cte_reference(table)? {
                Some(item) => item,
                None => match self.transition_table(table)? {
                    Some(item) => item,
                    None => self.read_relation(table)?,
                },
            },
            ast::FromItem::Subquery { query, lateral, alias } => {
                let bound = self.seeing_from(if lateral { 0 } else { first }, |binder| binder.query(query))?;
                self.add_relation(bound.relation(), alias.as_ref())?;
                let alias = alias.map_or("unnamed_subquery", |alias| alias.name.name).to_owned();
                FromItem::Subquery { query: Box::new(bound.query), alias }
            }
            ast::FromItem::Functions { functions, ordinality, alias } => {
                self.table_functions(functions, ordinality, alias.as_ref())?
            }
            ast::FromItem::JsonTable(table) => self.json_table(table)?,
            ast::FromItem::Join(join) => self.join(join)?,
        };
        if self.is_for_deparser {
            self.note_source(item, &bound, first_column)?;
        }
        Ok((bound, first..self.level().relations.len()))
    }

    fn join(&mut self, join: &ast::Join) -> Result<FromItem> {
        let kind = match join.kind {
            ast::JoinKind::Inner => JoinKind::Inner,
            ast::JoinKind::Left => JoinKind::Left,
            ast::JoinKind::Right => JoinKind::Right,
            ast::JoinKind::Full => JoinKind::Full,
        };
        let (left, left_range) = self.source(&join.left)?;
        self.set_off_limits(left_range.clone(), matches!(kind, JoinKind::Right | JoinKind::Full));
        let (right, right_range) = self.source(&join.right)?;
        self.set_off_limits(left_range.clone(), false);
        self.level().check_names(left_range.clone(), right_range.clone())?;

        let mut sides = [&left_range, &right_range].map(|range| self.level().relations[range.end - 1].columns.clone());
        let (mut merged, mut using_alias) = (Vec::new(), None);
        let condition = match join.condition {
            JoinCondition::Cross => None,
            JoinCondition::On(condition) => Some(self.seeing_from(left_range.start, |binder| {
                binder.in_clause(Clause::JoinCondition, |binder| binder.condition("JOIN/ON", &condition))
            })?),
            JoinCondition::Natural => {
                // In a stored text, the columns that have since been dropped have no name.
                let names = sides[0].iter().map(|column| column.name.clone()).filter(|name| !name.is_empty());
                let names: Vec<_> = names.filter(|name| sides[1].iter().any(|column| column.name == *name)).collect();
                self.merge_columns(kind, names.iter().map(String::as_str), &mut sides, &mut merged)?
            }
            JoinCondition::Using { columns, alias } => {
                using_alias = alias;
                self.merge_columns(kind, columns.iter().map(|column| column.name), &mut sides, &mut merged)?
            }
        };

        let presence = [(JoinKind::Right, &left_range), (JoinKind::Left, &right_range)]
            .map(|(pads, side)| (kind == pads || kind == JoinKind::Full).then(|| self.may_be_absent(side.clone())));
        let level = self.level();
        if let Some(alias) = using_alias {
            level.relations.push(Relation {
                name: Some(alias.name.to_owned()),
                columns: merged.clone(),
                ..Relation::default()
            });
            level.check_names(left_range.start..right_range.end, right_range.end..right_range.end + 1)?;
        }
        for relation in &mut level.relations[left_range.start..] {
            relation.joined = true;
            relation.hidden |= join.alias.is_some();
        }
        if matches!(join.left, ast::FromItem::Join(ast::Join { alias: None, .. })) {
            // Nothing can name that join again, and a long chain of joins would hold each column many times.
            level.relations[left_range.end - 1].columns = Vec::new();
        }
        merged.extend(sides.into_iter().flatten());
        self.add_relation(Relation { columns: merged, ..Relation::default() }, join.alias.as_ref())?;
        Ok(FromItem::Join(Box::new(ir::Join { kind, left, right, condition, presence })))
    }

    /// Notes that a join can pad these relations with NULLs, and gives the column that says where it has not.
    pub(crate) fn may_be_absent(&mut self, relations: Range<usize>) -> ir::ColumnId {
        let presence = self.columns.add("", Type::UNKNOWN);
        for relation in &mut self.level().relations[relations] {
            relation.presence.get_or_insert(presence);
        }
        presence
    }

    pub(crate) fn set_off_limits(&mut self, relations: Range<usize>, off_limits: bool) {
        for relation in self.level().relations[relations].iter_mut() {
            relation.off_limits = off_limits;
        }
    }

    /// Moves the named columns out of both `sides` and into `merged`, and returns the condition that they be equal.
    fn merge_columns<'n>(
        &mut self,
        kind: JoinKind,
        names: impl Iterator<Item = &'n str>,
        sides: &mut [Vec<NamedColumn>; 2],
        merged: &mut Vec<NamedColumn>,
    ) -> Result<Option<Expr>> {
        let mut conditions = Vec::new();
        for name in names {
            if merged.iter().any(|column| column.name == name) {
                bail!(DUPLICATE_COLUMN, "column name \"{name}\" appears more than once in USING clause");
            }
            let left = take_column(&mut sides[0], name, "left")?;
            let right = take_column(&mut sides[1], name, "right")?;
            for column in [&left, &right] {
                self.note_column(column);
            }
            let pair = || [&left, &right].map(|column| Operand { expr: column.expr.clone(), offset: 0 }).to_vec();
            let (mut values, ty) = self.unify("JOIN/USING", pair()).map_err(Error::without_offset)?;
            conditions
                .push(self.operator(&QualifiedName::bare("=", 0), pair()).map_err(Error::without_offset)?.into_expr());
            let expr = match kind {
                JoinKind::Full => Expr::new(ExprKind::Coalesce(values), ty),
                JoinKind::Right => values.remove(1),
                JoinKind::Inner if left.expr.ty != ty && right.expr.ty == ty => values.remove(1),
                JoinKind::Inner | JoinKind::Left => values.remove(0),
            };
            let origin =
                [&left, &right].into_iter().find(|column| column.expr == expr).and_then(|column| column.origin);
            let expr = if expr.ty == ty { expr } else { Expr::new(ExprKind::Relabel(Box::new(expr)), ty) };
            let expr = if self.is_for_deparser { self.note_merged(name, expr, [&left, &right]) } else { expr };
            merged.push(NamedColumn { name: name.to_owned(), expr, origin });
        }
        Ok(Expr::conjunction(conditions))
    }
}

fn take_column(columns: &mut Vec<NamedColumn>, name: &str, side: &str) -> Result<NamedColumn> {
    let Some(position) = columns.iter().position(|column| column.name == name) else {
        bail!(UNDEFINED_COLUMN, "column \"{name}\" specified in USING clause does not exist in {side} table");
    };
    let column = columns.remove(position);
    if columns.iter().any(|column| column.name == name) {
        bail!(AMBIGUOUS_COLUMN, "common column name \"{name}\" appears more than once in {side} table");
    }
    Ok(column)
}
