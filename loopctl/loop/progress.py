"""Counting rounds against the loop's limits."""

import math

from loopctl.agents.team import Report
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import StepFailed
from loopctl.events import Round
from loopctl.loop.verify import Verdict
from loopctl.spec.model import Spec
from loopctl.text import count, summarize_names
from loopctl.workspace.git import printable_paths

LONGEST_LIST = 10_000  # of changed paths in a round's record; `diff` has them all
NOTHING_CHANGED = "Nothing changed: no file, and no check result."


class GaveUp(StepFailed):
    """A loop reached one of its limits with the check still failing."""

    def __init__(self, key: str, cause: str, reason: str) -> None:
        super().__init__(key, cause)
        self.reason = reason


def rank(spec: Spec, verdict: Verdict, baseline: Verdict) -> tuple[float, ...]:
    """How far from passing the checks are, for comparing. Lower is better."""
    unread = unfinished = failed = passed = 0
    scored = False
    for check, result, first in zip(spec.verify, verdict.results, baseline.results, strict=True):
        reading = result.reading
        if check.hidden or not check.progress:
            continue
        scored |= reading.score is not None
        if result.passed:
            continue
        # One import error stands for a whole file of tests, so it is no gain over five failures.
        fewer_ran = (reading.ran or 0) < (first.reading.ran or 0)
        if reading.score is None or result.objection:
            unread += 1
            continue
        failed += reading.score.failed
        if fewer_ran or not reading.complete:
            unfinished += 1
            passed += reading.score.passed
    return (unread, unfinished, failed, -passed) if scored else (math.inf,)


class Progress:
    def __init__(self, spec: Spec, baseline: Verdict) -> None:
        self.spec = spec
        self.baseline = self.latest = baseline
        self.best = rank(spec, baseline, baseline)
        self.rounds: list[Round] = []
        self.reports: list[Report] = []

    def decide(self, context: Context, report: Report, verdict: Verdict) -> Round:
        ranked = rank(self.spec, verdict, self.baseline)
        ended: Round = step(
            context,
            lambda context: self._judge(context, report, verdict, ranked < self.best),
            Round,
            kind="round",
        )
        self.best, self.latest = min(self.best, ranked), verdict
        self.rounds.append(ended)
        self.reports.append(report)
        return ended

    def _judge(self, context: Context, report: Report, verdict: Verdict, is_best: bool) -> Round:
        snapshots, began = context.workspace.snapshots, self.latest.after
        paths = (
            snapshots.paths(began, verdict.before) if snapshots and began and verdict.before else []
        )
        changed = sorted(set(printable_paths(paths)) - set(verdict.put_back))
        restored = context.state.restored.get(context.key.removesuffix("decide") + "verify", [])
        is_stalled = (
            not verdict.passed and not changed and _results(verdict) == _results(self.latest)
        )
        notes = [*report.notes, verdict.objection]
        if restored:
            notes.append(
                f"Protected files were changed, and restored before the check: "
                f"{summarize_names(restored)}."
            )
        for check, result in zip(self.spec.verify, verdict.results, strict=True):
            notes.append(
                "A hidden check failed." if check.hidden and not result.passed else result.objection
            )
        notes.append(NOTHING_CHANGED if is_stalled else "")
        last = self.rounds[-1] if self.rounds else Round(0, False, None)
        return Round(
            round=context.round,
            passed=verdict.passed,
            exit_code=verdict.exit_code,
            score=verdict.score,
            changed=changed[:LONGEST_LIST],
            restored=restored,
            streak=0 if verdict.passed or is_best else last.streak + 1,
            stalled=last.stalled + 1 if is_stalled else 0,
            notes=list(dict.fromkeys(filter(None, notes))),
        )

    def give_up_at_a_limit(self, key: str) -> None:
        last, spec = self.rounds[-1], self.spec
        lately = f" in the last {last.stalled} rounds" if last.stalled > 1 else ""
        idle = f"Nothing changed{lately}." if last.stalled else ""
        if last.streak >= spec.max_consecutive_failures:
            cause = f"{count(last.streak, 'round')} in a row failed with no better score. {idle}"
            raise GaveUp(key, cause.strip(), "consecutive_failures")
        if last.stalled >= spec.max_stalled_rounds:
            raise GaveUp(key, idle, "stalled")
        if last.round >= spec.max_rounds:
            cause = f"The check still fails after {count(last.round, 'round')}. {idle}"
            raise GaveUp(key, cause.strip(), "max_rounds")


def _results(verdict: Verdict) -> list[tuple[int, str]]:
    return [(result.exit_code, result.reading.fingerprint) for result in verdict.results]
