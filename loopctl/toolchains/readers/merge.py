"""Turn the runs that were read from a log, from records and from reports into one total."""

from collections import Counter

import msgspec

from loopctl.toolchains.readers.tally import MAX_FAILURES, MAX_FINDINGS, MAX_TESTS, Outcome, Tally

MAX_RUNS_BEFORE_RETRY = 10  # how far back the run that a retry repeats is looked for


def with_reports(logged: list[Tally], reported: list[Tally]) -> list[Tally]:
    """Reports replace the log's tests. Only the log knows of linters, and of what never ran."""
    if not reported:
        return logged
    log, report = add_up(logged), add_up(reported)
    rest = Tally(errors=log.errors, complete=log.complete, findings=log.findings)
    rest.may_have_bailed = log.may_have_bailed or (log.ran is None and report.failed == 1)
    if log.errors or not report.failures:
        rest.take_failures(log)
        if log.failed:  # the log explains those too
            report.clear_failures()
    if not log.complete and log.ran is not None:
        report.ran = min(report.ran or 0, log.ran)  # the log knows which failures were no tests
    report.lists_every_test = all(run.names_all for run in reported)
    return [rest, report]


def with_records(logged: list[Tally], recorded: list[Tally]) -> tuple[list[Tally], list[Tally]]:
    """One runner's records, each with its errors from the log, and the logged runs that are left.

    A run may be in only one of them: its output was hidden, or its environment was cleared.
    """
    for record in (record for record in recorded if record.is_only_names):
        _lend_names(record, logged)
    recorded = [record for record in recorded if not record.is_only_names]
    others = list(logged)
    twins: dict[int, Tally] = {}
    for is_twin in (_is_same_package, _has_same_counts, _has_same_verdict):
        for index, record in enumerate(recorded):
            found = (at for at, run in enumerate(others) if is_twin(run, record))
            if index not in twins and (at := next(found, None)) is not None:
                twins[index] = others.pop(at)
    for index, twin in twins.items():
        record = recorded[index]
        if not record.tests and not record.complete and twin.ran:  # it died before writing them
            twin.failed, twin.complete = twin.failed or record.failed, False
            twin.scope, twin.place, twin.settings = record.scope, record.place, record.settings
            recorded[index] = twin
        elif record.findings or any(failure.error for failure in record.failures):
            # It was read from a copy of the output, so it has its errors.
            record.findings = record.findings or twin.findings
        elif twin.findings or (twin.failures and (record.failed or not record.complete)):
            record.take_failures(twin)
            record.findings = twin.findings
    return recorded, others


def _lend_names(record: Tally, logged: list[Tally]) -> None:
    """Name the tests of the first run that lacks names, and whose summary these add up to."""
    for run in (run for run in logged if not run.names_all):
        failed = run.names("failed")
        tests: list[tuple[str, Outcome]] = [
            (name, "failed" if name in failed else outcome) for name, outcome in record.tests
        ]
        outcomes = Counter(outcome for _, outcome in tests)
        if outcomes == Counter(passed=run.passed, failed=run.failed, skipped=run.skipped):
            run.tests = tests
            return


def _is_same_package(run: Tally, record: Tally) -> bool:
    return bool(run.scope) and run.scope == record.scope and _has_same_verdict(run, record)


def _has_same_counts(run: Tally, record: Tally) -> bool:
    numbers = [(tally.passed, tally.failed, tally.skipped) for tally in (run, record)]
    return run.ran is not None and numbers[0] == numbers[1]


def _has_same_verdict(run: Tally, record: Tally) -> bool:
    if run.ran is None and not run.failed:
        return False
    if record.unfinished and run.size == record.size + len(record.unfinished):
        return True  # RSpec prints a summary even so, in which the unfinished test passes
    return bool(run.failed) == bool(record.failed) or not (record.complete or run.complete)


def without_retries(runs: list[Tally], has_fallback: bool) -> list[Tally]:
    """Fold each run of one runner that repeats an earlier one into it.

    `has_fallback`: the check goes on to another command when one fails, as in `a || b`.
    """
    kept = _fold(runs, has_fallback)
    # One failure that was repeated shows a retry, which took the passing packages with it.
    return kept if has_fallback or len(kept) == len(runs) else _fold(kept, True)


def _fold(runs: list[Tally], is_retrying: bool) -> list[Tally]:
    kept: list[Tally] = []
    alike: dict[tuple[str, str], list[int]] = {}
    for run in runs:
        earlier = alike.setdefault((run.scope, run.place), []) if run.ran is not None else []
        for at in reversed(earlier[-MAX_RUNS_BEFORE_RETRY:]):
            if _repeats(run, kept[at], is_retrying):
                kept[at] = _overlay(kept[at], run)
                break
        else:
            earlier.append(len(kept))
            kept.append(run)
    return kept


def _repeats(new: Tally, old: Tally, is_retrying: bool) -> bool:
    """Whether `new` runs the tests of `old` again, so that the two must not be added up."""
    if new.settings and new.settings == old.settings:
        return True
    if not old.failed:
        is_same_package = bool(new.scope) and not new.settings and new.names() == old.names()
        return is_retrying and is_same_package and new.size == old.size and not new.failed
    failed, named = old.names("failed"), new.names()
    if new.settings:  # with other arguments, a retry runs the failed tests and no more
        return bool(named) and named <= failed and (is_retrying or new.size < old.size)
    # From output alone, a retry that passes looks like another package's run. It takes more.
    if new.failed:
        return bool(new.names("failed")) and new.names("failed") <= failed
    if not is_retrying:
        return False
    if new.names_all:
        return bool(failed) and failed <= named
    return 0 < new.size <= old.size or not old.complete


def _overlay(old: Tally, new: Tally) -> Tally:
    """Merge a retry into the run that it repeats.

    A test keeps its last result other than a skip.
    """
    tests = dict(_numbered(old.tests))
    if not new.names_all:  # it lists its failures, so the earlier ones have passed
        tests = {name: "passed" if was == "failed" else was for name, was in tests.items()}
    again = {n: now for n, now in _numbered(new.tests) if now != "skipped" or n not in tests}
    still_failing = [name for name, was in tests.items() if was == "failed" and name not in again]
    both = msgspec.structs.replace(new, tests=list((tests | again).items()))
    both.failures = list(new.failures)
    both.failed += len(still_failing)
    for name in still_failing:
        both.add_failure(name)
    both.complete = new.complete and (old.complete or new.size > old.size)
    both.lists_every_test = old.names_all and (new.names_all or new.size <= old.size)
    if old.names_all and new.names_all and both.tests != _numbered(new.tests):
        outcomes = both.outcomes()
        unnamed_skips = max(run.skipped - len(run.names("skipped")) for run in (old, new))
        both.passed, both.skipped = outcomes["passed"], outcomes["skipped"] + unnamed_skips
        both.ran = outcomes["passed"] + outcomes["failed"]
    elif new.size < old.size:
        both.ran, both.skipped = max(old.ran or 0, new.ran or 0), old.skipped
        both.passed = max(old.passed, both.ran - both.failed)
    return both


def add_up(runs: list[Tally]) -> Tally:
    total = Tally()
    for run in runs:
        total.passed += run.passed
        total.failed += run.failed
        total.skipped += run.skipped
        if run.ran is not None:
            total.ran = (total.ran or 0) + run.ran
        if run.errors is not None:
            total.add_errors(run.errors)
        total.has_died |= run.has_died
        total.complete &= run.complete
        total.may_have_bailed |= run.may_have_bailed
        total.tests += [(f"{run.scope} {name}".lstrip(), outcome) for name, outcome in run.tests]
        total.findings += run.findings
        total.failures += run.failures
        total.unfinished += run.unfinished
        total.unlisted += run.unlisted
        total.names_checksum += run.names_checksum
    total.lists_every_test = len(total.tests) <= MAX_TESTS and all(run.names_all for run in runs)
    total.tests = _numbered(total.tests[:MAX_TESTS])
    total.unlisted += len(total.failures[MAX_FAILURES:])
    del total.failures[MAX_FAILURES:], total.findings[MAX_FINDINGS:]
    return total


def _numbered(tests: list[tuple[str, Outcome]]) -> list[tuple[str, Outcome]]:
    """Tell tests of one name apart by their order: "name", "name #2"."""
    seen: Counter[str] = Counter()
    numbered = []
    for name, outcome in tests:
        seen[name] += 1
        numbered.append((name if seen[name] == 1 else f"{name} #{seen[name]}", outcome))
    return numbered
