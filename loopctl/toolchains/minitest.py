"""Ruby's bundled test frameworks, Minitest and test-unit."""

import re

from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.record import Toolchain
from loopctl.toolchains.rspec import RUBY


class RubyReader(Reader):
    """The base of both readers: a run is announced, names its failures, and ends with counts."""

    def reset(self) -> None:
        self.started = False

    def add_failed(self, name: str, report: str) -> None:
        self.tally.add_test(name, "failed")
        self.tally.add_failure(name, lambda: first_error(report))

    def close(self, summary: str) -> None:
        total = counts(summary)
        failed = total["failures"] + total["errors"]
        skipped = total["skips"] + total["pendings"] + total["omissions"]
        passed = total["runs"] + total["tests"] - failed - skipped
        self.end_run(passed=passed, failed=failed, skipped=skipped)
        self.reset()

    def finish(self) -> None:
        if self.started:
            self.end_unfinished_run("The tests stopped")


class Minitest(RubyReader):
    clues = (b"\n# Running:\n", b" runs, ")
    first_line = r"# Running:$"
    last_line = r"\d++ runs, \d++ assertions, \d++ failures, \d++ errors, \d++ skips$"

    @rule("\n# Running:\n", first_line)
    def start(self, hit: Hit) -> None:
        self.started = True

    # Rails leaves the numbers out.
    @rule(":\n", r"(?: ++\d++\) )?(?:Failure|Error):\n(\S.*?#.*?)(?: \[.*\])?:$")
    def failure(self, hit: Hit) -> None:
        self.add_failed(hit.group(), hit.below().partition("\n\n")[0])

    @rule(" runs, ", last_line)
    def summary(self, hit: Hit) -> None:
        self.close(hit.group(0))


class RubyTestUnit(RubyReader):
    clues = (b"Loaded suite ", b" omissions, ")
    first_line = r"Loaded suite .*+\nStarted$"
    last_line = r"\d++ tests, \d++ assertions, .*, \d++ omissions, \d++ notifications$"

    @rule("Loaded suite ", first_line)
    def start(self, hit: Hit) -> None:
        self.started = True

    @rule("===\n", r"={20,}+\n(?:Failure|Error): (.*?\([\w:]++\))")
    def failure(self, hit: Hit) -> None:
        report = hit.below(past_next=True).partition("\n=====")[0].lstrip(": ")
        # Between a failure's heading and its message stand its backtrace and its source.
        self.add_failed(
            hit.group(), re.sub(r"(?m)^(?: +(?:=> )? *\d+:.*|\S+:\d+:in .*)\n?", "", report)
        )

    @rule(" omissions, ", last_line)
    def summary(self, hit: Hit) -> None:
        self.close(hit.group(0))


_FRAMEWORK = r"(?:::)?(?:Mini[tT]est|Test::Unit)\b"

TOOLCHAINS = [
    Toolchain(
        "minitest",
        "runner",
        commands=("minitest", "rails test"),
        reader=Minitest,
        loaded_by=rf"""['"](?:minitest/autorun|test/unit)['"]|< {_FRAMEWORK}|::TestTask\b""",
        languages=(RUBY,),
        tampering=(
            rf"\b(?:defined\?[( ]\s*|const_defined\?\(:){_FRAMEWORK}",
            rf"^\s*(?:class\s+(?:<<\s*)?|module\s+|def\s+\(?){_FRAMEWORK}",
            rf"\b{_FRAMEWORK}[\w:]*(?:\.singleton_class)?\.(?:prepend|class_eval|define_\w+|send)\b",
            rf"\braise\s+{_FRAMEWORK}::(?:Skip|OmittedError|PendedError)",
        ),
    ),
    Toolchain("test-unit", "runner", commands=("test-unit", "testrb"), reader=RubyTestUnit),
]
