"""What a check's output says: a score, a digest for the next prompt, and a fingerprint."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgspec

from loopctl.check.digest import describe
from loopctl.check.files.findings import CommandTrace
from loopctl.check.own_runs import may_interleave, unrecorded_limits, without_printed
from loopctl.check.script import folders_entered, has_fallback
from loopctl.events import Score
from loopctl.toolchains import known_readers
from loopctl.toolchains.readers.junit import read_junit
from loopctl.toolchains.readers.log import LogText
from loopctl.toolchains.readers.merge import add_up, with_records, with_reports, without_retries
from loopctl.toolchains.readers.names import relative_path, stable_name
from loopctl.toolchains.readers.reader import Reader
from loopctl.toolchains.readers.record import Record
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
    has_died: bool = False  # a runner never got to its end; this counts as one failed test
    digest: str = ""
    fingerprint: str = ""
    # By names that stay the same from run to run and from directory to directory.
    tests: dict[str, Outcome] = {}
    names_all: bool = False  # whether every test that ran or was skipped is in `tests`
    # A record names its run's every test, even where other runs of the check name none.
    recorded_runs: int = 0
    unrecorded_tests: list[str] = []  # those of `tests` that only the log gave, beside a record
    findings: list[Finding] = []  # from linters and compilers; the first MAX_FINDINGS


def read_output(
    log: Path,
    junit: Path | None = None,
    *,
    directory: Path | None = None,
    reports: Sequence[tuple[type[Reader], Path]] = (),
    records: Sequence[Record] = (),
    command: str = "",
    trace: CommandTrace | None = None,
    exited_0: bool = False,
) -> ParsedOutput:
    """Read the merged stdout and stderr of `command`, which ran in `directory`.

    A program's `records` and `reports` replace its counts in the log. A usable `junit` file
    replaces them all. The command's `trace` tells which runs in the log can be its own.
    """
    directory = directory or log.parent
    with log.open("rb") as file:
        text = LogText(file)
        is_mixed = trace is not None and may_interleave(trace)
        readers = scan(text, known_readers(), directory, may_interleave=is_mixed)
        kinds = known_readers() if readers or records or reports else ()
        recorded = {kind: _recorded(kind, records, directory) for kind in kinds}
        reporting = {*map(type, readers), *filter(recorded.get, kinds)}
        limits = unrecorded_limits(trace, records, reporting) if trace and kinds else {}
        may_retry = has_fallback(command)
        runs: list[Tally] = []
        for kind in kinds:
            own = [reader for reader in readers if type(reader) is kind]
            logged = [run for reader in own for run in reader.runs]
            found, others = with_records(logged, recorded[kind])
            others = without_printed(kind, others, limits.get(kind), exited_0 and not may_retry)
            found = without_retries(found + others, may_retry)
            paths = [path for owner, path in reports if owner is kind]
            paths += [path for reader in own for path in reader.current_reports]
            if kind.prefers_output and any(run.ran is not None for run in found):
                paths = []
            runs += with_reports(found, _reported(kind, paths, directory))
        report = read_junit(junit) if junit else None
        for run in runs:
            _locate_findings(run, directory, command)
        runs = with_reports(runs, [report] if report else [])
        for run in runs:
            run.tests = [(stable_name(name, directory), outcome) for name, outcome in run.tests]
        tally = add_up(runs)
        is_logged = any(run.failures for reader in readers for run in reader.runs)
        digest, fingerprint = describe(text, tally, is_logged and not (report or reports))
    listed = [run for run in chain(*recorded.values()) if run.names_all]
    return ParsedOutput(
        score=_score(tally),
        ran=tally.ran,
        skipped=tally.skipped,
        complete=tally.complete,
        all_skips_seen=tally.complete and not tally.may_have_bailed,
        summaries=sum(run.ran is not None for run in runs),
        has_died=tally.has_died,
        failed_tests=tally.failed,
        digest=digest,
        fingerprint=fingerprint,
        tests=dict(tally.tests),
        names_all=tally.ran is not None and tally.names_all,
        recorded_runs=len(listed),
        unrecorded_tests=sorted(tally.names() - add_up(listed).names()) if listed else [],
        findings=list(dict.fromkeys(tally.findings)),
    )


def _recorded(kind: type[Reader], records: Sequence[Record], directory: Path) -> list[Tally]:
    runs = []
    for runner, run, output in records:
        if runner != kind.name():
            continue
        if output is None:
            runs.append(run)
            continue
        with output.open("rb") as file:
            readers = scan(LogText(file), [kind], directory, prefixes=0)
        # With a reporter that we cannot read there is no summary. The last is the runner's own.
        summaries = [each for reader in readers for each in reader.runs if each.ran is not None]
        for own in summaries[-1:] if kind.has_one_summary else summaries:
            own.scope, own.place, own.settings = own.scope or run.scope, run.place, run.settings
            own.tests = run.tests or own.tests
            runs.append(own)
    return runs


def _reported(kind: type[Reader], paths: list[Path], directory: Path) -> list[Tally]:
    reader = kind(directory)
    for path in dict.fromkeys(paths):
        reader.read_report(path)
    reader.finish()
    return reader.runs


def _locate_findings(run: Tally, directory: Path, command: str) -> None:
    """A program prints paths from where it ran, which a line's prefix or a `cd` may tell."""
    folders = [*run.scope.split(), *folders_entered(command)] if run.findings else []
    paths = {finding.path for finding in run.findings}
    located = {path: relative_path(path, directory, folders) for path in paths}
    run.findings = [Finding(located[old.path], old.line, old.text) for old in run.findings]


def _score(tally: Tally) -> Score | None:
    tests = tally.ran is not None or tally.failed > 0
    if not tests and tally.errors is None:
        return None
    failed = tally.failed + (tally.errors or 0)
    total = tally.passed + failed + tally.skipped
    return Score(
        passed=tally.passed, failed=failed, skipped=tally.skipped, total=total, tests=tests
    )
