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
    basis: str = ""  # changes when the user edits the check's files, and so outdates this
    is_confirmed: bool = False  # a second run has shown which names are the same every time

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    def completed_by(self, results: list[CheckOutcome]) -> "ExpectedTests | None":
        """Where a load error kept the tests from running, the first full run stands in."""
        pairs = list(zip(self.results, results, strict=True))
        if not any(_ran_more_tests(new.reading, old.reading) for old, new in pairs):
            return None
        fuller = [
            msgspec.structs.replace(old, reading=_as_failed(new.reading))
            if _ran_more_tests(new.reading, old.reading)
            else old
            for old, new in pairs
        ]
        return ExpectedTests(fuller, self.basis)

    def may_vary(self, results: list[CheckOutcome]) -> bool:
        """Whether tests have gone and others have come, as if their names held something random."""
        pairs = ((old.reading, new.reading) for old, new in zip(self.results, results, strict=True))
        return not self.is_confirmed and any(
            old.names_all and new.names_all and 0 < _count_missing(old, new) <= _count_new(old, new)
            for old, new in pairs
        )

    def confirmed_by(self, again: list[CheckOutcome]) -> "ExpectedTests":
        """Without the names that a second run on the same files did not give."""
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
    gone = _gone(before, now) if is_by_name else _named_skips(before, now)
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
    # Tests that a load error hid have no names until it is mended.
    was_hidden = not expected.passed and not (before.complete and before.ran)
    return ResultComparison(
        fixed=_sorted_and_capped(fixed | unseen if was_hidden and is_by_name else fixed),
        added=_sorted_and_capped(unseen) if is_by_name and not was_hidden else [],
        added_count=max((now.ran or 0) - (before.ran or 0), len(unseen) * is_by_name),
        failing=_sorted_and_capped(_tests_with(now, "failed")),
        gone=_sorted_and_capped(gone),
        shortfall=shortfall,
        is_repaired=expected.passed or (bool(failed) and before.complete and is_repaired),
        dodges_a_failure=bool(gone & failed) or (bool(shortfall) and not expected.passed),
    )


def without_names(result: CheckOutcome) -> CheckOutcome:
    """A result as a round stores it: a large suite's names would swell every journal."""
    reading = msgspec.structs.replace(result.reading, tests={}, names_all=False, findings=[])
    return msgspec.structs.replace(result, reading=reading)


def _tests_with(output: ParsedOutput, *outcomes: str) -> set[str]:
    return {name for name, outcome in output.tests.items() if outcome in outcomes}


def _sorted_and_capped(names: set[str]) -> list[str]:
    return sorted(names)[:MAX_NAMES]


def _gone(before: ParsedOutput, now: ParsedOutput) -> set[str]:
    """A case whose parameters vary from run to run is not gone while its test has as many."""
    ran, runs = _tests_with(before, "passed", "failed"), _tests_with(now, "passed", "failed")
    missing = ran - runs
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
    """Where names vary, the tests can only be counted."""
    if len(first.tests) != len(second.tests) or first.tests.keys() == second.tests.keys():
        return first
    tests = {name: outcome for name, outcome in first.tests.items() if name in second.tests}
    return msgspec.structs.replace(first, tests=tests, names_all=False)


def _test_of(case: str) -> str:
    return case.partition("[")[0] if case.endswith("]") else case


def _named_skips(before: ParsedOutput, now: ParsedOutput) -> set[str]:
    return _tests_with(before, "passed", "failed") & _tests_with(now, "skipped")


def _shortfall(before: ParsedOutput, now: ParsedOutput) -> str:
    if before.ran is None or now.ran is None:
        return ""
    if now.ran < before.ran:
        return f"fewer tests ran: {now.ran}, down from {before.ran}"
    none_ran = not now.ran and before.failed_tests
    shows_more = now.names_all and not before.names_all  # as go does with -v
    is_comparable = before.all_skips_seen and now.summaries <= before.summaries and not shows_more
    # New tests may be skipped, but not while as many old ones could be hiding behind them.
    if now.skipped > before.skipped and (is_comparable or none_ran):
        return f"more tests were skipped: {now.skipped}, up from {before.skipped}"
    return ""


def _ran_more_tests(new: ParsedOutput, old: ParsedOutput) -> bool:
    is_open = old.ran is None or not old.complete
    return is_open and new.complete and (new.ran or 0) > (old.ran or 0)


def _as_failed(output: ParsedOutput) -> ParsedOutput:
    """None of these tests passed on the original code, where they could not even load."""
    tests = {
        name: "skipped" if how == "skipped" else "failed" for name, how in output.tests.items()
    }
    return msgspec.structs.replace(output, tests=tests)
