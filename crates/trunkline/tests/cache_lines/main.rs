//! How many cache lines each kind of statement writes on every worker. Such a line moves from core to core, and limits the
//! statement's rate however many cores there are. A small machine cannot time that, but it can count it.
//!
//! Two workers take turns to run a statement, and a line counts if every traced run wrote it. That leaves out what only
//! neighbours in time share, such as a transaction's status or a record's place in the WAL's buffer. Commits are
//! asynchronous, since who flushes the WAL depends on the disk and on timing.
#![cfg(all(debug_assertions, target_os = "linux", target_arch = "x86_64"))]

mod tracer;

use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::thread;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::gettid;
use sqltest::Connection;
use tempfile::TempDir;

use crate::tracer::Tracer;

const SCHEMA: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, balance int, filler char(84));
    INSERT INTO accounts SELECT n, 0, '' FROM generate_series(1, 3000) n;
    CREATE TABLE tellers (id int PRIMARY KEY, balance int, filler char(84));
    INSERT INTO tellers SELECT * FROM accounts;
    CREATE TABLE branches (id int PRIMARY KEY, balance int, filler char(84));
    INSERT INTO branches SELECT * FROM accounts;
    CREATE TABLE history (account int, delta int);
    CREATE SEQUENCE numbers";
/// Two rows that share no leaf, of the table or of its index.
const OWN_ROWS: [u32; 2] = [10, 2500];
/// Runs are traced in pairs, one on each worker. Further pairs only rule out lines that the first wrote by chance.
const MAX_PAIRS: usize = 3;
/// Enough to warm every cache, and to move whatever advances with each run on to another line.
const RUNS_BETWEEN: usize = 16;

const READ: &str = "SELECT balance FROM accounts WHERE id = $1";
const UPDATE: &str = "UPDATE accounts SET balance = balance + 1 WHERE id = $1";
const INSERT: &str = "INSERT INTO history VALUES ($1, 1)";
const TPC_B: &[&str] = &[
    UPDATE,
    READ,
    "UPDATE tellers SET balance = balance + 1 WHERE id = $1",
    "UPDATE branches SET balance = balance + 1 WHERE id = $1",
    INSERT,
];

struct Kind {
    name: &'static str,
    isolation: &'static str,
    request: Request,
    /// The `$1` of each worker.
    rows: [u32; 2],
    /// A range where the compiler's layout decides whether two fields share a line.
    shared_lines: RangeInclusive<usize>,
}

enum Request {
    Simple(&'static str),
    /// One transaction, in one round trip.
    Prepared(&'static [&'static str]),
}

fn kinds() -> Vec<Kind> {
    use Request::{Prepared, Simple};
    let kind =
        |name, request, shared_lines| Kind { name, isolation: "read committed", request, rows: OWN_ROWS, shared_lines };
    let serializable = |kind| Kind { isolation: "serializable", ..kind };
    vec![
        Kind { rows: [1000, 1000], ..kind("read of a hot row", Prepared(&[READ]), 0..=0) },
        kind("the same by simple query", Simple("SELECT balance FROM accounts WHERE id = 1000"), 0..=0),
        kind("nextval", Prepared(&["SELECT nextval('numbers'), $1::int"]), 1..=2),
        kind("update", Prepared(&[UPDATE]), 4..=4),
        kind("insert", Prepared(&[INSERT]), 7..=7),
        kind("TPC-B", Prepared(TPC_B), 7..=7),
        serializable(kind("SERIALIZABLE read", Prepared(&[READ]), 2..=2)),
        serializable(kind("SERIALIZABLE update", Prepared(&[UPDATE]), 6..=6)),
    ]
}

impl Kind {
    fn prepare(&self, connection: &mut Connection) {
        connection
            .require(&format!("SET synchronous_commit = off; SET default_transaction_isolation = '{}'", self.isolation))
            .unwrap();
        if let Request::Prepared(statements) = self.request {
            for sql in statements {
                connection.prepare(sql, sql).unwrap();
            }
        }
    }

    fn run(&self, connection: &mut Connection, row: u32) {
        match self.request {
            Request::Simple(sql) => connection.require(sql).unwrap(),
            Request::Prepared(statements) => {
                for sql in statements {
                    connection.queue(sql, &[&row]);
                }
                connection.sync().unwrap();
            }
        }
    }

    /// For each shared line, the code that writes it.
    fn shared_writes(&self, server: &mut Server) -> Vec<String> {
        server.connections.iter_mut().for_each(|connection| self.prepare(connection));
        let mut runs = Vec::new();
        loop {
            for (worker, connection) in server.connections.iter_mut().enumerate() {
                let mut run = || self.run(connection, self.rows[worker]);
                (0..RUNS_BETWEEN).for_each(|_| run());
                runs.push(server.tracer.trace(worker, run));
            }
            let shared = runs[0].iter().filter(|(line, _)| runs.iter().all(|run| run.contains_key(line)));
            let shared: Vec<_> = shared.map(|(_, stack)| server.tracer.describe(stack)).collect();
            if shared.len() <= *self.shared_lines.end() || runs.len() == 2 * MAX_PAIRS {
                return shared;
            }
        }
    }

    /// Prints the count, and says whether it is as expected.
    fn check(&self, server: &mut Server) -> bool {
        let places = self.shared_writes(server);
        let list: String = places.iter().map(|place| format!("\n    {place}")).collect();
        println!("{}: {} (expected: {:?}){list}", self.name, places.len(), self.shared_lines);
        self.shared_lines.contains(&places.len())
    }
}

struct Server {
    /// One on each worker.
    connections: [Connection; 2],
    tracer: Tracer,
    _process: Process,
    _folder: TempDir,
}

struct Process(Child);

impl Server {
    fn start(core: usize) -> Server {
        let folder = tempfile::tempdir().unwrap();
        let mut serve = Command::new(env!("CARGO_BIN_EXE_trunkline"));
        serve
            .args(["serve", "-k", "", "-p", "0", "--auth", "trust", "-c", "worker_threads=2", "-D"])
            .arg(folder.path());
        let mut process = Process(serve.stdout(Stdio::piped()).spawn().unwrap());
        let greeting = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let address = greeting.rsplit(' ').next().unwrap().parse().unwrap();
        // A connection goes to the first of the workers that have the fewest.
        let mut connections = [(); 2].map(|()| Connection::open(&address).unwrap());
        connections.iter_mut().for_each(|connection| connection.be_patient().unwrap());
        connections[0].require(SCHEMA).unwrap();
        Server { connections, tracer: Tracer::new(process.0.id(), core), _process: process, _folder: folder }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// With `--nocapture` it prints the counts, and the code that writes each line.
#[test]
fn statements_write_few_lines_that_all_workers_write() {
    // Stepping is slow, so each core takes kinds from the list. Each kind has a new server, so their order does not matter.
    let allowed = sched_getaffinity(gettid()).unwrap();
    let cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap());
    let (waiting, changed) = (Mutex::new(kinds()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().pop();
    let work = |core| {
        while let Some(kind) = next() {
            // The tracer binds its thread to the core, and a server that this thread started later would inherit that.
            let is_expected =
                thread::scope(|scope| scope.spawn(|| kind.check(&mut Server::start(core))).join().unwrap());
            if !is_expected {
                changed.lock().unwrap().push(kind.name);
            }
        }
    };
    thread::scope(|scope| cores.for_each(|core| _ = scope.spawn(move || work(core))));
    let changed = changed.into_inner().unwrap();
    assert!(changed.is_empty(), "these counts differ from those in docs/mechanisms.md: {changed:?}");
}
