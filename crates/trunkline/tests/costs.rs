//! What the commonest statements cost, in counts that no machine's speed changes. It is a binary of its own, because it
//! replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sqltest::Connection;
use trunkline::{Auth, Config, Server};

const ACCOUNTS: &str = "CREATE TABLE accounts (id int PRIMARY KEY, balance int, rate numeric(9, 2), owner text);
    INSERT INTO accounts SELECT n, 0, 1.5, md5(n::text) FROM generate_series(1, 100000) n; CHECKPOINT";
const SELECT: &str = "SELECT balance, rate, owner FROM accounts WHERE id = $1";
const UPDATE: &str = "UPDATE accounts SET balance = balance + 1, rate = rate + 0.25 WHERE id = $1";
const RUNS: u64 = 100;

/// By connections, and not by the background tasks, whose rounds go by the clock.
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static ONE_SERVER_AT_A_TIME: Mutex<()> = Mutex::new(());

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: Every call goes to the system's allocator as it is, and the counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(runtime::in_coroutine().into(), Relaxed);
        // SAFETY: Our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The block came from `System.alloc`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

fn with_server(folder: &Path, work: impl FnOnce(&mut Connection)) {
    let _alone = ONE_SERVER_AT_A_TIME.lock();
    let config = Config::new(folder).auth(Auth::Trust).set("port", "0").set("unix_socket_directories", "");
    let server = Server::start(config.set("pg_prewarm.autoprewarm", "off").set("worker_threads", "1")).unwrap();
    work(&mut Connection::open(&server.url().parse().unwrap()).unwrap());
}

/// Runs `work` on a server that has just started, with the two statements prepared and each run a few times.
fn with_accounts(work: impl FnOnce(&mut Connection)) {
    let folder = tempfile::tempdir().unwrap();
    with_server(folder.path(), |server| server.require(ACCOUNTS).unwrap());
    with_server(folder.path(), |server| {
        for (name, sql) in [("select", SELECT), ("update", UPDATE)] {
            server.prepare(name, sql).unwrap();
            (1..10).for_each(|id| run(server, name, id));
        }
        work(server);
    });
}

fn run(server: &mut Connection, name: &str, id: u64) {
    server.queue(name, &[&id]);
    server.sync().unwrap();
}

/// No two of them share a leaf.
fn scattered_ids() -> impl Iterator<Item = u64> {
    (1..=RUNS).map(|step| step * 997)
}

/// How much a figure of the server's grows through the work.
fn growth(server: &mut Connection, figure: &str, work: impl FnOnce(&mut Connection)) -> u64 {
    let read = |server: &mut Connection| server.query(figure).unwrap()[1].parse::<u64>().unwrap();
    let before = read(server);
    work(server);
    read(server) - before
}

/// The work runs twice, and only the second time counts.
fn allocations(mut work: impl FnMut()) -> u64 {
    work();
    let before = ALLOCATIONS.load(Relaxed);
    work();
    ALLOCATIONS.load(Relaxed) - before
}

#[test]
fn statements_do_not_allocate_for_each_run_or_row() {
    with_accounts(|server| {
        assert_eq!(allocations(|| scattered_ids().for_each(|id| run(server, "select", id))), 0);
        let simple = |id: u64| SELECT.replace("$1", &id.to_string());
        assert_eq!(allocations(|| scattered_ids().for_each(|id| server.require(&simple(id)).unwrap())), 0);
        // A new page of undo is noted in a few lists.
        let for_updates = allocations(|| scattered_ids().for_each(|id| run(server, "update", id)));
        assert!(for_updates <= RUNS / 10, "{for_updates} allocations");
        let scan =
            "SELECT balance, sum(rate * 2), count(owner) FROM accounts WHERE rate > 1 AND owner < 'f' GROUP BY 1";
        let for_scan = allocations(|| server.require(scan).unwrap());
        assert!(for_scan <= 50, "{for_scan} allocations");
    });
}

#[test]
fn a_point_query_reads_two_leaves_and_logs_nothing() {
    with_accounts(|server| {
        let look_up = |server: &mut Connection| scattered_ids().for_each(|id| run(server, "select", id));
        let pages = growth(server, "SELECT sum(reads) FROM pg_stat_io WHERE object = 'relation'", look_up);
        // The rest are inner pages.
        assert!((2 * RUNS..2 * RUNS + 10).contains(&pages), "{pages} pages");
        assert_eq!(growth(server, "SELECT pg_current_wal_lsn() - '0/0'", look_up), 0);
    });
}

#[test]
fn an_update_dirties_one_page_and_logs_only_what_changed() {
    with_accounts(|server| {
        let update = |server: &mut Connection| {
            scattered_ids().for_each(|id| run(server, "update", id));
            server.require("CHECKPOINT").unwrap();
        };
        server.require("CHECKPOINT").unwrap();
        assert_eq!(growth(server, "SELECT buffers_written FROM pg_stat_checkpointer", update), RUNS);
        let bytes = growth(server, "SELECT pg_current_wal_lsn() - '0/0'", update);
        assert!(bytes <= 100 * RUNS, "{bytes} bytes");
    });
}

#[test]
fn a_large_value_is_read_and_logged_only_as_far_as_it_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let documents = "CREATE TABLE docs AS SELECT id, 0 AS hits, string_agg(md5(id || '.' || n), '') AS body,
        jsonb_object_agg(n, repeat(md5(id || '.' || n), 9)) AS fields FROM generate_series(1, 10) id, generate_series(1, 10000) n
        GROUP BY id; CHECKPOINT";
    with_server(folder.path(), |server| server.require(documents).unwrap());
    with_server(folder.path(), |server| {
        let mut pages = |sql| {
            let reads = "SELECT sum(reads) FROM pg_stat_io WHERE object = 'relation'";
            growth(server, reads, |server| server.require(sql).unwrap())
        };
        assert!(pages("SELECT count(*), sum(hits), sum(length(body)) FROM docs") < 10);
        assert!(pages("SELECT substr(body, 200000, 10) FROM docs") < 50);
        assert!(pages("SELECT fields -> '5000' FROM docs") < 200);
        let touch = "CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.hits := 1; RETURN NEW; END';
            CREATE TRIGGER touch BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION touch(); UPDATE docs SET id = id + 1";
        assert!(pages(touch) < 20);
        assert!(pages("SELECT md5(body) FROM docs") > 300);
        let update = |server: &mut Connection| server.require("UPDATE docs SET hits = hits + 1").unwrap();
        assert!(growth(server, "SELECT pg_current_wal_lsn() - '0/0'", update) < 1000);
    });
}

#[test]
fn a_prepared_statement_keeps_the_plans_of_its_partitions() {
    with_server(tempfile::tempdir().unwrap().path(), |server| {
        let schema = "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (50);
            CREATE TABLE late PARTITION OF events DEFAULT; INSERT INTO events SELECT generate_series(0, 99)";
        server.require(schema).unwrap();
        server.prepare("find", "SELECT id FROM events WHERE id = $1").unwrap();
        assert_eq!(allocations(|| (0..100).for_each(|id| run(server, "find", id))), 0);
    });
}

/// They are unlinked at once, so only the process's own list shows them.
fn temporary_files(folder: &Path) -> usize {
    let open = Path::new("/proc/self/fd").read_dir().unwrap().filter_map(|it| it.ok()?.path().read_link().ok());
    open.filter(|path| path.starts_with(folder.join("temp"))).count()
}

#[test]
fn a_limit_that_stops_a_sort_early_leaves_no_temporary_file() {
    let folder = tempfile::tempdir().unwrap();
    with_server(folder.path(), |server| {
        let at_rest = temporary_files(folder.path());
        let query = "SELECT n FROM generate_series(1, 20000) n ORDER BY -n OFFSET 10000 LIMIT 5";
        server.require(&format!("SET work_mem = '64kB'; BEGIN; DECLARE c CURSOR FOR {query}; FETCH c")).unwrap();
        assert!(temporary_files(folder.path()) > at_rest);
        server.require("COMMIT").unwrap();
        server.prepare("page", &query.replace("LIMIT 5", "LIMIT $1")).unwrap();
        run(server, "page", 5);
        assert_eq!(temporary_files(folder.path()), at_rest);
    });
}

#[test]
fn sets_of_keys_and_row_ids_spill_to_a_few_files() {
    let folder = tempfile::tempdir().unwrap();
    with_server(folder.path(), |server| {
        let schema = "CREATE TABLE t AS SELECT n AS a, -n AS b FROM generate_series(1, 100000) n;
            CREATE INDEX ON t (a); CREATE INDEX ON t (b); SET work_mem = '64kB'; SET enable_seqscan = off";
        server.require(schema).unwrap();
        let at_rest = temporary_files(folder.path());
        // A recursion also spools its rows, which takes one file.
        for (files, query) in [
            (2..=5, "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r) SELECT n FROM r OFFSET 100000"),
            (1..=1, "SELECT n FROM generate_series(-1, 1) n WHERE n NOT IN (SELECT a FROM t)"),
            (1..=1, "SELECT * FROM t WHERE a < 30000 OR b < -70000"),
        ] {
            server.require(&format!("BEGIN; DECLARE c NO SCROLL CURSOR FOR {query}; FETCH c")).unwrap();
            assert!(files.contains(&(temporary_files(folder.path()) - at_rest)), "{query}");
            server.require("COMMIT").unwrap();
            assert_eq!(temporary_files(folder.path()), at_rest, "{query}");
        }
    });
}
