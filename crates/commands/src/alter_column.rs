//! ALTER COLUMN.

use base::{Result, bail, error};
use binder::RowValue;
use catalog::{Address, Column, ConstraintKind, Generated, Object, Part, Table};
use syntax::ast::{self, ColumnChange, QualifiedName, SequenceOption, TypeName};
use types::Type;

use crate::constraint::{self, Contents};
use crate::{Host, column, drop, find, rewrite, sequence};

/// Whether it is done before the statement's other changes, wherever it is written.
pub fn comes_early(change: &ColumnChange) -> bool {
    use ColumnChange::{DropExpression, DropIdentity, SetDefault, SetNotNull, SetType};
    matches!(
        change,
        SetDefault(None) | SetNotNull(false) | DropExpression { .. } | DropIdentity { .. } | SetType { .. }
    )
}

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
        ColumnChange::SetDefault(Some(default)) => column::set_default(host, column, default)?,
        ColumnChange::SetNotNull(true) => {
            constraint::forbid_nulls(host, &mut table, &[position], None, Contents::Unknown)?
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
        ColumnChange::SetType { ref to, collation, using } => {
            // Foreign keys read a family as a whole, so nothing is tested until all of it has been converted.
            let mut rewritten = Vec::new();
            for member in Vec::from_iter(host.catalog().family_of(table.oid).iter().map(|member| member.oid)) {
                let member = crate::table_copy(host, member);
                let position = find::column(&member, name)?;
                rewritten
                    .extend(set_type(host, &member, position, to, collation, using)?.then_some((member.oid, position)));
            }
            return rewritten
                .into_iter()
                .try_for_each(|(oid, position)| crate::validation::validate_column(host, oid, position));
        }
        ColumnChange::SetExpression(_) if !column.is_computed() => return Err(unready("is not a generated column")),
        ColumnChange::SetExpression(value) => {
            table.columns[position].default = Some(binder::stored_generation(host, value, &table, position)?);
            rewrite::table(host, &table, table.clone(), Some((position, RowValue::Generated(position))))?;
            return crate::validation::validate_column(host, table.oid, position);
        }
        ColumnChange::DropExpression { if_exists } if !column.is_computed() => {
            return crate::skip_if(host, if_exists, unready("is not a generated column"));
        }
        ColumnChange::DropExpression { .. } if column.generated == Some(Generated::Expression { is_virtual: true }) => {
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
                    &[Address { object: table.oid, part: Part::Default(position) }, Address::whole(oid)],
                    false,
                ),
                None => crate::skip_if(host, if_exists, unready("is not an identity column")),
            };
        }
        ColumnChange::Tune(ref wish) => column::tune(host, column, wish)?,
    }
    crate::put(host, table)
}

/// Says whether the values have been replaced.
fn set_type(
    host: &mut dyn Host,
    old: &Table,
    position: usize,
    written: &TypeName,
    collation: Option<QualifiedName>,
    using: Option<&ast::Expr>,
) -> Result<bool> {
    let (to, before, mut new) = (column::collated_type(host, written, collation)?, &old.columns[position], old.clone());
    if before.is_computed() && using.is_some() {
        bail!(INVALID_COLUMN_DEFINITION, "cannot specify USING when altering type of generated column");
    }
    new.columns[position] = Column { ty: to, ..before.clone() };
    column::check_all(&new.columns, true)?;
    let converted = RowValue::Converted(position, to, using);
    binder::bind_row_values(host, old, &[converted])?;
    refuse_dependents(host, old, position)?;
    let default =
        if before.is_computed() { RowValue::Generated(position) } else { RowValue::Default(&new.columns[position]) };
    binder::bind_row_values(host, &new, &[default]).map_err(|_| {
        error!(DATATYPE_MISMATCH, "default for column \"{}\" cannot be cast automatically to type {to}", before.name)
    })?;
    if let Some(oid) = sequence::of_identity(host.catalog(), old, position) {
        sequence::change(host, oid, &[SequenceOption::Type(*written)])?;
    }
    if using.is_none() && keeps_values(before.ty, to) {
        return crate::put(host, new).map(|()| false);
    }
    rewrite::table(host, old, new, Some((position, converted))).map(|()| true)
}

/// Each USING is to read the row as it was, but columns are converted one after another.
pub fn require_independent(host: &mut dyn Host, table: &Table, actions: &[ast::AlterAction]) -> Result<()> {
    let mut converted = Vec::new();
    for action in actions {
        let ast::AlterAction::AlterColumn(name, ColumnChange::SetType { to, collation, using }) = *action else {
            continue;
        };
        let Ok(position) = find::column(table, name) else { continue };
        if using.is_some() && !converted.is_empty() {
            let to = column::collated_type(host, &to, collation)?;
            let bound = binder::bind_row_values(host, table, &[RowValue::Converted(position, to, using)])?;
            bound.values[0].walk(&mut |node| {
                if converted.iter().any(|&earlier: &usize| node.as_column() == Some(bound.row.columns[earlier])) {
                    bail!(
                        FEATURE_NOT_SUPPORTED,
                        "USING cannot read a column whose type the same statement has changed"
                    );
                }
                Ok(())
            })?;
        }
        converted.push(position);
    }
    Ok(())
}

/// Whether every value stays as it is stored, sorts as it did, and meets the constraints that it met.
fn keeps_values(from: Type, to: Type) -> bool {
    let is_text = |ty: Type| [types::oid::TEXT, types::oid::VARCHAR].contains(&ty.oid);
    let widens = is_text(from) && is_text(to) && (to.typmod < 0 || (0..=to.typmod).contains(&from.typmod));
    (from == to || widens) && from.derivation().collation() == to.derivation().collation()
}

fn refuse_dependents(host: &dyn Host, table: &Table, position: usize) -> Result<()> {
    let catalog = host.catalog();
    let on_row_type = |on: Address| [table.row_type, table.array_type].contains(&on.object);
    for dependency in catalog.dependents(Address::whole(table.oid)) {
        let is_stored =
            matches!(catalog.object(dependency.dependent.object), Some(Object::Table(it)) if it.tree().is_some());
        let on_column = dependency.on == Address::column(table.oid, position) && !dependency.is_automatic;
        let is_key = matches!(dependency.dependent.part, Part::Constraint(_));
        if (on_column && !is_key) || (is_stored && on_row_type(dependency.on)) {
            let (name, user) = (&table.columns[position].name, crate::describe(host, dependency.dependent));
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by another object")
                .detail(format!("{user} depends on column \"{name}\"")));
        }
    }
    Ok(())
}
