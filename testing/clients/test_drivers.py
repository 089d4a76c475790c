"""The drivers of Python, JavaScript and Java."""

import datetime
import subprocess
import uuid
from decimal import Decimal

import psycopg
import pytest
from psycopg.types.json import Jsonb


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_round_trips_values(url, binary):
    values = (2**40, Decimal("1.50"), "é'", b"\0", uuid.uuid4(), datetime.date(2020, 2, 29), [1, None])
    with psycopg.connect(url) as db:
        query = "SELECT %s, %s, %s::text, %s, %s, %s, %s, %s"
        assert db.execute(query, (*values, Jsonb({"a": 1})), binary=binary).fetchone() == (*values, {"a": 1})


def test_psycopg_copies_and_hears_which_constraint_failed(url):
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent)")
        with db.cursor().copy("COPY parent FROM STDIN") as copy:
            copy.write_row([1])
        with pytest.raises(psycopg.errors.ForeignKeyViolation) as failure, db.transaction():
            db.cursor().executemany("INSERT INTO child VALUES (%s)", [[1], [2]])
        assert (failure.value.diag.table_name, failure.value.diag.constraint_name) == ("child", "child_id_fkey")
        assert db.execute("SELECT count(*) FROM child").fetchone() == (0,)


def test_node_postgres(url):
    subprocess.run(["node", "node-postgres.js", url], check=True, timeout=120)


def test_jdbc(url):
    subprocess.run(["java", "JdbcTest", "jdbc:" + url.replace("postgres@", "")], check=True, timeout=120)
