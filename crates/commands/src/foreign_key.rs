//! Defines foreign keys, tests the rows that are there already, and writes the SQL by which keys are enforced.

use std::sync::Arc;

use base::{Error, Result, bail, error};
use catalog::{Catalog, Constraint, ForeignKey, Index, IndexKey, KeyAction, Persistence, Table};
use functions::CastContext;
use storage::LockMode;
use syntax::ast::{self, Ident};
use syntax::quote_identifier;
use types::{Type, Value, oid};

use crate::{Host, find};

/// Keeps writers out of the referenced table, whose plans lack the new key.
pub const PARENT_LOCK: LockMode = LockMode::ShareRowExclusive;
const MAX_COLUMNS: usize = 32;

pub fn define(host: &mut dyn Host, table: &Table, written: &ast::ForeignKey, name: Option<&str>) -> Result<ForeignKey> {
    let parent = find::open_stored_table(host, &written.parent, PARENT_LOCK).map_err(crate::without_offset)?;
    if parent.materialized.is_some() {
        return Err(find::wrong_kind(&parent.name, ast::ObjectKind::Table));
    }
    if parent.is_partitioned() {
        crate::family::lock(host, parent.oid, PARENT_LOCK)?;
    }
    let (stored, parent) = (&parent, if parent.oid == table.oid { table } else { &parent });
    require_durable(table.persistence, parent.persistence)?;
    let (columns, set_columns) = (positions(table, written.columns)?, positions(table, written.set_columns)?);
    if let Some(&stray) = set_columns.iter().find(|position| !columns.contains(position)) {
        let name = &table.columns[stray].name;
        bail!(
            INVALID_COLUMN_REFERENCE,
            "column \"{name}\" referenced in ON DELETE SET action must be part of foreign key"
        );
    }
    let listed = positions(parent, written.parent_columns)?;
    let index = referenced_index(host.catalog(), parent, &listed)?;
    let parent_columns =
        if listed.is_empty() { index.keys.iter().filter_map(IndexKey::column).collect() } else { listed };
    for &position in &parent_columns {
        host.catalog().require_on_column(host.role(), stored, Some(position), catalog::Privileges::REFERENCES)?;
    }
    if columns.len() != parent_columns.len() {
        bail!(INVALID_FOREIGN_KEY, "number of referencing and referenced columns for foreign key disagree");
    }
    let [on_update, on_delete] = [written.on_update, written.on_delete].map(|action| match action {
        ast::KeyAction::NoAction => KeyAction::NoAction,
        ast::KeyAction::Restrict => KeyAction::Restrict,
        ast::KeyAction::Cascade => KeyAction::Cascade,
        ast::KeyAction::SetNull => KeyAction::SetNull,
        ast::KeyAction::SetDefault => KeyAction::SetDefault,
    });
    let assigns = |action| matches!(action, KeyAction::SetNull | KeyAction::SetDefault);
    if (assigns(on_update) || assigns(on_delete) || on_update == KeyAction::Cascade)
        && columns.iter().any(|&at| table.columns[at].is_computed())
    {
        bail!(SYNTAX_ERROR, "invalid action for foreign key constraint containing generated column");
    }
    let set_columns = (0..set_columns.len())
        .filter(|&at| !set_columns[..at].contains(&set_columns[at]))
        .map(|at| set_columns[at])
        .collect();
    let (index, match_full) = (index.oid, written.match_full);
    let key = ForeignKey {
        columns,
        parent: parent.oid,
        parent_columns,
        index,
        match_full,
        on_update,
        on_delete,
        set_columns,
    };
    let unnamed =
        || format!("{}_{}_fkey", table.name, Vec::from_iter(written.columns.iter().map(|it| it.name)).join("_"));
    require_comparable(table, parent, &key, &name.map_or_else(unnamed, str::to_owned)).map(|()| key)
}

/// The referenced rows must last as long as those that refer to them.
pub fn require_durable(child: Persistence, parent: Persistence) -> Result<()> {
    let (own, allowed) = match child {
        Persistence::Permanent if parent != child => ("permanent", "permanent"),
        Persistence::Unlogged if parent.is_temporary() => ("unlogged", "permanent or unlogged"),
        Persistence::Temporary(_) if !parent.is_temporary() => ("temporary", "temporary"),
        _ => return Ok(()),
    };
    bail!(INVALID_TABLE_DEFINITION, "constraints on {own} tables may reference only {allowed} tables")
}

fn positions(table: &Table, names: &[Ident]) -> Result<Vec<usize>> {
    if names.len() > MAX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot have more than {MAX_COLUMNS} keys in a foreign key");
    }
    let find = |&Ident { name, .. }: &Ident| match table.column_named(name) {
        Some((position, _)) => Ok(position),
        None if binder::is_system_column(name) => {
            bail!(FEATURE_NOT_SUPPORTED, "system columns cannot be used in foreign keys")
        }
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" referenced in foreign key constraint does not exist"),
    };
    names.iter().map(find).collect()
}

/// With no columns, that of the primary key.
fn referenced_index<'a>(catalog: &'a Catalog, parent: &Table, columns: &[usize]) -> Result<&'a Arc<Index>> {
    if (1..columns.len()).any(|at| columns[..at].contains(&columns[at])) {
        bail!(INVALID_FOREIGN_KEY, "foreign key referenced-columns list must not contain duplicates");
    }
    let covers = |index: &Index| index.keys.iter().all(|key| key.column().is_some_and(|at| columns.contains(&at)));
    let fitting = catalog.indexes_of(parent.oid).filter(|index| match columns.len() {
        0 => index.primary,
        count => {
            index.unique
                && index.state == catalog::IndexState::Valid
                && index.predicate.is_none()
                && index.keys.len() == count
                && covers(index)
        }
    });
    let name = &parent.name;
    match fitting.min_by_key(|index| index.deferrable) {
        Some(index) if !index.deferrable => Ok(index),
        Some(_) => bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot use a deferrable unique constraint for referenced table \"{name}\""
        ),
        None if columns.is_empty() => {
            bail!(UNDEFINED_OBJECT, "there is no primary key for referenced table \"{name}\"")
        }
        None => bail!(
            INVALID_FOREIGN_KEY,
            "there is no unique constraint matching given keys for referenced table \"{name}\""
        ),
    }
}

/// Whether `=` takes the two as they are.
fn are_kin(a: Type, b: Type) -> bool {
    const FAMILIES: [&[base::Oid]; 4] = [
        &[oid::INT2, oid::INT4, oid::INT8],
        &[oid::FLOAT4, oid::FLOAT8],
        &[oid::TEXT, oid::VARCHAR, oid::NAME],
        &[oid::DATE, oid::TIMESTAMP, oid::TIMESTAMPTZ],
    ];
    let (a, b) = (a.base().oid, b.base().oid);
    a == b || FAMILIES.iter().any(|family| family.contains(&a) && family.contains(&b))
}

pub fn require_comparable(child: &Table, parent: &Table, key: &ForeignKey, name: &str) -> Result<()> {
    for (&own, &other) in key.columns.iter().zip(&key.parent_columns) {
        let (own, other) = (&child.columns[own], &parent.columns[other]);
        let widens = other.ty.base().element().is_none()
            && functions::cast(own.ty, other.ty).is_some_and(|cast| cast.context == CastContext::Implicit);
        let collations = [own, other].map(|column| column.ty.derivation().collation());
        let (error, problem) = if !are_kin(own.ty, other.ty) && !widens {
            (base::SqlState::DATATYPE_MISMATCH, format!("types: {} and {}", own.ty, other.ty))
        } else if collations[0] != collations[1] && collations.iter().flatten().any(|it| !it.spec().deterministic) {
            (base::SqlState::COLLATION_MISMATCH, "collations".to_owned())
        } else {
            continue;
        };
        let columns =
            format!("\"{}\" of the referencing table and \"{}\" of the referenced table", own.name, other.name);
        return Err(Error::new(error, format!("foreign key constraint \"{name}\" cannot be implemented"))
            .detail(format!("Key columns {columns} are of incompatible {problem}.")));
    }
    Ok(())
}

pub fn test_rows(host: &mut dyn Host, table: &Table, constraint: &Constraint, key: &ForeignKey) -> Result<()> {
    // The query must find the table with any columns that it has just gained.
    crate::put(host, table.clone())?;
    let parent = crate::table_copy(host, key.parent);
    let sql = KeySql { child: table, parent: &parent, constraint, key };
    let text = sql.find_orphan(host.catalog());
    crate::first_row(host, &text)?.map_or(Ok(()), |orphan| Err(sql.lacks_parent(&orphan, host)?))
}

/// The statements and the errors of one foreign key. A key's values are the parameters, in order from `$1`.
#[derive(Clone, Copy)]
pub struct KeySql<'a> {
    pub child: &'a Table,
    pub parent: &'a Table,
    pub constraint: &'a Constraint,
    pub key: &'a ForeignKey,
}

fn qualified(catalog: &Catalog, table: &Table) -> String {
    let schema = catalog.schema(table.schema).map_or("", |schema| &schema.name);
    // A key holds for a table's partitions, and for no other children.
    format!(
        "{}{}.{}",
        if table.is_partitioned() { "" } else { "ONLY " },
        quote_identifier(schema),
        quote_identifier(&table.name)
    )
}

fn parameter(index: usize) -> String {
    format!("${}", index + 1)
}

impl KeySql<'_> {
    fn child_column(&self, index: usize) -> String {
        format!("c.{}", quote_identifier(&self.child.columns[self.key.columns[index]].name))
    }

    fn parent_column(&self, index: usize) -> String {
        format!("p.{}", quote_identifier(&self.parent.columns[self.key.parent_columns[index]].name))
    }

    fn each(&self, separator: &str, part: impl Fn(usize) -> String) -> String {
        Vec::from_iter((0..self.key.columns.len()).map(part)).join(separator)
    }

    /// Two keys are compared in the type of the referenced one.
    fn matching(&self, parent: impl Fn(usize) -> String, child: impl Fn(usize) -> String) -> String {
        self.each(" AND ", |at| {
            let (own, other) =
                (self.child.columns[self.key.columns[at]].ty, self.parent.columns[self.key.parent_columns[at]].ty);
            let cast = if are_kin(own, other) {
                String::new()
            } else {
                format!("::pg_catalog.\"{}\"", other.base().def().name)
            };
            // Collations that differ are deterministic, and so agree on equality.
            let are_rivals =
                own.derivation().collation().zip(other.derivation().collation()).is_some_and(|(a, b)| a != b);
            format!("{} = {}{cast}{}", parent(at), child(at), if are_rivals { " COLLATE pg_catalog.\"C\"" } else { "" })
        })
    }

    fn children(&self, catalog: &Catalog) -> (String, String) {
        (qualified(catalog, self.child), self.matching(parameter, |at| self.child_column(at)))
    }

    fn find_orphan(&self, catalog: &Catalog) -> String {
        let (child, parent) = (qualified(catalog, self.child), qualified(catalog, self.parent));
        let has_key = self.each(if self.key.match_full { " OR " } else { " AND " }, |at| {
            format!("pg_catalog.num_nulls({}) = 0", self.child_column(at))
        });
        let (key, matching) = (
            self.each(", ", |at| self.child_column(at)),
            self.matching(|at| self.parent_column(at), |at| self.child_column(at)),
        );
        format!(
            "SELECT {key} FROM {child} c WHERE ({has_key}) AND NOT EXISTS (SELECT FROM {parent} p WHERE {matching})"
        )
    }

    pub(crate) fn find_referrer(&self, catalog: &Catalog) -> String {
        let matching = self.matching(|at| self.parent_column(at), |at| self.child_column(at));
        format!(
            "SELECT FROM {} c JOIN {} p ON {matching}",
            qualified(catalog, self.child),
            qualified(catalog, self.parent)
        )
    }

    /// Takes a key of the referring table.
    pub fn lock_parent(&self, catalog: &Catalog) -> String {
        let matching = self.matching(|at| self.parent_column(at), parameter);
        format!("SELECT FROM {} p WHERE {matching} FOR KEY SHARE", qualified(catalog, self.parent))
    }

    /// Takes a key of the referenced table, as do all that follow but the last.
    pub fn lock_heir(&self, catalog: &Catalog) -> String {
        let matching = self.each(" AND ", |at| format!("{} = {}", self.parent_column(at), parameter(at)));
        format!("SELECT FROM {} p WHERE {matching} FOR KEY SHARE", qualified(catalog, self.parent))
    }

    pub fn lock_child(&self, catalog: &Catalog) -> String {
        let (child, matching) = self.children(catalog);
        format!("SELECT FROM {child} c WHERE {matching} FOR KEY SHARE")
    }

    pub fn count_children(&self, catalog: &Catalog) -> String {
        let (child, matching) = self.children(catalog);
        format!("SELECT pg_catalog.count(*) FROM {child} c WHERE {matching}")
    }

    /// For an update that cascades, the new key follows the old.
    pub fn change_children(&self, catalog: &Catalog, is_update: bool) -> String {
        let (ForeignKey { columns, set_columns, on_update, on_delete, .. }, (child, matching)) =
            (self.key, self.children(catalog));
        let action = if is_update { *on_update } else { *on_delete };
        if action == KeyAction::Cascade && !is_update {
            return format!("DELETE FROM {child} c WHERE {matching}");
        }
        let assigned = if is_update || set_columns.is_empty() { columns } else { set_columns };
        let assignments = assigned.iter().enumerate().map(|(at, &position)| {
            let value = match action {
                KeyAction::SetNull => "NULL".to_owned(),
                KeyAction::SetDefault => "DEFAULT".to_owned(),
                _ => parameter(columns.len() + at),
            };
            format!("{} = {value}", quote_identifier(&self.child.columns[position].name))
        });
        format!("UPDATE {child} c SET {} WHERE {matching}", Vec::from_iter(assignments).join(", "))
    }

    /// Takes the id of a referring row, and gives its key.
    pub fn read_key(&self, catalog: &Catalog) -> String {
        format!(
            "SELECT {} FROM {} c WHERE c.ctid = $1",
            self.each(", ", |at| self.child_column(at)),
            qualified(catalog, self.child)
        )
    }

    fn describe(table: &Table, positions: &[usize], key: &[Value], host: &dyn Host) -> Result<String> {
        if !positions.iter().all(|&at| host.may_quote(table, Some(at))) {
            return Ok("Key".to_owned());
        }
        let columns = positions.iter().map(|&at| (&*table.columns[at].name, table.columns[at].ty));
        executor::describe_key(columns.zip(key), host).map(|key| format!("Key {key}"))
    }

    pub fn lacks_parent(&self, key: &[Value], host: &dyn Host) -> Result<Error> {
        let (KeySql { child, parent, .. }, name) = (self, &self.constraint.name);
        let detail = match key.iter().any(Value::is_null) {
            true => "MATCH FULL does not allow mixing of null and nonnull key values.".to_owned(),
            false => format!(
                "{} is not present in table \"{}\".",
                Self::describe(child, &self.key.columns, key, host)?,
                parent.name
            ),
        };
        let error = error!(
            FOREIGN_KEY_VIOLATION,
            "insert or update on table \"{}\" violates foreign key constraint \"{name}\"", child.name
        );
        Ok(executor::about_table(error.detail(detail).constraint(name), child, host))
    }

    pub fn has_children(&self, key: &[Value], is_restricted: bool, host: &dyn Host) -> Result<Error> {
        let (KeySql { child, parent, .. }, name) = (self, &self.constraint.name);
        let (code, setting, still) = match is_restricted {
            true => (base::SqlState::RESTRICT_VIOLATION, "RESTRICT setting of ", ""),
            false => (base::SqlState::FOREIGN_KEY_VIOLATION, "", "still "),
        };
        let key = Self::describe(parent, &self.key.parent_columns, key, host)?;
        let violated = format!("{setting}foreign key constraint \"{name}\" on table \"{}\"", child.name);
        let error = Error::new(code, format!("update or delete on table \"{}\" violates {violated}", parent.name))
            .detail(format!("{key} is {still}referenced from table \"{}\".", child.name));
        Ok(executor::about_table(error.constraint(name), child, host))
    }
}
