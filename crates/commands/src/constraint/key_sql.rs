//! The SQL by which a foreign key is enforced, and the errors of a row that breaks it.

use base::{Error, Result, error};
use catalog::{Catalog, Constraint, ForeignKey, ReferentialAction, Table};
use syntax::quote_identifier;
use types::Value;

use crate::Host;
use crate::constraint::foreign_key::are_comparable;

/// The statements and the errors of one foreign key. A key's values are the parameters, in order from `$1`.
#[derive(Clone, Copy)]
pub struct ForeignKeySql<'a> {
    pub child: &'a Table,
    pub parent: &'a Table,
    pub constraint: &'a Constraint,
    pub key: &'a ForeignKey,
}

pub fn qualified(catalog: &Catalog, table: &Table) -> String {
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

impl ForeignKeySql<'_> {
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
            let cast = if are_comparable(own, other) {
                String::new()
            } else {
                format!("::pg_catalog.\"{}\"", other.base().def().name)
            };
            // Collations that differ are deterministic, and so agree on equality.
            let collations_differ =
                own.derivation().collation().zip(other.derivation().collation()).is_some_and(|(a, b)| a != b);
            format!(
                "{} = {}{cast}{}",
                parent(at),
                child(at),
                if collations_differ { " COLLATE pg_catalog.\"C\"" } else { "" }
            )
        })
    }

    fn children(&self, catalog: &Catalog) -> (String, String) {
        (qualified(catalog, self.child), self.matching(parameter, |at| self.child_column(at)))
    }

    pub(crate) fn find_orphan(&self, catalog: &Catalog) -> String {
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

    /// Finds and locks the row that a key of the child refers to.
    pub fn lock_parent(&self, catalog: &Catalog) -> String {
        let matching = self.matching(|at| self.parent_column(at), parameter);
        format!("SELECT FROM {} p WHERE {matching} FOR KEY SHARE", qualified(catalog, self.parent))
    }

    /// Finds and locks a row of the parent with a key of the parent's own types. The next three queries take such a key too.
    pub fn lock_other_parent(&self, catalog: &Catalog) -> String {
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
        if action == ReferentialAction::Cascade && !is_update {
            return format!("DELETE FROM {child} c WHERE {matching}");
        }
        let assigned = if is_update || set_columns.is_empty() { columns } else { set_columns };
        let assignments = assigned.iter().enumerate().map(|(at, &position)| {
            let value = match action {
                ReferentialAction::SetNull => "NULL".to_owned(),
                ReferentialAction::SetDefault => "DEFAULT".to_owned(),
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
        if !positions.iter().all(|&at| host.may_show_column(table, Some(at))) {
            return Ok("Key".to_owned());
        }
        let columns = positions.iter().map(|&at| &table.columns[at]);
        let names = Vec::from_iter(columns.clone().map(|column| syntax::quote_identifier(&column.name).into_owned()));
        executor::describe_key(&names, columns.map(|column| column.ty).zip(key), host).map(|key| format!("Key {key}"))
    }

    pub fn missing_parent_error(&self, key: &[Value], host: &dyn Host) -> Result<Error> {
        let (ForeignKeySql { child, parent, .. }, name) = (self, &self.constraint.name);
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
        Ok(executor::with_table_fields(error.detail(detail).constraint(name), child, host))
    }

    pub fn still_referenced_error(&self, key: &[Value], is_restricted: bool, host: &dyn Host) -> Result<Error> {
        let (ForeignKeySql { child, parent, .. }, name) = (self, &self.constraint.name);
        let (code, setting, still) = match is_restricted {
            true => (base::SqlState::RESTRICT_VIOLATION, "RESTRICT setting of ", ""),
            false => (base::SqlState::FOREIGN_KEY_VIOLATION, "", "still "),
        };
        let key = Self::describe(parent, &self.key.parent_columns, key, host)?;
        let violated = format!("{setting}foreign key constraint \"{name}\" on table \"{}\"", child.name);
        let error = Error::new(code, format!("update or delete on table \"{}\" violates {violated}", parent.name))
            .detail(format!("{key} is {still}referenced from table \"{}\".", child.name));
        Ok(executor::with_table_fields(error.constraint(name), child, host))
    }
}
