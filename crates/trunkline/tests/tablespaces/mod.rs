//! Tablespaces, which need folders that a script cannot make.

use std::fs;
use std::path::{Path, PathBuf};

use trunkline::{Auth, Config, Server};

use crate::protocol::peer::{Peer, query};

struct Site {
    root: tempfile::TempDir,
    location: PathBuf,
}

impl Site {
    fn new() -> Site {
        let root = tempfile::tempdir().unwrap();
        let location = root.path().join("fast");
        fs::create_dir(&location).unwrap();
        Site { root, location }
    }

    fn start(&self) -> trunkline::Result<Server> {
        Server::start(
            Config::new(self.root.path().join("data"))
                .auth(Auth::Trust)
                .set("port", "0")
                .set("unix_socket_directories", ""),
        )
    }

    fn create(&self) -> String {
        format!("CREATE TABLESPACE fast LOCATION '{}'", self.location.display())
    }
}

#[track_caller]
fn run(db: &mut Peer, steps: &[(&str, &str)]) {
    for (sql, answer) in steps {
        db.expect(&[&query(sql)], answer);
    }
}

/// Every file below a folder, with its bytes.
fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let below =
        |path: PathBuf| if path.is_dir() { files(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] };
    paths.into_iter().flat_map(below).collect()
}

const RESIDENTS: &str =
    "SELECT relname FROM pg_class, pg_tablespace s WHERE s.oid = reltablespace AND spcname = 'fast' ORDER BY 1";

#[test]
fn relations_move_in_and_out_with_their_transactions() {
    let site = Site::new();
    let server = site.start().unwrap();
    let [mut db, mut old] = [server.port(); 2].map(Peer::log_in);
    let located =
        format!("SELECT spcname FROM pg_tablespace WHERE pg_tablespace_location(oid) = '{}'", site.location.display());
    run(
        &mut db,
        &[
            ("CREATE TABLESPACE fast LOCATION 'relative'", "E42P17 ZI"),
            ("CREATE TABLESPACE pg_fast LOCATION '/'", "E42939 ZI"),
            (&site.create().replace("fast'", "absent'"), "E58P01 ZI"),
            (&format!("{}; SELECT", site.create()), "E25001 ZI"),
            ("SET default_tablespace = fast", "E22023 ZI"),
            (&site.create(), "C ZI"),
            (&site.create(), "E42710 ZI"),
            (&site.create().replace(" fast ", " twin "), "E55006 ZI"),
            (&located, "T Dfast C ZI"),
            ("CREATE TABLE t (id int PRIMARY KEY USING INDEX TABLESPACE fast, pad text)", "C ZI"),
            (
                "INSERT INTO t SELECT n, repeat('x', n) FROM generate_series(1, 3000) n; DELETE FROM t WHERE id < 7",
                "C C ZI",
            ),
            ("BEGIN; ALTER TABLE t SET TABLESPACE fast; ROLLBACK", "C C C ZI"),
            (RESIDENTS, "T Dt_pkey C ZI"),
        ],
    );
    run(&mut old, &[("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", "C T D1 C ZT")]);
    run(
        &mut db,
        &[
            ("ALTER TABLE t SET TABLESPACE fast; ALTER INDEX t_pkey SET TABLESPACE pg_default", "C C ZI"),
            ("SET LOCAL default_tablespace = fast; CREATE TABLE u (id int UNIQUE)", "C C ZI"),
            ("DROP TABLESPACE fast", "E55000 ZI"),
            ("DROP TABLESPACE pg_default", "E42501 ZI"),
        ],
    );
    run(&mut old, &[("SELECT count(*) FROM t WHERE id = 7", "T D1 C ZT")]);
    server.stop().unwrap();
    assert_eq!(files(&site.location).len(), 3);

    let server = site.start().unwrap();
    run(
        &mut Peer::log_in(server.port()),
        &[
            (RESIDENTS, "T Dt Du Du_id_key C ZI"),
            ("DROP TABLE u; ALTER TABLE t SET TABLESPACE pg_default", "C C ZI"),
            ("DROP TABLESPACE fast", "C ZI"),
            ("DROP TABLESPACE IF EXISTS fast", "N00000 C ZI"),
            (
                "SELECT count(*) FROM t WHERE length(pad) = id; SELECT length(pad) FROM t WHERE id = 2999",
                "T D2994 C T D2999 C ZI",
            ),
        ],
    );
    assert_eq!(site.location.read_dir().unwrap().count(), 0);
}

#[test]
fn a_drop_waits_for_whoever_is_moving_in() {
    let site = Site::new();
    let server = site.start().unwrap();
    let [mut db, mut dropper] = [server.port(); 2].map(Peer::log_in);
    run(&mut db, &[(&site.create(), "C ZI"), ("BEGIN; CREATE TABLE t () TABLESPACE fast", "C C ZT")]);
    run(
        &mut dropper,
        &[("SET lock_timeout = 10", "C ZI"), ("DROP TABLESPACE fast", "E55P03 ZI"), ("RESET ALL", "C ZI")],
    );
    dropper.send(&[&query("DROP TABLESPACE fast")]);
    run(&mut db, &[("ROLLBACK", "C ZI")]);
    dropper.expect(&[], "C ZI");
    run(&mut db, &[("CREATE TABLE t () TABLESPACE fast", "E42704 ZI")]);
}

#[test]
fn a_missing_folder_stops_the_start_and_changes_nothing() {
    let site = Site::new();
    let server = site.start().unwrap();
    let fill = "CREATE TABLE t (n int) TABLESPACE fast; INSERT INTO t VALUES (7)";
    run(&mut Peer::log_in(server.port()), &[(&site.create(), "C ZI"), (fill, "C C ZI")]);
    server.stop().unwrap();

    let elsewhere = site.root.path().join("unmounted");
    fs::rename(&site.location, &elsewhere).unwrap();
    let before = files(site.root.path());
    let error = site.start().err().unwrap();
    assert!(error.message.contains(site.location.to_str().unwrap()), "{error}");
    assert!(before == files(site.root.path()));

    fs::rename(&elsewhere, &site.location).unwrap();
    let server = site.start().unwrap();
    run(&mut Peer::log_in(server.port()), &[("TABLE t", "T D7 C ZI")]);
}

#[test]
fn a_tablespace_that_the_catalog_never_got_is_cleared_at_the_start() {
    let site = Site::new();
    let engine = storage::Engine::open(&site.root.path().join("data"), storage::Config::default()).unwrap();
    engine.add_tablespace(base::Oid(16384), &site.location).unwrap();
    engine.close().unwrap();

    let server = site.start().unwrap();
    assert_eq!(site.location.read_dir().unwrap().count(), 0);
    run(&mut Peer::log_in(server.port()), &[(&site.create(), "C ZI")]);
}
