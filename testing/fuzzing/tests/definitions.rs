//! Dropped types, collations, functions and record shapes give their memory back, and nothing that is in use goes with them.
//!
//! Definitions are shared by the whole process, so this test has one to itself.

use sqltest::Connection;
use trunkline::{Auth, Config, Server};

/// A few epochs' worth. Each kind of work below makes more than this.
const KEPT_BYTES: usize = 8 << 20;
const ROUNDS: usize = 600;

const LASTING: &str = "
    CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE span AS RANGE (subtype = mood);
    CREATE DOMAIN tag AS text COLLATE nocase CHECK (VALUE <> '');
    CREATE TABLE notes (id int PRIMARY KEY, tags tag[], moods span, parent int REFERENCES notes);
    INSERT INTO notes VALUES (1, '{Rust}', '[sad,glad]', 1);
    ALTER TABLE notes ADD more text[] COLLATE \"sv-x-icu\" DEFAULT ARRAY['a' COLLATE \"de-x-icu\"];
    CREATE FUNCTION wrap(m mood, OUT a mood, OUT b notes) LANGUAGE plpgsql AS $$BEGIN a := m; SELECT * INTO b FROM notes; END$$;
    PREPARE reading (mood) AS SELECT wrap($1), ROW($1, tags), tags && '{RUST}', moods * span($1, NULL), more < '{B}' FROM notes";

#[test]
fn dropped_definitions_are_freed() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::new(folder.path()).auth(Auth::Trust).set("port", "0").set("unix_socket_directories", "");
    let server = Server::start(config.set("synchronous_commit", "off")).unwrap();
    let [mut churner, mut idler, mut holder] =
        [(); 3].map(|()| Connection::open(&server.url().parse().unwrap()).unwrap());
    idler.require(LASTING).unwrap();
    let read = |session: &mut Connection| session.query("EXECUTE reading ('glad')").unwrap();
    let expected = read(&mut idler);

    // A question mark stands for the round, so that no two definitions are equal.
    let list =
        |count, item: &str| Vec::from_iter((0..count).map(|n| item.replace('#', &format!("{n:050}")))).join(", ");
    let (columns, long) = (list(99, "c# int"), "-private".repeat(2000));
    let shapes = format!("SELECT to_json(s) FROM (SELECT {}) s", list(99, "1 AS c?_#"));
    let kinds = [
        format!("CREATE TEMP TABLE t ({columns}); SELECT t FROM t; DROP TABLE t"),
        format!("CREATE TYPE e AS ENUM ({}); SELECT enum_range(NULL::e); DROP TYPE e", list(99, "'#'")),
        format!(
            "CREATE TYPE c AS ({columns}); CREATE DOMAIN d AS c[]; CREATE TYPE r AS RANGE (subtype = d); SELECT r(NULL, NULL); DROP TYPE c CASCADE"
        ),
        format!("CREATE FUNCTION f({}) RETURNS int RETURN 1; SELECT f(); DROP FUNCTION f", list(99, "p# int = 0")),
        format!(
            "CREATE COLLATION k (provider = icu, locale = 'en-x{long}'); SELECT 'a' < 'b' COLLATE k; DROP COLLATION k"
        ),
        shapes.clone(),
    ];
    for work in kinds {
        for round in 0..ROUNDS {
            churner.require(&work.replace('?', &round.to_string())).unwrap();
        }
        let bytes = types::interned_bytes();
        assert!(bytes < KEPT_BYTES, "{bytes} bytes are left after: {}", &work[..40]);
        assert_eq!(read(&mut idler), expected);
    }

    // A held cursor keeps its rows' types, though they are dropped, and nothing else. The last rows have been spilled.
    let held = "CREATE TYPE gone AS ENUM ('kept'); SET work_mem = '64kB';
        DECLARE held CURSOR WITH HOLD FOR SELECT 'kept'::gone, ROW(ARRAY['kept'::gone], ROW(n)) FROM generate_series(1, 9000) n";
    holder.require(held).unwrap();
    churner.require("DROP TYPE gone").unwrap();
    for round in 0..ROUNDS {
        churner.require(&shapes.replace('?', &round.to_string())).unwrap();
    }
    assert!(types::interned_bytes() < KEPT_BYTES);
    assert_eq!(holder.query("FETCH held").unwrap()[1], "kept | ({kept},\"(1)\")");
    assert_eq!(holder.query("FETCH LAST held").unwrap()[1], "kept | ({kept},\"(9000)\")");
    assert_eq!(read(&mut idler), expected);
}
