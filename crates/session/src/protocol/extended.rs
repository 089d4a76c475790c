//! The messages of the extended query protocol, and the portals that hold a statement between them.
//!
//! Parse makes a prepared statement. Bind makes a portal of it and its arguments, and Execute runs the portal, perhaps a few
//! rows at a time. Sync commits, unless a transaction block is open.

use std::sync::Arc;

use base::{Error, Oid, Result, bail, error};
use foldhash::HashMap;
use syntax::Arena;
use types::{TypeDef, Value};

use crate::context::Context;
use crate::plans::{ExecutionState, PlanHandle};
use crate::protocol::outcome::{Fetch, StartedStatement};
use crate::protocol::statement::{PreparedKind, PreparedStatement, inner_query, reparse, require_same_types};
use crate::{Client, Column, Completion, Session, locate};

#[derive(Default)]
pub(crate) struct Portals {
    /// Kept when it is closed, for the next Bind.
    unnamed: Option<Box<Portal>>,
    named: HashMap<Box<str>, Box<Portal>>,
    opened: u64,
    /// Counts the ends of transactions.
    sweeps: u64,
}

#[derive(Default)]
struct Portal {
    /// `None` while it is closed.
    statement: Option<Arc<PreparedStatement>>,
    stage: PortalState,
    /// Which columns are wanted in binary form.
    binary: Vec<bool>,
    serial: u64,
    /// The arguments of a utility statement.
    arguments: Vec<Value>,
}

#[derive(Default)]
enum PortalState {
    /// A utility statement that has not run.
    #[default]
    Waiting,
    /// A write, which takes its snapshot only when it runs.
    Bound(Box<PlanHandle>),
    Started(StartedStatement),
    /// With what a further Execute is told, if it is allowed.
    Finished(Option<Completion>),
}

impl Portal {
    /// Releases what the statement holds.
    #[inline]
    fn finish(&mut self, next: PortalState, cx: &mut Context) {
        match (std::mem::replace(&mut self.stage, next), &self.statement) {
            (PortalState::Bound(handle), Some(statement)) => statement.keep(handle),
            (PortalState::Started(StartedStatement::Running { mut handle, lender: None }), Some(statement)) => {
                handle.finish(cx);
                statement.keep(handle);
            }
            (PortalState::Started(outcome), _) => outcome.close(cx),
            _ => {}
        }
    }

    #[inline]
    fn close(&mut self, cx: &mut Context) {
        if self.statement.is_some() {
            self.finish(PortalState::Waiting, cx);
            self.statement = None;
        }
    }
}

impl Portals {
    pub fn mark(&self) -> u64 {
        self.opened + 1
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.unnamed.as_ref().is_none_or(|portal| portal.statement.is_none())
    }

    /// Closes the portals that were opened since a mark, or with zero all.
    #[inline]
    pub fn close_since(&mut self, mark: u64, cx: &mut Context) {
        self.sweeps += u64::from(mark == 0);
        if let Some(portal) = self.unnamed.as_mut().filter(|portal| portal.serial >= mark) {
            portal.close(cx);
        }
        if !self.named.is_empty() {
            for (_, mut portal) in self.named.extract_if(|_, portal| portal.serial >= mark) {
                portal.close(cx);
            }
        }
    }

    #[inline]
    fn get(&self, name: &str) -> Result<(&Portal, &PreparedStatement)> {
        let portal = if name.is_empty() { self.unnamed.as_deref() } else { self.named.get(name).map(Box::as_ref) };
        let open = portal.and_then(|portal| Some((portal, portal.statement.as_deref()?)));
        open.ok_or_else(|| error!(INVALID_CURSOR_NAME, "portal \"{name}\" does not exist"))
    }

    #[inline]
    fn take(&mut self, name: &str) -> Option<Box<Portal>> {
        if name.is_empty() { self.unnamed.take() } else { self.named.remove(name) }
    }

    #[inline]
    fn put(&mut self, name: &str, portal: Box<Portal>) {
        if name.is_empty() {
            self.unnamed = Some(portal);
        } else if portal.statement.is_some() {
            self.named.insert(name.into(), portal);
        }
    }
}

impl Session {
    /// A type of zero is inferred.
    pub fn prepare(&mut self, name: &str, text: &str, types: &[Oid]) -> Result<()> {
        if name.is_empty() {
            (self.unnamed, self.is_unnamed_undescribed) = (None, true);
        }
        self.draft = None;
        self.cx.begin_statement();
        if !name.is_empty() {
            self.cx.show_running(text);
        }
        let (statement, draft) = self.find_or_prepare(text, types).map_err(|error| locate(error, text))?;
        self.draft = draft.map(|draft| (statement.clone(), draft));
        self.name_statement(name, statement, None)
    }

    /// Each argument is its bytes, or `None` for NULL, and whether they are binary. `binary_results` has an item for
    /// each column, or one for all, or none for text.
    pub fn bind<'a>(
        &mut self,
        name: &str,
        statement_name: &str,
        arguments: impl ExactSizeIterator<Item = (Option<&'a [u8]>, bool)>,
        binary_results: impl Iterator<Item = bool>,
    ) -> Result<()> {
        let mut statement = self.statement(statement_name)?.clone();
        let cx = &mut self.cx;
        // A table may be altered between Parse and Bind. A client that has sent them together need not notice.
        let is_undescribed = statement_name.is_empty() && std::mem::take(&mut self.is_unnamed_undescribed);
        let may_change_columns = is_undescribed && cx.transaction.statement_is_open;
        // A draft serves only if nothing has run since its Parse.
        let draft = self.draft.take().filter(|(of, _)| Arc::ptr_eq(of, &statement) && cx.transaction.statement_is_open);
        cx.begin_statement();
        let (given, wanted) = (arguments.len(), statement.parameters.len());
        if given != wanted {
            bail!(
                PROTOCOL_VIOLATION,
                "bind message supplies {given} parameters, but prepared statement \"{statement_name}\" requires {wanted}"
            );
        }
        cx.show_running(&statement.text);
        statement.kind.admit(cx)?;
        if !name.is_empty() && (self.portals.named.contains_key(name) || cx.cursors.open.contains_key(name)) {
            bail!(DUPLICATE_CURSOR, "cursor \"{name}\" already exists");
        }
        let mut portal = self.portals.take(name).unwrap_or_default();
        portal.close(cx);
        expand_formats(binary_results, statement.columns.as_deref(), &mut portal.binary)?;
        if let PreparedKind::Planned = statement.kind {
            let mut has_new_columns = false;
            let mut plan_again = |cx: &mut Context| {
                has_new_columns = may_change_columns && portal.binary.windows(2).all(|pair| pair[0] == pair[1]);
                if has_new_columns { statement.plan_with_any_columns(cx) } else { statement.plan_again(cx) }
            };
            let handle = match draft {
                Some((_, draft)) if draft.mark == cx.catalog.read_mark() => cx.plan_draft(*draft),
                _ => statement.valid_spare(cx).transpose().unwrap_or_else(|| plan_again(cx)),
            };
            let mut handle = match handle {
                Ok(handle) => handle,
                Err(error) => {
                    // Planning computes constants. PostgreSQL reads the arguments before that, so their faults come first.
                    let types = statement.parameter_types(cx)?;
                    read_arguments(name, arguments, &types, cx, &mut vec![Value::Null; wanted])?;
                    return Err(locate(error, &statement.text));
                }
            };
            // The plan has today's definitions of the types, which may have been altered since the Parse.
            let (planned, ExecutionState { arguments: slots, .. }) = handle.state()?;
            slots.resize(wanted, Value::Null);
            read_arguments(name, arguments, &planned.plan.parameters, cx, slots)?;
            let only_reads = handle.planned.plan.kind == ir::StatementKind::Select && !handle.planned.plan.changes_rows;
            if only_reads {
                handle.start(cx, plan_again)?;
            }
            if has_new_columns {
                statement = Arc::new(statement.with_columns(handle.planned.columns.clone()));
                self.unnamed = Some(Arc::clone(&statement));
                let format = portal.binary.pop();
                expand_formats(format.into_iter(), statement.columns.as_deref(), &mut portal.binary)?;
            }
            portal.stage = match only_reads {
                true => PortalState::Started(StartedStatement::Running { handle, lender: None }),
                false => PortalState::Bound(handle),
            };
        } else if wanted > 0 {
            portal.arguments = vec![Value::Null; wanted];
            let types = statement.parameter_types(cx)?;
            read_arguments(name, arguments, &types, cx, &mut portal.arguments)?;
        }
        self.portals.opened += 1;
        portal.serial = self.portals.opened;
        portal.statement = Some(statement);
        self.portals.put(name, portal);
        Ok(())
    }

    /// The types of the parameters, and the columns if it returns rows.
    pub fn describe_statement(&mut self, name: &str) -> Result<(&[&'static TypeDef], Option<&[Column]>)> {
        self.is_unnamed_undescribed &= !name.is_empty();
        let statement = self.statement(name)?;
        Ok((&statement.parameters, self.columns_of(statement)?))
    }

    /// The columns if it returns rows, and which of them are binary.
    #[inline]
    pub fn describe_portal(&self, name: &str) -> Result<(Option<&[Column]>, &[bool])> {
        match self.portals.get(name) {
            Ok((portal, statement)) => Ok((self.columns_of(statement)?, &portal.binary)),
            Err(missing) => {
                self.cx.cursors.get(name).map(|it| (Some(&it.columns[..]), &it.binary[..])).map_err(|_| missing)
            }
        }
    }

    #[inline]
    fn columns_of<'a>(&self, statement: &'a PreparedStatement) -> Result<Option<&'a [Column]>> {
        statement.columns.as_deref().map(|columns| self.cx.transaction.require_healthy().map(|()| columns)).transpose()
    }

    pub fn execute(&mut self, name: &str, max_rows: Option<u64>, client: &mut dyn Client) -> Result<()> {
        match self.portals.get(name) {
            Ok((_, statement)) => {
                self.cx.log_statement(&statement.text);
                statement.kind.admit(&self.cx)?;
            }
            Err(_) if self.cx.cursors.open.contains_key(name) => return self.execute_cursor(name, max_rows, client),
            Err(missing) => return Err(missing),
        }
        self.cx.begin_statement();
        let mut portal = self.portals.take(name).expect("the portal was just found");
        let sweeps = self.portals.sweeps;
        let completion = self.run_portal(&mut portal, name, max_rows, client);
        if let (&Ok(done), Some(statement)) = (&completion, &portal.statement)
            && done != Completion::Suspended
        {
            self.cx.note_completed(&statement.text, &statement.counts, done);
        }
        match completion {
            // The statement may have ended the transaction while its portal was out of reach.
            _ if completion.is_err() || sweeps != self.portals.sweeps => portal.close(&mut self.cx),
            Ok(Completion::Suspended) => {}
            _ => {
                let returns_rows = portal.statement.as_ref().is_some_and(|statement| statement.columns.is_some());
                let again = match completion {
                    Ok(Completion::Count(words, _)) if returns_rows => Some(Completion::Count(words, 0)),
                    Ok(other) if returns_rows || other == Completion::Empty => Some(other),
                    _ => None,
                };
                portal.finish(PortalState::Finished(again), &mut self.cx);
            }
        }
        self.portals.put(name, portal);
        self.cx.end_statement();
        self.cx.transaction.widen();
        self.cx.send_notices(client);
        completion.map(|completion| client.complete(completion))
    }

    /// A portal is a cursor too: it becomes one when a statement first names it.
    pub(crate) fn offer_portal(&mut self, statement: &syntax::ast::Statement) -> Result<()> {
        use syntax::ast::Statement::{Close, Fetch};
        let (Fetch { cursor: name, .. } | Close(Some(name))) = *statement else { return Ok(()) };
        let Some(mut portal) = self.portals.named.remove(name) else { return Ok(()) };
        match std::mem::take(&mut portal.stage) {
            PortalState::Started(StartedStatement::Running { handle, lender: None }) => {
                let mut cursor = crate::utility::cursors::Cursor::running(handle, Vec::new());
                (cursor.scrolls, cursor.binary) = (false, portal.binary);
                self.cx.add_cursor(name, cursor)
            }
            stage => {
                portal.stage = stage;
                self.portals.put(name, portal);
                Err(Error::unsupported("naming a portal in a statement, unless it is a query with rows left,"))
            }
        }
    }

    /// A cursor is a portal too.
    #[cold]
    fn execute_cursor(&mut self, name: &str, max_rows: Option<u64>, client: &mut dyn Client) -> Result<()> {
        self.cx.transaction.require_healthy()?;
        self.cx.begin_statement();
        let (binary, all) =
            (&self.cx.cursors.get(name)?.binary.clone(), &mut syntax::ast::FetchDirection::Count(i64::MAX));
        let completion = self.cx.fetch_cursor(name, all, Fetch { client, binary, max_rows })?;
        self.cx.end_statement();
        client.complete(if let Completion::Count(_, rows) = completion {
            Completion::Count("SELECT", rows)
        } else {
            completion
        });
        Ok(())
    }

    fn run_portal(
        &mut self,
        portal: &mut Portal,
        name: &str,
        max_rows: Option<u64>,
        client: &mut dyn Client,
    ) -> Result<Completion> {
        let statement = portal.statement.as_deref().expect("the portal is open");
        let mut outcome = match (std::mem::take(&mut portal.stage), statement.kind) {
            (PortalState::Started(outcome), _) => outcome,
            (PortalState::Bound(mut handle), _) => {
                handle.start(&mut self.cx, |cx| statement.plan_again(cx))?;
                StartedStatement::Running { handle, lender: None }
            }
            (PortalState::Finished(again), _) => {
                return again
                    .ok_or_else(|| error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "portal \"{name}\" cannot be run"));
            }
            (PortalState::Waiting, PreparedKind::Empty) => return Ok(Completion::Empty),
            (PortalState::Waiting, PreparedKind::Control(control)) => {
                return self.control(control).map(Completion::Tag);
            }
            (PortalState::Waiting, _) => {
                let arena = Arena::new();
                let types: Vec<_> = statement.parameters.iter().map(|def| def.oid).collect();
                let started = reparse(&arena, &statement.text).and_then(|parsed| match parsed {
                    syntax::ast::Statement::Call(_) => {
                        self.call(parsed, binder::Parameters::Declared(&types), &portal.arguments)
                    }
                    syntax::ast::Statement::Declare(declare) => {
                        self.cx.declare(declare, &statement.text, &types, std::mem::take(&mut portal.arguments))?;
                        Ok(StartedStatement::Done(Completion::Tag("DECLARE CURSOR")))
                    }
                    _ if !types.is_empty() && inner_query(parsed).is_some() => {
                        let variables = binder::Variables::numbered(statement.parameter_types(&self.cx)?);
                        self.cx.stack.variables = Some((Arc::new(variables), std::mem::take(&mut portal.arguments)));
                        let started = self.start(parsed, &statement.text, client);
                        self.cx.stack.variables = None;
                        started
                    }
                    _ => self.start(parsed, &statement.text, client),
                });
                let outcome = started.map_err(|error| locate(error, &statement.text))?;
                require_same_types(outcome.columns(), statement.columns.as_deref())?;
                outcome
            }
        };
        let completion = outcome.fetch(&mut self.cx, Fetch { client, binary: &portal.binary, max_rows });
        portal.stage = PortalState::Started(outcome);
        completion.map_err(Error::without_offset)
    }

    #[inline]
    pub fn close_portal(&mut self, name: &str) {
        if let Some(mut portal) = self.portals.take(name) {
            portal.close(&mut self.cx);
            self.portals.put(name, portal);
        } else if !name.is_empty() {
            _ = self.cx.close_cursor(name);
        }
    }

    /// Commits what has run outside a transaction block.
    #[inline]
    pub fn sync(&mut self) -> Result<()> {
        self.cx.end_statement();
        self.commit_implicit()
    }
}

fn expand_formats(given: impl Iterator<Item = bool>, columns: Option<&[Column]>, binary: &mut Vec<bool>) -> Result<()> {
    binary.clear();
    binary.extend(given);
    match (binary.len(), columns.map(<[Column]>::len)) {
        (1, Some(columns)) => binary.resize(columns, binary[0]),
        (formats @ 2.., Some(columns)) if formats != columns => {
            bail!(PROTOCOL_VIOLATION, "bind message has {formats} result formats but query has {columns} columns");
        }
        _ => {}
    }
    Ok(())
}

#[inline]
pub(super) fn read_arguments<'a>(
    portal: &str,
    arguments: impl Iterator<Item = (Option<&'a [u8]>, bool)>,
    types: &[types::Type],
    cx: &mut Context,
    slots: &mut [Value],
) -> Result<()> {
    for (index, ((argument, ty), slot)) in arguments.zip(types).zip(slots).enumerate() {
        read_argument(argument, ty.def(), cx, slot)
            .and_then(|()| ty.def().check_domains(slot, cx))
            .map_err(|error| in_parameter(error, portal, index))?;
    }
    Ok(())
}

#[inline]
pub(super) fn read_argument(
    argument: (Option<&[u8]>, bool),
    def: &'static TypeDef,
    cx: &Context,
    slot: &mut Value,
) -> Result<()> {
    let encoding = types::Env::format(cx).encoding;
    match argument {
        (Some(bytes), false) if encoding.converts() => def.parse_into(&encoding.decode(bytes)?, cx, slot),
        (Some(bytes), true) => encoding.receive_into(def, bytes, slot),
        (Some(bytes), false) => def.parse_into(types::string::validate(bytes)?, cx, slot),
        (None, _) => {
            *slot = Value::Null;
            Ok(())
        }
    }
}

#[cold]
fn in_parameter(error: Error, portal: &str, index: usize) -> Error {
    let portal = if portal.is_empty() { "unnamed portal".to_owned() } else { format!("portal \"{portal}\"") };
    error.context(format!("{portal} parameter ${}", index + 1))
}
