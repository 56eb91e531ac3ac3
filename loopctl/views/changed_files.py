"""The files that a live run has changed so far, looked up without holding up its driver."""

import threading
import time
from contextlib import suppress

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.run import recording
from loopctl.run.history import changes
from loopctl.store import Store
from loopctl.workspace.git import printable_paths

MIN_PAUSE_SECONDS = 2.0
PAUSE_FACTOR = 10  # pause this many times as long as a search took
FINISH_TIMEOUT_SECONDS = 1.0


class ChangedFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._paths: list[str] = []
        self._thread: threading.Thread | None = None
        self._next_look = time.monotonic() + MIN_PAUSE_SECONDS

    def latest(self, state: State) -> list[str]:
        """The files that the last search found. It starts another search if one is due."""
        is_looking = self._thread is not None and self._thread.is_alive()
        if state.snapshots and not is_looking and time.monotonic() >= self._next_look:
            self._thread = threading.Thread(target=self._look, args=[state], daemon=True)
            self._thread.start()
        return self._paths

    def finish(self) -> None:
        """Give a search that is under way a moment to remove its temporary files."""
        if self._thread:
            self._thread.join(FINISH_TIMEOUT_SECONDS)

    def _look(self, state: State) -> None:
        began = time.monotonic()
        with suppress(UsageError, OSError):  # files come and go while the agents work
            recorded = changes.work_of(self._store, state).listed
            pending = recording.pending_paths(self._store, state)
            self._paths = sorted(printable_paths({*recorded, *pending}))
        ended = time.monotonic()
        self._next_look = ended + max(MIN_PAUSE_SECONDS, PAUSE_FACTOR * (ended - began))
