"""Jest's default reporter."""

import re

from loopctl.toolchains.readers.excerpt import without_listing
from loopctl.toolchains.readers.reader import Hit, Reader, counts, rule


class Jest(Reader):
    clues = (b"\nTest Suites: ",)

    def reset(self) -> None:
        self.file = self.previous = ""
        self.repeating = False

    @rule("FAIL ", r" ?FAIL ++(.+)")
    def failing_file(self, hit: Hit) -> None:
        self.file = re.sub(r" \(\d.{0,40}\)$", "", hit.group())

    @rule("Summary of all", r"Summary of all failing tests$")
    def recap(self, hit: Hit) -> None:
        self.repeating = True

    @rule("● ", r"  ● (.+)")
    def failure(self, hit: Hit) -> None:
        if self.repeating or hit.group() == "Console":
            return
        if hit.group() == "Test suite failed to run":
            self.tally.add_broken()
        elif (name := f"{self.file.removeprefix('./')} › {hit.group()}") != self.previous:
            self.tally.add_test(name, "failed")  # a test has a heading for each of its errors
            self.previous = name
        self.tally.add_failure(f"{self.file} › {hit.group()}", lambda: without_listing(hit.below()))

    @rule("\nTest Suites: ", r"Test Suites: (.++)\nTests: ++(.++)\nSnapshots: ")
    def summary(self, hit: Hit) -> None:
        suites = counts(hit.group())
        finished = sum(suites.get(word, 0) for word in ("passed", "failed", "skipped"))
        self.tally.complete &= finished >= suites.get("total", 0)
        found = counts(hit.group(2))
        passed, failed = found.get("passed", 0), found.get("failed", 0)
        skipped = sum(found.get(word, 0) for word in ("skipped", "todo", "expected fail"))
        self.end_run(passed=passed, failed=failed, skipped=skipped)
        self.reset()
