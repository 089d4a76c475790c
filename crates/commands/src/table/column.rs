//! Defines the columns of a relation.

use std::collections::HashSet;

use base::{Error, Oid, Result, bail, error};
use catalog::{CatalogAccess, Column, Generated, Table};
use syntax::ast::{
    ColumnDefinition, ColumnOption, ConstraintKind, Ident, Identity, QualifiedName, SequenceOption, SourceExpr,
    TypeName,
};
use types::{Type, TypeCategory};

use crate::Host;
use crate::object::options;
use crate::table::sequence;

const MAX_COLUMNS: usize = 1600;

/// The integer type that `serial` or one of its kin stands for.
pub fn serial_type(written: &TypeName) -> Option<Type> {
    match written.name {
        QualifiedName { schema: None, name: "smallserial" | "serial2", .. } => Some(Type::INT2),
        QualifiedName { schema: None, name: "serial" | "serial4", .. } => Some(Type::INT4),
        QualifiedName { schema: None, name: "bigserial" | "serial8", .. } => Some(Type::INT8),
        _ => None,
    }
}

pub fn require_usable(host: &dyn CatalogAccess, ty: Type) -> Result<()> {
    let definer =
        host.catalog().containing_object(ty.oid).filter(|it| it.securable() == Some(catalog::Securable::Type));
    definer.map_or(Ok(()), |definer| host.require_privilege(definer.oid(), catalog::Privileges::USAGE))
}

pub fn collated_type(
    host: &mut dyn binder::Host,
    written: &TypeName,
    collation: Option<QualifiedName>,
) -> Result<Type> {
    let ty = binder::resolve_type(host, written)?;
    require_usable(host, ty)?;
    match collation {
        Some(name) => {
            let derivation = binder::collate_type(host, ty, &name)?.derivation().weakened();
            if derivation.collation().is_none() && ty.def().collation().is_some() {
                return Err(Error::unsupported("the default collation for a domain that has another").at(name.offset));
            }
            ty.collated(derivation)
        }
        _ => Ok(ty),
    }
}

/// A new column with only its name, its type and whether it is generated. [`complete`] adds the rest.
pub fn bare(host: &mut dyn binder::Host, table: &str, definition: &ColumnDefinition) -> Result<Column> {
    let (name, serial) = (definition.name.name, serial_type(&definition.type_name));
    if serial.is_some() && definition.type_name.dimensions > 0 {
        return Err(
            error!(FEATURE_NOT_SUPPORTED, "array of serial is not implemented").at(definition.type_name.name.offset)
        );
    }
    let ty = serial.map_or_else(|| collated_type(host, &definition.type_name, definition.collation), Ok)?;
    let (mut column, mut nullable, mut has_value) = (Column::new(name, ty), serial.map(|_| false), serial.is_some());
    column.tuning.dimensions = definition.type_name.dimensions;
    definition.tuning.iter().try_for_each(|wish| tune(host, &mut column, wish))?;
    for constraint in definition.constraints {
        let conflict =
            |what| error!(SYNTAX_ERROR, "{what} for column \"{name}\" of table \"{table}\"").at(constraint.offset);
        let (says_nullable, gives_value) = match constraint.kind {
            ConstraintKind::Null => (Some(true), false),
            ConstraintKind::NotNull(_) | ConstraintKind::Key(syntax::ast::KeyConstraint { primary: true, .. }) => {
                (Some(false), false)
            }
            ConstraintKind::Identity(_) => (Some(false), true),
            ConstraintKind::Default(_) | ConstraintKind::Generated { .. } => (None, true),
            _ => (None, false),
        };
        if says_nullable.is_some_and(|new| nullable.replace(new) == Some(!new)) {
            return Err(conflict("conflicting NULL/NOT NULL declarations"));
        } else if gives_value && std::mem::replace(&mut has_value, true) {
            return Err(conflict("multiple default values specified"));
        } else if let ConstraintKind::Generated { is_virtual, .. } = constraint.kind {
            column.generated = Some(Generated::Expression { is_virtual });
        }
    }
    Ok(column)
}

/// Fails if one of the columns is virtual. `what` names the kind of object that would use them, in the plural. A virtual column
/// that format 1 has stored is let through.
pub fn refuse_virtual(host: &dyn CatalogAccess, table: &Table, positions: &[usize], what: &str) -> Result<()> {
    if positions.iter().any(|&at| host.catalog().is_computed_on_read(table, at)) {
        bail!(FEATURE_NOT_SUPPORTED, "{what} on virtual generated columns are not supported");
    }
    Ok(())
}

/// SET STATISTICS, STORAGE, COMPRESSION and options. They are checked and recorded, and have no effect.
pub fn tune(host: &mut dyn CatalogAccess, column: &mut Column, wish: &ColumnOption) -> Result<()> {
    const MAX_STATISTICS: i32 = 10_000;
    let (tuning, ty) = (&mut column.tuning, column.ty);
    let letter = |what: &str, name: &str, choices: &[(&str, u8)]| match choices.iter().find(|it| it.0 == name) {
        None => bail!(INVALID_PARAMETER_VALUE, "invalid {what} \"{name}\""),
        Some(_) if ty.def().len != -1 && name != "plain" => {
            bail!(FEATURE_NOT_SUPPORTED, "column data type {ty} does not support {what} \"{name}\"")
        }
        Some(&(_, letter)) => Ok(letter),
    };
    match *wish {
        ColumnOption::Statistics(text) => {
            let target = text.map_or(Ok(-1), |text| Type::INT4.parse(text, host).map(|it| it.as_int() as i32))?;
            if target < -1 {
                bail!(INVALID_PARAMETER_VALUE, "statistics target {target} is too low");
            }
            tuning.statistics = (target >= 0).then_some(target.min(MAX_STATISTICS));
        }
        ColumnOption::Storage(name) => {
            let choices = [("plain", b'p'), ("external", b'e'), ("extended", b'x'), ("main", b'm')];
            tuning.storage = name.map(|name| letter("storage type", name, &choices)).transpose()?;
        }
        ColumnOption::Compression(name) => {
            tuning.compression =
                name.map(|name| letter("compression method", name, &[("pglz", b'p'), ("lz4", b'l')])).transpose()?;
        }
        ColumnOption::SetOptions(given) => options::set(&mut tuning.options, given, options::FOR_COLUMNS)?,
        ColumnOption::ResetOptions(given) => options::reset(&mut tuning.options, given)?,
    }
    Ok(())
}

/// Gives a column what computes its values. The table is in the catalog, and the caller puts it there again. Returns
/// whether that makes the column NOT NULL.
pub fn complete(
    host: &mut dyn Host,
    table: &mut Table,
    position: usize,
    definition: &ColumnDefinition,
) -> Result<bool> {
    if serial_type(&definition.type_name).is_some() {
        return use_sequence(host, table, position, &[]).map(|()| true);
    }
    for constraint in definition.constraints {
        match constraint.kind {
            ConstraintKind::Default(_) if table.columns[position].is_generated() => bail!(
                INVALID_COLUMN_DEFINITION,
                "column \"{}\" inherits from generated column but specifies default",
                definition.name.name
            ),
            ConstraintKind::Default(default) => set_default(host, &mut table.columns[position], default)?,
            ConstraintKind::Generated { value, is_virtual } => {
                table.columns[position].generated = Some(Generated::Expression { is_virtual });
                table.columns[position].default = Some(binder::stored_generation(host, value, table, position)?);
            }
            ConstraintKind::Identity(identity) => return make_identity(host, table, position, identity).map(|()| true),
            _ => {}
        }
    }
    Ok(false)
}

pub fn set_default(host: &mut dyn binder::Host, column: &mut Column, default: SourceExpr) -> Result<()> {
    column.default = Some(binder::stored_default(host, default, column)?);
    Ok(())
}

/// `DEFAULT NULL` is not kept. All that it can do is to keep an inherited default away, so this comes after those.
pub fn forget_null_default(host: &mut dyn binder::Host, column: &mut Column) -> Result<()> {
    if column.default.is_some() && binder::is_null_default(host, column)? {
        column.default = None;
    }
    Ok(())
}

pub fn make_identity(host: &mut dyn Host, table: &mut Table, position: usize, identity: Identity) -> Result<()> {
    table.columns[position].generated = Some(Generated::Identity { always: identity.always });
    use_sequence(host, table, position, identity.options)
}

fn use_sequence(host: &mut dyn Host, table: &mut Table, position: usize, options: &[SequenceOption]) -> Result<()> {
    let Oid(sequence) = sequence::add_for_column(host, table, position, options)?;
    let function = if table.columns[position].is_identity() { "trunkline_next_identity" } else { "nextval" };
    let (text, arena) = (format!("pg_catalog.{function}('{sequence}'::pg_catalog.regclass)"), syntax::Arena::new());
    let default = SourceExpr { expr: &syntax::parse_expr(&arena, &text)?, text: &text, offset: 0 };
    let outer = std::mem::replace(host.lookup_mode(), binder::LookupMode::Trusted);
    let outcome = set_default(host, &mut table.columns[position], default);
    *host.lookup_mode() = outer;
    outcome
}

/// The columns of a query's result. The first few get the `names`.
pub fn of_query(output: &[ir::OutputColumn], names: &[Ident]) -> Vec<Column> {
    let names = names.iter().map(|name| Some(name.name)).chain(std::iter::repeat(None));
    output.iter().zip(names).map(|(column, name)| Column::new(name.unwrap_or(&column.name), column.ty)).collect()
}

pub fn check_all(columns: &[Column], has_system_columns: bool) -> Result<()> {
    if columns.len() > MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns");
    }
    let mut seen = HashSet::new();
    let is_pseudo =
        |ty: Type| matches!(ty.element().unwrap_or(ty).def().category, TypeCategory::Pseudo | TypeCategory::Unknown);
    for Column { name, ty, .. } in columns {
        if !seen.insert(name) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        } else if has_system_columns && binder::is_system_column(name) {
            bail!(DUPLICATE_COLUMN, "column name \"{name}\" conflicts with a system column name");
        } else if is_pseudo(*ty) {
            bail!(INVALID_TABLE_DEFINITION, "column \"{name}\" has pseudo-type {ty}");
        } else if let Some(fields) = ty.base().element().unwrap_or(*ty).base().fields()
            && let Some(field) = fields.iter().find(|field| is_pseudo(field.ty))
        {
            // Only the row type of a catalog can have such a field.
            bail!(INVALID_TABLE_DEFINITION, "column \"{}\" has pseudo-type {}", field.name, field.ty);
        } else if ty.derivation() == types::Derivation::Conflict {
            bail!(INDETERMINATE_COLLATION, "could not determine which collation to use for column \"{name}\"");
        }
    }
    Ok(())
}
