"""Running branches side by side, in threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from loopctl.engine.context import Branch, Context
from loopctl.engine.steps import Waiting
from loopctl.scope import TICK

T = TypeVar("T")

MAX_THREADS = 1000


def fan_out(
    context: Context, branches: Sequence[tuple[str, Callable[[Context], T]]], limit: int
) -> list[T]:
    """Run each named branch under `context.key`, `limit` at a time. Results keep the given order.

    A branch that fails stops no other, so that a retry has only the failures left to do.
    """
    return _FanOut(context, branches, min(limit, MAX_THREADS)).run()


class _FanOut(Generic[T]):
    def __init__(
        self, context: Context, branches: Sequence[tuple[str, Callable[[Context], T]]], limit: int
    ) -> None:
        self.context = context
        self.branches = branches
        self.limit = limit
        self.queue = deque(range(len(branches)))
        self.results: dict[int, T] = {}
        self.errors: dict[int, BaseException] = {}
        self.waiting_branches: dict[int, Waiting] = {}  # these hold no thread

    def run(self) -> list[T]:
        threads: list[threading.Thread] = []
        while True:
            threads = [thread for thread in threads if thread.is_alive()]
            for index, waiting in list(self.waiting_branches.items()):
                if waiting.ready():
                    del self.waiting_branches[index]
                    self.queue.appendleft(index)
            for _ in range(min(self.limit - len(threads), len(self.queue))):
                threads.append(threading.Thread(target=self.work, daemon=True))
                threads[-1].start()
            if not threads:
                return self.outcome()
            threads[0].join(TICK)

    def work(self) -> None:
        while True:
            try:
                index = self.queue.popleft()
            except IndexError:
                return
            name, function = self.branches[index]
            context = self.context.at(name)
            context.branch = Branch()
            try:
                result = function(context)
                if context.branch.halt:
                    raise context.branch.halt
                self.results[index] = result
            except Waiting as waiting:
                self.waiting_branches[index] = waiting
            except BaseException as error:
                self.errors[index] = error

    def outcome(self) -> list[T]:
        """The branches' results, or else raise the first error, or else the first wait."""
        if self.errors:
            # A stop outranks a failure: the failure is raised again when the run goes on.
            first = min(self.errors, key=lambda i: (isinstance(self.errors[i], Exception), i))
            raise self.errors[first]
        if self.waiting_branches:
            waits = [self.waiting_branches[index] for index in sorted(self.waiting_branches)]
            shown = min(waits, key=lambda wait: wait.reason == "sleep")
            raise Waiting(
                shown.reason or "",
                shown.message,
                shown.key or "",
                lambda: any(wait.ready() for wait in waits),
            )
        return [self.results[index] for index in range(len(self.branches))]
