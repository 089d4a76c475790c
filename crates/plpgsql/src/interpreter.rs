//! The state of one call, and how it runs a piece of SQL.

use std::sync::Arc;

use base::{Error, Result, bail};
use binder::{Variable, Variables};
use commands::{Caller, Nested, Outline, Sql};
use executor::Sink;
use types::{Derivation, Type, Value};

use crate::control::Flow;
use crate::function::Definition;
use crate::tree::{self, Program, Source};

pub type Receiver<'a> = &'a mut dyn FnMut(Value, &mut dyn executor::Host) -> Result<()>;

/// What a function keeps from one call to the next.
pub(crate) struct Memory {
    /// All NULL between calls.
    pub values: Vec<Value>,
    /// As declared, and the version of the catalog that they were found in.
    pub types: Vec<Type>,
    pub catalog_version: Option<u64>,
    /// The version of the catalog whose layouts the rows in `values` have.
    pub layout_version: Option<u64>,
    /// That of the call's arguments, which variables have unless they name another.
    pub collation: Derivation,
    /// From one type to another.
    pub conversions: Vec<(Type, Type, expr::Formula)>,
    /// One for each snippet that has run. It is taken out while it does.
    statements: Vec<Option<Box<Statement>>>,
}

impl Memory {
    pub fn new(program: &Program) -> Memory {
        let (values, statements) =
            (vec![Value::Null; program.variables.len()], program.snippets.iter().map(|_| None).collect());
        Memory {
            values,
            types: Vec::new(),
            catalog_version: None,
            layout_version: None,
            collation: Derivation::Default,
            conversions: Vec::new(),
            statements,
        }
    }
}

/// A piece of SQL with the values of its variables.
pub(crate) struct Statement {
    pub nested: Nested,
    pub values: Vec<Value>,
}

pub(crate) struct Machine<'a, 'r> {
    pub host: &'a mut dyn Sql,
    pub definition: &'a Definition,
    pub memory: &'a mut Memory,
    pub may_commit: bool,
    pub receive: Receiver<'r>,
    pub row_count: u64,
    /// The errors that handlers are running for, innermost last.
    pub caught: Vec<Error>,
    /// The line that it is at, and what that does.
    pub place: (u32, &'static str),
}

impl<'a, 'r> Machine<'a, 'r> {
    pub fn new(
        host: &'a mut dyn Sql,
        definition: &'a Definition,
        memory: &'a mut Memory,
        may_commit: bool,
        receive: Receiver<'r>,
    ) -> Self {
        Machine { host, definition, memory, may_commit, receive, row_count: 0, caught: Vec::new(), place: (0, "") }
    }

    /// The arguments are in their slots.
    pub fn run(mut self) -> Result<()> {
        let outcome = self.run_body();
        self.memory.values.fill(Value::Null);
        outcome.map_err(|error| self.locate(error))
    }

    fn run_body(&mut self) -> Result<()> {
        let Definition { program, outputs, result, returns_set, .. } = self.definition;
        self.memory.resolve_types(self.host, program)?;
        self.set_found(false);
        let value = match self.statement(&program.body)? {
            _ if *returns_set => return Ok(()),
            Flow::Return(Some(value)) => value,
            _ if !outputs.is_empty() || *result == Type::VOID => self.outputs()?,
            _ => {
                self.place.0 = 0;
                bail!(S_R_E_FUNCTION_EXECUTED_NO_RETURN_STATEMENT, "control reached end of function without RETURN")
            }
        };
        (self.receive)(value, self.host)
    }

    pub fn caller(&self) -> Caller {
        Caller { signature: Arc::clone(&self.definition.signature), line: self.place.0, doing: self.place.1 }
    }

    /// Adds this function's line of context, unless an error that is raised again has it.
    pub fn locate(&self, error: Error) -> Error {
        match self.place {
            (0, "") | (_, crate::report::RAISED_AGAIN) => error,
            (0, _) => error.context(format!("PL/pgSQL function {}", self.definition.signature)),
            _ => error.context(self.caller().to_string()),
        }
    }

    pub fn set_found(&mut self, found: bool) {
        self.memory.values[self.definition.found] = found.into();
    }

    /// Lends `work` a snippet with the values that its variables have now. Its plan is for their present types.
    fn with_snippet<T>(
        &mut self,
        sql: tree::Sql,
        work: impl FnOnce(&mut Self, &mut Statement) -> Result<T>,
    ) -> Result<T> {
        self.follow_layouts()?;
        let (definition, snippet) = (self.definition, &self.definition.program.snippets[sql]);
        let fits = |known: &Statement| {
            known
                .nested
                .variables
                .list
                .iter()
                .zip(&snippet.names)
                .all(|(it, name)| Type::is_same(it.ty, self.type_of(name.2)))
        };
        let known = self.memory.statements[sql].as_deref().is_some_and(fits);
        let mut statement = self.memory.statements[sql].take().filter(|_| known).unwrap_or_else(|| {
            let variable = |(owner, name, slot): &(String, String, _)| Variable {
                owner: owner.clone(),
                name: name.clone(),
                ty: self.type_of(*slot),
            };
            let (list, transitions) = (snippet.names.iter().map(variable).collect(), definition.transitions.clone());
            let variables = Variables { list, transitions, on_conflict: Some(definition.on_conflict) };
            let nested = Nested {
                is_read_only: definition.is_read_only,
                is_for_cursor: snippet.is_for_cursor,
                ..Nested::new(&snippet.text, variables.into())
            };
            Box::new(Statement { nested, values: Vec::new() })
        });
        statement.values.extend(snippet.names.iter().map(|name| self.memory.values[name.2].clone()));
        let outcome = work(self, &mut statement);
        statement.values.clear();
        self.memory.statements[sql] = Some(statement);
        outcome
    }

    /// Lends `work` the statement of a source. All but the last of several dynamic ones are run first.
    pub fn with_source<T>(
        &mut self,
        source: &Source,
        work: impl FnOnce(&mut Self, &mut Statement) -> Result<T>,
    ) -> Result<T> {
        let (text, using) = match source {
            Source::Static(sql) => return self.with_snippet(*sql, work),
            Source::Dynamic { text, using } => (self.text(*text)?, using),
        };
        let Some(text) = text else { bail!(NULL_VALUE_NOT_ALLOWED, "query string argument of EXECUTE is null") };
        let (values, types): (Vec<_>, Vec<_>) = using.iter().map(|&sql| self.evaluate(sql)).collect::<Result<_>>()?;
        let variables =
            Arc::new(Variables { transitions: self.definition.transitions.clone(), ..Variables::numbered(types) });
        let (arena, is_read_only) = (syntax::Arena::new(), self.definition.is_read_only);
        let script = syntax::parse(&arena, &text).map_err(Error::without_offset)?;
        let statement = |text: &str| Statement {
            nested: Nested { is_read_only, ..Nested::new(text, Arc::clone(&variables)) },
            values: values.clone(),
        };
        if script.statements.iter().any(
            |it| matches!(it.statement, syntax::ast::Statement::Command(command) if command.tag() == "SELECT INTO"),
        ) {
            bail!(FEATURE_NOT_SUPPORTED, "EXECUTE of SELECT ... INTO is not implemented");
        }
        let Some((last, others)) = script.statements.split_last() else {
            return work(self, &mut statement("DO 'BEGIN END'"));
        };
        for mut other in others.iter().map(|parsed| statement(parsed.text)) {
            self.prepare(&mut other)?;
            self.execute(&mut other, &mut executor::Discard, None)?;
        }
        work(self, &mut statement(last.text))
    }

    pub fn prepare<'s>(&mut self, statement: &'s mut Statement) -> Result<&'s mut Outline> {
        self.host.prepare_nested(&mut statement.nested)
    }

    /// Runs what has just been prepared.
    pub fn execute(&mut self, statement: &mut Statement, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<u64> {
        let caller = self.caller();
        self.host.callers().push(caller);
        let outcome = self.host.run_nested(&mut statement.nested, &statement.values, sink, max_rows);
        self.host.callers().pop();
        outcome
    }

    /// Like [`execute`](Self::execute), for a statement and not an expression.
    pub fn perform(&mut self, statement: &mut Statement, sink: &mut dyn Sink, max_rows: Option<u64>) -> Result<u64> {
        self.execute(statement, sink, max_rows)
            .map_err(|error| error.context(format!("SQL statement \"{}\"", statement.nested.text)))
    }

    /// The value of an expression, and its type.
    pub fn evaluate(&mut self, sql: tree::Sql) -> Result<(Value, Type)> {
        self.with_snippet(sql, |machine, statement| {
            let outline = machine.prepare(statement)?;
            let ty = match outline.columns.as_deref() {
                Some([(_, ty)]) => *ty,
                Some(columns) => bail!(SYNTAX_ERROR, "query returned {} columns", columns.len()),
                None => bail!(WRONG_OBJECT_TYPE, "query did not return data"),
            };
            if outline.is_formula {
                return Ok((machine.host.compute_nested(&mut statement.nested, &statement.values)?, ty));
            }
            let mut rows = Vec::<Vec<Value>>::new();
            if machine.execute(statement, &mut rows, Some(2))? > 1 {
                bail!(CARDINALITY_VIOLATION, "query returned more than one row");
            }
            Ok((rows.pop().and_then(|mut row| row.pop()).unwrap_or_default(), ty))
        })
    }

    pub fn evaluate_as(&mut self, sql: tree::Sql, to: Type) -> Result<Value> {
        let (value, from) = self.evaluate(sql)?;
        self.convert(value, from, to)
    }

    pub fn holds(&mut self, condition: tree::Sql) -> Result<bool> {
        Ok(self.evaluate_as(condition, Type::BOOL)?.is_true())
    }

    /// `None` for NULL.
    pub fn text(&mut self, sql: tree::Sql) -> Result<Option<String>> {
        let (value, ty) = self.evaluate(sql)?;
        (!value.is_null()).then(|| ty.def().to_text(&value, self.host)).transpose()
    }

    /// `what` names it in the error for NULL.
    pub fn integer(&mut self, sql: tree::Sql, what: &str) -> Result<i64> {
        match self.evaluate_as(sql, Type::INT4)? {
            Value::Int(number) => Ok(number),
            _ => bail!(NULL_VALUE_NOT_ALLOWED, "{what} cannot be null"),
        }
    }
}
