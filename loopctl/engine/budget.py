"""A run's one budget. A model call reserves its worst case first, so the limits are hard."""

import math
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from loopctl.engine.state import State
from loopctl.errors import Halt
from loopctl.scope import TICK, Scope
from loopctl.spec.units import format_duration

MIN_REPLY_TOKENS = 256  # a call with room for less is not worth making


class RunBudget:
    def __init__(self, state: State) -> None:
        self._state = state
        self._released = threading.Condition()
        self._reserved: list[tuple[int, float]] = []
        self._least_input = 0

    def left(self) -> tuple[float, float]:
        """The tokens and dollars that are not spent."""
        limits, usage = self._state.limits, self._state.usage
        tokens = math.inf if limits.tokens is None else limits.tokens - usage.tokens
        return tokens, limits.usd - usage.usd

    def check(self, key: str) -> None:
        """Stop the run if nothing is left."""
        self.check_time()
        tokens, usd = self.left()
        if tokens <= 0 or usd <= 0:
            raise self.exhausted("tokens" if tokens <= 0 else "usd", key)

    def check_time(self) -> None:
        limit = self._state.limits.time
        if self._state.worked(time.time()) >= limit:
            raise Halt(
                "stopped", "time", f"The time budget of {format_duration(limit)} is used up."
            )

    def exhausted(self, reason: str, key: str) -> Halt:
        """The halt for a budget that is used up. `reason` is "tokens" or "usd"."""
        limits, usage = self._state.limits, self._state.usage
        spent = {
            "tokens": f"{usage.tokens:,} of {limits.tokens or 0:,} tokens",
            "usd": f"${usage.usd:.2f} of ${limits.usd:.2f}",
        }[reason]
        return Halt("stopped", reason, f"{spent} spent, and the next call would not fit.", key)

    def underestimated(self, input: int) -> None:
        """Raise later estimates, as a call was billed more input than it sent (by a gateway)."""
        self._least_input = min(self._least_input or input, input)

    @contextmanager
    def reserve(
        self, key: str, scope: Scope, input: int, output: int, cost: Callable[[int, int], float]
    ) -> Iterator[int]:
        """Set aside room for a call, and yield how many output tokens it may use.

        `cost` gives the call's highest cost for its input and output tokens. The caller records
        what it spent before the block ends.
        """
        with self._released:
            while True:
                input = max(input, self._least_input)
                price = partial(cost, input)
                tokens, usd = self.left()
                tokens -= sum(held for held, _ in self._reserved)
                usd -= sum(held for _, held in self._reserved)
                room = int(min(output, tokens - input))
                short_of = "tokens" if room < MIN_REPLY_TOKENS else "usd"
                if room > 0 and price(room) > usd:
                    room = bisect_right(range(room), usd, key=price) - 1
                # Calls under way will release most of their reservation, so wait rather than
                # shorten the reply.
                if room == output or (room >= MIN_REPLY_TOKENS and not self._reserved):
                    break
                if not self._reserved:
                    raise self.exhausted(short_of, key)
                self._released.wait(TICK)
                scope.check()
            share = (input + room, price(room))
            self._reserved.append(share)
        try:
            yield room
        finally:
            with self._released:
                self._reserved.remove(share)
                self._released.notify_all()
