//! Row-level security. Policies become conditions on the rows that are read, and checks on those that are written.
//!
//! A row must meet at least one *permissive* policy and every *restrictive* one, so permissive `p` and `q` with restrictive
//! `r` give `(p OR q) AND r`. With no permissive policy, no row is allowed. PostgreSQL's counterpart is `rowsecurity.c`.
//!
//! Which of them apply depends on the role and the catalog, and a plan serves only one of each.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use catalog::{Event, Policy, PolicyScope, Sql, Table};
use ir::{Change, Check, CheckKind, Columns, Expr, ExprKind, MergeAction, TableRef, Write};
use syntax::ast::{self, SourceExpr};
use types::Type;

use crate::names::clause::Clause;
use crate::names::scope::Relation;
use crate::{Binder, Host, LookupMode};

functions::unlisted! {
    REQUIRE = {
        stable "require_policy" (holds: BOOL?, complaint: TEXT) -> BOOL {
            if holds != Some(true) {
                bail!(INSUFFICIENT_PRIVILEGE, "{complaint}");
            }
            true
        }
    }
}

/// Checks the USING or the WITH CHECK of a policy.
pub fn stored_policy(host: &mut dyn Host, condition: SourceExpr, table: &Table) -> Result<Arc<Sql>> {
    let (mut binder, row) = Binder::with_row(host, table);
    Ok(binder.recording(condition.text, |binder| binder.policy_expr(condition.expr, &row))?.1)
}

pub fn bind_policy(host: &mut dyn Host, table: &Table, condition: &Arc<Sql>) -> Result<(Columns, TableRef, Expr)> {
    let (mut binder, row) = Binder::with_row(host, table);
    let bound = binder.stored(condition, |binder, condition| binder.policy_expr(condition, &row))?;
    Ok((binder.columns, row, bound))
}

/// Which of a policy's conditions is wanted, and what a row that fails it is called.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PolicyUse {
    /// An existing row is hidden unless it meets USING.
    Visible,
    /// A new row must meet WITH CHECK, or USING if the policy has none.
    Writable,
    /// The row that ON CONFLICT DO UPDATE is about to change must meet USING.
    Conflicting,
    /// The row that MERGE is about to change must meet USING.
    Merged,
}

/// The conditions that a row must all meet, each with the name of its policy if it has just one.
type PolicyConditions = Vec<(Option<String>, Expr)>;

impl Binder<'_> {
    pub(crate) fn has_row_security(&mut self, role: Oid, table: &Table) -> bool {
        let is_exempt = self.is_trusted || self.is_for_deparser || self.is_recording;
        if !table.security.is_enabled || is_exempt || !self.host.catalog().row_security_applies(role, table) {
            return false;
        }
        if self.host.setting("row_security").as_deref() == Some("off") {
            let message = format!("query would be affected by row-level security policy for table \"{}\"", table.name);
            self.denial.get_or_insert(error!(INSUFFICIENT_PRIVILEGE, "{message}"));
        }
        true
    }

    /// Hides the rows that the policies of a scope do not let a role have.
    pub(crate) fn apply_policies(&mut self, role: Oid, row: &mut TableRef, scope: PolicyScope) -> Result<()> {
        if self.has_row_security(role, &row.table) {
            let policy_conditions = self.policy_conditions(role, row, scope, PolicyUse::Visible)?;
            row.policies.extend(policy_conditions.into_iter().map(|(_, condition)| condition));
        }
        Ok(())
    }

    /// Applies the policies to a write. This comes last, when it is known whether the statement reads its target: if it does,
    /// the policies for SELECT count too.
    pub(crate) fn apply_write_policies(&mut self, write: &mut Write) -> Result<()> {
        let Write { old, new, change, checks, returning, .. } = write;
        let Some(role) =
            self.level().layers.last().map(|layer| layer.role).filter(|&role| self.has_row_security(role, &old.table))
        else {
            return Ok(());
        };
        let is_targets =
            |id| [&*old, &*new].iter().any(|row| row.columns.contains(&id) || row.system_column(id).is_some());
        let reads = self.level().mentions.iter().any(|&(id, _)| is_targets(id));
        let scopes =
            |event, reads: bool| [PolicyScope::Write(event)].into_iter().chain(reads.then_some(PolicyScope::Select));
        let mut written = Vec::new();
        match change {
            Change::Insert { on_conflict, .. } => {
                written.push((Event::Insert, reads));
                if let Some(update) = on_conflict.as_mut().and_then(|clause| clause.update.as_mut()) {
                    written.push((Event::Update, reads));
                    for scope in scopes(Event::Update, reads) {
                        self.enforce_policies_after(&mut update.filter, role, old, scope, PolicyUse::Conflicting)?;
                    }
                }
            }
            Change::Update { .. } => {
                written.push((Event::Update, reads));
                scopes(Event::Update, reads).try_for_each(|scope| self.apply_policies(role, old, scope))?;
            }
            Change::Delete { .. } => {
                scopes(Event::Delete, reads).try_for_each(|scope| self.apply_policies(role, old, scope))?
            }
            Change::Merge(merge) => {
                self.apply_policies(role, old, PolicyScope::Select)?;
                written = vec![(Event::Insert, reads && !returning.is_empty()), (Event::Update, reads)];
                for arm in &mut merge.arms {
                    let event = match arm.action {
                        MergeAction::Update(_) => Event::Update,
                        MergeAction::Delete => Event::Delete,
                        MergeAction::Nothing | MergeAction::Insert(_) => continue,
                    };
                    self.enforce_policies_after(
                        &mut arm.condition,
                        role,
                        old,
                        PolicyScope::Write(event),
                        PolicyUse::Merged,
                    )?;
                }
            }
        }
        for (event, reads) in written {
            for scope in scopes(event, reads) {
                let check = |condition| Check { name: String::new(), condition, kind: CheckKind::Policy(event) };
                checks.extend(self.enforced_conditions(role, new, scope, PolicyUse::Writable)?.into_iter().map(check));
            }
        }
        Ok(())
    }

    /// Makes it an error for a row to meet `condition` and fail the policies.
    fn enforce_policies_after(
        &mut self,
        condition: &mut Option<Expr>,
        role: Oid,
        row: &TableRef,
        scope: PolicyScope,
        policy_use: PolicyUse,
    ) -> Result<()> {
        let met = condition.take().map(|it| Expr::new(ExprKind::IsBool(Box::new(it), true), Type::BOOL));
        *condition =
            Expr::conjunction(met.into_iter().chain(self.enforced_conditions(role, row, scope, policy_use)?).collect());
        Ok(())
    }

    /// The policies' conditions, each wrapped so that it raises an error unless it is true.
    fn enforced_conditions(
        &mut self,
        role: Oid,
        row: &TableRef,
        scope: PolicyScope,
        policy_use: PolicyUse,
    ) -> Result<Vec<Expr>> {
        let subject = if policy_use == PolicyUse::Merged { "target" } else { "new" };
        let which = if policy_use == PolicyUse::Writable { "" } else { " (USING expression)" };
        let insist = |(name, condition): (Option<String>, Expr)| {
            let name = name.map(|name| format!(" \"{name}\"")).unwrap_or_default();
            let complaint = format!(
                "{subject} row violates row-level security policy{name}{which} for table \"{}\"",
                row.table.name
            );
            let args = vec![condition, Expr::constant(complaint.into(), Type::TEXT)];
            Expr::new(ExprKind::Call { function: REQUIRE, args }, Type::BOOL)
        };
        Ok(self.policy_conditions(role, row, scope, policy_use)?.into_iter().map(insist).collect())
    }

    fn policy_conditions(
        &mut self,
        role: Oid,
        row: &TableRef,
        scope: PolicyScope,
        policy_use: PolicyUse,
    ) -> Result<PolicyConditions> {
        let policies = self.host.catalog().policies_for(role, &row.table, scope);
        let condition_of = |policy: &Policy| {
            let check = if policy_use == PolicyUse::Writable && scope != PolicyScope::Select {
                policy.check.clone()
            } else {
                None
            };
            check.or(policy.using.clone())
        };
        let (mut permissions, mut policy_conditions) = (Vec::new(), Vec::new());
        for (policy, sql) in policies.into_iter().filter_map(|policy| Some((policy, condition_of(policy)?))) {
            let bound = self.stored_policy_expr(role, &sql, row)?;
            if policy.is_permissive {
                permissions.push(bound)
            } else {
                policy_conditions.push((Some(policy.name.clone()), bound))
            }
        }
        if permissions.is_empty() {
            return Ok(vec![(None, Expr::bool(false))]);
        }
        let permitted = (None, Expr::new(ExprKind::Or(permissions), Type::BOOL));
        policy_conditions.insert(if policy_use == PolicyUse::Visible { policy_conditions.len() } else { 0 }, permitted);
        Ok(policy_conditions)
    }

    /// The tables that it reads are subject to their own policies, and to the role's privileges.
    fn stored_policy_expr(&mut self, role: Oid, sql: &Arc<Sql>, row: &TableRef) -> Result<Expr> {
        let (arena, table) = (syntax::Arena::new(), &row.table);
        let outer = std::mem::replace(&mut self.role, role);
        let is_open = self.open_policies.contains(&table.oid);
        let reads_tables = sql.meanings.iter().filter(|it| it.name_kind == catalog::NameKind::Relation).count() > 1
            || self.open_policies.iter().filter(|&&open| open == table.oid).count() > 1;
        if is_open && reads_tables {
            bail!(INVALID_OBJECT_DEFINITION, "infinite recursion detected in policy for relation \"{}\"", table.name);
        }
        self.open_policies.push(table.oid);
        // A view that leads back to the table is no cycle of views.
        let open_views = std::mem::take(&mut self.open_views);
        let bound = self.replaying(sql, |binder| binder.policy_expr(&syntax::parse_expr(&arena, &sql.text)?, row));
        self.open_policies.pop();
        (self.role, self.open_views) = (outer, open_views);
        bound
    }

    fn policy_expr(&mut self, condition: &ast::Expr, row: &TableRef) -> Result<Expr> {
        let name = self.name_of_own_table(&row.table);
        self.in_level(|binder| {
            let mut relation = Relation { name: Some(name), ..Relation::of_table(row) };
            // The table's own columns need no privilege.
            if !matches!(binder.host.lookup_mode(), LookupMode::Recording(_)) {
                for column in &mut relation.columns {
                    column.origin = None;
                }
            }
            let relation = binder.as_recorded(&row.table, relation);
            binder.add_relation(relation, None)?;
            binder.in_clause(Clause::Policy, |binder| binder.condition("POLICY", condition))
        })
    }
}
