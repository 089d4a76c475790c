//! ALTER of a text search configuration, beside other sessions and other roles.

use crate::protocol::peer::{Peer, query};
use crate::protocol::with_server;

const STOP_STEMMING: &str = "ALTER TEXT SEARCH CONFIGURATION mine ALTER MAPPING FOR asciiword WITH simple";

#[track_caller]
fn run(db: &mut Peer, statements: &[&str]) {
    for statement in statements {
        db.expect(&[&query(statement)], "C");
        db.receive();
    }
}

#[test]
fn a_cursor_keeps_the_definition_that_it_began_with() {
    with_server(&[], |port| {
        let (mut reader, mut other) = (Peer::log_in(port), Peer::log_in(port));
        run(
            &mut reader,
            &[
                "CREATE TEXT SEARCH CONFIGURATION mine (COPY = english)",
                "CREATE TABLE notes AS SELECT 'cats' AS body FROM generate_series(1, 3)",
                "BEGIN",
                "DECLARE found CURSOR FOR SELECT body FROM notes WHERE to_tsvector('mine', body) @@ to_tsquery('mine', 'cats')",
                "MOVE 1 FROM found",
            ],
        );
        run(&mut other, &[STOP_STEMMING]);
        reader.expect(&[&query("SELECT to_tsvector('mine', 'cats')")], "T D'cats':1 C ZT");
        reader.expect(&[&query("FETCH ALL FROM found")], "T Dcats Dcats C ZT");
    });
}

#[test]
fn a_role_holds_up_only_the_rows_that_use_its_configuration() {
    with_server(&[], |port| {
        let (mut owner, mut stranger) = (Peer::log_in(port), Peer::log_in(port));
        run(
            &mut owner,
            &[
                "CREATE ROLE stranger",
                "GRANT CREATE ON SCHEMA public TO stranger",
                "CREATE TEXT SEARCH CONFIGURATION gone (COPY = english)",
                "CREATE FUNCTION words(text) RETURNS tsvector IMMUTABLE LANGUAGE sql AS $$SELECT to_tsvector('english', $1)$$",
                "CREATE TABLE notes (language regconfig, body text)",
                "CREATE INDEX ON notes USING gin (words(body))",
                "CREATE INDEX ON notes USING gin (to_tsvector(language, body))",
                "INSERT INTO notes VALUES ('gone', 'cats')",
                "DROP TEXT SEARCH CONFIGURATION gone",
                "SET lock_timeout = 200",
            ],
        );
        stranger.expect(&[&query("SET ROLE stranger")], "C Soff ZI");
        run(&mut stranger, &["CREATE TEXT SEARCH CONFIGURATION mine (COPY = english)", "BEGIN", STOP_STEMMING]);
        run(&mut owner, &["INSERT INTO notes VALUES ('english', 'cats')", "DELETE FROM notes", "TRUNCATE notes"]);

        // A key cannot be made under a definition that is being altered, and one that has been made stays true.
        let naming_it = "INSERT INTO notes VALUES ('mine', 'cats')";
        owner.expect(&[&query(naming_it)], "E55P03 ZI");
        run(&mut stranger, &["ROLLBACK"]);
        run(&mut owner, &[naming_it]);
        stranger.expect(&[&query(STOP_STEMMING)], "E42501 ZI");
    });
}
