//! What clients can count on when the server is killed, and when other clients misbehave.

use std::process::Command;

use rustix::process::Signal;

use super::{Running, serve};
use crate::protocol::peer::{Peer, query};

/// A commit that nobody waits for stays in memory for a while, so a kill would take it back.
#[test]
fn replies_wait_at_the_durability_gate() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Running::start(folder.path(), "trust");
    Peer::log_in(server.port).expect(&[&query("CREATE TABLE t (n int PRIMARY KEY)")], "C ZI");
    for (n, witness, reply) in [
        (1, "", ""),
        (2, "SELECT max(n) FROM t", "T D2 C ZI"),
        (3, "BEGIN; SELECT max(n) FROM t", "C T D3 C ZT"),
        (4, "INSERT INTO t VALUES (4)", "E23505 ZI"),
    ] {
        let (mut writer, mut reader) = (Peer::log_in(server.port), Peer::log_in(server.port));
        writer.expect(&[&query(&format!("SET synchronous_commit = {}", witness.is_empty()))], "C ZI");
        writer.expect(&[&query(&format!("INSERT INTO t VALUES ({n})"))], "C ZI");
        if !witness.is_empty() {
            reader.expect(&[&query(witness)], reply);
        }
        drop(server);
        server = Running::start(folder.path(), "trust");
        Peer::log_in(server.port).expect(&[&query("SELECT count(*) FROM t")], &format!("T D{n} C ZI"));
    }
}

#[test]
fn runaway_queries_and_deaf_clients_leave_the_others_served() {
    let folder = tempfile::tempdir().unwrap();
    let server = Running::spawn(&mut serve(folder.path(), &["-p", "0", "--auth", "trust", "-c", "worker_threads=1"]));
    let endless = "FROM generate_series(1, 1000000000000) n";
    let bullies = [format!("SELECT count(*) {endless}"), format!("SELECT repeat('x', 100000) {endless}")].map(|sql| {
        let mut bully = Peer::log_in(server.port);
        bully.send(&[&query(&sql)]);
        bully
    });
    for n in 0..100 {
        Peer::log_in(server.port).expect(&[&query(&format!("SELECT {n}"))], &format!("T D{n} C ZI"));
    }
    server.stop(Signal::TERM);
    drop(bullies);
}

#[test]
fn a_flood_of_connections_leaves_the_engine_its_descriptors() {
    const OPEN_FILES: usize = 200;
    let folder = tempfile::tempdir().unwrap();
    let plain = serve(folder.path(), &["-p", "0", "--auth", "trust", "-c", "worker_threads=2"]);
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -n {OPEN_FILES} && exec \"$@\""), "sh"]);
    let server = Running::spawn(limited.arg(plain.get_program()).args(plain.get_args()));
    let mut db = Peer::log_in(server.port);
    let flood: Vec<_> = (0..OPEN_FILES).map(|_| Peer::open(server.port)).collect();
    Peer::open(server.port).expect(&[], "E53300 closed");
    for n in 0..OPEN_FILES {
        db.expect(&[&query(&format!("CREATE TABLE t{n} (n int)"))], "C ZI");
    }
    db.expect(&[&query("CHECKPOINT; SET work_mem = 64")], "C C ZI");
    db.expect(&[&query("SELECT n FROM generate_series(1, 20000) n ORDER BY -n OFFSET 19999")], "T D1 C ZI");
    drop(flood);
    server.stop(Signal::TERM);
}
