//! What sequences, temporary tables and databases are after a stop and after a crash.

use rustix::process::Signal;

use super::Running;
use crate::protocol::peer::{Peer, query};

/// It divides by zero unless the condition holds.
fn assert_true(db: &mut Peer, condition: &str) {
    db.expect(&[&query(&format!("SELECT WHERE 1 / ({condition})::int = 0"))], "T C ZI");
}

#[test]
fn a_sequence_skips_values_only_in_a_crash_which_also_ends_temporary_tables() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    db.expect(&[&query("CREATE SEQUENCE s; CREATE VIEW next AS SELECT nextval('s')")], "C C ZI");
    assert_true(&mut db, "(TABLE next) = 1");
    server.stop(Signal::TERM);

    let server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    assert_true(&mut db, "(TABLE next) = 2");
    db.expect(&[&query("CREATE TEMP TABLE scratch (id serial PRIMARY KEY); BEGIN")], "C C ZT");
    db.expect(&[&query("SELECT WHERE (SELECT max(nextval('s')) FROM generate_series(1, 98)) = 0")], "T C ZT");
    drop(server);

    let server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    assert_true(&mut db, "(TABLE next) BETWEEN 101 AND 133");
    assert_true(&mut db, "NOT EXISTS (SELECT FROM pg_class WHERE relpersistence = 't')");
}

#[test]
fn a_database_is_copied_and_dropped_whole() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    db.expect(
        &[&query("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t SELECT FROM generate_series(1, 999)")],
        "C C ZI",
    );
    db.expect(
        &[&query("CREATE DATABASE kept TEMPLATE postgres"), &query("CREATE DATABASE gone TEMPLATE kept")],
        "C ZI C ZI",
    );
    db.expect(&[&query("DROP DATABASE gone"), &query("DROP TABLE t")], "C ZI C ZI");
    drop(server);

    let mut damage = Vec::new();
    let trees = check::check(&data, &mut |found| damage.push(found)).unwrap();
    assert!(damage.is_empty(), "{damage:?}");
    assert_eq!(trees, 4, "the catalog, and the copy's table, index and sequence");
}
