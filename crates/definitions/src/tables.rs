//! What belongs to a table: indexes, constraints, triggers and statistics.

use std::sync::Arc;

use base::{Error, Oid, Result};
use catalog::{
    ConstraintKind, ConstraintValidity, Deferral, ForeignKey, Index, IndexKey, KeyValue, Object, ReferentialAction,
    Sql, Table,
};
use deparser::{Names as _, looks_like_call, order_words};
use syntax::quote_identifier;

use super::{Definitions, column_list, constraint_of, literal};

/// A key of an index.
pub(super) struct KeyText {
    pub bare: String,
    /// In brackets, unless it is a column or a call.
    pub enclosed: String,
    /// Its collation, its operator class and its order, as far as they are not the usual ones.
    pub suffix: String,
}

fn optional(is_there: bool, text: impl FnOnce() -> String) -> String {
    if is_there { text() } else { String::new() }
}

fn included(table: &Table, index: &Index) -> String {
    optional(!index.include.is_empty(), || format!(" INCLUDE ({})", column_list(table, index.include.iter().copied())))
}

fn parameters(index: &Index) -> String {
    let spelled = |option: &String| match option.split_once('=').unwrap_or((option, "")) {
        (name, value) if quote_identifier(value) == value => format!("{name}={value}"),
        (name, value) => format!("{name}={}", literal(value)),
    };
    optional(!index.options.is_empty(), || {
        format!(" WITH ({})", Vec::from_iter(index.options.iter().map(spelled)).join(", "))
    })
}

fn action(event: &str, action: ReferentialAction) -> String {
    optional(action != ReferentialAction::NoAction, || {
        format!(" ON {event} {}", ["", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"][action as usize])
    })
}

impl Definitions<'_> {
    fn table_of(&self, oid: Oid) -> Result<Arc<Table>> {
        self.names.catalog.table(oid).cloned().ok_or_else(|| Error::internal("a table has gone"))
    }

    /// What an error calls each key of an index.
    pub fn key_names(&mut self, table: &Arc<Table>, index: &Index) -> Result<Vec<String>> {
        Ok(self.index_parts_over(Arc::clone(table), index)?.0.into_iter().map(|key| key.enclosed).collect())
    }

    /// The keys and the predicate of an index.
    pub(super) fn index_parts(&mut self, index: &Index) -> Result<(Vec<KeyText>, Option<String>)> {
        self.index_parts_over(self.table_of(index.table)?, index)
    }

    fn index_parts_over(&mut self, table: Arc<Table>, index: &Index) -> Result<(Vec<KeyText>, Option<String>)> {
        let mut columns = ir::Columns::default();
        let row = columns.add_table(table, "");
        let terms = binder::index_terms(self.host, &mut columns, index, &row)?;
        let (mut writer, mut keys) = (self.writer(&columns).with_row(&row, None), Vec::new());
        for (key, term) in index.keys.iter().zip(&terms.keys) {
            let value = term.strip_collate();
            let (bare, collation) = (writer.expression(value)?, term.ty.derivation().collation());
            let is_usual = collation == value.ty.derivation().collation();
            let collation = (!is_usual).then(|| format!(" COLLATE {}", self.names.of_collation(collation)));
            let is_column = matches!(value.kind, ir::ExprKind::Column(_));
            let enclosed = if is_column || looks_like_call(value) { bare.clone() } else { format!("({bare})") };
            let class = key
                .chosen_class(index.method)
                .map(|class| format!(" {}", self.names.builtin_name(class.extension, &class.name)))
                .unwrap_or_default();
            let order = order_words(ir::SortOrder { descending: key.descending, nulls_first: key.nulls_first });
            keys.push(KeyText { bare, enclosed, suffix: format!("{}{class}{order}", collation.unwrap_or_default()) });
        }
        Ok((keys, terms.predicate.map(|predicate| writer.expression(&predicate)).transpose()?))
    }

    /// `pg_get_indexdef`. With a `column` other than zero, only that column.
    pub fn index(&mut self, oid: Oid, column: usize) -> Result<Option<String>> {
        let Some(index) = self.catalog().index(oid).cloned() else { return Ok(None) };
        let (table, (keys, predicate)) = (self.table_of(index.table)?, self.index_parts(&index)?);
        if column > 0 {
            let mut all = keys
                .into_iter()
                .map(|key| key.enclosed)
                .chain(index.include.iter().map(|&at| column_list(&table, [at])));
            return Ok(Some(all.nth(column - 1).unwrap_or_default()));
        }
        Ok(Some(format!(
            "CREATE {}INDEX {} ON {}{} USING {} ({}){}{}{}{}",
            if index.unique { "UNIQUE " } else { "" },
            quote_identifier(&index.name),
            if table.is_partitioned() { "ONLY " } else { "" },
            self.table_name(&table),
            index.method.name(),
            Vec::from_iter(keys.into_iter().map(|key| key.enclosed + &key.suffix)).join(", "),
            included(&table, &index),
            if index.nulls_distinct { "" } else { " NULLS NOT DISTINCT" },
            parameters(&index),
            predicate.map(|text| format!(" WHERE {text}")).unwrap_or_default(),
        )))
    }

    pub fn constraint(&mut self, oid: Oid) -> Result<Option<String>> {
        let catalog = self.catalog();
        let Some((owner, constraint)) =
            catalog.containing_object(oid).and_then(|owner| Some((owner, constraint_of(owner, oid)?)))
        else {
            return Ok(None);
        };
        let table = catalog.table(owner.oid());
        let index = constraint.index().and_then(|index| catalog.index(index));
        let no_inherit = if constraint.no_inherit { " NO INHERIT" } else { "" };
        let body = match (&constraint.kind, table, index) {
            (ConstraintKind::Check { .. }, ..) => {
                format!("CHECK ({}){no_inherit}", self.check(owner, oid)?.unwrap_or_default())
            }
            (&ConstraintKind::NotNull { column }, Some(table), _) => {
                format!("NOT NULL {}{no_inherit}", column_list(table, [column]))
            }
            (ConstraintKind::NotNull { .. }, ..) => "NOT NULL".to_owned(),
            (ConstraintKind::ForeignKey(key), Some(table), _) => self.foreign_key(table, key)?,
            (ConstraintKind::Exclusion { .. }, Some(table), Some(index)) => {
                let (keys, predicate) = self.index_parts(index)?;
                let mut texts = Vec::new();
                for ((text, key), symbol) in keys.iter().zip(&index.keys).zip(&index.exclusion) {
                    // The operator of an extension's type may need its schema.
                    let ty = key.attribute(table).1.base();
                    let own =
                        functions::operators(symbol).iter().find(|it| it.args.iter().all(|arg| arg.oid == ty.oid));
                    let operator = own.map_or(symbol.clone(), |function| self.names.of_operator(function));
                    texts.push(format!("{}{} WITH {operator}", text.enclosed, text.suffix));
                }
                let keys = texts;
                let predicate = predicate.map(|text| format!(" WHERE ({text})")).unwrap_or_default();
                format!(
                    "EXCLUDE USING {} ({}){}{}{predicate}",
                    index.method.name(),
                    keys.join(", "),
                    included(table, index),
                    parameters(index)
                )
            }
            (_, Some(table), Some(index)) => {
                let words = if index.primary {
                    "PRIMARY KEY"
                } else if index.nulls_distinct {
                    "UNIQUE"
                } else {
                    "UNIQUE NULLS NOT DISTINCT"
                };
                format!(
                    "{words} ({}){}",
                    column_list(table, index.keys.iter().filter_map(IndexKey::column)),
                    included(table, index)
                )
            }
            _ => "TRIGGER".to_owned(),
        };
        let deferral = ["", " DEFERRABLE", " DEFERRABLE INITIALLY DEFERRED"][constraint.deferral as usize];
        Ok(Some(
            body + deferral
                + match constraint.standing {
                    ConstraintValidity::Valid => "",
                    ConstraintValidity::NotValid => " NOT VALID",
                    ConstraintValidity::NotEnforced => " NOT ENFORCED",
                },
        ))
    }

    fn foreign_key(&self, table: &Table, key: &ForeignKey) -> Result<String> {
        Ok(format!(
            "FOREIGN KEY ({}) REFERENCES {}({}){}{}{}{}",
            column_list(table, key.columns.iter().copied()),
            self.names.relation_name(key.parent),
            column_list(&*self.table_of(key.parent)?, key.parent_columns.iter().copied()),
            if key.match_full { " MATCH FULL" } else { "" },
            action("UPDATE", key.on_update),
            action("DELETE", key.on_delete),
            optional(!key.set_columns.is_empty(), || format!(
                " ({})",
                column_list(table, key.set_columns.iter().copied())
            )),
        ))
    }

    pub(super) fn when(&mut self, table: &Table, condition: &Arc<Sql>) -> Result<String> {
        let (columns, [old, new], bound) = binder::bind_trigger_condition(self.host, table, condition)?;
        self.writer(&columns).with_row(&old, Some("old")).with_row(&new, Some("new")).indented().expression(&bound)
    }

    pub fn trigger(&mut self, oid: Oid) -> Result<Option<String>> {
        let catalog = self.catalog();
        let Some(Object::Table(table)) = catalog.containing_object(oid) else { return Ok(None) };
        let Some(trigger) = table.trigger(oid) else { return Ok(None) };
        let event = |&event: &catalog::Event| {
            let has_columns = event == catalog::Event::Update && !trigger.columns.is_empty();
            event.keyword().to_owned()
                + &optional(has_columns, || format!(" OF {}", column_list(table, trigger.columns.iter().copied())))
        };
        let name = quote_identifier(&trigger.name);
        let events = Vec::from_iter(trigger.events.iter().map(event)).join(" OR ");
        let kind = if trigger.constraint.is_some() { "CONSTRAINT TRIGGER" } else { "TRIGGER" };
        let mut words =
            vec![format!("CREATE {kind} {name} {} {events} ON {}", trigger.timing.keyword(), self.table_name(table))];
        words.extend(trigger.from_table.map(|other| format!("FROM {}", self.names.relation_name(other))));
        words.extend(trigger.constraint.and_then(|oid| table.constraint(oid)).map(
            |constraint| match constraint.deferral {
                Deferral::NotDeferrable => "NOT DEFERRABLE INITIALLY IMMEDIATE".to_owned(),
                Deferral::InitiallyImmediate => "DEFERRABLE INITIALLY IMMEDIATE".to_owned(),
                Deferral::InitiallyDeferred => "DEFERRABLE INITIALLY DEFERRED".to_owned(),
            },
        ));
        words.extend(trigger.old_table.as_ref().or(trigger.new_table.as_ref()).map(|_| "REFERENCING".to_owned()));
        for (side, name) in [("OLD", &trigger.old_table), ("NEW", &trigger.new_table)] {
            words.extend(name.as_ref().map(|name| format!("{side} TABLE AS {}", quote_identifier(name))));
        }
        words.push(format!("FOR EACH {}", if trigger.for_each_row { "ROW" } else { "STATEMENT" }));
        words.extend(
            trigger.condition.as_ref().map(|it| self.when(table, it)).transpose()?.map(|text| format!("WHEN ({text})")),
        );
        let function =
            catalog.routine(trigger.function).map(|routine| self.names.routine_name(routine)).unwrap_or_default();
        words.push(format!(
            "EXECUTE FUNCTION {function}({})",
            Vec::from_iter(trigger.arguments.iter().map(|it| literal(it))).join(", ")
        ));
        Ok(Some(words.join(" ")))
    }

    pub fn statistics(&mut self, oid: Oid, only_keys: bool) -> Result<Option<String>> {
        let Some(ref object @ Object::Statistics(ref statistics)) = self.catalog().object(oid).cloned() else {
            return Ok(None);
        };
        let key = |value: &KeyValue| IndexKey::new(value.clone());
        let index =
            Index { keys: statistics.keys.iter().map(key).collect(), ..Index::new(&*self.table_of(statistics.table)?) };
        let outer = std::mem::replace(&mut self.pretty, true);
        let keys = Vec::from_iter(self.index_parts(&index)?.0.into_iter().map(|key| key.enclosed)).join(", ");
        self.pretty = outer;
        let named = [(b'd', "ndistinct"), (b'f', "dependencies"), (b'm', "mcv")]
            .into_iter()
            .filter(|kind| statistics.kinds.contains(&kind.0));
        let named = Vec::from_iter(named.map(|kind| kind.1));
        let (name, kinds) = (
            self.names.qualified(object),
            optional(matches!(named.len(), 1 | 2), || format!(" ({})", named.join(", "))),
        );
        Ok(Some(if only_keys {
            keys
        } else {
            format!("CREATE STATISTICS {name}{kinds} ON {keys} FROM {}", self.names.relation_name(statistics.table))
        }))
    }
}
