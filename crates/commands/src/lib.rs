//! DDL, COPY and the other utility statements.
//!
//! Each runs in the session's transaction, which undoes it after an error. A command locks the objects that it uses and
//! the names that it creates before it looks at them, and leaves the locks to the end of the transaction.

mod constraint;
mod copy;
mod index;
mod maintenance;
mod naming;
mod options;
mod remove;
mod table;
mod tablespace;

use std::sync::Arc;

use base::{Error, Oid, Result, Severity, TreeId, bail};
use catalog::{Object, Persistence, Table};
pub use copy::{CopyChannel, copy};
use executor::{Execution, Sink};
use planner::Plan;
use storage::{LockMode, TreeKind, TreeOptions};
use syntax::ast::{self, Command, QualifiedName};
pub use tablespace::clear_orphans as clear_orphan_tablespaces;

/// The session, as commands need it.
pub trait Host: binder::Host + executor::Host {
    /// Whether the transaction outlasts the statement: it is explicit, or the query has other statements.
    fn in_transaction_block(&self) -> bool;
}

/// Runs a command. Its tag is [`Command::tag`].
pub fn run(host: &mut dyn Host, command: &Command) -> Result<()> {
    if !matches!(command, Command::Lock { .. } | Command::Vacuum { .. } | Command::Checkpoint) {
        require_writable(host, command.tag())?;
    }
    match *command {
        Command::CreateTable(ref create) => table::create(host, create),
        Command::CreateIndex(ref create) => index::create(host, create),
        Command::AlterTable { name, if_exists, actions } => table::alter(host, &name, if_exists, actions),
        Command::MoveIndex { name, if_exists, tablespace } => {
            tablespace::move_index(host, &name, if_exists, tablespace)
        }
        Command::CreateTablespace { name, owner, location } => tablespace::create(host, name, owner, location),
        Command::DropTablespace { name, if_exists } => tablespace::drop(host, name, if_exists),
        Command::Drop { kind, names, if_exists, cascade: _ } => remove::drop(host, kind, names, if_exists),
        Command::Truncate { tables, .. } => remove::truncate(host, tables),
        Command::Lock { tables, mode, nowait } => maintenance::lock(host, tables, mode, nowait),
        Command::Vacuum { is_vacuum, options, tables } => maintenance::vacuum(host, is_vacuum, options, tables),
        Command::Checkpoint => host.txn().engine().checkpoint(),
    }
}

fn require_writable(host: &dyn Host, command: &str) -> Result<()> {
    if host.setting("transaction_read_only").as_deref() == Some("on") {
        bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
    }
    Ok(())
}

fn notify(host: &mut dyn Host, notice: Error) {
    host.notice(notice.severity(Severity::Notice));
}

/// Says why `IF EXISTS` or `IF NOT EXISTS` left nothing to do.
fn skip(host: &mut dyn Host, code: base::SqlState, reason: &Error) {
    notify(host, Error::new(code, format!("{reason}, skipping")));
}

/// Opens a table that is to be changed, so not a system catalog.
fn open_stored_table(host: &mut dyn Host, name: &QualifiedName, mode: LockMode) -> Result<Arc<Table>> {
    binder::named_schema(host, name)?;
    let table = binder::open_table(host, name, mode)?;
    stored_tree(&table).map(|_| table)
}

fn stored_tree(table: &Table) -> Result<TreeId> {
    table.tree().ok_or_else(|| {
        base::error!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system catalog", table.name)
    })
}

fn new_oid(host: &mut dyn Host) -> Oid {
    host.catalog_txn().0.new_oid()
}

fn put(host: &mut dyn Host, object: impl Into<Object>) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();
    catalog.put(txn, object)
}

fn create_tree(host: &mut dyn Host, kind: TreeKind, persistence: Persistence, tablespace: Oid) -> Result<TreeId> {
    let logged = persistence == Persistence::Permanent;
    Ok(host.txn().create_tree(TreeOptions { kind, logged, tablespace })?.id())
}

fn plan(host: &mut dyn Host, statement: ir::Statement) -> Result<Arc<Plan>> {
    let catalog = host.catalog().clone();
    planner::plan(statement, &catalog, host).map(Arc::new)
}

fn plan_statement(host: &mut dyn Host, statement: &ast::Statement) -> Result<Arc<Plan>> {
    let bound = binder::bind(host, statement, binder::Parameters::None)?;
    plan(host, bound)
}

/// Runs a plan to its end, and returns the number of rows.
fn execute(host: &mut dyn Host, plan: Arc<Plan>, sink: &mut dyn Sink) -> Result<u64> {
    let mut execution = Execution::new(plan)?;
    let progress = execution.start(host, &[]).and_then(|()| execution.run(host, sink, None));
    execution.finish(host);
    Ok(progress?.rows)
}
