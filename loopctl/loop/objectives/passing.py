"""The usual objective: one round that passes the check, and has earned it."""

from collections.abc import Iterator

from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.loop.best import leave_best_round
from loopctl.loop.checker import Checker
from loopctl.loop.history import GaveUp, History
from loopctl.loop.judge import Judge


class PassTheCheck:
    rank_racers = None

    def __init__(self, context: Context, checker: Checker, history: History) -> None:
        self._context, self._checker, self._history = context, checker, history
        self._judge = Judge(checker, history)

    def is_met_before_work(self) -> bool:
        may_skip = self._context.plan.spec.if_passing == "skip"
        return may_skip and self._judge.passes_untouched(self._context)

    def instructions(self, context: Context) -> Iterator[str]:
        if self._checker.baseline.passed and not self._history.rounds:
            yield "The check passes already. Keep it passing."
        if context.plan.spec.if_passing == "prove" and self._checker.expected.passed:
            yield context.plan.prompts["prove"]

    def assess(self, context: Context, report: Report) -> None:
        self._history.add(context, report, self._judge.verdict(context, report))

    def is_met(self) -> bool:
        return self._history.latest.passed

    def ends_at(self, context: Context, limit: GaveUp) -> bool:
        best = leave_best_round(context, self._checker, self._history)
        if not self._history.was_given_more_rounds():
            raise limit.saying(best.sentence)
        self._history.start_afresh(best.verdict(self._history))
        return False

    def before_stop(self) -> None:
        """Do nothing: the round under way stays in the directory, for `resume`."""

    def reply(self) -> str:
        return self._history.reports[-1].text
