"""A loop's rounds so far, counted against its limits."""

import math
from dataclasses import dataclass, field

import msgspec

from loopctl import events as e
from loopctl.agents.team import NO_REPORT, Report
from loopctl.engine import keys
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.errors import StepFailed
from loopctl.loop.checks import CheckRun
from loopctl.spec.model import Spec
from loopctl.text import count, summarize_names

MAX_LISTED_PATHS = 10_000  # in a round's record; `diff` has them all
NOTHING_CHANGED = "Nothing changed: no file, and no check result."

Rank = tuple[float, ...]  # how far from passing the checks are; lower is better


class GaveUp(StepFailed):
    """A loop reached one of its limits without meeting its objective."""

    def __init__(self, key: str, cause: str, reason: str) -> None:
        super().__init__(key, cause)
        self.reason = reason

    def saying(self, more: str) -> "GaveUp":
        """The same error, with a sentence added."""
        return GaveUp(self.key, f"{self.cause} {more}".strip(), self.reason)


@dataclass
class Verdict:
    """How a round's work was judged."""

    passed: bool
    checked: CheckRun  # what it is scored by: under the originals, if those were put back
    tree: str | None  # the directory as the round leaves it
    changed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    evidence: e.Evidence | None = None
    is_objected_to: bool = False  # so its changes must not be what a failed run leaves
    is_blocked: bool = False
    measured: e.Measured | None = None
    is_kept: bool | None = None  # None in a loop with no metric

    def as_left(self) -> CheckRun:
        """The round's check results, with `after` set to the tree that the round left."""
        return msgspec.structs.replace(self.checked, after=self.tree)


def rank(spec: Spec, checked: CheckRun, baseline: CheckRun) -> Rank:
    """How far the checks are from passing. Lower is better.

    It compares, in order: failing checks with no score, checks that ran too few tests, failed
    tests, and passed tests.
    """
    unread = unfinished = failed = passed = 0
    is_scored = False
    for check, result, first in zip(spec.verify, checked.results, baseline.results, strict=True):
        output = result.reading
        if check.hidden or not check.progress:
            continue
        is_scored |= output.score is not None
        if result.passed:
            continue
        if output.score is None or result.objection:
            unread += 1
            continue
        failed += output.score.failed
        # One import error stands for a whole file of tests, so it is no gain over five failures.
        if (output.ran or 0) < (first.reading.ran or 0) or not output.complete:
            unfinished += 1
            passed += output.score.passed
    return (unread, unfinished, failed, -passed) if is_scored else (math.inf,)


class History:
    def __init__(self, context: Context, baseline: CheckRun) -> None:
        self._context, self._spec = context, context.plan.spec
        self.baseline = Verdict(False, baseline, baseline.after)
        self.latest = self.baseline
        self.rounds: list[e.Round] = []
        self.reports: list[Report] = []
        self.verdicts: list[Verdict] = []
        self._best = self.rank(baseline)
        self._counts = e.Round(0, False, None)  # the streaks that the next round adds to

    @property
    def max_rounds(self) -> int:
        given = None if self._context.is_called else self._context.state.limits.rounds
        return given or self._spec.max_rounds

    @property
    def rounds_without_progress(self) -> int:
        return sum(ended.streak > 0 or ended.kept is False for ended in self.rounds)

    def reasons_for_declining(self) -> list[str]:
        """What people said when they turned down one of this loop's rounds."""
        rounds = self._context.at("round").key
        answers = (x for x in self._context.state.answers if keys.is_within(x.key, rounds))
        return [answer.why for answer in answers if answer.why and not answer.approved]

    def rank(self, checked: CheckRun) -> Rank:
        return rank(self._spec, checked, self.baseline.checked)

    def add(self, context: Context, report: Report, verdict: Verdict) -> None:
        """Record how a round ended."""
        ended: e.Round = step(
            context.at("decide"),
            lambda _: self._round_record(report, verdict),
            e.Round,
            kind="round",
        )
        self._best = (
            self._best if verdict.is_objected_to else min(self._best, self.rank(verdict.checked))
        )
        self.rounds.append(ended)
        self.reports.append(report)
        self.verdicts.append(verdict)
        self.latest, self._counts = verdict, ended
        if verdict.is_blocked:  # a person will have acted by the time it goes on
            self.start_afresh(verdict)

    def start_afresh(self, latest: Verdict) -> None:
        """Reset the counts of failed and stalled rounds, and go on from this verdict."""
        self.latest, self._counts = latest, e.Round(0, False, None)

    def would_be_last(self, verdict: Verdict) -> bool:
        """Whether the loop gives up if the round under way fails with this verdict."""
        return self._limit_after(self._round_record(NO_REPORT, verdict)) is not None

    def limit_reached(self) -> GaveUp | None:
        return self._limit_after(self.rounds[-1])

    def was_given_more_rounds(self) -> bool:
        """Whether `resume --max-rounds` came after the loop gave up at its latest round."""
        context, number = self._context, len(self.rounds)
        gave_up = context.state.steps[context.in_round(number).at("leave").key].finished
        is_later = not context.is_called and context.state.rounds_position > gave_up
        return self._has_begun(number + 1) or (is_later and self.max_rounds > number)

    def _has_begun(self, number: int) -> bool:
        return self._context.in_round(number).at("work").key in self._context.state.steps

    def _limit_after(self, last: e.Round) -> GaveUp | None:
        """The limit that the loop has reached once this round has ended, if any."""
        spec, here = self._spec, self._context.in_round(last.round)
        gave_up_before = here.at("leave").key in here.state.steps
        if self._has_begun(last.round + 1) and not gave_up_before:
            return None  # a limit that was lowered since does not reach back
        refusal = self.reports[last.round - 1].refusal if last.round <= len(self.reports) else ""
        if refusal and self.rounds_without_progress >= len(spec.agents[0].models):
            return GaveUp(here.key, refusal, "refused")  # and there is no other model to ask
        lately = f" in the last {last.stalled} rounds" if last.stalled > 1 else ""
        idle = f" Nothing changed{lately}." if last.stalled else ""
        if last.streak >= spec.max_consecutive_failures:
            cause = f"{count(last.streak, 'round')} in a row failed with no better score.{idle}"
            return GaveUp(here.key, cause, "consecutive_failures")
        if last.stalled >= spec.max_stalled_rounds:
            return GaveUp(here.key, idle.strip(), "stalled")
        if last.round >= self.max_rounds or gave_up_before:
            how = "The check still fails" if last.failing else "No pass has counted"
            how = "The loop ended" if spec.metric else how
            cause = f"{how} after {count(last.round, 'round')}.{idle}"
            return GaveUp(here.key, cause, "max_rounds")
        return None

    def _round_record(self, report: Report, verdict: Verdict) -> e.Round:
        checked, counts = verdict.checked, self._counts
        changed = verdict.changed
        is_same = _outcomes(checked) == _outcomes(self.latest.checked)
        is_stalled = (not verdict.passed or verdict.is_kept is False) and not changed and is_same
        is_best = not verdict.is_objected_to and self.rank(checked) < self._best
        notes = [*report.notes, checked.objection, *verdict.notes]
        measured = verdict.measured or e.Measured(True)
        notes.append(measured.digest if measured.noise or not measured.passed else "")
        if names := summarize_names(measured.left_out):
            notes.append(f"Changes to data and to ignored files do not count: {names}.")
        if verdict.restored:
            notes.append(f"The originals were put back: {summarize_names(verdict.restored)}.")
        for check, result in zip(self._spec.verify, checked.results, strict=True):
            is_secret = check.hidden and not result.passed
            notes.append("A hidden check failed." if is_secret else result.objection)
        notes.append(NOTHING_CHANGED if is_stalled and not verdict.restored else "")
        return e.Round(
            round=len(self.rounds) + 1,
            passed=verdict.passed,
            exit_code=checked.exit_code,
            score=checked.score,
            changed=changed[:MAX_LISTED_PATHS],
            restored=verdict.restored[:MAX_LISTED_PATHS],
            streak=0 if verdict.passed or is_best else counts.streak + 1,
            stalled=counts.stalled + 1 if is_stalled else 0,
            notes=list(dict.fromkeys(filter(None, notes))),
            failing=checked.failing,
            evidence=verdict.evidence if verdict.passed else None,
            metric=measured.value,
            kept=verdict.is_kept,
            rival=measured.rival,
            noise=None if measured.value is None else measured.noise,
        )


def _outcomes(checked: CheckRun) -> list[tuple[int, str]]:
    return [(result.exit_code, result.reading.fingerprint) for result in checked.results]
