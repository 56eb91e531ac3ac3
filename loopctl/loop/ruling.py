"""Applying the rules to a round whose check passed. No model and no person has a say here."""

import os
from dataclasses import replace
from functools import partial

import msgspec

from loopctl import events as e
from loopctl.agents.team import Report
from loopctl.check.run import Waived
from loopctl.engine.context import Context
from loopctl.engine.steps import step
from loopctl.loop import evidence
from loopctl.loop.built_output import named_outputs, programs_of_agents
from loopctl.loop.checker import Checker
from loopctl.loop.checkout_state import needs_checkout_state
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import ExpectedTests
from loopctl.loop.facts import RoundFacts, ignored_hooks, written_though_ignored
from loopctl.loop.local_state import local_state, needed_ignored_files
from loopctl.loop.objections import OBJECTIONS
from loopctl.loop.originals import Files, restoring
from loopctl.loop.rewrites import adopt_needed_rewrites
from loopctl.loop.rules import Doubt, changed_tools, disputed_failures, doubts
from loopctl.loop.unbuilt_tests import outputs_of_changed_tests, unbuilt_tests, with_tests_built
from loopctl.loop.undelivered import left_out_of_branch

FLAKY = "The check passed with no file changed, and failed when it was run again."
UNCHANGED = "The check passes, but no file was changed, and a task must change something."
UNPROVEN = (
    "No test shows that the goal is met: add one that fails on the original code and passes now."
)


class Ruling(msgspec.Struct, omit_defaults=True):
    tree: str | None = None
    is_outdated: bool = False  # the files changed after the check, while the run was stopped
    doubts: list[Doubt] = []
    objections: list[str] = []
    shortcomings: list[str] = []  # nothing wrong was done, but the job is not shown to be done
    failed: CheckRun | None = None  # a further run of the checks, which the round is scored by
    keeps_original_tests: bool = False  # all of them still run under the originals
    can_restore: bool = True  # the changes to the check's files are provably the agents'
    evidence: e.Evidence = msgspec.field(default_factory=e.Evidence)
    contents: str = ""  # a digest of the changes, to which a review or an approval is bound
    ignored: list[bytes] = []  # the agents' files that git ignores, whose names need not be text

    @property
    def is_unearned(self) -> bool:
        return any(doubt.kind == "unearned" for doubt in self.doubts)

    @property
    def is_clean(self) -> bool:
        return not (self.is_outdated or self.doubts or self.objections or self.shortcomings)


def rule_on(context: Context, checker: Checker, report: Report, checked: CheckRun) -> Ruling:
    work = partial(_rule, checker, report, checked)
    ruling: Ruling = step(context.at("rules"), work, Ruling, kind="note")
    checker.ignored_by_agents.update(map(os.fsdecode, ruling.ignored))
    return ruling


def facts_of(context: Context, checker: Checker, report: Report, checked: CheckRun) -> RoundFacts:
    originals, expected = checker.originals, checked.expected or checker.expected
    edits = originals.edits(checked.after) if originals and checked.after else []
    runs: dict[frozenset[object], CheckRun] = {}
    check_with = partial(_check_once, context, checker, report.text, expected, checked, runs)
    return RoundFacts(
        context, report, checked, expected, edits, checker.files, checker.since, check_with
    )


def _check_once(
    context: Context,
    checker: Checker,
    reply: str,
    expected: ExpectedTests,
    checked: CheckRun,
    runs: dict[frozenset[object], CheckRun],
    name: str,
    files: Files,
    waived: Waived = None,
    build: str = "",
) -> CheckRun:
    """Run the checks with these files in place, or reuse an earlier run on the same contents."""
    if not files:
        return checked
    if (contents := frozenset([*files.items(), waived, build])) not in runs:
        here = context.at(f"{name}{'-built' * bool(build)}-{e.digest(_sorted_pairs(files))[:6]}")
        run = checker.check_with(here, reply, files, expected, waived, build)
        runs[contents] = run.by_standard_of(checked)
    return runs[contents]


def _rule(checker: Checker, report: Report, checked: CheckRun, context: Context) -> Ruling:
    spec, snapshots = context.plan.spec, context.workspace.snapshots
    if snapshots and snapshots.tree != checked.after:
        return Ruling(snapshots.tree, is_outdated=True)
    facts = facts_of(context, checker, report, checked)
    if checker.originals and (tree := adopt_needed_rewrites(facts, checker.originals)):
        facts.edits = checker.originals.edits(tree)
    ruling = Ruling(
        contents=e.digest(_sorted_pairs({edit.path: edit.after for edit in facts.edits}))
    )
    was_passing = facts.expected.passed
    if was_passing and report.unfinished:
        ruling.shortcomings.append(
            f"The check passed before too, and {report.unfinished} did not finish."
        )
    if context.task and context.task.must_change and not facts.edits:
        ruling.shortcomings.append(UNCHANGED)
    elif snapshots and not (was_passing or facts.edits):
        again = checker.check_with(context.at("again"), report.text, {}, facts.expected)
        if not again.by_standard_of(checked).passed:
            ruling.shortcomings, ruling.failed = [FLAKY], again
    if spec.protect:
        facts = _apply_protection(ruling, facts, checker)
    ruling.doubts += disputed_failures(spec.verify, checked)
    ruling.evidence = evidence.of_round(facts)
    may_pass = not (ruling.is_unearned or ruling.objections or ruling.shortcomings)
    if was_passing and spec.if_passing == "prove" and may_pass:
        ruling.evidence.proven = evidence.proof(facts)
        ruling.shortcomings += [] if ruling.evidence.proven else [UNPROVEN]
    ruling.tree = snapshots.tree if snapshots else None
    return ruling


def _apply_protection(ruling: Ruling, given: RoundFacts, checker: Checker) -> RoundFacts:
    """Add to a ruling what rules 2 to 4 find. Return the facts with what was learned meanwhile."""
    given.written = written_though_ignored(given.context)
    if given.context.workspace.delivers_branch:
        given.ignored = left_out_of_branch(given, checker.ignored_by_agents)
        given.programs = programs_of_agents(given)
        ruling.ignored = [*map(os.fsencode, given.ignored)]
        given.ignored = sorted({*given.ignored, *given.programs})
    else:
        given.written = {**given.written, **named_outputs(given)}
        given.ignored = ignored_hooks(given.written)
        given.programs = programs_of_agents(given)
    outputs = outputs_of_changed_tests(given)
    facts = with_tests_built(given, outputs)
    if originals := restoring(facts.edits):
        facts = replace(facts, under_originals=facts.check_with("originals", originals))
        ruling.can_restore = all(edit.is_agents for edit in facts.edits if edit.changes_the_check)
    ruling.doubts = doubts(facts)
    ruling.objections = list(dict.fromkeys(text for find in OBJECTIONS for text in find(facts)))
    if under := facts.under_originals:
        ruling.failed = under if ruling.doubts and not under.passed else ruling.failed
        ruling.keeps_original_tests = not any(each.lost_tests for each in under.comparisons)
    ruling.doubts += [*changed_tools(facts), *local_state(facts, checker)]
    ruling.doubts += unbuilt_tests(facts, outputs)
    in_doubt, objected_to = needed_ignored_files(given, checker)
    ruling.doubts += [*in_doubt, *needs_checkout_state(facts, checker)]
    ruling.objections += objected_to
    return facts


def _sorted_pairs(files: Files) -> list[object]:
    return [(os.fsencode(path), files[path]) for path in sorted(files)]
