"""What the journal says of one step."""

import time
from typing import TypeVar

import msgspec

from loopctl import events as e

T = TypeVar("T")


class Step(msgspec.Struct, gc=False):
    key: str
    kind: str
    status: str = "running"
    args: str = ""
    label: str = ""
    round: int = 0  # of the run's own loop, or 0
    attempts: int = 0
    failures: int = 0
    final: bool = False  # it failed, and gets no more attempts
    error: str | None = None
    result: msgspec.Raw = e.NULL
    started: float = 0.0
    ended: float | None = None
    seconds: float = 0.0  # from its start to its end, less the time that the run was stopped
    downtime_before: float = 0.0  # the run's, as the step began
    began: int = 0  # positions in the journal, since clocks can tie or step back
    finished: int = 0
    inherited: bool = False
    skipped: bool = False
    undone: int = 0  # how often it was compensated and then run again
    waiting: e.StepWaiting | None = None
    answer: e.Answered | None = None

    @property
    def card(self) -> e.Card | None:
        """What it asks of a person, while it waits."""
        return self.waiting.card if self.waiting else None

    @property
    def deadline(self) -> float | None:
        """When its card expires, or its sleep ends."""
        return self.waiting.until if self.waiting else None

    @property
    def is_overdue(self) -> bool:
        """Whether its card has expired, which only a driver records."""
        return bool(self.card and self.deadline and self.deadline < time.time())

    def is_answered_or_overdue(self) -> bool:
        return self.answer is not None or self.is_overdue

    def value(self, kind: type[T]) -> T:
        return msgspec.json.decode(self.result, type=kind)
