//! Random queries and writes. Each has one right answer, as a bag of rows.

use base::Rng;

use super::schema::{Kind, Schema, Table, pick};
use super::text::{Sql, sql};

/// How to refer to it, and what it holds.
pub type Column = (String, Kind);

pub struct Generator<'a> {
    pub rng: &'a mut Rng,
    pub schema: &'a Schema,
    /// How many more queries the statement may hold.
    budget: u32,
    names: u32,
    /// The entries of WITH that are in sight.
    common: Vec<(String, Vec<Kind>)>,
}

fn columns_of(alias: &str, table: &Table) -> Vec<Column> {
    table.columns.iter().map(|(name, kind)| (format!("{alias}.{name}"), *kind)).collect()
}

fn outputs(alias: &str, kinds: &[Kind]) -> Vec<Column> {
    kinds.iter().enumerate().map(|(at, kind)| (format!("{alias}.o{at}"), *kind)).collect()
}

pub const BALLAST: &str = "generate_series(100000, 130000)";

/// Adds to a query so many rows, unlike any of the tables', that a set of them spills under the least `work_mem`. The first
/// column must be an integer.
pub fn ballast(kinds: &[Kind]) -> Sql {
    let rest: String = kinds[1..].iter().map(|kind| format!(", {}", kind.literal(&mut Rng::new(0), 1))).collect();
    Sql::from(format!(" UNION ALL SELECT n{rest} FROM {BALLAST} n")).or("")
}

/// A query, or a write in a transaction that shows the table and is rolled back.
pub fn statement(rng: &mut Rng, schema: &Schema) -> Sql {
    let mut generator = Generator { budget: rng.below(5) as u32, rng, schema, names: 0, common: Vec::new() };
    let kinds = generator.kinds();
    if generator.one_in(8) { generator.write() } else { generator.query(&kinds, &[]) }
}

impl Generator<'_> {
    pub fn one_in(&mut self, n: u64) -> bool {
        self.rng.below(n) == 0
    }

    pub fn word(&mut self, words: &[&'static str]) -> &'static str {
        pick::<&str>(self.rng, words)
    }

    pub fn direction(&mut self) -> &'static str {
        self.word(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    pub fn may_nest(&mut self) -> bool {
        self.budget.checked_sub(1).map(|left| self.budget = left).is_some()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("a{}", self.names)
    }

    fn kinds(&mut self) -> Vec<Kind> {
        [Kind::Int].into_iter().chain((0..self.rng.below(4)).map(|_| Kind::random(self.rng))).collect()
    }

    /// Its columns are `o0`, `o1` and so on.
    pub fn query(&mut self, kinds: &[Kind], outer: &[Column]) -> Sql {
        let in_sight = self.common.len();
        let with = if self.one_in(6) && self.may_nest() { self.with(outer) } else { sql![] };
        let mut body = self.select(kinds, outer);
        if self.one_in(6) && self.may_nest() {
            let operator = self.word(&[" UNION", " UNION", " INTERSECT", " EXCEPT"]);
            body = sql![body, sql![operator, self.word(&["", " ALL"]), " (", self.query(kinds, outer), ")"].or("")];
        }
        self.common.truncate(in_sight);
        if !self.one_in(4) {
            return sql![with, body];
        }
        let order = Sql::list(
            (1..=kinds.len()).map(|position| sql![position.to_string(), self.direction()]).collect::<Vec<_>>(),
        );
        let cut =
            self.word(&[" LIMIT 1", " LIMIT 5", " LIMIT 3 OFFSET 2", " OFFSET 3", " FETCH FIRST 2 ROWS WITH TIES"]);
        sql![with, body, sql![" ORDER BY ", order, cut].or("")]
    }

    fn with(&mut self, outer: &[Column]) -> Sql {
        let (name, kinds) = (self.name(), self.kinds());
        let mut query = sql!["(", self.query(&kinds, outer), ")"];
        if outer.is_empty() && self.one_in(10) {
            // The walk goes round in a circle, and so comes back to rows that have been spilled.
            let rest: String = (1..kinds.len()).map(|at| format!(", o{at}")).collect();
            let first = sql![format!("SELECT (o0 % 5)::int AS o0{rest} FROM "), query, " first", ballast(&kinds)];
            let step = format!("SELECT (o0 + 1) % 7{rest} FROM walk WHERE o0 < 7");
            query = sql!["(WITH RECURSIVE walk AS (", first, " UNION ", step, ") SELECT * FROM walk WHERE o0 < 7)"];
        } else if self.one_in(3) {
            let rest: String = (1..kinds.len()).map(|at| format!(", o{at}")).collect();
            let first = format!("SELECT (o0 % 5)::int AS o0{rest} FROM ");
            let step = format!(" SELECT o0 + 1{rest} FROM {name} WHERE o0 < 4");
            query = sql!["(", first, query, " first UNION", self.word(&["", " ALL"]), step, ")"];
        }
        self.common.push((name.clone(), kinds));
        sql!["WITH RECURSIVE ", name, " AS ", self.word(&["", "", "MATERIALIZED "]), query, " "]
    }

    pub fn scalar_subquery(&mut self, kind: Kind, outer: &[Column]) -> Sql {
        if self.one_in(3) {
            return sql!["(SELECT o0 FROM (", self.query(&[kind], outer), ") one ORDER BY 1 LIMIT 1)"];
        }
        let (from, own) = self.filtered_sources(outer);
        sql!["(SELECT ", self.aggregate(kind, &own, false), from, ")"]
    }

    fn select(&mut self, kinds: &[Kind], outer: &[Column]) -> Sql {
        let (mut rest, own) = self.filtered_sources(outer);
        let (scope, shape) = ([&own[..], outer].concat(), self.rng.below(8));
        let keys: Vec<_> = (0..self.rng.below(3)).map(|_| pick(self.rng, &own).clone()).collect();
        let target = |(at, &kind): (usize, &Kind)| {
            let value = match shape {
                0..=1 if self.one_in(2) => self.aggregate(kind, &own, false),
                0..=1 => self.column(kind, &keys),
                2 if at == 0 => self.window_call(kind, &own),
                _ => self.expr(kind, &scope, 1),
            };
            sql![value, format!(" AS o{at}")]
        };
        let targets = Sql::list(kinds.iter().enumerate().map(target).collect::<Vec<_>>());
        if shape <= 1 {
            let keys = Sql::list(keys.iter().map(|key| key.0.clone().into()));
            let how = if keys.to_string().is_empty() {
                ""
            } else {
                self.word(&["", "", "", "ROLLUP ", "CUBE ", "GROUPING SETS "])
            };
            let having = sql![" HAVING ", self.aggregate(Kind::Int, &own, false), " > 1"].or("");
            rest = sql![rest, " GROUP BY ", how, "(", keys, ")", if self.one_in(4) { having } else { sql![] }];
        }
        sql!["SELECT ", if self.one_in(7) { Sql::from("DISTINCT ").or("") } else { sql![] }, targets, rest]
    }

    /// FROM and WHERE.
    fn filtered_sources(&mut self, outer: &[Column]) -> (Sql, Vec<Column>) {
        let (mut from, mut own) = self.source(outer, &[]);
        let mut filter = sql![" WHERE true"];
        for _ in 0..*pick(self.rng, &[0, 0, 0, 1, 1, 1, 2, 3]) {
            let how = self.word(&[
                " JOIN ",
                " JOIN ",
                " CROSS JOIN ",
                " LEFT JOIN ",
                " LEFT JOIN ",
                " RIGHT JOIN ",
                " FULL JOIN ",
            ]);
            let lateral = if how.contains("RIGHT") || how.contains("FULL") { Vec::new() } else { own.clone() };
            let (source, added) = self.source(outer, &lateral);
            let mut on = self.link(&own, &added);
            own.extend(added);
            if self.one_in(3) {
                on = sql![on, sql![" AND ", self.condition(&own, 1)].or("")];
            }
            if how.contains("CROSS") {
                (from, filter) = (sql![from, sql![how, source].or("")], sql![filter, sql![" AND ", on].or("")]);
            } else {
                from = sql![from, sql![how, source, " ON ", on].or("")];
            }
        }
        if !outer.is_empty() && !self.one_in(3) {
            filter = sql![filter, sql![" AND ", self.link(&own, outer)].or("")];
        }
        for _ in 0..self.rng.below(3) {
            filter = sql![filter, sql![" AND ", self.condition(&[&own[..], &own, outer].concat(), 2)].or("")];
        }
        (sql![" FROM ", from, filter], own)
    }

    fn source(&mut self, outer: &[Column], lateral: &[Column]) -> (Sql, Vec<Column>) {
        let alias = self.name();
        let (source, columns) = match self.rng.below(12) {
            0..=2 if self.may_nest() => {
                let (kinds, lateral) = (self.kinds(), if self.one_in(3) { lateral } else { &[] });
                (sql!["LATERAL (", self.query(&kinds, &[lateral, outer].concat()), ")"], outputs(&alias, &kinds))
            }
            3 if self.may_nest() => {
                let ((left, mut columns), (right, more)) = (self.source(outer, &[]), self.source(outer, &[]));
                let on = self.link(&columns, &more);
                columns.extend(more);
                return (
                    sql!["(", left, self.word(&[" JOIN ", " LEFT JOIN ", " FULL JOIN "]), right, " ON ", on, ")"],
                    columns,
                );
            }
            4 => {
                let series = sql!["generate_series(0, ", self.column(Kind::Int, lateral), " % 4) ", &alias, " (o0)"];
                return (series, outputs(&alias, &[Kind::Int]));
            }
            5..=9 if !self.common.is_empty() => {
                let (name, kinds) = pick(self.rng, &self.common);
                (name.into(), outputs(&alias, kinds))
            }
            _ => {
                let table = pick(self.rng, &self.schema.tables);
                ((&table.name).into(), columns_of(&alias, table))
            }
        };
        (sql![source, " ", alias], columns)
    }

    fn write(&mut self) -> Sql {
        let table = pick(self.rng, &self.schema.tables);
        let (name, own) = (&table.name, columns_of("t", table));
        let (source, new) = (self.query(&[Kind::Int, Kind::Int], &[]), outputs("s", &[Kind::Int, Kind::Int]));
        // No row of the target may have two partners.
        let source = sql![
            "(SELECT o0 % 999 AS o0, min(o1) % 999 AS o1 FROM (",
            source,
            ") raw WHERE o0 IS NOT NULL GROUP BY 1) s"
        ];
        let both = [&own[..], &new].concat();
        let mut set = |scope| sql![" SET c0 = ", self.expr(Kind::Int, scope, 1), " % 999"];
        let (set_alone, set_joined) = (set(&own), set(&both));
        let (alone, joined) = (self.condition(&own, 2), self.condition(&both, 1));
        let write = match self.rng.below(6) {
            0 => sql!["UPDATE ", name, " t", set_alone, " WHERE ", alone],
            1 => sql!["UPDATE ", name, " t", set_joined, " FROM ", source, " WHERE s.o0 = t.c0 AND ", joined],
            2 => sql!["DELETE FROM ", name, " t WHERE ", alone],
            3 => {
                let action = if self.one_in(3) {
                    "NOTHING".into()
                } else {
                    sql!["UPDATE", set_alone, " + excluded.c0 WHERE ", alone]
                };
                sql!["INSERT INTO ", name, " AS t (id, c0) SELECT * FROM ", source, " ON CONFLICT (id) DO ", action]
            }
            _ => {
                let arms = [
                    sql![" WHEN MATCHED AND ", joined, " THEN DELETE"],
                    sql![" WHEN NOT MATCHED THEN INSERT (id, c0) VALUES (s.o0, s.o1)"],
                    sql![" WHEN NOT MATCHED BY SOURCE AND ", alone, " THEN UPDATE", set_alone],
                ];
                let arms = Sql::Parts(arms.into_iter().filter(|_| self.one_in(2)).map(|arm| arm.or("")).collect());
                sql![
                    "MERGE INTO ",
                    name,
                    " t USING ",
                    source,
                    " ON s.o0 = t.id",
                    arms,
                    " WHEN MATCHED THEN UPDATE",
                    set_joined
                ]
            }
        };
        sql![
            "BEGIN; ",
            write,
            " RETURNING t.id, old.c0, new.c0; SELECT * FROM ",
            name,
            " WHERE c0 > 0; TABLE ",
            name,
            "; ROLLBACK"
        ]
    }
}
