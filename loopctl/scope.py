"""Stopping work that is under way: cancellation and deadlines, nested."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TICK = 0.05  # how often blocking work looks for a reason to stop


class Interrupted(BaseException):
    """Unwinds the work inside `scope`. Whoever made that scope catches it."""

    def __init__(self, scope: "Scope", why: str) -> None:
        super().__init__(why)
        self.scope = scope


class Scope:
    """A stretch of work that can be stopped or can time out.

    Stopping it stops the scopes inside.
    """

    def __init__(self, parent: "Scope | None" = None, timeout: float | None = None) -> None:
        self._parent = parent
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.cause: BaseException | None = None
        self._cleanups: list[Callable[[], None]] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        """`with scope:` ends quietly when this scope, and no outer one, is interrupted."""
        while self._cleanups:
            self._cleanups.pop()()
        return isinstance(error, Interrupted) and error.scope is self

    def at_exit(self, cleanup: Callable[[], None]) -> None:
        """Call `cleanup` when the `with` block of this scope ends."""
        self._cleanups.append(cleanup)

    def stop(self, cause: BaseException) -> None:
        """Make all work inside this scope raise `cause`. The first cause stands."""
        self.cause = self.cause or cause

    def check(self) -> None:
        """Raise if this scope, or one around it, has been stopped or has timed out."""
        if self._parent:
            self._parent.check()
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.stop(Interrupted(self, "timed out"))
        if self.cause:
            raise self.cause.with_traceback(None)

    def extend(self, seconds: float) -> None:
        """Postpone this deadline and those around it, for a wait that should not count as work."""
        if self._deadline is not None:
            self._deadline += seconds
        if self._parent:
            self._parent.extend(seconds)


@contextmanager
def repeating(call: Callable[[], None], seconds: float) -> Iterator[None]:
    """While the block runs, make a call at this interval, in a thread."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(seconds):
            call()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
