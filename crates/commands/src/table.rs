//! CREATE TABLE and ALTER TABLE.

use base::{Error, Result, SqlState, bail, error};
use catalog::{Column, Persistence, Rows, Table, oids};
use storage::{LockMode, TreeKind};
use syntax::ast::{self, AlterAction, ConstraintKind, QualifiedName, TableElement};
use types::Category;

use crate::constraint::{self, Contents};
use crate::{Host, naming, options, tablespace};

const MAX_COLUMNS: usize = 1600;

pub fn create(host: &mut dyn Host, create: &ast::CreateTable) -> Result<()> {
    let persistence = match create.persistence {
        ast::Persistence::Permanent => Persistence::Permanent,
        ast::Persistence::Unlogged => Persistence::Unlogged,
        ast::Persistence::Temporary => return Err(Error::unsupported("CREATE TEMPORARY TABLE")),
    };
    let (schema, name) = (naming::creation_schema(host, &create.name)?, create.name.name);
    let is_free = naming::claim(host, schema, name)?;
    if !is_free && create.if_not_exists {
        crate::skip(host, SqlState::DUPLICATE_TABLE, &naming::already_exists(name));
        return Ok(());
    }

    let (mut columns, mut constraints) = (Vec::new(), Vec::new());
    for element in create.elements {
        match element {
            TableElement::Constraint(constraint) => constraints.push(constraint),
            TableElement::Column(definition) => {
                columns.push(column(host, name, definition, &columns)?);
                constraints.extend(definition.constraints);
            }
        }
    }
    let (options, tablespace) = (
        options::storage_parameters(create.options, options::FOR_TABLES)?,
        tablespace::choose(host, create.tablespace)?,
    );
    if !is_free {
        return Err(naming::already_exists(name));
    }

    let mut table = Table {
        oid: crate::new_oid(host),
        schema,
        name: name.to_owned(),
        owner: host.catalog().role_named(host.user()).map_or(oids::BOOTSTRAP_ROLE, |role| role.oid),
        tablespace,
        persistence,
        columns,
        constraints: Vec::new(),
        options,
        rows: Rows::Stored(crate::create_tree(host, TreeKind::Table, persistence, tablespace)?),
        copied_at: 0,
    };
    crate::put(host, table.clone())?;
    let constraints = constraint::in_creation_order(constraints);
    constraints.iter().try_for_each(|constraint| constraint::add(host, &mut table, constraint, Contents::Empty))?;
    if constraints.is_empty() { Ok(()) } else { crate::put(host, table) }
}

fn column(host: &mut dyn Host, table: &str, definition: &ast::ColumnDefinition, earlier: &[Column]) -> Result<Column> {
    let (name, type_name) = (definition.name.name, &definition.type_name);
    if matches!(type_name.name.name, "serial" | "serial2" | "serial4" | "serial8" | "smallserial" | "bigserial") {
        return Err(Error::unsupported("a serial column").at(type_name.name.offset));
    }
    if let Some(collation) = definition.collation.filter(|collation| collation.name != "default") {
        return Err(Error::unsupported("a column's own collation").at(collation.offset));
    }
    let mut column = Column::new(name, binder::resolve_type(type_name)?);
    if earlier.len() == MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns");
    } else if earlier.iter().any(|other| other.name == name) {
        bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
    } else if binder::is_system_column(name) {
        bail!(DUPLICATE_COLUMN, "column name \"{name}\" conflicts with a system column name");
    } else if matches!(column.ty.element().unwrap_or(column.ty).def().category, Category::Pseudo | Category::Unknown) {
        bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {}", column.ty);
    }

    let mut nullable = None;
    for constraint in definition.constraints {
        let conflict =
            |what| error!(SYNTAX_ERROR, "{what} for column \"{name}\" of table \"{table}\"").at(constraint.offset);
        match constraint.kind {
            ConstraintKind::Null | ConstraintKind::NotNull(_) => {
                let says_null = constraint.kind == ConstraintKind::Null;
                if nullable.replace(says_null) == Some(!says_null) {
                    return Err(conflict("conflicting NULL/NOT NULL declarations"));
                }
            }
            ConstraintKind::Default(_) if column.default.is_some() => {
                return Err(conflict("multiple default values specified"));
            }
            ConstraintKind::Default(default) => {
                column.default = Some(binder::stored_default(host, default, &column)?);
            }
            ConstraintKind::Check(_) | ConstraintKind::Key(_) => {}
        }
    }
    Ok(column)
}

pub fn alter(host: &mut dyn Host, name: &QualifiedName, if_exists: bool, actions: &[AlterAction]) -> Result<()> {
    if if_exists && binder::open_relation(host, name, LockMode::AccessExclusive)?.is_none() {
        crate::skip(
            host,
            SqlState::SUCCESSFUL_COMPLETION,
            &binder::missing_relation(&QualifiedName { schema: None, ..*name }),
        );
        return Ok(());
    }
    let mut table = Table::clone(&*crate::open_stored_table(host, name, LockMode::AccessExclusive)?);
    for action in actions {
        match action {
            AlterAction::AddConstraint(constraint) => constraint::add(host, &mut table, constraint, Contents::Unknown)?,
            AlterAction::SetTablespace(to) => {
                tablespace::move_table(host, &mut table, *to)?;
                crate::put(host, table.clone())?;
            }
            AlterAction::SetOptions(given) => {
                let is_replaced = |old: &str| given.iter().any(|new| old.split('=').next() == Some(new.name.name));
                table.options.retain(|old| !is_replaced(old));
                table.options.extend(options::storage_parameters(given, options::FOR_TABLES)?);
            }
        }
    }
    crate::put(host, table)
}
