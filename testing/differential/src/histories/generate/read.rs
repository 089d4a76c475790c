//! Reads, which show what the writes have done and whether the indexes agree.

use super::Generator;
use super::expr::Scope;
use crate::histories::catalog::{Index, Relation};
use crate::histories::kinds;
use crate::histories::step::{RowOrder, Step};

const PREFER_INDEXES: &str = "SET enable_seqscan = off; SET enable_indexscan = on; SET enable_bitmapscan = on";
const PREFER_TABLES: &str = "SET enable_seqscan = on; SET enable_indexscan = off; SET enable_bitmapscan = off";

impl Generator {
    pub(super) fn choose_scans(&mut self) -> Option<()> {
        let settings = self.pick(&[PREFER_INDEXES, PREFER_INDEXES, PREFER_TABLES]);
        self.emit(Step::new("set", settings.to_owned()));
        Some(())
    }

    pub(super) fn read(&mut self) -> Option<()> {
        let relation = self.relation_of("rpvm")?;
        if self.rng.one_in(2)
            && let Some(index) = self.choose(&relation.indexes)
        {
            return self.probe(&relation, &index);
        }
        let (Relation { name, id, .. }, scope) = (&*relation, Scope::of(&relation));
        let (key, filter) = (self.column(&scope), self.condition(&scope));
        let sql = match self.rng.below(7) {
            0 => format!(
                "SELECT {id} FROM {name} ORDER BY {}{} FETCH FIRST 2 ROWS WITH TIES",
                key.name,
                self.sometimes(2, "DESC")
            ),
            1 => format!("SELECT min({id}), count(*) FROM {name}«: WHERE {filter}» GROUP BY {}", key.name),
            2 => {
                let other = self.relation_of("rpvm")?;
                let partner = self.source(&Scope::qualified(&other, "b."), key.kind);
                format!(
                    "SELECT a.{id}, b.{} FROM {name} a JOIN {} b ON a.{} = {partner}",
                    other.id, other.name, key.name
                )
            }
            3 => format!("SELECT {id}, ({})::text FROM {name}«: WHERE {filter}»", self.derived(&scope).name),
            _ => format!("SELECT {id} FROM {name} WHERE {filter}"),
        };
        self.query("read", sql);
        Some(())
    }

    /// A read that the index can serve.
    fn probe(&mut self, table: &Relation, index: &Index) -> Option<()> {
        let Index { keys, predicate, .. } = index;
        if self.has_stale_keys && (predicate.contains("keyed_") || keys[0].name.contains("keyed_")) {
            return None;
        }
        // An index of another method may store another type than it is given.
        let key = Scope::of(table).columns.into_iter().find(|column| column.name == keys[0].name);
        let mut key = key.unwrap_or_else(|| keys[0].clone());
        if key.name.starts_with("to_tsvector") {
            key.kind = kinds::named("tsvector");
        }
        let filter = if predicate.is_empty() { String::new() } else { format!("«: AND {predicate}»") };
        let shown = if self.rng.one_in(3) { "count(*)" } else { &table.id };
        let sql = format!("SELECT {shown} FROM {} WHERE {}{filter}", table.name, self.test_of(&key));
        self.query("probe", sql);
        Some(())
    }

    pub(super) fn read_everything(&mut self) -> Option<()> {
        let relations = self.catalog.relations.clone();
        for relation in relations.iter().filter(|relation| !relation.is_partition) {
            self.show("at the end", relation);
        }
        if self.helper("journal").is_some() {
            self.query("journal", "TABLE @journal".to_owned());
        }
        self.emit(Step::new("set", PREFER_INDEXES.to_owned()));
        for table in relations.iter().filter(|relation| !relation.is_partition) {
            for index in &table.indexes {
                self.probe(table, index);
            }
        }
        Some(())
    }

    /// Reads all of a relation, so that a wrong row is noticed at the step that made it.
    pub(super) fn show(&mut self, label: &'static str, relation: &Relation) {
        let origin = if relation.is_table() { "«:tableoid::regclass, »" } else { "" };
        self.emit(Step {
            order: RowOrder::DecidesError,
            ..Step::new(label, format!("SELECT {origin}* FROM {}", relation.name))
        });
    }

    fn query(&mut self, label: &'static str, text: String) {
        let is_extended = self.rng.one_in(3);
        self.emit(Step { label, text, is_extended, order: RowOrder::DecidesError });
    }
}
