"""One request, as pages and actions see it."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from loopctl import events as e
from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.text import one_line

MAX_CACHED_RUNS = 16

T = TypeVar("T")


class NotFound(UsageError):
    pass


class Unchanged(Exception):
    """The browser already shows this page."""


class Page(NamedTuple):
    template: str
    values: dict[str, Any]
    status: int = 200


class Redirect(NamedTuple):
    path: str
    message: str = ""
    is_refusal: bool = False
    page: Page | None = None  # to show there, in place of the path's own


class States:
    """The states of the runs last looked at, so that a live page reads only the new events."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept = lru_cache(MAX_CACHED_RUNS)(lambda run: (threading.Lock(), State(run)))

    @contextmanager
    def current(self, run: str) -> Iterator[State]:
        lock, state = self._kept(run)
        with lock:
            state.refresh(self._store)
            yield state

    def time_at_work(self, run: str) -> float:
        """A run's working time.

        Call it before `current`, or two threads could wait for each other.
        """
        with self.current(run) as state:
            return state.worked(time.time())

    def is_asking(self, run: str) -> bool:
        with self.current(run) as state:
            return bool(state.approvals())


@dataclass
class Visit:
    store: Store
    directory: Path  # where loops are looked up
    values: Mapping[str, str]  # from the query, the form and the path
    load: Callable[[str], State]
    states: States
    seen: str | None = None  # the stamp of the page that the browser shows
    stamp: str | None = None

    def get(self, name: str) -> str:
        return self.values.get(name, "")

    def number(self, name: str) -> float | None:
        if not self.get(name):
            return None
        with suppress(ValueError):
            if 0 <= (number := float(self.get(name))) < math.inf:
                return number
        raise UsageError(f"{name} must be a number, not {one_line(self.get(name))!r}.")

    def whole(self, name: str) -> int:
        return int(self.number(name) or 0)

    def paged(self, items: Sequence[T], size: int) -> tuple[Sequence[T], dict[str, int]]:
        """The items of the page that was asked for, and what the pager needs."""
        pages = max(math.ceil(len(items) / size), 1)
        page = min(self.whole("page"), pages - 1)
        return items[page * size : (page + 1) * size], {"page": page, "pages": pages}

    def state(self) -> State:
        run = self.get("run")
        if not self.store.length(run):
            raise NotFound(f"There is no run {one_line(run)}. It may have been pruned.")
        return self.load(run)

    def depends_on(self, *parts: object) -> None:
        """Raise Unchanged if the page is made from the same values as the one that is shown."""
        self.stamp = f'"{e.digest(parts)}"'
        if self.stamp == self.seen:
            raise Unchanged
