//! Queries, clause by clause.

use std::rc::Rc;

use base::Result;
use ir::source_form::{Clauses, CteClauses, GroupItem, Notation, SourceKind};
use ir::{
    Body, ColumnId, Command, ComputedColumn, Cte, Distinct, Expr, ExprKind, FromItem, LockStrength, LockWait, Query,
    Select, SetOperation, SetOperator, SortOrder,
};

use crate::brackets::{Precedence, is_cast_by_function, is_template, precedence};
use crate::expr::{TypeLabel, cast_operand};
use crate::naming::{Scope, label};
use crate::{ColumnSource, Deparser, INDENT_STEP};

/// What the columns of a query's result are called.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    Own,
    /// Their own names too, but nothing can see those, so `?column?` is left out.
    Unseen,
    /// The names of a view's columns, which may have been renamed.
    Given(&'a [String]),
    /// The same, for a later branch of a set operation.
    GivenUnseen(&'a [String]),
}

impl Labels<'_> {
    fn unseen(self) -> Self {
        match self {
            Labels::Own | Labels::Unseen => Labels::Unseen,
            Labels::Given(names) | Labels::GivenUnseen(names) => Labels::GivenUnseen(names),
        }
    }
}

pub fn order_words(order: SortOrder) -> &'static str {
    match (order.descending, order.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

/// Whether it has a clause that must be in brackets within a set operation.
fn has_outer_clause(query: &Query) -> bool {
    !query.with.is_empty() || !query.order_by.is_empty() || query.limit.is_some() || query.offset.is_some()
}

/// The set operation that a branch is, if it is nothing more.
fn as_operation(query: &Query) -> Option<&SetOperation> {
    match &query.body {
        Body::SetOperation(operation) if !has_outer_clause(query) => Some(operation),
        _ => None,
    }
}

/// The rows of a VALUES that has an ORDER BY or a LIMIT, which binds as a selection from those.
fn selected_values<'q>(select: &'q Select, clauses: &Clauses) -> Option<&'q ir::Values> {
    match &select.from[..] {
        [FromItem::Subquery { query, .. }]
            if clauses.from.is_empty()
                && let Body::Values(values) = &query.body =>
        {
            Some(values)
        }
        _ => None,
    }
}

impl Deparser<'_> {
    pub(crate) fn query(&mut self, query: &Query, labels: Labels) -> Result<()> {
        base::stack::check()?;
        let outer = (self.qualifies, self.indent);
        let clauses = query.written.clone().unwrap_or_default();
        self.qualifies = !self.scopes.is_empty();
        self.scopes.push(Scope { relations: Vec::new(), ctes: query.with.iter().map(|it| it.name.clone()).collect() });
        match (&query.body, &clauses.write) {
            (Body::Select(select), Some(write)) => self.write(query, select, &clauses, write)?,
            (Body::Select(select), None) => self.select(query, select, &clauses, labels)?,
            (Body::Values(values), _) => {
                self.with(&query.with)?;
                self.open_statement();
                self.values_query(values, labels)?;
            }
            (Body::SetOperation(operation), _) => {
                self.with(&query.with)?;
                self.set_operation(operation, labels)?;
                self.order_and_limit(query, |writer, id| {
                    let position = query.output.iter().position(|&output| output == id).unwrap_or_default();
                    writer.put(&(position + 1).to_string());
                    Ok(())
                })?;
            }
        }
        self.scopes.pop();
        (self.qualifies, self.indent) = outer;
        Ok(())
    }

    /// Indents for a statement whose first keyword comes next. Its clauses hang to the left of their contents.
    pub(crate) fn open_statement(&mut self) {
        if self.style.has_lines {
            self.indent += INDENT_STEP;
            self.put(" ");
        }
    }

    pub(crate) fn return_value(&mut self, query: &Query) -> Result<()> {
        let Body::Select(select) = &query.body else { unreachable!("RETURN is a selection of one value") };
        self.scopes.push(Scope::default());
        self.define_results(select, &query.written.clone().unwrap_or_default());
        self.single(&select.targets[0].expr, Self::typed)
    }

    pub(crate) fn with(&mut self, entries: &[Cte]) -> Result<()> {
        let Some(first) = entries.first() else { return Ok(()) };
        let outer = self.indent;
        self.open_statement();
        self.put(if first.written.as_ref().is_some_and(|it| it.may_recurse) { "WITH RECURSIVE " } else { "WITH " });
        self.separated(entries, ", ", Self::cte)?;
        self.indent = outer;
        self.line(self.indent, 0);
        self.put_if(!self.style.has_lines, " ");
        Ok(())
    }

    fn cte(&mut self, entry: &Cte) -> Result<()> {
        let (Command::Select(query), Some(clauses)) = (&entry.command, &entry.written) else {
            unreachable!("a definition that is shown has its writes as queries")
        };
        let CteClauses { columns, search, cycle, .. } = &**clauses;
        self.name(&entry.name);
        if !columns.is_empty() {
            self.put("(");
            self.name_list(columns);
            self.put(")");
        }
        self.put(match entry.materialized {
            None => " AS (",
            Some(true) => " AS MATERIALIZED (",
            Some(false) => " AS NOT MATERIALIZED (",
        });
        self.line(self.indent, 0);
        self.query(query, Labels::Own)?;
        self.line(self.indent, 0);
        self.put(")");
        if let Some(search) = search {
            self.put(if search.is_breadth_first { " SEARCH BREADTH FIRST BY " } else { " SEARCH DEPTH FIRST BY " });
            self.name_list(&search.by);
            self.put(" SET ");
            self.name(&search.sequence_column);
        }
        if let Some(cycle) = cycle {
            self.put(" CYCLE ");
            self.name_list(&cycle.columns);
            self.put(" SET ");
            self.name(&cycle.mark_column);
            if let Some(marks) = cycle.marks.as_ref().filter(|&marks| *marks != [true, false].map(Expr::bool)) {
                for (keyword, mark) in [" TO ", " DEFAULT "].into_iter().zip(marks) {
                    self.put(keyword);
                    self.expr(mark)?;
                }
            }
            self.put(" USING ");
            self.name(&cycle.path_column);
        }
        Ok(())
    }

    /// VALUES cannot name its columns, so under other names it is selected from.
    fn values_query(&mut self, values: &ir::Values, labels: Labels) -> Result<()> {
        let (alias, mut output) = ("*VALUES*".into(), Vec::new());
        for &id in &values.columns {
            self.define(id, ColumnSource::column(&alias, &self.columns[id].name));
            output.push(ComputedColumn { id, expr: self.columns.read(id) });
        }
        let is_renamed =
            (0..output.len()).any(|at| self.label_of(&output, at, labels) != self.columns[output[at].id].name);
        if is_renamed {
            self.put("SELECT");
            self.targets(&output, labels)?;
            self.clause(" FROM (", 2);
        }
        self.values(values.rows.iter().map(|row| row.iter().map(Some)))?;
        self.put_if(is_renamed, ") \"*VALUES*\"");
        Ok(())
    }

    /// Writes the rows of VALUES. `None` is DEFAULT.
    pub(crate) fn values<'e>(
        &mut self,
        rows: impl Iterator<Item = impl Iterator<Item = Option<&'e Expr>>>,
    ) -> Result<()> {
        self.put("VALUES ");
        self.separated(rows, ", ", |writer, row| {
            writer.put("(");
            writer.separated(row, ",", Self::value)?;
            writer.put(")");
            Ok(())
        })
    }

    /// Writes one value of a row. `None` is DEFAULT.
    pub(crate) fn value(&mut self, value: Option<&Expr>) -> Result<()> {
        match value {
            Some(value) => self.single(value, Self::expr),
            None => {
                self.put("DEFAULT");
                Ok(())
            }
        }
    }

    fn set_operation(&mut self, operation: &SetOperation, labels: Labels) -> Result<()> {
        base::stack::check()?;
        let keyword = match operation.operator {
            SetOperator::Union => "UNION ",
            SetOperator::Intersect => "INTERSECT ",
            SetOperator::Except => "EXCEPT ",
        };
        for (position, branch) in operation.branches.iter().enumerate() {
            let (is_first, nested) = (position == 0, as_operation(&branch.query));
            // A chain of one operator needs no brackets on its left.
            let continues =
                |inner: &SetOperation| is_first && (inner.operator, inner.all) == (operation.operator, operation.all);
            let is_bracketed = nested.is_some_and(|inner| !continues(inner));
            let outer = self.indent;
            if !is_first {
                self.put(keyword);
                self.put_if(operation.all, "ALL ");
            }
            if is_bracketed {
                self.put("(");
                self.indent += INDENT_STEP;
            }
            if is_bracketed || !is_first {
                self.line(self.indent, 0);
            }
            self.branch(&branch.query, if is_first { labels } else { labels.unseen() })?;
            self.indent = outer;
            let is_last = position + 1 == operation.branches.len();
            if is_bracketed || !is_last {
                self.line(self.indent, 0);
            }
            self.put_if(is_bracketed, ")");
            self.put_if(!is_last && (is_bracketed || !self.style.has_lines), " ");
        }
        Ok(())
    }

    fn branch(&mut self, query: &Query, labels: Labels) -> Result<()> {
        if let Some(operation) = as_operation(query) {
            return self.set_operation(operation, labels);
        }
        self.put_if(has_outer_clause(query), "(");
        self.query(query, labels)?;
        self.put_if(has_outer_clause(query), ")");
        Ok(())
    }

    /// Has the results of a query's aggregates, window functions and set-returning functions written as their calls.
    pub(crate) fn define_results(&mut self, select: &Select, clauses: &Clauses) {
        for call in select.grouping.iter().flat_map(|grouping| &grouping.aggregates) {
            self.define(call.id, ColumnSource::Aggregate(Rc::new(call.clone())));
        }
        for call in select.windows.iter().flat_map(|window| &window.calls) {
            let over = clauses.over.iter().find(|(id, _)| *id == call.id);
            let window = over.map(|&(_, position)| Rc::new(clauses.windows[position].clone()));
            self.define(call.id, ColumnSource::Window(Rc::new(call.clone()), window));
        }
        for set in &select.set_returning_calls {
            self.define(set.id, ColumnSource::Computed(Rc::new(set.expr.clone())));
        }
    }

    fn select(&mut self, query: &Query, select: &Select, clauses: &Clauses, labels: Labels) -> Result<()> {
        let sources = self.name_sources(&clauses.from)?;
        self.qualifies |=
            clauses.from.len() > 1 || clauses.from.iter().any(|it| matches!(it.kind, SourceKind::Join(_)));
        self.define_results(select, clauses);
        self.with(&query.with)?;
        self.open_statement();
        let output = &select.targets[..query.output.len()];
        let sort_key = |writer: &mut Self, id: ColumnId| {
            let target = select.targets.iter().find(|target| target.id == id).expect("a key is among the targets");
            writer.result_key(&target.expr, output, labels)
        };
        if let Some(values) = selected_values(select, clauses) {
            self.values_query(values, labels)?;
            return self.order_and_limit(query, sort_key);
        }
        self.put("SELECT");
        match &select.distinct {
            Distinct::No => {}
            Distinct::On(keys) if clauses.is_distinct_on => {
                self.put(" DISTINCT ON (");
                self.separated(keys.iter().copied(), ", ", sort_key)?;
                self.put(")");
            }
            Distinct::On(_) => self.put(" DISTINCT"),
        }
        self.targets(output, labels)?;
        self.sources(" FROM ", &sources)?;
        self.condition(" WHERE ", 1, select.filter.as_ref())?;
        if !clauses.group_by.is_empty() {
            self.clause(if clauses.group_distinct { " GROUP BY DISTINCT " } else { " GROUP BY " }, 1);
            self.separated(&clauses.group_by, ", ", |writer, item| writer.group_item(item, false))?;
        }
        self.condition(" HAVING ", 0, select.grouping.as_ref().and_then(|grouping| grouping.having.as_ref()))?;
        let named_windows: Vec<_> = clauses.windows.iter().filter_map(|it| Some((it.name.as_ref()?, it))).collect();
        if !named_windows.is_empty() {
            self.clause(" WINDOW ", 1);
            self.separated(named_windows, ", ", |writer, (name, window)| {
                writer.name(name);
                writer.put(" AS ");
                writer.window(window)
            })?;
        }
        self.order_and_limit(query, sort_key)?;
        self.locks(clauses, &sources);
        Ok(())
    }

    pub(crate) fn condition(&mut self, keyword: &str, padding: usize, condition: Option<&Expr>) -> Result<()> {
        let Some(condition) = condition else { return Ok(()) };
        self.clause(keyword, padding);
        self.expr(condition)
    }

    fn label_of(&self, output: &[ComputedColumn], position: usize, labels: Labels) -> String {
        match labels {
            Labels::Given(names) | Labels::GivenUnseen(names) if position < names.len() => names[position].clone(),
            _ => label(&self.columns[output[position].id].name).to_owned(),
        }
    }

    /// The name that a select list would give an expression by itself, if it is a column.
    fn column_name(&self, expr: &Expr) -> Option<&str> {
        match (&expr.kind, expr.notation) {
            (_, Notation::TableOid(_)) => Some("tableoid"),
            (_, Notation::SystemColumn(_, name)) => Some(name),
            (ExprKind::Column(id), _) if let Some(ColumnSource::Column { name, .. }) = self.meanings.get(id) => {
                Some(name)
            }
            _ => None,
        }
    }

    /// A select list, or that of RETURNING.
    pub(crate) fn targets(&mut self, output: &[ComputedColumn], labels: Labels) -> Result<()> {
        let mut follows_long_item = false;
        for (position, target) in output.iter().enumerate() {
            self.put(if position == 0 { " " } else { ", " });
            let label = self.label_of(output, position, labels);
            let is_unseen = matches!(labels, Labels::Unseen | Labels::GivenUnseen(_));
            let is_implied = self.column_name(&target.expr).or(is_unseen.then_some("?column?")) == Some(&label);
            let mut text = self.text_of(|writer| writer.single(&target.expr, Self::typed))?;
            if !is_implied {
                text += &format!(" AS {}", syntax::quote_identifier(&label));
            }
            self.list_item(&text, position > 0, follows_long_item);
            follows_long_item = text.trim_start_matches('\n').contains('\n');
        }
        Ok(())
    }

    /// A key to sort, group or partition by.
    pub(crate) fn key(&mut self, key: &Expr) -> Result<()> {
        // A bare number would be taken for a position in the select list.
        if let ExprKind::Const(value) = &key.kind {
            return self.constant(value, key.ty, TypeLabel::Always);
        }
        let is_column = self.column_name(key).is_some() || matches!(key.notation, Notation::WholeRow(_));
        // In GROUP BY, a call of a function named `cube` or `rollup` would be taken for those keywords.
        let is_call = match (&key.kind, key.notation) {
            _ if cast_operand(key).is_some() => is_cast_by_function(key),
            _ if is_template(key, "GROUPING") => false,
            (ExprKind::Call { function, .. }, Notation::Standard) => {
                function.operator.is_none() && precedence(key) == Precedence::Closed
            }
            (ExprKind::Column(_), _) | (_, Notation::Function(_) | Notation::Keywords(_)) => true,
            _ => false,
        };
        let is_bracketed = !is_column && (self.style.is_pretty || is_call);
        self.put_if(is_bracketed, "(");
        self.typed(key)?;
        self.put_if(is_bracketed, ")");
        Ok(())
    }

    /// In ORDER BY and DISTINCT ON, a bare name means a column of the result before one of FROM.
    fn result_key(&mut self, key: &Expr, output: &[ComputedColumn], labels: Labels) -> Result<()> {
        let hides = |position: usize| {
            output[position].expr != *key && self.column_name(key) == Some(&self.label_of(output, position, labels))
        };
        let qualifies = self.qualifies || (0..output.len()).any(hides);
        let outer = std::mem::replace(&mut self.qualifies, qualifies);
        self.key(key)?;
        self.qualifies = outer;
        Ok(())
    }

    pub(crate) fn sort_keys(&mut self, keys: &[(Expr, SortOrder)]) -> Result<()> {
        self.put("ORDER BY ");
        self.separated(keys, ", ", |writer, (key, order)| {
            writer.key(key)?;
            writer.put(order_words(*order));
            Ok(())
        })
    }

    /// Within GROUPING SETS, even one key has brackets.
    fn group_item(&mut self, item: &GroupItem, is_set: bool) -> Result<()> {
        base::stack::check()?;
        let (open, items) = match item {
            GroupItem::Keys(keys) => {
                let is_bracketed = is_set || keys.len() != 1;
                self.put_if(is_bracketed, "(");
                self.separated(keys, ", ", Self::key)?;
                self.put_if(is_bracketed, ")");
                return Ok(());
            }
            GroupItem::Rollup(items) => ("ROLLUP(", items),
            GroupItem::Cube(items) => ("CUBE(", items),
            GroupItem::Sets(items) => ("GROUPING SETS (", items),
        };
        self.put(open);
        self.separated(items, ", ", |writer, inner| writer.group_item(inner, matches!(item, GroupItem::Sets(_))))?;
        self.put(")");
        Ok(())
    }

    fn order_and_limit(&mut self, query: &Query, key: impl Fn(&mut Self, ColumnId) -> Result<()>) -> Result<()> {
        if !query.order_by.is_empty() {
            self.clause(" ORDER BY ", 1);
            self.separated(&query.order_by, ", ", |writer, sort| {
                key(writer, sort.column)?;
                writer.put(order_words(sort.order));
                Ok(())
            })?;
        }
        self.condition(" OFFSET ", 0, query.offset.as_ref())?;
        match &query.limit {
            Some(limit) if query.with_ties => {
                self.condition(" FETCH FIRST (", 0, Some(limit))?;
                self.put(") ROWS WITH TIES");
            }
            Some(Expr { kind: ExprKind::Const(types::Value::Null), .. }) => self.clause(" LIMIT ALL", 0),
            limit => self.condition(" LIMIT ", 0, limit.as_ref())?,
        }
        Ok(())
    }

    fn locks(&mut self, clauses: &Clauses, sources: &[crate::naming::NamedSource]) {
        for (handle, lock) in &clauses.locks {
            let mut pending: Vec<_> = sources.iter().collect();
            while let Some(named) = pending.pop() {
                pending.extend(&named.sides);
                let (true, Some(name)) = (named.source.handle == *handle, &named.name) else { continue };
                let keyword = match lock.strength {
                    LockStrength::KeyShare => " FOR KEY SHARE OF ",
                    LockStrength::Share => " FOR SHARE OF ",
                    LockStrength::NoKeyUpdate => " FOR NO KEY UPDATE OF ",
                    LockStrength::Update => " FOR UPDATE OF ",
                };
                self.clause(keyword, 0);
                self.name(name);
                self.put(match lock.wait {
                    LockWait::Wait => "",
                    LockWait::SkipLocked => " SKIP LOCKED",
                    LockWait::NoWait => " NOWAIT",
                });
            }
        }
    }
}
