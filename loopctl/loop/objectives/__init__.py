"""What a loop is for. An objective judges each round, and says when the loop is done."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.loop.checker import Checker
from loopctl.loop.history import GaveUp, History
from loopctl.loop.objectives.passing import PassTheCheck

# From each racer's copy to a few words on how it did there, with the winner first.
RankRacers = Callable[[Context, Mapping[str, Context]], dict[str, str]]


class Objective(Protocol):
    @property
    def rank_racers(self) -> RankRacers | None:
        """The function that picks among racers that pass. With None, the first to pass wins."""

    def is_met_before_work(self) -> bool:
        """Whether the loop needs no round at all."""

    def instructions(self, context: Context) -> Iterator[str]:
        """What a round's agents are told about the objective, a paragraph at a time."""

    def assess(self, context: Context, report: Report) -> None:
        """Judge a round's work, and add the round to the history."""

    def is_met(self) -> bool:
        """Whether the latest round ends the loop."""

    def ends_at(self, context: Context, limit: GaveUp) -> bool:
        """Leave the best work in the directory, and raise `limit` unless it is good enough.

        False means that the limit has since been lifted, so the loop goes on.
        """

    def before_stop(self) -> None:
        """Put the directory in order, for a run that stops in the middle of the loop."""

    def reply(self) -> str:
        """The team's reply in the round that met it."""


def objective_for(context: Context, checker: Checker, history: History) -> Objective:
    if context.plan.spec.metric:  # most runs need not load the statistics
        from loopctl.loop.objectives.improving import ImproveTheMetric

        return ImproveTheMetric(context, checker, history)
    return PassTheCheck(context, checker, history)
