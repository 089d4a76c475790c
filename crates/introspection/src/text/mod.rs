//! Writes bound trees back as SQL, in PostgreSQL's layout and with the names that objects have now.
//!
//! The text is for people and for dumps. The catalog never stores it.

mod expr;
mod query;

use std::collections::{HashMap, HashSet};

use base::{Oid, Result};
use catalog::Catalog;
use ir::{ColumnId, Columns, Expr, Query, TableRef};
use syntax::quote_identifier;
use types::Env;

/// What a column stands for where it is read.
#[derive(Clone)]
enum Meaning {
    /// One of an item of FROM: that item's name, and its own.
    Named(String, String),
    /// The call or the value that it holds.
    Text(String),
}

pub struct SqlWriter<'a> {
    catalog: &'a Catalog,
    search_path: &'a [Oid],
    env: &'a dyn Env,
    columns: &'a Columns,
    /// Whether brackets that the precedence of operators makes needless are left out.
    pretty: bool,
    meanings: HashMap<ColumnId, Meaning>,
    aliases: HashSet<String>,
    qualifies: bool,
    /// How many queries enclose what is being written.
    depth: usize,
    indent: usize,
}

impl<'a> SqlWriter<'a> {
    pub fn new(
        catalog: &'a Catalog,
        search_path: &'a [Oid],
        env: &'a dyn Env,
        columns: &'a Columns,
        pretty: bool,
    ) -> Self {
        let (meanings, aliases) = Default::default();
        SqlWriter {
            catalog,
            search_path,
            env,
            columns,
            pretty,
            meanings,
            aliases,
            qualifies: false,
            depth: 0,
            indent: 0,
        }
    }

    /// An expression over the row of one table.
    pub fn row_expr(&mut self, row: &TableRef, expr: &Expr) -> Result<String> {
        self.name_columns("", row.columns.iter().copied().chain([row.row_id, row.writer]));
        self.expr(expr)
    }

    pub fn view(&mut self, query: &Query, names: &[&str]) -> Result<String> {
        Ok(self.query(query, names)? + ";")
    }

    /// Gives the names, which differ from the columns' own only where those repeat.
    fn name_columns(&mut self, alias: &str, ids: impl IntoIterator<Item = ColumnId>) -> Vec<String> {
        let (mut taken, mut names) = (HashSet::new(), Vec::new());
        for id in ids {
            names.push(unused(&self.columns[id].name, &mut taken));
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

fn unused(stem: &str, taken: &mut HashSet<String>) -> String {
    let mut names = [stem.to_owned()].into_iter().chain((1..).map(|number| format!("{stem}_{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ")
}
