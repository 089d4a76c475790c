//! `trunkline check`, and what the server makes of the same damage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::Running;
use crate::protocol::peer::{Peer, query};

/// Trees are numbered as they are created, after the catalog's.
const PETS: &str = "trees/2";
const PETS_NAME: &str = "trees/3";
const TOYS: &str = "trees/4";

fn run(server: &Running, sql: &str, expected: &str) {
    Peer::log_in(server.port).expect(&[&query(sql)], expected);
}

fn stopped_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let server = Running::start(folder.path(), "trust");
    for sql in [
        "CREATE TABLE pets (name text, story text)",
        "CREATE UNIQUE INDEX pets_name ON pets (name)",
        "CREATE TABLE toys (n int)",
        "INSERT INTO pets SELECT 'pet ' || n, repeat(n::text, n * n * 100) FROM generate_series(1, 100) n",
        "INSERT INTO pets VALUES (NULL), (NULL)",
        "INSERT INTO toys VALUES (1)",
    ] {
        run(&server, sql, "C ZI");
    }
    server.stop(Signal::INT);
    folder
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let of =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() };
    fs::read_dir(folder).unwrap().flat_map(|entry| of(entry.unwrap().path())).collect()
}

/// Each line of the output must hold its fragment, and the folder must not change.
#[track_caller]
fn expect_check(folder: &Path, status: i32, fragments: &[&str]) {
    let before = contents(folder);
    let output = Command::new(env!("CARGO_BIN_EXE_trunkline")).arg("check").arg(folder).output().unwrap();
    let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    let text = text.replace(&format!("{}/", folder.display()), "");
    assert_eq!((output.status.code(), text.lines().count()), (Some(status), fragments.len()), "{text}");
    assert!(text.lines().zip(fragments).all(|(line, fragment)| line.contains(fragment)), "{text}");
    assert!(contents(folder) == before, "the folder was changed");
}

pub fn flip_byte(file: &Path, offset: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[offset] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_sound_folder_passes_even_after_a_crash() {
    let folder = stopped_folder();
    expect_check(folder.path(), 0, &["checked 4 tables and indexes: 0 damaged"]);
    let server = Running::start(folder.path(), "trust");
    let mut open = Peer::log_in(server.port);
    open.expect(&[&query("BEGIN; UPDATE pets SET name = name || '!'")], "C C ZT");
    run(&server, "CREATE TABLE more (n int PRIMARY KEY); DELETE FROM toys", "C C ZI");
    let refusal = trunkline::check(folder.path(), &mut |_| ()).unwrap_err();
    assert!(refusal.message.contains("is in use"));
    drop(server);
    expect_check(folder.path(), 0, &["1 open transactions", "checked 6 tables and indexes: 0 damaged"]);
    expect_check(tempfile::tempdir().unwrap().path(), 1, &["is not a Trunkline data folder"]);
}

#[test]
fn each_damaged_object_is_named() {
    let folder = stopped_folder();
    flip_byte(&folder.path().join(PETS), 3 * 8192 + 100);
    fs::remove_file(folder.path().join(TOYS)).unwrap();
    let pets = r#"table "public.pets" in database "postgres": could not verify page 3 of file "trees/2""#;
    let toys = r#"table "public.toys" in database "postgres": could not open file "trees/4""#;
    expect_check(folder.path(), 1, &[pets, toys, "2 damaged"]);
    flip_byte(&folder.path().join("trees/1"), 8192 + 100);
    expect_check(folder.path(), 1, &["the catalog: ", "tree 2: ", "tree 4: ", "3 damaged"]);
}

#[test]
fn an_index_that_missed_a_change_is_found() {
    for (change, complaint) in [
        ("INSERT INTO pets VALUES ('new')", "the entry for row 103 is missing"),
        ("DELETE FROM pets WHERE name = 'pet 7'", "the entry for row 7 has no row in the table"),
        ("UPDATE pets SET name = 'x' WHERE name = 'pet 7'", "the entry for row 7 has another key than the row"),
    ] {
        let folder = stopped_folder();
        let stale = fs::read(folder.path().join(PETS_NAME)).unwrap();
        let server = Running::start(folder.path(), "trust");
        run(&server, change, "C ZI");
        server.stop(Signal::INT);
        fs::write(folder.path().join(PETS_NAME), stale).unwrap();
        let line =
            format!(r#"index "public.pets_name" in database "postgres": file "trees/3" is damaged: {complaint}"#);
        expect_check(folder.path(), 1, &[&line, "1 damaged"]);
    }
}

#[test]
fn expression_keys_and_predicates_are_computed_offline_and_live() {
    const INDEX: &str = "trees/5";
    let has_other_key = "the entry for row 7 has another key than the row";
    for (definition, complaint) in [
        ("pets (upper(name))", has_other_key),
        ("pets (shout(name))", has_other_key),
        ("pets (length(story)) WHERE name LIKE 'pet%'", has_other_key),
        ("pets (length(story)) WHERE name = 'x'", "the entry for row 7 is missing"),
    ] {
        let folder = stopped_folder();
        let server = Running::start(folder.path(), "trust");
        let shout =
            "CREATE FUNCTION shout(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN upper($1); END'";
        run(&server, &format!("CREATE EXTENSION amcheck; {shout}; CREATE INDEX computed ON {definition}"), "C C C ZI");
        server.stop(Signal::INT);
        let stale = fs::read(folder.path().join(INDEX)).unwrap();
        let server = Running::start(folder.path(), "trust");
        run(&server, "UPDATE pets SET name = 'x' WHERE name = 'pet 7'", "C ZI");
        run(&server, "SELECT bt_index_check('computed')", "T D C ZI");
        server.stop(Signal::INT);
        fs::write(folder.path().join(INDEX), stale).unwrap();
        expect_check(folder.path(), 1, &[complaint, "1 damaged"]);
        run(&Running::start(folder.path(), "trust"), "SELECT bt_index_check('computed')", "T EXX001 ZI");
    }
}

#[test]
fn a_damaged_page_fails_only_the_statement_that_reads_it() {
    let folder = stopped_folder();
    flip_byte(&folder.path().join(PETS), 3 * 8192 + 100);
    let server = Running::start(folder.path(), "trust");
    let mut db = Peer::log_in(server.port);
    db.expect(&[&query("UPDATE pets SET story = story || ''")], "EXX001 ZI");
    db.expect(&[&query("UPDATE toys SET n = 2 RETURNING n")], "T D2 C ZI");
    server.stop(Signal::INT);
}
