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

/// How the rows of one catalog are changed.
struct Rule {
    /// Those that can change.
    columns: &'static [&'static str],
    /// Those that tell the rows apart.
    key: &'static [&'static str],
    /// The column with the object to lock.
    subject: &'static str,
    mode: LockMode,
    apply: fn(&mut dyn Spi, &Object, &Change) -> Result<()>,
}

fn rule_of(catalog: &str) -> Rule {
    let of_table = |columns, key, subject, apply| Rule { columns, key, subject, mode: LockMode::Alter, apply };
    let other =
        |columns, subject, apply| Rule { columns, key: &["oid"], subject, mode: LockMode::ShareUpdateExclusive, apply };
    match catalog {
        "pg_attribute" => of_table(&["atttypmod", "attnotnull"], &["attrelid", "attnum"], "attrelid", attribute),
        "pg_constraint" => {
            of_table(&["convalidated", "condeferrable", "condeferred"], &["oid"], "conrelid", constraint)
        }
        "pg_index" => of_table(&["indisready", "indisvalid"], &["indexrelid"], "indrelid", index),
        "pg_trigger" => of_table(&["tgenabled"], &["oid"], "tgrelid", trigger),
        "pg_database" => other(&["datistemplate", "datallowconn", "datconnlimit"], "oid", database),
        "pg_enum" => other(&["enumlabel"], "enumtypid", label),
        name => unreachable!("{name} is not updatable"),
    }
}

/// A row before and after the UPDATE.
struct Change<'a> {
    catalog: &'a Table,
    old: Vec<Value>,
    new: Vec<Value>,
}

impl Change<'_> {
    fn position(&self, column: &str) -> usize {
        self.catalog.column_named(column).expect("the catalog has the column").0
    }

    fn before(&self, column: &str) -> &Value {
        &self.old[self.position(column)]
    }

    fn after(&self, column: &str) -> &Value {
        &self.new[self.position(column)]
    }

    fn oid(&self, column: &str) -> Oid {
        Oid(self.before(column).as_int() as u32)
    }

    fn changes(&self, column: &str) -> bool {
        self.before(column) != self.after(column)
    }

    /// Fails unless only these columns change, and none to NULL.
    fn require_within(&self, allowed: &[&str]) -> Result<()> {
        let table = &self.catalog.name;
        for column in self.catalog.columns.iter().map(|it| &*it.name).filter(|it| self.changes(it)) {
            if !allowed.contains(&column) {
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
        Ok(())
    }

    /// Reads the row again, now that its object is locked. It may have another name, and the command for an earlier row may
    /// have done this one's work. What another transaction has changed meanwhile is never overwritten.
    fn rebase(&mut self, host: &mut dyn Spi, rule: &Rule, subject: Oid) -> Result<()> {
        let key =
            rule.key.iter().map(|column| format!("{column} OPERATOR(pg_catalog.=) '{}'", self.before(column).as_int()));
        let query =
            format!("SELECT * FROM pg_catalog.{} WHERE {}", self.catalog.name, Vec::from_iter(key).join(" AND "));
        let current = crate::statement::first_row(host, &query)?.ok_or_else(changed_meanwhile)?;
        let is_own = host.catalog().writer_of(subject) == host.txn().xid();
        for (position, now) in current.into_iter().enumerate() {
            if self.new[position] == self.old[position] {
                self.new[position] = now.clone();
            } else if now != self.old[position] && !is_own {
                return Err(changed_meanwhile());
            }
            self.old[position] = now;
        }
        Ok(())
    }
}

fn changed_meanwhile() -> Error {
    error!(OBJECT_IN_USE, "a row of a system catalog was concurrently changed").hint("Run the statement again.")
}

pub fn update_catalog(host: &mut dyn Spi, catalog: &Table, old: &Record, new: &Record) -> Result<()> {
    let mut change = Change { catalog, old: old.values.clone(), new: new.values.clone() };
    if catalog.name == "pg_settings" {
        // As in PostgreSQL, this is SET, and the other columns are ignored.
        let value = Some(change.after("setting")).filter(|value| !value.is_null());
        return host.set_setting(change.before("name").as_str(), value.map(Value::as_str), false);
    }
    let rule = rule_of(&catalog.name);
    crate::require_writable(host, "UPDATE")?;
    change.require_within(rule.columns)?;
    if change.old == change.new {
        return Ok(());
    }
    // Whoever may write all data is still no owner of every object.
    host.require_superuser("change a system catalog")?;
    if change.oid(rule.subject) == Oid(0) {
        bail!(FEATURE_NOT_SUPPORTED, "cannot change the constraint of a domain through its catalog");
    }
    let subject = find::open_oid(host, change.oid(rule.subject), rule.mode)?.ok_or_else(changed_meanwhile)?;
    find::refuse_builtin(&subject)?;
    change.rebase(host, &rule, subject.oid())?;
    if change.old == change.new { Ok(()) } else { (rule.apply)(host, &subject, &change) }
}

fn run(host: &mut dyn Spi, text: String) -> Result<()> {
    let mut statement = NestedStatement::new(text, Arc::default());
    host.prepare_nested(&mut statement)?;
    host.run_nested(&mut statement, &[], &mut executor::Discard, None).map(drop)
}

/// The table as it is now.
fn table_of(host: &dyn Host, subject: &Object) -> Result<Table> {
    let table = host.catalog().table(subject.oid()).filter(|table| table.tree().is_some());
    table.map(|table| Table::clone(table)).ok_or_else(|| find::wrong_kind(subject.name(), ObjectKind::Table))
}

fn qualified(host: &dyn Host, object: &Object) -> String {
    let schema = object.schema().and_then(|schema| host.catalog().schema(schema)).map_or("", |schema| &schema.name);
    format!("{}.{}", quote_identifier(schema), quote_identifier(object.name()))
}

fn alter_table(host: &mut dyn Spi, table: &Object, action: &str) -> Result<()> {
    let table = qualified(host, table);
    run(host, format!("ALTER TABLE {table} {action}"))
}

fn attribute(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let name = change.before("attname").as_str();
    if change.changes("atttypmod") {
        widen(host, subject, name, change.after("atttypmod").as_int())?;
    }
    if change.changes("attnotnull") {
        let verb = if change.after("attnotnull").as_bool() { "SET" } else { "DROP" };
        alter_table(host, subject, &format!("ALTER {} {verb} NOT NULL", quote_identifier(name)))?;
    }
    Ok(())
}

/// The recipe is used where ALTER TABLE would refuse, since a view reads the column. It must leave every value as it is.
fn widen(host: &mut dyn Spi, subject: &Object, name: &str, typmod: i64) -> Result<()> {
    let table = table_of(host, subject)?;
    let column = &table.columns[find::column(&table, name)?];
    let new = functions::with_valid_typmod(column.ty.without_typmod(), typmod)?;
    if column.is_generated() || !new.def().typmod_covers(new.typmod, column.ty.typmod) {
        return Err(error!(FEATURE_NOT_SUPPORTED, "atttypmod can only be changed so that every value stays as it is")
            .hint("Use ALTER TABLE ... ALTER COLUMN ... TYPE."));
    }
    // A column has one type throughout a hierarchy.
    let mut family = vec![table.oid];
    let mut next = 0;
    while let Some(&oid) = family.get(next) {
        next += 1;
        let Some(Object::Table(member)) = find::open_oid(host, oid, LockMode::Alter)? else { continue };
        let Some((position, _)) = member.column_named(name) else { continue };
        let relatives = host.catalog().children_of(oid).map(|child| child.oid).chain(member.parents.iter().copied());
        family.extend(Vec::from_iter(relatives.filter(|relative| !family.contains(relative))));
        let mut member = Table::clone(&member);
        member.columns[position].ty = new;
        crate::put(host, member)?;
    }
    Ok(())
}

fn constraint(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let name = quote_identifier(change.before("conname").as_str());
    if change.changes("condeferrable") || change.changes("condeferred") {
        let deferral = match [change.after("condeferrable"), change.after("condeferred")].map(Value::as_bool) {
            [false, _] => "NOT DEFERRABLE",
            [true, false] => "DEFERRABLE INITIALLY IMMEDIATE",
            [true, true] => "DEFERRABLE INITIALLY DEFERRED",
        };
        alter_table(host, subject, &format!("ALTER CONSTRAINT {name} {deferral}"))?;
    }
    if !change.changes("convalidated") {
        return Ok(());
    } else if change.after("convalidated").as_bool() {
        return alter_table(host, subject, &format!("VALIDATE CONSTRAINT {name}"));
    }
    let mut table = table_of(host, subject)?;
    let constraint = table.constraint_mut(change.oid("oid"));
    if !matches!(constraint.kind, ConstraintKind::Check { .. } | ConstraintKind::ForeignKey(_)) {
        bail!(FEATURE_NOT_SUPPORTED, "only a check or a foreign key can be marked as not validated");
    }
    constraint.standing = ConstraintValidity::NotValid;
    crate::put(host, table)
}

fn database(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let Object::Database(database) = subject else { unreachable!("the row is a database's") };
    let connection_limit = change.after("datconnlimit").as_int() as i32;
    if connection_limit < -1 {
        bail!(INVALID_PARAMETER_VALUE, "invalid connection limit: {connection_limit}");
    }
    let [is_template, allows_connections] = ["datistemplate", "datallowconn"].map(|it| change.after(it).as_bool());
    crate::put(host, Database { is_template, allows_connections, connection_limit, ..Database::clone(database) })
}

fn label(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let [old, new] = [change.before("enumlabel"), change.after("enumlabel")].map(|label| quote_literal(label.as_str()));
    let ty = qualified(host, subject);
    run(host, format!("ALTER TYPE {ty} RENAME VALUE {old} TO {new}"))
}

/// Bulk loads clear `indisready`, so that writes leave the index alone, and set it again afterwards.
fn index(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let table = table_of(host, subject)?;
    let index = Index::clone(host.catalog().index(change.oid("indexrelid")).ok_or_else(changed_meanwhile)?);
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

fn trigger(host: &mut dyn Spi, subject: &Object, change: &Change) -> Result<()> {
    let verb = match change.after("tgenabled").as_int() as u8 {
        b'O' => "ENABLE",
        b'D' => "DISABLE",
        b'R' => "ENABLE REPLICA",
        b'A' => "ENABLE ALWAYS",
        _ => bail!(INVALID_PARAMETER_VALUE, "tgenabled must be O, D, R or A"),
    };
    let (table, name) = (qualified(host, subject), quote_identifier(change.before("tgname").as_str()));
    run(host, format!("ALTER TABLE ONLY {table} {verb} TRIGGER {name}"))
}
