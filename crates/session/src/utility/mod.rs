//! Starts a statement of any kind, and runs those that concern only the session.

pub mod cursors;
pub mod explain;

use std::sync::Arc;

use base::{Error, Result, bail, error};
use binder::Parameters;
use syntax::ast::{self, Discard, Set};
use types::{Env, Value};

use crate::context::Context;
use crate::plans::{PlanHandle, PlanKey};
use crate::protocol::client::{Columns, text_columns};
use crate::protocol::outcome::StartedStatement;
use crate::protocol::statement::{PreparedKind, PreparedStatement};
use crate::{Client, Completion, Session};
use catalog::{CatalogAccess, TransactionAccess};
use settings::{SessionSettings, unrecognized};

const SHOW_ALL_COLUMNS: &[&str] = &["name", "setting", "description"];

impl Session {
    /// `source` is all the text that it came in.
    pub(crate) fn start(
        &mut self,
        statement: &ast::Statement,
        source: &str,
        client: &mut dyn Client,
    ) -> Result<StartedStatement> {
        self.offer_portal(statement)?;
        let cx = &mut self.cx;
        let tag = match *statement {
            ast::Statement::Call(_) => return self.call(statement, Parameters::None, &[]),
            ast::Statement::Do { body, language } => {
                let may_commit = self.may_commit();
                self.cx.run_block(body, language, may_commit).map(|()| "DO")?
            }
            ast::Statement::Copy(copy) => {
                cx.wait_if_deferrable()?;
                cx.output_needs_durability = true;
                cx.wait_until_durable();
                let rows = commands::copy(cx, copy, &mut Channel(client))?;
                return Ok(StartedStatement::Done(Completion::Count("COPY", rows)));
            }
            ast::Statement::Transaction(control) => self.control(control)?,
            ast::Statement::Prepare { body: ast::Parsed { statement: ast::Statement::Command(_), .. }, .. } => {
                return Err(Error::unsupported("PREPARE of SELECT INTO"));
            }
            ast::Statement::Prepare { name, types, body } => {
                let types = types.iter().map(|ty| Ok(binder::resolve_type(cx, ty)?.oid)).collect::<Result<Vec<_>>>()?;
                let (statement, _) = self.find_or_prepare(body.text, &types).map_err(|mut error| {
                    error.offset = error.offset.map(|offset| offset + body.offset);
                    error
                })?;
                self.cx.take_first_snapshot()?;
                self.name_statement(name, statement, Some(source)).map(|()| "PREPARE")?
            }
            ast::Statement::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.close_statement(name);
                "DEALLOCATE"
            }
            ast::Statement::Deallocate(None) => {
                self.cx.named.clear();
                "DEALLOCATE ALL"
            }
            ast::Statement::Discard(what) => self.discard(what)?,
            _ => return cx.start(statement, source),
        };
        Ok(StartedStatement::Done(Completion::Tag(tag)))
    }

    /// Whether a procedure that starts now may end the transaction.
    fn may_commit(&self) -> bool {
        self.cx.transaction.is_single() && self.portals.is_empty()
    }

    pub(crate) fn call(
        &mut self,
        statement: &ast::Statement,
        parameters: Parameters,
        values: &[Value],
    ) -> Result<StartedStatement> {
        let mut bound = binder::bind(&mut self.cx, statement, parameters)?;
        let (callee, may_commit) = (binder::take_callee(&mut bound)?, self.may_commit());
        let mut handle = self.cx.plan_unshared(bound)?;
        let outputs = self.cx.run_call(&mut handle, &callee, values, may_commit)?;
        Ok(match call_columns(&callee).zip(outputs) {
            Some((columns, row)) => StartedStatement::Listed { columns, rows: vec![row].into_iter(), tag: "CALL" },
            None => StartedStatement::Done(Completion::Tag("CALL")),
        })
    }

    fn discard(&mut self, what: Discard) -> Result<&'static str> {
        match what {
            Discard::All if self.cx.transaction.is_block() => {
                bail!(ACTIVE_SQL_TRANSACTION, "DISCARD ALL cannot run inside a transaction block");
            }
            Discard::All => {
                self.portals.close_since(0, &mut self.cx);
                self.cx.named.clear();
                self.cx.close_cursors(|_| true);
                self.cx.reset_settings();
                self.cx.set_setting("session_authorization", None, false)?;
                self.cx.txn.unlock_all_for_session();
                self.cx.notifier.unlisten(None);
                self.cx.sequences = Default::default();
                commands::drop_temporary(&mut self.cx, false).map(|()| "DISCARD ALL")
            }
            Discard::Plans => {
                self.parsed.clear();
                self.by_fingerprint.clear();
                Ok("DISCARD PLANS")
            }
            Discard::Sequences => {
                self.cx.sequences = Default::default();
                Ok("DISCARD SEQUENCES")
            }
            Discard::Temporary => commands::drop_temporary(&mut self.cx, false).map(|()| "DISCARD TEMP"),
        }
    }
}

pub(crate) fn call_columns(callee: &binder::Callee) -> Columns {
    callee.result.fields().map(|fields| fields.iter().map(|field| crate::Column::new(field.name, field.ty)).collect())
}

impl Context {
    /// Does work that cannot start again if a table that it reads is altered, so its locks must prevent that.
    fn keeping_definitions<T>(&mut self, work: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
        let before = self.txn.let_reads_keep_definitions(true);
        let outcome = work(self);
        self.txn.let_reads_keep_definitions(before);
        outcome
    }

    /// Starts a statement that needs no client, so that a function can run it too.
    pub fn start(&mut self, statement: &ast::Statement, source: &str) -> Result<StartedStatement> {
        match *statement {
            _ if statement.is_plannable() || matches!(statement, ast::Statement::Execute { .. }) => {
                let (mut handle, lender) = self.plan_statement(statement)?;
                handle.start(self, |cx| cx.plan_statement(statement).map(|(handle, _)| handle))?;
                Ok(StartedStatement::Running { handle, lender })
            }
            ast::Statement::Show(name) => self.show(name),
            ast::Statement::Explain { options, statement } => self.explain(options, statement),
            ast::Statement::Fetch { cursor, motion, returns_rows: true } => {
                let (columns, binary) =
                    self.cursors.get(cursor).map(|it| (Arc::clone(&it.columns), it.binary.clone()))?;
                Ok(StartedStatement::Fetching { cursor: cursor.into(), motion, columns, binary })
            }
            _ => self.utility(statement, source).map(StartedStatement::Done),
        }
    }

    /// What a statement without a plan will return.
    pub fn utility_columns(&self, statement: &ast::Statement) -> Result<Columns> {
        Ok(match *statement {
            ast::Statement::Show(None) => Some(text_columns(SHOW_ALL_COLUMNS)),
            ast::Statement::Show(Some(name)) => {
                Some(text_columns(&[self.settings.show(name).ok_or_else(|| unrecognized(name))?.0]))
            }
            ast::Statement::Explain { options, .. } => explain::columns(options)?,
            ast::Statement::Fetch { cursor, returns_rows: true, .. } => {
                Some(Arc::clone(&self.cursors.get(cursor)?.columns))
            }
            ast::Statement::Execute { name, .. } => self.prepared(name)?.columns.clone(),
            _ => None,
        })
    }

    fn show(&self, name: Option<&str>) -> Result<StartedStatement> {
        let (columns, rows): (_, Vec<Vec<Value>>) = match name {
            None => {
                (text_columns(SHOW_ALL_COLUMNS), self.settings.all(self.reads_all_settings()).map(Vec::from).collect())
            }
            Some(name) => {
                self.check_setting_visible(name)?;
                let (name, value) = self.settings.show(name).ok_or_else(|| unrecognized(name))?;
                (text_columns(&[name]), vec![vec![value.into()]])
            }
        };
        Ok(StartedStatement::Listed { columns, rows: rows.into_iter(), tag: "SHOW" })
    }

    fn utility(&mut self, statement: &ast::Statement, source: &str) -> Result<Completion> {
        match statement {
            ast::Statement::Close(_) => self.require_unrestricted("execute CLOSE")?,
            ast::Statement::Listen(_) => self.require_unrestricted("execute LISTEN")?,
            ast::Statement::Unlisten(_) => self.require_unrestricted("execute UNLISTEN")?,
            _ => {}
        }
        Ok(Completion::Tag(match *statement {
            ast::Statement::Command(command) => {
                if !matches!(command, ast::Command::Lock { .. } | ast::Command::Checkpoint) {
                    self.join_serializable_order()?;
                }
                match self.keeping_definitions(|cx| commands::run(cx, command))? {
                    Some(rows) => return Ok(Completion::Count("SELECT", rows)),
                    None => command.tag(),
                }
            }
            ast::Statement::Set(set @ Set::Constraints { .. }) => self.set(set).map(|()| "SET CONSTRAINTS")?,
            ast::Statement::Set(set) => self.set(set).map(|()| "SET")?,
            ast::Statement::Reset(Some(name)) => self.set_setting(name, None, false).map(|()| "RESET")?,
            ast::Statement::Reset(None) => {
                self.reset_settings();
                "RESET"
            }
            ast::Statement::Declare(declare) => {
                self.declare(declare, source, &[], Vec::new()).map(|()| "DECLARE CURSOR")?
            }
            ast::Statement::Fetch { cursor, motion, .. } => {
                return Ok(Completion::Count("MOVE", self.move_cursor(cursor, motion)?));
            }
            ast::Statement::Close(Some(name)) => self.close_cursor(name).map(|()| "CLOSE CURSOR")?,
            ast::Statement::Close(None) => {
                self.close_cursors(|cursor| !cursor.is_pinned);
                "CLOSE CURSOR ALL"
            }
            ast::Statement::Listen(channel) => {
                self.notifier.listen(channel);
                "LISTEN"
            }
            ast::Statement::Unlisten(channel) => {
                self.notifier.unlisten(channel);
                "UNLISTEN"
            }
            ast::Statement::Notify { channel, payload } => self.notifier.notify(channel, payload).map(|()| "NOTIFY")?,
            ast::Statement::AlterSystem(change) => self.alter_system(change).map(|()| "ALTER SYSTEM")?,
            ast::Statement::Unsupported(what) => return Err(Error::unsupported(what)),
            _ => return Err(Error::unsupported("this statement in a function")),
        }))
    }

    /// Plans a query, a write or an EXECUTE, and gives the handle its arguments. Also returns any statement that lent it.
    pub fn plan_statement(
        &mut self,
        statement: &ast::Statement,
    ) -> Result<(Box<PlanHandle>, Option<Arc<PreparedStatement>>)> {
        let ast::Statement::Execute { name, args } = *statement else {
            let (variables, arguments) = self.stack.variables.clone().unzip();
            let bind = |cx: &mut Context| match &variables {
                Some(variables) => binder::bind_nested(cx, statement, None, variables),
                None => binder::bind(cx, statement, Parameters::None),
            };
            let mut handle = self.find_or_make_plan(PlanKey::None, |cx| Ok((bind(cx)?, None)))?;
            handle.state()?.1.arguments = arguments.unwrap_or_default();
            return Ok((handle, None));
        };
        let prepared = self.prepared(name)?.clone();
        let (given, wanted) = (args.len(), prepared.parameters.len());
        if !matches!(prepared.kind, PreparedKind::Planned) {
            return Err(Error::unsupported("EXECUTE of a utility statement"));
        } else if given != wanted {
            return Err(error!(SYNTAX_ERROR, "wrong number of parameters for prepared statement \"{name}\"")
                .detail(format!("Expected {wanted} parameters but got {given}.")));
        }
        // Waiting for the plan's locks may bring newer types for the arguments, so that comes first.
        let mut handle = match prepared.handle(self) {
            Ok(handle) => handle,
            Err(error) => {
                // As in Bind, a fault in an argument is reported before one in the statement's constants.
                self.evaluate_arguments(args, &prepared.parameter_types(self)?)?;
                return Err(error.without_offset());
            }
        };
        let version = self.catalog.version();
        let arguments = self.evaluate_arguments(args, &handle.planned.plan.parameters)?;
        if self.catalog.version() != version {
            handle = prepared.handle(self).map_err(Error::without_offset)?;
        }
        handle.state()?.1.arguments = arguments;
        Ok((handle, Some(prepared)))
    }

    fn evaluate_arguments(&mut self, arguments: &[ast::Expr], types: &[types::Type]) -> Result<Vec<types::Value>> {
        let evaluate =
            |(position, (argument, &ty))| expr::evaluate(&binder::bind_argument(self, argument, ty, position)?, self);
        arguments.iter().zip(types).enumerate().map(evaluate).collect()
    }

    fn set(&mut self, set: Set) -> Result<()> {
        match set {
            Set::Setting { name, values, local } => {
                if local {
                    self.warn_unless_in_block("SET LOCAL");
                }
                self.set_setting(name, SessionSettings::flatten(name, values)?.as_deref(), local)
            }
            Set::FromCurrent { name, local } => {
                let value = self.setting(name).ok_or_else(|| unrecognized(name))?;
                self.set_setting(name, Some(&value), local)
            }
            Set::Transaction(modes) => {
                self.warn_unless_in_block("SET TRANSACTION");
                self.set_modes(modes, false)
            }
            Set::SessionCharacteristics(modes) => self.set_modes(modes, true),
            Set::TransactionSnapshot(name) => self.import_snapshot(name),
            Set::Constraints { names, deferred } => {
                self.warn_unless_in_block("SET CONSTRAINTS");
                triggers::set_constraints(self, names, deferred)
            }
        }
    }

    fn alter_system(&mut self, change: ast::SettingChange) -> Result<()> {
        if self.is_in_transaction_block() {
            bail!(ACTIVE_SQL_TRANSACTION, "ALTER SYSTEM cannot run inside a transaction block");
        }
        self.require_superuser("run ALTER SYSTEM")?;
        if !self.settings.current.is_on(crate::Setting::AllowAlterSystem) {
            bail!(FEATURE_NOT_SUPPORTED, "ALTER SYSTEM is not allowed in this environment");
        }
        let (name, value) = match change {
            ast::SettingChange::Set(name, values) => (Some(name), SessionSettings::flatten(name, values)?),
            ast::SettingChange::FromCurrent(name) => (Some(name), self.setting(name)),
            ast::SettingChange::ResetAll => (None, None),
        };
        let (_alone, sources) = (self.slot.cluster.first_settings.lock(), &self.slot.cluster.sources);
        runtime::blocking(|| sources.alter(name, value.as_deref()))
    }

    fn reset_settings(&mut self) {
        self.settings.reset_all();
        self.apply_settings();
    }
}

/// The client, as COPY sees it. The durability gate has been passed before it starts.
struct Channel<'a>(&'a mut dyn Client);

impl commands::CopyChannel for Channel<'_> {
    fn begin_in(&mut self, binary: bool, columns: usize) -> Result<()> {
        self.0.begin_copy(true, binary, columns);
        self.0.flush()
    }

    fn read(&mut self) -> Result<Option<&[u8]>> {
        self.0.read_copy_data()
    }

    fn begin_out(&mut self, binary: bool, columns: usize) -> Result<()> {
        self.0.begin_copy(false, binary, columns);
        Ok(())
    }

    fn write(&mut self, data: &[u8], host: &mut dyn executor::Host) -> Result<()> {
        self.0.write_copy_data(Some(data));
        crate::protocol::client::flush_if_full(self.0, host)
    }

    fn end_out(&mut self) -> Result<()> {
        self.0.write_copy_data(None);
        Ok(())
    }
}
