//! Every release opens what every earlier one stored.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::program::{self, Running};
use crate::protocol::peer::{Peer, query};

fn run(program: &str, arguments: &[&str], folder: &Path) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_folders_of_format_1_open_whole() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    run("tar", &["xzf", &format!("{kept}/folders.tar.gz")], scratch.path());
    trunkline(&["restore", "--from", "backup", "-D", "restored"]);
    // That release showed an implicit cast where PostgreSQL does not.
    let recorded = fs::read_to_string(format!("{kept}/answers")).unwrap().replace("FROM (title)::text", "FROM title");
    for folder in ["stopped", "killed", "restored"] {
        let answers = trunkline(&["sql", "-D", folder, "--plain", "-f", &format!("{kept}/questions.sql")]);
        assert_eq!(answers, recorded, "{folder}");
        let last = trunkline(&[
            "sql",
            "-D",
            folder,
            "--plain",
            "-c",
            "COMMIT PREPARED 'undecided'",
            "-c",
            "SELECT max(n) FROM many",
        ]);
        assert_eq!(last, "3000\n");
        trunkline(&["check", folder]);
    }
}

/// The simulation cuts the same upgrade off at many points.
#[test]
fn the_upgrade_mends_what_format_1_spoiled_and_names_the_duplicates() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/spoiled.tar.gz")], scratch.path());
    let log = scratch.path().join("log");
    let mut serve = program::serve(&scratch.path().join("spoiled"), &["-p", "0", "--auth", "trust"]);
    let server = Running::spawn(serve.stderr(fs::File::create(&log).unwrap()));
    let log = fs::read_to_string(log).unwrap();
    for line in [
        r#"rebuilding index "public.lost_pkey" in database "postgres" (1 of 10)"#,
        "the rows with ctid (0,7) and (0,301) conflict. Key (name)=(Name 7) is duplicated.",
        r#"index "public.doubled_pkey" in database "postgres" has 2 conflicts"#,
        "1 indexes must wait for prepared transactions",
    ] {
        assert!(log.contains(line), "{line} is not in {log}");
    }
    let mut db = Peer::log_in(server.port);
    for (sql, expected) in [
        ("SET enable_seqscan = off; SELECT count(*) FROM lost WHERE name = 'Name 5'", "C T D1 C ZI"),
        ("SELECT count(*) FROM held WHERE name = 'Name 5'", "T D1 C ZI"),
        ("DELETE FROM stuck WHERE code(n) = 3 RETURNING n", "T D1 C ZI"),
        ("SELECT count(*) FROM doubled WHERE name = 'Name 7'", "T D2 C ZI"),
        ("INSERT INTO doubled VALUES ('Name 9')", "E23505 ZI"),
        ("REINDEX INDEX doubled_pkey", "E23505 ZI"),
        ("DELETE FROM doubled WHERE copy = 2; REINDEX INDEX doubled_pkey", "C C ZI"),
        // The row that stays keeps its children.
        ("SELECT count(*) FROM child", "T D1 C ZI"),
        // No key can be judged while a prepared writer holds up the rebuild. A prepared reader holds up nothing.
        ("INSERT INTO held VALUES ('Name 5')", "E55000 ZI"),
        ("DELETE FROM held WHERE name = 'Name 6'", "C ZI"),
        ("INSERT INTO lost VALUES ('Name 5')", "E23505 ZI"),
        ("COMMIT PREPARED 'undecided'", "C ZI"),
        // Under its own collation, this key is longer than format 1 could store.
        ("INSERT INTO wide SELECT name FROM long", "E23505 ZI"),
        // Stored texts keep their types.
        ("REFRESH MATERIALIZED VIEW moments; SELECT count(*) FROM moments WHERE at = '2020-06-01'", "C T D1 C ZI"),
        ("INSERT INTO spans VALUES ('2020-06-01', '2020-01-02'); SELECT count(*) FROM spans_2020", "C T D2 C ZI"),
        ("SELECT count(*) FROM spans WHERE nullif(day, at) = '2020-06-01'", "T D2 C ZI"),
    ] {
        db.expect(&[&query(sql)], expected);
    }
    drop(server);
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    let invalid = "SELECT count(*) FROM pg_index WHERE NOT indisvalid";
    assert_eq!(trunkline(&["sql", "-D", "spoiled", "--plain", "-c", invalid]), "0\n");
    trunkline(&["check", "spoiled"]);
}

#[test]
fn the_upgrade_rebuilds_the_indexes_whose_layout_has_changed() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/layouts.tar.gz")], scratch.path());
    let log = scratch.path().join("log");
    let mut serve = program::serve(&scratch.path().join("layouts"), &["-p", "0", "--auth", "trust"]);
    let server = Running::spawn(serve.stderr(fs::File::create(&log).unwrap()));
    let log = fs::read_to_string(log).unwrap();
    let is_rebuilt = |name: &&str| log.contains(&format!(r#"rebuilding index "public.{name}""#));
    assert!(["hashes", "ranges", "covering", "long"].iter().all(is_rebuilt), "{log}");
    assert!(!["t_pkey", "short"].iter().any(is_rebuilt), "{log}");
    assert!(log.contains(r#"could not rebuild index "public.failing_key""#), "{log}");
    let mut db = Peer::log_in(server.port);
    for (sql, expected) in [
        ("SET enable_seqscan = off; SELECT id FROM t WHERE n = 7", "C T D7 C ZI"),
        ("SELECT id FROM t WHERE blob = (repeat('m', 2000) || 8)::bytea", "T D8 C ZI"),
        ("DELETE FROM t WHERE id > 40; DROP INDEX short; SELECT n FROM t WHERE price = 2.25", "C C T D9 C ZI"),
        ("INSERT INTO t (id, n, price) VALUES (0, 0, 1)", "E23505 ZI"),
        // A row that keeps its index from being built can be deleted.
        ("INSERT INTO failing VALUES (1)", "E55000 ZI"),
        ("DELETE FROM failing; REINDEX TABLE failing; INSERT INTO failing VALUES (1)", "C C C ZI"),
    ] {
        db.expect(&[&query(sql)], expected);
    }
    drop(server);
    run(env!("CARGO_BIN_EXE_trunkline"), &["check", "layouts"], scratch.path());
}

#[test]
fn the_virtual_columns_of_format_1_keep_their_values_and_their_indexes() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/virtual.tar.gz")], scratch.path());
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    let answer = |change: &str, value: &str| {
        let read = format!("SELECT string_agg(({value})::text, ' ' ORDER BY a) FROM t");
        trunkline(&["sql", "-D", "virtual", "--plain", "-c", change, "-c", &read]).trim().to_owned()
    };
    let change = "UPDATE t SET a = 4 WHERE a = 1; INSERT INTO heir VALUES (5)";
    assert_eq!(answer(change, "plain, keyed"), "(3,20) (4,30) (5,40) (6,50)");
    assert_eq!(answer("INSERT INTO t VALUES (4) ON CONFLICT (keyed) DO NOTHING", "a"), "2 3 4 5");
    // The owner's function does not run for whoever reads the table.
    assert_eq!(answer("SET ROLE reader", "own"), "postgres2 postgres3 postgres4 postgres5");
    assert_eq!(answer("ALTER TABLE t ALTER plain TYPE text; UPDATE t SET a = a", "plain"), "3 4 5 6");
    assert_eq!(answer("ALTER TABLE t ALTER keyed SET EXPRESSION AS (-a)", "keyed"), "-2 -3 -4 -5");
    trunkline(&["check", "virtual"]);
    assert_eq!(
        answer("ALTER TABLE t DROP CONSTRAINT t_keyed_key; INSERT INTO t VALUES (6)", "keyed"),
        "-2 -3 -4 -5 -6"
    );
}

#[test]
fn the_upgrade_computes_generated_stems_again_and_names_the_others() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/stems.tar.gz")], scratch.path());
    let log = scratch.path().join("log");
    for is_first_start in [true, false] {
        let mut serve = program::serve(&scratch.path().join("stems"), &["-p", "0", "--auth", "trust"]);
        let server = Running::spawn(serve.stderr(fs::File::create(&log).unwrap()));
        let warning = r#"has stems of another release in ["by_hand"]"#;
        assert_eq!(fs::read_to_string(&log).unwrap().contains(warning), is_first_start);
        let violation = r#"check constraint "checked_words_check" of relation "checked" is violated"#;
        assert!(fs::read_to_string(&log).unwrap().contains(violation));
        let search = "SELECT strip(signed) FROM posts WHERE words @@ to_tsquery('german', 'Lehrerin')";
        let mut db = Peer::log_in(server.port);
        // The function ran for the table's owner, and not for a superuser.
        db.expect(&[&query(search)], "T D'author' C ZI");
        db.expect(&[&query("SELECT words FROM tags")], "T D{lehr} C ZI");
        db.expect(&[&query("CHECKPOINT")], "C ZI");
    }
    run(env!("CARGO_BIN_EXE_trunkline"), &["check", "stems"], scratch.path());
}

#[test]
fn stored_sql_keeps_the_collations_of_format_1() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/collations.tar.gz")], scratch.path());
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    let sql = |text: &str| trunkline(&["sql", "-D", "collations", "--plain", "-c", text]);
    // What that release answered.
    let answers = "2\ta\ta\té\té\t2\t1\tB\t1\t2\t1\t2\t0\n";
    assert_eq!(sql("TABLE kept"), answers);
    sql("DO $$BEGIN EXECUTE 'CREATE VIEW restored AS ' || pg_get_viewdef('kept'); END$$");
    assert_eq!(sql("TABLE restored"), answers);

    // New SQL has the new rules, and no index of the old meaning serves it.
    let indexed = |question: &str| sql(&format!("SET enable_seqscan = off; SELECT count(*) FROM {question}"));
    assert_eq!(indexed("loose WHERE t::plain = 'a'"), "2\n");
    assert_eq!(indexed("mixed WHERE lower(n) = 'É'"), "1\n");
    assert_eq!(indexed("mixed WHERE t > n COLLATE \"C\""), "1\n");
    sql(
        "INSERT INTO mixed VALUES ('C', 'b'); REINDEX TABLE mixed; DELETE FROM loose; INSERT INTO loose VALUES ('a'), ('A')",
    );
    sql("CREATE ROLE reader; GRANT SELECT ON mixed TO reader; ALTER TABLE mixed ENABLE ROW LEVEL SECURITY");
    assert_eq!(sql("INSERT INTO mixed VALUES ('reader', 'a'); SET ROLE reader; SELECT t FROM mixed"), "reader\n");
    trunkline(&["check", "collations"]);
}

#[test]
fn the_upgrade_moves_rows_to_the_hash_partitions_that_postgresql_chooses() {
    let (kept, scratch) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"), tempfile::tempdir().unwrap());
    run("tar", &["xzf", &format!("{kept}/hashes.tar.gz")], scratch.path());
    let log = scratch.path().join("log");
    for is_first_start in [true, false] {
        let mut serve = program::serve(&scratch.path().join("hashes"), &["-p", "0", "--auth", "trust"]);
        let server = Running::spawn(serve.stderr(fs::File::create(&log).unwrap()));
        let log = fs::read_to_string(&log).unwrap();
        let mentions = |verb, table| log.lines().any(|line| line.contains(verb) && line.contains(table));
        assert_eq!(mentions("moving the rows", "hosts"), is_first_start, "{log}");
        assert!(mentions("could not move", "docs") && !mentions("could not move", "hosts"), "{log}");

        let mut db = Peer::log_in(server.port);
        let mut expect = |sql, answer: &str| db.expect(&[&query(sql)], &format!("T D{answer} C ZI"));
        let places = "SELECT string_agg(substr(tableoid::regclass::text, 6), '-' ORDER BY n) FROM hosts";
        expect(places, "0-0-13-13-0-13-0-11-0-0");
        expect("SELECT count(*) FROM visits JOIN hosts USING (ip) WHERE twice = 2 * n AND next = n + 1", "10");
        // Each search prunes, by the new hash or by the old.
        expect("SELECT count((SELECT n FROM hosts WHERE ip = v.ip)) FROM visits v", "10");
        expect("SELECT count((SELECT body FROM docs WHERE body = to_jsonb(g))) FROM generate_series(1, 20) g", "20");
        // What was set aside for the move is back.
        expect("SELECT count(*) FROM pg_trigger WHERE tgname = 'guard' AND tgenabled = 'A'", "5");
        expect("SELECT count(*) FROM pg_constraint WHERE contype = 'c' AND NOT convalidated", "5");
        expect("SELECT count(*) FROM pg_attribute WHERE attname = 'twice' AND attgenerated = 's'", "5");
        expect("SELECT relforcerowsecurity FROM pg_class WHERE relname = 'hosts'", "t");
        db.expect(&[&query("CHECKPOINT")], "C ZI");
    }
    run(env!("CARGO_BIN_EXE_trunkline"), &["check", "hashes"], scratch.path());
}

#[test]
fn a_database_keeps_its_locale_and_its_order() {
    let scratch = tempfile::tempdir().unwrap();
    drop(Running::spawn(&mut program::serve(&scratch.path().join("data"), &["-p", "0", "--locale", "en_US.UTF-8"])));
    let trunkline = |arguments: &[&str]| run(env!("CARGO_BIN_EXE_trunkline"), arguments, scratch.path());
    let sql = |text| trunkline(&["sql", "-D", "data", "--plain", "-c", text]);
    sql("CREATE TABLE t (w text PRIMARY KEY); INSERT INTO t SELECT unnest('{b,a c,Ab,_a,ab,$a,a b,A,é}'::text[])");
    // This is glibc's order, and its case.
    let answer = sql("SET enable_seqscan = off; SELECT string_agg(w, '|'), upper('éß') FROM (TABLE t ORDER BY w)");
    assert_eq!(answer, "$a|_a|A|a b|ab|Ab|a c|b|é\tÉß\n");
    let shown = sql("SELECT DISTINCT datlocprovider, datcollate, datctype, datlocale IS NULL FROM pg_database");
    assert_eq!(shown, "c\ten_US.UTF-8\ten_US.UTF-8\tt\n");
    trunkline(&["check", "data"]);
}
