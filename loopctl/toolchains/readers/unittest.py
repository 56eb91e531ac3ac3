"""Python's unittest.

A failure's message may hold another run's summary. The real summary is the one that accounts for
every failure heading so far.
"""

import re
from collections import Counter

from loopctl.toolchains.readers.reader import Hit, Reader, rule
from loopctl.toolchains.readers.tally import MAX_TESTS, Outcome


class Unittest(Reader):
    clues = (b"----------\nRan ",)

    def reset(self) -> None:
        self.headings = 0
        self.failing_tests = 0  # a test has a heading for each of its failing subtests
        self.previous = ""
        self.unloaded = 0
        self.named: dict[str, Outcome] = {}
        self.last_quoted: Hit | None = None

    @rule(" ... ", r"(\w++ \([\w.]++\))(?:\n.*)? \.\.\. (ok$|skipped |expected failure$)")
    def verbose(self, hit: Hit) -> None:
        if not self.quoting:
            self.name_test(hit.group(), "passed" if hit.group(2) == "ok" else "skipped")

    def name_test(self, title: str, outcome: Outcome) -> None:
        """The title is "method (module.Class.method)", or "method (module.Class)" before 3.11."""
        found = re.match(r"(\w+) \(([\w.]+)\)", title)
        if found and "unittest.loader" not in title and len(self.named) < MAX_TESTS:
            method, owner = found.groups()
            if not method.startswith(("setUp", "tearDown")):
                self.named[f"{owner.removesuffix('.' + method)}.{method}"] = outcome

    @rule("=\n", r"={70}\n(?:FAIL|ERROR): (.+)")
    def heading(self, hit: Hit) -> None:
        name = hit.group()
        self.quoting = True
        self.tally.add_failure(name, hit.error)
        self.name_test(name, "failed")
        self.headings += 1
        if name.startswith(("setUpClass ", "setUpModule ")):
            self.tally.complete = False
        elif not name.startswith(("tearDownClass ", "tearDownModule ")):
            test = name.partition(")")[0]
            self.failing_tests += test != self.previous
            self.previous = test
        if "unittest.loader._FailedTest" in name:
            self.unloaded += 1
            self.tally.complete = False

    @rule("\nRan ", r"-{70}\nRan (\d{1,9}) tests? in \S++\n\n?(?:OK|FAILED|NO TESTS RAN)(.*)")
    def summary(self, hit: Hit) -> None:
        failed = self.outcomes(hit)[0]
        if failed < self.headings:
            self.headings -= failed
            self.last_quoted = hit
        else:
            self.add(hit)

    def finish(self) -> None:
        if self.last_quoted:
            self.add(self.last_quoted)

    def add(self, hit: Hit) -> None:
        failed, surprises, skipped = self.outcomes(hit)
        run = max(hit.number() - skipped, 0)
        self.tally.may_have_bailed |= failed == 1
        for name, outcome in self.named.items():
            self.tally.add_test(name, outcome)
        self.end_run(
            passed=run - self.failing_tests - surprises,
            failed=failed + surprises,
            skipped=skipped,
            ran=max(run - self.unloaded - surprises, 0),
        )
        self.quoting = False
        self.reset()

    @staticmethod
    def outcomes(hit: Hit) -> tuple[int, int, int]:
        """Failed, passed though expected to fail, and skipped."""
        pairs = re.findall(r"([a-z][a-z ]*+)=(\d{1,9})", hit.group(2)[:200])
        found = Counter({word: int(number) for word, number in pairs})
        return (
            found["failures"] + found["errors"],
            found["unexpected successes"],
            found["skipped"] + found["expected failures"],
        )
