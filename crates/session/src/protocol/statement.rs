//! Prepared statements, whether made by Parse or by PREPARE.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use binder::Parameters;
use runtime::Mutex;
use syntax::{Arena, ast};
use types::{Env, Type, TypeDef};

use crate::Session;
use crate::context::Context;
use crate::plans::{BoundStatement, MAX_CACHED_TEXT_BYTES, PlanHandle, PlanKey, describe};
use crate::protocol::client::{Column, Columns};

pub(crate) struct PreparedStatement {
    pub text: Box<str>,
    /// As the client was told. Only their OIDs hold for later: a type may be altered.
    pub parameters: Box<[&'static TypeDef]>,
    pub columns: Columns,
    pub kind: PreparedKind,
    pub counts: monitoring::StatementMemo,
    /// The catalog and the scope in which the parameters and columns were worked out.
    generation: Option<u64>,
    scope_version: u64,
    /// Lent to one portal at a time. Only its session takes the lock.
    spare: Mutex<Option<Box<PlanHandle>>>,
    /// Of the types of the parameters and the columns, which outlast the plan.
    _pins: types::Pins,
}

pub(crate) struct NamedStatement {
    pub statement: Arc<PreparedStatement>,
    /// The PREPARE that made it, unless a Parse did.
    pub command: Option<Box<str>>,
    pub prepared_at: i64,
}

/// A statement, and its draft if it has just been bound.
pub(crate) type Prepared = (Arc<PreparedStatement>, Option<Box<BoundStatement>>);

#[derive(Clone, Copy)]
pub(crate) enum PreparedKind {
    Empty,
    /// SELECT, INSERT, UPDATE, DELETE or MERGE.
    Planned,
    /// BEGIN, COMMIT or ROLLBACK.
    Control(ast::Transaction<'static>),
    /// Parsed again each time it runs.
    Utility {
        ends_failure: bool,
    },
}

impl PreparedKind {
    pub fn of(statement: &ast::Statement) -> PreparedKind {
        use ast::Statement::{Delete, Insert, Merge, Query, Transaction, Update};
        use ast::Transaction::{Begin, Commit, Prepare, Rollback, RollbackTo};
        match *statement {
            Query(_) | Insert(_) | Update(_) | Delete(_) | Merge(_) => PreparedKind::Planned,
            Transaction(Begin { modes, start }) => PreparedKind::Control(Begin { modes, start }),
            Transaction(Commit { chain }) => PreparedKind::Control(Commit { chain }),
            Transaction(Rollback { chain }) => PreparedKind::Control(Rollback { chain }),
            other => PreparedKind::Utility { ends_failure: matches!(other, Transaction(RollbackTo(_) | Prepare(_))) },
        }
    }

    /// A failed transaction accepts only what ends it.
    #[inline]
    pub fn admit(self, cx: &Context) -> Result<()> {
        match self {
            PreparedKind::Control(ast::Transaction::Commit { .. } | ast::Transaction::Rollback { .. })
            | PreparedKind::Utility { ends_failure: true }
            | PreparedKind::Empty => Ok(()),
            _ => cx.transaction.require_healthy(),
        }
    }
}

/// The one statement of a text that was accepted before.
pub(crate) fn reparse<'a>(arena: &'a Arena, text: &'a str) -> Result<&'a ast::Statement<'a>> {
    Ok(&syntax::parse(arena, text)?.statements[0].statement)
}

/// The query within a utility statement, if it may have parameters.
pub(crate) fn inner_query<'a>(statement: &ast::Statement<'a>) -> Option<ast::Statement<'a>> {
    let query = match *statement {
        ast::Statement::Declare(declare) => ast::Statement::Query(declare.query),
        ast::Statement::Command(ast::Command::CreateTableAs(create)) if create.materialized.is_none() => create.source,
        // The parameters of a generic plan stay unknown.
        ast::Statement::Explain { options, statement } if !crate::utility::explain::is_generic(options) => {
            inner_query(statement).unwrap_or(*statement)
        }
        _ => return None,
    };
    query.is_plannable().then_some(query)
}

fn write_key(text: &str, types: &[Oid], key: &mut Vec<u8>) {
    key.clear();
    key.extend_from_slice(text.as_bytes());
    key.push(0);
    key.extend(types.iter().flat_map(|oid| oid.0.to_le_bytes()));
}

fn pins_of(parameters: &[&'static TypeDef], columns: &Columns) -> types::Pins {
    let column_types = columns.iter().flat_map(|columns| columns.iter().map(|column| column.def));
    types::Pins::new(parameters.iter().copied().chain(column_types).map(|def| def.ty().handle()))
}

/// A client decodes rows by the description that it was given when it prepared the statement.
pub(crate) fn require_same_types(now: Option<&[Column]>, described: Option<&[Column]>) -> Result<()> {
    let types = |columns: &[Column]| columns.iter().map(|column| (column.def.oid, column.typmod)).collect::<Vec<_>>();
    if now.map(types) != described.map(types) {
        // Drivers know this error by its routine, and prepare the statement again.
        let error = error!(FEATURE_NOT_SUPPORTED, "cached plan must not change result type");
        return Err(error.routine("RevalidateCachedQuery"));
    }
    Ok(())
}

impl PreparedStatement {
    /// A handle whose tables are locked. Give it back with [`keep`](Self::keep).
    #[inline]
    pub fn handle(&self, cx: &mut Context) -> Result<Box<PlanHandle>> {
        self.valid_spare(cx)?.map_or_else(|| self.plan_again(cx), Ok)
    }

    #[inline]
    pub fn valid_spare(&self, cx: &mut Context) -> Result<Option<Box<PlanHandle>>> {
        let Some(mut handle) = self.take_spare() else { return Ok(None) };
        Ok(handle.acquire(cx)?.then_some(handle))
    }

    /// The handle that it last ran with, which may be outdated. Give it back with [`keep`](Self::keep).
    #[inline]
    pub fn take_spare(&self) -> Option<Box<PlanHandle>> {
        self.spare.lock().take()
    }

    pub fn plan_again(&self, cx: &mut Context) -> Result<Box<PlanHandle>> {
        let handle = self.plan_with_any_columns(cx)?;
        require_same_types(handle.planned.columns.as_deref(), self.columns.as_deref())?;
        Ok(handle)
    }

    pub fn plan_with_any_columns(&self, cx: &mut Context) -> Result<Box<PlanHandle>> {
        let types: Vec<_> = self.parameters.iter().map(|def| def.oid).collect();
        let mut key = Vec::new();
        write_key(&self.text, &types, &mut key);
        cx.find_or_make_plan(PlanKey::Text(&key), |cx| {
            Ok((binder::bind(cx, reparse(&Arena::new(), &self.text)?, Parameters::Declared(&types))?, None))
        })
    }

    pub fn with_columns(&self, columns: Columns) -> PreparedStatement {
        PreparedStatement {
            _pins: pins_of(&self.parameters, &columns),
            text: self.text.clone(),
            parameters: self.parameters.clone(),
            columns,
            counts: Default::default(),
            generation: None,
            spare: Mutex::new(None),
            ..*self
        }
    }

    /// The types of the parameters, as they are now defined.
    pub fn parameter_types(&self, cx: &Context) -> Result<Vec<Type>> {
        let current = |def: &&TypeDef| {
            let ty = cx.catalog.current().type_of(def.oid);
            ty.ok_or_else(|| error!(UNDEFINED_OBJECT, "type with OID {} does not exist", def.oid))
        };
        self.parameters.iter().map(current).collect()
    }

    #[inline]
    pub fn keep(&self, handle: Box<PlanHandle>) {
        if handle.is_reusable() {
            *self.spare.lock() = Some(handle);
        }
    }

    pub fn forget_plan(&self) {
        let _handle = self.spare.lock().take();
    }

    /// Takes the locks that binding it would, so that its tables are not dropped before the transaction ends. False if it has no
    /// plan that is still valid then.
    fn lock_tables(&self, cx: &mut Context) -> Result<bool> {
        if !matches!(self.kind, PreparedKind::Planned) {
            return Ok(true);
        }
        let Some(mut handle) = self.spare.lock().take() else { return Ok(false) };
        let is_valid = handle.acquire(cx)?;
        self.keep(handle);
        Ok(is_valid)
    }

    /// Whether preparing its text again would give the same.
    fn is_current(&self, cx: &Context) -> bool {
        match self.kind {
            PreparedKind::Planned => {
                self.scope_version == cx.derived.scope.version
                    && self.generation.is_some_and(|own| cx.catalog.generation() == Some(own))
            }
            PreparedKind::Empty | PreparedKind::Control(_) => true,
            PreparedKind::Utility { .. } => self.columns.is_none() && self.parameters.is_empty(),
        }
    }
}

impl Context {
    #[inline]
    pub fn prepared(&self, name: &str) -> Result<&Arc<PreparedStatement>> {
        self.named
            .get(name)
            .map(|named| &named.statement)
            .ok_or_else(|| error!(INVALID_SQL_STATEMENT_NAME, "prepared statement \"{name}\" does not exist"))
    }
}

impl Session {
    /// Prepares `text`, unless the session has done so lately. A type of zero is inferred.
    pub(crate) fn find_or_prepare(&mut self, text: &str, types: &[Oid]) -> Result<Prepared> {
        self.require_safe_quotes(text)?;
        if text.len() + size_of_val(types) > MAX_CACHED_TEXT_BYTES {
            return self.new_statement(text, types, false);
        }
        write_key(text, types, &mut self.key);
        if let Some(known) = self.parsed.get_mut(&self.key).filter(|known| known.is_current(&self.cx)) {
            known.kind.admit(&self.cx)?;
            if known.lock_tables(&mut self.cx)? {
                return Ok((known.clone(), None));
            }
        }
        let (statement, draft) = self.new_statement(text, types, true)?;
        self.parsed.insert(&self.key, statement.clone());
        Ok((statement, draft))
    }

    fn new_statement(&mut self, text: &str, types: &[Oid], has_key: bool) -> Result<Prepared> {
        let arena = Arena::new();
        let script = syntax::parse(&arena, text)?;
        for notice in script.notices {
            self.cx.notice(notice);
        }
        let statement = match script.statements {
            [] => None,
            [only] => Some(&only.statement),
            _ => bail!(SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement"),
        };
        let kind = statement.map_or(PreparedKind::Empty, PreparedKind::of);
        kind.admit(&self.cx)?;
        let (generation, scope_version) = (self.cx.catalog.generation(), self.cx.derived.scope.version);
        let (mut spare, mut draft) = (None, None);
        let (parameters, columns) = match (statement, kind) {
            (None, _) => (self.declared_types(types), None),
            (Some(statement), PreparedKind::Planned) => {
                let key = if has_key { PlanKey::Text(&self.key) } else { PlanKey::None };
                spare = self.cx.find_shared_plan(key)?;
                if let Some(PlanHandle { planned, .. }) = spare.as_deref() {
                    (planned.plan.parameters.clone(), planned.columns.clone())
                } else {
                    let bind = |cx: &mut Context| Ok((binder::bind(cx, statement, Parameters::Declared(types))?, None));
                    let bound = &draft.insert(Box::new(self.cx.draft(key, bind)?)).statement;
                    (bound.parameters.clone(), describe(bound.command.kind(), &bound.output))
                }
            }
            (Some(statement), _) => self.describe_utility(statement, types)?,
        };
        let parameters: Box<[&TypeDef]> = parameters.into_iter().map(Type::def).collect();
        let statement = PreparedStatement {
            _pins: pins_of(&parameters, &columns),
            text: text.into(),
            parameters,
            columns,
            counts: Default::default(),
            kind,
            generation,
            scope_version,
            spare: Mutex::new(spare),
        };
        Ok((Arc::new(statement), draft))
    }

    /// The types of its parameters, and its columns.
    fn describe_utility(&mut self, statement: &ast::Statement, types: &[Oid]) -> Result<(Vec<Type>, Columns)> {
        if let ast::Statement::Call(_) = statement {
            let mut bound = binder::bind(&mut self.cx, statement, Parameters::Declared(types))?;
            let columns = crate::utility::call_columns(&binder::take_callee(&mut bound)?);
            return Ok((bound.parameters, columns));
        }
        let parameters = match inner_query(statement) {
            Some(query) => binder::bind(&mut self.cx, &query, Parameters::Declared(types))?.parameters,
            None => self.declared_types(types),
        };
        self.offer_portal(statement)?;
        Ok((parameters, self.cx.utility_columns(statement)?))
    }

    fn declared_types(&self, types: &[Oid]) -> Vec<Type> {
        types.iter().map(|&oid| self.cx.catalog.current().type_of(oid).unwrap_or(Type::TEXT)).collect()
    }

    /// The empty name is the unnamed statement's.
    #[inline]
    pub(crate) fn statement(&self, name: &str) -> Result<&Arc<PreparedStatement>> {
        match name {
            "" => self
                .unnamed
                .as_ref()
                .ok_or_else(|| error!(INVALID_SQL_STATEMENT_NAME, "unnamed prepared statement does not exist")),
            _ => self.cx.prepared(name),
        }
    }

    pub(crate) fn name_statement(
        &mut self,
        name: &str,
        statement: Arc<PreparedStatement>,
        command: Option<&str>,
    ) -> Result<()> {
        if name.is_empty() {
            self.unnamed = Some(statement);
        } else if self.cx.named.contains_key(name) {
            bail!(DUPLICATE_PSTATEMENT, "prepared statement \"{name}\" already exists");
        } else {
            self.cx.named.insert(
                name.into(),
                NamedStatement {
                    statement,
                    command: command.map(Box::from),
                    prepared_at: self.cx.transaction.statement_timestamp,
                },
            );
        }
        Ok(())
    }

    pub fn close_statement(&mut self, name: &str) {
        drop(if name.is_empty() {
            self.unnamed.take()
        } else {
            self.cx.named.remove(name).map(|named| named.statement)
        });
    }
}
