"""Where runs are kept. All SQL lives in this package."""

import os
from importlib.util import find_spec
from pathlib import Path

from loopctl.errors import UsageError
from loopctl.store.base import Replaced, Store, Summary
from loopctl.store.sqlite import SqliteStore

__all__ = ["DATABASE_URL", "Replaced", "Store", "Summary", "home", "open_store"]

DATABASE_URL = "LOOPCTL_DATABASE_URL"


def home() -> Path:
    if chosen := os.environ.get("LOOPCTL_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_state_path("loopctl").resolve()


def open_store() -> Store:
    if not (url := os.environ.get(DATABASE_URL)):
        return SqliteStore(home())
    if not (find_spec("psycopg") and find_spec("procrastinate")):
        raise UsageError(f"${DATABASE_URL} is set, which needs loopctl's `fleet` extra installed.")
    from loopctl.store.postgres import PostgresStore

    return PostgresStore(home(), url)
