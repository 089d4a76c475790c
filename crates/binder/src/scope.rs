//! What names mean at each point of a statement.

use std::ops::Range;

use base::{Error, Oid, Result, error};
use ir::{AggregateCall, ColumnId, Computed, Expr, ExprKind, TableRef, Window};
use syntax::ast;
use types::{Type, Value};

use crate::with::CommonName;
use crate::{Binder, unsupported};

/// How far a name may be from that of a column which is suggested in its place.
const MOST_TYPOS: usize = 3;
/// Every table has these columns.
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "xmin", "cmin", "xmax", "cmax", "tableoid"];

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Clause {
    /// The select list, ORDER BY and DISTINCT ON.
    Output,
    Having,
    WindowDefinition,
    Frame,
    #[default]
    From,
    FromFunction,
    JoinCondition,
    Where,
    Filter,
    GroupBy,
    Limit,
    Offset,
    Values,
    /// The only row of an INSERT's VALUES.
    SingleRow,
    UpdateValue,
    MergeWhen,
    IndexExpression,
    IndexPredicate,
    Returning,
    Check,
    Default,
    ArgumentDefault,
    CopyFilter,
    Generation,
    /// The USING of a change of type.
    Transform,
    ExecuteParameter,
    TriggerCondition,
    Policy,
}

impl Clause {
    /// As in "aggregate functions are not allowed in ...".
    pub fn name(self) -> &'static str {
        match self {
            Clause::Output => "SELECT",
            Clause::From => "FROM clause of their own query level",
            Clause::FromFunction => "functions in FROM",
            Clause::JoinCondition => "JOIN conditions",
            Clause::Where => "WHERE",
            Clause::Filter => "FILTER",
            Clause::GroupBy => "GROUP BY",
            Clause::Limit => "LIMIT",
            Clause::Offset => "OFFSET",
            Clause::Having => "HAVING",
            Clause::WindowDefinition => "window definitions",
            Clause::Frame => "window frames",
            Clause::Values | Clause::SingleRow => "VALUES",
            Clause::MergeWhen => "MERGE WHEN conditions",
            Clause::IndexExpression => "index expressions",
            Clause::IndexPredicate => "index predicates",
            Clause::UpdateValue => "UPDATE",
            Clause::Returning => "RETURNING",
            Clause::Check => "check constraints",
            Clause::Generation => "column generation expressions",
            Clause::Transform => "transform expressions",
            Clause::Default | Clause::ArgumentDefault => "DEFAULT expressions",
            Clause::CopyFilter => "COPY FROM WHERE conditions",
            Clause::ExecuteParameter => "EXECUTE parameters",
            Clause::TriggerCondition => "trigger WHEN conditions",
            Clause::Policy => "policy expressions",
        }
    }

    pub fn follows_grouping(self) -> bool {
        matches!(self, Clause::Output | Clause::Having | Clause::WindowDefinition)
    }
}

/// One query, or one statement that changes rows.
#[derive(Default)]
pub(crate) struct Level {
    pub relations: Vec<Relation>,
    /// The relations before this one are out of sight, as from a join's condition or a subquery that is not LATERAL.
    pub first_visible: usize,
    pub clause: Clause,
    /// Ids are handed out in order, so a column belongs to the innermost level that began at or before it.
    pub first_column: usize,
    /// Each with the place of its first call.
    pub aggregates: Vec<(AggregateCall, u32)>,
    /// The direct arguments of its ordered-set aggregates, which must be the same throughout a group.
    pub direct_args: Vec<Expr>,
    /// Each call of GROUPING: its result, its arguments and its place.
    pub grouping_tests: Vec<(ColumnId, Vec<Expr>, u32)>,
    pub windows: Vec<Window>,
    pub named_windows: Vec<(String, Window)>,
    pub sets: Vec<Computed>,
    /// The place of every call of a set-returning function, repeated ones included.
    pub set_calls: Vec<u32>,
    pub common: Vec<CommonName>,
    /// What `merge_action()` reads.
    pub merge_action: Option<ColumnId>,
    pub overriding: Option<ast::Overriding>,
    pub layers: Vec<crate::access::Layer>,
    pub written_view: Option<crate::updatable::WrittenView>,
    /// Where the text mentions this level's columns, for errors that are found in the bound tree.
    pub mentions: Vec<(ColumnId, u32)>,
    /// The values that have been given a column of their own, so that equal expressions bind to equal trees.
    pub shared: Vec<(Expr, ColumnId)>,
}

/// Something in FROM that has columns.
#[derive(Default)]
pub(crate) struct Relation {
    /// Only a join, or a subquery with no alias, has none.
    pub name: Option<String>,
    pub columns: Vec<NamedColumn>,
    pub table: Option<TableRef>,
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
    /// If it is not zero.
    pub xmax: Option<Expr>,
}

#[derive(Clone)]
pub(crate) struct NamedColumn {
    pub name: String,
    pub expr: Expr,
    pub origin: Option<(Oid, i16)>,
}

impl Relation {
    pub fn of_table(table: &TableRef) -> Relation {
        let columns = table.table.live_columns().map(|(position, column)| NamedColumn {
            name: column.name.clone(),
            expr: Expr::column(table.columns[position], column.ty),
            origin: Some((table.table.oid, position as i16 + 1)),
        });
        Relation {
            name: Some(table.alias.clone()),
            columns: columns.collect(),
            table: Some(table.clone()),
            ..Relation::default()
        }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    fn column(&self, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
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
        let expr = match (name, table.table.tree()) {
            ("tableoid", _) if let Some(member) = table.member => Expr::column(member, Type::OID),
            ("tableoid", _) => of_row(table.table.oid.into(), Type::OID),
            ("ctid", Some(_)) => row_id,
            ("xmin", Some(_)) => Expr::column(table.writer, Type::XID),
            ("xmax", Some(_)) => self.xmax.clone().unwrap_or_else(|| of_row(Value::Int(0), Type::XID)),
            _ => return unsupported(&format!("system column \"{name}\""), offset),
        };
        Ok(Some(NamedColumn { name: name.to_owned(), expr, origin: Some((table.table.oid, -1 - position as i16)) }))
    }

    fn check_usable(&self, offset: u32) -> Result<()> {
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

fn invalid_reference(table: &str, offset: u32, code: base::SqlState) -> Error {
    Error::new(code, format!("invalid reference to FROM-clause entry for table \"{table}\"")).at(offset)
}

impl Level {
    fn visible(&self) -> impl Iterator<Item = &Relation> {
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
        let own_table = |r: &Relation| r.table.as_ref().filter(|t| t.alias == t.table.name).map(|t| t.table.oid);
        for new in named(added) {
            let clashes =
                |old: &Relation| old.name == new.name && own_table(old).zip(own_table(new)).is_none_or(|(a, b)| a == b);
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

    fn mention(&mut self, column: &NamedColumn, offset: u32) -> Result<()> {
        self.note_column(column);
        column.expr.walk(&mut |expr| {
            if let ExprKind::Column(id) = expr.kind {
                let level = self.level_of(id);
                self.levels[level].mentions.push((id, offset));
            }
            Ok(())
        })
    }

    pub(crate) fn column(&mut self, path: &[&str], offset: u32) -> Result<NamedColumn> {
        if self.level().clause == Clause::Default {
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot use column reference in DEFAULT expression").at(offset));
        }
        let (name, qualifier) = path.split_last().expect("a column has a name");
        let column = match qualifier {
            [] => match self.unqualified_column(name, offset)? {
                Some(column) => column,
                None => {
                    return Ok(NamedColumn {
                        name: (*name).to_owned(),
                        expr: self.whole_row(path, offset)?,
                        origin: None,
                    });
                }
            },
            [.., table] => match self.relation(qualifier, offset)?.column(name, offset)? {
                Some(column) => column,
                None => {
                    let row = crate::Operand { expr: self.whole_row(qualifier, offset)?, offset };
                    let missing = error!(UNDEFINED_COLUMN, "column {table}.{name} does not exist").at(offset);
                    let expr = self.call_as_field(name, row)?.ok_or_else(|| self.suggest_column(missing, name))?;
                    return Ok(NamedColumn { name: (*name).to_owned(), expr, origin: None });
                }
            },
        };
        if matches!(self.level().clause, Clause::Check | Clause::Generation)
            && is_system_column(name)
            && *name != "tableoid"
        {
            let message = format!("system column \"{name}\" reference in check constraint is invalid");
            return Err(error!(INVALID_COLUMN_REFERENCE, "{message}").at(offset));
        }
        self.mention(&column, offset)?;
        Ok(column)
    }

    /// `None` if the name is that of a relation instead.
    fn unqualified_column(&self, name: &str, offset: u32) -> Result<Option<NamedColumn>> {
        for level in self.levels.iter().rev() {
            if let Some(column) = level.unqualified_column(name, offset)? {
                return Ok(Some(column));
            }
        }
        if self.levels.iter().flat_map(Level::visible).any(|relation| relation.is_named(name)) {
            return Ok(None);
        }
        Err(self.suggest_column(error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist").at(offset), name))
    }

    /// Points to the one or two columns in sight whose names are nearest to a mistyped one.
    fn suggest_column(&self, error: Error, name: &str) -> Error {
        let relations = self.levels.iter().rev().flat_map(Level::visible);
        let columns = relations.filter_map(|it| Some((it.name.as_ref()?, &it.columns))).flat_map(|(table, columns)| {
            columns.iter().map(move |column| (strsim::levenshtein(name, &column.name), table, &column.name))
        });
        let mut near: Vec<_> = columns.filter(|it| it.0 <= MOST_TYPOS.min(name.len() / 2)).collect();
        let least = near.iter().map(|it| it.0).min();
        near.retain(|it| Some(it.0) == least);
        let named: Vec<_> = near.iter().map(|(_, table, column)| format!("the column \"{table}.{column}\"")).collect();
        match named.len() {
            1 | 2 => error.hint(format!("Perhaps you meant to reference {}.", named.join(" or "))),
            _ => error,
        }
    }

    /// `table` or `table.*`, as one value.
    pub(crate) fn whole_row(&mut self, path: &[&str], offset: u32) -> Result<Expr> {
        if let Some(variable) = self.variable(path).filter(|_| self.relation(path, offset).is_err()) {
            return Ok(variable);
        }
        let mut columns = self.star(path, offset)?;
        let &Relation { presence, is_scalar, ref table, .. } = self.relation(path, offset)?;
        let named = table.as_ref().map(|it| it.table.ty()).transpose()?;
        if is_scalar {
            return Ok(columns.remove(0).expr);
        }
        let ty = match named.filter(|ty| ty.fields().is_some_and(|fields| fields.len() == columns.len())) {
            Some(ty) => ty,
            None => types::record_of(columns.iter().map(|column| (column.name.as_str(), column.expr.ty)))?,
        };
        let fields = Expr::new(ExprKind::Row(columns.into_iter().map(|column| column.expr).collect()), ty);
        let row = Expr::new(ExprKind::Relabel(Box::new(fields)), ty);
        let Some(presence) = presence else { return Ok(row) };
        if !self.columns.is_settled(presence) {
            self.columns.set_type(presence, Type::BOOL);
        }
        Ok(row.only_if(self.columns.read(presence).is_null().negated()))
    }

    /// Finds `table`, `schema.table` or `database.schema.table`.
    fn relation(&mut self, path: &[&str], offset: u32) -> Result<&Relation> {
        let (schema, name) = match *path {
            [name] => (None, name),
            [schema, name] => (Some(schema), name),
            [database, schema, name] if database == self.host.database() => (Some(schema), name),
            [_, _, _] => return unsupported("a reference to another database", offset),
            _ => {
                return Err(error!(
                    SYNTAX_ERROR,
                    "improper qualified name (too many dotted names): {}",
                    path.join(".")
                )
                .at(offset));
            }
        };
        let catalog = self.host.catalog_txn().0.current();
        let schema = schema.map(|schema| catalog.schema_named(schema).map(|schema| schema.oid));
        let in_schema = |relation: &Relation| {
            let table = relation.table.as_ref().filter(|table| table.table.name == name);
            schema.is_none_or(|schema| table.is_some_and(|table| Some(table.table.schema) == schema))
        };
        for level in self.levels.iter().rev() {
            let mut matches = level.visible().filter(|relation| relation.is_named(name) && in_schema(relation));
            match (matches.next(), matches.next()) {
                (Some(_), Some(_)) => {
                    return Err(error!(AMBIGUOUS_ALIAS, "table reference \"{name}\" is ambiguous").at(offset));
                }
                (Some(relation), None) => return relation.check_usable(offset).map(|()| relation),
                (None, _) => {}
            }
        }
        Err(self.missing_entry(name, offset))
    }

    fn missing_entry(&self, name: &str, offset: u32) -> Error {
        let invalid = || invalid_reference(name, offset, base::SqlState::UNDEFINED_TABLE);
        for relation in self.levels.iter().rev().flat_map(|level| &level.relations) {
            if relation.is_named(name) {
                return invalid().detail(format!(
                    "There is an entry for table \"{name}\", but it cannot be referenced from this part of the query."
                ));
            }
            if let Some(table) = relation.table.as_ref().filter(|table| table.table.name == name) {
                return invalid().hint(format!("Perhaps you meant to reference the table alias \"{}\".", table.alias));
            }
        }
        error!(UNDEFINED_TABLE, "missing FROM-clause entry for table \"{name}\"").at(offset)
    }

    /// The columns that `*` or `table.*` stands for.
    pub(crate) fn star(&mut self, qualifier: &[&str], offset: u32) -> Result<Vec<NamedColumn>> {
        let variable = self.variable(qualifier).filter(|_| self.relation(qualifier, offset).is_err());
        let columns =
            if let Some((record, fields)) = variable.as_ref().and_then(|it| Some((it, it.ty.base().fields()?))) {
                let field = |name: &str| {
                    Some(NamedColumn {
                        name: name.to_owned(),
                        expr: crate::parts::field_named(record, name)?,
                        origin: None,
                    })
                };
                fields.iter().filter_map(|it| field(it.name)).collect()
            } else if !qualifier.is_empty() {
                self.relation(qualifier, offset)?.columns.clone()
            } else if self.level().visible().next().is_some() {
                self.level()
                    .visible()
                    .filter(|relation| !relation.joined)
                    .flat_map(|relation| relation.columns.clone())
                    .collect()
            } else {
                return Err(error!(SYNTAX_ERROR, "SELECT * with no tables specified is not valid").at(offset));
            };
        columns.iter().try_for_each(|column| self.mention(column, offset))?;
        Ok(columns)
    }

    /// Brings a relation into sight, under its alias if it has one.
    pub(crate) fn add_relation(&mut self, mut relation: Relation, alias: Option<&ast::Alias>) -> Result<()> {
        if let Some(ast::Alias { name: ast::Ident { name, .. }, columns: names }) = alias {
            let (available, specified) = (relation.columns.len(), names.len());
            if specified > available {
                let problem = format!("has {available} columns available but {specified} columns specified");
                return Err(error!(INVALID_COLUMN_REFERENCE, "table \"{name}\" {problem}"));
            }
            relation.name = Some((*name).to_owned());
            relation.columns.iter_mut().zip(*names).for_each(|(column, alias)| column.name = alias.name.to_owned());
        }
        self.level().relations.push(relation);
        Ok(())
    }
}
