//! UPDATE of a catalog, for the few columns that frameworks and recipes change by hand.
//!
//! PostgreSQL stores the new value and trusts it. Here each change becomes the command that it stands for, with that command's
//! locks and checks. So a constraint that is marked as validated has been validated, and an index that is marked as usable
//! has been rebuilt.

use std::sync::Arc;

use base::{Error, Oid, Result, bail, error};
use catalog::{ConstraintKind, ConstraintValidity, Database, Index, IndexState, Object, Table};
use storage::LockMode;
use syntax::ast::ObjectKind;
use syntax::{quote_identifier, quote_literal};
use types::{Record, Value};

use crate::object::find;
use crate::{Host, NestedStatement, Spi};

/// A row before and after the UPDATE.
struct Change<'a> {
    catalog: &'a Table,
    old: &'a Record,
    new: &'a Record,
}

impl Change<'_> {
    fn position(&self, column: &str) -> usize {
        self.catalog.column_named(column).expect("the catalog has the column").0
    }

    fn before(&self, column: &str) -> &Value {
        &self.old.values[self.position(column)]
    }

    fn after(&self, column: &str) -> &Value {
        &self.new.values[self.position(column)]
    }

    fn oid(&self, column: &str) -> Oid {
        Oid(self.before(column).as_int() as u32)
    }

    fn changes(&self, column: &str) -> bool {
        self.before(column) != self.after(column)
    }

    /// Fails unless only these columns change, and none to NULL. Says whether any does.
    fn is_within(&self, allowed: &[&str]) -> Result<bool> {
        let changed = Vec::from_iter(self.catalog.columns.iter().map(|it| &*it.name).filter(|it| self.changes(it)));
        let table = &self.catalog.name;
        for column in &changed {
            if !allowed.contains(column) {
                let error =
                    error!(FEATURE_NOT_SUPPORTED, "cannot change column \"{column}\" of system catalog \"{table}\"");
                return Err(error.hint(format!("Only these can be updated: {}.", allowed.join(", "))));
            } else if self.after(column).is_null() {
                bail!(
                    NOT_NULL_VIOLATION,
                    "null value in column \"{column}\" of relation \"{table}\" violates not-null constraint"
                );
            }
        }
        Ok(!changed.is_empty())
    }
}

type Apply = fn(&mut dyn Spi, &Change) -> Result<()>;

pub fn update_catalog(host: &mut dyn Spi, catalog: &Table, old: &Record, new: &Record) -> Result<()> {
    let change = Change { catalog, old, new };
    let (columns, apply): (&[&str], Apply) = match &*catalog.name {
        "pg_attribute" => (&["atttypmod", "attnotnull"], attribute),
        "pg_constraint" => (&["convalidated", "condeferrable", "condeferred"], constraint),
        "pg_database" => (&["datistemplate", "datallowconn", "datconnlimit"], database),
        "pg_enum" => (&["enumlabel"], label),
        "pg_index" => (&["indisready", "indisvalid"], index),
        "pg_trigger" => (&["tgenabled"], trigger),
        // As in PostgreSQL, this is SET, and the other columns are ignored.
        "pg_settings" => {
            let value = Some(change.after("setting")).filter(|value| !value.is_null());
            return host.set_setting(change.before("name").as_str(), value.map(Value::as_str), false);
        }
        name => unreachable!("{name} is not updatable"),
    };
    if !change.is_within(columns)? {
        return Ok(());
    }
    // Whoever may write all data is still no owner of every object.
    host.require_superuser("change a system catalog")?;
    apply(host, &change)
}

fn run(host: &mut dyn Spi, text: String) -> Result<()> {
    let mut statement = NestedStatement::new(text, Arc::default());
    host.prepare_nested(&mut statement)?;
    host.run_nested(&mut statement, &[], &mut executor::Discard, None).map(drop)
}

/// Locks an object that the row is about, and gives it as it is then.
fn open(host: &mut dyn Host, oid: Oid, mode: LockMode) -> Result<Object> {
    let object = find::open_oid(host, oid, mode)?.ok_or_else(|| dropped(oid))?;
    find::refuse_builtin(&object).map(|()| object)
}

fn dropped(oid: Oid) -> Error {
    error!(UNDEFINED_OBJECT, "object {oid} was concurrently dropped")
}

fn open_table(host: &mut dyn Host, oid: Oid) -> Result<Arc<Table>> {
    match open(host, oid, LockMode::Alter)? {
        Object::Table(table) => Ok(table),
        other => Err(find::wrong_kind(other.name(), ObjectKind::Table)),
    }
}

fn qualified(host: &dyn Host, object: &Object) -> String {
    let schema = object.schema().and_then(|schema| host.catalog().schema(schema)).map_or("", |schema| &schema.name);
    format!("{}.{}", quote_identifier(schema), quote_identifier(object.name()))
}

/// `action` is given the quoted name of a part of the table.
fn alter_table(host: &mut dyn Spi, table: Oid, part: &Value, action: impl Fn(&str) -> String) -> Result<()> {
    let table = Object::Table(open_table(host, table)?);
    let table = qualified(host, &table);
    run(host, format!("ALTER TABLE {table} {}", action(&quote_identifier(part.as_str()))))
}

fn attribute(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let (table, name) = (change.oid("attrelid"), change.before("attname"));
    if change.changes("atttypmod") {
        let column = open_table(host, table)?;
        let column = &column.columns[find::column(&column, name.as_str())?];
        let typmod = change.after("atttypmod");
        let ty = format!("SELECT pg_catalog.format_type({}, {})", column.ty.oid, typmod.as_int());
        let ty = crate::statement::first_row(host, &ty)?.expect("a query without FROM has a row").remove(0);
        if column.ty.own_derivation().is_some() {
            bail!(FEATURE_NOT_SUPPORTED, "cannot change the type modifier of a column that has a collation");
        }
        alter_table(host, table, name, |name| format!("ALTER {name} TYPE {}", ty.as_str()))?;
    }
    if change.changes("attnotnull") {
        let verb = if change.after("attnotnull").as_bool() { "SET" } else { "DROP" };
        alter_table(host, table, name, |name| format!("ALTER {name} {verb} NOT NULL"))?;
    }
    Ok(())
}

fn constraint(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let (table, name) = (change.oid("conrelid"), change.before("conname"));
    if table == Oid(0) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot change the constraint of a domain through its catalog");
    }
    if change.changes("condeferrable") || change.changes("condeferred") {
        let deferral = match [change.after("condeferrable"), change.after("condeferred")].map(Value::as_bool) {
            [false, _] => "NOT DEFERRABLE",
            [true, false] => "DEFERRABLE INITIALLY IMMEDIATE",
            [true, true] => "DEFERRABLE INITIALLY DEFERRED",
        };
        alter_table(host, table, name, |name| format!("ALTER CONSTRAINT {name} {deferral}"))?;
    }
    if !change.changes("convalidated") {
        return Ok(());
    } else if change.after("convalidated").as_bool() {
        return alter_table(host, table, name, |name| format!("VALIDATE CONSTRAINT {name}"));
    }
    let mut table = Table::clone(&*open_table(host, table)?);
    let oid = find::constraint(&table, name.as_str())?.oid;
    for constraint in table.constraints.iter_mut().filter(|it| it.oid == oid) {
        if !matches!(constraint.kind, ConstraintKind::Check { .. } | ConstraintKind::ForeignKey(_)) {
            bail!(FEATURE_NOT_SUPPORTED, "only a check or a foreign key can be marked as not validated");
        } else if constraint.standing == ConstraintValidity::Valid {
            constraint.standing = ConstraintValidity::NotValid;
        }
    }
    crate::put(host, table)
}

fn database(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let Object::Database(database) = open(host, change.oid("oid"), LockMode::ShareUpdateExclusive)? else {
        unreachable!("the row is a database's")
    };
    let mut database = Database::clone(&database);
    if change.changes("datistemplate") {
        database.is_template = change.after("datistemplate").as_bool();
    }
    if change.changes("datallowconn") {
        database.allows_connections = change.after("datallowconn").as_bool();
    }
    if change.changes("datconnlimit") {
        database.connection_limit = change.after("datconnlimit").as_int() as i32;
    }
    if database.connection_limit < -1 {
        bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {}", database.connection_limit);
    }
    crate::put(host, database)
}

fn label(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let ty = open(host, change.oid("enumtypid"), LockMode::AccessShare)?;
    let [old, new] = [change.before("enumlabel"), change.after("enumlabel")].map(|label| quote_literal(label.as_str()));
    let ty = qualified(host, &ty);
    run(host, format!("ALTER TYPE {ty} RENAME VALUE {old} TO {new}"))
}

/// Bulk loads clear `indisready`, so that writes leave the index alone, and set it again afterwards.
fn index(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let table = open_table(host, change.oid("indrelid"))?;
    let oid = change.oid("indexrelid");
    let index = Index::clone(host.catalog().index(oid).ok_or_else(|| dropped(oid))?);
    if table.is_partitioned() || index.parent.is_some() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot change the state of partitioned index \"{}\"", index.name);
    }
    crate::require_unused(host, &index.clone().into())?;
    if !change.after("indisready").as_bool() {
        return crate::put(host, Index { state: IndexState::Abandoned, ..index });
    }
    if change.changes("indisvalid") && !change.after("indisvalid").as_bool() && index.is_maintained() {
        return crate::put(host, Index { state: IndexState::Incomplete, ..index });
    }
    crate::table::rewrite::index(host, &table, index)
}

fn trigger(host: &mut dyn Spi, change: &Change) -> Result<()> {
    let verb = match change.after("tgenabled").as_int() as u8 {
        b'O' => "ENABLE",
        b'D' => "DISABLE",
        b'R' => "ENABLE REPLICA",
        b'A' => "ENABLE ALWAYS",
        _ => bail!(INVALID_PARAMETER_VALUE, "tgenabled must be O, D, R or A"),
    };
    alter_table(host, change.oid("tgrelid"), change.before("tgname"), |name| format!("{verb} TRIGGER {name}"))
}
