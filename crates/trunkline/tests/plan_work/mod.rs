//! Holds the planner to its plans by the work that they do: the rows and index entries that a statement reads.

use sqltest::Connection;
use trunkline::{Config, Server};

/// 2,000 people and 20,000 posts. Only the newest posts are drafts.
const SETUP: &str = "
    CREATE TABLE people (id int PRIMARY KEY, name text NOT NULL, city int NOT NULL);
    INSERT INTO people SELECT n, md5(n::text), n % 50 FROM generate_series(1, 2000) n;
    CREATE TABLE posts (id int PRIMARY KEY, author int NOT NULL, kind int NOT NULL, at int NOT NULL, x int, y int, state text);
    INSERT INTO posts SELECT n, 1 + n * 7 % 2000, n % 4, n / 2, n % 100, n / 7 % 100, CASE WHEN n > 19000 THEN 'draft' END
        FROM generate_series(1, 20000) n;
    CREATE INDEX ON people (upper(name)); CREATE INDEX ON people (name); CREATE INDEX ON people (city);
    CREATE INDEX ON posts (author, at); CREATE INDEX ON posts (at); CREATE INDEX ON posts (kind, y);
    CREATE INDEX ON posts (x); CREATE INDEX ON posts (state);
    CREATE TABLE blocks AS SELECT int4range(n * 10, n * 10 + n % 30) AS span, ('10.0.0.0'::inet + n * 256) AS host FROM generate_series(1, 5000) n;
    CREATE INDEX ON blocks USING gist (span); CREATE INDEX ON blocks USING gist (host inet_ops);
    CREATE EXTENSION btree_gist;
    CREATE TABLE bookings (room int, during int4range, EXCLUDE USING gist (room WITH =, during WITH &&));
    INSERT INTO bookings SELECT n % 10, int4range(n, n + 7) FROM generate_series(1, 5000) n;
    CREATE VIEW authors AS SELECT p.id, p.city, count(*) AS posts FROM people p JOIN posts o ON o.author = p.id GROUP BY p.id;
    CREATE VIEW everything AS SELECT id, id + 1 AS next, 'person' AS kind FROM people UNION ALL SELECT id, id + 1, 'post' FROM posts;
    CREATE VIEW details AS SELECT o.id, o.x, p.name FROM posts o LEFT JOIN people p ON p.id = o.author";

/// What each statement shows, the most that it may read, and its text.
#[rustfmt::skip]
const STATEMENTS: &[(&str, u64, &str)] = &[
    ("an incremental sort", 40, "SELECT * FROM posts ORDER BY at DESC, id DESC LIMIT 20"),
    ("a comparison of rows", 100, "SELECT * FROM posts WHERE (kind, y) > (2, 90) ORDER BY kind, y LIMIT 20"),
    ("a keyset with OR", 40, "SELECT * FROM posts WHERE at < 500 OR (at = 500 AND id < 1001) ORDER BY at DESC, id DESC LIMIT 20"),
    ("order through a join", 60, "SELECT * FROM posts o JOIN people p ON p.id = o.author ORDER BY o.id DESC LIMIT 20"),
    ("order through a grouping", 150, "SELECT * FROM authors ORDER BY id LIMIT 10"),
    ("order through a window", 40, "SELECT id, row_number() OVER (ORDER BY id) FROM posts ORDER BY id LIMIT 20"),
    ("a merging append", 40, "SELECT * FROM everything ORDER BY id DESC LIMIT 20"),
    ("order by an expression", 40, "SELECT * FROM people ORDER BY upper(name) LIMIT 20"),
    ("matches at the far end of an order", 1100, "SELECT * FROM posts WHERE state = 'draft' AND y < 90 ORDER BY id LIMIT 20"),
    ("a look-up into a grouping", 30, "SELECT * FROM posts o JOIN authors a ON a.id = o.author WHERE o.id = 5"),
    ("a dependent column below a grouping", 500, "SELECT * FROM authors WHERE city = 7"),
    ("a look-up into a union", 40, "SELECT * FROM posts o JOIN everything e ON e.id = o.id WHERE o.author = 8"),
    ("a branch that its label rules out", 2000, "SELECT count(*) FROM everything WHERE kind = 'person' AND next > 0"),
    ("a needless left join", 200, "SELECT id FROM details WHERE x = 3"),
    ("a needless self-join", 200, "SELECT a.x, b.y FROM posts a JOIN posts b USING (id) WHERE a.x = 3"),
    ("a semi-join in a DELETE", 30, "DELETE FROM posts o WHERE EXISTS (SELECT FROM people p WHERE p.id = o.author AND p.name = md5('9'))"),
    ("IN on several columns", 30, "SELECT * FROM posts WHERE (author, at) IN (SELECT id, city FROM people WHERE name = md5('9'))"),
    ("EXISTS stops at once", 20, "SELECT EXISTS (SELECT FROM posts o JOIN authors a ON a.id = o.author)"),
    ("a memoized subquery", 4100, "SELECT sum((SELECT count(*) FROM people p WHERE p.city = q.city)) FROM people q"),
    ("a hashed subquery", 6000, "SELECT sum((SELECT count(*) FROM people p WHERE p.id + 1 = q.id)) FROM people q"),
    ("a join that is hashed for a subquery", 4000, "SELECT count(*) FROM people q WHERE q.id = 0 OR EXISTS (SELECT FROM posts o
        JOIN people p ON p.id = o.author WHERE p.city = 7 AND o.at + 1 = q.id)"),
    ("an OR of two indexes", 250, "SELECT * FROM posts WHERE x = 3 OR author = 8"),
    ("a skip scan", 250, "SELECT * FROM posts WHERE y = 3"),
    ("a loose scan", 20, "SELECT DISTINCT kind FROM posts"),
    ("the greatest of each group", 20, "SELECT kind, max(y) FROM posts WHERE y IS NOT NULL GROUP BY kind"),
    ("min and max of a join", 20, "SELECT min(o.at), max(o.id) FROM posts o JOIN people p ON p.id = o.author"),
    ("BETWEEN on an expression", 30, "SELECT * FROM people WHERE upper(name) BETWEEN 'AB' AND 'AC'"),
    ("an anchored regular expression", 30, "SELECT * FROM people WHERE name ~ '^ab.*1'"),
    ("IS NOT DISTINCT FROM", 200, "SELECT * FROM posts WHERE x IS NOT DISTINCT FROM 3"),
    ("ranges that hold a point", 200, "SELECT * FROM generate_series(1, 10) n JOIN blocks ON span @> n * 4001"),
    ("the hosts of a network", 20, "SELECT * FROM blocks WHERE host << '10.0.16.0/20'"),
    ("ranges on one side", 40, "SELECT * FROM blocks WHERE span << '[200,300)'"),
    ("the bookings of a room", 2, "SELECT * FROM bookings WHERE room = 3 AND during && '[2000,2010)'"),
    ("the bookings of a time", 10, "SELECT * FROM bookings WHERE during @> 2000"),
    ("a negated comparison", 10, "SELECT * FROM posts WHERE NOT (id > 10 OR (kind = 1) = false)"),
    ("INTERSECT with a small side", 30, "SELECT id FROM people WHERE id < 10 INTERSECT SELECT author FROM posts"),
    ("an optional filter", 10, "PREPARE o (int) AS SELECT * FROM posts WHERE $1 IS NULL OR author = $1; EXECUTE o (8)"),
    ("a built prefix", 1000, "PREPARE b (text) AS SELECT * FROM posts WHERE state LIKE $1 || '%'; EXECUTE b ('dr')"),
    // No estimate sees that the subquery keeps all its rows, and a look-up for each would read 200,000 entries.
    ("a loop that turns into a hash join", 90_000, "SELECT count(o.x) FROM (SELECT author FROM posts GROUP BY id
        HAVING count(*) = 1 AND min(kind) = max(kind)) few JOIN posts o ON o.author = few.author"),
];

fn read_so_far(server: &mut Connection) -> u64 {
    let total =
        "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + sum(idx_tup_read) FROM pg_stat_user_indexes";
    server.query(total).unwrap()[1].parse().unwrap()
}

#[test]
fn statements_read_no_more_than_their_best_plans_do() {
    let running = Server::start(Config::temporary().set("work_mem", "4MB")).unwrap();
    let address = format!("postgres://postgres@127.0.0.1:{}/postgres", running.port()).parse().unwrap();
    let server = &mut Connection::open(&address).unwrap();
    server.require(SETUP).unwrap();
    let mut faults = Vec::new();
    for &(shape, most, sql) in STATEMENTS {
        let before = read_so_far(server);
        server.require(&format!("BEGIN; {sql}; ROLLBACK")).unwrap();
        let read = read_so_far(server) - before;
        if !(1..=most).contains(&read) {
            faults.push(format!("{shape} read {read}, and may read {most}: {sql}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
