//! Writes bound trees back as SQL, in PostgreSQL's layout and with the names that objects have now.
//!
//! The text is for people and for dumps. The catalog never stores it.

mod expr;
mod query;

use std::collections::{HashMap, HashSet};

use base::Result;
pub use expr::{is_call, without_collation, without_implicit_casts};
use ir::{ColumnId, Columns, Expr, Query, TableRef};
pub use query::order_words;
use syntax::quote_identifier;
use types::Env;

use crate::Names;

/// Stands for a line break that takes the spaces before it away. No text holds one.
const BREAK: char = '\0';

/// What a column stands for where it is read.
#[derive(Clone)]
enum Meaning {
    /// One of an item of FROM: that item's name, and its own.
    Named(String, String),
    /// The call or the value that it holds.
    Text(String),
}

pub struct SqlWriter<'a> {
    names: &'a Names,
    env: &'a dyn Env,
    columns: &'a Columns,
    /// How each parameter is written, if it has a name.
    parameters: Vec<Option<(String, String)>>,
    /// Whether brackets that the precedence of operators makes needless are left out.
    pretty: bool,
    meanings: HashMap<ColumnId, Meaning>,
    aliases: HashSet<String>,
    /// The columns of each entry of WITH.
    common: HashMap<String, Vec<String>>,
    qualifies: bool,
    /// How many queries enclose what is being written.
    depth: usize,
    /// That of the query's clauses, and that of a CASE or a subquery within them.
    indent: usize,
    inner_indent: usize,
}

impl<'a> SqlWriter<'a> {
    pub fn new(names: &'a Names, env: &'a dyn Env, columns: &'a Columns, pretty: bool) -> Self {
        let (meanings, aliases, parameters, qualifies, depth, indent, inner_indent) = Default::default();
        SqlWriter {
            common: HashMap::new(),
            names,
            env,
            columns,
            parameters,
            pretty,
            meanings,
            aliases,
            qualifies,
            depth,
            indent,
            inner_indent,
        }
    }

    /// Brings the row of a table into sight. With an alias, columns are qualified.
    pub fn with_row(mut self, row: &TableRef, alias: Option<&str>) -> Self {
        self.name_columns(
            alias.unwrap_or(&row.table.name),
            row.columns.iter().copied().chain([row.row_id, row.writer]),
        );
        SqlWriter { qualifies: alias.is_some(), ..self }
    }

    /// For the check of a domain.
    pub fn with_value(mut self) -> Self {
        self.meanings.insert(ColumnId(0), Meaning::Text("VALUE".to_owned()));
        self
    }

    pub fn with_variables(self, variables: &binder::Variables) -> Self {
        let named = variables.list.iter().map(|it| (!it.name.is_empty()).then(|| (it.owner.clone(), it.name.clone())));
        SqlWriter { parameters: named.collect(), ..self }
    }

    pub fn whole(&mut self, expr: &Expr) -> Result<String> {
        self.expr(expr).map(break_lines)
    }

    /// `names` are those of its first columns, in place of their own.
    pub fn statement(&mut self, query: &Query, names: &[&str]) -> Result<String> {
        self.inner_indent = query::INDENT;
        self.query(query, names).map(break_lines)
    }

    /// `None` is the database's own.
    pub fn collation_name(&self, collation: Option<types::Collation>) -> String {
        collation.map_or("\"default\"".to_owned(), |collation| self.names.collation_name(collation.spec()))
    }

    /// Gives the names, which differ from the columns' own only where those repeat.
    fn name_columns(&mut self, alias: &str, ids: impl IntoIterator<Item = ColumnId>) -> Vec<String> {
        let (mut taken, mut names) = (HashSet::new(), Vec::new());
        for id in ids {
            names.push(unused(or_unnamed(&self.columns[id].name), &mut taken));
            self.meanings
                .insert(id, Meaning::Named(alias.to_owned(), quote_identifier(&names[names.len() - 1]).into_owned()));
        }
        names
    }

    /// A new line, on which `word` ends where SELECT does.
    fn line(&self, word: &str) -> String {
        format!("\n{}{word}", " ".repeat(self.indent))
    }
}

fn break_lines(text: String) -> String {
    let Some((lines, last)) = text.rsplit_once(BREAK) else { return text };
    Vec::from_iter(lines.split(BREAK).map(|line| line.trim_end_matches(' ')).chain([last])).join("\n")
}

/// Columns that the binder has added have no name.
fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "?column?" } else { name }
}

fn unused(stem: &str, taken: &mut HashSet<String>) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((1..).map(|number| format!("{stem}_{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ")
}
