//! Going on with damaged pages.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use super::check::flip_byte;
use super::{Running, serve};
use crate::protocol::peer::{Peer, query};

/// Trees are numbered as they are created, after the catalog's.
const TABLE: &str = "trees/2";
const INDEX: &str = "trees/3";
const PAGE_BYTES: usize = 8192;

/// The server is killed with this transaction open, and its changes in the files.
fn killed_during(transaction: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let server = Running::start(folder.path(), "trust");
    let (mut db, mut open) = (Peer::log_in(server.port), Peer::log_in(server.port));
    let table = "CREATE TABLE t AS SELECT n, repeat('x', 100) AS body FROM generate_series(1, 5000) n";
    db.expect(&[&query(&format!("{table}; CREATE UNIQUE INDEX t_n ON t (n)"))], "C C ZI");
    open.expect(&[&query(&format!("BEGIN; {transaction}"))], "C C ZT");
    db.expect(&[&query("CHECKPOINT")], "C ZI");
    folder
}

/// Stops a server once it has undone what a crash has left.
fn stop_after_rollbacks(server: Running) {
    let wait = "DO 'BEGIN WHILE (SELECT value > 0 FROM trunkline_stats WHERE name = ''pending_rollbacks'') LOOP \
                PERFORM pg_sleep(0.01); END LOOP; END'";
    Peer::log_in(server.port).expect(&[&query(wait)], "C ZI");
    server.stop(Signal::INT);
}

fn damage(file: &Path, page: usize) {
    flip_byte(file, page * PAGE_BYTES + 4000);
}

#[test]
fn an_index_that_recovery_cannot_mend_is_invalid_until_it_is_rebuilt() {
    for page in [Some(1), Some(5), None] {
        let folder = killed_during("UPDATE t SET n = -n");
        match page {
            Some(page) => damage(&folder.path().join(INDEX), page),
            None => fs::remove_file(folder.path().join(INDEX)).unwrap(),
        }
        // The second start has only what the first has left.
        stop_after_rollbacks(Running::start(folder.path(), "trust"));
        let server = Running::start(folder.path(), "trust");
        let mut db = Peer::log_in(server.port);
        for (sql, expected) in [
            ("SELECT indisvalid FROM pg_index WHERE indexrelid = 't_n'::regclass", "T Df C ZI"),
            ("SET enable_seqscan = off; SELECT min(n) FROM t", "C T D1 C ZI"),
            ("INSERT INTO t VALUES (1)", "E55000 ZI"),
            ("DELETE FROM t WHERE n = 1; REINDEX INDEX t_n; SELECT min(n) FROM t", "C C T D2 C ZI"),
            ("INSERT INTO t VALUES (2)", "E23505 ZI"),
            ("SELECT value FROM trunkline_stats WHERE name = 'damaged_relations'", "T D0 C ZI"),
        ] {
            db.expect(&[&query(sql)], expected);
        }
        server.stop(Signal::INT);
        assert_eq!(trunkline::check(folder.path(), &mut |damage| panic!("{damage:?}")), Ok(3));
    }
}

#[test]
fn a_prepared_transaction_outlasts_damage_to_its_index() {
    for (ending, least) in [("COMMIT", -5000), ("ROLLBACK", 1)] {
        let folder = killed_during("LOCK t");
        let server = Running::start(folder.path(), "trust");
        Peer::log_in(server.port).expect(&[&query("BEGIN; UPDATE t SET n = -n; PREPARE TRANSACTION 'p'")], "C C C ZI");
        server.stop(Signal::INT);
        damage(&folder.path().join(INDEX), 5);
        let server = Running::start(folder.path(), "trust");
        let mut db = Peer::log_in(server.port);
        db.expect(&[&query("SELECT min(n) FROM t"), &query(&format!("{ending} PREPARED 'p'"))], "T D1 C ZI C ZI");
        db.expect(&[&query("REINDEX INDEX t_n; SELECT min(n) FROM t")], &format!("C T D{least} C ZI"));
    }
}

#[test]
fn the_rest_of_a_table_is_saved_and_the_lost_rows_are_named() {
    // A leaf, and the root.
    for (page, is_whole) in [(20, "f"), (1, "t")] {
        let folder = killed_during("LOCK t");
        damage(&folder.path().join(TABLE), page);
        let server = Running::start(folder.path(), "trust");
        let mut db = Peer::log_in(server.port);
        db.expect(&[&query("SELECT sum(n) FROM t")], "T EXX001 ZI");
        let replies = db.expect(&[&query("SET zero_damaged_pages = on"), &query("VACUUM FULL t")], "C ZI NXX001 C ZI");
        let warning = String::from_utf8_lossy(&replies[2]).into_owned();
        db.expect(&[&query("RESET ALL; SELECT count(*) = 5000 FROM t")], &format!("C T D{is_whole} C ZI"));
        // Each row's number is its id.
        let ids = warning.split("(0,").skip(1).map(|rest| rest.split(')').next().unwrap());
        if let [first, last] = ids.collect::<Vec<_>>()[..] {
            let kept = format!("SELECT n FROM generate_series(1, 5000) n WHERE n NOT BETWEEN {first} AND {last}");
            let sql = format!("SELECT array({kept}) = array(SELECT n FROM t ORDER BY n)");
            db.expect(&[&query(&sql)], "T Dt C ZI");
        } else {
            assert!(is_whole == "t" && warning.contains("were found without it"), "{warning}");
        }
    }
}

#[test]
fn a_table_that_recovery_cannot_mend_is_read_only_on_request() {
    let folder = killed_during("UPDATE t SET body = 'y'");
    damage(&folder.path().join(TABLE), 20);
    let refusal = serve(folder.path(), &["-p", "0"]).output().unwrap();
    assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains("zero_damaged_pages"));
    let salvaging = || Running::start_with(folder.path(), &["--auth", "trust", "-c", "zero_damaged_pages=on"]);
    stop_after_rollbacks(salvaging());

    let server = Running::start(folder.path(), "trust");
    Peer::log_in(server.port)
        .expect(&[&query("SET zero_damaged_pages = on"), &query("VACUUM FULL t")], "C ZI EXX001 ZI");
    drop(server);
    let server = salvaging();
    let rest = "SELECT count(*) BETWEEN 4800 AND 4999 AND min(length(body)) = 100 FROM t";
    Peer::log_in(server.port).expect(&[&query("VACUUM FULL t"), &query(rest)], "NXX001 C ZI T Dt C ZI");
}
