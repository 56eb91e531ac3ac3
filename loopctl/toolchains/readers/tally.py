"""What one run of a program adds up to."""

import zlib
from collections.abc import Callable
from typing import Literal

import msgspec

MAX_FAILURES = 500  # kept with their errors; the rest are only counted
MAX_FINDINGS = 5000
MAX_TESTS = 200_000  # kept by name
MAX_NAME_CHARS = 300

Outcome = Literal["passed", "failed", "skipped"]


class Failure(msgspec.Struct):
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
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    ran: int | None = None  # None without a test runner's summary
    errors: int | None = None  # from linters and compilers
    complete: bool = True
    may_have_bailed: bool = False
    tests: list[tuple[str, Outcome]] = []
    findings: list[Finding] = []
    failures: list[Failure] = []
    unlisted: int = 0  # failures past MAX_FAILURES
    names_checksum: int = 0  # stands for every failure's name, in any order

    def add_test(self, name: str, outcome: Outcome) -> None:
        """Name a real test, once. It changes no count: those come from the summary.

        The name must be the same in any run and directory, and whether it passes or fails.
        """
        if len(self.tests) < MAX_TESTS:
            self.tests.append((short_name(name), outcome))

    def add_finding(self, path: str, line: int, text: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(Finding(path, line, text[:MAX_NAME_CHARS]))

    def add_errors(self, count: int) -> None:
        self.errors = (self.errors or 0) + count

    def add_broken(self, count: int = 1) -> None:
        """Failures that are not tests and that hide tests: a file that did not load, say."""
        self.failed += count
        self.complete = False

    def add_failure(self, name: str, error: Callable[[], str] = str) -> Failure | None:
        """Add an entry to the digest. `error` is called only if there is room for it."""
        self.names_checksum += zlib.crc32(name.encode(errors="replace"))
        if len(self.failures) == MAX_FAILURES:
            self.unlisted += 1
            return None
        self.failures.append(Failure(name[:MAX_NAME_CHARS], error()))
        return self.failures[-1]

    @property
    def names_all(self) -> bool:
        """Whether every test that the summary counts has been named."""
        skipped = sum(outcome == "skipped" for _, outcome in self.tests)
        return len(self.tests) - skipped >= (self.ran or 0) and skipped >= self.skipped


def short_name(name: str) -> str:
    """Cut a long name, keeping it apart from others that start in the same way."""
    if len(name) <= MAX_NAME_CHARS:
        return name
    return f"{name[: MAX_NAME_CHARS - 10]}… {zlib.crc32(name.encode(errors='replace')):08x}"
