//! The program: starting, refusing to start, and stopping.

mod check;
mod damage;
mod faults;
mod restarts;

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::protocol::peer::{Peer, query, startup};

pub fn serve(data: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trunkline"));
    command.args(["serve", "-k", "", "-D"]).arg(data).args(arguments);
    command
}

pub struct Running {
    child: Child,
    url: String,
    pub port: u16,
}

impl Running {
    fn start(data: &Path, auth: &str) -> Running {
        Running::start_with(data, &["--auth", auth])
    }

    pub fn start_with(data: &Path, arguments: &[&str]) -> Running {
        Running::spawn(serve(data, &["-p", "0"]).args(arguments))
    }

    pub fn spawn(command: &mut Command) -> Running {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = greeting.rsplit(' ').next().unwrap().to_owned();
        let port = url.rsplit([':', '/']).nth(1).unwrap().parse().unwrap();
        Running { child, url, port }
    }

    fn stop(mut self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_signal_ends_connections_and_keeps_what_was_committed() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "trust");
    let mut db = Peer::log_in(server.port);
    db.expect(
        &[&query("CREATE TABLE t (n int); INSERT INTO t VALUES (1)"), &query("BEGIN; DELETE FROM t")],
        "C C ZI C C ZT",
    );
    server.stop(Signal::TERM);
    db.expect(&[], "E57P01 closed");

    let server = Running::start(&data, "trust");
    Peer::log_in(server.port).expect(&[&query("TABLE t")], "T D1 C ZI");
    server.stop(Signal::INT);
}

#[test]
fn types_that_users_define_outlast_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "trust");
    // The table and the composite are older than the types that they come to use.
    let definitions = "CREATE TABLE t (n int); INSERT INTO t VALUES (1); CREATE TYPE c AS (); CREATE TYPE e AS ENUM ('b');
        CREATE TYPE r AS RANGE (subtype = e); CREATE DOMAIN d AS c CHECK (VALUE IS NOT NULL); ALTER TYPE c ADD ATTRIBUTE m r_multirange";
    let uses = r#"ALTER TYPE e ADD VALUE 'a' BEFORE 'b'; ALTER TABLE t ADD x c[] DEFAULT ARRAY[ROW('{[a,a]}')::c]"#;
    Peer::log_in(server.port).expect(&[&query(definitions), &query(uses)], "C C C C C C C ZI C C ZI");
    server.stop(Signal::TERM);

    let server = Running::start(&data, "trust");
    let statements = [&query("SELECT lower(x[1].m) FROM t")[..], &query("SELECT ROW(NULL)::d")];
    Peer::log_in(server.port).expect(&statements, "T Da C ZI T E23514 ZI");
}

#[test]
fn the_types_of_catalogs_and_the_writers_of_objects_outlast_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "trust");
    let definitions = "CREATE TABLE t AS SELECT ARRAY[a] AS methods, s.schema_name FROM pg_am a, information_schema.schemata s;
        ALTER TABLE t ADD sure information_schema.yes_or_no DEFAULT 'NO', ADD writer xid DEFAULT pg_current_xact_id()::xid";
    Peer::log_in(server.port).expect(&[&query(definitions)], "C C ZI");
    server.stop(Signal::TERM);

    let server = Running::start(&data, "trust");
    let read = "SELECT DISTINCT sure FROM t, pg_class c
        WHERE methods[1].amname = 'gin' AND schema_name = 'public' AND c.xmin = writer";
    Peer::log_in(server.port).expect(&[&query(read), &query("UPDATE t SET sure = 'MAY'")], "T DNO C ZI E23514 ZI");
}

#[test]
fn the_password_is_kept_out_of_a_pipe_and_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("data");
    let server = Running::start(&data, "scram-sha-256");
    let file = data.join("password");
    let password = std::fs::read_to_string(&file).unwrap();
    assert!(server.url.contains("//postgres@") && password.len() > 20);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let mut db = Peer::open(server.port);
    assert_eq!(db.expect(&[&startup(0, "user\0postgres\0")], "R")[0], b"\0\0\0\x0aSCRAM-SHA-256\0\0");
    db.expect(&[&query("SELECT 1")], "E08P01 closed");
    server.stop(Signal::INT);

    assert!(Running::start(&data, "scram-sha-256").url.contains("//postgres@"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), password);
}

#[test]
fn each_refusal_to_start_is_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let [used, fresh, foreign] = ["used", "fresh", "foreign"].map(|name| folder.path().join(name));
    std::fs::create_dir(&foreign).unwrap();
    std::fs::write(foreign.join("letter.txt"), "Dear all").unwrap();
    let server = Running::start(&used, "trust");
    for (data, arguments, reason) in [
        (&used, &["-p", "0"][..], "used"),
        (&foreign, &["-p", "0"], "foreign"),
        (&fresh, &["-p", &server.port.to_string()], "in use"),
        (&fresh, &["-p", "0", "-c", "no\nsuch=1"], "unrecognized configuration parameter"),
        (&fresh, &["-p", "0", "-c", "shared_buffers=1kB"], "outside the valid range"),
        (&fresh, &["-p", "0", "-h", "0.0.0.0", "--auth", "trust"], "not a loopback address"),
    ] {
        let mut child = serve(data, arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if BufReader::new(child.stdout.take().unwrap()).lines().next().is_some() {
            child.kill().unwrap();
        }
        let output = child.wait_with_output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.lines().count() == 1 && message.contains(reason), "{message}");
    }
    assert!(!fresh.exists());
    assert_eq!(foreign.read_dir().unwrap().count(), 1);
}
