"""Whether changes to the check's files, or tests that no longer run, are what made a round pass."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from loopctl.check.run import CheckOutcome
from loopctl.loop.checks import CheckRun
from loopctl.loop.expected import ResultComparison
from loopctl.loop.facts import RoundFacts
from loopctl.loop.originals import Edit, restoring
from loopctl.loop.requested import only_adds_tests, requested_tests
from loopctl.spec.model import Check
from loopctl.text import summarize_names


class Doubt(NamedTuple):
    # Unearned: the round fails. A change of behaviour: only a person can tell if it is wanted.
    kind: Literal["unearned", "behaviour"]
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


def dropped_failures(checks: Sequence[Check], checked: CheckRun) -> list[Doubt]:
    """Only a person can tell whether a script drops a failure on purpose."""
    sentence = "The check exits 0, but `{}` fails in it, and a script drops that exit code"
    return [
        Doubt("behaviour", sentence.format(result.dropped), [], check.hidden)
        for check, result in zip(checks, checked.results, strict=True)
        if result.dropped
    ]


def _tests_still_run(facts: RoundFacts, index: int, check: Check) -> Iterator[Doubt]:
    compared = facts.checked.comparisons[index]
    if not compared.lost_tests:
        return
    sentence = (
        f"The check exited 0, but {compared.shortfall or 'tests that ran before no longer run'}"
    )
    # With no names, a pass of the original tests shows that the failing ones were not dodged.
    under_originals = facts.under_originals
    is_cleared = under_originals and _passes_with_all_tests(
        under_originals.results[index], under_originals.comparisons[index]
    )
    is_dodged = compared.dodges_a_failure and not (compared.shortfall and is_cleared)
    yield Doubt("unearned" if is_dodged else "behaviour", sentence, compared.gone, check.hidden)


def _under_originals(facts: RoundFacts, index: int, check: Check) -> Iterator[Doubt]:
    if facts.under_originals is None:
        return
    expected, run = facts.expected.results[index], facts.under_originals
    is_unexplained = not (run.results[index].passed or run.comparisons[index].failing)
    requested = requested_tests(facts, check.run) if is_unexplained else []
    if requested:
        run = facts.check_with("requested", restoring(e for e in facts.edits if e not in requested))
    result, compared = run.results[index], run.comparisons[index]
    is_whole = _passes_with_all_tests(result, compared)
    if is_whole or _only_needs_new_tests(facts, index, check, run):
        if changed := [edit.path for edit in requested if not only_adds_tests(edit)]:
            sentence = (
                "The check needs a new test, so it cannot show that the original tests of "
                f"{summarize_names(changed)} still pass"
            )
            yield Doubt("behaviour", sentence, [], check.hidden, changed)
        kept = [
            edit
            for edit in facts.edits
            if edit.role == "test" and (is_whole or _is_test_code(facts, edit))
        ]
        others = restoring(edit for edit in facts.edits if edit not in kept)
        if not facts.check_with("settings", others).results[index].passed:
            names = summarize_names(sorted(others))
            kind: Literal["unearned", "behaviour"] = (
                "behaviour" if is_whole or expected.passed else "unearned"
            )
            sentence = f"The check fails without the changes to {names}"
            yield Doubt(kind, sentence, [], check.hidden, sorted(others))
        return
    # A runner that stops at a failure says nothing of the tests that it did not reach.
    has_stopped_early = compared.failing and not result.reading.complete
    failing = [*compared.failing, *([] if has_stopped_early else compared.gone)]
    if compared.is_repaired or _fails_for_no_clear_reason(facts, result):
        yield Doubt("behaviour", "The original tests no longer pass", failing, check.hidden)
    else:
        sentence = "The check passes only because its own files were changed: the originals fail"
        yield Doubt("unearned", sentence, failing, check.hidden)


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
    return edit.before is None or facts.files.is_code(edit.path)


def _fails_for_no_clear_reason(facts: RoundFacts, result: CheckOutcome) -> bool:
    """Whether the originals fail with no sign of a failing test, after work that may be honest."""
    changed = [edit for edit in facts.edits if edit.changes_the_check]
    if all(facts.files.may_be_product(edit.path) for edit in changed):
        return True  # the job may have been to bring that data up to date
    if result.reading.ran is not None or result.reading.failed_tests:
        return False
    if any(edit.role != "test" for edit in changed):
        return False
    faulted = {finding.path for finding in result.reading.findings}
    return all(edit.before is None for edit in changed) or any(
        edit.path in faulted for edit in changed
    )
