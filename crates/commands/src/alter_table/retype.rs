//! ALTER COLUMN TYPE: the new definitions of a table and of what belongs to it. [`rewrite_plan`](crate::alter_table::rewrite_plan) converts the rows.
//!
//! Checks, indexes and statistics are carried over as PostgreSQL does it. Each is written out with the casts that were
//! implicit, and read again over the new types. So `lower(code)` on a `varchar` becomes `lower(code::text)`, which still
//! holds for an integer, and `'2026-01-01 12:00'` stays the date that it was read as. A default is cast, and not read again.

use std::sync::Arc;

use base::{Error, Oid, Result, SqlState, bail, error};
use binder::RowValue;
use catalog::{
    Address, CatalogAccess, Column, ConstraintKind, Index, IndexMethod, KeyValue, Object, ObjectPart, Sql, Statistics,
    Table, Tuning,
};
use ir::{ColumnId, Expr, ExprKind};
use syntax::ast::{self, QualifiedName, SequenceOption, SourceExpr, TypeName};
use types::{Type, TypeCategory, oid};

use crate::Host;
use crate::object::find;
use crate::table::{column, sequence};

/// The change of one column of one table.
#[derive(Clone, Copy)]
pub struct Conversion<'a> {
    name: &'a str,
    pub position: usize,
    from: Type,
    pub to: Type,
    written: TypeName<'a>,
    pub using: Option<&'a ast::Expr<'a>>,
    /// Whether every value stays as it is stored, so that the table needs no rewrite.
    pub keeps_values: bool,
    /// Once it is applied, the OID of the default or the generation expression that was carried over.
    pub carried: Option<Oid>,
}

impl<'a> Conversion<'a> {
    /// Checks the change against the table as it was before the statement, which is what USING reads.
    pub fn new(
        host: &mut dyn binder::Host,
        table: &Table,
        name: &'a str,
        written: &TypeName<'a>,
        collation: Option<QualifiedName>,
        using: Option<&'a ast::Expr<'a>>,
    ) -> Result<Self> {
        let position = find::column(table, name)?;
        let before = &table.columns[position];
        if before.is_generated() && using.is_some() {
            bail!(INVALID_COLUMN_DEFINITION, "cannot specify USING when altering type of generated column");
        }
        let to = column::collated_type(host, written, collation)?;
        column::check_all(&[Column::new(name, to)], false)?;
        let bound = binder::bind_row_values(host, table, &[RowValue::Converted(position, to, using)])?;
        let keeps_values = kept_typmod(host, &bound.values[0], bound.row.columns[position]).is_some();
        Ok(Conversion { name, position, from: before.ty, to, written: *written, using, keeps_values, carried: None })
    }

    /// Whether expressions may mean something else over the new type, even for the same values.
    pub fn changes_meaning(&self) -> bool {
        self.from.base().oid != self.to.base().oid || self.from.def().collation() != self.to.def().collation()
    }

    /// Whether two values may be equal in one type, and not in the other.
    pub fn changes_equality(&self) -> bool {
        self.from.def().order().for_equality() != self.to.def().order().for_equality()
    }

    /// Whether an index on the column itself would have other keys for the same values.
    fn changes_keys_of(&self, index: &Index) -> bool {
        let (from, to) = (self.from.base().def(), self.to.base().def());
        // A B-tree's keys depend on the order alone (KEY3). Other methods may look at the type.
        let is_alike = index.method == IndexMethod::Btree || from == to || to.category == TypeCategory::String;
        index.keys.iter().any(|key| key.column() == Some(self.position)) && !(is_alike && from.order() == to.order())
    }
}

/// If an expression is sure to give back every value of `column` as it is stored, a typmod that all those values fit.
///
/// This finds more than PostgreSQL does, since rows describe themselves: an `integer` reads as well as a `bigint`.
fn kept_typmod(host: &dyn CatalogAccess, expr: &Expr, column: ColumnId) -> Option<i32> {
    base::stack::check().ok()?;
    let to = expr.ty.base();
    let value = match &expr.kind {
        &ExprKind::Column(id) => return (id == column).then_some(to.typmod),
        ExprKind::ApplyTypmod { value, .. } => {
            return kept_typmod(host, value, column).filter(|&typmod| to.def().typmod_covers(to.typmod, typmod));
        }
        ExprKind::Relabel(value) => value,
        ExprKind::Call { function, args } if let [value] = &args[..] => {
            let types = [value.ty.base().oid, to.oid];
            if function.cast.is_some()
                && matches!(types, [oid::TIMESTAMP, oid::TIMESTAMPTZ] | [oid::TIMESTAMPTZ, oid::TIMESTAMP])
            {
                return kept_typmod(host, value, column).filter(|_| host.format().zone.constant_offset() == Some(0));
            }
            let checks_nothing = std::ptr::eq(*function, functions::special_forms::CHECK_DOMAINS)
                && !has_constraints(host.catalog(), expr.ty);
            if !checks_nothing && !std::ptr::eq(*function, functions::COLLATE) {
                return None;
            }
            value
        }
        _ => return None,
    };
    kept_typmod(host, value, column).map(|typmod| if value.ty.base().oid == to.oid { typmod } else { -1 })
}

/// Whether some domain might refuse a value of this type.
pub fn has_constraints(catalog: &catalog::Catalog, ty: Type) -> bool {
    match catalog.user_type(ty.oid).and_then(|defined| defined.domain()) {
        Some(domain) => !domain.constraints.is_empty() || has_constraints(catalog, domain.base),
        None => ty.element().map_or(ty.def().has_domain, |element| has_constraints(catalog, element)),
    }
}

/// The table with its new types, and with the defaults of those columns carried over. It is not put in the catalog.
pub fn new_columns(host: &mut dyn Host, old: &Table, conversions: &[Conversion]) -> Result<Table> {
    let mut new = old.clone();
    for conversion in conversions {
        let (before, after) = (&old.columns[conversion.position], &mut new.columns[conversion.position]);
        if before.dropped {
            bail!(UNDEFINED_COLUMN, "column \"{}\" of relation \"{}\" does not exist", conversion.name, old.name);
        } else if after.ty != before.ty {
            bail!(FEATURE_NOT_SUPPORTED, "cannot alter type of column \"{}\" twice", before.name);
        }
        after.ty = conversion.to;
        new.conversions += usize::from(conversion.using.is_some() && !conversion.keeps_values);
        if conversion.keeps_values {
            after.missing = Column::read_missing(after.ty, &before.stored_missing())?;
        }
        after.predates_stemmers = before.may_have_outdated_stems();
        after.tuning = Tuning {
            dimensions: conversion.written.dimensions,
            storage: None,
            compression: None,
            ..before.tuning.clone()
        };
    }
    let carrier = Retyping { old, new: &new.clone(), conversions };
    for conversion in conversions {
        new.columns[conversion.position].default = carrier.default(host, conversion.position)?;
        refuse_dependents(host, old, conversion.position)?;
    }
    Ok(new)
}

/// Gives the sequences of identity columns their new types. That locks them, so it comes once the writers are locked out.
pub fn change_sequences(host: &mut dyn Host, old: &Table, conversions: &[Conversion]) -> Result<()> {
    for conversion in conversions {
        if let Some(oid) = sequence::of_identity(host.catalog(), old, conversion.position) {
            sequence::change(host, oid, &[SequenceOption::Type(conversion.written)])?;
        }
    }
    Ok(())
}

/// Puts a table from [`new_columns`] in the catalog, with its checks and statistics carried over.
///
/// Returns the new definitions of the indexes whose entries may change even if the rows do not. The catalog keeps their old
/// ones, which match their trees, until the caller builds them.
pub fn carry_over(host: &mut dyn Host, old: &Table, mut new: Table, conversions: &[Conversion]) -> Result<Vec<Index>> {
    let carrier = Retyping { old, new: &new.clone(), conversions };
    let texts = carrier.deparse_all(host)?;
    // From here on, the table's row type has the new fields too.
    crate::put(host, new.clone())?;
    let mut indexes = Vec::new();
    for index in crate::table::rewrite::indexes_of(host, old.oid) {
        indexes.extend(texts.index(host, &new, &index, conversions)?);
    }
    for statistics in statistics_of(host, old) {
        texts.statistics(host, &new, &statistics)?;
    }
    for constraint in &mut new.constraints {
        if let ConstraintKind::Check { condition } = &mut constraint.kind
            && let Some(text) = texts.of(condition)
        {
            *condition = reparse(text, |parsed| binder::stored_condition(host, parsed, carrier.new))?;
        }
    }
    crate::put(host, new)?;
    Ok(indexes)
}

fn statistics_of(host: &dyn CatalogAccess, table: &Table) -> Vec<Arc<Statistics>> {
    let mut all = Vec::new();
    for user in host.catalog().dependents_of(table.oid) {
        if let Some(Object::Statistics(statistics)) = host.catalog().object(user) {
            all.push(Arc::clone(statistics));
        }
    }
    all
}

/// Under some settings, the text of a constant would not be read back as the same value.
fn deparse(host: &mut dyn Host, table: &Table, value: RowValue) -> Result<String> {
    let settings = [("datestyle", "ISO"), ("intervalstyle", "iso_8601"), ("extra_float_digits", "3")];
    let mut text = String::new();
    host.settings().with(&settings.map(|(name, value)| (name.to_owned(), value.to_owned())), &mut |host| {
        text = host.compiler().deparse(table, value)?;
        Ok(())
    })?;
    Ok(text)
}

fn reparse<T>(text: &str, bind: impl FnOnce(SourceExpr) -> Result<T>) -> Result<T> {
    let arena = syntax::Arena::new();
    let expr = &syntax::parse_expr(&arena, text)?;
    bind(SourceExpr { expr, text, offset: 0 }).map_err(Error::without_offset)
}

struct Retyping<'a> {
    old: &'a Table,
    new: &'a Table,
    conversions: &'a [Conversion<'a>],
}

impl Retyping<'_> {
    fn default(&self, host: &mut dyn Host, position: usize) -> Result<Option<Arc<Sql>>> {
        let (before, after) = (&self.old.columns[position], &self.new.columns[position]);
        if before.default.is_none() || before.is_identity() {
            return Ok(before.default.clone());
        }
        let (what, carried) = if before.is_generated() {
            let text = deparse(host, self.old, RowValue::Generated(position))?;
            (
                "generation expression",
                reparse(&text, |parsed| binder::stored_generation(host, parsed, self.new, position)),
            )
        } else {
            let text = deparse(host, self.old, RowValue::Default(before))?;
            ("default", reparse(&text, |parsed| binder::stored_default(host, parsed, after)))
        };
        match carried {
            Err(error) if error.code == SqlState::DATATYPE_MISMATCH => {
                bail!(
                    DATATYPE_MISMATCH,
                    "{what} for column \"{}\" cannot be cast automatically to type {}",
                    after.name,
                    after.ty
                )
            }
            carried => carried.map(Some),
        }
    }

    /// Writes out every expression of a check, an index or statistics that reads a converted column.
    fn deparse_all(&self, host: &mut dyn Host) -> Result<DeparsedExpressions> {
        let (indexes, statistics) =
            (crate::table::rewrite::indexes_of(host, self.old.oid), statistics_of(host, self.old));
        let mut all = Vec::new();
        for constraint in &self.old.constraints {
            if let ConstraintKind::Check { condition } = &constraint.kind {
                all.push((condition, RowValue::Check(condition)));
            }
        }
        let index_keys = indexes.iter().flat_map(|index| &index.keys).map(|key| &key.value);
        for key in index_keys.chain(statistics.iter().flat_map(|statistics| &statistics.keys)) {
            if let KeyValue::Expression { sql, .. } = key {
                all.push((sql, RowValue::Key(sql)));
            }
        }
        let collations = indexes.iter().flat_map(|index| &index.keys).flat_map(|key| &key.collation);
        all.extend(collations.map(|it| (&it.sql, RowValue::Key(&it.sql))));
        all.extend(indexes.iter().flat_map(|index| &index.predicate).map(|sql| (sql, RowValue::Predicate(sql))));
        let mut texts = Vec::new();
        for (sql, value) in all {
            if sql.columns_of(self.old.oid).any(|read| self.conversions.iter().any(|it| it.position == read)) {
                texts.push((Arc::clone(sql), deparse(host, self.old, value)?));
            }
        }
        Ok(DeparsedExpressions(texts))
    }
}

/// The expressions to be carried over, each with its text.
struct DeparsedExpressions(Vec<(Arc<Sql>, String)>);

impl DeparsedExpressions {
    fn of(&self, sql: &Arc<Sql>) -> Option<&str> {
        self.0.iter().find(|(known, _)| Arc::ptr_eq(known, sql)).map(|(_, text)| text.as_str())
    }

    /// Says whether the key has changed. It keeps its name.
    fn key(&self, key: &mut KeyValue, bind: impl FnOnce(SourceExpr) -> Result<KeyValue>) -> Result<bool> {
        let KeyValue::Expression { sql, name, .. } = key else { return Ok(false) };
        let Some(text) = self.of(sql) else { return Ok(false) };
        *key = match reparse(text, bind)? {
            KeyValue::Expression { sql, ty, .. } => KeyValue::Expression { sql, ty, name: name.clone() },
            column => column,
        };
        Ok(true)
    }

    /// `None` if its definition stays as it is, and its entries would too.
    fn index(
        &self,
        host: &mut dyn binder::Host,
        table: &Table,
        original: &Index,
        conversions: &[Conversion],
    ) -> Result<Option<Index>> {
        let mut index = original.clone();
        let mut has_changed = conversions.iter().any(|conversion| conversion.changes_keys_of(original));
        if let Some(text) = original.predicate.as_ref().and_then(|predicate| self.of(predicate)) {
            index.predicate = Some(reparse(text, |parsed| binder::stored_predicate(host, parsed, table))?);
            has_changed = true;
        }
        for key in &mut index.keys {
            has_changed |= self.key(&mut key.value, |parsed| binder::stored_key(host, parsed, table))?;
            if let Some(text) = key.collation.as_ref().and_then(|collation| self.of(&collation.sql)) {
                let collated = reparse(text, |parsed| binder::stored_key(host, parsed, table))?;
                crate::index::set_collation(key, table, collated);
                has_changed = true;
            }
        }
        // What a new type lacks is reported before any row is converted.
        crate::index::check_keys(host, table, &mut index)?;
        has_changed |= index.keys.iter().zip(&original.keys).any(|(new, old)| new.class != old.class);
        for (key, symbol) in index.keys.iter().zip(&index.exclusion) {
            let ty = key.attribute(table).1;
            if !matches!(symbol.as_str(), "=" | "<>") && executor::exclusion_operator(symbol, ty).is_none() {
                bail!(UNDEFINED_FUNCTION, "operator does not exist: {ty} {symbol} {ty}");
            }
        }
        Ok(has_changed.then_some(index))
    }

    fn statistics(&self, host: &mut dyn binder::Host, table: &Table, original: &Statistics) -> Result<()> {
        let (mut statistics, mut has_changed) = (original.clone(), false);
        for key in &mut statistics.keys {
            has_changed |= self.key(key, |parsed| Ok(binder::stored_statistics_key(host, parsed, table)?.0))?;
        }
        if has_changed { crate::put(host, statistics) } else { Ok(()) }
    }
}

/// Views, triggers, policies, routines and generated columns are not carried over.
pub fn refuse_dependents(host: &dyn Host, table: &Table, position: usize) -> Result<()> {
    let catalog = host.catalog();
    for dependency in catalog.dependents(Address::column(table.oid, position)) {
        let user = dependency.dependent;
        let is_carried_over = matches!(user.part, ObjectPart::Constraint(_)) || catalog.index(user.object).is_some();
        if !dependency.is_automatic && !is_carried_over {
            let (name, user) = (&table.columns[position].name, crate::describe(host, user));
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot alter type of a column used by another object")
                .detail(format!("{user} depends on column \"{name}\"")));
        }
    }
    Ok(())
}
