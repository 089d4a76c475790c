//! The protocol, message by message.

pub mod peer;

use peer::{COPY_DONE, FLUSH, Peer, SYNC, bind, execute, message, packet, parse, query, startup, statement};
use trunkline::{Config, Server};

pub fn with_server(settings: &[(&str, &str)], test: impl FnOnce(u16)) {
    let config = settings
        .iter()
        .fold(Config::temporary().set("work_mem", "4MB"), |config, &(name, value)| config.set(name, value));
    let server = Server::start(config).unwrap();
    test(server.port());
    server.stop().unwrap();
}

/// Ends with a query, which any message too many would precede.
fn with_peer(test: impl FnOnce(&mut Peer)) {
    with_server(&[], |port| {
        let mut peer = Peer::log_in(port);
        test(&mut peer);
        peer.expect(&[&query("SELECT 0")], "T D0 C ZI");
    });
}

fn holds(body: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(body).contains(text)
}

#[test]
fn each_query_and_each_sync_gets_one_ready() {
    with_peer(|db| {
        db.expect(&[&query("SELECT 1; SELECT 2")], "T D1 C T D2 C ZI");
        db.expect(&[&query(" ; ")], "I ZI");
        db.expect(&[&query("SELECT 1; TABLE absent; SELECT 3")], "T D1 C E42P01 ZI");
        db.expect(&[&parse("", "SELECT $1::int"), &message(b'D', "S\0"), FLUSH], "1 t T");
        db.expect(
            &[&bind("", "", &["7"]), &message(b'D', "P\0"), &execute("", 0), &message(b'C', "S\0")],
            "2 T D7 C 3",
        );
        db.expect(&[SYNC, SYNC, &statement(""), SYNC], "ZI ZI 1 2 I ZI");
    });
}

#[test]
fn an_error_skips_to_sync_and_undoes_the_pipeline() {
    with_peer(|db| {
        db.expect(&[&query("CREATE TABLE t (n int)")], "C ZI");
        db.expect(&[&statement("INSERT INTO t VALUES (1)"), &execute("absent", 0)], "1 2 C E34000");
        db.expect(
            &[&query("SELECT 1"), &statement("SELECT 2"), SYNC, &query("SELECT count(*) FROM t")],
            "ZI T D0 C ZI",
        );
        db.expect(&[&statement("BEGIN"), SYNC, &statement("TABLE absent"), SYNC], "1 2 C ZT E42P01 ZE");
        db.expect(&[&statement("SELECT 1"), SYNC, &statement("COMMIT"), SYNC], "E25P02 ZE 1 2 C ZI");
    });
}

#[test]
fn positions_count_characters() {
    with_peer(|db| assert!(holds(&db.expect(&[&query("SELECT 'é', absent")], "E42703 ZI")[0], "\0P13\0")));
}

#[test]
fn portals_rest_between_fetches_and_end_with_their_transaction() {
    with_peer(|db| {
        db.expect(&[&query("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2), (3); BEGIN")], "C C C ZT");
        db.expect(&[&parse("s", "TABLE t"), &bind("a", "s", &[]), &bind("b", "s", &[]), SYNC], "1 2 2 ZT");
        db.expect(&[&query("DELETE FROM t; SAVEPOINT here"), &bind("c", "s", &[]), SYNC], "C C ZT 2 ZT");
        db.expect(
            &[&execute("a", 2), &execute("b", 1), &execute("a", 2), &execute("a", 2), SYNC],
            "D1 D2 s D1 s D3 C C ZT",
        );
        db.expect(&[&query("ROLLBACK TO here"), &execute("b", 1), &execute("c", 1), SYNC], "C ZT D2 s E34000 ZE");
        db.expect(&[&query("ROLLBACK"), &execute("b", 1), SYNC], "C ZI E34000 ZI");
    });
}

#[test]
fn a_prepared_statement_follows_ddl_unless_its_result_changes() {
    with_peer(|db| {
        let run = [bind("", "s", &[]), execute("", 0), SYNC.to_vec()].concat();
        let recreate =
            |ty| query(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (n {ty}); INSERT INTO t VALUES ('5')"));
        db.expect(&[&query("CREATE TABLE t (n int)"), &parse("s", "TABLE t"), &run], "C ZI 1 2 C ZI");
        db.expect(&[&recreate("int"), &run], "C C C ZI 2 D5 C ZI");
        assert!(holds(&db.expect(&[&recreate("text"), &run], "C C C ZI E0A000 ZI")[4], "RevalidateCachedQuery"));
        db.expect(&[&statement("TABLE t"), SYNC], "1 2 D5 C ZI");
    });
}

#[test]
fn a_table_may_be_altered_between_parse_and_bind_unless_the_client_has_seen_its_columns() {
    with_server(&[], |port| {
        let (mut db, mut other) = (Peer::log_in(port), Peer::log_in(port));
        let run = [bind("", "", &[]), execute("", 0), SYNC.to_vec()].concat();
        other.expect(&[&query("CREATE TABLE t AS SELECT 5 AS n")], "C ZI");
        db.expect(&[&parse("", "TABLE t"), FLUSH], "1");
        other.expect(&[&query("ALTER TABLE t ALTER n TYPE text USING n + 1")], "C ZI");
        db.expect(&[&run], "2 D6 C ZI");
        db.expect(&[&parse("", "TABLE t"), &message(b'D', "S\0"), FLUSH], "1 t T");
        other.expect(&[&query("ALTER TABLE t ADD m int")], "C ZI");
        db.expect(&[&run], "E0A000 ZI");
    });
}

#[test]
fn a_prepared_statement_reads_its_arguments_by_their_altered_types() {
    with_peer(|db| {
        let run = |mood| [bind("", "s", &[mood, "(3,4)"]), execute("", 0), SYNC.to_vec()].concat();
        let create = "CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, b int)";
        let alter =
            "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE z int";
        let prepare = parse("s", "SELECT $1::mood::text || ($2::pair).b");
        db.expect(&[&query(create), &prepare, &run("sad")], "C C ZI 1 2 Dsad4 C ZI");
        db.expect(&[&query(alter), &run("blue"), &run("sad")], "C C ZI 2 Dblue3 C ZI E22P02 ZI");
    });
}

#[test]
fn a_parse_locks_its_tables_even_if_the_session_has_seen_its_text() {
    with_peer(|db| {
        let locks = query("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass");
        db.expect(&[&query("CREATE TABLE t (n int)"), &statement("TABLE t"), SYNC], "C ZI 1 2 C ZI");
        db.expect(&[&query("BEGIN"), &parse("", "TABLE t"), SYNC, &locks], "C ZT 1 ZT T D1 C ZT");
        db.expect(&[&query("ROLLBACK")], "C ZI");
    });
}

#[test]
fn copy_ignores_sync_and_drops_the_rest_after_a_failure() {
    with_peer(|db| {
        let (copy, data) = (statement("COPY t FROM STDIN"), |text| message(b'd', text));
        db.expect(&[&query("CREATE TABLE t (n int)"), &copy, SYNC], "C ZI 1 2 G");
        db.expect(&[&data("1\n2"), FLUSH, SYNC, &data("\n"), COPY_DONE, SYNC], "C ZI");
        db.expect(&[&copy, SYNC, &data("3\n"), &message(b'f', "no\0"), SYNC], "1 2 G E57014 ZI");
        db.expect(&[&query("COPY t FROM STDIN"), &data("x\n"), &data("4\n"), COPY_DONE], "G E22P02 ZI");
        db.expect(&[&query("COPY t TO STDOUT")], "H d d c C ZI");
    });
}

#[test]
fn binary_copy_checks_domains() {
    with_peer(|db| {
        db.expect(
            &[&query("CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0); CREATE TABLE t (n positive)")],
            "C C ZI",
        );
        let mut copy = |field: &[i32], answer| {
            let mut data = b"PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0\0\x01".to_vec();
            data.extend(field.iter().flat_map(|word| word.to_be_bytes()));
            db.expect(&[&query("COPY t FROM STDIN (FORMAT binary)"), &message(b'd', data), COPY_DONE], answer);
        };
        copy(&[4, -7], "G E23514 ZI");
        copy(&[-1], "G E23502 ZI");
        copy(&[4, 7], "G C ZI");
        db.expect(&[&query("TABLE t")], "T D7 C ZI");
    });
}

#[test]
fn text_is_converted_to_and_from_the_clients_encoding() {
    with_peer(|db| {
        db.expect(&[&query("CREATE TABLE t (w text); SET client_encoding = latin1")], "C C SLATIN1 ZI");
        // The two bytes of this letter's UTF-8 are now two letters, and come back as they went.
        db.expect(&[&query("SELECT length('é')"), &query("SELECT 'é'")], "T D2 C ZI T Dé C ZI");
        assert!(holds(&db.expect(&[&query("SELECT 1 AS é")], "T D1 C ZI")[0], "é\0"));
        assert!(holds(&db.expect(&[&query("TABLE é")], "E42P01 ZI")[0], "\"é\""));
        db.expect(&[&query("SELECT chr(8364)")], "T E22P05 ZI");
        db.expect(&[&query("COPY t FROM STDIN"), &message(b'd', "é\n"), COPY_DONE], "G C ZI");
        db.expect(&[&query("SELECT length(w) FROM t")], "T D2 C ZI");
        assert_eq!(db.expect(&[&query("COPY t TO STDOUT")], "H d c C ZI")[1], "é\n".as_bytes());
    });
}

#[test]
fn text_within_binary_forms_is_converted() {
    // Each with what PostgreSQL sends under EUC_KR, where this letter is C3 A5. In an `hstore`, it gets the length wrong.
    let forms: [(&str, &str, &[u8]); 6] = [
        ("tsvector", "\\CC45:1", b"\0\0\0\x01\xc3\xa5\0\0\x01\0\x01"),
        ("tsquery", "!\\CC45", b"\0\0\0\x02\x02\x01\x01\0\0\xc3\xa5\0"),
        ("hstore", "\\CC45=>NULL", b"\0\0\0\x01\0\0\0\x02\xc3\xa5\xff\xff\xff\xff"),
        ("refcursor", "\\CC45", b"\xc3\xa5"),
        ("text[]", "{\\CC45}", b"\0\0\0\x01\0\0\0\0\0\0\0\x19\0\0\0\x01\0\0\0\x01\0\0\0\x02\xc3\xa5"),
        ("book", "(\\CC45)", b"\0\0\0\x01\0\0\0\x19\0\0\0\x02\xc3\xa5"),
    ];
    // With one parameter and one column, both binary.
    let bind = |bytes: &[u8]| {
        let len = (bytes.len() as u32).to_be_bytes();
        message(b'B', [b"\0\0\0\x01\0\x01\0\x01", &len[..], bytes, b"\0\x01\0\x01"].concat())
    };
    with_peer(|db| {
        let setup = "CREATE EXTENSION hstore; CREATE TYPE book AS (title text); SET client_encoding = euc_kr";
        db.expect(&[&query(setup)], "C C C SEUC_KR ZI");
        for (ty, text, bytes) in forms {
            let echo = parse("", &format!("SELECT $1::{ty} WHERE $1::{ty}::text = U&'{text}'::{ty}::text"));
            db.expect(&[&echo, &bind(bytes), &execute("", 0), SYNC], "1 2");
            assert_eq!(&db.receive().1[6..], bytes, "{ty}");
            db.expect(&[], "C ZI");
        }
        db.expect(&[&parse("", "SELECT $1::xml"), &bind(b"\xc3\xa5"), SYNC], "1 E0A000 ZI");
        db.expect(&[&parse("", "SELECT $1::tsvector"), &bind(b"\0\0\0\x01\xc3"), SYNC], "1 E22P03 ZI");
    });
}

#[test]
fn a_backslash_escapes_no_quote_where_a_character_can_end_like_one() {
    with_peer(|db| {
        let escaped = r"SELECT E'\''";
        db.expect(&[&query(escaped), &query("SET client_encoding = sjis")], "T D' C ZI C SSJIS ZI");
        db.expect(&[&query(escaped), &parse("", escaped), SYNC], "E22P06 ZI E22P06 ZI");
        db.expect(&[&query(r"SELECT E'\\' || '\'")], r"T D\\ C ZI");
        db.expect(&[&query("SET backslash_quote = on"), &query(escaped)], "C ZI T D' C ZI");
    });
}

#[test]
fn changed_settings_are_reported_before_ready() {
    with_peer(|db| {
        db.expect(&[&query("SET application_name = a")], "C Sa ZI");
        db.expect(&[&query("BEGIN; SET LOCAL application_name = b"), &query("COMMIT")], "C C Sb ZT C Sa ZI");
        db.expect(&[&query("SET application_name = c; TABLE absent")], "C E42P01 ZI");
    });
}

#[test]
fn start_up_negotiates_and_applies_settings() {
    with_server(&[], |port| {
        let mut db = Peer::open(port);
        for request in [[4, 210, 22, 48], [4, 210, 22, 47]] {
            db.send(&[&packet(&request)]);
            assert_eq!(db.read_byte(), Some(b'N'));
        }
        let offer = db.expect(&[&startup(9, "user\0postgres\0_pq_.x\0y\0options\0-c work_mem=1024\0")], "v");
        assert_eq!(offer[0], b"\0\x03\0\x02\0\0\0\x01_pq_.x\0");
        db.await_ready();
        assert_eq!(db.key.len(), 4 + 32);
        db.expect(&[&query("RESET ALL; SHOW work_mem")], "C T D1MB C ZI");

        Peer::open(port).expect(&[&startup(0, "user\0postgres\0database\0absent\0")], "R E3D000 closed");
        Peer::open(port).expect(&[&startup(0, "user\0postgres\0absent\0on\0")], "R E42704 closed");
        Peer::open(port).expect(&[&query("SELECT 1")], "E08P01 closed");
        Peer::log_in(port).expect(&[b"Q\x7f\xff\xff\xff"], "E08P01 closed");
    });
}

#[test]
fn connections_are_limited() {
    with_server(&[("max_connections", "1")], |port| {
        let mut first = Peer::log_in(port);
        Peer::open(port).expect(&[&startup(0, "user\0postgres\0")], "R E53300 closed");
        first.expect(&[&message(b'X', "")], "closed");
        Peer::log_in(port);
    });
}

#[test]
fn only_the_right_key_cancels() {
    with_server(&[], |port| {
        let mut db = Peer::log_in(port);
        let cancel = |key: &[u8]| Peer::open(port).expect(&[&packet(&[&[4, 210, 22, 46], key].concat())], "closed");
        let (key, mut wrong_key) = (db.key.clone(), db.key.clone());
        wrong_key[4] ^= 1;
        // A COPY that awaits its data is certain to be running.
        db.expect(&[&query("CREATE TABLE t (n int); COPY t FROM STDIN")], "C G");
        cancel(&wrong_key);
        db.expect(&[COPY_DONE, &query("COPY t FROM STDIN")], "C ZI G");
        cancel(&key);
        db.expect(&[], "E57014 ZI");
    });
}

#[test]
fn time_outs_end_statements_and_sessions() {
    with_server(&[], |port| {
        Peer::log_in(port).expect(&[&query("SET statement_timeout = 200; SELECT pg_sleep(600)")], "C T E57014 ZI");
        Peer::log_in(port)
            .expect(&[&query("SET idle_in_transaction_session_timeout = 200; BEGIN")], "C C ZT E25P03 closed");
    });
}

#[test]
fn a_portal_can_be_named_as_a_cursor() {
    with_server(&[], |port| {
        let mut db = Peer::log_in(port);
        db.expect(&[&query("BEGIN")], "C ZT");
        let open = [parse("", "SELECT generate_series(1, 9)"), bind("p", "", &[]), execute("p", 1)].concat();
        db.expect(&[&open, SYNC], "1 2 D1 s ZT");
        db.expect(&[&query("MOVE 2 p; FETCH p")], "C T D4 C ZT");
        db.expect(&[&execute("p", 1), SYNC], "D5 s ZT");
        db.expect(&[&query("CLOSE p"), &execute("p", 1), SYNC], "C ZT E34000 ZE");
    });
}

#[test]
fn a_notice_arrives_while_its_statement_runs() {
    with_server(&[], |port| {
        let (mut holder, mut db) = (Peer::log_in(port), Peer::log_in(port));
        holder.expect(&[&query("SELECT 1 FROM pg_advisory_lock(1)")], "T D1 C ZI");
        let block =
            "SELECT 2; DO $$BEGIN RAISE NOTICE 'early'; PERFORM pg_advisory_lock(1); RAISE WARNING 'late'; END$$";
        db.expect(&[&query(block)], "T D2 C N00000");
        holder.expect(&[&query("SELECT pg_advisory_unlock(1)")], "T Dt C ZI");
        db.expect(&[], "N01000 C ZI");
    });
}

/// A FunctionCall with arguments in text.
fn function_call(function: u32, arguments: &[&str], is_result_binary: bool) -> Vec<u8> {
    let mut body = [&function.to_be_bytes()[..], &[0, 0, 0, arguments.len() as u8]].concat();
    for argument in arguments {
        body.extend((argument.len() as u32).to_be_bytes().iter().chain(argument.as_bytes()));
    }
    message(b'F', [&body[..], &[0, is_result_binary.into()]].concat())
}

fn oid_of(db: &mut Peer, signature: &str) -> u32 {
    db.send(&[&query(&format!("SELECT '{signature}'::regprocedure::oid"))]);
    let answers = [(); 4].map(|()| db.receive().0);
    answers[1][1..].parse().unwrap()
}

#[test]
fn a_function_is_called_by_its_oid() {
    with_peer(|db| {
        let setup = "CREATE FUNCTION \"Half\"(n int) RETURNS int RETURN nullif(n / 2, 0); CREATE ROLE ann; \
            REVOKE EXECUTE ON FUNCTION \"Half\" FROM PUBLIC";
        db.expect(&[&query(setup)], "C C C ZI");
        let [half, upper, series] =
            ["\"Half\"(int)", "upper(text)", "generate_series(int, int)"].map(|signature| oid_of(db, signature));
        db.expect(&[&parse("", "SELECT 7"), SYNC], "1 ZI");
        assert_eq!(db.expect(&[&function_call(upper, &["a"], false)], "V ZI")[0], b"\0\0\0\x01A");
        assert_eq!(db.expect(&[&function_call(half, &["10"], true)], "V ZI")[0], [0, 0, 0, 4, 0, 0, 0, 5]);
        assert_eq!(db.expect(&[&function_call(half, &["1"], true)], "V ZI")[0], [255; 4]);
        db.expect(&[&bind("", "", &[]), &execute("", 0), SYNC], "2 D7 C ZI");
        db.expect(&[&function_call(half, &[], false), &function_call(half, &["x"], false)], "E08P01 ZI E22P02 ZI");
        db.expect(&[&function_call(0, &[], false), &function_call(series, &["1", "2"], false)], "E42883 ZI E0A000 ZI");
        db.expect(&[&query("BEGIN; SET ROLE ann"), &function_call(half, &["4"], false)], "C C Soff ZT E42501 Son ZE");
        db.expect(&[&function_call(upper, &["a"], false), &query("ROLLBACK")], "E25P02 ZE C ZI");
    });
}

#[test]
fn a_setting_works_or_refuses_the_value() {
    with_server(&[], |port| {
        let mut db = Peer::log_in(port);
        for name in
            ["array_nulls = off", "quote_all_identifiers = on", "backslash_quote = off", "track_functions = 'all'"]
        {
            db.expect(&[&query(&format!("SET {name}"))], "E0A000 ZI");
        }
        db.expect(&[&query("SET transform_null_equals = on; CREATE VIEW v AS SELECT 1 = NULL AS a")], "C E0A000 ZI");
        db.expect(&[&query("SET exit_on_error = on"), &query("SELECT 1 / 0")], "C ZI E22012 closed");
    });
}
