"""tape, and its TAP output."""

import re
from collections import Counter

from loopctl.toolchains.node import JAVASCRIPT
from loopctl.toolchains.readers.excerpt import first_error
from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import Outcome
from loopctl.toolchains.record import Toolchain


class Tape(Reader):
    """Reads tape, which counts assertions and not tests.

    A test's heading looks like any comment, so the names found are not trusted to be complete.
    """

    clues = (b"\n# pass  ", b"  ---\n    operator: ")
    first_line = r"TAP version 13(?=\n(?!# Subtest: ))"  # Node's runner has the same line
    last_line = r"1\.\.\d++\n# tests \d++((?:\n# (?:pass|skip|todo|fail)  \d{1,9})++)$"

    def reset(self) -> None:
        self.heading = ""
        self.started_tests = 0
        self.outcomes: dict[str, Outcome] = {}

    @rule("\n# ", r"# (.*)(?=\n(?:not )?ok \d)")
    def started(self, hit: Hit) -> None:
        self.heading = hit.group()

    @rule("\n# ", r"# (?!SKIP |TODO |(?:tests|pass|skip|todo|fail) ++\d++$|ok$)")
    def commented(self, hit: Hit) -> None:
        self.started_tests += 1

    @rule("TAP version 13", first_line)
    def start(self, hit: Hit) -> None:
        self.reset()

    @rule("\nok ", r"ok \d++ (?!.* # (?:SKIP|TODO))")
    def success(self, hit: Hit) -> None:
        if self.heading:
            self.outcomes.setdefault(self.heading, "passed")

    @rule("not ok ", r"not ok \d++ (.*)(?=\n  ---\n    operator: )")
    def failure(self, hit: Hit) -> None:
        if " # TODO" in hit.group():
            return
        _, heading, rest = hit.above().rpartition("\n# ")
        test = rest.partition("\n")[0]
        name = f"{test} › {hit.group()}" if heading else hit.group()
        report = re.split(r"\n  \.\.\.\n", hit.below(), maxsplit=1)[0]
        if heading:
            self.outcomes[test] = "failed"
        self.tally.add_failure(name, lambda: _tape_error(report))

    @rule("\n# pass  ", last_line)
    def summary(self, hit: Hit) -> None:
        found = Counter({word: int(n) for word, n in re.findall(r"(\w+)  (\d+)", hit.group())})
        skipped = found["skip"] + found["todo"]
        passed = max(found["pass"] - skipped, 0)
        self.tally.add_tests(self.outcomes)
        self.tally.lists_every_test = False
        # A failing assertion may be one that a repair never reaches, such as `t.fail()`.
        # So each test counts as well, or one that only failed could be dropped unseen.
        ran = passed + self.started_tests
        self.end_run(passed=passed, failed=found["fail"], skipped=skipped, ran=ran)
        self.reset()


def _tape_error(report: str) -> str:
    fields, _, stack = report.partition("stack: |-")
    frames = [line for line in stack.split("\n") if line.lstrip().startswith("at ")]
    if frames:
        fields = fields.partition("\n    at: ")[0]
    return first_error("\n".join([re.sub(r"\|-\s+", "", fields), *frames]))


TOOLCHAINS = [
    Toolchain(
        "tape",
        "runner",
        commands=("tape",),
        reader=Tape,
        languages=(JAVASCRIPT,),
        quiet_when="--help",
        loaded_by=r"""(?:require\(|from )['"]tape['"]""",
        tampering=(r"\bTest\.prototype\.(?:_assert|\w*[eE]qual|ok)\s*=(?!=)",),
    )
]
