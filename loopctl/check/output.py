"""What a check's output says: a score, a digest for the next prompt, and a fingerprint."""

from pathlib import Path

import msgspec

from loopctl.check.digest import describe
from loopctl.events import Score
from loopctl.toolchains.readers import READERS
from loopctl.toolchains.readers.log import Log
from loopctl.toolchains.readers.tally import Tally, scan


class ParsedOutput(msgspec.Struct):
    score: Score | None = None
    # Real tests that passed or failed, never more than an honest repair will run.
    # None when no test runner's summary was seen.
    ran: int | None = None
    skipped: int = 0
    # False when the runner did not get to every test: fewer failures may then be no progress.
    complete: bool = True
    # Whether `skipped` is the whole suite's. Stricter than `complete`, because unittest, mocha
    # and go do not say when they stop at the first failure.
    all_skips_seen: bool = True
    # A failing `a && b` never got to b: skips compare only between equal numbers of summaries.
    summaries: int = 0
    failed_tests: int = 0  # without the errors of linters and compilers
    digest: str = ""
    fingerprint: str = ""


def read_output(log: Path, junit: Path | None = None) -> ParsedOutput:
    """Read a check's merged stdout and stderr. A usable JUnit report overrides its test counts."""
    text = Log(log)
    tally = scan(text, READERS)
    if junit is not None:
        tally = _with_report(tally, junit)
    digest, fingerprint = describe(text, tally)
    return ParsedOutput(
        score=_score(tally),
        ran=tally.ran,
        skipped=tally.skipped,
        complete=tally.complete,
        all_skips_seen=tally.complete and not tally.may_have_bailed,
        summaries=tally.summaries,
        failed_tests=tally.failed,
        digest=digest,
        fingerprint=fingerprint,
    )


def _with_report(logged: Tally, path: Path) -> Tally:
    from loopctl.check.junit import read_junit

    report = read_junit(path)
    if report is None:
        return logged
    report.errors, report.summaries = logged.errors, 1
    report.complete &= logged.complete
    report.may_have_bailed = logged.may_have_bailed or (logged.ran is None and report.failed == 1)
    if not logged.complete and logged.ran is not None:
        # The log knows better which of the failures were not tests.
        report.ran = min(report.ran or 0, logged.ran)
    if logged.errors or not report.failures:  # only the log names the linters' errors
        source = report if report.failures and not logged.failed else Tally()
        report.failures = logged.failures + source.failures
        report.unlisted = logged.unlisted + source.unlisted
        report.names_sum = logged.names_sum + source.names_sum
    return report


def _score(tally: Tally) -> Score | None:
    tests = tally.ran is not None or tally.failed > 0
    if not tests and tally.errors is None:
        return None
    failed = tally.failed + (tally.errors or 0)
    total = tally.passed + failed + tally.skipped
    return Score(
        passed=tally.passed, failed=failed, skipped=tally.skipped, total=total, tests=tests
    )
