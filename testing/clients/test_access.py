"""TLS, passwords, rules and guard rails, through libpq."""

import getpass
import os
import signal
import socket
from urllib.parse import urlsplit

import psycopg
import pytest


def test_tls_binds_the_channel_and_takes_up_a_new_certificate(serve, trunkline, tmp_path):
    server, _ = serve("data", "-c", "ssl=on", auth="scram-sha-256"), serve("other", "-c", "ssl=on")
    strict = f"{server.url}?sslmode=verify-full&channel_binding=require&sslrootcert={tmp_path}"
    query = "SELECT ssl, repeat('x', 3000000) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    with psycopg.connect(f"{strict}/data/server.crt", sslnegotiation="direct") as db:
        assert "could not connect" in trunkline("sql", f"{strict}/other/server.crt", status=1)
        for name in ("server.crt", "server.key"):
            (tmp_path / "other" / name).rename(tmp_path / "data" / name)
        (loaded,) = db.execute("SELECT pg_conf_load_time()").fetchone()
        db.execute("SELECT pg_reload_conf()")
        db.commit()
        assert db.execute("SELECT pg_conf_load_time()").fetchone()[0] > loaded
        assert db.execute(query).fetchone() == (True, "x" * 3000000)
    assert trunkline("sql", f"{strict}/data/server.crt", "--plain", "-c", query).startswith("t\txxx")
    assert not [path for path in (tmp_path / "data").rglob("*") if path.stat().st_mode & 0o077]


def test_the_shell_finds_its_password_in_a_private_pgpass(serve, trunkline, tmp_path):
    server = serve("data", auth="scram-sha-256")
    server.sql(r"CREATE ROLE ann LOGIN PASSWORD 'open:ses\ame'")
    url = f"postgresql://ann@127.0.0.1:{urlsplit(server.url).port}/postgres"
    command = ["sql", url, "--plain", "-c", "DO $$BEGIN RAISE WARNING 'hello %', user; END$$"]
    environment = {"env": {**os.environ, "HOME": str(tmp_path)}}
    assert "the server wants a password" in trunkline(*command, status=1, **environment)
    file = tmp_path / ".pgpass"
    file.write_text("# comment\n*:*:other:ann:wrong\n127.0.0.1:*:*:ann:" + r"open\:ses\\ame")
    file.chmod(0o644)
    assert "others can read the password file" in trunkline(*command, status=1, **environment)
    file.chmod(0o600)
    assert "hello ann" in trunkline(*command, **environment)
    command[1] += "?channel_binding=require&sslmode=disable"
    assert "channel binding is required" in trunkline(*command, status=1, **environment)


def test_a_password_shows_nowhere_and_a_stranger_learns_nothing(serve):
    server = serve("data", "-c", "log_min_duration_statement=0", auth="scram-sha-256")
    with psycopg.connect(server.url, autocommit=True) as db:
        db.execute("CREATE ROLE ann LOGIN PASSWORD 'sesame'")
        seen = server.sql("SELECT array(SELECT query FROM pg_stat_activity UNION SELECT query FROM pg_stat_statements)")
    for text in (str(seen), server.log.read_text()):
        assert "CREATE ROLE ann" in text and "sesame" not in text
    answers = set()
    for user in ("ann", "bob"):
        with pytest.raises(psycopg.OperationalError) as refusal:
            psycopg.connect(server.url, user=user, password="wrong")
        answers.add(str(refusal.value).replace(user, "?"))
    assert len(answers) == 1


def test_rules_and_settings_are_reloaded_unless_they_are_bad(launch, eventually, tmp_path, program):
    (tmp_path / "data").mkdir()
    rules, settings = tmp_path / "data/pg_hba.conf", tmp_path / "data/postgresql.conf"
    settings.write_text(f"\ufeffport = 0\r\nunix_socket_directories = '{tmp_path}'\r\nwal_log_hints = on\r\n")
    server = launch([program, "serve", "-D", "data", "--auth", "trust"])
    assert '"wal_log_hints" means nothing' in server.log.read_text()
    server.sql(f'CREATE ROLE ann LOGIN; CREATE ROLE "{getpass.getuser()}" LOGIN')
    rules.write_text("local all all peer\nhost all postgres localhost trust\n")
    settings.write_text("work_mem = 7MB\n")
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in server.log.read_text())
    settings.write_text("work_mem = 8MB\nwork_mem = lots\n")
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: "line 2" in server.log.read_text())
    assert server.sql("SHOW work_mem") == "7MB"
    assert server.sql("SELECT array_agg(sourceline) FROM pg_file_settings WHERE error IS NOT NULL") == [2]
    with psycopg.connect(server.url, host=str(tmp_path), user=getpass.getuser()) as db:
        assert db.execute("SELECT system_user").fetchone() == (f"peer:{getpass.getuser()}",)
    for host in (str(tmp_path), "127.0.0.1"):
        with pytest.raises(psycopg.OperationalError, match="FATAL"):
            psycopg.connect(server.url, host=host, user="ann")


def test_there_is_always_a_way_in(serve):
    limits = ["max_connections=2", "superuser_reserved_connections=1", "max_pending_logins=2"]
    server = serve("data", *(f"--set={limit}" for limit in limits))
    with psycopg.connect(server.url, autocommit=True) as db:
        db.execute("CREATE ROLE ann LOGIN")
        silent = [socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 30) for _ in range(8)]
        while silent[0].recv(1000):
            pass
        with pytest.raises(psycopg.OperationalError, match="reserved"):
            psycopg.connect(server.url, user="ann")
        assert server.sql("SELECT 1") == 1


def test_reserved_connections_are_for_members(serve):
    limits = ["max_connections=3", "superuser_reserved_connections=1", "reserved_connections=1"]
    server = serve("data", *(f"--set={limit}" for limit in limits))
    with psycopg.connect(server.url, autocommit=True) as db:
        db.execute("CREATE USER ann; CREATE USER bob IN ROLE pg_use_reserved_connections")
        with pytest.raises(psycopg.OperationalError, match="pg_use_reserved_connections"):
            psycopg.connect(server.url, user="ann")
        with psycopg.connect(server.url, user="bob"), pytest.raises(psycopg.OperationalError, match="SUPERUSER"):
            psycopg.connect(server.url, user="bob")


def test_the_disk_is_guarded_and_given_back(serve, eventually):
    server = serve("data", "-c", "max_snapshot_undo=1MB", "-c", "temp_file_limit=1MB", "-c", "work_mem=64kB")
    server.sql("CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 100000) n")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded):
        server.sql("SELECT * FROM t ORDER BY md5")
    old = psycopg.connect(server.url, options="-c default_transaction_isolation=serializable")
    old.execute("SELECT count(*) FROM t")
    server.sql("UPDATE t SET md5 = reverse(md5)")
    eventually(lambda: "too old" in server.log.read_text())
    with pytest.raises(psycopg.OperationalError):
        old.execute("SELECT count(*) FROM t")
    server.sql("DELETE FROM t WHERE n > 10")
    server.sql("VACUUM FULL t")
    assert server.sql("SELECT count(*) = 10 AND pg_relation_size('t') < 50000 FROM t")


def test_missing_rules_admit_nobody_new(serve, trunkline, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/pg_hba.conf").write_text("host replication all all reject\nhost all postgres all trust\n")
    server = serve("data")
    assert "make backups" in trunkline("backup", "--from", server.url, "--to", "place", status=1)
    (tmp_path / "data/pg_hba.conf").unlink()
    server.sql("CREATE ROLE ann LOGIN; SELECT pg_reload_conf()")
    with pytest.raises(psycopg.OperationalError, match="no pg_hba.conf entry"):
        psycopg.connect(server.url, user="ann")
    server.stop()
    assert "pg_hba.conf" in trunkline("serve", "-D", "data", "-p", "0", "-k", "", status=1)
    assert serve("data", "-c", "hba_file=").sql("SELECT 1") == 1
    (tmp_path / "data").chmod(0o775)
    assert "others can write" in trunkline("sql", "-D", "data", status=1)


def test_a_replaced_password_is_dead_and_the_tools_find_the_new_one(serve, trunkline, tmp_path):
    server, new = serve("data", auth="scram-sha-256"), "x:\N{MODIFIER LETTER CAPITAL A}"
    port = urlsplit(server.url).port
    server.sql(f"ALTER ROLE postgres PASSWORD '{new}'")
    assert not (tmp_path / "data/password").exists()
    psycopg.connect(server.url, password=new).close()
    (tmp_path / ".pgpass").touch(0o600)
    (tmp_path / ".pgpass").write_text(f"localhost:{port}:*:postgres:" + new.replace(":", "\\:"))
    trunkline(
        "sql", f"postgresql://127.0.0.1:{port}", "-c", "ALTER ROLE postgres PASSWORD NULL", env={"HOME": tmp_path}
    )
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(server.url)
    assert "sesame" not in trunkline("top", "postgresql://", "postgresql://ann:sesame@localhost", status=2)
