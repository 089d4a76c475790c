"""Backups, the archive and restores, in a folder and in a real object store."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest

BOOKS = """SELECT array[(SELECT sum(abalance) FROM pgbench_accounts), (SELECT sum(tbalance) FROM pgbench_tellers),
    (SELECT sum(bbalance) FROM pgbench_branches), sum(delta), count(*)] FROM pgbench_history"""


def statistic(server, name):
    return server.sql(f"SELECT value FROM trunkline_stats WHERE name = '{name}'")


@pytest.fixture
def store(free_port, eventually, monkeypatch):
    """SeaweedFS on loopback, with a bucket."""
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"

    def takes(path, body):
        try:
            return urllib.request.urlopen(urllib.request.Request(endpoint + path, body, method="PUT"), timeout=5)
        except OSError:
            return False

    with tempfile.TemporaryDirectory() as folder:
        keys = {"name": "owner", "credentials": [{"accessKey": "key", "secretKey": "secret"}]}
        # The anonymous one makes the bucket.
        identities = [{**identity, "actions": ["Admin"]} for identity in (keys, {"name": "anonymous"})]
        Path(folder, "users.json").write_text(json.dumps({"identities": identities}))
        options = [
            "-s3.config=users.json",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3",
            "-s3.port.iceberg=0",
        ]
        options += [f"-dir={folder}", f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"]
        options += ["-volume.max=20", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"]
        options += [f"-{name}={port}" for name, port in ports.items()]
        weed = subprocess.Popen([os.environ["WEED"], "server", *options], cwd=folder, env={}, stderr=subprocess.DEVNULL)
        try:
            eventually(lambda: takes("/backups", b""))
            eventually(lambda: takes("/backups/probe", b"ready"))
            settings = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "ENDPOINT": endpoint}
            for name, value in {**settings, "ALLOW_HTTP": "true", "TIMEOUT": "2s"}.items():
                monkeypatch.setenv(f"AWS_{name}", value)
            yield weed
        finally:
            weed.kill()
            weed.wait()


def test_a_busy_server_comes_back_from_a_store_that_was_away(store, serve, trunkline, tool, eventually, tmp_path):
    place = "s3://backups/shop"
    server = serve("data", "-c", f"archive_to={place}", "-c", "archive_timeout=1", "-c", "max_wal_size=2MB")
    tool("pgbench", "-iq", server.url)
    load = subprocess.Popen([Path(os.environ["PG_BIN"], "pgbench"), "-nc4", "-T100", "-R500", server.url])
    try:
        eventually(lambda: server.sql(BOOKS)[-1] > 0)
        trunkline("backup", "--from", server.url, "--to", place)
        store.send_signal(signal.SIGSTOP)
        eventually(lambda: statistic(server, "archive_failures") > 0)
        server.sql("CHECKPOINT")
        store.send_signal(signal.SIGCONT)
    finally:
        load.terminate()
        load.wait()
    eventually(lambda: statistic(server, "sessions") == 1)
    books = server.sql(BOOKS)
    eventually(lambda: statistic(server, "unarchived_bytes") == 0)
    server.kill()
    shutil.rmtree(tmp_path / "data")
    trunkline("backups", "verify", place)
    trunkline("restore", "--from", place, "-D", "data")
    trunkline("check", "data")
    assert serve("data").sql(BOOKS) == books and len(set(books[:4])) == 1


@pytest.fixture
def history(serve, trunkline, tmp_path):
    """Rows 1 to 4, each in a run of its own, with backups after 1 and 3. Gives the time after each."""
    times = []
    for number in range(1, 5):
        server = serve("data", "-c", f"archive_to={tmp_path}/place")
        server.sql(f"CREATE TABLE IF NOT EXISTS t (n int); INSERT INTO t VALUES ({number})")
        if number % 2:
            trunkline("backup", "--from", server.url, "--to", "place")
        times.append(server.sql("SELECT clock_timestamp()::text"))
        server.sql(f"SELECT pg_create_restore_point('after {number}')")
        server.stop()
    return times


@pytest.fixture
def restored(trunkline, tmp_path):
    def last_row(*target):
        trunkline("restore", "--from", "place", "-D", "copy", *target)
        row = trunkline("sql", "-D", "copy", "--plain", "-c", "SELECT max(n) FROM t")
        shutil.rmtree(tmp_path / "copy")
        return int(row)

    return last_row


def test_any_moment_can_be_restored_until_it_is_pruned(history, restored, trunkline):
    assert [restored("--time", time) for time in history] == [1, 2, 3, 4]
    assert [restored("--point", "after 2"), restored("--point", "after 3"), restored()] == [2, 3, 4]
    assert "not empty" in trunkline("restore", "--from", "place", "-D", "data", status=1)
    trunkline("backups", "prune", "place", "--keep", 1)
    assert "no restore point" in trunkline("restore", "--from", "place", "-D", "copy", "--point", "after 2", status=1)
    assert len(trunkline("backups", "list", "place").splitlines()) == 1 and restored() == 4


def test_a_damaged_or_missing_piece_is_named(history, restored, trunkline, tmp_path):
    first, _ = sorted(tmp_path.glob("place/backups/*"))
    for piece in [first / "pages.000001.zst", *sorted(tmp_path.glob("place/log/*/0*"))[-2:]]:
        whole = piece.read_bytes()
        assert piece.stat().st_mode & 0o077 == 0
        for contents in [whole[:-1], whole[:20] + bytes([whole[20] ^ 1]) + whole[21:], None]:
            piece.write_bytes(contents) if contents else piece.unlink()
            assert piece.name in trunkline("backups", "verify", "place", status=1)
            assert piece.name in trunkline("restore", "--from", "place", "-D", "copy", "--backup", first.name, status=1)
            assert not any((tmp_path / "copy").iterdir())
        piece.write_bytes(whole)
    piece.unlink()
    assert restored("--time", history[1]) == 2


def test_an_interrupted_backup_is_none(serve, trunkline, tool, eventually, tmp_path):
    server = serve("data")
    tool("pgbench", "-iqs5", "-IdtG", server.url)
    backup = subprocess.Popen([os.environ["TRUNKLINE_BIN"], "backup", "--from", server.url, "--to", tmp_path / "place"])
    while not any(tmp_path.glob("place/backups/*/*")):
        assert backup.poll() is None
    backup.kill()
    backup.wait()
    # It may have outrun the signal.
    for manifest in tmp_path.glob("place/backups/*/manifest.zst"):
        manifest.unlink()
    assert "no complete backup" in trunkline("restore", "--from", "place", "-D", "copy", status=1)
    trunkline("backup", "--from", server.url, "--to", "place")
    trunkline("backups", "prune", "place", "--keep", 5)
    assert len(list(tmp_path.glob("place/backups/*"))) == 1
    trunkline("backups", "verify", "place")


def test_a_backup_has_the_settings_of_included_files(serve, trunkline, tmp_path):
    (tmp_path / "data/conf.d").mkdir(parents=True)
    (tmp_path / "data/postgresql.conf").write_text("include_dir 'conf.d'\n")
    (tmp_path / "data/conf.d/own.conf").write_text("work_mem = 7MB\n")
    trunkline("backup", "--from", serve("data").url, "--to", "place")
    trunkline("restore", "--from", "place", "-D", "copy")
    assert serve("copy").sql("SHOW work_mem") == "7MB"


def refusal(trunkline, data, *options):
    return trunkline("serve", "-D", data, "-p", "0", "-k", "", *options, status=1)


def test_a_place_has_one_owner_until_another_takes_it_over(history, restored, serve, trunkline, tmp_path):
    archive = ["-c", f"archive_to={tmp_path}/place"]
    shutil.copytree(tmp_path / "data", tmp_path / "clone")
    trunkline("restore", "--from", "place", "-D", "trial")
    for data, reason in [("clone", "another copy"), ("trial", "another copy"), ("stranger", "another cluster")]:
        assert reason in refusal(trunkline, data, *archive)
        server = serve(data, "-c", "archive_to=")
        assert reason in trunkline("backup", "--from", server.url, "--to", "place", status=1)
        server.stop()

    assert "new backup" not in trunkline(
        "restore", "--from", "place", "-D", "heir", "--time", history[1], "--take-over"
    )
    heir = serve("heir")
    heir.sql("INSERT INTO t VALUES (20)")
    heir.sql("SELECT pg_switch_wal()")
    heir.kill()
    assert "another copy" in refusal(trunkline, "data", *archive)
    assert [restored(), restored("--time", history[3]), restored("--point", "after 3")] == [20, 4, 3]
    # The newest backup is of a future that the heir never had.
    trunkline("backups", "prune", "place", "--keep", 1)
    assert "A restore can reach" in trunkline("backups", "verify", "place")
    assert restored() == 20

    shutil.copytree(tmp_path / "heir", tmp_path / "moved")
    assert "new backup" not in trunkline("backups", "take-over", "place", "-D", "moved")
    trunkline("sql", "-D", "moved", "-c", "INSERT INTO t VALUES (30)")
    assert restored() == 30
    assert "new backup" in trunkline("backups", "take-over", "place", "-D", "heir")
    assert "no backup leads" in trunkline("backups", "verify", "place", status=1)


def test_log_is_kept_for_an_archive_that_is_not_set_or_is_away(history, restored, serve, trunkline, tmp_path):
    def run(number, *options):
        server = serve("data", "-c", "max_wal_size=2MB", *options)
        server.sql("CREATE TABLE bulk AS SELECT repeat(md5(n::text), 30) FROM generate_series(1, 20000) n")
        server.sql(f"DROP TABLE bulk; INSERT INTO t VALUES ({number})")
        server.sql("SELECT pg_switch_wal()")
        state = [statistic(server, name) for name in ("archive_enabled", "archive_failing")]
        assert statistic(server, "last_backup_age_seconds") >= 0
        server.stop()
        return state

    archive = ["-c", f"archive_to={tmp_path}/place"]
    assert run(5) == [1, 1]
    away = (tmp_path / "place").rename(tmp_path / "away")
    assert run(6, *archive) == [1, 1]
    away.rename(tmp_path / "place")
    assert run(7, *archive) == [1, 0] and restored() == 7
    assert run(8, "-c", "archive_to=") == [0, 0]
    late = trunkline("restore", "--from", "place", "-D", "copy", "--time", "2999-01-01T00:00Z", status=1)
    assert restored("--time", late.split("whole up to ")[1].split(". ")[0]) == 7

    server = serve("data", "-c", "archive_to=")
    server.sql("CREATE TABLE bulk AS SELECT repeat(md5(n::text), 30) FROM generate_series(1, 20000) n")
    server.stop()
    server = serve("data", *archive)
    assert statistic(server, "archive_gap") == 1
    trunkline("backup", "--from", server.url, "--to", "place")
    assert statistic(server, "archive_gap") == 0 and restored() == 8


def test_a_mistyped_place_is_an_error_and_other_files_are_spared(history, trunkline, tmp_path):
    assert "no folder" in refusal(trunkline, "new", "-c", f"archive_to={tmp_path}/typo/place")
    for command in (["list"], ["verify"], ["prune", "--keep", 1]):
        assert "no complete backup" in trunkline("backups", *command, "typo", status=1)
    others = [min(tmp_path.glob("place/backups/*")) / "notes.txt", tmp_path / "place/backups/2020-01-01.sql.gz"]
    for file in others:
        file.touch()
    assert "Deleted" in trunkline("backups", "prune", "place", "--keep", 1)
    assert all(file.exists() for file in others)


def test_a_lost_claim_or_archive_does_not_pass_for_an_earlier_state(history, trunkline, tmp_path):
    trunkline("restore", "--from", "place", "-D", "heir", "--time", history[1], "--take-over")
    *_, claim, newest = sorted(tmp_path.glob("place/owner/*"))
    for number, lost in enumerate([[claim, newest], [tmp_path / "place/log"]]):
        moved = [path.rename(tmp_path / f"{number}{path.name}") for path in lost]
        assert "is missing" in trunkline("backups", "verify", "place", status=1)
        assert "is missing" in trunkline("restore", "--from", "place", "-D", "copy", status=1)
        for path, home in zip(moved, lost):
            path.rename(home)
