"""Data several times the pool, by every way that pages can take to the disk."""

import concurrent.futures
import os
import random
import signal

import psycopg
import pytest

ROWS = 30_000
CLIENTS = 4
TRANSFERS = 150
OPTIONS = ["-c", "shared_buffers=2MB", "-c", "max_wal_size=32MB"]


def transfer_money(url, seed):
    """In pipelines, so that their pages are fetched together."""
    dice = random.Random(seed)
    with psycopg.connect(url, autocommit=True, prepare_threshold=0) as db:
        for _ in range(TRANSFERS // 10):
            ids = sorted(dice.sample(range(1, ROWS + 1), 20))
            with db.pipeline(), db.transaction():
                for position, key in enumerate(ids):
                    db.execute("UPDATE t SET n = n + %s WHERE id = %s", [position % 2 * 2 - 1, key])
                found = [db.execute("SELECT pad FROM t WHERE id = %s", [key]) for key in ids]
            assert [cursor.fetchone()[0] for cursor in found] == [str(key).rjust(400, "x") for key in ids]


def books(server):
    """By a scan, by an index in each direction, and by one that leads all over the table."""
    sources = [
        "t",
        "(SELECT * FROM t ORDER BY id OFFSET 0) t",
        "(SELECT * FROM t ORDER BY id DESC OFFSET 0) t",
        "(SELECT * FROM t ORDER BY scattered OFFSET 0) t",
    ]
    with psycopg.connect(server.url, options="-c enable_sort=off") as db:
        return {db.execute(f"SELECT count(*), sum(n), sum(n * id) FROM {source}").fetchone() for source in sources}


@pytest.mark.parametrize("io_method", ["io_uring", "worker"])
@pytest.mark.parametrize("direct_io", ["auto", "on", "off"])
def test_every_route_keeps_the_books_across_a_kill(serve, io_method, direct_io):
    server = serve("data", *OPTIONS, "-c", f"io_method={io_method}", "-c", f"direct_io={direct_io}")
    server.sql(
        "CREATE TABLE t AS SELECT id, 0 n, id * 7919 % 30011 scattered, lpad(id::text, 400, 'x') pad"
        f" FROM generate_series(1, {ROWS}) id; ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (scattered)"
    )
    server.sql("CHECKPOINT")
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(transfer_money, [server.url] * CLIENTS, range(CLIENTS)))
    [before] = books(server)
    assert before[:2] == (ROWS, 0)
    server.kill()
    # What one route wrote, another reads.
    other = "off" if direct_io == "on" else "on"
    assert books(serve("data", *OPTIONS, "-c", f"io_method={io_method}", "-c", f"direct_io={other}")) == {before}


def test_threads_stand_in_where_io_uring_is_forbidden(launch, program, tmp_path):
    trace = tmp_path / "trace"
    refusing = ["--trace=execve,io_uring_setup", "--inject=io_uring_setup:error=EPERM", "--seccomp-bpf"]
    options = ["-D", "data", "-p", "0", "-k", "", "--auth", "trust", *OPTIONS, "-c", "direct_io=on"]
    server = launch(["strace", "--follow-forks", *refusing, f"--output={trace}", program, "serve", *options])
    try:
        assert server.sql("SHOW io_method") == "worker"
        server.sql("CREATE TABLE t AS SELECT lpad(id::text, 400, 'x') pad FROM generate_series(1, 20000) id")
        assert server.sql("SELECT count(DISTINCT pad) FROM t") == 20_000
    finally:
        os.kill(int(trace.read_text().split(maxsplit=1)[0]), signal.SIGTERM)
        server.process.wait()
