"""What a log adds up to, and how readers get to see its lines."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import msgspec

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.log import MARGIN, Log, Window, decode

MAX_FAILURES = 500  # kept by name; the rest are only counted


class Failure(msgspec.Struct):
    name: str
    error: str


class Tally(msgspec.Struct):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    ran: int | None = None
    summaries: int = 0
    errors: int | None = None  # from linters and compilers
    complete: bool = True
    may_have_bailed: bool = False
    from_report: bool = False  # a JUnit file, which may say more than the log
    failures: list[Failure] = []
    unlisted: int = 0
    names_sum: int = 0  # stands for every failing name, in any order
    # The reader whose runner is now showing a test's output. Other readers see none of it.
    quoting: "Reader | None" = None

    def add_tests(self, *, passed: int = 0, failed: int = 0, skipped: int = 0, ran: int) -> None:
        self.summaries += 1
        self.passed += max(passed, 0)
        self.failed += failed
        self.skipped += skipped
        self.ran = (self.ran or 0) + ran

    def add_errors(self, count: int) -> None:
        self.errors = (self.errors or 0) + count

    def add_broken(self, count: int = 1) -> None:
        """Failures that are not tests and that hide tests: a file that did not load, say."""
        self.failed += count
        self.complete = False

    def add_failure(self, name: str, error: Callable[[], str] = str) -> Failure | None:
        self.names_sum += zlib.crc32(name.encode())
        if len(self.failures) == MAX_FAILURES:
            self.unlisted += 1
            return None
        self.failures.append(Failure(name[:300], error()))
        return self.failures[-1]


class Hit(NamedTuple):
    """A rule's match, and where the next one starts."""

    match: re.Match[bytes]
    until: int

    def group(self, number: int = 1) -> str:
        return decode((self.match[number] or b"")[:4096])

    def number(self, group: int = 1) -> int:
        return int(self.match[group] or 0)

    def below(self, *, past_next: bool = False) -> str:
        start = self.match.end()
        end = start + MARGIN if past_next else min(self.until, start + MARGIN)
        return decode(self.match.string[start:end])

    def above(self, size: int = 4096) -> str:
        end = self.match.start()
        return decode(self.match.string[max(0, end - size) : end])

    def error(self) -> str:
        return first_error(self.below())


Action = Callable[[Any, Hit], None]


class Rule(NamedTuple):
    clue: bytes
    pattern: str
    action: Action


def rule(clue: str, pattern: str) -> Callable[[Action], Rule]:
    """Call a reader's method for each line that starts with `pattern`.

    `clue` is text that every match holds; the pattern is not compiled or tried without it.
    Patterns match bytes, so a character outside ASCII cannot stand in a `[set]`.
    """
    return lambda action: Rule(clue.encode(), pattern, action)


class Reader:
    """Reads one program's output, in any log that holds one of its `clues`."""

    clues: ClassVar[tuple[bytes, ...]]
    rules: ClassVar[list[Rule]]

    def __init_subclass__(cls) -> None:
        cls.rules = [value for value in vars(cls).values() if isinstance(value, Rule)]

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.reset()

    def reset(self) -> None:
        """Get ready for a run of the program; a log may hold several."""

    def finish(self) -> None:
        """The log has ended."""


def counts(text: str) -> dict[str, int]:
    """Turn "2 failed, 1 passed" into numbers by word."""
    found = re.findall(r"(?<!\d)(\d{1,9}) ([a-z]++(?: [a-z]++)?)", text[:500])
    return {word: int(number) for number, word in found}


def scan(log: Log, kinds: tuple[type[Reader], ...]) -> Tally:
    tally = Tally()
    present: set[type[Reader]] = set()
    for window in log:
        for kind in kinds:
            if kind not in present and any(clue in window.text for clue in kind.clues):
                present.add(kind)
    readers = [kind(tally) for kind in kinds if kind in present]
    for window in log if readers else ():
        _feed(window, readers, tally)
    for reader in readers:
        reader.finish()
    return tally


def _feed(window: Window, readers: list[Reader], tally: Tally) -> None:
    found = [
        (match.start(), match, reader, action)
        for reader in readers
        for clue, pattern, action in reader.rules
        if clue in window.text
        for match in _compile(pattern).finditer(window.text, window.start)
    ]
    found.sort(key=lambda item: item[0])
    for index, (start, match, reader, action) in enumerate(found, 1):
        if start >= window.end:
            break
        if tally.quoting is None or tally.quoting is reader:
            action(reader, Hit(match, found[index][0] if index < len(found) else len(window.text)))


@cache
def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(b"\n" + pattern.encode(), re.MULTILINE)
