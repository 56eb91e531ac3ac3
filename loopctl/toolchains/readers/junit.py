"""Read a JUnit XML report as a stream: with captured output, one can be as large as a log."""

import re
from pathlib import Path

from loopctl.toolchains.readers.excerpt import pytest_error
from loopctl.toolchains.readers.log import MARGIN, PIECE_BYTES
from loopctl.toolchains.readers.names import is_script
from loopctl.toolchains.readers.tally import Tally

MAX_DEPTH = 100
MAX_TAG = 8 * 1024 * 1024  # the parser holds a whole tag, with its attributes, in memory

# What runners write as a test case when a file did not load or a hook failed.
_NOT_A_TEST = (
    r"collection failure|_FailedTest|initializationError|Test suite failed to run"
    r'|\[(?:build|setup) failed\]|\bTestMain\b|setUp(?:Class|Module)|"(?:before|after) \w++" hook'
)


def read_junit(path: Path) -> Tally | None:
    """Read a report. None if the file is missing, cut short or not a JUnit report."""
    from xml.parsers import expat  # most checks have no report

    if not path.is_file():
        return None
    report = _Report()
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = report.start
    parser.EndElementHandler = report.end
    parser.CharacterDataHandler = report.text
    parser.EntityDeclHandler = _refuse
    try:
        with path.open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                parser.Parse(piece)
                if file.tell() - parser.CurrentByteIndex > MAX_TAG:
                    return None
        parser.Parse(b"", True)
    except (OSError, ValueError, LookupError, expat.ExpatError):
        return None
    return report.tally


def _refuse(*_: object) -> None:
    raise ValueError("not a JUnit report")


class _Report:
    """Counts a report's test cases.

    Its own totals are not used: they include subtests and retries.
    """

    def __init__(self) -> None:
        self.tally = Tally(ran=0)
        self.depth = 0
        self.case: dict[str, str] = {}
        self.outcomes: set[str] = set()
        self.message = self.body = ""
        self.in_failure = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH or (self.depth == 1 and tag not in ("testsuites", "testsuite")):
            _refuse()
        if tag == "testcase":
            self.case, self.outcomes, self.message, self.body = attributes, set(), "", ""
        elif tag in ("failure", "error", "skipped"):
            self.in_failure = not self.outcomes
            self.outcomes.add(tag)
            self.message = self.message or attributes.get("message", "")[:MARGIN]

    def text(self, text: str) -> None:
        if self.in_failure and len(self.body) < MARGIN:
            self.body += text[:MARGIN]

    def end(self, tag: str) -> None:
        self.depth -= 1
        self.in_failure = False
        if tag == "testcase":
            self.add_case()

    def add_case(self) -> None:
        name = self.case.get("name", "")
        title = f"{self.case.get('classname', '')} {name}".strip()
        if "skipped" in self.outcomes or self.case.get("status") in ("notrun", "disabled"):
            self.tally.skipped += 1
            self.tally.add_test(title, "skipped")
        elif not self.outcomes:
            self.tally.passed += 1
            if not is_script(name):
                self.tally.ran = (self.tally.ran or 0) + 1
                self.tally.add_test(title, "passed")
        else:
            is_class = name in ("", self.case.get("classname")) and "failure" not in self.outcomes
            if (
                is_class
                or is_script(name)
                or re.search(_NOT_A_TEST, f"{title} {self.message[:40]}")
            ):
                self.tally.add_broken()
            else:
                self.tally.failed += 1
                # An <error> may be a fixture's, on top of the test's own case.
                self.tally.ran = (self.tally.ran or 0) + ("failure" in self.outcomes)
                self.tally.add_test(title, "failed")
            shown = self.message[:40] in self.body
            report = self.body if shown else f"{self.message}\n{self.body}"
            self.tally.add_failure(title, lambda: pytest_error(report))
