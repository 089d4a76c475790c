//! Random statements of the kinds that applications send. Each has one right answer, in one right order.

use base::Rng;

use super::schema::{TABLES, Table, Values, rows};

/// A table under an alias.
#[derive(Clone)]
struct Mention {
    alias: String,
    table: &'static Table,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    people: u64,
    aliases: u32,
}

/// `people` is the size of the database.
pub fn statement(rng: &mut Rng, people: u64) -> String {
    Generator { rng, people, aliases: 0 }.statement()
}

impl Generator<'_> {
    fn mention(&mut self, table: &'static Table) -> Mention {
        self.aliases += 1;
        Mention { alias: format!("a{}", self.aliases), table }
    }

    fn word(&mut self, words: &[&'static str]) -> &'static str {
        self.rng.pick::<&str>(words)
    }

    fn column(&mut self, scope: &[Mention]) -> (String, Values) {
        let Mention { alias, table } = if self.rng.one_in(2) { &scope[0] } else { self.rng.pick(scope) };
        let id = ("id", Values::Reference(table.name));
        let &(name, values) = if self.rng.one_in(8) { &id } else { self.rng.pick(table.columns) };
        (format!("{alias}.{name}"), values)
    }

    /// A table that refers to `to` or that it refers to, and the two sides of that link: the new table's first.
    fn related(&mut self, to: &Mention) -> (Mention, [String; 2]) {
        let stands_for = |table: &Table| match table.name {
            "ticket_list" => "tickets",
            "workloads" => "people",
            name => name,
        };
        let mut links = Vec::new();
        for other in TABLES {
            for (from, target, is_outward) in [(to.table, other, true), (other, to.table, false)] {
                for &(column, values) in from.columns {
                    if matches!(values, Values::Reference(name) if name == stands_for(target)) {
                        links.push((other, if is_outward { ["id", column] } else { [column, "id"] }));
                    }
                }
            }
        }
        // A team has so many rows that going down from one is seldom wanted.
        links.retain(|(_, [own, _])| to.table.name != "teams" || self.aliases == 1 || *own == "id");
        let &(table, [own, theirs]) = if links.is_empty() { &(to.table, ["id", "id"]) } else { self.rng.pick(&links) };
        let new = self.mention(table);
        let sides = [format!("{}.{own}", new.alias), format!("{}.{theirs}", to.alias)];
        (new, sides)
    }

    fn simple_condition(&mut self, scope: &[Mention]) -> String {
        let (column, values) = self.column(scope);
        let [a, b, c] = [(); 3].map(|()| values.literal(self.rng, self.people));
        match (values, self.rng.below(8)) {
            (Values::Time, 0..=3) => format!("{column} >= {a} AND {column} < {a}::timestamp + interval '3 days'"),
            (Values::Time, _) | (Values::Number(_), 0) => format!("{column} {} {a}", self.word(&["<", ">=", ">"])),
            (Values::Digest(_), 0 | 1) => format!("{column} LIKE '{:03x}%'", self.rng.below(4096)),
            (Values::Digest(_), 2) => format!("{column} ~ '^{:02x}.?[0-7]'", self.rng.below(256)),
            (Values::Digest(_), 3) => format!("upper({column}) = upper({a})"),
            (Values::Reference(_), 0) => format!("{column} BETWEEN {a} AND {a} + 30"),
            (Values::Reference(_) | Values::Number(_), 1) => format!("{column} IS {}NULL", self.word(&["", "NOT "])),
            (Values::Word(_), 0) => format!("{column} <> {a}"),
            (_, 4) => format!("{column} IN ({a}, {b}, {c})"),
            (_, 5) => format!("({a} IS NULL OR {column} {} {a})", self.word(&["=", "=", "IS NOT DISTINCT FROM"])),
            _ => format!("{column} = {a}"),
        }
    }

    fn condition(&mut self, scope: &[Mention]) -> String {
        let choice = self.rng.below(12);
        if choice >= 5 {
            return self.simple_condition(scope);
        } else if choice == 4 {
            return format!("({} OR {})", self.simple_condition(scope), self.simple_condition(scope));
        }
        let outer = self.rng.pick(scope).clone();
        let (inner, [own, theirs]) = self.related(&outer);
        let filter =
            if self.rng.one_in(3) { "true".into() } else { self.simple_condition(std::slice::from_ref(&inner)) };
        let rows = format!("FROM {} {} WHERE {filter}", inner.table.name, inner.alias);
        match choice {
            0 | 1 => format!("{}EXISTS (SELECT {rows} AND {own} = {theirs})", self.word(&["", "", "NOT "])),
            2 => format!("{theirs} {}IN (SELECT {own} {rows})", self.word(&["", "", "", "NOT "])),
            _ => format!("(SELECT count(*) {rows} AND {own} = {theirs}) > 1"),
        }
    }

    /// FROM and WHERE.
    fn rows(&mut self) -> (String, Vec<Mention>) {
        let first = self.rng.pick(TABLES);
        let mut scope = vec![self.mention(first)];
        let mut sql = format!("FROM {} {}", first.name, scope[0].alias);
        for _ in 0..*self.rng.pick(&[0, 0, 1, 1, 2, 3]) {
            let to = self.rng.pick(&scope).clone();
            let (new, [own, theirs]) = self.related(&to);
            let (how, name, alias) = (self.word(&["JOIN", "JOIN", "LEFT JOIN"]), new.table.name, &new.alias);
            sql += &if self.rng.one_in(8) {
                let first = format!("SELECT * FROM {name} {alias} WHERE {own} = {theirs} ORDER BY id DESC LIMIT 2");
                format!(" {how} LATERAL ({first}) {alias} ON true")
            } else {
                format!(" {how} {name} {alias} ON {own} = {theirs}")
            };
            scope.push(new);
        }
        let conditions = Vec::from_iter((0..*self.rng.pick(&[0, 1, 1, 1, 2, 2, 3])).map(|_| self.condition(&scope)));
        (format!("{sql} WHERE {}", if conditions.is_empty() { "true".into() } else { conditions.join(" AND ") }), scope)
    }

    fn statement(&mut self) -> String {
        let (rows, scope) = self.rows();
        let [(a, values), (b, _), (c, _)] = [(); 3].map(|()| self.column(&scope));
        let (id, direction) = (format!("{}.id", scope[0].alias), self.word(&["", "", " DESC"]));
        let ids = Vec::from_iter(scope.iter().map(|it| format!("{}.id{direction}", it.alias))).join(", ");
        let limit = self.word(&["LIMIT 1", "LIMIT 20", "LIMIT 20", "LIMIT 20 OFFSET 100"]);
        let aggregate = self.word(&["count(*)", "count(#)", "max(#)", "min(#)", "count(DISTINCT #)"]).replace('#', &c);
        match self.rng.below(16) {
            0..=2 => format!("SELECT {id}, {b}, {c} {rows} ORDER BY {a}{direction}, {ids} {limit}"),
            3 => format!("SELECT {id}, {b} {rows} ORDER BY {ids} {limit}"),
            4 => {
                let (value, last) = (values.literal(self.rng, self.people), self.rng.below(self.rows_of(&scope[0])));
                let beyond = if direction.is_empty() { ">" } else { "<" };
                let after = match self.rng.below(2) {
                    0 => format!("({a}, {id}) {beyond} ({value}, {last})"),
                    _ => format!("({a} {beyond} {value} OR {a} = {value} AND {id} {beyond} {last})"),
                };
                format!("SELECT {id}, {a} {rows} AND {after} ORDER BY {a}{direction}, {ids} LIMIT 20")
            }
            5 | 6 => format!("SELECT {aggregate} {rows}"),
            7 => format!("SELECT {a}, {aggregate} {rows} GROUP BY 1 ORDER BY 1{direction} {limit}"),
            8 => format!("SELECT {a}, {b}, {aggregate}, sum({id}) {rows} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 {limit}"),
            9 => format!("SELECT {a}, {aggregate} {rows} GROUP BY 1 ORDER BY 2 DESC, 1 {limit}"),
            10 => format!("SELECT DISTINCT {a} {rows} ORDER BY 1{direction} {limit}"),
            11 => format!("SELECT DISTINCT ON ({a}) {a}, {id} {rows} ORDER BY {a}, {b}{direction}, {ids} {limit}"),
            12 => {
                let place = format!("row_number() OVER (PARTITION BY {a} ORDER BY {b}{direction}, {ids})");
                format!(
                    "SELECT * FROM (SELECT {a} AS k, {place} AS n, {id} {rows}) s WHERE n <= 2 ORDER BY 1, 2 {limit}"
                )
            }
            13 => {
                let (inner, [own, theirs]) = self.related(&scope[0]);
                let (name, alias) = (inner.table.name, inner.alias);
                let latest = format!("SELECT max({alias}.id) FROM {name} {alias} WHERE {own} = {theirs}");
                format!("SELECT {id}, ({latest}) {rows} ORDER BY {a}{direction}, {ids} {limit}")
            }
            14 => format!("SELECT EXISTS (SELECT {rows})"),
            _ => {
                let target = self.rng.pick(&TABLES[1..5]);
                let mention = [self.mention(target)];
                let (first, second) = (self.condition(&mention), self.simple_condition(&mention));
                let write =
                    format!("DELETE FROM {} {} WHERE {first} AND {second} RETURNING id", target.name, mention[0].alias);
                format!("WITH gone AS ({write}) SELECT count(*), sum(id) FROM gone")
            }
        }
    }

    fn rows_of(&self, mention: &Mention) -> u64 {
        rows(mention.table.name, self.people)
    }
}
