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


def test_the_shell_runs_scripts_up_to_their_first_error(trunkline):
    script = (
        "\ufeffCREATE TABLE t (n int, s text);\r\nCOPY t FROM stdin;\n10\ta;\\nb\n\\.\nTABLE t; TABLE u; DROP TABLE t;"
    )
    assert trunkline("sql", "-D", "data", input=script, status=1).splitlines() == [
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
    assert urllib.request.urlopen(f"{site}/health").read() == b"ok\n"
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
    blocks = re.findall(r"```(sh|sql)\n(.*?)```", Path(f"../docs/{page}.md").read_text(), re.DOTALL)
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
