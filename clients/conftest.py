"""Servers for the tests: any number of Trunkline's, and one of PostgreSQL's."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def tool():
    """Runs one of PostgreSQL's programs, and gives what it printed."""

    def run(name, *arguments, **options):
        command = [Path(os.environ["PG_BIN"], name), *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120, **options).stdout

    return run


@pytest.fixture
def start_trunkline(tmp_path):
    servers = []

    def start():
        options = ["-D", tmp_path / f"data{len(servers)}", "-p", "0", "-k", "", "--auth", "trust"]
        servers.append(subprocess.Popen([os.environ["TRUNKLINE_BIN"], "serve", *options], stdout=subprocess.PIPE))
        return servers[-1].stdout.readline().decode().split()[-1]

    yield start
    for server in servers:
        server.terminate()
        assert server.wait() == 0


@pytest.fixture
def url(start_trunkline):
    return start_trunkline()


@pytest.fixture
def postgres(tool):
    with socket.create_server(("127.0.0.1", 0)) as probe, tempfile.TemporaryDirectory() as folder:
        port = probe.getsockname()[1]
        probe.close()
        # PostgreSQL refuses to run as root.
        user = {"user": "nobody", "cwd": folder} if os.getuid() == 0 else {}
        if user:
            shutil.chown(folder, "nobody")
        tool("initdb", "-D", folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", **user)
        settings = f"-p {port} -h 127.0.0.1 -k '' -c timezone=UTC"
        tool("pg_ctl", "start", "-D", folder, "-l", f"{folder}/log", "-o", settings, **user)
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        tool("pg_ctl", "stop", "-D", folder, "-m", "immediate", **user)
