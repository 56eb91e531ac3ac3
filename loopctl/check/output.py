"""What a check's output says: a score, a digest for the next prompt, and a fingerprint."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from loopctl.check.digest import describe
from loopctl.events import Score
from loopctl.toolchains.readers import READERS
from loopctl.toolchains.readers.junit import read_junit
from loopctl.toolchains.readers.log import Log
from loopctl.toolchains.readers.reader import Reader
from loopctl.toolchains.readers.scan import scan
from loopctl.toolchains.readers.tally import Finding, Outcome, Tally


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
    # By names that stay the same from run to run and from directory to directory.
    tests: dict[str, Outcome] = {}
    names_all: bool = False  # whether every test that ran or was skipped is in `tests`
    findings: list[Finding] = []  # from linters and compilers; the first MAX_FINDINGS


def read_output(
    log: Path,
    junit: Path | None = None,
    *,
    directory: Path | None = None,
    reports: Sequence[tuple[type[Reader], Path]] = (),
) -> ParsedOutput:
    """Read the merged stdout and stderr of a check that ran in `directory`.

    A program's `reports` replace its counts in the log. A usable `junit` file replaces them all.
    """
    text, directory = Log(log), directory or log.parent
    runs: list[Tally] = []
    logged = {type(reader): reader.runs for reader in scan(text, READERS, directory)}
    for kind in READERS:
        reader = kind(directory)
        for path in [path for owner, path in reports if owner is kind]:
            reader.read_report(path)
        runs += _prefer_reports(logged.get(kind, []), reader.runs)
    report = read_junit(junit) if junit else None
    runs = _prefer_reports(runs, [report] if report else [])
    tally = _add_up(runs)
    digest, fingerprint = describe(text, tally, bool(report or reports))
    return ParsedOutput(
        score=_score(tally),
        ran=tally.ran,
        skipped=tally.skipped,
        complete=tally.complete,
        all_skips_seen=tally.complete and not tally.may_have_bailed,
        summaries=sum(run.ran is not None for run in runs),
        failed_tests=tally.failed,
        digest=digest,
        fingerprint=fingerprint,
        tests=dict(tally.tests),
        names_all=tally.ran is not None and all(run.names_all for run in runs),
        findings=tally.findings,
    )


def _prefer_reports(logged: list[Tally], reported: list[Tally]) -> list[Tally]:
    if not reported:
        return logged
    log = _add_up(logged)
    rest = Tally(errors=log.errors, complete=log.complete, findings=log.findings)
    if log.errors or not any(run.failures for run in reported):
        rest.failures = log.failures
    return [rest, *reported]


def _add_up(runs: list[Tally]) -> Tally:
    total = Tally()
    for run in runs:
        total.passed += run.passed
        total.failed += run.failed
        total.skipped += run.skipped
        if run.ran is not None:
            total.ran = (total.ran or 0) + run.ran
        if run.errors is not None:
            total.add_errors(run.errors)
        total.complete &= run.complete
        total.may_have_bailed |= run.may_have_bailed
        total.tests += [(f"{run.scope} {name}".lstrip(), outcome) for name, outcome in run.tests]
        total.findings += run.findings
        total.failures += run.failures
        total.unlisted += run.unlisted
        total.names_checksum += run.names_checksum
    return total


def _score(tally: Tally) -> Score | None:
    tests = tally.ran is not None or tally.failed > 0
    if not tests and tally.errors is None:
        return None
    failed = tally.failed + (tally.errors or 0)
    total = tally.passed + failed + tally.skipped
    return Score(
        passed=tally.passed, failed=failed, skipped=tally.skipped, total=total, tests=tests
    )
