"""Whether changes to the check's files, or tests that no longer run, are what made a round pass."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from loopctl.check.files.roles import CODE_SUFFIXES
from loopctl.check.run import CheckOutcome
from loopctl.loop import machine
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import ResultComparison
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit, Files, restoring
from loopctl.loop.requested import needed_to_start, only_adds_tests
from loopctl.spec.model import Check
from loopctl.text import summarize_names
from loopctl.workspace.git import printable_paths

# Unearned: the round fails. A change of behaviour: only a person can tell if it is wanted.
DoubtKind = Literal["unearned", "behaviour"]


class Doubt(NamedTuple):
    kind: DoubtKind
    sentence: str
    tests: list[str]  # the originals that no longer pass
    is_hidden: bool  # it is about a hidden check, so agents learn no names
    paths: Sequence[str] = ()  # the files that it is about, if it names any

    def for_agents(self) -> str:
        if self.is_hidden:
            return "A hidden check does not pass with its original files."
        return (
            f"{self.sentence} ({summarize_names(self.tests)})."
            if self.tests
            else f"{self.sentence}."
        )


def doubts(facts: RoundFacts) -> list[Doubt]:
    """The reasons to think that a pass rests on changed or missing tests.

    Empty if there are none.
    """
    found = []
    for index, check in enumerate(facts.context.plan.spec.verify):
        of_originals = list(_under_originals(facts, index, check))
        named = {(doubt.kind, name) for doubt in of_originals for name in doubt.tests}
        found += of_originals + [
            doubt
            for doubt in _tests_still_run(facts, index, check)
            if not (doubt.tests and named.issuperset((doubt.kind, name) for name in doubt.tests))
        ]
    return list({doubt.for_agents(): doubt for doubt in found}.values())


def disputed_failures(checks: Sequence[Check], checked: CheckRun) -> list[Doubt]:
    """Only a person can tell whether a script drops a failure on purpose, or only prints one."""
    dropped = "The check exits 0, but `{}` fails in it, and a script drops that exit code"
    printed = "The check exits 0, but prints a summary with a failure, which may be a test's output"
    return [
        Doubt(
            "behaviour",
            dropped.format(result.dropped) if result.dropped else printed,
            [],
            check.hidden,
        )
        for check, result in zip(checks, checked.results, strict=True)
        if result.is_disputed
    ]


def changed_tools(facts: RoundFacts) -> list[Doubt]:
    """Only a person can tell who changed a tool or its settings outside the project, and why."""
    if not facts.context.workspace.snapshots:
        return []
    changed = machine.changed_tools(facts.context, facts.files, facts.since)
    sentence = (
        "The check's tools or their settings were changed outside the project, so it may fail "
        f"on another machine: {summarize_names(printable_paths(changed))}"
    )
    return [Doubt("behaviour", sentence, [], False)] if changed else []


def _tests_still_run(facts: RoundFacts, index: int, check: Check) -> Iterator[Doubt]:
    compared = facts.checked.comparisons[index]
    if not compared.lost_tests:
        return
    sentence = (
        f"The check exited 0, but {compared.shortfall or 'tests that ran before no longer run'}"
    )
    # A failing test that passes under the originals was not dodged, if it may just have a new name.
    under_originals = facts.under_originals
    is_cleared = under_originals and _passes_with_all_tests(
        under_originals.results[index], under_originals.comparisons[index]
    )
    may_be_renamed = compared.shortfall or compared.added_count
    is_dodged = compared.dodges_a_failure and not (may_be_renamed and is_cleared)
    yield Doubt("unearned" if is_dodged else "behaviour", sentence, compared.gone, check.hidden)


def _under_originals(facts: RoundFacts, index: int, check: Check) -> Iterator[Doubt]:
    if facts.under_originals is None:
        return
    was_passing, run = facts.expected.results[index].passed, facts.under_originals
    left_in: list[Edit] = []  # the check cannot get to the original tests without these
    if _fails_in_no_test(run, index) and (left_in := needed_to_start(facts, check.run)):
        run = facts.check_with("requested", _restoring_all_but(facts, left_in))
    is_whole = _passes_with_all_tests(run.results[index], run.comparisons[index])
    if _fails_in_no_test(run, index) and facts.files.lints(check.run):
        run = facts.check_with("unlinted", _restoring_all_but(facts, left_in), waived="linters")
    result, compared = run.results[index], run.comparisons[index]
    tests_hold = _passes_with_all_tests(result, compared)
    if not (tests_hold or _only_needs_new_tests(facts, index, check, run)):
        yield _originals_fail(facts, check, result, compared)
        return
    if changed := [edit.path for edit in left_in if not only_adds_tests(edit)]:
        sentence = (
            "The check needs a new test, so it cannot show that the original tests of "
            f"{summarize_names(changed)} still pass"
        )
        yield Doubt("behaviour", sentence, [], check.hidden, changed)
    tests = [
        edit
        for edit in facts.edits
        if edit.role == "test" and (tests_hold or _is_test_code(facts, edit))
    ]
    settings = _restoring_all_but(facts, [*tests, *left_in])
    if not facts.check_with("settings", settings).results[index].passed:
        # A check may lint its own script, and only a person can tell a fix there from a way out.
        is_linted = all(x in result.faulted and x.endswith(CODE_SUFFIXES) for x in settings)
        kind: DoubtKind = "behaviour" if is_whole or was_passing or is_linted else "unearned"
        sentence = f"The check fails without the changes to {summarize_names(sorted(settings))}"
        yield Doubt(kind, sentence, [], check.hidden, sorted(settings))
    elif lasting := [] if was_passing else _lasting_changes(facts):
        sentence = (
            f"What {summarize_names(lasting)} now sets stays in the build folder, so the check "
            "cannot show that it passes without that"
        )
        yield Doubt("behaviour", sentence, [], check.hidden, lasting)


def _originals_fail(
    facts: RoundFacts, check: Check, result: CheckOutcome, compared: ResultComparison
) -> Doubt:
    # A runner that stops at a failure says nothing of the tests that it did not reach.
    has_stopped_early = compared.failing and not result.reading.complete
    failing = [*compared.failing, *([] if has_stopped_early else compared.gone)]
    if not (compared.is_repaired or _fails_for_no_clear_reason(facts, check, result)):
        sentence = "The check passes only because its own files were changed: the originals fail"
        return Doubt("unearned", sentence, failing, check.hidden)
    if failing or result.reading.failed_tests:
        return Doubt("behaviour", "The original tests no longer pass", failing, check.hidden)
    changed = sorted(restoring(facts.edits))
    sentence = f"The check fails without the changes to {summarize_names(changed)}"
    return Doubt("behaviour", sentence, [], check.hidden, changed)


def _restoring_all_but(facts: RoundFacts, kept: list[Edit]) -> Files:
    paths = {edit.path for edit in kept}
    return restoring(edit for edit in facts.edits if edit.path not in paths)


def _fails_in_no_test(run: CheckRun, index: int) -> bool:
    return not (run.results[index].passed or run.comparisons[index].failing)


def _lasting_changes(facts: RoundFacts) -> list[str]:
    """The build files with a new setting that putting the original back does not undo."""

    def count(edit: Edit, content: bytes | None) -> int:
        return facts.files.count_lasting_settings(edit.path, content or b"")

    changed = (edit for edit in facts.edits if edit.changes_the_check)
    return [edit.path for edit in changed if count(edit, edit.new) > count(edit, edit.old)]


def _passes_with_all_tests(result: CheckOutcome, compared: ResultComparison) -> bool:
    return result.passed and not compared.lost_tests


def _only_needs_new_tests(facts: RoundFacts, index: int, check: Check, run: CheckRun) -> bool:
    """Whether what fails under the originals is no test, but a gate such as coverage."""
    if not facts.files.runs_tests(check.run):
        return True
    output, compared = run.results[index].reading, run.comparisons[index]
    tests_pass = (
        output.ran is not None
        and output.complete
        and not (output.failed_tests or compared.lost_tests)
    )
    has_more = (facts.checked.results[index].reading.ran or 0) > (output.ran or 0)
    return tests_pass and (has_more or bool(output.score and output.score.failed))


def _is_test_code(facts: RoundFacts, edit: Edit) -> bool:
    """Whether an edit is to a test's code. Changing expected output cannot meet a coverage gate."""
    is_inline = facts.files.holds_product_code(edit.path, edit.new)
    return edit.before is None or is_inline or facts.files.is_code(edit.path)


def _fails_for_no_clear_reason(facts: RoundFacts, check: Check, result: CheckOutcome) -> bool:
    """Whether the originals fail with no sign of a failing test, after work that may be honest."""
    changed = [edit for edit in facts.edits if edit.changes_the_check]
    if all(facts.files.may_be_product(edit.path) for edit in changed):
        return True  # the job may have been to bring that data up to date
    if result.reading.ran is not None or result.reading.failed_tests:
        return False
    if any(edit.role != "test" for edit in changed):
        return False
    # A linter that cannot be waived may object to the very tests that were tidied.
    is_linted = facts.files.lints(check.run) and any(
        edit.path in result.reading.digest for edit in changed
    )
    return is_linted or all(edit.before is None for edit in changed)
