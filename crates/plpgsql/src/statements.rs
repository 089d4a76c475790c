//! Runs the simple statements: those that contain no other statements.

use base::{Error, Result, bail, error};
use executor::{Discard, Row, Sink};
use types::{Record, Type, Value};

use crate::function::require_row_type;
use crate::interpreter::{Interpreter, PreparedSnippet, Receiver};
use crate::tree::{AssignTarget, Source, StatementKind};

/// Keeps the first row.
#[derive(Default)]
struct First(Option<Vec<Value>>);

impl Sink for First {
    fn row(&mut self, row: Row<'_>, _: &mut dyn executor::Host) -> Result<()> {
        self.0.get_or_insert_with(|| row.iter().cloned().collect());
        Ok(())
    }
}

/// Returns each row from the function, as a value of this type.
struct Returned<'a, 'r>(Type, &'a mut Receiver<'r>);

impl Sink for Returned<'_, '_> {
    fn row(&mut self, row: Row<'_>, env: &mut dyn executor::Host) -> Result<()> {
        let Returned(ty, receive) = self;
        let value = match ty.base().fields() {
            Some(_) => Record { def: ty.base().def(), values: row.iter().cloned().collect() }.into(),
            None => row.iter().next().cloned().unwrap_or_default(),
        };
        // The columns have their declared types already. Only a domain over the whole row is new to them.
        if ty.is_domain() && ty.base().fields().is_some() {
            ty.def().check_domains(&value, env)?;
        }
        receive(value, env)
    }
}

impl Interpreter<'_, '_> {
    pub fn simple_statement(&mut self, kind: &StatementKind) -> Result<()> {
        match *kind {
            StatementKind::AssignItem { ref subscripts, value, array, general } => match self.state.types[array] {
                ty if ty.is_array()
                    && let Some(element) = ty.element() =>
                {
                    self.assign_item(array, subscripts, value, element)
                }
                _ => self.evaluate(general).and_then(|(value, ty)| self.assign(array, value, ty)),
            },
            StatementKind::ReturnNext(value) => {
                let value = match value {
                    Some(value) => self.evaluate(value).and_then(|(value, ty)| self.result_of(value, ty))?,
                    None => self.outputs()?,
                };
                (self.receive)(value, self.host)
            }
            StatementKind::ReturnQuery(ref source) => self.with_source(source, Self::return_query),
            StatementKind::Raise(ref raise) => self.raise(raise),
            StatementKind::Assert { condition, message } => {
                if self.host.setting("plpgsql.check_asserts").as_deref() == Some("off") || self.holds(condition)? {
                    return Ok(());
                }
                let message = message.map(|message| self.text(message)).transpose()?.flatten();
                Err(Error::new(base::SqlState::ASSERT_FAILURE, message.as_deref().unwrap_or("assertion failed")))
            }
            StatementKind::Run { ref source, ref into, is_strict } => self
                .with_source(source, |interpreter, statement| interpreter.run_sql(source, statement, into, is_strict)),
            StatementKind::Perform(query) => self.with_source(&Source::Static(query), |interpreter, statement| {
                interpreter.prepare(statement)?;
                interpreter.perform(statement, &mut Discard, None).map(|rows| interpreter.note_rows(rows))
            }),
            StatementKind::Diagnostics { is_stacked, ref items } => self.diagnostics(is_stacked, items),
            StatementKind::Open(ref opening) => self.open(opening, false).map(drop),
            StatementKind::Fetch { cursor, motion, count, ref into } => self.fetch(cursor, motion, count, into),
            StatementKind::Close(cursor) => {
                self.cursor_name(cursor).and_then(|name| self.host.close_nested(&name, false))
            }
            StatementKind::EndTransaction { commit, chain } if self.may_commit => {
                self.host.restart_transaction(commit, chain)
            }
            StatementKind::EndTransaction { .. } => {
                bail!(INVALID_TRANSACTION_TERMINATION, "invalid transaction termination")
            }
            StatementKind::Nothing => Ok(()),
            StatementKind::Assign(..)
            | StatementKind::Block(_)
            | StatementKind::If { .. }
            | StatementKind::Loop { .. }
            | StatementKind::Exit { .. }
            | StatementKind::Return(_) => {
                unreachable!("those are in `control`")
            }
        }
    }

    pub fn note_rows(&mut self, rows: u64) {
        self.row_count = rows;
        self.set_found(rows > 0);
    }

    fn return_query(&mut self, statement: &mut PreparedSnippet) -> Result<()> {
        let (result, caller) = (self.definition.result, self.caller());
        let Some(columns) = &self.prepare(statement)?.columns else {
            bail!(SYNTAX_ERROR, "the statement of RETURN QUERY returns no rows")
        };
        require_row_type(
            &Vec::from_iter(columns.iter().map(|column| column.1)),
            result,
            "structure of query does not match function result type",
        )?;
        self.host.callers().push(caller);
        let outcome = self.host.run_nested(
            &mut statement.nested,
            &statement.values,
            &mut Returned(result, &mut self.receive),
            None,
        );
        self.host.callers().pop();
        outcome.map(|rows| self.note_rows(rows))
    }

    fn run_sql(
        &mut self,
        source: &Source,
        statement: &mut PreparedSnippet,
        into: &[AssignTarget],
        is_strict: bool,
    ) -> Result<()> {
        let (outline, mut first) = (self.prepare(statement)?, First::default());
        let is_write = outline.is_write;
        let outputs = outline.outputs.clone();
        let returns_rows = outline.columns.is_some();
        let row_type = if into.is_empty() && outputs.is_none() { Type::RECORD } else { outline.row_type()? };
        let sql = if let Source::Static(sql) = *source { Some(sql) } else { None };
        let targets = sql.zip(outputs).map(|(sql, outputs)| self.call_targets(sql, &outputs)).transpose()?;
        if !into.is_empty() && !returns_rows {
            bail!(SYNTAX_ERROR, "INTO used with a command that cannot return data");
        } else if self.may_commit && sql.is_some() {
            self.host.allow_commit();
        }
        let takes_one = sql.is_some() && !into.is_empty();
        let refuses_more = is_strict || (takes_one && (is_write || self.host.is_extra_error("too_many_rows")));
        let max_rows = (takes_one && !is_write).then_some(1 + u64::from(refuses_more));
        let rows = self.perform(statement, &mut first, max_rows)?;
        self.row_count = rows;
        if let Some(targets) = targets {
            let mut outputs =
                targets.iter().zip(first.0.into_iter().flatten()).zip(row_type.fields().unwrap_or_default());
            return outputs.try_for_each(|((&slot, value), field)| self.assign(slot, value, field.ty));
        } else if sql.is_some() && (is_write || returns_rows) {
            self.set_found(rows > 0);
        }
        let error = match rows {
            _ if into.is_empty() && returns_rows && sql.is_some() => {
                error!(SYNTAX_ERROR, "query has no destination for result data")
                    .hint("If you want to discard the results of a SELECT, use PERFORM instead.")
            }
            _ if into.is_empty() => return Ok(()),
            0 if is_strict => error!(NO_DATA_FOUND, "query returned no rows"),
            2.. if refuses_more => {
                error!(TOO_MANY_ROWS, "query returned more than one row")
            }
            _ => return self.assign_row(into, first.0.unwrap_or_default(), row_type),
        };
        Err(self.with_parameters(error, statement))
    }

    /// The variables that take the outputs of a CALL.
    fn call_targets(&self, sql: crate::tree::SnippetId, outputs: &[Option<usize>]) -> Result<Vec<crate::tree::Slot>> {
        let program = &self.definition.program;
        let target = |output: &Option<usize>| match output.map(|position| program.snippets[sql].names[position].slot) {
            Some(slot) if program.variables[slot].is_constant => {
                bail!(ERROR_IN_ASSIGNMENT, "variable \"{}\" is declared CONSTANT", program.variables[slot].name)
            }
            Some(slot) => Ok(slot),
            None => bail!(SYNTAX_ERROR, "the argument for an output parameter of the procedure is not writable"),
        };
        outputs.iter().map(target).collect()
    }

    fn with_parameters(&self, error: Error, statement: &PreparedSnippet) -> Error {
        let show = |(number, (variable, value)): (usize, (&binder::Variable, &Value))| {
            let text = if value.is_null() { None } else { variable.ty.def().to_text(value, self.host).ok() };
            let name = if variable.name.is_empty() { format!("${number}") } else { variable.name.clone() };
            format!("{name} = {}", text.map_or("NULL".to_owned(), |text| syntax::quote_literal(&text)))
        };
        if !self.definition.program.prints_strict_parameters || statement.values.is_empty() {
            return error;
        }
        error.detail(format!(
            "parameters: {}",
            Vec::from_iter((1..).zip(statement.nested.variables.list.iter().zip(&statement.values)).map(show))
                .join(", ")
        ))
    }
}
