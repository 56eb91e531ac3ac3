"""The base of every reader, and the rules by which it gets to see a log's lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.log import MARGIN, decode
from loopctl.toolchains.readers.recorders import CheckScripts
from loopctl.toolchains.readers.tally import Tally


class Hit(NamedTuple):
    """A rule's match, and where the next match of any rule starts."""

    match: re.Match[bytes]
    until: int

    def group(self, number: int = 1) -> str:
        return decode((self.match[number] or b"")[:4096])

    def number(self, group: int = 1) -> int:
        return int(self.match[group] or 0)

    def below(self, *, past_next: bool = False) -> str:
        """The text after the match, up to the next match or, with `past_next`, beyond it."""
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
    """Reads one program's output, in any log that holds one of its `clues`, and its reports.

    Match a summary as a whole block, so that a line printed by a test does not pass for one.
    """

    clues: ClassVar[tuple[bytes, ...]] = ()
    rules: ClassVar[list[Rule]] = []
    # For a runner that announces each run: the patterns of that line, and of its summary.
    first_line: ClassVar[str] = ""
    last_line: ClassVar[str] = ""
    may_omit_first_line: ClassVar[bool] = False  # so a second summary may be a second run's
    has_one_summary: ClassVar[bool] = True  # for each start, and not one for each package
    prefers_output: ClassVar[bool] = False  # its reports count only if it printed nothing
    has_listener: ClassVar[bool] = False  # it leaves a record wherever our variables reach it
    # Its summary goes to stderr, so what its tests print may be flushed after that.
    may_precede_its_tests_output: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.rules = [*cls.rules, *(item for item in vars(cls).values() if isinstance(item, Rule))]

    def __init__(self, directory: Path) -> None:
        self.directory = directory  # where the check ran
        self.tally = Tally()  # the run that is being read
        self.runs: list[Tally] = []  # those that have ended
        self.quoting = False  # set inside a test's own output, which other readers must not see
        self.place = ""  # the package or environment that a task runner last announced
        self.current_reports: list[Path] = []  # older ones that the log says are still true
        self.reset()

    @classmethod
    def name(cls) -> str:
        """What a record calls the runner."""
        return cls.__name__.lower()

    def reset(self) -> None:
        """Get ready for a run of the program; a log may hold several."""

    def finish(self) -> None:
        """Called once the log has ended."""

    def end_run(
        self, *, passed: int = 0, failed: int = 0, skipped: int = 0, ran: int | None = None
    ) -> None:
        """Close `tally` with the numbers of its summary, and open the next one.

        `ran` is the number of real tests that passed or failed, if not `passed + failed`.
        """
        self.tally.passed += max(passed, 0)
        self.tally.failed += failed
        self.tally.skipped += skipped
        self.tally.ran = max(passed + failed if ran is None else ran, 0)
        self.tally.place = self.tally.place or self.place
        self.runs.append(self.tally)
        self.tally = Tally()

    def end_listed_run(self) -> None:
        """Close a run by counting the tests that it has named."""
        named = self.tally.outcomes()
        self.end_run(passed=named["passed"], failed=named["failed"], skipped=named["skipped"])

    def end_unfinished_run(self, what: str) -> None:
        """Close a run that stopped before its summary."""
        self.tally.add_unfinished(what)
        self.end_listed_run()

    @staticmethod
    def report_files(directory: Path) -> Iterable[Path]:
        """Where the program writes reports of its own accord. Asked twice for every check.

        Each one that the check wrote goes to `read_report`, and they replace the log's counts.
        """
        return ()

    @staticmethod
    def recorder_env(
        folder: Path, environ: Mapping[str, str], check: CheckScripts
    ) -> dict[str, str]:
        """Variables that make the program record its runs in `folder`: see record.py.

        They must not change its result, nor any output that another program reads.
        """
        return {}

    def read_report(self, path: Path) -> None:
        """Add one report's runs to `runs`."""


def counts(text: str) -> Counter[str]:
    """Turn "2 failed, 1 passed" into numbers by word."""
    found = re.findall(r"(?<!\d)(\d{1,9}) ([a-z]++(?: [a-z]++)?)", text[:500])
    return Counter({word: int(number) for number, word in found})
