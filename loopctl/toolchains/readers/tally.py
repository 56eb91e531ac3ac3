"""What one run of a program adds up to."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

import msgspec

MAX_FAILURES = 500  # kept with their errors; the rest are only counted
MAX_FINDINGS = 5000
MAX_TESTS = 200_000  # kept by name
MAX_NAME_CHARS = 300

UNFINISHED = "The tests did not run to their end. Did something exit, crash or hang?"

Outcome = Literal["passed", "failed", "skipped"]


class ReportedFailure(msgspec.Struct):
    """An entry of the digest: a failed test, a file that did not load, or a linter's error."""

    name: str
    error: str


class Finding(msgspec.Struct, frozen=True):
    """An error that a linter or compiler reports at a place in a file."""

    path: str
    line: int  # 0 if it is about the whole file
    text: str


class Tally(msgspec.Struct):
    # What tells this run from others of the same program, such as a package or an environment.
    # It goes before each test's name, so it must be the same whether tests pass or fail.
    scope: str = ""
    place: str = ""  # also tells runs apart, but is no part of any name
    settings: str = ""  # stands for a recorded run's arguments and environment
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    ran: int | None = None  # None without a test runner's summary
    errors: int | None = None  # from linters and compilers
    complete: bool = True
    has_died: bool = False  # the runner never got to its summary
    may_have_bailed: bool = False  # it may have stopped at its first failure without saying so
    tests: list[tuple[str, Outcome]] = []
    lists_every_test: bool | None = None  # for a reader that knows better than the counts
    is_only_names: bool = False  # a record that leaves the counts and failures to the log
    unfinished: list[str] = []  # tests that began and never ended
    findings: list[Finding] = []
    failures: list[ReportedFailure] = []
    unlisted: int = 0  # failures past MAX_FAILURES
    names_checksum: int = 0  # stands for every failure's name, in any order

    def add_test(self, name: str, outcome: Outcome) -> None:
        """Name a real test, once. It changes no count: those come from the summary.

        The name must be the same in any run and directory, and whether it passes or fails.
        """
        if len(self.tests) < MAX_TESTS:
            self.tests.append((short_name(name), outcome))

    def add_tests(self, outcomes: Mapping[str, Outcome]) -> None:
        for name, outcome in outcomes.items():
            self.add_test(name, outcome)

    def add_finding(self, path: str, line: int, text: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(Finding(path, line, text[:MAX_NAME_CHARS]))

    def add_errors(self, count: int) -> None:
        self.errors = (self.errors or 0) + count

    def add_broken(self, count: int = 1) -> None:
        """Count failures that hide tests and are none themselves, such as a file's load error."""
        self.failed += count
        self.complete = False

    def add_unfinished(self, what: str) -> None:
        """Note that the runner ended before its summary, perhaps with exit code 0."""
        self.has_died = True
        self.add_broken()
        self.add_failure(what, lambda: UNFINISHED)

    def add_failure(self, name: str, error: Callable[[], str] = str) -> ReportedFailure | None:
        """Add an entry to the digest. `error` is called only if there is room for it."""
        self.names_checksum += zlib.crc32(name.encode(errors="replace"))
        if len(self.failures) == MAX_FAILURES:
            self.unlisted += 1
            return None
        self.failures.append(ReportedFailure(name[:MAX_NAME_CHARS], error()))
        return self.failures[-1]

    def take_failures(self, other: "Tally") -> None:
        self.failures, self.unlisted = other.failures, other.unlisted
        self.names_checksum = other.names_checksum

    def clear_failures(self) -> None:
        self.take_failures(Tally())

    def count_failures_as_passed(self) -> None:
        """They are not the check's own. Their tests stay, since a failing check has them too."""
        self.passed, self.failed = self.passed + self.failed, 0
        self.tests = [(name, "passed" if was == "failed" else was) for name, was in self.tests]
        self.clear_failures()

    def outcomes(self) -> Counter[Outcome]:
        """How many of the named tests have each outcome."""
        return Counter(outcome for _, outcome in self.tests)

    def names(self, outcome: Outcome | None = None) -> set[str]:
        return {name for name, result in self.tests if outcome in (None, result)}

    @property
    def size(self) -> int:
        return (self.ran or 0) + self.skipped

    @property
    def names_all(self) -> bool:
        """Whether every test that the summary counts has been named."""
        if self.lists_every_test is not None:
            return self.lists_every_test and len(self.tests) < MAX_TESTS
        named, ran = self.outcomes(), self.ran or 0
        return (
            named["passed"] + named["failed"] >= ran
            and named["passed"] >= min(self.passed, ran)
            and named["skipped"] >= self.skipped
        )


def short_name(name: str) -> str:
    """Cut a long name, keeping it apart from others that start in the same way."""
    if len(name) <= MAX_NAME_CHARS:
        return name
    return f"{name[: MAX_NAME_CHARS - 10]}… {zlib.crc32(name.encode(errors='replace')):08x}"
