//! How sessions end, what they survive, and how many there can be.

mod between;

use functions::{Function, builtins};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::protocol::peer::{Peer, query};
use crate::protocol::with_server;

fn pid_of(peer: &Peer) -> i32 {
    i32::from_be_bytes(peer.key[..4].try_into().unwrap())
}

#[test]
fn a_session_that_is_ended_gives_up_its_rows_and_locks() {
    with_server(&[], |port| {
        let mut other = Peer::log_in(port);
        other.expect(&[&query("CREATE TABLE t (n int)")], "C ZI");
        for (last_words, farewell) in [
            ("SET idle_in_transaction_session_timeout = 10", "C ZT E25P03 closed"),
            ("SELECT pg_terminate_backend(pg_backend_pid())", "T E57P01 closed"),
        ] {
            let mut db = Peer::log_in(port);
            db.expect(&[&query("BEGIN; INSERT INTO t VALUES (1); SELECT pg_advisory_lock(1)")], "C C T D C ZT");
            db.expect(&[&query(last_words)], farewell);
            other.expect(&[&query("SELECT pg_advisory_xact_lock(1); LOCK t; TABLE t")], "T D C C T C ZI");
        }
    });
}

#[test]
fn a_waiting_session_can_be_timed_out_or_terminated() {
    with_server(&[], |port| {
        let [mut holder, mut timed, mut doomed] = [port; 3].map(Peer::log_in);
        holder.expect(&[&query("SELECT pg_advisory_lock(1)")], "T D C ZI");
        timed.expect(&[&query("SET transaction_timeout = 500")], "C ZI");
        timed.expect(&[&query("SELECT pg_advisory_lock(1)")], "T E25P04 closed");

        doomed.send(&[&query("SELECT pg_advisory_lock(1)")]);
        let waiters = query("SELECT count(*) FROM pg_locks WHERE NOT granted");
        while {
            holder.send(&[&waiters]);
            std::array::from_fn::<_, 4, _>(|_| holder.receive().0)[1] != "D1"
        } {}
        holder.expect(&[&query(&format!("SELECT pg_terminate_backend({}, 60000)", pid_of(&doomed)))], "T Dt C ZI");
        doomed.expect(&[], "T E57P01 closed");
        holder.expect(&[&waiters], "T D0 C ZI");
    });
}

#[test]
fn a_panic_fails_only_its_transaction() {
    static FAULTY: &[Function] = builtins! {
        volatile "faulty" (n: INT4) -> INT4 { Some(n).filter(|&n| n != 2).expect("a planted fault") }
    };
    functions::register(FAULTY);
    with_server(&[], |port| {
        let mut db = Peer::log_in(port);
        db.expect(&[&query("CREATE TABLE t (n int PRIMARY KEY)")], "C ZI");
        db.expect(&[&query("BEGIN; INSERT INTO t SELECT faulty(n) FROM generate_series(1, 3) n")], "C EXX000 ZE");
        Peer::log_in(port).expect(&[&query("LOCK t NOWAIT; TABLE t")], "C T C ZI");
        db.expect(&[&query("ROLLBACK; INSERT INTO t VALUES (faulty(1)); TABLE t")], "C C T D1 C ZI");
    });
}

#[test]
fn ten_thousand_sessions_are_served_at_once() {
    const WANTED: u64 = 10_000;
    const SPARE_FILES: u64 = 1000;
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let count = maximum.map_or(WANTED, |files| WANTED.min(files.saturating_sub(SPARE_FILES)));
    if count < WANTED {
        eprintln!("the limit on open files allows only {count} of {WANTED} connections");
    }
    // In a process of its own, so that each end of a connection counts against its own limit.
    let folder = tempfile::tempdir().unwrap();
    let limit = format!("max_connections={count}");
    let server = crate::program::Running::start_with(&folder.path().join("data"), &["--auth", "trust", "-c", &limit]);
    let mut peers: Vec<_> = (0..count).map(|_| Peer::log_in(server.port)).collect();
    peers[0].expect(&[&query("CREATE TABLE t (pid int PRIMARY KEY)")], "C ZI");
    for peer in &mut peers {
        peer.expect(&[&query("BEGIN; INSERT INTO t VALUES (pg_backend_pid())")], "C C ZT");
    }
    peers.iter_mut().for_each(|peer| peer.send(&[&query("COMMIT")]));
    peers.iter_mut().for_each(|peer| _ = peer.expect(&[], "C ZI"));
    peers[0].expect(&[&query("SELECT count(*) FROM t")], &format!("T D{count} C ZI"));
}

#[test]
fn a_setting_out_of_range_is_refused_with_its_range() {
    for (name, value, range) in [
        ("shared_buffers", "1", "(128 8kB .. 1073741823 8kB)"),
        ("transaction_buffers", "2GB", "(0 8kB .. 131072 8kB)"),
        ("wal_buffers", "-2", "(-1 8kB .. 262143 8kB)"),
        ("max_wal_size", "1MB", "(2 MB .. 2147483647 MB)"),
        ("checkpoint_timeout", "2d", "(1 s .. 86400 s)"),
        ("checkpoint_completion_target", "1.5", "(0 .. 1)"),
        ("checkpoint_flush_after", "257", "(0 8kB .. 256 8kB)"),
        ("bgwriter_flush_after", "-1", "(0 8kB .. 256 8kB)"),
        ("max_connections", "0", "(1 .. 262143)"),
        ("deadlock_timeout", "0", "(1 ms .. 2147483647 ms)"),
    ] {
        let error = trunkline::Server::start(trunkline::Config::temporary().set(name, value)).err().unwrap();
        assert!(error.message.contains(name) && error.message.ends_with(range), "{error}");
    }
}

#[test]
fn a_transaction_can_start_and_stop_its_own_timeout() {
    with_server(&[], |port| {
        let mut db = Peer::log_in(port);
        db.expect(&[&query("SET transaction_timeout = 1000")], "C ZI");
        let exempt = "SET LOCAL transaction_timeout = 0; SELECT 1 FROM pg_sleep(1.2); RESET transaction_timeout";
        db.expect(&[&query(exempt)], "C T D1 C C ZI");
        db.expect(&[&query("BEGIN; SET LOCAL transaction_timeout = 500")], "C C ZT E25P04 closed");
        let within_statement = "DO $$ BEGIN SET LOCAL transaction_timeout = 50; PERFORM pg_sleep(600); END $$";
        Peer::log_in(port).expect(&[&query(within_statement)], "E25P04 closed");
    });
}
