//! What PostgreSQL cannot be asked about statistics: that they stay as they are, and when they stop counting.

use std::path::Path;

use sqltest::Connection;
use trunkline::{Auth, Config, Server};

/// Half the rows share one value of `skewed`, so a sample alone suggests a tenth as many values as there are.
const TABLE: &str =
    "CREATE TABLE t AS SELECT n, n % 2 * n AS skewed, md5(n::text) AS s FROM generate_series(1, 50000) n";

fn start(folder: &Path) -> Server {
    Server::start(Config::new(folder).auth(Auth::Trust).set("port", "0").set("unix_socket_directories", "")).unwrap()
}

fn connect(server: &Server) -> Connection {
    Connection::open(&server.url().parse().unwrap()).unwrap()
}

fn estimated_groups(connection: &mut Connection) -> u64 {
    let plan = connection.query("EXPLAIN SELECT DISTINCT skewed FROM t").unwrap();
    plan[1].split("rows=").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn estimates_are_the_same_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let estimates = |connection: &mut Connection| {
        ["EXPLAIN SELECT DISTINCT skewed FROM t WHERE s LIKE '%ab%'", "SELECT * FROM pg_stats"]
            .map(|sql| connection.query(sql).unwrap())
    };
    let server = start(folder.path());
    let mut connection = connect(&server);
    connection.require(&format!("{TABLE}; ANALYZE t")).unwrap();
    let before = estimates(&mut connection);
    server.stop().unwrap();
    let server = start(folder.path());
    let mut connection = connect(&server);
    assert_eq!(estimates(&mut connection), before);
    assert!((23_000..27_000).contains(&estimated_groups(&mut connection)));
}

#[test]
fn a_count_holds_from_its_commit_until_the_table_is_another() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path());
    let connection = &mut connect(&server);
    connection.require(TABLE).unwrap();
    for (sql, groups) in [
        ("BEGIN; ANALYZE t; ROLLBACK", 500..5000),
        ("ANALYZE t", 23_000..27_000),
        ("INSERT INTO t SELECT n, n % 2 * n FROM generate_series(50001, 100000) n", 40_000..70_000),
        ("UPDATE t SET skewed = n % 20; INSERT INTO t SELECT * FROM t", 20..21),
    ] {
        connection.require(sql).unwrap();
        let estimate = estimated_groups(connection);
        assert!(groups.contains(&estimate), "{estimate} groups after {sql}");
    }
}

#[test]
fn pg_stats_shows_no_value_that_is_uncommitted_or_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let server = start(folder.path());
    let (mut writer, mut reader) = (connect(&server), connect(&server));
    let common = |connection: &mut Connection| {
        connection.query("SELECT (SELECT most_common_vals::text FROM pg_stats)").unwrap().remove(1)
    };
    writer.require("CREATE TABLE t AS SELECT 'old' AS v FROM generate_series(1, 3000)").unwrap();
    writer.require("BEGIN; UPDATE t SET v = 'new'; INSERT INTO t SELECT v FROM t; ANALYZE t").unwrap();
    assert_eq!([common(&mut reader), common(&mut writer)], ["{old}", "{new}"]);
    writer.require("COMMIT").unwrap();
    assert_eq!(common(&mut reader), "{new}");
    writer.require("DELETE FROM t").unwrap();
    assert_eq!(common(&mut reader), "NULL");
}
