//! DDL, COPY and the other utility statements.
//!
//! Each runs in the session's transaction, which undoes it after an error. A command locks the objects that it uses and
//! the names that it creates before it looks at them, and leaves the locks to the end of the transaction.

mod access;
mod alter_table;
mod catalog_update;
mod cluster;
mod constraint;
mod copy;
mod host;
mod index;
mod inheritance;
mod maintenance;
mod nested;
mod object;
mod routine;
mod statement;
mod table;
mod user_type;

use std::sync::Arc;

pub use access::password;
use base::{Error, Oid, Result, Severity, TreeId, bail};
use catalog::{CatalogAccess, CatalogStore, Object, Persistence, Table, TransactionAccess};
pub use catalog_update::update_catalog;
use cluster::{database, tablespace};
pub use constraint::key_sql::ForeignKeySql;
pub use copy::{CopyChannel, copy};
pub use host::{Compiler, Host, Security, Settings, TransactionControl, Usage, Work};
use index::{concurrently, reindex};
use maintenance::{lock, truncate, vacuum};
pub use maintenance::{rehash, upgrade};
pub use nested::{BindingVersion, CallFrame, CursorOptions, Description, NestedStatement, Spi};
pub use object::describe::describe;
use object::{alter, cast, collation, comment, drop, extension, schema};
use routine::aggregate;
pub use routine::language_sql::{returns_nothing, statements as statements_of};
use storage::{TreeKind, TreeOptions, Txn};
use syntax::ast::{self, Command};
pub use table::temporary::{before_commit, drop_temporary};
use table::{materialized, policy, sequence, statistics, temporary, trigger, view};

/// Runs a command. Its tag is [`Command::tag`], unless it gives the number of rows that it has selected.
pub fn run(host: &mut dyn Host, command: &Command) -> Result<Option<u64>> {
    if !matches!(
        command,
        Command::Lock { .. }
            | Command::Vacuum { .. }
            | Command::Checkpoint
            | Command::Reindex { .. }
            | Command::Cluster { .. }
    ) {
        require_writable(host, command.tag())?;
    }
    let done = match *command {
        Command::CreateTable(ref create) => table::create(host, create),
        Command::CreateTableAs(ref create @ ast::CreateTableAs { materialized: Some(text), .. }) => {
            return materialized::create(host, create, text);
        }
        Command::CreateTableAs(ref create) => return table::create_as(host, create),
        Command::CreateIndex(ref create) => index::create(host, create),
        Command::CreateView(ref create) => view::create(host, create),
        Command::CreateSequence { ref head, options } => sequence::create(host, head, options),
        Command::AlterSequence { ref name, if_exists, options } => sequence::alter(host, name, if_exists, options),
        Command::AlterRelation { kind, name, if_exists, only, actions } => {
            alter_table::run(host, kind, name, if_exists, only, actions)
        }
        Command::Policy(ref command) => policy::run(host, command),
        Command::Trigger(ref command) => trigger::run(host, command),
        Command::CreateRoutine(ref create) => routine::create(host, create),
        Command::AlterRoutine { ref object, options } => routine::alter(host, object, options),
        Command::CreateAggregate(ref create) => aggregate::create(host, create),
        Command::CreateSchema { name, owner, if_not_exists, elements } => {
            schema::create(host, name, owner, if_not_exists, elements)
        }
        Command::CreateType { ref name, ref definition } => user_type::create(host, name, definition),
        Command::AlterType { ref object, ref change } => user_type::alter(host, object, change),
        Command::CreateCollation { ref name, if_not_exists, source } => {
            collation::create(host, name, if_not_exists, source)
        }
        Command::RefreshCollationVersion(ref object) => collation::refresh_version(host, object),
        Command::TextSearch { ref object, action } => object::text_search::run(host, object, action),
        Command::CreateDatabase { name, options } => database::create(host, name, options),
        Command::AlterDatabase { name, options, setting } => database::alter(host, name, options, setting),
        Command::DropDatabase { name, if_exists, force } => database::drop(host, name, if_exists, force),
        Command::CreateTablespace { name, owner, location } => tablespace::create(host, name, owner, location),
        Command::DropTablespace { name, if_exists } => tablespace::drop(host, name, if_exists),
        Command::Alter { ref object, if_exists, change } => alter::run(host, object, if_exists, change),
        Command::Comment { ref object, member, text } => comment::run(host, object, member, text),
        Command::Drop { objects, if_exists, cascade } => drop::run(host, objects, if_exists, cascade),
        Command::Truncate { tables, restart_identity, cascade } => {
            truncate::run(host, tables, restart_identity, cascade)
        }
        Command::Reindex { ref object, concurrently } => reindex::run(host, object, concurrently),
        Command::DropIndexConcurrently { ref object, if_exists } => concurrently::drop(host, object, if_exists),
        Command::Access(ref command) => access::run(host, command),
        Command::Refresh { ref name, concurrently, with_data } => {
            materialized::refresh(host, name, concurrently, with_data)
        }
        Command::CreateStatistics(ref create) => statistics::create(host, create),
        Command::AlterStatistics { ref object, if_exists, target } => {
            statistics::set_target(host, object, if_exists, target)
        }
        Command::CreateCast(ref create) => cast::create(host, create),
        Command::CreateExtension { name, if_not_exists, schema, version } => {
            extension::create(host, name, if_not_exists, schema, version)
        }
        Command::UpdateExtension { ref object, version } => extension::update(host, object, version),
        Command::Lock { tables, mode, nowait } => lock::run(host, tables, mode, nowait),
        Command::Vacuum { is_vacuum, options, tables } => vacuum::run(host, is_vacuum, options, tables),
        Command::Cluster { options, table, index } => maintenance::cluster::run(host, options, table, index),
        Command::Checkpoint if !host.catalog().has_privileges_of(host.role(), catalog::oids::CHECKPOINT) => {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to execute CHECKPOINT command")
        }
        Command::Checkpoint => host.txn().engine().checkpoint(),
    };
    done.map(|()| None)
}

/// Removes what a crash has left behind. It runs at the start, before any session.
pub fn clear_orphans(store: &Arc<CatalogStore>, txn: &mut Txn) -> Result<()> {
    temporary::clear_orphans(store, txn)?;
    tablespace::clear_orphans(txn.engine(), &store.newest())
}

/// Fails if one of this session's own statements or cursors is using a relation. A lock keeps out only other sessions.
fn require_unused(host: &dyn Host, object: &Object) -> Result<()> {
    if host.usage().is_in_use(if let Object::Index(index) = object { index.table } else { object.oid() }) {
        bail!(
            OBJECT_IN_USE,
            "cannot change \"{}\" because it is being used by active queries in this session",
            object.name()
        );
    }
    Ok(())
}

/// Fails if the table has deferred trigger events. They name its rows and columns, which must stay as they are.
fn require_no_pending_events(host: &dyn Host, table: &Table, command: &str) -> Result<()> {
    if host.usage().has_deferred_events(table.oid) {
        bail!(OBJECT_IN_USE, "cannot {command} \"{}\" because it has pending trigger events", table.name);
    }
    Ok(())
}

fn refuse_in_block(host: &dyn TransactionAccess, command: &str) -> Result<()> {
    if host.is_in_transaction_block() {
        bail!(ACTIVE_SQL_TRANSACTION, "{command} cannot run inside a transaction block");
    }
    Ok(())
}

fn require_writable(host: &dyn CatalogAccess, command: &str) -> Result<()> {
    if host.setting("transaction_read_only").as_deref() == Some("on") {
        bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
    }
    Ok(())
}

fn send_notice(host: &mut dyn CatalogAccess, notice: Error) {
    host.notice(notice.severity(Severity::Notice));
}

/// Says why `IF EXISTS` or `IF NOT EXISTS` left nothing to do.
fn skip(host: &mut dyn CatalogAccess, code: base::SqlState, reason: &Error) {
    send_notice(host, Error::new(code, format!("{reason}, skipping")));
}

/// An error, or with `IF EXISTS` or `IF NOT EXISTS` only a notice.
fn skip_if(host: &mut dyn CatalogAccess, is_tolerated: bool, error: Error) -> Result<()> {
    if !is_tolerated {
        return Err(error);
    }
    use base::SqlState as S;
    let is_duplicate =
        [S::DUPLICATE_TABLE, S::DUPLICATE_COLUMN, S::DUPLICATE_SCHEMA, S::DUPLICATE_OBJECT].contains(&error.code);
    skip(host, if is_duplicate { error.code } else { S::SUCCESSFUL_COMPLETION }, &error);
    Ok(())
}

fn role(host: &dyn CatalogAccess, name: ast::RoleName) -> Result<Oid> {
    let name = match name {
        None => return Ok(host.role()),
        Some(ast::SESSION_ROLE) => return Ok(host.session_role()),
        Some(name) => name,
    };
    let found = host.catalog().role_named(name).map(|role| role.oid);
    found.ok_or_else(|| base::error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"))
}

/// A role that the current one may give an object to.
fn new_owner(host: &dyn CatalogAccess, name: ast::RoleName) -> Result<Oid> {
    let owner = role(host, name)?;
    if !host.catalog().may_set_role(host.role(), owner) {
        bail!(INSUFFICIENT_PRIVILEGE, "must be able to SET ROLE \"{}\"", name.unwrap_or_default());
    }
    Ok(owner)
}

/// A copy of a locked table, for the caller to change and put back in the catalog.
fn table_copy(host: &dyn CatalogAccess, oid: Oid) -> Table {
    Table::clone(host.catalog().table(oid).expect("it is locked"))
}

fn new_oid(host: &mut dyn TransactionAccess) -> Oid {
    host.catalog_txn().0.new_oid()
}

fn put(host: &mut dyn TransactionAccess, object: impl Into<Object>) -> Result<()> {
    let (catalog, txn) = host.catalog_txn();

    catalog.put(txn, object)
}

fn create_tree(host: &mut dyn TransactionAccess, persistence: Persistence, tablespace: Oid) -> Result<TreeId> {
    let logged = persistence == Persistence::Permanent;
    Ok(host.txn().create_tree(TreeOptions::new(TreeKind::Table, logged, tablespace))?.id())
}
