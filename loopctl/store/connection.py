"""One connection to PostgreSQL that threads share, and that outlasts a restart of the server."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from loopctl.errors import UsageError

T = TypeVar("T")

RECONNECT_TIMEOUT_SECONDS = 120.0  # for a server that went away

# Without these, either end would take hours to notice that the other's machine is gone.
_CLIENT_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_SESSION = """
    SET tcp_keepalives_idle = 10;
    SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3;
    SET idle_in_transaction_session_timeout = '10s';  -- a frozen process must not keep row locks
    SET default_transaction_isolation = 'read committed';
"""
# That timeout misses a process that froze halfway through sending or reading a statement.
_END_FROZEN = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND starts_with(application_name, 'loopctl ')
    AND wait_event_type = 'Client' AND xact_start < now() - interval '10s'
"""


class ConnectionLost(ConnectionError):
    pass


def settings_from(url: str) -> dict[str, Any]:
    """What to connect with. No error quotes the URL, which may hold a password."""
    with suppress(psycopg.Error, ValueError):
        if url.startswith(("postgresql://", "postgres://")):
            given = conninfo_to_dict(url)
            # A stray @ or / in a password puts the rest of it in the host or the database's name.
            if "@" not in f"{given.get('host')}{given.get('port')}{given.get('dbname')}":
                return {**_CLIENT_DEFAULTS, **given, "client_encoding": "utf8"}
    raise UsageError(
        "$LOOPCTL_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with special characters percent-encoded."
    )


class Connection:
    def __init__(self, url: str) -> None:
        self.settings = settings_from(url)
        self.reconnect_timeout = RECONNECT_TIMEOUT_SECONDS
        self.last_contact = time.monotonic()
        self.locks: set[int] = set()  # advisory locks, which a new session takes again
        self._name = f"loopctl {os.urandom(6).hex()}"
        self._mutex = threading.RLock()
        self._in_transaction = False
        self.session = self._connect()

    def _connect(self) -> psycopg.Connection[Any]:
        settings = {**self.settings, "application_name": self._name}
        session = psycopg.connect(**settings, autocommit=True)
        session.execute(_SESSION)
        return session

    def _reconnect(self) -> None:
        self.session = self._connect()
        # If only the network failed, the old session still has our locks.
        self.session.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE application_name = %s AND pid <> pg_backend_pid()",
            [self._name],
        )
        for key in list(self.locks):
            self.session.execute("SELECT pg_try_advisory_lock(%s)", [key])

    def call(self, use: Callable[[psycopg.Connection[Any]], T]) -> T:
        """Use the session. Outside a transaction, do so again until the server answers."""
        with self._mutex:
            deadline = None
            while True:
                try:
                    if self.session.closed and not self._in_transaction:
                        self._reconnect()
                    result = use(self.session)
                except Exception as error:
                    if not self.session.closed:
                        raise
                    deadline = deadline or time.monotonic() + self.reconnect_timeout
                    if self._in_transaction or time.monotonic() >= deadline:
                        raise ConnectionLost(f"the database is unreachable: {error}") from None
                    time.sleep(0.2)
                else:
                    self.last_contact = time.monotonic()
                    return result

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        def use(session: psycopg.Connection[Any]) -> list[Any]:
            if parameters:
                cursor = session.execute(_placeholders(sql), _storable(parameters), binary=True)
            else:
                cursor = session.execute(sql)
            return cursor.fetchall() if cursor.description else []

        return self.call(use)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self.transaction():
            values = [_storable(row) for row in rows]
            self.call(lambda session: session.cursor().executemany(_placeholders(sql), values))

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[None]:
        with self._mutex:
            if self._in_transaction:
                yield
                return
            self.execute(begin)
            self._in_transaction = True
            try:
                yield
                self.execute("COMMIT")
            except BaseException:
                with suppress(psycopg.Error):
                    self.session.rollback()
                raise
            finally:
                self._in_transaction = False

    def atomically(self, change: Callable[[], T]) -> T:
        with self._mutex:
            while True:
                began = False
                try:
                    with self.transaction("BEGIN; SET LOCAL lock_timeout = '2s'"):
                        began = True
                        return change()
                except psycopg.errors.LockNotAvailable:
                    if self._in_transaction:
                        raise
                    with suppress(psycopg.errors.InsufficientPrivilege):
                        self.execute(_END_FROZEN)
                except ConnectionLost:
                    if self._in_transaction or not began:  # BEGIN has waited for the server already
                        raise


def _placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _storable(values: Sequence[object]) -> list[object]:
    """PostgreSQL's text holds no NUL and no lone surrogate. Events have them escaped, as JSON."""
    return [
        value.replace("\0", "\ufffd").encode(errors="replace").decode()
        if isinstance(value, str)
        else value
        for value in values
    ]
