"""The verdict on a round: the check, then the rules, then the reviewer, and if needed a person."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from loopctl import events as e
from loopctl.agents.team import NO_REPORT, Report
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.loop.approval import ask_a_person
from loopctl.loop.blocked import reason_blocked
from loopctl.loop.checker import Checker
from loopctl.loop.checks import CheckRun
from loopctl.loop.history import History, Verdict
from loopctl.loop.originals import restoring
from loopctl.loop.review import ReviewResult, review
from loopctl.loop.ruling import Ruling, rule_on
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_paths

MAX_ATTEMPTS = 5  # at judging one round, while something else keeps changing its files


class Judge:
    def __init__(
        self,
        checker: Checker,
        history: History,
        measure: Callable[[Context], e.Measured] | None = None,
    ) -> None:
        """With `measure`, the reviewer and a person are asked only about rounds that gain."""
        self._checker, self._history, self._measure = checker, history, measure
        # Keyed by a digest of the change, so that the same change is never reviewed or approved
        # twice.
        self._reviews: dict[str, ReviewResult] = {}
        self._approved: set[str] = set()

    def verdict(self, context: Context, report: Report) -> Verdict:
        """Judge the files as the agents left them, and again if they change meanwhile."""
        self._reviews.clear()
        for attempt in range(1, MAX_ATTEMPTS + 1):
            here = context if attempt == 1 else context.at(f"again/{attempt}")
            verdict = self._for_a_person_if_disputed(self.check(here, report))
            if not verdict.checked.passed:
                return verdict
            if _was_passed_without_rules(context):
                return replace(verdict, passed=True, is_blocked=False)
            ruling = rule_on(here, self._checker, report, verdict.checked)
            if not ruling.is_outdated:
                verdict = self._decide(here, report, replace(verdict, tree=ruling.tree), ruling)
                if not verdict.passed or _files_are_unchanged(here, verdict):
                    return verdict
        return replace(
            verdict, passed=False, notes=["The files kept changing while they were judged."]
        )

    def passes_untouched(self, context: Context) -> bool:
        """Whether the baseline passes, even without an earlier run's unverified changes."""
        checker = self._checker
        if not (checker.baseline.passed and checker.start.has_inherited):
            return checker.baseline.passed
        here, nobody = context.at("inherited"), NO_REPORT
        checked = self.check(here, nobody).checked
        return checked.passed and rule_on(here, checker, nobody, checked).is_clean

    def check(self, context: Context, report: Report) -> Verdict:
        """Run the checks. The verdict is a failure until the rules have been applied."""
        checked = self._checker.verify(context, report.text, self._history.latest.as_left())
        lost = (
            _lost_tests(context, checked)
            if context.plan.spec.protect and not checked.passed
            else []
        )
        is_forged = any(not result.passed and not result.exit_code for result in checked.results)
        return Verdict(
            passed=False,
            checked=checked,
            tree=checked.after,
            changed=checked.changed,
            restored=context.state.restored.get(context.key, []),
            notes=lost,
            is_objected_to=bool(checked.objection or lost or is_forged),
            is_blocked=reason_blocked(report) is not None,
        )

    def _for_a_person_if_disputed(self, verdict: Verdict) -> Verdict:
        """Let a check that fails only by a disputed failure go on to the rules and a card.

        Until the agents are blocked or out of rounds, that failure is theirs to mend.
        """
        allowed = verdict.checked.with_disputes_allowed()
        has_work = verdict.tree != self._history.baseline.tree
        if verdict.checked.passed or not (allowed.passed and has_work):
            return verdict
        # A script that exited 0 over the baseline's failures says nothing by exiting 0 now.
        pairs = zip(self._checker.baseline.results, verdict.checked.results, strict=True)
        is_blind = any(new.may_be_printed and not old.exit_code for old, new in pairs)
        is_stuck = verdict.is_blocked or (not is_blind and self._is_last_chance(verdict))
        return replace(verdict, checked=allowed) if is_stuck else verdict

    def _decide(
        self, context: Context, report: Report, verdict: Verdict, ruling: Ruling
    ) -> Verdict:
        is_wrong = ruling.is_unearned or bool(ruling.objections)
        is_unfinished = bool(ruling.shortcomings) or (
            verdict.is_blocked and self._checker.expected.passed and ruling.is_clean
        )
        if self._measure and not (is_wrong or is_unfinished):
            measured = self._measure(context)
            verdict = replace(verdict, measured=measured, tree=measured.tree)
            if not measured.is_better:
                doubts = [doubt.for_agents() for doubt in ruling.doubts]
                return replace(verdict, passed=measured.passed and not doubts, notes=doubts)
        reviewed = ReviewResult()
        if not (is_wrong or is_unfinished):
            reviewed = self._reviews.get(ruling.contents) or review(
                context, self._checker, verdict, self._history.reasons_for_declining()
            )
            self._reviews[ruling.contents] = reviewed
        reasons = [
            *(doubt.for_agents() for doubt in ruling.doubts),
            *ruling.objections,
            *reviewed.sentences(),
        ]
        evidence = msgspec.structs.replace(
            ruling.evidence, reviewed=reviewed.is_whole, unreviewed=reviewed.why_not
        )
        passed = replace(verdict, passed=True, is_blocked=False, evidence=evidence)
        failed = replace(
            verdict,
            checked=ruling.failed or verdict.checked,
            notes=[*ruling.shortcomings, *reasons],
            is_objected_to=bool(reasons),
        )
        if not (reasons or is_unfinished):
            return passed
        if is_unfinished or not self._needs_approval(failed, ruling, reviewed):
            return (
                self._with_originals_restored(context, failed, ruling)
                if ruling.is_unearned
                else failed
            )
        if ruling.contents not in self._approved:
            if refusal := ask_a_person(context, self._checker, report, ruling, reviewed):
                failed = replace(failed, notes=[refusal, *reasons], is_blocked=False)
                return self._with_originals_restored(context, failed, ruling)
            self._approved.add(ruling.contents)
        evidence.approved = True
        return passed

    def _needs_approval(self, failed: Verdict, ruling: Ruling, reviewed: ReviewResult) -> bool:
        if failed.is_blocked:
            return True
        if ruling.objections or (ruling.is_unearned and ruling.can_restore):
            return False
        is_disputed = any(result.is_disputed for result in failed.checked.results)
        return is_disputed or not reviewed.objections or self._is_last_chance(failed)

    def _is_last_chance(self, failed: Verdict) -> bool:
        # Where earlier rounds were kept, a last one is not worth holding them up for.
        return not self._measure and self._history.would_be_last(failed)

    def _with_originals_restored(
        self, context: Context, verdict: Verdict, ruling: Ruling
    ) -> Verdict:
        """Put the check's own files back. The rest of the round's work stays."""

        def put_back(here: Context) -> tuple[str | None, list[str]]:
            originals, tree = self._checker.originals, here.snapshot()
            edits = (
                [edit for edit in originals.edits(tree) if edit.is_agents]
                if originals and tree
                else []
            )
            whole = [
                edit.path
                for edit in edits
                if edit.changes_the_check and edit.restored == edit.before
            ]
            return self._checker.put_back(here, restoring(edits), context.key), printable_paths(
                whole
            )

        tree, whole = step(
            context.at("restore"), put_back, tuple[str | None, list[str]], kind="note"
        )
        # What is left was measured under the originals. It stands if it lost no test there.
        is_sound = ruling.is_unearned and not ruling.objections and ruling.keeps_original_tests
        return replace(
            verdict,
            tree=tree,
            changed=sorted(set(verdict.changed) - set(whole)),
            restored=context.state.restored.get(context.key, []),
            is_objected_to=not is_sound,
        )


def _was_passed_without_rules(context: Context) -> bool:
    """Whether an earlier release, which had no `rules` step, already decided this round."""
    steps = context.state.steps
    return context.at("decide").key in steps and context.at("rules").key not in steps


def _files_are_unchanged(context: Context, verdict: Verdict) -> bool:
    """Whether the files are still those that were judged. A run may have waited for days."""
    snapshots = context.workspace.snapshots
    if snapshots is None:
        return True
    was_asked = bool(verdict.evidence and verdict.evidence.approved)
    look: Callable[[Context], str | None] = (
        Context.snapshot if was_asked else lambda _: snapshots.tree
    )
    return step(context.at("current"), lambda here: look(here) == verdict.tree, bool, kind="note")


def _lost_tests(context: Context, checked: CheckRun) -> list[str]:
    """Notes on tests that no longer run, for a round that fails anyway."""
    notes = []
    for check, result, compared in zip(
        context.plan.spec.verify, checked.results, checked.comparisons, strict=False
    ):
        if compared.lost_tests and result.reading.complete and result.reading.all_skips_seen:
            what = compared.shortfall or f"tests no longer run ({summarize_names(compared.gone)})"
            notes.append("A hidden check lost tests." if check.hidden else f"Besides, {what}.")
    return notes
