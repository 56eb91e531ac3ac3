"""A real PostgreSQL on loopback, and a fresh database for each test."""

import atexit
import functools
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest

USER, PASSWORD = "loopctl", "dummy-password-for-tests"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default="")
    return Path(found).resolve().parent if found else None


class Server:
    """A cluster of its own in `folder`. PostgreSQL refuses to run as root."""

    def __init__(self, folder, durable=False):
        self.folder, self.durable = Path(folder), durable
        self.user = "nobody" if os.geteuid() == 0 else None

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self.user)
        self._run("initdb", "-N", "-E", "UTF8", "-A", "password", "-U", USER, "--pwfile=password")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {port}\n")
            settings.write(f"unix_socket_directories = ''\nfsync = {self.durable}\n")
        self.url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        self.start()
        return self

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", "log")

    def stop(self):
        """At once, as in a crash. The next start recovers from the log."""
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *args):
        done = subprocess.run(
            [programs() / program, *args, "-D", self.folder / "data"],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            user=self.user,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


def _need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("LOOPCTL_TEST_ALL") else pytest.skip)(f"needs {what}")


def new_server(durable=False):
    _need(programs(), "PostgreSQL")
    return Server(tempfile.mkdtemp(prefix="loopctl-pg-"), durable).create()


@functools.cache
def _shared_server():
    if url := os.environ.get("LOOPCTL_TEST_POSTGRES"):
        return url
    server = new_server()
    atexit.register(server.remove)
    return server.url


def query(url, sql, *parameters):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None


def everything_stored(url):
    """All the events and files of a store, inflated, so that a search for a secret can fail."""
    sql = """SELECT data, inflated_size IS NOT NULL FROM files
        UNION ALL SELECT convert_to(body, 'UTF8'), false FROM events
        UNION ALL SELECT deflated_result, true FROM events WHERE deflated_result IS NOT NULL"""
    return b"".join(zlib.decompress(x) if is_deflated else x for x, is_deflated in query(url, sql))


@contextmanager
def fresh_database():
    from importlib.util import find_spec
    from urllib.parse import urlsplit

    _need(find_spec("procrastinate"), "the fleet extra")
    server, name = _shared_server(), f"test_{os.urandom(6).hex()}"
    query(server, f"CREATE DATABASE {name}")
    try:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
    finally:
        query(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database():
    """The URL of an empty database, for LOOPCTL_DATABASE_URL."""
    with fresh_database() as url:
        yield url
