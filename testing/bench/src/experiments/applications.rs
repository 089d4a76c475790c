//! What applications do besides look-ups by an integer, beside PostgreSQL 18.

use crate::pair::Pair;
use crate::pgbench::{Load, Script};
use crate::report::Report;
use crate::table::Table;
use crate::{Options, Result};

const SETTINGS: &str = "shared_buffers=1GB max_wal_size=4GB";
const CLIENTS: u32 = 32;
const VARIABLES: &str = "\\set user random(1, 200000)\n\\set buyer random(1, 50000)\n\\set product random(1, 9973)\n\\set n random(1, 10)\n";

const READS: [(&str, &str); 6] = [
    ("text key", "SELECT id, name FROM users WHERE email = 'user' || :user || '@example.org';"),
    ("uuid key", "SELECT id, name FROM users WHERE token = md5(:user::text)::uuid;"),
    ("composite", "SELECT value FROM preferences WHERE tenant = :n AND owner = 1 + :user % 500 AND name = 'option 3';"),
    (
        "join",
        "SELECT u.name, p.title, p.price * b.quantity FROM users u JOIN purchases b ON b.buyer = u.id \
         JOIN products p ON p.id = b.product WHERE u.id = :buyer;",
    ),
    ("latest", "SELECT id, product, made FROM purchases WHERE buyer = :buyer ORDER BY made DESC LIMIT 10;"),
    (
        "top-N",
        "SELECT buyer, sum(quantity) FROM purchases WHERE product = :product GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5;",
    ),
];
const WRITES: [(&str, &str); 4] = [
    ("foreign keys", "INSERT INTO purchases (buyer, product, quantity, made) VALUES (:user, :product, :n, now());"),
    (
        "numeric",
        "UPDATE users SET balance = round(balance * 1.0001 + :n::numeric / 3, 2) WHERE id = :user RETURNING balance;",
    ),
    (
        "upsert",
        "INSERT INTO visits VALUES ('/page/' || :buyer, 1, now()) \
         ON CONFLICT (page) DO UPDATE SET hits = visits.hits + 1, last = excluded.last;",
    ),
    (
        "random uuid",
        "INSERT INTO events (kind, payload) VALUES (:n, jsonb_build_object('user', :user::int)) RETURNING id;",
    ),
];

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (seconds, pair) = (options.whole_seconds(3), Pair::new(options)?);
    let servers = pair.start(SETTINGS)?;
    for (_, server) in &servers {
        [include_str!("applications.sql"), "VACUUM ANALYZE", "CHECKPOINT"]
            .into_iter()
            .try_for_each(|sql| server.run(sql))?;
    }
    report.method(&format!(
        "One prepared statement to a transaction, from {CLIENTS} clients of pgbench for {seconds} s a round, on a shop with \
         200,000 users and a million purchases. Both servers have `{SETTINGS}`. A join gives 20 rows, and a top-N ranks 100."
    ));
    for (title, statements) in [("Reads", &READS[..]), ("Writes", &WRITES[..])] {
        let mut table = Table::new(title, "statements/s", "Statement");
        for (row, statement) in options.rounds().flat_map(|_| statements) {
            let script = format!("{VARIABLES}{statement}\n");
            for (name, server) in &servers {
                table.record(row, name, Load::new(Script::Custom(&script), CLIENTS, seconds).run(server)?.rate);
            }
        }
        report.table_and_bars(&table);
    }
    Ok(())
}
