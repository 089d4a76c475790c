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

#[test]
fn a_prepared_transaction_outlasts_stops_and_crashes_with_its_locks() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let mut server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    let setup =
        "CREATE TABLE t (id int PRIMARY KEY, body text); CREATE UNLOGGED TABLE cache AS SELECT 1; CREATE TABLE old ();
        INSERT INTO t SELECT n, 'old' FROM generate_series(1, 500) n";
    db.expect(&[&query(setup)], "C C C C ZI");
    let kept = "BEGIN; UPDATE t SET body = 'draft' WHERE id <= 300; UPDATE t SET body = repeat(md5(id::text), id), id = -id WHERE id <= 200;
        SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; DELETE FROM t WHERE id = 400; SELECT 1 FROM t WHERE id = 401 FOR SHARE;
        CREATE TABLE new AS SELECT 7 AS n; DROP TABLE old; PREPARE TRANSACTION 'kept'";
    db.expect(&[&query(kept)], "C C C C C C C T D1 C C C C ZI");
    let undone =
        "BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET body = 'lost' WHERE id > 450; PREPARE TRANSACTION 'undone'";
    db.expect(&[&query(undone)], "C C C ZI");

    for signal in [Signal::TERM, Signal::KILL, Signal::KILL] {
        db.expect(&[&query("CHECKPOINT")], "C ZI");
        if signal == Signal::TERM {
            server.stop(signal)
        } else {
            drop(server)
        }
        server = Running::start(&data, "trust");
        db = Peer::log_in(server.port);
        assert_true(&mut db, "(SELECT count(*) FROM pg_prepared_xacts) = 2");
        assert_true(&mut db, &format!("(SELECT count(*) FROM cache) = {}", u8::from(signal == Signal::TERM)));
        assert_true(
            &mut db,
            "(SELECT count(*) FROM t WHERE body = 'old' AND id > 0) = 500 AND to_regclass('new') IS NULL",
        );
        assert_true(&mut db, "(SELECT count(*) FROM (SELECT FROM t FOR UPDATE SKIP LOCKED) free) = 148");
        db.expect(&[&query("BEGIN; LOCK old NOWAIT"), &query("ROLLBACK")], "C E55P03 ZE C ZI");
    }
    db.expect(
        &[&query("CREATE TABLE later ()"), &query("COMMIT PREPARED 'kept'"), &query("ROLLBACK PREPARED 'undone'")],
        "C ZI C ZI C ZI",
    );
    let outcome = "(SELECT (count(*), sum(length(body))) = (499, 32 * 20100 + 5 * 100 + 3 * 199) FROM t) AND (TABLE new) = 7
        AND to_regclass('old') IS NULL AND to_regclass('later') <> to_regclass('new') AND NOT EXISTS (TABLE pg_prepared_xacts)";
    assert_true(&mut db, outcome);
    drop(server);

    let server = Running::start(&data, "trust");
    assert_true(&mut Peer::log_in(server.port), outcome);
    drop(server);
    let mut damage = Vec::new();
    check::check(&data, &mut |found| damage.push(found)).unwrap();
    assert!(damage.is_empty(), "{damage:?}");
}

#[test]
fn a_prepared_write_to_an_unlogged_table_outlasts_clean_stops() {
    for (ending, last_stop, sum) in
        [("COMMIT", Signal::TERM, 133), ("ROLLBACK", Signal::TERM, 6), ("COMMIT", Signal::KILL, 0)]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut server = Running::start(folder.path(), "trust");
        let setup =
            "CREATE UNLOGGED TABLE u (n int PRIMARY KEY); INSERT INTO u VALUES (1), (2), (3); CREATE TABLE t ()";
        let work = "BEGIN; UPDATE u SET n = 10 WHERE n = 1; INSERT INTO t DEFAULT VALUES; UPDATE u SET n = 30 WHERE n = 10;
            DELETE FROM u WHERE n = 2; INSERT INTO u VALUES (100); CREATE UNLOGGED TABLE v AS SELECT 1; PREPARE TRANSACTION 'p'";
        Peer::log_in(server.port).expect(&[&query(setup), &query(work)], "C C C ZI C C C C C C C C ZI");
        for signal in [Signal::TERM, last_stop] {
            assert_true(&mut Peer::log_in(server.port), "(SELECT sum(n) FROM u) = 6");
            if signal == Signal::TERM {
                server.stop(signal)
            } else {
                drop(server)
            }
            server = Running::start(folder.path(), "trust");
        }
        let mut db = Peer::log_in(server.port);
        db.expect(&[&query(&format!("{ending} PREPARED 'p'"))], "C ZI");
        assert_true(&mut db, &format!("(SELECT coalesce(sum(n), 0) FROM u) = {sum}"));
        assert_true(&mut db, &format!("EXISTS (TABLE t) = {}", ending == "COMMIT"));
        server.stop(Signal::TERM);
        check::check(folder.path(), &mut |damage| panic!("{damage:?}")).unwrap();
    }
}
