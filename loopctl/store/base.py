"""The store's interface, and the SQL that every database shares."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from loopctl.errors import Status, UsageError
from loopctl.events import Event, RunCreated, StepDone, decode
from loopctl.process.secrets import follow_env_files
from loopctl.process.secrets.known import known
from loopctl.store.migrations import MIGRATIONS
from loopctl.store.sealing import SEALED_START, Keyring, PythonStepStart, is_sealed, seal, unseal

T = TypeVar("T")
RUN_LOCK = "lock"  # a file in the folder of each run that this machine has driven


class Summary(msgspec.Struct):
    """A run's row in listings. The journal is the truth; this is kept in step with it."""

    id: str
    loop: str
    version: str
    directory: str
    inputs: str  # a digest
    schedule: str | None
    created: float
    status: Status
    reason: str | None
    rounds: int
    tokens: int
    usd: float
    seconds: float
    stuck: str  # the keys of unfinished steps, each between newlines
    wake_at: float | None  # when a timer or an approval's deadline comes


COLUMNS = Summary.__struct_fields__
_SAVE_SUMMARY = (
    f"INSERT INTO runs ({', '.join(COLUMNS)}) VALUES ({', '.join('?' * len(COLUMNS))}) "
    "ON CONFLICT (id) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in COLUMNS[COLUMNS.index("status") :])
)


class Replaced(Exception):
    """Another process drives this run now, so this one may write nothing."""


class Store(ABC):
    CLUSTERED = ""  # this database's SQL for `{clustered}` in a migration
    LOCK_ROW = ""  # and for a SELECT that locks its row
    POLL_SECONDS = 0.0  # the least time between two looks for what other processes added
    is_shared = False  # between machines

    def __init__(self, home: Path) -> None:
        self.home = home
        self.runs_folder = home / "runs"
        self._fingerprinted: dict[str, frozenset[bytes]] = {}  # each run's late secrets, so far

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Run one statement with `?` placeholders and return its rows."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def transaction(self, sync: bool = True) -> AbstractContextManager[None]:
        """A write transaction, which may nest. Without `sync` it survives all but a power cut."""

    def atomically(self, change: Callable[[], T]) -> T:
        """Call `change` in a transaction, and again if the connection is lost meanwhile.

        The lost attempt may have been committed, so `change` must look before it writes.
        """
        with self.transaction():
            return change()

    @abstractmethod
    def hold(self, run: str) -> AbstractContextManager[None]:
        """Mark a run as driven by this process, or raise UsageError if another drives it."""

    @abstractmethod
    def is_held(self, run: str) -> bool: ...

    def is_submitted(self, run: str) -> bool:
        """Whether workers drive this run."""
        return False

    def migrate(self, migrations: Mapping[str, Sequence[str]] = MIGRATIONS) -> None:
        with self.transaction():
            self.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
            applied = {name for (name,) in self.execute("SELECT name FROM migrations")}
            if applied - migrations.keys():
                raise UsageError("The store was written by a newer loopctl. Upgrade this one.")
            for name, statements in migrations.items():
                if name not in applied:
                    for statement in statements:
                        self.execute(statement.replace("{clustered}", self.CLUSTERED))
                    self.execute("INSERT INTO migrations VALUES (?)", [name])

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
        """Add encoded events to a journal, and return how many it held before.

        A driver passes the `owner` that it claimed the run with, which fences off a stale one.
        """
        stored = self.sealed(run, bodies)
        with self.transaction(sync):
            if summary:
                self.execute(_SAVE_SUMMARY, msgspec.structs.astuple(summary))
            self.lock_run(run, owner)
            last = self.length(run)
            self.insert_records(run, last, stored)
        return last

    def insert_records(self, run: str, after: int, records: Sequence[str]) -> None:
        rows = [(run, seq, record) for seq, record in enumerate(records, after + 1)]
        self.execute_many("INSERT INTO events VALUES (?, ?, ?)", rows)

    def records(self, run: str, after: int, upto: int) -> list[str]:
        """A stretch of a journal, still sealed."""
        sql = "SELECT body FROM events WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq"
        return [body for (body,) in self.execute(sql, [run, after, upto])]

    def try_append(self, run: str, body: bytes, seq: int, owner: str | None, sync: bool) -> bool:
        """A quicker `append` of one event, for an owner that expects it to be number `seq`.

        False means that nothing was written, and that `append` must be called.
        """
        return False

    def sealed(self, run: str, bodies: Sequence[bytes]) -> list[str]:
        """Encoded events as they are stored, without their secrets."""
        if set(map(type, bodies)) != {PythonStepStart}:  # those come by the thousand
            follow_env_files()
        if (late := known().late) and self._fingerprinted.get(run) is not late:
            self._fingerprinted[run] = late
            self.keyring(run).keep_fingerprints()
        return [seal(body, lambda: self.keyring(run), self.is_shared) for body in bodies]

    def keyring(self, run: str) -> Keyring:
        return Keyring(self.folder(run) / "keyring")

    def lock_run(self, run: str, owner: str | None = None) -> None:
        """Keep other writers from a run until the transaction ends. Only `owner` may go on."""
        found = self.execute(f"SELECT owner FROM runs WHERE id = ?{self.LOCK_ROW}", [run])
        if owner is not None and found != [(owner,)]:
            raise Replaced(run)
        if not found:
            raise UsageError(f"Run {run} has been deleted.")

    def claim(self, run: str, owner: str) -> None:
        with self.transaction():
            self.execute("UPDATE runs SET owner = ? WHERE id = ?", [owner, run])

    def confirm(self, run: str, owner: str) -> None:
        """Raise Replaced unless `owner` still drives the run."""
        if not self.execute("SELECT 1 FROM runs WHERE id = ? AND owner = ?", [run, owner]):
            raise Replaced(run)

    def length(self, run: str) -> int:
        return self.execute("SELECT max(seq) FROM events WHERE run = ?", [run])[0][0] or 0

    def events(self, run: str, after: int = 0, upto: int = 2**31 - 1) -> list[Event]:
        bodies = self.records(run, after, upto)
        if not after or any(map(is_sealed, bodies)):
            self.keyring(run).load()
        return [decode(unseal(body)[0] if is_sealed(body) else body) for body in bodies]

    def require_secrets(self, run: str, in_results: bool) -> None:
        """Raise UsageError if a mask would be run in place of a secret that is not known here."""
        sql = "SELECT body FROM events WHERE run = ? AND body LIKE ?"
        needed = RunCreated | StepDone if in_results else RunCreated
        for (body,) in self.execute(sql, [run, f"{SEALED_START}%"]):
            record, missing = unseal(body)
            if missing and isinstance(decode(record), needed):
                raise UsageError(
                    f"Run {run} uses the value of ${missing[0]}, which the database never holds. "
                    "Set that variable here, to the same value."
                )

    # Listings

    def runs(
        self,
        *,
        statuses: Collection[str] = (),
        prefix: str | None = None,
        stuck_at: str | None = None,
        before: float | None = None,
        limit: int | None = None,
        **equal: str | None,
    ) -> list[Summary]:
        """Runs, newest first. `equal` filters by column. A crashed run is stored as running."""
        filters: dict[str, list[object]] = {
            f"{column} = ?": [value] for column, value in equal.items() if value is not None
        }
        if statuses:
            filters[f"status IN ({', '.join('?' * len(statuses))})"] = [*statuses]
        if prefix is not None:
            filters["id >= ? AND id < ?"] = [prefix, prefix + "z"]
        if stuck_at is not None:
            filters["replace(stuck, ?, '') <> stuck"] = [f"\n{stuck_at}\n"]
        if before is not None:
            filters["created < ?"] = [before]
        where = " AND ".join(filters) or "1 = 1"
        sql = f"SELECT {', '.join(COLUMNS)} FROM runs WHERE {where} ORDER BY created DESC LIMIT ?"
        values = [value for values in filters.values() for value in values]
        return [Summary(*row) for row in self.execute(sql, [*values, limit or 2**62])]

    def delete(self, run: str) -> None:
        with self.transaction():
            self.execute("DELETE FROM events WHERE run = ?", [run])
            self.execute("DELETE FROM runs WHERE id = ?", [run])
        shutil.rmtree(self.folder(run), ignore_errors=True)

    # Files, for output that is too large for an event

    def folder(self, run: str) -> Path:
        return self.runs_folder / run

    def worktree_folder(self, run: str) -> Path:
        """The top of the run's git worktree, if it has one."""
        return self.home / "worktrees" / run

    def file(self, run: str, name: str) -> Path:
        """Where to read one of a run's files on this machine."""
        return self.folder(run) / name

    def publish(self, run: str, name: str, growing: bool = False) -> None:  # noqa: B027
        """Make a file in `folder` readable by every user of the store.

        A log may still be `growing`.
        """

    def fetch_files(self, run: str, prefix: str) -> None:  # noqa: B027
        """Bring a run's files whose names start with `prefix` into `folder`."""

    def drop_files(self, run: str) -> None:  # noqa: B027
        """Delete the shared copies of a run's files."""

    def publish_snapshot(self, run: str, tree: str, previous: str | None) -> None:  # noqa: B027
        """Make a snapshot, which is in this machine's archive, available to the others."""

    def fetch_snapshots(self, run: str) -> dict[str, str]:
        """Bring all of a run's snapshots into this machine's archive.

        A file that held another machine's secret comes masked. This returns those blobs' ids, by
        the ids that they stand in for.
        """
        return {}
