//! The deparser: writes bound trees back as SQL, as PostgreSQL's `ruleutils.c` does. It serves `pg_get_viewdef` and its like,
//! dumps, EXPLAIN, and carrying a check or an index over to a column's new type.
//!
//! D1. Whatever can be bound can be written. The only errors are those of any long work: too deep, too large, canceled.
//! D2. The text of a definition, read again by Trunkline or by PostgreSQL, means the same. So objects have the names that
//!     they have now, and the casts that chose an overload are written out.
//! D3. The layout is PostgreSQL's, since tools parse the text and compare it.
//!
//! An expression reads columns by id. What to write for an id is its [`Meaning`], which the query that defines the column
//! supplies, or else the caller.
//!
//! For `WHERE n > 1` on a `numeric` column, the tree is a call of `>` on column 0 and a cast constant. With column 0 defined
//! as `n`, that is written `(n > (1)::numeric)`.

mod brackets;
mod call;
mod expr;
mod from;
mod naming;
mod query;
mod write;

use std::collections::HashMap;
use std::rc::Rc;

use base::Result;
use catalog::Table;
use functions::Function;
use ir::source_form::WindowClause;
use ir::{AggregateCall, ColumnId, Columns, Expr, Query, TableRef, WindowCall};
use types::{Collation, Env, Type};

pub use syntax::quote_identifier;

pub use crate::call::looks_like_call;
pub use crate::query::order_words;

/// The names of objects as SQL, each with its schema if the search path would not lead to it.
pub trait Names {
    /// The name of a type, with its modifier.
    fn of_type(&self, ty: Type) -> String;
    /// `is_hidden` says that a CTE in sight has the same name.
    fn of_table(&self, table: &Table, is_hidden: bool) -> String;
    fn of_function(&self, function: &Function) -> String;
    fn of_operator(&self, function: &Function) -> String;
    /// The name of a collation. `None` is the database's default.
    fn of_collation(&self, collation: Option<Collation>) -> String;
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Leaves out the brackets that precedence makes needless.
    pub is_pretty: bool,
    /// Starts a line for each clause. Otherwise all is on one line.
    pub has_lines: bool,
    /// An item of a list starts a line if it would end beyond this column. With `None` it never does.
    pub width: Option<usize>,
}

/// What a column stands for where it is read.
#[derive(Clone)]
pub enum ColumnSource {
    /// A column of an item of FROM. Only a column that a join computes has no `relation`.
    Column {
        relation: Option<Rc<str>>,
        name: String,
        is_always_qualified: bool,
    },
    /// The expression, as if it stood there.
    Computed(Rc<Expr>),
    /// A value that a lower node of a plan has computed. It is shown in brackets.
    Output(Rc<Expr>),
    Aggregate(Rc<AggregateCall>),
    /// A plan does not show the window.
    Window(Rc<WindowCall>, Option<Rc<WindowClause>>),
    Keyword(&'static str),
}

impl ColumnSource {
    pub fn column(relation: &Rc<str>, name: &str) -> ColumnSource {
        ColumnSource::Column { relation: Some(Rc::clone(relation)), name: name.to_owned(), is_always_qualified: false }
    }
}

/// How far a nested query is indented.
const INDENT_STEP: usize = 8;

pub struct Deparser<'a> {
    names: &'a dyn Names,
    env: &'a dyn Env,
    columns: &'a Columns,
    style: Style,
    meanings: HashMap<ColumnId, ColumnSource>,
    /// For each parameter that has a name, the name of its routine and its own.
    parameters: Vec<Option<(String, String)>>,
    /// For each subplan, a [template](Self::template) and its parts.
    subplans: Vec<(String, Vec<Expr>)>,
    /// The queries that enclose what is being written, outermost first.
    scopes: Vec<naming::Scope>,
    /// Whether a column is written with the name of its relation.
    pub qualifies: bool,
    /// The columns that are written without their relation even if `qualifies` is set.
    pub unqualified: Vec<ColumnId>,
    out: String,
    /// The indentation of the contents of the current clause.
    indent: usize,
}

impl<'a> Deparser<'a> {
    pub fn new(names: &'a dyn Names, env: &'a dyn Env, columns: &'a Columns, style: Style) -> Self {
        Deparser {
            names,
            env,
            columns,
            style,
            meanings: HashMap::new(),
            parameters: Vec::new(),
            subplans: Vec::new(),
            scopes: Vec::new(),
            qualifies: false,
            unqualified: Vec::new(),
            out: String::new(),
            indent: 0,
        }
    }

    pub fn define(&mut self, id: ColumnId, meaning: ColumnSource) {
        self.meanings.insert(id, meaning);
    }

    /// Brings the row of a table into sight. With an alias, its columns are always qualified.
    #[must_use]
    pub fn with_row(mut self, row: &TableRef, alias: Option<&str>) -> Self {
        let name = alias.unwrap_or(&row.table.name);
        self.define_row(row, name, alias.is_some());
        self.scopes.push(naming::Scope { relations: vec![name.to_owned()], ctes: Vec::new() });
        self
    }

    #[must_use]
    pub fn indented(self) -> Self {
        Deparser { indent: INDENT_STEP, ..self }
    }

    #[must_use]
    pub fn with_parameters(self, parameters: Vec<Option<(String, String)>>) -> Self {
        Deparser { parameters, ..self }
    }

    #[must_use]
    pub fn with_subplans(self, subplans: Vec<(String, Vec<Expr>)>) -> Self {
        Deparser { subplans, ..self }
    }

    /// An expression, without the implicit casts that only fit the whole value to its place.
    pub fn expression(&mut self, expr: &Expr) -> Result<String> {
        self.text_of(|writer| writer.expr(expr))
    }

    /// An expression, with all its implicit casts.
    pub fn typed_expression(&mut self, expr: &Expr) -> Result<String> {
        self.text_of(|writer| writer.typed(expr))
    }

    /// The query of a view, whose columns have these names.
    pub fn view(&mut self, query: &Query, names: &[String]) -> Result<String> {
        self.text_of(|writer| writer.query(query, query::Labels::Given(names)))
    }

    /// A statement between BEGIN ATOMIC and END.
    pub fn body_statement(&mut self, query: &Query) -> Result<String> {
        self.indent = 1;
        self.scopes.push(naming::Scope::default());
        self.text_of(|writer| writer.query(query, query::Labels::Unseen))
    }

    /// What a body of the form RETURN returns.
    pub fn returned(&mut self, query: &Query) -> Result<String> {
        self.text_of(|writer| writer.return_value(query))
    }

    fn define_row(&mut self, row: &TableRef, name: &str, is_always_qualified: bool) {
        let relation = Some(Rc::from(name));
        for id in row.columns.iter().copied().chain(row.system_columns()) {
            let name = self.columns[id].name.clone();
            self.define(id, ColumnSource::Column { relation: relation.clone(), name, is_always_qualified });
        }
    }

    /// What `write` writes, apart from what has been written so far.
    fn text_of(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<String> {
        let before = std::mem::take(&mut self.out);
        let outcome = write(self);
        let text = std::mem::replace(&mut self.out, before);
        outcome.map(|()| text)
    }

    fn put(&mut self, text: &str) {
        self.out.push_str(text);
    }

    fn put_if(&mut self, applies: bool, text: &str) {
        if applies {
            self.put(text);
        }
    }

    fn name(&mut self, name: &str) {
        self.put(&syntax::quote_identifier(name));
    }

    fn name_list(&mut self, names: &[String]) {
        for (position, name) in names.iter().enumerate() {
            self.put_if(position > 0, ", ");
            self.name(name);
        }
    }

    fn separated<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        separator: &str,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        for (position, item) in items.into_iter().enumerate() {
            self.put_if(position > 0, separator);
            write(self, item)?;
        }
        Ok(())
    }

    /// Starts a line that is indented by `level` and then by `more`. Deep levels wrap around, or the text would grow with
    /// the square of the nesting.
    fn line(&mut self, level: usize, more: usize) {
        const LIMIT: usize = 40;
        if !self.style.has_lines {
            return;
        }
        let level = if level < LIMIT { level } else { (LIMIT + (level - LIMIT) / (INDENT_STEP / 2)) % LIMIT };
        self.trim_end();
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', level + more));
    }

    /// Starts a clause of the current query. `padding` aligns its keyword with the others.
    fn clause(&mut self, keyword: &str, padding: usize) {
        self.line(self.indent.saturating_sub(INDENT_STEP), padding);
        self.put(keyword);
    }

    fn trim_end(&mut self) {
        self.out.truncate(self.out.trim_end_matches(' ').len());
    }

    /// Adds an item to a select list or to FROM, on a new line if need be.
    fn list_item(&mut self, text: &str, may_wrap: bool, follows_long_item: bool) {
        if let (true, Some(width)) = (self.style.has_lines, self.style.width) {
            let column = self.out.len() - self.out.rfind('\n').map_or(0, |at| at + 1);
            if text.starts_with('\n') {
                self.trim_end();
            } else if may_wrap && (follows_long_item || column + text.len() > width) {
                self.clause("", 4);
            }
        }
        self.put(text);
    }
}
