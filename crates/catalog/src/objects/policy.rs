//! The policies of row-level security. Each is a part of its table.

use std::sync::Arc;

use base::Oid;

use crate::{Catalog, Event, PUBLIC, Sql, Table};

#[derive(Clone, Debug, Default)]
pub struct RowSecurity {
    pub is_enabled: bool,
    /// Whether it binds the table's owner too.
    pub is_forced: bool,
    /// In order of their names.
    pub policies: Vec<Policy>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub oid: Oid,
    pub name: String,
    pub scope: PolicyScope,
    /// A row must pass one of the permissive policies, and all of the restrictive ones.
    pub is_permissive: bool,
    pub roles: Vec<Oid>,
    /// The condition on existing rows.
    pub using: Option<Arc<Sql>>,
    /// The condition on rows that are written. With none, `using` serves.
    pub check: Option<Arc<Sql>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyScope {
    All,
    Select,
    Write(Event),
}

impl Table {
    pub fn policy(&self, oid: Oid) -> Option<&Policy> {
        self.security.policies.iter().find(|policy| policy.oid == oid)
    }
}

impl Catalog {
    /// Whether a role is held to a table's policies.
    pub fn row_security_applies(&self, role: Oid, table: &Table) -> bool {
        table.security.is_enabled
            && !self.role(role).is_some_and(|role| role.superuser || role.bypasses_row_security)
            && (table.security.is_forced || !self.has_privileges_of(role, table.owner))
    }

    pub fn policies_for<'t>(&self, role: Oid, table: &'t Table, scope: PolicyScope) -> Vec<&'t Policy> {
        let names_role =
            |policy: &&Policy| policy.roles.iter().any(|&named| named == PUBLIC || self.has_privileges_of(role, named));
        let policies = table.security.policies.iter();
        policies.filter(|policy| [PolicyScope::All, scope].contains(&policy.scope)).filter(names_role).collect()
    }
}
