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

#[test]
fn a_notification_that_comes_while_its_listener_commits_is_delivered() {
    with_server(&[], |port| {
        let [mut listener, mut sender] = [port; 2].map(Peer::log_in);
        listener.expect(&[&query("CREATE TABLE done (job int); LISTEN jobs")], "C C ZI");
        for _ in 0..500 {
            listener.send(&[&query("INSERT INTO done VALUES (1)")]);
            sender.expect(&[&query("NOTIFY jobs")], "C ZI");
            let mut heard = [(); 3].map(|()| listener.receive().0);
            heard.sort();
            assert_eq!(heard, ["A", "C", "ZI"]);
        }
    });
}

/// The requests wait behind a slice of a long statement, and so are ready together.
#[test]
fn connections_that_are_served_in_one_batch_get_their_own_whole_replies() {
    with_server(&[("worker_threads", "1")], |port| {
        let mut peers = [port; 40].map(Peer::log_in);
        for length in [1, 100, 20_000, 1_000_000] {
            let mut busy = Peer::log_in(port);
            busy.send(&[&query("SELECT count(*) FROM generate_series(1, 100000)")]);
            let text = |number: usize| format!("{number:02}").repeat(length);
            for (number, peer) in peers.iter_mut().enumerate() {
                peer.send(&[&query(&format!("SELECT repeat('{number:02}', {length})"))]);
            }
            drop(busy);
            for (number, peer) in peers.iter_mut().enumerate() {
                peer.expect(&[], &format!("T D{} C ZI", text(number)));
            }
        }
    });
}
