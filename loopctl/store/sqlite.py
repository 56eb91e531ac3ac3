"""The default store: one SQLite file in the state folder."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from loopctl.errors import UsageError
from loopctl.store.base import RUN_LOCK, Store
from loopctl.store.locks import Locked, is_locked, lock
from loopctl.store.migrations import MIGRATIONS

BUSY_TIMEOUT_SECONDS = 60  # to wait for another writer


class SqliteStore(Store):
    CLUSTERED = "WITHOUT ROWID"

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self._lock = threading.RLock()
        self._syncing = True
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(
                home / "loopctl.db",
                timeout=BUSY_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            self._db.execute("PRAGMA synchronous = FULL")
            if self.execute("PRAGMA user_version") != [(len(MIGRATIONS),)]:
                self._set_up()
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot open the store in {home} ($LOOPCTL_HOME): {error}") from None

    def _set_up(self) -> None:
        # SQLite does not wait for other processes while it changes the journal mode.
        with lock(self.home / "locks" / "schema", timeout=BUSY_TIMEOUT_SECONDS):
            self.home.chmod(0o700)
            self.execute("PRAGMA journal_mode = WAL")
            self.migrate()
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self._lock:
            self._db.executemany(sql, rows)

    @contextmanager
    def transaction(self, sync: bool = True) -> Iterator[None]:
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self._set_syncing(sync)
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def _set_syncing(self, sync: bool) -> None:
        if sync != self._syncing:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncing = sync

    def try_append(self, run: str, body: bytes, seq: int, owner: str | None, sync: bool) -> bool:
        # One statement is a transaction in itself. It inserts nothing for another owner, and
        # breaks the primary key if another process has added an event.
        sql = "INSERT INTO events SELECT id, ?, ? FROM runs WHERE id = ? AND owner = ?"
        [stored] = self.sealed(run, [body])
        with self._lock:
            if self._db.in_transaction:
                return False
            self._set_syncing(sync)
            try:
                return self._db.execute(sql, (seq, stored, run, owner)).rowcount == 1
            except sqlite3.IntegrityError:
                return False

    @contextmanager
    def hold(self, run: str) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(lock(self.folder(run) / RUN_LOCK))
            except Locked:
                raise UsageError(f"Run {run} is live in another process.") from None
            yield

    def copy_all_but_runs(self, target: "SqliteStore") -> None:
        """Copy the schedules, and all that they have recorded, into a new store."""
        tables = {
            name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        }
        for table in tables - {"migrations", "runs", "events"}:
            if rows := self.execute(f"SELECT * FROM {table}"):
                target.execute_many(
                    f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows
                )

    def is_held(self, run: str) -> bool:
        return is_locked(self.folder(run) / RUN_LOCK)
