"""The system calls that the commonest statements take, as strace counts them."""

import collections
import os
import re
import signal

import psycopg
import pytest

RUNS = 200


@pytest.mark.parametrize("settings", [[], ["-c", "io_method=worker"]])
def test_a_query_takes_three_calls_and_a_commit_one_write(launch, program, tmp_path, settings):
    trace = tmp_path / "trace"
    options = ["-D", "data", "-p", "0", "-k", "", "--auth", "trust", "-c", "worker_threads=1", *settings]
    # A worker that polls makes as many calls as it has time for.
    options += ["-c", "busy_poll=off"]
    server = launch(["strace", "--follow-forks", "--string-limit=64", f"--output={trace}", program, "serve", *options])
    try:
        with psycopg.connect(server.url, autocommit=True, prepare_threshold=0, sslmode="disable") as db:
            [io_method] = db.execute("SHOW io_method", prepare=False).fetchone()
            db.execute(
                "CREATE TABLE t AS SELECT generate_series(1, 1000) id, 0 n; ALTER TABLE t ADD PRIMARY KEY (id)",
                prepare=False,
            )
            for statement in ("SELECT n FROM t WHERE id = %s", "UPDATE t SET n = n + 1 WHERE id = %s"):
                db.execute("SELECT 'marker'", prepare=False)
                for key in range(1, RUNS + 1):
                    db.execute(statement, [key])
            db.execute("SELECT 'marker'", prepare=False)
    finally:
        os.kill(int(trace.read_text().split(maxsplit=1)[0]), signal.SIGTERM)
        server.process.wait()

    worker = re.search(r"^(\d+) .*'marker'", trace.read_text(), re.MULTILINE)[1]
    _, queries, commits, _ = (
        re.findall(r"^(\d+) +(\w+)\(", part, re.MULTILINE) for part in trace.read_text().split("'marker'")
    )

    def each_run(calls, threads):
        """Rounding leaves out the few that go by the clock."""
        counts = collections.Counter(name for thread, name in calls if threads(thread))
        return {name: round(count / RUNS) for name, count in counts.items() if count > RUNS / 2}

    for_queries = each_run(queries, lambda thread: thread == worker)
    assert sum(for_queries.values()) == 3, for_queries
    # A lone committer flushes for itself, and the write is durable with no sync after it. Through io_uring that wakes no
    # other thread.
    if io_method == "io_uring":
        for_commits = each_run(commits, bool)
        assert for_commits["io_uring_enter"] == 1, for_commits
        assert sum(for_commits.values()) <= 6, for_commits
        assert not each_run(commits, lambda thread: thread != worker)
    else:
        assert sum(each_run(commits, lambda thread: thread == worker).values()) <= 5
        assert each_run(commits, lambda thread: thread != worker).keys() <= {"pwritev2", "futex", "write"}
        assert each_run(commits, bool)["pwritev2"] == 1
