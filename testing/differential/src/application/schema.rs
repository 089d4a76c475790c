//! The database of a help desk: what the random statements know of it, and the SQL that makes it.

use base::Rng;

pub struct Table {
    /// A table or a view. Each has a unique `id`.
    pub name: &'static str,
    pub columns: &'static [(&'static str, Values)],
}

/// What a column holds, which is enough to make up a value that some rows have.
#[derive(Clone, Copy)]
pub enum Values {
    /// The id of a row of this table, or NULL.
    Reference(&'static str),
    /// From 0 to this, or NULL.
    Number(u64),
    Word(&'static [&'static str]),
    /// The MD5 of a number from 1 to the size of this table.
    Digest(&'static str),
    /// Within the 1,000 days from the start of 2020.
    Time,
}

use Values::{Digest, Number, Reference, Time, Word};

const STATES: Values = Word(&["closed", "open", "waiting", "spam"]);
const KINDS: Values = Word(&["note", "reply", "move", "merge"]);

#[rustfmt::skip]
pub const TABLES: &[Table] = &[
    Table { name: "teams", columns: &[("region", Number(4)), ("name", Digest("teams"))] },
    Table { name: "people", columns: &[("team", Reference("teams")), ("boss", Reference("people")), ("login", Digest("people")), ("level", Number(9)), ("joined", Time)] },
    Table { name: "tickets", columns: &[("author", Reference("people")), ("owner", Reference("people")), ("team", Reference("teams")), ("state", STATES), ("priority", Number(5)), ("opened", Time), ("subject", Digest("tickets"))] },
    Table { name: "ratings", columns: &[("ticket", Reference("tickets")), ("stars", Number(5))] },
    Table { name: "steps", columns: &[("ticket", Reference("tickets")), ("actor", Reference("people")), ("kind", KINDS), ("minutes", Number(200)), ("at", Time)] },
    Table { name: "ticket_list", columns: &[("author", Reference("people")), ("team", Reference("teams")), ("state", STATES), ("stars", Number(5)), ("opened", Time)] },
    Table { name: "workloads", columns: &[("team", Reference("teams")), ("tickets", Number(20)), ("latest", Time)] },
    Table { name: "history", columns: &[("person", Reference("people")), ("kind", KINDS), ("at", Time)] },
];

/// How many rows a table has, if there are so many people.
pub fn rows(table: &str, people: u64) -> u64 {
    match table {
        "teams" => 40,
        "people" | "workloads" => people,
        "steps" | "history" => 12 * people,
        _ => 5 * people,
    }
}

impl Values {
    pub fn literal(self, rng: &mut Rng, people: u64) -> String {
        match self {
            Reference(table) => (1 + rng.below(rows(table, people))).to_string(),
            Number(most) => rng.below(most + 1).to_string(),
            Word(words) => format!("'{}'", rng.pick(words)),
            Digest(table) => format!("md5('{}')", 1 + rng.below(rows(table, people))),
            Time => format!("'{}-{:02}-{:02}'", 2020 + rng.below(3), 1 + rng.below(9), 1 + rng.below(28)),
        }
    }
}

/// Only the newest tickets are open, a few teams have most of them, and steps are stored in the order of time.
pub fn setup(people: u64) -> String {
    let (tickets, steps) = (rows("tickets", people), rows("steps", people));
    let random =
        |salt: u32, count: u64| format!("(n::int8 * n % 1000003 * {} % 999983 % {count})::int", 7919 + 104 * salt);
    let skewed = |salt: u32, count: u64| format!("{} * {} / {count}", random(salt, count), random(salt + 50, count));
    let time = |count: u64| format!("timestamp '2020-01-01' + n / 2 * 2880000::int8 / {count} * interval '1 minute'");
    format!(
        "CREATE TABLE teams (id int PRIMARY KEY, region int NOT NULL, name text NOT NULL UNIQUE);
        INSERT INTO teams SELECT n, n % 5, md5(n::text) FROM generate_series(1, 40) n;
        CREATE TABLE people (id int PRIMARY KEY, team int NOT NULL, boss int, login text NOT NULL, level int, joined timestamp NOT NULL);
        INSERT INTO people SELECT n, 1 + {}, nullif(n / 10, 0), md5(n::text), nullif({}, 7), {} FROM generate_series(1, {people}) n;
        CREATE TABLE tickets (id int PRIMARY KEY, author int NOT NULL, owner int, team int NOT NULL, state text NOT NULL,
            priority int, opened timestamp NOT NULL, subject text NOT NULL);
        INSERT INTO tickets SELECT n, 1 + {}, CASE WHEN n % 7 > 0 THEN 1 + {} END, 1 + {},
            CASE WHEN n > {tickets} * 0.98 THEN 'open' WHEN n % 500 = 0 THEN 'spam' WHEN n % 15 = 0 THEN 'waiting' ELSE 'closed' END,
            nullif({}, 3), {}, md5(n::text) FROM generate_series(1, {tickets}) n;
        CREATE TABLE ratings (id int PRIMARY KEY, ticket int NOT NULL UNIQUE, stars int NOT NULL);
        INSERT INTO ratings SELECT n, n * 3, {} FROM generate_series(1, {tickets} / 3) n;
        CREATE TABLE steps (id bigint PRIMARY KEY, ticket int NOT NULL, actor int, kind text NOT NULL, minutes int NOT NULL, at timestamp NOT NULL);
        INSERT INTO steps SELECT n, 1 + (n - 1) * 5 / 12, nullif({}, 0), (ARRAY['note', 'reply', 'move', 'merge'])[1 + {}], {}, {}
            FROM generate_series(1, {steps}) n;
        CREATE UNIQUE INDEX ON people (login); CREATE INDEX ON people (team, level); CREATE INDEX ON people (boss);
        CREATE INDEX ON tickets (author, opened); CREATE INDEX ON tickets (owner); CREATE INDEX ON tickets (opened);
        CREATE INDEX ON tickets (team, state, priority DESC); CREATE INDEX ON tickets (id) WHERE state = 'open';
        CREATE INDEX ON tickets (upper(subject)); CREATE INDEX ON steps (ticket); CREATE INDEX ON steps (actor);
        CREATE INDEX ON steps (kind, at); CREATE INDEX ON steps (minutes);
        CREATE VIEW ticket_list AS SELECT t.id, t.author, p.team, t.state, coalesce(r.stars, 0) AS stars, t.opened
            FROM tickets t JOIN people p ON p.id = t.author LEFT JOIN ratings r ON r.ticket = t.id;
        CREATE VIEW workloads AS SELECT p.id, p.team, count(t.id) AS tickets, max(t.opened) AS latest
            FROM people p LEFT JOIN tickets t ON t.author = p.id GROUP BY p.id;
        CREATE VIEW history AS SELECT id, actor AS person, kind, at FROM steps UNION ALL SELECT -id, author, 'open', opened FROM tickets;
        ANALYZE",
        skewed(1, 40), random(2, 10), time(people),
        skewed(3, people), random(4, people), skewed(5, 40), random(6, 6), time(tickets),
        random(7, 6),
        random(8, people), skewed(9, 4), random(10, 201), time(steps),
    )
}
