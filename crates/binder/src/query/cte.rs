//! Common table expressions (CTEs): the entries of WITH, and the references to them.

use base::{Result, bail, error};
use ir::{Command, Cte, FromItem, OutputColumn};
use syntax::ast;

use crate::Binder;
use crate::names::scope::{NamedColumn, Relation};

/// An entry of WITH that is in sight.
pub(crate) struct CteName {
    name: String,
    pub number: usize,
    pub state: CteState,
    pub references: usize,
}

pub(crate) enum CteState {
    /// In a WITH RECURSIVE, and not bound yet. `is_wanted` once a sibling has tried to read it.
    Waiting {
        is_wanted: bool,
    },
    /// Being bound, at a place where it may not read itself. The text is the end of the error's message.
    Unreadable(&'static str),
    Ready(Vec<OutputColumn>),
    NoReturning,
}

/// Gives the columns the names that the entry lists.
pub(crate) fn renamed(written: &ast::Cte, mut output: Vec<OutputColumn>) -> Result<Vec<OutputColumn>> {
    let name = written.name.name;
    let available = output.len();
    let specified = written.columns.len();
    if specified > available {
        let problem = format!("has {available} columns available but {specified} columns specified");
        return Err(error!(INVALID_COLUMN_REFERENCE, "WITH query \"{name}\" {problem}").at(written.name.offset));
    }
    for (column, alias) in output.iter_mut().zip(written.columns) {
        column.name = alias.name.to_owned();
    }
    Ok(output)
}

impl Binder<'_> {
    /// Brings the entries into the current level's sight. Pass the result to [`Self::close_with`] after the body.
    pub(crate) fn open_with(&mut self, with: Option<&ast::With>) -> Result<Vec<Cte>> {
        let Some(with) = with else { return Ok(Vec::new()) };
        for (position, ast::Cte { name, statement, .. }) in with.tables.iter().enumerate() {
            if with.tables[..position].iter().any(|earlier| earlier.name.name == name.name) {
                let message = format!("WITH query name \"{}\" specified more than once", name.name);
                return Err(error!(DUPLICATE_ALIAS, "{message}").at(name.offset));
            } else if self.levels.len() > 1 && !matches!(statement, ast::Statement::Query(_)) {
                let message = "WITH clause containing a data-modifying statement must be at the top level";
                return Err(error!(FEATURE_NOT_SUPPORTED, "{message}").at(name.offset));
            }
        }
        let mut tables = Vec::new();
        if with.recursive {
            for written in with.tables {
                self.declare(written, CteState::Waiting { is_wanted: false });
            }
            for position in 0..with.tables.len() {
                self.bind_in_dependency_order(with, position, &mut tables)?;
            }
            return Ok(tables);
        }
        for written in with.tables {
            let (command, state) = self.plain_cte(written)?;
            self.declare(written, state);
            tables.push(self.numbered(with, tables.len(), command, false)?);
        }
        Ok(tables)
    }

    pub(crate) fn close_with(&mut self, mut tables: Vec<Cte>) -> Vec<Cte> {
        let names = &self.level().ctes;
        for table in &mut tables {
            table.references = names.iter().find(|name| name.number == table.number).map_or(0, |name| name.references);
        }
        tables
    }

    fn declare(&mut self, written: &ast::Cte, state: CteState) {
        let name = CteName { name: written.name.name.to_owned(), number: self.cte_count, state, references: 0 };
        self.cte_count += 1;
        self.level().ctes.push(name);
    }

    fn numbered(&mut self, with: &ast::With, position: usize, command: Command, recursive: bool) -> Result<Cte> {
        let entry = &with.tables[position];
        let (number, name) = (self.level().ctes[position].number, entry.name.name.to_owned());
        let written = self.common_clauses(with, entry)?;
        Ok(Cte { number, name, command, recursive, materialized: entry.materialized, references: 0, written })
    }

    pub(crate) fn plain_cte(&mut self, written: &ast::Cte) -> Result<(Command, CteState)> {
        let (command, output) = self.statement(&written.statement)?;
        crate::query::recursive_cte::refuse_search_and_cycle(written)?;
        let gives_rows = matches!(written.statement, ast::Statement::Query(_)) || !output.is_empty();
        Ok((command, if gives_rows { CteState::Ready(renamed(written, output)?) } else { CteState::NoReturning }))
    }

    /// In a WITH RECURSIVE an entry may read later ones. It finds out by trying: then those are bound, and it tries again.
    fn bind_in_dependency_order(&mut self, with: &ast::With, position: usize, tables: &mut Vec<Cte>) -> Result<()> {
        base::stack::check()?;
        let is_wanted = |name: &CteName| matches!(name.state, CteState::Waiting { is_wanted: true });
        while let CteState::Waiting { .. } = self.level().ctes[position].state {
            match self.recursive_cte(&with.tables[position], position) {
                Ok((command, state, recursive)) => {
                    self.level().ctes[position].state = state;
                    tables.push(self.numbered(with, position, command, recursive)?);
                }
                Err(error) => {
                    let Some(wanted) = self.level().ctes.iter().position(is_wanted) else { return Err(error) };
                    self.level().ctes[position].state = CteState::Unreadable("");
                    self.bind_in_dependency_order(with, wanted, tables)?;
                    self.level().ctes[position].state = CteState::Waiting { is_wanted: false };
                }
            }
        }
        Ok(())
    }

    /// Brings a mention of an entry into sight, if that is what the name means.
    pub(crate) fn cte_reference(&mut self, written: &ast::TableRef) -> Result<Option<FromItem>> {
        let ast::QualifiedName { schema: None, name, offset, .. } = written.name else { return Ok(None) };
        let mut in_sight = self.levels.iter_mut().rev().flat_map(|level| &mut level.ctes);
        let Some(entry) = in_sight.find(|entry| entry.name == name) else { return Ok(None) };
        let output = match &mut entry.state {
            CteState::Ready(output) => output,
            CteState::Waiting { is_wanted } => {
                *is_wanted = true;
                bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist");
            }
            CteState::Unreadable("") => {
                return Err(
                    error!(FEATURE_NOT_SUPPORTED, "mutual recursion between WITH items is not implemented").at(offset)
                );
            }
            CteState::Unreadable(problem) => {
                return Err(error!(INVALID_RECURSION, "recursive query \"{name}\" {problem}").at(offset));
            }
            CteState::NoReturning => {
                return Err(
                    error!(FEATURE_NOT_SUPPORTED, "WITH query \"{name}\" does not have a RETURNING clause").at(offset)
                );
            }
        };
        let (mut ids, mut columns) = (Vec::new(), Vec::new());
        for OutputColumn { name, ty, origin } in output.iter().cloned() {
            let id = self.columns.add(&name, ty);
            ids.push(id);
            columns.push(NamedColumn { name, expr: ir::Expr::column(id, ty), origin });
        }
        entry.references += 1;
        let number = entry.number;
        let alias = written.alias.map_or(name, |alias| alias.name.name).to_owned();
        self.add_relation(
            Relation { name: Some(alias.clone()), columns, ..Relation::default() },
            written.alias.as_ref(),
        )?;
        Ok(Some(FromItem::Cte { number, name: name.to_owned(), columns: ids, alias }))
    }
}
