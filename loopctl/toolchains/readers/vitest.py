"""Vitest's default and verbose reporters."""

import re

from loopctl.toolchains.readers.excerpt import without_listing
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule
from loopctl.toolchains.readers.tally import MAX_TESTS, Outcome


class Vitest(Reader):
    clues = (b" Test Files  ",)

    def reset(self) -> None:
        self.in_suites = False
        self.named: dict[str, Outcome] = {}

    @rule(" RUN ", r" RUN  v\S++ (.*)")
    def start(self, hit: Hit) -> None:
        self.tally.place = hit.group()

    @rule(" > ", r" (✓|↓|□) (.+? > .+?)(?: \d++ms)?(?: \(retry x\d++\))?$")
    def verbose(self, hit: Hit) -> None:
        if len(self.named) < MAX_TESTS:
            self.named[hit.group(2)] = "passed" if hit.group() == "✓" else "skipped"

    @rule(" | ", r"std(?:out|err) \| \S")
    def printed(self, hit: Hit) -> None:
        self.quoting = True

    @rule("Failed Suites", r"(?:⎯)++ Failed Suites (\d{1,9}) ")
    def failed_suites(self, hit: Hit) -> None:
        self.tally.add_broken(hit.number())
        self.in_suites = True

    @rule("Failed Tests", r"(?:⎯)++ Failed Tests ")
    def failed_tests(self, hit: Hit) -> None:
        self.in_suites = False

    @rule(" FAIL  ", r" FAIL  (.+)")
    def failure(self, hit: Hit) -> None:
        if " > " in hit.group() and not self.in_suites:
            self.named[hit.group()] = "failed"
        self.tally.add_failure(hit.group(), lambda: without_listing(hit.below()))

    @rule("⎯ Un", r"(?:⎯)++ (Unhandled Rejection|Uncaught Exception|Unhandled Error) ")
    def unhandled(self, hit: Hit) -> None:
        self.tally.failed += 1
        self.tally.add_failure(hit.group(), lambda: without_listing(hit.below()))

    @rule(" Test Files  ", r" ++Test Files  (.++)\n ++Tests  (.++)\n(?:.*+\n){0,3}? ++Start at ")
    def summary(self, hit: Hit) -> None:
        for line in (hit.group(1), hit.group(2)):
            if total := re.search(r"\((\d{1,9})\)$", line):
                self.tally.complete &= sum(counts(line).values()) >= int(total[1])
        found = counts(hit.group(2))
        passed, failed = found.get("passed", 0), found.get("failed", 0)
        skipped = sum(found.get(word, 0) for word in ("skipped", "todo", "expected fail"))
        for name, outcome in self.named.items():
            self.tally.add_test(name, outcome)
        self.end_run(passed=passed, failed=failed, skipped=skipped)
        self.quoting = False
        self.reset()
