//! Random expressions. None can fail, or depend on the order of rows.

use super::query::{Column, Generator, ballast};
use super::schema::{Kind, pick};
use super::text::{Sql, sql};

const COMPARISONS: [&str; 9] = [" = ", " = ", " = ", " <> ", " < ", " <= ", " > ", " >= ", " IS NOT DISTINCT FROM "];

impl Generator<'_> {
    pub fn column(&mut self, kind: Kind, scope: &[Column]) -> Sql {
        let fitting: Vec<_> = scope.iter().filter(|column| column.1 == kind).collect();
        if fitting.is_empty() { self.literal(kind) } else { pick(self.rng, &fitting).0.clone().into() }
    }

    fn literal(&mut self, kind: Kind) -> Sql {
        if self.one_in(30) { kind.null().into() } else { kind.literal(self.rng, self.schema.spread).into() }
    }

    pub fn expr(&mut self, kind: Kind, scope: &[Column], depth: u32) -> Sql {
        if kind == Kind::Bool {
            return self.condition(scope, depth);
        }
        let of = |this: &mut Self, kind| this.expr(kind, scope, depth.saturating_sub(1));
        match (if depth == 0 { self.rng.below(6) } else { self.rng.below(14) }, kind) {
            (0..=4, _) => self.column(kind, scope),
            (5, _) => self.literal(kind),
            (6, _) => sql![
                self.word(&["coalesce(", "nullif(", "greatest(", "least("]),
                of(self, kind),
                ", ",
                of(self, kind),
                ")"
            ],
            (7, _) => sql![
                "CASE WHEN ",
                of(self, Kind::Bool),
                " THEN ",
                of(self, kind),
                sql![" ELSE ", of(self, kind)].or(""),
                " END"
            ],
            (8, _) if self.may_nest() => self.scalar_subquery(kind, scope),
            (9, Kind::Int) => sql!["length(", of(self, Kind::Text), ")"],
            (10, Kind::Int) => sql!["(", of(self, kind), self.word(&[" % 3", " / 2", " * 2", " + 1"]), ")"],
            (_, Kind::Int | Kind::Numeric) => {
                sql!["(", of(self, kind), self.word(&[" + ", " - "]), of(self, kind), ")"]
            }
            (9, Kind::Text) => sql![of(self, Kind::Int), "::text"],
            (_, Kind::Text) => sql!["(", of(self, kind), " || ", of(self, kind), ")"],
            _ => sql!["(", of(self, kind), " + ", of(self, Kind::Int), "::int)"],
        }
        .or(kind.null())
    }

    pub fn condition(&mut self, scope: &[Column], depth: u32) -> Sql {
        let (kind, depth_below) =
            (if scope.is_empty() { Kind::Int } else { pick(self.rng, scope).1 }, depth.saturating_sub(1));
        let operand = |this: &mut Self| {
            if kind == Kind::Bool { this.column(kind, scope) } else { this.expr(kind, scope, depth_below) }
        };
        let (part, not) = (|this: &mut Self| this.condition(scope, depth_below), self.word(&["", "", " NOT"]));
        let test = match self.rng.below(if depth == 0 { 9 } else { 18 }) {
            0..=2 => sql![self.column(kind, scope), self.word(&COMPARISONS), self.literal(kind)],
            3..=4 => sql![operand(self), self.word(&COMPARISONS), operand(self)],
            5 => sql![operand(self), " IS", not, " NULL"],
            6 => sql![operand(self), not, " BETWEEN ", self.literal(kind), " AND ", self.literal(kind)],
            7 => sql![
                operand(self),
                not,
                " IN (",
                Sql::list([self.literal(kind), self.literal(kind), operand(self)]),
                ")"
            ],
            8 => sql![
                self.column(Kind::Text, scope),
                not,
                " LIKE ",
                self.word(&["'a%'", "'%b'", "'a_'", "'ab'", "'é%'"])
            ],
            9..=10 => sql![part(self), " AND ", part(self)],
            11..=12 => sql![part(self), " OR ", part(self)],
            13 if self.one_in(3) && self.may_nest() => {
                let kinds = &[Kind::Int, kind][..1 + self.rng.index(2)];
                let values = Sql::list(kinds.iter().map(|&kind| self.column(kind, scope)).collect::<Vec<_>>());
                sql!["(", values, ")", not, " IN ((", self.query(kinds, &[]), ")", ballast(kinds), ")"]
            }
            13 if self.may_nest() => sql![operand(self), not, " IN (", self.query(&[kind], scope), ")"],
            14 if self.may_nest() => {
                sql![operand(self), self.word(&[" < ANY (", " >= ALL (", " = ANY ("]), self.query(&[kind], scope), ")"]
            }
            15..=16 if self.may_nest() => sql![not, " EXISTS (", self.query(&[Kind::Int], scope), ")"],
            17 => sql![
                "(",
                operand(self),
                ", ",
                operand(self),
                ")",
                self.word(&COMPARISONS),
                "(",
                operand(self),
                ", ",
                operand(self),
                ")"
            ],
            _ => sql![part(self), self.word(&[" IS TRUE", " IS NOT TRUE", " IS FALSE", " IS NULL"])],
        };
        // Query builders wrap conditions in these ways.
        let wrapped = match self.rng.below(24) {
            0..=2 => sql!["NOT (", test, ")"],
            3 => sql!["(", test, self.word(&[") = false", ") <> true", ") = true"])],
            4 => sql!["coalesce(", test, ", false)"],
            _ => test,
        };
        sql!["(", wrapped, ")"].or("true")
    }

    /// An equality between two sets of columns, as joins and correlated subqueries have.
    pub fn link(&mut self, left: &[Column], right: &[Column]) -> Sql {
        let kind = if self.one_in(4) { Kind::random(self.rng) } else { Kind::Int };
        sql!["(", self.column(kind, left), " = ", self.column(kind, right), ")"].or("true")
    }

    /// Its argument reads `own`, so that it belongs to that query.
    pub fn aggregate(&mut self, kind: Kind, own: &[Column], is_window: bool) -> Sql {
        let Some((anchor, _)) = own.first() else { return kind.null().into() };
        let value = sql!["CASE WHEN ", anchor, " IS NULL OR true THEN ", self.expr(kind, own, 0), " END"];
        if !is_window && kind != Kind::Bool && self.one_in(6) {
            return self.ordered_set(kind, value);
        }
        let distinct = if is_window { "" } else { self.word(&["", "", "DISTINCT "]) };
        let call = match (kind, self.rng.below(4)) {
            (Kind::Bool, _) => sql![self.word(&["bool_and(", "bool_or("]), value, ")"],
            (Kind::Int, 0) => "count(*)".into(),
            (Kind::Int, 1) => sql!["count(", distinct, value, ")"],
            (Kind::Int, 2) => sql!["sum(", distinct, value, "::int)"],
            (Kind::Numeric, 0..=1) => sql!["sum(", distinct, value, ")"],
            (Kind::Text, 0) if !is_window => sql!["md5(string_agg(", value.clone(), ", ',' ORDER BY ", value, "))"],
            _ if own.iter().any(|column| column.1 == kind) => {
                sql![self.word(&["min(", "max("]), self.column(kind, own), ")"]
            }
            _ => sql![self.word(&["min(", "max("]), value, ")"],
        };
        let is_filtered = self.one_in(5) && !call.to_string().starts_with("md5");
        if is_filtered {
            sql![call, sql![" FILTER (WHERE ", anchor, " IS NULL OR ", self.column(Kind::Bool, own), ")"].or("")]
        } else {
            call
        }
    }

    fn ordered_set(&mut self, kind: Kind, value: Sql) -> Sql {
        let group = sql![" WITHIN GROUP (ORDER BY ", value, self.direction(), ")"];
        let fraction = self.word(&["0", "0.25", "0.5", "0.75", "1"]);
        match (kind, self.rng.below(5)) {
            (Kind::Int, 0) => sql!["(4 * percentile_cont(", fraction, ")", group, ")::int8"],
            (Kind::Int, 1) => sql![self.word(&["rank(", "dense_rank("]), self.literal(kind), ")", group],
            (_, 2) => sql!["mode()", group],
            (_, 3) => sql!["(percentile_disc(ARRAY[0.9, ", fraction, ", 0.1])", group, ")[2]"],
            _ => sql!["percentile_disc(", fraction, ")", group],
        }
    }

    pub fn window_call(&mut self, kind: Kind, own: &[Column]) -> Sql {
        let (key, partition_kind) = (self.column(Kind::Int, own), Kind::random(self.rng));
        let partition =
            if self.one_in(2) { sql!["PARTITION BY ", self.column(partition_kind, own)].or("") } else { sql![] };
        let order = sql![" ORDER BY ", key, " + 0", self.direction()];
        // Rows that tie in every column cannot be told apart, so any order of them gives the same rows.
        let total = sql![order.clone(), ", ", Sql::list(own.iter().map(|column| column.0.clone().into()))];
        let start = self.word(&["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW"]);
        let end = self.word(&["CURRENT ROW", "1 FOLLOWING", "3 FOLLOWING", "UNBOUNDED FOLLOWING"]);
        let extent = if self.one_in(6) {
            self.word(&["3 PRECEDING AND 1 PRECEDING", "1 FOLLOWING AND 2 FOLLOWING"]).into()
        } else {
            sql![start, " AND ", end]
        };
        let frame = sql![
            " BETWEEN ",
            extent,
            self.word(&["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"])
        ];
        let (call, rest) = match (self.rng.below(6), kind) {
            (0, Kind::Int) => (self.word(&["rank()", "dense_rank()"]).into(), order),
            (0 | 1, _) => {
                (sql![self.word(&["lag(", "lead("]), self.column(kind, own), self.word(&["", ", 2"]), ")"], total)
            }
            (2, _) => (
                sql![self.word(&["first_value(", "last_value("]), self.column(kind, own), ")"],
                sql![total, " ROWS", frame],
            ),
            (3, _) => (self.aggregate(kind, own, true), sql![total, " ROWS", frame]),
            _ => (self.aggregate(kind, own, true), sql![order, sql![self.word(&[" RANGE", " GROUPS"]), frame].or("")]),
        };
        sql![call, " OVER (", partition, rest, ")"].or(kind.null())
    }
}
