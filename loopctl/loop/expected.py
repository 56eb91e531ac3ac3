"""The tests that ran before the agents began, and how a later result compares."""

from collections import Counter

import msgspec

from loopctl.check.output import ParsedOutput
from loopctl.check.run import CheckOutcome

MAX_NAMES = 10_000  # kept in each list of a comparison


class ResultComparison(msgspec.Struct, omit_defaults=True):
    """One check's tests, set against the expected ones."""

    fixed: list[str] = []  # only those that were seen to pass
    added: list[str] = []
    added_count: int = 0  # known also where the runner gives no names
    failing: list[str] = []
    gone: list[str] = []  # they ran, and are now missing or skipped
    shortfall: str = ""  # says in numbers that fewer ran, where there are no names
    is_repaired: bool = False  # all that failed is known to pass now
    dodges_a_failure: bool = False  # something that failed no longer runs

    @property
    def lost_tests(self) -> bool:
        return bool(self.gone or self.shortfall)


class ExpectedTests(msgspec.Struct):
    """What each check gave on the original files."""

    results: list[CheckOutcome]
    basis: str = ""  # identifies the original tests; it changes when the user edits them
    is_confirmed: bool = False  # a second run has shown which names are the same every time

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    def completed_by(self, results: list[CheckOutcome]) -> "ExpectedTests | None":
        """The expected tests, filled in from a later run if a load error had hidden them."""
        pairs = list(zip(self.results, results, strict=True))
        if not any(_ran_more_tests(new.reading, old.reading) for old, new in pairs):
            return None
        fuller = [
            _with_tests(old, _as_failed(new.reading))
            if _ran_more_tests(new.reading, old.reading)
            else old
            for old, new in pairs
        ]
        return ExpectedTests(fuller, self.basis)

    def with_tests_of(self, waived: list[CheckOutcome]) -> "ExpectedTests":
        """The expected tests, filled in from a run on the same files that went past its linters."""
        results = [
            _with_tests(old, new.reading)
            if old.stopped_before_tests and new.reading.ran is not None
            else old
            for old, new in zip(self.results, waived, strict=True)
        ]
        return ExpectedTests(results, self.basis)

    def may_vary(self, results: list[CheckOutcome]) -> bool:
        """Whether tests have gone and others have come, as if their names held something random."""
        pairs = ((old.reading, new.reading) for old, new in zip(self.results, results, strict=True))
        return not self.is_confirmed and any(
            0 < _count_missing(old, new) <= _count_new(old, new) for old, new in pairs
        )

    def confirmed_by(self, again: list[CheckOutcome]) -> "ExpectedTests":
        """The expected tests, without the names that differed in a second run."""
        results = [
            msgspec.structs.replace(first, reading=_repeatable(first.reading, second.reading))
            for first, second in zip(self.results, again, strict=True)
        ]
        return ExpectedTests(results, self.basis, is_confirmed=True)


def compare(expected: CheckOutcome, now: ParsedOutput) -> ResultComparison:
    before = expected.reading
    failed = _tests_with(before, "failed")
    passing = _tests_with(now, "passed")
    is_by_name = before.names_all and now.names_all
    gone = _gone(before, now)
    shortfall = "" if is_by_name else _shortfall(before, now)
    unseen = passing - before.tests.keys()
    fixed = failed & passing
    if is_by_name:
        is_repaired = fixed == failed
    else:  # a test that is not reported as failed has passed, if as many ran
        fails_no_more = now.complete and not (
            shortfall or failed & (gone | _tests_with(now, "failed"))
        )
        is_repaired = fails_no_more and len(failed) >= before.failed_tests
    if not failed:  # if only a linter or a gate failed, a test that fails now is one that passed
        is_repaired = bool(before.ran and not before.failed_tests and now.failed_tests)
    # Tests that a load error hid have no names until it is mended.
    was_hidden = not expected.passed and not (before.complete and before.ran)
    return ResultComparison(
        fixed=_sorted_and_capped(fixed | unseen if was_hidden and is_by_name else fixed),
        added=_sorted_and_capped(unseen) if is_by_name and not was_hidden else [],
        added_count=max((now.ran or 0) - (before.ran or 0), len(unseen) * is_by_name),
        failing=_sorted_and_capped(_tests_with(now, "failed")),
        gone=_sorted_and_capped(gone),
        shortfall=shortfall,
        is_repaired=expected.passed or (before.complete and is_repaired),
        dodges_a_failure=bool(gone & failed) or (bool(shortfall) and not expected.passed),
    )


def without_names(result: CheckOutcome) -> CheckOutcome:
    """The result without its test names, which would swell the journal of a large suite."""
    reading = msgspec.structs.replace(
        result.reading, tests={}, names_all=False, recorded_runs=0, unrecorded_tests=[], findings=[]
    )
    return msgspec.structs.replace(result, reading=reading)


def _with_tests(result: CheckOutcome, fuller: ParsedOutput) -> CheckOutcome:
    """The result with the tests of another run. Its own findings still have to be fixed."""
    reading = msgspec.structs.replace(fuller, findings=result.reading.findings)
    return msgspec.structs.replace(result, reading=reading)


def _tests_with(output: ParsedOutput, *outcomes: str) -> set[str]:
    return {name for name, outcome in output.tests.items() if outcome in outcomes}


def _sorted_and_capped(names: set[str]) -> list[str]:
    return sorted(names)[:MAX_NAMES]


def _gone(before: ParsedOutput, now: ParsedOutput) -> set[str]:
    """The tests that ran before and are known to run no longer.

    A parameterized case that was only renamed does not count, while its test has as many cases.
    """
    ran, runs = _tests_with(before, "passed", "failed"), _tests_with(now, "passed", "failed")
    missing = ran - runs
    if not (before.names_all and now.names_all):
        skipped = ran & _tests_with(now, "skipped")
        if not 0 < before.recorded_runs <= now.recorded_runs:
            return skipped
        missing = skipped | missing.difference(before.unrecorded_tests)
    if not missing:
        return missing
    cases_before, cases_now = Counter(map(_test_of, ran)), Counter(map(_test_of, runs))
    return {
        name
        for name in missing
        if name in now.tests or cases_now[_test_of(name)] < cases_before[_test_of(name)]
    }


def _count_missing(before: ParsedOutput, now: ParsedOutput) -> int:
    return len(_gone(before, now) - now.tests.keys())


def _count_new(before: ParsedOutput, now: ParsedOutput) -> int:
    return len(now.tests.keys() - before.tests.keys())


def _repeatable(first: ParsedOutput, second: ParsedOutput) -> ParsedOutput:
    """The first output with only the names that both runs gave.

    If any differ, tests are counted.
    """
    if len(first.tests) != len(second.tests) or first.tests.keys() == second.tests.keys():
        return first
    tests = {name: outcome for name, outcome in first.tests.items() if name in second.tests}
    return msgspec.structs.replace(first, tests=tests, names_all=False, recorded_runs=0)


def _test_of(case: str) -> str:
    """A test's name without its parameters."""
    return case.partition("[")[0] if case.endswith("]") else case


def _shortfall(before: ParsedOutput, now: ParsedOutput) -> str:
    """A phrase if the counts show that fewer tests ran, or more were skipped."""
    if before.ran is None or now.ran is None:
        return ""
    if now.ran < before.ran:
        return f"fewer tests ran: {now.ran}, down from {before.ran}"
    none_ran = not now.ran and before.failed_tests
    shows_more = now.names_all and not before.names_all  # as go does with -v
    is_comparable = before.all_skips_seen and now.summaries <= before.summaries and not shows_more
    # More skips count against the round only where both runs report skips in the same way.
    if now.skipped > before.skipped and (is_comparable or none_ran):
        return f"more tests were skipped: {now.skipped}, up from {before.skipped}"
    return ""


def _ran_more_tests(new: ParsedOutput, old: ParsedOutput) -> bool:
    is_open = old.ran is None or not old.complete
    return is_open and new.complete and (new.ran or 0) > (old.ran or 0)


def _as_failed(output: ParsedOutput) -> ParsedOutput:
    """The output with its tests marked as failed.

    They could not load on the original code.
    """
    tests = {
        name: "skipped" if how == "skipped" else "failed" for name, how in output.tests.items()
    }
    return msgspec.structs.replace(output, tests=tests)
