//! The binder, which PostgreSQL calls parse analysis: turns a syntax tree into a typed statement. It resolves names and
//! overloads, adds casts, and infers the types of parameters.
//!
//! The rules and the errors are PostgreSQL's. A table is locked when its name is resolved, so what was bound stays true
//! until the transaction ends. Whatever parses and has no form in [`ir`] is refused with 0A000.
//!
//! ```text
//! names              scopes, and the look-up of columns, relations and types
//! typing             overload resolution, polymorphism, coercion and collation derivation
//! expr, query        expressions; SELECT and its clauses
//! write              INSERT, UPDATE, DELETE and MERGE, with their defaults, checks and hooks
//! security           privileges and row-level security
//! stored             the SQL that the catalog keeps: views, defaults, checks, index keys and routines
//! inline             the bodies of SQL functions in place of their calls
//! source_form        what the deparser needs to know of how a definition was written
//! auto_parameterize  literals to parameters, so that similar texts share a plan
//! ```

mod auto_parameterize;
mod expr;
mod inline;
mod names;
mod query;
mod security;
mod source_form;
mod stored;
mod typing;
mod write;

use std::sync::Arc;

pub use auto_parameterize::AutoParameters;
use base::{Error, Oid, Result, error};
use catalog::{Table, TransactionAccess};
pub use expr::calls::{MAX_ARGUMENTS, exact_function};
pub use expr::volatility::volatility;
use functions::CastContext;
pub use inline::inline_index_terms;
use ir::{Command, Expr, ExprKind, OutputColumn};
use names::clause::Clause;
use names::scope::Level;
pub use names::scope::is_system_column;
pub use names::variables::{Variable, VariableConflict, Variables, missing_field_error};
pub use names::{
    existing_schema, find_named, missing_relation, named_schema, open_relation, open_table, resolve_type, schemas_for,
    search_path, type_named,
};
pub use query::view::{bind_definition, bind_refresh, column_origins, stored_query};
pub use security::row_security::{bind_policy, stored_policy};
pub use stored::LookupMode;
pub use stored::domain::{bind_domain_check, stored_domain_check};
pub use stored::routine::{
    Callee, ParameterizedExpr, bind_argument_default, bind_conversion, bind_formula, bind_nested, bind_result,
    bind_trusted, resolve_polymorphic, result_mismatch, stored_argument, stored_formula, stored_statement, take_callee,
};
pub use stored::table::{
    NewValue, RowValue, bind_column_default, bind_rewrite, bind_row_values, collated_column, index_terms,
    is_null_default, stored_condition, stored_default, stored_generation, stored_key, stored_predicate,
    stored_statistics_key,
};
use syntax::{Fingerprint, ast};
use types::{Type, oid};
pub use typing::coerce::bind_cast;
pub use typing::collate::{collate_type, find_collation};
pub use write::current_of::add_row_ids;
pub use write::generated::virtual_columns;
pub use write::hierarchy::{bind_partition_bound_value, bind_routed_write, stored_partition_key};
pub use write::hooks::{TransitionTable, bind_trigger_condition, stored_trigger_condition, trigger_fires};
pub use write::updatable_view::{check_view_options, updatable_columns};

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// The session, as the binder needs it.
pub trait Host: TransactionAccess {
    fn lookup_mode(&mut self) -> &mut LookupMode;

    /// Folds the constant parts of an expression, as the planner would.
    fn fold(&mut self, expr: &mut Expr) -> Result<()>;
    /// What runs a routine.
    fn body_of(&mut self, routine: &catalog::Routine) -> functions::Body;
}

#[derive(Clone, Copy, Debug)]
pub enum Parameters<'a> {
    /// `$1` is an error, as in the simple protocol.
    None,
    /// The types of the first few. Any others, and those given as zero, are inferred.
    Declared(&'a [Oid]),
}

/// Binds a query, INSERT, UPDATE, DELETE or MERGE.
pub fn bind(host: &mut dyn Host, statement: &ast::Statement, parameters: Parameters) -> Result<ir::Statement> {
    until_tables_stay(host, |host| bind_once(host, statement, parameters))
}

/// Binds again if a table was altered after its name was looked up, which a lock for reading allows.
fn until_tables_stay<T>(host: &mut dyn Host, mut bind: impl FnMut(&mut dyn Host) -> Result<T>) -> Result<T> {
    loop {
        let mark = host.catalog_txn().0.read_mark();
        let bound = bind(host);
        // A cancel request, a time-out or a deadlock is reported only once.
        let is_final = bound.as_ref().is_err_and(|error| !error.code.as_str().starts_with("42"));
        if is_final || host.catalog_txn().0.read_mark() == mark {
            return bound;
        }
    }
}

fn bind_once(host: &mut dyn Host, statement: &ast::Statement, parameters: Parameters) -> Result<ir::Statement> {
    let mut binder = Binder::new(host);
    if let Parameters::Declared(declared) = parameters {
        let catalog = binder.host.catalog();
        let declare = |&oid: &Oid| match catalog.type_of(if oid == Oid(0) { oid::UNKNOWN } else { oid }) {
            Some(ty) => Ok(Parameter { ty, first_use: None }),
            None => Err(error!(UNDEFINED_OBJECT, "type with OID {oid} does not exist")),
        };
        binder.parameters = Some(declared.iter().map(declare).collect::<Result<_>>()?);
    }
    let (mut command, output) = binder.statement(statement)?;
    let parameters = binder.settle_parameters(&mut command)?;
    binder.inline_functions(&mut command)?;
    Ok(binder.into_statement(command, parameters, output))
}

/// Binds the one statement of `text` with parameters in place of its literals, so that its plan serves every text of
/// the same `shape`. An error here may not be the one that [`bind`] gives.
pub fn bind_auto_parameterized(
    host: &mut dyn Host,
    statement: &ast::Statement,
    text: &str,
    shape: &Fingerprint,
) -> Result<(ir::Statement, AutoParameters)> {
    until_tables_stay(host, |host| {
        let mut binder = Binder::new(host);
        binder.parameterizer = auto_parameterize::Parameterizer::new(shape);
        let (mut command, output) = binder.statement(statement)?;
        binder.inline_functions(&mut command)?;
        let (lifted, parameters) = std::mem::take(&mut binder.parameterizer).finish(&mut command, text, shape)?;
        Ok((binder.into_statement(command, parameters, output), lifted))
    })
}

/// Binds an argument of EXECUTE, for the parameter at `position` from zero.
pub fn bind_argument(host: &mut dyn Host, argument: &ast::Expr, ty: Type, position: usize) -> Result<Expr> {
    let mut binder = Binder::new(host);
    let value = binder.in_level(|binder| binder.operand_in(Clause::ExecuteParameter, argument))?;
    binder.coerce_or(value, ty, CastContext::Assignment, |from| {
        let number = position + 1;
        error!(DATATYPE_MISMATCH, "parameter ${number} of type {from} cannot be coerced to the expected type {ty}")
            .hint(typing::coerce::REWRITE_HINT)
    })
}

/// An INSERT whose caller supplies these columns of each row, already fitted to their types.
pub fn bind_load(host: &mut dyn Host, table: Arc<Table>, supplied: &[usize]) -> Result<ir::Statement> {
    let mut binder = Binder::new(host);
    let command = binder.load(table, supplied)?;
    Ok(binder.into_statement(command, Vec::new(), Vec::new()))
}

/// A DELETE of all the rows of a materialized view.
pub fn bind_delete_all(host: &mut dyn Host, table: Arc<Table>) -> Result<ir::Statement> {
    let mut binder = Binder::new(host);
    let command = binder.clear(table)?;
    Ok(ir::Statement { permission_error: None, ..binder.into_statement(command, Vec::new(), Vec::new()) })
}

struct Binder<'h> {
    host: &'h mut dyn Host,
    columns: ir::Columns,
    /// The queries that enclose what is being bound, outermost first.
    levels: Vec<Level>,
    /// The parameters `$1`, `$2` and so on. `None` if the statement can have none.
    parameters: Option<Vec<Parameter>>,
    parameterizer: auto_parameterize::Parameterizer,
    /// How many CTEs have been numbered.
    cte_count: usize,
    /// The views that have been expanded.
    views: Vec<Oid>,
    /// The views that are being expanded, outermost first. One that comes up again is recursive.
    open_views: Vec<Oid>,
    /// Whether the tree is for the deparser and not for running. See [`source_form`].
    is_for_deparser: bool,
    /// The variables in sight, in the body of a routine.
    variables: Option<Variables>,
    /// Whether any name has meant a routine of a user.
    may_call_routines: bool,
    /// In a CALL, where the name of the procedure is.
    procedure_at: Option<u32>,
    /// Whether the text is of our own making.
    is_trusted: bool,
    /// The role whose privileges count: the session's, or within a view its owner.
    role: Oid,
    relation_reads: Vec<security::privileges::RelationRead>,
    /// The tables whose policies are being bound.
    open_policies: Vec<Oid>,
    /// Whether a definition is being checked and recorded for the catalog, and not bound to be run.
    is_recording: bool,
    /// While recording, the columns of functions in FROM that are attributes of a named row type.
    function_fields: Vec<(ir::ColumnId, catalog::Address)>,
    /// The first missing privilege, or other reason why the plan must refuse to run.
    denial: Option<Error>,
}

#[derive(Clone, Copy)]
struct Parameter {
    /// `unknown` until a use decides.
    ty: Type,
    first_use: Option<u32>,
}

/// An expression, with where it starts in the text.
#[derive(Clone)]
struct Operand {
    expr: Expr,
    offset: u32,
}

impl Operand {
    fn ty(&self) -> Type {
        self.expr.ty
    }

    fn is_unknown(&self) -> bool {
        self.expr.ty.oid == oid::UNKNOWN
    }

    fn is_collated_literal(&self) -> bool {
        self.expr.as_collate().is_some_and(|(value, _)| value.notation == ir::source_form::Notation::Untyped)
    }

    /// The type that counts when an overload or a common type is chosen.
    fn ty_to_resolve(&self) -> Type {
        if self.is_collated_literal() { Type::UNKNOWN } else { self.expr.ty }
    }
}

impl<'h> Binder<'h> {
    fn new(host: &'h mut dyn Host) -> Self {
        let is_for_deparser = matches!(host.lookup_mode(), LookupMode::Deparsing);
        Binder {
            is_trusted: matches!(host.lookup_mode(), LookupMode::Trusted),
            role: host.role(),
            relation_reads: Vec::new(),
            open_policies: Vec::new(),
            is_recording: false,
            function_fields: Vec::new(),
            denial: None,
            host,
            is_for_deparser,
            columns: Default::default(),
            levels: Vec::new(),
            parameters: None,
            parameterizer: Default::default(),
            cte_count: 0,
            views: Vec::new(),
            open_views: Vec::new(),
            variables: None,
            may_call_routines: false,
            procedure_at: None,
        }
    }

    /// Binds more of a statement that has been bound already, and has these columns.
    fn continuing<T>(host: &'h mut dyn Host, columns: &mut ir::Columns, bind: impl FnOnce(&mut Self) -> T) -> T {
        let mut binder = Binder { columns: std::mem::take(columns), ..Binder::new(host) };
        let bound = bind(&mut binder);
        *columns = binder.columns;
        bound
    }

    fn into_statement(
        self,
        command: ir::Command,
        parameters: Vec<Type>,
        output: Vec<ir::OutputColumn>,
    ) -> ir::Statement {
        ir::Statement {
            command,
            columns: self.columns,
            parameters,
            output,
            views: self.views,
            permission_error: self.denial,
            is_for_cursor: false,
        }
    }

    fn statement(&mut self, statement: &ast::Statement) -> Result<(Command, Vec<OutputColumn>)> {
        match statement {
            ast::Statement::Query(query) => {
                self.query(query).map(|bound| (Command::Select(Box::new(bound.query)), bound.output))
            }
            ast::Statement::Insert(_)
            | ast::Statement::Update(_)
            | ast::Statement::Delete(_)
            | ast::Statement::Merge(_)
                if self.is_for_deparser =>
            {
                self.in_level(|binder| binder.written_write(statement))
            }
            ast::Statement::Insert(insert) => self.in_level(|binder| binder.insert(insert)),
            ast::Statement::Update(update) => self.in_level(|binder| binder.update(update)),
            ast::Statement::Delete(delete) => self.in_level(|binder| binder.delete(delete)),
            ast::Statement::Merge(merge) => self.in_level(|binder| binder.merge(merge)),
            ast::Statement::Call(
                select @ ast::Statement::Query(ast::Query { body: ast::QueryBody::Select(call), .. }),
            ) => {
                self.procedure_at = Some(call.targets[0].expr.offset);
                self.statement(select)
            }
            _ => Err(Error::internal("this statement has no plan")),
        }
    }

    fn parameter(&mut self, number: u32, offset: u32) -> Result<Expr> {
        let index = (number as usize).wrapping_sub(1);
        if let Some(variable) = self.variables.as_ref().and_then(|variables| variables.by_number(number)) {
            return Ok(variable);
        }
        let (Some(parameters), ..MAX_PARAMETERS) = (&mut self.parameters, index) else {
            return Err(error!(UNDEFINED_PARAMETER, "there is no parameter ${number}").at(offset));
        };
        if index >= parameters.len() {
            parameters.resize(index + 1, Parameter { ty: Type::UNKNOWN, first_use: None });
        }
        parameters[index].first_use.get_or_insert(offset);
        Ok(Expr::new(ExprKind::Param(index), parameters[index].ty))
    }

    /// Every parameter must have a type by now, and every use must have that type.
    fn settle_parameters(&self, command: &mut Command) -> Result<Vec<Type>> {
        let Some(parameters @ [_, ..]) = self.parameters.as_deref() else { return Ok(Vec::new()) };
        let undecided = |index: usize| format!("could not determine data type of parameter ${}", index + 1);
        command.for_each_expr_mut(&mut |expr| {
            expr.walk(&mut |expr| match expr.kind {
                ExprKind::Param(index) if expr.ty.oid != parameters[index].ty.oid => {
                    Err(error!(AMBIGUOUS_PARAMETER, "{}", undecided(index))
                        .at(parameters[index].first_use.unwrap_or(0)))
                }
                _ => Ok(()),
            })
        })?;
        match parameters.iter().position(|parameter| parameter.ty == Type::UNKNOWN) {
            Some(index) => Err(error!(INDETERMINATE_DATATYPE, "{}", undecided(index))),
            None => Ok(parameters.iter().map(|parameter| parameter.ty).collect()),
        }
    }
}

fn unsupported<T>(what: &str, offset: u32) -> Result<T> {
    Err(Error::unsupported(what).at(offset))
}
