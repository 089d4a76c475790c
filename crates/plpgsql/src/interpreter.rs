//! The interpreter: the state of one call, and how it runs a piece of SQL.

use std::collections::BTreeMap;
use std::sync::Arc;

use base::{Error, Result, bail};
use binder::{Variable, Variables};
use commands::{CallFrame, Description, NestedStatement, Spi};
use executor::Sink;
use types::{Append, Derivation, Type, Value};

use crate::formulas::Formulas;
use crate::function::Definition;
use crate::tree::{self, Program, Source};

pub type Receiver<'a> = &'a mut dyn FnMut(Value, &mut dyn executor::Host) -> Result<()>;

/// What a function keeps from one call to the next.
pub(crate) struct FunctionState {
    /// The value of each variable. All are NULL between calls.
    pub values: expr::Frame,
    pub formulas: Formulas,
    /// The declared type of each variable, and the version of the catalog that those were found in.
    pub types: Vec<Type>,
    pub catalog_version: Option<u64>,
    /// The version of the catalog whose layouts the rows in `values` have.
    pub layout_version: Option<u64>,
    /// The collation of the call's arguments, which variables have unless they name another.
    pub collation: Derivation,
    /// The compiled conversions from one type to another.
    pub conversions: Vec<(Type, Type, expr::UnaryExpr)>,
    /// One for each snippet that has run. It is taken out while it does.
    statements: Vec<Option<Box<PreparedSnippet>>>,
    /// What each EXECUTE ran last, by the snippet that gives its text.
    pub last_executed: BTreeMap<tree::SnippetId, NestedStatement>,
}

impl FunctionState {
    pub fn new(program: &Program) -> FunctionState {
        FunctionState {
            values: expr::Frame::new(program.variables.len()),
            formulas: Formulas::new(program.snippets.len()),
            types: Vec::new(),
            catalog_version: None,
            layout_version: None,
            collation: Derivation::Default,
            conversions: Vec::new(),
            statements: program.snippets.iter().map(|_| None).collect(),
            last_executed: BTreeMap::new(),
        }
    }
}

/// A piece of SQL with the values of its variables.
pub(crate) struct PreparedSnippet {
    pub nested: NestedStatement,
    pub values: Vec<Value>,
}

/// What the value of an expression is.
#[derive(Clone, Copy)]
pub(crate) struct Yield {
    pub ty: Type,
    /// Set if it is only a piece to append to the snippet's target.
    pub append: Option<Append>,
}

/// Where a function is, for the context of an error.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// Zero outside any statement.
    pub line: u32,
    /// Such as "at assignment".
    pub activity: &'static str,
}

pub(crate) struct Interpreter<'a, 'r> {
    pub host: &'a mut dyn Spi,
    pub definition: &'a Definition,
    pub state: &'a mut FunctionState,
    pub may_commit: bool,
    pub receive: Receiver<'r>,
    pub row_count: u64,
    /// The errors that handlers are running for, innermost last.
    pub caught: Vec<Error>,
    pub position: Position,
    /// The value of the RETURN that is ending the function.
    pub returned: Option<Value>,
}

impl<'a, 'r> Interpreter<'a, 'r> {
    pub fn new(
        host: &'a mut dyn Spi,
        definition: &'a Definition,
        state: &'a mut FunctionState,
        may_commit: bool,
        receive: Receiver<'r>,
    ) -> Self {
        Interpreter {
            host,
            definition,
            state,
            may_commit,
            receive,
            row_count: 0,
            caught: Vec::new(),
            position: Position::default(),
            returned: None,
        }
    }

    /// Runs the function. The arguments must be in their slots.
    pub fn run(mut self) -> Result<()> {
        let outcome = self.run_body();
        self.state.values.variables_mut().fill_with(Value::default);
        outcome.map_err(|error| self.locate(error))
    }

    fn run_body(&mut self) -> Result<()> {
        let Definition { program, outputs, result, returns_set, .. } = self.definition;
        self.state.resolve_types(self.host, program)?;
        self.set_found(false);
        self.statements(std::slice::from_ref(&program.body))?;
        let value = match self.returned.take() {
            _ if *returns_set => return Ok(()),
            Some(value) => value,
            _ if !outputs.is_empty() || *result == Type::VOID => self.outputs()?,
            _ => {
                self.position.line = 0;
                bail!(S_R_E_FUNCTION_EXECUTED_NO_RETURN_STATEMENT, "control reached end of function without RETURN")
            }
        };
        (self.receive)(value, self.host)
    }

    pub fn caller(&self) -> CallFrame {
        CallFrame {
            signature: Arc::clone(&self.definition.signature),
            line: self.position.line,
            doing: self.position.activity,
        }
    }

    /// Adds this function's line of context, unless an error that is raised again has it.
    pub fn locate(&self, error: Error) -> Error {
        match (self.position.line, self.position.activity) {
            (0, "") | (_, crate::raise::RAISED_AGAIN) => error,
            (0, _) => error.context(format!("PL/pgSQL function {}", self.definition.signature)),
            _ => error.context(self.caller().to_string()),
        }
    }

    pub fn set_found(&mut self, found: bool) {
        self.state.values[self.definition.found] = found.into();
    }

    /// Whether a snippet was prepared for the types that its variables have now.
    #[inline]
    fn fits(&self, known: &PreparedSnippet, snippet: &tree::Snippet) -> bool {
        for (variable, name) in known.nested.variables.list.iter().zip(&snippet.names) {
            if !Type::is_same(variable.ty, self.type_of(name.slot)) {
                return false;
            }
        }
        true
    }

    /// Lends `work` a snippet with the values that its variables have now. Its plan is for their present types.
    fn with_snippet<T>(
        &mut self,
        sql: tree::SnippetId,
        work: impl FnOnce(&mut Self, &mut PreparedSnippet) -> Result<T>,
    ) -> Result<T> {
        self.follow_layouts()?;
        let (definition, snippet) = (self.definition, &self.definition.program.snippets[sql]);
        let known = self.state.statements[sql].as_deref().is_some_and(|known| self.fits(known, snippet));
        if !known {
            self.state.statements[sql] = None;
        }
        let mut statement = self.state.statements[sql].take().unwrap_or_else(|| {
            let variable = |tree::VariableName { owner, name, slot }: &_| Variable {
                owner: owner.clone(),
                name: name.clone(),
                ty: self.type_of(*slot),
            };
            let list = snippet.names.iter().map(variable).collect();
            let transitions = definition.transitions.clone();
            let variables = Variables { list, transitions, on_conflict: Some(definition.on_conflict) };
            let nested = NestedStatement {
                is_read_only: definition.is_read_only,
                is_for_cursor: snippet.is_for_cursor,
                targets: (0..snippet.names.len())
                    .filter(|&at| Some(snippet.names[at].slot) == snippet.target)
                    .collect(),
                ..NestedStatement::new(&snippet.text, variables.into())
            };
            Box::new(PreparedSnippet { nested, values: Vec::new() })
        });
        debug_assert!(statement.values.is_empty(), "a snippet keeps no values between its runs");
        statement.values.extend(snippet.names.iter().map(|name| self.state.values[name.slot].clone()));
        let outcome = work(self, &mut statement);
        statement.values.clear();
        self.state.statements[sql] = Some(statement);
        outcome
    }

    /// Lends `work` the statement of a source.
    pub fn with_source<T>(
        &mut self,
        source: &Source,
        work: impl FnOnce(&mut Self, &mut PreparedSnippet) -> Result<T>,
    ) -> Result<T> {
        match source {
            Source::Static(sql) => self.with_snippet(*sql, work),
            Source::Dynamic { text, using } => self.with_dynamic(*text, using, work),
        }
    }

    pub fn prepare<'s>(&mut self, statement: &'s mut PreparedSnippet) -> Result<&'s mut Description> {
        self.host.prepare_nested(&mut statement.nested)
    }

    /// Runs what has just been prepared.
    pub fn execute(
        &mut self,
        statement: &mut PreparedSnippet,
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<u64> {
        let caller = self.caller();
        self.host.callers().push(caller);
        let outcome = self.host.run_nested(&mut statement.nested, &statement.values, sink, max_rows);
        self.host.callers().pop();
        outcome
    }

    /// Like [`execute`](Self::execute), for a statement and not an expression.
    pub fn perform(
        &mut self,
        statement: &mut PreparedSnippet,
        sink: &mut dyn Sink,
        max_rows: Option<u64>,
    ) -> Result<u64> {
        self.execute(statement, sink, max_rows)
            .map_err(|error| error.context(format!("SQL statement \"{}\"", statement.nested.text)))
    }

    /// The value of an expression, and its type.
    pub fn evaluate(&mut self, sql: tree::SnippetId) -> Result<(Value, Type)> {
        let (value, Yield { ty, append }) = self.evaluate_piece(sql)?;
        debug_assert!(append.is_none(), "only the value of an assignment is split");
        Ok((value, ty))
    }

    #[inline(never)]
    pub fn evaluate_as_query(&mut self, sql: tree::SnippetId) -> Result<(Value, Yield)> {
        self.with_snippet(sql, |interpreter, statement| {
            let outline = interpreter.prepare(statement)?;
            let yields = match outline.columns.as_deref() {
                Some(&[(_, ty)]) => Yield { ty, append: outline.append },
                Some(columns) => bail!(SYNTAX_ERROR, "query returned {} columns", columns.len()),
                None => bail!(WRONG_OBJECT_TYPE, "query did not return data"),
            };
            if interpreter.compile_formula(sql, statement, yields)? {
                return Ok((interpreter.compute_formula(sql)?, yields));
            }
            let mut rows = Vec::<Vec<Value>>::new();
            if interpreter.execute(statement, &mut rows, Some(2))? > 1 {
                bail!(CARDINALITY_VIOLATION, "query returned more than one row");
            }
            Ok((rows.pop().and_then(|mut row| row.pop()).unwrap_or_default(), yields))
        })
    }

    #[inline(never)]
    pub fn evaluate_as(&mut self, sql: tree::SnippetId, to: Type) -> Result<Value> {
        let (value, from) = self.evaluate(sql)?;
        self.convert(value, from, to)
    }

    /// The value of an expression as text, or `None` for NULL.
    pub fn text(&mut self, sql: tree::SnippetId) -> Result<Option<String>> {
        let (value, ty) = self.evaluate(sql)?;
        (!value.is_null()).then(|| ty.def().to_text(&value, self.host)).transpose()
    }

    /// The value of an expression as an integer. `what` names it in the error for NULL.
    #[inline]
    pub fn integer(&mut self, sql: tree::SnippetId, what: &str) -> Result<i64> {
        match self.evaluate_integer(sql, Type::INT4)? {
            Some(number) => Ok(number),
            None => bail!(NULL_VALUE_NOT_ALLOWED, "{what} cannot be null"),
        }
    }
}
