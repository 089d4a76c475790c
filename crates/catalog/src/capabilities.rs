//! The two capabilities that most of the server needs of a session: to read the catalog, and to work in its transaction.

use base::{Oid, Result, bail};
use storage::{LockMode, Txn};
use types::Env;

use crate::{Catalog, CatalogTxn, Privileges, Schema};

/// Reads the catalog, on behalf of a role.
pub trait CatalogAccess: Env {
    /// The catalog as the transaction sees it now.
    fn catalog(&self) -> &Catalog;

    /// The role whose privileges count.
    fn role(&self) -> Oid;

    /// The role that logged in, or that SET SESSION AUTHORIZATION has named.
    fn session_role(&self) -> Oid;

    /// The name of the schema for the session's temporary objects, which need not exist yet.
    fn temporary_schema(&self) -> String {
        format!("{}{}", Schema::TEMPORARY_PREFIX, self.backend_pid())
    }

    fn is_superuser(&self) -> bool {
        self.catalog().is_superuser(self.role())
    }

    fn require_superuser(&self, action: &str) -> Result<()> {
        if !self.is_superuser() {
            bail!(INSUFFICIENT_PRIVILEGE, "permission denied to {action}");
        }
        Ok(())
    }

    /// Fails if the object exists, and the role has none of these privileges on it.
    fn require_privilege(&self, object: Oid, wanted: Privileges) -> Result<()> {
        let catalog = self.catalog();
        catalog.object(object).map_or(Ok(()), |object| catalog.require(self.role(), object, wanted))
    }

    /// Whether row-level security applies to the role on this table.
    fn has_row_security(&self, table: Oid) -> bool {
        let catalog = self.catalog();
        catalog.table(table).is_some_and(|table| catalog.row_security_applies(self.role(), table))
    }
}

/// Reads and writes rows, takes locks and changes the catalog, all in the session's transaction.
pub trait TransactionAccess: CatalogAccess {
    fn catalog_txn(&mut self) -> (&mut CatalogTxn, &mut Txn);

    /// Whether the transaction outlasts the statement: it is explicit, the query has other statements, or a function runs it.
    fn is_in_transaction_block(&self) -> bool;

    fn txn(&mut self) -> &mut Txn {
        self.catalog_txn().1
    }

    /// The catalog may be a newer one afterwards.
    fn lock_table(&mut self, table: Oid, mode: LockMode) -> Result<()> {
        let (catalog, txn) = self.catalog_txn();
        catalog.lock_table(txn, table, mode)
    }
}
