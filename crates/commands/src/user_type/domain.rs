//! The defaults and constraints of domains.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use binder::RowValue;
use catalog::{Column, Constraint, ConstraintKind, ConstraintValidity, Domain, Object, Sql};
use storage::LockMode;
use syntax::ast::{self, ColumnDefinition, ConstraintKind as Written, DomainChange, SourceExpr};
use types::{Type, TypeCategory, Value};

use crate::Host;
use crate::object::naming;
use crate::table::column;
use crate::user_type::{in_use, stored_uses};

pub fn define(host: &mut dyn binder::Host, written: &ColumnDefinition) -> Result<Domain> {
    let (name, base) = (written.name.name, column::collated_type(host, &written.type_name, written.collation)?);
    if matches!(base.element().unwrap_or(base).def().category, TypeCategory::Pseudo | TypeCategory::Unknown) {
        bail!(DATATYPE_MISMATCH, "\"{base}\" is not a valid base type for a domain");
    }
    let inherited = host.catalog().user_type(base.oid).and_then(|base| base.domain()?.default.clone());
    let (mut domain, mut nullable) = (Domain { base, default: None, constraints: Vec::new() }, None);
    for constraint in written.constraints {
        let says_nullable = constraint.kind == Written::Null;
        match constraint.kind {
            Written::Default(_) if domain.default.is_some() => bail!(SYNTAX_ERROR, "multiple default expressions"),
            Written::Default(default) => domain.default = stored_default(host, default, name, base)?,
            Written::Null | Written::NotNull(_) => match nullable.replace(says_nullable) {
                Some(earlier) if earlier != says_nullable => {
                    bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL constraints")
                }
                Some(false) => bail!(INVALID_OBJECT_DEFINITION, "redundant NOT NULL constraint definition"),
                _ if says_nullable => {}
                _ => add_constraint(host, name, &mut domain, constraint)?,
            },
            _ => add_constraint(host, name, &mut domain, constraint)?,
        }
    }
    Ok(Domain { default: domain.default.or(inherited), ..domain })
}

fn stored_default(
    host: &mut dyn binder::Host,
    default: SourceExpr,
    name: &str,
    base: Type,
) -> Result<Option<Arc<Sql>>> {
    let mut column = Column::new(name, base);
    crate::table::column::set_default(host, &mut column, default)?;
    crate::table::column::forget_null_default(host, &mut column)?;
    Ok(column.default)
}

fn require_unused(domain: &Domain, domain_name: &str, name: &str) -> Result<()> {
    if domain.constraints.iter().any(|constraint| constraint.name == name) {
        bail!(DUPLICATE_OBJECT, "constraint \"{name}\" for domain \"{domain_name}\" already exists");
    }
    Ok(())
}

fn add_constraint(
    host: &mut dyn binder::Host,
    domain_name: &str,
    domain: &mut Domain,
    written: &ast::Constraint,
) -> Result<()> {
    let said = written.attributes;
    if said.mentions_deferral() || said.enforced.is_some() || said.inherits.is_some() {
        bail!(FEATURE_NOT_SUPPORTED, "a domain's constraint cannot say how it is deferred, enforced or inherited");
    }
    let (label, kind) = match written.kind {
        Written::Check(condition) => {
            let condition = binder::stored_domain_check(host, condition, domain.base)?;
            ("check", ConstraintKind::Check { condition })
        }
        Written::NotNull(_) => ("not_null", ConstraintKind::NotNull { column: 0 }),
        _ => bail!(SYNTAX_ERROR, "this kind of constraint is not possible for domains"),
    };
    let name = match written.name {
        Some(name) => require_unused(domain, domain_name, name).map(|()| name.to_owned())?,
        None => naming::choose(domain_name, &[], label, |name| Ok(require_unused(domain, domain_name, name).is_ok()))?,
    };
    let standing = if written.attributes.not_valid { ConstraintValidity::NotValid } else { ConstraintValidity::Valid };
    domain.constraints.push(Constraint { standing, ..Constraint::new(crate::new_oid(host), name, kind) });
    Ok(())
}

pub fn alter(
    host: &mut dyn Host,
    oid: Oid,
    domain_name: &str,
    domain: &mut Domain,
    change: DomainChange,
) -> Result<()> {
    let find = |domain: &Domain, name: &str| {
        let found = domain.constraints.iter().position(|constraint| constraint.name == name);
        found
            .ok_or_else(|| error!(UNDEFINED_OBJECT, "constraint \"{name}\" of domain \"{domain_name}\" does not exist"))
    };
    match change {
        DomainChange::SetDefault(default) => {
            domain.default =
                default.map(|default| stored_default(host, default, domain_name, domain.base)).transpose()?.flatten();
        }
        DomainChange::DropNotNull => domain.constraints.retain(|it| !matches!(it.kind, ConstraintKind::NotNull { .. })),
        DomainChange::AddConstraint(ast::Constraint { kind: Written::NotNull(_), .. })
            if domain.not_null().is_some() => {}
        DomainChange::AddConstraint(written) => {
            add_constraint(host, domain_name, domain, &written)?;
            let added = domain.constraints.last().filter(|added| added.standing == ConstraintValidity::Valid);
            added.map_or(Ok(()), |added| validate(host, oid, domain_name, domain.base, &added.kind))?;
        }
        DomainChange::DropConstraint { name, if_exists } => match find(domain, name) {
            Ok(position) => _ = domain.constraints.remove(position),
            Err(missing) => crate::skip_if(host, if_exists, missing)?,
        },
        DomainChange::RenameConstraint { old, new } => {
            let position = find(domain, old)?;
            require_unused(domain, domain_name, new)?;
            new.clone_into(&mut domain.constraints[position].name);
        }
        DomainChange::Validate(name) => {
            let position = find(domain, name)?;
            let constraint = &mut domain.constraints[position];
            if !matches!(constraint.kind, ConstraintKind::Check { .. }) {
                bail!(WRONG_OBJECT_TYPE, "constraint \"{name}\" of domain \"{domain_name}\" is not a check constraint");
            }
            validate(host, oid, domain_name, domain.base, &constraint.kind)?;
            constraint.standing = ConstraintValidity::Valid;
        }
    }
    Ok(())
}

/// Tests the stored values of a domain against a constraint.
fn validate(host: &mut dyn Host, oid: Oid, name: &str, base: Type, kind: &ConstraintKind) -> Result<()> {
    for used in stored_uses(host.catalog(), oid) {
        if !used.is_direct {
            return Err(in_use(host.catalog(), name, &used));
        }
        let Some(Object::Table(table)) = crate::object::find::open_oid(host, used.table, LockMode::Share)? else {
            continue;
        };
        let (value, is_wrong, code, problem): (_, fn(&Value) -> bool, _, _) = match kind {
            ConstraintKind::Check { condition, .. } => (
                RowValue::DomainCheck(used.position, base, condition),
                |passed| matches!(passed, Value::Bool(false)),
                base::SqlState::CHECK_VIOLATION,
                "values that violate the new constraint",
            ),
            _ => (RowValue::Column(used.position), Value::is_null, base::SqlState::NOT_NULL_VIOLATION, "null values"),
        };
        let (values, column) = (binder::bind_row_values(host, &table, &[value])?, &table.columns[used.position].name);
        if executor::find_wrong_value(host, &values, executor::Rows::All, is_wrong)?.is_some() {
            let message = format!("column \"{column}\" of table \"{}\" contains {problem}", table.name);
            return Err(base::Error::new(code, message).table(&table.name).column(column));
        }
    }
    Ok(())
}
