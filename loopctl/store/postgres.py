"""The shared store. Journals and files are in PostgreSQL; the state folder is only a cache."""

import hashlib
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psycopg

from loopctl import aside
from loopctl.errors import UsageError
from loopctl.events import digest
from loopctl.process.secrets import StreamMask
from loopctl.store.base import Replaced, Store, Summary
from loopctl.store.connection import Connection, ConnectionLost
from loopctl.store.deflating import deflated, join_event, split_event
from loopctl.store.migrations import MIGRATIONS

T = TypeVar("T")

CHUNK = 1 << 20
_SCHEMA_LOCK = int.from_bytes(b"loopctl")

# What only PostgreSQL has. As with the shared steps, never edit a released one.
_QUEUE = "procrastinate 3.10"
_OWN_MIGRATIONS = {
    "shared files": [
        """CREATE TABLE files (
            run TEXT NOT NULL,
            name TEXT NOT NULL,
            start BIGINT NOT NULL,
            data BYTEA NOT NULL,
            PRIMARY KEY (run, name, start)
        )""",
    ],
    "workers": [
        """CREATE TABLE submissions (
            run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
            queue TEXT NOT NULL,
            job BIGINT,
            begun BOOLEAN NOT NULL DEFAULT false,
            deaths INTEGER NOT NULL DEFAULT 0,
            progress INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE workers (
            id BIGINT PRIMARY KEY REFERENCES procrastinate_workers ON DELETE CASCADE,
            host TEXT NOT NULL,
            pid INTEGER NOT NULL,
            queues TEXT[] NOT NULL,
            concurrency INTEGER NOT NULL,
            started DOUBLE PRECISION NOT NULL,
            stall DOUBLE PRECISION NOT NULL
        )""",
        """CREATE VIEW live_workers AS
            SELECT workers.* FROM workers JOIN procrastinate_workers USING (id)
            WHERE last_heartbeat > now() - make_interval(secs => stall)""",
    ],
    "deflating": [
        "ALTER TABLE events ADD COLUMN deflated_result BYTEA",
        "ALTER TABLE files ADD COLUMN inflated_size INTEGER",  # null where `data` is not deflated
    ],
}

# A driver holds an advisory lock. A frozen one keeps it, so each job's lock has its own key, and
# counts only while its worker sends heartbeats.
_IS_HELD = """
    SELECT 1 FROM pg_locks
    LEFT JOIN submissions ON run = ?
    LEFT JOIN procrastinate_jobs jobs ON jobs.id = job
    WHERE locktype = 'advisory' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND (classid::bigint << 32 | objid::bigint) = ?::bigint + coalesce(job, 0)
    AND (job IS NULL OR worker_id IN (SELECT id FROM live_workers))
"""


class PostgresStore(Store):
    LOCK_ROW = " FOR UPDATE"
    POLL_SECONDS = 0.5
    is_shared = True

    def __init__(self, home: Path, url: str) -> None:
        super().__init__(home)
        self.url = url
        self.owners: dict[str, str] = {}  # of the runs that this process drives
        self.resigned = False  # set to refuse every later write
        self._sent: dict[Path, int | None] = {}  # bytes of each file; None once it is finished
        self._inodes: dict[Path, int] = {}  # of the files that those bytes came from
        self._sending = threading.Lock()
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.connection = Connection(url)
            self._set_up()
        except psycopg.Error as error:
            cause = str(error).strip().partition("\n")[0]
            raise UsageError(f"Cannot open the store at $LOOPCTL_DATABASE_URL: {cause}") from None
        except OSError as error:
            raise UsageError(f"Cannot open the store in {home} ($LOOPCTL_HOME): {error}") from None

    def _set_up(self) -> None:
        with suppress(psycopg.errors.UndefinedTable):
            applied = {name for (name,) in self.execute("SELECT name FROM migrations")}
            if applied == {*MIGRATIONS, _QUEUE, *_OWN_MIGRATIONS}:
                return
        from procrastinate.schema import SchemaManager

        def migrate() -> None:
            self.execute("SELECT pg_advisory_xact_lock(?)::text", [_SCHEMA_LOCK])
            self.migrate({**MIGRATIONS, _QUEUE: [SchemaManager.get_schema()], **_OWN_MIGRATIONS})

        self.atomically(migrate)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        return self.connection.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        self.connection.execute_many(sql, rows)

    def transaction(self, sync: bool = True) -> AbstractContextManager[None]:
        # Always synced: a driver outlives a crash of the server, and its journal would have a gap.
        return self.connection.transaction()

    def atomically(self, change: Callable[[], T]) -> T:
        return self.connection.atomically(change)

    # Drivers

    @contextmanager
    def hold(self, run: str, job: int = 0) -> Iterator[None]:
        key, locks = _lock_key(run) + job, self.connection.locks
        if key in locks or self.execute("SELECT pg_try_advisory_lock(?)", [key]) != [(True,)]:
            raise UsageError(f"Run {run} is live in another process.")
        locks.add(key)
        try:
            self.folder(run).mkdir(parents=True, exist_ok=True)
            yield
        finally:
            locks.discard(key)
            self.owners.pop(run, None)
            if not self.connection.session.closed:  # or else the lock went with the session
                with suppress(ConnectionLost):
                    self.execute("SELECT pg_advisory_unlock(?)", [key])

    def is_held(self, run: str) -> bool:
        return bool(self.execute(_IS_HELD, [run, _lock_key(run)]))

    def is_submitted(self, run: str) -> bool:
        return bool(self.execute("SELECT 1 FROM submissions WHERE run = ?", [run]))

    def claim(self, run: str, owner: str) -> None:
        self.atomically(partial(super().claim, run, owner))
        self.owners[run] = owner

    def lock_run(self, run: str, owner: str | None = None) -> None:
        if self.resigned:
            raise Replaced(run)
        super().lock_run(run, owner)

    # Journals

    def append(
        self,
        run: str,
        bodies: Sequence[bytes],
        *,
        summary: Summary | None = None,
        owner: str | None = None,
        sync: bool = True,
    ) -> int:
        append = partial(super().append, run, bodies, summary=summary, owner=owner)
        before: int | None = None

        def once() -> int:
            nonlocal before
            # The answer to an earlier COMMIT was lost. Events carry their time, so equal ones
            # in the same place are ours.
            if before is not None:
                found = self.records(run, before, before + len(bodies))
                if found == self.sealed(run, bodies):
                    return before
            before = append()
            return before

        return self.atomically(once)

    def insert_records(self, run: str, after: int, records: Sequence[str]) -> None:
        rows = [(run, seq, *split_event(x)) for seq, x in enumerate(records, after + 1)]
        self.execute_many("INSERT INTO events VALUES (?, ?, ?, ?)", rows)

    def records(self, run: str, after: int, upto: int) -> list[str]:
        sql = """SELECT body, deflated_result FROM events
            WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq"""
        return [join_event(*row) for row in self.execute(sql, [run, after, upto])]

    def delete(self, run: str) -> None:
        delete = partial(super().delete, run)

        def everything() -> None:
            self.execute(
                "SELECT procrastinate_cancel_job_v1(job, false, true) FROM submissions "
                "WHERE run = ?",
                [run],
            )
            delete()
            self.drop_files(run)

        self.atomically(everything)

    # Files

    def file(self, run: str, name: str) -> Path:
        path = self.folder(run) / name
        if not Path(os.path.normpath(path)).is_relative_to(self.runs_folder):
            raise UsageError(f"Run {run} names a file outside its folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path in self._sent:
            return path  # it was written here
        size = path.stat().st_size if path.exists() else -1
        sql = """SELECT start FROM files WHERE run = ? AND name = ?
            AND start + coalesce(inflated_size, length(data)) > ? ORDER BY start"""
        for (start,) in self.execute(sql, [run, name, size]):
            # Readers that fetch at the same moment write the same bytes to the same places.
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as copy:
                copy.seek(start)
                copy.write(self._piece(run, name, start))
        return path

    def _piece(self, run: str, name: str, start: int) -> bytes:
        """A piece of a file, or nothing if it has just been deleted."""
        sql = "SELECT data, inflated_size FROM files WHERE run = ? AND name = ? AND start = ?"
        found = self.execute(sql, [run, name, start])
        return b"".join(zlib.decompress(data) if size else data for data, size in found)

    def fetch_files(self, run: str, prefix: str) -> None:
        for name in self._names(run, prefix):
            self.file(run, name)

    def drop_files(self, run: str) -> None:
        self.execute("DELETE FROM files WHERE run = ?", [run])

    def _names(self, run: str, prefix: str) -> list[str]:
        sql = "SELECT name FROM files WHERE run = ? AND start = 0 AND starts_with(name, ?)"
        return [name for (name,) in self.execute(sql, [run, prefix])]

    def publish(self, run: str, name: str, growing: bool = False) -> None:
        path = self.folder(run) / name
        with self._sending:
            sent = self._sent.get(path, 0)
            if (growing and sent is None) or not path.exists():
                return
            if name.startswith(f"{aside.FOLDER}/") and _holds_a_secret(path):
                return  # logs are masked as they are written, but these are an agent's own files
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                is_same_file = self._inodes.get(path) == status.st_ino  # a log may be masked anew
                self._inodes[path] = status.st_ino
                start, end = sent if sent and is_same_file else 0, status.st_size
                file.seek(start)
                # A finished file has a first piece even if it is empty.
                while start < end or not (start or growing):
                    data = file.read(min(CHUNK, end - start))
                    self.atomically(partial(self._save_piece, run, name, start, data))
                    start += len(data)
                    if not data:
                        break
            self._sent[path] = start if growing else None

    def _save_piece(self, run: str, name: str, start: int, data: bytes) -> None:
        if owner := self.owners.get(run):
            self.lock_run(run, owner)
        place = [run, name, start]
        self.execute("DELETE FROM files WHERE run = ? AND name = ? AND start >= ?", place)
        smaller = deflated(data)
        stored = [smaller, len(data)] if smaller else [data, None]
        self.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", [*place, *stored])

    def copy_snapshots(self, source: str, run: str) -> None:
        self.execute(
            "INSERT INTO files SELECT ?, name, start, data, inflated_size FROM files WHERE run = ? "
            "AND (starts_with(name, 'packs/') OR name = 'ignore-rules') ON CONFLICT DO NOTHING",
            [run, source],
        )

    def publish_snapshot(self, run: str, tree: str, previous: str | None) -> None:
        from loopctl.store import packs

        if previous and previous != tree:
            name = f"packs/{os.urandom(8).hex()}"
            copies = packs.write_pack(self.home, previous, tree, self.folder(run) / name)
            self.publish(run, name)
            # In one piece, and last: it marks a pack whose writer did not die halfway.
            self.atomically(partial(self._save_piece, run, f"{name}.whole", 0, copies))

    def fetch_snapshots(self, run: str) -> dict[str, str]:
        from loopctl.store import packs

        stand_ins: dict[str, str] = {}
        for mark in self._names(run, "packs/"):
            if mark.endswith(".whole"):
                pack, copies = self.file(run, mark.removesuffix(".whole")), self.file(run, mark)
                stand_ins |= packs.read_pack(self.home, pack, copies.read_bytes())
        return stand_ins


def _holds_a_secret(path: Path) -> bool:
    stream, original, masked = StreamMask(), hashlib.sha256(), hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(CHUNK):
            original.update(piece)
            masked.update(stream.feed(piece))
    masked.update(stream.held)
    return original.digest() != masked.digest()


def _lock_key(run: str) -> int:
    return int(digest(run)[:15], 16)
