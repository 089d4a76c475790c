"""The import, the shell, monitoring, and the commands in the manual."""

import json
import os
import re
import subprocess
import threading
import urllib.request
from pathlib import Path

import psycopg
import pytest


def test_an_import_reports_first_and_then_copies_everything(postgres, url, serve, trunkline, tool):
    def dump(server):
        lines = tool("pg_dump", server, "--restrict-key=same", "--exclude-table=shapes").splitlines()
        return [line for line in lines if not line.startswith("-- Dumped")]

    tool("psql", postgres, "-v", "ON_ERROR_STOP=1", "-c", "CREATE ROLE clerk", "-f", "library.sql")
    tool(
        "psql",
        postgres,
        "-c",
        'CREATE TABLE shapes (p polygon); CREATE TABLE "odd; name" (); GRANT pg_monitor TO clerk',
    )
    empty = dump(url)
    command = ["import", "--from", postgres, "--to", url, "--pg-dump", Path(os.environ["PG_BIN"], "pg_dump")]
    assert "unsupported: CREATE TABLE public.shapes" in trunkline(*command, status=1)
    assert dump(url) == empty
    assert "5 tables with 5 rows" in trunkline(*command, "--skip-unsupported")
    by_hand = serve("by_hand").url
    tool(
        "psql", by_hand, "-v", "ON_ERROR_STOP=1", "-c", "CREATE ROLE clerk", "-f", "-", input="\n".join(dump(postgres))
    )
    assert dump(url) == dump(by_hand)
    assert "must be an empty database" in trunkline(*command, status=1)


def test_a_dry_run_tries_the_rows_and_an_import_carries_the_database(postgres, serve, trunkline, tool):
    script = """CREATE ROLE app LOGIN; CREATE DATABASE shop OWNER app TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv';
        REVOKE ALL ON DATABASE shop FROM PUBLIC;
        ALTER ROLE app SET search_path = "My, own", public; ALTER DATABASE shop SET timezone = 'Asia/Tokyo';
        \\c shop
        CREATE TABLE sums (n int, twice int GENERATED ALWAYS AS (2 * n) STORED); INSERT INTO sums VALUES (1), (NULL);
        CREATE FUNCTION pick(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n;
        CREATE TABLE logins AS SELECT generate_series(1, 2) AS n; CREATE UNIQUE INDEX ON logins (pick(n));
        CREATE OR REPLACE FUNCTION pick(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 0;
        ALTER ROLE postgres IN DATABASE shop SET idle_in_transaction_session_timeout = 1;"""
    trunkline("sql", postgres, input=script)
    server = serve("data")
    server.sql("CREATE DATABASE shop")
    source, target = (url.removesuffix("postgres") + "shop" for url in (postgres, server.url))
    command = ["import", "--from", source, "--to", target, "--pg-dump", Path(os.environ["PG_BIN"], "pg_dump")]
    assert "would fail: CREATE UNIQUE INDEX logins" in trunkline(
        *command, "--dry-run", "--accept-differences", status=1
    )
    assert server.sql("SELECT count(*) FROM pg_roles WHERE rolname = 'app'") == 0
    tool("psql", source, "-c", "DROP TABLE logins")
    assert "1 tables with 2 rows" in trunkline(*command)
    facts = """SELECT pg_get_userbyid(datdba), datacl, current_setting('search_path'), current_setting('timezone'),
        datlocale, 'a' < 'B', 'z' < 'ä' FROM pg_database WHERE datname = 'shop'"""
    before, after = (tool("psql", f"{url}?user=app", "-Atc", facts) for url in (source, target))
    assert before == after


def test_an_import_keeps_edge_values_and_finds_text_that_its_sample_missed(postgres, serve, trunkline, tool):
    script = """CREATE DATABASE plain TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C' ENCODING SQL_ASCII;
        \\c plain
        CREATE TABLE edges AS SELECT x::float4 AS a, x::float8 AS b, x::numeric AS c, 'infinity'::interval AS d,
            '24:00'::time AS e, '-infinity'::date AS f, '{"b": 1.50, "a": "é"}'::jsonb AS g, to_tsvector('added') AS h
            FROM unnest('{NaN,-0,-Infinity,1e-30,NULL}'::text[]) x;
        CREATE TABLE binary_edges AS SELECT a, b, c, d, e, f, g, -b AS negated FROM edges;
        CREATE TABLE empty (n int);
        CREATE TABLE late AS SELECT n, CASE n WHEN 20000 THEN 'É' END AS word FROM generate_series(1, 20000) n;"""
    trunkline("sql", postgres, input=script)
    source = postgres.removesuffix("postgres") + "plain"
    command = ["import", "--from", source, "--pg-dump", Path(os.environ["PG_BIN"], "pg_dump"), "--to"]
    refusal = trunkline(*command, serve("refused").url, status=1)
    assert "public.late (word) would count characters" in refusal
    assert "edges" not in refusal
    target = serve("accepted").url
    assert "warning: public.late (word)" in trunkline(*command, target, "--accept-differences")
    before, after = (tool("psql", url, "-Atc", "TABLE edges", "-c", "TABLE binary_edges") for url in (source, target))
    assert before == after


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_an_import_from_another_encoding_warns_and_still_verifies(postgres, url, trunkline, tool, encoding):
    tool(
        "psql",
        postgres,
        "-c",
        f"CREATE DATABASE old TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C' ENCODING {encoding}",
    )
    source = postgres.removesuffix("postgres") + "old"
    trunkline("sql", source, "-c", """CREATE TABLE t AS SELECT '{"é": 1, "zz": 3}'::jsonb AS a, 'é'::char(4) AS b""")
    command = ["import", "--from", source, "--to", url, "--pg-dump", Path(os.environ["PG_BIN"], "pg_dump")]
    assert "warning: public.t (" in trunkline(*command, "--accept-differences")
    assert trunkline("sql", url, "--plain", "-c", "SELECT a ->> 'é', b::text FROM t") == "1\té\n"


def test_the_shell_runs_the_scripts_of_psql(url, trunkline, tmp_path):
    script = r"""\set name 'o''clock'
        CREATE DATABASE :"name";
        \c :name
        SET client_encoding = 'SJIS';
        CREATE TABLE t AS SELECT '表' AS word, :'name' AS name;
        \copy t TO 'rows.csv' (FORMAT csv)
        \copy t FROM rows.csv CSV
        SELECT count(*) AS rows FROM t \gset
        \echo :rows rows
        \set ON_ERROR_STOP off
        \restrict key
        \copy t TO 'forged'
        \unrestrict key
        \set AUTOCOMMIT off
        DELETE FROM t;
        ROLLBACK;
        \x on
        SELECT DISTINCT * FROM t;"""
    (tmp_path / "script.sql").write_text(script, encoding="sjis")
    assert trunkline("sql", url, "--plain", "-f", "script.sql").splitlines() == [
        "2 rows",
        "ERROR 42501: backslash commands are restricted; only \\unrestrict is allowed",
        "CONTEXT: in script.sql, line 12",
        *["word\t表", "name\to'clock"],
    ]
    assert (tmp_path / "rows.csv").read_text(encoding="sjis") == "表,o'clock\n"


def test_the_shell_takes_the_branches_that_psql_takes(url, trunkline, tool, tmp_path):
    script = r"""\set ON_ERROR_STOP off \\ SELECT 1 AS one, true AS yes \gset \echo :ROW_COUNT :{?one} :{?two}
        \if :yes \echo first \elif true \echo second \else \echo third \endif
        SELECT
        \if false
            'skipped; \endif' :one; \if nonsense \echo inner \else \echo inner \endif
            \set one 2
        \elif :{?two}
            'skipped too'
        \else
            'kept ' || :one
        \endif
        ;
        CREATE TEMP TABLE t AS SELECT generate_series(1, 3) \; SELECT 1 / 0;
        \echo :ERROR :SQLSTATE :LAST_ERROR_MESSAGE 'a \\ b'
        CREATE TEMP TABLE t AS SELECT generate_series(1, 3);
        \echo :ERROR :ROW_COUNT :LAST_ERROR_SQLSTATE
        INSERT INTO t VALUES (4);
        SELECT 7 \g
        \g
        \i missing \\ DELETE FROM t;
        SELECT 1 AS none WHERE false \gset
        \echo :ERROR
        SELECT 'SELECT 1 / 0', 'SET work_mem = 1024' \gexec
        \echo :ERROR
        \i {quitting}
        SET work_mem = 2048 \; SELECT count(*) AS rows, :SERVER_VERSION_NUM / 10000 AS major FROM t \gset
        \echo :rows :major
        """
    expected = ["1 TRUE FALSE", "first", "kept 1", r"true 22012 division by zero a \ b", "false 3 22012"]
    expected += ["7", "7", "true", "true", "4 18"]
    (tmp_path / "quit.sql").write_text("\\q\nDELETE FROM t;")
    script = script.replace("{quitting}", str(tmp_path / "quit.sql"))
    for shown in (trunkline("sql", url, "--plain", input=script), tool("psql", url, "-qAt", input=script)):
        assert [line for line in shown.splitlines() if not re.search("ERROR|No such file|no rows", line)] == expected
    assert "ends within" in trunkline("sql", url, input="\\if true\n", status=1)


def test_the_log_has_errors_and_what_the_settings_ask_for(serve, trunkline):
    settings = ["log_statement=ddl", "log_connections=on", "log_disconnections=on", "log_destination=jsonlog"]
    server = serve("data", *(f"--set={setting}" for setting in settings))
    script = """\\set ON_ERROR_STOP off
        CREATE TABLE t (n int); INSERT INTO t VALUES (1); SELECT 1 / 0; CHECKPOINT;
        ALTER ROLE postgres PASSWORD 'sesame; SET log_min_messages = fatal; SELECT 2 / 0;"""
    trunkline("sql", server.url, input=script)
    trunkline("sql", server.url, "-c", "SET log_min_messages = fatal", "-c", "SELECT 3 / 0", status=1)
    server.stop()
    events = [(line["message"], line.get("statement")) for line in map(json.loads, server.log.read_text().splitlines())]
    assert [event for event in events if event[1]] == [
        ("statement", "CREATE TABLE t (n int);"),
        ("division by zero", "SELECT 1 / 0;"),
        ("unterminated quoted string at or near <hidden>", "ALTER ROLE postgres PASSWORD <hidden>"),
    ]
    assert {"connection authorized", "disconnection", "checkpoint complete"} <= {message for message, _ in events}


def test_the_shell_runs_scripts_up_to_their_first_error(trunkline):
    script = (
        "\ufeffCREATE TABLE t (n int, s text);\r\nCOPY t FROM stdin;\n10\ta;\\nb\n\\.\nTABLE t; TABLE u; DROP TABLE t;"
    )
    assert trunkline("sql", "-D", "data", input=script, status=1).splitlines() == [
        'NOTICE: created a new, empty data folder in "data"',
        *["CREATE TABLE", "COPY 1", "  n | s", "----+-------", " 10 | a;\\nb", "(1 row)"],
        'ERROR 42P01: relation "u" does not exist',
    ]
    shown = trunkline("sql", "-D", "data", "--plain", "-c", "\\d", "-c", "\\d t", "-c", "\\l", "-c", "\\du")
    assert shown.startswith("public\tt\ttable\nn\tinteger\tf\t\n")


def test_a_temporary_server_leaves_nothing(launch, program, tmp_path):
    (tmp_path / "tmp").mkdir()
    server = launch([program, "serve", "--temporary"], env={"TMPDIR": tmp_path / "tmp"})
    server.sql("CREATE TABLE t AS SELECT 1")
    assert any((tmp_path / "tmp").iterdir())
    server.stop()
    assert not any((tmp_path / "tmp").iterdir())


def test_a_wait_for_a_lock_can_be_seen(serve, trunkline, eventually):
    settings = ["metrics_port=0", "log_destination=jsonlog", "log_lock_waits=on", "deadlock_timeout=10"]
    server = serve("data", *(f"--set={setting}" for setting in settings))
    server.sql("CREATE TABLE t (n int)")
    with psycopg.connect(server.url) as holder:
        holder.execute("LOCK t")
        waiter = threading.Thread(target=server.sql, args=["SELECT count(*) FROM t WHERE n = 1"])
        waiter.start()
        eventually(lambda: "waiting" in server.log.read_text())
        assert re.search(r"active +\| relation +\| SELECT count", trunkline("top", server.url))
    waiter.join()
    server.sql("SELECT count(*) FROM t WHERE n = 2")
    assert server.sql("SELECT calls FROM pg_stat_statements WHERE query = 'SELECT count(*) FROM t WHERE n = $1'") == 2
    assert all(json.loads(line)["message"] for line in server.log.read_text().splitlines())
    site = f"http://127.0.0.1:{server.sql('SHOW metrics_port')}"
    assert urllib.request.urlopen(f"{site}/health").read().startswith(b"ok\ndisk: has room\narchive: none\n")
    assert re.search(rb"^trunkline_commits_total [1-9]", urllib.request.urlopen(f"{site}/metrics").read(), re.MULTILINE)


@pytest.mark.parametrize("page", ["getting-started", "moving", "security", "backups", "monitoring", "settings"])
def test_the_manual_works(page, launch, program, trunkline, free_port, monkeypatch, request, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(program).parent}:{os.environ['PG_BIN']}:{os.environ['PATH']}")
    if page == "moving":
        monkeypatch.setenv("SOURCE", request.getfixturevalue("postgres"))
    monkeypatch.setenv("PGPORT", str(free_port()))

    def start(command):
        local = command.replace("-h '*'", "-h localhost -c ssl=on").replace("=9187", "=0")
        return launch(["bash", "-c", f"exec {local} -p $PGPORT -k '' -c archive_timeout=1"])

    server = start("trunkline serve -D data")
    monkeypatch.setenv("PGPASSWORD", (tmp_path / "data/password").read_text().strip())
    blocks = re.findall(r"```(sh|sql)\n(.*?)```", Path(f"../../docs/{page}.md").read_text(), re.DOTALL)
    assert blocks
    for language, text in blocks:
        if language == "sql":
            trunkline("sql", input=text)
            continue
        commands, starts, rest = text.partition("trunkline serve")
        if starts:
            server.stop()
        subprocess.run(["bash", "-euc", commands], check=True, cwd=tmp_path, timeout=120)
        if starts:
            server = start(starts + rest.rstrip())
