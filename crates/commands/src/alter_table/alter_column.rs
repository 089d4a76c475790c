//! ALTER COLUMN.

use base::{Result, bail, error};
use catalog::{Address, ConstraintKind, ConstraintValidity, Generated, ObjectPart, Table};
use syntax::ast::ColumnChange;

use crate::constraint::ExistingRows;
use crate::object::{drop, find};
use crate::table::{column, sequence};
use crate::{Host, constraint};

pub fn run(host: &mut dyn Host, mut table: Table, name: &str, change: &ColumnChange, copies: &[Address]) -> Result<()> {
    let is_allowed = match change {
        ColumnChange::SetDefault(_) => table.materialized.is_none(),
        ColumnChange::Tune(_) => table.view().is_none(),
        _ => table.query().is_none(),
    };
    if !is_allowed {
        bail!(WRONG_OBJECT_TYPE, "this ALTER action cannot be performed on view \"{}\"", table.name);
    }
    let position = find::column(&table, name)?;
    let (subject, column) = (format!("column \"{name}\" of relation \"{}\"", table.name), &mut table.columns[position]);
    let unready = |state: &str| error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "{subject} {state}");
    match *change {
        ColumnChange::SetDefault(_) if column.generated.is_some() => {
            bail!(
                SYNTAX_ERROR,
                "{subject} is {} column",
                if column.is_identity() { "an identity" } else { "a generated" }
            )
        }
        ColumnChange::SetDefault(None) => column.default = None,
        ColumnChange::SetDefault(Some(default)) => {
            column::set_default(host, column, default)?;
            column::forget_null_default(host, column)?;
        }
        ColumnChange::SetNotNull(true) => {
            if let Some(existing) = table.not_null_of(position).filter(|it| it.standing == ConstraintValidity::Valid) {
                table.constraint_mut(existing.oid).is_local = true;
            }
            constraint::forbid_nulls(host, &mut table, &[position], None, ExistingRows::TestedLater)?
        }
        ColumnChange::SetNotNull(false) => {
            constraint::require_nullable(host, &table, position)?;
            let own = table
                .constraints
                .iter()
                .filter(|it| matches!(it.kind, ConstraintKind::NotNull { column } if column == position));
            return drop::remove(
                host,
                &own.map(|it| Address::constraint(table.oid, it.oid)).chain(copies.iter().copied()).collect::<Vec<_>>(),
                false,
            );
        }
        ColumnChange::SetType { .. } => unreachable!("the types of a statement are changed together, by `retype`"),
        ColumnChange::SetExpression(_) if !column.is_generated() => return Err(unready("is not a generated column")),
        ColumnChange::SetExpression(value) => {
            table.columns[position].default = Some(binder::stored_generation(host, value, &table, position)?);
        }
        ColumnChange::DropExpression { if_exists } if !column.is_generated() => {
            return crate::skip_if(host, if_exists, unready("is not a generated column"));
        }
        ColumnChange::DropExpression { .. } if column.is_virtual() => {
            bail!(FEATURE_NOT_SUPPORTED, "ALTER TABLE / DROP EXPRESSION is not supported for virtual generated columns")
        }
        ColumnChange::DropExpression { .. } => (column.default, column.generated) = (None, None),
        ColumnChange::AddIdentity(_) if !column.not_null => {
            return Err(unready("must be declared NOT NULL before identity can be added"));
        }
        ColumnChange::AddIdentity(_) if column.default.is_some() => {
            return Err(unready("already has a default value or an identity"));
        }
        ColumnChange::AddIdentity(identity) => column::make_identity(host, &mut table, position, identity)?,
        ColumnChange::AlterIdentity { always, options } => {
            let Some(Generated::Identity { always: flag }) = &mut column.generated else {
                return Err(unready("is not an identity column"));
            };
            *flag = always.unwrap_or(*flag);
            sequence::of_identity(host.catalog(), &table, position)
                .map_or(Ok(()), |it| sequence::change(host, it, options))?;
        }
        ColumnChange::DropIdentity { if_exists } => {
            return match sequence::of_identity(host.catalog(), &table, position) {
                Some(oid) => drop::remove(
                    host,
                    &[Address { object: table.oid, part: ObjectPart::Default(position) }, Address::whole(oid)],
                    false,
                ),
                None => crate::skip_if(host, if_exists, unready("is not an identity column")),
            };
        }
        ColumnChange::Tune(ref wish) => column::tune(host, column, wish)?,
    }
    crate::put(host, table)
}
