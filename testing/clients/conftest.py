"""Servers for the tests: any number of Trunkline's, and one of PostgreSQL's."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest


@pytest.fixture
def tool():
    """Runs one of PostgreSQL's programs, and gives what it printed."""

    def run(name, *arguments, **options):
        command = [Path(os.environ["PG_BIN"], name), *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120, **options).stdout

    return run


class Server:
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("a") as errors:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, **options)
        greeting = self.process.stdout.readline()
        assert greeting, log.read_text()
        self.url = greeting.split()[-1]

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait() == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def launch(tmp_path):
    """Runs a command that starts a server."""
    servers = []

    def start(command, **options):
        servers.append(Server(command, tmp_path / f"log{len(servers)}", cwd=tmp_path, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def serve(launch, tmp_path):
    def start(data, *options, auth="trust"):
        program = os.environ["TRUNKLINE_BIN"]
        server = launch([program, "serve", "-D", data, "-p", "0", "-k", "", "--auth", auth, *options])
        if (file := tmp_path / data / "password").exists():
            server.url = server.url.replace("@", f":{file.read_text().strip()}@")
        return server

    return start


@pytest.fixture
def start_trunkline(serve):
    numbers = itertools.count()
    return lambda: serve(f"data{next(numbers)}").url


@pytest.fixture
def trunkline(tmp_path):
    """Runs one of the program's commands, and gives all that it printed."""

    def run(*arguments, status=0, **options):
        command = [os.environ["TRUNKLINE_BIN"], *map(str, arguments)]
        options = {"input": "", "cwd": tmp_path, "text": True, "timeout": 120, **options}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.fixture
def eventually():
    def wait(is_met):
        deadline = time.monotonic() + 120
        while not is_met():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    return find


@pytest.fixture
def url(start_trunkline):
    return start_trunkline()


@pytest.fixture
def postgres(tool, free_port):
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        # PostgreSQL refuses to run as root.
        user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}
        if user:
            shutil.chown(folder, "nobody")
        tool("initdb", "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", **user)
        settings = f"-p {port} -h 127.0.0.1 -k '' -c timezone=UTC"
        tool("pg_ctl", "start", "-D", folder, "-l", f"{folder}/log", "-o", settings, **user)
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        tool("pg_ctl", "stop", "-D", folder, "-m", "immediate", **user)


@pytest.fixture
def program():
    return os.environ["TRUNKLINE_BIN"]
