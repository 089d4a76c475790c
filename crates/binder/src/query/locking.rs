//! The locking clauses: FOR UPDATE, FOR NO KEY UPDATE, FOR SHARE and FOR KEY SHARE.

use base::{Result, bail, error};
use catalog::{Event, PolicyScope};
use ir::{Distinct, FromItem, JoinKind, RowLock, TableFunctions, TableRef};
use storage::LockMode;
use syntax::ast::{self, QualifiedName};

use crate::Binder;

pub(crate) fn not_with_set_operation(locking: &ast::Locking) -> base::Error {
    error!(FEATURE_NOT_SUPPORTED, "{} is not allowed with UNION/INTERSECT/EXCEPT", locking.strength.clause())
}

impl Binder<'_> {
    /// Applies a locking clause to a query's tables.
    pub(crate) fn lock_rows(&mut self, select: &mut ir::Select, locking: &ast::Locking) -> Result<()> {
        let clause = locking.strength.clause();
        let obstacle = match &select.grouping {
            _ if select.distinct != Distinct::No => Some("DISTINCT clause"),
            Some(grouping) if !grouping.keys.is_empty() => Some("GROUP BY clause"),
            Some(grouping) if grouping.having.is_some() => Some("HAVING clause"),
            Some(_) => Some("aggregate functions"),
            None if !select.windows.is_empty() => Some("window functions"),
            None if !select.set_returning_calls.is_empty() => Some("set-returning functions in the target list"),
            None => None,
        };
        if let Some(obstacle) = obstacle {
            bail!(FEATURE_NOT_SUPPORTED, "{clause} is not allowed with {obstacle}");
        }
        for name in locking.of.iter().map(Some).chain(locking.of.is_empty().then_some(None)) {
            if let Some(QualifiedName { schema: Some(_), offset, .. }) = name {
                return Err(error!(SYNTAX_ERROR, "{clause} must specify unqualified relation names").at(*offset));
            }
            let mut found = false;
            for item in &mut select.from {
                found |= self.lock_item(item, name, locking, false)?;
            }
            if let (Some(name), false) = (name, found) {
                return Err(error!(UNDEFINED_TABLE, "relation \"{name}\" in {clause} clause not found in FROM clause")
                    .at(name.offset));
            }
        }
        Ok(())
    }

    /// Locks what is called `only` within an item, or else all of it. Returns whether anything is so called.
    fn lock_item(
        &mut self,
        item: &mut FromItem,
        only: Option<&QualifiedName>,
        locking: &ast::Locking,
        nullable: bool,
    ) -> Result<bool> {
        base::stack::check()?;
        let clause = locking.strength.clause();
        match item {
            FromItem::Join(join) => {
                let is_nullable = |side| nullable || join.kind == side || join.kind == JoinKind::Full;
                let left_nullable = is_nullable(JoinKind::Right);
                let right_nullable = is_nullable(JoinKind::Left);
                let found = self.lock_item(&mut join.left, only, locking, left_nullable)?;
                return Ok(found | self.lock_item(&mut join.right, only, locking, right_nullable)?);
            }
            FromItem::Table(TableRef { alias, .. })
            | FromItem::Subquery { alias, .. }
            | FromItem::Cte { alias, .. }
            | FromItem::Functions(TableFunctions { alias, .. })
                if only.is_some_and(|only| only.name != alias) =>
            {
                return Ok(false);
            }
            FromItem::Functions(_) | FromItem::Cte { .. } => {
                if let Some(only) = only {
                    let what = if matches!(item, FromItem::Functions(_)) { "a function" } else { "a WITH query" };
                    return Err(error!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to {what}").at(only.offset));
                }
            }
            _ if nullable => {
                bail!(FEATURE_NOT_SUPPORTED, "{clause} cannot be applied to the nullable side of an outer join")
            }
            FromItem::Subquery { query, .. } => {
                self.note_row_lock(query.output.first().copied());
                match &mut query.body {
                    ir::Body::Select(select) => self.lock_rows(select, &ast::Locking { of: &[], ..*locking })?,
                    ir::Body::SetOperation(_) => return Err(not_with_set_operation(locking)),
                    ir::Body::Values(_) => {}
                }
            }
            FromItem::Table(table) if table.table.materialized.is_some() => {
                bail!(WRONG_OBJECT_TYPE, "cannot lock rows in materialized view \"{}\"", table.table.name)
            }
            FromItem::Table(table) => {
                self.note_row_lock(Some(table.row_id));
                self.apply_policies(self.reader_of(table.row_id), table, PolicyScope::Write(Event::Update))?;
                if table.table.tree().is_none() {
                    bail!(FEATURE_NOT_SUPPORTED, "cannot lock rows in system catalog \"{}\"", table.table.name);
                }
                let (catalog, txn) = self.host.catalog_txn();
                catalog.lock_object(txn, table.table.oid, LockMode::RowShare)?;
                let new = row_lock(locking);
                let old = table.lock.unwrap_or(new);
                table.lock = Some(RowLock { strength: old.strength.max(new.strength), wait: old.wait.max(new.wait) });
            }
        }
        Ok(true)
    }
}

pub(crate) fn row_lock(locking: &ast::Locking) -> RowLock {
    let strength = match locking.strength {
        ast::LockStrength::KeyShare => ir::LockStrength::KeyShare,
        ast::LockStrength::Share => ir::LockStrength::Share,
        ast::LockStrength::NoKeyUpdate => ir::LockStrength::NoKeyUpdate,
        ast::LockStrength::Update => ir::LockStrength::Update,
    };
    let wait = match locking.wait {
        ast::LockWait::Block => ir::LockWait::Wait,
        ast::LockWait::SkipLocked => ir::LockWait::SkipLocked,
        ast::LockWait::NoWait => ir::LockWait::NoWait,
    };
    RowLock { strength, wait }
}
