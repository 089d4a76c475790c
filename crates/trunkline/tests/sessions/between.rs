//! What passes from one session to another: notifications and snapshots.

use crate::protocol::peer::{Peer, query};
use crate::protocol::with_server;

#[test]
fn notifications_arrive_once_and_only_with_a_commit() {
    with_server(&[], |port| {
        let [mut listener, mut sender] = [port; 2].map(Peer::log_in);
        listener.expect(&[&query("LISTEN news")], "C ZI");
        sender.expect(&[&query("BEGIN; NOTIFY news, 'never'; ROLLBACK")], "C C C ZI");
        sender.expect(&[&query("BEGIN; SAVEPOINT s; NOTIFY news, 'undone'; ROLLBACK TO s")], "C C C C ZT");
        sender.expect(&[&query("NOTIFY news, 'a'; NOTIFY other; NOTIFY news, 'a'; NOTIFY news, 'b'")], "C C C C ZT");
        listener.expect(&[&query("")], "I ZI");
        sender.expect(&[&query("COMMIT")], "C ZI");
        let heard = listener.expect(&[], "A A");
        assert_eq!([&heard[0][4..], &heard[1][4..]], [b"news\0a\0", b"news\0b\0"]);

        listener.expect(&[&query("BEGIN")], "C ZT");
        sender.expect(&[&query("NOTIFY news")], "C ZI");
        listener.expect(&[&query("SELECT 1")], "T D1 C ZT");
        listener.expect(&[&query("COMMIT")], "C A ZI");
        listener.expect(&[&query("UNLISTEN *; NOTIFY news")], "C C ZI");
    });
}

#[test]
fn an_exported_snapshot_can_be_imported_while_its_transaction_runs() {
    with_server(&[], |port| {
        let [mut exporter, mut importer] = [port; 2].map(Peer::log_in);
        importer.expect(&[&query("CREATE TABLE t (); INSERT INTO t DEFAULT VALUES")], "C C ZI");
        exporter.expect(&[&query("BEGIN; SELECT pg_export_snapshot()")], "C T");
        let name = exporter.receive().0[1..].to_owned();
        exporter.expect(&[], "C ZT");
        importer.expect(&[&query("DELETE FROM t")], "C ZI");

        let import = query(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{name}'"));
        importer.expect(&[&import], "C C ZT");
        exporter.expect(&[&query("COMMIT")], "C ZI");
        importer.expect(&[&query("SELECT count(*) FROM t; COMMIT")], "T D1 C C ZI");
        importer.expect(&[&import], "C E42704 ZE");
    });
}
