"""Where runs are kept. All SQL lives in this package."""

import os
from pathlib import Path

from loopctl.store.base import Replaced, Store, Summary
from loopctl.store.sqlite import SqliteStore

__all__ = ["Replaced", "Store", "Summary", "home", "open_store"]


def home() -> Path:
    if chosen := os.environ.get("LOOPCTL_HOME"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_state_path("loopctl").resolve()


def open_store() -> Store:
    return SqliteStore(home())
