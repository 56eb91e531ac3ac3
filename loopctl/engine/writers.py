"""Keeping track of what may have written to the work directory since its last snapshot."""

import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from loopctl.events import Author


class Writers:
    """Tracks who may be writing to the work directory.

    A command that runs there counts as "run". An agent's process elsewhere, which could still reach
    it, counts as "unknown".
    """

    def __init__(self) -> None:
        self._active: Counter[Author] = Counter()
        self._seen: set[Author] = set()
        self._lock = threading.Lock()

    @contextmanager
    def active(self, author: Author) -> Iterator[None]:
        with self._lock:
            self._active[author] += 1
            self._seen.add(author)
        try:
            yield
        finally:
            with self._lock:
                self._active[author] -= 1

    def seen(self) -> set[Author]:
        """The authors that were active at any moment since `start_over`."""
        with self._lock:
            return set(self._seen)

    def start_over(self) -> set[Author]:
        """Return the authors seen so far, and forget those that are no longer active."""
        with self._lock:
            seen, self._seen = self._seen, set(+self._active)
        return seen


def likeliest_author(writers: Collection[Author]) -> Author:
    """Whom to credit with a change. It is the user's only if nothing else could have made it."""
    return "run" if "run" in writers else "unknown" if writers else "user"
