"""What a pass is measured against: the test counts from before the agents had a hand in them."""

import re
from collections.abc import Sequence

import msgspec

from loopctl.check.output import ParsedOutput
from loopctl.check.run import CheckOutcome
from loopctl.engine.context import Context
from loopctl.engine.state import State
from loopctl.events import Round

LOOKED_BACK = 10  # runs, past those that never began a round


class Standard(msgspec.Struct, frozen=True):
    readings: list[ParsedOutput] = []  # one for each check; none before the baseline
    since: float = 0.0  # installed runners must not have been edited after this

    def with_baseline(self, results: Sequence[CheckOutcome], ended: float | None) -> "Standard":
        return self if self.readings else Standard([r.reading for r in results], ended or 0.0)

    def with_round(self, results: Sequence[CheckOutcome], rounds: Sequence[Round]) -> "Standard":
        """Where an import error kept the baseline from counting, the first full count stands in."""
        if any(re.search("(?i)test|spec", path) for ended in rounds for path in ended.changed):
            return self  # the count may include tests of the agent's own, which it may delete
        readings = []
        for known, new in zip(self.readings, (r.reading for r in results), strict=True):
            is_open = known.ran is None or not known.complete
            is_fuller = new.complete and (new.ran or 0) > (known.ran or 0)
            readings.append(new if is_open and is_fuller else known)
        return Standard(readings, self.since)


class _Recorded(msgspec.Struct):
    """The parts of the `origin` and `baseline` steps that are needed here."""

    standard: Standard = Standard()
    results: list[CheckOutcome] = []


def inherited(context: Context, tree: str | None) -> Standard:
    """The last run's standard, if its agents may have got round it and left exactly these files.

    Otherwise code that skips a test would fail one night's run, and pass the next one's baseline.
    """
    store, mine = context.run.store, context.state
    for row in store.runs(directory=mine.created.directory, limit=LOOKED_BACK):
        if row.status == "verified":
            break
        if row.id == mine.run or not (state := State(row.id, store.events(row.id))).round:
            continue
        is_doubtful = state.round > len(state.rounds) or state.rounds[-1].exit_code == 0
        is_same = state.definition.spec["verify"] == mine.definition.spec["verify"]
        if not (is_doubtful and is_same and [s.tree for s in state.snapshots[-1:]] == [tree]):
            break
        context.notice(f"Run {row.id} left these files unverified, so its test counts still hold.")
        origin, baseline = state.steps["origin"], state.steps["baseline"]
        standard = origin.value(_Recorded).standard
        return standard.with_baseline(baseline.value(_Recorded).results, baseline.ended)
    return Standard()
