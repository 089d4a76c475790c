//! Stored SQL: makes the [`Sql`] that the catalog keeps of a view, a default or another definition, and binds it again.
//!
//! PostgreSQL stores a bound tree (`pg_node_tree`). We store the source text, so that no Rust structure becomes a file
//! format. While a definition is bound for the first time, every look-up *records* what it found: the OID behind a name, a
//! table's column names, a user's cast, the value of a literal. When it is bound again, the look-ups are *replayed* from that
//! record.
//!
//! `CREATE VIEW v AS SELECT * FROM t` records the OID of `t` and its columns `a, b`. After `t` is renamed and gains a column
//! `c`, the same text still reads that table, and `*` is still `a, b`.

pub(crate) mod domain;
mod old_collations;
pub(crate) mod routine;
pub(crate) mod table;

use std::sync::Arc;

use base::{Error, Oid, Result};
use catalog::{Address, CastMethod, Catalog, Constant, Meaning, NameKind, Object, Sql, Table, UsedCast};
use ir::{Expr, TableRef};
use syntax::ast::{self, QualifiedName};
use types::row::{self, RowReader};
use types::{Type, TypeCategory, Value};

use crate::Binder;
use crate::names::scope::{NamedColumn, Relation};

/// How names are being looked up. The session keeps it for the binder.
#[derive(Default)]
pub enum LookupMode {
    #[default]
    Normal,
    /// In the usual way, but with no check of the role's privileges on schemas.
    Trusted,
    /// In the usual way, for a tree that is to be written back as SQL and never run.
    Deparsing,
    /// In the usual way, and each result is recorded here.
    Recording(Box<Sql>),
    /// From the record of a stored text.
    Replaying(Arc<Sql>),
}

impl LookupMode {
    /// What a name meant, if a stored text is being bound.
    pub(crate) fn meanings(&self, name_kind: NameKind, name: &QualifiedName) -> Option<Vec<Oid>> {
        let LookupMode::Replaying(sql) = self else { return None };
        let fits =
            |it: &&Meaning| it.name_kind == name_kind && it.name == name.name && it.schema.as_deref() == name.schema;
        Some(sql.meanings.iter().filter(fits).map(|meaning| meaning.oid).collect())
    }

    /// A stored text goes on using only the functions and extensions that it used when it was written.
    pub(crate) fn may_use(&self, object: Oid) -> bool {
        !matches!(self, LookupMode::Replaying(sql) if !sql.uses.contains(&Address::whole(object)))
    }

    pub(crate) fn note_meaning(&mut self, name_kind: NameKind, name: &QualifiedName, object: &Object) {
        let LookupMode::Recording(sql) = self else { return };
        let columns = match object {
            Object::Table(table) if name_kind == NameKind::Relation => column_names(table),
            _ => Vec::new(),
        };
        let (schema, name) = (name.schema.map(str::to_owned), name.name.to_owned());
        let meaning = Meaning { name_kind, schema, name, oid: object.oid(), columns };
        if !sql.meanings.contains(&meaning) {
            sql.meanings.push(meaning);
        }
    }

    /// The text need not name the type whose fields it reads, so this meaning has no name.
    fn note_fields(&mut self, table: &Table) {
        let LookupMode::Recording(sql) = self else { return };
        let meaning = Meaning {
            name_kind: NameKind::Type,
            schema: None,
            name: String::new(),
            oid: table.oid,
            columns: column_names(table),
        };
        if !sql.meanings.contains(&meaning) {
            sql.meanings.push(meaning);
        }
    }

    pub(crate) fn note_cast(&mut self, cast: &UsedCast) {
        let LookupMode::Recording(sql) = self else { return };
        if sql.casts.iter().all(|known| (known.source, known.target) != (cast.source, cast.target)) {
            sql.casts.push(cast.clone());
        }
        if let CastMethod::Function(call) = &cast.method {
            sql.uses.extend(&call.uses);
        }
    }

    pub(crate) fn note_use(&mut self, address: Address) {
        if let LookupMode::Recording(sql) = self {
            sql.uses.push(address);
        }
    }
}

/// The casts of users that count for the text being bound. One that is created later does not change a stored text.
pub(crate) struct UserCasts<'a> {
    catalog: &'a Catalog,
    stored: Option<Arc<Sql>>,
}

impl UserCasts<'_> {
    pub fn find(&self, from: Type, to: Type) -> Option<UsedCast> {
        let types = (from.base().oid, to.oid);
        let present = self.catalog.cast(types.0, types.1);
        let Some(sql) = &self.stored else { return present.map(|cast| UsedCast::from(&**cast)) };
        let own = sql.casts.iter().find(|cast| (cast.source, cast.target) == types).cloned();
        // A text that format 1 stored has no copy, and depends on the cast itself.
        own.or_else(|| {
            present.filter(|cast| sql.uses.contains(&Address::whole(cast.oid))).map(|cast| UsedCast::from(&**cast))
        })
    }
}

fn column_names(table: &Table) -> Vec<String> {
    table.columns.iter().map(|column| if column.dropped { String::new() } else { column.name.clone() }).collect()
}

impl Binder<'_> {
    pub(crate) fn user_casts(&mut self) -> UserCasts<'_> {
        let stored =
            if let LookupMode::Replaying(sql) = self.host.lookup_mode() { Some(Arc::clone(sql)) } else { None };
        UserCasts { catalog: self.host.catalog(), stored }
    }

    /// Makes the definition that is being recorded depend on a column that it mentions.
    pub(crate) fn depend_on(&mut self, column: &NamedColumn) {
        if let Some((table, number @ 1..)) = column.origin {
            self.host.lookup_mode().note_use(Address::column(table, number as usize - 1));
        }
        let field = self.function_fields.iter().find(|(id, _)| column.expr.as_column() == Some(*id));
        if let Some(&(_, attribute)) = field {
            self.host.lookup_mode().note_use(attribute);
        }
    }

    pub(crate) fn with_lookup_mode<T>(
        &mut self,
        recall: LookupMode,
        is_query: bool,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> (Result<T>, LookupMode) {
        let outer = std::mem::replace(self.host.lookup_mode(), recall);
        let levels = std::mem::take(&mut self.levels);
        // A view or a default that a routine's statement uses sees none of its variables.
        let variables = self.variables.take_if(|_| !levels.is_empty());
        // The expressions of a table need no privilege on it.
        let denial = if is_query { None } else { self.denial.clone() };
        let bound = self.keeping_literals(true, bind);
        if !is_query {
            self.denial = denial;
        }
        self.variables = self.variables.take().or(variables);
        self.levels = levels;
        (bound, std::mem::replace(self.host.lookup_mode(), outer))
    }

    /// Binds a definition whose text is `text`, and also gives what the catalog keeps of it.
    pub(crate) fn recording<T>(
        &mut self,
        text: &str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Arc<Sql>)> {
        self.is_recording = true;
        let blank = Sql { oid: self.host.catalog_txn().0.new_oid(), text: text.to_owned(), ..Sql::default() };
        let (bound, LookupMode::Recording(mut sql)) =
            self.with_lookup_mode(LookupMode::Recording(Box::new(blank)), false, bind)
        else {
            unreachable!("whoever replaces the notes puts them back")
        };
        sql.uses.sort_unstable();
        sql.uses.dedup();
        Ok((bound?, sql.into()))
    }

    /// Binds an expression from the catalog, which sees nothing of the statement.
    pub(crate) fn stored<T>(
        &mut self,
        sql: &Arc<Sql>,
        bind: impl FnOnce(&mut Self, &ast::Expr) -> Result<T>,
    ) -> Result<T> {
        base::stack::check()?;
        let parse_and_bind = |binder: &mut Self| bind(binder, &syntax::parse_expr(&syntax::Arena::new(), &sql.text)?);
        self.with_lookup_mode(LookupMode::Replaying(Arc::clone(sql)), false, parse_and_bind)
            .0
            .map_err(Error::without_offset)
    }

    /// Binds a stored query or statement by its record. Unlike in [`stored`](Self::stored), a missing privilege counts.
    pub(crate) fn replaying<T>(&mut self, sql: &Arc<Sql>, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        base::stack::check()?;
        self.with_lookup_mode(LookupMode::Replaying(Arc::clone(sql)), true, bind).0.map_err(Error::without_offset)
    }

    /// Reads a string as a value of a type.
    pub(crate) fn read_literal(&mut self, text: &str, to: Type) -> Result<Value> {
        let def = to.def();
        if let LookupMode::Replaying(sql) = self.host.lookup_mode()
            && let Some(known) =
                sql.constants.iter().find(|known| (known.ty, known.typmod) == (to.oid, to.typmod) && known.text == text)
        {
            let mut value = Value::Null;
            RowReader::new(&known.row)?.read_into(def, &mut value)?;
            return Ok(self.renumbered(value, text, to));
        }
        let value = to.parse(text, self.host)?;
        if def.category == TypeCategory::String || !matches!(self.host.lookup_mode(), LookupMode::Recording(_)) {
            return Ok(value);
        }
        let named = match value {
            Value::Int(oid) if def.name.starts_with("reg") => self.host.catalog().containing_object(Oid(oid as u32)),
            _ => None,
        };
        let (named, mut row) = (named.map(|object| Address::whole(object.oid())), Vec::new());
        row::encode(&[def], std::slice::from_ref(&value), &mut row);
        if let LookupMode::Recording(sql) = self.host.lookup_mode() {
            sql.uses.extend(named);
            sql.constants.push(Constant { text: text.to_owned(), ty: to.oid, typmod: to.typmod, row });
        }
        Ok(value)
    }

    /// Format 1 numbered built-in functions and operators in its own way, so a constant that names one is looked up again.
    fn renumbered(&mut self, stored: Value, text: &str, ty: Type) -> Value {
        use types::oid::{REGOPER, REGOPERATOR, REGPROC, REGPROCEDURE};
        let is_builtin = |value: &Value| matches!(value, &Value::Int(oid) if oid < catalog::oids::FIRST_USER.0.into());
        if matches!(ty.oid, REGPROC | REGPROCEDURE | REGOPER | REGOPERATOR) && is_builtin(&stored) {
            ty.parse(text, self.host).ok().filter(is_builtin).unwrap_or(stored)
        } else {
            stored
        }
    }

    /// Gives a relation's live columns the names and the extent that they had when the text being bound was written.
    pub(crate) fn as_recorded(&mut self, table: &Table, mut relation: Relation) -> Relation {
        let Some(names) = self.former_names(NameKind::Relation, table) else { return relation };
        let mut live = relation.present_columns.insert(std::mem::take(&mut relation.columns)).iter().cloned();
        for (name, column) in names.iter().zip(&table.columns) {
            // One that has gone was not used, but keeps its place for a list of aliases.
            let gone = || NamedColumn { name: String::new(), expr: Expr::null(column.ty), origin: None };
            let now = if column.dropped { gone() } else { live.next().unwrap_or_else(gone) };
            if !name.is_empty() {
                relation.columns.push(NamedColumn { name: name.clone(), ..now });
            }
        }
        relation
    }

    /// The names that a relation's columns had when the text being bound was written, if that is a stored one.
    pub(crate) fn former_names(&mut self, name_kind: NameKind, table: &Table) -> Option<&[String]> {
        let LookupMode::Replaying(sql) = self.host.lookup_mode() else { return None };
        let is_its = |it: &&Meaning| {
            it.name_kind == name_kind && it.oid == table.oid && it.name.is_empty() == (name_kind == NameKind::Type)
        };
        sql.meanings.iter().find(is_its).map(|meaning| &meaning.columns[..])
    }

    /// The fields that a row type had when the text being bound was written, each with its position if it is still there.
    pub(crate) fn known_fields(&mut self, row: Type) -> Option<Vec<(String, Option<usize>)>> {
        let fields = row.fields()?;
        if let Some(Object::Table(table)) = self.host.catalog().containing_object(row.base().oid).cloned() {
            self.host.lookup_mode().note_fields(&table);
            if let Some(names) = self.former_names(NameKind::Type, &table) {
                let field_of = |column| table.live_columns().position(|(position, _)| position == column);
                let known = names.iter().enumerate().filter(|(_, name)| !name.is_empty());
                return Some(known.map(|(column, name)| (name.clone(), field_of(column))).collect());
            }
        }
        Some(fields.iter().enumerate().map(|(position, field)| (field.name.to_owned(), Some(position))).collect())
    }

    /// What the table to which an expression belongs was called when that was written.
    pub(crate) fn name_of_own_table(&mut self, table: &Arc<Table>) -> String {
        match self.host.lookup_mode() {
            LookupMode::Replaying(sql) => sql.meanings[0].name.clone(),
            recall => {
                let name = QualifiedName::bare(&table.name, 0);
                recall.note_meaning(NameKind::Relation, &name, &Object::Table(Arc::clone(table)));
                table.name.clone()
            }
        }
    }

    /// Binds an expression that belongs to a table and sees only its row.
    pub(crate) fn over_row<T>(&mut self, row: &TableRef, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let name = self.name_of_own_table(&row.table);
        self.in_level(|binder| {
            let relation = binder.as_recorded(&row.table, Relation { name: Some(name), ..Relation::of_table(row) });
            binder.add_relation(relation, None)?;
            bind(binder)
        })
    }
}
