//! What commands need of their session.
//!
//! Most of their functions ask for less than a whole [`Host`]: [`catalog::CatalogAccess`] if they only look, and
//! [`catalog::TransactionAccess`] if they lock and change objects.

use std::sync::Arc;

use base::{Oid, Result};
use catalog::{Routine, Table};
use planner::Plan;
use syntax::ast;
use types::Value;

/// Some work that is done in a changed session, which is then changed back.
pub type Work<'a> = &'a mut dyn FnMut(&mut dyn Host) -> Result<()>;

/// A session that can bind and run SQL. Its other capabilities are asked for by name.
pub trait Host: binder::Host + executor::Host {
    fn compiler(&mut self) -> &mut dyn Compiler;

    fn security(&mut self) -> &mut dyn Security;

    fn settings(&mut self) -> &mut dyn Settings;

    fn transaction(&mut self) -> &mut dyn TransactionControl;

    fn usage(&self) -> &dyn Usage;
}

/// Reaches the parts of the SQL compiler that lie above this crate.
pub trait Compiler {
    /// The plan of a query or an EXECUTE, with its tables locked, and its arguments.
    fn plan_query(&mut self, statement: &ast::Statement) -> Result<(Arc<Plan>, Vec<Value>)>;

    /// An expression of a table as SQL, with the names of today and its implicit casts written out.
    fn deparse(&mut self, table: &Table, value: binder::RowValue) -> Result<String>;

    /// Finds what is wrong with a body in PL/pgSQL before it is called.
    fn check_procedural(&mut self, routine: &Routine) -> Result<()>;
}

/// Runs work with another role's privileges.
pub trait Security {
    /// The work cannot leave that role.
    fn as_role(&mut self, role: Oid, work: Work) -> Result<()>;

    /// A security-restricted operation: runs an owner's code for whoever maintains the object. It runs as the owner, under a
    /// safe search path, and can leave nothing behind in the session that would later run with the caller's rights.
    fn as_owner(&mut self, owner: Oid, work: Work) -> Result<()>;

    /// Fails within [`Security::as_owner`]. `action` is what cannot be done there.
    fn require_unrestricted(&self, action: &str) -> Result<()>;
}

pub trait Settings {
    /// What SET would give a setting, which stays as it is. `None` for its default.
    fn check(&mut self, name: &str, values: &[ast::SetValue]) -> Result<Option<String>>;

    /// Whether the current role may change a setting. Some take a superuser.
    fn may_change(&self, name: &str) -> bool;

    /// Does some work with these names set to these values.
    fn with(&mut self, settings: &[(String, String)], work: Work) -> Result<()>;
}

/// For commands that take several transactions, and for what is done when one ends.
pub trait TransactionControl {
    /// Commits, and begins a new transaction at READ COMMITTED. Only outside a transaction block.
    fn commit_and_begin(&mut self) -> Result<()>;

    fn rollback_and_begin(&mut self);

    /// From now on the session must call [`before_commit`](crate::before_commit), and
    /// [`drop_temporary`](crate::drop_temporary) when it ends.
    fn note_temporary_schema(&mut self);
}

/// Who is using an object, where no lock would tell.
pub trait Usage {
    /// Whether a cursor of this session, or a statement that has called a function, is still reading or writing a relation.
    fn is_in_use(&self, relation: Oid) -> bool;

    /// Whether a change to the table has left a check or a trigger for the end of the transaction.
    fn has_deferred_events(&self, table: Oid) -> bool;

    /// Whether a function, a procedure or a DO block has issued the command.
    fn is_in_routine(&self) -> bool;

    /// How many other sessions are in a database. They may also be told to end.
    fn other_sessions(&self, database: Oid, terminate: bool) -> usize;
}
