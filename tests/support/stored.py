"""Saving a store with everything around it as a fixture, and restoring it in another place.

A fixture is a folder: `store.sql` is the database, `files.tar.gz` holds the state folder, the work
directories and the specs, and `seen.json` holds what the program that wrote them showed and sent.
"""

import io
import json
import re
import socket
import sqlite3
import subprocess
import sysconfig
import tarfile
import zlib
from contextlib import closing

from tests.support import postgres

STANDARD_LIBRARY = sysconfig.get_path("stdlib")  # tracebacks name it
NOT_SAVED = re.compile(
    r"home|marks|machine-\d+|.*__pycache__"  # the tests' own folders, and other machines'
    r"|state/(loopctl\.db.*|locks|snapshots\.git/directories)"  # dumped, or named after a path
    r"|.*[./]git/(hooks|description|info/exclude|(.*/)?logs)"  # git's samples; logs name the host
)


def places(project):
    """What differs between machines, by the word that stands for it in a fixture."""
    return {"@ROOT@": str(project.root), "@TMP@": str(project.tmp), "@PYTHON@": STANDARD_LIBRARY}


def generalize(project, data: bytes) -> bytes:
    for word, path in places(project).items():
        data = data.replace(path.encode(), word.encode())
        data = data.replace(path.encode().hex().encode(), word.encode().hex().encode())
    host = re.escape(socket.gethostname()).encode()
    return re.sub(rb"""(?<=["'@])%b(?=\\*["'])""" % host, b"@HOST@", data)


def localize(project, data: bytes) -> bytes:
    for word, value in (places(project) | {"@HOST@": socket.gethostname()}).items():
        data = data.replace(word.encode(), value.encode())
        data = data.replace(word.encode().hex().encode(), value.encode().hex().encode())
    return data


def _throughout(change, project, dump: bytes) -> bytes:
    """Generalize or localize a database's dump, the deflated results of its events included."""

    def changed(found):
        result = zlib.decompress(bytes.fromhex(found[0].decode()))
        return zlib.compress(change(project, result), level=1).hex().encode()

    return re.sub(rb"(?m)(?<=}', '\\x)[0-9a-f]+(?='\);$)", changed, change(project, dump))


def save(project, folder, seen):
    folder.mkdir()
    url = project.env.get("LOOPCTL_DATABASE_URL")
    dump = _dump_postgres(url) if url else _dump_sqlite(project.state / "loopctl.db")
    (folder / "store.sql").write_bytes(_throughout(generalize, project, dump.encode()))
    (folder / "seen.json").write_bytes(generalize(project, json.dumps(seen).encode()) + b"\n")
    with tarfile.open(folder / "files.tar.gz", "w:gz") as archive:
        for path in sorted(project.root.rglob("*")):
            name = path.relative_to(project.root)
            if any(NOT_SAVED.fullmatch(str(part)) for part in (name, *name.parents)):
                continue
            entry = archive.gettarinfo(path, name)
            entry.uname = entry.gname = ""
            content = generalize(project, path.read_bytes()) if entry.isfile() else b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def restore(project, folder):
    """Return what was seen when the fixture was saved."""
    with tarfile.open(folder / "files.tar.gz") as archive:
        archive.extractall(project.root, filter="data")
        for entry in archive:
            if entry.isfile():
                saved = archive.extractfile(entry).read()
                if (content := localize(project, saved)) != saved:
                    (project.root / entry.name).write_bytes(content)
    dump = _throughout(localize, project, (folder / "store.sql").read_bytes()).decode()
    if url := project.env.get("LOOPCTL_DATABASE_URL"):
        from procrastinate.schema import SchemaManager

        postgres.query(url, SchemaManager.get_schema())
        postgres.query(url, dump)
    else:
        with closing(sqlite3.connect(project.state / "loopctl.db")) as database:
            database.executescript(dump)
    return json.loads(localize(project, (folder / "seen.json").read_bytes()))


def holds(new, old):
    """Whether all of `old` is in `new`, which may have gained fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def _dump_sqlite(file):
    with closing(sqlite3.connect(file)) as database:
        [(version,)] = database.execute("PRAGMA user_version")
        settings = ["PRAGMA journal_mode = WAL;", f"PRAGMA user_version = {version};"]
        return "\n".join([*settings, *database.iterdump(), ""])


def _dump_postgres(url):
    """loopctl's own tables, and the queue's jobs. The queue's schema comes with its library."""

    def dump(*options):
        command = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", *options, url]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    text = dump("--table=public.*", "--exclude-table=procrastinate_*")
    text += dump("--data-only", "--table=procrastinate_jobs", "--table=procrastinate_jobs_id_seq")
    noise = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return "".join(f"{line}\n" for line in text.split("\n") if line and not line.startswith(noise))
