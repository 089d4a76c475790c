//! WITH.

use base::{Result, bail, error};
use ir::{Command, CommonTable, FromItem, OutputColumn};
use syntax::ast;

use crate::Binder;
use crate::scope::{NamedColumn, Relation};

/// An entry of WITH that is in sight.
pub(crate) struct CommonName {
    name: String,
    pub number: usize,
    pub state: State,
    pub references: usize,
}

pub(crate) enum State {
    /// In a WITH RECURSIVE, and not bound yet. `is_wanted` once a sibling has tried to read it.
    Waiting {
        is_wanted: bool,
    },
    /// Being bound, where it may not read itself. The text ends the complaint.
    Unreadable(&'static str),
    Ready(Vec<OutputColumn>),
    NoReturning,
}

/// Gives the columns the names that the entry lists.
pub(crate) fn renamed(written: &ast::CommonTable, mut output: Vec<OutputColumn>) -> Result<Vec<OutputColumn>> {
    let (name, available, specified) = (written.name.name, output.len(), written.columns.len());
    if specified > available {
        let problem = format!("has {available} columns available but {specified} columns specified");
        return Err(error!(INVALID_COLUMN_REFERENCE, "WITH query \"{name}\" {problem}").at(written.name.offset));
    }
    output.iter_mut().zip(written.columns).for_each(|(column, alias)| column.name = alias.name.to_owned());
    Ok(output)
}

impl Binder<'_> {
    /// Brings the entries into the current level's sight. Pass the result to [`Self::close_with`] after the body.
    pub(crate) fn open_with(&mut self, with: Option<&ast::With>) -> Result<Vec<CommonTable>> {
        let Some(with) = with else { return Ok(Vec::new()) };
        for (position, ast::CommonTable { name, statement, .. }) in with.tables.iter().enumerate() {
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
            with.tables.iter().for_each(|written| self.declare(written, State::Waiting { is_wanted: false }));
            for position in 0..with.tables.len() {
                self.entry_after_those_it_reads(with, position, &mut tables)?;
            }
            return Ok(tables);
        }
        for written in with.tables {
            let (command, state) = self.plain_entry(written)?;
            self.declare(written, state);
            tables.push(self.numbered(with, tables.len(), command, false)?);
        }
        Ok(tables)
    }

    pub(crate) fn close_with(&mut self, mut tables: Vec<CommonTable>) -> Vec<CommonTable> {
        let names = &self.level().common;
        for table in &mut tables {
            table.references = names.iter().find(|name| name.number == table.number).map_or(0, |name| name.references);
        }
        tables
    }

    fn declare(&mut self, written: &ast::CommonTable, state: State) {
        let name = CommonName { name: written.name.name.to_owned(), number: self.common_tables, state, references: 0 };
        self.common_tables += 1;
        self.level().common.push(name);
    }

    fn numbered(
        &mut self,
        with: &ast::With,
        position: usize,
        command: Command,
        recursive: bool,
    ) -> Result<CommonTable> {
        let entry = &with.tables[position];
        let (number, name) = (self.level().common[position].number, entry.name.name.to_owned());
        let written = self.common_clauses(with, entry)?;
        Ok(CommonTable { number, name, command, recursive, materialized: entry.materialized, references: 0, written })
    }

    pub(crate) fn plain_entry(&mut self, written: &ast::CommonTable) -> Result<(Command, State)> {
        let (command, output) = self.statement(&written.statement)?;
        crate::recursion::refuse_search_and_cycle(written)?;
        let gives_rows = matches!(written.statement, ast::Statement::Query(_)) || !output.is_empty();
        Ok((command, if gives_rows { State::Ready(renamed(written, output)?) } else { State::NoReturning }))
    }

    /// In a WITH RECURSIVE an entry may read later ones. It finds out by trying: then those are bound, and it tries again.
    fn entry_after_those_it_reads(
        &mut self,
        with: &ast::With,
        position: usize,
        tables: &mut Vec<CommonTable>,
    ) -> Result<()> {
        base::stack::check()?;
        let is_wanted = |name: &CommonName| matches!(name.state, State::Waiting { is_wanted: true });
        while let State::Waiting { .. } = self.level().common[position].state {
            match self.recursive_entry(&with.tables[position], position) {
                Ok((command, state, recursive)) => {
                    self.level().common[position].state = state;
                    tables.push(self.numbered(with, position, command, recursive)?);
                }
                Err(error) => {
                    let Some(wanted) = self.level().common.iter().position(is_wanted) else { return Err(error) };
                    self.level().common[position].state = State::Unreadable("");
                    self.entry_after_those_it_reads(with, wanted, tables)?;
                    self.level().common[position].state = State::Waiting { is_wanted: false };
                }
            }
        }
        Ok(())
    }

    /// Brings a mention of an entry into sight, if that is what the name means.
    pub(crate) fn common_table(&mut self, written: &ast::TableRef) -> Result<Option<FromItem>> {
        let ast::QualifiedName { schema: None, name, offset, .. } = written.name else { return Ok(None) };
        let mut in_sight = self.levels.iter_mut().rev().flat_map(|level| &mut level.common);
        let Some(entry) = in_sight.find(|entry| entry.name == name) else { return Ok(None) };
        let output = match &mut entry.state {
            State::Ready(output) => output,
            State::Waiting { is_wanted } => {
                *is_wanted = true;
                bail!(UNDEFINED_TABLE, "relation \"{name}\" does not exist");
            }
            State::Unreadable("") => {
                return Err(
                    error!(FEATURE_NOT_SUPPORTED, "mutual recursion between WITH items is not implemented").at(offset)
                );
            }
            State::Unreadable(problem) => {
                return Err(error!(INVALID_RECURSION, "recursive query \"{name}\" {problem}").at(offset));
            }
            State::NoReturning => {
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
        let (number, alias) = (entry.number, written.alias.map_or(name, |alias| alias.name.name).to_owned());
        self.add_relation(
            Relation { name: Some(alias.clone()), columns, ..Relation::default() },
            written.alias.as_ref(),
        )?;
        Ok(Some(FromItem::Common { number, name: name.to_owned(), columns: ids, alias }))
    }
}
