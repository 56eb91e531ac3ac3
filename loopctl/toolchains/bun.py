"""Bun: a package manager, an interpreter and a test runner."""

import re

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.log import MARGIN
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import Toolchain

_MARK = r"\(pass\)|\(fail\)|\(skip\)|\(todo\)|✓|✗|»|✎"
_OUTCOMES: dict[str, Outcome] = {
    "(pass)": "passed",
    "✓": "passed",
    "(fail)": "failed",
    "✗": "failed",
}


class Bun(Reader):
    clues = (b"\nbun test v",)
    first_line = r"bun test v\d"
    last_line = r"Ran (\d{1,9}) tests? across \d++ files?\..*+(\nBailed out )?"

    def reset(self) -> None:
        self.file = ""
        self.failed = 0  # without hooks and files that did not load
        self.in_recap = False
        self.quoting = False

    @rule("\nbun test v", first_line)
    def start(self, hit: Hit) -> None:
        self.finish()
        self.quoting = True

    @rule(":\n", r"(?:::group::)?(\S.{0,500}\.[cm]?[jt]sx?):$")
    def file_heading(self, hit: Hit) -> None:
        self.file = hit.group()

    @rule(" tests ", r"\d++ tests (?:skipped|todo|failed):$")
    def recap(self, hit: Hit) -> None:
        self.in_recap = True

    @rule(" ", rf"({_MARK}) (.*)(\n  \^ .*)?")
    def result(self, hit: Hit) -> None:
        if not self.quoting or self.in_recap:
            return
        title = re.sub(r"(?: \(attempt \d+\))?(?: \[[\d.]+m?s\])?$", "", hit.group(2), count=1)
        name, outcome = f"{self.file} > {title}", _OUTCOMES.get(hit.group(), "skipped")
        if outcome == "failed":
            self.tally.add_failure(name, lambda: _error(_printed_by_test(hit) + hit.group(3)))
        if not title.endswith("(unnamed)"):  # a hook
            self.tally.add_test(name, outcome)
            self.failed += outcome == "failed"

    @rule("\n# Unhandled error", r"# Unhandled error between tests\n-++")
    def unhandled_error(self, hit: Hit) -> None:
        self.tally.add_failure(self.file, lambda: _error(hit.below().partition("\n-----")[0]))

    @rule(" across ", last_line)
    def summary(self, hit: Hit) -> None:
        if not self.quoting:
            return
        if hit.group(2):  # then bun gives no other number
            skipped = self.tally.outcomes()["skipped"]
            passed = hit.number() - self.failed - skipped
            self.tally.complete = False
        else:
            found = counts(hit.above(500).rpartition("\n\n")[2])
            passed, skipped = found["pass"], found["skip"] + found["todo"]
            errors = found["error"] + found["errors"]
            if broken := max(found["fail"] - self.failed, errors):
                self.tally.add_broken(broken)
        self.end_run(passed=passed, failed=self.failed, skipped=skipped)
        self.reset()

    @rule(" matched 0 tests", r"error: regex .* matched 0 tests")
    def none_matched(self, hit: Hit) -> None:
        self.end_run()
        self.reset()

    def finish(self) -> None:
        if self.quoting and self.file:
            self.end_unfinished_run(f"bun test stopped in {self.file}")
        self.reset()


def _printed_by_test(hit: Hit) -> str:
    """The output of one test, which lies between the previous result line and its own."""
    return re.split(rf"\n(?:{_MARK}) .*|\n\S.*\.[cm]?[jt]sx?:(?=\n|$)", hit.above(MARGIN))[-1]


def _error(printed: str) -> str:
    """The last error, without the numbered source lines before it or what the test logged."""
    printed = re.sub(r"\n(?: *\d+ \| |::error ).*", "", printed)
    starts = [match.start() for match in re.finditer(r"\n(?:error|\w*Error): ", printed)]
    return first_error(printed[starts[-1] if starts else 0 :])


TOOLCHAINS = [
    Toolchain(
        "bun", "tasks", commands=("bun",), uses=("npm",), caches=("{home}/.bun/install/cache",)
    ),
    Toolchain(
        "bun test",
        "runner",
        commands=("bun test",),
        reader=Bun,
        languages=(JAVASCRIPT,),
        quiet_when="--reporter",
        settings=("bunfig.toml",),
        set_up_keys="preload",
        tampering=(r"\bBun\.(?:jest\b|main\b.*\.test)", r"""['"]bun:test['"]"""),
    ),
]
