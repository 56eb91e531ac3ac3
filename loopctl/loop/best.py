"""Leaving the best round in the directory of a loop that gives up."""

from functools import partial

import msgspec

from loopctl import events as e
from loopctl.agents.team import NO_REPORT
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.loop.checker import Checker, name_taken_back
from loopctl.loop.checks import CheckRun
from loopctl.loop.history import History, Verdict
from loopctl.loop.objections import OBJECTIONS_TO_EDITS
from loopctl.loop.originals import Edit, Files, restoring
from loopctl.loop.ruling import facts_of
from loopctl.workspace.archive import Blob
from loopctl.workspace.git import summarize_paths
from loopctl.workspace.ledger import Ledger


class BestRound(msgspec.Struct):
    number: int = 0  # 0 for the baseline
    tree: str | None = None  # None where the loop has no files
    checked: CheckRun | None = None  # if it was measured again, without its changes to the tests
    still_changed: str = ""  # where no round is kept: the files that could not be taken back

    @property
    def sentence(self) -> str:
        if self.tree is None:
            return ""
        if not self.number:
            but = f", except for {self.still_changed}" if self.still_changed else ""
            return f"No round was worth keeping, so the files are as they were{but}."
        without = ", without its changes to the check's files" if self.checked else ""
        return f"The directory holds round {self.number}, the best{without}."

    def verdict(self, history: History) -> Verdict:
        best = [history.baseline, *history.verdicts][self.number]
        tree = self.tree or history.latest.tree
        return Verdict(False, self.checked or best.checked, tree, notes=[self.sentence])


def leave_best_round(context: Context, checker: Checker, history: History) -> BestRound:
    return step(context.at("leave"), partial(_leave, checker, history), BestRound, kind="note")


def record_best_round(context: Context, number: int) -> None:
    """Record which round was left. Views show only the run's own loop, so a called one does not."""
    if not context.is_called:
        context.run.journal.buffer(e.LeftBestRound(number))


def go_back_to(context: Context, checker: Checker, edits: list[Edit]) -> str | None:
    """Replace the agents' work by these edits, and return the tree. It is in no round's diff."""
    return take_back(context, _files_to_write(context, checker, edits))


def take_back(context: Context, files: Files) -> str | None:
    """Put files back outside any round's diff, and return the tree."""
    if files:
        context.workspace.put_back(files, context.key)
        name_taken_back(context, files)
    return context.snapshot("run", round=0)


def _leave(checker: Checker, history: History, context: Context) -> BestRound:
    if checker.originals is None:
        return BestRound()
    context.snapshot()
    best, edits = _choose(context, checker, history)
    best.tree = go_back_to(context, checker, edits)
    if best.tree and not best.number:
        ignored = Ledger(context.run.store.folder(context.run.id)).replaced()
        shared = checker.originals.changes(best.tree).keys() - checker.start.inherited.keys()
        best.still_changed = summarize_paths({*shared, *ignored})
    record_best_round(context, best.number)
    return best


def _choose(context: Context, checker: Checker, history: History) -> tuple[BestRound, list[Edit]]:
    """The latest of the best rounds that no objection stands against."""
    verdicts = [history.baseline, *history.verdicts]
    candidates = {n: v.checked for n, v in enumerate(verdicts) if not v.is_objected_to}
    if checker.baseline.passed:  # it did not meet the goal, so any honest work is worth more
        del candidates[0]
    measured: dict[int, list[Edit]] = {}
    while candidates:
        number = min(
            candidates, key=lambda n: (not candidates[n].passed, history.rank(candidates[n]), -n)
        )
        if number in measured:
            return BestRound(number, checked=candidates[number]), measured[number]
        facts = facts_of(context, checker, NO_REPORT, verdicts[number].as_left())
        if not (number and context.plan.spec.protect):
            return BestRound(number), facts.edits
        if any(objection for find in OBJECTIONS_TO_EDITS for objection in find(facts)):
            del candidates[number]
        elif (edits := without_unapproved(facts.edits)) == facts.edits:
            return BestRound(number), edits
        else:  # its score may come from its changes to the check, so measure it without
            files, measured[number] = _files_to_write(context, checker, edits), edits
            candidates[number] = checker.check_with(
                context.at(str(number)), "", files, checker.expected
            )
    return BestRound(), facts_of(context, checker, NO_REPORT, checker.baseline).edits


def without_unapproved(edits: list[Edit]) -> list[Edit]:
    """The edits with the changes to the check's files taken out, except for added tests."""
    return [
        edit.with_check_restored()
        if edit.changes_the_check and not (edit.role == "test" and edit.only_adds)
        else edit
        for edit in edits
    ]


def _files_to_write(context: Context, checker: Checker, wanted: list[Edit]) -> Files:
    """What to write so that the agents' changes become `wanted`. Others' files are left alone."""
    snapshots = context.workspace.snapshots
    assert checker.originals and snapshots and snapshots.tree
    now = {edit.path: edit for edit in checker.originals.edits(snapshots.tree)}
    files = restoring(now.values(), "all") | {edit.path: edit.after for edit in wanted}
    before = {edit.path: edit.before for edit in wanted}

    def may_overwrite(path: str) -> bool:
        if path not in now:
            return Blob.of_file(snapshots.directory / path) == before[path]
        is_an_earlier_runs = (
            path in checker.start.inherited
            and checker.start.inherited[path].after == now[path].after
        )
        return now[path].is_agents and now[path].after != files[path] and not is_an_earlier_runs

    return {path: blob for path, blob in files.items() if may_overwrite(path)}
