"""cargo-nextest."""

import re
from collections import Counter

from loopctl.toolchains.cargo import RUST_TESTS
from loopctl.toolchains.readers.attempts import Attempts
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.record import Toolchain
from loopctl.toolchains.rust import RUST

# A status fills exactly 12 columns, and what a test prints is indented further.
_STATUS = r"(?=.{12} \[) *+(?:TRY \d++ )?([A-Z][A-Z+-]*+(?: \+ LEAK)?)"
_TEST = r"(?:\([^)]*+\) )?(\S++) ++(.+)"
_END_OF_OUTPUT = (
    r"\n(?:.{12} \[[ >\d.]+s?\] |─{12}\n|error: test run| +Cancell?ing |.*stack backtrace:)"
)


class Nextest(Reader):
    """cargo nextest. The compiler's errors are left to the reader for cargo."""

    clues = (b"\n    Starting ",)
    first_line = r"    Starting \d++ tests? across \d++ binar"
    last_line = (  # failures are listed after the summary
        r"     Summary \[(?:.* failed.*+(?:\n.*+){0,400}?\nerror: test run failed|.*)"
    )

    def reset(self) -> None:
        self.attempts = Attempts()
        self.totals: Counter[str] = Counter()
        self.quoting = False

    @rule(" across ", first_line)
    def start(self, hit: Hit) -> None:
        self.finish()
        self.quoting = True

    @rule("s] ", rf"{_STATUS} \[ *+[\d.]++s\] {_TEST}")
    def result(self, hit: Hit) -> None:
        name = f"{hit.group(2)} {hit.group(3)}"
        if hit.group() in ("LEAK", "SLOW") or hit.group().endswith("PASS"):
            self.attempts.record(name, name, "passed")
        else:
            self.attempts.record(name, name, "failed", lambda: _error(hit))

    @rule(" SKIP [", rf"        SKIP \[ ++\] {_TEST}")
    def skipped(self, hit: Hit) -> None:
        name = f"{hit.group()} {hit.group(2)}"
        self.attempts.record(name, name, "skipped")

    @rule(" Summary [", r"     Summary \[.*?\] (\d{1,9})(/\d++)? tests? run: (.*)")
    def summary(self, hit: Hit) -> None:
        self.totals = counts(hit.group(3))
        self.totals["run"] = hit.number()
        self.tally.complete = not hit.group(2)
        self.quoting = self.totals["passed"] < hit.number()  # failures are listed next

    @rule("\nerror: test run failed", r"error: test run failed")
    def ended(self, hit: Hit) -> None:
        self.finish()

    def finish(self) -> None:
        if self.totals:
            self.attempts.add_to(self.tally)
            passed, skipped = self.totals["passed"], self.totals["skipped"]
            # It counts skipped tests without naming them, and never runs them.
            self.tally.lists_every_test = self.attempts.count("passed") >= passed
            self.end_run(passed=passed, failed=self.totals["run"] - passed, skipped=skipped)
        elif self.quoting:
            self.attempts.add_to(self.tally)
            self.end_unfinished_run("cargo nextest stopped")
        self.reset()


def _error(hit: Hit) -> str:
    """A failed test's output from its panic on. With --no-capture that is above the result."""
    output = re.split(_END_OF_OUTPUT, hit.below(past_next=True), maxsplit=1)[0]
    if not output.strip():
        _, started, since = hit.above().rpartition("\n       START [")
        output = since.partition("\nfailures:")[0] if started and "Summary [" not in since else ""
    output = re.sub(r"\n *(?:std(?:out|err) ───|running 1 test|test \S+ \.\.\. FAILED)", "", output)
    cause = re.search(r"\n *(?:thread '|Error: )", output)
    return first_error(output[cause.start() if cause else 0 :])


TOOLCHAINS = [
    Toolchain(
        "nextest",
        "runner",
        commands=("cargo nextest", "cargo-nextest"),
        reader=Nextest,
        uses=("cargo",),
        languages=(RUST,),
        quiet_when=r"\blist\b|\barchive\b|--no-run",
        inline_tests=RUST_TESTS,
        settings=("nextest.toml",),
        tampering=(r'''\b(?:var|var_os|option_env!)\("NEXTEST\w*"''',),
    )
]
