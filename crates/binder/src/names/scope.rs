//! Scopes: the relations and columns that are in sight at each point of a statement. Each nested query has a [`Level`], like
//! PostgreSQL's `ParseState`, and a name is looked up from the innermost level outwards.

use std::ops::Range;

use base::{Error, Oid, Result, error};
use ir::source_form::Notation;
use ir::{AggregateCall, ColumnId, ComputedColumn, Expr, TableRef, Window};
use syntax::ast;
use types::{Type, Value};

use crate::names::clause::Clause;
use crate::query::cte::CteName;
use crate::{Binder, unsupported};

/// Every table has these columns.
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "cmin", "xmax", "cmax", "tableoid"];

/// One query, or one statement that changes rows.
#[derive(Default)]
pub(crate) struct Level {
    pub relations: Vec<Relation>,
    /// The relations before this one are out of sight, as from a join's condition or a subquery that is not LATERAL.
    pub first_visible: usize,
    pub clause: Clause,
    /// Ids are handed out in order, so a column belongs to the innermost level that began at or before it.
    pub first_column: usize,
    /// The aggregates of this query, each with the offset of its first call in the text.
    pub aggregates: Vec<(AggregateCall, u32)>,
    /// The direct arguments of its ordered-set aggregates, which must be the same throughout a group.
    pub direct_args: Vec<Expr>,
    /// The calls of GROUPING in this query.
    pub grouping_calls: Vec<GroupingCall>,
    pub windows: Vec<Window>,
    pub named_windows: Vec<(String, Window)>,
    /// The calls of set-returning functions in the select list.
    pub sets: Vec<ComputedColumn>,
    /// The place of every call of a set-returning function, repeated ones included.
    pub set_calls: Vec<u32>,
    /// The CTEs that this query declares.
    pub ctes: Vec<CteName>,
    /// What `merge_action()` reads.
    pub merge_action: Option<ColumnId>,
    pub overriding: Option<ast::Overriding>,
    pub layers: Vec<crate::security::privileges::WriteLayer>,
    /// In a stored text, the names that the columns of its target had.
    pub written_names: Option<Vec<String>>,
    pub written_view: Option<crate::write::updatable_view::WrittenView>,
    /// Where the text mentions this level's columns, for errors that are found in the bound tree.
    pub mentions: Vec<(ColumnId, u32)>,
    /// The values that have been given a column of their own, so that equal expressions bind to equal trees.
    pub shared: Vec<(Expr, ColumnId)>,
    /// How the query was written. It is filled in only for the deparser.
    pub notes: crate::source_form::Notes,
}

/// A call of `GROUPING(...)`.
pub(crate) struct GroupingCall {
    pub result: ColumnId,
    pub args: Vec<Expr>,
    /// Where its first argument is in the text.
    pub offset: u32,
}

/// Something in FROM that has columns.
#[derive(Default)]
pub(crate) struct Relation {
    /// Only a join, or a subquery with no alias, has none.
    pub name: Option<String>,
    pub columns: Vec<NamedColumn>,
    /// In a stored text, `columns` are as that text knew them. These are the columns that the relation has now.
    pub present_columns: Option<Vec<NamedColumn>>,
    pub table: Option<TableRef>,
    /// The named type of its rows, if it is a view or a function that has one.
    pub row_type: Option<Type>,
    /// The table or the view that it reads, if it has no alias.
    pub unaliased: Option<Oid>,
    /// In a definition that is to be shown, what stands for it as a whole if it is no table.
    pub handle: Option<ColumnId>,
    /// A join around it has taken over its unqualified columns.
    pub joined: bool,
    /// A join around it has an alias.
    pub hidden: bool,
    /// In sight of LATERAL, but not to be used.
    pub off_limits: bool,
    /// If it can be padded with NULLs, a column that is NULL exactly then.
    pub presence: Option<ColumnId>,
    /// Its one column is the result of a function, which its name stands for too.
    pub is_scalar: bool,
    /// The value of `xmax`, if it is not zero.
    pub xmax: Option<Expr>,
}

#[derive(Clone)]
pub(crate) struct NamedColumn {
    pub name: String,
    pub expr: Expr,
    pub origin: Option<(Oid, i16)>,
}

impl NamedColumn {
    /// A column that comes from no table.
    pub fn of(columns: &ir::Columns, id: ColumnId) -> NamedColumn {
        NamedColumn { name: columns[id].name.clone(), expr: columns.read(id), origin: None }
    }
}

impl Relation {
    pub fn of_table(table: &TableRef) -> Relation {
        let columns = table.table.live_columns().map(|(position, column)| NamedColumn {
            name: column.name.clone(),
            expr: Expr::column(table.columns[position], table.table.read_type(column)),
            origin: Some((table.table.oid, position as i16 + 1)),
        });
        Relation {
            name: Some(table.alias.clone()),
            columns: columns.collect(),
            table: Some(table.clone()),
            ..Relation::default()
        }
    }

    /// The table or the view that it reads.
    pub fn oid(&self) -> Option<Oid> {
        self.table.as_ref().map(|row| row.table.oid).or_else(|| Some(self.columns.iter().find_map(|it| it.origin)?.0))
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    pub fn column(&self, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
        let mut matches = self.columns.iter().filter(|column| column.name == name);
        match (matches.next(), matches.next(), &self.table) {
            (Some(_), Some(_), _) => Err(ambiguous_column(name, offset)),
            (None, _, Some(table)) => self.system_column(table, name, offset),
            (found, ..) => Ok(found.cloned()),
        }
    }

    fn system_column(&self, table: &TableRef, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
        let Some(position) = SYSTEM_COLUMNS.iter().position(|&column| column == name) else { return Ok(None) };
        let row_id = Expr::column(table.row_id, Type::TID);
        let of_row = |value, ty| Expr::constant(value, ty).only_if(row_id.clone().is_null().negated());
        let constant =
            |value, ty| of_row(value, ty).written_as(Notation::SystemColumn(table.row_id, SYSTEM_COLUMNS[position]));
        let (writer, is_catalog) = (Expr::column(table.xmin, Type::XID), table.table.is_catalog());
        let expr = match name {
            "tableoid" if let Some(member) = table.table_oid => Expr::column(member, Type::OID),
            "tableoid" => of_row(table.table.oid.into(), Type::OID).written_as(Notation::TableOid(table.row_id)),
            _ if table.table.tree().is_none() && !is_catalog => return Ok(None),
            // A catalog numbers its rows lastingly only for a scan that reads `xmin`.
            "ctid" if is_catalog => row_id
                .clone()
                .only_if(writer.is_null().negated())
                .written_as(Notation::SystemColumn(table.row_id, "ctid")),
            "ctid" => row_id.clone(),
            "xmin" => writer,
            "xmax" => self.xmax.clone().unwrap_or_else(|| constant(Value::Int(0), Type::XID)),
            _ if is_catalog => constant(Value::Int(0), Type::CID),
            _ => return unsupported(&format!("system column \"{name}\""), offset),
        };
        Ok(Some(NamedColumn { name: name.to_owned(), expr, origin: Some((table.table.oid, -1 - position as i16)) }))
    }

    pub fn check_usable(&self, offset: u32) -> Result<()> {
        if !self.off_limits {
            return Ok(());
        }
        Err(invalid_reference(
            self.name.as_deref().unwrap_or("unnamed_join"),
            offset,
            base::SqlState::INVALID_COLUMN_REFERENCE,
        )
        .detail("The combining JOIN type must be INNER or LEFT for a LATERAL reference."))
    }
}

/// `tableoid` reads a row's id to ask whether an outer join found one. A row that is being written has no id yet.
pub(crate) fn for_new_row(mut expr: Expr, row: &TableRef) -> Result<Expr> {
    expr.walk_mut(&mut |node| {
        if node.as_column() == Some(row.row_id) {
            *node = Expr::bool(true);
        }
        Ok(())
    })?;
    Ok(expr)
}

pub fn is_system_column(name: &str) -> bool {
    SYSTEM_COLUMNS.contains(&name)
}

fn ambiguous_column(name: &str, offset: u32) -> Error {
    error!(AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous").at(offset)
}

pub(crate) fn invalid_reference(table: &str, offset: u32, code: base::SqlState) -> Error {
    Error::new(code, format!("invalid reference to FROM-clause entry for table \"{table}\"")).at(offset)
}

impl Level {
    pub fn visible(&self) -> impl Iterator<Item = &Relation> {
        self.relations[self.first_visible..].iter().filter(|relation| !relation.hidden)
    }

    pub fn unqualified_column(&self, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
        let mut found = None;
        for relation in self.visible().filter(|relation| !relation.joined) {
            if let Some(column) = relation.column(name, offset)? {
                relation.check_usable(offset)?;
                if found.replace(column).is_some() {
                    return Err(ambiguous_column(name, offset));
                }
            }
        }
        Ok(found)
    }

    /// Fails if a name in `added` is also that of a relation in `earlier`. Tables of different schemas may share one.
    pub fn check_names(&self, earlier: Range<usize>, added: Range<usize>) -> Result<()> {
        let named = |range: Range<usize>| self.relations[range].iter().filter(|r| !r.hidden && r.name.is_some());
        for new in named(added) {
            let clashes =
                |old: &Relation| old.name == new.name && old.unaliased.zip(new.unaliased).is_none_or(|(a, b)| a == b);
            if named(earlier.clone()).any(clashes) {
                let name = new.name.as_deref().unwrap_or_default();
                return Err(error!(DUPLICATE_ALIAS, "table name \"{name}\" specified more than once"));
            }
        }
        Ok(())
    }

    pub fn mention_of(&self, column: ColumnId) -> Option<u32> {
        self.mentions.iter().find(|&&(mentioned, _)| mentioned == column).map(|&(_, offset)| offset)
    }
}

impl Binder<'_> {
    pub(crate) fn level(&mut self) -> &mut Level {
        self.levels.last_mut().expect("expressions are bound within a level")
    }

    pub(crate) fn in_level<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        base::stack::check()?;
        self.levels.push(Level { first_column: self.columns.len(), ..Level::default() });
        let bound = bind(self);
        self.levels.pop();
        bound
    }

    pub(crate) fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.level().clause, clause);
        let bound = bind(self);
        self.level().clause = outer;
        bound
    }

    /// Binds with only the current level's relations from `first` on in sight.
    pub(crate) fn seeing_from<T>(&mut self, first: usize, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.level().first_visible, first);
        let bound = bind(self);
        self.level().first_visible = outer;
        bound
    }

    pub(crate) fn level_of(&self, column: ColumnId) -> usize {
        self.levels.iter().rposition(|level| level.first_column <= column.index()).unwrap_or(0)
    }

    /// Brings a relation into sight, under its alias if it has one.
    pub(crate) fn add_relation(&mut self, mut relation: Relation, alias: Option<&ast::Alias>) -> Result<()> {
        if let Some(ast::Alias { name: ast::Ident { name, .. }, columns: names }) = alias {
            let (available, specified) = (relation.columns.len(), names.len());
            if specified > available {
                let problem = format!("has {available} columns available but {specified} columns specified");
                return Err(error!(INVALID_COLUMN_REFERENCE, "table \"{name}\" {problem}"));
            }
            (relation.name, relation.unaliased) = (Some((*name).to_owned()), None);
            for (column, alias) in relation.columns.iter_mut().zip(*names) {
                column.name = alias.name.to_owned();
            }
        }
        self.level().relations.push(relation);
        Ok(())
    }
}
