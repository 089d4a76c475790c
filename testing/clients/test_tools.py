"""pg_dump and pg_restore in both directions, and the manual's recipe for sharding."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import psycopg


def test_a_dump_goes_to_postgres_and_back(start_trunkline, postgres, tool, tmp_path):
    first, last = start_trunkline(), start_trunkline()
    for server in (first, postgres, last):
        tool("psql", server, "-c", "CREATE ROLE clerk")
    tool("psql", first, "-v", "ON_ERROR_STOP=1", "-f", "library.sql")
    for source, target in ((first, postgres), (postgres, last)):
        folder = tmp_path / str(urlsplit(source).port)
        tool("pg_dump", source, "--format=directory", "--jobs=2", "--file", folder)
        tool("pg_restore", "--exit-on-error", "--jobs=2", "--dbname", target, folder)

    def dump(server):
        lines = tool("pg_dump", server, "--restrict-key=same").splitlines()
        return [line for line in lines if not line.startswith("-- Dumped")]

    assert "COPY library.loans (book, during) FROM stdin;" in dump(first)
    assert dump(first) == dump(postgres) == dump(last)


def test_the_recipe_for_sharding(start_trunkline, postgres):
    on_shards, on_coordinator = re.findall(r"```sql\n(.*?)```", Path("../../docs/tools.md").read_text(), re.DOTALL)
    shards = [start_trunkline(), start_trunkline()]
    for number, shard in enumerate(shards):
        on_coordinator = on_coordinator.replace(f"'544{number}'", f"'{urlsplit(shard).port}'")
        with psycopg.connect(shard) as db:
            db.execute(on_shards)
    with psycopg.connect(postgres) as db:
        db.execute(on_coordinator)
        db.execute("INSERT INTO orders SELECT n % 10, n, 1 FROM generate_series(1, 100) n")
        assert db.execute("SELECT sum(total) FROM orders WHERE tenant < 5").fetchone() == (50,)
    counts = []
    for shard in shards:
        with psycopg.connect(shard) as db:
            counts += db.execute("SELECT count(*) FROM orders").fetchone()
    assert sum(counts) == 100 and 0 not in counts
