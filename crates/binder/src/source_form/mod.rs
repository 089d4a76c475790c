//! Records how a statement was written, for the deparser. See [`ir::source_form`].
//!
//! A definition that is to be shown is bound by the usual code, which calls the `note_` methods here as it goes. It has been
//! checked before, when it was stored.

mod write;

use std::sync::Arc;

use base::Result;
use functions::special_forms::SPELLED;
use ir::source_form::{
    self, Clauses, GroupItem, MergedColumn, Notation, SESSION_VALUES, Source, SourceKind, WindowClause,
};
use ir::{ColumnId, Expr, ExprKind, FromItem, RowLock};
use syntax::ast::{self, ExprKind as Syntax};
use types::Type;

use crate::Binder;
use crate::names::scope::{NamedColumn, Relation};
use crate::query::group::columns_read;

/// What has been noted of one query so far.
#[derive(Default)]
pub(crate) struct Notes {
    pub clauses: Clauses,
    /// The columns that the join being bound has merged.
    merged: Vec<MergedColumn>,
}

/// A form that has no node of its own, as a template with the expressions that go into it. See `deparser::Writer::template`.
pub(crate) fn spelled(template: String, parts: Vec<Expr>, ty: Type) -> Expr {
    let args = [Expr::constant(template.into(), Type::TEXT)].into_iter().chain(parts).collect();
    Expr::new(ExprKind::Call { function: SPELLED, args }, ty)
}

/// Marks a bound expression with the form that it had, where another form would have bound alike.
pub(crate) fn with_notation(written: &ast::Expr, bound: Expr) -> Expr {
    let notation = match (written.kind, &bound.kind) {
        (Syntax::Collate { .. }, _) => Notation::Collate,
        (Syntax::Not(_), _) => Notation::Not,
        (Syntax::SessionValue { keyword, precision }, _)
            if let Some(position) = SESSION_VALUES.iter().position(|&known| known == keyword) =>
        {
            Notation::SessionValue(position as u8, precision.map(|digits| digits.clamp(0, 6) as u8))
        }
        _ => return bound,
    };
    bound.written_as(notation)
}

fn names(idents: &[ast::Ident]) -> Vec<String> {
    idents.iter().map(|ident| ident.name.to_owned()).collect()
}

/// The id of a column. One that has been dropped has none.
fn id_of(column: &NamedColumn) -> Option<ColumnId> {
    if let ExprKind::Column(id) = column.expr.kind { Some(id) } else { None }
}

/// `relation` is the item as the text sees it, and `columns` are those that it has now.
fn source(
    kind: SourceKind,
    handle: ColumnId,
    relation: &Relation,
    alias: Option<ast::Alias>,
    columns: Vec<ColumnId>,
) -> Source {
    let known: Vec<_> = relation.columns.iter().filter_map(id_of).collect();
    let aliased = relation.columns.iter().take(alias.map_or(0, |alias| alias.columns.len()));
    Source {
        kind,
        handle,
        alias: alias.map(|alias| alias.name.name.to_owned()),
        name: relation.name.clone(),
        added: columns.iter().copied().filter(|id| !known.contains(id)).collect(),
        columns,
        column_aliases: aliased.filter_map(|column| Some((id_of(column)?, column.name.clone()))).collect(),
        is_lateral: false,
    }
}

fn table_source(row: &ir::TableRef, relation: &Relation, alias: Option<ast::Alias>) -> Source {
    let columns = row.table.live_columns().map(|(position, _)| row.columns[position]).collect();
    source(SourceKind::Table(row.clone()), row.row_id, relation, alias, columns)
}

/// The GROUP BY item that `written` is. `keys` has the keys of each of its expressions in turn.
fn group_item(written: &ast::GroupItem, keys: &mut dyn Iterator<Item = Vec<Expr>>) -> Result<GroupItem> {
    base::stack::check()?;
    Ok(match *written {
        ast::GroupItem::Empty => GroupItem::Keys(Vec::new()),
        ast::GroupItem::Expr(_) => GroupItem::Keys(keys.next().unwrap_or_default()),
        ast::GroupItem::Rollup(exprs) => GroupItem::Rollup(keys.take(exprs.len()).map(GroupItem::Keys).collect()),
        ast::GroupItem::Cube(exprs) => GroupItem::Cube(keys.take(exprs.len()).map(GroupItem::Keys).collect()),
        ast::GroupItem::Sets(items) => {
            let mut sets = Vec::new();
            for item in items {
                match group_item(item, keys)? {
                    GroupItem::Sets(nested) => sets.extend(nested),
                    set => sets.push(set),
                }
            }
            GroupItem::Sets(sets)
        }
    })
}

fn lock_sources(sources: &[Source], locking: &ast::Locking, locks: &mut Vec<(ColumnId, RowLock)>) {
    let mut pending: Vec<&Source> = sources.iter().rev().collect();
    let mut found = Vec::new();
    while let Some(source) = pending.pop() {
        match &source.kind {
            SourceKind::Join(join) => pending.extend(join.sides.iter().rev()),
            SourceKind::Table(_) | SourceKind::Subquery(_) => found.push(source),
            _ => {}
        }
    }
    if !locking.of.is_empty() {
        let named = |name: &ast::QualifiedName| found.iter().copied().find(|it| it.name.as_deref() == Some(name.name));
        found = locking.of.iter().filter_map(named).collect();
    }
    let new = crate::query::locking::row_lock(locking);
    for source in found {
        match locks.iter_mut().find(|(handle, _)| *handle == source.handle) {
            Some((_, old)) => *old = RowLock { strength: old.strength.max(new.strength), wait: old.wait.max(new.wait) },
            None => locks.push((source.handle, new)),
        }
    }
}

impl Binder<'_> {
    /// What has been noted of the current query, if anything is.
    pub(crate) fn take_notes(&mut self) -> Option<Arc<Clauses>> {
        self.is_for_deparser.then(|| Arc::new(std::mem::take(&mut self.level().notes.clauses)))
    }

    /// For an item of FROM that has just been bound. Its own columns begin at `first_column`.
    pub(crate) fn note_source(&mut self, written: &ast::FromItem, bound: &FromItem, first_column: usize) -> Result<()> {
        let mut is_lateral = false;
        if !matches!(bound, FromItem::Join(_)) {
            let siblings = self.level().first_column..first_column;
            bound.for_each_expr(&mut |expr| {
                is_lateral |= columns_read(expr)?.iter().any(|id| siblings.contains(&id.index()));
                Ok(())
            })?;
        }
        let handle = self.columns.add("*", Type::RECORD);
        let using_handle = self.columns.add("*", Type::RECORD);
        let level = self.level();
        let alias = match *written {
            ast::FromItem::Table { table, .. } => table.alias,
            ast::FromItem::Subquery { alias, .. } | ast::FromItem::Functions { alias, .. } => alias,
            ast::FromItem::JsonTable(table) => table.alias,
            ast::FromItem::Join(join) => join.alias,
        };
        let (kind, columns) = match (bound, *written) {
            (FromItem::Table(row), _) => {
                let relation = level.relations.last().expect("the item has added its relation");
                level.notes.clauses.from.push(table_source(row, relation, alias));
                return Ok(());
            }
            (FromItem::Subquery { query, .. }, written) => {
                is_lateral |= matches!(written, ast::FromItem::Subquery { lateral: true, .. });
                (SourceKind::Subquery(query.clone()), query.output.clone())
            }
            (FromItem::Cte { name, columns, .. }, _) => (SourceKind::Cte(name.clone()), columns.clone()),
            (FromItem::Functions(functions), written) => {
                let columns = functions.calls.iter().flat_map(|call| call.columns.clone()).chain(functions.ordinality);
                (function_source(functions, &written), columns.collect())
            }
            (FromItem::Join(join), written) => {
                let ast::FromItem::Join(written) = written else { unreachable!("only a join binds to a join") };
                let from = &mut level.notes.clauses.from;
                let sides = from.split_off(from.len() - 2).try_into().expect("both sides have been noted");
                let mut noted =
                    source_form::Join { kind: join.kind, sides, on: None, merged: Vec::new(), using_alias: None };
                noted.merged = std::mem::take(&mut level.notes.merged);
                match written.condition {
                    ast::JoinCondition::On(_) => noted.on.clone_from(&join.condition),
                    ast::JoinCondition::Using { alias: Some(alias), .. } => {
                        let position = level.relations.len() - 2;
                        level.relations[position].handle = Some(using_handle);
                        noted.using_alias = Some((alias.name.to_owned(), using_handle));
                    }
                    _ => {}
                }
                (SourceKind::Join(Box::new(noted)), Vec::new())
            }
        };
        let relation = level.relations.last_mut().expect("the item has added its relation");
        relation.handle = Some(handle);
        level.notes.clauses.from.push(Source { is_lateral, ..source(kind, handle, relation, alias, columns) });
        Ok(())
    }

    /// Gives what stands for a column that USING merges. One that is computed from the two sides gets an id of its own.
    pub(crate) fn note_merged(&mut self, name: &str, value: Expr, sides: [&NamedColumn; 2]) -> Expr {
        let id = match value.kind {
            ExprKind::Column(id) => id,
            _ => self.columns.add(name, value.ty),
        };
        let sides = sides.map(|side| id_of(side).expect("every column of a shown definition has an id"));
        self.level().notes.merged.push(MergedColumn { name: name.to_owned(), id, sides });
        Expr::column(id, value.ty)
    }

    /// `keys` has the keys of each expression of GROUP BY in turn.
    pub(crate) fn note_select(&mut self, query: &ast::Query, select: &ast::Select, keys: Vec<Vec<Expr>>) -> Result<()> {
        let (clauses, mut keys) = (&mut self.level().notes.clauses, keys.into_iter());
        clauses.is_distinct_on = select.distinct.is_some_and(|exprs| !exprs.is_empty());
        clauses.group_distinct = select.group_distinct;
        for item in select.group_by {
            match group_item(item, &mut keys)? {
                // At the top, brackets mean nothing, and neither does a key that is repeated.
                GroupItem::Keys(keys) if !keys.is_empty() => {
                    for key in keys.into_iter().map(|key| GroupItem::Keys(vec![key])) {
                        if !clauses.group_by.contains(&key) {
                            clauses.group_by.push(key);
                        }
                    }
                }
                item => clauses.group_by.push(item),
            }
        }
        for locking in query.locking {
            lock_sources(&clauses.from, locking, &mut clauses.locks);
        }
        Ok(())
    }

    /// Gives the window's position among the noted ones. One that repeats another is that other.
    pub(crate) fn note_window(&mut self, name: Option<&str>, written: &ast::Window, bound: &ir::Window) -> usize {
        let mut own = ir::Window { calls: Vec::new(), ..bound.clone() };
        own.partition_by.truncate(written.partition_by.len());
        own.order_by.truncate(written.order_by.len());
        own.partition_by.dedup();
        own.order_by.dedup();
        let clause = WindowClause {
            name: name.map(str::to_owned),
            base: written.base.map(|base| base.name.to_owned()),
            own,
            has_frame: written.frame.is_some(),
            has_between: written.frame.is_some_and(|frame| frame.has_between),
        };
        let windows = &mut self.level().notes.clauses.windows;
        let repeats = |known: &WindowClause| name.is_none() && WindowClause { name: None, ..known.clone() } == clause;
        windows.iter().position(repeats).unwrap_or_else(|| {
            windows.push(clause);
            windows.len() - 1
        })
    }

    /// Gives the result of a window call, which is its own even if an earlier call is the same over an equal window.
    pub(crate) fn note_window_call(
        &mut self,
        mut call: ir::WindowCall,
        ty: Type,
        over: ast::Over,
        mut window: ir::Window,
    ) -> Expr {
        let position = match over {
            ast::Over::Window(written) => self.note_window(None, written, &window),
            ast::Over::Named(name) => {
                let mut windows = self.level().notes.clauses.windows.iter();
                windows.position(|known| known.name.as_deref() == Some(name.name)).expect("the WINDOW clause has it")
            }
        };
        let level = self.level();
        // SELECT DISTINCT must find its ORDER BY in the select list.
        for (earlier, &(id, its_position)) in level.windows.iter().zip(&level.notes.clauses.over) {
            if its_position == position && earlier.calls[0] == (ir::WindowCall { id, ..call.clone() }) {
                return Expr::column(id, ty);
            }
        }
        let id = self.columns.add(call.function.name, ty);
        call.id = id;
        window.calls = vec![call];
        self.level().windows.push(window);
        self.level().notes.clauses.over.push((id, position));
        Expr::column(id, ty)
    }

    pub(crate) fn common_clauses(
        &mut self,
        with: &ast::With,
        entry: &ast::Cte,
    ) -> Result<Option<Arc<source_form::CteClauses>>> {
        if !self.is_for_deparser {
            return Ok(None);
        }
        let search = entry.search.map(|search| source_form::Search {
            is_breadth_first: search.breadth_first,
            by: names(search.by),
            sequence_column: search.sequence_column.name.to_owned(),
        });
        let mut cycle = None;
        if let Some(written) = entry.cycle {
            let mut marks = None;
            if let Some((seen, unseen)) = written.marks {
                let operands = self.operands(&[seen, unseen])?;
                marks = self.unify("CYCLE", operands)?.0.try_into().ok();
            }
            let mark_column = written.mark_column.name.to_owned();
            let path_column = written.path_column.name.to_owned();
            cycle = Some(source_form::Cycle { columns: names(written.columns), mark_column, marks, path_column });
        }
        let columns = names(entry.columns);
        Ok(Some(Arc::new(source_form::CteClauses { may_recurse: with.recursive, columns, search, cycle })))
    }

    /// The arguments of a call as they were written: in their order, with their names, and without the defaults.
    /// `args` has one for each parameter.
    pub(crate) fn written_arguments(
        call: &ast::Call,
        function: &functions::Function,
        mut args: Vec<Expr>,
    ) -> Vec<Expr> {
        let mut named = Vec::new();
        for arg in call.args {
            if let Syntax::NamedArgument { name, .. } = arg.kind
                && let Some(position) = function.arg_names.iter().position(|&own| own == name)
            {
                let (value, name) = (args[position].clone(), Expr::constant(name.into(), Type::TEXT));
                named.push(spelled("{name 0} => {shown 1}".to_owned(), vec![name, value], args[position].ty));
            }
        }
        if !call.within_group {
            args.truncate(call.args.len() - named.len());
        }
        args.extend(named);
        args
    }
}

fn function_source(bound: &ir::TableFunctions, written: &ast::FromItem) -> SourceKind {
    let ast::FromItem::Functions { functions, .. } = *written else {
        return SourceKind::JsonTable(bound.calls[0].call.clone());
    };
    // The lists that are written belong, in order, to the calls that give anonymous records and have no OUT parameters.
    let has_lists = functions.iter().any(|function| !function.definitions.is_empty());
    let call = |function: &ir::TableFunction| {
        let has_outputs = matches!(function.call.kind, ExprKind::Call { function, .. } if function.outputs.len() > 1);
        let is_defined = has_lists && function.call.ty.oid == types::oid::RECORD && !has_outputs;
        source_form::SourceCall {
            call: function.call.clone(),
            defined: if is_defined { function.columns.clone() } else { Vec::new() },
        }
    };
    SourceKind::Functions { calls: bound.calls.iter().map(call).collect(), has_ordinality: bound.ordinality.is_some() }
}
