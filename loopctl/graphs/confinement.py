"""Whether a graph's checks are confined. A check runs the agents' code, so it is if they are.

A graph's code may start an agent at any point, or never. Unless its spec gives it agents, its
checks are therefore confined from the moment that it reaches one that is confined.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from loopctl.engine.context import Context
from loopctl.errors import Halt, UsageError
from loopctl.scope import TICK


class CheckConfinement:
    """Tracks whether checks must be confined, for all of a graph's branches and calls."""

    def __init__(self) -> None:
        self._has_reached_agent = False
        self._unconfined_checks = 0
        self._changed = threading.Condition()

    def is_on(self, context: Context) -> bool:
        if context.plan.confines_checks or self._has_reached_agent:
            return True
        # A replay does not enter a finished g.step, whose function may have asked an agent.
        return context.state.usage.tokens > 0

    def turn_on(self) -> None:
        """Confine checks from here on. Call it at a confined agent's step, even on a replay."""
        with self._changed:
            self._has_reached_agent = True

    @contextmanager
    def around_check(self, context: Context) -> Iterator[bool]:
        """Yield whether the check that runs inside the block must be confined."""
        with self._changed:
            is_confined = self.is_on(context)
            self._unconfined_checks += not is_confined
        try:
            yield is_confined
        finally:
            with self._changed:
                self._unconfined_checks -= not is_confined
                self._changed.notify_all()

    def before_agent(self, context: Context) -> None:
        """Return once no unconfined check is left that could run what an agent writes."""
        try:
            _ = context.workspace.sandbox
        except UsageError as error:  # this machine cannot confine commands
            raise Halt("error", "agent_unavailable", str(error), context.key) from None
        with self._changed:
            while self._unconfined_checks:
                self._changed.wait(TICK)
                context.scope.check()
