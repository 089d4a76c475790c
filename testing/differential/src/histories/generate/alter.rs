//! Changes to relations that exist.

use super::Generator;
use super::expr::Scope;
use crate::histories::catalog::{Column, Relation};
use crate::histories::kinds::{self, Kind, TEXT};
use crate::histories::step::ANOTHER_ACTION;

/// A place that a table has, or once had, among the partitions of another.
#[derive(Clone)]
pub struct Placement {
    pub parent: String,
    pub name: String,
    pub bound: String,
}

/// The families that convert to each other, besides text.
const KINDRED: &[&[&str]] = &[
    &["integer", "numeric", "double precision", "money"],
    &["date", "timestamp without time zone", "timestamp with time zone"],
    &["text", "citext"],
    &["json", "jsonb"],
    &["integer[]", "text[]"],
    &["time without time zone", "time with time zone", "interval"],
];

impl Generator {
    pub(super) fn alter_table(&mut self) -> Option<()> {
        let table = self.table()?;
        let mut sql = format!("ALTER TABLE{} {} ", self.sometimes(20, "ONLY"), table.name);
        let count = *self.rng.pick(&[1, 1, 1, 2, 2, 3]);
        for _ in 1..count {
            sql += &format!("«:{}{ANOTHER_ACTION}", self.table_action(&table)?);
        }
        sql += &self.table_action(&table)?;
        self.ddl("alter table", sql);
        self.show("after alter table", &table);
        Some(())
    }

    fn table_action(&mut self, table: &Relation) -> Option<String> {
        let column = self.choose(&table.columns)?;
        let Column { name, kind } = &column;
        Some(match self.rng.below(26) {
            0..=3 => format!("ADD {}", self.column_definition(table, false, table.relkind == 'r').1),
            4 | 5 => format!("DROP {name}{}", self.sometimes(2, "CASCADE")),
            6..=12 => self.change_of_type(table, &column),
            13 => format!("ALTER {} TYPE {}", table.id, self.pick(&["bigint", "int", "smallint"])),
            14 | 15 if name.starts_with('g') => match self.rng.below(2) {
                0 => format!("ALTER {name} DROP EXPRESSION"),
                _ => format!("ALTER {name} SET EXPRESSION AS ({})", self.source(&Scope::of(table), kind)),
            },
            14 | 15 => format!(
                "ALTER {name} SET DEFAULT {}",
                if self.rng.one_in(6) { "NULL".to_owned() } else { self.value(kind) }
            ),
            16 => format!("ALTER {name} {}", self.pick(&["DROP DEFAULT", "DROP NOT NULL"])),
            17 => format!("ALTER {name} SET NOT NULL"),
            18..=20 => {
                let constraint = self.table_constraint(table);
                let not_valid =
                    if constraint.starts_with("CHECK") { self.sometimes(2, "NOT VALID") } else { String::new() };
                format!("ADD {constraint}{not_valid}")
            }
            21 | 22 => format!("DROP CONSTRAINT {}{}", self.choose(&table.constraints)?, self.sometimes(2, "CASCADE")),
            23 => format!("VALIDATE CONSTRAINT {}", self.choose(&table.constraints)?),
            24 => format!("{} TRIGGER {}", self.pick(&["DISABLE", "ENABLE"]), self.choose(&table.triggers)?),
            _ => self
                .pick(&["SET UNLOGGED", "SET LOGGED", "FORCE ROW LEVEL SECURITY", "DISABLE ROW LEVEL SECURITY"])
                .to_owned(),
        })
    }

    fn change_of_type(&mut self, table: &Relation, column: &Column) -> String {
        let Column { name, kind } = column;
        let kindred = KINDRED.iter().find(|names| names.contains(&kind.names[0]));
        let target: &'static Kind = match (self.rng.below(8), kindred) {
            (0..=2, _) => kind,
            (3..=5, Some(names)) => kinds::named(self.pick(names)),
            (7, _) => self.kind(),
            _ => TEXT,
        };
        let using = match self.rng.below(4) {
            0 => format!("«: USING {}»", self.source(&Scope::of(table), target)),
            1 => format!("«: USING {name}::{}»", target.names[0]),
            _ => String::new(),
        };
        format!("ALTER {name} TYPE {}{using}", self.declaration(target))
    }

    /// A new name keeps the first letters of the old one, which tell a column's role.
    pub(super) fn rename(&mut self) -> Option<()> {
        let relation = self.relation_of("rpvm")?;
        let (name, suffix) = (&relation.name, self.new_name("_"));
        let sql = match self.rng.below(8) {
            0 | 1 => format!("ALTER TABLE {name} RENAME TO {name}{suffix}"),
            2 => format!("ALTER TABLE {name} RENAME CONSTRAINT {} TO k{suffix}", self.choose(&relation.constraints)?),
            3 => format!("ALTER INDEX {} RENAME TO x{suffix}", self.choose(&relation.indexes)?.name),
            _ => format!("ALTER TABLE {name} RENAME {0} TO {0}{suffix}", self.column(&Scope::of(&relation)).name),
        };
        self.ddl("rename", sql);
        Some(())
    }

    pub(super) fn attach_or_detach(&mut self) -> Option<()> {
        let Placement { parent, name, bound } = self.choose(&self.placements.clone())?;
        let table = self.relation_where(|table| table.name == name)?;
        if table.is_partition {
            let concurrently = if self.rng.one_in(5) { " CONCURRENTLY" } else { "" };
            self.ddl("detach", format!("ALTER TABLE {parent} DETACH PARTITION {name}{concurrently}"));
            if !concurrently.is_empty() {
                // PostgreSQL leaves a CHECK behind that repeats the bound, which docs/partitions.md lists as a difference.
                let checks = format!(
                    "SELECT conname FROM pg_constraint WHERE conrelid = '{name}'::regclass AND contype = 'c' AND coninhcount = 0"
                );
                let drop = format!("EXECUTE format('ALTER TABLE {name} DROP CONSTRAINT %I', k)");
                self.ddl(
                    "detach",
                    format!("DO $$DECLARE k name; BEGIN FOR k IN {checks} LOOP {drop}; END LOOP; END$$"),
                );
            }
            if self.rng.one_in(3) {
                return Some(());
            }
            self.insert_into(&table);
        }
        self.ddl("attach", format!("ALTER TABLE {parent} ATTACH PARTITION {name} {bound}"));
        Some(())
    }

    pub(super) fn change_inheritance(&mut self) -> Option<()> {
        let (parent, child) =
            (self.relation_where(|table| table.relkind == 'r' && !table.is_partition)?, self.new_name("t"));
        let name = &parent.name;
        self.ddl(
            "inherit",
            format!(
                "CREATE TABLE {child} (LIKE {name} INCLUDING CONSTRAINTS INCLUDING GENERATED«: INCLUDING INDEXES»)"
            ),
        );
        self.insert_into(&Relation { name: child.clone(), ..Relation::clone(&parent) });
        self.ddl("inherit", format!("ALTER TABLE {child} INHERIT {name}"));
        if self.rng.one_in(4) {
            self.alter_table();
            self.ddl("inherit", format!("ALTER TABLE {child} NO INHERIT {name}"));
        }
        Some(())
    }

    pub(super) fn maintain(&mut self) -> Option<()> {
        let relation = self.relation_of("rpm")?;
        let name = &relation.name;
        let sql = match self.rng.below(11) {
            _ if relation.relkind == 'm' => {
                format!("REFRESH MATERIALIZED VIEW{} {name}", self.sometimes(2, "CONCURRENTLY"))
            }
            0 => format!("TRUNCATE {name}{}{}", self.sometimes(2, "RESTART IDENTITY"), self.sometimes(2, "CASCADE")),
            1 => format!("REINDEX TABLE{} {name}", self.sometimes(4, "CONCURRENTLY")),
            2 => format!("VACUUM FULL {name}"),
            3 => format!("CREATE TABLE {} AS TABLE {name}", self.new_name("t")),
            4 => format!("CREATE TABLE {} (LIKE {name} INCLUDING ALL)", self.new_name("t")),
            5 => format!("CLUSTER {name} USING {name}_pkey"),
            // The table is then so large that it is rewritten online, and the values are stored apart.
            6 => format!(
                "DO $$BEGIN ALTER TABLE {name} ADD ballast text; UPDATE {name} SET ballast = (SELECT string_agg(md5(n::text), '') \
                 FROM generate_series(1, 20000) n); ALTER TABLE {name} DROP ballast; END$$"
            ),
            // What a bulk load and a load of fixtures do through the catalogs.
            7 if relation.relkind == 'r' && !relation.is_partition => {
                let switch =
                    |ready| format!("UPDATE pg_index SET indisready = {ready} WHERE indrelid = '{name}'::regclass");
                format!("{}; {}; REINDEX TABLE {name}", switch(false), switch(true))
            }
            8 if let Some(constraint) = self.choose(&relation.constraints) => format!(
                "UPDATE pg_constraint SET convalidated = false WHERE conrelid = '{name}'::regclass AND contype = 'f' \
                 AND conname = '{constraint}'; ALTER TABLE {name} VALIDATE CONSTRAINT {constraint}"
            ),
            _ => format!("ANALYZE {name}"),
        };
        self.ddl("maintain", sql);
        self.show("after maintain", &relation);
        Some(())
    }

    pub(super) fn drop_something(&mut self) -> Option<()> {
        let relation = self.relation_of("rpvm")?;
        let (name, cascade) = (&relation.name, self.sometimes(2, "CASCADE"));
        let sql = match self.rng.below(4) {
            _ if relation.relkind == 'v' => format!("DROP VIEW {name}{cascade}"),
            _ if relation.is_partition => format!("DROP TABLE {name}{cascade}"),
            0 => format!("DROP TRIGGER {} ON {name}", self.choose(&relation.triggers)?),
            1 => format!("DROP POLICY {} ON {name}", self.choose(&relation.policies)?),
            _ => format!("DROP INDEX {}{cascade}", self.choose(&relation.indexes)?.name),
        };
        self.ddl("drop", sql);
        Some(())
    }
}
